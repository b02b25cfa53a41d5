"""The benchmark's conversations in Inspect AI: inspect_agents.py SERVER URL COUNT FOLDER."""

import sys

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.model import get_model
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import mcp_server_stdio

server, url, count, folder = sys.argv[1:]
task = inspect_ai.Task(
    dataset=[Sample(input=f"Task {number}", target="done") for number in range(int(count))],
    solver=[use_tools(mcp_server_stdio(name="bench", command=server, args=["described"])), generate()],
    scorer=includes(),
)
model = get_model("openai-api/standin/instant", base_url=url, api_key="none")
log = inspect_ai.eval(task, model=model, max_connections=8, max_samples=8, log_dir=folder, display="none")[0]
results = [[message.text for message in sample.messages if message.role == "tool"] for sample in log.samples or []]
print(sum(texts == ["hello"] * 5 for texts in results), "passed")
