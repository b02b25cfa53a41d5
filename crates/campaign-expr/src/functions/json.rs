//! `json` and `to_json`.

use campaign_json::Limits;
use cel::common::types::CelString;
use cel::common::value::CowVal;

use crate::evaluation::budget::{spend, weight};
use crate::evaluation::convert::{into_cel, to_json};
use crate::functions::operands::{Outcome, refuse, text};

pub fn parse<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let parsed = campaign_json::parse(text(args[0].as_ref())?, Limits { values: 1_000_000, ..Limits::MESSAGE });
    let value = into_cel(parsed.map_err(|error| refuse(format!("the text given to `json` does not parse: {error}")))?);
    spend(0, weight(value.as_ref()))?;
    Ok(CowVal::Owned(value))
}

/// Compact, with sorted keys.
pub fn print<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let json = to_json(args[0].as_ref()).map_err(|kind| refuse(format!("{kind} has no JSON form")))?.to_string();
    spend(0, json.len())?;
    Ok(CowVal::owned(CelString::from(json)))
}
