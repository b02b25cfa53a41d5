//! Where one call stands.

use std::time::Duration;

use campaign_evidence::events::RenderedCall;
use campaign_evidence::{Action, Approval};
use campaign_protocol::{Requires, ServerId};
use campaign_schema::Unusable;

use crate::context::Context;
use crate::place::Place;
use crate::receipt::{self, Cutoff, Draft};
use crate::secrets::WithSecrets;
use crate::session::Ticket;
use crate::templates::render::Rendering;

/// What a call is waiting for.
#[derive(Default)]
pub enum Waiting {
    #[default]
    Rendering,
    Server,
    /// To hear which variables and programs are missing. With what the catalog lacks.
    RequirementCheck(Vec<String>),
    /// Its turn with the operator, who is asked about another call.
    Operator,
    Approval {
        scope: String,
    },
    Reply {
        ticket: Ticket,
        method: WithSecrets<String>,
        generation: u64,
    },
    LocalStart,
    LocalEnd {
        began: Duration,
    },
}

/// What has been settled about a call. If it has to wait, none of it is done again.
#[derive(Default)]
pub struct Checked {
    pub rendered: Option<WithSecrets<RenderedCall>>,
    /// Whether `rendered` came from the course, and not from an event.
    pub was_rendered_here: bool,
    pub has_current_tools: bool,
    pub wants_task: bool,
    pub call_flaw: Option<String>,
    /// Why its arguments could not be checked.
    pub unusable_schema: Option<Unusable>,
    pub meets_requirements: bool,
    pub approval: Option<Approval>,
    /// The ids of a first try, which the server refused for its headers.
    pub refused_ids: Vec<u64>,
}

/// What a node wants called.
pub enum Wanted<'p> {
    /// The call of its case.
    Written(Rendering<'p>),
    /// A tool that a model has chosen.
    Chosen(ServerId, RenderedCall),
}

pub struct OpenCall<'p> {
    pub place: Place<'p>,
    /// `None` if a model has chosen it.
    pub rendering: Option<Rendering<'p>>,
    pub action: Action,
    pub server: ServerId,
    pub waiting: Waiting,
    pub checked: Checked,
    /// Why it has been told to end.
    pub stopped_by: Option<Cutoff>,
    /// Why and when the runner stopped waiting for a local action.
    pub aborted: Option<(Cutoff, Duration)>,
}

impl<'p> OpenCall<'p> {
    pub fn new(place: Place<'p>, wanted: Wanted<'p>, stopped_by: Option<Cutoff>) -> Self {
        let (rendering, action, server, rendered) = match wanted {
            Wanted::Written(rendering) => (Some(rendering), rendering.call.action, place.def().server, None),
            Wanted::Chosen(server, call) => (None, Action::Tool, server, Some(call.into())),
        };
        let checked = Checked { rendered, ..Checked::default() };
        OpenCall { place, rendering, action, server, waiting: Waiting::Rendering, checked, stopped_by, aborted: None }
    }

    /// Whether it may break the catalog: on purpose, or as a model's mistake, which the server is left to answer.
    pub fn may_be_flawed(&self) -> bool {
        self.place.def().is_invalid || self.rendering.is_none()
    }

    /// Nobody has written `task` for a call that a model, the generator or `call` makes, so there the tool decides.
    pub fn wants_task(&self, run: &Context<'_>) -> bool {
        let def = self.place.def();
        let is_unwritten = self.rendering.is_none() || def.generate.is_some() || run.protocol.typed_by_schema.is_some();
        let tool = self.checked.rendered.as_ref().and_then(|call| call.redacted.target.0.as_str());
        let needs_task = || tool.is_some_and(|tool| run.servers[self.server].tools.runs_only_as_task(tool));
        self.action == Action::Tool && (def.is_task || is_unwritten && needs_task())
    }

    /// The case's own, and that of the current rung.
    pub fn requirements(&self) -> Vec<&'p Requires> {
        let def = self.place.def();
        let own = def.requires.iter().filter(|_| !self.place.is_past_requirements);
        let rung = self.place.rung.checked_sub(1).and_then(|rung| def.escalate.get(rung));
        own.chain(rung.and_then(|rung| rung.requires.as_ref())).collect()
    }

    pub fn timeout(&self) -> Duration {
        self.checked.rendered.as_ref().map(|call| call.redacted.timeout).unwrap_or_default()
    }

    /// A receipt with what would have been asked.
    pub fn take_draft(&mut self) -> Draft {
        match self.checked.rendered.take() {
            Some(rendered) => receipt::of_rendered(self.action, rendered),
            None => receipt::of_unrendered(self.place.def()),
        }
    }
}
