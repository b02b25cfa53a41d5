//! Finding out which revision a server speaks.
//!
//! The probe `server/discover` comes first. A server of the old era may ignore it, so after some silence `initialize`
//! follows. But `initialize` can switch a server of both eras to the old one. So the silence counts only from when the
//! server reads its input, and one that turns out to have taken both is started again.

use std::time::Duration;

use campaign_evidence::events::{Era, ProcessEnd};
use serde_json::{Value, json};

use crate::secrets::WithSecrets;
use crate::session::HEADER_MISMATCH;
use crate::session::{
    ExchangeEnd, MISSING_CAPABILITY, MODERN, Request, Session, Ticket, UNSUPPORTED_VERSION, describe_exit,
    describe_failure, offers, refusal_of_capabilities,
};

pub const LEGACY: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
/// Spent at most twice on a server that ignores the probe.
const PROBE_PATIENCE: Duration = Duration::from_millis(700);

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("the server {}", describe_exit(.0))]
    Exited(ProcessEnd),
    #[error("the server answered {method} with the error {error}")]
    Refused { method: String, error: Value },
    #[error("{0}")]
    Unusable(String),
}

/// The result of one of the runner's own requests.
pub fn result_of(ending: ExchangeEnd, method: &str) -> Result<WithSecrets<Value>, SetupError> {
    match ending {
        ExchangeEnd::Result(result) => Ok(result),
        ExchangeEnd::Error(error) => Err(SetupError::Refused { method: method.to_owned(), error: error.redacted }),
        ExchangeEnd::BadReply(why) => Err(SetupError::Unusable(format!("{method}: {why}"))),
        ExchangeEnd::TimedOut | ExchangeEnd::GivenUp => {
            Err(SetupError::Unusable(format!("the server did not answer {method} in time")))
        }
        ExchangeEnd::Gone(end) => Err(SetupError::Exited(end)),
        ExchangeEnd::Http(failure) => Err(SetupError::Unusable(describe_failure(&failure))),
    }
}

#[derive(Clone, Debug, Default)]
pub struct Greeting {
    pub era: Era,
    pub protocol_version: String,
    pub server_info: Value,
    pub capabilities: Value,
}

impl Greeting {
    pub fn of_discovery(result: &Value) -> Greeting {
        let server_info = result["_meta"].get("io.modelcontextprotocol/serverInfo").unwrap_or(&result["serverInfo"]);
        Greeting {
            era: Era::Modern,
            protocol_version: MODERN.into(),
            server_info: server_info.clone(),
            capabilities: result["capabilities"].clone(),
        }
    }

    pub fn of_initialization(result: &Value) -> Greeting {
        Greeting {
            era: Era::Legacy,
            protocol_version: result["protocolVersion"].as_str().unwrap_or_default().to_owned(),
            server_info: result["serverInfo"].clone(),
            capabilities: result["capabilities"].clone(),
        }
    }
}

pub enum Conclusion {
    Greeted(Box<WithSecrets<Greeting>>),
    /// This process is of no use. A new one should be greeted in `era`.
    StartAgain {
        era: Era,
        why: String,
        died: Option<ProcessEnd>,
    },
    Failed(SetupError),
}

/// Where one of the two requests stands.
enum Attempt {
    NotMade,
    Open(Ticket),
    Answered(ExchangeEnd),
    /// The probe's answer was that of an old server.
    Declined,
}

pub struct Handshake {
    era: Era,
    probe: Attempt,
    initialize: Attempt,
    deadline: Option<Duration>,
}

impl Handshake {
    pub fn begin(era: Era, session: &mut Session, now: Duration) -> Handshake {
        let mut handshake = Handshake { era, probe: Attempt::NotMade, initialize: Attempt::NotMade, deadline: None };
        if era == Era::Legacy {
            handshake.initialize(LEGACY[0], session, now);
        } else {
            let params = session.client().envelope().into_map(|envelope| json!({"_meta": envelope}));
            handshake.probe = Attempt::Open(session.call(Request::own("server/discover", params), now));
        }
        handshake
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.deadline
    }

    pub fn awaits(&self, ticket: Ticket) -> bool {
        [&self.probe, &self.initialize].iter().any(|attempt| matches!(attempt, Attempt::Open(open) if *open == ticket))
    }

    pub fn on_listening(&mut self, now: Duration) {
        if self.era == Era::Auto && matches!(self.initialize, Attempt::NotMade) {
            self.deadline.get_or_insert(now + PROBE_PATIENCE);
        }
    }

    pub fn on_timer(&mut self, session: &mut Session, now: Duration) -> Option<Conclusion> {
        self.deadline = None;
        match self.initialize {
            Attempt::NotMade => {
                self.initialize(LEGACY[0], session, now);
                None
            }
            _ => Some(self.conclude(session)),
        }
    }

    pub fn on_ending(
        &mut self,
        ticket: Ticket,
        ending: ExchangeEnd,
        session: &mut Session,
        now: Duration,
    ) -> Option<Conclusion> {
        if let ExchangeEnd::Gone(end) = ending {
            return Some(self.after_death(end));
        }
        if matches!(self.probe, Attempt::Open(probe) if probe == ticket) {
            match self.read_probe(ending) {
                Err(error) => return Some(Conclusion::Failed(error)),
                Ok(Probe::Modern(result)) => self.probe = Attempt::Answered(ExchangeEnd::Result(result)),
                Ok(Probe::Legacy(version)) => {
                    self.probe = Attempt::Declined;
                    if matches!(self.initialize, Attempt::NotMade) {
                        self.initialize(version, session, now);
                    }
                }
            }
        } else {
            self.initialize = Attempt::Answered(ending);
        }
        self.deadline = match (&self.probe, &self.initialize) {
            // A server that refuses `initialize` in the new era's words will answer the probe, however late.
            (Attempt::Open(_), Attempt::Answered(ExchangeEnd::Error(error)))
                if error.redacted["code"] == UNSUPPORTED_VERSION =>
            {
                None
            }
            (Attempt::Open(_), _) | (Attempt::Answered(_), Attempt::Open(_)) => Some(now + PROBE_PATIENCE),
            (_, Attempt::Open(_)) => None,
            _ => return Some(self.conclude(session)),
        };
        None
    }

    fn initialize(&mut self, version: &str, session: &mut Session, now: Duration) {
        let client = session.client();
        let params = client.capabilities.map(
            |capabilities| json!({"protocolVersion": version, "capabilities": capabilities, "clientInfo": client.info()}),
        );
        self.initialize = Attempt::Open(session.call(Request::own("initialize", params), now));
    }

    fn after_death(&self, end: ProcessEnd) -> Conclusion {
        let (era, occasion) = match (self.era, &self.probe) {
            (Era::Auto, Attempt::Answered(_)) => (Era::Modern, "it got `initialize`"),
            (Era::Auto, _) => (Era::Legacy, "it was probed for its era"),
            _ => return Conclusion::Failed(SetupError::Exited(end)),
        };
        Conclusion::StartAgain {
            era,
            why: format!("the server {} when {occasion}", describe_exit(&end)),
            died: Some(end),
        }
    }

    fn read_probe(&self, ending: ExchangeEnd) -> Result<Probe, SetupError> {
        let versions = match &ending {
            ExchangeEnd::Result(result) => &result.redacted["supportedVersions"],
            // These errors are a modern server's, so `initialize` would be the wrong thing to try next.
            ExchangeEnd::Error(WithSecrets { redacted: error, .. }) => match error["code"].as_i64() {
                Some(MISSING_CAPABILITY) => return Err(SetupError::Unusable(refusal_of_capabilities(error))),
                Some(UNSUPPORTED_VERSION) if error["data"]["supported"].is_array() => &error["data"]["supported"],
                Some(UNSUPPORTED_VERSION | HEADER_MISMATCH) => {
                    return Err(SetupError::Refused { method: "server/discover".into(), error: error.clone() });
                }
                _ => &Value::Null,
            },
            _ => &Value::Null,
        };
        let legacy = LEGACY.into_iter().find(|version| offers(versions, version));
        if offers(versions, MODERN) {
            return result_of(ending, "server/discover").map(Probe::Modern);
        }
        if versions.is_array() && legacy.is_none() {
            let why = format!("the server speaks only {versions}, and campaign speaks 2024-11-05 to {MODERN}");
            return Err(SetupError::Unusable(why));
        }
        if self.era == Era::Modern {
            result_of(ending, "server/discover")?;
            return Err(SetupError::Unusable(format!("the server does not speak {MODERN}; set `server.era` to auto")));
        }
        Ok(Probe::Legacy(legacy.unwrap_or(LEGACY[0])))
    }

    /// Decides by what has come so far.
    fn conclude(&mut self, session: &mut Session) -> Conclusion {
        let probe = std::mem::replace(&mut self.probe, Attempt::NotMade);
        let initialize = std::mem::replace(&mut self.initialize, Attempt::NotMade);
        if let Attempt::Open(ticket) = probe {
            session.forget(ticket);
        }
        match (probe, initialize) {
            (
                Attempt::Answered(ExchangeEnd::Result(result)),
                Attempt::NotMade | Attempt::Answered(ExchangeEnd::Error(_)),
            ) => {
                session.become_modern();
                Conclusion::Greeted(Box::new(result.map(Greeting::of_discovery)))
            }
            (Attempt::Declined | Attempt::NotMade | Attempt::Open(_), Attempt::Answered(ending)) => {
                result_of(ending, "initialize")
                    .map_or_else(Conclusion::Failed, |result| become_legacy(&result, session))
            }
            _ => {
                let why = "the server answered the probe late, so `initialize` may have switched it to the old era";
                Conclusion::StartAgain { era: Era::Modern, why: why.to_owned(), died: None }
            }
        }
    }
}

/// What the answer to the probe says.
enum Probe {
    Modern(WithSecrets<Value>),
    /// With the version to ask for.
    Legacy(&'static str),
}

fn become_legacy(result: &WithSecrets<Value>, session: &mut Session) -> Conclusion {
    let greeting = result.map(Greeting::of_initialization);
    let version = &greeting.redacted.protocol_version;
    if !LEGACY.contains(&version.as_str()) {
        session.warn(format!("the server chose the unknown protocol version {version:?}"));
    }
    session.agree_on(version);
    session.notify("notifications/initialized", json!({}));
    Conclusion::Greeted(Box::new(greeting))
}
