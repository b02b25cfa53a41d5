//! Snapshots of a tool environment: data that describes tools, and never anything to run.

mod detail;
mod diff;
mod file;
mod full;
mod harness;
mod invalid;
mod nodes;
mod schema_diff;
mod snapshot;
mod subset;

pub use detail::Detail;
pub use diff::{Change, ChangeKind, diff};
pub use full::FullSnapshot;
pub use invalid::Invalid;
pub use snapshot::{Items, Snapshot};
