//! Where one case stands.

use std::time::Duration;

use campaign_evidence::Approval;
use campaign_evidence::events::RenderedCall;
use campaign_protocol::Requires;

use crate::call_id::CallId;
use crate::context::Context;
use crate::receipt::{self, Cutoff, Draft};
use crate::render::Rendering;
use crate::secrets::WithSecrets;
use crate::session::Ticket;

/// What a case is waiting for.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Waiting {
    /// Its templates to be rendered, or their failure to be put into words.
    #[default]
    Rendering,
    Server,
    /// To hear which variables and programs are missing. With what the catalog lacks.
    Surroundings(Vec<String>),
    /// Its turn with the operator, who is asked about another case.
    Operator,
    Approval {
        scope: String,
    },
    Reply(Ticket),
    LocalStart,
    LocalEnd {
        began: Duration,
    },
    NextPoll,
}

/// One try at a case, with what has been checked so far.
#[derive(Default)]
pub struct Attempt {
    pub id: CallId,
    /// Counted from 1, over all rungs.
    pub number: u64,
    pub rung: usize,
    /// The attempts on this rung, this one included.
    pub polls: u64,
    pub waiting: Waiting,
    pub call: Option<WithSecrets<RenderedCall>>,
    /// Whether `call` came from the course, and not from an event.
    pub was_rendered_here: bool,
    pub method: WithSecrets<String>,
    pub has_current_tools: bool,
    pub call_flaw: Option<String>,
    pub meets_requirements: bool,
    /// An earlier call of the same repeated case has met them.
    pub is_past_requirements: bool,
    pub approval: Option<Approval>,
    pub generation: u64,
    /// Why and when the runner stopped waiting for a local action.
    pub cut_off: Option<(Cutoff, Duration)>,
    /// Whether this or an earlier attempt has gone out.
    pub has_departed: bool,
}

impl Attempt {
    pub fn first(id: CallId) -> Attempt {
        Attempt { id, number: 1, polls: 1, ..Attempt::default() }
    }

    pub fn next_poll(&self) -> Attempt {
        Attempt { polls: self.polls + 1, waiting: Waiting::NextPoll, ..self.next_on(self.rung) }
    }

    pub fn next_on(&self, rung: usize) -> Attempt {
        Attempt { number: self.number + 1, rung, has_departed: true, ..Attempt::first(self.id) }
    }

    pub fn rendering<'p>(&self, run: &Context<'p>) -> Rendering<'p> {
        Rendering::of(run.protocol, self.id.case, self.rung, run.default_timeout)
    }

    /// The case's own, and that of the current rung.
    pub fn requirements<'p>(&self, run: &Context<'p>) -> Vec<&'p Requires> {
        if self.is_past_requirements {
            return Vec::new();
        }
        let options = &run.protocol.cases[self.id.case].spec.options;
        let rung = self.rung.checked_sub(1).and_then(|rung| options.escalate.get(rung));
        options.requires.iter().chain(rung.and_then(|rung| rung.requires.as_ref())).collect()
    }

    pub fn timeout(&self) -> Duration {
        self.call.as_ref().map(|call| call.redacted.timeout).unwrap_or_default()
    }

    /// A receipt with what would have been asked.
    pub fn take_draft(&mut self, run: &Context<'_>) -> Draft {
        let call = &run.protocol.cases[self.id.case].spec.call;
        match self.call.take() {
            Some(rendered) => receipt::of_rendered(call.action, rendered),
            None => receipt::of_unrendered(call),
        }
    }
}
