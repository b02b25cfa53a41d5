//! `services`.

use std::io::{Read, Write};

use rustix::process::Signal;

use crate::support::*;

/// A service that does `first`, and then listens on its port.
fn listening(first: &str) -> Value {
    let script = format!("echo $$ > pid; {first}; exec \"$0\" --http ${{{{ services.db.port }}}}");
    json!({"command": "sh", "args": ["-c", script, testserver()]})
}

fn with_service(service: Value, cases: Value) -> Value {
    protocol(&[], json!({"services": {"db": service}, "cases": cases}))
}

fn is_gone(sandbox: &Sandbox, file: &str) -> bool {
    !is_running(&std::fs::read_to_string(sandbox.path(file)).unwrap())
}

#[test]
fn a_service_is_ready_before_the_server_starts_and_has_a_log() {
    let secret = sha256(b"secret");
    let sandbox = Sandbox::new().with_env("SECRET", &secret);
    let service = listening("sleep 600 & echo $! > child; echo out $SECRET; echo err >&2; sleep 0.2");
    let whole = json!({"experiment": "t", "secrets": {"env": ["SECRET"]}, "services": {"db": service},
                       "server": {"url": "http://127.0.0.1:${{ services.db.port }}/mcp"}, "cases": [echo("a")]});
    let run = sandbox.run(&whole, &[]);
    let log = run.passed().never_holds(&secret).text("services/db.log");
    assert!(log.contains("out [REDACTED") && log.contains("err"), "{log}");
    assert!(is_gone(&sandbox, "pid") && is_gone(&sandbox, "child"));
    assert_eq!(read_json(run.folder.join("manifest.json"))["features"], json!(["services"]));
    sandbox.campaign(&["check", "--live", "p.json"]).exits(0);
    sandbox.campaign(&["call", "p.json", "echo", "v=1"]).exits(0);
}

#[test]
fn ready_waits_for_a_200() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/health", listener.local_addr().unwrap());
    let health = std::thread::spawn(move || {
        for status in ["503 Busy", "204 Empty", "200 OK"] {
            let (mut stream, _) = listener.accept().unwrap();
            assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
            write!(stream, "HTTP/1.1 {status}\r\ncontent-length: 0\r\nconnection: close\r\n\r\n").unwrap();
        }
    });
    Sandbox::new()
        .run(&with_service(json!({"command": "sleep", "args": [600], "ready": url}), json!([echo("a")])), &[])
        .passed();
    assert!(health.is_finished());
}

#[test]
fn one_that_never_comes_up_is_named_with_the_end_of_its_log() {
    for (service, cause) in [
        (listening("echo disk is full; exit 3"), "it exited with status 3; its log ends:\n          | disk is full"),
        (
            merged(listening("echo thinking; sleep 600"), &json!({"startup_timeout": 0.5})),
            "its port accepts no connection; its log ends:\n          | thinking",
        ),
        (json!({"command": "no-such-program"}), "it could not be started"),
    ] {
        let run = Sandbox::new().run(&with_service(service, json!([echo("a")])), &[]);
        run.ended("a", "not_sent").exits(4).on_stderr("the service db never came up").on_stderr(cause);
        assert_eq!(run.text("transcript.jsonl"), "");
    }
}

#[test]
fn one_that_dies_fails_the_run_which_goes_on() {
    let kill = script("kill", "kill -9 $(cat ${{ protocol.dir }}/pid); sleep 0.1");
    let run = Sandbox::new().run(&with_service(listening("echo last words"), json!([kill, echo("a")])), &[]);
    run.ended("a", "ok")
        .has("failed", &["run:complete"])
        .exits(1)
        .on_stderr("the service db was killed by signal 9")
        .on_stderr("last words");
}

#[test]
fn none_outlives_a_signal_or_a_kill() {
    for signal in [Signal::TERM, Signal::KILL] {
        for (first, is_ready) in [("true", true), ("sleep 600", false)] {
            let sandbox = Sandbox::new();
            let whole = with_service(listening(first), json!([{"name": "a", "tool": "hang"}]));
            let child = sandbox.start(&whole, &["--campaign-id", "r"]);
            wait_until("the service runs", || std::fs::read(sandbox.path("pid")).is_ok_and(|pid| !pid.is_empty()));
            if is_ready {
                wait_for_call(&sandbox, "hang");
            }
            send(&child, signal);
            sandbox.finish_or_seal(child).has("failed", &["case:a", "run:complete"]);
            wait_until("the service is gone", || is_gone(&sandbox, "pid"));
        }
    }
}
