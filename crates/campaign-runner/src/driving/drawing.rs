//! Generates arguments for the course, and learns ids for them from the calls that have ended.

use campaign_course::render::Rendering;
use campaign_course::{Drawing, Tools, tool_of};
use campaign_evidence::{FullReceipt, Outcome};
use campaign_generate::{Generator, Request};
use serde_json::{Map, Value, json};

use crate::driving::scope::Templates;

/// The error says why there are none.
pub fn draw(
    generator: &mut Generator,
    call: Rendering<'_>,
    drawing: &Drawing,
    tools: &Tools,
    templates: &Templates<'_>,
    params: &Value,
) -> Result<Value, String> {
    let rendered = call.render(templates).map_err(|error| error.to_string())?;
    let generate = call.def.generate.as_ref().ok_or("it has no `generate`")?;
    let tool = rendered.target.0.as_str().unwrap_or_default();
    let schema = tools.input_schema(tool);
    let request = Request {
        tool,
        schema,
        pinned: &rendered.arguments.0.as_object().cloned().unwrap_or_else(Map::new),
        is_invalid: generate.is_invalid,
        seed: generate.seed(params).map_err(|error| error.to_string())?,
    };
    match drawing {
        // The call will say that the tool is unknown, or that the server is not there.
        Drawing::Trial(_) if schema.is_null() => Ok(json!({})),
        Drawing::Trial(trial) => generator
            .draw(&request, *trial)
            .map_err(|why| format!("for the tool {tool}, {why}; pin what is hard to guess in `arguments`")),
        Drawing::Smaller { than, tried } => Ok(generator.shrink(&request, than, tried).unwrap_or_default()),
    }
}

pub fn learn_from(generator: &mut Generator, receipt: &FullReceipt) {
    for call in receipt.calls().into_iter().filter(|call| call.outcome == Outcome::Ok) {
        tool_of(call).into_iter().for_each(|(tool, arguments)| generator.pool.add(0, tool, arguments, &call.payload));
    }
}
