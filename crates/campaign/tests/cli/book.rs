//! The book's published runs of Experiment 4-3. `CAMPAIGN_BOOK_DATA` names a folder that holds its
//! `experiment_protocol.json` and `validation/`.

use std::path::PathBuf;

use crate::support::*;

const RUNS: [&str; 2] = ["real_mcp_gui_20260802T093348Z", "real_mcp_gui_20260802T093657Z"];

fn book() -> PathBuf {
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
    sandbox.campaign(&["verify", book]).exits(0).says("2 hashes only");
    sandbox.campaign(&["scan", book]).exits(0);
    sandbox
        .campaign(&["check", &format!("{book}/experiment_protocol.json")])
        .exits(2)
        .says("it lacks `server.command`, and `cases` or `gates`");
    sandbox
        .campaign(&["diff", &published(RUNS[0]), &published("latest.json")])
        .exits(1)
        .says("real_excel_formula_and_screenshot: unmet -> met");
    sandbox.campaign(&["report", &published("latest.json"), "--format", "html"]).exits(0).says("workspace/invoice.png");
    let catalog = read_json(format!("{}/catalog.json", published(RUNS[0])));
    assert_eq!(catalog["schema_sha256"], campaign_evidence::Catalog::schema_hash(&catalog["schemas"]));
}
