//! Splits the text of a table into cells. A quote that a lenient reader would drop is an error here.

use std::borrow::Cow;

/// More than any spreadsheet holds.
const MAX_COLUMNS: usize = 100_000;

#[derive(Clone, Copy)]
pub struct Dialect {
    pub separator: u8,
    /// Whether a quote at the start of a cell encloses it. Otherwise it is text like any other.
    pub has_quoting: bool,
    /// The space after each separator is no part of a cell.
    pub is_spaced: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum SplitError {
    #[error("line {0} opens a quote that is never closed")]
    Open(u64),
    #[error(
        "line {0} opens a quote that ends before its cell does; put the whole cell in quotes, and double each quote inside it"
    )]
    Stray(u64),
    #[error("line {0} has more cells than the limit of 100,000")]
    TooWide(u64),
}

pub struct Cell<'t> {
    /// Without the quotes around it.
    pub written: &'t str,
    pub is_quoted: bool,
}

impl<'t> Cell<'t> {
    pub fn text(&self) -> Cow<'t, str> {
        if self.is_quoted { self.written.replace("\"\"", "\"").into() } else { self.written.into() }
    }

    fn is_blank(&self) -> bool {
        !self.is_quoted && self.written.trim().is_empty()
    }
}

pub struct Record<'t> {
    /// Where it starts, from 1.
    pub line: u64,
    pub written: &'t str,
    pub cells: Vec<Cell<'t>>,
}

/// The records of a text, but for blank ones.
pub struct Records<'t> {
    rest: &'t str,
    line: u64,
    dialect: Dialect,
}

impl<'t> Records<'t> {
    pub fn new(text: &'t str, first_line: u64, dialect: Dialect) -> Records<'t> {
        Records { rest: text, line: first_line, dialect }
    }

    fn is_end_of_cell(&self, byte: u8) -> bool {
        byte == self.dialect.separator || byte == b'\n' || byte == b'\r'
    }

    fn record(&mut self) -> Result<Record<'t>, SplitError> {
        let (start, line) = (self.rest, self.line);
        let mut cells = vec![self.cell()?];
        while self.rest.as_bytes().first() == Some(&self.dialect.separator) {
            if cells.len() == MAX_COLUMNS {
                return Err(SplitError::TooWide(line));
            }
            self.rest = &self.rest[1..];
            self.rest = self.rest.strip_prefix(' ').filter(|_| self.dialect.is_spaced).unwrap_or(self.rest);
            cells.push(self.cell()?);
        }
        let written = &start[..start.len() - self.rest.len()];
        self.rest = self.rest.get(1..).unwrap_or_default();
        self.line += 1;
        Ok(Record { line, written, cells })
    }

    fn cell(&mut self) -> Result<Cell<'t>, SplitError> {
        let Some(inside) = self.rest.strip_prefix('"').filter(|_| self.dialect.has_quoting) else {
            let end = self.rest.bytes().position(|byte| self.is_end_of_cell(byte)).unwrap_or(self.rest.len());
            let written;
            (written, self.rest) = self.rest.split_at(end);
            return Ok(Cell { written, is_quoted: false });
        };
        let mut end = 0;
        loop {
            end += inside[end..].find('"').ok_or(SplitError::Open(self.line))?;
            if !inside[end + 1..].starts_with('"') {
                break;
            }
            end += 2;
        }
        let after = inside[end + 1..].trim_start_matches(|c| c == ' ' && self.dialect.separator != b' ');
        if after.bytes().next().is_some_and(|byte| !self.is_end_of_cell(byte)) {
            return Err(SplitError::Stray(self.line));
        }
        self.rest = after;
        self.line += inside[..end].matches('\n').count() as u64;
        Ok(Cell { written: &inside[..end], is_quoted: true })
    }
}

impl<'t> Iterator for Records<'t> {
    type Item = Result<Record<'t>, SplitError>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.rest.is_empty() {
            match self.record() {
                Ok(record) if record.cells.iter().all(Cell::is_blank) => {}
                Ok(record) => return Some(Ok(record)),
                Err(error) => {
                    self.rest = "";
                    return Some(Err(error));
                }
            }
        }
        None
    }
}
