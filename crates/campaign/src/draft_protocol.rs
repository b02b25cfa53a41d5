//! A protocol that a command puts together around a server, for `call` and `probe`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use campaign_expr::as_literal;
use campaign_json::Limits;
use campaign_protocol::Loaded;
use serde_json::{Value, json};

use crate::args::{Headers, Params};
use crate::console::Console;
use crate::protocols;
use crate::remote::Remote;

pub const WORKSPACE: &str = "${{ run.workspace }}";

#[derive(Clone)]
pub struct Draft {
    pub protocol: Value,
    pub dir: PathBuf,
    /// The values of its params.
    pub set: Vec<(String, String)>,
}

/// `value` as a template that gives it, in any run. `workspace` is the path that stands for that of the run.
pub fn as_template(value: &Value, workspace: &str) -> Value {
    match value {
        Value::String(text) => match text.strip_prefix(workspace) {
            Some(rest) => format!("{WORKSPACE}{}", as_literal(rest)).into(),
            None => as_literal(text).into(),
        },
        Value::Array(items) => items.iter().map(|item| as_template(item, workspace)).collect(),
        Value::Object(members) => {
            members.iter().map(|(key, member)| (key.as_str(), as_template(member, workspace))).collect()
        }
        scalar => scalar.clone(),
    }
}

/// A protocol with arms gets the params of its first, as defaults.
fn as_single_run(mut protocol: Value) -> Value {
    let mut remove = |key| protocol.as_object_mut().and_then(|keys| keys.shift_remove(key));
    let [arms, ..] = ["arms", "rounds", "compare", "snapshot"].map(&mut remove);
    let first_arm = arms.as_ref().and_then(|arms| arms.as_object()?.values().next()?.as_object());
    for (name, value) in first_arm.into_iter().flatten() {
        protocol["params"][name]["default"] = value.clone();
    }
    servers_in(&mut protocol)
        .into_iter()
        .filter_map(Value::as_object_mut)
        .for_each(|server| drop(server.shift_remove("snapshot")));
    protocol
}

pub fn servers_in(protocol: &mut Value) -> Vec<&mut Value> {
    let sections = protocol.as_object_mut().into_iter().flatten();
    let of_section = sections.flat_map(|(key, section)| match (key.as_str(), section) {
        ("server", server) => vec![server],
        ("servers", Value::Object(named)) => named.values_mut().collect(),
        _ => Vec::new(),
    });
    of_section.collect()
}

impl Draft {
    /// `target` is a URL or a protocol's path, unless there is a `command`. `None` if the protocol is refused, which has
    /// then been printed.
    pub fn of(
        target: &str,
        command: &[String],
        headers: &Headers,
        params: &Params,
        console: &Console,
    ) -> Result<Option<Draft>> {
        let dir = std::env::current_dir()?;
        if let Some(remote) = Remote::of(target, headers)? {
            let (protocol, set) = remote.as_protocol();
            return Ok(Some(Draft { protocol, dir, set }));
        }
        if command.is_empty() {
            let Some(loaded) = protocols::load(Path::new(target), console) else { return Ok(None) };
            let set = protocols::assignments(params, [&loaded].into_iter())?;
            let protocol = as_single_run(campaign_json::parse(&loaded.json, Limits::STORED)?);
            return Ok(Some(Draft { protocol, dir: loaded.dir, set }));
        }
        let mut draft = Draft { protocol: json!({"format_version": 2, "experiment": "call"}), dir, set: Vec::new() };
        let mut pass_around_workspace =
            |word: &String| Vec::from_iter(word.split(WORKSPACE).map(|part| draft.pass(part))).join(WORKSPACE);
        let words = Vec::from_iter(command.iter().map(&mut pass_around_workspace));
        draft.protocol["server"] = json!({"command": words[0], "args": words[1..]});
        Ok(Some(draft))
    }

    /// A template for a word of the command line. As a param it is never expanded, and may be a credential.
    pub fn pass(&mut self, word: &str) -> String {
        let name = format!("campaign_word_{}", self.set.len());
        self.protocol["params"][&name] = json!({"default": ""});
        self.set.push((name.clone(), word.to_owned()));
        format!("${{{{ params.{name} }}}}")
    }

    /// Messages call it `name`.
    pub fn load(&self, name: &str) -> Result<Loaded> {
        Ok(campaign_protocol::load::text(name, &format!("{:#}", self.protocol), &self.dir)?)
    }
}
