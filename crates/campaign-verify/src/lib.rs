//! Audits a run folder offline. It starts nothing, writes nothing, and reads nothing outside the folder.

mod agreement;
mod audit;
mod chain;
mod compare;
mod derived_files;
mod discover;
mod files;
mod format_1;
mod format_2;
mod inputs;
mod listing;
mod origin;
mod other_calls;
mod recording;
mod report;
mod rounds;
mod signs;
mod stored_verdict;
mod summary;
mod trials;

pub use audit::{audit, audit_in_full, audit_with_inputs};
pub use chain::{Chain, check_chains};
pub use discover::{Target, discover};
pub use listing::{Listed, Listing};
pub use origin::Trust;
pub use other_calls::other_calls;
pub use report::{Audit, Check, Conclusion, FileStates, FullAudit, State};
