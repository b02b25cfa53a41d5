//! What a node hears, and what it can ask for.

use std::sync::Arc;
use std::time::Duration;

use campaign_evidence::FullReceipt;
use campaign_evidence::models::ModelEnding;
use campaign_protocol::cases::{Block, Entry};
use campaign_protocol::{CaseId, ServerId};
use campaign_score::{Bindings, Verdict};
use serde_json::Value;

use crate::calls::{Called, Wanted};
use crate::context::Context;
use crate::order::Order;
use crate::place::Place;
use crate::receipt::Cutoff;
use crate::secrets::WithSecrets;

pub trait Node<'p> {
    /// `stopped_by` is present once the node has been told to stop. It must then start nothing but its cleanup.
    fn resume(&mut self, input: Input, stopped_by: Option<Cutoff>, run: &mut Context<'p>) -> Next<'p>;
}

pub enum Input {
    /// Always the first.
    Begin,
    /// There is no news, but the node may have more to do: it has started a child, or has been told to stop.
    Continue,
    /// The turn that it asked for has come.
    Turn,
    TimeIsUp,
    /// The background child with this key is on its way.
    ChildSent(u64),
    ChildDone(u64, Report),
    Called(Box<Called>),
    Answer(Answer),
}

/// What the driver says to [`Next::Ask`].
pub enum Answer {
    Rows(WithSecrets<Value>),
    Drawn(WithSecrets<Value>),
    Prompts(Value),
    Reply(ModelEnding),
    Unusable(String),
}

pub enum Next<'p> {
    Start(Box<Child<'p>>),
    /// Hands a call to `Calls`.
    Call(Box<(Place<'p>, Wanted<'p>)>),
    /// The answer names `path`. It can have rows only if `may_have_rows`.
    Ask {
        path: String,
        order: Box<Order<'p>>,
        may_have_rows: bool,
    },
    Wait,
    /// Waits as `Wait` does. The time stands until it is up, or another takes its place.
    WaitUntil(Duration),
    /// Waits for a turn, once everything more urgent has been done.
    WaitForTurn(Priority),
    /// Waits for a turn, once the server is up or down, and not on its way to either.
    WaitForServer(ServerId),
    /// Tells all below it to stop, but for cleanup.
    StopChildren(Cutoff),
    Done(Report),
}

/// The most urgent is first. Replies and calls that waited come before any of these.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    EndOfTrials,
    NextTrial,
    NextRow,
}

pub struct Child<'p> {
    pub task: Task<'p>,
    /// The parent hears of it by this.
    pub key: u64,
    pub role: Role,
}

#[derive(Clone, Copy, Default)]
pub struct Role {
    /// The parent hears when it is on its way.
    pub is_background: bool,
    /// Only a second signal or a kill stops it.
    pub is_cleanup: bool,
}

pub enum Task<'p> {
    /// A case with all its rows. `rows` are the chosen ones among the cases of `block`, and `place` is of the first.
    Cases {
        block: &'p Block,
        rows: Vec<CaseId>,
        place: Place<'p>,
    },
    /// What the case at this place has from this layer on.
    From(Layer, Place<'p>),
    /// Looks for the smallest arguments that fail as this trial did.
    Shrink(Place<'p>, Box<Ended>),
    Sleep(Duration),
    Restart(ServerId),
}

/// The keys of a case, from the outside in. Each that the case has is a node, which holds the next.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Layer {
    Case,
    Repeat,
    Draw,
    Escalate,
    Poll,
    /// A call, an agent, or the steps of a flow.
    Work,
}

/// What a node has come to.
pub enum Report {
    Nothing,
    Case(Box<Ended>),
    /// `ended` is kept only for a step. Of the `missing` rows, `unbegun` are the listed ones.
    Rows {
        ended: Vec<Ended>,
        missing: usize,
        unbegun: Vec<CaseId>,
    },
}

/// The last receipt of a case, a trial or an attempt.
#[derive(Clone)]
pub struct Ended {
    pub receipt: WithSecrets<Arc<FullReceipt>>,
    pub verdict: Arc<Verdict>,
    /// Those that it was judged with.
    pub bindings: Bindings,
    /// Of a trial with `generate`: the arguments that were not pinned.
    pub drawn: Option<WithSecrets<Value>>,
}

impl<'p> Task<'p> {
    /// `None` for an `await`, and if `chooses` takes none of the cases.
    pub fn of_entry(
        entry: &Entry,
        block: &'p Block,
        chooses: impl Fn(CaseId) -> bool,
        place_of: impl FnOnce(CaseId) -> Place<'p>,
    ) -> Option<Task<'p>> {
        match entry {
            Entry::Cases(cases) => {
                let rows: Vec<CaseId> = cases.clone().filter(|case| chooses(*case)).collect();
                Some(Task::Cases { place: place_of(*rows.first()?), block, rows })
            }
            Entry::Sleep(time) => Some(Task::Sleep(*time)),
            Entry::Restart { server, .. } => Some(Task::Restart(*server)),
            Entry::Await(_) => None,
        }
    }

    pub fn place(&self) -> Option<&Place<'p>> {
        match self {
            Task::Cases { place, .. } | Task::From(_, place) | Task::Shrink(place, _) => Some(place),
            Task::Sleep(_) | Task::Restart(_) => None,
        }
    }
}

impl<'p> Next<'p> {
    pub fn start(layer: Layer, place: Place<'p>, key: u64) -> Next<'p> {
        Next::Start(Box::new(Child { task: Task::From(layer, place), key, role: Role::default() }))
    }

    pub fn ask(path: String, order: Order<'p>) -> Next<'p> {
        Next::Ask { path, order: Box::new(order), may_have_rows: false }
    }

    pub fn done(ended: Ended) -> Next<'p> {
        Next::Done(Report::Case(Box::new(ended)))
    }
}
