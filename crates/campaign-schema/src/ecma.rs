//! From the regular expressions of ECMA-262, which schemas use, to those of the `regex` crates.
//!
//! What JavaScript refuses and other languages take, such as `(?i)`, `\A` or `[[:alpha:]]`, keeps its usual meaning.

const WORD: &str = "[0-9A-Za-z_]";
const SPACES: &str = r"\t-\r\x20\xA0\x{1680}\x{2000}-\x{200A}\x{2028}\x{2029}\x{202F}\x{205F}\x{3000}\x{FEFF}";
const ANYTHING: &str = r"\x00-\x{10FFFF}";
const SURROGATES: std::ops::RangeInclusive<u32> = 0xD800..=0xDFFF;

#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    Matching,
    /// For a pattern whose automaton is too large, as with `\p{L}{1,255}`. A look-ahead before each class leaves the
    /// counting to the engine that backtracks.
    Backtracking,
    /// Without look-arounds, word boundaries and back-references.
    Skeleton,
}

/// A pattern for `regex-syntax` that matches at least the texts of `pattern`, but for back-references.
pub fn skeleton(pattern: &str) -> String {
    translate(pattern, Target::Skeleton)
}

pub fn translate(pattern: &str, target: Target) -> String {
    let mut reader = Reader { rest: pattern };
    let mut out = String::new();
    // For each open group: where it starts in `out`, if it is to be dropped.
    let mut groups = Vec::new();
    while let Some(character) = reader.next() {
        let piece = match character {
            '[' => reader.class(),
            '.' => Piece::Set(r"[^\n\r\x{2028}\x{2029}]".to_owned()),
            '\\' => reader.escape_outside_a_class(target),
            '(' => {
                let looks_around = ["?=", "?!", "?<=", "?<!"].iter().any(|start| reader.rest.starts_with(start));
                groups.push((looks_around && target == Target::Skeleton).then_some(out.len()));
                Piece::Syntax("(".to_owned())
            }
            ')' if let Some(start) = groups.pop().flatten() => {
                out.truncate(start);
                Piece::Syntax("(?:)".to_owned())
            }
            '{' => {
                reader.counts().map_or(Piece::Character('{'.into()), |counts| Piece::Syntax(format!("{{{counts}}}")))
            }
            '}' | ']' => Piece::Character(character.into()),
            other => Piece::Syntax(other.into()),
        };
        out += &match piece {
            Piece::Set(set) if target == Target::Backtracking => format!("(?:(?=[{ANYTHING}]){set})"),
            Piece::Set(text) | Piece::Syntax(text) => text,
            Piece::Character(code) if SURROGATES.contains(&code) => format!("[^{ANYTHING}]"),
            Piece::Character(code) => format!(r"\x{{{code:X}}}"),
        };
    }
    out
}

enum Piece {
    Character(u32),
    /// It means the same inside a class as outside.
    Set(String),
    Syntax(String),
}

struct Reader<'p> {
    rest: &'p str,
}

impl<'p> Reader<'p> {
    fn next(&mut self) -> Option<char> {
        let character = self.rest.chars().next()?;
        self.rest = &self.rest[character.len_utf8()..];
        Some(character)
    }

    fn take(&mut self, start: &str) -> bool {
        self.rest.strip_prefix(start).map(|rest| self.rest = rest).is_some()
    }

    /// The text up to `end`, if it is short and `is_fit`.
    fn take_until(&mut self, end: &str, is_fit: impl Fn(&str) -> bool) -> Option<&'p str> {
        let near = &self.rest[..self.rest.floor_char_boundary(80)];
        let text = Some(&near[..near.find(end)?]).filter(|text| is_fit(text))?;
        self.rest = &self.rest[text.len() + end.len()..];
        Some(text)
    }

    fn hex(&mut self, digits: usize) -> Option<u32> {
        let text = self.rest.get(..digits).filter(|text| text.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
        self.rest = &self.rest[digits..];
        u32::from_str_radix(text, 16).ok()
    }

    /// After a `{`. It is a plain character unless counts follow.
    fn counts(&mut self) -> Option<&'p str> {
        let is_number = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        self.take_until("}", |text| {
            let (least, most) = text.split_once(',').unwrap_or((text, ""));
            !least.is_empty() && is_number(least) && is_number(most)
        })
    }

    fn escape_outside_a_class(&mut self, target: Target) -> Piece {
        let syntax = |text: String| Piece::Syntax(if target == Target::Skeleton { "(?:)".to_owned() } else { text });
        let (after, before) = (format!("(?<={WORD})"), format!("(?<!{WORD})"));
        if self.take("b") {
            syntax(format!("(?:{after}(?!{WORD})|{before}(?={WORD}))"))
        } else if self.take("B") {
            syntax(format!("(?:{after}(?={WORD})|{before}(?!{WORD}))"))
        } else if self.take("k<") {
            syntax(format!(r"\k<{}>", self.take_until(">", |_| true).unwrap_or_default()))
        } else if self.rest.starts_with(|first| matches!(first, '1'..='9')) {
            syntax(format!(r"\{}", self.next().unwrap_or_default()))
        } else if self.take("A") {
            Piece::Syntax(r"\A".to_owned())
        } else if self.take("Z") || self.take("z") {
            Piece::Syntax(r"\z".to_owned())
        } else {
            self.escape()
        }
    }

    /// After a backslash.
    fn escape(&mut self) -> Piece {
        let Some(letter) = self.next() else { return Piece::Syntax(r"\".to_owned()) };
        let set = |members: &str| Piece::Set(format!("[{}{members}]", if letter.is_uppercase() { "^" } else { "" }));
        Piece::Character(match letter {
            'd' | 'D' => return set("0-9"),
            'w' | 'W' => return set(WORD),
            's' | 'S' => return set(SPACES),
            'p' | 'P' => {
                let name = if self.take("{") {
                    self.take_until("}", |_| true).map(str::to_owned)
                } else {
                    self.next().map(String::from)
                };
                return Piece::Set(format!(r"\{letter}{{{}}}", name.unwrap_or_default()));
            }
            '0' => 0,
            'b' => 8,
            't' => 9,
            'n' => 10,
            'v' => 11,
            'f' => 12,
            'r' => 13,
            'c' if self.rest.starts_with(|next: char| next.is_ascii_alphabetic()) => {
                self.next().map_or(0, u32::from) % 32
            }
            'x' | 'u' if self.take("{") => self
                .take_until("}", |_| true)
                .and_then(|digits| u32::from_str_radix(digits, 16).ok())
                .unwrap_or(u32::MAX),
            'x' => self.hex(2).unwrap_or(letter.into()),
            'u' => self.hex(4).map_or(letter.into(), |unit| self.with_low_surrogate(unit)),
            other => other.into(),
        })
    }

    fn with_low_surrogate(&mut self, unit: u32) -> u32 {
        let mut ahead = Reader { rest: self.rest };
        let low = ahead.take(r"\u").then(|| ahead.hex(4)).flatten();
        match (unit, low) {
            (0xD800..0xDC00, Some(low @ 0xDC00..0xE000)) => {
                self.rest = ahead.rest;
                0x10000 + ((unit - 0xD800) << 10) + (low - 0xDC00)
            }
            _ => unit,
        }
    }

    /// After a `[`.
    fn class(&mut self) -> Piece {
        let is_negated = self.take("^");
        let mut members = String::new();
        while !self.take("]") {
            let Some(member) = self.member() else { return Piece::Syntax("[".to_owned()) };
            let mut ahead = Reader { rest: self.rest };
            let last = (ahead.take("-") && !ahead.rest.starts_with(']')).then(|| ahead.member()).flatten();
            members += &match (member, last) {
                (Piece::Character(first), Some(Piece::Character(last))) => {
                    self.rest = ahead.rest;
                    range(first, last)
                }
                (Piece::Character(only), _) => range(only, only),
                (Piece::Set(text) | Piece::Syntax(text), _) => text,
            };
        }
        let (is_negated, members) = if members.is_empty() { (!is_negated, ANYTHING) } else { (is_negated, &*members) };
        Piece::Set(format!("[{}{members}]", if is_negated { "^" } else { "" }))
    }

    fn member(&mut self) -> Option<Piece> {
        let mut ahead = Reader { rest: self.rest };
        let is_name = |name: &str| regex_syntax::ast::ClassAsciiKind::from_name(name).is_some();
        if let Some(name) = ahead.take("[:").then(|| ahead.take_until(":]", is_name)).flatten() {
            self.rest = ahead.rest;
            return Some(Piece::Set(format!("[:{name}:]")));
        }
        Some(match self.next()? {
            '\\' => self.escape(),
            other => Piece::Character(other.into()),
        })
    }
}

/// No text holds a surrogate, so a range ends before them or starts after them.
fn range(first: u32, last: u32) -> String {
    match (SURROGATES.contains(&first), SURROGATES.contains(&last)) {
        (true, true) => String::new(),
        (true, false) => range(SURROGATES.end() + 1, last),
        (false, true) => range(first, SURROGATES.start() - 1),
        (false, false) => format!(r"\x{{{first:X}}}-\x{{{last:X}}}"),
    }
}
