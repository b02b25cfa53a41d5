//! What goes over the wire, and that receipts say just that.

use crate::support::*;

const MODERN: [&str; 2] = ["--era", "modern"];

#[test]
fn a_background_call_is_written_before_the_next_step() {
    let cases = json!([{"name": "a", "tool": "hang", "background": true, "outcome": "server_exit"}, {"restart": true}]);
    assert_eq!(Sandbox::new().run(&of_cases(cases), &[]).passed().sent("tools/call").len(), 1);
}

#[test]
fn a_call_that_was_never_written_is_not_sent() {
    let big = json!({"name": "big", "tool": "echo", "arguments": {"v": "x".repeat(1 << 20)}, "background": true, "timeout": 2});
    let behind = json!({"name": "behind", "tool": "unseen", "timeout": 0.1, "outcome": "timeout"});
    let sandbox = Sandbox::new();
    let run = sandbox.run(&of_cases(json!([{"name": "a", "tool": "deafen"}, big, behind])), &[]);
    run.ended("behind", "not_sent").exits(1).on_stderr("stopped reading its input");
    assert!(!run.text("transcript.jsonl").contains("unseen"));
}

#[test]
fn a_call_goes_to_the_next_server_if_the_last_died_before_it() {
    let kill = json!({"name": "kill", "exec": ["sh", "-c", "kill -9 $0; while kill -0 $0; do sleep 0.01; done", "${{ cases.a.payload.pid }}"]});
    let sandbox = Sandbox::new();
    let run = sandbox.run(&of_cases(json!([{"name": "a", "tool": "state"}, kill, echo("b")])), &[]);
    assert_eq!(run.passed().receipt("b")["server_generation"], 2);
}

#[test]
fn a_receipt_shows_the_meta_that_went_out() {
    let own =
        json!({"name": "own", "method": "tools/call", "params": {"name": "meta", "_meta": {"progressToken": "mine"}}});
    for era in ["legacy", "modern"] {
        let sandbox = Sandbox::new();
        let run =
            sandbox.run(&protocol(&["--era", era], json!({"cases": [own, {"name": "plain", "tool": "meta"}]})), &[]);
        let sent = run.passed().sent("tools/call");
        assert_eq!(run.receipt("own")["arguments"], sent[0]["params"]);
        assert_eq!(run.receipt("own")["payload"]["progressToken"], "mine");
        assert_eq!(run.receipt("plain")["_meta"], sent[1]["params"]["_meta"]);
    }
}

#[test]
fn latency_is_the_time_between_a_request_and_its_reply() {
    let slow_to_score = "payload.v.all(a, payload.v.all(b, a + b >= 0))";
    let cases = json!([
        {"name": "quick", "tool": "later", "arguments": {"seconds": 0.05}, "background": true},
        {"name": "heavy", "tool": "echo", "arguments": {"v": vec![1; 400]}, "expect": slow_to_score},
        echo("next"),
    ]);
    let sandbox = Sandbox::new();
    let run = sandbox.run(&of_cases(cases), &[]);
    let rows: Vec<Value> =
        run.passed().text("transcript.jsonl").lines().map(|row| serde_json::from_str(row).unwrap()).collect();
    let times: Vec<f64> = rows
        .iter()
        .filter(|row| row["line"].as_str().unwrap().contains("seconds"))
        .map(|row| row["seconds"].as_f64().unwrap())
        .collect();
    let latency = run.receipt("quick")["latency_seconds"].as_f64().unwrap();
    assert!((latency - (times[1] - times[0])).abs() < 1e-9 && latency >= 0.05, "{latency} {times:?}");
}

#[test]
fn the_sealed_era_is_the_one_that_the_server_is_in() {
    for (slowness, starts) in [("--delay", 1), ("--think", 2)] {
        let state = json!({"name": "a", "tool": "state", "expect": "!payload.initialized && catalog.protocol_version == '2026-07-28'"});
        let sandbox = Sandbox::new();
        let run = sandbox.run(&protocol(&["--era", "dual", slowness, "2"], json!({"cases": [state]})), &[]);
        assert_eq!(
            read_json(run.passed().folder.join("run.json"))["server"]["starts"].as_array().unwrap().len(),
            starts
        );
    }
}

#[test]
fn a_modern_error_never_leads_to_initialize() {
    let run = |discover, server: Value| {
        let sandbox = Sandbox::new();
        let run = sandbox.run(
            &protocol(&["--era", "dual", "--discover", discover], json!({"server": server, "cases": [echo("a")]})),
            &[],
        );
        assert!(run.sent("initialize").is_empty());
        run.finished
    };
    run("fickle", json!({})).exits(0);
    run("needy", json!({})).exits(4).on_stderr(r#"{"sampling":{}}; add them to `server.capabilities`"#);
    run("needy", json!({"capabilities": {"sampling": {}}})).exits(0);
}

#[test]
fn a_call_is_repeated_only_if_the_server_offers_our_version() {
    let refused = |name: &str, code: i32, data: Value| json!({"name": name, "tool": "error", "arguments": {"code": code, "message": "", "data": data}, "outcome": "rpc_error"});
    let cases = json!([
        refused("ours", -32022, json!({"supported": ["2026-07-28"]})),
        refused("other", -32022, json!({"supported": ["2099-01-01"]})),
        refused("needy", -32021, json!({"requiredCapabilities": {"elicitation": {"url": {}}}})),
    ]);
    let sandbox = Sandbox::new();
    let run = sandbox.run(&protocol(&MODERN, json!({"cases": cases})), &[]);
    run.passed().on_stderr("server.capabilities");
    assert_eq!(
        ["ours", "other", "needy"].map(|case| run.receipt(case)["request_ids"].as_array().unwrap().len()),
        [2, 1, 1]
    );
}

#[test]
fn requires_reads_the_current_catalog() {
    let cases = json!([
        {"name": "early", "tool": "late", "requires": {"tools": ["late"]}, "outcome": "unsupported"},
        {"name": "add", "tool": "add_tool", "arguments": {"name": "late"}},
        {"name": "then", "tool": "late", "requires": {"tools": ["late"]}},
    ]);
    for era in ["legacy", "modern"] {
        Sandbox::new().run(&protocol(&["--era", era], json!({"cases": cases})), &[]).passed();
    }
}

#[test]
fn a_bare_request_state_is_polled_until_the_timeout_and_echoed_exactly() {
    let cases = json!([
        {"name": "ends", "tool": "poll", "arguments": {"times": 3, "prefix": "STATE"}, "expect": "payload.polls == 3"},
        {"name": "never", "tool": "poll", "arguments": {"times": 1_000_000}, "timeout": 1, "outcome": "timeout"},
    ]);
    let sandbox = Sandbox::new().with_env("STATE", &fake_token());
    let run = sandbox.run(&protocol(&MODERN, json!({"secrets": {"env": ["STATE"]}, "cases": cases})), &[]);
    assert!(!run.passed().text("transcript.jsonl").contains(&fake_token()));
    // Pauses of 20, 40, 80, 160 and 320 ms leave room for no more.
    assert!(run.receipt("never")["request_ids"].as_array().unwrap().len() <= 6);
}

#[test]
fn answers_find_their_requests_in_any_order() {
    let ask = |params: Value| json!({"method": "elicitation/create", "params": params});
    let form = json!({"properties": {"size": {"default": 3}, "colour": {"default": "red"}, "note": {}}});
    let requests = json!({
        "link": ask(json!({"mode": "url", "url": "https://example.invalid/"})),
        "form": ask(json!({"message": "Which?", "requestedSchema": form})),
        "other": ask(json!({"message": "Else?"})),
        "model": {"method": "sampling/createMessage", "params": {"tools": [{"name": "look"}]}},
    });
    let tool_use = json!([{"type": "tool_use", "id": "1", "name": "look", "input": {}}]);
    let answers = json!({
        "elicitation": [
            {"action": "cancel"},
            {"when": "request.message == params.question", "defaults": true, "content": {"colour": "blue"}},
            {"when": "request.mode == 'url'", "action": "accept"},
        ],
        "sampling": [{"when": "size(request.tools) == 1", "content": tool_use, "stopReason": "toolUse"}],
    });
    let cases = json!([{"name": "a", "tool": "ask_at_once", "arguments": {"requests": requests}, "answers": answers}, {"name": "state", "tool": "state"}]);
    let server = json!({"capabilities": {"elicitation": {"url": {}}, "sampling": {"tools": {}}}});
    for era in ["legacy", "modern"] {
        let sandbox = Sandbox::new();
        let run = sandbox.run(
            &protocol(
                &["--era", era],
                json!({"params": {"question": {"default": "Which?"}}, "server": server, "cases": cases}),
            ),
            &[],
        );
        assert_eq!(
            run.passed().receipt("a")["payload"],
            json!({
                "link": {"action": "accept"},
                "form": {"action": "accept", "content": {"size": 3, "colour": "blue"}},
                "other": {"action": "cancel"},
                "model": {"role": "assistant", "model": "scripted", "stopReason": "toolUse", "content": tool_use},
            })
        );
        assert_eq!(
            run.receipt("state")["payload"]["capabilities"],
            json!({"elicitation": {"url": {}, "form": {}}, "sampling": {"tools": {}}})
        );
    }
}

#[test]
fn a_declared_list_that_is_refused_is_empty() {
    let gates = json!({"g": "catalog.prompts == [] && size(catalog.resources) == 1"});
    Sandbox::new()
        .run(&protocol(&["--no-list", "prompts/list"], json!({"gates": gates})), &[])
        .passed()
        .on_stderr("has no prompts/list");
}

#[test]
fn a_recursive_output_schema_takes_little_time_and_memory() {
    let branch = |op| json!({"properties": {"arg": {"$ref": "#"}, "op": {"const": op}}});
    let tools =
        json!([{"name": "reply", "inputSchema": {}, "outputSchema": {"anyOf": (["neg", "not", "abs"].map(branch))}}]);
    let tree = (0..60).fold(json!({"op": "new"}), |arg, _| json!({"op": "abs", "arg": arg}));
    let cases = json!([{"name": "a", "tool": "reply", "arguments": {"result": {"structuredContent": tree}}}]);
    Sandbox::capped()
        .run(&protocol(&["--tools", &tools.to_string()], json!({"cases": cases})), &[])
        .passed()
        .on_stderr("breaks the outputSchema");
}

#[test]
fn honest_runs_with_odd_data_verify() {
    let pin = ["7391", "4628"].concat();
    let glued = json!({"name": "glued", "tool": "raw", "expect": "payload.other == 1", "arguments": {
        "before": hex::encode("log "), "after": "0a", "line": r#"{"jsonrpc":"2.0","id":ID,"result":{"structuredContent":{"pin":${{ env.PIN }},"other":1}}}"#}});
    let python = json!({"name": "python", "tool": "echo", "arguments": {"result": "{'pin': ${{ env.PIN }}, 'ok': True}"}, "decode": "nested", "expect": "payload.ok"});
    let all_cases = json!({"name": "bg", "exec": ["sleep", "0.2"], "background": true, "when": "cases.all(n, cases[n].outcome == 'ok')"});
    let cases = json!([glued, python, all_cases, {"name": "b", "tool": "refuse", "outcome": "rpc_error"}]);
    let sandbox = Sandbox::new().with_env("PIN", &pin);
    let run = sandbox.run(&protocol(&[], json!({"secrets": {"env": ["PIN"]}, "cases": cases})), &[]);
    sandbox
        .campaign(&["verify", run.passed().path()])
        .on_stdout("what glued, python asked is partly made from the environment");
    assert!(files_below(&run.folder).iter().all(|file| !std::fs::read_to_string(file).unwrap().contains(&pin)));
}

#[test]
fn a_credential_made_of_harmless_parts_reaches_no_receipt() {
    let token = fake_token();
    let arguments = json!({"v": "${{ params.head }}${{ params.tail }}"});
    let cases = json!([
        {"name": "sent", "tool": "hang", "arguments": arguments, "timeout": 0.1},
        {"name": "unsupported", "tool": "echo", "arguments": arguments, "requires": {"tools": ["absent"]}},
        {"name": "die", "tool": "exit"},
        {"name": "no_server", "tool": "echo", "arguments": arguments},
    ]);
    let params = json!({"head": {"default": token[..3]}, "tail": {"default": token[3..]}});
    let sandbox = Sandbox::new();
    let run = sandbox.run(&protocol(&[], json!({"params": params, "server": {"restarts": 0}, "cases": cases})), &[]);
    run.ended("no_server", "not_sent").on_stderr("run:credentials");
    sandbox.campaign(&["scan", run.path()]).exits(0);
}
