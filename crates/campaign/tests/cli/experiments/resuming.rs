//! A run with rounds that is stopped, and `--resume`.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

const FIRST: &str = "validation/experiment_t/first";

/// Each round logs itself and fails. The third of the run `first` hangs.
fn experiment() -> Value {
    let log = script("log", "echo ${{ run.id }} >> ${{ protocol.dir }}/log");
    let tool = "${{ run.id == 'first.default.3' ? 'hang' : 'refuse' }}";
    let rest = json!({"params": {"n": {"default": 1}}, "files": {"copy": {"from": "fixture"}}, "rounds": 4,
                      "cases": [log, {"name": "a", "tool": tool, "for_each": {"from": "rows.json"}}]});
    protocol(&[], rest)
}

fn stopped_by(signal: Signal) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("fixture", "x").write("rows.json", "[1]");
    let child = sandbox.start(&experiment(), &["--campaign-id", "first"]);
    let transcript = sandbox.path(&format!("{FIRST}/arms/default/3/transcript.jsonl"));
    wait_until("the third round hangs", || {
        fs::read_to_string(&transcript).is_ok_and(|text| text.contains(r#"name\":\"hang"#))
    });
    sandbox.campaign(&["run", "p.json", "--resume", FIRST]).exits(2).on_stderr("still going");
    kill_process(Pid::from_child(&child), signal).unwrap();
    child.wait_with_output().unwrap();
    sandbox
}

#[test]
fn finished_rounds_are_taken_over_passed_or_not_and_the_replaced_attempt_is_named() {
    for (signal, is_sealed_first) in [(Signal::TERM, false), (Signal::KILL, false), (Signal::KILL, true)] {
        let sandbox = stopped_by(signal);
        if is_sealed_first {
            let sealed = sandbox.sealed(sandbox.campaign(&["seal", FIRST]));
            assert_eq!(
                sealed.has("failed", &["arm:default", "run:complete"]).summary["arms"]["default"]["rounds"],
                json!([1, 2, 3])
            );
        }
        let second = sandbox.run(&experiment(), &["--resume", FIRST, "--campaign-id", "second"]);
        second.has("failed", &["arm:default"]).on_stderr("replacing first.default.3");
        let third = sandbox.run(&experiment(), &["--resume", "validation/experiment_t/latest.json"]);
        assert_eq!(
            (&third.summary["resumed"]["from"], &third.summary["resumed"]["replaced"]),
            (&json!("second"), &json!(["first.default.3"]))
        );
        let log = fs::read_to_string(sandbox.path("log")).unwrap();
        assert_eq!(log, "first.default.1\nfirst.default.2\nfirst.default.3\nsecond.default.3\nsecond.default.4\n");
        sandbox.campaign(&["verify", third.path()]).on_stdout("4 round(s) are taken over").on_stdout("first.default.3");
    }
}

#[test]
fn it_refuses_anything_that_is_not_the_same_experiment() {
    let sandbox = stopped_by(Signal::KILL);
    let refuses = |args: &[&str], cause: &str| {
        sandbox.campaign(&[&["run", "p.json", "--resume", FIRST], args].concat()).exits(2).on_stderr(cause);
    };
    refuses(&["--set", "n=2"], "the param n was 1");
    refuses(&["--only", "log"], "another --only");
    for (file, content, cause) in [
        ("fixture", "y", "`files` copies"),
        ("rows.json", "[2]", "its rows"),
        ("p.json", &merged(experiment(), &json!({"rounds": 2})).to_string(), "the protocol"),
    ] {
        let before = fs::read_to_string(sandbox.path(file)).unwrap();
        sandbox.write(file, content);
        refuses(&[], cause);
        sandbox.write(file, before);
    }
    fs::remove_dir_all(sandbox.path(&format!("{FIRST}/arms/default/2"))).unwrap();
    refuses(&[], "arms/default/2 is missing or damaged");
    assert_eq!(
        fs::read_dir(sandbox.path("validation/experiment_t"))
            .unwrap()
            .filter(|entry| entry.as_ref().unwrap().path().is_dir())
            .count(),
        1
    );
}
