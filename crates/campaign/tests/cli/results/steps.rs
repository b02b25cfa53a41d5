//! Steps show as steps wherever a run is read.

use crate::support::*;

fn with_flow(value: i64) -> Value {
    let tools = r#"[{"name": "echo", "inputSchema": {}}, {"name": "state", "inputSchema": {}}, {"name": "rare", "inputSchema": {}}]"#;
    let inner = json!({"name": "inner", "steps": [{"name": "read", "tool": "echo", "arguments": {"v": value}, "expect": "payload.v == 1"}]});
    let polls = json!({"name": "poll", "tool": "state", "until": {"check": "previous != null", "every": 0}});
    let trials =
        json!({"name": "many", "repeat": 2, "steps": [{"name": "s", "tool": "${{ trial == 1 ? 'rare' : 'echo' }}"}]});
    protocol(
        &["--tools", tools],
        json!({"cases": [{"name": "f", "steps": [polls, inner], "finally": [echo("clean")]}, trials]}),
    )
}

#[test]
fn the_terminal_show_and_the_reports_name_each_step() {
    let sandbox = Sandbox::new();
    let run = sandbox.run(&with_flow(2), &[]);
    run.on_stderr("unmet inner.read ok").on_stderr("met   clean ok");
    sandbox.campaign(&["show", run.path()]).on_stdout("inner.read: unmet").on_stdout("clean: met, finally");
    sandbox.campaign(&["show", run.path(), "f"]).on_stdout("\"v\": 2").on_stdout("\"v\": \"clean\"");
    sandbox.campaign(&["show", run.path(), "f.inner.read"]).on_stdout("\"v\": 2").never_says("\"v\": \"clean\"");
    let report = |format| sandbox.campaign(&["report", run.path(), "--format", format]);
    report("junit").on_stdout("step inner.read: unmet, echo ended ok").on_stdout("step poll: met, state ended ok");
    report("html").on_stdout("<b>f › inner.read: unmet</b>");
    assert_eq!(sandbox.campaign(&["coverage", run.path(), "--json"]).json()["called"], 3);
}

#[test]
fn diff_compares_steps_and_their_checks() {
    let sandbox = Sandbox::new();
    let (good, bad) = (sandbox.run(&with_flow(1), &[]), sandbox.run(&with_flow(2), &[]));
    sandbox.campaign(&["diff", good.path(), bad.path()]).exits(1).on_stdout("f.inner.read.payload.v");
    let mut gutted = with_flow(1);
    gutted["cases"][0]["steps"][1]["steps"][0]["expect"] = "true".into();
    sandbox
        .campaign(&["diff", good.path(), sandbox.run(&gutted, &[]).path()])
        .exits(1)
        .on_stdout("cases.f.steps.inner.steps.read.expect");
}

#[test]
fn another_protocol_judges_the_stored_steps_anew() {
    let sandbox = Sandbox::new();
    let run = sandbox.run(&with_flow(1), &[]);
    sandbox.campaign(&["score", run.path(), "--protocol", "p.json"]).exits(0).never_says("warning");
    let each = json!({"name": "each", "tool": "echo", "for_each": "${{ [steps.a.payload.v, 'b'] }}", "arguments": {"v": "${{ item }}"},
                      "expect": "payload.v == item", "repeat": 2});
    let with_rows = sandbox.run(&of_cases(json!([{"name": "f", "steps": [echo("a"), each]}])), &[]);
    sandbox.campaign(&["score", with_rows.path(), "--protocol", "p.json"]).exits(0);
    let mut stricter = with_flow(3);
    stricter["cases"][0]["steps"][1]["steps"][0]["expect"] = "payload.v == steps.poll.attempt".into();
    stricter["cases"][1]["steps"].as_array_mut().unwrap().push(echo("new"));
    let scored = sandbox.write("q.json", stricter).campaign(&["score", run.path(), "--protocol", "q.json"]);
    scored
        .exits(1)
        .on_stdout("steps.read.payload.v is 1, expected 2")
        .on_stdout("in the step new, there is no receipt");
    scored.on_stderr("f.inner.read has other arguments");
}

#[test]
fn serve_answers_the_calls_of_steps_polls_and_trials() {
    let sandbox = Sandbox::new();
    let run = sandbox.run(&with_flow(1), &[]);
    let served = merged(with_flow(1), &json!({"server": {"command": CAMPAIGN, "args": ["serve", run.path()]}}));
    sandbox.run(&served, &[]).passed();
}
