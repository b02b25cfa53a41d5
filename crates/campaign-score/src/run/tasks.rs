//! What the summary says of rows and agents: how their tasks went, and what their models used.

use campaign_evidence::figures::{RowFigures, TaskFigures};
use campaign_evidence::models::{ReplayedFrom, Spent};
use campaign_evidence::rounds::RoundId;
use campaign_evidence::{Outcome, Summary};
use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use crate::board::{Scoreboard, Slot};
use crate::values::pass_rate;

#[derive(Default)]
pub struct TaskSummary {
    tasks: IndexMap<String, TaskFigures>,
    models: IndexMap<String, Spent>,
    replayed_from: Option<ReplayedFrom>,
}

impl TaskSummary {
    /// The tasks of each arm are counted over all its rounds.
    pub fn of_rounds<'a>(rounds: impl Iterator<Item = &'a (RoundId, Summary)>) -> TaskSummary {
        let mut all = TaskSummary::default();
        for (id, summary) in rounds {
            for (case, tasks) in summary.task_figures() {
                all.add_tasks(format!("{}: {case}", id.arm), tasks);
            }
            for (model, spent) in summary.spent_by_model() {
                let total = all.models.entry(model).or_default();
                *total = total.plus(spent);
            }
            all.replayed_from = all.replayed_from.or(summary.replayed_from());
        }
        all
    }

    fn add_tasks(&mut self, name: String, more: TaskFigures) {
        let tasks = self.tasks.entry(name).or_default();
        tasks.met += more.met;
        tasks.missed += more.missed;
        tasks.unmeasured += more.unmeasured;
        tasks.pass_rate = pass_rate(tasks.met, tasks.met + tasks.missed);
    }

    pub fn add_to(self, extra: &mut Map<String, Value>) {
        extra.insert(Summary::TASKS.to_owned(), json!(self.tasks));
        extra.extend((!self.models.is_empty()).then(|| (Summary::MODELS.to_owned(), json!(self.models))));
        extra.extend(self.replayed_from.map(|source| (Summary::REPLAYED_FROM.to_owned(), json!(source))));
    }
}

impl Scoreboard<'_> {
    /// `None` unless the protocol has tasks.
    pub(super) fn task_summary(&self) -> Option<TaskSummary> {
        let protocol = Some(self.protocol).filter(|protocol| protocol.has_tasks())?;
        let mut figures = TaskSummary {
            tasks: IndexMap::new(),
            models: protocol.models.keys().cloned().zip(self.spent.iter().copied()).collect(),
            replayed_from: self.replayed_from.clone(),
        };
        let cases = protocol.case_ids().filter(|id| self.selection.has(*id) && protocol.case(*id).def.is_of_tasks());
        for slot in cases.flat_map(|id| self.slots_of(id)).filter(|slot| self.outcome(*slot) != Some(Outcome::Skipped))
        {
            let case = protocol.case(slot.case);
            let name = case.def.for_each.as_ref().map_or(&case.name, |rows| &rows.name);
            figures.add_tasks(name.clone(), self.tasks_of(slot));
        }
        Some(figures)
    }

    /// By case. A skipped row is left out.
    pub(super) fn row_figures(&self) -> IndexMap<&str, Vec<RowFigures>> {
        let mut all = IndexMap::<_, Vec<_>>::new();
        for id in self.protocol.case_ids().filter(|id| self.selection.has(*id)) {
            let Some(for_each) = &self.protocol.case(id).def.for_each else { continue };
            let row_of = |slot: Slot| {
                let TaskFigures { met, missed, unmeasured, .. } = self.tasks_of(slot);
                RowFigures {
                    name: self.name_of(slot).into_owned(),
                    item_sha256: self.result(slot).and_then(|result| result.item_sha256.as_deref()).map(str::to_owned),
                    met,
                    count: met + missed + unmeasured,
                    measured: met + missed,
                    receipt: self.receipt_path(slot),
                }
            };
            all.entry(for_each.name.as_str())
                .or_default()
                .extend(self.slots_of(id).filter(|slot| self.outcome(*slot) != Some(Outcome::Skipped)).map(row_of));
        }
        all
    }

    fn tasks_of(&self, slot: Slot) -> TaskFigures {
        let repeat = self.protocol.case(slot.case).def.repeat.as_ref();
        let planned = repeat.and_then(|repeat| repeat.plan(&self.params).ok()).map_or(1, |plan| plan.count);
        let tally = self
            .result(slot)
            .and_then(|result| result.verdict.as_ref())
            .map(|verdict| verdict.tally)
            .unwrap_or_default();
        let measured = match repeat {
            Some(_) => self.series.get(&slot).map_or(0, |series| series.measured().min(series.sent())),
            None => self.was_measured(slot).into(),
        };
        let (missed, unmeasured) = (measured.saturating_sub(tally.met), planned.saturating_sub(measured));
        TaskFigures { met: tally.met.min(measured), missed, unmeasured, pass_rate: None }
    }
}
