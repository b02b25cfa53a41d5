//! From the templates of a protocol to calls and settings.

pub mod arguments;
pub mod prompts;
pub mod render;
pub mod setup;
