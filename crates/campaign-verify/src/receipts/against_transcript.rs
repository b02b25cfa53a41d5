//! Whether receipts and the catalog say what the transcript shows.

use campaign_evidence::{Action, Catalog, Outcome, Receipt};
use campaign_protocol::CaseId;
use campaign_redact::same_but_for_redaction as same;
use campaign_wire::{Reply, is_tool_error, payload_of};
use serde_json::{Value, json};

use super::{Checked, ReceiptAudit, require};

impl ReceiptAudit<'_> {
    /// Whether the transcript shows this request with this ending.
    pub(super) fn check_reply(&mut self, id: CaseId, receipt: &Receipt) -> Checked {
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

    pub(super) fn check_catalog(&mut self, catalog: &Value) -> Checked {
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
