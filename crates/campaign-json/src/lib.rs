//! Reading and showing data that comes from outside: JSON, Python literals, and files as people save them.

mod differences;
mod dumps;
mod indented;
mod parse;
mod places;
mod show;
mod strings;
mod text;
mod typed;

pub use differences::describe_differences;
#[doc(hidden)]
pub use differences::describe_differences_rounding;
pub use dumps::python_dumps;
pub use indented::{indented, write_indented};
#[doc(hidden)]
pub use parse::parse_unique_but_for;
pub use parse::{Error, Limits, Problem, parse, parse_lines, parse_prefix, parse_printed, parse_python, parse_unique};
#[doc(hidden)]
pub use places::{Place, differing_places};
pub use show::{did_you_mean, plain, preview, shorten, type_name};
pub use text::{TextError, decode_text, line_and_column, read_text};
#[doc(hidden)]
pub use typed::{TypedError, node_to_value, parse_typed, typed_options};
