//! What an auditor can demand beyond a consistent run, and what stands beside the runs.

use std::fs;

use super::forged_records::{cover_up, edit_events, reseal};
use crate::support::*;

const POINTER: &str = "validation/experiment_t/latest.json";

fn plain() -> Value {
    of_cases(json!([echo("a")]))
}

#[test]
fn strict_takes_only_whole_replayed_runs_of_our_own() {
    let sandbox = Sandbox::new();
    let failed = sandbox.run(&of_cases(json!([{"name": "a", "tool": "refuse"}])), &[]);
    sandbox.campaign(&["verify", failed.path(), "--strict"]).exits(0);
    let partial = sandbox.run(&plain(), &["--only", "a"]);
    assert_eq!(sandbox.campaign(&["verify", partial.path(), "--json"]).exits(0).json()["partial"], true);
    sandbox.campaign(&["verify", "validation"]).exits(0).on_stdout("passed (partial)");
    let lost = protocol(&[], json!({"rounds": 1, "cases": [script("a", "echo >> transcript.jsonl")]}));
    let lost = sandbox.run(&lost, &[]);
    let old = repository("validation/reference/experiment_quickstart/format_1");
    sandbox.write("other/a", "").write("other/manifest.json", json!({"a.txt": sha256(b"")})).write("other/a.txt", "");
    for (run, why) in [
        (partial.path(), "it is partial"),
        (lost.path(), "not replayed"),
        (old.to_str().unwrap(), "not replayed"),
        ("other", "another tool made it"),
    ] {
        sandbox.campaign(&["verify", run]).exits(0);
        sandbox.campaign(&["verify", run, "--strict"]).exits(1).on_stderr(why);
    }
}

#[test]
fn a_run_is_held_to_the_auditors_protocol_rows_and_golden_files() {
    let sandbox = Sandbox::new().with_env("V", &sha256(b"secret"));
    let case = json!({"name": "a", "tool": "echo", "for_each": {"from": "rows.csv"}, "golden": "gold.json"});
    let own = json!({"extends": "base.json", "cases": [case], "inputs": ["*.csv", "gold.json"], "secrets": {"env": ["V"]}, "rounds": 1});
    let rows = format!("v\n1\n{}\n", sha256(b"secret"));
    sandbox.write("rows.csv", &rows).write("gold.json", "{}").write("base.json", protocol(&[], json!({})));
    let run = sandbox.run(&own, &["--campaign-id", "r"]);
    let verify = || sandbox.campaign(&["verify", RUN, "--protocol", "p.json"]);
    sandbox.write("rows.csv", rows.replace('\n', "\r\n"));
    verify().exits(0).on_stdout("are yours");
    sandbox.write("rows.csv", &rows);
    for (file, content, problem) in [
        ("rows.csv", rows.replace("\n1\n", "\n2\n"), "[0].v is \"1\", but rows.csv has \"2\""),
        ("gold.json", "{\"x\": 1}".to_owned(), "x is absent, but gold.json has 1"),
        ("base.json", protocol(&[], json!({"gates": {"g": "false"}})).to_string(), "protocol.json: gates is absent"),
    ] {
        let before = fs::read_to_string(sandbox.path(file)).unwrap();
        sandbox.write(file, content);
        verify().exits(1).on_stdout(problem);
        sandbox.write(file, before);
    }
    sandbox.campaign(&["verify", RUN, "--inputs", "."]).exits(0);
    sandbox.write(&format!("{RUN}/protocol-inputs/golden/a_1.json"), "[]");
    reseal(&run.folder);
    sandbox.campaign(&["verify", RUN, "--inputs", "."]).exits(1).on_stdout("but gold.json has {}");
}

#[test]
fn the_pointer_names_the_newest_whole_run_and_seal_mends_one_that_was_not_written() {
    let sandbox = Sandbox::new();
    sandbox.run(&plain(), &[]);
    let earlier = fs::read(sandbox.path(POINTER)).unwrap();
    let run = sandbox.run(&plain(), &["--campaign-id", "r"]);
    fs::write(sandbox.path(POINTER), earlier).unwrap();
    sandbox.campaign(&["verify", "validation", "--chain"]).exits(1).on_stdout("though r follows it");
    sandbox.campaign(&["seal", RUN]).exits(0);
    sandbox.campaign(&["verify", "validation", "--chain"]).exits(0);
    sandbox.campaign(&["seal", RUN]).exits(2).on_stderr("already sealed");
    edit_events(&run.folder, "opened", |opening| opening["only"] = json!(["*"]));
    cover_up(&run.folder);
    sandbox.campaign(&["verify", "validation"]).exits(1).on_stdout("names a partial run");
}

#[test]
fn no_manifest_above_a_run_hides_it_or_lets_prune_into_a_run() {
    let sandbox = Sandbox::new();
    let runs = ["first", "r"].map(|id| sandbox.run(&plain(), &["--campaign-id", id]));
    edit_json(runs[1].folder.join("receipts/01_a.json"), |receipt| receipt["payload"] = 1.into());
    reseal(&runs[1].folder);
    sandbox.write("validation/manifest.json", "{}");
    rehash(&sandbox.path("validation"));
    sandbox.campaign(&["verify", "validation"]).exits(1).on_stdout("receipts/01_a.json");
    sandbox.campaign(&["pack", "validation", "--output", "all.zip"]).exits(1);
    sandbox.campaign(&["prune", ".", "--keep", "0"]).exits(0).on_stderr("deleted 0 runs");
    sandbox
        .campaign(&["prune", "validation/experiment_t", "--keep", "0"])
        .exits(0)
        .on_stderr("lies in the run")
        .on_stderr("deleted 0");
}

/// The files of the run as a zip of Python's, each under `name`, which is an expression of its path `p`.
fn zip_by_python(sandbox: &Sandbox, zip: &str, folder: &str, name: &str) {
    let script = format!(
        "import pathlib, zipfile\nwith zipfile.ZipFile('{zip}', 'a') as z:\n for p in pathlib.Path('{folder}').rglob('*'):\n  if p.is_file(): z.writestr({name}, p.read_bytes())"
    );
    Finished::of(sandbox.program("python3").args(["-c", &script])).exits(0);
}

#[test]
fn a_zip_is_read_as_other_programs_make_it_and_refused_if_readers_could_differ() {
    let sandbox = Sandbox::new();
    sandbox.run(&plain(), &["--campaign-id", "r"]);
    sandbox.campaign(&["pack", "validation", "--output", "artifact/evidence.zip"]).exits(0);
    zip_by_python(sandbox.write("artifact/junit.xml", ""), "artifact.zip", "artifact", "p.name");
    zip_by_python(&sandbox, "windows.zip", "validation", r"str(p).replace('/', '\\')");
    for zip in ["artifact.zip", "artifact.zip/evidence.zip", "windows.zip"] {
        sandbox.campaign(&["verify", zip]).exits(0).on_stdout(zip).on_stdout("intact");
        sandbox.campaign(&["show", zip]).exits(0);
    }
    sandbox.campaign(&["verify", "artifact"]).exits(2).on_stderr("artifact/evidence.zip");
    let bytes = fs::read(sandbox.path("artifact/evidence.zip")).unwrap();
    fs::write(sandbox.path("joined.zip"), [&bytes[..], &bytes].concat()).unwrap();
    zip_by_python(sandbox.write("led.zip", "#"), "led.zip", "validation", "str(p)");
    for zip in ["joined.zip", "led.zip"] {
        sandbox.campaign(&["verify", zip]).exits(2).on_stderr("two zips are joined");
    }
    let mut renamed = bytes;
    renamed[30] ^= 1;
    fs::write(sandbox.path("renamed.zip"), renamed).unwrap();
    sandbox.campaign(&["verify", "renamed.zip"]).exits(2).on_stderr("another name in its own header");
}

#[test]
#[ignore = "mounts a small file system"]
fn after_a_full_disk_the_advice_works() {
    let script = r#"
        mkdir validation; advised=0
        for size in $(seq 16 4 160); do
            mount -t tmpfs -o size=${size}k tmpfs validation
            "$0" run p.json --campaign-id r 2> said; mount -o remount,size=9m validation
            if grep -q 'campaign seal' said; then advised=1; "$0" seal validation/experiment_t/r || exit 1; fi
            "$0" run p.json && "$0" verify validation --chain || { cat said; exit 1; }
            umount validation
        done
        test $advised = 1"#;
    for rounds in [json!({}), json!({"rounds": 2})] {
        let sandbox = Sandbox::new();
        sandbox.write("p.json", merged(plain(), &rounds));
        Finished::of(sandbox.program("unshare").args(["--mount", "sh", "-c", script, CAMPAIGN])).exits(0);
    }
}
