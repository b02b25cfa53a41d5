//! A file of rows: a table, JSON or JSON Lines.

use std::collections::HashMap;
use std::error::Error;
use std::path::Path;

use campaign_json::Limits;
use serde_json::Value;

use crate::table::{CellType, Table};

pub const MAX_CASES: usize = 1_000_000;
/// A value takes about 100 bytes, so 64 MiB of tiny ones would take gigabytes.
pub const MAX_VALUES: usize = 12_000_000;

#[derive(Debug)]
pub struct RowFile {
    /// From the protocol's folder.
    pub from: String,
    pub types: HashMap<String, CellType>,
    /// The column that names the rows.
    pub name_column: Option<String>,
}

/// How much more the files of one protocol may hold.
pub struct Room {
    pub rows: usize,
    pub values: usize,
}

#[derive(Debug, thiserror::Error)]
pub enum NoRoom {
    #[error("with them, the protocol has more cases than the limit of 1,000,000; split it into several")]
    Rows,
    #[error(
        "with them, the protocol has more values than the limit of 12,000,000; drop the columns that it does not read"
    )]
    Values,
}

impl Default for Room {
    fn default() -> Room {
        Room { rows: MAX_CASES, values: MAX_VALUES }
    }
}

impl Room {
    fn take(&mut self, rows: usize, values: usize) -> Result<(), NoRoom> {
        if rows > self.rows {
            return Err(NoRoom::Rows);
        }
        self.values = self.values.checked_sub(values).ok_or(NoRoom::Values)?;
        Ok(())
    }
}

impl RowFile {
    pub fn is_table(&self) -> bool {
        self.has_extension("csv") || self.has_extension("tsv")
    }

    fn has_extension(&self, wanted: &str) -> bool {
        Path::new(&self.from).extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
    }

    pub fn read(&self, dir: &Path, room: &mut Room) -> Result<Value, Box<dyn Error>> {
        self.read_with_doubts(dir, room).map(|(rows, _)| rows)
    }

    /// Also tells what may have been meant otherwise. It counts first, so that too much is refused in little memory.
    pub fn read_with_doubts(&self, dir: &Path, room: &mut Room) -> Result<(Value, Option<String>), Box<dyn Error>> {
        if ["xlsx", "xls", "ods", "numbers"].iter().any(|extension| self.has_extension(extension)) {
            return Err("it is a workbook; save the sheet as CSV in UTF-8".into());
        }
        let text = campaign_json::read_text(&dir.join(&self.from))?;
        if self.is_table() {
            let text = text.replace("\r\n", "\n");
            let table = Table::survey(&text, self.has_extension("tsv"))?;
            room.take(table.rows, table.cells)?;
            return Ok((table.read(&self.types)?.into(), table.doubt));
        }
        let (rows, values) = count_json(&text, usize::from(!self.has_extension("jsonl")));
        room.take(rows, values)?;
        let limits = Limits { values: usize::MAX, ..Limits::MESSAGE };
        let rows = if self.has_extension("jsonl") {
            read_lines(&text, limits)?
        } else {
            campaign_json::parse_typed(&text, limits)?
        };
        Ok((rows, None))
    }
}

/// How many values there are at `row_depth`, and how many in all.
fn count_json(text: &str, row_depth: usize) -> (usize, usize) {
    use jsonc_parser::tokens::Token;
    let mut scanner = jsonc_parser::Scanner::new(text, &Default::default());
    let (mut depth, mut rows, mut values) = (0usize, 0, 0usize);
    while let Ok(Some(token)) = scanner.scan() {
        match token {
            Token::CloseBrace | Token::CloseBracket => depth = depth.saturating_sub(1),
            // What came before was a key.
            Token::Colon => values = values.saturating_sub(1),
            Token::Comma | Token::CommentLine(_) | Token::CommentBlock(_) => {}
            value => {
                rows += usize::from(depth == row_depth);
                values += 1;
                depth += usize::from(matches!(value, Token::OpenBrace | Token::OpenBracket));
            }
        }
    }
    (rows, values)
}

fn read_lines(text: &str, limits: Limits) -> Result<Value, Box<dyn Error>> {
    let rows = campaign_json::parse_lines(text, limits).or_else(|_| read_typed_lines(text, limits))?;
    if matches!(&rows[..], [Value::Array(items)] if items.len() > 1 && items.iter().all(Value::is_object)) {
        return Err("it holds one array, where a .jsonl file has a row on each line; name it .json".into());
    }
    Ok(rows.into())
}

fn read_typed_lines(text: &str, limits: Limits) -> Result<Vec<Value>, String> {
    let is_row = |(line, _): &(&str, usize)| !line.trim().is_empty() && !line.trim_start().starts_with("//");
    let mut rows = Vec::new();
    for (line, number) in text.lines().zip(1..).filter(is_row) {
        // In a list of its own, a row may have a comma and a comment after it.
        let row = campaign_json::parse_typed(&format!("[\n{line}\n]"), limits);
        let row = row.map_err(|error| format!("{} at line {number}, column {}", error.problem, error.column))?;
        rows.extend(row.as_array().into_iter().flatten().cloned());
    }
    Ok(rows)
}
