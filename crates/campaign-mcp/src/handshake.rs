//! Finding out which revision a server speaks, and what it offers.

use std::collections::HashSet;
use std::pin::pin;
use std::time::Duration;

use serde_json::{Map, Value, json};
use tokio::time::timeout;

use crate::connection::{Connection, Ending};
use crate::process::Exit;

const MODERN: &str = "2026-07-28";
const LEGACY: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
const UNSUPPORTED_VERSION: i64 = -32022;
/// Spent at most twice on a server that ignores the probe.
const PROBE_PATIENCE: Duration = Duration::from_millis(700);
const MAX_PAGES: usize = 1000;
const MAX_LIST_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Era {
    #[default]
    Auto,
    Legacy,
    Modern,
}

#[derive(Clone, Debug)]
pub struct Greeting {
    pub era: Era,
    pub protocol_version: String,
    pub server_info: Value,
    pub capabilities: Value,
}

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("the server {0}")]
    Exited(Exit),
    #[error("the server answered {method} with the error {error}")]
    Refused { method: String, error: Value },
    #[error("{0}")]
    Unusable(String),
}

impl Ending {
    pub fn into_result(self, method: &str) -> Result<Value, SetupError> {
        match self {
            Ending::Result(result) => Ok(result),
            Ending::Error(error) => Err(SetupError::Refused { method: method.to_owned(), error }),
            Ending::BadReply(why) => Err(SetupError::Unusable(format!("{method}: {why}"))),
            Ending::Cancelled => Err(SetupError::Unusable(format!("the server did not answer {method} in time"))),
            Ending::ServerExit(exit) => Err(SetupError::Exited(exit)),
        }
    }
}

/// What the reply to `server/discover` says.
enum Probe {
    Modern(Value),
    Legacy(&'static str),
}

fn read_probe(ending: Ending) -> Result<Probe, SetupError> {
    let (supported, result) = match ending {
        Ending::ServerExit(exit) => return Err(SetupError::Exited(exit)),
        Ending::Result(result) if result["supportedVersions"].is_array() => {
            (result["supportedVersions"].clone(), Some(result))
        }
        Ending::Error(error) if error["code"] == UNSUPPORTED_VERSION => (error["data"]["supported"].clone(), None),
        _ => return Ok(Probe::Legacy(LEGACY[0])),
    };
    let offers =
        |version: &str| supported.as_array().is_some_and(|versions| versions.iter().any(|offered| offered == version));
    match (result.filter(|_| offers(MODERN)), LEGACY.into_iter().find(|version| offers(version))) {
        (Some(result), _) => Ok(Probe::Modern(result)),
        (None, Some(version)) => Ok(Probe::Legacy(version)),
        (None, None) => Err(SetupError::Unusable(format!(
            "the server speaks only {supported}, and campaign speaks 2024-11-05 to {MODERN}"
        ))),
    }
}

fn client_info() -> Value {
    json!({"name": "campaign", "version": env!("CARGO_PKG_VERSION")})
}

impl Connection {
    pub async fn greet(&self, era: Era) -> Result<Greeting, SetupError> {
        if era == Era::Legacy {
            return self.become_legacy(self.initialize(LEGACY[0]).await);
        }
        let mut probe = pin!(self.request("server/discover", json!({"_meta": self.new_envelope()})));
        if era == Era::Modern {
            let result = probe.await.into_result("server/discover")?;
            return match read_probe(Ending::Result(result))? {
                Probe::Modern(result) => Ok(self.become_modern(result)),
                Probe::Legacy(_) => {
                    Err(SetupError::Unusable(format!("the server does not speak {MODERN}; set `server.era` to auto")))
                }
            };
        }
        if let Ok(ending) = timeout(PROBE_PATIENCE, &mut probe).await {
            return match read_probe(ending)? {
                Probe::Modern(result) => Ok(self.become_modern(result)),
                Probe::Legacy(version) => self.become_legacy(self.initialize(version).await),
            };
        }
        // The server is slow to start, or it ignores the probe. With both requests open, the probe's answer still
        // decides, so the era does not depend on the speed.
        let mut initialize = pin!(self.initialize(LEGACY[0]));
        let (probed, initialized) = tokio::select! {
            biased;
            probed = &mut probe => (Some(probed), None),
            initialized = &mut initialize => (timeout(PROBE_PATIENCE, probe).await.ok(), Some(initialized)),
        };
        match (probed.map(read_probe).transpose()?, initialized) {
            (Some(Probe::Modern(result)), _) => Ok(self.become_modern(result)),
            (_, Some(initialized)) => self.become_legacy(initialized),
            (_, None) => self.become_legacy(initialize.await),
        }
    }

    fn new_envelope(&self) -> Map<String, Value> {
        let fields = [
            ("protocolVersion", MODERN.into()),
            ("clientInfo", client_info()),
            ("clientCapabilities", self.link.client.capabilities()),
        ];
        fields.into_iter().map(|(key, value)| (format!("io.modelcontextprotocol/{key}"), value)).collect()
    }

    async fn initialize(&self, version: &str) -> Ending {
        let params = json!({"protocolVersion": version, "capabilities": self.link.client.capabilities(), "clientInfo": client_info()});
        self.request("initialize", params).await
    }

    fn become_modern(&self, result: Value) -> Greeting {
        self.envelope.replace(Some(self.new_envelope()));
        let server_info =
            result["_meta"].get("io.modelcontextprotocol/serverInfo").unwrap_or(&result["serverInfo"]).clone();
        Greeting {
            era: Era::Modern,
            protocol_version: MODERN.into(),
            server_info,
            capabilities: result["capabilities"].clone(),
        }
    }

    fn become_legacy(&self, initialized: Ending) -> Result<Greeting, SetupError> {
        let result = initialized.into_result("initialize")?;
        let protocol_version = result["protocolVersion"].as_str().unwrap_or_default().to_owned();
        if !LEGACY.contains(&protocol_version.as_str()) {
            self.link.recorder.warn(format!("the server chose the unknown protocol version {protocol_version:?}"));
        }
        self.link.notify("notifications/initialized", json!({}));
        Ok(Greeting {
            era: Era::Legacy,
            protocol_version,
            server_info: result["serverInfo"].clone(),
            capabilities: result["capabilities"].clone(),
        })
    }

    /// All pages of `tools`, `prompts` or `resources`.
    pub async fn list(&self, kind: &str) -> Result<Vec<Value>, SetupError> {
        let method = format!("{kind}/list");
        let unusable = |why: &str| SetupError::Unusable(format!("{method} {why}"));
        let (mut items, mut params, mut cursors, mut bytes) = (Vec::new(), json!({}), HashSet::new(), 0);
        for _ in 0..MAX_PAGES {
            let mut page = self.request(&method, params).await.into_result(&method)?;
            bytes += page.to_string().len();
            match page.get_mut(kind).map(Value::take) {
                _ if bytes > MAX_LIST_BYTES => return Err(unusable("gave more than the limit of 64 MiB")),
                Some(Value::Array(more)) => items.extend(more),
                None | Some(Value::Null) => {}
                Some(_) => return Err(unusable("gave something that is not a list")),
            }
            match &page["nextCursor"] {
                Value::Null => return Ok(items),
                cursor if !cursors.insert(cursor.to_string()) => {
                    return Err(unusable("repeats a cursor, so its pages would never end"));
                }
                cursor => params = json!({"cursor": cursor}),
            }
        }
        Err(unusable("has more pages than the limit of 1,000"))
    }
}
