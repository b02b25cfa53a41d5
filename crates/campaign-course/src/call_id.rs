//! Tells the calls of a repeated case apart.

use campaign_protocol::{CaseId, Protocol};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Turn {
    /// The case itself, which has one attempt under way at a time.
    #[default]
    Sole,
    WarmUp(u64),
    Trial(u64),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CallId {
    pub case: CaseId,
    pub turn: Turn,
}

impl CallId {
    /// It sorts before every other call of its case.
    pub fn sole(case: CaseId) -> CallId {
        CallId { case, turn: Turn::Sole }
    }

    /// The value of `trial`. It is 0 in a warm-up, which so does no counted trial's work ahead.
    pub fn trial(self) -> Option<u64> {
        match self.turn {
            Turn::Sole => None,
            Turn::WarmUp(_) => Some(0),
            Turn::Trial(trial) => Some(trial),
        }
    }

    /// What events call it: `NAME`, `NAME#w1` or `NAME#1`.
    pub fn name(self, protocol: &Protocol) -> String {
        let case = &protocol.cases[self.case].name;
        match self.turn {
            Turn::Sole => case.clone(),
            Turn::WarmUp(number) => format!("{case}#w{number}"),
            Turn::Trial(number) => format!("{case}#{number}"),
        }
    }

    pub fn named(name: &str, protocol: &Protocol) -> Option<CallId> {
        let Some((case, turn)) = name.split_once('#') else { return protocol.case_id(name).map(CallId::sole) };
        let turn = match turn.strip_prefix('w') {
            Some(number) => Turn::WarmUp(number.parse().ok()?),
            None => Turn::Trial(turn.parse().ok()?),
        };
        Some(CallId { case: protocol.case_id(case)?, turn })
    }
}
