//! The folder around rounds is a run like any other.

use std::fs;

use super::forged_records::{cover_up, reseal};
use crate::support::*;

fn with_rounds(cases: Value) -> Value {
    protocol(&[], json!({"rounds": 2, "cases": cases, "inputs": ["code"]}))
}

#[test]
fn a_file_that_the_record_does_not_give_is_damage() {
    let strays = [
        "receipts/01_a.json",
        "catalog.json",
        "trials/a.jsonl",
        "protocol-inputs/rows/x.json",
        "transcript.jsonl",
        "server-stderr.log",
    ];
    for stray in strays {
        let sandbox = Sandbox::new();
        let run = sandbox
            .write("code", "")
            .run(&with_rounds(json!([repeated("echo", json!(1), json!({}))])), &["--campaign-id", "r"]);
        sandbox.write(&format!("{RUN}/{stray}"), "{}\n");
        reseal(&run.folder);
        sandbox.campaign(&["verify", RUN]).exits(1).on_stdout(stray);
    }
}

fn put_round(from: &Run, into: &Run) {
    fs::remove_dir_all(into.folder.join("arms/default/2")).unwrap();
    copy_folder(&from.folder.join("arms/default/2"), &into.folder.join("arms/default/2"));
    cover_up(&into.folder);
}

#[test]
fn a_round_of_another_run_with_the_same_id_is_told_by_its_time_and_its_inputs() {
    let sandbox = Sandbox::new();
    let run_in = |out| sandbox.run(&with_rounds(json!([echo("a")])), &["--campaign-id", "r", "--out", out]);
    sandbox.write("code", "old");
    let [earlier, run, later] = ["earlier", "validation", "later"].map(run_in);
    for other in [earlier, later] {
        put_round(&other, &run);
        sandbox.campaign(&["verify", RUN]).exits(1).on_stdout("did not run between").never_says("another hash");
    }
    sandbox.write("code", "mended");
    put_round(&run_in("mended"), &run);
    sandbox.campaign(&["verify", RUN]).exits(1).on_stdout("one of its inputs has another hash");
}

#[test]
fn a_resumed_run_is_held_to_its_source_and_reproduces_nothing_by_copying() {
    let sandbox = Sandbox::new();
    let run = |flags: &[&str]| sandbox.write("code", "").run(&with_rounds(json!([echo("a")])), flags);
    let (other, first) = (run(&["--campaign-id", "r", "--out", "elsewhere"]), run(&["--campaign-id", "r"]));
    let resumed = run(&["--resume", first.path()]);
    run(&["--resume", other.path(), "--campaign-id", "of_the_other"]);
    sandbox.campaign(&["verify", "validation", "--chain"]).exits(0);
    sandbox.campaign(&["diff", first.path(), resumed.path()]).exits(1).on_stdout("B made no call of its own");
    put_round(&other, &resumed);
    sandbox.campaign(&["verify", "validation", "--chain"]).exits(1).on_stdout("is not the one that it took over");
}

#[test]
fn links_and_odd_names_in_a_round_damage_nothing() {
    let deeds = r"cd workspace; ln -s /nowhere dangling; ln -s .. up; mkdir empty .campaign-partial-d; touch .campaign-partial-d/x \
        .campaign-partial .DS_Store manifest.json 'a\b' 'c:d' $(printf 'e\377'); mkfifo fifo";
    let sandbox = Sandbox::new();
    let protocol =
        merged(with_rounds(json!([script("a", deeds)])), &json!({"files": {"link": {"symlink": "workspace"}}}));
    let first = sandbox.write("code", "").run(&protocol, &[]);
    sandbox.campaign(&["pack", first.passed().path(), "--output", "r.zip"]).exits(0);
    sandbox.run(&protocol, &["--resume", "r.zip"]).passed();
}

#[test]
fn diff_looks_inside_rounds() {
    let sandbox = Sandbox::new();
    let cases = json!([echo("a"), merged(echo("hard"), &json!({"when": "params.on"}))]);
    let protocol = merged(with_rounds(cases), &json!({"params": {"on": {"default": true}}}));
    let [a, again, b] =
        ["on=true", "on=true", "on=false"].map(|set| sandbox.write("code", "").run(&protocol, &["--set", set]));
    let same = sandbox.campaign(&["diff", a.path(), again.path(), "--json"]).exits(0).json();
    assert!(same["total_latency_seconds"][0].as_f64().unwrap() > 0.0);
    sandbox.campaign(&["diff", a.path(), b.path()]).exits(1).on_stdout("default: hard: 2 ok -> 2 skipped");
}
