//! Rows from a reply, and rows that share a gate.

use std::borrow::Cow;

use campaign_evidence::{GateDetail, Status};
use campaign_json::type_name;
use campaign_protocol::cases::CaseDef;
use serde_json::Value;

use crate::board::Scoreboard;
use crate::values::{Tally, Verdict, unmet};

pub const MAX_ROWS: usize = 100_000;
pub const EVERY_ROW_IS_RUN: &str = "every row is run";

/// The rows in what the template of a `for_each` gave. The error says why there are none.
pub fn rows_in(rendered: Result<Value, impl std::fmt::Display>) -> Result<Vec<Value>, String> {
    match rendered.map_err(|error| format!("its `for_each` failed: {error}"))? {
        Value::Array(rows) if rows.is_empty() => {
            Err("its `for_each` gave an empty list, so nothing was checked".into())
        }
        Value::Array(rows) if rows.len() > MAX_ROWS => {
            Err("its `for_each` gave more rows than the limit of 100,000".into())
        }
        Value::Array(rows) => Ok(rows),
        other => Err(format!("its `for_each` gave {}, not a list", type_name(&other))),
    }
}

impl Scoreboard<'_> {
    /// Judges the rows of a case with `for_each.min_pass_rate` by all their trials together. `rows` are those that
    /// were not skipped, and `missing` have no receipt. `None` if all were skipped.
    pub(super) fn pool<'v>(
        &self,
        def: &CaseDef,
        rows: impl Iterator<Item = (Cow<'v, str>, &'v Verdict)>,
        missing: usize,
    ) -> Option<Verdict> {
        let rows: Vec<_> = rows.map(|(name, verdict)| (format!("the row {name}"), verdict)).collect();
        if rows.is_empty() && missing == 0 {
            return None;
        }
        let mut clauses = Vec::new();
        let mut status = Status::Passed;
        let mut void = rows.iter().find_map(|(place, row)| Some(format!("in {place}, {}", row.void.as_ref()?)));
        let tally = rows.iter().map(|(_, row)| row.tally).fold(Tally::default(), Tally::plus);
        clauses.extend(void.clone().map(|why| tally.void_clause(why)));
        if missing > 0 {
            let why = format!("{missing} of {} rows have no receipt", rows.len() + missing);
            clauses.push(unmet(EVERY_ROW_IS_RUN, why.clone()));
            void.get_or_insert(why);
        }
        let unavailable = rows.iter().find(|(_, row)| row.is_unavailable);
        if let Some((place, row)) = unavailable {
            let why = row.reasons(place).last().and_then(|clause| clause.why).unwrap_or_default();
            clauses.push(unmet(EVERY_ROW_IS_RUN, why));
            status = Status::Blocked;
        }
        let plan = def.for_each.as_ref()?.settings.plan(&self.params).ok();
        let first_unmet = rows.iter().find(|(_, row)| !row.is_met());
        let reasons = first_unmet.into_iter().flat_map(|(place, row)| row.reasons(place));
        let (by_rate, demands) = tally.judge(plan.and_then(|plan| plan.min_pass_rate).unwrap_or(1.0), reasons);
        clauses.extend(demands);
        let status = if void.is_some() { Status::Failed } else { status.max(by_rate) };
        Some(Verdict {
            void: void.map(Into::into),
            is_unavailable: unavailable.is_some(),
            is_mistake: rows.iter().any(|(_, row)| row.is_mistake),
            tally,
            ..Verdict::of(GateDetail { status, description: def.description.clone(), clauses })
        })
    }
}
