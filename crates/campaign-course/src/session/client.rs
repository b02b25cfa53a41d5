//! What the runner is, as a client.

use campaign_evidence::EvidenceRules;
use serde_json::{Map, Value, json};

use crate::secrets::WithSecrets;

/// The first revision without a handshake.
pub const MODERN: &str = "2026-07-28";
pub const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";
pub const SUBSCRIPTION_KEY: &str = "io.modelcontextprotocol/subscriptionId";
pub const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";

#[derive(Clone, Debug)]
pub struct Client {
    pub version: String,
    pub capabilities: WithSecrets<Value>,
    pub roots: WithSecrets<Value>,
    pub rules: EvidenceRules,
}

impl Client {
    pub fn info(&self) -> Value {
        json!({"name": "campaign", "version": self.version})
    }

    /// What every request carries in `_meta`, from 2026-07-28 on.
    pub fn envelope(&self) -> WithSecrets<Map<String, Value>> {
        self.capabilities.map(|capabilities| {
            Map::from_iter([
                (VERSION_KEY.to_owned(), MODERN.into()),
                ("io.modelcontextprotocol/clientInfo".to_owned(), self.info()),
                (CAPABILITIES_KEY.to_owned(), capabilities.clone()),
            ])
        })
    }

    /// The answer to a request that needs no script.
    pub fn routine_answer(&self, method: &str) -> Option<WithSecrets<Value>> {
        match method {
            "ping" => Some(json!({}).into()),
            "roots/list" => Some(self.roots.map(|roots| json!({"roots": roots}))),
            _ => None,
        }
    }
}
