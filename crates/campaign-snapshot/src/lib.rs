//! Snapshots of a tool environment: data that describes tools, and never anything to run.

mod detail;
mod diff;
mod file;
mod harness;
mod invalid;
mod schema_diff;
mod snapshot;

pub use detail::Detail;
pub use diff::{Change, ChangeKind, diff};
pub use invalid::Invalid;
pub use snapshot::{Items, Snapshot};
