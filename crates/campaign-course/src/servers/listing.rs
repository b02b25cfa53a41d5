//! Reading all pages of one of a server's lists.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::{Value, json};

use crate::secrets::WithSecrets;
use crate::servers::handshake::{SetupError, result_of};
use crate::session::{ExchangeEnd, Request, Session, Ticket};

const MAX_PAGES: usize = 1000;
const MAX_BYTES: usize = 64 << 20;

pub type Items = WithSecrets<Vec<Value>>;

pub struct Listing {
    method: String,
    /// The member of a page that holds its items.
    key: String,
    pub ticket: Ticket,
    items: Items,
    cursors: HashSet<String>,
    bytes: usize,
}

impl Listing {
    pub fn begin(method: &str, key: &str, session: &mut Session, now: Duration) -> Listing {
        Listing {
            ticket: session.call(Request::own(method, json!({})), now),
            method: method.to_owned(),
            key: key.to_owned(),
            items: Items::default(),
            cursors: HashSet::new(),
            bytes: 0,
        }
    }

    /// The whole list, or `None` if the next page has been asked for.
    pub fn on_ending(
        &mut self,
        ending: ExchangeEnd,
        session: &mut Session,
        now: Duration,
    ) -> Result<Option<Items>, SetupError> {
        let unusable = |why: &str| Err(SetupError::Unusable(format!("{} {why}", self.method)));
        let mut page = result_of(ending, &self.method)?;
        self.bytes += page.redacted.to_string().len();
        if self.bytes > MAX_BYTES {
            return unusable("gave more than the limit of 64 MiB");
        }
        if !matches!(page.redacted[&self.key], Value::Array(_) | Value::Null) {
            return unusable("gave something that is not a list");
        }
        let cursor = page.map(|page| page["nextCursor"].clone());
        if self.key == "tools" && session.mirrors_arguments() {
            let tools = page.redacted["tools"].as_array().into_iter().flatten();
            let admitted: Vec<bool> = tools.map(|tool| session.admits_tool(tool)).collect();
            page.edit(|page| {
                let mut admitted = admitted.iter();
                page.get_mut("tools")
                    .and_then(Value::as_array_mut)
                    .into_iter()
                    .for_each(|tools| tools.retain(|_| admitted.next() != Some(&false)));
            });
        }
        self.items.absorb(page, |items, mut page| {
            if let Some(Value::Array(more)) = page.get_mut(&self.key) {
                items.append(more);
            }
        });
        if cursor.redacted.is_null() {
            return Ok(Some(std::mem::take(&mut self.items)));
        }
        if !self.cursors.insert(cursor.redacted.to_string()) {
            return unusable("repeats a cursor, so its pages would never end");
        }
        if self.cursors.len() == MAX_PAGES {
            return unusable("has more pages than the limit of 1,000");
        }
        self.ticket =
            session.call(Request::own(&self.method, cursor.into_map(|cursor| json!({"cursor": cursor}))), now);
        Ok(None)
    }
}
