//! `setup`, `cases` and `teardown`, and the `steps` and `finally` of a flow.

use std::ops::Range;
use std::sync::Arc;

use campaign_evidence::Action;
use campaign_expr::Template;
use campaign_json::did_you_mean;

use super::expressions::Place;
use super::loader::{Bound, Loader};
use super::nodes::{Field, Members};
use super::rows::NamedRows;
use super::syntax::TOO_MANY_CASES;
use crate::cases::{CaseDef, CaseId, Entry, ForEach, NamedCase, OptionalKeys, Work};
use crate::row_files::MAX_CASES;
use crate::{keys, settings};

const ACTIONS: [&str; 8] = ["tool", "resource", "prompt", "method", "exec", "ask", "steps", "agent"];
const OTHER_ENTRIES: [&str; 3] = ["sleep", "await", "restart"];
/// The keys that are not in [`OptionalKeys`].
const COMMON_KEYS: [&str; 7] = ["name", "arguments", "params", "finally", "expect", "decode", "background"];

impl Loader<'_> {
    pub(super) fn entries(&mut self, field: Option<Field<'_>>) -> Vec<Entry> {
        let mut entries = Vec::new();
        for entry in self.list(field) {
            let has = |key: &&str| entry.node.as_object().is_some_and(|object| object.get(key).is_some());
            if OTHER_ENTRIES.iter().any(has) && !ACTIONS.iter().any(has) {
                entries.extend(self.other_entry(entry));
            } else if let Some((def, cases)) = self.case(entry) {
                // Unless its `for_each` says otherwise, each row of a background case is a background case.
                let has_row_settings =
                    def.pools_rows() || def.for_each.iter().any(|rows| rows.settings.concurrency.is_some());
                if def.background && !has_row_settings {
                    entries.extend(cases.map(|case| Entry::Cases(case..case + 1)));
                } else {
                    entries.push(Entry::Cases(cases));
                }
            }
        }
        // Whatever is still running is joined after the last case.
        self.current().running.clear();
        entries
    }

    pub(super) fn setup(&mut self, field: Option<Field<'_>>) {
        let mut entries = self.entries(field);
        let block = &mut self.top.block;
        let runs_a_program = |entry: &&Entry| match entry {
            Entry::Cases(cases) => {
                let def = &block.cases[cases.start].def;
                def.action() == Some(Action::Exec) && !def.background
            }
            _ => false,
        };
        let before_server = entries.iter().take_while(runs_a_program).count();
        block.setup = entries.split_off(before_server);
        block.before_server = entries;
    }

    fn other_entry(&mut self, entry: Field<'_>) -> Option<Entry> {
        let members = self.record(Some(entry), &keys::STEP);
        self.setting(members.get("description"), settings::text);
        let (_, field) = self.exactly_one(entry, members, &OTHER_ENTRIES)?;
        let server = self.named_server(members.get("server")).unwrap_or(self.default_server);
        if let Some(idle) = members.get("server").filter(|_| field.key != "restart") {
            self.error(idle.span(), format!("`server` has no meaning with `{}`", field.key), "remove it");
        }
        match field.key {
            "sleep" => self.setting(Some(field), settings::pause).map(Entry::Sleep),
            "restart" => {
                self.demand_a_server(entry);
                let restart = Entry::Restart { server, at: entry.span().start };
                self.setting(Some(field), |value| if *value == true { Ok(restart) } else { Err("must be true".into()) })
            }
            _ => {
                let name = self.setting(Some(field), settings::text)?;
                let awaited = self.current().running.remove(&name);
                if awaited.is_none() {
                    let help = did_you_mean(&name, self.current().running.keys().map(String::as_str));
                    self.error(field.span(), format!("no background case `{name}` is running here"), help);
                }
                awaited.map(Entry::Await)
            }
        }
    }

    /// Adds the case, or one for each row. A case with mistakes is added too, so that its name is known.
    fn case(&mut self, entry: Field<'_>) -> Option<(Arc<CaseDef>, Range<CaseId>)> {
        let members = self.record(Some(entry), &keys::CASE);
        entry.node.as_object()?;
        let name = self.setting(members.get("name"), settings::text);
        let (for_each, listed) = self.for_each(members.get("for_each"), name.as_deref().unwrap_or_default());
        let outer = self.bound;
        let def = Arc::new(self.definition(entry, members, name.as_deref().unwrap_or_default(), for_each));
        self.bound = outer;

        let (name, at) = (name?, members.get("name")?.span());
        let first = self.current().block.cases.len();
        if let Some(field) = members.get("for_each").filter(|_| def.rows_from_reply().is_none()) {
            let rows = listed.filter(|rows| self.has_room(rows.suffixes.len(), field.span()))?;
            self.check_rows(&rows, &def, field, members.get("outcome"));
            self.add_rows(rows, &name, &def, &at);
        } else if self.has_room(1, at.clone()) {
            self.check_name(&name, at.clone());
            self.add_case(name.clone(), &def, None, &at);
        }
        let cases = Some(first..self.current().block.cases.len()).filter(|cases| !cases.is_empty())?;
        if def.rows_from_reply().is_some() || def.pools_rows() {
            self.current().row_owners.push((name.clone(), at));
        }
        if self.flows.is_empty() && def.for_each.is_some() {
            self.protocol.cases_with_rows.insert(name.clone(), cases.clone());
            self.protocol.has_pooled_rows |= def.pools_rows();
        }
        self.current().running.extend(def.background.then(|| (name, cases.clone())));
        Some((def, cases))
    }

    /// Each variable comes into scope where the case first has a value for it.
    fn definition(&mut self, entry: Field<'_>, members: Members<'_>, name: &str, for_each: Option<ForEach>) -> CaseDef {
        self.bound.item |= members.get("for_each").is_some();
        let when = self.condition(members.get("when"), Place::Input);
        let (generate, trials) = self.generate(members).unzip();
        let repeat = self.repeat(members.get("repeat")).or(trials);
        let Bound { item, trial, previous, .. } = self.bound;
        let action = self.exactly_one(entry, members, &ACTIONS).map(|(_, field)| field.key);
        let (is_flow, agent) = (action == Some("steps"), action == Some("agent"));
        self.bound = Bound {
            item,
            trial: trial || repeat.is_some(),
            previous: previous || members.get("until").is_some(),
            agent,
        };

        let own_server = self.named_server(members.get("server"));
        let server = own_server.unwrap_or(self.default_server);
        let decode = self.decode(members.get("decode")).unwrap_or(self.default_decode);
        // A repeated case has no `cases.NAME` until its last trial has ended.
        let names_itself = repeat.is_none() && for_each.is_none() && self.flows.is_empty();
        let reply = Place::Reply { own: if names_itself { name } else { "" } };
        let call = (!is_flow && !agent).then(|| self.call(entry, members, &ACTIONS, Place::Input));
        let timeout_place = if is_flow { Place::FromEvidence } else { Place::Input };
        let timeout = self.checked(members.get("timeout"), timeout_place, settings::timeout);
        let agent = agent.then(|| self.agent(members, timeout.clone(), own_server));
        if agent.is_none() {
            self.refuse_keys_of_agents(members);
        }
        if call.as_ref().is_some_and(|call| action.is_some() && !matches!(call.action, Action::Exec | Action::Ask)) {
            self.demand_a_server(entry);
        }
        if is_flow {
            self.read_steps(members, name, server, decode);
        }
        // From here on, a flow's own checks can read its steps.
        let action = call.as_ref().map_or(Action::Tool, |call| call.action);
        let (golden, golden_path) = self.golden(members.get("golden"), reply).unzip();
        let has_url = call.is_some()
            && !matches!(action, Action::Exec | Action::Ask)
            && self.protocol.spec_of(server).url.is_some();
        let keys = OptionalKeys {
            description: self.setting(members.get("description"), settings::text),
            tags: self.setting(members.get("tags"), settings::names).unwrap_or_default(),
            when,
            for_each,
            repeat,
            until: self.until(members.get("until"), reply),
            escalate: self.escalate(members.get("escalate"), action, reply),
            timeout,
            requires: self.requires(members.get("requires"), action),
            server,
            cwd: self.setting(members.get("cwd"), settings::name),
            answers: self.answers(members.get("answers")),
            is_invalid: self.setting(members.get("invalid"), settings::flag).unwrap_or(false)
                || generate.as_ref().is_some_and(|generate| generate.is_invalid),
            generate,
            headers: self.headers_of_case(members.get("headers"), has_url),
            is_task: self.task(members.get("task"), call.is_some() && action == Action::Tool),
            outcome: self.outcome(members.get("outcome")),
            golden,
            golden_path: golden_path.flatten(),
            blocked_if: self.condition(members.get("blocked_if"), reply),
            known_failure: self.setting(members.get("known_failure"), settings::name),
        };
        let is_common = |key: &str| COMMON_KEYS.contains(&key) || ACTIONS.contains(&key);
        let has_none = server == 0 && members.iter().all(|(member, _)| is_common(member.key));
        CaseDef {
            line: self.line(entry.span().start),
            at: entry.span().start,
            expect: self.clauses(members.get("expect"), reply),
            decode,
            background: self.setting(members.get("background"), settings::flag).unwrap_or(false),
            keys: if has_none { self.no_optional_keys.clone() } else { Arc::new(keys) },
            work: match (call, agent) {
                (Some(call), _) => Work::Call(call),
                (None, Some(agent)) => Work::Agent(Box::new(agent)),
                (None, None) => Work::Flow(Box::new(self.close_flow())),
            },
        }
    }

    fn demand_a_server(&mut self, entry: Field<'_>) {
        if self.protocol.is_serverless && self.needs_server {
            let start = entry.span().start;
            self.error(start..start + 1, "this needs a server, and the protocol has none", "add `server` at the top");
        }
    }

    fn outcome(&mut self, field: Option<Field<'_>>) -> Option<Template> {
        if !self.bound.item {
            return self.setting(field, |value| settings::outcomes(value).map(|_| Template::Literal(value.clone())));
        }
        let template = self.checked(field, Place::Input, settings::outcomes)?;
        if template.expressions().iter().flat_map(|part| part.reads().names()).any(|(variable, _)| variable != "item") {
            self.error(field?.span(), "`outcome` can read only the columns of `item`", "");
        }
        Some(template)
    }

    fn add_rows(&mut self, named: NamedRows, name: &str, def: &Arc<CaseDef>, at: &Range<usize>) {
        let NamedRows { rows, suffixes, .. } = named;
        let longest = suffixes.iter().max_by_key(|suffix| suffix.len());
        self.check_name(&format!("{name}_{}", longest.map_or("", String::as_str)), at.clone());
        for (row, suffix) in suffixes.iter().enumerate() {
            self.add_case(format!("{name}_{suffix}"), def, Some((self.protocol.rows.len(), row)), at);
        }
        self.protocol.rows.push(rows);
    }

    fn has_room(&mut self, more: usize, at: Range<usize>) -> bool {
        let fits = self.current().block.cases.len() + more <= MAX_CASES;
        if !fits {
            self.error(at, TOO_MANY_CASES, "split it into several protocols");
        }
        fits
    }

    fn add_case(&mut self, name: String, def: &Arc<CaseDef>, row: Option<(usize, usize)>, at: &Range<usize>) {
        let current = self.current();
        if let Some(other) = current.ids.insert(name.to_ascii_lowercase().into(), current.block.cases.len()) {
            let line = current.block.cases[other].def.line;
            let help = format!("it is also on line {line}; names must differ in more than letter case");
            self.error(at.clone(), format!("duplicate case name `{name}`"), help);
        }
        self.current().block.cases.push(NamedCase { name, def: def.clone(), row });
    }
}
