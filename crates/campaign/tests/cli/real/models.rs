//! Agents against llama.cpp. Its models are tiny, so these tests assert the wire and no skill.

use crate::agents::provider::{APIS, Provider, says};
use crate::support::*;

/// llama.cpp with a model and further arguments, as the service `llama`.
pub fn with_llama(model: &str, more: &[&str], rest: Value) -> Value {
    let (port, model) = ("${{ services.llama.port }}", repository(&format!(".tools/models/{model}.gguf")));
    let args = [
        "--model",
        model.to_str().unwrap(),
        "--host",
        "127.0.0.1",
        "--port",
        port,
        "--parallel",
        "1",
        "--offline",
        "--no-ui",
    ];
    let args = [&args[..], &["--threads", "1", "--threads-batch", "1", "--cache-ram", "0"], more].concat();
    let service = json!({"command": repository(".tools/models/llama/bin/llama-server"), "args": args, "inherit_env": false,
                         "ready": format!("http://127.0.0.1:{port}/health"), "startup_timeout": 300});
    merged(json!({"format_version": 2, "experiment": "t", "services": {"llama": service}}), &rest)
}

pub const URL: &str = "http://127.0.0.1:${{ services.llama.port }}/v1";

fn adding_server() -> Value {
    json!({"command": repository(".tools/mcp-1.30/bin/python"), "args": [repository("protocols/experiments/adding_server.py")], "inherit_env": false})
}

#[test]
#[ignore = "needs scripts/models/install, scripts/install-servers and unshare"]
fn a_real_model_calls_a_real_tool_and_answers_on_each_api() {
    let model = |api: &str| {
        let limit = if api == "openai-responses" { "max_output_tokens" } else { "max_tokens" };
        (api.to_owned(), json!({"api": api, "url": URL, "model": "smollm2", "options": {"temperature": 0, limit: 80}}))
    };
    let case = json!({"name": "add", "for_each": APIS, "agent": "Add 17 and 25.", "model": "${{ item }}", "max_turns": 4, "expect": [
        "calls[0].tool == 'add' && calls[0].outcome == 'ok'",
        "calls[0].payload.result == calls[0].arguments.a + calls[0].arguments.b",
        "stop == 'answered' && text != '' && turns >= 2",
        "usage.input > 200 && usage.cached_input > 0 && usage.cached_input < usage.input && usage.output > 0",
    ]});
    let template = repository("scripts/models/tools.jinja");
    let rest = json!({"server": adding_server(), "models": Value::from_iter(APIS.map(model)), "cases": [case]});
    let protocol = with_llama(
        "smollm2",
        &["--ctx-size", "2048", "--jinja", "--chat-template-file", template.to_str().unwrap()],
        rest,
    );
    let sandbox = Sandbox::new();
    let run =
        sandbox.sealed(Finished::of(sandbox.write("p.json", &protocol).isolated(CAMPAIGN).args(["run", "p.json"])));
    assert!(run.passed().sent("tools/call").len() >= 3);
    sandbox.run(&protocol, &["--replay-models", run.path()]).passed();
}

#[test]
#[ignore = "needs scripts/models/install"]
fn real_embeddings_find_a_tool_that_shares_no_word_with_the_need() {
    let provider = Provider::obedient();
    let turns = json!([{"calls": [["discover_tools", {"need": "will it rain tomorrow"}]]}, {"text": "done"}]);
    let case = json!({"name": "a", "agent": says(turns), "discover": {"top": 1, "model": "embed"}, "expect": "calls[0].payload.tools == ['weather']"});
    let tools =
        [("add", "Adds two integers."), ("stock", "Prices of shares."), ("weather", "The forecast for a city.")];
    let tools = tools.map(
        |(name, description)| json!({"name": name, "description": description, "inputSchema": {"type": "object"}}),
    );
    let rest = json!({"server": {"command": testserver(), "args": ["--tools", json!(tools).to_string()]}, "cases": [case],
                      "models": {"main": provider.model("openai-chat"), "embed": {"url": URL, "model": "minilm"}}});
    Sandbox::new().run(&with_llama("minilm", &["--ctx-size", "512", "--embeddings"], rest), &[]).passed();
}
