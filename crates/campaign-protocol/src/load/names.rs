//! Names that cannot exist, however an expression reaches them.

use campaign_evidence::models::Stop;
use campaign_evidence::{Action, Catalog, FullReceipt, Outcome, Receipt, http};
use campaign_expr::{ANY_MEMBER, Use};
use campaign_json::did_you_mean;

use crate::model::Protocol;

pub const ARTIFACT_FIELDS: [&str; 5] = ["found", "path", "bytes", "sha256", "data"];
pub const FILE_FIELDS: [&str; 3] = ["unchanged", "exists", "sha256"];

pub enum Verdict<'u> {
    Possible,
    /// Possible if the protocol has such a case, which only its end can tell.
    CaseName(&'u str),
    Impossible {
        what: &'static str,
        name: &'u str,
        help: String,
    },
}

fn one_of<'u, 'k>(what: &'static str, name: &'u str, known: impl IntoIterator<Item = &'k str> + Clone) -> Verdict<'u> {
    if name == ANY_MEMBER || known.clone().into_iter().any(|known| known == name) {
        return Verdict::Possible;
    }
    Verdict::Impossible { what, name, help: did_you_mean(name, known) }
}

pub fn judge<'u>(used: &'u Use, protocol: &Protocol) -> Verdict<'u> {
    let mut path: Vec<&str> = used.path.iter().map(String::as_str).collect();
    if let ["trials", _, _, ..] = path[..] {
        path.splice(..2, ["receipts"]);
    }
    let is_of_step = path.contains(&"steps") || path.first() == Some(&"previous");
    // A receipt is judged alike, wherever it is.
    if let ["rows", _, _, "trials", _, ..] = path[..] {
        path.splice(..4, ["receipts"]);
    }
    if let ["steps", _, _, ..] = path[..] {
        path[0] = "receipts";
    }
    if let ["calls", _, _, ..] = path[..] {
        path[0] = "receipts";
    }
    if let ["previous", _, ..] = path[..] {
        path.splice(..1, ["receipts", ANY_MEMBER]);
    }
    while let ["cases" | "receipts", _, "steps" | "earlier" | "trials" | "calls", _, _, ..] = path[..] {
        path.splice(..3, ["receipts"]);
    }
    match (path.as_slice(), used.compared_with.as_deref()) {
        (["outcome"] | ["cases" | "receipts", _, "outcome"], Some(text)) => one_of("outcome", text, Outcome::NAMES),
        (["cases" | "receipts", _, "action"], Some(text)) => {
            one_of("action", text, Action::NAMES.into_iter().chain([Receipt::FLOW, Receipt::AGENT]))
        }
        (["cases" | "receipts", _, "transport"], Some(text)) => one_of(
            "transport",
            text,
            Action::ALL.map(Action::transport).into_iter().chain([
                http::HTTP,
                http::SSE,
                Receipt::FLOW,
                Receipt::AGENT,
                Receipt::DISCOVER,
            ]),
        ),
        (["cases" | "receipts", _, "server"], Some(text)) if protocol.server_name(0).is_some() => {
            one_of("server", text, protocol.server_names())
        }
        (["cases" | "receipts", _, "case"] | ["cases", ANY_MEMBER], Some(name)) if !is_of_step => {
            Verdict::CaseName(name)
        }
        (["stop"] | ["cases" | "receipts", _, "stop"], Some(text)) => one_of("stop", text, Stop::NAMES.iter().copied()),
        (["arms", _, "status", _], Some(text)) => one_of("status", text, ["passed", "blocked", "failed"]),
        (_, Some(_)) => Verdict::Possible,
        (["cases", name], None) => Verdict::CaseName(name),
        (["cases" | "receipts", _, field], None) => one_of("field of a receipt", field, FullReceipt::fields()),
        (["cases" | "receipts", _, "approval", field], None) => one_of("field of an approval", field, ["scope", "by"]),
        (["cases" | "receipts", _, "interactions", _, field], None) => {
            one_of("field of an interaction", field, ["method", "scripted", "params", "result", "error"])
        }
        (["artifacts", name], None) => one_of("artifact", name, protocol.artifacts.keys().map(String::as_str)),
        (["artifacts", _, field], None) => one_of("field of an artifact", field, ARTIFACT_FIELDS),
        (["files", _, field], None) => one_of("field of a file", field, FILE_FIELDS),
        (["params", name], None) => one_of("param", name, protocol.params.keys().map(String::as_str)),
        (["catalog", field], None) => one_of("field of the catalog", field, Catalog::fields()),
        _ => Verdict::Possible,
    }
}
