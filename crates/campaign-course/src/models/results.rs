//! What a model is told of a call.

use campaign_evidence::{Outcome, Receipt};
use serde_json::Value;

pub use super::adapter::ToolResult;
use super::adapter::{Part, items};

const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/// `receipt` is redacted.
pub fn result_of(id: String, receipt: &Receipt) -> ToolResult {
    let result = &receipt.result;
    let mut parts = Vec::from_iter(items(&result["content"]).filter_map(part_of));
    let has_text =
        items(&result["content"]).any(|block| block["text"].as_str().is_some_and(|text| !text.trim().is_empty()));
    if !has_text && !result["structuredContent"].is_null() {
        parts.push(Part::Text(result["structuredContent"].to_string()));
    }
    let is_error = receipt.outcome != Outcome::Ok;
    if is_error && parts.is_empty() {
        let message = receipt.error["message"].as_str().filter(|message| !message.trim().is_empty());
        parts.push(Part::Text(message.unwrap_or("the call failed").to_owned()));
    }
    ToolResult { id, is_error, parts }
}

fn part_of(block: &Value) -> Option<Part> {
    let inner = block.get("resource").unwrap_or(block);
    if let Some(text) = inner["text"].as_str() {
        return (!text.trim().is_empty()).then(|| Part::Text(text.to_owned()));
    }
    let media_type = inner["mimeType"].as_str().unwrap_or("binary data");
    Some(match inner["data"].as_str().or(inner["blob"].as_str()) {
        Some(base64) if IMAGE_TYPES.contains(&media_type) => {
            Part::Image { media_type: media_type.to_owned(), base64: base64.to_owned() }
        }
        Some(_) => Part::Text(format!("[{media_type}, which cannot be shown here]")),
        None => Part::Text(block.to_string()),
    })
}
