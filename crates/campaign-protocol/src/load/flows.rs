//! `steps` and `finally`, and what can be told only at the end of a list of cases.

use std::mem;

use campaign_json::did_you_mean;
use campaign_wire::Decode;

use super::loader::{Loader, OpenBlock, OpenFlow};
use super::nodes::Members;
use crate::cases::{Block, NamedCase, ServerId, split_row_name};

const MAX_DEPTH: usize = 8;
const KEYS_OF_CALLS: [&str; 7] = ["arguments", "params", "answers", "escalate", "requires", "invalid", "cwd"];

impl Loader<'_> {
    /// Opens a flow, which [`Loader::close_flow`] must close. `server` and `decode` are the defaults of its steps.
    pub(super) fn read_steps(&mut self, flow: Members<'_>, name: &str, server: ServerId, decode: Decode) {
        self.protocol.has_flows = true;
        for (member, at) in flow.iter().filter(|(member, _)| KEYS_OF_CALLS.contains(&member.key)) {
            self.error(
                at,
                format!("`{}` has no meaning with `steps`", member.key),
                "put it into the step that it is for",
            );
        }
        self.flows.push(OpenFlow { name: name.to_owned(), ..OpenFlow::default() });
        let Some(steps) = flow.get("steps") else { return };
        let start = steps.span().start;
        if self.flows.len() > MAX_DEPTH {
            let message = format!("flows are nested deeper than the limit of {MAX_DEPTH}");
            return self.error(start..start + 1, message, "put these steps into the flow around them");
        }
        let outer = (mem::replace(&mut self.default_server, server), mem::replace(&mut self.default_decode, decode));
        let mistakes = self.diagnostics.len();
        self.current().block.main = self.entries(Some(steps));
        if self.current().block.cases.is_empty() && self.diagnostics.len() == mistakes {
            self.error(steps.span(), "`steps` has no case, so nothing would be checked", "add one");
        }
        self.current().block.cleanup = self.entries(flow.get("finally"));
        (self.default_server, self.default_decode) = outer;
    }

    pub(super) fn close_flow(&mut self) -> Block {
        let mut steps = self.flows.pop().unwrap_or_default().steps;
        let (own, of_outer_flows): (Vec<_>, Vec<_>) = mem::take(&mut steps.unresolved)
            .into_iter()
            .partition(|(name, _)| self.flows.is_empty() || is_written_in(&steps.block, name));
        // A name that this flow lacks may be that of a later step of a flow around it.
        self.current().unresolved.extend(of_outer_flows);
        steps.unresolved = own;
        self.report_names(&mut steps, "step");
        steps.block
    }

    /// `kind` is what messages call its cases.
    pub(super) fn report_names(&mut self, open: &mut OpenBlock, kind: &str) {
        for (name, at) in mem::take(&mut open.unresolved).into_iter().take(200) {
            let first_row = open.block.cases.iter().find(|case| is_row_of(case, &name));
            let (message, help) = match (open.id_of(&name), first_row) {
                (Some(_), _) => (
                    format!("the {kind} `{name}` has not run yet at this point"),
                    format!("a {kind} can use only earlier ones; reorder them"),
                ),
                (None, Some(row)) => (
                    format!("`{name}` has `for_each`, so it is several {kind}s"),
                    format!("name one, such as `{}`", row.name),
                ),
                (None, None) => {
                    let written = open.block.definitions().into_iter().chain(&open.block.cases);
                    let names = written.filter(|case| kind == "step" || open.id_of(&case.name).is_some());
                    (format!("unknown {kind} `{name}`"), did_you_mean(&name, names.map(|case| case.name.as_str())))
                }
            };
            self.error(at, message, help);
        }
        self.report_taken_row_names(open);
    }

    /// The rows of a reply are called `NAME_1`, `NAME_2`…, and a shared gate `NAME`, so no other case may be.
    fn report_taken_row_names(&mut self, open: &OpenBlock) {
        for (name, at) in &open.row_owners {
            let is_of_reply = open.id_of(name).is_some_and(|id| open.block.cases[id].def.rows_from_reply().is_some());
            let clashes = |other: &&NamedCase| {
                if is_of_reply {
                    split_row_name(&other.name).is_some_and(|(stem, _)| stem == name)
                } else {
                    other.name == *name
                }
            };
            if let Some(other) = open.block.cases.iter().find(clashes) {
                let what = if is_of_reply { "a row" } else { "the gate" };
                let message = format!("{what} of `{name}` would have the name of the case `{}`", other.name);
                self.error(at.clone(), message, "rename one of the two");
            }
        }
    }
}

fn is_row_of(case: &NamedCase, name: &str) -> bool {
    case.def.for_each.as_ref().is_some_and(|rows| rows.name == name)
}

fn is_written_in(block: &Block, name: &str) -> bool {
    block.cases.iter().any(|case| case.name == name || is_row_of(case, name))
}
