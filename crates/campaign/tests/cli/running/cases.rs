//! Chaining, polling, concurrency and the other actions.

use std::io::Write;
use std::process::Stdio;

use crate::support::*;

#[test]
fn rows_become_cases_and_stay_with_the_evidence() {
    let sandbox = Sandbox::new();
    sandbox.write("rows.jsonl", "{\"n\": 1}\r\n\r\n{\"n\": 2}\n");
    let cases = json!([
        {"name": "row", "tool": "echo", "for_each": {"from": "rows.jsonl"}, "when": "item.n > 1", "arguments": "${{ item }}", "expect": "payload == item"},
        {"name": "next", "tool": "echo", "arguments": {"n": "${{ cases.row_2.payload.n + 1 }}"}, "expect": "payload.n == 3"},
    ]);
    let run = sandbox.run(&of_cases(cases), &[]);
    assert_eq!(run.passed().summary["skipped"], json!(["row_1"]));
    std::fs::remove_file(sandbox.path("rows.jsonl")).unwrap();
    assert_eq!(sandbox.campaign(&["score", run.path(), "--json"]).exits(0).json()["gates"], run.summary["gates"]);
}

#[test]
fn every_poll_has_a_receipt() {
    let poll = |name: &str, check: &str| json!({"name": name, "tool": "state", "until": {"check": check, "every": 0, "attempts": 4}});
    let stuck = json!({"name": "stuck", "tool": "hang", "timeout": 0.1, "until": {"check": "true"}});
    let sandbox = Sandbox::new();
    let run = sandbox.run(
        &of_cases(json!([poll("gets_there", "payload.calls == 3"), poll("never", "payload.calls < 0"), stuck])),
        &[],
    );
    run.has("failed", &["case:never", "case:stuck"]);
    assert_eq!(["gets_there", "never", "stuck"].map(|case| run.receipts(case).len()), [3, 4, 1]);
}

#[test]
fn background_calls_go_out_in_order_and_are_numbered_as_they_finish() {
    let cases = json!([
        {"name": "slow", "tool": "hold", "background": true},
        {"name": "lost", "tool": "hang", "background": true, "timeout": 0.05},
        {"name": "quick", "tool": "state", "expect": "payload.calls == 3"},
        {"name": "release", "tool": "release"},
        {"await": "slow"},
        {"name": "after", "tool": "echo", "arguments": "${{ cases.slow.payload }}"},
    ]);
    let sandbox = Sandbox::new();
    let run = sandbox.run(&of_cases(cases), &[]);
    run.has("failed", &["case:lost"]).ended("lost", "timeout");
    assert!(["quick", "slow", "release", "after"].map(|case| run.receipt(case)["seq"].as_u64().unwrap()).is_sorted());
}

#[test]
fn resources_prompts_methods_and_steps() {
    let cases = json!([
        {"name": "r", "resource": "test://note", "expect": "text == 'a note' && payload.contents[0].uri == 'test://note'"},
        {"name": "p", "prompt": "greet", "arguments": {"who": "Ada"}, "expect": "text == 'Ada'"},
        {"name": "m", "method": "ping", "params": {"_meta": {"mine": 1}}, "expect": "payload == {}"},
        {"name": "nested", "tool": "echo", "arguments": {"result": "{'ok': True}"}, "decode": "nested", "expect": "payload.ok"},
        {"sleep": 0.01}, {"restart": true},
        {"name": "fresh", "tool": "state", "expect": "payload.calls == 1 && cases.fresh.server_generation == 2"},
    ]);
    for era in ["legacy", "modern"] {
        Sandbox::new()
            .run(&protocol(&["--era", era], json!({"server": {"restarts": 0}, "cases": cases})), &[])
            .passed();
    }
}

#[test]
fn exec_runs_without_a_shell_and_ends_on_time() {
    let cases = json!([
        {"name": "plain", "exec": ["printf", "%s", "$HOME; *"], "expect": "payload.stdout == '$HOME; *'"},
        {"name": "fails", "exec": ["sh", "-c", "echo why >&2; exit 4"], "outcome": "tool_error", "expect": "payload.exit_code == 4 && payload.stderr == 'why\\n'"},
        {"name": "leaves", "exec": ["sh", "-c", "sleep 100 & echo $!"]},
        {"name": "hangs", "exec": ["sleep", "100"], "timeout": 0.2},
        {"name": "absent", "exec": ["no-such-program"], "requires": {"programs": ["no-such-program"]}},
    ]);
    let sandbox = Sandbox::new();
    let run = sandbox.run(&of_cases(cases), &[]);
    run.has("failed", &["case:hangs", "case:absent"]).ended("hangs", "timeout").ended("absent", "unsupported");
    assert!(!is_running(run.receipt("leaves")["payload"]["stdout"].as_str().unwrap()));
}

#[test]
fn ask_reads_a_line_and_is_denied_without_one() {
    let cases = json!([
        {"name": "first", "ask": "Well?", "expect": "payload.answer == 'yes'"},
        {"name": "second", "ask": "And?", "timeout": 0.2},
        {"name": "needs_it", "tool": "echo", "arguments": {"v": "${{ cases.second.payload.answer }}"}},
    ]);
    let sandbox = Sandbox::new();
    let mut child =
        sandbox.write("p.json", of_cases(cases)).command(&["run", "p.json"]).stdin(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(b"yes\r\n").unwrap();
    sandbox
        .finish(child)
        .ended("second", "denied")
        .ended("needs_it", "unsupported")
        .has("blocked", &["case:second", "case:needs_it"])
        .on_stderr("Well?");
}

#[test]
fn answers_work_in_both_eras_and_only_what_is_scripted_is_declared() {
    let ask = |name: &str, methods: Value, answers: Value| json!({"name": name, "tool": "ask", "arguments": {"methods": methods}, "answers": answers});
    let (elicit, sample) = ("elicitation/create", "sampling/createMessage");
    for era in ["legacy", "modern"] {
        let sandbox = Sandbox::new();
        let run = |case: Value| {
            sandbox.run(&protocol(&["--era", era], json!({"cases": [case, {"name": "state", "tool": "state"}]})), &[])
        };
        let scripted = run(ask(
            "a",
            json!([elicit, sample, elicit, elicit]),
            json!({"elicitation": [{"action": "accept"}, {"action": "cancel"}], "sampling": ["hi"]}),
        ));
        let answers = scripted.passed().receipt("a")["payload"].clone();
        assert_eq!(
            [&answers[0]["action"], &answers[1]["content"]["text"], &answers[2]["action"], &answers[3]["action"]],
            ["accept", "hi", "cancel", "decline"]
        );
        assert_eq!(scripted.receipt("state")["payload"]["capabilities"], json!({"elicitation": {}, "sampling": {}}));

        let unscripted = run(ask("a", json!([sample]), json!({})));
        assert_eq!(unscripted.on_stderr("declined").code, i32::from(era == "modern"));
        assert_eq!(unscripted.receipt("a")["interactions"][0]["scripted"], false);
        assert_eq!(unscripted.receipt("state")["payload"]["capabilities"], json!({}));
    }
}

#[test]
fn only_runs_what_is_needed_and_leaves_the_pointer() {
    let cases = json!([{"name": "a", "tool": "echo", "arguments": {"v": 1}}, {"name": "b", "tool": "exit"}, {"name": "c", "tool": "echo", "arguments": "${{ cases.a.payload }}"}]);
    let gates = json!({"covered": "cases.c.payload.v == 1", "not_covered": "cases.a.payload.v == cases.b.payload.v"});
    let sandbox = Sandbox::new();
    let run = sandbox
        .run(&protocol(&[], json!({"cases": cases, "teardown": [echo("clean")], "gates": gates})), &["--only", "c*"]);
    assert_eq!(run.passed().summary["gates"], json!({"case:a": true, "case:clean": true, "covered": true}));
    assert_eq!((&run.summary["partial"], &run.summary["official_complete"]), (&json!(true), &json!(false)));
    assert!(!sandbox.path("validation/experiment_t/latest.json").exists());
    sandbox.campaign(&["run", "p.json", "--only", "z"]).exits(2).on_stderr("matches no case");
}

#[test]
fn in_a_long_run_too_each_receipt_is_in_place_before_the_next_call() {
    let rows: Vec<usize> = (0..120).collect();
    let count = "[ $(cat receipts/*.json | grep -c '^}') = ${{ item }} ]";
    let looking = merged(script("row", count), &json!({"for_each": rows}));
    let by_exec =
        json!({"name": "local", "exec": ["sh", "-c", "test -s \"$0\"/receipts/121_big.json", "${{ run.dir }}"]});
    let big = json!({"name": "big", "tool": "big", "arguments": {"bytes": 100_000}});
    let sandbox = Sandbox::new();
    sandbox.run(&of_cases(json!([looking, big, by_exec])), &[]).passed();

    let rest = merged(echo("row"), &json!({"for_each": rows}));
    let run = sandbox.run(&of_cases(json!([echo("first"), script("wipe", "rm -r receipts"), rest])), &[]);
    run.has("failed", &["run:tampered"]).ended("first", "ok").ended("row_120", "ok");
}
