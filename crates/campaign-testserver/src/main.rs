//! An MCP server that misbehaves on request. Flags choose how it starts and listens, and `tools.rs` how it answers.
//!
//! | flag | effect |
//! |---|---|
//! | `--era legacy\|modern\|dual` | Which handshakes it takes; `legacy` by default. |
//! | `--version V` | The revision that `initialize` chooses. |
//! | `--discover reject\|ignore\|die\|future` | How a legacy server meets the probe. |
//! | `--delay S`, `--crash TEXT`, `--banner HEX` | Sleeps, exits or prints before it serves. |
//! | `--tools JSON`, `--name TEXT`, `--pages empty\|repeat\|endless` | Its catalog, and how it is paged. |
//! | `--on-cancel die`, `--stubborn yes` | Dies of a cancellation; ignores EOF and SIGTERM. |

mod tools;

use std::collections::HashMap;
use std::io::{BufRead, Write};
use std::time::Duration;

use serde_json::{Value, json};

struct Server {
    flags: HashMap<String, String>,
    client_capabilities: Value,
    calls: u64,
}

fn emit(bytes: &[u8]) {
    let mut stdout = std::io::stdout().lock();
    if stdout.write_all(bytes).and_then(|()| stdout.flush()).is_err() {
        std::process::exit(0);
    }
}

fn send(message: &Value) {
    emit((message.to_string() + "\n").as_bytes());
}

fn reply(id: &Value, result: Value) {
    let mut message = json!({"jsonrpc": "2.0", "id": id});
    message["result"] = result;
    send(&message);
}

fn refuse(id: &Value, code: i64, data: Value) {
    send(&json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": "refused", "data": data}}));
}

fn receive() -> Option<Value> {
    let mut line = String::new();
    std::io::stdin().lock().read_line(&mut line).ok().filter(|read| *read > 0)?;
    Some(serde_json::from_str(&line).unwrap_or_default())
}

fn from_hex(hex: &str) -> Vec<u8> {
    (0..hex.len() / 2).filter_map(|at| u8::from_str_radix(&hex[2 * at..2 * at + 2], 16).ok()).collect()
}

fn sleep_forever() -> ! {
    // Bounded, so that a failed test leaves nothing behind for long.
    std::thread::sleep(Duration::from_secs(300));
    std::process::exit(0)
}

impl Server {
    fn flag(&self, name: &str) -> &str {
        self.flags.get(name).map_or("", String::as_str)
    }

    fn handle(&mut self, message: &Value) {
        let (id, params) = (&message["id"], &message["params"]);
        let modern_capabilities = params["_meta"].get("io.modelcontextprotocol/clientCapabilities");
        let info = json!({"name": self.flags.get("--name").map_or("testserver", String::as_str), "version": "1"});
        let capabilities = json!({"tools": {}, "prompts": {}, "resources": {}});
        match (message["method"].as_str().unwrap_or_default(), self.flag("--era")) {
            ("notifications/cancelled", _) if self.flag("--on-cancel") == "die" => {
                std::thread::sleep(Duration::from_millis(300));
                std::process::exit(9)
            }
            (method, _) if id.is_null() || method.is_empty() => {}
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
                self.client_capabilities = params["capabilities"].clone();
                let version = self
                    .flags
                    .get("--version")
                    .map_or(params["protocolVersion"].clone(), |version| version.as_str().into());
                reply(id, json!({"protocolVersion": version, "capabilities": capabilities, "serverInfo": info}));
            }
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
            _ => json!({"tools": serde_json::from_str(self.flag("--tools")).unwrap_or_else(|_| json!([tool("echo")]))}),
        }
    }
}

fn main() {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let flags = args.chunks_exact(2).map(|pair| (pair[0].clone(), pair[1].clone())).collect();
    let mut server = Server { flags, client_capabilities: Value::Null, calls: 0 };
    let stubborn = !server.flag("--stubborn").is_empty();
    if stubborn {
        let _ = signal_hook::flag::register(signal_hook::consts::SIGTERM, std::sync::Arc::default());
    }
    if !server.flag("--crash").is_empty() {
        eprintln!("{}", server.flag("--crash"));
        std::process::exit(7);
    }
    std::thread::sleep(Duration::from_secs_f64(server.flag("--delay").parse().unwrap_or(0.0)));
    emit(&from_hex(server.flag("--banner")));
    while let Some(message) = receive() {
        server.handle(&message);
    }
    if stubborn {
        sleep_forever();
    }
}
