//! `for_each`: runs a case for each row, so many at a time. All rows are run, whether or not they are met.

use std::collections::BTreeMap;
use std::sync::Arc;

use campaign_evidence::Outcome;
use campaign_expr::Template;
use campaign_protocol::CaseId;
use campaign_protocol::cases::Block;
use campaign_score::rows_in;
use serde_json::Value;

use super::case::{WHEN_IS_FALSE, lack_in_cleanup};
use super::node::{Answer, Ended, Input, Layer, Next, Node, Priority, Report};
use super::settle::{end_case, refuse};
use crate::context::Context;
use crate::order::Order;
use crate::place::Place;
use crate::receipt::Cutoff;
use crate::secrets::WithSecrets;
use crate::templates::render::Evidence;

enum Rows {
    /// Each is a case of the block.
    Listed(Vec<CaseId>),
    /// They are yet to be worked out.
    Unknown,
    FromReply(WithSecrets<Vec<Value>>),
}

pub struct ForEach<'p> {
    block: &'p Block,
    place: Place<'p>,
    rows: Rows,
    concurrency: u64,
    begun: usize,
    in_flight: u64,
    is_paused: bool,
    /// Of a step, by row.
    ended: BTreeMap<u64, Ended>,
}

impl<'p> ForEach<'p> {
    pub fn new(block: &'p Block, listed: Vec<CaseId>, place: Place<'p>) -> Self {
        let rows = if place.def().rows_from_reply().is_some() { Rows::Unknown } else { Rows::Listed(listed) };
        ForEach { block, place, rows, concurrency: 1, begun: 0, in_flight: 0, is_paused: false, ended: BTreeMap::new() }
    }

    fn work_out_rows(&mut self, template: &'p Template, run: &mut Context<'p>) -> Next<'p> {
        let place = &self.place;
        let scope = run.board.scope(&place.bindings.redacted);
        let when = place.def().when.as_ref().filter(|when| when.reads().named("item").is_none());
        let refusal = if let Some(why) = lack_in_cleanup(place) {
            Some((Outcome::Skipped, why))
        } else if when.is_some_and(|when| when.test(&scope) == Ok(false)) {
            Some((Outcome::Skipped, WHEN_IS_FALSE.to_owned()))
        } else if template.expressions().into_iter().any(|rows| run.board.unavailable_input(rows).is_some()) {
            Some((Outcome::Unsupported, "it needs its rows from a case that could not run".to_owned()))
        } else {
            None
        };
        // Rows that rest on something redacted come from the real values, and a failure is worded by the driver.
        let may_ask = run.protocol.evidence_rules.records_rows();
        let is_evidence = !may_ask || Evidence::new(&scope).tells(template);
        let rendered = (refusal.is_none() && is_evidence).then(|| template.render(&scope));
        drop(scope);
        match (refusal, rendered) {
            (Some((outcome, why)), _) => self.refuse(outcome, &why, run),
            (None, Some(rendered)) if rendered.is_ok() || !may_ask => self.open(rows_in(rendered).map(Into::into), run),
            _ => {
                let (path, bindings) = (place.path(run), place.bindings.clone());
                let order = Order::RenderRows { path: path.clone(), root: place.root, rows: template, bindings };
                Next::Ask { path, order: Box::new(order), may_have_rows: !is_evidence }
            }
        }
    }

    fn open(&mut self, rows: Result<WithSecrets<Vec<Value>>, String>, run: &mut Context<'p>) -> Next<'p> {
        match rows {
            Ok(rows) => {
                self.place.slot().into_iter().for_each(|slot| run.board.open_rows(slot.case, rows.redacted.len()));
                self.rows = Rows::FromReply(rows);
                Next::WaitForTurn(Priority::NextRow)
            }
            Err(why) => self.refuse(Outcome::NotSent, &why, run),
        }
    }

    /// A case that gets no rows has one receipt.
    fn refuse(&self, outcome: Outcome, why: &str, run: &mut Context<'p>) -> Next<'p> {
        let ended = refuse(&self.place, outcome, why, run);
        end_case(&self.place, &ended, run);
        Next::done(ended)
    }

    fn await_rows(&mut self, input: Input, stopped_by: Option<Cutoff>, run: &mut Context<'p>) -> Next<'p> {
        let Some(template) = self.place.def().rows_from_reply() else { return Next::Done(Report::Nothing) };
        match (input, stopped_by) {
            (Input::Begin, Some(cutoff)) | (_, Some(cutoff @ Cutoff::Kill)) => {
                self.refuse(Outcome::NotSent, &cutoff.reason(), run)
            }
            (Input::Begin, None) => self.work_out_rows(template, run),
            (Input::Answer(Answer::Rows(WithSecrets { redacted, real })), _) => {
                self.place.has_recorded_row = true;
                let real = real.and_then(|real| rows_in(Ok::<_, String>(real)).ok());
                self.open(rows_in(Ok::<_, String>(redacted)).map(|redacted| WithSecrets { redacted, real }), run)
            }
            (Input::Answer(Answer::Unusable(why)), _) => {
                let (outcome, why) = self.place.after_failure_of(template.expressions().into_iter(), &why, run);
                self.refuse(outcome, &why, run)
            }
            _ => Next::Wait,
        }
    }

    fn start_row(&mut self, run: &Context<'p>) -> Next<'p> {
        let (row, mut place) = (self.begun, self.place.clone());
        let item = match &self.rows {
            Rows::Listed(cases) => {
                place.case = &self.block.cases[cases[row]];
                place.root = if place.is_step() { place.root } else { cases[row] };
                let redacted = run.board.listed_item(place.case);
                let real = run.protocol.item_of(place.case).filter(|real| redacted.as_deref() != Some(real));
                WithSecrets { real: real.map(|real| Some(Arc::new(real.clone()))), redacted }
            }
            Rows::FromReply(items) => {
                place.row = Some(row);
                items.map(|items| items.get(row).cloned().map(Arc::new))
            }
            Rows::Unknown => return Next::Wait,
        };
        place.bindings.absorb(item, |bindings, item| bindings.item = item);
        self.begun += 1;
        self.in_flight += 1;
        Next::start(Layer::Case, place, row as u64)
    }
}

impl<'p> Node<'p> for ForEach<'p> {
    fn resume(&mut self, input: Input, stopped_by: Option<Cutoff>, run: &mut Context<'p>) -> Next<'p> {
        if let (Input::Begin, Some(rows)) = (&input, &self.place.def().for_each) {
            self.concurrency = rows.settings.plan(run.board.params()).map_or(1, |plan| plan.concurrency);
        }
        let (count, listed) = match &self.rows {
            Rows::Unknown => return self.await_rows(input, stopped_by, run),
            Rows::Listed(cases) => (cases.len(), cases.as_slice()),
            Rows::FromReply(items) => (items.redacted.len(), &[][..]),
        };
        let (is_first, is_turn) = (matches!(input, Input::Begin), matches!(input, Input::Turn));
        match input {
            Input::ChildDone(row, Report::Case(ended)) => {
                self.in_flight -= 1;
                self.ended.extend(self.place.is_step().then_some((row, *ended)));
            }
            Input::TimeIsUp => self.is_paused = false,
            _ => {}
        }
        let is_skipped = run.skips_cases.is_some() && !self.place.is_step();
        let has_more = self.begun < count && stopped_by.is_none() && !is_skipped;
        if !has_more && self.in_flight == 0 {
            let unbegun = listed.get(self.begun..).unwrap_or_default().to_vec();
            let ended = std::mem::take(&mut self.ended).into_values().collect();
            return Next::Done(Report::Rows { ended, missing: count - self.begun, unbegun });
        }
        if !has_more || self.is_paused || self.in_flight >= self.concurrency {
            Next::Wait
        } else if !is_first && !is_turn {
            Next::WaitForTurn(Priority::NextRow)
        } else if is_first || run.take_step() {
            self.start_row(run)
        } else {
            self.is_paused = true;
            Next::WaitUntil(run.now)
        }
    }
}
