//! `repeat`: keeps the trials of a case going, and ends it with one receipt.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use campaign_evidence::{FullReceipt, Outcome, whole_microseconds};
use campaign_score::Series;

use super::failures::Failures;
use super::node::{Child, Role, Task};
use super::node::{Ended, Input, Layer, Next, Node, Priority, Report};
use super::settle::{end_task, judge_and_store, refuse};
use crate::context::Context;
use crate::order::Order;
use crate::place::{Departure, Iteration, Place};
use crate::receipt::Cutoff;
use crate::secrets::WithSecrets;

/// After this many trials that ended without waiting for anything, it pauses so that a signal can come in.
const MAX_UNSENT_IN_A_ROW: u64 = 256;
/// The key of a trial is its number.
const WARM_UP: u64 = 0;
const SHRINKING: u64 = u64::MAX;

type Trial = WithSecrets<Arc<FullReceipt>>;

pub struct Repeat<'p> {
    place: Place<'p>,
    settings: &'p campaign_protocol::Repeat,
    /// `None` until it has begun.
    trials: Option<Trials>,
}

struct Trials {
    series: Series,
    warm_ups_begun: u64,
    begun: u64,
    in_flight: u64,
    unsent_in_a_row: u64,
    is_paused: bool,
    /// At a fixed rate: when the first warm-up began, and later the first trial.
    origin: Duration,
    /// The first unmet trial, or else the last.
    exemplar: Option<Trial>,
    /// Of a step. Those of one of the protocol's cases go to a file as they end.
    kept: BTreeMap<u64, Trial>,
    /// Only a case with `generate` has any.
    failures: Failures,
}

impl Trials {
    /// After a trial that was `unsupported` or `denied`, the rest would be too.
    fn has_more(&self) -> bool {
        !self.series.is_unavailable() && !self.failures.damage.is_enough() && self.begun < self.series.plan.count
    }

    fn next_iteration(&self) -> Option<Iteration> {
        let plan = self.series.plan;
        if self.is_paused || !self.has_more() || self.in_flight >= plan.concurrency {
            return None;
        }
        if self.warm_ups_begun < plan.warmup {
            return Some(Iteration::WarmUp(self.warm_ups_begun + 1));
        }
        // No trial is measured while the warm-up goes on.
        (self.begun > 0 || self.in_flight == 0).then_some(Iteration::Trial(self.begun + 1))
    }

    /// `None` unless there is a schedule. The warm-up has one, and the trials have their own.
    fn due(&self, iteration: Iteration, now: Duration) -> Option<Duration> {
        let rate = self.series.plan.rate?;
        Some(match iteration {
            Iteration::WarmUp(number @ 2..) | Iteration::Trial(number @ 2..) => {
                self.origin + whole_microseconds(Duration::from_secs_f64((number - 1) as f64 / rate))
            }
            _ => now,
        })
    }

    /// The smallest form of the first unmet trial stands for the case, and holds the attempts for all kinds of failure.
    fn take_smallest(&mut self, mut smallest: Trial) {
        let Some(exemplar) = &mut self.exemplar else { return };
        if exemplar.redacted.trial() == smallest.redacted.trial() {
            smallest.edit(|trial| drop(Arc::make_mut(trial).added.insert(FullReceipt::MET.to_owned(), false.into())));
            *exemplar = smallest;
        } else {
            exemplar.absorb(smallest, |exemplar, other| {
                Arc::make_mut(exemplar).parts.shrinking.extend(other.parts.shrinking.clone())
            });
        }
    }

    fn offer_as_exemplar(&mut self, trial: Trial) {
        let is_met = trial.redacted.is_met_trial();
        let is_better = self.exemplar.as_ref().is_none_or(|kept| {
            let is_later = trial.redacted.trial() > kept.redacted.trial();
            if kept.redacted.is_met_trial() { !is_met || is_later } else { !is_met && !is_later }
        });
        if is_better {
            self.exemplar = Some(trial);
        }
    }
}

impl<'p> Repeat<'p> {
    pub fn new(place: Place<'p>, settings: &'p campaign_protocol::Repeat) -> Self {
        Repeat { place, settings, trials: None }
    }

    fn begin(&mut self, run: &mut Context<'p>) -> Next<'p> {
        let Ok(plan) = self.settings.plan(run.board.params()) else {
            let why = "its `repeat` cannot be worked out from the params";
            return Next::done(refuse(&self.place, Outcome::NotSent, why, run));
        };
        if !self.place.is_step() {
            run.order(Order::Repeat { case: self.place.name().into_owned(), plan });
        }
        self.trials = Some(Trials {
            series: Series::new(plan, run.protocol.evidence_rules),
            warm_ups_begun: 0,
            begun: 0,
            in_flight: 0,
            unsent_in_a_row: 0,
            is_paused: false,
            origin: Duration::ZERO,
            exemplar: None,
            kept: BTreeMap::new(),
            failures: Failures::default(),
        });
        Next::WaitForTurn(Priority::NextTrial)
    }
}

impl<'p> Node<'p> for Repeat<'p> {
    fn resume(&mut self, input: Input, stopped_by: Option<Cutoff>, run: &mut Context<'p>) -> Next<'p> {
        let Repeat { place, trials: Some(trials), .. } = self else { return self.begin(run) };
        let is_turn = matches!(input, Input::Turn);
        let mut must_pause = false;
        match input {
            Input::ChildDone(SHRINKING, Report::Case(smallest)) => {
                trials.in_flight -= 1;
                trials.take_smallest(smallest.receipt);
            }
            Input::ChildDone(key, Report::Case(ended)) => {
                trials.in_flight -= 1;
                let was_sent = ended.receipt.redacted.outcome.was_sent();
                place.is_past_requirements |= was_sent;
                if key != WARM_UP {
                    end_trial(place, trials, key, *ended, run);
                    trials.unsent_in_a_row = if was_sent { 0 } else { trials.unsent_in_a_row + 1 };
                    must_pause = !was_sent && trials.unsent_in_a_row.is_multiple_of(MAX_UNSENT_IN_A_ROW);
                } else if !was_sent {
                    trials.warm_ups_begun = trials.series.plan.warmup;
                } else if stopped_by.is_none() {
                    warn_of_warm_up(place, &ended, run);
                }
            }
            Input::TimeIsUp => trials.is_paused = false,
            _ => {}
        }
        trials.is_paused |= must_pause;

        let is_over = trials.in_flight == 0 && (stopped_by.is_some() || !trials.has_more());
        let next = trials.next_iteration().filter(|_| stopped_by.is_none());
        let due = next.and_then(|iteration| trials.due(iteration, run.now));
        match next {
            _ if is_over
                && is_turn
                && stopped_by.is_none()
                && let Some(failed) = trials.failures.unshrunk.pop_front() =>
            {
                shrink(place, trials, failed)
            }
            _ if is_over && is_turn => {
                self.trials.take().map_or(Next::Wait, |trials| end(&self.place, trials, stopped_by, run))
            }
            _ if is_over => Next::WaitForTurn(Priority::EndOfTrials),
            _ if must_pause => Next::WaitUntil(run.now),
            Some(_) if let Some(due) = due.filter(|due| *due > run.now) => Next::WaitUntil(due),
            Some(iteration) if is_turn => start(place, trials, iteration, due),
            Some(_) => Next::WaitForTurn(Priority::NextTrial),
            None => Next::Wait,
        }
    }
}

fn start<'p>(place: &Place<'p>, trials: &mut Trials, iteration: Iteration, due: Option<Duration>) -> Next<'p> {
    trials.in_flight += 1;
    if matches!(iteration, Iteration::WarmUp(1) | Iteration::Trial(1)) {
        trials.origin = due.unwrap_or_default();
    }
    let key = if let Iteration::Trial(trial) = iteration { trial } else { WARM_UP };
    *(if key == WARM_UP { &mut trials.warm_ups_begun } else { &mut trials.begun }) += 1;
    let mut place = place.clone();
    place.iteration = iteration;
    place.departure = due.map(Departure::Due);
    place.is_on_schedule |= due.is_some();
    place.bindings.edit(|bindings| bindings.trial = Some(key));
    Next::start(Layer::Draw, place, key)
}

fn shrink<'p>(place: &Place<'p>, trials: &mut Trials, failed: Ended) -> Next<'p> {
    trials.in_flight += 1;
    let mut place = place.clone();
    place.iteration = Iteration::Trial(failed.bindings.trial.unwrap_or_default());
    place.bindings.edit(|bindings| bindings.trial = failed.bindings.trial);
    Next::Start(Box::new(Child { task: Task::Shrink(place, Box::new(failed)), key: SHRINKING, role: Role::default() }))
}

fn end_trial<'p>(place: &Place<'p>, trials: &mut Trials, number: u64, ended: Ended, run: &mut Context<'p>) {
    if !place.is_step() {
        end_task(place, &ended, run);
    }
    if place.def().generate.is_some() {
        trials.failures.add(&ended, run.protocol);
    }
    let Ended { receipt: mut trial, verdict, bindings, .. } = ended;
    trial.edit(|trial| drop(Arc::make_mut(trial).added.insert(FullReceipt::MET.to_owned(), verdict.is_met().into())));
    trials.series.add(number, &trial.redacted, &verdict);
    match place.slot() {
        Some(slot) => {
            run.board.add_trial(slot, number, &trial.redacted, &bindings);
            run.order(Order::Trial(trial.clone()));
        }
        None => drop(trials.kept.insert(number, trial.clone())),
    }
    trials.offer_as_exemplar(trial);
}

/// A warm-up is not judged, but what goes wrong in it must not pass without a word.
fn warn_of_warm_up(place: &Place<'_>, ended: &Ended, run: &mut Context<'_>) {
    let receipt = &*ended.receipt.redacted;
    let wanted = place.subject(receipt).wanted_outcomes().unwrap_or_default();
    let is_wanted = if wanted.is_empty() { receipt.outcome == Outcome::Ok } else { wanted.contains(&receipt.outcome) };
    let trouble = match run.board.reply_flaw_in(None, receipt) {
        _ if !is_wanted => format!("ended {}", receipt.outcome),
        Some(flaw) => format!("is flawed: {flaw}"),
        None => return,
    };
    let case = place.names();
    run.warn_once(receipt.outcome.name(), &case, format!("a warm-up call of the case {case} {trouble}"));
}

fn end<'p>(place: &Place<'p>, trials: Trials, stopped_by: Option<Cutoff>, run: &mut Context<'p>) -> Next<'p> {
    let Trials { series, exemplar, kept, .. } = trials;
    let Some(mut receipt) = exemplar else {
        return Next::done(refuse(place, Outcome::NotSent, &stopped_by.unwrap_or(Cutoff::Signal).reason(), run));
    };
    receipt.edit(|receipt| Arc::make_mut(receipt).base.seq = run.board.receipt_count() + 1);
    for trial in kept.into_values() {
        receipt.absorb(trial, |receipt, trial| Arc::make_mut(receipt).parts.trials.push(trial));
    }
    let ended = judge_and_store(place, receipt, |board, subject| board.judge_trials(subject, Some(&series)), run);
    if let Some(slot) = place.slot() {
        run.board.set_series(slot, series);
    }
    Next::done(ended)
}
