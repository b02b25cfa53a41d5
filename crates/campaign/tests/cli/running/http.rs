//! Servers at a URL, well-behaved and not.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use crate::support::*;

fn run(flags: &[&str], cases: Value) -> (Run, Sandbox) {
    let sandbox = Sandbox::capped();
    let rest = json!({"server": {"max_message_bytes": 100_000}, "cases": cases});
    (sandbox.run(&over_http(protocol(flags, rest)), &[]), sandbox)
}

fn times_called(run: &Run, tool: &str) -> usize {
    run.text("server-stderr.log").lines().filter(|line| *line == format!("called {tool}")).count()
}

fn case_of(tool: &str, arguments: Value) -> Value {
    json!({"name": "a", "tool": tool, "arguments": arguments, "timeout": 20})
}

/// A test server that the runner does not start.
struct Standing {
    child: Child,
    origin: String,
    log: tempfile::NamedTempFile,
}

impl Standing {
    fn start(flags: &[&str]) -> Standing {
        let log = tempfile::NamedTempFile::new().unwrap();
        let mut command = Command::new(testserver());
        let mut child = command
            .args(flags)
            .args(["--http", "0"])
            .stdout(Stdio::piped())
            .stderr(log.reopen().unwrap())
            .spawn()
            .unwrap();
        let port = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Standing { child, origin: format!("http://127.0.0.1:{port}"), log }
    }

    fn url(&self) -> String {
        format!("{}/mcp", self.origin)
    }

    fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }
}

impl Drop for Standing {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

fn remote(server: Value, cases: Value) -> Value {
    json!({"experiment": "t", "server": server, "cases": cases})
}

#[test]
fn each_transport_of_each_era_carries_calls_and_questions() {
    let asked = json!({"name": "asked", "tool": "ask", "arguments": {"methods": ["elicitation/create"]},
                       "answers": {"elicitation": [{"action": "cancel"}]}, "expect": "payload[0].action == 'cancel'"});
    for (era, style, transport, version) in [
        ("legacy", "stream", "mcp-http", "2025-11-25"),
        ("legacy", "sse", "mcp-sse", "2025-11-25"),
        ("modern", "stream", "mcp-http", "2026-07-28"),
        ("modern", "json", "mcp-http", "2026-07-28"),
    ] {
        let (run, _sandbox) = run(&["--era", era, "--style", style], json!([echo("a"), asked]));
        run.passed().never_holds("sid-");
        assert_eq!(run.receipt("a")["transport"], transport);
        assert_eq!(read_json(run.folder.join("catalog.json"))["protocol_version"], version);
    }
}

#[test]
fn a_request_has_the_headers_of_its_era_and_a_session_is_ended() {
    let tools =
        r#"[{"name": "headers", "inputSchema": {"properties": {"v": {"type": "string", "x-mcp-header": "V"}}}}]"#;
    let case = json!([case_of("headers", json!({"v": "two\r\nlines"}))]);
    let (new, _sandbox) = run(&["--era", "modern", "--tools", tools], case.clone());
    let seen = &new.passed().receipt("a")["payload"];
    let expected = ["2026-07-28", "tools/call", "headers", "=?base64?dHdvDQpsaW5lcw==?="];
    assert_eq!(
        ["mcp-protocol-version", "mcp-method", "mcp-name", "mcp-param-v"].map(|name| seen[name].as_str().unwrap()),
        expected
    );

    let (old, _sandbox) = run(&["--tools", tools], case);
    let seen = &old.passed().never_holds("sid-").receipt("a")["payload"];
    assert!(seen["mcp-session-id"].is_string() && seen["mcp-method"].is_null() && seen["cookie"].is_string());
    assert!(old.text("server-stderr.log").contains("DELETE /mcp"));
}

#[test]
fn no_failure_makes_a_call_go_twice() {
    let rpc_error = r#"{"jsonrpc": "2.0", "id": null, "error": {"code": -32000, "message": "busy"}}"#;
    let elsewhere = "location: http://127.0.0.1:1/mcp\r\n";
    for era in ["legacy", "modern"] {
        for (tool, arguments, outcome, status) in [
            ("expire", json!({}), "bad_reply", json!(404)),
            ("drop", json!({}), "server_exit", Value::Null),
            ("break_off", json!({}), "server_exit", Value::Null),
            ("exit", json!({}), "server_exit", Value::Null),
            ("status", json!({"status": 502, "body": "<h1>Bad Gateway</h1>"}), "bad_reply", json!(502)),
            ("status", json!({"status": 503, "body": rpc_error}), "rpc_error", json!(503)),
            ("status", json!({"status": 200, "body": "<html>Sign in</html>"}), "bad_reply", json!(200)),
            ("status", json!({"status": 202}), "bad_reply", json!(202)),
            ("status", json!({"status": 307, "headers": elsewhere}), "bad_reply", json!(307)),
        ] {
            let (run, _sandbox) = run(&["--era", era], json!([case_of(tool, arguments), echo("next")]));
            run.ended("a", outcome).ended("next", "ok").exits(1);
            assert_eq!(
                (times_called(&run, tool), &run.receipt("a")["error"]["http_status"]),
                (1, &status),
                "{era} {tool}"
            );
        }
    }
}

#[test]
fn after_a_lost_session_the_next_case_gets_a_new_one() {
    for style in ["stream", "sse"] {
        let (run, _sandbox) =
            run(&["--style", style], json!([echo("first"), case_of("expire", json!({})), echo("next")]));
        assert_eq!(
            ["first", "next"].map(|case| run.ended(case, "ok").receipt(case)["server_generation"].clone()),
            [1, 2]
        );
        run.never_holds("sid-");
    }
}

#[test]
fn a_broken_stream_is_resumed_in_the_old_era_only() {
    for (era, outcome) in [("legacy", "ok"), ("modern", "server_exit")] {
        let (run, _sandbox) = run(&["--era", era], json!([case_of("resume", json!({}))]));
        assert_eq!(times_called(run.ended("a", outcome), "resume"), 1);
    }
}

#[test]
fn the_new_era_cancels_by_closing() {
    let slow = json!({"name": "a", "tool": "await_close", "timeout": 0.5, "outcome": "timeout"});
    let seen = script("seen", "until grep -q 'client closed' server-stderr.log; do sleep 0.02; done");
    for (era, cancellations) in [("modern", 0), ("legacy", 1)] {
        let cases = if era == "modern" { json!([slow, seen]) } else { json!([slow, echo("next")]) };
        let (run, _sandbox) = run(&["--era", era], cases);
        assert_eq!(run.passed().sent("notifications/cancelled").len(), cancellations);
    }
}

#[test]
fn limits_and_timeouts_hold_against_streams_without_end() {
    let (events, plain) = ("text/event-stream", "application/json");
    let chatter = "data: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/message\"}\n\n";
    for (kind, start, with, pause, timeout, outcome) in [
        (events, "data: ", "x", 0.0, 20.0, "bad_reply"),
        (events, "", "data: x\n", 0.0, 20.0, "bad_reply"),
        (plain, "[", "1,", 0.0, 20.0, "bad_reply"),
        (events, "", ": still here\n\n", 0.0, 0.3, "timeout"),
        (events, "", chatter, 0.0, 0.3, "timeout"),
        (events, "data: ", "x", 0.02, 0.3, "timeout"),
        (plain, "", " ", 0.02, 0.3, "timeout"),
    ] {
        let mut case = case_of("endless", json!({"type": kind, "start": start, "with": with, "pause": pause}));
        case["timeout"] = timeout.into();
        let (run, _sandbox) = run(&[], json!([case, echo("next")]));
        run.ended("a", outcome).ended("next", "ok");
    }
}

#[test]
fn a_token_is_asked_for_and_never_kept() {
    let (token, key) = (sha256(b"token")[..24].to_owned(), sha256(b"key")[..24].to_owned());
    let server = Standing::start(&["--token", &token]);
    let sandbox = Sandbox::new().with_env("PLAIN", &token).with_env("OTHER", &key);
    let cases = json!([{"name": "a", "tool": "headers"}]);
    sandbox
        .run(&remote(json!({"url": server.url()}), cases.clone()), &[])
        .exits(4)
        .on_stderr("401")
        .on_stderr("`headers`");
    let url = server.url() + "?api_key=${{ env.OTHER }}";
    let run =
        sandbox.run(&remote(json!({"url": url, "headers": {"Authorization": "Bearer ${{ env.PLAIN }}"}}), cases), &[]);
    run.ended("a", "ok").never_holds(&token).never_holds(&key).never_holds("sid-");
    assert!(server.log().contains(&key));
}

#[test]
fn a_redirect_is_followed_within_its_origin_only() {
    let other = Standing::start(&[]);
    for (target, code) in [("/mcp".to_owned(), 0), (other.url(), 4)] {
        let server = Standing::start(&["--moved", &target]);
        let server_key = json!({"url": format!("{}/moved", server.origin), "headers": {"X-Team": "blue"}});
        Sandbox::new().run(&remote(server_key, json!([echo("a")])), &[]).exits(code);
    }
    assert_eq!(other.log(), "");
}

#[test]
fn proxy_variables_are_obeyed() {
    let (server, proxy) = (Standing::start(&[]), Standing::start(&[]));
    let protocol = remote(json!({"url": server.url()}), json!([echo("a")]));
    let sandbox = Sandbox::new().with_env("http_proxy", &proxy.origin);
    sandbox.run(&protocol, &[]).passed();
    assert!(proxy.log().contains(&format!("POST {}", server.url())) && server.log().is_empty());
    sandbox.with_env("NO_PROXY", "127.0.0.1").run(&protocol, &[]).passed();
    assert!(server.log().contains("called echo"));
}

#[test]
fn a_server_that_is_not_there_gets_no_call() {
    let url = Standing::start(&[]).url();
    let sandbox = Sandbox::new();
    sandbox
        .run(&remote(json!({"url": url}), json!([echo("a")])), &[])
        .ended("a", "not_sent")
        .exits(4)
        .on_stderr("refused");
}

#[test]
fn commands_take_a_url() {
    let token = sha256(b"token")[..24].to_owned();
    let server = Standing::start(&["--token", &token]);
    let (sandbox, url, header) = (Sandbox::new(), server.url(), format!("Authorization: Bearer {token}"));
    let with_header = |args: &[&str]| sandbox.campaign(&[args, &["--header", &header]].concat());
    with_header(&["call", &url, "echo", "v=hello"]).exits(0).on_stdout("hello").never_says(&token);
    with_header(&["check", "--live", &url]).exits(0);
    with_header(&["snapshot", "save", &url, "--output", "s.json"]).exits(0);
    assert!(std::fs::read_to_string(sandbox.path("s.json")).unwrap().contains("echo"));

    with_header(&["init", &url, "--output", "direct.json"]).exits(0).never_says(&token);
    let entry = json!({"type": "http", "url": url, "headers": {"Authorization": format!("Bearer {token}")}});
    sandbox.write("mcp.json", json!({"mcpServers": {"far": entry}}));
    sandbox.campaign(&["init", "--from", "mcp.json", "--output", "listed.json"]).exits(0).never_says(&token);
    for file in ["direct.json", "listed.json"] {
        let text = std::fs::read_to_string(sandbox.path(file)).unwrap();
        assert!(text.contains(&url) && text.contains("echo") && !text.contains(&token), "{text}");
    }
}
