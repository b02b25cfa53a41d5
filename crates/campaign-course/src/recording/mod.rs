//! A run in which another client makes the calls. Its receipts, its catalog and its protocol follow from the lines.
//!
//! All of this is part of the evidence format: a stored recording must give the same files in every later version.

mod calls;
mod cases;
mod catalog;
mod messages;
mod observer;
mod replay;

pub use calls::subject_of;
pub use messages::{Message, messages_in};
pub use observer::Observer;
pub use replay::{ReplayedRecording, replay};
