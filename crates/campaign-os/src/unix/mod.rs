pub mod dir;
pub mod files;
pub mod process;
pub mod signals;
pub mod terminal;
