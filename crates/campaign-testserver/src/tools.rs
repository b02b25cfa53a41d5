//! The tools. Any name that is not listed here echoes its arguments.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use serde_json::{Value, json};

use crate::pipes::{emit, from_hex, receive, refuse, reply, send, sleep_forever};
use crate::server::Server;

fn text_result(text: String) -> Value {
    let mut result = json!({"content": [{"type": "text"}]});
    result["content"][0]["text"] = text.into();
    result
}

fn json_result(payload: &Value) -> Value {
    text_result(payload.to_string())
}

impl Server {
    pub fn call(&mut self, id: &Value, params: &Value) {
        self.calls += 1;
        let arguments = &params["arguments"];
        let text = |name: &str| arguments[name].as_str().unwrap_or_default();
        let number = |name: &str| arguments[name].as_u64().and_then(|number| usize::try_from(number).ok()).unwrap_or(0);
        let result = match params["name"].as_str().unwrap_or_default() {
            "reply" => arguments["result"].clone(),
            "refuse" => return refuse(id, -32602, Value::Null),
            // Writes `line` with ID replaced, between two runs of bytes given in hex.
            "raw" => {
                return emit(
                    &[
                        from_hex(text("before")),
                        text("line").replace("ID", &id.to_string()).into_bytes(),
                        from_hex(text("after")),
                    ]
                    .concat(),
                );
            }
            "state" => json_result(
                &json!({"calls": self.calls, "pid": std::process::id(), "capabilities": self.client_capabilities, "initialized": self.is_initialized}),
            ),
            "env" => json_result(&json!({"value": std::env::var(text("name")).ok()})),
            "meta" => json_result(&params["_meta"]),
            "error" => return send(&json!({"jsonrpc": "2.0", "id": id, "error": arguments})),
            "add_tool" => {
                self.added_tools.push(json!({"name": text("name"), "inputSchema": {"type": "object"}}));
                json!({})
            }
            // Asks to be called again, `times` times. Its state starts with the value of the variable `prefix`.
            "poll" => {
                let prefix = std::env::var(text("prefix")).unwrap_or_default();
                let state = params["requestState"].as_str().map(|state| state.strip_prefix(&prefix).unwrap_or("lost"));
                match state.unwrap_or(" 0").trim().parse::<usize>() {
                    Ok(done) if done < number("times") => {
                        json!({"resultType": "input_required", "requestState": format!("{prefix} {}", done + 1)})
                    }
                    done => json_result(&json!({"polls": done.ok()})),
                }
            }
            "task" => self.create_task(params),
            "ask_at_once" => self.ask_at_once(params),
            "big" => text_result("x".repeat(number("bytes"))),
            "hang" => return,
            // It is answered only when `release` is called, just before that is.
            "hold" => return self.held.push((id.clone(), json_result(arguments))),
            "release" => {
                self.held.drain(..).for_each(|(id, result)| reply(&id, result));
                json_result(arguments)
            }
            "deafen" => {
                reply(id, json!({}));
                sleep_forever()
            }
            "later" => {
                let id = id.clone();
                let result = json_result(arguments);
                let delay = arguments["seconds"].as_f64().unwrap_or(0.0);
                return drop(std::thread::spawn(move || {
                    std::thread::sleep(Duration::from_secs_f64(delay));
                    reply(&id, result);
                }));
            }
            // Answers with the most calls of its own that have been in flight at once, when that has come to `reach`.
            "gauge" => {
                static IN_FLIGHT: AtomicUsize = AtomicUsize::new(0);
                static MOST: AtomicUsize = AtomicUsize::new(0);
                MOST.fetch_max(IN_FLIGHT.fetch_add(1, SeqCst) + 1, SeqCst);
                let id = id.clone();
                let delay = arguments["seconds"].as_f64().unwrap_or(0.0);
                let reach = number("reach");
                return drop(std::thread::spawn(move || {
                    std::thread::sleep(Duration::from_secs_f64(delay));
                    while MOST.load(SeqCst) < reach {
                        std::thread::sleep(Duration::from_millis(1));
                    }
                    IN_FLIGHT.fetch_sub(1, SeqCst);
                    reply(&id, json_result(&json!({"most": MOST.load(SeqCst)})));
                }));
            }
            // A draw from the standard normal distribution, which `seed` decides.
            "draw" => {
                let uniform = |salt: u8| {
                    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one((text("seed"), salt));
                    (hash as f64 + 1.0) / u64::MAX as f64
                };
                json_result(
                    &json!({"value": (-2.0 * uniform(0).ln()).sqrt() * (std::f64::consts::TAU * uniform(1)).cos()}),
                )
            }
            "exit" => {
                eprintln!("{}", text("stderr"));
                std::process::exit(3)
            }
            "sh" => json_result(
                &json!({"ok": Command::new("/bin/sh").args(["-c", text("script")]).stdin(Stdio::null()).status().is_ok_and(|status| status.success())}),
            ),
            "flood" => {
                let block = text("with").repeat((64 << 10) / text("with").len().max(1));
                for _ in 0..number("bytes").div_ceil(block.len().max(1)) {
                    if text("to") == "stderr" {
                        drop(std::io::stderr().write_all(block.as_bytes()))
                    } else {
                        emit(block.as_bytes())
                    }
                }
                json!({})
            }
            "ask" => self.ask(params),
            // Answers by `delivery_mode`, as a desktop driver would.
            "click" => {
                json!({"content": [], "structuredContent": arguments["replies"][arguments["delivery_mode"].as_str().unwrap_or("none")]})
            }
            _ => json_result(arguments),
        };
        reply(id, result);
    }

    /// Puts all of `requests`, a map of methods with their params, to the client together, and returns the answers.
    fn ask_at_once(&self, params: &Value) -> Value {
        let requests = params["arguments"]["requests"].as_object().cloned().unwrap_or_default();
        if self.flag("--era") == "modern" {
            let asking = || json!({"resultType": "input_required", "inputRequests": requests});
            return params.get("inputResponses").map_or_else(asking, json_result);
        }
        for (key, request) in &requests {
            send(&json!({"jsonrpc": "2.0", "id": key, "method": request["method"], "params": request["params"]}));
        }
        let answers = requests.iter().filter_map(|_| receive());
        json_result(
            &answers
                .map(|answer| (answer["id"].as_str().unwrap_or_default().to_owned(), answer["result"].clone()))
                .collect(),
        )
    }

    /// Puts each of `methods` to the client in turn, as its era prescribes, and returns the answers.
    fn ask(&self, params: &Value) -> Value {
        let methods = params["arguments"]["methods"].as_array().cloned().unwrap_or_default();
        if self.flag("--era") == "modern" {
            let mut answers: Vec<Value> =
                serde_json::from_str(params["requestState"].as_str().unwrap_or("[]")).unwrap_or_default();
            answers.extend(params["inputResponses"].get("next").cloned());
            return methods.get(answers.len()).map_or_else(|| json_result(&answers.clone().into()), |method| {
                json!({"resultType": "input_required", "inputRequests": {"next": {"method": method, "params": {}}}, "requestState": json!(answers).to_string()})
            });
        }
        send(
            &json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": {"progressToken": params["_meta"]["progressToken"], "progress": 1}}),
        );
        send(
            &json!({"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "info", "data": "asking"}}),
        );
        let answer = |method: &Value| {
            send(&json!({"jsonrpc": "2.0", "id": "question", "method": method, "params": {}}));
            let answer = receive().filter(|answer| answer["id"] == "question").unwrap_or_default();
            answer.get("result").unwrap_or(&answer["error"]).clone()
        };
        json_result(&methods.iter().map(answer).collect())
    }
}
