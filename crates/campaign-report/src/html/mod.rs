//! The HTML report.

mod grid;
mod images;
mod page;
mod viewer;

pub use page::html;
