//! Verify, then escalate; and approvals.

use std::fs::File;
use std::io::{Read, Write};

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use crate::support::*;

const ABLE: &str = r#"[{"name": "click", "capabilities": ["input.delivery_mode"], "inputSchema": {"properties": {"delivery_mode": {}}}}]"#;

fn no_op() -> Value {
    json!({"effect": "suspected_noop", "escalation": {"recommended": "foreground", "reason": "covered"}, "code": "background_unavailable", "degraded": true, "path": "ax"})
}

fn ladder(tools: &str, first_reply: Value) -> Value {
    let rung = json!({"when": "payload.effect == 'suspected_noop'", "arguments": {"delivery_mode": "foreground"}, "requires": {"capabilities": ["input.delivery_mode"], "arguments": ["delivery_mode"]}});
    let replies = json!({"none": first_reply, "foreground": {"verified": true, "effect": "confirmed"}});
    let case = json!({"name": "click", "tool": "click", "arguments": {"replies": replies}, "escalate": [rung], "expect": "payload.verified == true", "blocked_if": "payload.effect == 'unverifiable'"});
    protocol(&["--tools", tools], json!({"cases": [case]}))
}

fn modes(run: &Run) -> Value {
    run.sent("tools/call")
        .iter()
        .map(|call| call["params"]["arguments"].get("delivery_mode").cloned().unwrap_or("absent".into()))
        .collect()
}

#[test]
fn verdicts_arrive_unchanged_and_decide_the_rung() {
    for (reply, status, sent) in [
        (json!({"verified": true, "effect": "confirmed", "path": "ax"}), "passed", json!(["absent"])),
        (no_op(), "passed", json!(["absent", "foreground"])),
        (json!({"verified": false, "effect": "unverifiable", "path": "pixels"}), "blocked", json!(["absent"])),
        (json!({"message": "an old driver"}), "failed", json!(["absent"])),
    ] {
        let sandbox = Sandbox::new();
        let run = sandbox.run(&ladder(ABLE, reply.clone()), &[]);
        assert_eq!(
            (&run.summary["status"], modes(&run), &run.receipts("click")[0]["payload"]),
            (&json!(status), sent, &reply)
        );
    }
}

#[test]
fn a_rung_that_the_catalog_lacks_is_not_sent_and_not_downgraded() {
    let sandbox = Sandbox::new();
    let run = sandbox.run(&ladder(r#"[{"name": "click"}]"#, no_op()), &[]);
    run.ended("click", "unsupported").has("blocked", &["case:click"]).on_stderr("the capability input.delivery_mode");
    assert_eq!(modes(&run), json!(["absent"]));
}

#[test]
fn the_shipped_ladder_shows_all_three_endings() {
    let sandbox = Sandbox::new();
    let run = sandbox.run_file("protocols/ladder.json", &[]);
    run.has("blocked", &["case:unverifiable"]).exits(0);
    assert_eq!(run.receipts("escalated").len(), 2);
}

fn needing_approval() -> Value {
    let click = |name: &str, arguments: Value| json!({"name": name, "tool": "click", "arguments": arguments});
    let foreground = json!({"delivery_mode": "foreground"});
    let by_method = json!({"name": "d", "method": "tools/call", "params": {"name": "click", "arguments": foreground}});
    let approvals = json!([{"tool": "click", "by": ["delivery_mode"], "warning": "This moves the FOCUS"}]);
    protocol(
        &[],
        json!({"approvals": approvals, "cases": [click("a", json!({})), click("b", json!({})), click("c", foreground), by_method]}),
    )
}

#[test]
fn a_grant_covers_its_scope_and_its_run_only() {
    let sandbox = Sandbox::new();
    let run = |args: &[&str]| sandbox.run(&needing_approval(), args);
    assert_eq!(
        run(&["--approve", "all"]).passed().receipt("c")["approval"],
        json!({"scope": "click:delivery_mode=foreground", "by": "--approve all"})
    );
    assert_eq!(modes(run(&["--approve", "click"]).has("blocked", &["case:c", "case:d"])), json!(["absent", "absent"]));
    run(&["--approve", "click:delivery_mode=foreground"]).has("blocked", &["case:a", "case:b"]);
    assert_eq!(modes(run(&[]).ended("a", "denied")), json!([]));
}

/// Runs on a pseudo-terminal where `typed` is waiting. The run's `stderr` is what the terminal showed.
fn on_a_terminal(sandbox: &Sandbox, protocol: &Value, typed: &str) -> Run {
    let mut master = File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap());
    grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
    let flags = rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC;
    let terminal =
        File::from(rustix::fs::open(ptsname(&master, Vec::new()).unwrap(), flags, rustix::fs::Mode::empty()).unwrap());
    master.write_all(typed.as_bytes()).unwrap();
    let child = sandbox
        .write("p.json", protocol)
        .command(&["run", "p.json"])
        .stdin(terminal.try_clone().unwrap())
        .stderr(terminal)
        .spawn()
        .unwrap();
    let mut shown = Vec::new();
    // Linux ends the reading with an error once the other side is closed.
    let mut block = [0; 4096];
    while let Ok(read @ 1..) = master.read(&mut block) {
        shown.extend(&block[..read]);
        // A case can wait for what the terminal shows.
        std::fs::write(sandbox.path("screen"), &shown).unwrap();
    }
    sandbox.sealed(Finished {
        stderr: String::from_utf8_lossy(&shown).into_owned(),
        ..child.wait_with_output().unwrap().into()
    })
}

#[test]
fn the_prompt_shows_the_warning_and_asks_once_for_each_scope() {
    let sandbox = Sandbox::new();
    for (typed, prompts, denied) in [
        ("s\ns\n", 2, &[][..]),
        ("e\n", 1, &[]),
        ("o\nwhat\nd\ns\n", 3, &["case:b"]),
        ("s\n\nd\n", 3, &["case:c", "case:d"]),
    ] {
        let run = on_a_terminal(&sandbox, &needing_approval(), typed);
        assert_eq!(
            (run.stderr.matches("This moves the FOCUS").count(), &run.summary["blockers"]),
            (prompts, &json!(denied)),
            "{}",
            run.stderr
        );
    }
}

#[test]
fn a_terminal_gets_a_bar_and_colour_but_no_escapes_from_the_server() {
    let result = json!({"isError": true, "content": [{"type": "text", "text": "\u{1b}]0;title\u{7}"}]});
    let await_bar = json!({"name": "b", "exec": ["sh", "-c", "until grep -q '] 1/2' screen; do sleep 0.01; done"]});
    let protocol = of_cases(json!([{"name": "a", "tool": "reply", "arguments": {"result": result}}, await_bar]));
    on_a_terminal(&Sandbox::new().with_env("TERM", "xterm"), &protocol, "")
        .on_stderr("\x1b[31m")
        .on_stderr("] 1/2")
        .never_says("\x1b]");
    on_a_terminal(&Sandbox::new().with_env("TERM", "xterm").with_env("NO_COLOR", "1"), &protocol, "")
        .never_says("\x1b[31m");
}
