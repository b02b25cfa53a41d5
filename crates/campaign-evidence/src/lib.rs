//! The run folder: its records, how it is written and sealed, and how it is read back.

pub mod archive;
mod clock;
mod error;
#[doc(hidden)]
pub mod foreign;
mod hash;
pub mod layout;
mod logs;
mod parallel;
mod records;
mod seal;
mod stored;
mod writing;

pub use clock::now;
#[doc(hidden)]
pub use clock::{Epoch, seconds, whole_microseconds};
pub use error::{Error, IoContext, Result};
pub use hash::{Entry, Hasher, is_sha256, list_entries, sha256_hex, sha256_of_reader, tree_digest};
pub use layout::FORMAT_VERSION;
#[doc(hidden)]
pub use logs::event_log;
#[doc(hidden)]
pub use logs::round_log::RoundLog;
pub use logs::stderr_log::StderrLog;
pub use logs::transcript::{Direction, Transcript, TranscriptLine};
pub use logs::trial_reader::TrialReader;
pub use parallel::{alongside, parallel_map};
#[doc(hidden)]
pub use records::events;
#[doc(hidden)]
pub use records::features::{Feature, unknown_features};
#[doc(hidden)]
pub use records::figures;
#[doc(hidden)]
pub use records::full_receipt::Parts;
pub use records::full_receipt::{FullReceipt, ReceiptFields};
#[doc(hidden)]
pub use records::http;
pub use records::inputs::{InputFile, Repository, RunInputs};
#[doc(hidden)]
pub use records::lints::{Lint, LintName};
pub use records::manifest::{Link, Manifest, Pointer};
#[doc(hidden)]
pub use records::models;
pub use records::receipt::{Action, Approval, Outcome, Receipt};
#[doc(hidden)]
pub use records::rounds;
#[doc(hidden)]
pub use records::rules::EvidenceRules;
pub use records::run_json::{ArtifactRecord, Exit, RunRecord, ServerRecord, Start, Tool};
#[doc(hidden)]
pub use records::run_json::{FullRecord, NamedServer};
pub use records::summary::{ArtifactFacts, Catalog, ClauseDetail, GateDetail, Status, Summary, Verdict};
pub use seal::manifest_and_pointer::PointerUpdate;
pub use seal::signature::{Signature, SigningKey};
pub use seal::signers::AllowedSigners;
pub use seal::sweep::Distrust;
#[doc(hidden)]
pub use seal::sweep::{SweepLimits, Swept};
pub use stored::StoredRun;
pub use writing::courier::Courier;
pub use writing::documents::{is_written_as, sha256_as_written};
pub use writing::replace::{folder_of, replace_file};
pub use writing::writer::RunWriter;
