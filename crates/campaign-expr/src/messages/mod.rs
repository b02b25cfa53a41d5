//! Why an expression is false or has failed, in terms of the actual values.

pub mod advice;
pub mod explain;
pub mod falsehood;
