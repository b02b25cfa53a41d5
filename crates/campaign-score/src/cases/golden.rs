//! Holds a case's value against its golden file.

use std::sync::LazyLock;

use campaign_evidence::events::FolderMark;
use campaign_evidence::{ClauseDetail, sha256_hex};
use campaign_expr::{EvalError, Scope};
use campaign_json::{describe_differences, describe_differences_rounding};
use campaign_protocol::{Golden, GoldenCheck, IgnoredPaths};
use campaign_wire::blocks_beside_the_payload;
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
        Some((subject.path(), is_written.then(|| self.golden_value(check, scope).ok()).flatten()))
    }

    fn golden_value(&self, check: &GoldenCheck, scope: &dyn Scope) -> Result<Value, EvalError> {
        let GoldenCheck { golden, file } = check;
        let mut whole = golden.value.evaluate(scope)?;
        let covers_all = golden.is_of_whole_reply && self.protocol.evidence_rules.has_exact_golden_files();
        if let Some(attachments) = covers_all.then(|| attachments_in(&*scope.get("result")?)).flatten() {
            whole = Value::from_iter([("payload", whole), (Golden::ATTACHMENTS, attachments)]);
        }
        let had_values = has_values(&whole);
        let mut value = golden.without_ignored(portable(whole, &self.folders));
        if had_values && !has_values(&value) {
            self.warn_of_idle_check(format!(
                "`ignore` leaves no value to compare with {}; narrow its paths",
                file.path
            ));
        }
        value.sort_all_objects();
        Ok(value)
    }

    fn compare_with_file(&self, check: &GoldenCheck, updates: bool, scope: &dyn Scope) -> Result<(), Mismatch> {
        let GoldenCheck { golden, file } = check;
        let mut actual = self.golden_value(check, scope)?;
        if updates {
            return Ok(());
        }
        let expected = file.content.clone().ok_or_else(|| Mismatch::NoFile(file.path.clone()))?;
        let is_exact = self.protocol.evidence_rules.has_exact_golden_files();
        let has_attachments =
            |value: &Value| golden.is_of_whole_reply && is_exact && value.get(Golden::ATTACHMENTS).is_some();
        if has_attachments(&actual) && !has_attachments(&expected) {
            self.warn_of_idle_check(format!(
                "{} holds only the payload, so the reply's images and resources are not compared; `campaign run --update` adds them",
                file.path
            ));
            actual = actual["payload"].take();
        }
        let is_path = golden.value.source().chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c));
        let name = match is_path {
            _ if has_attachments(&expected) => "reply",
            true => golden.value.source(),
            false => "value",
        };
        let describe = if is_exact { describe_differences } else { describe_differences_rounding };
        match describe(name, &actual, &golden.without_ignored(expected)) {
            differences if differences.is_empty() => Ok(()),
            differences => Err(Mismatch::Differs(differences)),
        }
    }
}

/// The blocks of a result that are not in its payload, with a hash in place of their base64. `None` if there is none.
fn attachments_in(result: &Value) -> Option<Value> {
    let in_short = |block: &Value| {
        let mut block = block.clone();
        for place in ["/data", "/resource/blob"] {
            if let Some(Value::String(encoded)) = block.pointer_mut(place) {
                *encoded = format!("sha256:{}", sha256_hex(encoded.as_bytes()));
            }
        }
        // These are about the block, and may hold a time.
        block
            .as_object_mut()
            .into_iter()
            .for_each(|members| members.retain(|key, _| key != "annotations" && key != "_meta"));
        block
    };
    let attachments = Vec::from_iter(blocks_beside_the_payload(result).map(in_short));
    (!attachments.is_empty()).then(|| attachments.into())
}

/// Whether it is more than empty objects, and lists of what is ignored.
fn has_values(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_values),
        Value::Object(members) => members.values().any(has_values),
        other => other != IgnoredPaths::STAND_IN,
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
