//! The places of a value that a comparison leaves out.

use std::panic::AssertUnwindSafe;

use serde_json::Value;
use serde_json_path::{JsonPath, PathElement};

use crate::settings::{self, Checked};

/// JSONPaths.
// A path never changes. Without the wrapper, a `Protocol` could not be used across `catch_unwind`.
#[derive(Debug, Default)]
pub struct IgnoredPaths(AssertUnwindSafe<Vec<JsonPath>>);

impl Clone for IgnoredPaths {
    fn clone(&self) -> Self {
        IgnoredPaths::new(self.0.to_vec())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("`{text}` {why}")]
pub struct BadPath {
    text: String,
    why: String,
}

impl IgnoredPaths {
    /// Stands for an item of a list that is ignored, so that the others keep their places.
    #[doc(hidden)]
    pub const STAND_IN: &str = "[IGNORED]";

    pub fn parse(texts: &[String]) -> Result<IgnoredPaths, BadPath> {
        let parse =
            |text: &String| ignored_path(&text.as_str().into()).map_err(|why| BadPath { text: text.clone(), why });
        texts.iter().map(parse).collect::<Result<_, _>>().map(IgnoredPaths::new)
    }

    pub(crate) fn new(paths: Vec<JsonPath>) -> IgnoredPaths {
        IgnoredPaths(AssertUnwindSafe(paths))
    }

    pub fn texts(&self) -> Vec<String> {
        self.0.iter().map(JsonPath::to_string).collect()
    }

    pub fn remove_from(&self, mut value: Value) -> Value {
        let mut places = Vec::new();
        for found in self.0.iter().flat_map(|path| path.query_located(&value)) {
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
                None => value.pointer_mut(&pointer).into_iter().for_each(|item| *item = IgnoredPaths::STAND_IN.into()),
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
