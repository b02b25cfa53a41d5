//! Takes one call through its templates, its requirements, its approval and its sending, for whichever node asks.

mod flaws;
mod in_flight;
mod open_call;
mod prepare;
mod recent;

pub use in_flight::{Called, Calls, News};
pub use open_call::Wanted;
