//! `servers`: one on stdio and one over HTTP, in one run.

use crate::support::*;

fn pair(rest: Value) -> Value {
    let near = protocol(&["--name", "near"], json!({}));
    let far = over_http(protocol(&["--name", "far"], json!({})));
    merged(json!({"experiment": "t", "servers": {"near": near["server"], "far": far["server"]}}), &rest)
}

fn state(name: &str, server: &str) -> Value {
    json!({"name": name, "server": server, "tool": "state"})
}

#[test]
fn each_has_its_own_catalog_and_the_first_is_the_default() {
    let cases = json!([echo("a"), {"name": "b", "server": "far", "tool": "echo", "arguments": {"v": "${{ cases.a.payload.v }}"}, "expect": "payload.v == 'a'"}]);
    let gates =
        json!({"own": "catalogs.far.server_name == 'far' && catalog.server_name == 'near' && cases.b.server == 'far'"});
    let sandbox = Sandbox::new();
    let run = sandbox.run(&pair(json!({"cases": cases, "gates": gates})), &[]);
    assert_eq!(["a", "b"].map(|case| run.passed().receipt(case)["transport"].clone()), ["mcp-stdio", "mcp-http"]);
    assert_eq!(read_json(run.folder.join("catalog.json"))["server_name"], "near");
    assert!(run.text("servers/far/server-stderr.log").contains("called echo"));
}

#[test]
fn a_crash_or_a_restart_of_one_is_not_the_others() {
    let cases = json!([
        {"name": "slow", "server": "far", "tool": "hold", "background": true},
        {"name": "dies", "tool": "exit", "arguments": {"stderr": "last words"}, "outcome": "server_exit"},
        {"name": "release", "server": "far", "tool": "release"},
        {"await": "slow"}, state("near_1", "near"), state("far_1", "far"),
        {"restart": true, "server": "far"}, state("near_2", "near"), state("far_2", "far"),
    ]);
    let sandbox = Sandbox::new();
    let run = sandbox.run(&pair(json!({"cases": cases})), &[]);
    run.passed();
    assert_eq!(
        ["near_1", "far_1", "near_2", "far_2"].map(|case| run.receipt(case)["server_generation"].clone()),
        [2, 1, 2, 2]
    );
    assert!(!run.text("servers/far/server-stderr.log").contains("last words"));
}

#[test]
fn an_approval_names_its_server() {
    let protocol = pair(json!({"approvals": [{"tool": "state"}], "cases": [state("a", "near"), state("b", "far")]}));
    let sandbox = Sandbox::new();
    sandbox.run(&protocol, &["--approve", "far/state"]).ended("a", "denied").ended("b", "ok").on_stderr("near/state");
}

#[test]
fn each_is_held_to_its_own_snapshot() {
    let mut protocol = pair(json!({"cases": [echo("a")]}));
    let sandbox = Sandbox::new();
    sandbox
        .write("p.json", &protocol)
        .campaign(&["snapshot", "save", "p.json", "--server", "far", "--output", "far.json"])
        .exits(0);
    protocol["servers"]["far"]["snapshot"] = "far.json".into();
    sandbox.run(&protocol, &[]).passed();
    protocol["servers"]["far"]["args"].as_array_mut().unwrap().extend(["--tools".into(), "[]".into()]);
    sandbox.run(&protocol, &[]).ended("a", "ok").exits(1).on_stderr("echo");
}

#[test]
fn an_unknown_server_is_refused_before_the_run() {
    let sandbox = Sandbox::new();
    sandbox
        .write("p.json", pair(json!({"cases": [state("a", "fra")]})))
        .campaign(&["run", "p.json"])
        .exits(2)
        .on_stderr("far");
}
