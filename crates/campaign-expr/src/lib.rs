//! CEL expressions and `${{ }}` templates over JSON.
//!
//! The `cel` crate parses and evaluates. This crate adds what a verdict needs: a budget, a fixed order for maps,
//! knowledge of what each expression reads, and messages that show actual values.

mod evaluation;
mod expression;
mod functions;
mod messages;
mod rules;
mod scope;
mod syntax;
mod template;

#[doc(hidden)]
pub use evaluation::table::{Table, Tables};
pub use expression::Expression;
#[doc(hidden)]
pub use functions::regexes::{WordBoundary, with_ascii_classes};
#[doc(hidden)]
pub use functions::{counts, sample};
pub use rules::Rules;
pub use scope::{EvalError, Scope};
pub use syntax::compile::Compiler;
pub use syntax::lint::{Mistake, find_word};
#[doc(hidden)]
pub use syntax::rewrite::LISTED_FILES;
pub use syntax::shape::Shape;
#[doc(hidden)]
pub use syntax::uses::{ANY_MEMBER, Use};
pub use template::{Piece, Template, as_literal, split_template};

/// Recorded in `run.json`. It must follow the version that `Cargo.toml` pins.
pub const EVALUATOR_VERSION: &str = "0.15.1";
