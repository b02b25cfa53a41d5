//! What a [`crate::Connection`] answers when the server asks something.

use std::collections::VecDeque;

use campaign_course::session::{self, Answer, ELICITATION, SAMPLING};
use serde_json::{Value, json};

/// What the runner offers as a client.
#[derive(Clone, Debug, Default)]
pub struct Client {
    pub roots: Option<Vec<Value>>,
    pub elicitation: bool,
    pub sampling: bool,
}

impl Client {
    pub(crate) fn for_session(self) -> session::Client {
        let offered = [("roots", self.roots.is_some()), ("elicitation", self.elicitation), ("sampling", self.sampling)];
        let capabilities: Value =
            offered.into_iter().filter(|(_, offered)| *offered).map(|(name, _)| (name, json!({}))).collect();
        session::Client {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            rules: Default::default(),
            capabilities: capabilities.into(),
            roots: Value::from(self.roots.unwrap_or_default()).into(),
        }
    }
}

/// The answers for one call, and the record of what was asked during it.
#[derive(Debug, Default)]
pub struct Script {
    pub elicitation: VecDeque<Value>,
    pub sampling: VecDeque<Value>,
    pub interactions: Vec<Value>,
}

impl Script {
    pub(crate) fn for_session(self) -> session::Script {
        let answer =
            |method, result: Value| Answer { method, result: result.into(), when: None, fills_defaults: false };
        let elicitation = self.elicitation.into_iter().map(|result| answer(ELICITATION, result));
        let sampling = self.sampling.into_iter().map(|result| answer(SAMPLING, result));
        session::Script {
            wants_logs: false,
            answers: elicitation.chain(sampling).collect(),
            scope: Value::Null,
            interactions: self.interactions.into(),
        }
    }

    pub(crate) fn of(script: session::Script) -> Script {
        let left = |method| {
            let answers = script.answers.iter().filter(|answer| answer.method == method);
            answers.map(|answer| answer.result.redacted.clone()).collect()
        };
        Script { elicitation: left(ELICITATION), sampling: left(SAMPLING), interactions: script.interactions.redacted }
    }
}
