//! One request to a model.

use std::sync::Arc;

use campaign_evidence::sha256_hex;
use campaign_protocol::agents::ModelId;
use serde_json::Value;

#[derive(Clone)]
pub struct ModelRequest {
    /// What its event calls the case.
    pub path: String,
    pub model: ModelId,
    /// What is added to the model's `url`.
    pub endpoint: &'static str,
    pub body: Arc<str>,
    pub sha256: String,
    /// How often it has been sent before.
    pub retries: u64,
}

impl ModelRequest {
    pub const EMBEDDINGS: &str = "embeddings";

    pub fn new(path: String, model: ModelId, endpoint: &'static str, body: &Value) -> ModelRequest {
        let body = body.to_string();
        ModelRequest { path, model, endpoint, sha256: sha256_hex(body.as_bytes()), body: body.into(), retries: 0 }
    }
}

/// Objects are merged and lists are joined, so that an option can stand beside what the runner sets. Null removes a key.
pub fn merge_options(body: &mut Value, options: &Value) {
    match (body, options) {
        (Value::Object(members), Value::Object(options)) => {
            for (key, option) in options {
                if option.is_null() {
                    members.shift_remove(key);
                } else {
                    merge_options(members.entry(key).or_insert(Value::Null), option);
                }
            }
        }
        (Value::Array(items), Value::Array(more)) => items.extend(more.iter().cloned()),
        (body, option) => *body = option.clone(),
    }
}
