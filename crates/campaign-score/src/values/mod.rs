//! Plain values: what expressions see of a receipt, and what a case comes to.

mod bindings;
mod case_store;
mod circumstances;
pub mod lints;
mod series;
mod timings;
mod verdict;
mod view;

pub use bindings::Bindings;
pub use case_store::CaseStore;
pub use circumstances::{error_text, stderr_of};
pub use series::Series;
pub use verdict::{Standing, Tally, Verdict, met, pass_rate, unmet};
pub use view::{field, view, view_of_calls, view_of_steps};
