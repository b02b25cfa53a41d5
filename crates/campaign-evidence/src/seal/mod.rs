//! The end of a run: the search for credentials and for tampering, the manifest, and its signature.

pub mod manifest_and_pointer;
pub mod quarantine;
pub mod signature;
pub mod signers;
pub mod sweep;
pub mod tampering;
pub mod tidy;
