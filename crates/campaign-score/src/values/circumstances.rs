//! What a reader needs besides the reason why a clause is unmet.

use campaign_evidence::{Outcome, ReceiptFields};
use campaign_json::shorten;

const MAX_STDERR_LINES: usize = 15;

/// The last lines that the program, or the server during this call, wrote to stderr, each on a line of its own.
pub fn stderr_of(reply: &dyn ReceiptFields) -> String {
    let text = reply.stderr().unwrap_or_default();
    let last: Vec<&str> = text.lines().rev().take(MAX_STDERR_LINES).collect();
    last.into_iter().rev().map(|line| format!("\nstderr: {}", shorten(line, 200))).collect()
}

/// The error that a reply reports, be it as a failure or inside a result.
pub fn error_text(reply: &dyn ReceiptFields) -> Option<String> {
    let receipt = reply.base();
    let inside = receipt.payload["error"].as_str().filter(|text| receipt.outcome == Outcome::Ok && !text.is_empty());
    inside.map(|text| shorten(text, 400).into_owned()).or_else(|| receipt.trouble())
}
