//! Says a reply in the revision of the client, which need not be that of the run.

use campaign_course::CACHEABLE;
use campaign_course::session::MODERN;
use campaign_wire::Reply;
use serde_json::{Value, json};

/// A kind of content block, and the first revision that has it.
const LATE_BLOCKS: [(&str, &str); 2] = [("audio", "2025-03-26"), ("resource_link", "2025-06-18")];
/// The codes for an unknown resource.
const NO_RESOURCE_BEFORE: i64 = -32002;
const NO_RESOURCE_SINCE: i64 = -32602;

/// Revisions are dates, and so in order as texts.
pub fn in_revision(reply: Reply, method: &str, recorded: &str, wanted: &str) -> Reply {
    let is_other_era = (recorded == MODERN) != (wanted == MODERN);
    match reply {
        Reply::Result(mut result) if result.is_object() => {
            if wanted == MODERN {
                add_what_is_modern(&mut result, method);
            } else if is_other_era {
                remove_what_is_modern(&mut result, method);
            }
            if wanted < recorded {
                replace_late_blocks(&mut result, wanted);
            }
            Reply::Result(result)
        }
        Reply::Error(mut error) if is_other_era && method == "resources/read" => {
            let [theirs, ours] = if wanted == MODERN {
                [NO_RESOURCE_BEFORE, NO_RESOURCE_SINCE]
            } else {
                [NO_RESOURCE_SINCE, NO_RESOURCE_BEFORE]
            };
            error.get_mut("code").filter(|code| **code == theirs).into_iter().for_each(|code| *code = ours.into());
            Reply::Error(error)
        }
        other => other,
    }
}

fn add_what_is_modern(result: &mut Value, method: &str) {
    let Some(members) = result.as_object_mut() else { return };
    members.entry("resultType").or_insert_with(|| "complete".into());
    if CACHEABLE.contains(&method) {
        members.entry("ttlMs").or_insert_with(|| 0.into());
        members.entry("cacheScope").or_insert_with(|| "private".into());
    }
}

/// Before 2026-07-28 structured content is an object.
fn remove_what_is_modern(result: &mut Value, method: &str) {
    let Some(members) = result.as_object_mut() else { return };
    members.retain(|key, _| !["resultType", "ttlMs", "cacheScope"].contains(&key.as_str()));
    if members.get("structuredContent").is_some_and(|content| !content.is_object()) {
        let content = members.shift_remove("structuredContent").unwrap_or_default();
        if members.get("content").and_then(Value::as_array).is_none_or(Vec::is_empty) {
            members.insert("content".to_owned(), json!([{"type": "text", "text": content.to_string()}]));
        }
    }
    let tools = members.get_mut("tools").filter(|_| method == "tools/list").and_then(Value::as_array_mut);
    for tool in tools.into_iter().flatten().filter_map(Value::as_object_mut) {
        tool.retain(|key, schema| key != "outputSchema" || schema["type"] == "object");
    }
}

fn replace_late_blocks(result: &mut Value, wanted: &str) {
    for block in result.get_mut("content").and_then(Value::as_array_mut).into_iter().flatten() {
        if LATE_BLOCKS.iter().any(|(kind, since)| block["type"] == *kind && wanted < *since) {
            let text = block["uri"].as_str().unwrap_or("(audio, which this revision cannot carry)");
            *block = json!({"type": "text", "text": text});
        }
    }
}
