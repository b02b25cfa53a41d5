//! Finds credentials and replaces them with `[REDACTED:RULE:N]`.
//!
//! A [`Redactor`] serves one run. Code that writes evidence takes a [`Redacted`] value, which only a redactor can make.

mod escapes;
mod finder;
mod learned;
mod ledger;
mod literal;
mod look_alikes;
mod marker;
mod redactor;
mod rewrite;
mod rules;
mod stream;
mod variables;
mod words;

pub use finder::{Finder, MIN_DECLARED_CHARS, Match, Secrets};
pub use ledger::{Finding, Ledger};
#[doc(hidden)]
pub use marker::{ANY, could_be_same, holds_marker};
pub use marker::{DECLARED, PATTERN, has_finding_marker, has_marker, same_but_for_redaction};
pub use redactor::{Pass, Redact, Redacted, Redactor};
pub use rules::built_in_patterns;
pub use stream::Pieces;
#[doc(hidden)]
pub use variables::credentials_in;
pub use variables::{is_secret_name, is_too_ordinary};
pub use words::looks_generated;
