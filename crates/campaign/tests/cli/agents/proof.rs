//! The record proves each request, and replays.

use std::fs;

use super::provider::*;
use crate::audits::forged_records::cover_up;
use crate::support::*;

fn task() -> Value {
    let turns = json!([{"text": "opening", "calls": [["echo", {"v": "argument"}], ["env", {"name": "FACT"}]]}, {"text": "closing"}]);
    json!({"for_each": ["cell"], "agent": says(turns), "system": "${{ item }} rule"})
}

#[test]
fn an_edited_reply_result_prompt_or_figure_is_caught() {
    for api in APIS {
        let provider = Provider::obedient();
        let sandbox = Sandbox::new().with_env("FACT", "observed");
        let cases = json!([merged(task(), &json!({"name": "a"}))]);
        let run = sandbox.run(&provider.protocol(api, &["echo", "env"], json!({"cases": cases})), &[]);
        // The flag says whether the forger also derives every other file anew.
        let forgeries = [
            ("run-events.jsonl", "\\\"opening\\\",", "\\\"opined\\\",", true),
            ("run-events.jsonl", "Hm.", "Ha.", true),
            ("run-events.jsonl", "cell rule", "cell fool", true),
            ("transcript.jsonl", "observed", "invented", true),
            ("run-events.jsonl", "closing", "closed", false),
            ("run-events.jsonl", "400", "300", false),
            ("receipts/01_a_1.json", "2000", "1000", false),
            ("summary.json", "2000", "1000", false),
        ];
        for (file, from, to, derives) in forgeries {
            let from = if api == "openai-chat" { from } else { from.trim_end_matches(',') };
            let copy = Sandbox::new();
            copy_folder(&run.passed().folder, &copy.path("r"));
            let (path, text) = (copy.path("r").join(file), run.text(file));
            assert!(text.contains(from), "{from} in {file}");
            fs::write(path, text.replace(from, if from.ends_with(',') { to } else { to.trim_end_matches(',') }))
                .unwrap();
            if derives {
                cover_up(&copy.path("r"))
            } else {
                rehash(&copy.path("r"))
            }
            copy.campaign(&["verify", "r"]).exits(1).on_stdout("damaged");
        }
    }
}

#[test]
fn show_rebuilds_the_very_requests_that_went_out() {
    let provider = Provider::obedient();
    let run = Sandbox::new().run(&provider.of_case("openai-responses", merged(task(), &json!({"repeat": 2}))), &[]);
    let bodies = |case: &str| {
        Vec::from_iter(
            Sandbox::new()
                .campaign(&["show", run.path(), case, "--requests"])
                .exits(0)
                .stdout
                .lines()
                .map(str::to_owned),
        )
    };
    let sent = Vec::from_iter(provider.asked().into_iter().map(|asked| asked.text));
    assert_eq!((bodies("a_1"), &bodies("a_1#2")[..]), (sent.clone(), &sent[2..]));
    assert_eq!(read_json(run.folder.join("manifest.json"))["features"], json!(["agents"]));
}

#[test]
fn a_replay_needs_no_key_calls_the_server_and_keeps_trials_apart() {
    let provider = Provider::new(|asked| {
        ok(asked.reply(&if asked.history().len() == 1 {
            json!({"calls": [["echo", {"n": asked.number}]]})
        } else {
            json!({"text": asked.number.to_string()})
        }))
    });
    let mut protocol =
        provider.of_case("anthropic", json!({"agent": "Same", "repeat": {"count": 6, "concurrency": 3}}));
    protocol["models"]["main"]["key"] = "${{ env.K }}".into();
    let sandbox = Sandbox::new().with_env("K", &sha256(b"key"));
    let run = sandbox.run(&protocol, &["--campaign-id", "first"]);
    sandbox.campaign(&["pack", run.path(), "--output", "run.zip"]).exits(0);
    let replayed = Sandbox::new().run(&protocol, &["--replay-models", sandbox.path("run.zip").to_str().unwrap()]);
    let said = |run: &Run| {
        Vec::from_iter(
            run.trials("a").iter().map(|trial| (trial["text"].clone(), trial["calls"][0]["payload"].clone())),
        )
    };
    assert_eq!(
        (said(replayed.passed()), replayed.sent("tools/call").len(), provider.asked().len()),
        (said(&run), 6, 12)
    );
    assert_eq!(replayed.summary["replayed_from"]["campaign_id"], "first");
    sandbox.campaign(&["verify", replayed.path()]).on_stdout("no model was asked");
    sandbox.campaign(&["diff", run.path(), replayed.path()]).exits(1).on_stdout("asked no model");
}

#[test]
fn a_replay_names_the_first_difference_and_a_loose_one_allows_other_results() {
    for api in APIS {
        let provider = Provider::obedient();
        let protocol = |case: Value| {
            provider.protocol(
                api,
                &["echo", "env"],
                json!({"cases": [merged(merged(task(), &json!({"name": "a"})), &case)]}),
            )
        };
        let run = Sandbox::new().with_env("FACT", "old").run(&protocol(json!({})), &[]);
        let (strictly, loosely) =
            (["--replay-models", run.path()], ["--replay-models", run.path(), "--replay-loosely"]);
        let sandbox = Sandbox::new().with_env("FACT", "new");
        sandbox
            .run(&protocol(json!({})), &strictly)
            .ended("a_1", "not_sent")
            .exits(1)
            .on_stderr("old")
            .on_stderr("--replay-loosely lets");
        sandbox.run(&protocol(json!({})), &loosely).passed();
        sandbox
            .run(&protocol(json!({"system": "other"})), &loosely)
            .exits(1)
            .on_stderr("differs from the recorded one")
            .on_stderr("cell rule");
        sandbox
            .run(&protocol(json!({"for_each": ["cell", "cell"]})), &loosely)
            .has("failed", &["case:a_2"])
            .on_stderr("has no reply");
        assert_eq!(provider.asked().len(), 2);
    }
}

#[test]
fn a_damaged_run_is_not_replayed() {
    let (sandbox, provider) = (Sandbox::new(), Provider::obedient());
    let run = sandbox.run(&provider.of_case("openai-chat", task()), &[]);
    fs::write(run.folder.join("run-events.jsonl"), run.text("run-events.jsonl").replace("closing", "closed")).unwrap();
    sandbox.campaign(&["run", "p.json", "--replay-models", run.path()]).exits(2).on_stderr("is not intact");
}

#[test]
fn the_stored_example_replays_as_the_readme_says() {
    let readme = fs::read_to_string(repository("README.md")).unwrap();
    let command = readme.lines().find_map(|line| line.strip_prefix("cargo run -- run protocols/agents/")).unwrap();
    let [protocol, flag, stored] = Vec::from_iter(command.split(' '))[..] else { panic!("{command}") };
    let run =
        Sandbox::new().run_file(&format!("protocols/agents/{protocol}"), &[flag, repository(stored).to_str().unwrap()]);
    assert_eq!(run.passed().summary["tasks"], read_json(repository(stored).join("summary.json"))["tasks"]);
}
