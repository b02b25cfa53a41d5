//! A stand-in for a model's provider, on loopback. It speaks all three APIs.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use crate::support::*;

pub const APIS: [&str; 3] = ["openai-chat", "openai-responses", "anthropic"];
/// A PNG of one pixel.
pub const PIXEL: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

#[derive(Clone)]
pub struct Asked {
    pub path: String,
    /// In lower case, but for their values.
    pub headers: Vec<(String, String)>,
    pub text: String,
    pub body: Value,
    /// How many came before it.
    pub number: usize,
}

impl Asked {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    pub fn history(&self) -> &[Value] {
        self.body["messages"].as_array().or(self.body["input"].as_array()).unwrap()
    }

    pub fn tools(&self) -> Vec<&str> {
        let tools = self.body["tools"].as_array().into_iter().flatten();
        tools.map(|tool| tool["name"].as_str().or(tool["function"]["name"].as_str()).unwrap()).collect()
    }

    /// A turn, such as `{"text": …, "think": …, "calls": [[NAME, ARGUMENTS]], "finish": "length"}`, in this request's API.
    pub fn reply(&self, turn: &Value) -> Value {
        let calls = turn["calls"].as_array().cloned().unwrap_or_default();
        let calls =
            calls.iter().enumerate().map(|(n, call)| (format!("c{}_{n}", self.history().len()), &call[0], &call[1]));
        let as_text = |arguments: &Value| arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned);
        let (text, think) = (turn["text"].as_str().unwrap_or_default(), turn["think"].as_str().unwrap_or("Hm."));
        let finish = |length: &'static str, refusal: &'static str, other: &'static str| match turn["finish"].as_str() {
            Some("length") => length,
            Some("refusal") => refusal,
            _ => other,
        };
        // As long and as random as the real ones.
        let opaque = String::from_iter((0..8).map(|n| sha256(&[n, self.history().len() as u8])))
            .replace('1', "Z")
            .replace('2', "+");
        if self.path.contains("/responses") {
            let mut output = vec![
                json!({"type": "reasoning", "summary": [{"type": "summary_text", "text": think}], "encrypted_content": format!("gAAAAAB{opaque}")}),
            ];
            output.push(
                json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}),
            );
            output.extend(calls.map(|(id, name, arguments)| json!({"type": "function_call", "call_id": id, "name": name, "arguments": as_text(arguments)})));
            let usage =
                json!({"input_tokens": 1000, "input_tokens_details": {"cached_tokens": 400}, "output_tokens": 10});
            json!({"status": finish("incomplete", "incomplete", "completed"), "error": null, "output": output, "usage": usage,
                   "incomplete_details": {"reason": finish("max_output_tokens", "content_filter", "")}})
        } else if self.path.contains("/messages") {
            let mut content = vec![json!({"type": "thinking", "thinking": think, "signature": opaque})];
            content.extend((!text.is_empty()).then(|| json!({"type": "text", "text": text})));
            content.extend(
                calls.map(|(id, name, input)| json!({"type": "tool_use", "id": id, "name": name, "input": input})),
            );
            let usage = json!({"input_tokens": 500, "cache_creation_input_tokens": 100, "cache_read_input_tokens": 400, "output_tokens": 10});
            json!({"content": content, "stop_reason": finish("max_tokens", "refusal", "end_turn"), "usage": usage})
        } else {
            let calls = calls.map(|(id, name, arguments)| {
                json!({"id": id, "type": "function", "function": {"name": name, "arguments": as_text(arguments)}, "extra_content": {"google": {"thought_signature": opaque}}})
            });
            let message = json!({"role": "assistant", "content": text, "reasoning_content": think, "tool_calls": Value::from_iter(calls),
                                 "reasoning_details": [{"type": "reasoning.encrypted", "data": opaque}]});
            let usage = json!({"prompt_tokens": 1000, "prompt_tokens_details": {"cached_tokens": 400}, "completion_tokens": 10});
            json!({"choices": [{"message": message, "finish_reason": finish("length", "content_filter", "stop")}], "usage": usage})
        }
    }

    /// The next of the turns that the first user message lists, as [`says`] writes them. The last is repeated. Any
    /// other first message is its own answer.
    pub fn next_turn(&self) -> Value {
        let prompt = &self.history().iter().find(|item| item["role"] == "user").unwrap()["content"];
        let Ok(Value::Array(turns)) = serde_json::from_str(prompt.as_str().unwrap()) else {
            return json!({"text": prompt});
        };
        let done = self.history().iter().filter(|item| item["role"] == "assistant").count();
        turns[done.min(turns.len() - 1)].clone()
    }

    /// It follows the prompt's turns. A text's embedding counts its a, b and c.
    pub fn obey(&self) -> Response {
        if self.path.ends_with("/embeddings") {
            let embed = |text: &Value| {
                Value::from_iter(['a', 'b', 'c'].map(|letter| text.as_str().unwrap().matches(letter).count()))
            };
            let data = self.body["input"].as_array().unwrap().iter().enumerate().rev();
            let data: Value = data.map(|(index, text)| json!({"index": index, "embedding": embed(text)})).collect();
            return ok(json!({"data": data, "usage": {"prompt_tokens": 7}}));
        }
        let turn = self.next_turn();
        match turn["status"].as_u64() {
            Some(0) => Response::Stall,
            Some(code) => status(code, json!({"error": {"message": "scripted"}})),
            None => ok(self.reply(&turn)),
        }
    }
}

pub enum Response {
    /// The status, further lines of the head, and the body.
    Whole(u64, String, String),
    Stall,
    Cut,
    Endless,
}

pub fn ok(body: Value) -> Response {
    status(200, body)
}

pub fn status(code: u64, body: Value) -> Response {
    Response::Whole(code, "retry-after-ms: 1\r\n".to_owned(), body.to_string())
}

/// A prompt that makes the obedient provider take these turns.
pub fn says(turns: Value) -> String {
    turns.to_string()
}

pub struct Provider {
    pub url: String,
    asked: Arc<Mutex<Vec<Asked>>>,
}

impl Provider {
    pub fn obedient() -> Provider {
        Provider::new(Asked::obey)
    }

    pub fn new(respond: impl Fn(&Asked) -> Response + Send + Sync + 'static) -> Provider {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let provider = Provider { url: format!("http://{}/v1", listener.local_addr().unwrap()), asked: Arc::default() };
        let (respond, asked) = (Arc::new(respond), provider.asked.clone());
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (respond, asked) = (respond.clone(), asked.clone());
                std::thread::spawn(move || serve(&stream, &*respond, &asked));
            }
        });
        provider
    }

    pub fn asked(&self) -> Vec<Asked> {
        self.asked.lock().unwrap().clone()
    }

    /// A reply of the obedient provider costs 0.00074 at this price.
    pub fn model(&self, api: &str) -> Value {
        json!({"api": api, "url": self.url, "model": "m", "price": {"input": 1, "cached_input": 0.25, "output": 4}})
    }

    /// For the test server with these tools, and the keys of `rest`.
    pub fn protocol(&self, api: &str, tools: &[&str], rest: Value) -> Value {
        let tools: Value = tools.iter().map(|name| json!({"name": name, "inputSchema": {"type": "object"}})).collect();
        let base = json!({"format_version": 2, "models": {"main": self.model(api)}});
        protocol(&["--tools", &tools.to_string()], merged(base, &rest))
    }

    /// The one case `a`, with the tool `echo`.
    pub fn of_case(&self, api: &str, case: Value) -> Value {
        self.protocol(api, &["echo"], json!({"cases": [merged(json!({"name": "a"}), &case)]}))
    }
}

fn serve(mut stream: &TcpStream, respond: &dyn Fn(&Asked) -> Response, log: &Mutex<Vec<Asked>>) -> Option<()> {
    let mut reader = BufReader::new(stream);
    loop {
        let mut head = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let path = head.next()?.split(' ').nth(1)?.to_owned();
        let headers = Vec::from_iter(
            head.filter_map(|line| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()))),
        );
        let mut bytes = vec![0; headers.iter().find(|(name, _)| name == "content-length")?.1.parse().ok()?];
        reader.read_exact(&mut bytes).ok()?;
        let text = String::from_utf8(bytes).unwrap();
        let mut asked = Asked { path, headers, body: serde_json::from_str(&text).unwrap(), text, number: 0 };
        let mut log = log.lock().unwrap();
        asked.number = log.len();
        log.push(asked.clone());
        drop(log);
        match respond(&asked) {
            Response::Whole(code, head, body) => {
                stream
                    .write_all(
                        format!("HTTP/1.1 {code} X\r\n{head}content-length: {}\r\n\r\n{body}", body.len()).as_bytes(),
                    )
                    .ok()?;
            }
            Response::Stall => {
                stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 100\r\n\r\n{").ok()?;
                return reader.read(&mut [0]).ok().map(drop);
            }
            Response::Cut => return stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 100\r\n\r\n{").ok(),
            Response::Endless => {
                stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").ok()?;
                while stream.write_all(&[b' '; 1 << 16]).is_ok() {}
                return None;
            }
        }
    }
}
