//! Looking into values, where `cel` alone would let a mistake pass.

use cel::common::types::{CelList, CelMap, CelOptional, CelString};
use cel::common::value::CowVal;
use serde_json::json;

use crate::evaluation::convert::to_cel;
use crate::evaluation::table::Row;
use crate::functions::operands::{Outcome, refuse, text, unexpected};
use crate::syntax::shape::Shape;

/// Hands on what `x.?key`, `x[?key]` or `has(x.key)` looks into, unless it cannot have such a key.
pub fn container<'b, 'v>(mut args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let operand = args[0].as_ref();
    let wants_map = args[1].downcast_ref::<CelString>().is_some();
    let present = operand.downcast_ref::<CelOptional>().map_or(Some(operand), CelOptional::inner);
    let unfit = present.filter(|value| {
        let is_map = value.downcast_ref::<CelMap>().is_some() || value.downcast_ref::<Row>().is_some();
        !is_map && (wants_map || value.downcast_ref::<CelList>().is_none())
    });
    match unfit {
        Some(value) => Err(refuse(format!("a key is looked for in a {}, which is no map", value.get_type().name()))),
        None => Ok(args.swap_remove(0)),
    }
}

/// The facts about a path that is computed, given the files that are listed.
pub fn file<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let listed = args[0].downcast_ref::<CelMap>().ok_or_else(|| unexpected(args[0].as_ref(), "map"))?;
    let written = text(args[1].as_ref())?;
    let parts: Vec<&str> = written.split('/').filter(|part| !part.is_empty() && *part != ".").collect();
    if written.starts_with('/') || parts.is_empty() || parts.contains(&"..") {
        return Err(refuse("a path in `files` must lie in the run folder, and be relative to it"));
    }
    let path = parts.join("/");
    let mut is_folder = false;
    for (key, facts) in listed.inner() {
        match text(key.inner())?.strip_prefix(&path) {
            Some("") => return Ok(CowVal::Owned(facts.clone_as_boxed())),
            Some(below) => is_folder |= below.starts_with('/') && exists(facts.as_ref()),
            None => {}
        }
    }
    static FACTS: std::sync::LazyLock<[serde_json::Value; 2]> =
        std::sync::LazyLock::new(|| [json!({"exists": false}), json!({"exists": true})]);
    Ok(CowVal::Owned(to_cel(&FACTS[usize::from(is_folder)], Shape::whole())))
}

fn exists(facts: &dyn cel::common::value::Val) -> bool {
    crate::evaluation::convert::to_json(facts).is_ok_and(|facts| facts["exists"] == true)
}
