//! From the text of a protocol to a validated [`Protocol`], or to every mistake in it.

mod diagnostics;
mod keys;
mod load;
mod model;
mod schema;
mod selection;
pub mod settings;

pub use diagnostics::{Diagnostic, Refusal};
pub use load::{Loaded, load_file, load_stored, load_stored_as_of_today};
pub use model::*;
pub use schema::json_schema;
pub use selection::Selection;
