//! How a call broke the catalog, and how its reply broke a schema.

use campaign_evidence::FullReceipt;
use campaign_expr::Rules;

use super::open_call::OpenCall;
use crate::context::Context;
use crate::receipt::Draft;
use crate::templates::render;

/// Puts flaws into the receipt, where the scorer finds them, and warns of those that it will let pass.
pub fn note_flaws(open: &OpenCall<'_>, method: &str, draft: &mut Draft, run: &mut Context<'_>) {
    let protocol = run.protocol;
    let rendered = open.checked.rendered.as_ref().map(|call| &call.redacted);
    let tool = rendered.and_then(|call| render::tool_call(open.action, &call.target.0, &call.arguments.0));
    let tool = tool.map(|(tool, _)| tool);
    let reply_flaw = run.servers[open.server].tools.reply_flaw(method, tool, &draft.redacted);
    let mut note = |key: &'static str, flaw: &str, warning: Option<String>| {
        draft.edit(|receipt| drop(receipt.added.insert(key.to_owned(), flaw.into())));
        warning.into_iter().for_each(|warning| run.warn_once(key, tool.unwrap_or(method), warning));
    };
    if let Some(flaw) = &open.checked.call_flaw {
        let flaw = format!("the case {} {flaw}", open.place.names());
        let is_excused = protocol.rules >= Rules::Format2 || open.may_be_flawed();
        note(FullReceipt::CALL_FLAW, &flaw, (!is_excused).then(|| flaw.clone()));
    }
    if let Some(flaw) = reply_flaw {
        let warning = || format!("in the case {}, {flaw}", open.place.names());
        note(FullReceipt::REPLY_FLAW, &flaw, (!protocol.is_strict_with(open.server)).then(warning));
    }
}
