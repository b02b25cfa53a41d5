//! The shortest chain of calls that shows a lint in a run of its own.

use std::collections::BTreeSet;

use anyhow::Result;
use campaign_evidence::{Lint, LintName, Outcome};
use campaign_expr::as_literal;
use campaign_generate::{Origin, is_id_name, slots};
use serde_json::{Value, json};

use super::base::Base;
use super::history::History;
use crate::draft_protocol::as_template;

/// Each run starts the server, and one that hangs takes its timeout too.
const MAX_RUNS: usize = 30;
const MAX_RUNS_FOR_A_HANG: usize = 4;
const MAX_CALLS: usize = 1000;

/// Positions in the history, rising.
pub type Chain = Vec<usize>;

pub struct Search<'a> {
    history: &'a History,
    base: &'a Base,
    lint: &'a Lint,
    runs_left: usize,
}

/// For each argument of a call that an earlier one gave: its JSON Pointer, its spelling there, and its origin.
fn sources(history: &History, position: usize) -> impl Iterator<Item = (String, &(Value, Origin))> {
    let call = &history.calls[position];
    let found = slots(&call.arguments).into_iter().filter_map(move |slot| {
        let source = history.pool.origin_of(position, &call.tool, slot.name, slot.value)?;
        // A title may be the same by chance, and is then no reason to read the reply.
        (is_id_name(slot.name) || source.1.selector.starts_with(".arguments")).then_some((slot.pointer, source))
    });
    Vec::from_iter(found).into_iter()
}

/// The case, or the flow, that makes these calls.
pub fn case_of(chain: &[usize], name: &str, history: &History, base: &Base) -> Value {
    let step_of = |position: usize| chain.binary_search(&position).ok().map(|number| format!("call_{}", number + 1));
    let case_of_call = |position: usize, name: &str| {
        let call = &history.calls[position];
        // With `invalid`, it still passes if the fix is a stricter schema.
        let mut own = json!({"tool": as_literal(&call.tool), "arguments": as_template(&call.arguments, &history.workspace), "invalid": true});
        let mut needed = BTreeSet::new();
        for (pointer, (spelling, origin)) in
            sources(history, position).filter(|(_, (_, origin))| origin.selector.starts_with(".payload"))
        {
            let Some((step, argument)) = step_of(origin.call).zip(own["arguments"].pointer_mut(&pointer)) else {
                continue;
            };
            let read = format!("steps.{step}{}", origin.selector);
            let read = match (spelling.is_string(), argument.is_string()) {
                (true, false) => format!("int({read})"),
                (false, true) => format!("string({read})"),
                _ => read,
            };
            *argument = format!("${{{{ {read} }}}}").into();
            needed.insert(format!("steps.{step}.outcome == 'ok'"));
        }
        // The fix may be to refuse an earlier call.
        if !needed.is_empty() {
            own["when"] = Vec::from_iter(needed).join(" && ").into();
        }
        base.case(name, call.server.as_deref(), own)
    };
    match chain {
        [only] => case_of_call(*only, name),
        _ => {
            json!({"name": name, "steps": Vec::from_iter(chain.iter().map(|call| case_of_call(*call, &step_of(*call).unwrap_or_default())))})
        }
    }
}

impl<'a> Search<'a> {
    pub fn new(lint: &'a Lint, history: &'a History, base: &'a Base) -> Self {
        Search {
            history,
            base,
            lint,
            runs_left: if lint.name == LintName::Hang { MAX_RUNS_FOR_A_HANG } else { MAX_RUNS },
        }
    }

    /// `None` if no chain shows it. `last` is the call that showed it, and `is_certain` says that no other can have.
    pub fn shortest(&mut self, last: usize, is_certain: bool) -> Result<Option<Chain>> {
        let calls = &self.history.calls;
        let with_sources = self.with_sources([last]);
        let is_harmless =
            |position: &usize| matches!(calls[*position].outcome, Outcome::Ok | Outcome::ToolError | Outcome::RpcError);
        let earlier = Vec::from_iter((last.saturating_sub(MAX_CALLS)..last).filter(is_harmless));
        let ids = BTreeSet::from_iter(sources(self.history, last).map(|(_, (_, origin))| origin.call));
        let is_write = |position: &&usize| !calls[**position].is_read_only && calls[**position].outcome == Outcome::Ok;
        let is_related =
            |position: &&usize| sources(self.history, **position).any(|(_, (_, origin))| ids.contains(&origin.call));
        let candidates = [
            // A server that is only reached still holds what the probe has made, and may not next time.
            if self.base.starts_its_servers() { vec![last] } else { with_sources.clone() },
            with_sources,
            self.with_sources(earlier.iter().filter(is_write).filter(is_related).copied().chain([last])),
            self.with_sources(earlier.iter().filter(is_write).copied().chain([last])),
            [&earlier[..], &[last]].concat(),
        ];
        for (position, chain) in candidates.iter().enumerate() {
            if !candidates[..position].contains(chain) && self.shows(chain)? {
                return Ok(Some(if position == 0 { chain.clone() } else { self.shorten(chain.clone(), is_certain)? }));
            }
        }
        Ok(None)
    }

    fn with_sources(&self, calls: impl IntoIterator<Item = usize>) -> Chain {
        let (mut chain, mut pending) = (BTreeSet::new(), Vec::from_iter(calls));
        while let Some(call) = pending.pop() {
            if chain.insert(call) {
                pending.extend(sources(self.history, call).map(|(_, (_, origin))| origin.call));
            }
        }
        Vec::from_iter(chain)
    }

    /// Leaves out ever smaller stretches, for as long as the lint still shows.
    fn shorten(&mut self, mut chain: Chain, keeps_last: bool) -> Result<Chain> {
        let mut stretch = chain.len() / 2;
        while stretch > 0 && self.runs_left > 0 {
            let mut end = chain.len() - usize::from(keeps_last);
            while end > 0 {
                let start = end.saturating_sub(stretch);
                let shorter = [&chain[..start], &chain[end..]].concat();
                let is_known_to_pass = shorter.is_empty() || shorter.len() == 1 && keeps_last;
                if !is_known_to_pass && self.shows(&shorter)? {
                    chain = shorter;
                }
                end = start;
            }
            stretch = if stretch == 1 { 0 } else { stretch.min(chain.len()).div_ceil(2) };
        }
        Ok(chain)
    }

    fn shows(&mut self, chain: &[usize]) -> Result<bool> {
        if self.runs_left == 0 || self.base.is_interrupted() {
            return Ok(false);
        }
        self.runs_left -= 1;
        self.base.shows(case_of(chain, "campaign-probe", self.history, self.base), self.lint)
    }
}
