//! What a tool's `inputSchema` says about its arguments.

use campaign_json::Limits;
use campaign_schema::{Arguments, Document, Shape};
use serde_json::{Map, Value};

/// Turns each text from a command line into the value that `schema` asks for. It stays a text where that is allowed,
/// or is no JSON.
pub fn give_types(arguments: &mut Map<String, Value>, schema: &Value) {
    let document = Document::new(schema);
    let declared = Arguments::of(&document).properties();
    for (name, value) in arguments {
        let stays_text = declared.get(name.as_str()).is_some_and(|shapes| shapes.iter().any(takes_text));
        if let Some(parsed) =
            value.as_str().filter(|_| !stays_text).and_then(|text| campaign_json::parse(text, Limits::MESSAGE).ok())
        {
            *value = parsed;
        }
    }
}

fn takes_text(shape: &Shape<'_>) -> bool {
    shape.types().is_some_and(|types| types.contains(&"string"))
        || shape.choices().is_some_and(|choices| choices.iter().any(Value::is_string))
}
