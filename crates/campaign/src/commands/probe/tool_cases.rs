//! Which tools a probe calls, how often, and in which order.

use std::collections::HashSet;

use anyhow::{Result, bail};
use campaign_expr::as_literal;
use campaign_generate::{Generator, Request, is_id_name, says_it_creates, says_it_destroys, says_it_lists};
use campaign_json::did_you_mean;
use campaign_schema::{Arguments, Document, Reading, argument_names};
use serde_json::{Map, Value, json};
use wildmatch::WildMatch;

use super::base::{Base, ProbedServer};
use super::spec_cases::spec_cases;
use crate::args::Probe;
use crate::commands::init::identifier;

/// A crash takes with it what a server held in memory. So each tool that needs an id has this many new things made.
const CALLS_TO_REFILL: u64 = 2;

/// In the order of the run. What needs no id is read before and after the writing, since an empty store breaks as much
/// as a full one does, and since lists give ids.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    FirstLook,
    Creating,
    SecondLook,
    Changing,
    Listing,
    Reading,
    /// What neither needs an id nor gives one. If it brings the server down, little is lost by then.
    Computing,
    Destroying,
}

/// A tool that is to be called.
struct Target<'s> {
    server: &'s ProbedServer,
    name: &'s str,
    stage: Stage,
    /// How many of its arguments are ids of other things.
    foreign_ids: usize,
    can_be_invalid: bool,
}

/// One case.
struct Part {
    stage: Stage,
    /// A position among the targets.
    target: usize,
    /// Of the case's name.
    ending: &'static str,
    count: u64,
    is_invalid: bool,
}

pub struct CalledTool {
    /// As `NAME`, or `SERVER/NAME`.
    pub label: String,
    pub is_read_only: bool,
    pub is_destructive: bool,
    pub cases: Vec<String>,
}

#[derive(Default)]
pub struct Plan {
    pub cases: Vec<Value>,
    pub called: Vec<CalledTool>,
    /// The labels of the tools that need `--write`.
    pub left_out: Vec<String>,
    /// Each with why no arguments could be made for it.
    pub impossible: Vec<(String, String)>,
    /// In lower case.
    taken_names: HashSet<String>,
}

fn is_destructive(tool: &Value) -> bool {
    let hints = &tool["annotations"];
    hints["readOnlyHint"] != true
        && (hints["destructiveHint"] == true || says_it_destroys(tool["name"].as_str().unwrap_or_default()))
}

fn stage_of(tool: &Value, name: &str) -> Stage {
    let document = Document::new(&tool["inputSchema"]);
    let arguments = Arguments::of(&document);
    let needs_an_id = arguments.properties().keys().any(|name| is_id_name(name) && arguments.requires(name));
    match (tool["annotations"]["readOnlyHint"] == true, needs_an_id) {
        (true, true) => Stage::Reading,
        (true, false) if says_it_lists(name) => Stage::Listing,
        (true, false) => Stage::Computing,
        _ if is_destructive(tool) => Stage::Destroying,
        (false, true) if !says_it_creates(name) => Stage::Changing,
        (false, _) => Stage::Creating,
    }
}

/// Shares each target's calls among its cases, and puts those in order.
fn schedule(targets: &[Target<'_>], args: &Probe) -> Vec<Part> {
    let at = |stage| (0..targets.len()).filter(move |target| targets[*target].stage == stage);
    // Nothing is made once the destroying has begun.
    let in_need = Vec::from_iter(at(Stage::Changing).chain(at(Stage::Reading)).chain(at(Stage::Destroying).take(1)));
    let in_need = &in_need[in_need.len().saturating_sub((args.count / 4 / CALLS_TO_REFILL) as usize)..];
    let mut makers = Vec::from_iter(at(Stage::Creating).filter(|target| says_it_creates(targets[*target].name)));
    makers.sort_by_key(|maker| targets[*maker].foreign_ids);
    let mut parts = Vec::new();
    for (target, &Target { stage, can_be_invalid, .. }) in targets.iter().enumerate() {
        let part = |stage, ending, count| Part { stage, target, ending, count, is_invalid: ending == "_invalid" };
        let refills = makers.iter().filter(|_| in_need.contains(&target));
        parts.extend(refills.map(|maker| Part { target: *maker, ..part(stage, "_more", CALLS_TO_REFILL) }));
        let invalid = if can_be_invalid { args.count / 5 } else { 0 };
        let look = if matches!(stage, Stage::Listing | Stage::Computing) && args.write { args.count / 20 } else { 0 };
        let second_look = if stage == Stage::Listing { look } else { 0 };
        let refilling = if makers.contains(&target) { in_need.len() as u64 * CALLS_TO_REFILL } else { 0 };
        parts.extend([
            part(Stage::FirstLook, "_at_first", look),
            part(Stage::SecondLook, "_again", second_look),
            part(stage, "", args.count - invalid - look - second_look - refilling),
            part(stage, "_invalid", invalid),
        ]);
    }
    parts.retain(|part| part.count > 0);
    // What is made of other things comes after those.
    parts.sort_by_key(|part| {
        (part.stage, if part.stage == Stage::Creating { targets[part.target].foreign_ids } else { 0 })
    });
    parts
}

impl Plan {
    pub fn new(servers: &[ProbedServer], base: &Base, args: &Probe, seed: u64) -> Result<Plan> {
        let mut plan = Plan::default();
        let given = ["setup", "teardown"].into_iter().filter_map(|key| base.draft.protocol[key].as_array()).flatten();
        plan.taken_names.extend(given.filter_map(|case| Some(case["name"].as_str()?.to_lowercase())));
        refuse_idle_globs(servers, &args.tools)?;
        let mut targets = Vec::new();
        for server in servers {
            for (name, case) in spec_cases(server) {
                let name = plan.free_name(name);
                plan.cases.push(base.case(&name, server.name.as_deref(), case));
            }
            let mut seen = HashSet::new();
            for (tool, name) in tools_of(server).filter(|(_, name)| seen.insert(*name)) {
                if args.tools.is_empty() || args.tools.iter().any(|glob| matches(glob, server, name)) {
                    targets.extend(plan.admit(tool, name, server, base, args.write));
                }
            }
        }
        for (part, number) in schedule(&targets, args).into_iter().zip(0..) {
            let Target { server, name, .. } = targets[part.target];
            let case = plan.free_name(&format!("{:.45}{}", identifier(name), part.ending));
            // A refill must not make the same thing again.
            let seed = if part.ending == "_more" { seed ^ number } else { seed };
            let own = json!({"tool": as_literal(name), "generate": {"count": part.count, "seed": seed, "invalid": part.is_invalid}});
            plan.cases.push(base.case(&case, server.name.as_deref(), own));
            plan.called[part.target].cases.push(case);
        }
        Ok(plan)
    }

    /// Puts the tool among those that are called, left out or impossible. It is a target if it is called.
    fn admit<'s>(
        &mut self,
        tool: &Value,
        name: &'s str,
        server: &'s ProbedServer,
        base: &Base,
        writes: bool,
    ) -> Option<Target<'s>> {
        let (label, is_read_only) = (label_of(server, name), tool["annotations"]["readOnlyHint"] == true);
        if !is_read_only && !writes {
            self.left_out.push(label);
            return None;
        }
        let schema = &tool["inputSchema"];
        let names = argument_names(schema, Reading::Exact);
        let defaults = base.draft.protocol["defaults"]["arguments"].as_object().into_iter().flat_map(Map::keys);
        let pinned = Map::from_iter(
            defaults.filter(|name| names.contains(name)).map(|name| (name.clone(), campaign_redact::ANY.into())),
        );
        let try_out = |is_invalid| {
            Generator::new("/workspace").draw(&Request { tool: name, schema, pinned: &pinned, is_invalid, seed: 0 }, 1)
        };
        if let Err(why) = try_out(false) {
            self.impossible.push((label, why.to_string()));
            return None;
        }
        self.called.push(CalledTool { label, is_read_only, is_destructive: is_destructive(tool), cases: Vec::new() });
        let foreign_ids = names.iter().filter(|name| is_id_name(name) && name.len() > "name".len()).count();
        Some(Target { server, name, stage: stage_of(tool, name), foreign_ids, can_be_invalid: try_out(true).is_ok() })
    }

    fn free_name(&mut self, stem: &str) -> String {
        let mut candidates = std::iter::once(stem.to_owned()).chain((2u64..).map(|number| format!("{stem}-{number}")));
        candidates.find(|candidate| self.taken_names.insert(candidate.to_lowercase())).unwrap_or_default()
    }

    pub fn tool_of_case(&self, case: &str) -> Option<&CalledTool> {
        self.called.iter().find(|tool| tool.cases.iter().any(|own| own == case))
    }
}

fn tools_of(server: &ProbedServer) -> impl Iterator<Item = (&Value, &str)> {
    let tools = server.catalog["schemas"].as_array().into_iter().flatten();
    tools.filter_map(|tool| Some((tool, tool["name"].as_str().filter(|name| !name.trim().is_empty())?)))
}

fn label_of(server: &ProbedServer, tool: &str) -> String {
    server.name.as_ref().map_or(tool.to_owned(), |server| format!("{server}/{tool}"))
}

fn matches(glob: &str, server: &ProbedServer, tool: &str) -> bool {
    [tool, &label_of(server, tool)].iter().any(|name| WildMatch::new(glob).matches(name))
}

fn refuse_idle_globs(servers: &[ProbedServer], globs: &[String]) -> Result<()> {
    let tools = || servers.iter().flat_map(|server| tools_of(server).map(move |(_, name)| (server, name)));
    match globs.iter().find(|glob| !servers.is_empty() && !tools().any(|(server, name)| matches(glob, server, name))) {
        Some(glob) => bail!("--tools {glob} matches no tool; {}", did_you_mean(glob, tools().map(|(_, name)| name))),
        None => Ok(()),
    }
}
