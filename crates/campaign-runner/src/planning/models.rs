//! The `models` section with its templates rendered, and what the rounds of a run share of it.

use std::sync::{Arc, Mutex, PoisonError};

use campaign_course::models::authorization;
use campaign_course::render::Renderer;
use campaign_evidence::models::{AgentSetup, Api, Spent};
use campaign_expr::Template;
use campaign_mcp::http::Endpoint;
use campaign_protocol::agents::Model;
use campaign_protocol::{Loaded, settings, urls};

use serde_json::Value;

use crate::driving::scope::Templates;
use crate::planning::replies::ReplySource;
use crate::planning::secrets::RunSecrets;
use crate::planning::server_plan::{PlanError, declare};

/// Where replies come from.
#[derive(Clone, Default)]
pub enum ModelAccess {
    #[default]
    Live,
    Replayed(ReplySource),
    /// Only a catalog is read.
    Unneeded,
}

/// What all rounds have used so far.
#[derive(Clone, Default)]
pub struct Spending(Arc<Mutex<Spent>>);

impl Spending {
    /// Gives the new total.
    pub fn add(&self, more: Spent) -> Spent {
        let mut total = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        *total = total.plus(more);
        *total
    }

    pub fn total(&self) -> Spent {
        self.add(Spent::default())
    }
}

/// It holds real values.
#[derive(Default)]
pub struct ModelPlans {
    pub setup: Option<AgentSetup>,
    /// By model. There are none unless the models are live.
    pub endpoints: Vec<Endpoint>,
}

/// Also adds the keys to `secrets`.
pub fn resolve_models(
    loaded: &Loaded,
    access: &ModelAccess,
    templates: &Templates<'_>,
    secrets: &mut RunSecrets,
) -> Result<ModelPlans, PlanError> {
    if matches!(access, ModelAccess::Unneeded) {
        return Ok(ModelPlans::default());
    }
    let Some(mut setup) = campaign_course::setup::agents(&loaded.protocol, templates)? else {
        return Ok(ModelPlans::default());
    };
    let mut endpoints = Vec::new();
    if let ModelAccess::Replayed(source) = access {
        setup.replayed_from = Some(source.origin.clone());
    } else {
        for ((name, model), rendered) in loaded.protocol.models.iter().zip(&setup.models) {
            endpoints.push(endpoint(loaded, (name, model), rendered.api, templates, secrets)?);
        }
    }
    Ok(ModelPlans { setup: Some(setup), endpoints })
}

fn endpoint(
    loaded: &Loaded,
    (name, model): (&str, &Model),
    api: Api,
    templates: &Templates<'_>,
    secrets: &mut RunSecrets,
) -> Result<Endpoint, PlanError> {
    let place = |key: &str| format!("models.{name}.{key}");
    // Null is no key, so that one protocol can serve a hosted model and a local one.
    let read_key = |key: &Value| (!key.is_null()).then(|| settings::name(key)).transpose();
    let key = templates.read_if_given(&place("key"), &model.key, read_key)?.flatten().map(|key| key.trim().to_owned());
    // The loader has refused a literal key, unless `secrets.allow` calls it harmless.
    if model.key.as_ref().and_then(Template::literal).is_none() {
        declare(&place("key"), &key.clone().into(), secrets)?;
    }
    let url = templates.read_if_given(&place("url"), &model.url, settings::url)?.unwrap_or_default();
    let own = templates.read_if_given(&place("headers"), &model.headers, settings::headers)?.unwrap_or_default();
    secrets.add_found(&place("headers"), own.iter().flat_map(|(name, value)| urls::secrets_in_header(name, value)));
    secrets.add_found(&place("url"), [urls::secrets_in_url(&url), urls::likely_secrets_in_url(&url)].concat());
    let mut headers =
        Vec::from_iter(authorization(api, key.as_deref()).into_iter().map(|(name, value)| (name.to_owned(), value)));
    headers.retain(|(name, _)| !own.iter().any(|(other, _)| other.eq_ignore_ascii_case(name)));
    headers.extend(own);
    let ca_file =
        templates.read_if_given(&place("ca_file"), &model.ca_file, settings::name)?.map(|file| loaded.dir.join(file));
    Endpoint::of_model(&url, &headers, ca_file.as_deref())
        .map_err(|why| PlanError::Other(format!("in the model {name}, {why}")))
}
