//! One server process's side of a run: lines in, finished exchanges out.

mod call;
mod client;
mod exchange;
mod incoming;
mod outgoing;
mod routing;
mod script;
mod state;
mod task;

pub use call::{HEADER_MISMATCH, MISSING_CAPABILITY, UNSUPPORTED_VERSION, flaw_of, offers, refusal_of_capabilities};
pub use client::{CAPABILITIES_KEY, Client, MODERN, SUBSCRIPTION_KEY, VERSION_KEY};
pub use exchange::{Exchange, ExchangeEnd, Request, TaskUse, Ticket, describe_exit, describe_failure};
pub use incoming::{Importance, Incoming};
pub use outgoing::LineMatch;
pub use routing::{Carrier, Headers, Routing, VERSION_HEADER, mirrored_arguments, mirrors, standard_headers};
pub use script::{Answer, ELICITATION, MAX_UNSCRIPTED_KEPT, SAMPLING, Script, refusal};
pub use state::{Session, SessionReport};
pub use task::{CANCEL_TASK, declares_tasks, task_in};
