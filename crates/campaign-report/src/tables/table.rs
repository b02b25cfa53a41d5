//! Figures as rows of text, for the terminal, Markdown and HTML alike.

use campaign_json::{preview, shorten};
use serde_json::Value;

use crate::quantity::number;

#[non_exhaustive]
pub struct Table {
    pub heading: Vec<String>,
    /// The first cell names the row.
    pub rows: Vec<Vec<String>>,
    /// How to read it.
    pub notes: Vec<String>,
}

impl Table {
    pub(super) fn new(heading: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Table {
        Table {
            heading: heading.iter().map(|title| (*title).to_owned()).collect(),
            rows: rows.collect(),
            notes: Vec::new(),
        }
    }
}

pub fn show_value(value: &Value) -> String {
    value.as_f64().map_or_else(|| shorten(&preview(value), 60).into_owned(), number)
}
