//! Requests to one server process.

use std::cell::{Cell, RefCell};
use std::io;
use std::pin::{Pin, pin};
use std::sync::atomic::Ordering;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use campaign_wire::Reply;
use rmcp::RoleClient;
use rmcp::model::{ClientRequest, CustomRequest, CustomResult, ServerResult};
use rmcp::service::{PeerRequestOptions, RunningService, serve_directly};
use serde_json::{Map, Value, json};
use tokio::sync::mpsc::unbounded_channel;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::link::{Link, State};
use crate::process::{Exit, Launch, Process};
use crate::script::{Client, Script};
use crate::transport::{RecordingTransport, number};
use crate::{Recorder, reader};

const MAX_ROUNDS: usize = 32;
/// If the last reply came this quickly, the next is polled for. Waking a sleeping core costs as much as such a call.
const QUICK: Duration = Duration::from_micros(200);
static HAS_SPARE_CORE: LazyLock<bool> =
    LazyLock::new(|| std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1));

pub struct Request<'a> {
    pub method: &'a str,
    pub params: Value,
    pub script: Script,
    /// Called once the request is on its way.
    pub on_sent: &'a dyn Fn(),
}

#[derive(Debug)]
pub enum Ending {
    Result(Value),
    Error(Value),
    BadReply(String),
    /// The caller stopped waiting.
    Cancelled,
    ServerExit(Exit),
}

pub struct Exchange {
    pub ending: Ending,
    pub ids: Vec<u64>,
    /// What is left of the script, with what was asked.
    pub script: Script,
}

pub struct Connection {
    pub(crate) link: Arc<Link>,
    service: RunningService<RoleClient, ()>,
    process: Process,
    readers: RefCell<Vec<JoinHandle<()>>>,
    /// From 2026-07-28 on, every request carries this in `_meta`.
    pub(crate) envelope: RefCell<Option<Map<String, Value>>>,
    calls: Cell<u64>,
    was_quick: Cell<bool>,
}

impl Connection {
    /// Starts the process. `number` tells it from the run's other processes.
    pub fn spawn(
        launch: &Launch,
        number: u64,
        max_message_bytes: usize,
        client: Client,
        recorder: Arc<dyn Recorder>,
    ) -> io::Result<Self> {
        let (process, stdin, stdout, stderr) = Process::spawn(launch)?;
        let ((to_stdin, lines), (to_rmcp, deliveries)) = (unbounded_channel(), unbounded_channel());
        let mut state = State::default();
        (state.to_stdin, state.to_rmcp) = (Some(to_stdin), Some(to_rmcp));
        let link = Arc::new(Link {
            process: number,
            recorder,
            client,
            backlog: 0.into(),
            tools_changed: false.into(),
            warned_of_noise: false.into(),
            state: Mutex::new(state),
        });
        tokio::spawn(reader::write_stdin(link.clone(), stdin, lines));
        let readers = vec![
            tokio::spawn(reader::read_stdout(link.clone(), stdout, max_message_bytes, process.exited())),
            tokio::spawn(reader::read_stderr(link.clone(), stderr, process.exited())),
        ];
        let service = serve_directly((), RecordingTransport { link: link.clone(), deliveries }, None);
        Ok(Connection {
            link,
            service,
            process,
            readers: readers.into(),
            envelope: None.into(),
            calls: 0.into(),
            was_quick: false.into(),
        })
    }

    pub fn is_alive(&self) -> bool {
        self.process.exit().is_none() && self.link.state().to_rmcp.is_some()
    }

    pub fn has_calls_in_flight(&self) -> bool {
        !self.link.state().scripts.is_empty()
    }

    pub fn next_request_id(&self) -> u64 {
        self.link.state().next_id
    }

    /// Whether the server has announced other tools since this was last asked.
    pub fn take_tools_changed(&self) -> bool {
        self.link.tools_changed.swap(false, Ordering::Relaxed)
    }

    /// The last 64 KiB of stderr, not redacted.
    pub fn stderr_tail(&self) -> Vec<u8> {
        self.link.state().stderr_tail.clone()
    }

    /// Makes a call, with all its `input_required` rounds, and cancels it once `give_up` completes.
    pub async fn call(&self, request: Request<'_>, give_up: impl Future<Output = ()>) -> Exchange {
        let Request { method, mut params, script, on_sent } = request;
        let call = self.calls.replace(self.calls.get() + 1);
        self.link.state().scripts.insert(call, script);
        let (mut give_up, mut ids) = (pin!(give_up), Vec::new());
        let ending = loop {
            let sent = |id| {
                ids.push(id);
                on_sent();
            };
            let ending = self.round(method, params.clone(), sent, give_up.as_mut()).await;
            let Ending::Result(result) = &ending else { break ending };
            match result["resultType"].as_str() {
                _ if method == "tools/call" && !result.is_object() => {
                    break Ending::BadReply("the result is not an object".into());
                }
                Some("input_required") if ids.len() < MAX_ROUNDS => {}
                Some("input_required") => {
                    break Ending::BadReply(format!(
                        "the server still asks for input after the limit of {MAX_ROUNDS} rounds"
                    ));
                }
                Some(other) if other != "complete" && self.envelope.borrow().is_some() => {
                    break Ending::BadReply("the result has an unknown resultType".into());
                }
                _ => break ending,
            }
            if let Err(why) = self.supply_input(call, result, &mut params) {
                break Ending::BadReply(why);
            }
        };
        let script = self.link.state().scripts.remove(&call).unwrap_or_default();
        Exchange { ending, ids, script }
    }

    /// Puts the answers to an `input_required` result into the parameters of the next round.
    fn supply_input(&self, call: u64, result: &Value, params: &mut Value) -> Result<(), String> {
        let mut responses = Map::new();
        for (key, request) in result["inputRequests"].as_object().into_iter().flatten() {
            let method = request["method"].as_str().unwrap_or_default();
            if let Some(answer) = self.link.client.routine_answer(method) {
                responses.insert(key.clone(), answer);
                continue;
            }
            let mut state = self.link.state();
            let script = state.scripts.entry(call).or_default();
            let (scripted, reply) = (script.can_answer(method), script.answer(method, request["params"].clone()));
            drop(state);
            if !scripted {
                self.link.warn_of_unscripted(method);
            }
            // This era has no way to send a refusal, other than not going on.
            let Reply::Result(answer) = reply else {
                return Err("the server needs input that no `answers` scripts; it was declined".into());
            };
            responses.insert(key.clone(), answer);
        }
        let state = result.get("requestState").filter(|state| !state.is_null()).cloned();
        if responses.is_empty() && state.is_none() {
            return Err("the result is input_required, but asks for nothing".into());
        }
        if let Some(params) = params.as_object_mut() {
            params.retain(|key, _| key != "inputResponses" && key != "requestState");
            params.extend((!responses.is_empty()).then(|| ("inputResponses".to_owned(), responses.into())));
            params.extend(state.map(|state| ("requestState".to_owned(), state)));
        }
        Ok(())
    }

    /// One request, awaited for as long as the caller keeps the future.
    pub(crate) async fn request(&self, method: &str, params: Value) -> Ending {
        self.round(method, params, drop, pin!(std::future::pending())).await
    }

    async fn round(
        &self,
        method: &str,
        mut params: Value,
        on_sent: impl FnOnce(u64),
        give_up: Pin<&mut impl Future<Output = ()>>,
    ) -> Ending {
        if let (Some(envelope), Some(params)) = (&*self.envelope.borrow(), params.as_object_mut())
            && let Some(meta) = params.entry("_meta").or_insert_with(|| json!({})).as_object_mut()
        {
            for (key, value) in envelope {
                meta.entry(key).or_insert_with(|| value.clone());
            }
        }
        let request = ClientRequest::CustomRequest(CustomRequest::new(method, Some(params)));
        let Ok(mut handle) = self.service.send_request_with_option(request, PeerRequestOptions::no_options()).await
        else {
            return self.gone().await;
        };
        let id = number(&handle.id);
        on_sent(id);
        let sent = Instant::now();
        let keep_awake = async {
            while self.was_quick.get() && *HAS_SPARE_CORE && sent.elapsed() < QUICK {
                tokio::task::yield_now().await;
            }
            std::future::pending().await
        };
        let delivered = tokio::select! {
            biased;
            delivered = &mut handle.rx => delivered,
            never = keep_awake => never,
            () = give_up => {
                while self.next_request_id() <= id && !self.service.is_transport_closed() {
                    tokio::task::yield_now().await;
                }
                if self.link.abandon(id) {
                    self.link.notify("notifications/cancelled", json!({"requestId": id, "reason": "the client stopped waiting"}));
                    return Ending::Cancelled;
                }
                (&mut handle.rx).await
            }
        };
        self.was_quick.set(sent.elapsed() < QUICK);
        let Ok(Ok(ServerResult::CustomResult(CustomResult(Value::Object(members))))) = delivered else {
            return self.gone().await;
        };
        match members.into_iter().next() {
            Some((key, result)) if key == "result" => Ending::Result(result),
            Some((key, error)) if key == "error" => Ending::Error(error),
            broken => Ending::BadReply(broken.and_then(|(_, why)| why.as_str().map(str::to_owned)).unwrap_or_default()),
        }
    }

    async fn gone(&self) -> Ending {
        let exit = timeout(Duration::from_millis(500), self.process.exited()).await;
        if exit.is_ok() {
            self.finish_reading().await;
        }
        Ending::ServerExit(exit.unwrap_or_default())
    }

    async fn finish_reading(&self) {
        for reader in self.readers.take() {
            let _ = timeout(Duration::from_secs(2), reader).await;
        }
    }

    /// Whether the server answers anything at all within `patience`, and is still there a moment later.
    pub async fn responds(&self, patience: Duration) -> bool {
        let method = if self.envelope.borrow().is_some() { "server/discover" } else { "ping" };
        let answered = matches!(
            timeout(patience, self.request(method, json!({}))).await,
            Ok(Ending::Result(_) | Ending::Error(_))
        );
        answered && timeout(Duration::from_millis(100), self.process.exited()).await.is_err()
    }

    /// Closes stdin, and then stops the process group as [`Process::stop`] does.
    pub async fn stop(&self, patience: Duration, hurry: impl Future<Output = ()>) -> Exit {
        self.link.state().to_stdin = None;
        let exit = self.process.stop(patience, hurry).await;
        self.finish_reading().await;
        exit
    }
}
