//! The drafts of JSON Schema, and which keywords each has.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dialect {
    Draft4,
    Draft6,
    Draft7,
    Draft2019,
    Draft2020,
    /// 2020-12, as MCP says. The forms of older drafts are understood too, since they have no other meaning there.
    Undeclared,
    Unknown,
}

/// Keywords whose value is a schema or a list of schemas.
pub const HOLD_SCHEMAS: [&str; 15] = [
    "additionalItems",
    "additionalProperties",
    "allOf",
    "anyOf",
    "contains",
    "else",
    "if",
    "items",
    "not",
    "oneOf",
    "prefixItems",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];
pub const MAP_TO_SCHEMAS: [&str; 6] =
    ["$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"];

impl Dialect {
    /// `uri` is the value of `$schema`. People spell it with either scheme, and with or without a `#`.
    pub fn named(uri: &str) -> Dialect {
        let path = uri.split_once("json-schema.org/").map(|(_, path)| path.trim_end_matches(['#', '/']));
        match path.map(|path| path.trim_end_matches("schema").trim_end_matches('/')) {
            Some("draft-04") => Dialect::Draft4,
            Some("draft-06") => Dialect::Draft6,
            Some("draft-07") => Dialect::Draft7,
            Some("draft/2019-09") => Dialect::Draft2019,
            Some("draft/2020-12") => Dialect::Draft2020,
            Some("") => Dialect::Undeclared,
            _ => Dialect::Unknown,
        }
    }

    pub fn has(self, keyword: &str) -> bool {
        match keyword {
            _ if self >= Dialect::Undeclared => true,
            "const" | "contains" | "propertyNames" => self >= Dialect::Draft6,
            "if" | "then" | "else" => self >= Dialect::Draft7,
            "dependentRequired"
            | "dependentSchemas"
            | "maxContains"
            | "minContains"
            | "unevaluatedItems"
            | "unevaluatedProperties" => self >= Dialect::Draft2019,
            "$recursiveRef" => self == Dialect::Draft2019,
            "$dynamicRef" | "prefixItems" => self == Dialect::Draft2020,
            "additionalItems" => self < Dialect::Draft2020,
            _ => true,
        }
    }

    pub fn ignores_siblings_of_ref(self) -> bool {
        self <= Dialect::Draft7
    }

    pub fn id_keyword(self) -> &'static str {
        if self == Dialect::Draft4 { "id" } else { "$id" }
    }
}
