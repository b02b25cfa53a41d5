//! A forger edits a derived file, scores again, and redoes the summary and every hash. `verify` must refuse it.

use std::fs;
use std::path::{Path, PathBuf};

use campaign_evidence::StoredRun;
use campaign_verify::{Conclusion, Target, Trust, audit};

use crate::support::*;

/// A failed run with a receipt of every kind.
fn varied_run(sandbox: &Sandbox, era: &str, more: &Value) -> Run {
    let cases = json!([
        {"name": "wrong", "tool": "echo", "arguments": {"v": "bad", "who": "${{ env.SECRET }}"}, "expect": "payload.v == 'good'"},
        {"name": "skipped", "tool": "echo", "when": "false"},
        {"name": "asked", "tool": "ask", "arguments": {"methods": ["elicitation/create", "elicitation/create"]}, "answers": {"elicitation": [{"action": "cancel"}]}},
        {"name": "refused", "tool": "refuse"},
        {"name": "slow", "tool": "hang", "timeout": 0.05},
        {"name": "noisy", "tool": "sh", "arguments": {"script": "echo trouble >&2"}},
        {"name": "flawed", "tool": "reply", "arguments": {"result": {"content": 1}}},
        {"name": "died", "tool": "exit"},
        {"name": "click", "tool": "click", "arguments": {"replies": {"none": {"n": 0}}}, "escalate": [{"when": "true", "requires": {"tools": ["x"]}}]},
        {"name": "local", "exec": ["printf", "hi"]},
    ]);
    let rest = json!({
        "params": {"n": {"default": 1}}, "secrets": {"env": ["SECRET"]}, "approvals": [{"tool": "click"}], "cases": cases,

        "files": {"witness": "x"}, "artifacts": {"copy": {"from": "${{ run.dir }}/witness"}}, "summary": {"n": "params.n"},
    });
    sandbox.run(&protocol(&["--era", era], merged(rest, more)), &["--approve", "all"])
}

/// Each way to change one value of `json`: where, and the whole after the change.
pub fn edits(json: &Value) -> Vec<(String, Value)> {
    let mut changed: Vec<Value> = match json {
        Value::Null => vec!["x".into()],
        Value::Bool(flag) => vec![(!flag).into()],
        Value::Number(number) if number.is_f64() => vec![(number.as_f64().unwrap() + 0.000001).into()],
        Value::Number(number) => vec![(number.as_i64().unwrap() + 1).into()],
        Value::String(text) if campaign_evidence::Outcome::NAMES.contains(&text.as_str()) => {
            campaign_evidence::Outcome::NAMES.iter().filter(|name| *name != text).map(|name| json!(name)).collect()
        }
        Value::String(text) => vec![format!("{text}x").into(), "[REDACTED:declared:1]".into()],
        Value::Array(items) => vec![[&items[..], &["x".into()]].concat().into()],
        Value::Object(members) => vec![members.clone().into_iter().chain([("x".to_owned(), json!(1))]).collect()],
    };
    changed.retain(|value| value != json);
    let mut all: Vec<(String, Value)> = changed.into_iter().map(|value| (String::new(), value)).collect();
    for (key, member) in json.as_object().into_iter().flatten() {
        let mut without = json.clone();
        without.as_object_mut().unwrap().shift_remove(key);
        all.push((format!("/{key} removed"), without));
        for (place, member) in edits(member) {
            let mut whole = json.clone();
            whole[key] = member;
            all.push((format!("/{key}{place}"), whole));
        }
    }
    for (index, item) in json.as_array().into_iter().flatten().enumerate() {
        for (place, item) in edits(item) {
            let mut whole = json.clone();
            whole[index] = item;
            all.push((format!("/{index}{place}"), whole));
        }
    }
    all
}

fn score_again(folder: &Path) -> Option<()> {
    let run = StoredRun::folder(folder).ok()?;
    let protocol = campaign_protocol::load_stored(&run).ok()?;
    let mut summary = campaign_score::score_stored(&protocol, &run, &run.record().ok()?).ok()?;
    summary.generated_at = run.summary().ok()?.generated_at;
    fs::write(folder.join("summary.json"), serde_json::to_vec(&summary).ok()?).ok()
}

/// Whether the run verifies once `file` holds `content` and the forger has done the rest. It puts everything back.
fn gets_through(folder: &Path, file: &Path, content: &Value) -> bool {
    let saved = [file, &folder.join("summary.json"), &folder.join("manifest.json")]
        .map(|file| (file.to_owned(), fs::read(file).unwrap()));
    fs::write(file, content.to_string()).unwrap();
    if !file.ends_with("summary.json") {
        score_again(folder);
    }
    let summary = read_json(folder.join("summary.json"));
    edit_json(folder.join("manifest.json"), |manifest| {
        for key in ["experiment", "campaign_id", "status", "official_complete", "format_version"] {
            manifest[key] = summary[key].clone();
        }
    });
    rehash(folder);
    let conclusion = audit(&Target::folder(folder), &Trust::default(), Some(1)).conclusion;
    saved.iter().for_each(|(file, bytes)| fs::write(file, bytes).unwrap());
    conclusion == Conclusion::Intact
}

/// The edits of `files` that `verify` lets through, of those that `is_tried` picks by their place.
pub fn unnoticed(folder: &Path, files: &[PathBuf], is_tried: impl Fn(&Value, &str) -> bool) -> Vec<String> {
    let mut unnoticed = Vec::new();
    for file in files {
        let json = read_json(file);
        assert!(gets_through(folder, file, &json), "writing {file:?} anew must not damage the run by itself");
        let tried = edits(&json).into_iter().filter(|(place, _)| is_tried(&json, place));
        let through = tried.filter(|(_, edited)| gets_through(folder, file, edited));
        unnoticed.extend(
            through.map(|(place, edited)| format!("{:?} {place} {}", file.file_name().unwrap(), edited["outcome"])),
        );
    }
    unnoticed
}

fn derived_files(folder: &Path, others: &[&str]) -> Vec<PathBuf> {
    files_below(&folder.join("receipts")).into_iter().chain(others.iter().map(|name| folder.join(name))).collect()
}

#[test]
fn no_edit_of_a_derived_file_goes_unnoticed() {
    let sandbox = Sandbox::new().with_env("SECRET", &sha256(b"secret"));
    sandbox.write("input", "x");
    let suite = json!({
        "inputs": ["input"], "max_workspace_bytes": 1,
        "setup": [{"name": "ready", "exec": ["sh", "-c", "echo >> input"]}],
        "teardown": [
            {"name": "gold", "tool": "echo", "golden": true, "known_failure": "why"},
            {"name": "each", "tool": "echo", "for_each": "${{ [cases.wrong.payload.v] }}", "arguments": {"v": "${{ item }}"}},
            {"name": "many", "tool": "echo", "expect": "trial == 1", "repeat": {"count": 2, "warmup": 1}},
            {"name": "once", "tool": "echo", "repeat": 1},
        ],
        "measures": {"p95": "percentile(trials.many.map(t, t.latency_seconds), 95)", "failed": "mean([])"},
    });
    let run = varied_run(&sandbox, "legacy", &suite);
    let files = derived_files(&run.folder, &["catalog.json", "run.json", "summary.json", "trials/once.jsonl"]);
    assert_eq!(unnoticed(&run.folder, &files, |_, _| true), [""; 0]);
}

#[test]
fn no_edit_of_what_is_derived_from_a_flow_goes_unnoticed() {
    let steps = json!([
        {"name": "poll", "tool": "echo", "for_each": "${{ [1] }}", "until": {"check": "previous != null", "every": 0}},
        {"name": "many", "tool": "echo", "repeat": 1, "expect": "false"},
    ]);
    let flow = json!({"name": "f", "for_each": {"from": [1], "min_pass_rate": 0}, "steps": steps, "finally": [{"name": "clean", "exec": ["true"]}]});
    let service = json!({"command": testserver(), "args": ["--http", "${{ services.db.port }}"]});
    let sandbox = Sandbox::new();
    let run = sandbox.run(
        &protocol(
            &[],
            json!({"services": {"db": service}, "cases": [flow], "measures": {"rates": "rows.f.map(r, r.rate)"}}),
        ),
        &[],
    );
    assert_eq!(unnoticed(&run.folder, &derived_files(&run.folder, &["summary.json"]), |_, _| true), [""; 0]);
}

#[test]
fn no_edit_of_what_is_derived_from_generated_calls_goes_unnoticed() {
    let tools = json!([{"name": "echo", "inputSchema": {"required": ["n"], "properties": {"n": {"const": 0}, "on": {"const": true}}}}]);
    let cases = json!([{"name": "a", "tool": "echo", "generate": {"count": 1, "invalid": true}}]);
    let run =
        Sandbox::new().run(&protocol(&["--tools", &tools.to_string()], json!({"deny": "all", "cases": cases})), &[]);
    assert_eq!(run.summary["lints"].as_array().unwrap().len(), 2);
    assert_eq!(
        unnoticed(&run.folder, &derived_files(&run.folder, &["summary.json", "trials/a.jsonl"]), |_, _| true),
        [""; 0]
    );
}

#[test]
fn no_edit_of_what_is_derived_from_a_task_goes_unnoticed() {
    let cases = json!([{"name": "a", "tool": "task", "task": true, "arguments": {"statuses": ["completed"]}}]);
    let run = Sandbox::new().run(&protocol(&["--tasks", "yes"], json!({"cases": cases})), &[]);
    assert_eq!(unnoticed(&run.passed().folder, &derived_files(&run.folder, &[]), |_, _| true), [""; 0]);
}

#[test]
fn an_unknown_feature_is_unsupported_and_a_wrong_list_of_known_ones_is_damage() {
    let sandbox = Sandbox::new();
    let run = sandbox.run(&of_cases(json!([{"name": "f", "steps": [echo("a")]}])), &[]);
    for (features, conclusion) in [
        (json!(["flows"]), Conclusion::Intact),
        (json!(["flows", "telepathy"]), Conclusion::Unsupported),
        (json!([]), Conclusion::Damaged),
        (json!(null), Conclusion::Damaged),
    ] {
        edit_json(run.folder.join("manifest.json"), |manifest| manifest["features"] = features);
        assert_eq!(audit(&Target::folder(&run.folder), &Trust::default(), Some(1)).conclusion, conclusion);
    }
}

#[test]
fn no_edit_of_what_is_derived_from_rounds_goes_unnoticed() {
    let rest = json!({"params": {"n": {"default": 1}}, "cases": [repeated("echo", json!(1), json!({"expect": "params.n == 1"}))],
                      "measures": {"n": "params.n"}, "arms": {"x": {}, "y": {"n": 2}}, "compare": {"g": "arms.x.measures.n == [2]"}});
    let sandbox = Sandbox::new();
    let first = sandbox.run(&protocol(&[], rest.clone()), &[]);
    let run = sandbox.run(&protocol(&[], rest), &["--resume", first.path()]);
    let files = ["run.json", "summary.json"].map(|name| run.folder.join(name));
    assert_eq!(unnoticed(&run.folder, &files, |_, _| true), [""; 0]);
}

#[test]
fn no_edit_of_what_is_derived_from_several_servers_goes_unnoticed() {
    let servers =
        json!({"near": protocol(&[], json!({}))["server"], "far": over_http(protocol(&[], json!({})))["server"]});
    let cases = json!([echo("a"), {"name": "b", "server": "far", "tool": "expire"}, {"name": "c", "server": "far", "tool": "drop"}]);
    let sandbox = Sandbox::new();
    let run = sandbox.run(&json!({"experiment": "t", "servers": servers, "cases": cases}), &[]);
    let files = derived_files(&run.folder, &["catalog.json", "servers/far/catalog.json", "run.json"]);
    assert_eq!(unnoticed(&run.folder, &files, |_, _| true), [""; 0]);
}

#[test]
fn no_edit_of_what_is_derived_from_a_recording_goes_unnoticed() {
    let sandbox = Sandbox::new();
    let run = crate::sessions::recording::record(&sandbox, &[("echo", json!({"v": 1})), ("refuse", json!({}))]);
    let files = derived_files(&run.folder, &["catalog.json", "run.json", "summary.json"]);
    assert_eq!(unnoticed(&run.folder, &files, |_, _| true), [""; 0]);
    let protocol = run.folder.join("protocol.json");
    assert!(edits(&read_json(&protocol)).iter().all(|(_, edited)| !gets_through(&run.folder, &protocol, edited)));
}

/// Makes a new run look like one of format 1.
fn pass_off_as_format_1(folder: &Path) {
    fs::remove_file(folder.join("run-events.jsonl")).unwrap();
    for file in ["run.json", "summary.json", "manifest.json"] {
        edit_json(folder.join(file), |json| json["format_version"] = 1.into());
    }
    for receipt in derived_files(folder, &[]) {
        edit_json(receipt, |json| {
            json.as_object_mut().unwrap().retain(|key, _| campaign_evidence::Receipt::FIELDS.contains(&key.as_str()))
        });
    }
}

#[test]
fn passing_a_run_off_as_format_1_hides_no_edit_that_the_transcript_contradicts() {
    let shown_by_transcript = |file: &Value, place: &str| {
        let key = place.split(['/', ' ']).nth(1).unwrap_or_default();
        let is_on_the_wire = ["tool", "arguments", "outcome", "payload", "result", "request_ids", "interactions"]
            .contains(&key)
            || key == "error" && file["outcome"] == "rpc_error";
        let changes_nothing = place.ends_with(" removed")
            && place.matches('/').count() == 1
            && (file[key].is_null() || file[key] == "ok");
        let is_extra_key = place.strip_prefix("/interactions/").is_some_and(|rest| !rest.contains('/'));
        file.get("schemas").is_some()
            || file["request_ids"] != json!([]) && is_on_the_wire && !changes_nothing && !is_extra_key
    };
    for era in ["legacy", "modern"] {
        let sandbox = Sandbox::new().with_env("SECRET", &sha256(b"secret"));
        let run = varied_run(&sandbox, era, &json!({}));
        pass_off_as_format_1(&run.folder);
        assert_eq!(
            unnoticed(&run.folder, &derived_files(&run.folder, &["catalog.json"]), shown_by_transcript),
            [""; 0]
        );
    }
}

#[test]
fn in_format_1_a_call_cannot_be_hidden_in_the_setup_or_made_quicker() {
    let sandbox = Sandbox::new();
    let cases = json!([{"name": "a", "tool": "later", "arguments": {"seconds": 0.05}, "when": "params.on"}]);
    let run = sandbox.run(&protocol(&[], json!({"params": {"on": {"default": true}}, "cases": cases})), &[]);
    pass_off_as_format_1(&run.folder);
    let (file, mut receipt) = (run.folder.join("receipts/01_a.json"), run.receipt("a"));
    assert!(gets_through(&run.folder, &file, &receipt));
    receipt["latency_seconds"] = 0.01.into();
    assert!(!gets_through(&run.folder, &file, &receipt));

    edit_json(run.folder.join("run.json"), |record| {
        record["params"]["on"] = false.into();
        record["server"]["starts"][0]["first_case_request"] = 99.into();
    });
    let skipped =
        json!({"case": "a", "tool": "later", "seq": 1, "attempt": 1, "outcome": "skipped", "transport": "mcp-stdio"});
    assert!(!gets_through(&run.folder, &file, &skipped));
}

#[test]
fn a_word_in_run_json_does_not_switch_the_checks_off() {
    let sandbox = Sandbox::new();
    let run = sandbox.run(&of_cases(json!([echo("a")])), &[]);
    let file = run.folder.join("run.json");
    for (key, value) in [("tampered", json!(["transcript.jsonl"])), ("format_version", json!(1))] {
        let mut record = read_json(&file);
        record[key] = value;
        assert!(!gets_through(&run.folder, &file, &record), "{key}");
    }
}
