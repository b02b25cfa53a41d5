//! Whether a receipt says what the transcript shows.

use campaign_course::session::flaw_of;
use campaign_evidence::{Action, Outcome, Receipt, RunRecord};
use campaign_protocol::{CaseId, CaseSpec, Protocol, Step};
use campaign_redact::{holds_marker, same_but_for_redaction};
use campaign_wire::{Decode, Reply, first_released_payload_of, is_tool_error};
use serde_json::Value;

use super::mismatch::{Checked, Mismatch, require};
use super::transcript::{Round, StoredReply, Transcript};
use crate::compare::differences;

/// What the runner sent of its own accord between cases.
const HOUSEKEEPING: [&str; 3] = ["ping", "server/discover", "tools/list"];
/// The transcript's times and a receipt's come from different readings of the clock.
const SLACK_SECONDS: f64 = 0.001;
/// A proper reply that came this soon after a broken one was taken. The runner allowed 0.2 s.
const BENEFIT_OF_DOUBT_SECONDS: f64 = 0.19;

/// The last round of a call that is in the transcript.
struct LastRound {
    round: Round,
    reply: Option<StoredReply>,
    is_modern: bool,
    first_sent_at: f64,
    /// Whether the receipt names a later round, which was never written.
    is_followed: bool,
}

pub struct WireCheck<'a> {
    protocol: &'a Protocol,
    record: &'a RunRecord,
    transcript: Transcript,
    /// The cases in the foreground take turns, so their latencies must fit between their requests.
    foreground_busy_until: f64,
    never_sent: Vec<String>,
}

impl<'a> WireCheck<'a> {
    pub fn new(protocol: &'a Protocol, record: &'a RunRecord, transcript: Transcript) -> Self {
        WireCheck { protocol, record, transcript, foreground_busy_until: 0.0, never_sent: Vec::new() }
    }

    pub fn check(&mut self, case: CaseId, receipt: &Receipt) -> Checked {
        let spec = &*self.protocol.cases[case].spec;
        let has_data = !receipt.payload.is_null() || !receipt.result.is_null();
        require(receipt.outcome.has_result() || !has_data, "it has a payload, but no result")?;
        let Some((method, params)) = receipt.request() else { return check_local(receipt) };
        let starts = &self.record.server.starts;
        let process = starts.iter().position(|start| start.generation == Some(receipt.server_generation));
        let process = process.map_or(0, |index| index as u64 + 1);
        let last = self.take_rounds(process, receipt, method, params)?;
        self.transcript.questions.claim(process, receipt, &spec.options, self.record.dropped_lines > 0)?;
        let Some(last) = last else { return self.check_unsent(receipt) };
        self.check_times(spec, receipt, &last)?;
        self.check_ending(spec, receipt, method, last)
    }

    fn take_rounds(
        &mut self,
        process: u64,
        receipt: &Receipt,
        method: &str,
        params: Value,
    ) -> Result<Option<LastRound>, Mismatch> {
        let asked = own_params(params);
        let mut last: Option<(u64, LastRound)> = None;
        for &id in &receipt.request_ids {
            let earlier = last.as_ref().map(|(id, last)| (*id, last.asking_for_input()));
            require(earlier.is_none_or(|(_, result)| result.is_some()), "the call was repeated")?;
            let Some(round) = self.transcript.rounds.remove(&(process, id)) else {
                require(receipt.outcome == Outcome::ServerExit, "its request is not in the transcript")?;
                last.iter_mut().for_each(|(_, last)| last.is_followed = true);
                break;
            };
            let sent = self.transcript.params(&round);
            if let Some((earlier_id, Some(result))) = earlier {
                self.transcript.questions.add_input_requests((process, earlier_id), result, Some(&sent));
            }
            let is_modern = sent["_meta"].get("io.modelcontextprotocol/protocolVersion").is_some();
            require(
                round.method == method && is_equal(&asked, &own_params(sent)),
                "its request differs from the transcript's",
            )?;
            let first_sent_at = last.map_or(round.sent_at(), |(_, last)| last.first_sent_at);
            let reply = self.transcript.reply(&round, id);
            last = Some((id, LastRound { round, reply, is_modern, first_sent_at, is_followed: false }));
        }
        if let Some((id, Some(result))) = last.as_ref().map(|(id, last)| (*id, last.asking_for_input())) {
            self.transcript.questions.add_input_requests((process, id), result, None);
        }
        Ok(last.map(|(_, last)| last))
    }

    fn check_unsent(&mut self, receipt: &Receipt) -> Checked {
        match receipt.outcome {
            Outcome::NotSent | Outcome::Skipped | Outcome::Unsupported | Outcome::Denied => Ok(()),
            // The runner of format 1 counted a call as sent even if the server was gone before it could be written.
            Outcome::ServerExit => {
                self.never_sent.push(receipt.case.clone());
                Ok(())
            }
            outcome => Err(Mismatch(format!("the transcript does not show the outcome {outcome}"))),
        }
    }

    fn check_times(&mut self, spec: &CaseSpec, receipt: &Receipt, last: &LastRound) -> Checked {
        let answered_at = last.round.answered_at().filter(|_| receipt.outcome.was_answered());
        let on_the_wire = answered_at.map_or(0.0, |time| time - last.first_sent_at);
        require(
            receipt.latency_seconds + SLACK_SECONDS >= on_the_wire,
            "its latency is less than the transcript shows",
        )?;
        if spec.background {
            return Ok(());
        }
        let began = self.foreground_busy_until.min(last.first_sent_at);
        let fits = self.foreground_busy_until <= last.first_sent_at + SLACK_SECONDS;
        self.foreground_busy_until = (began + receipt.latency_seconds).max(answered_at.unwrap_or(last.first_sent_at));
        require(fits, "by its latency, the call before it had not ended when it was sent")
    }

    fn check_ending(&self, spec: &CaseSpec, receipt: &Receipt, method: &str, last: LastRound) -> Checked {
        let asks_for_input = last.asking_for_input().is_some();
        let LastRound { round, reply, is_modern, is_followed, .. } = last;
        let is_flawed = matches!(&reply, Some(StoredReply { reply: Reply::Result(result), .. }) if flaw_of(method, result, is_modern).is_some());
        let was_doubted = round.doubted_at.is_some_and(|doubted| {
            round
                .answered_at()
                .is_none_or(|answered| answered == doubted || answered >= doubted + BENEFIT_OF_DOUBT_SECONDS)
        });
        // While a `restart` step stops the server, nothing more is written, not even a cancellation.
        let restarts =
            || self.protocol.steps.iter().chain(&self.protocol.teardown).any(|step| matches!(step, Step::Restart));
        let fits = match (receipt.outcome, reply) {
            (Outcome::Ok | Outcome::ToolError, Some(StoredReply { reply: Reply::Result(result), is_inexact }))
                if !is_flawed && !asks_for_input =>
            {
                return self.check_result(spec, receipt, method, result, is_inexact);
            }
            (Outcome::RpcError, Some(StoredReply { reply: Reply::Error(error), is_inexact })) => {
                return require(is_same(&receipt.error, &error, is_inexact), "its error differs from the transcript's");
            }
            (Outcome::BadReply, _) => is_flawed || asks_for_input || was_doubted && !round.was_cancelled,
            (Outcome::Timeout, None) => round.was_cancelled || spec.background && restarts(),
            (Outcome::ServerExit, None) => !round.was_cancelled,
            (Outcome::ServerExit, Some(_)) => asks_for_input || is_followed,
            _ => false,
        };
        require(fits, &format!("the transcript does not show the outcome {}", receipt.outcome))
    }

    fn check_result(
        &self,
        spec: &CaseSpec,
        receipt: &Receipt,
        method: &str,
        result: Value,
        is_inexact: bool,
    ) -> Checked {
        require(is_same(&receipt.result, &result, is_inexact), "its result differs from the reply in the transcript")?;
        require(
            is_tool_error(&result) == (receipt.outcome == Outcome::ToolError),
            "its outcome does not follow from its result",
        )?;
        let payload = first_released_payload_of(method, &receipt.result, spec.decode);
        // The payload was decoded before it was redacted, and a marker can keep a Python literal from being read.
        let was_undecodable = spec.decode == Decode::Nested && payload.is_string() && holds_marker(&payload);
        require(is_same(&receipt.payload, &payload, was_undecodable), "its payload does not follow from its result")?;
        require(receipt.error.is_null(), "it has both a result and an error")
    }

    /// What can be judged only after the last receipt.
    pub fn finish(self, notes: &mut Vec<String>) -> Vec<String> {
        let record = self.record;
        let mut problems = self.transcript.questions.left_out();
        notes.extend(
            self.never_sent
                .iter()
                .take(5)
                .map(|case| format!("the call of {case} is not in the transcript, so it was never sent")),
        );
        if !record.incomplete.is_empty() {
            return problems;
        }
        for ((_, id), round) in
            self.transcript.rounds.iter().filter(|(_, round)| !HOUSEKEEPING.contains(&round.method.as_str()))
        {
            problems
                .push(format!("the transcript has a {} request (id {id}) that no receipt accounts for", round.method));
        }
        match self.transcript.lines_with_finding_markers {
            _ if !record.credentials.findings.is_empty() => {}
            0 => {}
            lines if lines > record.lines_quoting_markers => {
                problems.push("the transcript shows an undeclared credential that run.json does not report".into());
            }
            _ => notes.push(
                "the transcript has the marker of an undeclared credential; run.json says that the server wrote it so"
                    .into(),
            ),
        }
        problems
    }
}

impl LastRound {
    fn asking_for_input(&self) -> Option<&Value> {
        match &self.reply.as_ref()?.reply {
            Reply::Result(result) if result["resultType"] == "input_required" => Some(result),
            _ => None,
        }
    }
}

fn check_local(receipt: &Receipt) -> Checked {
    let has_failed = receipt.action == Action::Exec && receipt.payload["exit_code"] != 0;
    let fits = is_equal(&receipt.payload, &receipt.result) && has_failed == (receipt.outcome == Outcome::ToolError);
    require(!receipt.outcome.has_result() || fits, "its payload and outcome do not follow from its result")?;
    require(
        receipt.request_ids.is_empty() && receipt.interactions.is_empty(),
        "it claims requests, but calls no server",
    )
}

fn is_equal(stored: &Value, derived: &Value) -> bool {
    differences(stored, derived).is_empty()
}

fn is_same(stored: &Value, derived: &Value, is_inexact: bool) -> bool {
    is_equal(stored, derived) || is_inexact && same_but_for_redaction(stored, derived)
}

/// A request's parameters without those that the connection added.
fn own_params(mut params: Value) -> Value {
    if let Some(members) = params.as_object_mut() {
        members.retain(|key, _| !["_meta", "inputResponses", "requestState"].contains(&key.as_str()));
    }
    params
}
