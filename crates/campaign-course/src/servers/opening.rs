//! The servers of a run, as they are before any has started.

use campaign_evidence::Epoch;
use campaign_evidence::events::{Opening, ServerSetup};
use campaign_expr::Shape;
use campaign_protocol::{Protocol, ServerId};
use campaign_redact::ANY;
use serde_json::{Value, json};

use crate::secrets::WithSecrets;
use crate::servers::server::{ProcessCount, Server};
use crate::servers::startup::{ALL_LISTS, TOOLS};
use crate::session::Client;

/// What a live run knows of a server and the evidence does not.
#[derive(Default)]
pub struct UnredactedServer {
    /// The real settings.
    pub setup: Option<ServerSetup>,
    /// They are paths of this machine, so they reach the evidence only if the server asks for them.
    pub roots: Option<Value>,
}

pub fn open_servers(
    protocol: &Protocol,
    opening: &Opening,
    private: Vec<UnredactedServer>,
    lists_everything: bool,
    epoch: Epoch,
) -> Vec<Server> {
    let count = ProcessCount::default();
    let mut private = private.into_iter();
    let open_one = |(id, redacted): (ServerId, &ServerSetup)| {
        let UnredactedServer { setup, roots } = private.next().unwrap_or_default();
        let setup = WithSecrets { redacted: redacted.clone(), real: setup.filter(|real| real != redacted) };
        let has_roots = protocol.spec_of(id).roots.is_some() || roots.is_some();
        let client = Client {
            version: opening.runner.version.clone(),
            rules: opening.rules(),
            capabilities: setup.map(|setup| setup.capabilities.0.clone()),
            roots: WithSecrets { redacted: if has_roots { ANY.into() } else { json!([]) }, real: roots },
        };
        let lists = if lists_everything || needs_all_lists(protocol, id) { ALL_LISTS } else { &[TOOLS] };
        Server::new(id, count.clone(), setup, client, lists, epoch)
    };
    opening.setups().enumerate().map(open_one).collect()
}

/// Whether a snapshot or an expression needs more of a server's catalog than its tools.
fn needs_all_lists(protocol: &Protocol, server: ServerId) -> bool {
    let as_first = protocol.reads.named("catalog").filter(|_| server == 0);
    let by_name = protocol.server_name(server).and_then(|name| protocol.reads.named("catalogs")?.field(name));
    let reads_lists = |reads: &Shape| ALL_LISTS[1..].iter().any(|list| reads.field(list.catalog_key).is_some());
    as_first.into_iter().chain(by_name).any(reads_lists) || protocol.snapshots().any(|(of, ..)| of == server)
}
