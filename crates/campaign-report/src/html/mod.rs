//! The HTML report.

mod images;
mod page;
mod viewer;

pub use page::html;
