//! The released types and functions that `campaign` itself no longer builds on.

mod cases;
mod convert;
mod loading;

pub use cases::{Case, CaseOptions, CaseSpec, MoreOptions, Step};
pub use loading::{load_file, load_for_scoring, load_stored, load_text};
