//! Holds a case's value against its golden file.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use campaign_evidence::events::FolderMark;
use campaign_expr::{EvalError, Scope};
use campaign_json::describe_differences;
use campaign_protocol::{CaseId, Golden};
use regex::Regex;
use serde_json::Value;

use crate::scorer::Scorer;

/// The number in a marker depends on what else the run has met.
static MARKER: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\[REDACTED:[^:\]]+:[0-9]+\]").ok());

/// Why a case's value is not that of its golden file.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Mismatch {
    #[error(transparent)]
    NoValue(#[from] EvalError),
    #[error("{0} is missing or is no JSON; `campaign run --update` writes it")]
    NoFile(String),
    #[error("{}\nif the change is meant, `campaign run --update` accepts it", .0.join("\n"))]
    Differs(Vec<String>),
}

impl Scorer<'_> {
    #[doc(hidden)]
    pub fn set_folders(&mut self, folders: Vec<FolderMark>) {
        self.folders = folders;
    }

    /// Under `--update`: by case, what its golden file should hold. Only cases that are otherwise met are there.
    pub fn take_golden_values(&mut self) -> BTreeMap<CaseId, Value> {
        std::mem::take(&mut self.golden_values)
    }

    /// A known failure's file holds the right value, which the server does not give yet.
    pub(crate) fn updates_golden_file(&self, id: CaseId) -> bool {
        self.selection.updates_golden_files() && self.protocol.more_options(id).known_failure.is_none()
    }

    pub(crate) fn golden_check(&self, id: CaseId) -> Option<String> {
        let golden = self.protocol.more_options(id).golden.as_ref()?;
        let file = self.protocol.golden_files.get(&id)?;
        let relation = if self.updates_golden_file(id) { "is written to" } else { "equals" };
        Some(format!("{} {relation} {}", golden.value.source(), file.path))
    }

    pub(crate) fn golden_value(&self, golden: &Golden, scope: &dyn Scope) -> Result<Value, EvalError> {
        let mut value = golden.without_ignored(portable(golden.value.evaluate(scope)?, &self.folders));
        value.sort_all_objects();
        Ok(value)
    }

    pub(crate) fn compare_with_golden_file(&self, id: CaseId, scope: &dyn Scope) -> Result<(), Mismatch> {
        let (Some(golden), Some(file)) = (&self.protocol.more_options(id).golden, self.protocol.golden_files.get(&id))
        else {
            return Ok(());
        };
        let actual = self.golden_value(golden, scope)?;
        if self.updates_golden_file(id) {
            return Ok(());
        }
        let expected = file.content.clone().ok_or_else(|| Mismatch::NoFile(file.path.clone()))?;
        let is_path = golden.value.source().chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c));
        let name = if is_path { golden.value.source() } else { "value" };
        match describe_differences(name, &actual, &golden.without_ignored(expected)) {
            differences if differences.is_empty() => Ok(()),
            differences => Err(Mismatch::Differs(differences)),
        }
    }
}

/// `value` without what belongs to this machine or this run.
fn portable(value: Value, folders: &[FolderMark]) -> Value {
    match value {
        Value::String(text) => portable_text(&text, folders).into(),
        Value::Array(items) => items.into_iter().map(|item| portable(item, folders)).collect(),
        Value::Object(members) => {
            let mut kept = serde_json::Map::new();
            for (key, member) in members {
                let mut key = portable_text(&key, folders);
                // Two redacted keys must not become one.
                if kept.contains_key(&key) {
                    key = format!("{key} {}", kept.len() + 1);
                }
                kept.insert(key, portable(member, folders));
            }
            kept.into()
        }
        other => other,
    }
}

fn portable_text(text: &str, folders: &[FolderMark]) -> String {
    let text = MARKER.as_ref().map_or(text.into(), |marker| marker.replace_all(text, "[REDACTED]"));
    let in_name = |c: char| c.is_alphanumeric() || "_-".contains(c);
    let mut result = String::new();
    let mut rest = &*text;
    while let Some(slash) = rest.find('/') {
        result += &rest[..slash];
        rest = &rest[slash..];
        let is_here = |folder: &&FolderMark| folder.is_start_of(rest) && !rest[folder.bytes..].starts_with(in_name);
        // JSON in a string may have a `\n` before a path.
        let starts_a_path = !rest.starts_with("//") && (!result.ends_with(in_name) || result.ends_with("\\n"));
        match folders.iter().filter(|_| starts_a_path).find(is_here) {
            Some(folder) => {
                result += &format!("${{{{ {} }}}}", folder.name);
                rest = &rest[folder.bytes..];
            }
            None => {
                result.push('/');
                rest = &rest[1..];
            }
        }
    }
    result + rest
}
