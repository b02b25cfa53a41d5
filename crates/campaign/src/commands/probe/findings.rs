//! From each lint of a probe to the smallest case that shows it.

use anyhow::Result;
use campaign_evidence::{Lint, Summary};
use serde_json::{Value, json};

use super::base::Base;
use super::chain::{Search, case_of};
use super::history::{History, PastCall};
use super::tool_cases::Plan;

/// A server with more has something wrong throughout, and each search starts it anew.
const MAX_SEARCHES: usize = 30;

pub struct Finding<'h> {
    /// As its smallest call showed it.
    pub lint: Lint,
    /// Empty if no tool had to be called.
    pub calls: Vec<&'h PastCall>,
    /// False if the calls did not show it again in a run of their own.
    pub is_repeatable: bool,
    pub case: Value,
}

pub fn find<'h>(summary: &Summary, plan: &Plan, history: &'h History, base: &Base) -> Result<Vec<Finding<'h>>> {
    let mut findings = Vec::new();
    for (lint, number) in Lint::of_summary(summary).into_iter().zip(1..) {
        let name = format!("finding_{number}_{}", lint.name).replace('-', "_");
        let own_lint = |call: &'h PastCall| call.lints.iter().find(|other| other.kind() == lint.kind());
        let calls = || history.calls.iter().enumerate();
        let smallest = calls()
            .filter(|(_, call)| own_lint(call).is_some())
            .min_by_key(|(_, call)| (call.is_invalid, call.arguments.to_string().len()));
        // A lint between calls is in no receipt, so any call of its case may be the cause.
        let of_its_case =
            || calls().rfind(|(_, call)| Some(&call.case) == lint.case.as_ref() && call.outcome.was_sent());
        let Some((last, call)) = smallest.or_else(of_its_case) else {
            let written = plan.cases.iter().find(|case| case["name"].as_str() == lint.case.as_deref());
            let mut case = written.cloned().unwrap_or_else(|| base.case("", None, json!({"method": "tools/list"})));
            case["name"] = name.into();
            findings.push(Finding { lint, calls: Vec::new(), is_repeatable: true, case });
            continue;
        };
        let found = (number <= MAX_SEARCHES)
            .then(|| Search::new(&lint, history, base).shortest(last, smallest.is_some()))
            .transpose()?;
        let is_repeatable = found.as_ref().is_none_or(Option::is_some);
        let chain = found.flatten().unwrap_or_else(|| vec![last]);
        findings.push(Finding {
            case: case_of(&chain, &name, history, base),
            calls: chain.iter().map(|position| &history.calls[*position]).collect(),
            lint: own_lint(call).unwrap_or(&lint).clone(),
            is_repeatable,
        });
    }
    Ok(findings)
}
