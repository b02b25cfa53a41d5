//! JSON with `${{ EXPR }}` in its strings.

use std::borrow::Cow;
use std::ops::Range;

use serde_json::Value;

use crate::expression::Expression;
use crate::scope::{EvalError, Scope};

const OPEN: &str = "${{";

/// A byte range of a template's text.
#[derive(Clone, Debug, PartialEq)]
pub enum Piece {
    Text(Range<usize>),
    Code(Range<usize>),
}

/// Splits a string at its templates. The error is the offset of a `${{` that is never closed.
pub fn split_template(text: &str) -> Result<Vec<Piece>, usize> {
    let mut pieces = Vec::new();
    let mut done = 0;
    while let Some(open) = text[done..].find(OPEN).map(|at| done + at) {
        let start = open + OPEN.len();
        let end = start + code_length(&text.as_bytes()[start..]).ok_or(open)?;
        pieces.extend([Piece::Text(done..open), Piece::Code(start..end)]);
        done = end + 2;
    }
    pieces.push(Piece::Text(done..text.len()));
    pieces.retain(|piece| !matches!(piece, Piece::Text(range) if range.is_empty()));
    Ok(pieces)
}

/// The length up to the `}}` that is outside every CEL string and map.
fn code_length(code: &[u8]) -> Option<usize> {
    let mut at = 0;
    let mut depth = 0usize;
    loop {
        match *code.get(at)? {
            b'}' if depth == 0 && code.get(at + 1) == Some(&b'}') => return Some(at),
            b'}' => depth = depth.saturating_sub(1),
            b'{' => depth += 1,
            quote @ (b'"' | b'\'') => {
                let raw = at > 0 && matches!(code[at - 1], b'r' | b'R');
                let closing = &code[at..at + if code[at..].starts_with(&[quote; 3]) { 3 } else { 1 }];
                at += closing.len();
                while !code.get(at..)?.starts_with(closing) {
                    at += if !raw && code.get(at) == Some(&b'\\') { 2 } else { 1 };
                }
                at += closing.len() - 1;
            }
            _ => {}
        }
        at += 1;
    }
}

#[derive(Clone, Debug)]
pub enum Template {
    Literal(Value),
    /// A template alone in its string, which keeps its JSON type.
    Expression(Expression),
    Joined(Vec<Template>),
    List(Vec<Template>),
    Object(Vec<(String, Template)>),
}

impl Template {
    pub fn list(items: Vec<Template>) -> Template {
        if items.iter().any(|item| item.literal().is_none()) {
            return Template::List(items);
        }
        Template::Literal(items.into_iter().filter_map(Template::into_literal).collect())
    }

    pub fn object(members: Vec<(String, Template)>) -> Template {
        if members.iter().any(|(_, member)| member.literal().is_none()) {
            return Template::Object(members);
        }
        let mut literal = serde_json::Map::with_capacity(members.len());
        literal.extend(members.into_iter().filter_map(|(key, member)| Some((key, member.into_literal()?))));
        Template::Literal(Value::Object(literal))
    }

    pub fn literal(&self) -> Option<&Value> {
        if let Template::Literal(value) = self { Some(value) } else { None }
    }

    fn into_literal(self) -> Option<Value> {
        if let Template::Literal(value) = self { Some(value) } else { None }
    }

    pub fn expressions(&self) -> Vec<&Expression> {
        match self {
            Template::Literal(_) => Vec::new(),
            Template::Expression(expression) => vec![expression],
            Template::Joined(parts) | Template::List(parts) => parts.iter().flat_map(Template::expressions).collect(),
            Template::Object(members) => members.iter().flat_map(|(_, member)| member.expressions()).collect(),
        }
    }

    pub fn render(&self, scope: &dyn Scope) -> Result<Value, EvalError> {
        match self {
            Template::Literal(value) => Ok(value.clone()),
            Template::Expression(expression) => expression.evaluate(scope),
            Template::Joined(parts) => {
                parts.iter().map(|part| part.render_text(scope)).collect::<Result<String, _>>().map(Value::from)
            }
            Template::List(items) => items.iter().map(|item| item.render(scope)).collect(),
            Template::Object(members) => {
                members.iter().map(|(key, member)| Ok((key.clone(), member.render(scope)?))).collect()
            }
        }
    }

    /// Renders as text: a string as it is, anything else as JSON.
    pub fn render_text(&self, scope: &dyn Scope) -> Result<String, EvalError> {
        self.render(scope).map(|value| Template::text_of(&value).into_owned())
    }

    pub fn text_of(value: &Value) -> Cow<'_, str> {
        value.as_str().map_or_else(|| value.to_string().into(), Cow::Borrowed)
    }

    /// Whether `value` can be a rendering of this template. `known` gives the value of each part that can be
    /// evaluated, and any other part matches anything.
    pub fn admits(&self, value: &Value, known: &dyn Fn(&Template) -> Option<Value>) -> bool {
        match (self, value) {
            (Template::Literal(literal), _) => literal == value,
            (Template::List(items), Value::Array(values)) => {
                items.len() == values.len() && items.iter().zip(values).all(|(item, value)| item.admits(value, known))
            }
            (Template::Object(members), Value::Object(values)) => {
                let admitted = |(key, member): &(String, Template)| {
                    values.get(key).is_some_and(|value| member.admits(value, known))
                };
                members.len() == values.len() && members.iter().all(admitted)
            }
            (Template::Expression(_) | Template::Joined(_), _) => known(self).is_none_or(|expected| expected == *value),
            _ => false,
        }
    }
}

/// A template that gives `text`, whatever is in it. What a server wrote must never be expanded.
pub fn as_literal(text: &str) -> String {
    text.replace("${{", "${{ '${{' }}")
}
