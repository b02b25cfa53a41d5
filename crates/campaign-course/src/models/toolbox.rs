//! The tools that one agent may call, under the names that its model knows them by.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use campaign_json::did_you_mean;
use campaign_protocol::agents::AgentPlan;
use campaign_protocol::{Protocol, ServerId};
use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};
use wildmatch::WildMatch;

use super::schemas::portable;

pub const DISCOVER_TOOLS: &str = "discover_tools";
const ABOUT_DISCOVERY: &str =
    "Finds more tools. Say what you need to do, and the tools that fit best become available.";
static DISCOVERY_SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let need = json!({"type": "string", "description": "What you need to do."});
    json!({"type": "object", "properties": {"need": need}, "required": ["need"]})
});
/// OpenAI's limit. MCP allows twice as much, and dots.
const MAX_NAME: usize = 64;

pub struct Tool {
    pub server: ServerId,
    /// As its server knows it.
    pub name: String,
    pub description: String,
    schema: Value,
    /// It is offered only once it has been discovered.
    is_hidden: bool,
}

#[derive(Default)]
pub struct Toolbox {
    /// By the name that the model knows.
    tools: IndexMap<String, Tool>,
    /// A tool keeps its name, whichever others come and go.
    names: HashMap<(ServerId, String), String>,
    discovered: IndexSet<String>,
}

/// A tool as its server lists it.
pub struct Listed<'a> {
    pub server: ServerId,
    pub name: &'a str,
    pub definition: &'a Value,
}

impl Listed<'_> {
    fn full_name(&self, protocol: &Protocol) -> Option<String> {
        Some(format!("{}/{}", protocol.server_name(self.server)?, self.name))
    }

    fn matches(&self, glob: &str, protocol: &Protocol) -> bool {
        let pattern = WildMatch::new(glob);
        pattern.matches(self.name)
            || glob.contains('/') && self.full_name(protocol).is_some_and(|name| pattern.matches(&name))
    }

    fn is_permitted(&self, plan: &AgentPlan, protocol: &Protocol) -> bool {
        plan.tools.as_ref().is_none_or(|globs| globs.iter().any(|glob| self.matches(glob, protocol)))
    }
}

/// Why an agent cannot begin, if one of its globs matches nothing.
pub fn idle_glob(listed: &[Listed<'_>], plan: &AgentPlan, protocol: &Protocol) -> Option<String> {
    let check = |key: &str, globs: &[String], among: &[&Listed<'_>]| {
        let glob = globs.iter().find(|glob| !among.iter().any(|tool| tool.matches(glob, protocol)))?;
        let hint = if among.is_empty() {
            "there are none".to_owned()
        } else {
            did_you_mean(glob, among.iter().map(|tool| tool.name))
        };
        Some(format!("`{glob}` in `{key}` matches no tool; {hint}"))
    };
    let permitted = Vec::from_iter(listed.iter().filter(|tool| tool.is_permitted(plan, protocol)));
    check("tools", plan.tools.as_deref().unwrap_or_default(), &Vec::from_iter(listed))
        .or_else(|| check("discover.visible", &plan.discover.as_ref()?.visible, &permitted))
}

impl Toolbox {
    /// Takes the tools as the servers list them now.
    pub fn fill(&mut self, mut listed: Vec<Listed<'_>>, plan: &AgentPlan, protocol: &Protocol) {
        listed.retain(|tool| tool.is_permitted(plan, protocol));
        self.give_names(&listed, plan, protocol);
        let convert = |tool: &Listed<'_>| {
            let is_visible = |visible: &[String]| visible.iter().any(|glob| tool.matches(glob, protocol));
            let own = Tool {
                server: tool.server,
                name: tool.name.to_owned(),
                description: tool.definition["description"].as_str().unwrap_or_default().to_owned(),
                schema: portable(&tool.definition["inputSchema"]),
                is_hidden: plan.discover.as_ref().is_some_and(|discover| !is_visible(&discover.visible)),
            };
            Some((self.names.get(&(tool.server, own.name.clone()))?.clone(), own))
        };
        self.tools = listed.iter().filter_map(convert).collect();
    }

    fn give_names(&mut self, listed: &[Listed<'_>], plan: &AgentPlan, protocol: &Protocol) {
        let mut taken: HashSet<String> = self.names.values().cloned().collect();
        taken.extend(plan.discover.as_ref().map(|_| DISCOVER_TOOLS.to_owned()));
        let mut counts = HashMap::<&str, usize>::new();
        listed.iter().for_each(|tool| *counts.entry(tool.name).or_default() += 1);
        let wish_of = |tool: &Listed<'_>| match protocol.server_name(tool.server) {
            Some(server) if counts[tool.name] > 1 => as_model_name(&format!("{server}__{}", tool.name)),
            _ => as_model_name(tool.name),
        };
        let mut wishes = Vec::from_iter(listed.iter().map(|tool| (tool, wish_of(tool))));
        // A name that needs no change must not be lost to one that was changed into it.
        wishes.sort_by_key(|(tool, wish)| tool.name != wish);
        for (tool, wish) in wishes {
            let numbered = (2..).map(|number| format!("{}_{number}", &wish[..wish.len().min(MAX_NAME - 8)]));
            let mut candidates = [wish.clone()].into_iter().chain(numbered);
            let first_free = || candidates.find(|name| taken.insert(name.clone())).unwrap_or_default();
            self.names.entry((tool.server, tool.name.to_owned())).or_insert_with(first_free);
        }
    }

    /// The name, description and schema of each. Discovered ones come last, so that a provider's cache stays valid.
    pub fn offered(&self) -> impl Iterator<Item = (&str, &str, &Value)> {
        let visible = self.tools.iter().filter(|(_, tool)| !tool.is_hidden).map(describe);
        let discovery = self.has_hidden_tools().then(|| (DISCOVER_TOOLS, ABOUT_DISCOVERY, &*DISCOVERY_SCHEMA));
        visible
            .chain(discovery)
            .chain(self.discovered.iter().filter_map(|name| self.tools.get_key_value(name)).map(describe))
    }

    pub fn has_hidden_tools(&self) -> bool {
        self.hidden().next().is_some()
    }

    /// What a search goes through, each with the name that the model knows. Those found earlier are among them.
    pub fn hidden(&self) -> impl Iterator<Item = (&String, &Tool)> {
        self.tools.iter().filter(|(_, tool)| tool.is_hidden)
    }

    pub fn reveal(&mut self, names: impl IntoIterator<Item = String>) {
        self.discovered.extend(names);
    }

    /// The tool behind a name, and whether it is offered.
    pub fn find(&self, name: &str) -> Option<(&Tool, bool)> {
        self.tools.get(name).map(|tool| (tool, !tool.is_hidden || self.discovered.contains(name)))
    }
}

fn describe<'t>((name, tool): (&'t String, &'t Tool)) -> (&'t str, &'t str, &'t Value) {
    (name, &tool.description, &tool.schema)
}

fn as_model_name(name: &str) -> String {
    let allowed = name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' });
    Some(String::from_iter(allowed.take(MAX_NAME))).filter(|name| !name.is_empty()).unwrap_or_else(|| "_".to_owned())
}
