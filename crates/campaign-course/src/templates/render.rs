//! From a case's templates to one call.
//!
//! The course renders a call itself where the evidence holds all that goes into it. Otherwise the driver renders it with
//! the real values, and the result is an event. Both go through [`Rendering`], and so does the check of that event.

use std::borrow::Cow;
use std::cell::Cell;
use std::time::Duration;

use campaign_evidence::events::{Json, RenderedCall};
use campaign_evidence::{Action, whole_microseconds};
use campaign_expr::{Expression, Scope, Shape, Template};
use campaign_protocol::cases::CaseDef;
use campaign_protocol::{Call, Protocol, settings};
use campaign_redact::{ANY, could_be_same, holds_marker};
use campaign_schema::argument_names;
use campaign_score::INPUT_SCHEMAS;
use serde_json::{Map, Value, json};

use crate::templates::arguments::give_types;

/// A stored receipt must still be readable with these inside it.
const MAX_DEPTH: usize = 200;

#[derive(Debug, thiserror::Error)]
pub enum RenderError {
    #[error("the template in `{key}` failed: {why}")]
    Failed { key: String, why: String },
    #[error("`{key}` {why}")]
    Unfit { key: String, why: String },
}

/// Gives templates their values.
pub trait Renderer {
    /// `key` is how messages name the template.
    fn render(&self, key: &str, template: &Template) -> Result<Value, RenderError>;

    /// The value of a variable, such as `catalog`.
    fn variable(&self, name: &str) -> Option<Cow<'_, Value>>;

    /// Renders a template, and gives its value a type.
    fn read<T>(
        &self,
        key: &str,
        template: &Template,
        read: impl FnOnce(&Value) -> settings::Checked<T>,
    ) -> Result<T, RenderError> {
        read(&self.render(key, template)?).map_err(|why| RenderError::Unfit { key: key.to_owned(), why })
    }

    fn read_if_given<T>(
        &self,
        key: &str,
        template: &Option<Template>,
        read: impl FnOnce(&Value) -> settings::Checked<T>,
    ) -> Result<Option<T>, RenderError> {
        template.as_ref().map(|template| self.read(key, template, read)).transpose()
    }

    /// As [`Renderer::read`], for values that stay JSON. One that is not known stays unknown.
    fn read_json(
        &self,
        key: &str,
        template: &Template,
        read: impl FnOnce(&Value) -> settings::Checked<Value>,
    ) -> Result<Value, RenderError> {
        self.read(key, template, |value| if value == ANY { Ok(value.clone()) } else { read(value) })
    }
}

/// The tool, URI, prompt, method, argv or question.
pub fn target(call: &Call, renderer: &impl Renderer) -> Result<Value, RenderError> {
    renderer.read_json(call.action.name(), &call.target, |target| match call.action {
        Action::Exec => settings::argv(target).map(Value::from),
        _ => settings::name(target).map(Value::from),
    })
}

/// The arguments of `layers`, each overriding those before it.
pub fn arguments<'t>(
    layers: impl Iterator<Item = &'t Template>,
    renderer: &impl Renderer,
) -> Result<Value, RenderError> {
    let unfit = |why| RenderError::Unfit { key: "arguments".into(), why };
    let mut merged = Map::new();
    for layer in layers {
        let value = renderer.render("arguments", layer)?;
        if value == ANY {
            return Ok(value);
        }
        if layer.literal().is_none() && is_deeper_than(&value, MAX_DEPTH) {
            return Err(unfit(format!("are nested deeper than the limit of {MAX_DEPTH} levels")));
        }
        settings::object(&value).map_err(unfit)?;
        match value {
            Value::Object(members) if merged.is_empty() => merged = members,
            Value::Object(members) => merged.extend(members),
            _ => {}
        }
    }
    Ok(merged.into())
}

pub(crate) fn is_deeper_than(value: &Value, levels: usize) -> bool {
    let is_too_deep = |inner| levels == 0 || is_deeper_than(inner, levels - 1);
    match value {
        Value::Array(items) => items.iter().any(is_too_deep),
        Value::Object(members) => members.values().any(is_too_deep),
        _ => false,
    }
}

/// The method and parameters of the request that a call is, or `None` for a local action.
pub fn request(action: Action, target: &Value, arguments: &Value) -> Option<(String, Value)> {
    let named = || [("name", target.clone()), ("arguments", arguments.clone())].into_iter().collect();
    match action {
        Action::Tool => Some(("tools/call".into(), named())),
        Action::Prompt => Some(("prompts/get".into(), named())),
        Action::Resource => Some(("resources/read".into(), json!({"uri": target}))),
        Action::Method => Some((Template::text_of(target).into_owned(), arguments.clone())),
        Action::Exec | Action::Ask => None,
    }
}

/// The tool and its arguments, if that is what a call is, by `tool` or by `method`.
pub fn tool_call<'v>(action: Action, target: &'v Value, arguments: &'v Value) -> Option<(&'v str, Option<&'v Value>)> {
    match action {
        Action::Tool => Some((target.as_str()?, Some(arguments))),
        Action::Method if target == "tools/call" => Some((arguments["name"].as_str()?, arguments.get("arguments"))),
        _ => None,
    }
}

/// One attempt at a case. Rung 0 is the first call.
#[derive(Clone, Copy)]
pub struct Rendering<'p> {
    pub def: &'p CaseDef,
    pub call: &'p Call,
    protocol: &'p Protocol,
    rung: usize,
    default_timeout: Duration,
}

impl<'p> Rendering<'p> {
    /// `None` for a flow.
    pub fn of(protocol: &'p Protocol, def: &'p CaseDef, rung: usize, default_timeout: Duration) -> Option<Self> {
        Some(Rendering { def, call: def.call()?, protocol, rung, default_timeout })
    }

    pub fn render(self, renderer: &impl Renderer) -> Result<RenderedCall, RenderError> {
        let target = target(self.call, renderer)?;
        Ok(RenderedCall {
            arguments: Json(self.arguments(&target, renderer)?),
            target: Json(target),
            timeout: self.timeout(renderer)?,
            answers: self.answers(renderer)?,
        })
    }

    /// The call, if the evidence in `scope` is enough to work it out.
    pub fn from_evidence(self, scope: &dyn Scope) -> Option<RenderedCall> {
        let evidence = Evidence::new(scope);
        self.render(&evidence).ok().filter(|_| !evidence.has_met_unknown())
    }

    /// As much of the call as the evidence in `scope` tells.
    pub fn expectation(self, scope: &dyn Scope) -> Expectation {
        let evidence = Evidence::new(scope);
        let or_unknown = |value: Result<Value, _>| value.unwrap_or_else(|_| ANY.into());
        let target = or_unknown(target(self.call, &evidence));
        Expectation {
            arguments: or_unknown(self.arguments(&target, &evidence)),
            target,
            timeout: self.timeout(&evidence).ok(),
            answers: self.answers(&evidence).ok(),
            is_certain: self.from_evidence(scope).is_some(),
        }
    }

    pub fn has_templates(self) -> bool {
        let mut templates =
            [&self.call.target].into_iter().chain(self.layers()).chain(self.protocol.default_arguments.values());
        templates.any(|template| template.literal().is_none()) || self.has_templated_answers()
    }

    pub fn has_templated_answers(self) -> bool {
        let answers = &self.def.answers;
        answers.elicitation.iter().chain(&answers.sampling).any(|answer| answer.literal().is_none())
    }

    /// The case's own, and the defaults that its tool declares.
    fn arguments(self, tool: &Value, renderer: &impl Renderer) -> Result<Value, RenderError> {
        let mut arguments = arguments(self.layers(), renderer)?;
        let is_typed_by_schema =
            self.protocol.typed_by_schema.is_some_and(|case| std::ptr::eq(&*self.protocol.case(case).def, self.def));
        if self.call.action != Action::Tool || self.protocol.default_arguments.is_empty() && !is_typed_by_schema {
            return Ok(arguments);
        }
        let Some(members) = arguments.as_object_mut().filter(|_| !tool.as_str().is_some_and(|name| name.contains(ANY)))
        else {
            return Ok(ANY.into());
        };
        // It is the catalog as the server first gave it.
        let schemas = renderer.variable(INPUT_SCHEMAS).unwrap_or_default();
        let schema = &schemas[self.def.server.to_string()][tool.as_str().unwrap_or_default()];
        if is_typed_by_schema {
            give_types(members, schema);
        }
        let declared = argument_names(schema, self.protocol.evidence_rules.schema_reading());
        for (name, default) in &self.protocol.default_arguments {
            if !members.contains_key(name) && declared.contains(name) {
                members.insert(name.clone(), renderer.render("defaults.arguments", default)?);
            }
        }
        Ok(arguments)
    }

    fn layers(self) -> impl Iterator<Item = &'p Template> {
        let overrides = self.def.escalate.iter().take(self.rung).filter_map(|rung| rung.arguments.as_ref());
        self.call.arguments.iter().chain(overrides)
    }

    fn timeout(self, renderer: &impl Renderer) -> Result<Duration, RenderError> {
        match &self.def.timeout {
            Some(timeout) => renderer.read("timeout", timeout, settings::timeout).map(whole_microseconds),
            None => Ok(self.default_timeout),
        }
    }

    fn answers(self, renderer: &impl Renderer) -> Result<Vec<Json>, RenderError> {
        let answers = &self.def.answers;
        let elicitation = answers
            .elicitation
            .iter()
            .map(|answer| renderer.read_json("answers", answer, settings::elicitation_answer));
        let sampling =
            answers.sampling.iter().map(|answer| renderer.read_json("answers", answer, settings::sampling_answer));
        elicitation.chain(sampling).map(|answer| answer.map(Json)).collect()
    }
}

/// What a rendered call must look like.
pub struct Expectation {
    pub target: Value,
    pub arguments: Value,
    timeout: Option<Duration>,
    answers: Option<Vec<Json>>,
    /// Whether nothing about it is unknown.
    pub is_certain: bool,
}

impl Expectation {
    pub fn admits(&self, call: &RenderedCall) -> bool {
        let same_answers = |answers: &Vec<Json>| {
            answers.len() == call.answers.len()
                && answers.iter().zip(&call.answers).all(|(a, b)| could_be_same(&a.0, &b.0))
        };
        could_be_same(&self.target, &call.target.0)
            && could_be_same(&self.arguments, &call.arguments.0)
            && self.timeout.is_none_or(|timeout| timeout == call.timeout)
            && self.answers.as_ref().is_none_or(same_answers)
    }
}

/// Renders from the evidence alone, and puts [`ANY`] in place of what that cannot tell.
pub struct Evidence<'s> {
    scope: &'s dyn Scope,
    met_unknown: Cell<bool>,
}

impl<'s> Evidence<'s> {
    pub fn new(scope: &'s dyn Scope) -> Self {
        Evidence { scope, met_unknown: Cell::new(false) }
    }

    pub fn has_met_unknown(&self) -> bool {
        self.met_unknown.get()
    }

    /// Whether the evidence holds all that goes into `template`.
    pub fn tells(&self, template: &Template) -> bool {
        template.expressions().into_iter().all(|expression| self.can_tell(expression))
    }

    /// Whether an expression has the same value on the evidence as it had on the real values.
    fn can_tell(&self, expression: &Expression) -> bool {
        expression.reads().names().all(|(variable, shape)| {
            let is_evidence = match variable {
                "params" | "catalog" | "catalogs" | "cases" | "item" | "trial" | "steps" | "previous" => true,
                "run" => !shape.is_open() && shape.names().all(|(field, _)| field == "id"),
                _ => false,
            };
            is_evidence && self.scope.redacted_part(variable).is_some_and(|value| !reaches_marker(shape, &value))
        })
    }

    fn value(&self, template: &Template) -> Result<Value, campaign_expr::EvalError> {
        match template {
            Template::Expression(expression) if !self.can_tell(expression) => {
                self.met_unknown.set(true);
                Ok(ANY.into())
            }
            Template::Literal(_) | Template::Expression(_) => template.render(self.scope),
            Template::Joined(parts) => {
                let texts =
                    parts.iter().map(|part| self.value(part).map(|value| Template::text_of(&value).into_owned()));
                texts.collect::<Result<String, _>>().map(Value::from)
            }
            Template::List(items) => items.iter().map(|item| self.value(item)).collect(),
            Template::Object(members) => {
                members.iter().map(|(key, member)| Ok((key.clone(), self.value(member)?))).collect()
            }
        }
    }
}

impl Renderer for Evidence<'_> {
    fn variable(&self, name: &str) -> Option<Cow<'_, Value>> {
        self.scope.get(name)
    }

    fn render(&self, key: &str, template: &Template) -> Result<Value, RenderError> {
        self.value(template).map_err(|error| RenderError::Failed { key: key.to_owned(), why: error.0 })
    }
}

/// Whether an expression of this shape can see a redacted part of `value`.
fn reaches_marker(shape: &Shape, value: &Value) -> bool {
    match value {
        Value::Object(members) if !shape.is_open() => {
            shape.names().any(|(name, shape)| members.get(name).is_some_and(|member| reaches_marker(shape, member)))
        }
        _ => holds_marker(value),
    }
}
