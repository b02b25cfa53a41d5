//! From the text of a protocol to a validated [`Protocol`], or to every mistake in it.

mod diagnostics;
mod golden;
mod ignored;
mod inputs;
mod keys;
mod load;
mod model;
mod reach;
mod repeat;
mod schema;
mod selection;
pub mod settings;
mod table;
#[doc(hidden)]
pub mod urls;

pub use diagnostics::{Diagnostic, Refusal};
pub use golden::{Golden, GoldenFile};
pub use ignored::{BadPath, IgnoredPaths};
#[doc(hidden)]
pub use inputs::{GlobError, InputGlob};
pub use load::{
    Loaded, bases_of, load_file, load_for_scoring, load_stored, load_stored_as, load_stored_as_of_today, load_text,
};
pub use model::*;
pub use repeat::{Repeat, RepeatError, TrialPlan};
pub use schema::json_schema;
pub use selection::Selection;
