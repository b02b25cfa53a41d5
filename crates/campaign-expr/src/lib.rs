//! CEL expressions and `${{ }}` templates over JSON.
//!
//! The `cel` crate parses and evaluates. This crate adds what a verdict needs: a budget, a fixed order for maps,
//! knowledge of what each expression reads, and messages that show actual values.

mod advice;
mod arithmetic;
mod budget;
mod compile;
mod convert;
mod evaluate;
mod explain;
mod expression;
mod falsehood;
mod functions;
mod hoist;
mod json;
mod lint;
mod lists;
mod lookups;
mod matching;
mod names;
mod numbers;
mod operands;
mod parse;
mod path;
mod regexes;
mod rewrite;
mod rules;
#[doc(hidden)]
pub mod sample;
mod scope;
mod shape;
mod shortcut;
mod statistics;
mod student;
mod table;
mod template;
mod uses;
mod variables;

pub use compile::Compiler;
pub use expression::Expression;
pub use lint::{Mistake, find_word};
#[doc(hidden)]
pub use regexes::{WordBoundary, with_ascii_classes};
#[doc(hidden)]
pub use rewrite::LISTED_FILES;
pub use rules::Rules;
pub use scope::{EvalError, Scope};
pub use shape::Shape;
#[doc(hidden)]
pub use table::{Table, Tables};
pub use template::{Piece, Template, as_literal, split_template};
#[doc(hidden)]
pub use uses::{ANY_MEMBER, Use};

/// Recorded in `run.json`. It must follow the version that `Cargo.toml` pins.
pub const EVALUATOR_VERSION: &str = "0.15.1";
