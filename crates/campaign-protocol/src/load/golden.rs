//! `golden`, and the files that it names.

use campaign_evidence::layout;
use campaign_expr::Template;
use campaign_json::Limits;
use jsonc_parser::ast::Value as Node;
use serde_json::json;

use super::expressions::Place;
use super::loader::{Loader, Origin};
use super::nodes::Field;
use crate::golden::{Golden, GoldenFile};
use crate::ignored::{IgnoredPaths, ignored_path};
use crate::model::CaseId;
use crate::{keys, settings};

impl Loader<'_> {
    /// With the template of its path, if it names one.
    pub(super) fn golden(
        &mut self,
        field: Option<Field<'_>>,
        input: Place<'_>,
        reply: Place<'_>,
    ) -> Option<(Golden, Option<Template>)> {
        let field = field.filter(|field| !matches!(field.node, Node::BooleanLit(flag) if !flag.value))?;
        let is_short = matches!(field.node, Node::BooleanLit(_) | Node::StringLit(_));
        let members = self.record((!is_short).then_some(field), &keys::GOLDEN);
        let file = members.get("file").or(Some(field).filter(|field| field.node.as_string_lit().is_some()));
        let path = self.checked(file, input, settings::name);
        let value = match members.get("value") {
            Some(value) => self.condition(Some(value), reply)?,
            None => self.compiler.compile("payload").ok()?,
        };
        let ignore =
            self.list(members.get("ignore")).filter_map(|path| self.setting(Some(path), ignored_path)).collect();
        Some((Golden { value, ignore: IgnoredPaths::new(ignore) }, path))
    }

    pub(super) fn read_golden_file(&mut self, case: CaseId, path: Option<&Template>, field: Field<'_>) {
        let name = &self.protocol.cases[case].name;
        let path = match path.map(|path| path.render(&json!({"item": self.protocol.item(case)}))) {
            None => format!("{}/{name}.json", GoldenFile::default_folder(&self.protocol.experiment)),
            Some(Ok(path)) => Template::text_of(&path).into_owned(),
            Some(Err(_)) => {
                return self.error(
                    field.span(),
                    "the path of a golden file cannot be worked out",
                    "it can read only `item`",
                );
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
        self.protocol.golden_files.insert(case, GoldenFile { path, content, flaw });
    }
}
