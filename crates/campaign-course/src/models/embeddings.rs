//! The `/embeddings` endpoint.

use campaign_evidence::models::{ModelSetup, Usage};
use campaign_protocol::agents::ModelId;
use serde_json::{Value, json};

use super::request::{ModelRequest, merge_options};

/// Of one request. Some providers take no more.
pub const MAX_TEXTS: usize = 96;

pub fn request(path: String, model: ModelId, setup: &ModelSetup, texts: &[String]) -> ModelRequest {
    let mut body = json!({"model": setup.model, "input": texts});
    merge_options(&mut body, &setup.options.0);
    ModelRequest::new(path, model, ModelRequest::EMBEDDINGS, &body)
}

pub fn usage_in(body: &Value) -> Usage {
    let input = body["usage"]["prompt_tokens"].as_u64().or(body["usage"]["total_tokens"].as_u64());
    Usage { input, cached_input: None, output: input.map(|_| 0) }
}

/// In the order of the texts. `None` unless each of `count` has a vector.
pub fn vectors_in(body: &Value, count: usize) -> Option<Vec<Vec<f64>>> {
    let mut vectors = vec![Vec::new(); count];
    for (position, entry) in body["data"].as_array()?.iter().enumerate() {
        let index = entry["index"].as_u64().map_or(position, |index| index as usize);
        *vectors.get_mut(index)? = entry["embedding"].as_array()?.iter().map(Value::as_f64).collect::<Option<_>>()?;
    }
    vectors.iter().all(|vector| !vector.is_empty() && vector.len() == vectors[0].len()).then_some(vectors)
}
