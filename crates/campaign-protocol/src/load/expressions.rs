//! Expressions and templates, and the names that they may use where they stand.

use std::ops::Range;

use campaign_expr::{Expression, Piece, Template, Use, find_word, split_template};
use campaign_json::did_you_mean;
use jsonc_parser::ast::Value as Node;
use serde_json::Value;

use super::loader::{Loader, Origin};
use super::names::{self, Verdict};
use super::nodes::Field;
use super::tree::{span, to_value};
use crate::settings::Checked;

#[derive(Clone, Copy, PartialEq)]
pub enum Place<'c> {
    /// Before the server starts.
    Startup,
    /// Before a case is sent, or after all of them.
    Input,
    /// As `Input`, for a template whose value must follow from the evidence.
    FromEvidence,
    /// `own` is the name of the case, if it can read its own receipt in `cases`.
    Reply {
        own: &'c str,
    },
    /// The `when` and `say` of an agent's `user`.
    FollowUp,
    /// When the server asks something during a call.
    Request,
    /// The settings of `repeat` and `for_each`.
    Repeat,
    Measure,
    Gate,
    /// The gates over all rounds.
    Compare,
}

/// An expression's text and where it stands.
pub(super) struct Site<'s> {
    node: &'s Node<'s>,
    /// The offset of the expression in its string.
    offset: usize,
    source: &'s str,
    pub place: Place<'s>,
    pub is_template: bool,
}

impl Loader<'_> {
    pub(super) fn condition(&mut self, field: Option<Field<'_>>, place: Place<'_>) -> Option<Expression> {
        let field = field?;
        let source = match field.node {
            Node::StringLit(text) => &text.value,
            Node::BooleanLit(flag) if flag.value => "true",
            Node::BooleanLit(_) => "false",
            _ => {
                self.wrong_type(field, "an expression in a string");
                return None;
            }
        };
        self.compile(&Site { node: field.node, offset: 0, source, place, is_template: false })
    }

    /// One expression, or a list of them.
    pub(super) fn clauses(&mut self, field: Option<Field<'_>>, place: Place<'_>) -> Vec<Expression> {
        let Some(list) = field.and_then(|field| field.node.as_array()) else {
            return Vec::from_iter(self.condition(field, place));
        };
        if list.elements.is_empty() {
            self.error(span(list), "an empty list checks nothing", "add an expression");
        }
        let mut clauses = Vec::with_capacity(list.elements.len());
        clauses.extend(self.list(field).filter_map(|clause| self.condition(Some(clause), place)));
        clauses
    }

    /// A template, checked by `read` at once if it is a literal.
    pub(super) fn checked<T>(
        &mut self,
        field: Option<Field<'_>>,
        place: Place<'_>,
        read: impl FnOnce(&Value) -> Checked<T>,
    ) -> Option<Template> {
        let field = field?;
        let errors = self.diagnostics.len();
        let template = self.template(field.node, place);
        if let Some(Err(why)) = template.literal().filter(|_| errors == self.diagnostics.len()).map(read) {
            self.error(field.span(), format!("`{}` {why}", field.key), "");
        }
        Some(template)
    }

    pub(super) fn template(&mut self, node: &Node<'_>, place: Place<'_>) -> Template {
        let text = match node {
            Node::Array(list) => {
                return Template::list(list.elements.iter().map(|item| self.template(item, place)).collect());
            }
            Node::Object(object) => {
                let members = object
                    .properties
                    .iter()
                    .map(|member| (member.name.as_str().to_owned(), self.template(&member.value, place)));
                return Template::object(members.collect());
            }
            Node::StringLit(text) if text.value.contains("${{") => &*text.value,
            literal => return Template::Literal(to_value(literal)),
        };
        let pieces = split_template(text).unwrap_or_else(|open| {
            self.error(self.locate(node, open..open + 3), "this template is never closed", "end it with `}}`");
            Vec::new()
        });
        let mut parts = Vec::new();
        for piece in pieces {
            parts.extend(match piece {
                Piece::Text(range) => Some(Template::Literal(text[range].into())),
                Piece::Code(range) => {
                    let site = Site { node, offset: range.start, source: &text[range], place, is_template: true };
                    self.compile(&site).map(Template::Expression)
                }
            });
        }
        <[Template; 1]>::try_from(parts).map_or_else(Template::Joined, |[sole]| sole)
    }

    /// From bytes of a string's value to bytes of the file, where escapes are longer.
    fn locate(&self, node: &Node<'_>, range: Range<usize>) -> Range<usize> {
        let whole = span(node);
        let Some(text) = node.as_string_lit() else { return whole };
        let position = |target: usize| {
            let before = text.value.char_indices().take_while(|(offset, _)| *offset < target);
            before.fold(whole.start + 1, |at, (_, c)| match self.text.as_bytes().get(at..at + 2) {
                Some(b"\\u") => at + 6 * c.len_utf16(),
                Some([b'\\', _]) => at + 2,
                _ => at + c.len_utf8(),
            })
        };
        position(range.start)..position(range.end).max(position(range.start) + 1)
    }

    fn within(&self, site: &Site<'_>, range: Range<usize>) -> Range<usize> {
        self.locate(site.node, site.offset + range.start..site.offset + range.end)
    }

    pub(super) fn at_word(&self, site: &Site<'_>, word: &str) -> Range<usize> {
        self.within(site, find_word(site.source, word))
    }

    fn compile(&mut self, site: &Site<'_>) -> Option<Expression> {
        let expression = match self.compiler.compile(site.source) {
            Ok(expression) => expression,
            Err(mistakes) => {
                mistakes
                    .into_iter()
                    .for_each(|mistake| self.error(self.within(site, mistake.span), mistake.message, mistake.help));
                return None;
            }
        };
        for (root, shape) in expression.reads().names() {
            self.check_variable(site, root, shape);
        }
        // A stored protocol is spared, so that a run made before a check came in still opens.
        if !matches!(self.origin, Origin::Run(_)) {
            for used in self.compiler.last_uses().to_vec() {
                self.check_use(site, &used);
            }
        }
        let line = self.line(span(site.node).start);
        self.protocol.warnings.extend(self.compiler.take_doubts().into_iter().map(|doubt| (line, doubt)));
        self.protocol.reads.merge(expression.reads());
        self.protocol.reads_notifications |= site.source.contains("notifications");
        if site.is_template {
            self.protocol.template_reads.merge(expression.reads());
        }
        Some(expression)
    }

    fn check_use(&mut self, site: &Site<'_>, used: &Use) {
        match names::judge(used, &self.protocol) {
            Verdict::Possible => {}
            Verdict::CaseName(name) => self.compared_case_names.push((name.to_owned(), self.at_word(site, name))),
            Verdict::Impossible { what, name, help } => {
                self.error(self.at_word(site, name), format!("unknown {what} `{name}`"), help)
            }
        }
    }

    pub(super) fn report_impossible_case_names(&mut self) {
        for (name, at) in std::mem::take(&mut self.compared_case_names) {
            if self.protocol.case_behind(&name).is_none()
                && !self.diagnostics.iter().any(|reported| reported.span == at)
            {
                let help = did_you_mean(&name, self.protocol.case_names());
                self.error(at, format!("unknown case `{name}`"), help);
            }
        }
    }
}
