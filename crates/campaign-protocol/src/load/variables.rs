//! The variables that an expression may read where it stands, and their members.

use campaign_evidence::models::Usage;
use campaign_evidence::{Catalog, FullReceipt, Parts};
use campaign_expr::Shape;
use campaign_json::did_you_mean;

use super::expressions::{Place, Site};
use super::loader::{Loader, OpenBlock};
use super::names;
use crate::cases::{CaseDef, CaseId};

const AFTER_START: [&str; 3] = ["cases", "catalog", "catalogs"];
const OF_REPLY: [&str; 11] = [
    "task",
    "interactions",
    "wait_seconds",
    "notifications",
    "arguments",
    "payload",
    "result",
    "outcome",
    "text",
    "error",
    "latency_seconds",
];
const OF_AGENT: [&str; 6] = ["calls", "turns", "stop", "usage", "cost", "conversation"];
const AT_THE_END: [&str; 6] = ["receipts", "rows", "artifacts", "files", "trials", "measures"];
const OF_TEMPLATE: [&str; 4] = ["env", "protocol", "runner", "services"];
const ROW_FIELDS: [&str; 5] = ["name", "item", "trials", "passes", "rate"];

impl Loader<'_> {
    pub(super) fn check_variable(&mut self, site: &Site<'_>, root: &str, shape: &Shape) {
        let has_server = !matches!(site.place, Place::Startup | Place::Repeat | Place::Compare);
        let is_in_case = site.place != Place::Repeat;
        let is_of_template =
            site.is_template && !matches!(site.place, Place::Repeat | Place::FromEvidence | Place::FollowUp);
        let has_reply = matches!(site.place, Place::Reply { .. } | Place::FollowUp);
        let groups: [(&[&str], bool, &str); _] = [
            (&["params"], true, ""),
            (&["run"], site.place != Place::Repeat, ""),
            (&AFTER_START, has_server, "it exists only once the server has started"),
            (
                &["trial"],
                self.bound.trial && is_in_case,
                "it exists only in the call and the checks of a case with `repeat`",
            ),
            (&["gates"], matches!(site.place, Place::Gate | Place::Compare), "it exists only in gates and `summary`"),
            (&["arms"], site.place == Place::Compare, "it exists only in `compare`"),
            (&OF_REPLY, has_reply, "it exists only in conditions on a case's own reply; use `cases.NAME`"),
            (&OF_AGENT, has_reply && self.bound.agent, "it exists only in conditions on an agent's own receipt"),
            (&["request"], matches!(site.place, Place::Request), "it exists only in the `when` of an answer"),
            (
                &AT_THE_END,
                matches!(site.place, Place::Measure | Place::Gate),
                "it exists only in measures, gates and `summary`",
            ),
            (
                &OF_TEMPLATE,
                is_of_template,
                "a verdict must follow from the evidence alone; pass the value through a param",
            ),
            (&["item"], self.bound.item && is_in_case, "it needs `for_each`"),
            (&["previous"], self.bound.previous && is_in_case, "it exists only in the attempts of a case with `until`"),
            (&["steps"], !self.flows.is_empty() && is_in_case, "it exists only in a flow; use `cases.NAME.steps`"),
        ];
        match groups.iter().find(|(names, ..)| names.contains(&root)) {
            Some((_, true, _)) => self.check_members(site, root, shape),
            Some((_, false, help)) => {
                let help = match site.place {
                    Place::Repeat => "`repeat` can read only `params`, and so can the settings of `for_each`",
                    Place::FromEvidence if OF_TEMPLATE.contains(&root) => {
                        "rows, and the `timeout` of a flow, must follow from the evidence; pass the value through a param"
                    }
                    Place::Compare => {
                        "`compare` sees each round through `arms.NAME.status`, `.gates`, `.measures` and `.rows`"
                    }
                    _ => help,
                };
                self.error(self.at_word(site, root), format!("`{root}` cannot be used here"), help)
            }
            None => {
                let in_scope = groups.iter().filter(|group| group.1).flat_map(|group| group.0).copied();
                let help = match root {
                    "None" | "nil" => "did you mean `null`?".to_owned(),
                    _ if self.flows.iter().any(|flow| flow.steps.id_of(root).is_some()) => {
                        format!("did you mean `steps.{root}`?")
                    }
                    _ if self.top.id_of(root).is_some() => format!("did you mean `cases.{root}`?"),
                    _ => did_you_mean(root, in_scope.chain(["true", "false"])),
                };
                self.error(self.at_word(site, root), format!("unknown name `{root}`"), help);
            }
        }
    }

    fn only_fields(&mut self, site: &Site<'_>, what: &str, shape: &Shape, known: &[&str]) {
        for (name, _) in shape.names().filter(|(name, _)| !known.contains(name)) {
            self.error(
                self.at_word(site, name),
                format!("unknown {what} `{name}`"),
                did_you_mean(name, known.iter().copied()),
            );
        }
    }

    fn check_members(&mut self, site: &Site<'_>, root: &str, shape: &Shape) {
        match root {
            "run" if site.is_template && !matches!(site.place, Place::FromEvidence | Place::FollowUp) => {
                self.only_fields(site, "field of `run`", shape, &["id", "dir", "workspace", "port"])
            }
            "run" => self.only_fields(site, "field of `run` outside a template", shape, &["id"]),
            "protocol" => self.only_fields(site, "field of `protocol`", shape, &["dir"]),
            "catalog" => self.only_fields(site, "field of the catalog", shape, &Vec::from_iter(Catalog::fields())),
            "catalogs" if self.protocol.server_name(0).is_none() => {
                self.error(self.at_word(site, root), "`catalogs` needs `servers`", "did you mean `catalog`?");
            }
            "catalogs" => {
                self.only_members(site, "server", shape, self.protocol.server_names().map(str::to_owned).collect());
                shape.names().for_each(|(_, catalog)| self.check_members(site, "catalog", catalog));
            }
            "usage" => self.only_fields(site, "field of `usage`", shape, &Usage::FIELDS),
            "receipts" | "calls" => shape.element().into_iter().for_each(|each| self.check_receipt(site, each, None)),
            "previous" => self.check_receipt(site, shape, None),
            "steps" => shape.names().for_each(|(name, shape)| self.check_step(site, name, shape)),
            "rows" => shape.names().for_each(|(name, shape)| self.check_rows_of(site, name, shape)),
            "services" => {
                self.only_members(site, "service", shape, self.protocol.services.keys().cloned().collect());
                shape.names().for_each(|(_, service)| self.only_fields(site, "field of a service", service, &["port"]));
            }
            "cases" => shape.names().for_each(|(name, shape)| self.check_case(site, name, shape)),
            "files" => shape.names().for_each(|(path, shape)| self.check_file(site, path, shape)),
            "trials" => shape.names().for_each(|(name, shape)| self.check_trials(site, name, shape)),
            "measures" => self.only_measures(site, "earlier measure", shape),
            "gates" => {
                let of_the_whole = self.protocol.rounds.as_ref().map(|rounds| &rounds.compare);
                let earlier = of_the_whole.unwrap_or(&self.protocol.gates).keys().cloned().collect();
                self.only_members(site, "earlier gate", shape, earlier);
            }
            "arms" => self.check_arms(site, shape),
            "params" | "artifacts" => {
                if root == "params" {
                    self.check_params(site, shape);
                }
                let names: Vec<String> = if root == "params" {
                    self.protocol.params.keys().cloned().collect()
                } else {
                    self.protocol.artifacts.keys().cloned().collect()
                };
                self.only_members(site, root.trim_end_matches('s'), shape, names);
                for (_, shape) in shape.names().filter(|_| root == "artifacts") {
                    self.only_fields(site, "field of an artifact", shape, &names::ARTIFACT_FIELDS);
                }
            }
            _ => {}
        }
    }

    fn only_members(&mut self, site: &Site<'_>, what: &str, shape: &Shape, known: Vec<String>) {
        self.only_fields(site, what, shape, &known.iter().map(String::as_str).collect::<Vec<_>>());
    }

    fn only_measures(&mut self, site: &Site<'_>, what: &str, shape: &Shape) {
        if shape.names().any(|(name, _)| !self.measure_names.contains(name)) {
            self.only_members(site, what, shape, self.measure_names.iter().cloned().collect());
        }
    }

    fn check_params(&mut self, site: &Site<'_>, shape: &Shape) {
        for (name, _) in shape.names() {
            let is_secret = self.protocol.params.get(name).is_some_and(|param| param.secret);
            let is_of_an_arm = self
                .protocol
                .rounds
                .iter()
                .flat_map(|rounds| rounds.arms.values())
                .any(|arm| arm.params.contains_key(name));
            let (why, help) = match site.place {
                Place::Repeat if is_secret => ("is secret", "the number of trials is part of the evidence"),
                Place::Compare if is_of_an_arm => ("is set by an arm", "keep it in a measure, and read that"),
                _ => continue,
            };
            self.error(self.at_word(site, name), format!("the param `{name}` {why}, so it cannot be used here"), help);
        }
    }

    fn check_trials(&mut self, site: &Site<'_>, name: &str, shape: &Shape) {
        let def = self.top.id_of(name).map(|id| self.top.block.cases[id].def.clone());
        shape.element().into_iter().for_each(|each| self.check_receipt(site, each, def.as_deref()));
        let (message, help) = match def {
            None => return self.top.unresolved.push((name.to_owned(), self.at_word(site, name))),
            Some(def) if def.repeat.is_none() => {
                (format!("the case `{name}` has no trials"), format!("give it a `repeat`, or read `cases.{name}`"))
            }
            Some(def) if def.rows_from_reply().is_some() => {
                (format!("the rows of `{name}` come from a reply"), format!("read `rows.{name}`"))
            }
            Some(_) => return,
        };
        self.error(self.at_word(site, name), message, help);
    }

    fn check_rows_of(&mut self, site: &Site<'_>, name: &str, shape: &Shape) {
        let Some(rows) = self.protocol.rows_of(name) else {
            let help = did_you_mean(name, self.protocol.cases_with_rows.keys().map(String::as_str));
            return self.error(self.at_word(site, name), format!("there is no case `{name}` with `for_each`"), help);
        };
        let Some(row) = shape.element() else { return };
        self.only_fields(site, "field of a row", row, &ROW_FIELDS);
        let def = self.top.block.cases[rows.start].def.clone();
        if let Some(trial) = row.named("trials").and_then(Shape::element) {
            self.check_receipt(site, trial, Some(&def));
        }
    }

    fn check_arms(&mut self, site: &Site<'_>, shape: &Shape) {
        let arms = self.protocol.rounds.iter().flat_map(|rounds| rounds.arms.keys().cloned()).collect();
        self.only_members(site, "arm", shape, arms);
        for (_, arm) in shape.names() {
            self.only_fields(site, "field of an arm", arm, &["status", "gates", "measures", "rows"]);
            if let Some(rows) = arm.named("rows") {
                self.only_members(
                    site,
                    "case with `for_each`",
                    rows,
                    self.protocol.cases_with_rows().map(str::to_owned).collect(),
                );
            }
            if let Some(measures) = arm.named("measures") {
                self.only_measures(site, "measure", measures);
            }
            if let Some(gates) = arm.named("gates") {
                let of_cases = self.top.block.cases.iter().map(|case| &case.name);
                let of_cases =
                    of_cases.chain(self.top.row_owners.iter().map(|(name, _)| name)).map(|name| format!("case:{name}"));
                self.only_members(site, "gate", gates, self.protocol.gates.keys().cloned().chain(of_cases).collect());
            }
        }
    }

    /// `of` is the case whose receipt it is, where that is known.
    fn check_receipt(&mut self, site: &Site<'_>, shape: &Shape, of: Option<&CaseDef>) {
        self.only_fields(site, "field of a receipt", shape, &Vec::from_iter(FullReceipt::fields()));
        for list in [Parts::EARLIER, Parts::TRIALS] {
            shape.named(list).and_then(Shape::element).into_iter().for_each(|each| self.check_receipt(site, each, of));
        }
        for part in [Parts::CALLS, FullReceipt::USAGE] {
            shape.named(part).into_iter().for_each(|read| self.check_members(site, part, read));
        }
        for (name, shape) in shape.names_in(Parts::STEPS) {
            let flow = of.and_then(CaseDef::flow);
            let step = flow.and_then(|flow| flow.case_behind(name));
            if of.is_some() && step.is_none() {
                let help = flow.map_or("that case is no flow".to_owned(), |flow| {
                    did_you_mean(name, flow.cases.iter().map(|step| step.name.as_str()))
                });
                self.error(self.at_word(site, name), format!("unknown step `{name}`"), help);
            }
            self.check_receipt(site, shape, step.map(|step| &*step.def));
        }
    }

    fn check_case(&mut self, site: &Site<'_>, name: &str, shape: &Shape) {
        let id = self.top.id_of(name);
        let def = id.map(|id| self.top.block.cases[id].def.clone());
        self.check_receipt(site, shape, def.as_deref());
        match id {
            None if site.place == (Place::Reply { own: name }) => {}
            None => self.top.unresolved.push((name.to_owned(), self.at_word(site, name))),
            Some(id) => {
                if let Some((message, help)) = why_unreadable(&self.top, id, "case") {
                    self.error(self.at_word(site, name), message, help);
                }
            }
        }
    }

    /// The innermost flow that has such a step is meant.
    fn check_step(&mut self, site: &Site<'_>, name: &str, shape: &Shape) {
        let at = self.at_word(site, name);
        let found = self.flows.iter().rev().find_map(|flow| Some((&flow.steps, flow.steps.id_of(name)?)));
        let def = found.map(|(steps, id)| steps.block.cases[id].def.clone());
        match found.map(|(steps, id)| why_unreadable(steps, id, "step")) {
            None => self.current().unresolved.push((name.to_owned(), at)),
            Some(Some((message, help))) => self.error(at, message, help),
            Some(None) => {}
        }
        self.check_receipt(site, shape, def.as_deref());
    }

    fn check_file(&mut self, site: &Site<'_>, path: &str, shape: &Shape) {
        self.only_fields(site, "field of a file", shape, &names::FILE_FIELDS);
        let Some(normal) = self.run_path(path, self.at_word(site, path)) else { return };
        let made = |file: &String| *file == normal || normal.starts_with(&format!("{file}/"));
        if shape.named("unchanged").is_some() && !self.protocol.files.keys().any(made) {
            let help = did_you_mean(path, self.protocol.files.keys().map(String::as_str));
            self.error(
                self.at_word(site, path),
                format!("{path:?} is not in `files`, so there is nothing to compare it with"),
                help,
            );
        }
    }
}

/// Why an earlier case or step cannot be named at this point, and the way out.
fn why_unreadable(open: &OpenBlock, id: CaseId, kind: &str) -> Option<(String, String)> {
    let case = &open.block.cases[id];
    let name = &case.name;
    if case.def.rows_from_reply().is_some() {
        let help =
            format!("use its `expect`, or {}", if kind == "case" { "`rows` in a gate" } else { "all of `steps`" });
        return Some((format!("the rows of `{name}` come from a reply, so it cannot be named"), help));
    }
    let (group, _) = open.running.iter().find(|(_, ids)| ids.contains(&id))?;
    let help = format!("put {{\"await\": \"{group}\"}} before this {kind}");
    Some((format!("the {kind} `{name}` may still be running here"), help))
}
