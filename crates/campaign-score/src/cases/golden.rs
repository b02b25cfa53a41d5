//! Holds a case's value against its golden file.

use std::sync::LazyLock;

use campaign_evidence::ClauseDetail;
use campaign_evidence::events::FolderMark;
use campaign_expr::{EvalError, Scope};
use campaign_json::describe_differences;
use campaign_protocol::{Golden, GoldenCheck};
use regex::Regex;
use serde_json::Value;

use super::clause::Judged;
use super::subject::Subject;
use crate::board::Scoreboard;
use crate::values::{met, unmet};

/// The number in a marker depends on what else the run has met.
static MARKER: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\[REDACTED:[^:\]]+:[0-9]+\]").ok());

/// Why a case's value is not that of its golden file.
#[derive(Debug, thiserror::Error)]
enum Mismatch {
    #[error(transparent)]
    NoValue(#[from] EvalError),
    #[error("{0} is missing or is no JSON; `campaign run --update` writes it")]
    NoFile(String),
    #[error("{}\nif the change is meant, `campaign run --update` accepts it", .0.join("\n"))]
    Differs(Vec<String>),
}

impl Scoreboard<'_> {
    fn golden_check(&self, subject: Subject<'_>) -> Option<&GoldenCheck> {
        subject.case.def.golden.as_ref().and_then(|_| self.protocol.golden_checks.get(&subject.path()))
    }

    /// A known failure's file holds the right value, which the server does not give yet.
    fn updates_golden_file(&self, subject: Subject<'_>) -> bool {
        self.selection.updates_golden_files() && subject.case.def.known_failure.is_none()
    }

    pub(super) fn judge_golden(&self, subject: Subject<'_>, scope: &dyn Scope) -> Option<Judged> {
        let golden = self.golden_check(subject)?;
        let updates = self.updates_golden_file(subject);
        let relation = if updates { "is written to" } else { "equals" };
        let check = format!("{} {relation} {}", golden.golden.value.source(), golden.file.path);
        let why = if subject.ended_well() {
            self.compare_with_file(golden, updates, scope).err().map(|mismatch| mismatch.to_string())
        } else {
            Some(subject.describe_ending())
        };
        let Some(why) = why else { return Some((met(check), false)) };
        Some((ClauseDetail { receipts: subject.receipt_paths(), ..unmet(check, why) }, subject.is_unavailable()))
    }

    /// Under `--update`: the subject's path, and what its file should hold if it is otherwise met.
    pub(super) fn new_golden_value(
        &self,
        subject: Subject<'_>,
        scope: &dyn Scope,
        is_met: bool,
    ) -> Option<(String, Option<Value>)> {
        let check = self.golden_check(subject).filter(|_| self.selection.updates_golden_files())?;
        let is_sound = subject.reply.is_some_and(|reply| self.reply_flaw_in(None, reply).is_none());
        let is_written = is_met && is_sound && self.updates_golden_file(subject);
        Some((subject.path(), is_written.then(|| self.golden_value(&check.golden, scope).ok()).flatten()))
    }

    fn golden_value(&self, golden: &Golden, scope: &dyn Scope) -> Result<Value, EvalError> {
        let mut value = golden.without_ignored(portable(golden.value.evaluate(scope)?, &self.folders));
        value.sort_all_objects();
        Ok(value)
    }

    fn compare_with_file(&self, check: &GoldenCheck, updates: bool, scope: &dyn Scope) -> Result<(), Mismatch> {
        let GoldenCheck { golden, file } = check;
        let actual = self.golden_value(golden, scope)?;
        if updates {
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
