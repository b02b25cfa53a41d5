//! One server process's side of a run: lines in, finished exchanges out.

mod call;
mod client;
mod exchange;
mod incoming;
mod outgoing;
mod routing;
mod script;
mod state;

pub use call::{MISSING_CAPABILITY, UNSUPPORTED_VERSION, flaw_of, offers, refusal_of_capabilities};
pub use client::{Client, MODERN, VERSION_KEY};
pub use exchange::{Exchange, ExchangeEnd, Request, Ticket, describe_exit, describe_failure};
pub use incoming::{Importance, Incoming};
pub use outgoing::LineMatch;
pub use routing::{Carrier, Headers, Routing, VERSION_HEADER, mirrored_arguments, mirrors};
pub use script::{Answer, ELICITATION, MAX_UNSCRIPTED_KEPT, SAMPLING, Script, refusal};
pub use state::{Session, SessionReport};
