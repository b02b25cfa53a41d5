//! Tells an error that a tool's author wrote from one that the runtime did.

use std::sync::LazyLock;

use campaign_evidence::LintName;
use regex::Regex;
use serde_json::Value;

use super::quoting::Fault;

/// Only the start and the end of a longer text are searched.
const SEARCHED_BYTES: usize = 16 << 10;
/// A tool with such an argument runs the caller's code, so a stack trace is the caller's.
const CODE_ARGUMENTS: [&str; 3] = ["code", "script", "command"];

/// One frame of a stack trace: Python, Node, the JVM, .NET, Go and Rust.
const FRAMES: [&str; 7] = [
    r#"File \\?"[^"<\\][^"]*", line [0-9]+"#,
    r"(?m)^Traceback \(most recent call last\):",
    r"(?m)(?:^|\\n)[ \t]+at (?:[^\n]* \()?(?:/|file:|node:|[A-Z]:\\)[^\n]*:[0-9]+:[0-9]+",
    r"\bat [A-Za-z_$][A-Za-z0-9_.$/<>]+\([A-Za-z0-9_]+\.(?:java|kt|scala):[0-9]+\)",
    r"\bat [^\n]+ in [^\n]+\.cs:line [0-9]+",
    r"goroutine [0-9]+ \[running\]",
    r"stack backtrace:",
];

/// What these match is the name of the bug, so they leave out the parts that differ from call to call.
const RUNTIME_WORDS: [&str; 6] = [
    // Python
    "object has no attribute|object is not (?:subscriptable|iterable|callable)|has no len\\(\\)|index out of range\
     |unsupported operand type|not supported between instances|can only concatenate|indices must be integers\
     |invalid literal for int|could not convert string to float|argument must be a string|' is not iterable\
     |expected str instance|expected string or bytes-like object|arg is an empty sequence|iterable argument is empty\
     |values to unpack|cannot unpack non-iterable|pop from (?:an )?empty|math domain error|math range error\
     |int too large to convert|cannot fit 'int'|codec can't (?:en|de)code|maximum recursion depth|' is not defined\
     |required positional argument|unexpected keyword argument|is not JSON serializable|x not in list|substring not found\
     |empty separator|arg 3 must not be zero|slice step cannot be zero|date value out of range|Invalid isoformat string\
     |does not match format '|Expecting value: line|unhashable type|referenced before assignment|cannot access local variable\
     |changed size during iteration|requires at least one data point|Cannot choose from an empty sequence\
     |Sample larger than population|empty range (?:for|in) randrange|must be real number, not|bad operand type\
     |requires string as left operand|must be str, not|unsupported format string|cannot be interpreted as an integer\
     |(?:UNIQUE|NOT NULL) constraint failed|Error binding parameter|repeated string is too long",
    r"(?m)\b(?:division|modulo) by zero$",
    r"\b(?:Key|Attribute|Index|ZeroDivision|Name|UnboundLocal|Recursion|Overflow|Assertion|Reference)Error\b",
    // Node
    "Cannot (?:read|set) propert(?:y|ies)|Cannot destructure| is not a function| is not iterable|Invalid array length\
     |Invalid string length|Invalid count value|Invalid time value|Maximum call stack size|Reduce of empty array\
     |Cannot convert undefined or null|Unexpected end of JSON input|\" is not valid JSON|digits argument must be between\
     |URI malformed|cannot be converted to a BigInt|serialize a BigInt|Converting circular structure\
     |argument must be of type|Assignment to constant variable|before initialization",
    // Go and Rust
    "runtime error|interface conversion|assignment to entry in nil map|unwrap\\(\\)` on a|panicked at\
     |index out of bounds: the len|attempt to [a-z]+ with overflow|attempt to divide by zero|is not a char boundary",
    // The JVM and .NET
    "(?:NullPointer|IndexOutOfBounds|ClassCast|Arithmetic|NumberFormat|NoSuchElement|NullReference|IndexOutOfRange|KeyNotFound)Exception\
     |Cannot invoke \"|out of bounds for length|Object reference not set|Index was out(?:side| of range)\
     |was not present in the dictionary|Sequence contains no|An error occurred invoking",
];

fn any_of(patterns: &[&str]) -> Option<Regex> {
    // Without Unicode classes, it compiles in a fraction of the time.
    Regex::new(
        &Vec::from_iter(patterns.iter().map(|pattern| format!("(?:{pattern})"))).join("|").replace(r"\b", r"(?-u:\b)"),
    )
    .ok()
}

static FRAME: LazyLock<Option<Regex>> = LazyLock::new(|| any_of(&FRAMES));
static WORDS: LazyLock<Option<Regex>> = LazyLock::new(|| any_of(&RUNTIME_WORDS));

/// What `pattern` finds in `text`, unless that only repeats an argument.
fn own_match<'t>(pattern: &Option<Regex>, text: &'t str, arguments: &Value) -> Option<&'t str> {
    let start = &text[..text.floor_char_boundary(SEARCHED_BYTES)];
    let end = &text[text.ceil_char_boundary(text.len().saturating_sub(SEARCHED_BYTES))..];
    let found = [start, end].into_iter().find_map(|part| pattern.as_ref()?.find(part))?.as_str();
    (!texts_of(arguments).any(|sent| sent.contains(found) && text.contains(sent))).then_some(found)
}

fn texts_of(arguments: &Value) -> impl Iterator<Item = &str> {
    arguments.as_object().into_iter().flat_map(|members| members.values()).filter_map(Value::as_str)
}

fn runs_the_callers_code(arguments: &Value) -> bool {
    CODE_ARGUMENTS.iter().any(|name| arguments[name].is_string())
}

pub fn traceback(error: &str, arguments: &Value) -> Option<Fault> {
    let frame = own_match(&FRAME, error, arguments)?;
    // The frames of code that came as a text have no file.
    if runs_the_callers_code(arguments)
        || frame.starts_with("Traceback")
            && error.contains("File \"<")
            && error.matches("File \"").count() == error.matches("File \"<").count()
    {
        return None;
    }
    // Python ends with the cause, and the others begin with it.
    let lines =
        Vec::from_iter(error.lines().map(str::trim).filter(|line| !line.chars().all(|mark| "^~".contains(mark))));
    let is_python = frame.starts_with(['T', 'F']) && lines.len() > 4;
    let quoted = if is_python { [&lines[..1], &["…"], &lines[lines.len() - 3..]].concat() } else { lines };
    Some(Fault::new(LintName::Traceback, "put a stack trace into an error", &quoted.join("\n")))
}

/// For the error of a call whose arguments are valid.
pub fn unhandled(error: &str, arguments: &Value) -> Option<Fault> {
    if runs_the_callers_code(arguments) {
        return None;
    }
    let words =
        own_match(&WORDS, error, arguments).map(|words| words.trim_matches([' ', '\'', '"']).replace(": ", " "));
    let words = words.or_else(|| bare_exception(error, arguments).map(str::to_owned))?;
    Some(Fault::new(LintName::UnhandledException, format!("let an exception through ({words})"), error))
}

/// The Python SDK passes an exception on without its type, or hides it altogether.
fn bare_exception(error: &str, arguments: &Value) -> Option<&'static str> {
    let Some(after_prefix) = error.trim().strip_prefix("Error executing tool ") else {
        let name = error.trim().strip_suffix(" is not defined");
        return name
            .filter(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
            .map(|_| "is not defined");
    };
    let cause = after_prefix.split_once(':').map_or("", |(_, cause)| cause.trim());
    // A `KeyError` says nothing but the key. A sentence in quotes is the author's.
    let key = ['\'', '"']
        .into_iter()
        .find_map(|quote| cause.strip_prefix(quote)?.strip_suffix(quote).filter(|key| !key.contains(quote)));
    let is_key = key.is_some_and(|key| !key.contains(' ') || texts_of(arguments).any(|sent| sent == key));
    match cause {
        "" => Some("without a message"),
        _ if is_key || cause == "None" || cause.parse::<i128>().is_ok() => Some("KeyError"),
        _ if cause.ends_with(" is not in list") => Some("is not in list"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_runtimes_words_are_told_from_an_authors() {
        for error in [
            "Error executing tool get: 'NoneType' object has no attribute 'lower'",
            "Error executing tool get: 'a'",
            "Error executing tool get: 7",
            "Error executing tool get",
            "Error executing tool mean: float division by zero",
            "Cannot read properties of undefined (reading 'length')",
            "total is not defined",
            "panic recovered: runtime error: index out of range [0] with length 0",
            "called `Option::unwrap()` on a `None` value",
            "java.lang.NullPointerException",
            "Object reference not set to an instance of an object.",
        ] {
            assert!(unhandled(error, &json!({})).is_some(), "{error}");
        }
        for error in [
            "Error executing tool get: note 7 not found",
            "Error executing tool get: 'no such note'",
            "Error executing tool get: 'a' is not 'b'",
            "Division by zero is not allowed",
            "the unit parsec is not defined",
            "ENOENT: no such file or directory",
            "Error executing tool get: 1 validation error for getArguments",
        ] {
            assert!(unhandled(error, &json!({})).is_none(), "{error}");
        }
        assert!(unhandled("no match for KeyError", &json!({"query": "KeyError"})).is_none());
    }

    #[test]
    fn only_the_servers_own_stack_trace_counts() {
        let python = "Traceback (most recent call last):\n  File \"/srv/a.py\", line 3, in f\n    x()\nValueError: no";
        for trace in
            [python, "Error: no\n    at f (/srv/a.js:3:9)", "x\n\tat a.B.c(B.java:7)", "goroutine 1 [running]:"]
        {
            assert!(traceback(trace, &json!({})).is_some(), "{trace}");
        }
        assert!(traceback(python, &json!({"code": "x()"})).is_none());
        assert!(traceback(&python.replace("/srv/a.py", "<string>"), &json!({})).is_none());
        assert!(traceback("the meeting is\n  at 10:30:00", &json!({})).is_none());
    }
}
