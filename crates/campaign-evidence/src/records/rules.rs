//! How runs of each evidence format behave. A stored run is replayed and scored by the rules that it was made under.

use campaign_schema::Reading;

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

    /// Receipts and the summary list lints. What counts as one is part of the format.
    pub fn has_lints(self) -> bool {
        self.format >= 3
    }

    pub fn schema_reading(self) -> Reading {
        if self.format >= 3 { Reading::Exact } else { Reading::Released }
    }

    /// Rows from a reply are worked out once, from the real values. Events and receipts say which row they are of.
    pub fn records_rows(self) -> bool {
        self.format >= 3
    }

    /// No reply is timed before its request, and rounds go by the clock of the run around them.
    pub fn has_one_clock(self) -> bool {
        self.format >= 3
    }

    /// The last event says whether a figure of the summary is redacted.
    pub fn tells_of_redacted_figures(self) -> bool {
        self.format >= 3
    }

    /// Golden files cover images and resources too, and tell a whole number from its nearest float.
    pub fn has_exact_golden_files(self) -> bool {
        self.format >= 3
    }

    /// The summary warns of checks that check nothing.
    pub fn warns_of_idle_checks(self) -> bool {
        self.format >= 3
    }

    /// A line of the client's that may be a call, and gets no receipt, fails a recording.
    pub fn recording_misses_no_call(self) -> bool {
        self.format >= 3
    }

    /// Many calls of unknown tools, and long chains of failed measures, are not each looked into anew.
    pub fn bounds_explanations(self) -> bool {
        self.format >= 3
    }

    /// The summary has the rows of each arm, the timing of met trials, and the trials that a crash took with it.
    pub fn has_figures_for_comparing(self) -> bool {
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

    /// A call follows the task that its server makes of it.
    pub fn has_tasks(self) -> bool {
        self.format >= 3
    }

    /// The calls of `on_start` have mirrored headers, and a call that is refused for its headers goes again.
    pub fn keeps_mirrored_headers_current(self) -> bool {
        self.format >= 3
    }

    /// A server at a URL that ends its session as it starts is said to have done that.
    pub fn names_a_lost_session(self) -> bool {
        self.format >= 3
    }

    /// Under `--only`, a case that computes the name of another gets all the cases before it.
    pub fn selects_for_computed_names(self) -> bool {
        self.format >= 3
    }
}
