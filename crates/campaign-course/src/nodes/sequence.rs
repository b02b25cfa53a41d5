//! `steps` and `finally`: one pass through a flow.

use std::collections::BTreeMap;
use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use campaign_evidence::{FullReceipt, Outcome, whole_microseconds};
use campaign_protocol::cases::{Block, Entry};
use campaign_protocol::{CaseId, settings};
use campaign_score::{FlowTally, StepResult};
use serde_json::json;

use super::node::{Child, Ended, Input, Next, Node, Report, Role, Task};
use super::settle::{refuse, settle};
use crate::context::Context;
use crate::place::Place;
use crate::receipt::{self, Cutoff, Draft};

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Steps,
    Finally,
}

/// What must happen before the next entry. A child's key is its position among the entries of its stage.
enum Waiting {
    Nothing,
    End(u64),
    Sent(u64),
    EndOfSteps(Range<CaseId>),
}

pub struct Sequence<'p> {
    place: Place<'p>,
    block: &'p Block,
    /// What the next step starts from. Its `steps` grow as they end.
    inside: Place<'p>,
    stage: Stage,
    position: usize,
    waiting: Waiting,
    running: BTreeMap<u64, &'p Entry>,
    began: Duration,
    timeout: Option<Duration>,
    /// Why some of `steps` were cut short or never begun, other than for an unmet one.
    cut_by: Option<Cutoff>,
    tally: FlowTally,
    draft: Draft,
}

impl<'p> Sequence<'p> {
    pub fn new(place: Place<'p>, block: &'p Block, run: &Context<'p>) -> Self {
        Sequence {
            inside: place.inside(run),
            draft: receipt::of_unrendered(place.def()),
            place,
            block,
            stage: Stage::Steps,
            position: 0,
            waiting: Waiting::Nothing,
            running: BTreeMap::new(),
            began: run.now,
            timeout: None,
            cut_by: None,
            tally: FlowTally::default(),
        }
    }

    fn read_timeout(&self, run: &Context<'p>) -> settings::Checked<Option<Duration>> {
        let Some(template) = &self.place.def().timeout else { return Ok(None) };
        let value = template.render(&run.board.scope(&self.place.bindings.redacted));
        let value = value.map_err(|_| "cannot be worked out".to_owned())?;
        settings::timeout(&value).map(|timeout| Some(whole_microseconds(timeout)))
    }

    fn take(&mut self, key: u64, report: Report, run: &Context<'p>) {
        let Some(Entry::Cases(rows)) = self.running.remove(&key) else { return };
        let (ended, missing) = match report {
            Report::Case(ended) => (vec![*ended], 0),
            Report::Rows { ended, missing, .. } => (ended, missing),
            Report::Nothing => (Vec::new(), rows.len()),
        };
        let is_cleanup = self.stage == Stage::Finally;
        let results = ended.iter().map(|step| StepResult { receipt: &step.receipt.redacted, verdict: &step.verdict });
        self.tally.add(&run.board, &self.block.cases[rows.start], &Vec::from_iter(results), missing, is_cleanup);
        for Ended { mut receipt, verdict, .. } in ended {
            receipt.edit(|step| {
                let FullReceipt { base, added, .. } = Arc::make_mut(step);
                added.extend(
                    (base.outcome != Outcome::Skipped).then(|| (FullReceipt::MET.to_owned(), verdict.is_met().into())),
                );
                added.extend(is_cleanup.then(|| (FullReceipt::FINALLY.to_owned(), true.into())));
            });
            self.inside.bindings.absorb(receipt.clone(), |bindings, step| bindings.add_step(&*step, run.protocol));
            self.draft.absorb(receipt, |flow, step| drop(flow.parts.steps.insert(step.case.clone(), step)));
        }
    }

    fn must_wait(&self) -> bool {
        match &self.waiting {
            Waiting::Nothing => false,
            Waiting::End(key) | Waiting::Sent(key) => self.running.contains_key(key),
            Waiting::EndOfSteps(steps) => {
                self.running.values().any(|entry| matches!(entry, Entry::Cases(rows) if steps.contains(&rows.start)))
            }
        }
    }

    fn wait(&self) -> Next<'p> {
        let timeout = self.timeout.filter(|_| self.stage == Stage::Steps && self.cut_by.is_none());
        timeout.map_or(Next::Wait, |timeout| Next::WaitUntil(self.began + timeout))
    }

    fn go_on(&mut self, stopped_by: Option<Cutoff>, run: &mut Context<'p>) -> Next<'p> {
        while !self.must_wait() {
            let entries = if self.stage == Stage::Steps { &self.block.main } else { &self.block.cleanup };
            let left = &entries[self.position..];
            if self.stage == Stage::Steps && left.iter().any(|entry| matches!(entry, Entry::Cases(_))) {
                self.cut_by = self.cut_by.or(stopped_by);
            }
            let goes_on = self.stage == Stage::Finally || self.tally.is_met() && self.cut_by.or(stopped_by).is_none();
            match left.first().filter(|_| goes_on) {
                Some(entry) => match self.start(entry) {
                    Some(child) => return Next::Start(Box::new(child)),
                    None => continue,
                },
                None if !self.running.is_empty() => break,
                None if self.stage == Stage::Steps => {
                    (self.stage, self.position, self.waiting) = (Stage::Finally, 0, Waiting::Nothing)
                }
                None => return self.end(run),
            }
        }
        self.wait()
    }

    /// `None` if the entry only waits.
    fn start(&mut self, entry: &'p Entry) -> Option<Child<'p>> {
        let key = self.position as u64;
        self.position += 1;
        if let Entry::Await(steps) = entry {
            self.waiting = Waiting::EndOfSteps(steps.clone());
        }
        let is_cleanup = self.stage == Stage::Finally;
        let place_of = |step: CaseId| {
            let mut place = self.inside.clone();
            place.case = &self.block.cases[step];
            place.is_cleanup |= is_cleanup;
            place
        };
        let task = Task::of_entry(entry, self.block, |_| true, place_of)?;
        let is_background = task.place().is_some_and(|place| place.def().background);
        self.running.insert(key, entry);
        self.waiting = if is_background { Waiting::Sent(key) } else { Waiting::End(key) };
        Some(Child { task, key, role: Role { is_background, is_cleanup } })
    }

    fn end(&mut self, run: &mut Context<'p>) -> Next<'p> {
        let has_judged = self.draft.redacted.parts.last_step().is_some();
        let (outcome, why) = match (self.cut_by, self.tally.first_unmet()) {
            (Some(cutoff @ Cutoff::FlowTimeout(_)), _) => (Outcome::Timeout, Some(cutoff.reason())),
            (_, Some((step, outcome))) => (outcome, Some(format!("the step {step} is unmet"))),
            (Some(cutoff), None) => (Outcome::NotSent, Some(cutoff.reason())),
            (None, None) if !has_judged => (Outcome::Skipped, Some("all its steps are skipped".to_owned())),
            (None, None) => (Outcome::Ok, None),
        };
        let mut draft = mem::take(&mut self.draft);
        draft.edit(|flow| {
            flow.base.outcome = outcome;
            flow.base.error = why.as_ref().map(|why| json!({"message": why})).unwrap_or_default();
            let last = flow.parts.last_step().filter(|_| outcome.has_result());
            flow.base.payload = last.map(|last| last.payload.clone()).unwrap_or_default();
        });
        Next::done(settle(&self.place, draft, self.began..run.now, &self.tally, run))
    }
}

impl<'p> Node<'p> for Sequence<'p> {
    fn resume(&mut self, input: Input, stopped_by: Option<Cutoff>, run: &mut Context<'p>) -> Next<'p> {
        match input {
            Input::Begin => match self.read_timeout(run) {
                Ok(timeout) => self.timeout = timeout,
                Err(why) => return Next::done(refuse(&self.place, Outcome::NotSent, &format!("`timeout` {why}"), run)),
            },
            Input::ChildDone(key, report) => self.take(key, report, run),
            Input::ChildSent(key) if matches!(self.waiting, Waiting::Sent(awaited) if awaited == key) => {
                self.waiting = Waiting::Nothing;
            }
            Input::TimeIsUp if self.stage == Stage::Steps && self.cut_by.is_none() => {
                let cutoff = Cutoff::FlowTimeout(self.timeout.unwrap_or_default());
                self.cut_by = Some(cutoff);
                return Next::StopChildren(cutoff);
            }
            _ => {}
        }
        self.go_on(stopped_by, run)
    }
}
