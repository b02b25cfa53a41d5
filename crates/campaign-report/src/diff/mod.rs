//! "Did I reproduce it, and if not, why?"

mod checks;
mod comparison;
mod fields;
mod figures;
mod gates;
mod own_folder;
mod replies;
mod rounds;
mod side;
mod went_in;

pub use comparison::{Comparison, RunDiff, compare, compare_within, diff};
pub use fields::Difference;
pub use gates::Cause;
