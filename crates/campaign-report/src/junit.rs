use std::collections::HashMap;
use std::time::Duration;

use campaign_evidence::{FullReceipt, ReceiptFields, Status, StoredRun, Summary};
use campaign_json::plain;
use chrono::DateTime;
use quick_junit::{NonSuccessKind, Report, SerializeError, TestCase, TestCaseStatus, TestSuite};

use crate::describe::{describe_step_notes, describe_step_verdict, duration, reasons};
use crate::inert;

/// A suite for each run, and a test for each gate and each skipped case. All text goes through [`plain`], since XML has
/// no way to write most control characters or U+FFFF.
pub struct Junit {
    report: Report,
    strict: bool,
}

/// What the receipts add to a summary.
#[derive(Default)]
struct Calls {
    /// By case, over all its attempts.
    seconds: HashMap<String, f64>,
    /// By the path of a receipt that an unmet clause read.
    stderr: HashMap<String, String>,
    /// By flow: a line for each step of its last receipt.
    steps: HashMap<String, String>,
}

impl Calls {
    /// A receipt that cannot be read is left out. The audit reports it.
    fn of(run: &StoredRun, summary: &Summary) -> Calls {
        let mut calls = Calls::default();
        let cited = summary.gate_details.values().flat_map(|gate| &gate.clauses).flat_map(|clause| &clause.receipts);
        calls.stderr.extend(cited.map(|path| (path.clone(), String::new())));
        for (seq, path) in run.receipt_files().unwrap_or_default() {
            let Ok(receipt) = run.full_receipt(seq, &path) else { continue };
            *calls.seconds.entry(receipt.case.clone()).or_default() += receipt.latency_seconds;
            let of_steps = || receipt.calls().into_iter().rev().find_map(|call| call.stderr());
            calls.stderr.entry(path).and_modify(|text| *text = receipt.stderr().or_else(of_steps).unwrap_or_default());
            if receipt.is_flow() {
                calls.steps.insert(receipt.case.clone(), receipt.all_steps().iter().map(describe_step).collect());
            }
        }
        for (case, figures) in summary.trial_figures() {
            calls.seconds.insert(case, figures.timing.map_or(0.0, |timing| timing.seconds));
        }
        calls
    }
}

fn describe_step((path, step): &(String, &FullReceipt)) -> String {
    let (verdict, notes) = (describe_step_verdict(step), describe_step_notes(step));
    format!(
        "step {path}: {verdict}, {} ended {} in {}{notes}\n",
        step.subject(),
        step.outcome,
        duration(step.latency_seconds)
    )
}

fn plain_lines(text: &str) -> String {
    text.lines().map(plain).collect::<Vec<_>>().join("\n")
}

fn seconds(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}

impl Junit {
    /// Under `strict`, a blocked gate is a failure rather than skipped.
    pub fn new(strict: bool) -> Junit {
        Junit { report: Report::new("campaign"), strict }
    }

    /// As [`Junit::add_stored_run`], without times and stderr.
    pub fn add_run(&mut self, summary: &Summary) {
        self.report.add_test_suite(self.suite(summary, &Calls::default()));
    }

    pub fn add_stored_run(&mut self, run: &StoredRun, summary: &Summary) {
        let calls = Calls::of(run, summary);
        let mut suite = self.suite(summary, &calls);
        let parse = |time: &str| DateTime::parse_from_rfc3339(time).ok();
        let span =
            run.record().ok().and_then(|record| Some((parse(&record.started_at)?, parse(&record.finished_at?)?)));
        suite.timestamp = span.map(|(started, _)| started);
        let time = span.and_then(|(started, finished)| (finished - started).to_std().ok());
        let time = time.unwrap_or_else(|| seconds(calls.seconds.values().sum()));
        suite.set_time(time);
        self.report.set_time(self.report.time.unwrap_or_default() + time);
        self.report.add_test_suite(suite);
    }

    fn suite(&self, summary: &Summary, calls: &Calls) -> TestSuite {
        let name = plain(&summary.experiment).into_owned();
        let mut suite = TestSuite::new(name.as_str());
        suite.add_property(("campaign_id", &*plain(&summary.campaign_id)));
        let skipped = summary.skipped.iter().map(|case| {
            let mut status = TestCaseStatus::skipped();
            status.set_message("its `when` is false");
            TestCase::new(&*plain(&format!("case:{case}")), status)
        });
        for mut test in summary.gates.keys().map(|gate| self.test(summary, gate, calls)).chain(skipped) {
            let time = test.name.strip_prefix("case:").and_then(|case| calls.seconds.get(case));
            test.set_time(seconds(time.copied().unwrap_or(0.0))).set_classname(name.as_str());
            suite.add_test_case(test);
        }
        suite
    }

    fn test(&self, summary: &Summary, gate: &str, calls: &Calls) -> TestCase {
        let mut status = match summary.status_of(gate) {
            Status::Passed => TestCaseStatus::success(),
            Status::Blocked if !self.strict => TestCaseStatus::skipped(),
            Status::Blocked | Status::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
        };
        let reasons = plain_lines(&reasons(summary.clauses_of(gate)).join("\n"));
        status.set_type(summary.status_of(gate).to_string());
        status.set_message(reasons.lines().next().unwrap_or("the gate is not met")).set_description(reasons.as_str());
        let mut test = TestCase::new(&*plain(gate), status);
        let mut cited: Vec<&String> = summary.clauses_of(gate).iter().flat_map(|clause| &clause.receipts).collect();
        cited.dedup();
        let stderr: Vec<&str> = cited
            .into_iter()
            .filter_map(|path| calls.stderr.get(path))
            .map(String::as_str)
            .filter(|text| !text.is_empty())
            .collect();
        if !stderr.is_empty() {
            test.set_system_err(plain_lines(&stderr.join("\n")));
        }
        if let Some(steps) = gate.strip_prefix("case:").and_then(|case| calls.steps.get(case)) {
            test.set_system_out(plain_lines(steps));
        }
        test
    }

    /// For a run that has no verdict, or whose evidence is damaged.
    pub fn add_error(&mut self, suite: &str, message: &str) {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
        status.set_message(&*plain(message));
        let mut suite = TestSuite::new(&*plain(suite));
        suite.add_test_case(TestCase::new("run:evidence", status));
        self.report.add_test_suite(suite);
    }

    pub fn to_xml(&self) -> Result<String, SerializeError> {
        self.report.to_string().map(|xml| inert::markup(&xml))
    }
}
