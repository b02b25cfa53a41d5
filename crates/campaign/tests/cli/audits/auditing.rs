//! What `verify` catches.

use std::fs;
use std::path::Path;

use proptest::prelude::*;

use crate::support::*;

const RECEIPT: &str = "receipts/02_wrong.json";

fn failed_run(sandbox: &Sandbox) -> Run {
    let wrong = json!({"name": "wrong", "tool": "echo", "arguments": {"v": "bad"}, "expect": "payload.v == 'good'"});
    sandbox.run(&of_cases(json!([echo("right"), wrong])), &[])
}

/// Makes the summary whatever the folder now scores as, claims a pass, and redoes the hashes.
fn claim_a_pass(sandbox: &Sandbox, run: &Run) {
    let mut summary = sandbox.campaign(&["score", run.path(), "--json"]).json();
    let claim = |json: &mut Value| (json["status"], json["official_complete"]) = ("passed".into(), true.into());
    claim(&mut summary);
    fs::write(run.folder.join("summary.json"), summary.to_string()).unwrap();
    edit_json(run.folder.join("manifest.json"), claim);
    rehash(&run.folder);
}

#[test]
fn a_moved_run_verifies_and_each_damaged_file_is_named() {
    let sandbox = Sandbox::new();
    fs::rename(failed_run(&sandbox).folder, sandbox.path("moved")).unwrap();
    sandbox.campaign(&["verify", "moved/manifest.json"]).exits(0).on_stdout("the origin was not checked");
    let crlf = fs::read_to_string(sandbox.path("moved/catalog.json")).unwrap().replace('\n', "\r\n");
    sandbox.write("moved/catalog.json", crlf).write("moved/server-stderr.log", "x").write("moved/workspace/new", "");
    fs::remove_file(sandbox.path("moved").join(RECEIPT)).unwrap();
    let verified = sandbox.campaign(&["verify", "moved"]);
    verified
        .exits(1)
        .on_stdout("changed: server-stderr.log")
        .on_stdout(&format!("missing: {RECEIPT}"))
        .on_stdout("added: workspace/new")
        .on_stdout(".gitattributes");
    assert_eq!(sandbox.campaign(&["verify", "moved", "--json"]).json()["files"]["state"], "broken");
}

#[test]
fn a_forged_pass_is_caught_with_every_hash_redone() {
    type Forgery = fn(&Path);
    let forgeries: [(Forgery, &str); 7] = [
        (|_| (), "the summary says passed, but the evidence gives failed"),
        (
            |run| edit_json(run.join(RECEIPT), |receipt| receipt["payload"]["v"] = "good".into()),
            "payload.v is \"good\", but the record gives \"bad\"",
        ),
        (
            |run| {
                fs::write(run.join(RECEIPT), fs::read_to_string(run.join(RECEIPT)).unwrap().replace("bad", "good"))
                    .unwrap()
            },
            "arguments.v is \"good\"",
        ),
        (
            |run| edit_json(run.join(RECEIPT), |receipt| receipt["outcome"] = "skipped".into()),
            "wrong.json: outcome is \"skipped\", but the record gives \"ok\"",
        ),
        (|run| fs::remove_file(run.join(RECEIPT)).unwrap(), "it is missing, and the record gives one"),
        (
            |run| edit_json(run.join("protocol.json"), |protocol| protocol["cases"][1]["expect"] = "true".into()),
            "not the protocol that run.json names",
        ),
        (
            |run| {
                [RECEIPT, "transcript.jsonl"].iter().for_each(|file| {
                    fs::write(run.join(file), fs::read_to_string(run.join(file)).unwrap().replace("bad", "good"))
                        .unwrap()
                })
            },
            "the protocol calls for another message here",
        ),
    ];
    for (forge, problem) in forgeries {
        let sandbox = Sandbox::new();
        let run = failed_run(&sandbox);
        forge(&run.folder);
        claim_a_pass(&sandbox, &run);
        sandbox.campaign(&["verify", run.path()]).exits(1).on_stdout("files      holds").on_stdout(problem);
        sandbox.campaign(&["verify", "validation"]).exits(1).on_stdout("manifest_sha256 in latest.json");
        sandbox.campaign(&["report", run.path(), "--format", "in-toto"]).exits(1).never_says("PASSED");
    }
}

#[test]
fn stripping_the_signs_of_format_1_does_not_escape_its_checks() {
    let sandbox = Sandbox::new();
    let run = failed_run(&sandbox);
    claim_a_pass(&sandbox, &run);
    ["run.json", "transcript.jsonl", "server-stderr.log"]
        .iter()
        .for_each(|file| fs::remove_file(run.folder.join(file)).unwrap());
    for file in ["summary.json", "manifest.json"] {
        edit_json(run.folder.join(file), |json| {
            json.as_object_mut().unwrap().retain(|key, _| key != "format_version" && key != "gate_details")
        });
    }
    rehash(&run.folder);
    sandbox.campaign(&["verify", run.path()]).exits(1);
}

#[test]
fn nothing_outside_the_folder_is_read() {
    let sandbox = Sandbox::new();
    let entry = |path: &str| json!({"path": path, "bytes": 1, "sha256": sha256(b"x")});
    let files = ["../x", sandbox.path("x").to_str().unwrap(), "fifo", "link", "up/x", "a", "./a"].map(entry);
    sandbox
        .write("x", "x")
        .write("run/a", "x")
        .write("run/manifest.json", json!({"format_version": 2, "files": files}));
    Finished::of(sandbox.program("sh").args(["-c", "mkfifo run/fifo; ln -s ../x run/link; ln -s .. run/up"])).exits(0);
    let verified = sandbox.campaign(&["verify", "run"]);
    verified
        .exits(1)
        .on_stdout("not read: ../x")
        .on_stdout("not read: /")
        .on_stdout("not read: fifo")
        .on_stdout("link is a link")
        .on_stdout("missing: up/x")
        .on_stdout("listed twice: a");
    // Another tool's paths that lead outside are its inputs.
    let verified = sandbox.write("run/manifest.json", json!({"files": files})).campaign(&["verify", "run", "--json"]);
    let states =
        json!({"checked": 1, "changed": ["fifo", "link"], "missing": ["up/x"], "unlisted": ["up"], "inputs": 2});
    assert_eq!(verified.exits(1).json()["file_states"], states);
    sandbox
        .write("p/latest.json", json!({"campaign_id": "../run"}))
        .campaign(&["verify", "p"])
        .exits(1)
        .on_stdout("not the name of a folder");
}

#[test]
fn a_tree_is_checked_to_its_end() {
    let sandbox = Sandbox::new();
    let runs = [failed_run(&sandbox), failed_run(&sandbox), failed_run(&sandbox)];
    fs::write(runs[0].folder.join("manifest.json"), "{").unwrap();
    sandbox.campaign(&["verify", "."]).exits(1).on_stdout("3 runs: 2 intact; 1 damaged");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, rng_seed: prop::test_runner::RngSeed::Fixed(6), failure_persistence: None, ..Default::default() })]

    #[test]
    fn with_the_hash_pinned_any_one_byte_is_caught(file: prop::sample::Index, at: prop::sample::Index, flip in 1u8.., kind in 0..5) {
        let sandbox = Sandbox::new();
        copy_folder(&repository("validation/reference/experiment_quickstart/format_1"), &sandbox.path("run"));
        let pinned = sha256(&fs::read(sandbox.path("run/manifest.json")).unwrap());
        let file = file.get(&files_below(&sandbox.path("run"))).clone();
        let mut bytes = fs::read(&file).unwrap();
        let at = at.index(bytes.len().max(1));
        match kind {
            0 if !bytes.is_empty() => bytes[at] ^= flip,
            1 if !bytes.is_empty() => drop(bytes.remove(at)),
            2 => fs::write(file.with_extension("json.sig"), [flip]).unwrap(),
            _ => bytes.insert(at, flip),
        }
        if kind == 3 { fs::remove_file(&file) } else { fs::write(&file, bytes) }.unwrap();
        prop_assert_eq!(sandbox.campaign(&["verify", "run", "--manifest-sha256", &pinned]).code, 1);
    }
}
