//! Expressions that parse but can never mean what their author meant.

use std::ops::Range;

use campaign_json::did_you_mean;
use cel::IdedExpr;
use cel::common::ast::{CallExpr, Expr, LiteralValue, operators};

use crate::functions::regexes::{WordBoundary, with_ascii_classes};
use crate::rules::Rules;
use crate::syntax::names::{GLOBALS, METHODS};
use crate::syntax::path::{Step, binary, children, is_optional, path_of};

/// Evaluation recurses, so depth is what bounds its stack.
const MAX_DEPTH: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub struct Mistake {
    /// Bytes of the expression's source.
    pub span: Range<usize>,
    pub message: String,
    pub help: String,
}

/// Where `word` stands alone in `source`, or else all of `source`. Syntax trees keep no positions.
pub fn find_word(source: &str, word: &str) -> Range<usize> {
    let in_word = |c: char| c.is_alphanumeric() || c == '_';
    let alone = |&(at, _): &(usize, &str)| {
        let joins_left = source[..at].ends_with(in_word) && word.starts_with(in_word);
        let joins_right = source[at + word.len()..].starts_with(in_word) && word.ends_with(in_word);
        !(joins_left || joins_right)
    };
    source.match_indices(word).find(alone).map_or(0..source.len(), |(at, _)| at..at + word.len())
}

pub fn lint(tree: &IdedExpr, source: &str, rules: Rules) -> Vec<Mistake> {
    let mut mistakes = Vec::new();
    let mut pending = vec![(tree, 0)];
    while let Some((expr, depth)) = pending.pop() {
        if depth > MAX_DEPTH {
            let message = format!("the expression is nested deeper than the limit of {MAX_DEPTH} levels");
            return vec![Mistake { span: 0..source.len(), message, help: "split it into clauses".into() }];
        }
        let found = match &expr.expr {
            Expr::Call(call) if call.func_name.starts_with(char::is_alphabetic) => check_function(call),
            Expr::Call(_) => check_operator(expr, rules),
            Expr::Struct(message) => {
                Some((message.type_name.clone(), "there are no message types".into(), "write a map".into()))
            }
            _ => None,
        };
        mistakes.extend(found.map(|(word, message, help)| Mistake { span: find_word(source, &word), message, help }));
        pending.extend(children(expr).into_iter().rev().map(|child| (child, depth + 1)));
    }
    mistakes
}

/// The word to point at, the message and the help.
type Found = Option<(String, String, String)>;

fn check_function(call: &CallExpr) -> Found {
    let name = call.func_name.as_str();
    let (table, other) = if call.target.is_some() { (METHODS, GLOBALS) } else { (GLOBALS, METHODS) };
    let found = |message, help| Some((name.to_owned(), message, help));
    let Some((_, arity)) = table.iter().find(|(known, _)| *known == name) else {
        let help = match (name, other.iter().any(|(known, _)| *known == name)) {
            ("len" | "length" | "count", _) => "did you mean `size`?".to_owned(),
            (_, true) if call.target.is_some() => format!("write it as `{name}(value)`"),
            (_, true) => format!("write it as `value.{name}(…)`"),
            (_, false) => did_you_mean(name, table.iter().map(|(known, _)| *known)),
        };
        return found(format!("unknown function `{name}`"), help);
    };
    if !arity.contains(&call.args.len()) {
        let help =
            format!("it takes {}", arity.clone().map(|count| count.to_string()).collect::<Vec<_>>().join(" or "));
        return found(format!("`{name}` cannot take {} argument(s)", call.args.len()), help);
    }
    if name == "sortBy" {
        return found("`sortBy` takes a variable and a key".into(), "write `list.sortBy(x, x.name)`".into());
    }
    match call.args.last().map(|argument| &argument.expr) {
        Some(Expr::Literal(LiteralValue::String(pattern))) if name == "matches" => {
            let error = regex::Regex::new(pattern.inner())
                .or_else(|_| regex::Regex::new(&with_ascii_classes(pattern.inner(), WordBoundary::Ascii)))
                .err()?
                .to_string();
            let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            found(
                format!("invalid regular expression: {cause}"),
                "the syntax is RE2's; escape a literal bracket".into(),
            )
        }
        _ => None,
    }
}

fn check_operator(expr: &IdedExpr, rules: Rules) -> Found {
    let (operator, left, right) = binary(expr)?;
    let is_latency = |side| path_of(side).is_some_and(|path| path.last() == Some(&Step::Key("latency_seconds")));
    let is_int = |side: &IdedExpr| matches!(side.expr, Expr::Literal(LiteralValue::Int(_)));
    let found = |word: &str, message: &str, help: String| Some((word.to_owned(), message.to_owned(), help));
    match (operator, path_of(left).as_deref()) {
        (operators::SUBSTRACT, Some([Step::Key(root @ ("cases" | "artifacts")), Step::Key(name)])) => {
            found(name, "the hyphen in this name is read as a minus", format!("write `{root}['{name}-…']`"))
        }
        (operators::EQUALS | operators::NOT_EQUALS, _) if is_optional(left) != is_optional(right) => {
            let plain = if is_optional(left) { right } else { left };
            let wrapped = matches!(&plain.expr, Expr::Call(call) if ["of", "none"].contains(&call.func_name.as_str()));
            found("?", "an optional never equals a plain value", "add `.orValue(default)`".into()).filter(|_| !wrapped)
        }
        (operators::ADD | operators::SUBSTRACT | operators::MULTIPLY | operators::DIVIDE, _)
            if rules < Rules::Format2 && (is_latency(left) && is_int(right) || is_int(left) && is_latency(right)) =>
        {
            found("latency_seconds", "arithmetic cannot mix a double and an int", "write `1000.0` for `1000`".into())
        }
        _ => None,
    }
}
