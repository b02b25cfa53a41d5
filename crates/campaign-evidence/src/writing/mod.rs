//! Puts files in place, whole or not at all.

pub mod adopt;
pub mod courier;
pub mod documents;
pub mod replace;
pub mod writer;
