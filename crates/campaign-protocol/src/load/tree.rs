//! From the nodes of the syntax tree to positions, values and text.

use std::ops::Range;

pub use campaign_json::node_to_value as to_value;
use jsonc_parser::ast::Value as Node;
use jsonc_parser::common::Ranged;
use serde::{Serialize, Serializer};

pub fn span(node: &impl Ranged) -> Range<usize> {
    node.start()..node.end()
}

/// Serialises the tree itself: a copy as a `Value` would double the memory of a large protocol.
pub fn to_plain_json(root: &Node<'_>) -> String {
    struct Plain<'n, 'a>(&'n Node<'a>);

    impl Serialize for Plain<'_, '_> {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            match self.0 {
                Node::Array(list) => serializer.collect_seq(list.elements.iter().map(Plain)),
                Node::Object(object) => {
                    serializer.collect_map(object.properties.iter().map(|m| (m.name.as_str(), Plain(&m.value))))
                }
                Node::StringLit(text) => serializer.serialize_str(&text.value),
                scalar => to_value(scalar).serialize(serializer),
            }
        }
    }
    serde_json::to_string_pretty(&Plain(root)).unwrap_or_default() + "\n"
}
