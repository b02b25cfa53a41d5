//! The files that a run depends on: those that `inputs` matches, and those that a server's command line names.

mod names;
mod search;
mod survey;

pub use search::{find, on_command_line};
pub use survey::InputSurvey;
