//! `cases` and `teardown`.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use campaign_evidence::{Action, Outcome, layout};
use campaign_expr::Template;
use campaign_json::{Limits, did_you_mean};
use campaign_wire::Decode;
use serde_json::Value;

use super::expressions::Place;
use super::loader::{Loader, Origin};
use super::nodes::{Field, Members};
use super::syntax::{MAX_CASES, TOO_MANY_CASES};
use super::tree::to_value;
use crate::model::{Call, Case, CaseOptions, CaseSpec, MoreOptions, Requires, Rows, Rung, Step, Until};
use crate::{keys, settings};

const STEPS: [&str; 3] = ["sleep", "await", "restart"];

impl Loader<'_> {
    pub(super) fn steps(&mut self, field: Option<Field<'_>>) -> Vec<Step> {
        let mut steps = Vec::new();
        for entry in self.list(field) {
            let has = |key: &&str| entry.node.as_object().is_some_and(|object| object.get(key).is_some());
            if STEPS.iter().any(has) && !Action::NAMES.iter().any(has) {
                steps.extend(self.step(entry));
            } else {
                steps.extend(self.case(entry).into_iter().flatten().map(Step::Case));
            }
        }
        // Whatever is still running is joined after the last case.
        self.running.clear();
        steps
    }

    fn step(&mut self, entry: Field<'_>) -> Option<Step> {
        let members = self.record(Some(entry), &keys::STEP);
        self.setting(members.get("description"), settings::text);
        let (_, field) = self.exactly_one(entry, members, &STEPS)?;
        match field.key {
            "sleep" => self.setting(Some(field), settings::pause).map(Step::Sleep),
            "restart" => {
                self.setting(
                    Some(field),
                    |value| if *value == true { Ok(Step::Restart) } else { Err("must be true".into()) },
                )
            }
            _ => {
                let name = self.setting(Some(field), settings::text)?;
                let awaited = self.running.remove(&name);
                if awaited.is_none() {
                    let help = did_you_mean(&name, self.running.keys().map(String::as_str));
                    self.error(field.span(), format!("no background case `{name}` is running here"), help);
                }
                awaited.map(Step::Await)
            }
        }
    }

    /// The one of `choices` that is among `members`, with its position.
    pub(super) fn exactly_one<'n>(
        &mut self,
        entry: Field<'_>,
        members: Members<'n>,
        choices: &[&str],
    ) -> Option<(usize, Field<'n>)> {
        let mut given = choices.iter().enumerate().filter_map(|(index, key)| Some((index, members.get(key)?)));
        let (first, start) = (given.next(), entry.span().start);
        let help = || format!("give exactly one of {}", choices.join(", "));
        let already_reported = self.diagnostics.last().is_some_and(|last| entry.span().contains(&last.span.start));
        match (first, given.next()) {
            (Some((_, first)), Some((_, second))) => {
                self.error(second.span(), format!("`{}` cannot go with `{}`", second.key, first.key), help());
            }
            (None, _) if !already_reported => self.error(start..start + 1, "there is no action here", help()),
            _ => {}
        }
        first
    }

    pub(super) fn call(&mut self, entry: Field<'_>, members: Members<'_>, actions: &[&str], place: Place<'_>) -> Call {
        let chosen = self.exactly_one(entry, members, actions);
        let action = chosen.map_or(Action::Tool, |(index, _)| Action::ALL[index]);
        let target = match action {
            Action::Exec => self.checked(chosen.map(|(_, field)| field), place, settings::argv),
            _ => self.checked(chosen.map(|(_, field)| field), place, settings::name),
        };
        let fits = |key: &str| match key {
            "arguments" => matches!(action, Action::Tool | Action::Prompt),
            "params" => action == Action::Method,
            "escalate" => matches!(action, Action::Tool | Action::Prompt | Action::Method),
            "answers" | "decode" => !matches!(action, Action::Exec | Action::Ask),
            _ => true,
        };
        for (member, at) in members.iter().filter(|(member, _)| chosen.is_some() && !fits(member.key)) {
            let help = "`tool` and `prompt` take `arguments`, and `method` takes `params`";
            self.error(at, format!("`{}` has no meaning with `{}`", member.key, action.name()), help);
        }
        let arguments = self.checked(members.get("arguments").or(members.get("params")), place, settings::object);
        Call { action, target: target.unwrap_or(Template::Literal(Value::Null)), arguments }
    }

    pub(super) fn decode(&mut self, field: Option<Field<'_>>) -> Option<Decode> {
        self.setting(field, |value| settings::choice(value, &["auto", "nested"]))
            .map(|index| [Decode::Auto, Decode::Nested][index])
    }

    /// Adds the case, or one for each row. A case with mistakes is added too, so that its name is known.
    fn case(&mut self, entry: Field<'_>) -> Option<Range<usize>> {
        let members = self.record(Some(entry), &keys::CASE);
        entry.node.as_object()?;
        let name = self.setting(members.get("name"), settings::text);
        let item = members.get("for_each").is_some();
        let (input, reply) = (Place::Input { item }, Place::Reply { item, own: name.as_deref().unwrap_or_default() });
        let call = self.call(entry, members, &Action::NAMES, input);
        let answers = self.answers(members.get("answers"), item);
        let more = MoreOptions {
            answers: answers.rules,
            is_invalid: self.setting(members.get("invalid"), settings::flag).unwrap_or(false),
        };
        let more = if more.is_empty() { self.no_more_options.clone() } else { Arc::new(more) };
        let options = CaseOptions {
            elicitation: answers.elicitation,
            sampling: answers.sampling,
            ..self.options(members, call.action, input, reply)
        };
        let spec = Arc::new(CaseSpec {
            line: self.line(entry.span().start),
            expect: self.clauses(members.get("expect"), reply),
            outcome: self.setting(members.get("outcome"), |value| {
                settings::choice(value, &Outcome::NAMES)?;
                serde_json::from_value(value.clone()).map_err(|error| error.to_string())
            }),
            decode: self.decode(members.get("decode")).unwrap_or(self.default_decode),
            background: self.setting(members.get("background"), settings::flag).unwrap_or(false),
            options: if is_empty(&options) { self.no_options.clone() } else { Arc::new(options) },
            call,
        });
        let (name, at) = (name?, members.get("name")?.span());
        let first = self.protocol.cases.len();
        if let Some(field) = members.get("for_each") {
            let rows = self.rows(field, &name).filter(|rows| self.has_room(rows.values.len(), field.span()))?;
            self.check_name(&format!("{name}_{}", rows.values.len()), at.clone());
            for row in 0..rows.values.len() {
                self.add_case(format!("{name}_{}", row + 1), &spec, Some((self.protocol.rows.len(), row)), &at);
            }
            self.protocol.rows.push(rows);
        } else if self.has_room(1, at.clone()) {
            self.check_name(&name, at.clone());
            self.add_case(name.clone(), &spec, None, &at);
        }
        let ids = first..self.protocol.cases.len();
        self.protocol.more.resize(ids.end, more);
        self.running.extend(spec.background.then(|| (name, ids.clone())));
        Some(ids)
    }

    fn has_room(&mut self, more: usize, at: Range<usize>) -> bool {
        let fits = self.protocol.cases.len() + more <= MAX_CASES;
        if !fits {
            self.error(at, TOO_MANY_CASES, "split it into several protocols");
        }
        fits
    }

    fn add_case(&mut self, name: String, spec: &Arc<CaseSpec>, row: Option<(usize, usize)>, at: &Range<usize>) {
        if let Some(other) = self.protocol.case_ids.insert(name.to_ascii_lowercase().into(), self.protocol.cases.len())
        {
            let help = format!(
                "it is also on line {}; names must differ in more than letter case",
                self.protocol.cases[other].spec.line
            );
            self.error(at.clone(), format!("duplicate case name `{name}`"), help);
        }
        self.protocol.cases.push(Case { name, spec: spec.clone(), row });
    }

    fn options(&mut self, members: Members<'_>, action: Action, input: Place<'_>, reply: Place<'_>) -> CaseOptions {
        let until = self.record(members.get("until"), &keys::UNTIL);
        let every = self.setting(until.get("every"), settings::pause).unwrap_or(Duration::from_millis(250));
        let attempts = self.setting(until.get("attempts"), settings::positive).unwrap_or(80);
        let mut escalate = Vec::new();
        for rung in self.list(members.get("escalate")) {
            let rung = self.record(Some(rung), &keys::RUNG);
            self.setting(rung.get("description"), settings::text);
            let arguments = self.checked(rung.get("arguments"), input, settings::object);
            let requires = self.requires(rung.get("requires"), action);
            escalate.extend(self.condition(rung.get("when"), reply).map(|when| Rung { when, arguments, requires }));
        }
        CaseOptions {
            description: self.setting(members.get("description"), settings::text),
            timeout: self.checked(members.get("timeout"), input, settings::timeout),
            when: self.condition(members.get("when"), input),
            blocked_if: self.condition(members.get("blocked_if"), reply),
            until: self.condition(until.get("check"), reply).map(|check| Until { check, every, attempts }),
            requires: self.requires(members.get("requires"), action),
            escalate,
            ..CaseOptions::default()
        }
    }

    fn requires(&mut self, field: Option<Field<'_>>, action: Action) -> Option<Requires> {
        let members = self.record(Some(field?), &keys::REQUIRES);
        if let Some(field) = members.get("arguments").or(members.get("capabilities")).filter(|_| action != Action::Tool)
        {
            self.error(
                field.span(),
                format!("`requires.{}` is about a tool, and this case calls none", field.key),
                "remove it",
            );
        }
        let [tools, arguments, capabilities, env, programs] = ["tools", "arguments", "capabilities", "env", "programs"]
            .map(|key| self.setting(members.get(key), settings::names).unwrap_or_default());
        Some(Requires { tools, arguments, capabilities, env, programs })
    }

    fn rows(&mut self, field: Field<'_>, case: &str) -> Option<Rows> {
        let from_file = field.node.as_object().is_some();
        let read = if from_file {
            let from = self.record(Some(field), &keys::ROWS).get("from");
            let from = self.setting(from, settings::name)?;
            self.read_rows(&from, case).map_err(|why| format!("cannot read the rows in {from}: {why}"))
        } else {
            Ok(to_value(field.node))
        };
        let (message, help) = match read {
            Ok(Value::Array(values)) if !values.is_empty() => {
                return Some(Rows { case: case.to_owned(), values, from_file });
            }
            Ok(Value::Array(_)) => ("`for_each` has no rows".to_owned(), "with none, nothing would be checked"),
            Ok(_) => ("the rows of `for_each` must be a list".to_owned(), "give a list, or {\"from\": \"rows.json\"}"),
            Err(message) => (message, "the path starts at the protocol's folder"),
        };
        self.error(field.span(), message, help);
        None
    }

    fn read_rows(&self, from: &str, case: &str) -> Result<Value, Box<dyn std::error::Error>> {
        let limits = Limits { values: 12_000_000, ..Limits::MESSAGE };
        let text = match self.origin {
            Origin::Run(run) | Origin::RunAsOfToday(run) => return Ok(run.json(&layout::rows(case))?),
            Origin::Folder(dir) => campaign_json::read_text(&dir.join(from))?,
        };
        if !from.to_ascii_lowercase().ends_with(".jsonl") {
            return Ok(campaign_json::parse_typed(&text, limits)?);
        }
        let mut rows = Vec::new();
        let is_row = |(line, _): &(&str, usize)| !line.trim().is_empty() && !line.trim_start().starts_with("//");
        match campaign_json::parse_lines(&text, limits) {
            Ok(plain) => rows = plain,
            Err(_) => {
                for (line, number) in text.lines().zip(1..).filter(is_row) {
                    // In a list of its own, a row may have a comma and a comment after it.
                    let row = campaign_json::parse_typed(&format!("[{line}\n]"), limits);
                    let row = row.map_err(|error| format!("{} at line {number}", error.problem))?;
                    rows.extend(row.as_array().into_iter().flatten().cloned());
                }
            }
        }
        if matches!(&rows[..], [Value::Array(items)] if items.len() > 1 && items.iter().all(Value::is_object)) {
            return Err("it holds one array, where a .jsonl file has a row on each line; name it .json".into());
        }
        Ok(rows.into())
    }
}

fn is_empty(options: &CaseOptions) -> bool {
    // Every field is named, so that a new one cannot be dropped with the empty ones.
    matches!(
        options,
        CaseOptions {
            description: None,
            timeout: None,
            when: None,
            blocked_if: None,
            until: None,
            requires: None,
            escalate,
            elicitation,
            sampling,
        } if escalate.is_empty() && elicitation.is_empty() && sampling.is_empty()
    )
}
