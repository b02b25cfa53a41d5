//! Evidence as HTML, JUnit, Markdown and attestations, and the differences between two runs.

mod attest;
mod describe;
mod diff;
mod html;
#[doc(hidden)]
pub mod inert;
mod junit;
mod markdown;

pub use attest::{in_toto, in_toto_by, sha256sums};
pub use describe::{describe_server, duration, reasons};
pub use diff::{Difference, RunDiff, diff};
pub use html::html;
pub use junit::Junit;
pub use markdown::markdown;
