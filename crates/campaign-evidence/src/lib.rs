//! The run folder: its records, how it is written and sealed, and how it is read back.

mod adopt;
pub mod archive;
mod clock;
mod courier;
mod documents;
mod error;
#[doc(hidden)]
pub mod events;
#[doc(hidden)]
pub mod figures;
#[doc(hidden)]
pub mod foreign;
mod full_receipt;
mod hash;
#[doc(hidden)]
pub mod http;
mod inputs;
pub mod layout;
mod manifest;
mod parallel;
mod quarantine;
mod receipt;
#[doc(hidden)]
pub mod record;
mod records;
mod replace;
mod round_log;
#[doc(hidden)]
pub mod rounds;
mod rows;
mod run_record;
mod sealing;
mod signature;
mod signers;
mod stderr_log;
mod stored;
mod sweep;
mod take;
mod tampering;
mod tidy;
mod transcript;
mod trial_reader;
mod trial_writer;
mod writer;

pub use clock::now;
#[doc(hidden)]
pub use clock::{Epoch, seconds, whole_microseconds};
pub use courier::Courier;
pub use documents::{is_written_as, sha256_as_written};
pub use error::{Error, IoContext, Result};
pub use full_receipt::{FullReceipt, ReceiptFields};
pub use hash::{Entry, Hasher, is_sha256, list_entries, sha256_hex, sha256_of_reader, tree_digest};
pub use inputs::{InputFile, Repository, RunInputs};
pub use layout::FORMAT_VERSION;
pub use manifest::{Link, Manifest, Pointer};
pub use parallel::{alongside, parallel_map};
pub use receipt::{Action, Approval, Outcome, Receipt};
pub use records::{ArtifactFacts, Catalog, ClauseDetail, GateDetail, Status, Summary, Verdict};
pub use replace::{folder_of, replace_file};
#[doc(hidden)]
pub use round_log::RoundLog;
pub use run_record::{ArtifactRecord, Exit, RunRecord, ServerRecord, Start, Tool};
#[doc(hidden)]
pub use run_record::{FullRecord, NamedServer};
pub use sealing::PointerUpdate;
pub use signature::{Signature, SigningKey};
pub use signers::AllowedSigners;
pub use stderr_log::StderrLog;
pub use stored::StoredRun;
pub use sweep::Distrust;
#[doc(hidden)]
pub use sweep::{SweepLimits, Swept};
pub use transcript::{Direction, Transcript, TranscriptLine};
pub use trial_reader::TrialReader;
pub use writer::RunWriter;
