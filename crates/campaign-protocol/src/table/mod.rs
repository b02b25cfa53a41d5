//! Rows from a table, as a spreadsheet saves it.

mod cells;

use std::collections::{HashMap, HashSet};

use campaign_json::{Limits, did_you_mean};
use serde_json::{Map, Value};

use self::cells::{Dialect, Record, Records, SplitError};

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
    #[error(transparent)]
    Split(#[from] SplitError),
    #[error(
        "line {0} opens a quote that makes one cell of {1} lines, though each is a whole row; double a quote that is text, or else quote the header's names too"
    )]
    MergedRows(u64, usize),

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

/// A table that has been measured, and whose quoting is known.
pub struct Table<'t> {
    text: &'t str,
    first_line: u64,
    dialect: Dialect,
    pub rows: usize,
    pub cells: usize,
    /// What may have been meant otherwise than it is read.
    pub doubt: Option<String>,
}

impl<'t> Table<'t> {
    pub fn survey(text: &'t str, is_tsv: bool) -> Result<Table<'t>, TableError> {
        let (separator, text, first_line) = match *text.as_bytes() {
            // Excel's way to name it.
            [b's', b'e', b'p', b'=', separator @ 0..0x80, b'\n', ..] => (separator, &text[6..], 2),
            _ if is_tsv => (b'\t', text, 1),
            _ => (commonest_separator(text), text, 1),
        };
        let header = unquoted_header(text);
        let mut after_separators = header.split(char::from(separator)).skip(1).peekable();
        let is_spaced = after_separators.peek().is_some() && after_separators.all(|name| name.starts_with(' '));
        let measure = |has_quoting| {
            let dialect = Dialect { separator, has_quoting, is_spaced };
            Table { text, first_line, dialect, rows: 0, cells: 0, doubt: None }.measured()
        };
        match measure(true) {
            // Tab-separated values have no quoting of their own. Only some writers borrow that of CSV.
            Err(TableError::Split(_) | TableError::MergedRows(..)) if separator == b'\t' && !text.starts_with('"') => {
                measure(false)
            }
            measured => measured,
        }
    }

    fn records(&self) -> Records<'t> {
        Records::new(self.text, self.first_line, self.dialect)
    }

    fn measured(mut self) -> Result<Table<'t>, TableError> {
        let mut records = self.records();
        let header = records.next().ok_or(TableError::Empty)??;
        // A writer that quotes names quotes on purpose.
        let may_have_stray_quotes = !header.cells.iter().any(|name| name.is_quoted);
        for row in records {
            let row = row?;
            self.rows += 1;
            self.cells += row.cells.len();
            if may_have_stray_quotes && row.cells.iter().any(|cell| cell.is_quoted) {
                let doubt = self.doubt_about_quotes(&row, header.cells.len())?;
                self.doubt = self.doubt.or(doubt);
            }
        }
        Ok(self)
    }

    /// Quotes that are text can pair up by chance, and then look like those around a cell.
    fn doubt_about_quotes(&self, row: &Record<'_>, columns: usize) -> Result<Option<String>, TableError> {
        let Record { line, written, cells } = row;
        let separator = char::from(self.dialect.separator);
        let is_whole_row = |line: &str| columns > 1 && line.split(separator).count() == columns;
        let lines = written.lines().count();
        if lines > 1 && written.lines().all(is_whole_row) && !written.contains("\"\"") {
            if lines > 2 || separator == '\t' {
                return Err(TableError::MergedRows(*line, lines));
            }
            return Ok(Some(format!(
                "the quote in line {line} makes one row of two lines that are rows by themselves; if that is meant, quote the header's names too"
            )));
        }
        let is_needless = |text: &str| !text.is_empty() && !text.contains(['"', '\t', '\n', '\r', ',', ';']);
        let drops_quotes = separator == '\t' && cells.iter().any(|cell| cell.is_quoted && is_needless(cell.written));
        Ok(drops_quotes.then(|| {
            format!("the quotes around a cell of line {line} are dropped; triple those that are text, or else quote the header's names too")
        }))
    }

    pub fn read(&self, types: &HashMap<String, CellType>) -> Result<Vec<Value>, TableError> {
        let mut records = self.records();
        let header = records.next().ok_or(TableError::Empty)??;
        let columns = Vec::from_iter(header.cells.iter().map(|name| name.text().trim().to_owned()));
        let mut seen = HashSet::new();
        if let Some(twice) = columns.iter().find(|name| !name.is_empty() && !seen.insert(*name)) {
            return Err(TableError::Twice(twice.clone()));
        }
        let rows = records.map(|row| read_row(&row?, &columns, types)).collect::<Result<_, _>>()?;
        match types.keys().filter(|column| !columns.contains(column)).min() {
            Some(column) => {
                let hint = did_you_mean(column, columns.iter().map(String::as_str));
                Err(TableError::NoSuchColumn { column: column.clone(), hint })
            }
            None => Ok(rows),
        }
    }
}

/// The first line that is not blank, without what it has in quotes.
fn unquoted_header(text: &str) -> String {
    let header = text.split(['\n', '\r']).find(|line| !line.trim().is_empty()).unwrap_or_default();
    header.split('"').step_by(2).collect()
}

fn commonest_separator(text: &str) -> u8 {
    let header = unquoted_header(text);
    // The last of equals wins, so a single column is read with commas.
    let count = |separator: &u8| header.matches(char::from(*separator)).count();
    [b'\t', b';', b','].into_iter().max_by_key(count).unwrap_or(b',')
}

fn read_row(row: &Record<'_>, columns: &[String], types: &HashMap<String, CellType>) -> Result<Value, TableError> {
    let Record { line, cells, .. } = row;
    if cells.len() < columns.len() || cells[columns.len()..].iter().any(|cell| !cell.written.is_empty()) {
        return Err(TableError::Ragged { line: *line, cells: cells.len(), columns: columns.len() });
    }
    let mut members = Map::with_capacity(columns.len());
    for (number, (column, cell)) in (1..).zip(columns.iter().zip(cells)) {
        if column.is_empty() && !cell.written.is_empty() {
            return Err(TableError::Unnamed(number));
        } else if !column.is_empty() {
            let value = read_cell(&cell.text(), types.get(column).copied().unwrap_or(CellType::Text));
            let unfit = |why| TableError::Cell { line: *line, column: column.clone(), why };
            members.insert(column.clone(), value.map_err(unfit)?);
        }
    }
    Ok(members.into())
}

/// As JSON spells it: `.5` is `0.5`, `+5` and `5.` are `5`.
fn read_number(text: &str) -> Option<Value> {
    let (sign, digits) =
        text.strip_prefix('-').map_or(("", text.strip_prefix('+').unwrap_or(text)), |rest| ("-", rest));
    let zero = if digits.starts_with('.') { "0" } else { "" };
    let spelled =
        format!("{sign}{zero}{}", digits.strip_suffix('.').filter(|whole| !whole.contains('.')).unwrap_or(digits));
    let has_digits = digits.trim_start_matches('.').starts_with(|c: char| c.is_ascii_digit());
    campaign_json::parse(&spelled, Limits::MESSAGE).ok().filter(|_| has_digits)
}

fn read_cell(cell: &str, wanted: CellType) -> Result<Value, &'static str> {
    let trimmed = cell.trim();

    match wanted {
        CellType::Text => Ok(cell.into()),
        _ if trimmed.is_empty() => Ok(Value::Null),
        CellType::Number if trimmed.contains(',') => {
            Err("a number has a decimal comma or a thousands separator; write it as 1234.5")
        }
        CellType::Number => {
            read_number(trimmed).ok_or("this is no number; write it as 1234.5, with no unit and no leading zero")
        }
        CellType::Boolean => {
            trimmed.to_ascii_lowercase().parse::<bool>().map(Value::from).map_err(|_| "write true or false")
        }
        CellType::Json => {
            campaign_json::parse(trimmed, Limits::MESSAGE).map_err(|_| "this is no JSON; a text needs double quotes")
        }
    }
}
