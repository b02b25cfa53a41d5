//! `for_each`: where its rows come from, and what they are called.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use campaign_evidence::layout;
use campaign_expr::Template;
use campaign_json::{Limits, did_you_mean};
use serde_json::Value;

use super::expressions::Place;
use super::loader::{Loader, Origin};
use super::nodes::Field;
use super::tree::to_value;
use crate::model::{CaseSpec, Rows};
use crate::table::{CellType, TableError, read_table};
use crate::{keys, settings};

pub struct NamedRows {
    pub rows: Rows,
    /// What follows `NAME_` for each row.
    pub suffixes: Vec<String>,
    /// Whether every row has the same columns.
    pub is_table: bool,
}

impl Loader<'_> {
    /// A template that gives the rows once earlier cases have run.
    pub(super) fn live_rows(&mut self, field: Option<Field<'_>>) -> Option<Template> {
        let field = field.filter(|field| field.node.as_string_lit().is_some_and(|text| text.value.contains("${{")))?;
        let template = self.template(field.node, Place::Input { item: false });
        let is_evidence = |(name, _): (&str, _)| ["cases", "params", "catalog"].contains(&name);
        if !template.expressions().into_iter().all(|expression| expression.reads().names().all(is_evidence)) {
            self.error(
                field.span(),
                "the rows of `for_each` must follow from the evidence",
                "read `cases`, `params` or `catalog`",
            );
        }
        Some(template)
    }

    pub(super) fn rows(&mut self, field: Field<'_>, case: &str) -> Option<NamedRows> {
        let is_record = field.node.as_object().is_some();
        let members = self.record(is_record.then_some(field), &keys::ROWS);
        let source = if is_record { members.get("from")? } else { field };
        let from_file = is_record && source.node.as_array().is_none();
        let from = if from_file { self.setting(Some(source), settings::name)? } else { String::new() };
        let is_table = has_extension(&from, "csv") || has_extension(&from, "tsv");
        let types = self.cell_types(members.get("types"), is_table);
        let read = match self.origin {
            _ if !from_file => Ok(to_value(source.node)),
            Origin::Run(run) | Origin::RunAsOfToday(run) => run.json(&layout::rows(case)).map_err(Into::into),
            Origin::Folder(dir) => read_rows(dir, &from, is_table.then_some(&types)),
        };
        let (message, help) = match read {
            Ok(Value::Array(values)) if !values.is_empty() => {
                let suffixes = match members.get("name") {
                    Some(column) => {
                        self.setting(Some(column), |column| suffixes_by(&settings::name(column)?, &values))?
                    }
                    None => (1..=values.len()).map(|number| number.to_string()).collect(),
                };
                return Some(NamedRows { rows: Rows { case: case.to_owned(), values, from_file }, suffixes, is_table });
            }
            Ok(Value::Array(_)) => ("`for_each` has no rows".to_owned(), "with none, nothing would be checked"),
            Ok(_) => ("the rows of `for_each` must be a list".to_owned(), "give a list, or {\"from\": \"rows.json\"}"),
            Err(why) if why.is::<TableError>() => (format!("cannot read the rows in {from}: {why}"), ""),
            Err(why) => (format!("cannot read the rows in {from}: {why}"), "the path starts at the protocol's folder"),
        };
        self.error(field.span(), message, help);
        None
    }

    pub(super) fn check_columns(&mut self, named: &NamedRows, spec: &CaseSpec, field: Field<'_>) {
        let Some(columns) = named.rows.values.first().and_then(Value::as_object).filter(|_| named.is_table) else {
            return;
        };
        let read =
            spec.expressions().filter_map(|expression| expression.reads().named("item")).flat_map(|item| item.names());
        for (column, _) in read.filter(|(column, _)| !columns.contains_key(*column)) {
            let hint = did_you_mean(column, columns.keys().map(String::as_str));
            self.error(
                field.span(),
                format!("the table has no column `{column}`"),
                format!("{hint} (the header must be the first line, with no title above it)"),
            );
        }
    }

    /// The rows of a reply are called `NAME_1`, `NAME_2`…, so no other case may be.
    pub(super) fn report_taken_row_names(&mut self) {
        for (name, at) in std::mem::take(&mut self.live_row_cases) {
            let own = self.protocol.case_id(&name);
            let clash = self
                .protocol
                .cases
                .iter()
                .find(|case| self.protocol.live_row(&case.name).is_some_and(|(of, _)| Some(of) == own));
            if let Some(other) = clash.map(|case| case.name.clone()) {
                self.error(
                    at,
                    format!("a row of `{name}` would have the name of the case `{other}`"),
                    "rename one of the two",
                );
            }
        }
    }

    fn cell_types(&mut self, field: Option<Field<'_>>, is_table: bool) -> HashMap<String, CellType> {
        if let Some(field) = field.filter(|_| !is_table) {
            self.error(field.span(), "`types` is for a .csv or .tsv file", "remove it; JSON has its own types");
        }
        let mut types = HashMap::new();
        for (column, _) in self.map(field).iter() {
            let chosen =
                self.setting(Some(column), |value| settings::choice(value, &["text", "number", "boolean", "json"]));
            types.extend(chosen.map(|index| {
                (column.key.to_owned(), [CellType::Text, CellType::Number, CellType::Boolean, CellType::Json][index])
            }));
        }
        types
    }
}

fn has_extension(path: &str, wanted: &str) -> bool {
    Path::new(path).extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

/// The value of `column` in each row, with `_` for whatever a name cannot hold.
fn suffixes_by(column: &str, rows: &[Value]) -> settings::Checked<Vec<String>> {
    let mut suffixes = Vec::new();
    let mut taken = HashSet::new();
    for (row, number) in rows.iter().zip(1..) {
        let columns = || row.as_object().into_iter().flat_map(|members| members.keys()).map(String::as_str);
        let value = row
            .get(column)
            .ok_or_else(|| format!("names a column that row {number} lacks; {}", did_you_mean(column, columns())))?;
        let fit = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
        let suffix: String = Template::text_of(value).trim().chars().map(fit).collect();
        if suffix.is_empty() || value.is_null() {
            return Err(format!("names the column `{column}`, which is empty in row {number}"));
        }
        if !taken.insert(suffix.to_ascii_lowercase()) {
            return Err(format!(
                "gives row {number} the duplicate name `{suffix}`; names must differ in their ASCII letters or digits"
            ));
        }
        suffixes.push(suffix);
    }
    Ok(suffixes)
}

/// `types` is given for a table.
fn read_rows(
    dir: &Path,
    from: &str,
    types: Option<&HashMap<String, CellType>>,
) -> Result<Value, Box<dyn std::error::Error>> {
    let limits = Limits { values: 12_000_000, ..Limits::MESSAGE };
    if ["xlsx", "xls", "ods", "numbers"].iter().any(|extension| has_extension(from, extension)) {
        return Err("it is a workbook; save the sheet as CSV in UTF-8".into());
    }
    let text = campaign_json::read_text(&dir.join(from))?;
    if let Some(types) = types {
        return Ok(read_table(&text, has_extension(from, "tsv"), types)?.into());
    }
    if !has_extension(from, "jsonl") {
        return Ok(campaign_json::parse_typed(&text, limits)?);
    }
    let mut rows = Vec::new();
    let is_row = |(line, _): &(&str, usize)| !line.trim().is_empty() && !line.trim_start().starts_with("//");
    match campaign_json::parse_lines(&text, limits) {
        Ok(plain) => rows = plain,
        Err(_) => {
            for (line, number) in text.lines().zip(1..).filter(is_row) {
                // In a list of its own, a row may have a comma and a comment after it.
                let row = campaign_json::parse_typed(&format!("[{line}\n]"), limits);
                let row = row.map_err(|error| format!("{} at line {number}", error.problem))?;
                rows.extend(row.as_array().into_iter().flatten().cloned());
            }
        }
    }
    if matches!(&rows[..], [Value::Array(items)] if items.len() > 1 && items.iter().all(Value::is_object)) {
        return Err("it holds one array, where a .jsonl file has a row on each line; name it .json".into());
    }
    Ok(rows.into())
}
