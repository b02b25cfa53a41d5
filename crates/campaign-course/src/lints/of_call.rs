//! The lints that one request and its reply show.

use campaign_evidence::{Action, FullReceipt, LintName, Outcome};
use campaign_json::preview;
use campaign_wire::joined_text;
use serde_json::Value;

use super::exceptions::{traceback, unhandled};
use super::quoting::Fault;
use crate::servers::tools::Tools;
use crate::templates::render::tool_call;

const INTERNAL_ERROR: i64 = -32603;
/// How the official SDKs say that a tool broke its own `outputSchema`.
const OUTPUT_REFUSALS: [&str; 4] = ["Output validation error", "Invalid structured content", "Output\n", "DictModel\n"];

/// The tool and its arguments, if the receipt is of a tool call.
pub fn tool_of(receipt: &FullReceipt) -> Option<(&str, &Value)> {
    static NONE: Value = Value::Null;
    match &receipt.tool {
        Some(tool) if receipt.action == Action::Tool => Some((tool, &receipt.arguments)),
        _ => tool_call(receipt.action, &receipt.target, &receipt.arguments)
            .map(|(tool, arguments)| (tool, arguments.unwrap_or(&NONE))),
    }
}

/// For a receipt that has its flaws. `tools` is absent if they were never listed.
pub fn faults_of(receipt: &FullReceipt, tools: Option<&mut Tools>) -> Vec<Fault> {
    let call = tool_of(receipt);
    let arguments = call.map_or(&receipt.arguments, |(_, arguments)| arguments);
    let is_valid_tool_call = call.is_some() && !receipt.added.contains_key(FullReceipt::CALL_FLAW);
    let message = receipt.error["message"].as_str().unwrap_or_default();
    let mut faults = Vec::new();
    match error_text(receipt) {
        _ if receipt.outcome == Outcome::ServerExit => {
            let is_telling = |line: &&str| {
                !line.trim().is_empty() && !line.starts_with([' ', '\t']) && !line.starts_with("Node.js v")
            };
            let last_words = receipt.error["stderr"].as_str().unwrap_or_default().lines().rfind(is_telling);
            faults.push(Fault::new(
                LintName::Crash,
                "brought the server down",
                &format!("{message}\n{}", last_words.unwrap_or_default()),
            ));
        }
        Some(error) => faults.extend(
            traceback(&error, arguments)
                .or_else(|| is_valid_tool_call.then(|| failure_in(receipt, &error, arguments))?),
        ),
        None if receipt.outcome == Outcome::Ok && !is_valid_tool_call => {
            let harm = call.zip(tools).and_then(|((tool, arguments), tools)| tools.harm_in(tool, arguments));
            let harm = harm.filter(|_| !sounds_like_a_refusal(&text_of(receipt)));
            faults.extend(
                harm.map(|harm| {
                    Fault::new(LintName::AcceptsInvalid, "took arguments that break its inputSchema", &harm)
                }),
            );
        }
        None => {}
    }
    let flaw = receipt.added.get(FullReceipt::REPLY_FLAW).and_then(Value::as_str);
    faults.extend(flaw.map(|flaw| Fault::new(LintName::ReplySchema, "broke a schema", flaw)));
    faults
}

/// `None` unless the server says that the call failed, be it only in the payload of a result.
fn error_text(receipt: &FullReceipt) -> Option<String> {
    let said_in_the_payload = || {
        let texts = [&receipt.payload["error"], &receipt.payload["traceback"]].into_iter().filter_map(Value::as_str);
        let bare =
            receipt.payload.as_str().or(receipt.payload["result"].as_str()).filter(|text| text.starts_with("Error"));
        Some(Vec::from_iter(texts.chain(bare)).join("\n")).filter(|text| !text.is_empty())
    };
    match receipt.outcome {
        Outcome::ToolError => Some(text_of(receipt)),
        Outcome::RpcError => {
            let data = &receipt.error["data"];
            let details = data.as_object().into_iter().flat_map(|members| members.values()).chain([data]);
            Some(
                Vec::from_iter([&receipt.error["message"]].into_iter().chain(details).filter_map(Value::as_str))
                    .join("\n"),
            )
        }
        Outcome::BadReply if receipt.error["http_status"] == 500 => {
            receipt.error["message"].as_str().map(str::to_owned)
        }
        Outcome::Ok if tool_of(receipt).is_some() => said_in_the_payload(),
        _ => None,
    }
}

fn text_of(receipt: &FullReceipt) -> String {
    joined_text(&receipt.result).as_str().unwrap_or_default().to_owned()
}

/// For the error of a call whose arguments are valid.
fn failure_in(receipt: &FullReceipt, error: &str, arguments: &Value) -> Option<Fault> {
    if OUTPUT_REFUSALS.iter().any(|words| error.contains(words))
        && (error.contains("validation error") || error.contains("structured"))
    {
        return Some(Fault::new(LintName::ReplySchema, "broke a schema", error));
    }
    let is_internal = receipt.error["code"] == INTERNAL_ERROR || receipt.error["http_status"] == 500;
    let internal = || {
        Fault::new(
            LintName::UnhandledException,
            "answered valid arguments with an internal error",
            &preview(&receipt.error),
        )
    };
    unhandled(error, arguments).or_else(|| is_internal.then(internal))
}

/// Many tools refuse politely without setting `isError`.
fn sounds_like_a_refusal(text: &str) -> bool {
    let start = text[..text.floor_char_boundary(200)].to_ascii_lowercase().replace(": ", ":");
    let phrases = ["\"success\":false", "\"ok\":false", "\"error\":{", " must ", " is required", "not found"];
    ["error", "invalid", "missing", "unknown"].iter().any(|word| start.starts_with(word))
        || phrases.iter().any(|phrase| start.contains(phrase))
}
