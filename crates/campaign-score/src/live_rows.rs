//! Cases whose rows come from an earlier reply. One row is current at a time, and each gets a gate.

use std::borrow::Cow;

use campaign_evidence::{ClauseDetail, GateDetail, Status, Summary};
use campaign_json::type_name;
use campaign_protocol::CaseId;
use serde_json::Value;

use crate::scorer::{LiveRows, Scorer};

const MAX_ROWS: usize = 100_000;

impl<'p> Scorer<'p> {
    /// Works out the rows, unless that has been done, and gives their number. The error says why there are none.
    pub fn open_rows(&mut self, case: CaseId) -> Result<usize, String> {
        if let Some(rows) = self.live_rows.get(&case) {
            return Ok(rows.items.len());
        }
        let template = self.protocol.more_options(case).live_rows.as_ref().ok_or("it has no `for_each`")?;
        let rendered = template.render(&self.scope(None, None));
        let items = match rendered.map_err(|error| format!("its `for_each` failed: {error}"))? {
            Value::Array(items) if items.is_empty() => {
                return Err("its `for_each` gave an empty list, so nothing was checked".into());
            }
            Value::Array(items) if items.len() > MAX_ROWS => {
                return Err("its `for_each` gave more rows than the limit of 100,000".into());
            }
            Value::Array(items) => items,
            other => return Err(format!("its `for_each` gave {}, not a list", type_name(&other))),
        };
        let count = items.len();
        self.live_rows.insert(case, LiveRows { items, current: 0, gates: Default::default() });
        Ok(count)
    }

    pub fn turn_to_row(&mut self, case: CaseId, row: usize) {
        if let Some(rows) = self.live_rows.get_mut(&case).filter(|rows| rows.current != row) {
            rows.current = row;
            self.call_flaws.remove(&case);
        }
    }

    pub fn current_row(&self, case: CaseId) -> Option<usize> {
        self.live_rows.get(&case).map(|rows| rows.current)
    }

    /// What the case's next receipt is called.
    pub fn name_of(&self, case: CaseId) -> Cow<'p, str> {
        let name = &self.protocol.cases[case].name;
        self.current_row(case).map_or(name.into(), |row| format!("{name}_{}", row + 1).into())
    }
}

impl LiveRows {
    /// Adds the gates of the rows, and says whether there was any.
    pub(crate) fn report(&self, name: &str, summary: &mut Summary) -> bool {
        for (row, gate) in &self.gates {
            match gate {
                Some(gate) => drop(summary.gate_details.insert(format!("case:{name}_{}", row + 1), gate.clone())),
                None => summary.skipped.push(format!("{name}_{}", row + 1)),
            }
        }
        let missing = (0..self.items.len()).filter(|row| !self.gates.contains_key(row)).count();
        if missing > 0 {
            let why = Some(format!("{missing} of {} rows have no receipt", self.items.len()));
            let clauses = vec![ClauseDetail { check: "every row is run".to_owned(), why, ..ClauseDetail::default() }];
            summary
                .gate_details
                .insert(format!("case:{name}"), GateDetail { status: Status::Failed, description: None, clauses });
        }
        missing > 0 || self.gates.values().any(Option::is_some)
    }
}
