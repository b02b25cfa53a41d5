//! `record`, between the test server and a client that is a few lines.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

const FOLDER: &str = "validation/experiment_t/r";

pub fn arguments(server: &str) -> [&str; 7] {
    ["record", "--experiment", "t", "--campaign-id", "r", "--", server]
}

pub fn greeting() -> String {
    request(json!("hello"), "initialize", json!({"protocolVersion": "2025-06-18", "capabilities": {}}))
}

pub fn call(id: Value, tool: &str, arguments: Value) -> String {
    request(id, "tools/call", json!({"name": tool, "arguments": arguments}))
}

/// A recording of `calls`, after a greeting.
pub fn record(sandbox: &Sandbox, calls: &[(&str, Value)]) -> Run {
    let tools: Value = calls.iter().map(|(tool, _)| json!({"name": tool, "inputSchema": {"type": "object"}})).collect();
    let lines: String =
        calls.iter().zip(1..).map(|((tool, arguments), id)| call(json!(id), tool, arguments.clone())).collect();
    sandbox.sealed_in(
        FOLDER,
        sandbox
            .fed(&[&arguments(&testserver())[..], &["--tools", &tools.to_string()]].concat(), &(greeting() + &lines)),
    )
}

#[test]
fn the_client_sees_the_same_bytes() {
    let odd = json!({"before": "ff6e6f6973650a", "line": "{ \"id\":ID, \"jsonrpc\":\"2.0\", \"result\":{\"n\":1.50} }\r", "after": "0a"});
    let input = [
        greeting(),
        "not json\n".into(),
        call(json!(-7), "raw", odd),
        call(json!("7"), "echo", json!({"v": fake_token()})),
        call(json!(1.5), "refuse", json!({})),
    ]
    .concat();
    let (sandbox, server) = (Sandbox::new(), testserver());
    sandbox.write("input", &input);
    let fed = || std::fs::File::open(sandbox.path("input")).unwrap();
    let direct = sandbox.program(&server).stdin(fed()).output().unwrap();
    let through = sandbox.command(&arguments(&server)).stdin(fed()).output().unwrap();
    assert_eq!(through.stdout, direct.stdout);
    let run = sandbox.sealed_in(FOLDER, through.into());
    run.ended("raw_1", "ok").ended("echo_2", "ok").ended("refuse_3", "rpc_error").never_holds(&fake_token()).exits(0);
}

#[test]
fn its_protocol_runs_again_and_notices_a_change() {
    let sandbox = Sandbox::new();
    let calls = [
        ("echo", json!({"v": "${{ not a template }}"})),
        ("refuse", json!({})),
        ("big", json!({"bytes": 9000})),
        ("env", json!({"name": "COLOUR"})),
    ];
    let protocol = record(&sandbox, &calls).passed().folder.join("protocol.json");
    let args = ["run", protocol.to_str().unwrap(), "--out", "again"];
    sandbox.sealed(sandbox.campaign(&args)).passed();
    let sandbox = sandbox.with_env("COLOUR", "red");
    sandbox.sealed(sandbox.campaign(&args)).has("failed", &["case:env_4"]);
}

#[test]
fn gates_judge_the_path_that_the_client_took() {
    let sandbox = Sandbox::new();
    let run = record(&sandbox, &[("look", json!({})), ("delete", json!({}))]);
    let gates =
        json!({"looked_first": "receipts[0].tool == 'look'", "kept_all": "receipts.all(r, r.tool != 'delete')"});
    sandbox.write("judge.json", json!({"experiment": "t", "gates": gates}));
    assert_eq!(
        sandbox.campaign(&["score", run.path(), "--protocol", "judge.json", "--json"]).exits(1).json()["blockers"],
        json!(["kept_all"])
    );
}

#[test]
fn however_it_is_ended_no_finished_call_is_lost() {
    for signal in [Signal::TERM, Signal::HUP, Signal::KILL] {
        let sandbox = Sandbox::new();
        let mut child = sandbox.command(&arguments(&testserver())).stdin(Stdio::piped()).spawn().unwrap();
        let mut input = child.stdin.take().unwrap();
        input
            .write_all(
                [greeting(), call(json!(1), "hang", json!({})), call(json!(2), "echo", json!({}))].concat().as_bytes(),
            )
            .unwrap();
        assert_eq!(BufReader::new(child.stdout.as_mut().unwrap()).lines().take(2).count(), 2);
        kill_process(Pid::from_child(&child), signal).unwrap();
        let finished = Finished::from(child.wait_with_output().unwrap());
        if signal == Signal::KILL {
            sandbox.campaign(&["seal", FOLDER]).exits(0);
        }
        sandbox.sealed_in(FOLDER, finished).ended("echo_2", "ok").ended("hang_1", "timeout");
    }
}

#[test]
fn a_crash_or_a_session_without_calls_is_no_pass() {
    let sandbox = Sandbox::new();
    assert_eq!(record(&sandbox, &[("exit", json!({}))]).summary["status"], "failed");
    record(&Sandbox::new(), &[]).has("failed", &["called"]).exits(0);
    let sandbox = Sandbox::new();
    sandbox.sealed_in(FOLDER, sandbox.fed(&arguments("no-such-program"), "")).exits(4).on_stderr("no-such-program");
}

#[test]
fn a_result_that_is_no_object_is_a_bad_reply_as_in_a_run() {
    let (sandbox, arguments) = (Sandbox::new(), json!({"result": "text"}));
    let recorded = record(&sandbox, &[("reply", arguments.clone())]).receipt("reply_1");
    let run = sandbox.run(&of_cases(json!([{"name": "a", "tool": "reply", "arguments": arguments}])), &[]);
    assert_eq!((&recorded["outcome"], &recorded["error"]), (&json!("bad_reply"), &run.receipt("a")["error"]));
}

#[test]
fn a_line_that_may_be_a_call_and_gets_no_receipt_fails_the_recording() {
    let delete = call(json!(2), "delete", json!({"d": 0}));
    let without_id = delete.replace("\"id\":2,", "");
    for line in [
        delete.replace(":0}", ":NaN}"),
        delete.replace("method", "Method"),
        delete.replace('\n', "") + &delete,
        without_id,
    ] {
        let sandbox = Sandbox::new();
        let input = [greeting(), call(json!(1), "echo", json!({})), line].concat();
        let run = sandbox.sealed_in(FOLDER, sandbox.fed(&arguments(&testserver()), &input));
        run.exits(1).on_stderr("has no receipt");
        sandbox.write("judge.json", json!({"experiment": "t", "gates": {"g": "receipts.all(r, r.tool != 'delete')"}}));
        sandbox.campaign(&["score", FOLDER, "--protocol", "judge.json"]).exits(1);
    }
}
