//! The gates that the runner adds when something is wrong with the run itself, and the status that all gates give.

use campaign_evidence::{ClauseDetail, GateDetail, RunRecord, Status, Summary, layout};
use campaign_protocol::Protocol;

/// The reasons for each of the `run:` gates.
#[derive(Default)]
pub struct RunFaults {
    pub incomplete: Vec<String>,
    pub credentials: Vec<String>,
    pub lints: Vec<String>,
    pub replies: Vec<String>,
    pub drift: Vec<String>,
    pub tampered: Vec<String>,
}

impl RunFaults {
    /// Those that `run.json` tells.
    pub fn of(protocol: &Protocol, record: &RunRecord) -> RunFaults {
        let findings = record.credentials.findings.iter().filter(|_| !protocol.secrets.tolerate_findings);
        let findings = findings
            .map(|found| format!("{} in {}; if it is expected, declare it in `secrets`", found.rule, found.place));
        let tampered = record.tampered.iter();
        let tampered =
            tampered.map(|path| format!("something else changed {path}; what it left is in {}/", layout::TAMPERED));
        RunFaults {
            incomplete: record.incomplete.clone(),
            credentials: findings.collect(),
            tampered: tampered.collect(),
            ..RunFaults::default()
        }
    }

    /// Each gate's name, what it checks, and its reasons.
    pub fn by_gate(&mut self) -> [(&'static str, &'static str, &mut Vec<String>); 6] {
        [
            ("run:complete", "the run reached its end", &mut self.incomplete),
            ("run:credentials", "no undeclared credential turned up", &mut self.credentials),
            ("run:lints", "the server shows no lint that is denied", &mut self.lints),
            ("run:replies", "every reply fits its schemas", &mut self.replies),
            ("run:snapshot", "the catalog matches the snapshot", &mut self.drift),
            ("run:tampered", "only the runner wrote the runner's files", &mut self.tampered),
        ]
    }

    pub fn into_gates(mut self) -> Vec<(String, GateDetail)> {
        let mut gates = Vec::new();
        for (name, check, reasons) in self.by_gate().into_iter().filter(|(.., reasons)| !reasons.is_empty()) {
            let clause = |why| ClauseDetail { check: check.to_owned(), why: Some(why), ..ClauseDetail::default() };
            let clauses = reasons.drain(..).map(clause).collect();
            gates.push((name.to_owned(), GateDetail { status: Status::Failed, description: None, clauses }));
        }
        gates
    }
}

/// Fills in what follows from `gate_details`.
pub fn draw_verdict(summary: &mut Summary) {
    summary.gates =
        summary.gate_details.iter().map(|(name, gate)| (name.clone(), gate.status == Status::Passed)).collect();
    summary.blockers = summary.gates.iter().filter(|(_, met)| !**met).map(|(name, _)| name.clone()).collect();
    summary.status = summary.gate_details.values().map(|gate| gate.status).max().unwrap_or(Status::Failed);
    summary.official_complete = summary.status == Status::Passed && !summary.partial;
}
