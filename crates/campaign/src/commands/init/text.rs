//! A string of a client's config, with the references to variables that the client would expand.

use std::path::Path;

use campaign_expr::as_literal;
use serde_json::Value;

/// How a client writes a reference.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    /// Nothing is expanded.
    Plain,
    /// `${VAR}`, `${VAR:-default}`, `${env:VAR}`, `${input:ID}` and `${workspaceFolder}`.
    Dollar,
    /// As `Dollar`, and `$VAR`.
    Shell,
    /// `{env:VAR}` and `{file:PATH}`.
    Braces,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Piece {
    Literal(String),
    Variable {
        name: String,
        default: Option<String>,
    },
    /// The folder that the client has open.
    Workspace,
    /// What only the client can supply, such as the answer to a prompt. A variable stands in for it.
    Asked {
        reference: String,
        name: String,
    },
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Text(pub Vec<Piece>);

impl Text {
    pub fn plain(text: &str) -> Text {
        Text(vec![Piece::Literal(text.to_owned())])
    }

    pub fn variable(name: &str, default: Option<&str>) -> Text {
        Text(vec![variable(name, default)])
    }

    pub fn parse(text: &str, syntax: Syntax, workspace: &Path) -> Text {
        let opening = match syntax {
            Syntax::Plain => return Text::plain(text),
            Syntax::Shell => return Text::parse(&with_braces(text), Syntax::Dollar, workspace),
            Syntax::Dollar => "${",
            Syntax::Braces => "{",
        };
        let mut pieces = Vec::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once(opening) {
            let known =
                after.split_once('}').and_then(|(inner, after)| Some((reference(inner, syntax, workspace)?, after)));
            let (piece, after) = known.unwrap_or((Piece::Literal(opening.to_owned()), after));
            pieces.extend([Piece::Literal(before.to_owned()), piece]);
            rest = after;
        }
        pieces.push(Piece::Literal(rest.to_owned()));
        let mut joined = Vec::new();
        for piece in pieces {
            match (joined.last_mut(), piece) {
                (Some(Piece::Literal(text)), Piece::Literal(more)) => text.push_str(&more),
                (_, Piece::Literal(text)) if text.is_empty() => {}
                (_, piece) => joined.push(piece),
            }
        }
        Text(joined)
    }

    /// With a leading `~/` read as the home folder.
    pub fn with_home(mut self) -> Text {
        if let Some(Piece::Literal(start)) =
            self.0.first_mut().filter(|first| matches!(first, Piece::Literal(text) if text.starts_with("~/")))
        {
            start.remove(0);
            self.0.insert(0, variable("HOME", None));
        }
        self
    }

    /// The whole text, if it has no reference.
    pub fn as_plain(&self) -> Option<&str> {
        match self.0.as_slice() {
            [] => Some(""),
            [Piece::Literal(text)] => Some(text),
            _ => None,
        }
    }

    /// With `${}` in the place of each reference.
    pub fn without_references(&self) -> String {
        self.0.iter().map(|piece| if let Piece::Literal(text) = piece { text } else { "${}" }).collect()
    }

    /// What the text is on this machine, now.
    pub fn value(&self, workspace: &Path) -> String {
        let value = |piece: &Piece| match piece {
            Piece::Literal(text) => text.clone(),
            Piece::Variable { name, default } => std::env::var(name).ok().or(default.clone()).unwrap_or_default(),
            Piece::Asked { name, .. } => std::env::var(name).unwrap_or_default(),
            Piece::Workspace => workspace.to_string_lossy().into_owned(),
        };
        self.0.iter().map(value).collect()
    }

    /// The text as a protocol's template, in which `workspace` is one already.
    pub fn template(&self, workspace: &str) -> String {
        let template = |piece: &Piece| match piece {
            Piece::Literal(text) => as_literal(text),
            Piece::Variable { name, default: None } | Piece::Asked { name, .. } => {
                format!("${{{{ env[{}] }}}}", quoted(name))
            }
            Piece::Variable { name, default: Some(default) } => {
                format!("${{{{ env[?{}].orValue({}) }}}}", quoted(name), quoted(default))
            }
            Piece::Workspace => workspace.to_owned(),
        };
        self.0.iter().map(template).collect()
    }
}

/// `text` with `${VAR}` for each `$VAR`.
fn with_braces(text: &str) -> String {
    let mut pieces = text.split('$');
    let mut braced = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let rest = piece.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        let name = &piece[..piece.len() - rest.len()];
        let is_name = name.starts_with(|c: char| !c.is_ascii_digit());
        braced += &if is_name { format!("${{{name}}}{rest}") } else { format!("${piece}") };
    }
    braced
}

/// A string of an expression.
fn quoted(text: &str) -> String {
    let is_simple = !text.contains(['\'', '\\']) && !text.contains(char::is_control);
    if is_simple { format!("'{text}'") } else { Value::from(text).to_string() }
}

fn variable(name: &str, default: Option<&str>) -> Piece {
    Piece::Variable { name: name.to_owned(), default: default.map(str::to_owned) }
}

fn reference(inner: &str, syntax: Syntax, workspace: &Path) -> Option<Piece> {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let asked = |about: &str| {
        let name = about.chars().map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_uppercase() } else { '_' });
        Piece::Asked { reference: inner.to_owned(), name: name.collect::<String>().trim_matches('_').to_owned() }
    };
    // The clients that write `env:` read a variable that is not set as empty.
    if let Some(name) = inner.strip_prefix("env:").filter(|name| is_name(name)) {
        return Some(variable(name, Some("")));
    }
    if syntax == Syntax::Braces {
        return inner.strip_prefix("file:").map(|path| asked(path.rsplit('/').next().unwrap_or(path)));
    }
    Some(match (inner, inner.split_once(':')) {
        ("workspaceFolder" | "workspaceRoot" | "cwd", _) | (_, Some(("workspaceFolder", _))) => Piece::Workspace,
        ("workspaceFolderBasename", _) => Piece::Literal(workspace.file_name()?.to_string_lossy().into_owned()),
        ("userHome", _) => variable("HOME", None),
        ("pathSeparator" | "/", _) => Piece::Literal("/".to_owned()),
        (_, Some(("input" | "config" | "command", id))) => asked(id),
        (_, Some((name, rest))) if is_name(name) => variable(name, Some(rest.strip_prefix('-')?)),
        _ if is_name(inner) => variable(inner, None),
        _ => return None,
    })
}
