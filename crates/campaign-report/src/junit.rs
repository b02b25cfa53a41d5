use campaign_evidence::{Status, Summary};
use campaign_json::plain;
use quick_junit::{NonSuccessKind, Report, SerializeError, TestCase, TestCaseStatus, TestSuite};

/// A suite for each run, and a test for each gate. All text goes through [`plain`], since XML has no way to write most
/// control characters or U+FFFF.
pub struct Junit {
    report: Report,
    strict: bool,
}

impl Junit {
    /// Under `strict`, a blocked gate is a failure rather than skipped.
    pub fn new(strict: bool) -> Junit {
        Junit { report: Report::new("campaign"), strict }
    }

    pub fn add_run(&mut self, summary: &Summary) {
        let name = plain(&summary.experiment).into_owned();
        let mut suite = TestSuite::new(name.as_str());
        suite.add_property(("campaign_id", &*plain(&summary.campaign_id)));
        for gate in summary.gates.keys() {
            let mut status = match summary.status_of(gate) {
                Status::Passed => TestCaseStatus::success(),
                Status::Blocked if !self.strict => TestCaseStatus::skipped(),
                Status::Blocked | Status::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
            };
            let reasons = crate::reasons(summary.clauses_of(gate));
            let reasons: Vec<_> = reasons.iter().map(|reason| plain(reason)).collect();
            status.set_type(summary.status_of(gate).to_string());
            status
                .set_message(reasons.first().map_or("the gate is not met", |first| first))
                .set_description(reasons.join("\n"));
            let mut case = TestCase::new(&*plain(gate), status);
            case.set_classname(name.as_str());
            suite.add_test_case(case);
        }
        self.report.add_test_suite(suite);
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
        self.report.to_string()
    }
}
