//! What follows from the record, and where it is stored.

use std::sync::Arc;

use campaign_evidence::{FullReceipt, layout};
use campaign_protocol::{Protocol, ServerId};
use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::order::Order;

pub enum Derived {
    /// A catalog, or the protocol of a recording, at its path.
    Document(String, Value),
    Receipt(Arc<FullReceipt>),
    /// One line of a file. They come in the order in which the trials ended.
    Trial(Arc<FullReceipt>),
}

/// Where a server's catalog is stored. That of the first of several is in two places.
pub fn catalog_paths(protocol: &Protocol, server: ServerId) -> impl Iterator<Item = String> + use<> {
    let as_first = (server == 0).then(|| layout::CATALOG.to_owned());
    as_first.into_iter().chain(protocol.server_name(server).map(layout::catalog_of))
}

impl Derived {
    pub fn of(order: Order<'_>, protocol: &Protocol) -> Vec<Derived> {
        match order {
            Order::Catalog(server, catalog) => {
                catalog_paths(protocol, server).map(|path| Derived::Document(path, catalog.redacted.clone())).collect()
            }
            Order::Receipt(receipt) => vec![Derived::Receipt(receipt.redacted)],
            Order::Trial(receipt) => vec![Derived::Trial(receipt.redacted)],
            _ => Vec::new(),
        }
    }

    pub fn path(&self) -> String {
        match self {
            Derived::Document(path, _) => path.clone(),
            Derived::Receipt(receipt) => receipt.path(),
            Derived::Trial(receipt) => layout::trials(&receipt.case),
        }
    }

    pub fn is_stored_as(&self, bytes: &[u8]) -> bool {
        campaign_evidence::is_written_as(self, bytes)
    }
}

impl Serialize for Derived {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Derived::Document(_, document) => document.serialize(serializer),
            Derived::Receipt(receipt) | Derived::Trial(receipt) => receipt.serialize(serializer),
        }
    }
}
