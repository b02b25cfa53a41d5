//! What it means when a provider gives no reply, and the way out.

use campaign_evidence::Outcome;
use campaign_json::{Limits, shorten};
use serde_json::Value;

const MAX_OPENAI_TOOLS: usize = 128;
const QUOTA: [&str; 5] =
    ["insufficient_quota", "credit balance", "insufficient balance", "insufficient credits", "billing_hard_limit"];
const CONTEXT: [&str; 6] =
    ["context length", "context_length", "context window", "context size", "too long", "too many tokens"];

/// Why a request has no reply.
#[derive(Clone)]
pub struct Failure {
    pub outcome: Outcome,
    pub message: String,
    pub http_status: Option<u16>,
    pub outlook: Outlook,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Outlook {
    /// It is about this request.
    Final,
    MayPass,
    /// No request to this model will do better.
    Lasting,
    /// As `Lasting` if the model has never replied, and otherwise `Final`.
    LastingAtFirst,
}

impl Failure {
    pub fn new(outcome: Outcome, message: impl Into<String>) -> Failure {
        Failure { outcome, message: message.into(), http_status: None, outlook: Outlook::Final }
    }
}

/// The body of a response, if it is JSON and tells of no error. `tools` is how many the request had.
pub fn read_response(status: u16, text: &str, tools: usize) -> Result<Value, Failure> {
    let is_success = (200..300).contains(&status);
    let body = campaign_json::parse(text, Limits::MESSAGE);
    // Gemini puts its error into a list, and OpenRouter into a 200.
    let error = body.as_ref().ok().and_then(|body| {
        [&body["error"], &body[0]["error"], &body["choices"][0]["error"]].into_iter().find(|error| !error.is_null())
    });
    let inner_status =
        error.and_then(|error| u16::try_from(error["code"].as_u64()?).ok()).filter(|code| (400..600).contains(code));
    let said = match (error, &body) {
        (None, Ok(_)) if is_success => return body.map_err(|why| Failure::new(Outcome::BadReply, why.to_string())),
        (None, Err(why)) if is_success => {
            let message = format!("sent no JSON ({why}): {}; check that `url` is the base of the API", readable(text));
            return Err(Failure { http_status: Some(status), ..Failure::new(Outcome::BadReply, message) });
        }
        (Some(error), _) => {
            error["message"].as_str().or(error.as_str()).map_or_else(|| error.to_string(), str::to_owned)
        }
        (None, Ok(body)) => body["message"].as_str().or(body["detail"].as_str()).unwrap_or(text).to_owned(),
        (None, Err(_)) => readable(text),
    };
    let status = inner_status.filter(|_| is_success).unwrap_or(status);
    let (outlook, way_out) = diagnose(status, &text.to_lowercase(), tools);
    let message = format!("answered HTTP {status}: {}; {way_out}", shorten(said.trim(), 240));
    Err(Failure { outcome: Outcome::RpcError, message, http_status: Some(status), outlook })
}

/// `body` is in lower case.
fn diagnose(status: u16, body: &str, tools: usize) -> (Outlook, String) {
    let says = |words: &[&str]| words.iter().any(|word| body.contains(word));
    let (outlook, way_out) = match status {
        _ if status == 402 || says(&QUOTA) => {
            (Outlook::Lasting, "the quota is used up, so add credit or use another `key`")
        }
        401 => (Outlook::Lasting, "check the model's `key`"),
        400 if says(&["api key", "api_key"]) => (Outlook::Lasting, "check the model's `key`"),
        403 => (Outlook::LastingAtFirst, "check that the `key` may use this model"),
        404 | 405 => (Outlook::LastingAtFirst, "check the model's `model`, `url` and `api`"),
        300..400 => (Outlook::LastingAtFirst, "no key follows a redirect to another host, so give the final `url`"),
        408 | 429 => (Outlook::MayPass, "lower the `concurrency`, or raise the model's `retries`"),
        500.. => (Outlook::MayPass, "try again later, or raise the model's `retries`"),
        _ if says(&["model_not_found", "not a valid model", "invalid model", "unknown model", "model not exist"]) => {
            (Outlook::LastingAtFirst, "check the model's `model`")
        }
        _ if tools > MAX_OPENAI_TOOLS && says(&["tools"]) => {
            return (
                Outlook::Final,
                format!(
                    "it was offered {tools} tools, and OpenAI takes 128; narrow them with `tools`, or use `discover`"
                ),
            );
        }
        _ if status == 413 || says(&CONTEXT) => (
            Outlook::Final,
            "the context is too long, so lower `max_turns`, narrow `tools`, or use a model with a longer one",
        ),
        _ if says(&["schema"]) => {
            (Outlook::Final, "mend that schema or `answer_schema`, or leave the tool out with `tools`")
        }
        _ => (
            Outlook::Final,
            "check the model's `options` and `api`; `campaign show RUN CASE --requests` prints the request",
        ),
    };
    (outlook, way_out.to_owned())
}

/// A page without its tags, or any other text on one line.
fn readable(text: &str) -> String {
    let is_page = text.trim_start().starts_with('<');
    let pieces = text.split('<').filter(|piece| !piece.starts_with("style") && !piece.starts_with("script"));
    let outside_tags = Vec::from_iter(pieces.filter_map(|piece| Some(piece.split_once('>')?.1)));
    let words = if is_page { outside_tags } else { vec![text] };
    let line = Vec::from_iter(words.iter().flat_map(|piece| piece.split_whitespace()).take(100)).join(" ");
    match (is_page, shorten(&line, 200)) {
        (true, line) => format!("an HTML page that says \"{line}\""),
        (false, line) if line.is_empty() => "an empty body".to_owned(),
        (false, line) => line.into_owned(),
    }
}
