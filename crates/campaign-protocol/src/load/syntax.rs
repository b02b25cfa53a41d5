//! JSON with comments and trailing commas.

use std::collections::HashSet;

use jsonc_parser::CollectOptions;
use jsonc_parser::ast::Value as Node;

use super::loader::Loader;
use super::tree::span;
use crate::row_files::{MAX_CASES, MAX_VALUES};

pub const TOO_MANY_CASES: &str = "the protocol has more cases than the limit of 1,000,000";
const MAX_DEPTH: usize = 100;
const TOO_DEEP: &str = "the protocol is nested deeper than the limit of 100 levels";

impl<'a> Loader<'a> {
    pub(super) fn parse(&mut self) -> Option<Node<'a>> {
        if let Some(limit) = passed_limit(self.text) {
            self.error(0..1, limit, "split the protocol, or put its data in `for_each` rows");
            return None;
        }
        match jsonc_parser::parse_to_ast(self.text, &CollectOptions::default(), &campaign_json::typed_options())
            .map(|parsed| parsed.value)
        {
            Ok(Some(root)) => return self.check_tree(&root, 0).then_some(root),
            Ok(None) => self.error(0..0, "the protocol is empty", "`campaign init` writes one to start from"),
            Err(error) => {
                let at = error.range().start..error.range().end;
                let cause = error.kind().to_string();
                let curly = self.text.get(at.start..).is_some_and(|rest| rest.starts_with(['“', '”', '‘', '’']));
                let help = if curly {
                    "use straight double quotes"
                } else {
                    "a protocol is JSON; comments and trailing commas are allowed"
                };
                let message = if cause.contains("nesting depth") {
                    TOO_DEEP.to_owned()
                } else {
                    format!("this is not JSON: {cause}")
                };
                self.error(at, message, help);
            }
        }
        None
    }

    /// Reports duplicate keys. False if the tree is too deep to walk.
    fn check_tree(&mut self, node: &Node<'_>, depth: usize) -> bool {
        match node {
            Node::Array(_) | Node::Object(_) if depth >= MAX_DEPTH => {
                self.error(span(node), TOO_DEEP, "flatten it");
                false
            }
            Node::Array(list) => list.elements.iter().all(|item| self.check_tree(item, depth + 1)),
            Node::Object(object) => {
                let mut seen = HashSet::new();
                for member in object.properties.iter().filter(|member| !seen.insert(member.name.as_str())) {
                    self.error(
                        span(&member.name),
                        format!("duplicate key `{}`", member.name.as_str()),
                        "keep one of the two",
                    );
                }
                object.properties.iter().all(|member| self.check_tree(&member.value, depth + 1))
            }
            _ => true,
        }
    }
}

/// Counts without building a tree, so that a protocol past a limit is refused in little memory.
fn passed_limit(text: &str) -> Option<&'static str> {
    use jsonc_parser::tokens::Token;
    if text.len() < 2 << 20 {
        return None;
    }
    let mut scanner = jsonc_parser::Scanner::new(text, &Default::default());
    let mut depth = 0usize;
    let mut values = 0;
    let mut cases = 0;
    let mut in_cases = false;
    while let Ok(Some(token)) = scanner.scan() {
        match token {
            Token::String(key) if depth == 1 => in_cases = key == "cases" || key == "teardown",
            Token::OpenBrace | Token::OpenBracket => {
                cases += usize::from(in_cases && depth == 2);
                depth += 1;
                values += 1;
            }
            Token::CloseBrace | Token::CloseBracket => depth = depth.saturating_sub(1),
            Token::Comma => values += 1,
            _ => {}
        }
        if cases > MAX_CASES {
            return Some(TOO_MANY_CASES);
        }
    }
    (values > MAX_VALUES).then_some("the protocol has more values than the limit of 12,000,000")
}
