//! How a call or a handshake on a [`crate::Connection`] can end.

use campaign_course::{handshake, session};
use campaign_evidence::events;
use serde_json::Value;

use crate::process::Exit;

#[derive(Debug)]
pub enum Ending {
    Result(Value),
    Error(Value),
    BadReply(String),
    /// The caller stopped waiting.
    Cancelled,
    ServerExit(Exit),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Era {
    #[default]
    Auto,
    Legacy,
    Modern,
}

#[derive(Clone, Debug)]
pub struct Greeting {
    pub era: Era,
    pub protocol_version: String,
    pub server_info: Value,
    pub capabilities: Value,
}

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("the server {0}")]
    Exited(Exit),
    #[error("the server answered {method} with the error {error}")]
    Refused { method: String, error: Value },
    #[error("{0}")]
    Unusable(String),
}

impl Ending {
    pub(crate) fn of(ending: session::ExchangeEnd) -> Ending {
        match ending {
            session::ExchangeEnd::Result(result) => Ending::Result(result.redacted),
            session::ExchangeEnd::Error(error) => Ending::Error(error.redacted),
            session::ExchangeEnd::BadReply(why) => Ending::BadReply(why),
            session::ExchangeEnd::Http(failure) => Ending::BadReply(session::describe_failure(&failure)),
            session::ExchangeEnd::TimedOut | session::ExchangeEnd::GivenUp => Ending::Cancelled,
            session::ExchangeEnd::Gone(end) => Ending::ServerExit(Exit { code: end.code, signal: end.signal }),
        }
    }

    pub fn into_result(self, method: &str) -> Result<Value, SetupError> {
        match self {
            Ending::Result(result) => Ok(result),
            Ending::Error(error) => Err(SetupError::Refused { method: method.to_owned(), error }),
            Ending::BadReply(why) => Err(SetupError::Unusable(format!("{method}: {why}"))),
            Ending::Cancelled => Err(SetupError::Unusable(format!("the server did not answer {method} in time"))),
            Ending::ServerExit(exit) => Err(SetupError::Exited(exit)),
        }
    }
}

impl Era {
    pub(crate) fn for_session(self) -> events::Era {
        match self {
            Era::Auto => events::Era::Auto,
            Era::Legacy => events::Era::Legacy,
            Era::Modern => events::Era::Modern,
        }
    }
}

impl Greeting {
    pub(crate) fn of(greeting: handshake::Greeting) -> Greeting {
        let handshake::Greeting { era, protocol_version, server_info, capabilities } = greeting;
        let era = if era == events::Era::Modern { Era::Modern } else { Era::Legacy };
        Greeting { era, protocol_version, server_info, capabilities }
    }
}

impl SetupError {
    pub(crate) fn of(error: handshake::SetupError) -> SetupError {
        match error {
            handshake::SetupError::Exited(end) => SetupError::Exited(Exit { code: end.code, signal: end.signal }),
            handshake::SetupError::Refused { method, error } => SetupError::Refused { method, error },
            handshake::SetupError::Unusable(why) => SetupError::Unusable(why),
        }
    }
}
