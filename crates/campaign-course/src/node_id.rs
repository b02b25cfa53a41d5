//! Tells running nodes apart.

use campaign_protocol::CaseId;

/// Where two nodes are due at once, the lesser comes first. A replay relies on that order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId {
    /// The first of the protocol's cases that its tree is of.
    pub root: CaseId,
    /// Nodes are numbered as they start.
    pub serial: u64,
}
