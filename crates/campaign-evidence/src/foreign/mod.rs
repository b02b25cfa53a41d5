//! All that is known of other tools' formats: manifests and pointers of any shape, and the run folders that the Python
//! scripts of Bojie Li's ai-agent-book write. The rest of the code asks here.

pub mod book;
mod manifest;
mod paths;
mod pointer;

pub use manifest::{Claim, Claims, lists_everything, meant_by_link, never_lists};
pub use paths::ends_of;
pub use pointer::{is_pointer, run_named_by, shares_our_keys};
