//! Check 3: the receipts are all there, and say what the protocol asked for and what the transcript shows.

mod against_protocol;
mod against_transcript;

use campaign_evidence::{Action, Outcome, Receipt, RunRecord, layout};
use campaign_protocol::{CaseId, Protocol};
use campaign_score::Scorer;
use serde_json::Value;

use crate::transcript::Transcript;

/// What the runner sends of its own accord between cases.
const HOUSEKEEPING: [&str; 3] = ["ping", "server/discover", "tools/list"];

/// How far a case has come.
#[derive(Clone, Copy, Default)]
struct Progress {
    attempts: u64,
    rung: usize,
    next_rung_is_due: bool,
}

pub struct ReceiptAudit<'a> {
    protocol: &'a Protocol,
    record: &'a RunRecord,
    transcript: Transcript,
    progress: Vec<Progress>,
    last_in_foreground: CaseId,
    count: u64,
    pub problems: Vec<String>,
}

type Checked = Result<(), String>;

fn require(holds: bool, why: &str) -> Checked {
    if holds { Ok(()) } else { Err(why.to_owned()) }
}

impl<'a> ReceiptAudit<'a> {
    pub fn new(protocol: &'a Protocol, record: &'a RunRecord, transcript: Transcript) -> Self {
        let progress = vec![Progress::default(); protocol.cases.len()];
        ReceiptAudit { protocol, record, transcript, progress, last_in_foreground: 0, count: 0, problems: Vec::new() }
    }

    /// Checks the next receipt. `scorer` has seen those before it.
    pub fn add(&mut self, path: &str, receipt: &Receipt, scorer: &Scorer<'_>) {
        self.count += 1;
        if receipt.seq != self.count {
            self.problems.push(format!("{path} is out of sequence: receipt {} is missing or doubled", self.count));
            self.count = receipt.seq;
        }
        let checked = match self.protocol.case_id(&receipt.case).filter(|id| scorer.selection().has(*id)) {
            _ if receipt.path() != path => vec![Err("its name does not fit its seq and case".to_owned())],
            None => vec![Err("the protocol has no such case".to_owned())],
            Some(id) => vec![
                self.check_flow(id, receipt, scorer),
                self.check_call(id, receipt, scorer),
                self.check_reply(id, receipt),
            ],
        };
        self.problems.extend(checked.into_iter().filter_map(Result::err).map(|why| format!("{path}: {why}")));
    }

    /// Whether the protocol calls for this receipt at this point.
    fn check_flow(&mut self, id: CaseId, receipt: &Receipt, scorer: &Scorer<'_>) -> Checked {
        let spec = &self.protocol.cases[id].spec;
        let (options, before) = (&spec.options, self.progress[id]);
        let next_rung_is_due = options
            .escalate
            .get(receipt.rung)
            .is_some_and(|rung| scorer.test(&rung.when, id, Some(receipt)) == Ok(true));
        self.progress[id] = Progress { attempts: before.attempts + 1, rung: receipt.rung, next_rung_is_due };
        if !spec.background {
            require(std::mem::replace(&mut self.last_in_foreground, id) <= id, "it is not in the protocol's order")?;
        }
        require(receipt.attempt == before.attempts + 1, "an attempt is missing or doubled")?;
        let is_poll = receipt.rung == before.rung && (before.attempts == 0 || options.until.is_some());
        require(
            is_poll || receipt.rung == before.rung + 1 && before.next_rung_is_due,
            "no `until` or `escalate` calls for this attempt",
        )?;
        require(
            receipt.mcp_result_is_error == receipt.outcome.is_error(),
            "mcp_result_is_error does not fit its outcome",
        )?;

        let when =
            options.when.as_ref().filter(|_| before.attempts == 0).map_or(Ok(true), |when| scorer.test(when, id, None));
        let has_requirements = options.requires.is_some()
            || options.escalate.iter().take(receipt.rung).any(|rung| rung.requires.is_some());
        let lacks_input = spec.inputs().any(|input| scorer.unavailable_input(input).is_some());
        let needs_approval = || {
            receipt
                .request()
                .is_some_and(|(_, params)| self.protocol.approvals.iter().any(|rule| params["name"] == rule.tool))
        };
        match receipt.outcome {
            Outcome::NotSent => Ok(()),
            Outcome::Skipped => require(when == Ok(false), "it is skipped, but the case has no `when` that is false"),
            Outcome::Unsupported => {
                require(has_requirements || lacks_input, "it is unsupported, but the case requires nothing")
            }
            Outcome::Denied => require(
                receipt.action == Action::Ask || needs_approval(),
                "it is denied, but the case needs no approval",
            ),
            _ => require(when == Ok(true), "it was sent, but its `when` is not true"),
        }
    }

    /// What can be judged only after the last receipt. Returns the problems and the number of receipts.
    pub fn finish(mut self, scorer: &Scorer<'_>, catalog: &Value) -> (Vec<String>, u64) {
        if let Err(why) = self.check_catalog(catalog) {
            self.problems.push(format!("{}: {why}", layout::CATALOG));
        }
        let record = self.record;
        if record.incomplete.is_empty() {
            let missing = self
                .protocol
                .cases
                .iter()
                .enumerate()
                .filter(|(id, _)| scorer.selection().has(*id) && scorer.outcome(*id).is_none());
            self.problems.extend(missing.map(|(_, case)| format!("the case {} has no receipt", case.name)));
            for ((process, id), exchange) in &self.transcript.exchanges {
                let start =
                    usize::try_from(*process).ok().and_then(|number| record.server.starts.get(number.checked_sub(1)?));
                let is_setup = start.is_some_and(|start| start.generation.is_none() || *id < start.first_case_request);
                if !is_setup && !HOUSEKEEPING.contains(&exchange.method.as_str()) {
                    self.problems.push(format!(
                        "the transcript has a {} request (id {id}) that no receipt accounts for",
                        exchange.method
                    ));
                }
            }
            if self.transcript.has_finding
                && record.lines_quoting_markers == 0
                && record.credentials.findings.is_empty()
            {
                self.problems
                    .push("the transcript shows an undeclared credential that run.json does not report".into());
            }
        }
        (self.problems, self.count)
    }
}
