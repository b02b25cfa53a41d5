//! Makes a server at a URL look like one on stdio, for a client that is not ours.

use std::collections::HashMap;
use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use campaign_course::recording::{Message, messages_in};
use campaign_course::session::{
    Routing, SUBSCRIPTION_KEY, VERSION_HEADER, VERSION_KEY, describe_failure, mirrored_arguments, standard_headers,
};
use campaign_evidence::http::HttpFailure;
use campaign_json::Limits;
use campaign_wire::{Frame, LineReader, json_rpc_error};
use serde_json::{Value, json};
use tokio::runtime::Handle;

use super::transport::HttpServer;
use crate::transport::{Arrival, Inbox, News, Transport};

enum Mail {
    FromClient(Vec<u8>),
    ClientLeft,
    FromServer(Arrival),
    Stop,
}

/// Ends a bridge from outside.
pub struct BridgeHandle(Sender<Mail>);

impl BridgeHandle {
    pub fn stop(&self) {
        drop(self.0.send(Mail::Stop));
    }
}

/// A request of the client's that is out.
struct Asked {
    id: Value,
    method: String,
}

pub struct Bridge<W> {
    transport: Box<dyn Transport>,
    mail: Receiver<Mail>,
    output: W,
    log: W,
    outbox: VecDeque<(Vec<u8>, Routing)>,
    /// By the number that it has on the way, since a transport knows no other ids.
    open: HashMap<u64, Asked>,
    next_id: u64,
    /// What `initialize` has agreed on.
    legacy_version: Option<String>,
    /// By tool, for mirrored headers.
    input_schemas: HashMap<String, Value>,
}

impl<W: Write> Bridge<W> {
    /// `input` and `output` are the server's stdin and stdout, and `log` its stderr.
    pub fn open(
        mut server: HttpServer,
        limit: usize,
        runtime: &Handle,
        input: impl Read + Send + 'static,
        [output, log]: [W; 2],
    ) -> io::Result<(Bridge<W>, BridgeHandle)> {
        let (sender, mail) = channel();
        let (of_server, of_client) = (sender.clone(), sender.clone());
        let inbox = Inbox::new(move |arrival| drop(of_server.send(Mail::FromServer(arrival))));
        let transport = server.open(limit, None, runtime, inbox)?;
        std::thread::Builder::new().spawn(move || read_lines(input, limit, &of_client))?;
        let (outbox, open, input_schemas) = Default::default();
        Ok((
            Bridge { transport, mail, output, log, outbox, open, next_id: 0, legacy_version: None, input_schemas },
            BridgeHandle(sender),
        ))
    }

    /// False if it has ended because a request got no reply. No reply is made up, so the record has none either.
    pub fn run(mut self) -> bool {
        let relayed = self.relay();
        if let Err(why) = &relayed {
            let _ = writeln!(self.log, "{why}");
        }
        self.transport.stop(Duration::ZERO);
        while self
            .mail
            .recv()
            .is_ok_and(|mail| !matches!(mail, Mail::FromServer(Arrival { news: News::Stopped(_), .. })))
        {}
        relayed.is_ok()
    }

    fn relay(&mut self) -> Result<(), String> {
        let mut has_client = true;
        while has_client
            || !self.outbox.is_empty()
            || self.open.values().any(|asked| asked.method != "subscriptions/listen")
        {
            match self.mail.recv() {
                Ok(Mail::FromClient(line)) => messages_in(&line).into_iter().for_each(|message| self.queue(message)),
                Ok(Mail::FromServer(arrival)) => self.on_news(arrival.news)?,
                Ok(Mail::ClientLeft) => has_client = false,
                Ok(Mail::Stop) | Err(_) => break,
            }
            self.send_queued();
        }
        Ok(())
    }

    /// What a client pipes in without waiting must not overtake `initialize`, which gives the session.
    fn send_queued(&mut self) {
        while let Some((line, routing)) = self.outbox.front_mut() {
            let is_greeting = |(id, asked): (&u64, &Asked)| {
                asked.method == "initialize" && Some(*id) != routing.id && routing.id.is_none_or(|own| *id < own)
            };
            if self.open.iter().any(is_greeting) {
                return;
            }
            if routing.headers.is_empty() {
                routing.headers.extend(self.legacy_version.clone().map(|version| (VERSION_HEADER.to_owned(), version)));
            }
            if self.transport.try_send(line, routing).is_none() {
                return;
            }
            self.outbox.pop_front();
        }
    }

    fn queue(&mut self, message: Message) {
        let mut routing = Routing::default();
        let members = match message {
            Message::Request { id, method, params } => {
                let number = self.next_id;
                self.next_id += 1;
                self.open.insert(number, Asked { id, method: method.clone() });
                routing = Routing {
                    id: Some(number),
                    method: method.clone(),
                    headers: self.modern_headers(&method, &params),
                };
                vec![("id", number.into()), ("method", method.into()), ("params", params)]
            }
            Message::Notification { method, mut params } => {
                if method == "notifications/cancelled" {
                    let Some((number, _)) = self.open.extract_if(|_, asked| asked.id == params["requestId"]).next()
                    else {
                        return;
                    };
                    self.outbox.retain(|(_, routing)| routing.id != Some(number));
                    self.transport.close(number);
                    // From 2026-07-28 on, closing the stream is all it takes.
                    if self.legacy_version.is_none() {
                        return;
                    }
                    params["requestId"] = number.into();
                }
                routing.method.clone_from(&method);
                vec![("method", method.into()), ("params", params)]
            }
            Message::Response { id, reply } => vec![("id", id), reply.into_member()],
            Message::Unreadable => return,
        };
        let members = [("jsonrpc", "2.0".into())].into_iter().chain(members);
        let message: Value = members.filter(|(key, value): &(_, Value)| *key != "params" || !value.is_null()).collect();
        self.outbox.push_back((message.to_string().into_bytes(), routing));
    }

    fn modern_headers(&self, method: &str, params: &Value) -> Vec<(String, String)> {
        let Some(version) = params["_meta"][VERSION_KEY].as_str() else { return Vec::new() };
        let schema =
            params["name"].as_str().filter(|_| method == "tools/call").and_then(|tool| self.input_schemas.get(tool));
        let mirrored = schema.map(|schema| mirrored_arguments(schema, &params["arguments"]));
        [standard_headers(method, params, version), mirrored.unwrap_or_default()].concat()
    }

    fn on_news(&mut self, news: News) -> Result<(), String> {
        match news {
            News::Line { bytes, .. } => {
                match campaign_json::parse(&String::from_utf8_lossy(&bytes), Limits::MESSAGE).unwrap_or_default() {
                    Value::Array(batch) => batch.into_iter().for_each(|message| self.pass_on(message)),
                    message => self.pass_on(message),
                }
            }
            News::Failed { request, failure } => return self.on_failure(request, &failure),
            News::SessionLost => return Err("the server has ended the session".to_owned()),
            News::Warning(warning) => drop(writeln!(self.log, "{warning}")),
            _ => {}
        }
        Ok(())
    }

    fn on_failure(&mut self, request: u64, failure: &HttpFailure) -> Result<(), String> {
        let Some(asked) = self.open.get(&request) else { return Ok(()) };
        let HttpFailure::Refused { body, .. } = failure else { return Err(describe_failure(failure)) };
        // That is how a server of the old era declines the probe.
        let declined = || {
            (asked.method == "server/discover").then(|| json!({"code": -32601, "message": describe_failure(failure)}))
        };
        let error = json_rpc_error(body).or_else(declined).ok_or_else(|| describe_failure(failure))?;
        self.pass_on(json!({"jsonrpc": "2.0", "id": request, "error": error}));
        Ok(())
    }

    fn pass_on(&mut self, mut message: Value) {
        if let Some(id) = message.pointer_mut("/params/_meta").and_then(|meta| meta.get_mut(SUBSCRIPTION_KEY))
            && let Some(asked) = id.as_u64().and_then(|number| self.open.get(&number))
        {
            *id = asked.id.clone();
        }
        if message["method"].is_null() {
            let Some(asked) = message["id"].as_u64().and_then(|number| self.open.remove(&number)) else { return };
            self.learn(&asked.method, &message["result"]);
            message["id"] = asked.id;
        }
        let _ = self.output.write_all(format!("{message}\n").as_bytes());
    }

    fn learn(&mut self, method: &str, result: &Value) {
        if method == "initialize" {
            self.legacy_version = result["protocolVersion"].as_str().map(str::to_owned);
        }
        for tool in result["tools"].as_array().filter(|_| method == "tools/list").into_iter().flatten() {
            self.input_schemas
                .insert(tool["name"].as_str().unwrap_or_default().to_owned(), tool["inputSchema"].clone());
        }
    }
}

fn read_lines(mut input: impl Read, limit: usize, mail: &Sender<Mail>) {
    let mut lines = LineReader::new(limit);
    let mut buffer = vec![0; 64 << 10];
    while let Ok(read @ 1..) = input.read(&mut buffer) {
        lines.push(&buffer[..read], |(Frame::Line(line) | Frame::Oversize(line))| {
            drop(mail.send(Mail::FromClient(line)))
        });
    }
    drop(mail.send(Mail::FromClient(lines.take())));
    drop(mail.send(Mail::ClientLeft));
}
