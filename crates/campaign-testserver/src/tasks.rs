//! The tool `task`, in both revisions. Each `tasks/get` gives the next of its `statuses`, and then the last for ever.

use serde_json::{Value, json};

use crate::pipes::{receive, reply, send};
use crate::server::Server;

const QUESTION: &str = "elicitation/create";

impl Server {
    fn task_at(&self, number: usize, status: &Value) -> Value {
        let interval = if self.flag("--era") == "modern" { "pollIntervalMs" } else { "pollInterval" };
        json!({"taskId": format!("task-{number}"), "status": status, interval: 10})
    }

    pub fn create_task(&mut self, params: &Value) -> Value {
        let task = self.task_at(self.tasks.len(), &"working".into());
        self.tasks.push(params["arguments"].clone());
        let extensions = &params["_meta"]["io.modelcontextprotocol/clientCapabilities"]["extensions"];
        if extensions["io.modelcontextprotocol/tasks"].is_object() {
            let mut result = task;
            result["resultType"] = "task".into();
            return result;
        }
        if params["task"].is_null() {
            return json!({"content": [], "isError": true});
        }
        let progress = json!({"progressToken": params["_meta"]["progressToken"], "progress": 1});
        send(&json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": progress}));
        json!({"task": task})
    }

    pub fn on_task(&mut self, id: &Value, method: &str, params: &Value) {
        let number = params["taskId"].as_str().and_then(|id| id.strip_prefix("task-")?.parse().ok()).unwrap_or(0);
        let is_modern = self.flag("--era") == "modern";
        let Some(task) = self.tasks.get_mut(number) else { return };
        match method {
            "tasks/cancel" => eprintln!("cancelled task-{number}"),
            "tasks/update" => task["answer"] = params["inputResponses"]["only"].clone(),
            "tasks/get" => {
                let status = task["statuses"][0].clone();
                task["statuses"].as_array_mut().filter(|left| left.len() > 1).map(|left| left.remove(0));
                task["status"] = status.clone();
                let result = result_of(task);
                let mut state = self.task_at(number, &status);
                match status.as_str().filter(|_| is_modern) {
                    Some("completed") => state["result"] = result,
                    Some("failed") => state["error"] = json!({"code": -32603, "message": "it broke"}),
                    Some("input_required") => {
                        state["inputRequests"] = json!({"only": {"method": QUESTION, "params": {}}})
                    }
                    _ => {}
                }
                return reply(id, state);
            }
            _ if task["status"] == "failed" => {
                return send(&json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32603, "message": "it broke"}}));
            }
            _ => {
                if task["status"] == "input_required" {
                    send(&json!({"jsonrpc": "2.0", "id": "question", "method": QUESTION, "params": {}}));
                    task["answer"] = receive().unwrap_or_default()["result"].take();
                }
                return reply(id, result_of(task));
            }
        }
        reply(id, json!({}));
    }
}

fn result_of(task: &Value) -> Value {
    json!({"content": [], "structuredContent": {"answer": task["answer"], "v": task["v"]}})
}
