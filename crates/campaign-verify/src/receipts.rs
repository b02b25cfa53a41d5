//! Check 3: the receipts are all there, and say what the protocol asked for and what the transcript shows.

use campaign_evidence::{Action, Catalog, Outcome, Receipt, RunRecord, layout};
use campaign_expr::Template;
use campaign_protocol::{CaseId, Protocol, settings};
use campaign_redact::{has_marker, same_but_for_redaction as same};
use campaign_score::Scorer;
use campaign_wire::{Reply, is_tool_error, payload_of};
use serde_json::{Value, json};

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

    /// Whether it is the call that the case describes.
    fn check_call(&self, id: CaseId, receipt: &Receipt, scorer: &Scorer<'_>) -> Checked {
        let spec = &self.protocol.cases[id].spec;
        require(receipt.action == spec.call.action, "its action is not the case's")?;
        if receipt.request_ids.is_empty() && !receipt.outcome.was_answered() {
            return Ok(());
        }
        // Templates saw real values, so they can be rendered again only if they read evidence and none was redacted.
        let known = |template: &Template| {
            let outside = |expression: &&campaign_expr::Expression| {
                let reads = expression.reads();
                let has_paths =
                    reads.named("run").is_some_and(|run| run.is_open() || run.names().any(|(field, _)| field != "id"));
                has_paths
                    || ["env", "protocol", "runner"].iter().any(|name| reads.named(name).is_some())
                    || reads.named("cases").is_some_and(|cases| cases.is_open())
            };
            let is_knowable =
                self.record.credentials.distinct_values == 0 && !template.expressions().iter().any(outside);
            is_knowable.then(|| template.render(&scorer.scope(Some(id), None)).ok()).flatten()
        };
        let admits = |template: &Template, value: &Value| {
            template.admits(value, &known)
                || self.record.credentials.distinct_values > 0
                    && template.literal().is_none()
                    && has_marker(value.to_string().as_bytes())
        };
        let target_fits = match (receipt.action, &spec.call.target) {
            (Action::Tool, target) => admits(target, &receipt.tool.clone().into()),
            (Action::Exec, target) => known(target)
                .and_then(|argv| settings::argv(&argv).ok())
                .is_none_or(|argv| Value::from(argv) == receipt.target),
            (_, target) => admits(target, &receipt.target),
        };
        require(target_fits, "what it calls is not what the case calls")?;

        let rungs = spec.options.escalate.iter().take(receipt.rung).filter_map(|rung| rung.arguments.as_ref());
        let mut members: Vec<(String, Template)> = Vec::new();
        for layer in spec.call.arguments.iter().chain(rungs) {
            let layer = match (
                layer,
                layer
                    .literal()
                    .cloned()
                    .or_else(|| matches!(layer, Template::Expression(_)).then(|| known(layer)).flatten()),
            ) {
                (Template::Object(layer), _) => layer.clone(),
                (_, Some(Value::Object(layer))) => {
                    layer.into_iter().map(|(key, value)| (key, Template::Literal(value))).collect()
                }
                _ => return Ok(()),
            };
            members.retain(|(key, _)| layer.iter().all(|(other, _)| other != key));
            members.extend(layer);
        }
        let expected = Template::object(members);
        require(
            expected.admits(&receipt.arguments, &known)
                || has_marker(receipt.arguments.to_string().as_bytes()) && self.record.credentials.distinct_values > 0,
            "its arguments are not the case's",
        )
    }

    /// Whether the transcript shows this request with this ending.
    fn check_reply(&mut self, id: CaseId, receipt: &Receipt) -> Checked {
        require(
            receipt.outcome.has_result() || receipt.payload.is_null() && receipt.result.is_null(),
            "it has a payload, but no result",
        )?;
        let Some((method, params)) = receipt.request() else {
            let failed = receipt.action == Action::Exec && receipt.payload["exit_code"] != 0;
            let fits = same(&receipt.payload, &receipt.result) && failed == (receipt.outcome == Outcome::ToolError);
            return require(
                !receipt.outcome.has_result() || fits,
                "its payload and outcome do not follow from its result",
            );
        };
        let process = self
            .record
            .server
            .starts
            .iter()
            .position(|start| start.generation == Some(receipt.server_generation))
            .map_or(0, |at| at as u64 + 1);
        let mut reply = None;
        for request_id in &receipt.request_ids {
            require(
                reply.take().is_none_or(
                    |earlier| matches!(earlier, Reply::Result(result) if result["resultType"] == "input_required"),
                ),
                "the call was repeated",
            )?;
            let Some(exchange) = self.transcript.exchanges.remove(&(process, *request_id)) else {
                return require(receipt.outcome == Outcome::ServerExit, "its request is not in the transcript");
            };
            let sent = self.transcript.params(&exchange).unwrap_or_default();
            require(
                exchange.method == method && same(&own_params(sent), &own_params(params.clone())),
                "its request differs from the transcript's",
            )?;
            reply = self.transcript.reply(&exchange, *request_id);
        }
        match (receipt.outcome, reply) {
            (Outcome::Ok | Outcome::ToolError, Some(Reply::Result(result))) => {
                require(same(&result, &receipt.result), "its result differs from the reply in the transcript")?;
                require(
                    is_tool_error(&result) == (receipt.outcome == Outcome::ToolError),
                    "its outcome does not follow from its result",
                )?;
                let payload = payload_of(method, &receipt.result, self.protocol.cases[id].spec.decode);
                require(same(&payload, &receipt.payload), "its payload does not follow from its result")
            }
            (Outcome::RpcError, Some(Reply::Error(error))) => {
                require(same(&error, &receipt.error), "its error differs from the transcript's")
            }
            (Outcome::Timeout | Outcome::ServerExit, None) | (Outcome::BadReply, _) => Ok(()),
            (Outcome::ServerExit, Some(Reply::Result(result))) if result["resultType"] == "input_required" => Ok(()),
            (outcome, None) if !outcome.was_answered() && receipt.request_ids.is_empty() => Ok(()),
            (outcome, _) => Err(format!("the transcript does not show the outcome {outcome}")),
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

    fn check_catalog(&mut self, catalog: &Value) -> Checked {
        let first = self.record.server.starts.iter().zip(1u64..).find(|(start, _)| start.generation == Some(1));
        let Some((start, process)) = first.filter(|_| !catalog.is_null()) else {
            return require(
                !self.record.incomplete.is_empty(),
                "it is missing, or run.json shows no server that came up",
            );
        };
        require(
            catalog["schema_sha256"] == Catalog::schema_hash(&catalog["schemas"]),
            "schema_sha256 is not the hash of its schemas",
        )?;
        let setup: Vec<(u64, u64)> = self
            .transcript
            .exchanges
            .range((process, 0)..(process, start.first_case_request))
            .map(|(key, _)| *key)
            .collect();
        let mut tools = Vec::new();
        for key in setup {
            let listing = self.transcript.exchanges.remove(&key).filter(|exchange| exchange.method == "tools/list");
            if let Some(Reply::Result(page)) = listing.and_then(|exchange| self.transcript.reply(&exchange, key.1)) {
                tools.extend(page["tools"].as_array().cloned().unwrap_or_default());
            }
        }
        // An `on_start` call can list the tools too, and a server that declares none may answer too late.
        let listed = catalog["schemas"].as_array().map_or(0, Vec::len);
        require(
            same(&json!(tools[tools.len().saturating_sub(listed)..]), &catalog["schemas"])
                && (listed == tools.len()
                    || !self.protocol.server.on_start.is_empty()
                    || catalog["capabilities"]["tools"].is_null()),
            "its schemas differ from the transcript's",
        )
    }
}

/// A request's parameters without those that the connection adds.
fn own_params(mut params: Value) -> Value {
    if let Some(members) = params.as_object_mut() {
        members.retain(|key, _| !["_meta", "inputResponses", "requestState"].contains(&key.as_str()));
    }
    params
}
