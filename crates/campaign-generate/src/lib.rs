//! Arguments for a tool, from its `inputSchema`: valid ones with the edges first, invalid ones, and smaller ones.
//!
//! What it gives goes into a run's record, so it is free to change. It tests correctness, and holds no attack strings.
//!
//! This crate is shared by the other crates of `campaign`, and is not meant for other programs. Any version may change
//! it.

#![doc(hidden)]

mod edges;
mod generator;
mod invalid;
mod names;
mod numbers;
mod patterns;
mod pool;
mod random;
mod shrink;
mod slots;
mod strings;
#[cfg(test)]
mod tests;

pub use generator::{Generator, NoArguments, Request, example};
pub use names::{is_id_name, says_it_creates, says_it_destroys, says_it_lists};
pub use pool::{Origin, Pool};
pub use slots::{Slot, slots};
pub use strings::EXAMPLE_FILE;
