//! "Did I reproduce it, and if not, why?"

use crate::support::*;

fn diff(sandbox: &Sandbox, a: &Run, b: &Run, flags: &[&str]) -> Finished {
    sandbox.campaign(&[&["diff", a.path(), b.path()], flags].concat())
}

#[test]
fn forged_evidence_is_not_compared() {
    let sandbox = Sandbox::new();
    let protocol = of_cases(json!([echo("a")]));
    let [a, b] = [(); 2].map(|()| sandbox.run(&protocol, &[]));
    diff(&sandbox, &a, &b, &[]).exits(0).on_stdout("reproduced: status passed -> passed");
    edit_json(b.folder.join("summary.json"), |summary| summary["receipt_count"] = 9.into());
    rehash(&b.folder);
    diff(&sandbox, &a, &b, &[]).exits(1).on_stdout("the evidence of B is damaged").never_says("reproduced");
    let answer = diff(&sandbox, &b, &a, &["--json"]).exits(1).json();
    assert_eq!((&answer["reproduced"], &answer["evidence"]), (&json!(false), &json!(["damaged", "intact"])));
}

#[test]
fn runs_that_are_not_complete_reproduce_nothing() {
    let sandbox = Sandbox::new();
    let never_up = json!({"experiment": "t", "server": {"command": "false"}, "cases": [echo("a")]});
    for (protocol, flags) in [(never_up, &[][..]), (of_cases(json!([echo("a"), echo("b")])), &["--only", "a"])] {
        let [a, b] = [(); 2].map(|()| sandbox.run(&protocol, flags));
        diff(&sandbox, &a, &b, &[])
            .exits(1)
            .on_stdout("not reproduced")
            .on_stdout("A is not complete")
            .on_stdout("B is not complete");
    }
}

#[test]
fn a_weakened_check_of_any_kind_is_no_reproduction() {
    let sandbox = Sandbox::new();
    sandbox.write("gold.json", json!({"v": 1}));
    let original = protocol(
        &[],
        json!({
            "format_version": 2, "params": {"limit": {"default": 5}, "unread": {"default": 1}},
            "cases": [
                echo("a"), {"name": "g", "tool": "echo", "arguments": {"v": 1}, "golden": {"file": "gold.json"}},
                {"name": "r", "tool": "echo", "repeat": {"count": 2}},
                {"name": "e", "tool": "echo", "for_each": [{"min": 1}], "arguments": {"v": 2}, "expect": "payload.v > item.min"},
            ],
            "measures": {"n": "size(receipts)"}, "gates": {"few": "measures.n < params.limit"},
        }),
    );
    let a = sandbox.run(&original, &[]);
    let with = |pointer: &str, key: &str, value: Value| {
        let mut protocol = original.clone();
        protocol.pointer_mut(pointer).unwrap()[key] = value;
        let b = sandbox.run(&protocol, &[]);
        diff(&sandbox, &a, b.passed(), &[])
    };
    for (pointer, key, value, place) in [
        ("/gates", "few", json!("true"), "gates.few.check[0]"),
        ("/gates", "few", json!({"check": "measures.n < params.limit", "blocked_if": "true"}), "gates.few.blocked_if"),
        ("/measures", "n", json!("0"), "measures.n"),
        ("/params/limit", "default", json!(99), "params.limit: 5 -> 99"),
        ("/cases/0", "expect", json!("true"), "cases.a.expect[0]"),
        ("/cases/1/golden", "ignore", json!(["$.v"]), "cases.g.golden.ignore"),
        ("/cases/2/repeat", "min_pass_rate", json!(0.1), "repeat.r.min_pass_rate"),
        ("/cases/3/for_each/0", "min", json!(0), "cases.e_1.item.min"),
        ("/server", "lenient", json!(true), "lenient[0]"),
        ("", "format_version", json!(1), "format_version"),
    ] {
        with(pointer, key, value).exits(1).on_stdout("judged by different checks").on_stdout(&format!("\n  {place}"));
    }
    with("/gates", "few", json!({"check": ["measures.n < params.limit"], "description": "the same"})).exits(0);
    with("/params/unread", "default", json!(2)).exits(0).on_stdout("params.unread: 1 -> 2");
}

#[test]
fn what_went_in_comes_first_then_each_gate_with_its_cause_and_payloads_last() {
    let sandbox = Sandbox::new();
    let case = json!({"name": "a", "tool": "echo", "arguments": {"success": "${{ params.works }}", "error": "${{ params.works ? '' : 'the disk is full' }}"}});
    let rest = json!({"params": {"works": {"default": true}}, "inputs": ["data"], "cases": [case], "gates": {"g": "cases.a.payload.success"}});
    let a = sandbox.write("data", "1").run(&protocol(&[], rest.clone()), &[]);
    let b = sandbox.write("data", "2").run(&protocol(&[], rest), &["--set", "works=false"]);
    let shown = diff(&sandbox, &a, &b, &[]).exits(1).stdout.clone();
    let parts = [
        "params.works: true -> false",
        "inputs.data: ",
        "g: passed -> failed",
        "in B  a replied: the disk is full",
        "a.payload.success: true",
        "not reproduced",
    ];
    assert!(
        parts.map(|part| shown.find(part).unwrap_or_else(|| panic!("{part} is not in {shown}"))).is_sorted(),
        "{shown}"
    );
}

#[test]
fn polls_the_own_folder_and_ignored_paths_are_no_difference() {
    let [here, there] = [(); 2].map(|()| Sandbox::new());
    let rest = json!({"params": {"n": {"default": 1}}, "cases": [
        {"name": "where", "tool": "echo", "arguments": {"at": "saved as ${{ run.workspace }}/a.txt", "rows": [{"id": "${{ params.n }}"}]}},
        {"name": "poll", "tool": "state", "until": {"check": "payload.calls > 2", "every": 0.001}},
    ]});
    let a = here.run(&protocol(&[], rest.clone()), &[]);
    let b = there.run(&protocol(&[], rest), &["--set", "n=2", "--out", "other place", "--campaign-id", "b"]);
    let payloads = |flags: &[&str]| {
        diff(&here, &a, &b, &[&["--json", "--ignore", "$.pid"], flags].concat()).exits(0).json()["payloads"].take()
    };
    assert_eq!(payloads(&[]), json!([{"name": "where.payload.rows[0].id", "a": "1", "b": "2"}]));
    assert_eq!(payloads(&["--ignore", "$..id"]), json!([]));
    diff(&here, &a, &b, &["--ignore", "id"]).exits(2).on_stderr("--ignore").on_stderr("JSONPath");
}
