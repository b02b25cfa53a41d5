//! A forger edits the record itself, derives every file anew, and redoes every hash. What still verifies must be among
//! the limits that the manual states.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use campaign_course::{Derived, replay, run_json};
use campaign_evidence::event_log::RecordReader;
use campaign_evidence::{FullRecord, RoundLog, StoredRun};
use campaign_score::{ScoredRounds, read_facts};
use campaign_verify::{Conclusion, State, Trust, audit_in_full, check_chains, discover};

use super::forging::edits;
use crate::agents::provider::{Provider, says};
use crate::support::*;

const EVENTS: &str = "run-events.jsonl";

pub fn read_lines(file: &Path) -> Vec<Value> {
    fs::read_to_string(file).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn write_lines(file: &Path, lines: &[Value]) {
    fs::write(file, lines.iter().map(|line| format!("{line}\n")).collect::<String>()).unwrap();
}

/// Edits each event of one kind.
pub fn edit_events(folder: &Path, kind: &str, edit: impl Fn(&mut Value)) {
    let mut lines = read_lines(&folder.join(EVENTS));
    lines.iter_mut().filter_map(|line| line["event"].get_mut(kind)).for_each(edit);
    write_lines(&folder.join(EVENTS), &lines);
}

/// Writes the receipts, `run.json` and the summary that the record gives.
fn derive_anew(folder: &Path) -> Option<()> {
    let write = |path: &str, json: Value| fs::write(folder.join(path), json.to_string());
    let run = StoredRun::folder(folder).ok()?;
    let protocol = campaign_protocol::load_stored(&run).ok()?;
    let (record, mut summary);
    if run.has_rounds() {
        record = run_json::of_rounds(&protocol, &RoundLog::read(&run).ok()?).0;
        summary = ScoredRounds::read(&protocol, &run, &record, StoredRun::summary).ok()?.summary();
    } else {
        let keep = |derived: Derived| {
            let _ = write(&derived.path(), json!(derived));
            Ok(())
        };
        let course = replay(&protocol, RecordReader::open(run.dir()).ok()?, keep).ok()?.course;
        record = course.record();
        summary = course.into_board().finish(read_facts(&protocol, &run, &record).ok()?, &record);
    }
    summary.generated_at = record.finished_at.clone()?;
    write("run.json", json!(FullRecord { base: &record, servers: &[], inputs: run.inputs() })).ok()?;
    write("summary.json", json!(summary)).ok()
}

/// Makes the last event, the manifest and the pointer fit the files as they are.
pub fn reseal(folder: &Path) {
    let summary = read_json(folder.join("summary.json"));
    if let Ok(typed) = campaign_evidence::Summary::from_json(summary.clone()) {
        edit_events(folder, "sealed", |seal| {
            seal.get_mut("wording_sha256").into_iter().for_each(|it| *it = typed.wording_sha256().into())
        });
    }
    let agree = |json: &mut Value| {
        ["campaign_id", "status", "official_complete"].into_iter().for_each(|key| json[key] = summary[key].clone())
    };
    edit_json(folder.join("manifest.json"), agree);
    rehash(folder);
    let pointer = folder.with_file_name("latest.json");
    if pointer.exists() && folder.ends_with(read_json(&pointer)["campaign_id"].as_str().unwrap()) {
        edit_json(&pointer, |pointer| {
            agree(pointer);
            pointer["manifest_sha256"] = sha256(&fs::read(folder.join("manifest.json")).unwrap()).into();
        });
    }
}

/// All that a forger does after an edit of the record, in a run or in a round.
pub fn cover_up(folder: &Path) {
    let of_round = |round: &mut Value| {
        let place = format!(
            "arms/{}/{}/manifest.json",
            round["round"]["arm"].as_str().unwrap_or_default(),
            round["round"]["round"]
        );
        fs::read(folder.join(place))
            .into_iter()
            .for_each(|manifest| round["manifest_sha256"] = sha256(&manifest).into());
    };
    edit_events(folder, "round_sealed", of_round);
    edit_events(folder, "scheduled", |schedule| {
        schedule
            .pointer_mut("/resumed/taken_over")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
            .filter(|it| it.is_object())
            .for_each(of_round);
    });
    derive_anew(folder);
    reseal(folder);
}

/// Whether all runs below `top` verify after `forge`, with their chain. It works on a copy.
fn gets_through(top: &Path, forge: impl Fn(&Path)) -> bool {
    let copy = tempfile::tempdir().unwrap();
    copy_folder(top, copy.path());
    forge(copy.path());
    let audit = |target| audit_in_full(target, &Trust::default(), Some(1));
    let mut audits = Vec::from_iter(discover(copy.path()).unwrap().iter().map(audit));
    check_chains(&mut audits);
    audits.iter().all(|audit| audit.conclusion == Conclusion::Intact && audit.chain.state != State::Broken)
}

/// Each limit as `docs/auditing.md` words it, with the starts of the places that it covers.
const LIMITS: [(&str, &[&str]); 10] = [
    ("what a model replied", &["replied/ending/response/"]),
    ("what an `exec` printed", &["returned/ending", "stderr/text", "stopped/", "ended/"]),
    ("Change times", &["seconds"]),
    ("its params, along with the calls", &["opened/approve"]),
    ("the parts of a call that are taken on trust", &["rendered/call"]),
    ("Add or drop warnings and findings", &["warning/text", "redacted"]),
    ("the recorded hashes of inputs", &["opened/inputs", "opened/files", "finished/executable_sha256"]),
    (
        "what a run says of its machine",
        &["opened/runner/version", "opened/evaluator", "opened/platform", "opened/git_commit"],
    ),
    (
        "what it left out or tidied away",
        &[
            "finished/quarantined",
            "finished/removed",
            "finished/renamed",
            "finished/tampered",
            "finished/dropped_",
            "finished/lines_quoting_markers",
            "finished/artifacts/copy/error",
            "finished/artifacts/copy/found",
        ],
    ),
    ("the seed, the number of jobs", &["scheduled/seed", "scheduled/jobs", "scheduled/resumed"]),
];

/// The places in the events of `run`, a path below `top`, whose edit neither is caught nor falls under a limit.
/// `around` is the run around a round.
fn unexplained(top: &Path, run: &str, around: Option<&str>) -> BTreeSet<String> {
    let lines = read_lines(&top.join(run).join(EVENTS));
    let gets_through_with = |lines: &[Value]| {
        gets_through(top, |top| {
            write_lines(&top.join(run).join(EVENTS), lines);
            [run].into_iter().chain(around).for_each(|run| cover_up(&top.join(run)));
        })
    };
    assert!(gets_through_with(&lines), "covering up no edit must not damage the run");
    let mut unexplained = BTreeSet::new();
    for (number, line) in lines.iter().enumerate() {
        for (place, edited) in edits(line) {
            let place = place.trim_start_matches("/event").trim_start_matches('/').to_owned();
            let is_a_limit = LIMITS.iter().flat_map(|(_, places)| *places).any(|start| place.starts_with(start));
            // The forger works these out again, and an absent key is a null one.
            let changes_nothing = place.contains("_sha256")
                && (place.starts_with("sealed") || place.starts_with("round_sealed"))
                || place
                    .strip_suffix(" removed")
                    .is_some_and(|key| line["event"].pointer(&format!("/{key}")) == Some(&Value::Null));
            let mut forged = lines.clone();
            forged[number] = edited;
            if !is_a_limit && !changes_nothing && gets_through_with(&forged) {
                unexplained.insert(place);
            }
        }
    }
    unexplained
}

#[test]
fn the_manual_states_each_limit() {
    let manual = fs::read_to_string(repository("docs/auditing.md")).unwrap().replace("\n  ", " ");
    LIMITS.iter().for_each(|(words, _)| assert!(manual.contains(words), "{words}"));
}

#[test]
fn each_edit_of_an_event_is_caught_or_is_a_stated_limit() {
    let sandbox = Sandbox::new().with_env("SECRET", &sha256(b"secret"));
    let cases = json!([
        {"name": "a", "tool": "echo", "arguments": {"v": "${{ env.SECRET }}", "n": "${{ params.n }}"}},
        {"name": "local", "exec": ["printf", "hi"]},
    ]);
    let rest = json!({"params": {"n": {"default": 1}}, "secrets": {"env": ["SECRET"]}, "cases": cases,
        "files": {"witness": "x"}, "artifacts": {"copy": {"from": "${{ run.dir }}/witness"}}});
    sandbox.run(&protocol(&[], rest), &["--campaign-id", "r"]).passed();
    assert_eq!(unexplained(&sandbox.path("validation"), "experiment_t/r", None), BTreeSet::new());
}

#[test]
fn each_edit_of_an_event_of_an_agent_is_caught_or_is_a_stated_limit() {
    let (sandbox, provider) = (Sandbox::new(), Provider::obedient());
    let case = json!({"for_each": ["row"], "agent": says(json!([{"calls": [["echo", {}]]}, {"text": "done"}])), "system": "${{ item }}", "user": {"when": "turns < 3", "say": "More."}});
    let protocol = merged(provider.of_case("openai-chat", case), &json!({"budget": {"tokens": 9000}}));
    sandbox.run(&protocol, &["--campaign-id", "r"]).passed();
    assert_eq!(unexplained(&sandbox.path("validation"), "experiment_t/r", None), BTreeSet::new());
}

#[test]
fn each_edit_of_an_event_around_or_in_a_round_is_caught_or_is_a_stated_limit() {
    let sandbox = Sandbox::new();
    let rest = json!({"params": {"n": {"default": 1}, "bar": {"default": 1}}, "arms": {"x": {"n": 2}, "y": {}},
        "cases": [echo("a")], "measures": {"n": "params.n"}, "compare": {"g": "arms.x.measures.n[0] > params.bar"}});
    sandbox.run(&protocol(&[], rest), &["--campaign-id", "r"]).passed();
    let (top, whole) = (sandbox.path("validation"), "experiment_t/r");
    assert_eq!(unexplained(&top, whole, None), BTreeSet::new());
    assert_eq!(unexplained(&top, "experiment_t/r/arms/x/1", Some(whole)), BTreeSet::new());
}

#[test]
fn no_edit_of_the_pointer_or_of_a_link_goes_unnoticed() {
    let sandbox = Sandbox::new();
    ["first", "r"].into_iter().for_each(|id| drop(sandbox.run(&of_cases(json!([echo("a")])), &["--campaign-id", id])));
    let top = sandbox.path("validation");
    for (place, edited) in edits(&read_json(top.join("experiment_t/latest.json"))) {
        let forge = |top: &Path| fs::write(top.join("experiment_t/latest.json"), edited.to_string()).unwrap();
        assert!(!gets_through(&top, forge), "{place}");
    }
    let manifest = read_json(top.join("experiment_t/r/manifest.json"));
    // `reseal` writes the others anew.
    for (place, edited) in
        edits(&manifest).into_iter().filter(|(place, _)| place.is_empty() || place.starts_with("/previous/"))
    {
        let forge = |top: &Path| {
            fs::write(top.join("experiment_t/r/manifest.json"), edited.to_string()).unwrap();
            reseal(&top.join("experiment_t/r"));
        };
        assert!(!gets_through(&top, forge), "{place}");
    }
}

#[test]
fn no_figure_can_be_invented_or_hidden_behind_a_marker() {
    for rounds in [json!({}), json!({"rounds": 1})] {
        let sandbox = Sandbox::new();
        let rest = json!({"cases": [repeated("echo", json!({"count": 2, "rate": 1000}), json!({"for_each": {"from": [1], "min_pass_rate": 1}}))], "measures": {"m": "'text'"}, "summary": {"k": "[1]"}});
        let run = sandbox.run(&protocol(&[], merged(rest, &rounds)), &["--campaign-id", "r"]);
        let is_wording = |place: &str| place.starts_with("/warnings");
        for (place, edited) in edits(&run.summary).into_iter().filter(|(place, _)| !is_wording(place)) {
            let forge = |top: &Path| {
                fs::write(top.join("r/summary.json"), edited.to_string()).unwrap();
                reseal(&top.join("r"));
            };
            assert!(!gets_through(&sandbox.path("validation/experiment_t"), forge), "{place}");
        }
    }
}

#[test]
fn nothing_is_timed_before_its_cause() {
    let sandbox = Sandbox::new();
    sandbox.run(&of_cases(json!([{"name": "local", "exec": ["true"]}, echo("a")])), &["--campaign-id", "r"]);
    let is_reply_or_end = |line: &Value| {
        line["seq"] != 1 && line["line"].as_str().is_some_and(|it| it.contains("\"v\"") || it.contains("\\\"v"))
            || ["returned", "finished", "sealed"].iter().any(|kind| line["event"].get(kind).is_some())
    };
    let mut tried = 0;
    for file in ["transcript.jsonl", EVENTS] {
        let lines = read_lines(&sandbox.path(RUN).join(file));
        for number in (0..lines.len()).filter(|number| is_reply_or_end(&lines[*number])) {
            let mut forged = lines.clone();
            forged[number]["seconds"] = 0.0.into();
            let forge = |top: &Path| {
                write_lines(&top.join("r").join(file), &forged);
                cover_up(&top.join("r"));
            };
            assert!(!gets_through(&sandbox.path("validation/experiment_t"), forge), "{}", lines[number]);
            tried += 1;
        }
    }
    assert_eq!(tried, 5);
}

#[test]
fn the_end_of_a_run_cannot_contradict_its_files() {
    let sandbox = Sandbox::new();
    let rest = json!({"cases": [script("a", "echo new > w")], "files": {"w": "old"}, "artifacts": {"copy": {"from": "${{ run.dir }}/w"}}});
    sandbox.run(&protocol(&[], rest), &["--campaign-id", "r"]);
    let swap_hash = |run: &Path| {
        edit_events(run, "finished", |end| end["files"]["w"] = format!("file:{}", sha256(b"new\n")).into())
    };
    let delete_artifact = |run: &Path| fs::remove_file(run.join("artifacts/copy")).unwrap();
    for forge in [&swap_hash as &dyn Fn(&Path), &delete_artifact] {
        assert!(!gets_through(&sandbox.path("validation/experiment_t"), |top| {
            forge(&top.join("r"));
            cover_up(&top.join("r"));
        }));
    }
}
