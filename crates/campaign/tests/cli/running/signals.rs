//! A runner that is stopped or killed.

use rustix::process::Signal;

use crate::support::*;

#[test]
fn a_signal_runs_the_teardown_and_seals() {
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let sandbox = Sandbox::new();
        let protocol =
            protocol(&[], json!({"cases": [{"name": "a", "tool": "hang"}, echo("b")], "teardown": [echo("clean")]}));
        let child = sandbox.start(&protocol, &["--campaign-id", "r"]);
        wait_for_call(&sandbox, "hang");
        sandbox.campaign(&["seal", RUN]).exits(2).on_stderr("still going");
        send(&child, signal);
        sandbox
            .finish(child)
            .ended("b", "not_sent")
            .ended("clean", "ok")
            .has("failed", &["case:a", "case:b", "run:complete"])
            .exits(code);
        sandbox.campaign(&["seal", RUN]).exits(2).on_stderr("already sealed");
    }
}

#[test]
fn a_second_signal_skips_the_teardown_and_the_grace() {
    let sandbox = Sandbox::new();
    let teardown =
        json!([{"name": "stuck", "tool": "later", "arguments": {"seconds": 250}, "timeout": 250}, echo("never")]);
    let child = sandbox.start(
        &protocol(&["--stubborn", "yes"], json!({"cases": [{"name": "a", "tool": "hang"}], "teardown": teardown})),
        &["--campaign-id", "r"],
    );
    for tool in ["hang", "later"] {
        wait_for_call(&sandbox, tool);
        send(&child, Signal::INT);
    }
    sandbox.finish(child).ended("never", "not_sent").exits(130);
}

#[test]
fn the_server_and_its_children_die_with_the_runner() {
    let sandbox = Sandbox::new();
    let cases =
        json!([script("pids", "{ sleep 100 & echo $! $PPID > workspace/pids; }"), {"name": "a", "tool": "hang"}]);
    let mut child = sandbox.start(&protocol(&["--stubborn", "yes"], json!({"cases": cases})), &["--campaign-id", "r"]);
    wait_for_call(&sandbox, "hang");
    let pids = std::fs::read_to_string(sandbox.path(&format!("{RUN}/workspace/pids"))).unwrap();
    assert!(pids.split_whitespace().all(is_running));
    child.kill().unwrap();
    child.wait().unwrap();
    wait_until("both are gone", || !pids.split_whitespace().any(is_running));
}

#[test]
fn a_kill_at_any_moment_leaves_what_seal_can_close() {
    const CASES: u64 = 12;
    let sandbox = Sandbox::new();
    let protocol = of_cases(json!([{"name": "a", "tool": "echo", "for_each": (0..CASES).collect::<Vec<_>>()}]));
    sandbox.run(&protocol, &[]).passed();
    let (mut seed, mut unsealed) = (7u64, 0);
    for point in 0.. {
        assert!(point < 1000, "only {unsealed} of {point} kills hit a run");
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        let folder = format!("validation/experiment_t/k{point}");
        let mut child = sandbox.start(&protocol, &["--campaign-id", &format!("k{point}")]);
        // Kills are aimed by progress and then jittered, so that they spread over the run on any machine.
        let receipts = (seed >> 40) % (CASES + 2);
        let landmark = if (1..=CASES).contains(&receipts) {
            format!("{folder}/receipts/{receipts:02}_a_{receipts}.json")
        } else {
            folder.clone()
        };
        while point % 10 != 9 && !sandbox.path(&landmark).exists() && child.try_wait().unwrap().is_none() {
            std::thread::sleep(std::time::Duration::from_micros(50));
        }
        std::thread::sleep(std::time::Duration::from_micros((seed >> 20) % 4000));
        child.kill().unwrap();
        child.wait().unwrap();

        sandbox.campaign(&["verify", "validation/experiment_t/latest.json"]).exits(0);
        if sandbox.path(&folder).exists() && !sandbox.path(&format!("{folder}/manifest.json")).exists() {
            sandbox.campaign(&["verify", &folder]).exits(1).on_stdout("unsealed");
            let sealed = sandbox.sealed(sandbox.campaign(&["seal", &folder]));
            assert_eq!(
                (&sealed.summary["status"], sealed.summary["gates"].get("run:tampered")),
                (&json!("failed"), None),
                "{}",
                sealed.stderr
            );
            unsealed += 1;
        }
        if unsealed == 100 {
            break;
        }
    }
    sandbox.campaign(&["verify", "validation"]).exits(0);
    sandbox.campaign(&["seal", "validation"]).exits(2);
}

#[test]
fn seal_quarantines_everything_unless_it_has_the_declared_values() {
    for (value, kept) in [("the-same-value", true), ("another-value", false)] {
        let sandbox = Sandbox::new().with_env("DB", "the-same-value");
        let cases = json!([script("leak", "echo $DB > workspace/leak; echo fine > workspace/fine"), {"name": "a", "tool": "hang"}]);
        let mut child =
            sandbox.start(&protocol(&[], json!({"secrets": {"env": ["DB"]}, "cases": cases})), &["--campaign-id", "r"]);
        wait_for_call(&sandbox, "hang");
        child.kill().unwrap();
        child.wait().unwrap();
        let run = sandbox.sealed(Finished::of(sandbox.command(&["seal", RUN]).env("DB", value)));
        assert_eq!(run.folder.join("workspace/fine").exists(), kept);
        assert!(
            files_below(&run.folder)
                .iter()
                .all(|file| !std::fs::read_to_string(file).unwrap().contains("the-same-value"))
        );
    }
}

#[test]
fn seal_recovers_a_reply_that_had_come_and_sets_forged_receipts_aside() {
    let sandbox = Sandbox::new();
    let mut child = sandbox.start(
        &of_cases(json!([echo("a"), echo("b"), {"name": "c", "tool": "hang"}, echo("d")])),
        &["--campaign-id", "r"],
    );
    wait_for_call(&sandbox, "hang");
    child.kill().unwrap();
    std::fs::remove_file(sandbox.path(&format!("{RUN}/receipts/02_b.json"))).unwrap();
    edit_json(sandbox.path(&format!("{RUN}/receipts/01_a.json")), |receipt| receipt["payload"]["v"] = "forged".into());
    // The killed runner has not even been waited for.
    let run = sandbox.sealed(sandbox.campaign(&["seal", RUN]));
    child.wait().unwrap();
    run.ended("b", "ok").ended("c", "timeout").ended("d", "not_sent");
    run.has("failed", &["case:c", "case:d", "run:complete", "run:tampered"]);
    assert_eq!(run.receipt("a")["payload"]["v"], "a");
}

#[test]
fn a_killed_run_whose_record_was_tampered_with_is_sealed_too() {
    let sandbox = Sandbox::new();
    let cases = json!([script("mischief", "echo junk >> run-events.jsonl"), {"name": "a", "tool": "hang"}]);
    let mut child = sandbox.start(&of_cases(cases), &["--campaign-id", "r"]);
    wait_for_call(&sandbox, "hang");
    child.kill().unwrap();
    child.wait().unwrap();
    sandbox.sealed(sandbox.campaign(&["seal", RUN])).has("failed", &["case:a", "run:complete", "run:tampered"]);
}

#[test]
fn a_long_seal_says_so_and_obeys_a_signal() {
    let sandbox = Sandbox::new();
    let rest = json!({"max_workspace_bytes": 1u64 << 41, "cases": [script("a", "truncate -s 1T workspace/huge")]});
    let mut command = sandbox.write("p.json", protocol(&[], rest)).command(&["run", "p.json"]);
    let child = command.stderr(std::fs::File::create(sandbox.path("log")).unwrap()).spawn().unwrap();
    wait_until("the seal begins", || {
        std::fs::read_to_string(sandbox.path("log")).unwrap().contains("sealing 1048576 MiB")
    });
    send(&child, Signal::TERM);
    let run = sandbox.finish(child);
    run.has("failed", &["run:complete"]).exits(143);
    assert_eq!(read_json(run.folder.join("run.json"))["quarantined"], json!(["workspace/huge"]));
}
