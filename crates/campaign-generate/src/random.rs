//! Values that differ from the plainest in many places at once. They come once the edges are used up.

use campaign_schema::{Node, Shape};
use fastrand::Rng;
use serde_json::{Map, Value};

use crate::edges::{MAX_OPTIONAL_DEPTH, Maker, is_always_sent, types_of};
use crate::names::{is_duration_name, is_effort_name};
use crate::{numbers, strings};

const ATTEMPTS: usize = 3;

impl Maker<'_> {
    /// It fits `nodes`.
    pub fn random(&mut self, nodes: &[Node<'_>], name: &str, depth: usize, rng: &mut Rng) -> Option<Value> {
        let shapes = Shape::alternatives(nodes);
        for _ in 0..ATTEMPTS {
            let shape = rng.choice(&shapes).filter(|_| self.take_step(depth))?;
            if let Some(value) = self.candidate(shape, name, depth, rng).filter(|value| self.fits(nodes, value)) {
                return Some(value);
            }
        }
        rng.choice(self.edges(nodes, name, depth.max(MAX_OPTIONAL_DEPTH)))
    }

    fn candidate(&mut self, shape: &Shape<'_>, name: &str, depth: usize, rng: &mut Rng) -> Option<Value> {
        if let Some(choices) = shape.choices() {
            return rng.choice(choices).cloned();
        }
        let takes_an_edge = rng.u8(..3) == 0;
        let has_room = depth < MAX_OPTIONAL_DEPTH;
        match rng.choice(types_of(shape))? {
            "null" => Some(Value::Null),
            "boolean" => Some(rng.bool().into()),
            kind @ ("integer" | "number") if takes_an_edge || is_duration_name(name) || is_effort_name(name) => {
                rng.choice(numbers::edges(shape, name, kind == "integer"))
            }
            kind @ ("integer" | "number") => numbers::random(shape, kind == "integer", rng),
            "string" => {
                let text = strings::random(shape, name, rng).filter(|_| !takes_an_edge);
                text.or_else(|| rng.choice(strings::edges(shape, name, self.workspace))).map(Value::from)
            }
            "array" => {
                let least = (shape.bound("minItems").unwrap_or(0.0) as usize).max(shape.tuple_length());
                let length = least.saturating_add(if has_room { rng.usize(..4) } else { 0 });
                let length = length.min(shape.bound("maxItems").unwrap_or(f64::MAX) as usize);
                (0..length).map(|position| self.random(&shape.item(position), name, depth + 1, rng)).collect()
            }
            _ => {
                let mut members = Map::new();
                for (name, nodes) in shape.properties() {
                    if is_always_sent(shape, name) || has_room && rng.bool() {
                        members.extend(self.random(&nodes, name, depth + 1, rng).map(|value| (name.to_owned(), value)));
                    }
                }
                Some(members.into())
            }
        }
    }
}
