//! Evidence as HTML, JUnit, Markdown, CSV and attestations, and the differences between two runs.

mod attest;
mod charts;
mod contrasts;
#[doc(hidden)]
pub mod conversation;
mod csv;
mod describe;
mod diff;
mod html;
#[doc(hidden)]
pub mod inert;
mod junit;
mod markdown;
mod quantity;
mod tables;
mod tasks;

pub use self::csv::{csv, csv_by_trial};
pub use attest::{in_toto, in_toto_by, sha256sums};
pub use describe::{describe_server, duration, reasons};
#[doc(hidden)]
pub use describe::{describe_step_notes, describe_step_verdict};
pub use diff::{Cause, Comparison, Difference, RunDiff, compare, compare_within, diff};
pub use html::html;
pub use junit::Junit;
pub use markdown::markdown;
pub use tables::{Table, tables};
