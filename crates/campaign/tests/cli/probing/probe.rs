//! `probe`, against the test server.

use crate::support::*;

pub fn probe(sandbox: &Sandbox, args: &[&str]) -> Run {
    sandbox.sealed(sandbox.campaign(&[&["probe"], args].concat()))
}

/// Each as its name and what it says before the quotation.
pub fn findings(run: &Run) -> Vec<String> {
    let describe = |lint: &Value| {
        format!("{} {}", lint["name"].as_str().unwrap(), lint["message"].as_str().unwrap().split(": ").next().unwrap())
    };
    run.summary["lints"].as_array().unwrap().iter().map(describe).collect()
}

fn tool(name: &str, annotations: Value, constants: Value) -> Value {
    let properties: Value =
        constants.as_object().unwrap().iter().map(|(key, value)| (key.as_str(), json!({"const": value}))).collect();
    json!({"name": name, "annotations": annotations, "inputSchema": {"type": "object", "properties": properties,
        "required": Vec::from_iter(constants.as_object().unwrap().keys())}})
}

fn reading(name: &str) -> Value {
    tool(name, json!({"readOnlyHint": true}), json!({}))
}

fn called(run: &Run) -> Vec<String> {
    let mut names =
        Vec::from_iter(run.sent("tools/call").iter().map(|call| call["params"]["name"].as_str().unwrap().to_owned()));
    names.dedup();
    names
}

#[test]
fn only_read_only_tools_are_called_unless_it_is_told_to_write() {
    let tools = json!([
        tool("wipe", json!({"destructiveHint": true}), json!({})),
        tool("store", json!({}), json!({})),
        reading("look")
    ])
    .to_string();
    let run = |flags: &[&str]| {
        probe(&Sandbox::new(), &[flags, &["--count", "3", "--", &testserver(), "--tools", &tools]].concat())
    };
    let careful = run(&[]);
    assert_eq!(called(careful.passed()), ["look"]);
    careful.on_stderr("wipe, store: not marked read-only").on_stderr("1 of 3 tools answered ok");
    let bold = run(&["--write"]);
    assert_eq!(called(bold.passed()), ["store", "look", "wipe"]);
    assert!(bold.stderr.find("to destroy: wipe").unwrap() < bold.stderr.find("server testserver").unwrap());
    assert_eq!(called(&run(&["--write", "--tools", "st*"])), ["store"]);
    run(&["--tools", "wipe"]).exits(1).on_stderr("no tool was called");
}

#[test]
fn a_crash_is_one_finding_and_the_probe_goes_on() {
    let (sandbox, tools) = (Sandbox::new(), json!([reading("exit"), reading("refuse"), reading("look")]).to_string());
    let run =
        probe(&sandbox, &["--save", "saved/bugs.json", "--junit", "j.xml", "--", &testserver(), "--tools", &tools]);
    assert_eq!(findings(&run), ["crash the tool exit brought the server down"]);
    run.exits(1).on_stderr("campaign call exit -- ").on_stderr("refuse: it never answered ok");
    assert_eq!(run.trials("look").len(), 100);
    assert!(std::fs::read_to_string(sandbox.path("j.xml")).unwrap().contains("run:lints"));
    sandbox.sealed(sandbox.campaign(&["run", "saved/bugs.json"])).has("failed", &["run:lints"]);
    sandbox.campaign(&["probe", "--save", "saved/bugs.json", "--", "true"]).exits(2).on_stderr("already exists");
    probe(&sandbox, &["--allow", "crash", "--count", "2", "--", &testserver(), "--tools", &tools]).passed();
}

#[test]
fn a_protocol_gives_its_setup_and_its_approvals_and_a_write_is_seen() {
    let tools = json!([
        tool("sh", json!({"readOnlyHint": true}), json!({"script": "echo >> seen; echo >> read.log"})),
        reading("guarded")
    ])
    .to_string();
    let rest = json!({"server": {"cwd": "${{ run.workspace }}"}, "approvals": [{"tool": "guarded"}], "cases": [{"name": "own", "tool": "own"}],
        "setup": [{"name": "sh", "exec": ["true"]}]});
    let sandbox = Sandbox::new();
    sandbox.write("suite/p.json", protocol(&["--tools", &tools], rest));
    let run = probe(&sandbox, &["suite/p.json", "--count", "3", "--save", "bugs.json"]);
    assert_eq!(called(&run), ["sh"]);
    assert_eq!(run.summary["lints"][0]["message"], "the tool sh is marked read-only, and changed the workspace: seen");
    run.on_stderr("guarded: it never answered ok; its first call ended denied");
    sandbox.sealed(sandbox.campaign(&["run", "bugs.json"])).has("failed", &["run:lints"]);
}

#[test]
fn a_server_is_held_to_its_revision_and_one_that_never_comes_up_exits_4() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "p.json",
        over_http(protocol(
            &["--era", "modern", "--tools", &json!([reading("look")]).to_string()],
            json!({"gates": {"g": "true"}}),
        )),
    );
    let found = findings(&probe(&sandbox, &["p.json", "--count", "1"])).join("\n");
    for rule in ["an unknown resource gets -32602", "an unknown version gets -32022", "a foreign Origin gets HTTP 403"]
    {
        assert!(found.contains(rule), "{found}");
    }
    probe(&sandbox, &["--", &testserver(), "--crash", "no database"]).exits(4).on_stderr("no database");
}

#[test]
fn a_credential_on_the_command_line_reaches_neither_the_run_nor_the_saved_protocol() {
    let (sandbox, token) = (Sandbox::new(), fake_token());
    let run = probe(
        &sandbox,
        &["--save", "b.json", "--", &testserver(), "--token", &token, "--tools", &json!([reading("exit")]).to_string()],
    );
    run.never_holds(&token).exits(1);
    assert!(!std::fs::read_to_string(sandbox.path("b.json")).unwrap().contains(&token));
}
