//! The book's published runs. `CAMPAIGN_BOOK_DATA` names a folder that holds `experiment_protocol.json` and
//! `validation/` of Experiment 4-3, and `runs_4_1_and_4_4.tar.gz`.

use std::path::PathBuf;

use crate::support::*;

const RUNS: [&str; 2] = ["real_mcp_gui_20260802T093348Z", "real_mcp_gui_20260802T093657Z"];

pub fn book() -> PathBuf {
    std::env::var_os("CAMPAIGN_BOOK_DATA").expect("set CAMPAIGN_BOOK_DATA").into()
}

fn published(run: &str) -> String {
    book().join("validation/experiment_4_3").join(run).to_str().unwrap().to_owned()
}

fn score(sandbox: &Sandbox, run: &str) -> Finished {
    sandbox.campaign(&[
        "score",
        run,
        "--json",
        "--protocol",
        repository("protocols/book/experiment_4_3.json").to_str().unwrap(),
    ])
}

#[test]
#[ignore = "needs the book's data"]
fn scoring_reproduces_both_published_summaries() {
    for (run, code) in RUNS.into_iter().zip([1, 0]) {
        let scored = score(&Sandbox::new(), &published(run)).exits(code).json();
        let summary = read_json(format!("{}/summary.json", published(run)));
        assert_eq!(summary["gates"].as_object().unwrap().len(), 15);
        for (key, value) in summary.as_object().unwrap().iter().filter(|(key, _)| *key != "generated_at") {
            assert_eq!(&scored[key], value, "{key}");
        }
    }
}

#[test]
#[ignore = "needs the book's data"]
fn changing_one_value_flips_only_the_gate_that_reads_it() {
    for (receipt, field, gate) in [
        ("03_javascript_valid_write", "verification", "python_and_javascript_linter"),
        ("14_real_webhook", "success", "real_webhook"),
    ] {
        let sandbox = Sandbox::new();
        copy_folder(published(RUNS[1]).as_ref(), &sandbox.path("copy"));
        let mut expected = score(&sandbox, "copy").json()["gates"].clone();
        assert_eq!(std::mem::replace(&mut expected[gate], false.into()), true);
        edit_json(sandbox.path(&format!("copy/receipts/{receipt}.json")), |receipt| {
            receipt["payload"][field] = "changed".into()
        });
        assert_eq!(score(&sandbox, "copy").exits(1).json()["gates"], expected);
    }
}

#[test]
#[ignore = "needs the book's data"]
fn the_other_commands_read_the_published_runs() {
    let (sandbox, book) = (Sandbox::new(), book());
    let book = book.to_str().unwrap();
    sandbox.campaign(&["verify", book]).exits(0).on_stdout("2 hashes only");
    sandbox.campaign(&["scan", book]).exits(0);
    sandbox
        .campaign(&["check", &format!("{book}/experiment_protocol.json")])
        .exits(2)
        .on_stderr("it lacks `server.command`, and `cases` or `gates`");
    sandbox
        .campaign(&["diff", &published(RUNS[0]), &published("latest.json")])
        .exits(1)
        .on_stdout("real_excel_formula_and_screenshot: unmet -> met");
    sandbox
        .campaign(&["report", &published("latest.json"), "--format", "html"])
        .exits(0)
        .on_stdout("workspace/invoice.png");
    let catalog = read_json(format!("{}/catalog.json", published(RUNS[0])));
    assert_eq!(catalog["schema_sha256"], campaign_evidence::Catalog::schema_hash(&catalog["schemas"]));
}

fn with_runs_of_4_1_and_4_4() -> Sandbox {
    let sandbox = Sandbox::new();
    Finished::of(sandbox.program("tar").arg("xzf").arg(book().join("runs_4_1_and_4_4.tar.gz"))).exits(0);
    sandbox
}

fn score_as(sandbox: &Sandbox, run: &str) -> Value {
    let protocol = repository(&format!("protocols/book/{}.json", run.split('/').next().unwrap()));
    sandbox.campaign(&["score", run, "--json", "--protocol", protocol.to_str().unwrap()]).json()
}

const FIRST_4_1: &str = "experiment_4_1/real_mcp_20260729T214301Z";
const LAST_4_1: &str = "experiment_4_1/real_mcp_dashscope_intl_20260730T070000Z";
const LAST_4_4: &str = "experiment_4_4/real_mcp_human_20260803_v2";

#[test]
#[ignore = "needs the book's data"]
fn the_runs_of_4_1_and_4_4_get_their_published_gates_and_are_read_by_every_command() {
    let sandbox = with_runs_of_4_1_and_4_4();
    for run in [FIRST_4_1, LAST_4_1, LAST_4_4] {
        let (scored, published) = (score_as(&sandbox, run), read_json(sandbox.path(run).join("summary.json")));
        let gates = published.get("gates").unwrap_or(&published["acceptance"]["gates"]);
        assert_eq!((&scored["status"], &scored["gates"]), (&published["status"], gates), "{run}");
    }
    sandbox.campaign(&["verify", "."]).exits(0).on_stdout("3 hashes only");
    sandbox.campaign(&["list", "."]).exits(0).on_stdout("8 of 11").on_stdout("10 of 11").on_stdout("6 of 9");
    sandbox.campaign(&["show", LAST_4_1]).exits(0).on_stdout("perception-tools 1.26.0").never_says(" 0.0 ms");
    sandbox.campaign(&["show", LAST_4_4, "async_status"]).exits(0).on_stdout("completed");
    let compared = sandbox.campaign(&["diff", FIRST_4_1, LAST_4_1]);
    compared
        .exits(1)
        .on_stdout("search_category_passed: unmet -> met")
        .on_stdout("web_search: Search operation failed");
    sandbox.campaign(&["pack", LAST_4_1, "--output", "run.zip"]).exits(0);
    sandbox.campaign(&["diff", "run.zip", LAST_4_1]).exits(0);
}

#[test]
#[ignore = "needs the book's data"]
fn a_reply_without_substance_or_a_probe_that_got_through_flips_the_gates_of_4_1() {
    let substance = "all_successes_substantive_and_non_simulated";
    for (receipt, pointer, value, flipped) in [
        ("22_weather", "/message/temperature", json!(null), vec!["public_data_category_passed", substance]),
        ("01_web_search", "/metadata", json!({"provider": "a mock"}), vec!["search_category_passed", substance]),
        (
            "20_reject_absolute_path",
            "/metadata/error_type",
            json!("OSError"),
            vec!["filesystem_category_passed", "filesystem_isolation_probes_rejected"],
        ),
    ] {
        let sandbox = with_runs_of_4_1_and_4_4();
        let mut expected = score_as(&sandbox, LAST_4_1)["gates"].take();
        flipped.iter().for_each(|gate| expected[gate] = false.into());
        edit_json(sandbox.path(&format!("{LAST_4_1}/receipts/{receipt}.json")), |receipt| {
            *receipt["payload"].pointer_mut(pointer).unwrap() = value
        });
        assert_eq!(score_as(&sandbox, LAST_4_1)["gates"], expected, "{receipt}");
    }
}
