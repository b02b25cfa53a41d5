//! The settings that steer a run, from their templates.

use std::time::Duration;

use campaign_evidence::events::{Json, ServerSetup};
use campaign_evidence::models::{AgentSetup, Budget, ModelSetup, REQUEST_BUILDER};
use campaign_evidence::whole_microseconds;
use campaign_expr::Template;
use campaign_protocol::cases::Answers;
use campaign_protocol::{Protocol, ServerId, agents, settings};
use serde_json::{Value, json};

use crate::templates::render::{self, RenderError, Renderer};

pub fn default_timeout(protocol: &Protocol, renderer: &impl Renderer) -> Result<Duration, RenderError> {
    let timeout = renderer.read_if_given("defaults.timeout", &protocol.default_timeout, settings::timeout)?;
    Ok(timeout.map_or(Duration::from_secs(60), whole_microseconds))
}

/// `None` unless the protocol has models.
pub fn agents(protocol: &Protocol, renderer: &impl Renderer) -> Result<Option<AgentSetup>, RenderError> {
    let models =
        protocol.models.iter().map(|(name, spec)| model(name, spec, renderer)).collect::<Result<Vec<_>, _>>()?;
    let budget = Budget {
        tokens: renderer.read_if_given("budget.tokens", &protocol.budget.tokens, settings::positive)?,
        cost: renderer.read_if_given("budget.cost", &protocol.budget.cost, agents::amount)?,
    };
    Ok((!models.is_empty()).then_some(AgentSetup {
        request_builder: REQUEST_BUILDER,
        models,
        budget,
        replayed_from: None,
    }))
}

fn model(name: &str, spec: &agents::Model, renderer: &impl Renderer) -> Result<ModelSetup, RenderError> {
    let key = |key: &str| format!("models.{name}.{key}");
    let timeout = renderer.read_if_given(&key("timeout"), &spec.timeout, settings::timeout)?;
    Ok(ModelSetup {
        api: renderer.read_if_given(&key("api"), &spec.api, agents::api)?.unwrap_or_default(),
        model: renderer.read_if_given(&key("model"), &spec.model, settings::name)?.unwrap_or_default(),
        options: Json(
            renderer.read_if_given(&key("options"), &spec.options, agents::options)?.unwrap_or_else(|| json!({})),
        ),
        timeout: timeout.map_or(Duration::from_secs(600), whole_microseconds),
        retries: renderer.read_if_given(&key("retries"), &spec.retries, agents::retries)?.unwrap_or(5),
        price: renderer.read_if_given(&key("price"), &spec.price, agents::price)?,
    })
}

pub fn server(protocol: &Protocol, server: ServerId, renderer: &impl Renderer) -> Result<ServerSetup, RenderError> {
    let spec = protocol.spec_of(server);
    let default = ServerSetup::default();
    let startup_timeout = renderer.read_if_given("server.startup_timeout", &spec.startup_timeout, settings::timeout)?;
    let limit = renderer.read_if_given("server.max_message_bytes", &spec.max_message_bytes, settings::positive)?;
    let mut on_start = Vec::new();
    for call in &protocol.server_at(server).on_start {
        let target = render::target(call, renderer)?;
        let arguments = render::arguments(call.arguments.iter(), renderer)?;
        on_start
            .extend(render::request(call.action, &target, &arguments).map(|(method, params)| (method, Json(params))));
    }
    Ok(ServerSetup {
        era: renderer.read_if_given("server.era", &spec.era, settings::era)?.unwrap_or(default.era),
        startup_timeout: startup_timeout.map_or(default.startup_timeout, whole_microseconds),
        restarts: renderer
            .read_if_given("server.restarts", &spec.restarts, settings::count)?
            .unwrap_or(default.restarts),
        max_message_bytes: limit.and_then(|limit| usize::try_from(limit).ok()).unwrap_or(default.max_message_bytes),
        capabilities: Json(capabilities(protocol, server, renderer)?),
        has_url: spec.url.is_some(),
        missing: Vec::new(),
        on_start,
    })
}

/// What the protocol scripts, and what `server.capabilities` adds.
fn capabilities(protocol: &Protocol, server: ServerId, renderer: &impl Renderer) -> Result<Value, RenderError> {
    let spec = protocol.spec_of(server);
    let answers = answers_for(protocol, server);
    let scripted = [
        ("roots", spec.roots.is_some()),
        ("elicitation", answers.iter().any(|answers| !answers.elicitation.is_empty())),
        ("sampling", answers.iter().any(|answers| !answers.sampling.is_empty())),
    ];
    let mut declared: Value = scripted.into_iter().filter(|(_, is)| *is).map(|(name, _)| (name, json!({}))).collect();
    let read = |added: &Value| settings::object(added).map(|()| added.clone());
    let added = renderer.read_if_given("server.capabilities", &spec.capabilities, read)?;
    for (name, value) in added.iter().filter_map(Value::as_object).flatten() {
        declared[name] = value.clone();
    }
    // An empty `elicitation` means forms. Once it names a mode, it must name that one too.
    if let Some(modes) = declared.get_mut("elicitation").and_then(Value::as_object_mut)
        && !modes.is_empty()
        && answers.iter().any(|answers| scripts_a_form(answers))
    {
        modes.entry("form").or_insert_with(|| json!({}));
    }
    Ok(declared)
}

fn answers_for(protocol: &Protocol, server: ServerId) -> Vec<&Answers> {
    let cases = protocol.block.definitions().into_iter();
    cases.filter(|case| case.def.server == server).map(|case| &case.def.answers).collect()
}

fn scripts_a_form(answers: &Answers) -> bool {
    let has_content = |answer: &Template| match answer {
        Template::Literal(answer) => answer.get("content").is_some(),
        Template::Object(members) => members.iter().any(|(key, _)| key == "content"),
        _ => true,
    };
    answers.elicitation.iter().any(has_content) || answers.rules.iter().any(|rule| rule.fills_defaults)
}
