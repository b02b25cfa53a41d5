//! Keeps the names that a server chose out of a run, for when they cannot be searched for credentials.

use campaign_evidence::{RunRecord, layout};
use campaign_protocol::Protocol;

/// Cuts each path of the record where it leaves those that the runner or the protocol gives.
pub fn hide_names(protocol: &Protocol, record: &mut RunRecord) {
    let is_known = |name: &&str| {
        let is_arm = protocol.rounds.as_ref().is_some_and(|rounds| rounds.arms.contains_key(*name));
        let is_round = name.len() <= 5 && name.parse::<u64>().is_ok();
        let is_ours = protocol.is_reserved(name) && !name.starts_with(layout::PARTIAL);
        is_arm || is_round || is_ours || [layout::ARMS, layout::WORKSPACE].contains(name)
    };
    for path in record.quarantined.iter_mut().chain(&mut record.tampered) {
        let mut names = Vec::from_iter(path.split('/').take_while(is_known));
        if names.len() < path.split('/').count() && !record.files.contains_key(path) {
            names.push("…");
            *path = names.join("/");
        }
    }
}
