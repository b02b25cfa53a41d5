//! `models`, `budget`, and the keys of an `agent`.

use std::time::Duration;

use campaign_evidence::models::{Api, Price};
use campaign_expr::{Expression, Template};
use campaign_json::did_you_mean;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use crate::settings::{self, Checked};

/// A position in the protocol's `models`.
pub type ModelId = usize;

const MAX_TURNS: u64 = 10_000;
const MAX_RETRIES: u64 = 100;

/// Each setting may be a template.
#[derive(Debug, Default)]
pub struct Model {
    pub api: Option<Template>,
    pub url: Option<Template>,
    pub model: Option<Template>,
    pub key: Option<Template>,
    pub headers: Option<Template>,
    pub ca_file: Option<Template>,
    pub options: Option<Template>,
    pub timeout: Option<Template>,
    pub retries: Option<Template>,
    pub price: Option<Template>,
}

#[derive(Debug, Default)]
pub struct Budget {
    pub tokens: Option<Template>,
    pub cost: Option<Template>,
}

#[derive(Debug)]
pub struct Agent {
    /// What is rendered before the conversation, by key, such as `system` or `discover.top`.
    pub settings: Vec<(&'static str, Template)>,
    pub follow_up: Option<FollowUp>,
    pub discovers: bool,
    /// The one server whose tools it gets, if it names one.
    pub server: Option<usize>,
}

/// A scripted `user`.
#[derive(Debug)]
pub struct FollowUp {
    pub when: Expression,
    pub say: Template,
}

impl Agent {
    pub fn setting(&self, key: &str) -> Option<&Template> {
        self.settings.iter().find(|(known, _)| *known == key).map(|(_, template)| template)
    }

    pub fn may_call_tools(&self) -> bool {
        self.setting("tools")
            .and_then(Template::literal)
            .and_then(Value::as_array)
            .is_none_or(|globs| !globs.is_empty())
    }
}

/// The settings of an agent, with nothing left to fill in.
pub struct AgentPlan {
    pub prompt: String,
    pub model: ModelId,
    pub system: Option<String>,
    pub max_turns: u64,
    /// Of each tool call.
    pub timeout: Option<Duration>,
    /// `None` is all of them.
    pub tools: Option<Vec<String>>,
    pub answer_schema: Option<Value>,
    pub user: Option<PlayedUser>,
    pub discover: Option<Discover>,
}

pub struct PlayedUser {
    pub model: ModelId,
    pub system: Option<String>,
    pub until: String,
}

pub struct Discover {
    pub visible: Vec<String>,
    pub top: usize,
    /// For embeddings.
    pub model: Option<ModelId>,
}

struct Settings<'a> {
    agent: &'a Agent,
    rendered: &'a Value,
}

impl Settings<'_> {
    /// Null counts as not given, so that a param can switch a key off.
    fn read<T>(&self, key: &str, check: impl FnOnce(&Value) -> Checked<T>) -> Checked<Option<T>> {
        let value = self.agent.setting(key).and_then(|template| template.literal().or(self.rendered.get(key)));
        value.filter(|value| !value.is_null()).map(check).transpose().map_err(|why| format!("`{key}` {why}"))
    }
}

impl AgentPlan {
    /// `rendered` has the values of those settings that are no literals.
    pub fn read(agent: &Agent, rendered: &Value, models: &IndexMap<String, Model>) -> Checked<AgentPlan> {
        let given = Settings { agent, rendered };
        let model = |key| given.read(key, |name| model_id(name, models));
        let system = |key| given.read(key, settings::text).map(|text| text.filter(|text| !text.is_empty()));
        let user = match given.read("user.until", settings::name)? {
            Some(until) => {
                Some(PlayedUser { model: model("user.model")?.unwrap_or(0), system: system("user.system")?, until })
            }
            None => None,
        };
        let discover = Discover {
            visible: given.read("discover.visible", settings::names)?.unwrap_or_default(),
            top: given.read("discover.top", settings::positive)?.unwrap_or(5) as usize,
            model: model("discover.model")?,
        };
        Ok(AgentPlan {
            prompt: given.read("agent", settings::name)?.ok_or("`agent` must be a string, not null")?,
            model: model("model")?.unwrap_or(0),
            system: system("system")?,
            max_turns: given.read("max_turns", max_turns)?.unwrap_or(20),
            timeout: given.read("timeout", settings::timeout)?,
            tools: given.read("tools", settings::names)?,
            answer_schema: given.read("answer_schema", |schema| settings::object(schema).map(|()| schema.clone()))?,
            user,
            discover: agent.discovers.then_some(discover),
        })
    }
}

pub fn model_id(name: &Value, models: &IndexMap<String, Model>) -> Checked<ModelId> {
    let name = settings::name(name)?;
    let hint = || did_you_mean(&name, models.keys().map(String::as_str));
    models.get_index_of(&name).ok_or_else(|| format!("names none of the protocol's `models`; {}", hint()))
}

pub fn max_turns(value: &Value) -> Checked<u64> {
    Some(settings::positive(value)?).filter(|turns| *turns <= MAX_TURNS).ok_or("is past the limit of 10,000".into())
}

pub fn retries(value: &Value) -> Checked<u64> {
    Some(settings::count(value)?).filter(|retries| *retries <= MAX_RETRIES).ok_or("is past the limit of 100".into())
}

pub fn api(value: &Value) -> Checked<Api> {
    let chosen = settings::choice(value, &["openai-chat", "openai-responses", "anthropic"])?;
    Ok([Api::OpenaiChat, Api::OpenaiResponses, Api::Anthropic][chosen])
}

pub fn options(value: &Value) -> Checked<Value> {
    settings::object(value)?;
    if value["stream"] == true {
        return Err("cannot ask for a `stream`, since each reply is recorded whole".into());
    }
    match ["messages", "input", "model"].into_iter().find(|key| value.get(key).is_some()) {
        Some(key) => Err(format!("cannot set `{key}`, which the runner fills")),
        None => Ok(value.clone()),
    }
}

pub fn amount(value: &Value) -> Checked<f64> {
    value.as_f64().filter(|amount| *amount > 0.0 && amount.is_finite()).ok_or("must be a number above 0".into())
}

pub fn price(value: &Value) -> Checked<Price> {
    let is_sound = |price: &Price| {
        [Some(price.input), price.cached_input, price.output].iter().flatten().all(|each| (0.0..1e12).contains(each))
    };
    let help = "must have `input`, and may have `cached_input` and `output`: each a price of a million tokens";
    Price::deserialize(value).ok().filter(|price| value.is_object() && is_sound(price)).ok_or(help.into())
}
