//! Tasks, in 2025-11-25 and in 2026-07-28.

use rustix::process::Signal;

use crate::support::*;

fn task(name: &str, statuses: &[&str], more: Value) -> Value {
    merged(json!({"name": name, "tool": "task", "task": true, "arguments": {"statuses": statuses, "v": name}}), &more)
}

fn in_every_way(cases: Value) -> Vec<Value> {
    let on_stdio = ["legacy", "modern"].map(|era| protocol(&["--era", era, "--tasks", "yes"], json!({"cases": cases})));
    on_stdio.clone().into_iter().chain(on_stdio.map(over_http)).collect()
}

#[test]
fn a_task_is_followed_to_each_of_its_ends() {
    let answers = json!({"answers": {"elicitation": [{"action": "accept", "content": {"n": 1}}]}, "expect": "payload.answer.content.n == 1"});
    let cases = json!([
        task(
            "done",
            &["working", "working", "completed"],
            json!({"expect": ["payload.v == 'done'", "task.statuses == ['working', 'completed']"]})
        ),
        task("asking", &["input_required", "input_required", "completed"], answers),
        task("broken", &["failed"], json!({"outcome": "rpc_error", "expect": "error.message == 'it broke'"})),
        task("dropped", &["cancelled"], json!({"outcome": "bad_reply"})),
        task("odd", &["dozing"], json!({"outcome": "bad_reply"})),
        task("plain", &[], json!({"task": false, "outcome": "tool_error"})),
        task("endless", &["working"], json!({"timeout": 0.5, "outcome": "timeout"})),
    ]);
    for protocol in in_every_way(cases) {
        let sandbox = Sandbox::new();
        let run = sandbox.run(&protocol, &[]);
        let asking = run.passed().receipt("asking");
        assert_eq!(asking["task"], json!({"id": "task-1", "statuses": ["working", "input_required", "completed"]}));
        assert_eq!(asking["interactions"].as_array().unwrap().len(), 1);
        assert_eq!(run.sent("tasks/cancel").len(), 2);
        assert!(run.sent("notifications/cancelled").is_empty());
        assert!(run.text("server-stderr.log").contains("cancelled task-6"));

        let file = files_below(&run.folder.join("receipts")).remove(0);
        edit_json(file, |receipt| receipt["task"]["statuses"][0] = "completed".into());
        rehash(&run.folder);
        sandbox.campaign(&["verify", run.path()]).exits(1);
    }
}

#[test]
fn a_signal_cancels_it_and_a_kill_leaves_a_run_that_can_be_sealed() {
    for protocol in in_every_way(json!([task("a", &["working"], json!({}))])) {
        for signal in [Signal::TERM, Signal::KILL] {
            let sandbox = Sandbox::new();
            let child = sandbox.start(&protocol, &["--campaign-id", "r"]);
            wait_for_call(&sandbox, "tasks/get");
            send(&child, signal);
            let run = sandbox.finish_or_seal(child);
            assert_eq!(run.ended("a", "timeout").receipt("a")["task"]["id"], "task-0");
            assert_eq!(run.text("server-stderr.log").contains("cancelled task-0"), signal == Signal::TERM);
        }
    }
}

#[test]
fn it_needs_a_tool_and_a_server_that_declares_tasks() {
    let sandbox = Sandbox::new();
    sandbox.run(&of_cases(json!([task("a", &["completed"], json!({}))])), &[]).ended("a", "unsupported");
    sandbox.write("p.json", of_cases(json!([{"name": "a", "resource": "x://y", "task": true}])));
    sandbox.campaign(&["check", "p.json"]).exits(2).on_stderr("`task` needs a case with `tool`");
}

#[test]
fn a_method_case_gets_the_task_itself_and_call_follows_a_tool_that_demands_one() {
    let params = json!({"name": "task", "arguments": {"statuses": ["completed"]}, "task": {}});
    let cases =
        json!([{"name": "a", "method": "tools/call", "params": params, "expect": "payload.task.status == 'working'"}]);
    let tools = json!([{"name": "task", "inputSchema": {"type": "object", "properties": {"statuses": {"type": "array"}}}, "execution": {"taskSupport": "required"}}]);
    let sandbox = Sandbox::new();
    let run = sandbox.run(
        &protocol(&["--tasks", "yes", "--tools", &tools.to_string()], json!({"format_version": 2, "cases": cases})),
        &[],
    );
    assert!(run.passed().sent("tasks/cancel").is_empty());
    sandbox.campaign(&["call", "p.json", "task", r#"statuses=["completed"]"#, "v=seen"]).exits(0).on_stdout("seen");
}
