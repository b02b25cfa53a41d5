//! From the text of a protocol to a validated [`Protocol`], or to every mistake in it.
//!
//! [`load_file`] reads a protocol that someone wrote, and [`load_text`] one that a program made:
//!
//! ```
//! let text = r#"{
//!   "experiment": "greeting",
//!   "server": {"command": "my-server"},
//!   "cases": [{"name": "greet", "tool": "echo", "for_each": ["Ada", "Alan"], "expect": "text == item"}]
//! }"#;
//! let loaded = campaign_protocol::load_text("greeting.json", text, ".".as_ref())?;
//! let names: Vec<&str> = loaded.protocol.cases.iter().map(|case| case.name.as_str()).collect();
//! assert_eq!(names, ["greet_1", "greet_2"]);
//!
//! // A mistake is found before anything runs.
//! let misspelt = text.replace("expect", "expcet");
//! let refusal = campaign_protocol::load_text("greeting.json", &misspelt, ".".as_ref()).err().unwrap();
//! assert!(refusal.to_string().contains("unknown key `expcet`"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[doc(hidden)]
pub mod agents;
#[doc(hidden)]
pub mod cases;
#[doc(hidden)]
pub mod command_line;
mod compat;
mod copies;
mod diagnostics;
mod golden;
mod ignored;
mod inputs;
mod keys;
mod limits;
mod lint_levels;
#[doc(hidden)]
pub mod load;
mod model;
#[doc(hidden)]
pub mod oauth;
mod reach;
mod repeat;
mod row_files;
mod schema;
mod selection;
pub mod settings;
mod table;
#[doc(hidden)]
pub mod urls;

pub use cases::{AnswerRule, Call, CaseId, Requires, Rung, ServerId, Until};
pub use compat::*;
#[doc(hidden)]
pub use copies::{Copy, CopyKind};
pub use diagnostics::{Diagnostic, Refusal};
#[doc(hidden)]
pub use golden::GoldenCheck;
pub use golden::{Golden, GoldenFile};
pub use ignored::{BadPath, IgnoredPaths};
#[doc(hidden)]
pub use inputs::{GlobError, InputGlob};
#[doc(hidden)]
pub use limits::{MAX_RECEIPTS_IN_FLOW, PlanProblem};
#[doc(hidden)]
pub use lint_levels::LintLevels;
pub use load::{Loaded, bases_of, load_stored_as, load_stored_as_of_today};
pub use model::*;
#[doc(hidden)]
pub use repeat::{Generate, RowPlan, RowSettings};
pub use repeat::{Repeat, RepeatError, TrialPlan};
pub use schema::json_schema;
pub use selection::Selection;
