//! The top-level sections, in the order in which later ones can name earlier ones.

use std::mem::take;

use campaign_evidence::{Summary, layout};
use campaign_expr::{Rules, Template};
use jsonc_parser::ast::Value as Node;
use serde_json::Value;

use super::expressions::Place;
use super::golden::Around;
use super::idle::warn_of_idle_parts;
use super::loader::{Loader, Origin};
use super::nodes::Field;
use super::tree::{span, to_value};
use crate::inputs::InputGlob;
use crate::keys;
use crate::limits::PlanProblem;
use crate::model::{ApprovalRule, Artifact, FileSource, Gate, Param, Parse};
use crate::settings;

impl Loader<'_> {
    pub(super) fn read_protocol(&mut self, root: &Node<'_>) {
        if !self.is_runnable(root) {
            return;
        }
        let top = self.record(Some(Field { key: "the protocol", node: root }), &keys::PROTOCOL);
        self.setting(top.get("$schema"), settings::text);
        let short = |name: String| {
            if name.len() <= 200 { Ok(name) } else { Err("must be at most 200 bytes, since it names a folder".into()) }
        };
        self.protocol.experiment =
            self.setting(top.get("experiment"), |value| settings::name(value).and_then(short)).unwrap_or_default();
        self.setting(top.get("title"), settings::text);
        self.secrets(top.get("secrets"));
        self.params(top.get("params"));
        // What reads the port of a service is kept apart for now, to tell which services only the models need.
        let of_params = take(&mut self.protocol.template_reads);
        self.services(top.get("services"));
        let of_services = take(&mut self.protocol.template_reads);
        self.models(top);
        let of_models = std::mem::replace(&mut self.protocol.template_reads, of_params);
        if root.as_object().is_some() {
            self.servers(top, span(root).start);
        }
        let defaults = self.record(top.get("defaults"), &keys::DEFAULTS);
        self.protocol.default_timeout = self.checked(defaults.get("timeout"), Place::Startup, settings::timeout);
        self.default_decode = self.decode(defaults.get("decode")).unwrap_or_default();
        self.protocol.default_expect = self.clauses(defaults.get("expect"), Place::Reply { own: "" });
        self.files(top.get("files"));
        self.inputs(top.get("inputs"));
        self.protocol.max_workspace_bytes = self.setting(top.get("max_workspace_bytes"), settings::positive);
        self.approvals(top.get("approvals"));
        self.lint_levels(top);
        // It need not exist yet: `snapshot save` reads the protocol in order to write it.
        self.protocol.snapshot = self.setting(top.get("snapshot"), settings::name);
        if let Some(field) = top.get("extends") {
            self.error(field.span(), "`extends` is left in a protocol that should be whole", "");
        }
        self.setup(top.get("setup"));
        // They come after the setup, so that they can read what it gave.
        for (argument, _) in self.map(defaults.get("arguments")).iter() {
            let template = self.template(argument.node, Place::Input);
            self.protocol.default_arguments.insert(argument.key.to_owned(), template);
        }
        let first_case = self.top.block.cases.len();
        self.top.block.main = self.entries(top.get("cases"));
        self.protocol.main_cases = first_case..self.top.block.cases.len();
        self.top.block.cleanup = self.entries(top.get("teardown"));
        self.refuse_files_among_trials(top.get("files"));
        self.artifacts(top.get("artifacts"));
        self.measures(top.get("measures"));
        for (field, at) in self.map(top.get("gates")).iter() {
            let gate = self.gate(field, at, Place::Gate);
            self.protocol.gates.insert(field.key.to_owned(), gate);
        }
        self.summary(top.get("summary"));
        self.rounds(top);
        self.compare(top.get("compare"));
        self.close_cases();
        self.find_services_of_models(&of_models);
        [of_services, of_models].iter().for_each(|reads| self.protocol.template_reads.merge(reads));
        warn_of_idle_parts(&mut self.protocol);
        let Self { protocol, diagnostics, .. } = &self;
        if diagnostics.is_empty() && protocol.block.cases.is_empty() && protocol.gates.is_empty() {
            self.error(
                span(root).start..span(root).start + 1,
                "the protocol has nothing to judge",
                "add `cases` or `gates`",
            );
        }
    }

    /// Makes the checks that need all cases, and moves them into the protocol.
    fn close_cases(&mut self) {
        let mut top = take(&mut self.top);
        self.report_names(&mut top, "case");
        self.read_golden_files(&top.block, &Around::default());
        (self.protocol.block, self.protocol.case_ids) = (top.block, top.ids);
        self.report_impossible_case_names();
        if let Err(PlanProblem { at, why, help, .. }) = self.protocol.check_plans(None) {
            self.error(at..at + 1, why, help);
        }
    }

    /// Turns away, with one message, files whose every key would otherwise be a mistake.
    fn is_runnable(&mut self, root: &Node<'_>) -> bool {
        let Some(object) = root.as_object() else { return true };
        if let Some(version) = object.get("format_version").map(|member| &member.value) {
            match settings::count(&to_value(version)).ok() {
                Some(1) => {}
                Some(2) => self.adopt_rules(Rules::Format2),
                Some(newer @ 3..) => {
                    self.error(
                        span(version),
                        format!("format_version {newer} is newer than this campaign reads"),
                        "upgrade campaign",
                    );
                    return false;
                }
                _ => self.error(span(version), "`format_version` must be the number 1 or 2", ""),
            }
        }
        if ["server", "servers", "models", "cases", "gates"].iter().any(|key| object.get(key).is_some()) {
            return true;
        }
        let message = "this file cannot be run: it lacks `server.command`, and `cases` or `gates` to judge";
        let help = "it only describes an experiment. Name a server and its cases, and keep notes under `about`; `campaign init` writes a start";
        self.error(object.range.start..object.range.start + 1, message, help);
        false
    }

    fn params(&mut self, field: Option<Field<'_>>) {
        for (param, at) in self.map(field).iter() {
            self.check_name(param.key, at);
            if param.node.as_object().is_none() {
                self.error(
                    param.span(),
                    format!("the param `{}` must be an object", param.key),
                    "write {\"default\": VALUE}",
                );
            }
            let members = self.record(Some(param).filter(|param| param.node.as_object().is_some()), &keys::PARAM);
            let secret = self.setting(members.get("secret"), settings::flag).unwrap_or(false);
            let default = members.get("default").map(|default| self.template(default.node, Place::Startup));
            if let (true, Some(field)) = (secret, members.get("default")) {
                self.refuse_literal_secret(field, |_| true);
            }
            let description = self.setting(members.get("description"), settings::text);
            self.protocol.params.insert(param.key.to_owned(), Param { description, default, secret });
        }
    }

    fn inputs(&mut self, field: Option<Field<'_>>) {
        // Scoring a stored run needs none of the files.
        let dir = match self.origin {
            Origin::Folder(dir) if self.needs_server => Some(dir),
            _ => None,
        };
        let check = |value: &Value| {
            let glob = settings::name(value)?;
            let Some(dir) = dir else { return Ok(()) };
            let matched = InputGlob::new(&glob, dir).and_then(|glob| glob.demand_a_match());
            matched.map_err(|why| format!("has `{glob}`, which {why}"))
        };
        for glob in self.list(field) {
            let template = self.checked(Some(glob), Place::Startup, check);
            self.protocol.inputs.extend(template);
        }
    }

    /// A path to copy from. It must exist unless the protocol is read from a run.
    fn existing_path(&mut self, field: Option<Field<'_>>) -> Option<String> {
        let origin = self.origin;
        self.setting(field, |value| match (settings::name(value)?, origin) {
            (path, Origin::Folder(dir)) if !dir.join(&path).exists() => {
                Err(format!("names {path}, which is not there; paths start at the protocol's folder"))
            }
            (path, _) => Ok(path),
        })
    }

    fn files(&mut self, field: Option<Field<'_>>) {
        for (file, at) in self.map(field).iter() {
            let source = if let Some(text) = file.node.as_string_lit() {
                Some(FileSource::Text(text.value.to_string()))
            } else {
                let members = self.record(Some(file), &keys::FILE);
                match self.exactly_one(file, members, &["from", "symlink"]) {
                    Some((0, from)) => self.existing_path(Some(from)).map(FileSource::Copy),
                    target => self.setting(target.map(|(_, field)| field), settings::name).map(FileSource::Link),
                }
            };
            let Some(path) = self.run_path(file.key, at.clone()) else { continue };
            if path == layout::WORKSPACE && !matches!(source, Some(FileSource::Copy(_)) | None) {
                self.error(at.clone(), "`workspace` must be a folder", "make files inside it, or copy a folder to it");
            }
            self.check_free(&path, at);
            self.protocol.files.insert(path, source.unwrap_or(FileSource::Text(String::new())));
        }
    }

    /// Refuses a path that another file or artifact has, or that leads through one.
    fn check_free(&mut self, path: &str, at: std::ops::Range<usize>) {
        let inside = |inner: &str, outer: &str| inner.strip_prefix(outer).is_some_and(|rest| rest.starts_with('/'));
        let files = self.protocol.files.iter().map(|(path, source)| (path, matches!(source, FileSource::Copy(_))));
        let mut taken = files.chain(self.protocol.artifacts.values().map(|artifact| (&artifact.to, false)));
        if let Some((other, _)) =
            taken.find(|(other, copied)| *other == path || inside(other, path) || inside(path, other) && !copied)
        {
            self.error(
                at,
                format!("the path {path:?} collides with {other:?}"),
                "choose another path, or list a folder before what goes in it",
            );
        }
    }

    fn artifacts(&mut self, field: Option<Field<'_>>) {
        for (artifact, at) in self.map(field).iter() {
            self.check_name(artifact.key, at.clone());
            let members = self.record(Some(artifact), &keys::ARTIFACT);
            self.setting(members.get("description"), settings::text);
            let from = self.checked(members.get("from"), Place::Input, settings::name);
            let written = members.get("from").map(|from| Template::text_of(&to_value(from.node)).into_owned());
            self.protocol.artifact_sources.insert(artifact.key.to_owned(), written.unwrap_or_default());
            let to = self
                .setting(members.get("to"), settings::name)
                .unwrap_or_else(|| format!("artifacts/{}", artifact.key));
            let at = members.get("to").map_or(at, Field::span);
            let to = self.run_path(&to, at.clone()).inspect(|to| self.check_free(to, at)).unwrap_or_default();
            let parse = self.setting(members.get("parse"), |value| settings::choice(value, &["json", "jsonl", "text"]));
            let parse = parse.map(|index| [Parse::Json, Parse::Lines, Parse::Text][index]);
            let from = from.unwrap_or(Template::Literal(Value::Null));
            let default = members.get("default").map(|field| to_value(field.node));
            self.protocol.artifacts.insert(artifact.key.to_owned(), Artifact { from, to, parse, default });
        }
    }

    fn approvals(&mut self, field: Option<Field<'_>>) {
        for entry in self.list(field) {
            let members = self.record(Some(entry), &keys::APPROVAL);
            let by = self.setting(members.get("by"), settings::names).unwrap_or_default();
            let warning = self.setting(members.get("warning"), settings::text);
            let server = self.named_server(members.get("server"));
            let Some(tool) = self.setting(members.get("tool"), settings::name) else { continue };
            let mut earlier = self.protocol.approvals.iter().zip(&self.protocol.approval_servers);
            if earlier.any(|(rule, of)| rule.tool == tool && *of == server) {
                self.error(entry.span(), format!("the tool `{tool}` has two approvals"), "merge them");
            }
            self.protocol.approvals.push(ApprovalRule { tool, by, warning });
            self.protocol.approval_servers.push(server);
        }
    }

    fn gate(&mut self, gate: Field<'_>, at: std::ops::Range<usize>, place: Place<'_>) -> Gate {
        let line = self.line(at.start);
        self.check_name(gate.key, at);
        let is_record = gate.node.as_object().is_some();
        let members = self.record(is_record.then_some(gate), &keys::GATE);
        let check = self.clauses(if is_record { members.get("check") } else { Some(gate) }, place);
        let blocked_if = self.condition(members.get("blocked_if"), place);
        let description = self.setting(members.get("description"), settings::text);
        Gate { line, description, check, blocked_if }
    }

    fn compare(&mut self, field: Option<Field<'_>>) {
        for (field, at) in self.map(field.filter(|_| self.protocol.rounds.is_some())).iter() {
            let gate = self.gate(field, at, Place::Compare);
            if let Some(rounds) = &mut self.protocol.rounds {
                rounds.compare.insert(field.key.to_owned(), gate);
            }
        }
    }

    fn summary(&mut self, field: Option<Field<'_>>) {
        for (extra, at) in self.map(field).iter() {
            let is_taken = extra.key == Summary::MEASURES && !self.measure_names.is_empty()
                || extra.key == Summary::TRIALS && self.protocol.has_trials
                || [Summary::MODELS, Summary::TASKS, Summary::REPLAYED_FROM].contains(&extra.key)
                    && self.protocol.has_tasks();
            if is_taken || Summary::KEYS.contains(&extra.key) {
                self.error(at, format!("`{}` is a built-in key of the summary", extra.key), "choose another name");
            }
            let expression = self.condition(Some(extra), Place::Gate);
            self.protocol.summary.extend(expression.map(|expression| (extra.key.to_owned(), expression)));
        }
    }
}
