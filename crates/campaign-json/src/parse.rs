//! One parser for JSON and Python literals.
//!
//! `serde_json` cannot read evidence faithfully: it rewrites objects that have one of its private keys, refuses lone
//! surrogates, and has no bound on what a message may cost in memory.

use serde_json::{Map, Number, Value};

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub depth: usize,
    /// A parsed value takes about 100 bytes, so a size limit alone would allow gigabytes.
    pub values: usize,
}

impl Limits {
    pub const MESSAGE: Limits = Limits { depth: 100, values: 2_000_000 };
    /// Arguments can be twice as deep as a message, and the receipts of flows wrap them in some fifty more levels.
    pub const STORED: Limits = Limits { depth: 280, values: 50_000_000 };
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("expected {0}")]
    Expected(&'static str),
    #[error("nested deeper than the limit of {0} levels")]
    TooDeep(usize),
    #[error("more values than the limit of {0}")]
    TooManyValues(usize),
    #[error("duplicate key {0:?}")]
    DuplicateKey(String),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{problem} at line {line}, column {column}")]
pub struct Error {
    pub problem: Problem,
    pub offset: usize,
    pub line: usize,
    pub column: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dialect {
    Json,
    JsonWithUniqueKeys,
    Python,
}

/// Parses JSON. Numbers keep their digits, and a lone surrogate becomes U+FFFD.
pub fn parse(text: &str, limits: Limits) -> Result<Value, Error> {
    Parser::new(text, limits, Dialect::Json).document()
}

/// Like [`parse`], but a key that appears twice in an object is an error.
pub fn parse_unique(text: &str, limits: Limits) -> Result<Value, Error> {
    Parser::new(text, limits, Dialect::JsonWithUniqueKeys).document()
}

/// Like [`parse_unique`], but the items of the list under the top-level `key` go to `take`, one by one. That list is left
/// empty, so that a long one is never in memory as a whole.
pub fn parse_unique_but_for(
    text: &str,
    limits: Limits,
    key: &str,
    take: &mut dyn FnMut(Value),
) -> Result<Value, Error> {
    Parser { streamed: Some((key, take)), ..Parser::new(text, limits, Dialect::JsonWithUniqueKeys) }.document()
}

/// Parses what Python's `repr` writes for plain data. Tuples and sets become lists. Nothing is evaluated.
pub fn parse_python(text: &str, limits: Limits) -> Result<Value, Error> {
    Parser::new(text, limits, Dialect::Python).document()
}

/// Parses JSON or a Python literal, as Python prints either. A number that JSON lacks becomes the text `NaN`, `Infinity`
/// or `-Infinity`, so that comparing it with a number is an error.
pub fn parse_printed(text: &str, limits: Limits) -> Result<Value, Error> {
    let parse = |dialect| Parser { takes_non_finite: true, ..Parser::new(text, limits, dialect) }.document();
    parse(Dialect::Json).or_else(|_| parse(Dialect::Python))
}

/// Parses the JSON value at the start of `text`, and says where it ends.
pub fn parse_prefix(text: &str, limits: Limits) -> Result<(Value, usize), Error> {
    let mut parser = Parser::new(text, limits, Dialect::Json);
    let value = parser.value(0).map_err(|problem| parser.error(problem))?;
    Ok((value, parser.at))
}

/// Parses JSON Lines: values separated by white space.
pub fn parse_lines(text: &str, limits: Limits) -> Result<Vec<Value>, Error> {
    let mut parser = Parser::new(text, limits, Dialect::Json);
    let mut rows = Vec::new();
    while parser.peek().is_some() {
        rows.push(parser.value(0).map_err(|problem| parser.error(problem))?);
    }
    Ok(rows)
}

pub(crate) struct Parser<'a> {
    pub text: &'a str,
    pub at: usize,
    pub dialect: Dialect,
    limits: Limits,
    values: usize,
    takes_non_finite: bool,
    streamed: Option<(&'a str, &'a mut dyn FnMut(Value))>,
}

impl<'a> Parser<'a> {
    fn new(text: &'a str, limits: Limits, dialect: Dialect) -> Self {
        Parser { text, at: 0, dialect, limits, values: 0, takes_non_finite: false, streamed: None }
    }

    fn error(&self, problem: Problem) -> Error {
        let (line, column) = crate::line_and_column(self.text, self.at);
        Error { problem, offset: self.at, line, column }
    }

    fn document(mut self) -> Result<Value, Error> {
        let value = self.value(0).map_err(|problem| self.error(problem))?;
        match self.peek() {
            None => Ok(value),
            Some(_) => Err(self.error(Problem::Expected("the end of the text"))),
        }
    }

    pub fn rest(&self) -> &'a [u8] {
        self.text.as_bytes().get(self.at..).unwrap_or_default()
    }

    /// The next byte that is not white space.
    fn peek(&mut self) -> Option<u8> {
        self.at += self.rest().iter().take_while(|byte| matches!(byte, b' ' | b'\t' | b'\r' | b'\n')).count();
        self.rest().first().copied()
    }

    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    fn value(&mut self, depth: usize) -> Result<Value, Problem> {
        self.values += 1;
        if self.values > self.limits.values {
            return Err(Problem::TooManyValues(self.limits.values));
        }
        // Alone, such a word is more likely just a word.
        if let Some(name) = (self.takes_non_finite && depth > 0).then(|| self.non_finite()).flatten() {
            return Ok(name.into());
        }
        let python = self.dialect == Dialect::Python;
        match self.peek() {
            Some(b'{' | b'[' | b'(') if depth >= self.limits.depth => Err(Problem::TooDeep(self.limits.depth)),
            Some(b'{') => self.object(depth + 1),
            Some(b'[') => self.list(b']', depth + 1),
            Some(b'(') if python => self.list(b')', depth + 1),
            Some(b'"') => self.string().map(Value::String),
            Some(b'\'') if python => self.string().map(Value::String),
            Some(b'b' | b'u') if python && matches!(self.rest().get(1), Some(b'\'' | b'"')) => {
                self.at += 1;
                self.string().map(Value::String)
            }
            Some(b'-' | b'0'..=b'9') => self.number(),
            _ => self.word(if python { ["None", "True", "False"] } else { ["null", "true", "false"] }),
        }
    }

    fn non_finite(&mut self) -> Option<&'static str> {
        const SPELLINGS: [(&str, &str); 3] = [("NaN", "nan"), ("Infinity", "inf"), ("-Infinity", "-inf")];
        self.peek();
        let mut words = SPELLINGS.into_iter().flat_map(|(name, short)| [(name, name), (name, short)]);
        let (name, written) = words.find(|(_, written)| self.rest().starts_with(written.as_bytes()))?;
        self.at += written.len();
        Some(name)
    }

    fn word(&mut self, spellings: [&str; 3]) -> Result<Value, Problem> {
        let mut words = spellings.into_iter().zip([Value::Null, Value::Bool(true), Value::Bool(false)]);
        let (word, value) =
            words.find(|(word, _)| self.rest().starts_with(word.as_bytes())).ok_or(Problem::Expected("a value"))?;
        self.at += word.len();
        Ok(value)
    }

    fn number(&mut self) -> Result<Value, Problem> {
        let in_number = |byte: &&u8| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E');
        let end = self.at + self.rest().iter().take_while(in_number).count();
        let number: Number = self.text[self.at..end].parse().map_err(|_| Problem::Expected("a number"))?;
        self.at = end;
        Ok(Value::Number(number))
    }

    /// After an element: whether another one follows before `close`.
    fn more(&mut self, close: u8) -> Result<bool, Problem> {
        if self.eat(b',') {
            return Ok(!(self.dialect == Dialect::Python && self.eat(close)));
        }
        if self.eat(close) { Ok(false) } else { Err(Problem::Expected("a comma or a closing bracket")) }
    }

    fn list(&mut self, close: u8, depth: usize) -> Result<Value, Problem> {
        self.at += 1;
        if self.eat(close) {
            return Ok(Value::Array(Vec::new()));
        }
        let first = self.value(depth)?;
        // Without a comma, Python's parentheses only group.
        if close == b')' && self.eat(close) { Ok(first) } else { self.rest_of_list(first, close, depth) }
    }

    fn rest_of_list(&mut self, first: Value, close: u8, depth: usize) -> Result<Value, Problem> {
        let mut items = vec![first];
        while self.more(close)? {
            items.push(self.value(depth)?);
        }
        Ok(Value::Array(items))
    }

    fn streamed_list(&mut self, depth: usize) -> Result<Value, Problem> {
        let mut more = !self.eat(b']');
        while more {
            let item = self.value(depth)?;
            if let Some((_, take)) = &mut self.streamed {
                take(item);
            }
            more = self.more(b']')?;
        }
        Ok(Value::Array(Vec::new()))
    }

    fn object(&mut self, depth: usize) -> Result<Value, Problem> {
        self.at += 1;
        let python = self.dialect == Dialect::Python;
        let mut members = Map::new();
        let mut more = !self.eat(b'}');
        while more {
            if !python && self.peek() != Some(b'"') {
                return Err(Problem::Expected("a key in double quotes"));
            }
            let key = self.value(depth)?;
            if !self.eat(b':') {
                let is_set = python && members.is_empty();
                return if is_set { self.rest_of_list(key, b'}', depth) } else { Err(Problem::Expected("a colon")) };
            }
            let key = match key {
                Value::String(key) => key,
                Value::Array(_) | Value::Object(_) => return Err(Problem::Expected("a simple key")),
                scalar => scalar.to_string(),
            };
            if self.dialect == Dialect::JsonWithUniqueKeys && members.contains_key(&key) {
                return Err(Problem::DuplicateKey(key));
            }
            let is_streamed = depth == 1 && self.streamed.as_ref().is_some_and(|(streamed, _)| *streamed == key);
            let member =
                if is_streamed && self.eat(b'[') { self.streamed_list(depth + 1)? } else { self.value(depth)? };
            members.insert(key, member);
            more = self.more(b'}')?;
        }
        Ok(Value::Object(members))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn any_json() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            any::<f64>().prop_map(Value::from),
            any::<String>().prop_map(Value::from),
            "[\\x00-\\x7f]{0,8}".prop_map(Value::from),
        ];
        leaf.prop_recursive(4, 32, 4, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::Array),
                prop::collection::vec((any::<String>(), inner), 0..4).prop_map(|members| members.into_iter().collect()),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn reads_back_what_serde_json_writes(value in any_json()) {
            prop_assert_eq!(parse(&format!("{value:#}"), Limits::MESSAGE), Ok(value));
        }

        #[test]
        fn accepts_what_serde_json_accepts(text in r#"[\[\]{}",:\\0-9eE.+ ntué-]{0,8}"#) {
            prop_assert_eq!(parse(&text, Limits::MESSAGE).ok(), serde_json::from_str::<Value>(&text).ok());
        }
    }

    #[test]
    fn keeps_digits_and_private_keys() {
        let text = r#"[18446744073709551617,0.9238829120510785,{"$serde_json::private::Number":"1"}]"#;
        assert_eq!(parse(text, Limits::MESSAGE).unwrap().to_string(), text);
    }

    #[test]
    fn pairs_surrogates_and_replaces_lone_ones() {
        assert_eq!(parse(r#""\ud83d\ude00 \ud800\u0041""#, Limits::MESSAGE), Ok(json!("😀 \u{fffd}A")));
    }

    #[test]
    fn reads_python_literals_and_evaluates_nothing() {
        let text = r#"{'a': [True, None, (1,), (2)], 3: "it's\n\x41\U0001f600\d", 's': {1, 2}, 'f': 1e-05,}"#;
        let expected = json!({"a": [true, null, [1], 2], "3": "it's\nA😀\\d", "s": [1, 2], "f": "1e-05".parse::<Number>().unwrap()});
        assert_eq!(parse_python(text, Limits::MESSAGE), Ok(expected));
        assert!(parse_python("{'a': __import__('os')}", Limits::MESSAGE).is_err());
    }

    #[test]
    fn names_the_limit_that_is_passed() {
        let nested = |levels: usize| parse(&("[".repeat(levels) + &"]".repeat(levels)), Limits::MESSAGE);
        assert!(nested(100).is_ok());
        assert_eq!(nested(101).unwrap_err().problem, Problem::TooDeep(100));
        assert_eq!(parse("[1,2,3]", Limits { depth: 9, values: 3 }).unwrap_err().problem, Problem::TooManyValues(3));
    }
}
