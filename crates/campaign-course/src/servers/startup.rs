//! From a new process to a server that is up: the handshake, `on_start`, and the catalog.

use std::collections::VecDeque;
use std::time::Duration;

use campaign_evidence::Catalog;
use campaign_evidence::events::Era;
use serde_json::Value;

use crate::lints::spec;
use crate::secrets::WithSecrets;
use crate::servers::handshake::{Conclusion, Greeting, Handshake, SetupError, result_of};
use crate::servers::listing::{Items, Listing};
use crate::session::mirrored_arguments;
use crate::session::{ExchangeEnd, Request, Session, Ticket};

const METHOD_NOT_FOUND: i64 = -32601;
/// A sloppy server has tools without declaring them, so it is asked anyway, for this long.
const PATIENCE_FOR_UNDECLARED: Duration = Duration::from_secs(2);

/// One of the lists that a server has.
#[derive(Clone, Copy, PartialEq)]
pub struct List {
    capability: &'static str,
    pub method: &'static str,
    /// Its key in a page, and in the catalog.
    pub page_key: &'static str,
    pub catalog_key: &'static str,
}

pub const TOOLS: List = List { capability: "tools", method: "tools/list", page_key: "tools", catalog_key: "schemas" };
pub const ALL_LISTS: &[List] = &[
    TOOLS,
    List { capability: "prompts", method: "prompts/list", page_key: "prompts", catalog_key: "prompts" },
    List { capability: "resources", method: "resources/list", page_key: "resources", catalog_key: "resources" },
    TEMPLATES,
];
/// Many servers with resources lack this list, and some do not even refuse it.
const TEMPLATES: List = List {
    capability: "resources",
    method: "resources/templates/list",
    page_key: "resourceTemplates",
    catalog_key: Catalog::RESOURCE_TEMPLATES,
};

enum Stage {
    Greeting(Box<Handshake>),
    OnStart { method: String },
    Listing { list: List, listing: Box<Listing>, deadline: Option<Duration> },
}

pub enum StartupEnd {
    /// With the content of `catalog.json`.
    Up {
        era: Era,
        catalog: WithSecrets<Value>,
    },
    StartAgain(Era, String),
    Failed(SetupError),
}

pub struct Startup {
    stage: Stage,
    calls: VecDeque<(String, WithSecrets<Value>)>,
    lists: VecDeque<List>,
    era: Era,
    catalog: WithSecrets<Value>,
    /// Whether the tools have been listed for the headers of `on_start`. They are listed again after it.
    has_looked_ahead: bool,
}

impl Startup {
    pub fn begin(
        era: Era,
        on_start: &[(String, WithSecrets<Value>)],
        lists: &[List],
        session: &mut Session,
        now: Duration,
    ) -> Startup {
        Startup {
            stage: Stage::Greeting(Box::new(Handshake::begin(era, session, now))),
            calls: on_start.iter().cloned().collect(),
            lists: lists.iter().copied().collect(),
            era,
            catalog: WithSecrets::default(),
            has_looked_ahead: false,
        }
    }

    pub fn deadline(&self) -> Option<Duration> {
        match &self.stage {
            Stage::Greeting(handshake) => handshake.deadline(),
            Stage::OnStart { .. } => None,
            Stage::Listing { deadline, .. } => *deadline,
        }
    }

    pub fn on_listening(&mut self, now: Duration) {
        if let Stage::Greeting(handshake) = &mut self.stage {
            handshake.on_listening(now);
        }
    }

    pub fn on_timer(&mut self, session: &mut Session, now: Duration) -> Option<StartupEnd> {
        match &mut self.stage {
            Stage::Greeting(handshake) => {
                let conclusion = handshake.on_timer(session, now)?;
                self.after_handshake(conclusion, session, now)
            }
            Stage::OnStart { .. } => None,
            Stage::Listing { listing, .. } => {
                session.forget(listing.ticket);
                self.go_on(session, now)
            }
        }
    }

    pub fn on_ending(
        &mut self,
        ticket: Ticket,
        ending: ExchangeEnd,
        session: &mut Session,
        now: Duration,
    ) -> Option<StartupEnd> {
        let done = match &mut self.stage {
            Stage::Greeting(handshake) => {
                let conclusion = handshake.on_ending(ticket, ending, session, now)?;
                return self.after_handshake(conclusion, session, now);
            }
            Stage::OnStart { method } => check_on_start(ending, method),
            Stage::Listing { list, listing, deadline } => match listing.on_ending(ending, session, now).transpose()? {
                Ok(items) => {
                    set_list(&mut self.catalog, *list, items);
                    Ok(())
                }
                Err(SetupError::Refused { .. }) if deadline.is_some() => Ok(()),
                Err(SetupError::Refused { method, error }) if error["code"] == METHOD_NOT_FOUND => {
                    let capability = list.capability;
                    let demand = format!("a declared list is answered; it has no {method}, so that counts as empty");
                    session.report(
                        spec::broken(&demand, session.revision(), &format!("server/{capability}"), &error.to_string()),
                        None,
                    );
                    Ok(())
                }
                Err(error) => Err(error),
            },
        };
        match done {
            Ok(()) => self.go_on(session, now),
            Err(error) => Some(StartupEnd::Failed(error)),
        }
    }

    fn after_handshake(&mut self, conclusion: Conclusion, session: &mut Session, now: Duration) -> Option<StartupEnd> {
        match conclusion {
            Conclusion::Greeted(greeting) => {
                self.era = greeting.redacted.era;
                self.catalog = greeting.map(|greeting| empty_catalog(greeting, session.carrier().name()).to_json());
                self.go_on(session, now)
            }
            Conclusion::StartAgain { era, why, .. } => Some(StartupEnd::StartAgain(era, why)),
            Conclusion::Failed(error) => Some(StartupEnd::Failed(error)),
        }
    }

    /// Sends the next request, or ends if there is none.
    fn go_on(&mut self, session: &mut Session, now: Duration) -> Option<StartupEnd> {
        let mirrors = session.mirrors_arguments() && session.client().rules.keeps_mirrored_headers_current();
        let calls_a_tool = self.calls.front().is_some_and(|(method, _)| method == "tools/call");
        if mirrors && calls_a_tool && !std::mem::replace(&mut self.has_looked_ahead, true) {
            self.begin_listing(TOOLS, session, now);
            return None;
        }
        if let Some((method, params)) = self.calls.pop_front() {
            let mut tools = self.catalog.redacted["schemas"].as_array().into_iter().flatten();
            let tool = tools.find(|tool| calls_a_tool && tool["name"] == params.real()["name"]);
            let mirrored = tool.map(|tool| mirrored_arguments(&tool["inputSchema"], &params.real()["arguments"]));
            session.call(Request { mirrored: mirrored.unwrap_or_default(), ..Request::own(&method, params) }, now);
            self.stage = Stage::OnStart { method };
            return None;
        }
        while let Some(list) = self.lists.pop_front() {
            set_list(&mut self.catalog, list, Items::default());
            if self.is_declared(list) || list == TOOLS {
                self.begin_listing(list, session, now);
                return None;
            }
        }
        Some(StartupEnd::Up { era: self.era, catalog: std::mem::take(&mut self.catalog) })
    }

    fn is_declared(&self, list: List) -> bool {
        !self.catalog.redacted["capabilities"][list.capability].is_null()
    }

    fn begin_listing(&mut self, list: List, session: &mut Session, now: Duration) {
        let listing = Box::new(Listing::begin(list.method, list.page_key, session, now));
        let deadline = (!self.is_declared(list) || list == TEMPLATES).then(|| now + PATIENCE_FOR_UNDECLARED);
        self.stage = Stage::Listing { list, listing, deadline };
    }
}

pub fn empty_catalog(greeting: &Greeting, transport: &'static str) -> Catalog {
    Catalog {
        transport,
        server_name: greeting.server_info["name"].clone(),
        server_version: greeting.server_info["version"].clone(),
        protocol_version: greeting.protocol_version.as_str().into(),
        capabilities: greeting.capabilities.clone(),
        ..Catalog::default()
    }
}

fn set_list(catalog: &mut WithSecrets<Value>, list: List, items: Items) {
    catalog.absorb(items, |catalog, items| {
        catalog[list.catalog_key] = items.into();
        if list == TOOLS {
            catalog["schema_sha256"] = Catalog::schema_hash(&catalog[list.catalog_key]).into();
        }
    });
}

fn check_on_start(ending: ExchangeEnd, method: &str) -> Result<(), SetupError> {
    let result = result_of(ending, &format!("on_start's {method}"))?.redacted;
    if campaign_wire::is_tool_error(&result) {
        return Err(SetupError::Unusable(format!("an on_start call failed: {}", campaign_wire::joined_text(&result))));
    }
    Ok(())
}
