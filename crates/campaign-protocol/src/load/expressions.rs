//! Expressions and templates, and the names that they may use where they stand.

use std::ops::Range;

use campaign_evidence::{Catalog, FullReceipt};
use campaign_expr::{Expression, Piece, Shape, Template, Use, find_word, split_template};
use campaign_json::did_you_mean;
use jsonc_parser::ast::Value as Node;
use serde_json::Value;

use super::loader::{Loader, Origin};
use super::names::{self, Verdict};
use super::nodes::Field;
use super::tree::{span, to_value};
use crate::settings::Checked;

const AFTER_START: [&str; 3] = ["cases", "catalog", "catalogs"];
const OF_REPLY: [&str; 7] = ["notifications", "payload", "result", "outcome", "text", "error", "latency_seconds"];
const AT_THE_END: [&str; 5] = ["receipts", "artifacts", "files", "trials", "measures"];
const OF_TEMPLATE: [&str; 3] = ["env", "protocol", "runner"];

#[derive(Clone, Copy, PartialEq)]
pub enum Place<'c> {
    /// Before the server starts.
    Startup,
    /// Before a case is sent, or after all of them.
    Input {
        item: bool,
    },
    Reply {
        item: bool,
        own: &'c str,
    },
    /// When the server asks something during a call.
    Request {
        item: bool,
    },
    /// The settings of `repeat`.
    Repeat,
    Measure,
    Gate,
    /// The gates over all rounds.
    Compare,
}

/// An expression's text and where it stands.
struct Site<'s> {
    node: &'s Node<'s>,
    /// The offset of the expression in its string.
    offset: usize,
    source: &'s str,
    place: Place<'s>,
    is_template: bool,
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

    fn at_word(&self, site: &Site<'_>, word: &str) -> Range<usize> {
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
                let help = did_you_mean(&name, self.protocol.cases.iter().map(|case| case.name.as_str()));
                self.error(at, format!("unknown case `{name}`"), help);
            }
        }
    }

    fn check_variable(&mut self, site: &Site<'_>, root: &str, shape: &Shape) {
        let has_server = !matches!(site.place, Place::Startup | Place::Repeat | Place::Compare);
        let groups: [(&[&str], bool, &str); _] = [
            (&["params"], true, ""),
            (&["run"], site.place != Place::Repeat, ""),
            (&AFTER_START, has_server, "it exists only once the server has started"),
            (&["trial"], self.is_in_trial, "it exists only in the call and the checks of a case with `repeat`"),
            (&["gates"], matches!(site.place, Place::Gate | Place::Compare), "it exists only in gates and `summary`"),
            (&["arms"], site.place == Place::Compare, "it exists only in `compare`"),
            (
                &OF_REPLY,
                matches!(site.place, Place::Reply { .. }),
                "it exists only in conditions on a case's own reply; use `cases.NAME`",
            ),
            (&["request"], matches!(site.place, Place::Request { .. }), "it exists only in the `when` of an answer"),
            (
                &AT_THE_END,
                matches!(site.place, Place::Measure | Place::Gate),
                "it exists only in measures, gates and `summary`",
            ),
            (
                &OF_TEMPLATE,
                site.is_template && site.place != Place::Repeat,
                "a verdict must follow from the evidence alone; pass the value through a param",
            ),
            (
                &["item"],
                matches!(
                    site.place,
                    Place::Input { item: true } | Place::Request { item: true } | Place::Reply { item: true, .. }
                ),
                "it needs `for_each`",
            ),
        ];
        match groups.iter().find(|(names, ..)| names.contains(&root)) {
            Some((_, true, _)) => self.check_members(site, root, shape),
            Some((_, false, help)) => {
                let help = match site.place {
                    Place::Repeat => "`repeat` can read only `params`",
                    Place::Compare => "`compare` sees each round through `arms.NAME.status`, `.gates` and `.measures`",
                    _ => help,
                };
                self.error(self.at_word(site, root), format!("`{root}` cannot be used here"), help)
            }
            None => {
                let in_scope = groups.iter().filter(|group| group.1).flat_map(|group| group.0).copied();
                let help = match root {
                    "None" | "nil" => "did you mean `null`?".to_owned(),
                    _ if self.protocol.case_id(root).is_some() => format!("did you mean `cases.{root}`?"),
                    _ => did_you_mean(root, in_scope.chain(["true", "false"])),
                };
                self.error(self.at_word(site, root), format!("unknown name `{root}`"), help);
            }
        }
    }

    fn only_fields(&mut self, site: &Site<'_>, what: &str, shape: &Shape, known: &[&str]) {
        for (name, _) in shape.names().filter(|(name, _)| !known.contains(name)) {
            self.error(
                self.at_word(site, name),
                format!("unknown {what} `{name}`"),
                did_you_mean(name, known.iter().copied()),
            );
        }
    }

    fn check_members(&mut self, site: &Site<'_>, root: &str, shape: &Shape) {
        match root {
            "run" if site.is_template => {
                self.only_fields(site, "field of `run`", shape, &["id", "dir", "workspace", "port"])
            }
            "run" => self.only_fields(site, "field of `run` outside a template", shape, &["id"]),
            "protocol" => self.only_fields(site, "field of `protocol`", shape, &["dir"]),
            "catalog" => self.only_fields(site, "field of the catalog", shape, &Vec::from_iter(Catalog::fields())),
            "catalogs" if self.protocol.server_name(0).is_none() => {
                self.error(self.at_word(site, root), "`catalogs` needs `servers`", "did you mean `catalog`?");
            }
            "catalogs" => {
                self.only_members(site, "server", shape, self.protocol.server_names().map(str::to_owned).collect());
                shape.names().for_each(|(_, catalog)| self.check_members(site, "catalog", catalog));
            }
            "receipts" => shape.element().into_iter().for_each(|each| self.check_receipt(site, each)),
            "cases" => shape.names().for_each(|(name, shape)| self.check_case(site, name, shape)),
            "files" => shape.names().for_each(|(path, shape)| self.check_file(site, path, shape)),
            "trials" => shape.names().for_each(|(name, shape)| self.check_trials(site, name, shape)),
            "measures" => self.only_members(site, "earlier measure", shape, self.measure_names.clone()),
            "gates" => {
                let of_the_whole = self.protocol.rounds.as_ref().map(|rounds| &rounds.compare);
                let earlier = of_the_whole.unwrap_or(&self.protocol.gates).keys().cloned().collect();
                self.only_members(site, "earlier gate", shape, earlier);
            }
            "arms" => self.check_arms(site, shape),
            "params" | "artifacts" => {
                if root == "params" {
                    self.check_params(site, shape);
                }
                let names: Vec<String> = if root == "params" {
                    self.protocol.params.keys().cloned().collect()
                } else {
                    self.protocol.artifacts.keys().cloned().collect()
                };
                self.only_members(site, root.trim_end_matches('s'), shape, names);
                for (_, shape) in shape.names().filter(|_| root == "artifacts") {
                    self.only_fields(site, "field of an artifact", shape, &names::ARTIFACT_FIELDS);
                }
            }
            _ => {}
        }
    }

    fn only_members(&mut self, site: &Site<'_>, what: &str, shape: &Shape, known: Vec<String>) {
        self.only_fields(site, what, shape, &known.iter().map(String::as_str).collect::<Vec<_>>());
    }

    fn check_params(&mut self, site: &Site<'_>, shape: &Shape) {
        for (name, _) in shape.names() {
            let is_secret = self.protocol.params.get(name).is_some_and(|param| param.secret);
            let is_of_an_arm = self
                .protocol
                .rounds
                .iter()
                .flat_map(|rounds| rounds.arms.values())
                .any(|arm| arm.params.contains_key(name));
            let (why, help) = match site.place {
                Place::Repeat if is_secret => ("is secret", "the number of trials is part of the evidence"),
                Place::Compare if is_of_an_arm => ("is set by an arm", "keep it in a measure, and read that"),
                _ => continue,
            };
            self.error(self.at_word(site, name), format!("the param `{name}` {why}, so it cannot be used here"), help);
        }
    }

    fn check_trials(&mut self, site: &Site<'_>, name: &str, shape: &Shape) {
        shape.element().into_iter().for_each(|each| self.check_receipt(site, each));
        match self.protocol.case_id(name) {
            None => self.unresolved.push((name.to_owned(), self.at_word(site, name))),
            Some(case) if self.protocol.more_options(case).repeat.is_none() => {
                let message = format!("the case `{name}` has no trials");
                self.error(self.at_word(site, name), message, format!("give it a `repeat`, or read `cases.{name}`"));
            }
            Some(_) => {}
        }
    }

    fn check_arms(&mut self, site: &Site<'_>, shape: &Shape) {
        let arms = self.protocol.rounds.iter().flat_map(|rounds| rounds.arms.keys().cloned()).collect();
        self.only_members(site, "arm", shape, arms);
        for (_, arm) in shape.names() {
            self.only_fields(site, "field of an arm", arm, &["status", "gates", "measures"]);
            if let Some(measures) = arm.named("measures") {
                self.only_members(site, "measure", measures, self.measure_names.clone());
            }
            if let Some(gates) = arm.named("gates") {
                let of_cases = self.protocol.cases.iter().map(|case| format!("case:{}", case.name));
                self.only_members(site, "gate", gates, self.protocol.gates.keys().cloned().chain(of_cases).collect());
            }
        }
    }

    fn check_receipt(&mut self, site: &Site<'_>, shape: &Shape) {
        self.only_fields(site, "field of a receipt", shape, &Vec::from_iter(FullReceipt::fields()));
    }

    fn check_case(&mut self, site: &Site<'_>, name: &str, shape: &Shape) {
        self.check_receipt(site, shape);
        match self.protocol.case_id(name) {
            None if matches!(site.place, Place::Reply { own, item: false } if own == name) => {}
            None => self.unresolved.push((name.to_owned(), self.at_word(site, name))),
            Some(id) if self.protocol.more_options(id).live_rows.is_some() => {
                let message = format!("the rows of `{name}` come from a reply, so it cannot be named");
                self.error(self.at_word(site, name), message, "use its `expect`, or `receipts` in a gate");
            }
            Some(id) => {
                if let Some((group, _)) = self.running.iter().find(|(_, ids)| ids.contains(&id)) {
                    let help = format!("put {{\"await\": \"{group}\"}} before this case");
                    self.error(self.at_word(site, name), format!("the case `{name}` may still be running here"), help);
                }
            }
        }
    }

    fn check_file(&mut self, site: &Site<'_>, path: &str, shape: &Shape) {
        self.only_fields(site, "field of a file", shape, &names::FILE_FIELDS);
        let Some(normal) = self.run_path(path, self.at_word(site, path)) else { return };
        let made = |file: &String| *file == normal || normal.starts_with(&format!("{file}/"));
        if shape.named("unchanged").is_some() && !self.protocol.files.keys().any(made) {
            let help = did_you_mean(path, self.protocol.files.keys().map(String::as_str));
            self.error(
                self.at_word(site, path),
                format!("{path:?} is not in `files`, so there is nothing to compare it with"),
                help,
            );
        }
    }

    pub(super) fn report_unresolved_cases(&mut self) {
        for (name, at) in std::mem::take(&mut self.unresolved).into_iter().take(200) {
            if self.protocol.case_id(&name).is_some() {
                self.error(
                    at,
                    format!("the case `{name}` has not run yet at this point"),
                    "a case can use only earlier ones; reorder them",
                );
            } else if self.protocol.rows.iter().any(|rows| rows.case == name) {
                self.error(
                    at,
                    format!("`{name}` has `for_each`, so it is several cases"),
                    format!("name one, such as `{name}_1`"),
                );
            } else {
                let help = did_you_mean(&name, self.protocol.cases.iter().map(|case| case.name.as_str()));
                self.error(at, format!("unknown case `{name}`"), help);
            }
        }
    }
}
