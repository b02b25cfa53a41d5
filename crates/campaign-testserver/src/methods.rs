//! Everything but the tools.

use std::time::Duration;

use serde_json::{Value, json};

use crate::pipes::{refuse, reply};
use crate::server::Server;

impl Server {
    pub fn handle(&mut self, message: &Value) {
        let id = &message["id"];
        let params = &message["params"];
        let modern_capabilities = params["_meta"].get("io.modelcontextprotocol/clientCapabilities");
        let info = json!({"name": self.flags.get("--name").map_or("testserver", String::as_str), "version": "1"});
        let mut capabilities = json!({"tools": {}, "prompts": {}, "resources": {}});
        if !self.flag("--tasks").is_empty() {
            capabilities["tasks"] = json!({"requests": {"tools": {"call": {}}}});
            capabilities["extensions"] = json!({"io.modelcontextprotocol/tasks": {}});
        }
        match (message["method"].as_str().unwrap_or_default(), self.flag("--era")) {
            ("notifications/cancelled", _) if self.flag("--on-cancel") == "die" => {
                std::thread::sleep(Duration::from_millis(300));
                std::process::exit(9)
            }
            (method, _) if id.is_null() || method.is_empty() => {}
            (method, _) if method == self.flag("--no-list") => refuse(id, -32601, Value::Null),
            ("server/discover", _)
                if self.flag("--discover") == "needy"
                    && modern_capabilities.is_none_or(|has| has["sampling"].is_null()) =>
            {
                refuse(id, -32021, json!({"requiredCapabilities": {"sampling": {}}}))
            }
            ("server/discover", _) if self.flag("--discover") == "fickle" && *id == 0 => {
                refuse(id, -32022, json!({"supported": ["2026-07-28"]}))
            }
            ("server/discover", "modern" | "dual") => {
                self.client_capabilities = modern_capabilities.cloned().unwrap_or_default();
                reply(
                    id,
                    json!({"supportedVersions": ["2026-07-28"], "capabilities": capabilities, "_meta": {"io.modelcontextprotocol/serverInfo": info}}),
                );
            }
            ("server/discover", _) => match self.flag("--discover") {
                "ignore" => {}
                "die" => std::process::exit(1),
                "future" => refuse(id, -32022, json!({"supported": ["2099-01-01"]})),
                _ => refuse(id, -32601, Value::Null),
            },
            (_, "modern") if modern_capabilities.is_none() => refuse(id, -32602, Value::Null),
            ("initialize", _) => {
                self.is_initialized = true;
                self.client_capabilities = params["capabilities"].clone();
                let version = self
                    .flags
                    .get("--version")
                    .map_or(params["protocolVersion"].clone(), |version| version.as_str().into());
                reply(id, json!({"protocolVersion": version, "capabilities": capabilities, "serverInfo": info}));
            }
            (method, _) if method.starts_with("tasks/") => self.on_task(id, method, params),
            ("ping", _) => reply(id, json!({})),
            ("tools/list", _) => reply(id, self.page(&params["cursor"])),
            ("tools/call", _) => self.call(id, params),
            ("prompts/list", _) => reply(id, json!({"prompts": [{"name": "greet", "arguments": [{"name": "who"}]}]})),
            ("prompts/get", _) => reply(
                id,
                json!({"messages": [{"role": "user", "content": {"type": "text", "text": params["arguments"]["who"]}}]}),
            ),
            ("resources/list", _) => reply(id, json!({"resources": [{"uri": "test://note", "name": "note"}]})),
            ("resources/read", _) => reply(id, json!({"contents": [{"uri": params["uri"], "text": "a note"}]})),
            _ => refuse(id, -32601, Value::Null),
        }
    }

    fn page(&self, cursor: &Value) -> Value {
        let tool = |name: &str| json!({"name": name, "inputSchema": {"type": "object"}});
        match (self.flag("--pages"), cursor.as_str()) {
            ("empty", None) => json!({"tools": [tool("first")], "nextCursor": ""}),
            ("empty", Some(_)) => json!({"tools": [tool("second")]}),
            ("repeat", _) => json!({"tools": [], "nextCursor": "again"}),
            ("endless", cursor) => json!({"tools": [], "nextCursor": format!("{}.", cursor.unwrap_or_default())}),
            _ => {
                let mut tools: Vec<Value> =
                    serde_json::from_str(self.flag("--tools")).unwrap_or_else(|_| vec![tool("echo")]);
                tools.extend_from_slice(&self.added_tools);
                json!({"tools": tools})
            }
        }
    }
}
