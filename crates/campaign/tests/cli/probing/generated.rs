//! `generate`.

use crate::support::*;

fn with(cases: Value) -> Value {
    let properties = json!({"n": {"type": "integer"}, "s": {"type": "string"}, "more": {"type": "array", "items": {"type": "number"}}});
    let tool =
        |name| json!({"name": name, "inputSchema": {"type": "object", "required": ["n"], "properties": properties}});
    let get = json!({"name": "get", "inputSchema": {"type": "object", "required": ["ticket_id"], "properties": {"ticket_id": {"type": "string"}}}});
    let tools =
        json!([tool("echo"), tool("exit"), tool("hang"), get, {"name": "open", "inputSchema": {"type": "object"}}]);
    protocol(&["--tools", &tools.to_string()], json!({"format_version": 2, "cases": cases}))
}

fn arguments(run: &Run, case: &str) -> Vec<Value> {
    run.trials(case).into_iter().map(|trial| trial["arguments"].clone()).collect()
}

#[test]
fn a_seed_gives_the_same_calls_and_pinned_arguments_stay() {
    let case = |name, seed| json!({"name": name, "tool": "echo", "generate": {"count": 80, "seed": seed}, "arguments": {"s": "x"}, "expect": "payload == arguments"});
    let run = Sandbox::new().run(&with(json!([case("a", 1), case("b", 2)])), &[]);
    let again = Sandbox::new().run(&with(json!([case("a", 1), case("b", 3)])), &[]);
    assert_eq!(arguments(run.passed(), "a"), arguments(&again, "a"));
    assert_ne!(arguments(&run, "b"), arguments(&again, "b"));
    assert!(arguments(&run, "a").iter().all(|sent| sent["s"] == "x"));
}

#[test]
fn the_case_is_the_smallest_call_that_fails() {
    let case = json!({"name": "a", "tool": "echo", "generate": 60, "expect": "payload.n < 700 || !has(payload.s)"});
    let sandbox = Sandbox::new();
    let run = sandbox.run(&with(json!([merged(case.clone(), &json!({"generate": 300})), {"name": "f", "steps": [merged(case, &json!({"expect": "payload.n >= -20"}))]}])), &[]);
    assert_eq!(run.has("failed", &["case:a", "case:f"]).receipt("a")["arguments"], json!({"n": 700, "s": ""}));
    assert_eq!(run.receipt("f")["steps"]["a"]["arguments"], json!({"n": -21}));
    run.on_stderr(r#"smallest arguments: {"n":700,"s":""}"#);
    sandbox.campaign(&["eval", run.path(), "cases.a.arguments.n"]).on_stdout("700");
    sandbox.campaign(&["score", run.path(), "--protocol", "p.json"]).exits(1).on_stdout("smallest arguments");
}

#[test]
fn invalid_arguments_break_the_schema_and_a_denied_lint_is_shrunk() {
    let case = json!({"name": "a", "tool": "echo", "generate": {"count": 20, "invalid": true}});
    let run = Sandbox::new().run(&with(json!([case])), &[]);
    assert!(run.passed().trials("a").iter().all(|trial| trial["call_flaw"].is_string()));
    let run = Sandbox::new().run(&merged(with(json!([case])), &json!({"deny": "all"})), &[]);
    assert_eq!(run.has("failed", &["case:a", "run:lints"]).receipt("a")["arguments"], json!({}));
}

#[test]
fn an_id_from_an_earlier_reply_is_sent_on() {
    let cases = json!([{"name": "made", "tool": "open", "arguments": {"ticket": {"id": "T-4711"}}}, {"name": "a", "tool": "get", "generate": 40}]);
    let sent = arguments(Sandbox::new().run(&with(cases), &[]).passed(), "a");
    assert!(sent[0]["ticket_id"] == "T-4711" && sent.iter().any(|arguments| arguments["ticket_id"] == ""), "{sent:?}");
}

#[test]
fn hangs_and_crashes_end_the_trials_early() {
    let mut protocol = with(
        json!([{"name": "a", "tool": "hang", "generate": 1000, "timeout": 0.02}, {"name": "b", "tool": "exit", "generate": 1000}]),
    );
    protocol["server"]["restarts"] = 50.into();
    let run = Sandbox::new().run(&protocol, &[]);
    assert_eq!([run.trials("a").len(), run.trials("b").len()], [2, 6]);
    run.has("failed", &["case:a", "case:b"]);
}

#[test]
fn what_cannot_be_generated_is_said_and_fails() {
    let run = Sandbox::new().run(&with(json!([{"name": "a", "tool": "open", "generate": {"count": 2, "invalid": true}}, {"name": "b", "tool": "ecko", "generate": 2}])), &[]);
    run.has("failed", &["case:a", "case:b"])
        .on_stderr("no arguments were found that break")
        .on_stderr("did you mean `echo`");
    for wrong in [
        json!({"prompt": "greet", "generate": 1}),
        json!({"tool": "echo", "generate": 1, "repeat": 1}),
        json!({"tool": "echo", "generate": 0}),
    ] {
        Sandbox::new()
            .write("p.json", with(json!([merged(json!({"name": "a"}), &wrong)])))
            .campaign(&["check", "p.json"])
            .exits(2)
            .on_stderr("`generate`");
    }
}

#[test]
fn coverage_lists_optional_arguments_that_were_never_left_out() {
    let sandbox = Sandbox::new();
    let run = sandbox.run(&with(json!([{"name": "a", "tool": "echo", "generate": 9, "arguments": {"s": "x"}}])), &[]);
    assert_eq!(sandbox.campaign(&["coverage", run.path(), "--json"]).json()["never_left_out"], json!({"echo": ["s"]}));
}
