//! How runs of each evidence format behave. A stored run is replayed and scored by the rules that it was made under.

use crate::layout::FORMAT_VERSION;

/// Every difference between the evidence formats since the second is one method here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EvidenceRules {
    pub format: u64,
}

impl Default for EvidenceRules {
    fn default() -> Self {
        EvidenceRules { format: FORMAT_VERSION }
    }
}

impl EvidenceRules {
    pub fn lists_features(self) -> bool {
        self.format >= 3
    }

    /// Rows from a reply are worked out once, from the real values. Events and receipts say which row they are of.
    pub fn records_rows(self) -> bool {
        self.format >= 3
    }

    /// A `known_failure` does not excuse a mistake in the protocol.
    pub fn known_failure_needs_a_sound_call(self) -> bool {
        self.format >= 3
    }

    /// A recording holds a result to the same rules as a run does.
    pub fn recording_checks_results(self) -> bool {
        self.format >= 3
    }

    /// Under `--only`, a case that computes the name of another gets all the cases before it.
    pub fn selects_for_computed_names(self) -> bool {
        self.format >= 3
    }
}
