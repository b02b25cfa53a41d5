//! Runs in a zip file, which no copy, checkout or file manager alters.

mod entries;
mod pack;
mod unpack;

pub use entries::Limits;
pub use pack::pack;
pub use unpack::{has_zip_name, is_zip, unpack};
