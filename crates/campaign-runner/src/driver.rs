//! Takes the steps of a protocol: conditions, polling, ladders and background cases.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use campaign_evidence::{Outcome, Receipt, Result, RunWriter, Status, now};
use campaign_mcp::{Connection, Recorder};
use campaign_protocol::{CaseId, Protocol, Step};
use campaign_redact::Redacted;
use campaign_score::{CaseStore, Scorer};
use futures_util::future::LocalBoxFuture;
use futures_util::stream::{FuturesUnordered, StreamExt};
use serde_json::Value;
use tokio::sync::Notify;

use crate::Host;
use crate::approvals::Approvals;
use crate::attempt::{Refusal, refuse, unrendered};
use crate::host::Event;
use crate::journal::Journal;
use crate::plan::Plan;
use crate::schemas::OutputSchemas;
use crate::scope::Templates;
use crate::server::Server;

/// A run that is told to stop must be sealed soon, so only this many of its remaining cases get a receipt.
const MAX_UNSENT_RECEIPTS: usize = 1000;
const MIN_STEPS_BESIDE_SYNC: usize = 64;

/// All of a run's state. Cases interleave on one thread, and no borrow is held across an `await`.
pub struct Driver<'a> {
    pub protocol: &'a Protocol,
    pub plan: &'a Plan,
    pub host: &'a Host,
    pub journal: &'a Arc<Journal>,
    pub server: Server<'a>,
    pub approvals: Approvals<'a>,
    pub writer: RefCell<RunWriter>,
    /// Sees redacted values.
    pub scorer: RefCell<Scorer<'a>>,
    pub real: RefCell<RealValues<'a>>,
    pub output_schemas: RefCell<OutputSchemas>,
    pub in_teardown: Cell<bool>,
    /// The server generation and the number of redacted values when `run.json` was last written.
    pub saved: Cell<(u64, u64)>,
}

/// What templates see of the run.
pub struct RealValues<'a> {
    pub cases: CaseStore<'a>,
    pub catalog: Option<Value>,
    /// The sets of rows that redaction changed.
    pub rows: Vec<Option<Vec<Value>>>,
}

#[derive(Default)]
struct Background<'f> {
    cases: FuturesUnordered<LocalBoxFuture<'f, Result<CaseId>>>,
    running: HashSet<CaseId>,
}

impl Background<'_> {
    /// Awaits `work` while the background cases go on.
    async fn alongside<T>(&mut self, work: impl Future<Output = T>) -> Result<T> {
        let mut work = pin!(work);
        loop {
            tokio::select! {
                biased;
                Some(finished) = self.cases.next() => self.running.remove(&finished?),
                output = &mut work => return Ok(output),
            };
        }
    }

    async fn join(&mut self, ids: std::ops::Range<CaseId>) -> Result<()> {
        while self.running.iter().any(|id| ids.contains(id))
            && let Some(finished) = self.cases.next().await
        {
            self.running.remove(&finished?);
        }
        Ok(())
    }
}

impl Driver<'_> {
    /// How many signals it takes to stop what is going on.
    pub fn signals(&self) -> usize {
        1 + usize::from(self.in_teardown.get())
    }

    pub fn is_stopping(&self) -> bool {
        self.host.interrupt.has_reached(self.signals()) || !self.in_teardown.get() && self.server.generation() == 0
    }

    pub fn with_templates<T>(&self, case: Option<CaseId>, render: impl FnOnce(&Templates<'_>) -> T) -> T {
        let real = self.real.borrow();
        let row = case.and_then(|id| self.protocol.cases[id].row);
        let item = row.map(|(set, row)| &real.rows[set].as_ref().unwrap_or(&self.protocol.rows[set].values)[row]);
        let more = [("cases", Some(real.cases.value())), ("catalog", real.catalog.as_ref()), ("item", item)];
        render(&Templates { surroundings: &self.plan.surroundings, more, redactor: &self.plan.redactor })
    }

    pub async fn connect(&self) -> std::result::Result<Rc<Connection>, Refusal> {
        self.server.ready(self.signals()).await.map_err(|why| (Outcome::NotSent, why))
    }

    pub async fn take_steps(&self, steps: &[Step]) -> Result<()> {
        let steps: Vec<&Step> = self.scorer.borrow().selection().steps(steps).collect();

        let (mut background, mut unsent) = (Background::default(), 0);
        for (step, left) in steps.iter().copied().zip((0..steps.len()).rev()) {
            // Ever closer to the end, so that few syncs leave little for the seal to wait for.
            if left >= MIN_STEPS_BESIDE_SYNC && left.is_power_of_two() {
                self.writer.borrow().begin_sync();
            }
            match *step {
                Step::Case(id) if self.is_stopping() && unsent < MAX_UNSENT_RECEIPTS => {
                    background.join(0..CaseId::MAX).await?;
                    self.leave_unsent(id, (Outcome::NotSent, "the run ended first".into()))?;
                    unsent += 1;
                }
                _ if self.is_stopping() => {}
                Step::Case(id) if self.protocol.cases[id].spec.background => {
                    // The next step waits until this case is on its way, or has ended without being sent.
                    let on_its_way = Rc::new(Notify::new());
                    let signal = on_its_way.clone();
                    background.running.insert(id);
                    background.cases.push(Box::pin(async move {
                        let finished = self.run_case(id, &|| signal.notify_one()).await;
                        signal.notify_one();
                        finished.map(|()| id)
                    }));
                    background.alongside(on_its_way.notified()).await?;
                }
                Step::Case(id) => background.alongside(self.run_case(id, &|| ())).await??,
                Step::Sleep(time) => background.alongside(self.pause(time)).await?,
                Step::Await(ref ids) => background.join(ids.clone()).await?,
                Step::Restart => {
                    if let Err(why) = background.alongside(self.server.start(self.signals(), false)).await? {
                        self.journal.amend(|record| record.incomplete.push(format!("a `restart` step failed: {why}")));
                    }
                }
            }
        }
        background.join(0..CaseId::MAX).await
    }

    /// Waits for `time`, or until the run is told to stop.
    pub async fn pause(&self, time: Duration) {
        let _ = tokio::time::timeout(time, self.host.interrupt.reached(self.signals())).await;
    }

    async fn run_case(&self, id: CaseId, on_sent: &dyn Fn()) -> Result<()> {
        let options = &self.protocol.cases[id].spec.options;
        let when = options.when.as_ref().map(|when| self.scorer.borrow().test(when, id, None));
        match when {
            Some(Ok(false)) => return self.leave_unsent(id, (Outcome::Skipped, "its `when` is false".into())),
            Some(Err(error)) => {
                return self.leave_unsent(id, self.lacking_input(id, format!("its `when` failed: {error}")));
            }
            Some(Ok(true)) | None => {}
        }
        let (mut rung, mut attempt, mut polls) = (0, 0, 0);
        loop {
            (attempt, polls) = (attempt + 1, polls + 1);
            let (receipt, gate) = self.record(id, attempt, self.attempt(id, rung, on_sent).await)?;
            let holds = |condition| self.scorer.borrow().test(condition, id, Some(&receipt)) == Ok(true);
            // A call that got no answer may still have had an effect, so a poll does not repeat it.
            let poll = options
                .until
                .as_ref()
                .filter(|until| receipt.outcome.was_answered() && polls < until.attempts && !holds(&until.check));
            let was_sent = !receipt.request_ids.is_empty();
            if let Some(until) = poll {
                self.pause(until.every).await;
            } else if was_sent && options.escalate.get(rung).is_some_and(|next| holds(&next.when)) {
                (rung, polls) = (rung + 1, 0);
            }
            if self.is_stopping() || poll.is_none() && polls > 0 {
                self.host.listener.hear(Event::CaseFinished { receipt: &receipt, gate });
                return Ok(());
            }
        }
    }

    fn leave_unsent(&self, id: CaseId, refusal: Refusal) -> Result<()> {
        let mut receipt = unrendered(&self.protocol.cases[id].spec.call);
        refuse(&mut receipt, refusal);
        let (receipt, gate) = self.record(id, 1, receipt)?;
        self.host.listener.hear(Event::CaseFinished { receipt: &receipt, gate });
        Ok(())
    }

    /// Numbers, redacts, writes and scores a receipt.
    fn record(&self, id: CaseId, attempt: u64, mut receipt: Receipt) -> Result<(Redacted<Receipt>, Option<Status>)> {
        (receipt.case, receipt.seq, receipt.attempt) =
            (self.protocol.cases[id].name.clone(), self.scorer.borrow().receipt_count() + 1, attempt);
        (receipt.transport, receipt.mcp_result_is_error) =
            (receipt.action.transport().to_owned(), receipt.outcome.is_error());
        if receipt.started_at.is_empty() {
            receipt.started_at = now();
        }
        self.real.borrow_mut().cases.add(&receipt);
        if let Some(warning) = self.output_schemas.borrow_mut().check(self.server.tools(), &receipt) {
            self.journal.warn(warning);
        }
        let path = receipt.path();
        let receipt = self.plan.redactor.at(&path).record(receipt);
        self.journal.check(&self.writer.borrow())?;
        self.save_if_changed()?;
        self.writer.borrow_mut().write_receipt(&path, &receipt)?;
        let gate = self.scorer.borrow_mut().add(&receipt);
        Ok((receipt, gate))
    }

    /// Keeps `run.json` ahead of the receipts that depend on it.
    pub fn save_if_changed(&self) -> Result<()> {
        let now = (self.server.generation(), self.plan.redactor.distinct_values());
        if self.saved.replace(now) == now { Ok(()) } else { self.journal.save(&mut self.writer.borrow_mut()) }
    }
}
