//! Keeps a server running: starts it, checks on it after a timeout, and starts it again when it has died.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use campaign_evidence::{Catalog, Start, now};
use campaign_mcp::{Connection, Era, Greeting, Recorder, Request, Script, SetupError};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::host::Interrupt;
use crate::journal::Journal;
use crate::server_plan::ServerPlan;

const GRACE: Duration = Duration::from_secs(2);
const HEALTH_CHECK: Duration = Duration::from_secs(5);

pub struct Server<'a> {
    plan: &'a ServerPlan,
    journal: &'a Arc<Journal>,
    interrupt: &'a Interrupt,
    /// Locked while the server starts, so that concurrent cases restart it once.
    current: Mutex<Option<Rc<Connection>>>,
    era: Cell<Era>,
    generation: Cell<u64>,
    restarts_left: Cell<u64>,
    /// A call was cancelled, which kills some servers.
    suspect: Cell<bool>,
    tools: RefCell<Rc<Vec<Value>>>,
}

impl<'a> Server<'a> {
    pub fn new(plan: &'a ServerPlan, journal: &'a Arc<Journal>, interrupt: &'a Interrupt) -> Self {
        Server {
            plan,
            journal,
            interrupt,
            current: Mutex::new(None),
            era: plan.era.into(),
            generation: 0.into(),
            restarts_left: plan.restarts.into(),
            suspect: false.into(),
            tools: RefCell::default(),
        }
    }

    pub fn generation(&self) -> u64 {
        self.generation.get()
    }

    /// The live catalog.
    pub fn tools(&self) -> Rc<Vec<Value>> {
        self.tools.borrow().clone()
    }

    pub fn suspect(&self) {
        self.suspect.set(true);
    }

    /// Starts the server, stopping it first if it runs. It gives up at the `signals`th signal. With `everything`,
    /// the catalog also has prompts and resources.
    pub async fn start(&self, signals: usize, everything: bool) -> Result<Catalog, String> {
        self.start_in(&mut *self.current.lock().await, signals, everything).await
    }

    async fn start_in(
        &self,
        current: &mut Option<Rc<Connection>>,
        signals: usize,
        everything: bool,
    ) -> Result<Catalog, String> {
        self.stop_in(current, GRACE).await;
        let seconds = self.plan.startup_timeout.as_secs_f64();
        let late =
            || SetupError::Unusable(format!("the server did not come up within {seconds} s (server.startup_timeout)"));
        let started = tokio::select! {
            started = timeout(self.plan.startup_timeout, self.bring_up(current, everything)) => started.unwrap_or_else(|_| Err(late())),
            () = self.interrupt.reached(signals) => Err(SetupError::Unusable("the run was interrupted while the server started".into())),
        };
        let error = match started {
            Ok(catalog) => return Ok(catalog),
            Err(error) => error,
        };
        let failed = self.stop_in(current, Duration::ZERO).await;
        let stderr = failed.map(|connection| self.stderr_ending(&connection)).filter(|stderr| !stderr.is_empty());
        let cause = campaign_json::shorten(&self.journal.redactor.quiet().text(&error.to_string()), 1000).into_owned();
        self.amend_start(|start| start.error = Some(cause.clone()));
        Err(stderr.map_or(cause.clone(), |stderr| format!("{cause}; its stderr ends:\n{stderr}")))
    }

    async fn bring_up(&self, current: &mut Option<Rc<Connection>>, everything: bool) -> Result<Catalog, SetupError> {
        let mut connection = self.spawn(current)?;
        let greeting = match connection.greet(self.era.get()).await {
            Err(died @ SetupError::Exited(_)) if self.era.get() == Era::Auto => {
                self.amend_start(|start| start.error = Some(format!("{died} when it was probed for its era")));
                self.stop_in(current, Duration::ZERO).await;
                connection = self.spawn(current)?;
                connection.greet(Era::Legacy).await?
            }
            greeted => greeted?,
        };
        self.era.set(greeting.era);
        for (method, params) in &self.plan.on_start {
            let request = Request { method, params: params.clone(), script: Script::default(), on_sent: &|| () };
            let result = connection
                .call(request, std::future::pending())
                .await
                .ending
                .into_result(&format!("on_start's {method}"))?;
            if campaign_wire::is_tool_error(&result) {
                return Err(SetupError::Unusable(format!(
                    "an on_start call failed: {}",
                    campaign_wire::joined_text(&result)
                )));
            }
        }
        let mut catalog = Catalog {
            transport: "mcp-stdio",
            server_name: greeting.server_info["name"].clone(),
            server_version: greeting.server_info["version"].clone(),
            schemas: list(&connection, &greeting, "tools").await?,
            protocol_version: greeting.protocol_version.as_str().into(),
            capabilities: greeting.capabilities.clone(),
            ..Catalog::default()
        };
        if everything {
            catalog.prompts = Some(list(&connection, &greeting, "prompts").await?);
            catalog.resources = Some(list(&connection, &greeting, "resources").await?);
        }
        self.tools.replace(Rc::new(catalog.schemas.clone()));
        self.generation.set(self.generation.get() + 1);
        self.suspect.set(false);
        self.amend_start(|start| {
            (start.generation, start.protocol_version) = (Some(self.generation.get()), Some(greeting.protocol_version));
            start.first_case_request = connection.next_request_id();
        });
        Ok(catalog)
    }

    fn spawn(&self, current: &mut Option<Rc<Connection>>) -> Result<Rc<Connection>, SetupError> {
        let number = self.journal.amend(|record| {
            record.server.starts.push(Start { started_at: now(), ..Start::default() });
            record.server.starts.len() as u64
        });
        let ServerPlan { launch, max_message_bytes, client, label, .. } = self.plan;
        let connection = Connection::spawn(launch, number, *max_message_bytes, client.clone(), self.journal.clone());
        let connection = connection.map_err(|why| SetupError::Unusable(format!("cannot start `{label}`: {why}")))?;
        Ok(current.insert(Rc::new(connection)).clone())
    }

    fn amend_start(&self, change: impl FnOnce(&mut Start)) {
        self.journal.amend(|record| record.server.starts.last_mut().map(change));
    }

    /// A connection that is fit for the next call, or why there is none.
    pub async fn ready(&self, signals: usize) -> Result<Rc<Connection>, String> {
        let mut current = self.current.lock().await;
        if let Some(connection) = current.as_ref().filter(|connection| connection.is_alive()).cloned() {
            let healthy = !self.suspect.replace(false)
                || tokio::select! {
                    responds = connection.responds(HEALTH_CHECK) => responds,
                    () = self.interrupt.reached(signals) => return Err("the run was interrupted".into()),
                };
            // A server that is merely busy is not taken from the calls that it is busy with.
            if healthy || connection.is_alive() && (connection.has_calls_in_flight() || self.restarts_left.get() == 0) {
                return Ok(connection);
            }
        }
        if self.generation.get() == 0 {
            return Err("the server never came up".into());
        }
        self.stop_in(&mut current, Duration::ZERO).await;
        let no_more =
            || format!("the server is gone, and its {} restarts are used up (server.restarts)", self.plan.restarts);
        self.restarts_left.set(self.restarts_left.get().checked_sub(1).ok_or_else(no_more)?);
        self.journal
            .warn(format!("the server died or stopped answering; starting generation {}", self.generation.get() + 1));
        self.start_in(&mut current, signals, false).await?;
        current.clone().ok_or_else(no_more)
    }

    /// Reads the tools again if the server says that they changed.
    pub async fn refresh_tools(&self, connection: &Connection) {
        if connection.take_tools_changed()
            && let Ok(Ok(tools)) = timeout(HEALTH_CHECK, connection.list("tools")).await
        {
            self.tools.replace(Rc::new(tools));
        }
    }

    pub async fn stop(&self) {
        self.stop_in(&mut *self.current.lock().await, GRACE).await;
    }

    async fn stop_in(&self, current: &mut Option<Rc<Connection>>, patience: Duration) -> Option<Rc<Connection>> {
        let connection = current.take()?;
        let exit = connection.stop(patience, self.interrupt.reached(2)).await;
        self.amend_start(|start| {
            start.exit = Some(campaign_evidence::Exit { at: now(), code: exit.code, signal: exit.signal })
        });
        Some(connection)
    }

    /// The last lines of stderr. They are redacted before they are cut.
    pub fn stderr_ending(&self, connection: &Connection) -> String {
        let tail = connection.stderr_tail();
        let clean = self.journal.redactor.quiet().bytes(&tail);
        let ending = String::from_utf8_lossy(&clean[clean.len().saturating_sub(2000)..]);
        let lines: Vec<&str> = ending.trim_end().lines().collect();
        lines[lines.len().saturating_sub(12)..].join("\n")
    }
}

/// A sloppy server has tools without declaring them, so it is asked anyway, briefly.
async fn list(connection: &Connection, greeting: &Greeting, kind: &str) -> Result<Vec<Value>, SetupError> {
    match (greeting.capabilities[kind].is_null(), kind) {
        (false, _) => connection.list(kind).await,
        (true, "tools") => match timeout(GRACE, connection.list(kind)).await {
            Err(_) | Ok(Err(SetupError::Refused { .. })) => Ok(Vec::new()),
            Ok(listed) => listed,
        },
        (true, _) => Ok(Vec::new()),
    }
}
