//! `setup`, `cases` and `teardown`.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use campaign_evidence::{Action, Outcome};
use campaign_expr::Template;
use campaign_json::did_you_mean;
use campaign_wire::Decode;
use serde_json::{Value, json};

use super::expressions::Place;
use super::loader::Loader;
use super::nodes::{Field, Members};
use super::rows::NamedRows;
use super::syntax::{MAX_CASES, TOO_MANY_CASES};
use crate::model::{Call, Case, CaseOptions, CaseSpec, MoreOptions, Requires, Rung, Step, Until};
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
        let server = self.named_server(members.get("server"));
        match members.get("server") {
            _ if field.key == "restart" => self.protocol.restarted_servers.push(server.unwrap_or(0)),
            Some(idle) => self.error(idle.span(), format!("`server` has no meaning with `{}`", field.key), "remove it"),
            None => {}
        }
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
        let first = given.next();
        let start = entry.span().start;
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
            "cwd" => action == Action::Exec,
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
        let when = self.condition(members.get("when"), Place::Input { item });
        let live_rows = self.live_rows(members.get("for_each"));
        let repeat = self.repeat(members);
        self.is_in_trial = repeat.is_some();
        // A repeated case has no `cases.NAME` until its last trial has ended.
        let own = name.as_deref().filter(|_| repeat.is_none()).unwrap_or_default();
        let input = Place::Input { item };
        let reply = Place::Reply { item, own };
        let call = self.call(entry, members, &Action::NAMES, input);
        let answers = self.answers(members.get("answers"), item);
        let (golden, golden_path) = self.golden(members.get("golden"), input, reply).unzip();
        let more = MoreOptions {
            answers: answers.rules,
            is_invalid: self.setting(members.get("invalid"), settings::flag).unwrap_or(false),
            tags: self.setting(members.get("tags"), settings::names).unwrap_or_default(),
            known_failure: self.setting(members.get("known_failure"), settings::name),
            golden,
            live_rows,
            repeat,
            server: self.named_server(members.get("server")).unwrap_or(0),
            cwd: self.setting(members.get("cwd"), settings::name),
        };
        let more = if more.is_empty() { self.no_more_options.clone() } else { Arc::new(more) };
        let has_fixed_rows = item && more.live_rows.is_none();
        let outcome_by_row = members.get("outcome").filter(|field| {
            has_fixed_rows && field.node.as_string_lit().is_some_and(|text| text.value.contains("${{"))
        });
        let options = CaseOptions {
            elicitation: answers.elicitation,
            sampling: answers.sampling,
            when,
            ..self.options(members, call.action, input, reply)
        };
        let spec = Arc::new(CaseSpec {
            line: self.line(entry.span().start),
            expect: self.clauses(members.get("expect"), reply),
            outcome: self.setting(members.get("outcome").filter(|_| outcome_by_row.is_none()), outcome),
            decode: self.decode(members.get("decode")).unwrap_or(self.default_decode),
            background: self.setting(members.get("background"), settings::flag).unwrap_or(false),
            options: if is_empty(&options) { self.no_options.clone() } else { Arc::new(options) },
            call,
        });
        self.is_in_trial = false;
        let name = name?;
        let at = members.get("name")?.span();
        let first = self.protocol.cases.len();
        if let Some(field) = members.get("for_each").filter(|_| has_fixed_rows) {
            let rows = self.rows(field, &name).filter(|named| self.has_room(named.suffixes.len(), field.span()))?;
            self.check_columns(&rows, &spec, field);
            self.add_rows(rows, &spec, outcome_by_row, &at);
        } else if self.has_room(1, at.clone()) {
            self.check_name(&name, at.clone());
            self.add_case(name.clone(), &spec, None, &at);
        }
        let ids = first..self.protocol.cases.len();
        if let (Some(field), Some(path)) = (members.get("golden"), golden_path) {
            ids.clone().for_each(|case| self.read_golden_file(case, path.as_ref(), field));
        }
        if more.live_rows.is_some() {
            self.live_row_cases.push((name.clone(), at));
            for field in ["golden", "background", "repeat"].into_iter().filter_map(|key| members.get(key)) {
                self.error(
                    field.span(),
                    format!("`{}` cannot go with rows from a reply", field.key),
                    "remove it, or list the rows",
                );
            }
        }
        self.protocol.more.resize(ids.end, more);
        self.running.extend(spec.background.then(|| (name, ids.clone())));
        Some(ids)
    }

    fn add_rows(
        &mut self,
        named: NamedRows,
        spec: &Arc<CaseSpec>,
        outcome_by_row: Option<Field<'_>>,
        at: &Range<usize>,
    ) {
        let NamedRows { rows, suffixes, .. } = named;
        let longest = suffixes.iter().max_by_key(|suffix| suffix.len());
        self.check_name(&format!("{}_{}", rows.case, longest.map_or("", String::as_str)), at.clone());
        let outcome_by_row =
            outcome_by_row.map(|field| (self.template(field.node, Place::Input { item: true }), field.span()));
        // Rows that expect the same outcome share a spec.
        let mut specs = vec![spec.clone()];
        for (row, suffix) in suffixes.iter().enumerate() {
            let mut wanted = spec.outcome;
            if let Some((template, at)) = &outcome_by_row {
                let value = template
                    .render(&json!({"item": rows.values[row]}))
                    .map_err(|_| "can read only the columns of `item`".to_owned());
                match value
                    .and_then(|value| if value == "" || value.is_null() { Ok(Outcome::Ok) } else { outcome(&value) })
                {
                    Ok(outcome) => wanted = Some(outcome),
                    Err(why) => self.error(at.clone(), format!("in row {}, `outcome` {why}", row + 1), ""),
                }
            }
            let position = specs.iter().position(|spec| spec.outcome == wanted).unwrap_or(specs.len());
            if position == specs.len() {
                specs.push(Arc::new(CaseSpec { outcome: wanted, ..CaseSpec::clone(spec) }));
            }
            self.add_case(
                format!("{}_{suffix}", rows.case),
                &specs[position],
                Some((self.protocol.rows.len(), row)),
                at,
            );
        }
        self.protocol.rows.push(rows);
    }

    pub(super) fn setup(&mut self, field: Option<Field<'_>>) {
        let mut steps = self.steps(field);
        let runs_a_program = |step: &&Step| match step {
            Step::Case(case) => {
                self.protocol.cases[*case].spec.call.action == Action::Exec
                    && !self.protocol.cases[*case].spec.background
            }
            _ => false,
        };
        self.protocol.setup = steps.split_off(steps.iter().take_while(runs_a_program).count());
        self.protocol.setup_before_server = steps;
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
}

fn outcome(value: &Value) -> settings::Checked<Outcome> {
    settings::choice(value, &Outcome::NAMES)?;
    serde_json::from_value(value.clone()).map_err(|error| error.to_string())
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
