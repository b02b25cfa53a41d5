//! Each run names the one before it.

use std::fs;

use crate::support::*;

fn run_as(sandbox: &Sandbox, id: &str, flags: &[&str]) -> Run {
    sandbox.run(&of_cases(json!([echo("a"), echo("b")])), &[&["--campaign-id", id], flags].concat())
}

fn verify(sandbox: &Sandbox) -> Finished {
    sandbox.campaign(&["verify", "validation", "--chain"])
}

#[test]
fn a_run_taken_from_the_midst_is_a_gap() {
    let sandbox = Sandbox::new();
    let runs = ["one", "two", "three"].map(|id| run_as(&sandbox, id, &[]));
    let hash = sha256(runs[1].text("manifest.json").as_bytes());
    assert_eq!(
        read_json(runs[2].folder.join("manifest.json"))["previous"],
        json!({"campaign_id": "two", "manifest_sha256": hash})
    );
    verify(&sandbox).exits(0).on_stdout("The chain is whole");

    fs::remove_dir_all(&runs[1].folder).unwrap();
    sandbox.campaign(&["verify", "validation"]).exits(0).on_stdout("gap: three follows two, which is not here");
    verify(&sandbox).exits(1).never_says("whole");
    let lines = sandbox.campaign(&["verify", "validation", "--json"]).stdout;
    let states: Vec<Value> =
        lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["chain"]["state"].take()).collect();
    assert_eq!(states, ["holds", "broken"]);

    fs::remove_dir_all(&runs[0].folder).unwrap();
    verify(&sandbox).exits(0).on_stdout("the oldest run here follows two");
}

#[test]
fn a_run_put_in_the_place_of_another_is_a_changed_link() {
    let (sandbox, other) = (Sandbox::new(), Sandbox::new());
    let runs = ["one", "two"].map(|id| run_as(&sandbox, id, &[]));
    copy_folder(&run_as(&other, "one", &[]).folder, &runs[0].folder);
    verify(&sandbox).exits(1).on_stdout("2 intact").on_stdout("changed link: two follows one");
}

#[test]
fn starting_anew_or_cutting_the_link_is_a_gap() {
    let sandbox = Sandbox::new();
    run_as(&sandbox, "one", &[]);
    fs::remove_file(sandbox.path("validation/experiment_t/latest.json")).unwrap();
    let second = run_as(&sandbox, "two", &[]);
    verify(&sandbox).exits(1).on_stdout("gap: two names no run before it");
    fs::remove_file(sandbox.path("validation/experiment_t/latest.json")).unwrap();
    edit_json(second.folder.join("manifest.json"), |manifest| {
        drop(manifest.as_object_mut().unwrap().remove("previous"))
    });
    verify(&sandbox).exits(1).on_stdout("gap: two names no run before it");
}

#[test]
fn a_new_run_follows_one_of_an_older_release() {
    let sandbox = Sandbox::new();
    let old = sandbox.path("validation/experiment_quickstart/format_1");
    copy_folder(&repository("validation/reference/experiment_quickstart/format_1"), &old);
    let mut pointer = read_json(old.join("manifest.json"));
    pointer["manifest_sha256"] = sha256(&fs::read(old.join("manifest.json")).unwrap()).into();
    sandbox.write("validation/experiment_quickstart/latest.json", pointer);
    sandbox.run_file("protocols/quickstart.json", &[]);
    verify(&sandbox).exits(0).on_stdout("an older release sealed it").on_stdout("The chain is whole");
}

#[test]
fn sixteen_runs_at_once_make_one_chain_that_pruning_keeps_whole() {
    let sandbox = Sandbox::new();
    run_as(&sandbox, "partial", &["--only", "a"]);
    let start = |flags: &[&str]| sandbox.command(&[&["run", "p.json"], flags].concat()).spawn().unwrap();
    let children: Vec<_> = (0..20).map(|number| start(if number % 5 == 4 { &["--only", "a"] } else { &[] })).collect();
    let ended: Vec<Finished> = children.into_iter().map(|child| child.wait_with_output().unwrap().into()).collect();
    let whole_runs =
        ended.into_iter().map(|finished| sandbox.sealed(finished)).filter(|run| run.summary["partial"] == false);
    let named: std::collections::BTreeSet<String> =
        whole_runs.map(|run| read_json(run.folder.join("manifest.json"))["previous"].to_string()).collect();
    assert_eq!(named.len(), 16, "no two whole runs name the same one");
    for keep in (1..=21).rev().step_by(2) {
        sandbox.campaign(&["prune", "--keep", &keep.to_string()]).exits(0);
        verify(&sandbox).exits(0).never_says("broken");
    }
}
