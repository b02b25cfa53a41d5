//! A line from the server, parsed.

use campaign_wire::{Line, Message, read_line, salvage_id};

use crate::secrets::WithSecrets;

/// How much a line matters, which decides whether a flood of its kind may be left out of the record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Importance {
    /// Something derived depends on it.
    Essential,
    /// A request that needs an answer and leaves no other trace.
    Routine,
    /// Notifications, noise and stray replies.
    Chatter,
}

const QUOTED_BYTES: usize = 256;

pub struct Incoming {
    pub(super) messages: Vec<WithSecrets<Message>>,
    pub(super) is_noisy: bool,
    /// The start of the line, for a lint to quote. It is empty for a line that was cut.
    pub(super) start: Vec<u8>,
}

impl Incoming {
    /// `cut_at` is the limit that the line passed, if only its start is known.
    pub fn parse(bytes: &[u8], cut_at: Option<usize>) -> Incoming {
        let Line { messages, noisy } = match cut_at {
            None => read_line(bytes),
            Some(limit) => {
                let why = format!("a line is longer than the limit of {limit} bytes (server.max_message_bytes)");
                Line { messages: vec![Message::Broken { id: salvage_id(bytes), why }], noisy: false }
            }
        };
        let start = bytes[..if cut_at.is_some() { 0 } else { bytes.len().min(QUOTED_BYTES) }].to_vec();
        Incoming { messages: messages.into_iter().map(WithSecrets::from).collect(), is_noisy: noisy, start }
    }

    /// Adds what the line said before it was redacted.
    pub fn with_real(mut self, real: Incoming) -> Incoming {
        if real.messages.len() == self.messages.len() {
            for (message, real) in self.messages.iter_mut().zip(real.messages) {
                message.real = Some(real.redacted);
            }
        }
        self
    }
}
