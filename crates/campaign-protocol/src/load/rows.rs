//! `for_each`: where its rows come from, and what they are called.

use std::collections::HashMap;

use campaign_evidence::layout;
use campaign_expr::Template;
use campaign_json::{TextError, did_you_mean};
use serde_json::Value;

use super::expressions::Place;
use super::loader::{Loader, Origin};
use super::nodes::{Field, Members};
use super::tree::to_value;
use crate::cases::{CaseDef, ForEach};
use crate::model::Rows;
use crate::repeat::{self, RowSettings};
use crate::row_files::{MAX_CASES, RowFile};
use crate::table::CellType;
use crate::{keys, settings};

pub struct NamedRows {
    pub rows: Rows,
    /// What follows `NAME_` for each row.
    pub suffixes: Vec<String>,
    /// Whether every row has the same columns.
    pub is_table: bool,
}

impl Loader<'_> {
    /// With the rows, if they are listed or in a file.
    pub(super) fn for_each(&mut self, field: Option<Field<'_>>, case: &str) -> (Option<ForEach>, Option<NamedRows>) {
        let Some(field) = field else { return (None, None) };
        let is_record = field.node.as_object().is_some();
        let members = self.record(is_record.then_some(field), &keys::ROWS);
        let source = if is_record { members.get("from") } else { Some(field) };
        let settings = RowSettings {
            concurrency: self.checked(members.get("concurrency"), Place::Repeat, repeat::concurrency),
            min_pass_rate: self.checked(members.get("min_pass_rate"), Place::Repeat, repeat::rate),
        };
        let is_template =
            |source: &Field<'_>| source.node.as_string_lit().is_some_and(|text| text.value.contains("${{"));
        let from_reply = source.filter(is_template).map(|source| self.template(source.node, Place::FromEvidence));
        let listed = source.filter(|_| from_reply.is_none()).and_then(|source| self.rows(field, members, source, case));
        for idle in ["name", "types"].into_iter().filter_map(|key| members.get(key)).filter(|_| from_reply.is_some()) {
            self.error(idle.span(), format!("`{}` cannot go with rows from a reply", idle.key), "remove it");
        }
        (Some(ForEach { name: case.to_owned(), from_reply, settings }), listed)
    }

    fn rows(&mut self, field: Field<'_>, members: Members<'_>, source: Field<'_>, case: &str) -> Option<NamedRows> {
        let case = &self.path_to(case);
        let from_file = members.get("from").is_some() && source.node.as_array().is_none();
        if !from_file && self.text[source.span()].contains("${{") {
            let warning =
                "a row holds `${{`, and rows are data: it is sent as it stands. Put the template into the case";
            self.protocol.warnings.push((self.line(source.span().start), format!("in the case {case}, {warning}")));
        }
        let from = if from_file { self.setting(Some(source), settings::name)? } else { String::new() };
        let name_column = members.get("name").and_then(|column| settings::name(&to_value(column.node)).ok());
        let mut file = RowFile { from: from.clone(), types: HashMap::new(), name_column };
        let is_table = file.is_table();
        file.types = self.cell_types(members.get("types"), is_table);
        let read = match self.origin {
            _ if !from_file => Ok(to_value(source.node)),
            Origin::Run(run) | Origin::RunAsOfToday(run) => run.json(&layout::rows(case)).map_err(Into::into),
            Origin::Folder(dir) => {
                self.room.rows = MAX_CASES.saturating_sub(self.current().block.cases.len());
                file.read_with_doubts(dir, &mut self.room).map(|(rows, doubt)| {
                    let line = self.line(source.span().start);
                    self.protocol.warnings.extend(doubt.map(|doubt| (line, format!("in {from}, {doubt}"))));
                    rows
                })
            }
        };
        self.protocol.row_files.extend(from_file.then(|| (case.clone(), file)));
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
            Err(why) if matches!(why.downcast_ref(), Some(TextError::Io(_))) => {
                (format!("cannot read the rows in {from}: {why}"), "the path starts at the protocol's folder")
            }
            Err(why) => (format!("cannot read the rows in {from}: {why}"), ""),
        };
        self.error(field.span(), message, help);
        None
    }

    /// Holds the rows against what the case reads of them.
    pub(super) fn check_rows(
        &mut self,
        named: &NamedRows,
        def: &CaseDef,
        field: Field<'_>,
        outcome: Option<Field<'_>>,
    ) {
        let readers = readers_of_item(def);
        for reader in readers.iter().filter(|reader| reader.outcome.as_ref().is_some_and(|it| it.literal().is_none())) {
            let at = outcome.filter(|_| reader.at == def.at).map_or(reader.at..reader.at + 1, Field::span);
            for (row, number) in named.rows.values.iter().zip(1..) {
                if let Err(why) = reader.wanted_outcomes(Some(row)) {
                    self.error(at.clone(), format!("in row {number}, `outcome` {why}"), "");
                }
            }
        }
        let Some(columns) = named.rows.values.first().and_then(Value::as_object).filter(|_| named.is_table) else {
            return;
        };
        let expressions = readers.iter().flat_map(|reader| reader.own_expressions());
        let read = expressions.filter_map(|expression| expression.reads().named("item")).flat_map(|item| item.names());
        for (column, _) in read.filter(|(column, _)| !columns.contains_key(*column)) {
            let hint = did_you_mean(column, columns.keys().map(String::as_str));
            self.error(
                field.span(),
                format!("the table has no column `{column}`"),
                format!("{hint} (the header must be the first line, with no title above it)"),
            );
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

/// The case, and the steps below it that have no rows of their own.
fn readers_of_item(def: &CaseDef) -> Vec<&CaseDef> {
    let steps = def.flow().into_iter().flat_map(|flow| &flow.cases).filter(|step| step.def.for_each.is_none());
    [def].into_iter().chain(steps.flat_map(|step| readers_of_item(&step.def))).collect()
}

/// The value of `column` in each row, with `_` for whatever a name cannot hold.
fn suffixes_by(column: &str, rows: &[Value]) -> settings::Checked<Vec<String>> {
    let mut suffixes = Vec::new();
    let mut taken = HashMap::new();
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
        // The name is not quoted, since it may be made from a credential.
        if let Some(twin) = taken.insert(suffix.to_ascii_lowercase(), number) {
            return Err(format!(
                "gives rows {twin} and {number} a duplicate name; names must differ in their ASCII letters or digits"
            ));
        }
        suffixes.push(suffix);
    }
    Ok(suffixes)
}
