//! The run folder: its records, how it is written and sealed, and how it is read back.

mod adopt;
mod error;
mod hash;
pub mod layout;
mod manifest;
mod parallel;
mod quarantine;
mod receipt;
mod records;
mod replace;
mod run_record;
mod sealing;
mod signature;
mod stderr_log;
mod stored;
mod sweep;
mod transcript;
mod writer;

pub use error::{Error, IoContext, Result};
pub use hash::{Entry, Hasher, list_entries, sha256_hex, sha256_of_reader, tree_digest};
pub use manifest::{Manifest, Pointer, Verdict};
pub use parallel::parallel_map;
pub use receipt::{Action, Approval, Outcome, Receipt};
pub use records::{ArtifactFacts, Catalog, ClauseDetail, GateDetail, Status, Summary};
pub use replace::{folder_of, replace_file};
pub use run_record::{ArtifactRecord, Exit, RunRecord, ServerRecord, Start, Tool};
pub use sealing::PointerUpdate;
pub use signature::{AllowedSigners, Signature, SigningKey};
pub use stderr_log::StderrLog;
pub use stored::StoredRun;
pub use sweep::Distrust;
pub use transcript::{Direction, Transcript, TranscriptLine};
pub use writer::RunWriter;

pub const FORMAT_VERSION: u64 = 1;

/// The current time, as the records write it.
pub fn now() -> String {
    chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Micros, false)
}
