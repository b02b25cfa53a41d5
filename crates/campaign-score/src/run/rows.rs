//! The variable `rows`.

use std::mem;

use serde_json::{Value, json};

use crate::board::{Scoreboard, Slot};

impl Scoreboard<'_> {
    /// A skipped row was not measured, so it is left out.
    pub(super) fn take_rows(&mut self) -> Value {
        let mut facts = mem::take(&mut self.row_facts);
        let mut row_of = |slot: Slot| {
            let tally = self.result(slot)?.verdict.as_ref()?.tally;
            let facts = facts.remove(&slot).unwrap_or_default();
            let mut row =
                json!({"name": self.name_of(slot), "passes": tally.met, "rate": tally.met as f64 / tally.count as f64});
            row["item"] = facts.item;
            row["trials"] = facts.trials.into_values().collect();
            Some(row)
        };
        let mut rows = serde_json::Map::new();
        for case in self.protocol.rows_read_by(&self.protocol.reads) {
            let Some(for_each) = &self.protocol.case(case).def.for_each else { continue };
            let list = rows.entry(&for_each.name).or_insert_with(|| json!([]));
            list.as_array_mut().into_iter().for_each(|list| list.extend(self.slots_of(case).filter_map(&mut row_of)));
        }
        rows.into()
    }
}
