"""Lists the tools of a published catalog, and answers every call with success."""

import gzip
import json
import os
import sys

with gzip.open(os.environ["CATALOG"]) as file:
    tools = [{key: tool[key] for key in ("name", "description", "inputSchema")} for tool in json.load(file)]
results = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "p", "version": "1"}},
    "tools/list": {"tools": tools},
    "tools/call": {"content": [{"type": "text", "text": '{"success": true}'}]},
}
results["initialize"]["capabilities"]["tools"] = {}
for message in map(json.loads, sys.stdin):
    if "id" in message:
        result = results.get(message["method"])
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"]} | reply), flush=True)
