//! Audits a run folder offline. It starts nothing, writes nothing, and reads nothing outside what it is given.
//!
//! ```
//! use campaign_verify::{Conclusion, State, Trust, audit, discover};
//!
//! let runs = discover("../../validation/reference/experiment_chain".as_ref())?;
//! assert_eq!(runs.len(), 2);
//! for run in &runs {
//!     assert_eq!(audit(run, &Trust::default(), None).conclusion, Conclusion::Intact);
//! }
//!
//! // An intact run is consistent. Only a signature, or a hash from elsewhere, says that it is the original.
//! let pinned = Trust { manifest_sha256: Some("0".repeat(64)), ..Trust::default() };
//! assert_eq!(audit(&runs[0], &pinned, None).signature.state, State::Broken);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod agreement;
mod audit;
mod chain;
mod closing;
mod compare;
mod derived_files;
mod discover;
mod enclosing;
mod ending;
mod files;
mod format_1;
mod held_to;
mod inputs;
mod lean_manifest;
mod listing;
mod origin;
mod other_calls;
mod recording;
mod replayed;
mod report;
mod rescore;
mod resumed;
mod rounds;
mod signs;
mod stored_verdict;
mod summary;
mod trials;

pub use audit::{audit, audit_in_full, audit_with_inputs};
pub use chain::{Chain, check_chains};
pub use discover::{Target, discover};
#[doc(hidden)]
pub use discover::{run_around, zips_in};
#[doc(hidden)]
pub use ending::{ending_of, was_unable};
#[doc(hidden)]
pub use held_to::check_protocol;
pub use listing::{Listed, Listing};
pub use origin::Trust;
pub use other_calls::other_calls;
pub use report::{Audit, Check, Conclusion, FileStates, FullAudit, State};
#[doc(hidden)]
pub use rescore::{rescore, summary_of_round};
