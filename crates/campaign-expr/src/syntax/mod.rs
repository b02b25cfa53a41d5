//! From the text of an expression to a checked tree, and what that tree reads.

pub mod compile;
pub mod doubts;
pub mod lint;
pub mod names;
pub mod parse;
pub mod path;
pub mod rewrite;
pub mod shape;
pub mod uses;
