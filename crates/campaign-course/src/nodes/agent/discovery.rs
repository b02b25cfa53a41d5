//! `discover_tools`, which the runner answers itself.

use campaign_protocol::agents::{Discover, ModelId};
use serde_json::{Value, json};

use crate::models::embeddings::MAX_TEXTS;
use crate::models::ranking::{best, bm25, cosine};
use crate::models::state::Models;
use crate::models::toolbox::{Tool, Toolbox};

pub enum Search {
    /// The result of the call.
    Found(Value),
    /// Search again once the model has embedded these.
    Needs(ModelId, Vec<String>),
}

/// Reveals the tools that are nearest to `need`.
pub fn search(need: &str, discover: &Discover, toolbox: &mut Toolbox, models: &mut Models) -> Search {
    let hidden = Vec::from_iter(toolbox.hidden());
    let texts = |describe: fn(&Tool) -> &str| {
        Vec::from_iter(hidden.iter().map(|(_, tool)| format!("{}: {}", tool.name, describe(tool))))
    };
    let scores = match discover.model {
        None => bm25(need, &texts(|tool| &tool.description)),
        Some(model) => {
            let texts = texts(first_paragraph);
            let is_missing = |text: &String| !models.embeddings.contains_key(&(model, text.clone()));
            // A whole chunk is asked for, so that the request does not depend on which conversation came first.
            if let Some(chunk) = texts.chunks(MAX_TEXTS).find(|chunk| chunk.iter().any(is_missing)) {
                return Search::Needs(model, chunk.to_vec());
            }
            let Some(wanted) = models.embeddings.get(&(model, need.to_owned())) else {
                return Search::Needs(model, vec![need.to_owned()]);
            };
            let scores =
                Vec::from_iter(texts.into_iter().map(|text| cosine(wanted, &models.embeddings[&(model, text)])));
            models.embeddings.remove(&(model, need.to_owned()));
            scores
        }
    };
    let found = Vec::from_iter(best(&scores, discover.top).into_iter().map(|position| hidden[position]));
    let names = Vec::from_iter(found.iter().map(|(name, _)| String::clone(name)));
    let result = json!({
        "content": [{"type": "text", "text": format!("These tools are now available: {}", names.join(", "))}],
        "structuredContent": {"tools": Value::from_iter(found.iter().map(|(_, tool)| tool.name.as_str()))},
    });
    toolbox.reveal(names);
    Search::Found(result)
}

fn first_paragraph(tool: &Tool) -> &str {
    tool.description.trim().split("\n\n").next().unwrap_or_default()
}
