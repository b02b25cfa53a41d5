//! The built-in rules: where a credential of each kind starts, and what tells it from a look-alike.

use std::ops::Range;
use std::sync::OnceLock;

use regex::bytes::Regex;

use crate::look_alikes::reads_as_something_else;
use crate::words::{is_label, is_placeholder, is_wordy, looks_generated};

/// No rule matches more than this.
pub const MAX_MATCH: usize = 16 << 10;

pub struct Rule {
    pub name: &'static str,
    /// Literals at which `pattern` is tried. Rules without any are tried by [`punctuated`].
    pub anchors: &'static [&'static str],
    /// If it has a group, only the group is secret.
    pattern: &'static str,
    /// Whether the anchor is common enough inside words that it must start one.
    starts_word: bool,
    accept: fn(&[u8]) -> bool,
}

const fn token(name: &'static str, anchors: &'static [&'static str], pattern: &'static str) -> Rule {
    Rule { name, anchors, pattern, starts_word: false, accept: |_| true }
}

const fn word(name: &'static str, anchors: &'static [&'static str], pattern: &'static str) -> Rule {
    Rule { starts_word: true, ..token(name, anchors, pattern) }
}

const fn generated(rule: Rule) -> Rule {
    Rule { accept: looks_generated, ..rule }
}

const DISCORD_TOKEN: usize = 0;
const TELEGRAM_TOKEN: usize = 1;

/// Where two rules share an anchor, the first that matches names the finding.
pub const RULES: [Rule; 24] = [
    generated(word("discord-token", &[], r"[MNO][\w-]{23,27}\.[\w-]{6}\.[\w-]{27,}")),
    generated(token("telegram-token", &[], r"(\d{8,12}:[\w-]{34,36})(?:[^\w-]|$)")),
    generated(word("anthropic-key", &["sk-"], r"sk-ant-[\w-]{20,}")),
    generated(word("openrouter-key", &["sk-"], r"sk-or-[\w-]{20,}")),
    generated(word("openai-key", &["sk-"], r"sk-[\w-]{16,}")),
    token("github-token", &["ghp_", "gho_", "ghu_", "ghs_", "ghr_"], r"gh._[[:alnum:]]{30,}"),
    generated(token("github-token", &["github_pat_"], r"github_pat_\w{22,}")),
    token("gitlab-token", &["glpat-", "glptt-", "glrt-", "gldt-"], r"gl[a-z]+-[\w-]{20,}(?:\.\w{2}\.\w{7,})?"),
    word("aws-access-key", &["AKIA", "ASIA"], r"(A.IA[A-Z0-9]{16})(?:[^[:alnum:]]|$)"),
    token(
        "aws-secret-key",
        &["ecret_access_key", "ECRET_ACCESS_KEY", "ecretAccessKey"],
        r#"\w+[\\"' ]*[:=][\\"' ]*([[:alnum:]/+]{40,})"#,
    ),
    word("google-key", &["AIza", "ya29.", "GOCSPX-"], r"AIza[\w-]{35,}|ya29\.[\w.-]{30,}|GOCSPX-[\w-]{24,}"),
    token("slack-token", &["xox", "xapp-"], r"(?:xox[abeoprs]|xapp)-\d[\w-]{9,}"),
    token("slack-webhook", &["hooks.slack.com/"], r"hooks\.slack\.com/[a-z]+/(\w+/[\w/]{16,})"),
    token("discord-webhook", &["/api/webhooks/"], r"/api/webhooks/(\d{15,}/[\w-]{30,})"),
    word(
        "stripe-key",
        &["sk_live_", "rk_live_", "sk_test_", "rk_test_", "whsec_"],
        r"(?:.k_...._|whsec_)[[:alnum:]]{16,}",
    ),
    word("sendgrid-key", &["SG."], r"SG\.[\w-]{16,}\.[\w-]{30,}"),
    word("huggingface-token", &["hf_"], r"hf_[[:alnum:]]{30,}"),
    word("npm-token", &["npm_"], r"npm_[[:alnum:]]{36,}"),
    generated(word("pypi-token", &["pypi-"], r"pypi-[\w-]{50,}")),
    word("jwt", &["eyJ"], r"eyJ[\w-]{8,}\.ey[\w-]{6,}\.[\w-]*"),
    // A block that is cut short is still secret, as far as it goes.
    Rule {
        accept: has_key_material,
        ..token(
            "private-key",
            &["-----BEGIN"],
            r#"-----BEGIN[A-Z0-9 ]* PRIVATE KEY[A-Z ]*-----(?:(?s:.*?)-----END[A-Z0-9 ]*-----|(?:(?:\s|\\+[nr])*[[:alnum:]+/=]{16,})+)"#,
        )
    },
    Rule {
        accept: is_header_secret,
        ..token(
            "authorization",
            &["uthorization", "UTHORIZATION"],
            r#"(?i)uthorization[\\"' ]*[:=][\\"' \t]*(?:[a-z-]{3,12} +)?([\w.~+/=-]{8,})"#,
        )
    },
    generated(word("authorization", &["Bearer "], r"Bearer +([\w.~+/=-]{20,})")),
    token("url-password", &["://"], r#"://[^\s/:"'\\<>\[?#]*:([^\s/"'\\<>]+)@[\w\[]"#),
];

/// The regular expression of each rule, without its tests for look-alikes.
pub fn built_in_patterns() -> impl Iterator<Item = &'static str> {
    RULES.iter().map(|rule| rule.pattern)
}

/// The secret that rule number `index` finds at `start`.
pub fn match_at(index: usize, text: &[u8], start: usize) -> Option<Range<usize>> {
    static COMPILED: [OnceLock<Option<Regex>>; RULES.len()] = [const { OnceLock::new() }; RULES.len()];
    let rule = &RULES[index];
    if rule.starts_word && !starts_word(&text[..start]) {
        return None;
    }
    let regex = COMPILED[index].get_or_init(|| Regex::new(&format!("(?-u)^(?:{})", rule.pattern)).ok()).as_ref()?;
    let window = &text[start..text.len().min(start + MAX_MATCH)];
    let mut found = regex.find(window)?;
    if regex.captures_len() > 1 {
        found = regex.captures(window)?.get(1)?;
    }
    let secret = found.as_bytes();
    // Key material is long enough to hold any word by chance.
    let harmless = rule.name != "private-key" && (is_placeholder(secret) || is_inside_base64(&text[..start], secret));
    let range = start + found.start()..start + found.end();
    ((rule.accept)(secret) && !harmless && !is_explained_by_its_place(rule.name, text, start, &range)).then_some(range)
}

/// Whether the text around a match shows it to be something else. The match began at `start`.
fn is_explained_by_its_place(rule: &str, text: &[u8], start: usize, secret: &Range<usize>) -> bool {
    let lead = &text[start..secret.start];
    let value = &text[secret.clone()];
    let after = &text[secret.end..];
    match rule {
        // An AWS account number and a resource's name.
        "telegram-token" => text[..start]
            .rsplit(|byte| !is_token_byte(byte) && *byte != b':')
            .next()
            .is_some_and(|word| word.starts_with(b"arn:")),
        // An image's tag and digest.
        "url-password" if after.starts_with(b"@sha256:") || after.starts_with(b"@sha512:") => true,
        "url-password" => reads_as_something_else(value),
        // Without a scheme such as `Bearer`, the word may be a variable in source code, or mean something else.
        "authorization" if !has_scheme(lead) => {
            after.starts_with(b"(") || is_wordy(value) || is_label(value) || reads_as_something_else(value)
        }
        _ => false,
    }
}

/// Whether a word stands between `authorization:` and the value.
fn has_scheme(lead: &[u8]) -> bool {
    lead.trim_ascii_end().last().is_some_and(u8::is_ascii_alphabetic)
}

/// The rule and start to try around a `.` or `:`, for the tokens that have no fixed prefix.
pub fn punctuated(text: &[u8], at: usize) -> Option<(usize, usize)> {
    let run =
        |limit, class: fn(&u8) -> bool| text[..at].iter().rev().take(limit).take_while(|byte| class(byte)).count();
    if text[at] == b':' {
        let digits = run(12, u8::is_ascii_digit);
        return (digits >= 8).then_some((TELEGRAM_TOKEN, at - digits));
    }
    if text.get(at + 7) != Some(&b'.') {
        return None;
    }
    let length =
        (24..=run(28, is_token_byte)).find(|length| starts_word(&text[..at - length]) && text[at - length] != b'-')?;
    Some((DISCORD_TOKEN, at - length))
}

pub fn is_token_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-')
}

/// Whether a word can start after `before`. The letter that ends an escape does not continue one.
fn starts_word(before: &[u8]) -> bool {
    match before {
        [.., b'\\', b'n' | b'r' | b't' | b'b' | b'f' | b'a' | b'v'] => true,
        [rest @ .., last] if last.is_ascii_alphanumeric() => is_inside_terminal_escape(rest, *last),
        _ => true,
    }
}

/// Whether `last` ends a terminal escape that began in `before`, such as `ESC [ 1 m`, `ESC ( B` or `ESC 7`.
fn is_inside_terminal_escape(before: &[u8], last: u8) -> bool {
    const SPELLINGS: [&[u8]; 7] = [b"\x1b", b"\\u001b", b"\\x1b", b"\\033", b"\\e", b"^[", "␛".as_bytes()];
    let ends_with_escape = |text: &[u8]| {
        SPELLINGS.iter().any(|escape| {
            text.len().checked_sub(escape.len()).is_some_and(|at| text[at..].eq_ignore_ascii_case(escape))
        })
    };
    let without = |bytes: Range<u8>| {
        &before[..before.len() - before.iter().rev().take(64).take_while(|byte| bytes.contains(byte)).count()]
    };
    match without(0x20..0x40) {
        // A log may have dropped the escape character of a colour.
        [start @ .., b'['] if last == b'm' || ends_with_escape(start) => true,
        [.., 0x9b] => true,
        _ => ends_with_escape(without(0x20..0x30)),
    }
}

fn is_inside_base64(before: &[u8], secret: &[u8]) -> bool {
    let base64 = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/');
    secret.iter().all(base64)
        && secret.starts_with(b"A")
        && before.iter().rev().take(48).take_while(|b| base64(b)).count() == 48
}

fn has_key_material(block: &[u8]) -> bool {
    block
        .split(|byte| !byte.is_ascii_alphanumeric() && !b"+/=".contains(byte))
        .any(|run| run.len() >= 32 && !run.iter().all(|byte| *byte == run[0]))
}

fn is_header_secret(value: &[u8]) -> bool {
    let inner_capitals =
        value.windows(2).filter(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase()).count();
    value.iter().any(u8::is_ascii_digit)
        || value.ends_with(b"=")
        || inner_capitals >= 3 && !value.contains(&b'.')
        || looks_generated(value)
}
