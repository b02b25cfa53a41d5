//! A case's `golden`: what is compared, with which file, and what may differ.

use std::panic::AssertUnwindSafe;

use campaign_expr::Expression;
use serde_json::Value;
use serde_json_path::{JsonPath, PathElement};

use crate::settings::{self, Checked};

/// Stands for an item of a list that is ignored, so that the others keep their places.
const IGNORED: &str = "[IGNORED]";

#[derive(Debug)]
#[non_exhaustive]
pub struct Golden {
    pub value: Expression,
    /// A path never changes. Without the wrapper, a `Protocol` could not be used across `catch_unwind`.
    pub(crate) ignore: AssertUnwindSafe<Vec<JsonPath>>,
}

#[derive(Debug)]
#[non_exhaustive]
pub struct GoldenFile {
    /// From the protocol's folder.
    pub path: String,
    /// `None` if the file is missing or cannot be read.
    pub content: Option<Value>,
    /// Why a file that is there cannot be read.
    pub flaw: Option<String>,
}

impl GoldenFile {
    /// The folder of an experiment's golden files, unless a case names another.
    pub fn default_folder(experiment: &str) -> String {
        let folder = campaign_evidence::layout::experiment_folder(experiment);
        let is_plain =
            experiment.chars().all(|c| c.is_alphanumeric() || "_-. ".contains(c)) && !experiment.starts_with('.');
        format!("golden/{}", if is_plain { experiment } else { folder.trim_start_matches("experiment_") })
    }
}

impl Golden {
    pub fn without_ignored(&self, mut value: Value) -> Value {
        let mut places = Vec::new();
        for found in self.ignore.iter().flat_map(|path| path.query_located(&value)) {
            let key =
                if let Some(PathElement::Name(key)) = found.location().last() { Some((*key).to_owned()) } else { None };
            places.push((found.location().to_json_pointer(), key));
        }
        for (pointer, key) in places {
            let parent = pointer.rsplit_once('/').map_or("", |(parent, _)| parent);
            match key {
                Some(key) => drop(
                    value.pointer_mut(parent).and_then(Value::as_object_mut).map(|members| members.shift_remove(&key)),
                ),
                None => value.pointer_mut(&pointer).into_iter().for_each(|item| *item = IGNORED.into()),
            }
        }
        value
    }
}

pub fn ignored_path(value: &Value) -> Checked<JsonPath> {
    let text = settings::text(value)?;
    // Each of these multiplies the work, and a stored protocol may come from a stranger.
    let count = |sign: &str| text.matches(sign).count();
    if text.len() > 200 || count("..") > 2 || count("?") > 1 || count("(") > 4 || count(",") > 8 {
        return Err("is past the limit of 200 bytes, two `..`, one filter, four `(` and eight `,`".into());
    }
    if text.trim() == "$" {
        return Err("ignores the whole value, so nothing would be checked".into());
    }
    JsonPath::parse(&text).map_err(|error| format!("must hold JSONPaths such as `$..id` or `$.rows[*].time`: {error}"))
}
