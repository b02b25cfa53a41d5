//! The arguments of one call.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;

use campaign_schema::{Document, Node, Patterns, Reading, Unusable, check_schema, validate_node};
use fastrand::Rng;
use serde_json::{Map, Value};

use crate::edges::Maker;
use crate::names::{has_word, is_id_name, says_it_creates, words};
use crate::pool::{Pool, spellings};
use crate::shrink::smaller;
use crate::slots::slots;
use crate::strings::{PLAIN, names_a_place};

const MAX_KEPT_LISTS: usize = 64;

pub struct Request<'a> {
    pub tool: &'a str,
    pub schema: &'a Value,
    /// The arguments that are given. What is drawn leaves them out.
    pub pinned: &'a Map<String, Value>,
    pub is_invalid: bool,
    pub seed: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum NoArguments {
    #[error("its inputSchema cannot be used: {0}")]
    Unusable(Unusable),
    #[error("no arguments were found that fit its inputSchema")]
    NoneValid,
    #[error("no arguments were found that break its inputSchema")]
    NoneInvalid,
}

/// The edges of one schema, or its breakages.
struct Listed {
    values: Vec<Value>,
    /// The plainest arguments, with and without the optional ones.
    plain: Vec<Value>,
}

pub struct Generator {
    workspace: String,
    pub pool: Pool,
    patterns: Patterns,
    listed: HashMap<(String, bool), Rc<Listed>>,
}

/// The plainest valid arguments. `workspace` leads each path.
pub fn example(schema: &Value, workspace: &str) -> Option<Value> {
    let document = Document::new(schema);
    Maker::new(workspace, &mut Patterns::default()).edges(&[document.root()], "", 0).into_iter().find(Value::is_object)
}

impl Request<'_> {
    fn with_pins(&self, drawn: &Value) -> Value {
        let own = drawn.as_object().cloned().unwrap_or_default();
        own.into_iter().chain(self.pinned.clone()).collect()
    }

    fn without_pins(&self, mut arguments: Value) -> Value {
        arguments
            .as_object_mut()
            .into_iter()
            .for_each(|members| members.retain(|name, _| !self.pinned.contains_key(name)));
        arguments
    }
}

impl Generator {
    pub fn new(workspace: &str) -> Generator {
        Generator {
            workspace: workspace.to_owned(),
            pool: Pool::default(),
            patterns: Patterns::default(),
            listed: HashMap::new(),
        }
    }

    /// `trial` counts from 1. The same request gets the same arguments, as long as the pool is the same.
    pub fn draw(&mut self, request: &Request<'_>, trial: u64) -> Result<Value, NoArguments> {
        let document = Document::new(request.schema);
        let root = document.root();
        // A folder in the place of the example file would leave the tools for files nothing to work on.
        let makes_folders = says_it_creates(request.tool) && has_word(request.tool, &["directory", "dir", "folder"]);
        let workspace = format!("{}{}", self.workspace, if makes_folders { "/folders" } else { "" });
        let listed = self.list(request, root, &workspace)?;
        let mut hasher = DefaultHasher::new();
        (request.seed, request.tool, request.is_invalid, trial).hash(&mut hasher);
        let mut rng = Rng::with_seed(hasher.finish());
        let position = trial.saturating_sub(1) as usize;
        let is_random = position >= listed.values.len() && !request.is_invalid;
        let random = is_random.then(|| Maker::new(&workspace, &mut self.patterns).random(&[root], "", 0, &mut rng));
        let random = random.flatten().filter(|drawn| drawn.is_object() && self.is_as_asked(request, root, drawn));
        let drawn = random.unwrap_or_else(|| listed.values[position % listed.values.len()].clone());
        let drawn = request.without_pins(drawn);
        Ok(self.with_known_values(request, root, drawn, (!is_random).then_some(&listed.plain), &mut rng))
    }

    /// The first arguments that are smaller than `failing`, break the schema no more and no less, and are not `tried`.
    pub fn shrink(&mut self, request: &Request<'_>, failing: &Value, tried: &[Value]) -> Option<Value> {
        let document = Document::new(request.schema);
        let broken_at = self.broken_places(request, document.root(), failing);
        let mut untried = smaller(failing).into_iter().filter(|candidate| !tried.contains(candidate));
        untried.find(|candidate| self.broken_places(request, document.root(), candidate) == broken_at)
    }

    /// `None` if that cannot be told.
    fn broken_places(&mut self, request: &Request<'_>, root: Node<'_>, drawn: &Value) -> Option<Vec<String>> {
        let violations = validate_node(root, &request.with_pins(drawn), Reading::Exact, &mut self.patterns).ok()?;
        Some(violations.into_iter().map(|violation| violation.path).collect())
    }

    fn is_as_asked(&mut self, request: &Request<'_>, root: Node<'_>, drawn: &Value) -> bool {
        self.broken_places(request, root, drawn).is_some_and(|places| places.is_empty() != request.is_invalid)
    }

    fn list(&mut self, request: &Request<'_>, root: Node<'_>, workspace: &str) -> Result<Rc<Listed>, NoArguments> {
        let key = (format!("{workspace}{}{:?}", request.schema, request.pinned), request.is_invalid);
        if let Some(known) = self.listed.get(&key) {
            return Ok(known.clone());
        }
        check_schema(request.schema).map_err(|(_, why)| NoArguments::Unusable(why))?;
        let mut values = Maker::new(workspace, &mut self.patterns).edges(&[root], "", 0);
        values.retain(Value::is_object);
        // A pinned argument may be one for which no value is found.
        values.extend(values.is_empty().then(|| Map::new().into()));
        let size = |value: &Value| value.as_object().map_or(0, Map::len);
        let full = values.get(1).filter(|second| size(second) > size(&values[0]));
        let plain = Vec::from_iter([&values[0]].into_iter().chain(full).cloned());
        if request.is_invalid {
            values = Maker::new(workspace, &mut self.patterns).breakages(&[root], &request.with_pins(&plain[0]), "", 0);
        }
        let mut fitting = Vec::new();
        for value in values.into_iter().map(|value| request.without_pins(value)) {
            if !fitting.contains(&value) && self.is_as_asked(request, root, &value) {
                fitting.push(value);
            }
        }
        if fitting.is_empty() {
            return Err(if request.is_invalid { NoArguments::NoneInvalid } else { NoArguments::NoneValid });
        }
        if self.listed.len() == MAX_KEPT_LISTS {
            self.listed.clear();
        }
        Ok(self.listed.entry(key).or_insert(Rc::new(Listed { values: fitting, plain })).clone())
    }

    /// Puts in ids that exist, so that the call gets past "not found", and new names, so that it gets past "exists".
    /// With `plain`, the place in which `drawn` is an edge stays as it is.
    fn with_known_values(
        &mut self,
        request: &Request<'_>,
        root: Node<'_>,
        drawn: Value,
        plain: Option<&Vec<Value>>,
        rng: &mut Rng,
    ) -> Value {
        let broken_at = self.broken_places(request, root, &drawn);
        let mut result = drawn.clone();
        for slot in slots(&drawn).into_iter().filter(|slot| !slot.value.as_str().is_some_and(names_a_place)) {
            let is_plain =
                plain.is_some_and(|plain| plain.iter().any(|plain| plain.pointer(&slot.pointer) == Some(slot.value)));
            let is_id = is_id_name(slot.name);
            // What a tool creates is named by a bare `name` or `id`. A `project_id` is of something else.
            let is_new = says_it_creates(request.tool) && words(slot.name).len() == 1;
            let takes_a_known_one = match plain {
                Some(_) => is_plain && !is_new && (is_id || !says_it_creates(request.tool) && slot.value == PLAIN),
                None => rng.u8(..4) < if is_id && !is_new { 3 } else { 1 },
            };
            let known = self.pool.pick(request.tool, slot.name, rng).filter(|_| takes_a_known_one).map(spellings);
            let fresh = match slot.value {
                Value::String(text) if text == PLAIN && says_it_creates(request.tool) => {
                    Some(format!("{PLAIN}{}", rng.u16(..10_000)).into())
                }
                Value::Number(_) if is_plain && is_id && is_new => Some(rng.u16(1..10_000).into()),
                _ => None,
            };
            for value in known.into_iter().flatten().chain(fresh) {
                let mut changed = result.clone();
                changed.pointer_mut(&slot.pointer).into_iter().for_each(|place| *place = value.clone());
                if self.broken_places(request, root, &changed) == broken_at {
                    result = changed;
                    break;
                }
            }
        }
        result
    }
}
