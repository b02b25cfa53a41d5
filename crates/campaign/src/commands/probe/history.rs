//! The calls of tools that a probe has made, in their order.

use anyhow::Result;
use campaign_evidence::{FullReceipt, Lint, Outcome, StoredRun, TrialReader, layout};
use campaign_generate::Pool;
use serde_json::Value;

use super::tool_cases::Plan;

/// As much of a receipt as a finding needs.
pub struct PastCall {
    pub case: String,
    pub server: Option<String>,
    pub tool: String,
    pub arguments: Value,
    pub outcome: Outcome,
    pub trouble: Option<String>,
    pub lints: Vec<Lint>,
    pub is_invalid: bool,
    pub is_read_only: bool,
    granted_scope: Option<String>,
}

pub struct History {
    pub calls: Vec<PastCall>,
    /// Its calls go by their positions in `calls`.
    pub pool: Pool,
    pub workspace: String,
}

impl History {
    pub fn read(run: &StoredRun, plan: &Plan) -> Result<History> {
        let workspace = run.path().canonicalize()?.join(layout::WORKSPACE).to_string_lossy().into_owned();
        let mut history = History { calls: Vec::new(), pool: Pool::default(), workspace };
        for (seq, path) in run.receipt_files()? {
            let receipt = run.full_receipt(seq, &path)?;
            let Some(tool) = plan.tool_of_case(&receipt.case).filter(|_| receipt.trial().is_some()) else { continue };
            for trial in TrialReader::open(run, &receipt.case)?.receipts() {
                history.add(&trial?, tool.is_read_only);
            }
            receipt.parts.shrinking.iter().for_each(|attempt| history.add(attempt, tool.is_read_only));
        }
        Ok(history)
    }

    fn add(&mut self, receipt: &FullReceipt, is_read_only: bool) {
        let tool = receipt.tool.clone().unwrap_or_default();
        if receipt.outcome == Outcome::Ok {
            self.pool.add(self.calls.len(), &tool, &receipt.arguments, &receipt.payload);
        }
        self.calls.push(PastCall {
            case: receipt.case.clone(),
            server: receipt.added.get(FullReceipt::SERVER).and_then(Value::as_str).map(str::to_owned),
            tool,
            arguments: receipt.arguments.clone(),
            outcome: receipt.outcome,
            trouble: receipt.trouble(),
            lints: Lint::of_receipt(receipt),
            is_invalid: receipt.added.contains_key(FullReceipt::CALL_FLAW),
            is_read_only,
            granted_scope: receipt
                .approval
                .as_ref()
                .filter(|approval| approval.by != "prompt: once")
                .map(|approval| approval.scope.clone()),
        });
    }

    /// The operator has granted these for the whole run, so they may be used to repeat a finding.
    pub fn granted_scopes(&self) -> std::collections::BTreeSet<String> {
        self.calls.iter().filter_map(|call| call.granted_scope.clone()).collect()
    }
}
