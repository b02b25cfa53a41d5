//! Reading one node as a record, a list, a map or a setting.

use std::ops::Range;

use campaign_evidence::layout;
use campaign_json::did_you_mean;
use jsonc_parser::ast::{ObjectProp, Value as Node};
use serde_json::Value;

use super::loader::Loader;
use super::tree::{span, to_value};
use crate::keys::Record;
use crate::settings::Checked;

/// A value, with the key that messages call it by.
#[derive(Clone, Copy)]
pub struct Field<'n> {
    pub key: &'n str,
    pub node: &'n Node<'n>,
}

impl Field<'_> {
    pub fn span(self) -> Range<usize> {
        span(self.node)
    }
}

/// The members of a record. They are none if it was absent or no object.
#[derive(Clone, Copy, Default)]
pub struct Members<'n>(pub &'n [ObjectProp<'n>]);

impl<'n> Members<'n> {
    pub fn get(self, key: &str) -> Option<Field<'n>> {
        self.iter().map(|(field, _)| field).find(|field| field.key == key)
    }

    /// Each member, and where its key is.
    pub fn iter(self) -> impl Iterator<Item = (Field<'n>, Range<usize>)> {
        self.0.iter().map(|member| (Field { key: member.name.as_str(), node: &member.value }, span(&member.name)))
    }
}

impl Loader<'_> {
    pub(super) fn wrong_type(&mut self, field: Field<'_>, wanted: &str) {
        let found = campaign_json::type_name(&to_value(field.node));
        self.error(field.span(), format!("`{}` must be {wanted}, not {found}", field.key), "");
    }

    pub(super) fn map<'n>(&mut self, field: Option<Field<'n>>) -> Members<'n> {
        match field {
            Some(Field { node: Node::Object(object), .. }) => return Members(&object.properties),
            Some(field) => self.wrong_type(field, "an object"),
            None => {}
        }
        Members::default()
    }

    pub(super) fn list<'n>(&mut self, field: Option<Field<'n>>) -> impl Iterator<Item = Field<'n>> + use<'n> {
        if let Some(field) = field.filter(|field| field.node.as_array().is_none()) {
            self.wrong_type(field, "a list");
        }
        field.into_iter().flat_map(|Field { key, node }| {
            node.as_array().into_iter().flat_map(|list| &list.elements).map(move |node| Field { key, node })
        })
    }

    /// Reads an object that may hold only the keys of `record`, and must hold the required ones.
    pub(super) fn record<'n>(&mut self, field: Option<Field<'n>>, record: &Record) -> Members<'n> {
        let members = self.map(field);
        let mut hints = Vec::new();
        for (member, at) in members.iter().filter(|(member, _)| record.keys.iter().all(|key| key.0 != member.key)) {
            hints.push(did_you_mean(member.key, record.keys.iter().map(|key| key.0)));
            self.error(
                at,
                format!("unknown key `{}` in the {}", member.key, record.name),
                hints[hints.len() - 1].clone(),
            );
        }
        if let Some(field) = field.filter(|field| field.node.as_object().is_some()) {
            for (key, _, meaning) in
                record.keys.iter().filter(|key| key.1.starts_with('!') && members.get(key.0).is_none())
            {
                // A misspelt key is one mistake, not two.
                if !hints.iter().any(|hint| hint.contains(&format!("`{key}`"))) {
                    let start = field.span().start;
                    self.error(
                        start..start + 1,
                        format!("the {} lacks `{key}`", record.name),
                        format!("`{key}`: {meaning}"),
                    );
                }
            }
        }
        members
    }

    /// Reads a value in which templates mean nothing.
    pub(super) fn setting<T>(
        &mut self,
        field: Option<Field<'_>>,
        read: impl FnOnce(&Value) -> Checked<T>,
    ) -> Option<T> {
        let field = field?;
        read(&to_value(field.node)).map_err(|why| self.error(field.span(), format!("`{}` {why}", field.key), "")).ok()
    }

    pub(super) fn check_name(&mut self, name: &str, at: Range<usize>) {
        if !(1..=64).contains(&name.len()) || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) {
            self.error(at, format!("{name:?} is not a valid name"), "use 1 to 64 letters, digits, `_` or `-`");
        }
    }

    /// A path in the run folder that the protocol may use.
    pub(super) fn run_path(&mut self, path: &str, at: Range<usize>) -> Option<String> {
        let is_reserved = if self.is_of_old_run() { layout::is_reserved_in_format_1 } else { layout::is_reserved };
        match layout::normalize(path) {
            None => {
                self.error(at, format!("the path {path:?} leaves the run folder"), "use a relative path without `..`")
            }
            Some(path)
                if is_reserved(&path) || self.protocol.own_folders().any(|folder| layout::is_in(folder, &path)) =>
            {
                self.error(
                    at,
                    format!("the path {path:?} belongs to the runner"),
                    "choose another, such as one in workspace/",
                );
            }
            Some(_) if path.contains("${{") => {
                self.error(at, "a path in the run folder cannot be a template", "write it out")
            }
            normal => return normal,
        }
        None
    }
}
