//! `golden`, and the files that it names.

use campaign_evidence::layout;
use campaign_expr::Template;
use campaign_json::Limits;
use jsonc_parser::ast::Value as Node;
use serde_json::{Value, json};

use super::expressions::Place;
use super::loader::{Loader, Origin};
use super::nodes::Field;
use crate::cases::{Block, CaseDef};
use crate::golden::{Golden, GoldenCheck, GoldenFile};
use crate::ignored::{IgnoredPaths, ignored_path};
use crate::row_files::MAX_CASES;
use crate::{keys, settings};

/// With its ending, it must fit the name of a file.
const MAX_NAME_BYTES: usize = 240;

/// The flows around a block: their names, each with a dot after it, and the innermost row.
#[derive(Default)]
pub struct Around {
    prefix: String,
    item: Value,
}

impl Loader<'_> {
    /// With the template of its path, if it names one.
    pub(super) fn golden(&mut self, field: Option<Field<'_>>, reply: Place<'_>) -> Option<(Golden, Option<Template>)> {
        let field = field.filter(|field| !matches!(field.node, Node::BooleanLit(flag) if !flag.value))?;
        let is_short = matches!(field.node, Node::BooleanLit(_) | Node::StringLit(_));
        let members = self.record((!is_short).then_some(field), &keys::GOLDEN);
        let file = members.get("file").or(Some(field).filter(|field| field.node.as_string_lit().is_some()));
        let path = self.checked(file, Place::Input, settings::name);
        let value = match members.get("value") {
            Some(value) => self.condition(Some(value), reply)?,
            None => self.compiler.compile("payload").ok()?,
        };
        let ignore =
            self.list(members.get("ignore")).filter_map(|path| self.setting(Some(path), ignored_path)).collect();
        Some((
            Golden { value, ignore: IgnoredPaths::new(ignore), is_of_whole_reply: members.get("value").is_none() },
            path,
        ))
    }

    /// Reads the file of each case of `block` that has one, and of each step below, once for each row around it.
    pub(super) fn read_golden_files(&mut self, block: &Block, around: &Around) {
        let is_golden = |def: &CaseDef| def.golden.is_some();
        let mut has_golden_steps = false;
        for case in &block.cases {
            let def = &case.def;
            if case.row.is_none_or(|(_, row)| row == 0) {
                has_golden_steps =
                    def.flow().is_some_and(|flow| flow.definitions().iter().any(|step| is_golden(&step.def)));
            }
            if !is_golden(def) && !has_golden_steps {
                continue;
            }
            if def.rows_from_reply().is_some() {
                self.error(
                    def.at..def.at + 1,
                    "`golden` cannot go with rows from a reply",
                    "remove it, or list the rows",
                );
                continue;
            }
            if self.protocol.golden_checks.len() >= MAX_CASES {
                return self.error(def.at..def.at + 1, "there are more golden files than the limit of 1,000,000", "");
            }
            let name = format!("{}{}", around.prefix, case.name);
            let item = self.protocol.item_of(case).unwrap_or(&around.item).clone();
            if let Some((golden, file)) =
                def.golden.clone().and_then(|golden| Some((golden, self.golden_file(&name, def, &item)?)))
            {
                self.protocol.golden_checks.insert(name.clone(), GoldenCheck { golden, file });
            }
            if let Some(flow) = def.flow() {
                self.read_golden_files(flow, &Around { prefix: name + ".", item });
            }
        }
    }

    fn golden_file(&mut self, name: &str, def: &CaseDef, item: &Value) -> Option<GoldenFile> {
        let at = def.at..def.at + 1;
        if name.len() > MAX_NAME_BYTES {
            self.error(at, format!("the name {name} is too long for a golden file"), "shorten the names of the steps");
            return None;
        }
        let path = match def.golden_path.as_ref().map(|path| path.render(&json!({"item": item}))) {
            None => format!("{}/{name}.json", GoldenFile::default_folder(&self.protocol.experiment)),
            Some(Ok(path)) => Template::text_of(&path).into_owned(),
            Some(Err(_)) => {
                self.error(at, "the path of a golden file cannot be worked out", "it can read only `item`");
                return None;
            }
        };
        let (content, flaw) = match self.origin {
            Origin::Run(run) | Origin::RunAsOfToday(run) => (run.json(&layout::golden(name)).ok(), None),
            Origin::Folder(dir) if dir.join(&path).symlink_metadata().is_err() => (None, None),
            Origin::Folder(dir) => {
                let text = campaign_json::read_text(&dir.join(&path)).map_err(|error| error.to_string());
                let parsed = text.and_then(|text| {
                    campaign_json::parse_typed(&text, Limits::MESSAGE).map_err(|error| error.to_string())
                });
                (parsed.as_ref().ok().cloned(), parsed.err())
            }
        };
        Some(GoldenFile { path, content, flaw })
    }
}
