//! The demo's tools. Every path that they take or report is relative to the workspace.

use std::io::{self, Write};
use std::path::Path;

use campaign_os::{Dir, Kind};
use serde_json::{Value, json};

/// Output longer than twice this many lines keeps only its head and tail.
const KEPT_LINES: usize = 20;
const MAX_COUNT: u64 = 100_000;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    BadArgument(String),
    #[error("the content is not valid JSON: {0}")]
    Syntax(serde_json::Error),
    #[error("{0}")]
    Refused(&'static str),
    #[error("{0}")]
    Io(#[from] io::Error),
}

pub fn catalog() -> Value {
    let tool = |name: &str, description: &str, read_only: bool, properties: Value, required: &[&str]| {
        json!({"name": name, "description": description, "annotations": {"readOnlyHint": read_only},
               "inputSchema": {"type": "object", "properties": properties, "required": required}})
    };
    let text = json!({"type": "string"});
    json!([
        tool("echo", "Returns its text.", true, json!({"text": text}), &["text"]),
        tool(
            "file_write",
            "Writes a file in the workspace. A .json file must be valid JSON.",
            false,
            json!({"path": text, "content": text, "overwrite": {"type": "boolean"}}),
            &["path", "content"]
        ),
        tool(
            "file_edit",
            "Replaces the one occurrence of `search` in a file.",
            false,
            json!({"path": text, "search": text, "replace": text}),
            &["path", "search", "replace"]
        ),
        tool(
            "file_read",
            "Reads a file. Long content is truncated, and saved whole.",
            false,
            json!({"path": text}),
            &["path"]
        ),
        tool(
            "count",
            "Prints numbered lines. Long output is truncated, and saved whole.",
            false,
            json!({"lines": {"type": "integer", "minimum": 1, "maximum": MAX_COUNT}}),
            &["lines"]
        ),
        tool(
            "click",
            "Clicks a simulated control and reports the effect. `covered` needs the foreground; `canvas` cannot be observed.",
            false,
            json!({"target": {"enum": ["button", "covered", "canvas"]}, "delivery_mode": {"enum": ["background", "foreground"]}}),
            &["target"]
        ),
    ])
}

fn text<'a>(arguments: &'a Value, name: &str) -> Result<&'a str, Error> {
    arguments[name].as_str().ok_or_else(|| Error::BadArgument(format!("`{name}` must be a string")))
}

pub struct Workspace(Dir);

impl Workspace {
    pub fn open(path: &Path) -> io::Result<Workspace> {
        std::fs::create_dir_all(path)?;
        Dir::open(path).map(Workspace)
    }

    /// `None` for an unknown tool.
    pub fn call(&self, tool: &str, arguments: &Value) -> Option<Result<Value, Error>> {
        Some(match tool {
            "echo" => text(arguments, "text").map(|text| json!({"text": text})),
            "file_write" => self.file_write(arguments),
            "file_edit" => self.file_edit(arguments),
            "file_read" => text(arguments, "path").and_then(|path| self.truncated("content", self.read(path)?)),
            "count" => self.count(arguments),
            "click" => self.click(arguments),
            _ => return None,
        })
    }

    fn read(&self, path: &str) -> io::Result<String> {
        io::read_to_string(self.0.open_file(path)?)
    }

    fn write(&self, path: &str, content: &str) -> Result<Value, Error> {
        let is_json = path.to_ascii_lowercase().ends_with(".json");
        if is_json {
            serde_json::from_str::<Value>(content).map_err(Error::Syntax)?;
        }
        if self.0.kind(path) == Some(Kind::File) {
            self.0.remove(path)?;
        }
        self.0.create_file(path)?.write_all(content.as_bytes())?;
        Ok(
            json!({"success": true, "path": path, "bytes": content.len(), "verification": if is_json { "passed" } else { "skipped" }}),
        )
    }

    fn file_write(&self, arguments: &Value) -> Result<Value, Error> {
        let path = text(arguments, "path")?;
        let content = text(arguments, "content")?;
        if self.0.kind(path).is_some() && arguments["overwrite"] != true {
            return Err(Error::Refused("the file exists; pass `overwrite`"));
        }
        self.write(path, content)
    }

    fn file_edit(&self, arguments: &Value) -> Result<Value, Error> {
        let path = text(arguments, "path")?;
        let search = text(arguments, "search")?;
        let replace = text(arguments, "replace")?;
        let content = self.read(path)?;
        if content.matches(search).count() != 1 {
            return Err(Error::Refused("`search` must occur exactly once"));
        }
        self.write(path, &content.replacen(search, replace, 1))
    }

    fn count(&self, arguments: &Value) -> Result<Value, Error> {
        let lines = arguments["lines"].as_u64().filter(|lines| (1..=MAX_COUNT).contains(lines));
        let lines = lines.ok_or_else(|| Error::BadArgument(format!("`lines` must be from 1 to {MAX_COUNT}")))?;
        self.truncated("stdout", (1..=lines).map(|number| format!("line {number}\n")).collect())
    }

    fn truncated(&self, key: &str, whole: String) -> Result<Value, Error> {
        let lines: Vec<&str> = whole.split_inclusive('\n').collect();
        let Some(omitted @ 1..) = lines.len().checked_sub(2 * KEPT_LINES) else {
            return Ok(json!({"success": true, key: whole, "truncated": false}));
        };
        let saved = (1u64..)
            .map(|number| format!("outputs/{number}.txt"))
            .find(|path| self.0.kind(path).is_none())
            .unwrap_or_default();
        self.write(&saved, &whole)?;
        let shown = format!(
            "{}… {omitted} lines omitted …\n{}",
            lines[..KEPT_LINES].concat(),
            lines[KEPT_LINES + omitted..].concat()
        );
        Ok(json!({"success": true, key: shown, "truncated": true, "full_output": saved}))
    }

    /// A click that lands is noted in `clicks.log`, so that a gate can check the effect and not just the reply.
    fn click(&self, arguments: &Value) -> Result<Value, Error> {
        let mode = arguments.get("delivery_mode").map_or(Ok("background"), |_| text(arguments, "delivery_mode"))?;
        match (text(arguments, "target")?, mode) {
            ("covered", "background") => Ok(json!({
                "effect": "suspected_noop", "code": "background_unavailable", "degraded": true, "path": "accessibility",
                "escalation": {"recommended": "foreground", "reason": "another window covers the control"},
            })),
            ("canvas", "background" | "foreground") => {
                Ok(json!({"effect": "unverifiable", "verified": false, "path": "pixels"}))
            }
            (target @ ("button" | "covered"), "background" | "foreground") => {
                self.write("clicks.log", &format!("{}{target} {mode}\n", self.read("clicks.log").unwrap_or_default()))?;
                Ok(json!({"effect": "confirmed", "verified": true, "path": "accessibility"}))
            }
            _ => Err(Error::BadArgument("unknown `target` or `delivery_mode`".into())),
        }
    }
}
