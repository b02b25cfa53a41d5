//! Faults of a server that need no `expect`.

use crate::support::*;

fn lints(run: &Run) -> Vec<(&str, &str)> {
    run.summary["lints"]
        .as_array()
        .unwrap()
        .iter()
        .map(|lint| (lint["name"].as_str().unwrap(), lint["case"].as_str().unwrap_or("-")))
        .collect()
}

fn fails_with(name: &str, text: &str) -> Value {
    json!({"name": name, "tool": "reply", "outcome": "tool_error",
        "arguments": {"result": {"isError": true, "content": [{"type": "text", "text": text}]}}})
}

fn faulty(more: Value) -> Value {
    let open = |name| json!({"name": name, "inputSchema": {"type": "object"}});
    let mut tools = Vec::from(["reply", "raw", "error", "exit", "hang"].map(open));
    tools.push(json!({"name": "typed", "inputSchema": {"type": "object", "properties": {"n": {"type": "integer"}}}}));
    tools.push(json!({"name": "odd", "inputSchema": {"type": "object", "properties": {"n": {"$ref": "other.json"}}}}));
    let reply = r#"{"jsonrpc":"2.0","id":ID,"result":{"content":[]}}"#;
    let cases = json!([
        {"name": "noisy", "tool": "raw", "arguments": {"before": hex::encode("DEBUG x=1\n"), "line": reply, "after": "0a"}},
        {"name": "twice", "tool": "raw", "arguments": {"line": format!("{reply}\n{reply}"), "after": "0a"}},
        fails_with("polite", "note 7 was not found"),
        fails_with("raised", "'NoneType' object has no attribute 'lower'"),
        fails_with("raised_again", "'int' object has no attribute 'upper'"),
        {"name": "flow", "steps": [fails_with("trace", "Error: no\n    at f (/srv/a.js:3:9)")]},
        {"name": "internal", "tool": "error", "arguments": {"code": -32603, "message": "oops"}, "outcome": "rpc_error"},
        {"name": "coerced", "tool": "typed", "arguments": {"n": "7"}, "invalid": true},
        {"name": "taken", "tool": "typed", "arguments": {"n": "seven"}, "invalid": true},
        {"name": "meant_to_hang", "tool": "hang", "timeout": 0.02, "outcome": "timeout"},
        {"name": "may_die", "tool": "exit", "outcome": ["ok", "server_exit"]},
    ]);
    protocol(&["--tools", &json!(tools).to_string()], merged(json!({"format_version": 2, "cases": cases}), &more))
}

#[test]
fn each_lint_is_warned_of_once_with_its_case_and_its_text() {
    let run = Sandbox::new().run(&faulty(json!({})), &[]);
    let expected = [
        ("bad-schema", "-"),
        ("stdout-noise", "noisy"),
        ("stray-reply", "twice"),
        ("unhandled-exception", "raised"),
        ("traceback", "flow.trace"),
        ("unhandled-exception", "internal"),
        ("accepts-invalid", "taken"),
        ("crash", "may_die"),
    ];
    assert_eq!(lints(run.passed()), expected);
    run.on_stderr("DEBUG x=1").on_stderr("other.json").on_stderr("'NoneType' object").on_stderr("in the case twice");
}

#[test]
fn deny_fails_the_run_and_allow_silences() {
    let sandbox = Sandbox::new();
    let run = sandbox.run(&faulty(json!({"deny": "all", "allow": ["stdout-noise"]})), &[]);
    run.has("failed", &["run:lints"]).exits(1).never_says("DEBUG");
    sandbox.run(&faulty(json!({"deny": ["hang"]})), &[]).passed();
    sandbox
        .write("q.json", faulty(json!({"deny": ["tracebak"]})))
        .campaign(&["check", "q.json"])
        .exits(2)
        .on_stderr("`traceback`");
}

#[test]
fn a_stricter_protocol_denies_the_lints_of_a_stored_run() {
    let sandbox = Sandbox::new();
    let run = sandbox.run(&faulty(json!({})), &[]);
    for lint in ["bad-schema", "traceback", "stray-reply"] {
        sandbox
            .write("q.json", faulty(json!({"deny": [lint]})))
            .campaign(&["score", run.path(), "--protocol", "q.json"])
            .exits(1)
            .on_stdout(lint);
    }
}

#[test]
fn the_lints_of_rounds_reach_the_run_around_them_and_a_known_failure_covers_its_own() {
    let raised = fails_with("a", "list index out of range");
    let run = Sandbox::new().run(
        &protocol(
            &[],
            json!({"deny": "all", "rounds": 2, "server": {}, "cases": [
        {"name": "a", "tool": "exit"}]}),
        ),
        &[],
    );
    assert_eq!(lints(&run), [("crash", "a")]);
    assert_eq!(run.summary["gates"]["run:lints"], false);
    let tools = r#"[{"name": "reply", "inputSchema": {"type": "object"}}]"#;
    let known = merged(raised, &json!({"outcome": "ok", "known_failure": "why"}));
    let run = Sandbox::new().run(&protocol(&["--tools", tools], json!({"deny": "all", "cases": [known]})), &[]);
    assert_eq!(lints(run.has("blocked", &["case:a"])), [("unhandled-exception", "a")]);
}

#[test]
fn a_summary_key_of_the_protocols_own_keeps_the_name_lints() {
    let run = Sandbox::new().run(&protocol(&[], json!({"cases": [echo("a")], "summary": {"lints": "7"}})), &[]);
    assert_eq!(run.summary["lints"], 7);
}
