//! What the specification demands of the answer to one request, beyond its schema.

use campaign_evidence::{FullReceipt, LintName, Outcome};
use campaign_json::preview;
use serde_json::Value;

use super::quoting::Fault;
use crate::servers::handshake::LEGACY;
use crate::session::{MODERN, VERSION_KEY};

/// No server has a method, a resource or an origin with this in its name.
pub const NO_SUCH_THING: &str = "no-such-thing";

/// `section` is a page of the specification, such as `basic/transports`.
pub fn broken(demand: &str, revision: &str, section: &str, quoted: &str) -> Fault {
    Fault::new(LintName::Spec, format!("broke the rule that {demand} (MCP {revision}, {section})"), quoted)
}

/// `headers` are the case's own.
pub fn faults_of(receipt: &FullReceipt, method: &str, headers: &[(String, String)], revision: &str) -> Vec<Fault> {
    if !receipt.outcome.was_answered() {
        return Vec::new();
    }
    let is_modern = revision >= MODERN;
    let code = receipt.error["code"].as_i64();
    let header = |name: &str| headers.iter().find(|(other, _)| other == name).map(|(_, value)| value.as_str());
    let version = receipt.added.get(FullReceipt::META).and_then(|meta| meta[VERSION_KEY].as_str());
    let is_unknown_method = method.contains(NO_SUCH_THING);
    let notifications =
        receipt.added.get(FullReceipt::NOTIFICATIONS).and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
    let progress =
        Vec::from_iter(notifications.iter().filter_map(|notification| notification["params"]["progress"].as_f64()));
    let asked_for_logs =
        receipt.added.get(FullReceipt::META).is_some_and(|meta| !meta["io.modelcontextprotocol/logLevel"].is_null());
    let log = notifications.iter().find(|notification| notification["method"] == "notifications/message");
    let rules = [
        (
            method == "ping" && !is_modern && header("origin").is_none() && receipt.outcome != Outcome::Ok,
            "a ping gets an empty result",
            "basic/utilities/ping",
        ),
        (is_unknown_method && receipt.outcome != Outcome::RpcError, "an unknown method gets an error", "basic"),
        (
            is_unknown_method && is_modern && code.is_some_and(|code| code != -32601),
            "an unknown method gets -32601",
            "basic",
        ),
        (
            is_modern
                && method == "resources/read"
                && receipt.target.as_str().is_some_and(|uri| uri.contains(NO_SUCH_THING))
                && code != Some(-32602),
            "an unknown resource gets -32602",
            "server/resources",
        ),
        (
            is_modern
                && version.is_some_and(|version| version < LEGACY[LEGACY.len() - 1])
                && !(code == Some(-32022) && receipt.error["data"]["supported"].is_array()),
            "an unknown version gets -32022 with `supported`",
            "basic/versioning",
        ),
        (
            is_modern && code.is_some_and(|code| code == -32002 || (-32099..-32022).contains(&code)),
            "no reserved error code is used",
            "basic",
        ),
        (
            header("origin").is_some_and(|origin| origin.contains(NO_SUCH_THING))
                && receipt.error["http_status"] != 403,
            "a foreign Origin gets HTTP 403",
            "basic/transports",
        ),
        (
            is_modern && header("mcp-method").is_some_and(|named| named != method) && code != Some(-32020),
            "a wrong Mcp-Method header gets -32020",
            "basic/transports",
        ),
    ];
    let answer = || preview(if receipt.outcome == Outcome::RpcError { &receipt.error } else { &receipt.result });
    let mut faults = Vec::from_iter(
        rules
            .into_iter()
            .filter(|rule| rule.0)
            .map(|(_, demand, section)| broken(demand, revision, section, &answer())),
    );
    // Each request of a call has its own token.
    if receipt.request_ids.len() == 1 && progress.windows(2).any(|pair| pair[1] <= pair[0]) {
        faults.push(broken("progress grows", revision, "basic/utilities/progress", &format!("{progress:?}")));
    }
    let unasked = log.filter(|_| is_modern && !asked_for_logs);
    faults.extend(
        unasked.map(|log| {
            broken("logs come only if a level is given", revision, "server/utilities/logging", &preview(log))
        }),
    );
    faults
}
