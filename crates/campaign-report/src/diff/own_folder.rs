//! Takes a run's own folder and id out of a value, since no two runs share them.

use campaign_evidence::{Summary, layout};
use serde_json::Value;

/// A shorter id could be any word.
const MIN_ID_BYTES: usize = 12;
/// A path can start after one of these. `n` is for the `\n` of JSON inside a text.
const BEFORE_A_PATH: [&str; 12] = [" ", "\n", "\t", "\"", "'", "`", "=", ":", "(", "[", ",", "\\n"];

pub struct OwnFolder {
    /// The last two names of its path. The run does not record the rest.
    ending: String,
    id: String,
}

impl OwnFolder {
    pub fn of(summary: &Summary) -> OwnFolder {
        let ending = format!("/{}/{}", layout::experiment_folder(&summary.experiment), summary.campaign_id);
        OwnFolder { ending, id: summary.campaign_id.clone() }
    }

    pub fn remove_from(&self, value: Value) -> Value {
        match value {
            Value::String(text) => self.remove_from_text(&text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.remove_from(item)).collect(),
            Value::Object(members) => members
                .into_iter()
                .map(|(key, member)| (self.remove_from_text(&key), self.remove_from(member)))
                .collect(),
            other => other,
        }
    }

    pub fn remove_from_text(&self, text: &str) -> String {
        let mut result = String::new();
        let mut done = 0;
        for (at, ending) in text.match_indices(&self.ending) {
            let end = at + ending.len();
            if !text[end..].starts_with(|c: char| c.is_alphanumeric() || "_-".contains(c)) {
                result += before_last_path(&text[done..at]);
                result += "${{ run.dir }}";
                done = end;
            }
        }
        result += &text[done..];
        if self.id.len() >= MIN_ID_BYTES { result.replace(&self.id, "${{ run.id }}") } else { result }
    }
}

/// `text` ends in the midst of a path. This is what comes before that path.
fn before_last_path(text: &str) -> &str {
    let mut before_slashes = text.rmatch_indices('/').map(|(slash, _)| &text[..slash]);
    let is_start = |before: &&str| before.is_empty() || BEFORE_A_PATH.iter().any(|sign| before.ends_with(sign));
    before_slashes.find(is_start).unwrap_or(text)
}
