//! The manual and the code itself.

mod manual;
mod structure;
