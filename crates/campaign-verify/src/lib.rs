//! Audits a run folder offline. It starts nothing, writes nothing, and reads nothing outside the folder.

mod agreement;
mod audit;
mod discover;
mod files;
mod listing;
mod origin;
mod receipts;
mod report;
mod transcript;
mod verdict;

pub use audit::audit;
pub use discover::{Target, discover};
pub use listing::{Listed, Listing};
pub use origin::Trust;
pub use report::{Audit, Check, Conclusion, State};
