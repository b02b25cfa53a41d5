//! Old, new and sloppy servers.

use crate::support::*;

const REPLY: &str = r#"{"jsonrpc":"2.0","id":ID,"result":{"structuredContent":{"v":1}}}"#;

fn raw(before: &[u8], line: &str, after: &[u8]) -> Value {
    json!({"name": "a", "tool": "raw", "arguments": {"before": hex::encode(before), "line": line, "after": hex::encode(after)}})
}

fn revision(flags: &[&str]) -> Value {
    let sandbox = Sandbox::new();
    read_json(sandbox.run(&protocol(flags, json!({"cases": [echo("a")]})), &[]).passed().folder.join("catalog.json"))["protocol_version"].clone()
}

#[test]
fn every_revision_is_spoken() {
    for version in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        assert_eq!(revision(&["--version", version]), version);
    }
    assert_eq!(revision(&["--era", "modern"]), "2026-07-28");
}

#[test]
fn the_era_does_not_depend_on_the_probe_or_on_a_slow_start() {
    for delay in ["0", "1.6"] {
        for discover in ["reject", "ignore", "die"] {
            assert_eq!(revision(&["--discover", discover, "--delay", delay]), "2025-11-25");
        }
        assert_eq!(revision(&["--era", "dual", "--delay", delay]), "2026-07-28");
    }
}

#[test]
fn a_modern_server_may_take_15_seconds_to_start() {
    assert_eq!(revision(&["--era", "modern", "--delay", "15"]), "2026-07-28");
}

#[test]
fn a_server_from_the_future_is_not_taken_for_an_old_one() {
    let sandbox = Sandbox::new();
    let run = sandbox.run(&protocol(&["--discover", "future"], json!({"cases": [echo("a")]})), &[]);
    run.exits(4).on_stderr("2099-01-01");
    assert!(run.sent("initialize").is_empty());
}

#[test]
fn noise_is_kept_and_warned_of_once() {
    let noises: [(&[u8], &[u8]); 5] = [
        (b"hello\n{\"level\":\"info\",\"id\":2}\n", b"\n"),
        (b"\xef\xbb\xbf", b"\r\n"),
        (b"\xff\xfe\n", b"\n"),
        (b"50% [done]", b"tail\n"),
        (b"", b""),
    ];
    for (before, after) in noises {
        let sandbox = Sandbox::new();
        let run = sandbox.run(
            &protocol(
                &[
                    "--banner",
                    &hex::encode("banner\n"),
                    "--tools",
                    r#"[{"name": "raw", "inputSchema": {}}, {"name": "echo", "inputSchema": {}}]"#,
                ],
                json!({"cases": [raw(before, REPLY, after), echo("b")]}),
            ),
            &[],
        );
        assert_eq!(run.passed().receipt("a")["payload"], json!({"v": 1}));
        assert_eq!(
            run.stderr.matches("the server wrote something other than MCP messages to stdout: banner").count(),
            1
        );
        assert_eq!(run.stderr.matches("the tool raw wrote").count(), usize::from(!before.is_empty()));
        assert!(run.text("transcript.jsonl").contains(if before.starts_with(b"\xff") {
            "\"base64\":\"//4=\""
        } else {
            "\"line\":\"banner\""
        }));
    }
}

#[test]
fn a_sloppy_reply_is_used_with_nothing_dropped() {
    let result = r#"{"content":[{"type":"hologram","x":1}],"novel":{"$serde_json::private::Number":"1"}}"#;
    for line in [
        r#"{"jsonrpc":"2.0","id":ID,"error":null,"result":R}"#,
        r#"{"jsonrpc":"2.0","id":"ID","result":R,"extra":1}"#,
        r#"[{"jsonrpc":"2.0","id":ID,"result":R}]"#,
    ] {
        let (sandbox, case) = (Sandbox::new(), raw(b"", &line.replace('R', result), b"\n"));
        let run =
            sandbox.run(&protocol(&["--tools", r#"[{"name":"bare","odd":true}]"#], json!({"cases": [case]})), &[]);
        assert_eq!(run.passed().receipt("a")["result"].to_string(), result);
        assert_eq!(read_json(run.folder.join("catalog.json"))["schemas"], json!([{"name": "bare", "odd": true}]));
    }
}

#[test]
fn values_keep_every_digit_in_both_directions() {
    let text =
        format!(r#"{{"big":18446744073709551617,"huge":1{},"f":0.9238829120510785,"s":"中文😀"}}"#, "0".repeat(400));
    let values: Value = serde_json::from_str(&text).unwrap();
    let cases = json!([{"name": "a", "tool": "echo", "arguments": values}, {"name": "b", "tool": "echo", "arguments": "${{ cases.a.payload }}"}]);
    let sandbox = Sandbox::new();
    let run = sandbox.run(&of_cases(cases), &[]);
    assert_eq!(run.passed().receipt("b")["payload"].to_string(), text);
    assert_eq!(run.sent("tools/call")[1]["params"]["arguments"].to_string(), text);
}

#[test]
fn an_unreadable_reply_ends_the_call_without_its_timeout() {
    let deep = format!(r#"{{"jsonrpc":"2.0","id":ID,"result":{}{}}}"#, "[".repeat(10_000), "]".repeat(10_000));
    for (line, outcome) in [
        (r#"{"jsonrpc":"2.0","result":{"x":NaN},"id":ID}"#, "bad_reply"),
        (r#"{"jsonrpc":"2.0","id":ID,"result":{"x":"\ud800"}}"#, "ok"),
        (&deep, "bad_reply"),
        (r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"?"}}"#, "bad_reply"),
        (r#"{'jsonrpc': '2.0', 'id': ID, 'result': {}}"#, "bad_reply"),
        (r#"{"jsonrpc":"2.0","id":ID,"res"#, "bad_reply"),
        (r#"{"jsonrpc":"2.0","id":ID}"#, "bad_reply"),
        (r#"{"jsonrpc":"2.0","id":ID,"result":null,"error":null}"#, "bad_reply"),
    ] {
        let sandbox = Sandbox::new();
        let run = sandbox.run(&of_cases(json!([raw(b"", line, b"\n"), echo("b")])), &[]);
        run.ended("a", outcome).ended("b", "ok");
        let line = Value::from(line.replace("ID", &run.receipt("a")["request_ids"][0].to_string()));
        assert!(run.text("transcript.jsonl").contains(&format!("\"line\":{line}")));
    }
}

#[test]
fn requests_during_a_call_get_proper_answers() {
    let case = json!({"name": "a", "tool": "ask", "arguments": {"methods": ["ping", "roots/list", "no/such"]}});
    let sandbox = Sandbox::new();
    let run = sandbox.run(&protocol(&[], json!({"server": {"roots": ["/a b"]}, "cases": [case]})), &[]);
    assert_eq!(
        run.passed().receipt("a")["payload"],
        json!([{}, {"roots": [{"uri": "file:///a%20b"}]}, {"code": -32601, "message": "Method not found"}])
    );
}

#[test]
fn pages_are_followed_to_their_end_or_to_a_clear_error() {
    let paged = |mode| {
        Sandbox::new().run(
            &protocol(
                &["--pages", mode],
                json!({"gates": {"g": "catalog.schemas.map(t, t.name) == ['first', 'second']"}}),
            ),
            &[],
        )
    };
    paged("empty").passed();
    paged("repeat").exits(4).on_stderr("repeats a cursor");
    paged("endless").exits(4).on_stderr("limit of 1,000");
}
