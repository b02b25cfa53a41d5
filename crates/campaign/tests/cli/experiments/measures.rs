//! `measures`, and gates that read them or each other.

use crate::support::*;

fn run(rest: Value, args: &[&str]) -> Run {
    let cases = json!([
        {"name": "fine", "tool": "echo", "arguments": {"n": 3}},
        {"name": "refused", "tool": "refuse", "outcome": "rpc_error"},
        {"name": "absent", "tool": "echo", "requires": {"env": ["ABSENT"]}, "outcome": "unsupported"},
    ]);
    Sandbox::new().run(&protocol(&[], merged(json!({"cases": cases}), &rest)), args)
}

#[test]
fn measures_are_kept_in_order_and_take_the_place_of_their_cases() {
    let rest = json!({"measures": {"n": "cases.fine.payload.n", "twice": "measures.n * 2"},
                      "gates": {"six": "measures.twice == 6", "both": "gates.six && measures.n == 3"}, "summary": {"own": "gates.both"}});
    let whole = run(rest.clone(), &[]);
    whole.passed().on_stderr("twice");
    assert_eq!((&whole.summary["measures"], &whole.summary["own"]), (&json!({"n": 3, "twice": 6}), &json!(true)));
    assert!(whole.summary["gates"].get("case:fine").is_none());
    assert_eq!(run(rest.clone(), &["--only", "fine"]).summary["gates"], json!({"six": true, "both": true}));
    let other = run(rest, &["--only", "refused"]);
    assert_eq!((&other.summary["gates"], &other.summary["measures"]), (&json!({"case:refused": true}), &json!({})));
}

#[test]
fn a_gate_is_judged_by_the_cases_behind_its_measure() {
    let rest = |case: Value| json!({"cases": [case], "measures": {"t": "cases.a.latency_seconds"}, "gates": {"g": "measures.t < 60"}});
    run(rest(json!({"name": "a", "tool": "refuse"})), &[])
        .has("failed", &["g"])
        .on_stderr("the case a ended rpc_error");
    let blocked = run(rest(json!({"name": "a", "tool": "echo", "requires": {"env": ["ABSENT"]}})), &[]);
    assert_eq!(blocked.has("blocked", &["g"]).summary["measures"], json!({}));
}

#[test]
fn an_error_never_becomes_a_value() {
    let measures = json!({"bad": "stdev([cases.fine.payload.n])", "next": "measures.?bad.orValue(0)"});
    let unread = run(json!({"measures": measures}), &[]);
    assert_eq!(unread.has("failed", &["measure:bad", "measure:next"]).summary["measures"], json!({}));
    for clause in
        ["!has(measures.next)", "measures.?next.orValue(0) == 0", "true || measures.next > 0", "size(measures) == 0"]
    {
        run(json!({"measures": measures, "gates": {"g": clause}}), &[])
            .has("failed", &["g"])
            .on_stderr("needs at least 2 value");
    }
}

#[test]
fn a_gate_that_rests_on_a_blocked_one_is_blocked() {
    let gates = json!({"first": {"check": "false", "blocked_if": "true"}, "second": "gates.first", "third": "gates.first && 1 > 2"});
    let run = run(json!({"gates": gates}), &[]);
    let status = |gate: &str| run.summary["gate_details"][gate]["status"].clone();
    assert_eq!([status("second"), status("third")], ["blocked", "failed"]);
}

#[test]
fn a_forged_measure_is_caught_even_with_a_new_hash_of_the_wording() {
    let sandbox = Sandbox::new();
    let run =
        sandbox.run(&protocol(&[], json!({"cases": [echo("a")], "measures": {"t": "cases.a.latency_seconds"}})), &[]);
    let wording =
        || campaign_evidence::Summary::from_json(read_json(run.folder.join("summary.json"))).unwrap().wording_sha256();
    let before = wording();
    edit_json(run.folder.join("summary.json"), |summary| summary["measures"]["t"] = 1e-9.into());
    std::fs::write(run.folder.join("run-events.jsonl"), run.text("run-events.jsonl").replace(&before, &wording()))
        .unwrap();
    rehash(&run.folder);
    sandbox.campaign(&["verify", run.path()]).exits(1).on_stdout("measures in the summary does not follow");
}
