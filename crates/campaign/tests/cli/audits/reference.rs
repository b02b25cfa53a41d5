//! Runs that released versions made. They must open, and keep their verdicts, for good.

use std::collections::BTreeMap;

use crate::support::*;

const BLOCKED: [&str; 5] = ["excused_typo", "exec", "generated", "known_failure", "rungs"];
const FAILED: [&str; 10] = [
    "computed_name",
    "drift",
    "finding",
    "interrupted",
    "killed",
    "never_up",
    "restarts",
    "strict",
    "tampered",
    "unmet_setup",
];

fn status_of(experiment: &str) -> &'static str {
    match experiment {
        name if BLOCKED.contains(&name) => "blocked",
        name if FAILED.contains(&name) => "failed",
        _ => "passed",
    }
}

/// Each reference run's audit, by its path.
fn audits() -> BTreeMap<String, Value> {
    let reference = repository("validation/reference");
    let verified = Sandbox::new().campaign(&["verify", reference.to_str().unwrap(), "--json"]);
    let audits = verified.exits(0).stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    audits.map(|audit| (audit["run"].as_str().unwrap().to_owned(), audit)).collect()
}

#[test]
fn every_reference_run_verifies_and_scores_with_its_verdict() {
    let audits = audits();
    assert!(audits.len() >= 68);
    for (path, audit) in audits {
        let stored = read_json(format!("{path}/summary.json"));
        let status = status_of(stored["experiment"].as_str().unwrap());
        assert_eq!((&audit["conclusion"], &audit["status"]), (&json!("intact"), &json!(status)), "{path}");
        let scored = Sandbox::new().campaign(&["score", &path, "--json"]).json();
        assert_eq!((&scored["status"], &scored["gates"]), (&stored["status"], &stored["gates"]), "{path}");
        Sandbox::new().campaign(&["show", &path]).exits(0);
        Sandbox::new().campaign(&["report", &path, "--format", "html"]).exits(0);
    }
}

#[test]
fn each_feature_has_a_reference_run() {
    let listed = audits().into_keys().map(|path| read_json(format!("{path}/manifest.json"))["features"].to_string());
    let listed = String::from_iter(listed);
    for feature in <campaign_evidence::Feature as strum::VariantNames>::VARIANTS {
        assert!(listed.contains(feature), "{feature}");
    }
}

#[test]
fn the_reference_signature_still_holds() {
    let run = repository("validation/reference/experiment_signed/format_1");
    let signers = run.with_extension("allowed_signers");
    Sandbox::new()
        .campaign(&["verify", run.to_str().unwrap(), "--signers", signers.to_str().unwrap()])
        .exits(0)
        .on_stdout("signed by reference");
}

#[test]
fn a_killed_run_of_format_1_can_still_be_sealed() {
    let sandbox = Sandbox::new();
    let folder = "validation/experiment_unsealed/format_1";
    copy_folder(&repository("crates/campaign/tests/data/unsealed_format_1"), &sandbox.path(folder));
    let run = sandbox.sealed(sandbox.campaign(&["seal", folder]));
    run.ended("a", "ok").has("failed", &["case:stuck", "case:b", "case:clean", "run:complete"]);
    assert_eq!(run.summary["format_version"], 1);
}

#[test]
fn the_reference_chain_is_whole_and_its_inputs_can_be_checked() {
    let sandbox = Sandbox::new();
    let runs = repository("validation/reference/experiment_chain");
    let verified =
        sandbox.write("data.txt", "x").campaign(&["verify", runs.to_str().unwrap(), "--chain", "--inputs", "."]);
    verified.exits(0).on_stdout("The chain is whole").on_stdout("those of 2 match");
}
