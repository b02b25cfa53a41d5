//! The functions that expressions can call.

pub mod arithmetic;
pub mod counts;
pub mod json;
pub mod lists;
pub mod lookups;
pub mod matching;
pub mod numbers;
pub mod operands;
pub mod regexes;
pub mod registry;
pub mod sample;
pub mod statistics;
pub mod student;
