//! Floods and oversized input, under a memory cap.

use crate::support::*;

fn flood(to: &str, with: &str, bytes: u64) -> Value {
    json!({"name": "a", "tool": "flood", "arguments": {"to": to, "with": with, "bytes": bytes}})
}

#[test]
fn stderr_keeps_its_head_and_tail() {
    let cases = json!([
        script("head", "echo FIRST >&2"),
        flood("stderr", "a line of the log\n", 200_000_000),
        script("tail", "echo LAST >&2")
    ]);
    let sandbox = Sandbox::capped();
    let run = sandbox.run(&of_cases(cases), &[]);
    run.passed().on_stderr("limit of 8 MiB");
    let log = run.text("server-stderr.log");
    assert!(log.len() <= 8 << 20 && log.starts_with("FIRST") && log.ends_with("LAST\n"));
}

#[test]
fn a_flood_of_notifications_requests_or_stray_replies_is_capped() {
    for line in [
        r#"{"jsonrpc":"2.0","method":"notifications/message"}"#,
        r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#,
        r#"{"jsonrpc":"2.0","id":99,"result":{}}"#,
    ] {
        let sandbox = Sandbox::capped();
        let run = sandbox.run(&of_cases(json!([flood("stdout", &format!("{line}\n"), 1_000_000), echo("b")])), &[]);
        run.passed().on_stderr("limit of 10,000 lines");
        assert!(run.text("transcript.jsonl").lines().count() < 10_100);
        assert!(read_json(run.folder.join("run.json"))["dropped_lines"].as_u64() > Some(5000));
    }
}

#[test]
fn a_gibibyte_without_a_newline_is_a_bad_reply() {
    let sandbox = Sandbox::capped();
    let run = sandbox.run(&of_cases(json!([flood("stdout", "x", 1 << 30), echo("b")])), &[]);
    run.ended("a", "bad_reply").ended("b", "ok").on_stderr("server.max_message_bytes");
    assert!(run.text("transcript.jsonl").len() < 1 << 20);
}

#[test]
fn the_message_limit_can_be_set() {
    let cases = json!([{"name": "a", "tool": "big", "arguments": {"bytes": 2000}, "outcome": "bad_reply"}, echo("b")]);
    Sandbox::new().run(&protocol(&[], json!({"server": {"max_message_bytes": 1000}, "cases": cases})), &[]).passed();
}

#[test]
fn an_oversized_protocol_is_refused() {
    let start = r#"{"experiment": "t", "server": {"command": "x"}"#;
    for (text, limit) in [
        (" ".repeat(65 << 20), "limit of 64 MiB"),
        (format!("{start}, \"about\": {}{}}}", "[".repeat(101), "]".repeat(101)), "limit of 100 levels"),
        ("[".repeat(100_000), "limit of 100 levels"),
        (format!("{start}, \"cases\": [{}]}}", r#"{"name":"a","tool":"t"},"#.repeat(1_000_001)), "limit of 1,000,000"),
        (
            format!(
                "{start}, \"cases\": [{{\"name\": \"a\", \"tool\": \"t\", \"for_each\": [{}]}}]}}",
                "1,".repeat(1_000_001)
            ),
            "limit of 1,000,000",
        ),
    ] {
        Sandbox::capped().write("p.json", text).campaign(&["check", "p.json"]).exits(2).on_stderr(limit);
    }
}

#[test]
fn an_expression_that_runs_or_grows_without_end_is_unmet() {
    let looping = (0..12).fold("true".to_owned(), |body, n| format!("[0,1,2,3,4,5,6,7,8,9].all(v{n}, {body})"));
    let growing = format!("size(['aaaaaaaa']{}) > 0", ".map(s, s + s + s + s)".repeat(20));
    let deep = format!("{}1 > 0", "1 + ".repeat(60));
    let gates = json!({"looping": format!("{looping} || true"), "growing": growing, "deep": deep});
    Sandbox::capped()
        .run(&protocol(&[], json!({"gates": gates})), &[])
        .has("failed", &["looping", "growing"])
        .on_stderr("steps")
        .on_stderr("memory budget");
}

#[test]
fn a_deep_reply_makes_evidence_near_its_own_size() {
    let deep = format!("{}{}0{}", "[".repeat(90), "0,".repeat(200_000), "]".repeat(90));
    let line = format!(r#"{{"jsonrpc":"2.0","id":ID,"result":{{"content":[],"structuredContent":{{"v":{deep}}}}}}}"#);
    let sandbox = Sandbox::capped();
    let run =
        sandbox.run(&of_cases(json!([{"name": "a", "tool": "raw", "arguments": {"line": line, "after": "0a"}}])), &[]);
    assert!(run.passed().text("receipts/01_a.json").len() < 4 * deep.len() + (1 << 20));
}

#[test]
fn what_is_past_the_limit_of_the_workspace_is_moved_out_and_fails_the_run() {
    let sandbox = Sandbox::new();
    let rest = json!({
        "files": {"workspace/huge": "small at first"}, "artifacts": {"copy": {"from": "${{ run.workspace }}/huge"}},
        "cases": [script("a", "truncate -s 20G workspace/huge; echo kept > workspace/small")],
    });
    let run = sandbox.run(&protocol(&[], rest), &[]);
    run.has("failed", &["run:complete"])
        .on_stderr("`max_workspace_bytes` raises; workspace/huge went to the quarantine");
    assert_eq!(
        (run.text("workspace/small").as_str(), &run.summary["artifacts"]["copy"]["found"]),
        ("kept\n", &json!(false))
    );
    let moved = files_below(&sandbox.path("home")).pop().unwrap();
    assert_eq!(moved.metadata().unwrap().len(), 20 << 30);

    let with_limit = |bytes: u64| {
        let rest = json!({"max_workspace_bytes": bytes, "cases": [script("a", "printf 12345 > workspace/a; printf 12345 > b")]});
        sandbox.run(&protocol(&[], rest), &[])
    };
    with_limit(9).has("failed", &["run:complete"]);
    with_limit(10).passed();
}
