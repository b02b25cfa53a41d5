//! Merges the syntax trees of a protocol and its bases. The nodes keep their places, so a mistake is shown in its file.

use std::collections::HashMap;
use std::path::Path;

use campaign_expr::{Piece, split_template};
use jsonc_parser::ast::{Object, ObjectProp, ObjectPropName, StringLit, Value as Node};

use super::tree::to_value;

/// Where a protocol holds a path. `*` is each member or item.
const PATHS: [&str; 5] = ["snapshot", "models/*/ca_file", "inputs/*", "files/*/from", "artifacts/*/from"];
const PATHS_OF_SERVER: [&str; 7] =
    ["cwd", "env_file", "oauth/private_key", "ca_file", "snapshot", "roots/*", "roots/*/uri"];
const SERVERS: [&str; 3] = ["server", "servers/*", "services/*"];
const PATHS_OF_CASE: [&str; 4] = ["for_each/from", "golden", "golden/file", "cwd"];
const CASE_LISTS: [&str; 3] = ["setup", "cases", "teardown"];
const JOINED_LISTS: [&str; 7] =
    ["/setup", "/cases", "/teardown", "/inputs", "/secrets/env", "/secrets/patterns", "/secrets/allow"];

pub struct Merged<'a> {
    pub root: Option<Node<'a>>,
    /// The tools that lose their approval, each after the place of the list that drops it.
    pub dropped_approvals: Vec<(usize, String)>,
}

/// Each tree comes with its folder, from that of the last.
pub fn merge<'a, 'p>(trees: impl Iterator<Item = (Node<'a>, &'p Path)>) -> Merged<'a> {
    let mut merged: Option<Node<'a>> = None;
    let mut dropped_approvals = Vec::new();
    // By the place of a server: the folder of the last file that gave its command.
    let mut folders_of_commands = HashMap::new();
    for (mut tree, folder) in trees {
        let folder = folder
            .components()
            .filter(|part| part.as_os_str() != ".")
            .collect::<std::path::PathBuf>()
            .to_string_lossy()
            .into_owned();
        if let Node::Object(top) = &mut tree {
            top.properties.retain(|member| member.name.as_str() != "extends");
        }
        if !folder.is_empty() {
            move_paths(&mut tree, &folder);
        }
        let mut places = vec!["server".to_owned()];
        for section in ["servers", "services"] {
            let named = tree.as_object().and_then(|top| top.get_object(section)).into_iter();
            places.extend(
                named.flat_map(|named| &named.properties).map(|one| format!("{section}/{}", one.name.as_str())),
            );
        }
        for place in places {
            if ["command", "args"].iter().any(|key| !nodes_at(&mut tree, &format!("{place}/{key}")).is_empty()) {
                folders_of_commands.insert(place, folder.clone());
            }
        }
        merged = Some(match merged {
            Some(base) => {
                dropped_approvals.extend(approvals_dropped(&base, &tree));
                overlay(base, tree, "")
            }
            None => tree,
        });
    }
    // A relative path among the server's arguments starts where the server does.
    for (place, folder) in folders_of_commands.iter().filter(|(_, folder)| !folder.is_empty()) {
        let servers = merged.iter_mut().flat_map(|root| nodes_at(root, place));
        servers.for_each(|server| default_to(server, "cwd", folder));
    }
    Merged { root: merged, dropped_approvals }
}

fn approvals_dropped(base: &Node<'_>, own: &Node<'_>) -> Vec<(usize, String)> {
    let approvals_of = |tree: &Node<'_>| {
        let list = tree.as_object()?.get_array("approvals")?;
        Some((list.range.start, Vec::from_iter(list.elements.iter().map(to_value))))
    };
    let Some(((_, inherited), (at, given))) = approvals_of(base).zip(approvals_of(own)) else { return Vec::new() };
    let is_kept = |old: &serde_json::Value| {
        given
            .iter()
            .any(|new| new["tool"] == old["tool"] && (new["server"].is_null() || new["server"] == old["server"]))
    };
    inherited.iter().filter(|old| !is_kept(old)).map(|old| (at, format!("the tool {}", old["tool"]))).collect()
}

/// `place` is a JSON pointer to the two nodes.
fn overlay<'a>(base: Node<'a>, own: Node<'a>, place: &str) -> Node<'a> {
    let (mut members, own) = match (base, own) {
        (Node::Object(base), Node::Object(own)) => (base.properties, own),
        (_, own) => return own,
    };
    // Either of the two takes the place of the other.
    for (given, inherited) in [("server", "servers"), ("servers", "server")] {
        if place.is_empty() && own.get(given).is_some() {
            members.retain(|member| member.name.as_str() != inherited);
        }
    }
    for ObjectProp { name, value, range } in own.properties {
        let Some(position) = members.iter().position(|member| member.name.as_str() == name.as_str()) else {
            members.push(ObjectProp { name, value, range });
            continue;
        };
        let place = format!("{place}/{}", name.as_str());
        let value = match (members.remove(position).value, value) {
            (Node::Array(mut base), Node::Array(mut own)) if JOINED_LISTS.contains(&place.as_str()) => {
                if name.as_str() != "teardown" {
                    std::mem::swap(&mut base.elements, &mut own.elements);
                }
                own.elements.extend(base.elements);
                Node::Array(own)
            }
            (base, own) => overlay(base, own, &place),
        };
        members.insert(position, ObjectProp { name, value, range });
    }
    Node::Object(Object { range: own.range, properties: members })
}

/// Makes the paths of a base start at the protocol that extends it.
fn move_paths(tree: &mut Node<'_>, folder: &str) {
    let of_servers = SERVERS.iter().flat_map(|server| PATHS_OF_SERVER.map(|place| format!("{server}/{place}")));
    for place in PATHS.map(str::to_owned).into_iter().chain(of_servers) {
        nodes_at(tree, &place).into_iter().for_each(|node| prefix(node, folder, is_no_url));
    }
    for server in SERVERS {
        nodes_at(tree, &format!("{server}/command"))
            .into_iter()
            .for_each(|node| prefix(node, folder, |command| command.contains('/')));
    }
    move_paths_of_cases(tree, &CASE_LISTS, folder);
    move_protocol_dir(tree, folder);
}

fn move_paths_of_cases(owner: &mut Node<'_>, lists: &[&str], folder: &str) {
    for list in lists {
        for case in nodes_at(owner, &format!("{list}/*")) {
            for place in PATHS_OF_CASE {
                nodes_at(case, place).into_iter().for_each(|node| prefix(node, folder, is_no_url));
            }
            if case.as_object().is_some_and(|case| case.get("exec").is_some()) {
                default_to(case, "cwd", folder);
            }
            move_paths_of_cases(case, &["steps", "finally"], folder);
        }
    }
}

fn is_no_url(path: &str) -> bool {
    !path.contains("://")
}

fn prefix(node: &mut Node<'_>, folder: &str, is_path: fn(&str) -> bool) {
    if let Node::StringLit(text) = node
        && is_path(&text.value)
        && !text.value.starts_with('/')
        && !text.value.starts_with("${{")
    {
        text.value = format!("{folder}/{}", text.value).into();
    }
}

fn move_protocol_dir(node: &mut Node<'_>, folder: &str) {
    let Node::StringLit(text) = node else {
        return nodes_at(node, "*").into_iter().for_each(|child| move_protocol_dir(child, folder));
    };
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    let moved = if folder.starts_with('/') {
        quoted(folder)
    } else {
        format!("(protocol.dir + {})", quoted(&format!("/{folder}")))
    };
    for piece in split_template(&text.value).unwrap_or_default().into_iter().rev() {
        if let Piece::Code(range) = piece {
            let code = text.value[range.clone()].replace("protocol.dir", &moved);
            text.value.to_mut().replace_range(range, &code);
        }
    }
}

fn default_to(node: &mut Node<'_>, key: &'static str, value: &str) {
    if let Node::Object(object) = node
        && object.get(key).is_none()
    {
        let range = object.range;
        let name = ObjectPropName::String(StringLit { range, value: key.into() });
        object.properties.push(ObjectProp {
            range,
            name,
            value: Node::StringLit(StringLit { range, value: value.to_owned().into() }),
        });
    }
}

fn nodes_at<'n, 'a>(node: &'n mut Node<'a>, place: &str) -> Vec<&'n mut Node<'a>> {
    let children = |node: &'n mut Node<'a>, key: &str| match node {
        Node::Object(object) => {
            let members = object.properties.iter_mut().filter(|member| key == "*" || member.name.as_str() == key);
            members.map(|member| &mut member.value).collect()
        }
        Node::Array(list) if key == "*" => list.elements.iter_mut().collect(),
        _ => Vec::new(),
    };
    place.split('/').fold(vec![node], |nodes, key| nodes.into_iter().flat_map(|node| children(node, key)).collect())
}
