//! Finds the exchange that a request repeats.

use std::collections::{HashMap, VecDeque};

use campaign_course::recording::subject_of;
use campaign_json::shorten;
use campaign_redact::{could_be_same, has_marker, holds_marker};
use campaign_wire::Reply;
use serde_json::{Value, json};

use crate::script::Script;

/// In the range that JSON-RPC leaves to servers.
const NOT_RECORDED: i64 = -32000;
/// Texts are compared by no more than this, so that a long one cannot stall the server.
const COMPARED_CHARS: usize = 300;
const MAX_CANDIDATES: usize = 2000;

/// What was asked, without what two clients would spell differently.
#[derive(Clone, PartialEq)]
pub struct Asked {
    /// Such as `tool add`.
    subject: String,
    arguments: Value,
}

/// JSON pointers to the redacted parts of some arguments, which fit any value.
type Mask = Vec<String>;

impl Asked {
    pub fn of(method: &str, params: &Value) -> Asked {
        let mut params = params.clone();
        params
            .as_object_mut()
            .filter(|_| method == "tools/call")
            .into_iter()
            .for_each(|params| drop(params.shift_remove("task")));
        let (action, target, arguments) = subject_of(method, &params);
        Asked {
            subject: format!("{} {}", action.name(), target.as_str().unwrap_or_default()),
            arguments: plain(arguments),
        }
    }

    fn text(&self) -> String {
        format!("{} {}", self.subject, self.arguments)
    }

    /// The same for all requests that differ only under `mask`.
    fn key(&self, mask: &Mask) -> (Mask, String) {
        let mut masked = self.clone();
        for pointer in mask {
            masked.arguments.pointer_mut(pointer).into_iter().for_each(|part| *part = Value::Null);
        }
        (mask.clone(), masked.text())
    }
}

/// With its keys in order, and 2 for 2.0, since Python writes one and JavaScript the other.
pub fn plain(value: Value) -> Value {
    match value {
        Value::Number(number) if number.is_f64() => match number.as_f64() {
            Some(whole) if whole.fract() == 0.0 && whole.abs() < 9e15 => (whole as i64).into(),
            fraction => fraction.into(),
        },
        Value::Array(items) => items.into_iter().map(plain).collect(),
        Value::Object(mut members) => {
            members.sort_keys();
            members.into_iter().map(|(key, member)| (key, plain(member))).collect()
        }
        other => other,
    }
}

fn mask_of(value: &Value, pointer: &str) -> Mask {
    let below =
        |step: &str, inner| mask_of(inner, &format!("{pointer}/{}", step.replace('~', "~0").replace('/', "~1")));
    match value {
        _ if !holds_marker(value) => Mask::new(),
        Value::Array(items) => {
            items.iter().enumerate().flat_map(|(index, item)| below(&index.to_string(), item)).collect()
        }
        Value::Object(members) if !members.keys().any(|key| has_marker(key.as_bytes())) => {
            members.iter().flat_map(|(key, member)| below(key, member)).collect()
        }
        _ => vec![pointer.to_owned()],
    }
}

#[derive(Default)]
struct Subject {
    masks: Vec<Mask>,
    /// The first exchange of each key.
    examples: Vec<usize>,
}

#[derive(Default)]
struct Equals {
    last: usize,
    times: usize,
    left: VecDeque<usize>,
}

/// Exchanges go by their positions.
#[derive(Default)]
pub struct Lookup {
    asked: Vec<Asked>,
    subjects: HashMap<String, Subject>,
    by_key: HashMap<(Mask, String), Equals>,
    /// The first case that asked something, by its text and by its subject alone.
    cases: HashMap<String, String>,
}

pub fn refusal(message: String, data: Value) -> Reply {
    Reply::Error(json!({"code": NOT_RECORDED, "message": message, "data": data}))
}

impl Lookup {
    pub fn of(script: &Script) -> Lookup {
        let mut lookup = Lookup::default();
        for (case, method, params) in &script.cases {
            let asked = Asked::of(method, params);
            lookup.cases.entry(asked.text()).or_insert_with(|| case.clone());
            lookup.cases.entry(asked.subject).or_insert_with(|| case.clone());
        }
        for (position, exchange) in script.exchanges.iter().enumerate() {
            let asked = Asked::of(&exchange.method, &exchange.params);
            let mask = mask_of(&asked.arguments, "");
            let equals = lookup.by_key.entry(asked.key(&mask)).or_default();
            let subject = lookup.subjects.entry(asked.subject.clone()).or_default();
            subject.examples.extend((equals.times == 0).then_some(position));
            if !subject.masks.contains(&mask) {
                subject.masks.push(mask);
                subject.masks.sort_by_key(Vec::len);
            }
            equals.times += 1;
            equals.last = position;
            equals.left.push_back(position);
            lookup.asked.push(asked);
        }
        lookup
    }

    /// Whether the run has any call of this tool or method.
    pub fn knows(&self, asked: &Asked) -> bool {
        self.subjects.contains_key(&asked.subject)
    }

    pub fn fits(&self, position: usize, asked: &Asked) -> bool {
        let recorded = &self.asked[position];
        recorded.subject == asked.subject && could_be_same(&recorded.arguments, &asked.arguments)
    }

    /// The first exchange of this request that has not been played. If it `may_repeat`, the last is played again.
    pub fn take(&mut self, asked: &Asked, may_repeat: bool) -> Result<usize, Reply> {
        let masks = self.subjects.get(&asked.subject).map_or(&[][..], |subject| &subject.masks);
        let mut used_up = None;
        for key in Vec::from_iter(masks.iter().map(|mask| asked.key(mask))) {
            let Some(equals) = self.by_key.get(&key) else { continue };
            used_up = used_up.or(self.fits(equals.last, asked).then_some((equals.last, equals.times)));
            let next = equals.left.iter().position(|position| self.fits(*position, asked));
            if let Some(position) = next.and_then(|next| self.by_key.get_mut(&key)?.left.remove(next)) {
                return Ok(position);
            }
        }
        let (lead, nearest) = match used_up {
            Some((last, _)) if may_repeat => return Ok(last),
            Some((last, times)) => {
                (format!("the run has {times} of this request, and each has had its reply:"), Some(last))
            }
            None => ("the run has no reply to this request; the nearest is".to_owned(), self.nearest(asked)),
        };
        let Some(nearest) = nearest.map(|position| &self.asked[position]) else {
            return Err(refusal("the run has no reply to this request, or to any other".to_owned(), Value::Null));
        };
        let case = self.cases.get(&nearest.text()).or(self.cases.get(&nearest.subject));
        let data = json!({"nearest": {"case": case, "subject": nearest.subject, "arguments": nearest.arguments}});
        let of_case = case.map(|case| format!(" (the case {case})")).unwrap_or_default();
        Err(refusal(format!("{lead} {}{of_case}", shorten(&nearest.text(), 1000)), data))
    }

    /// Among the calls of the same tool, if there are any.
    fn nearest(&self, asked: &Asked) -> Option<usize> {
        let candidates = match self.subjects.get(&asked.subject) {
            Some(subject) => Vec::from_iter(subject.examples.iter().copied().take(MAX_CANDIDATES)),
            None => Vec::from_iter(0..self.asked.len().min(MAX_CANDIDATES)),
        };
        let start = |asked: &Asked| shorten(&asked.text(), COMPARED_CHARS).into_owned();
        let wanted = start(asked);
        candidates.into_iter().min_by_key(|position| strsim::levenshtein(&wanted, &start(&self.asked[*position])))
    }
}
