use std::collections::HashMap;

use serde_json::Value;

#[derive(Default)]
pub struct Server {
    pub flags: HashMap<String, String>,
    pub client_capabilities: Value,
    pub calls: u64,
    pub is_initialized: bool,
    /// The arguments and the state of each task.
    pub tasks: Vec<Value>,
    pub added_tools: Vec<Value>,
    /// The ids and results of calls that wait for `release`.
    pub held: Vec<(Value, Value)>,
}

impl Server {
    pub fn flag(&self, name: &str) -> &str {
        self.flags.get(name).map_or("", String::as_str)
    }
}
