//! The ids and names that earlier calls have shown to exist.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use fastrand::Rng;
use regex::Regex;
use serde_json::Value;

use crate::names::{has_word, is_id_name, says_it_creates, words};
use crate::slots::slots;
use crate::strings::names_a_place;

const MAX_KINDS: usize = 500;
const MAX_OF_A_KIND: usize = 200;
const MAX_BYTES: usize = 200;

/// An id in a sentence, as in "Created note #7" or "id: a1b2".
static ID_IN_TEXT: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let after_a_word =
        r#"(?:\bid\b["']?[ :=]+["']?|#|\b(?:created|added|saved|stored)(?: [a-z]+)?:? )([a-z_-]*[0-9][a-z0-9_-]*)"#;
    Regex::new(&format!(r"(?i-u){after_a_word}|\b([0-9a-f]{{8}}-[0-9a-f-]{{27}})")).ok()
});

/// Where a value was first seen.
#[derive(Clone)]
pub struct Origin {
    /// As given to [`Pool::add`].
    pub call: usize,
    /// What follows the call's receipt in an expression that gives the value.
    pub selector: String,
    /// How often a server had been started by then.
    starts: u64,
}

/// The words of a key, and those of the tool and the key above, which say what it is a key of.
type Kind = (Vec<String>, Vec<String>);

#[derive(Default)]
pub struct Pool {
    kinds: BTreeMap<Kind, Vec<(Value, Origin)>>,
    starts: u64,
}

impl Pool {
    /// What a server held in memory is gone, so what is seen from now on is the better guess.
    pub fn note_new_start(&mut self) {
        self.starts += 1;
    }

    /// Takes in a call that ended `ok`.
    pub fn add(&mut self, call: usize, tool: &str, arguments: &Value, payload: &Value) {
        let starts = self.starts;
        for (field, value) in [("arguments", arguments), ("payload", payload)] {
            for slot in slots(value) {
                // A tool that gives nothing but a value has most likely given an id.
                let is_bare = field == "payload" && ["", "result"].contains(&slot.name);
                let origin = |more: &str| Origin { call, selector: format!(".{field}{}{more}", slot.selector), starts };
                let about = format!("{tool} {}", slot.owner);
                match slot.value.as_str() {
                    Some(text) if field == "payload" && (is_bare || slot.name == "message") && text.contains(' ') => {
                        ids_in(text).for_each(|(id, cut)| self.keep("id", &about, id.into(), origin(&cut)));
                    }
                    _ if is_bare => self.keep("id", &about, slot.value.clone(), origin("")),
                    // That a tool took an id does not show that it exists.
                    _ if field == "arguments" && !says_it_creates(tool) && !has_word(tool, &["set"]) => {}
                    _ => self.keep(slot.name, &about, slot.value.clone(), origin("")),
                }
            }
        }
    }

    fn keep(&mut self, key: &str, about: &str, value: Value, origin: Origin) {
        let is_unfit =
            |text: &str| text.is_empty() || text.len() > MAX_BYTES || text.contains("[REDACTED") || names_a_place(text);
        let kind = (words(key), words(about));
        if value.as_str().is_some_and(is_unfit) || self.kinds.len() == MAX_KINDS && !self.kinds.contains_key(&kind) {
            return;
        }
        let known = self.kinds.entry(kind).or_default();
        known.retain(|(_, earlier)| earlier.starts == origin.starts);
        if known.len() < MAX_OF_A_KIND && known.iter().all(|(other, _)| *other != value) {
            known.push((value, origin));
        }
    }

    /// The values that may be meant by an argument, each with how likely that is.
    fn candidates(&self, tool: &str, argument: &str) -> impl Iterator<Item = (u8, &(Value, Origin))> {
        let (wanted, of_tool, is_id) = (words(argument), words(tool), is_id_name(argument));
        self.kinds.iter().flat_map(move |((key, about), known)| {
            let is_same_key = *key == wanted;
            let is_related = is_same_key || is_id && key.last() == wanted.last();
            // In `note_id`, "note" says what it is an id of. For a mere `id`, the tool's name does.
            let subject =
                if wanted.len() > 1 { &wanted[..wanted.len() - 1] } else { of_tool.get(1..).unwrap_or_default() };
            let is_same_subject =
                subject.iter().any(|word| about.contains(word) && key.len() == 1 || key.contains(word));
            let is_made = says_it_creates(&about.join(" "));
            let likelihood = 2 * u8::from(is_same_subject || is_same_key && key.len() > 1) + u8::from(is_made);
            known.iter().filter(move |_| is_related).map(move |entry| (likelihood, entry))
        })
    }

    /// Mostly one of the likeliest.
    pub(crate) fn pick(&self, tool: &str, argument: &str, rng: &mut Rng) -> Option<&Value> {
        let mut candidates = Vec::from_iter(self.candidates(tool, argument));
        let best = candidates.iter().map(|(likelihood, _)| *likelihood).max()?;
        if rng.u8(..10) > 0 {
            candidates.retain(|(likelihood, _)| *likelihood == best);
        }
        let latest = candidates.iter().map(|(_, (_, origin))| origin.starts).max()?;
        candidates.retain(|(_, (_, origin))| origin.starts == latest);
        rng.choice(candidates).map(|(_, (value, _))| value)
    }

    /// Where an argument of the call `call` most likely comes from, and how it was spelled there.
    pub fn origin_of(&self, call: usize, tool: &str, argument: &str, value: &Value) -> Option<&(Value, Origin)> {
        let same = self
            .candidates(tool, argument)
            .filter(|(_, (known, origin))| origin.call < call && spellings(known).contains(value));
        same.min_by_key(|(likelihood, (_, origin))| (u8::MAX - likelihood, origin.call)).map(|(_, entry)| entry)
    }
}

/// One tool may give an id as a number, and another take it as a text.
pub fn spellings(id: &Value) -> Vec<Value> {
    let other = match id {
        Value::String(text) => text.parse::<u64>().ok().map(Value::from),
        number => Some(number.to_string().into()),
    };
    [id.clone()].into_iter().chain(other).collect()
}

/// Each with the calls that cut it out of `text` in an expression.
fn ids_in(text: &str) -> impl Iterator<Item = (&str, String)> {
    let found = ID_IN_TEXT.iter().flat_map(move |pattern| pattern.captures_iter(text)).take(MAX_OF_A_KIND);
    found.filter_map(|groups| groups.get(1).or(groups.get(2))).map(move |id| {
        let end = text[id.end()..].chars().next().map(|next| format!(".split({})[0]", Value::from(next.to_string())));
        (id.as_str(), format!(".substring({}){}", text[..id.start()].chars().count(), end.unwrap_or_default()))
    })
}
