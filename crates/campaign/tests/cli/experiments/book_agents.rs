//! The book's 4-7 and 5-8, with stand-in models that repeat what `runs_4_7_and_5_8.tar.gz` has.

use std::path::{Path, PathBuf};

use super::book::book;
use crate::agents::provider::{Provider, ok};
use crate::real::models::{URL, with_llama};
use crate::support::*;

const TASKS: [&str; 3] = ["apple_stock_news", "transformer_arxiv_download", "github_contributors_visualization"];

fn unpacked(sandbox: &Sandbox, run: &str) -> PathBuf {
    Finished::of(sandbox.program("tar").arg("xzf").arg(book().join("runs_4_7_and_5_8.tar.gz"))).exits(0);
    sandbox.path(run)
}

fn published(run: &Path, arm: &str) -> [Value; 3] {
    TASKS.map(|task| read_json(run.join(arm).join(task).join("receipt.json")))
}

/// Takes the published actions of the task and the arm that it is asked in.
fn repeating(run: &Path) -> Provider {
    let (control, treatment) = (published(run, "control"), published(run, "treatment"));
    Provider::new(move |asked| {
        let arm = if asked.tools().contains(&"discover_tools") { &treatment } else { &control };
        let task = arm.iter().find(|task| task["prompt"] == asked.history()[1]["content"]).unwrap();
        let mut actions = task["interactions"]
            .as_array()
            .unwrap()
            .iter()
            .map(|turn| &turn["action"])
            .filter(|action| !action.is_null());
        let action = actions
            .nth(asked.history().iter().filter(|message| message["role"] == "assistant").count())
            .cloned()
            .unwrap_or_default();
        ok(asked.reply(&match action["action"].as_str() {
            Some("call_tool") => json!({"calls": [[action["tool"], {"query": action["query"]}]]}),
            Some("discover_tools") => json!({"calls": [["discover_tools", {"need": action["need"]}]]}),
            _ => json!({"text": "Done."}),
        }))
    })
}

#[test]
#[ignore = "needs the book's data, Python and scripts/models/install"]
fn experiment_4_7_gives_the_published_accuracies_and_discoveries() {
    let mut accuracies = Vec::new();
    for id in ["qwen3_4b_exact_20260730T061700Z", "qwen3_4b_exact_v2_20260730T130600Z"] {
        let sandbox = Sandbox::new();
        let folder = unpacked(&sandbox, &format!("experiment_4_7/{id}"));
        let provider = repeating(&folder);
        let server = std::fs::read_to_string(repository("crates/campaign/tests/data/perception_stand_in.py")).unwrap();
        let default = |value: Value| json!({"default": value});
        let params = json!({"server_dir": default(json!(sandbox.path("server"))), "tasks": default(json!(folder.join("protocol.json"))), "url": default(json!(provider.url))});
        let rest = json!({"extends": repository("protocols/book/experiment_4_7.json"), "params": params, "models": {"embeddings": {"url": URL}},
                          "server": {"env": {"CATALOG": folder.join("catalog.schemas.json.gz")}}});
        let run = sandbox
            .write("server/src/main.py", server)
            .run(&with_llama("minilm", &["--ctx-size", "512", "--embeddings"], rest), &["--approve", "all"]);
        for arm in ["control", "treatment"] {
            let measures = &run.summary["arms"][arm]["measures"];
            for (position, task) in published(&folder, arm).iter().enumerate() {
                assert_eq!(
                    measures["accuracies"][0][position].as_f64(),
                    task["grade"]["accuracy"].as_f64(),
                    "{id} {arm} {position}\n{}",
                    run.stderr
                );
                accuracies.extend(task["grade"]["accuracy"].as_f64());
                let names = |found: &Value| {
                    Value::from_iter(found["matches"].as_array().unwrap().iter().map(|tool| tool["name"].clone()))
                };
                assert_eq!(
                    measures["discoveries"][0][position],
                    Value::from_iter(task["discoveries"].as_array().unwrap().iter().map(names))
                );
            }
        }
        let gates = Vec::from_iter(
            run.summary["gates"].as_object().unwrap().keys().filter(|gate| !gate.starts_with("arm:")).cloned(),
        );
        let of_book = read_json(sandbox.path("experiment_4_7/qwen3_4b_exact_v2_20260730T130600Z/summary.json"));
        assert_eq!(gates, Vec::from_iter(of_book["acceptance"]["gates"].as_object().unwrap().keys().cloned()));
        // As in the book, only the later run has a result for every slot.
        assert_eq!(run.summary["gates"]["real_mcp_execution_only"], id.contains("v2"));
    }
    assert_eq!((accuracies.len(), accuracies.iter().sum::<f64>()), (12, 11.0));
}

const ISSUE: &str = "official_github_mcp_issue_created";

/// `before` gives the replies that come ahead of each published one.
fn run_5_8(sandbox: &Sandbox, before: impl Fn(&Value) -> Vec<Value>, args: &[&str]) -> (Run, Provider) {
    let folder = unpacked(sandbox, "experiment_5_8/exp5-8-live-http-mcp-20260730-053403");
    let calls = read_json(folder.join("provider_receipts.json"))["calls"].take();
    let answers = calls
        .as_array()
        .unwrap()
        .iter()
        .map(|call| serde_json::from_str::<Value>(call["response"]["content"].as_str().unwrap()).unwrap());
    let replies = Vec::from_iter(answers.flat_map(|answer| [before(&answer), vec![answer]].concat()));
    let provider = Provider::new(move |asked| ok(asked.reply(&json!({"text": replies[asked.number].to_string()}))));
    let run = sandbox.run_file(
        "protocols/book/experiment_5_8.json",
        &[&["--set", &format!("url={}", provider.url), "--set", "model=m"], args].concat(),
    );
    let gates = read_json(folder.join("manifest.json"))["gates"].take();
    assert!(
        gates.as_object().unwrap().keys().eq(run.summary["gates"]
            .as_object()
            .unwrap()
            .keys()
            .filter(|gate| !gate.starts_with("case:"))),
        "{}",
        run.stderr
    );
    (run, provider)
}

#[test]
#[ignore = "needs the book's data and Python"]
fn experiment_5_8_meets_its_gates_with_the_published_replies_and_is_blocked_without_a_token() {
    for args in [&[][..], &["--set", "repo=some/where"]] {
        let (run, provider) = run_5_8(&Sandbox::new(), |_| Vec::new(), args);
        run.has("blocked", &[ISSUE]).exits(0);
        assert_eq!((provider.asked().len(), run.text("transcript.jsonl").as_str()), (2, ""));
    }
}

#[test]
#[ignore = "needs the book's data and Python"]
fn experiment_5_8_tells_the_model_why_an_answer_is_refused() {
    let wrong_answers = |right: &Value| {
        let toothless = right.to_string().replace("\"threshold_ms\":250", "\"threshold_ms\":9000");
        let unknown_id = right.to_string().replace("\"HTTP-RF-001\"", "\"HTTP-RF-001::buggy\"");
        [unknown_id, toothless]
            .iter()
            .map(|text| serde_json::from_str(text).unwrap())
            .filter(|wrong| wrong != right)
            .collect()
    };
    let (run, provider) = run_5_8(&Sandbox::new(), wrong_answers, &[]);
    run.has("blocked", &[ISSUE]);
    let refusals = Vec::from_iter(provider.asked().iter().map(|asked| {
        asked.history()[1]["content"].as_str().unwrap().split_once("was refused: ").map(|(_, why)| why.to_owned())
    }));
    let [None, Some(of_diagnosis), None, Some(of_schema), Some(of_replay)] = &refusals[..] else {
        panic!("{refusals:?}")
    };
    assert!(
        of_diagnosis.contains("trajectory_ids")
            && of_schema.contains("trajectory_id")
            && of_replay.contains("\"buggy\": {\"passed\": true"),
        "{refusals:?}"
    );
}

#[test]
#[ignore = "needs the book's data and Python"]
fn experiment_5_8_opens_one_issue_where_it_has_a_token_and_a_server() {
    let (token, sandbox) = (fake_token(), Sandbox::new());
    let script = format!(
        "#!/bin/sh\nexec {} --tools '[{{\"name\": \"issue_write\", \"inputSchema\": {{\"type\": \"object\"}}}}]'\n",
        testserver()
    );
    sandbox.write("bin/github-mcp-server", script);
    Finished::of(sandbox.program("chmod").args(["+x", "bin/github-mcp-server"])).exits(0);
    let path = format!("{}:{}", sandbox.path("bin").display(), std::env::var("PATH").unwrap());
    let (run, _) = run_5_8(
        &sandbox.with_env("PATH", &path).with_env("GITHUB_PERSONAL_ACCESS_TOKEN", &token),
        |_| Vec::new(),
        &["--set", "repo=some/where"],
    );
    // The test server only echoes, so there is no URL of an issue.
    let [call] = &run.has("failed", &[ISSUE]).never_holds(&token).sent("tools/call")[..] else { panic!() };
    assert_eq!([&call["params"]["arguments"]["owner"], &call["params"]["arguments"]["repo"]], ["some", "where"]);
    assert!(call["params"]["arguments"]["body"].as_str().unwrap().contains("- TC-R1-HTTP-RF-001-T2: "));
}
