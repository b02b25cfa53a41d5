//! Texts for a schema. They are candidates, which the validator sifts.
//!
//! A text that says where something is must lead nowhere: hosts have reserved names, and paths stay in the workspace.

use campaign_schema::Shape;
use fastrand::Rng;
use serde_json::Value;

use crate::names::{ends_in, has_word};
use crate::patterns::matching;

pub const PLAIN: &str = "example";
/// A name in the workspace that paths lead to first.
pub const EXAMPLE_FILE: &str = "example.txt";
const LONG: usize = 10_000;
const EDGES: [&str; 12] = [
    "",
    " ",
    "a",
    "Grüße 你好 мир",
    "two words",
    "0",
    "🙂",
    "مرحبا",
    "line one\nline two",
    " Padded ",
    "it's, or not?",
    "-1.5",
];
const WORDS: [&str; 12] = ["red", "Note", "test", "42", "a", "B", "naïve", "東京", "one", "TWO", "x1", "3.5"];

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    File,
    Folder,
    Url,
    Host,
    Email,
    Ip4,
    Ip6,
}

/// What kind of place an argument names, by its format, its name or the words about it.
pub fn place_of(shape: &Shape<'_>, name: &str) -> Option<Place> {
    let about = shape.get("description").and_then(Value::as_str).unwrap_or_default();
    let about = &about[..about.floor_char_boundary(60)];
    let pattern = shape.get("pattern").and_then(Value::as_str).unwrap_or_default();
    Some(match shape.get("format").and_then(Value::as_str).unwrap_or_default() {
        "uri" | "url" | "iri" | "uri-reference" | "iri-reference" | "uri-template" => Place::Url,
        "hostname" | "idn-hostname" => Place::Host,
        "email" | "idn-email" => Place::Email,
        "ipv4" | "ipvanyaddress" => Place::Ip4,
        "ipv6" => Place::Ip6,
        "path" | "file-path" => Place::File,
        "directory-path" => Place::Folder,
        _ if shape.choices().is_some() => return None,
        _ if ends_in(name, &["url", "uri", "link", "href", "endpoint", "webhook", "website"])
            || pattern.contains("http") =>
        {
            Place::Url
        }
        _ if ends_in(name, &["host", "hostname", "domain"]) => Place::Host,
        _ if has_word(name, &["email", "recipient"]) && !ends_in(name, &["id", "body", "subject"])
            || pattern.contains('@') =>
        {
            Place::Email
        }
        _ if has_word(name, &["ip"]) => Place::Ip4,
        _ if ends_in(name, &["dir", "directory", "directorie", "folder", "cwd", "root"]) => Place::Folder,
        _ if ends_in(name, &["path"]) && has_word(name, &["repo", "dir", "directory", "folder", "project"]) => {
            Place::Folder
        }
        _ if ends_in(
            name,
            &["path", "file", "filename", "filepath", "source", "destination", "src", "dst", "dest"],
        ) =>
        {
            Place::File
        }
        _ if has_word(name, &["file"]) && ends_in(name, &["name"]) => Place::File,
        _ if has_word(about, &["url"]) => Place::Url,
        _ if has_word(about, &["path"]) => Place::File,
        _ => return None,
    })
}

/// Such a text is not shortened or taken from a reply, since what is left could lead anywhere.
pub fn names_a_place(text: &str) -> bool {
    text.contains(['/', '@']) || [".invalid", "192.0.2.", "2001:db8:"].iter().any(|reserved| text.contains(reserved))
}

fn places(place: Place, workspace: &str) -> Vec<String> {
    let inside = |names: &[&str]| {
        names.iter().map(|name| format!("{workspace}{}{name}", if name.is_empty() { "" } else { "/" })).collect()
    };
    let of = |texts: &[&str]| texts.iter().map(|text| (*text).to_owned()).collect();
    match place {
        Place::File => inside(&[EXAMPLE_FILE, "", "absent.txt", "two words", "Grüße 你好.md", "new/deep/file.json"]),
        Place::Folder => inside(&["", "absent", EXAMPLE_FILE, "Grüße 你好", "new/deep"]),
        Place::Url => of(&[
            "https://example.invalid/",
            "http://example.invalid",
            "https://www.example.invalid:8443/a%20b/c.html?x=1#top",
        ]),
        Place::Host => of(&["example.invalid", "a.b-c.example.invalid"]),
        Place::Email => of(&["nobody@example.invalid", "First.Last+tag@mail.example.invalid"]),
        Place::Ip4 => of(&["192.0.2.1", "192.0.2.255"]),
        Place::Ip6 => of(&["2001:db8::1", "2001:db8:0:0:0:0:0:ffff"]),
    }
}

fn of_format(format: &str) -> Option<&'static [&'static str]> {
    Some(match format {
        "date" => &["2026-01-01", "2024-02-29", "1970-01-01", "2099-12-31"],
        "date-time" => &["2026-01-01T00:00:00Z", "2024-02-29T23:59:59.999Z", "1970-01-01T12:00:00+05:30"],
        "time" => &["00:00:00Z", "23:59:59+05:30", "12:30:00"],
        "duration" => &["PT1S", "PT0S", "P1DT2H"],
        "uuid" | "uuid4" | "guid" => &["00000000-0000-4000-8000-000000000000", "ffffffff-ffff-4fff-bfff-ffffffffffff"],
        "byte" | "base64" => &["ZXhhbXBsZQ==", ""],
        "json-pointer" => &["/a", ""],
        "regex" => &["a", "", "^a.b$"],
        _ => return None,
    })
}

pub fn of_length(length: f64) -> Option<String> {
    (length <= 10.0 * LONG as f64).then(|| PLAIN.chars().cycle().take(length as usize).collect())
}

/// The plainest comes first.
pub fn edges(shape: &Shape<'_>, name: &str, workspace: &str) -> Vec<String> {
    if let Some(place) = place_of(shape, name) {
        return places(place, workspace);
    }
    if let Some(texts) = shape.get("format").and_then(Value::as_str).and_then(of_format) {
        return texts.iter().map(|text| (*text).to_owned()).collect();
    }
    let (least, most) =
        (shape.bound("minLength").unwrap_or(0.0), shape.bound("maxLength").unwrap_or(LONG as f64).min(LONG as f64));
    // Many a schema lacks the format, and a tool gets no further than reading the date.
    let date = ends_in(name, &["date", "since", "until", "due", "deadline"]).then(|| "2026-01-01".to_owned());
    let mut texts = Vec::from_iter(date.into_iter().chain(of_length((PLAIN.len() as f64).min(most).max(least))));
    texts.extend(
        EDGES[..4].iter().map(|text| (*text).to_owned()).chain([least, most].into_iter().filter_map(of_length)),
    );
    texts.extend(EDGES[4..].iter().map(|text| (*text).to_owned()));
    if let Some(pattern) = shape.get("pattern").and_then(Value::as_str) {
        let mut rng = Rng::with_seed(0);
        let reaches = [3, 0, 8, 40, 3, 3, 8, 8, 8, 20, 20, 2 * least as u32];
        texts.splice(
            1..1,
            reaches
                .into_iter()
                .filter_map(|reach| matching(pattern, reach, &mut rng))
                .filter(|text| !text.contains("://")),
        );
    }
    texts
}

/// `None` if only the edges will do.
pub fn random(shape: &Shape<'_>, name: &str, rng: &mut Rng) -> Option<String> {
    if place_of(shape, name).is_some() || shape.get("format").and_then(Value::as_str).and_then(of_format).is_some() {
        return None;
    }
    match shape.get("pattern").and_then(Value::as_str) {
        Some(pattern) => matching(pattern, rng.u32(..12), rng).filter(|text| !text.contains("://")),
        None => Some(Vec::from_iter((0..rng.usize(1..4)).map(|_| WORDS[rng.usize(..WORDS.len())])).join(" ")),
    }
}
