//! What a case calls, and the keys that steer its attempts.

use std::time::Duration;

use campaign_evidence::Action;
use campaign_expr::Template;
use campaign_wire::Decode;
use serde_json::Value;

use super::expressions::Place;
use super::loader::Loader;
use super::nodes::{Field, Members};
use crate::cases::{Call, Requires, Rung, Until};
use crate::{keys, settings};

impl Loader<'_> {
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
        let action = chosen.and_then(|(index, _)| Action::ALL.get(index).copied()).unwrap_or_default();
        let target = match action {
            Action::Exec => self.checked(chosen.map(|(_, field)| field), place, settings::argv),
            _ => self.checked(chosen.map(|(_, field)| field), place, settings::name),
        };
        let fits = |key: &str| match key {
            "arguments" => matches!(action, Action::Tool | Action::Prompt),
            "finally" => false,
            "cwd" => action == Action::Exec,
            "params" => action == Action::Method,
            "escalate" => matches!(action, Action::Tool | Action::Prompt | Action::Method),
            "answers" | "decode" => !matches!(action, Action::Exec | Action::Ask),
            _ => true,
        };
        for (member, at) in members.iter().filter(|(member, _)| chosen.is_some() && !fits(member.key)) {
            let help = match member.key {
                "finally" => "it belongs to a flow; put the call into `steps`",
                _ => "`tool` and `prompt` take `arguments`, and `method` takes `params`",
            };
            self.error(at, format!("`{}` has no meaning with `{}`", member.key, action.name()), help);
        }
        let arguments = self.checked(members.get("arguments").or(members.get("params")), place, settings::object);
        Call { action, target: target.unwrap_or(Template::Literal(Value::Null)), arguments }
    }

    pub(super) fn task(&mut self, field: Option<Field<'_>>, calls_a_tool: bool) -> bool {
        if let Some(field) = field.filter(|_| !calls_a_tool) {
            self.error(field.span(), "`task` needs a case with `tool`", "only the call of a tool can be a task");
        }
        self.setting(field, settings::flag).unwrap_or(false)
    }

    pub(super) fn decode(&mut self, field: Option<Field<'_>>) -> Option<Decode> {
        self.setting(field, |value| settings::choice(value, &["auto", "nested"]))
            .map(|index| [Decode::Auto, Decode::Nested][index])
    }

    pub(super) fn until(&mut self, field: Option<Field<'_>>, reply: Place<'_>) -> Option<Until> {
        let until = self.record(field, &keys::UNTIL);
        let every = self.setting(until.get("every"), settings::pause).unwrap_or(Duration::from_millis(250));
        let attempts = self.setting(until.get("attempts"), settings::positive).unwrap_or(80);
        self.condition(until.get("check"), reply).map(|check| Until { check, every, attempts })
    }

    pub(super) fn escalate(&mut self, field: Option<Field<'_>>, action: Action, reply: Place<'_>) -> Vec<Rung> {
        let mut rungs = Vec::new();
        for rung in self.list(field) {
            let rung = self.record(Some(rung), &keys::RUNG);
            self.setting(rung.get("description"), settings::text);
            let arguments = self.checked(rung.get("arguments"), Place::Input, settings::object);
            let requires = self.requires(rung.get("requires"), action);
            rungs.extend(self.condition(rung.get("when"), reply).map(|when| Rung { when, arguments, requires }));
        }
        rungs
    }

    pub(super) fn requires(&mut self, field: Option<Field<'_>>, action: Action) -> Option<Requires> {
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
