//! Rows from a table, as a spreadsheet saves it.

use std::collections::HashMap;

use campaign_json::{Limits, did_you_mean};
use serde_json::{Map, Value};

/// Put after the last row. A quote that is never closed swallows it.
const END: &str = "\u{0}end";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CellType {
    Text,
    Number,
    Boolean,
    Json,
}

/// No message quotes a cell, which may be a credential.
#[derive(Debug, thiserror::Error)]
pub enum TableError {
    #[error("{0}")]
    Syntax(#[from] csv::Error),
    #[error("line {0} opens a quote that is never closed")]
    OpenQuote(u64),
    #[error("it is empty; its first line must name the columns")]
    Empty,
    #[error(
        "line {line} has {cells} cell(s), and the header names {columns}; remove any title above the header, and quote a cell that holds the separator, such as a decimal comma"
    )]
    Ragged { line: u64, cells: usize, columns: usize },
    #[error("column {0} has values but no name; remove any title above the header")]
    Unnamed(usize),
    #[error("the header names the column `{0}` twice")]
    Twice(String),
    #[error("`types` names the column `{column}`, which it lacks; {hint}")]
    NoSuchColumn { column: String, hint: String },
    #[error("line {line}, column `{column}`: {why}")]
    Cell { line: u64, column: String, why: &'static str },
}

pub fn read_table(text: &str, is_tsv: bool, types: &HashMap<String, CellType>) -> Result<Vec<Value>, TableError> {
    let text = format!("{}\n{END}", text.replace("\r\n", "\n"));
    let (separator, text) = separator_of(&text, is_tsv);
    let mut records = Vec::new();
    for record in csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes())
        .records()
    {
        records.extend(Some(record?).filter(|record| record.iter().any(|cell| !cell.trim().is_empty())));
    }
    let line_of = |record: &csv::StringRecord| record.position().map_or(0, csv::Position::line);
    if let Some(last) = records.pop().filter(|last| last.as_slice() != END) {
        return Err(TableError::OpenQuote(line_of(&last)));
    }
    let (header, rows) = records.split_first().ok_or(TableError::Empty)?;
    let columns: Vec<&str> = header.iter().map(str::trim).collect();
    let mut seen = std::collections::HashSet::new();
    if let Some(twice) = columns.iter().find(|name| !name.is_empty() && !seen.insert(**name)) {
        return Err(TableError::Twice((*twice).to_owned()));
    }
    // Where the header has a space after each separator, that space is no part of a cell.
    let is_spaced = header.len() > 1 && header.iter().skip(1).all(|name| name.starts_with(' '));
    let mut values = Vec::new();
    for row in rows {
        if row.len() < columns.len() || row.iter().skip(columns.len()).any(|cell| !cell.is_empty()) {
            return Err(TableError::Ragged { line: line_of(row), cells: row.len(), columns: columns.len() });
        }
        let mut members = Map::new();
        for (number, (&column, cell)) in (1..).zip(columns.iter().zip(row)) {
            if column.is_empty() && !cell.is_empty() {
                return Err(TableError::Unnamed(number));
            } else if !column.is_empty() {
                let cell = cell.strip_prefix(' ').filter(|_| is_spaced).unwrap_or(cell);
                let value = read_cell(cell, types.get(column).copied().unwrap_or(CellType::Text));
                let unfit = |why| TableError::Cell { line: line_of(row), column: column.to_owned(), why };
                members.insert(column.to_owned(), value.map_err(unfit)?);
            }
        }
        values.push(members.into());
    }
    match types.keys().filter(|column| !columns.contains(&column.as_str())).min() {
        Some(column) => Err(TableError::NoSuchColumn { column: column.clone(), hint: did_you_mean(column, columns) }),
        None => Ok(values),
    }
}

/// The separator, and the text without Excel's `sep=` line.
fn separator_of(text: &str, is_tsv: bool) -> (u8, &str) {
    if let [b's', b'e', b'p', b'=', separator, b'\n', ..] = *text.as_bytes() {
        return (separator, &text[5..]);
    }
    let header = text.split(['\n', '\r']).find(|line| !line.trim().is_empty()).unwrap_or_default();
    let unquoted: String = header.split('"').step_by(2).collect();
    // The last of equals wins, so a single column is read with commas.
    let commonest =
        [b'\t', b';', b','].into_iter().max_by_key(|separator| unquoted.matches(char::from(*separator)).count());
    (commonest.filter(|_| !is_tsv).unwrap_or(b'\t'), text)
}

fn read_cell(cell: &str, wanted: CellType) -> Result<Value, &'static str> {
    let trimmed = cell.trim();
    let json = || campaign_json::parse(trimmed, Limits::MESSAGE).ok();
    match wanted {
        CellType::Text => Ok(cell.into()),
        _ if trimmed.is_empty() => Ok(Value::Null),
        CellType::Number if trimmed.contains(',') => {
            Err("a number has a decimal comma or a thousands separator; write it as 1234.5")
        }
        CellType::Number => json()
            .filter(Value::is_number)
            .ok_or("this is no number; write it as 1234.5, with no unit and no leading zero"),
        CellType::Boolean => {
            trimmed.to_ascii_lowercase().parse::<bool>().map(Value::from).map_err(|_| "write true or false")
        }
        CellType::Json => json().ok_or("this is no JSON; a text needs double quotes"),
    }
}
