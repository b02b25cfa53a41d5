//! `probe`, against servers on the official SDKs with planted bugs.

use crate::probing::probe::{findings, probe};
use crate::support::*;

/// Each bug's name in the server, and the start of its finding.
const PYTHON_BUGS: [(&str, &str); 13] = [
    ("empty_title", "unhandled-exception the tool create_note"),
    ("print", "stdout-noise the tool create_note"),
    ("read_only_writes", "read-only-writes the tool get_note"),
    ("empty_list", "unhandled-exception the tool tag_note"),
    ("zero", "unhandled-exception the tool list_notes"),
    ("missing_optional", "unhandled-exception the tool search"),
    ("empty_store", "unhandled-exception the tool statistics"),
    ("enum_value", "unhandled-exception the tool export_note"),
    ("endless_loop", "hang the tool slug"),
    ("exit", "crash the tool slug"),
    ("non_ascii", "unhandled-exception the tool slug"),
    ("traceback", "traceback the tool days_until"),
    ("delete_twice", "unhandled-exception the tool delete_note"),
];
const TYPESCRIPT_BUGS: [(&str, &str); 11] = [
    ("nested_optional", "unhandled-exception the tool add_item"),
    ("stored_null", "unhandled-exception the tool list_labels"),
    ("empty_reduce", "unhandled-exception the tool lowest_price"),
    ("console_log", "stdout-noise the tool ruler"),
    ("negative", "unhandled-exception the tool ruler"),
    ("invalid_date", "unhandled-exception the tool weekday"),
    ("stack", "traceback the tool parse_filter"),
    ("output_type", "reply-schema the tool share"),
    ("unhandled_rejection", "crash the tool audit"),
    ("no_upper_check", "accepts-invalid the tool locate"),
    ("schema_typo", "bad-schema the tool units"),
];

fn check(program: &str, script: &str, bugs: &[(&str, &str)]) {
    let sandbox = Sandbox::new().with_env("NODE_PATH", repository(".tools/npm/node_modules").to_str().unwrap());
    let script = repository(script);
    // The file `bugs` says which are on, so that the same command is the fixed server later.
    let command = ["--", "sh", "-c", "exec \"$0\" \"$1\" $(cat bugs)", program, script.to_str().unwrap()];
    let with_bugs = |names: &[&str]| _ = sandbox.write("bugs", names.join(" "));
    let run = |flags: &[&str]| probe(&sandbox, &[&["--write", "--seed", "1"], flags, &command].concat());
    with_bugs(&[]);
    run(&[]).passed().never_says("not reached");

    with_bugs(&Vec::from_iter(bugs.iter().map(|(name, _)| *name)));
    let buggy = run(&["--save", "saved.json"]);
    let found = findings(&buggy);
    for (bug, finding) in bugs {
        assert_eq!(found.iter().filter(|other| other.starts_with(finding)).count(), 1, "{bug}:\n{}", buggy.stderr);
    }
    assert_eq!(found.len(), bugs.len(), "{found:#?}");
    buggy.exits(1).never_says("did not show it again");
    let saved = read_json(sandbox.path("saved.json"));
    assert!(
        saved["cases"].as_array().unwrap().iter().all(|case| case["steps"].as_array().map_or(1, Vec::len) <= 3),
        "{saved:#}"
    );
    let mut again = findings(&sandbox.sealed(sandbox.campaign(&["run", "saved.json"])));
    again.retain(|finding| found.contains(finding));
    assert_eq!(again.len(), bugs.len(), "{again:#?}");
    with_bugs(&[]);
    sandbox.sealed(sandbox.campaign(&["run", "saved.json"])).passed();
}

#[test]
#[ignore = "needs scripts/install-servers"]
fn each_bug_on_the_python_sdk_is_one_finding_and_the_sound_server_has_none() {
    check(repository(".tools/mcp-1.30/bin/python").to_str().unwrap(), "protocols/probe/notes_server.py", &PYTHON_BUGS);
}

#[test]
#[ignore = "needs scripts/install-servers"]
fn each_bug_on_the_typescript_sdk_is_one_finding_and_the_sound_server_has_none() {
    check("node", "protocols/probe/stock_server.cjs", &TYPESCRIPT_BUGS);
}
