//! Finds credentials and replaces them with `[REDACTED:RULE:N]`.
//!
//! A [`Redactor`] serves one run. Code that writes evidence takes a [`Redacted`] value, which only a redactor can make.

mod escapes;
mod finder;
mod marker;
mod redactor;
mod rewrite;
mod rules;
mod stream;

pub use finder::{Finder, Match, Secrets, is_secret_name};
pub use marker::{DECLARED, PATTERN, has_finding_marker, has_marker, same_but_for_redaction};
pub use redactor::{Finding, Ledger, Pass, Redact, Redacted, Redactor};
pub use rules::{built_in_patterns, looks_generated};
pub use stream::Pieces;

/// A declared value shorter than this cannot be told from other text.
pub const MIN_DECLARED_CHARS: usize = 6;
