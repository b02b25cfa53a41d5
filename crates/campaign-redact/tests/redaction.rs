#![allow(clippy::unwrap_used)]

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use campaign_redact::{Finder, Pieces, Redactor, Secrets};
use proptest::prelude::*;
use serde_json::{Value, json};

const ALNUM: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
const UPPER: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";

fn draw(seed: u64, alphabet: &str, length: usize) -> String {
    let mut state = seed.wrapping_add(length as u64);
    let mut next = || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        alphabet.as_bytes()[(state >> 33) as usize % alphabet.len()] as char
    };
    (0..length).map(|_| next()).collect()
}

/// For each rule: its name, a text that it must match, and the part of it that must go.
fn samples(seed: u64) -> Vec<(&'static str, String, String)> {
    let sample = |rule, before: &str, alphabet, length, after: &str| {
        let secret = draw(seed, alphabet, length);
        (rule, format!("{before}{secret}{after}"), secret)
    };
    let part = |length| draw(seed ^ 1, ALNUM, length);
    let pem = |edge: &str| format!("-----{edge} RSA PRIVATE KEY-----");
    vec![
        sample("openai-key", "sk-", ALNUM, 48, ""),
        sample("openai-key", "sk-proj-", ALNUM, 120, ""),
        sample("anthropic-key", "sk-ant-api03-", ALNUM, 93, "AA"),
        sample("openrouter-key", "sk-or-v1-", "0123456789abcdef", 64, ""),
        sample("github-token", "ghp_", ALNUM, 36, ""),
        sample("github-token", &format!("github_pat_{}_", part(22)), ALNUM, 59, ""),
        sample("gitlab-token", "glpat-", ALNUM, 20, ""),
        sample("aws-access-key", "AKIA", UPPER, 16, ""),
        sample("aws-secret-key", "aws_secret_access_key = ", ALNUM, 40, ""),
        sample("google-key", "AIza", ALNUM, 35, ""),
        sample("slack-token", "xoxb-1234567890-1234567890-", ALNUM, 24, ""),
        sample("slack-webhook", "https://hooks.slack.com/services/T0A1B2C3D/B0A1B2C3D/", ALNUM, 24, ""),
        sample("discord-webhook", "https://discord.com/api/webhooks/123456789012345678/", ALNUM, 68, ""),
        sample("discord-token", &format!("M{}.{}.", part(25), part(6)), ALNUM, 38, ""),
        sample("telegram-token", "/bot1234567890:AA", ALNUM, 33, "/getMe"),
        sample("stripe-key", "sk_live_", ALNUM, 24, ""),
        sample("sendgrid-key", &format!("SG.{}.", part(22)), ALNUM, 43, ""),
        sample("huggingface-token", "hf_", ALNUM, 34, ""),
        sample("npm-token", "npm_", ALNUM, 36, ""),
        sample("pypi-token", "pypi-AgEI", ALNUM, 90, ""),
        sample("jwt", &format!("eyJ{}.eyJ{}.", part(20), part(30)), ALNUM, 43, ""),
        sample("private-key", &format!("{}\n{}\n", pem("BEGIN"), part(64)), ALNUM, 40, &format!("\n{}", pem("END"))),
        sample("private-key", &format!("{}\n", pem("BEGIN")), ALNUM, 64, ""),
        sample("authorization", "Authorization: Basic ", ALNUM, 30, "=="),
        sample("url-password", "postgres://admin:", ALNUM, 12, "@db.internal/x"),
    ]
}

fn redact(redactor: &Redactor, text: &str) -> String {
    redactor.at("test").text(text).into_owned()
}

fn unicode_escaped(text: &str) -> String {
    text.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect()
}

fn declared(value: &str) -> Redactor {
    Redactor::new(Secrets { declared: vec![value.to_owned()], ..Secrets::default() })
}

#[test]
fn every_rule_finds_its_kind_however_it_is_wrapped() {
    for (rule, text, secret) in (0..20).flat_map(samples) {
        let nested = json!({"text": json!({"log": format!("line\n{text}")}).to_string()}).to_string();
        let escaped = format!("[\"{}\"]", unicode_escaped(&text));
        for wrapped in
            [format!("密钥{text}。"), format!("\x1b[31m{text}\x1b[0m"), nested, json!({&text: 1}).to_string(), escaped]
        {
            let clean = redact(&Redactor::new(Secrets::default()), &wrapped);
            assert!(clean.contains(&format!("[REDACTED:{rule}:1]")), "{rule}: {clean}");
            assert!(!clean.contains(&secret) && !clean.contains(&unicode_escaped(&secret)), "{rule}: {clean}");
        }
    }
}

#[test]
fn look_alikes_are_left_alone() {
    let image = STANDARD.encode(draw(7, ALNUM, 300_000));
    let finder = Finder::new(Secrets::default());
    for text in [
        "sk-learn-compatible-api",
        "task-0123456789abcdef0123456789abcdef",
        "sk-your-api-key-goes-here-0123456789abcdef",
        "sk-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx",
        "Authorization: Bearer ${TOKEN}",
        "Authorization: Bearer YOUR_API_KEY",
        "authorization: required",
        "{Authorization:options.theUsersApiKey}",
        "https://user:password@host/ https://host:8080?mail=a@b.c https://u:${PASS}@host",
        "550e8400-e29b-41d4-a716-446655440000",
        "86b815da715192ef997d8a8d0c6adcaa8b1fdf9aa349889a4fc46462e4c02cb1",
        "1785663419:86b815da715192ef997d8a8d0c6adcaa8b1fdf9aa349889a4fc46462e4c02cb1",
        &format!("AKIA{}", "IOSFODNN7EXAMPLE"),
        &format!("{image}+AKIA{}/{image}", draw(1, UPPER, 16)),
    ] {
        assert_eq!(finder.find(text.as_bytes()), vec![], "{}", &text[..text.len().min(80)]);
    }
}

#[test]
fn a_known_value_is_found_in_base64_and_in_urls() {
    let value = "p@ss \"wörd\"/+?~>42";
    let redactor = declared(value);
    let percent: String = value.bytes().map(|byte| format!("%{byte:02x}")).collect();
    let mut forms = vec![
        percent,
        "p%40ss+%22w%C3%B6rd%22%2F%2B%3F~%3E42".to_owned(),
        json!([json!([value]).to_string()]).to_string(),
    ];
    for prefix in ["", "a", "ab"] {
        forms.extend([STANDARD, URL_SAFE].map(|engine| engine.encode(format!("{prefix}{value}!"))));
    }
    for form in forms {
        assert!(redact(&redactor, &form).contains("[REDACTED:declared:"), "{form}");
    }
    assert_eq!(redactor.ledger().findings, vec![]);
}

#[test]
fn a_declared_token_is_no_finding_and_a_secret_number_leaves_json_valid() {
    let token = format!("ghp_{}", draw(1, ALNUM, 36));
    let redactor = declared(&token);
    assert_eq!(
        redact(&redactor, &format!("Authorization: token {token}")),
        "Authorization: token [REDACTED:declared:1]"
    );
    assert_eq!(redactor.ledger().findings, vec![]);
    assert_eq!(redact(&declared("12345678"), r#"{"chat": 12345678}"#), r#"{"chat": "[REDACTED:declared:1]"}"#);
}

#[test]
fn a_key_marks_its_value() {
    let headers = json!({"Authorization": format!("Basic {}=", draw(1, ALNUM, 15))});
    let clean = Redactor::new(Secrets::default()).at("test").record(headers).into_inner();
    assert_eq!(clean, json!({"Authorization": "Basic [REDACTED:authorization:1]"}));
}

#[test]
fn a_long_line_of_tokens_is_never_cut_inside_one() {
    let redactor = Redactor::new(Secrets::default());
    let line = format!("ghp_{} ", draw(1, ALNUM, 36)).repeat(30_000);
    let (mut pieces, mut clean) = (Pieces::default(), Vec::new());
    for read in line.as_bytes().chunks(400_001) {
        clean.extend_from_slice(&redactor.quiet().bytes(pieces.push(read, redactor.finder())));
    }
    assert!(!clean.is_empty());
    clean.extend_from_slice(&redactor.quiet().bytes(&pieces.finish()));
    assert!(clean == "[REDACTED:github-token:1] ".repeat(30_000).as_bytes());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(4), ..Default::default() })]

    #[test]
    fn redaction_keeps_json_valid_and_is_the_same_when_repeated(
        seed: u64, pick: prop::sample::Index, before in "\\PC{0,12}", after in "\\PC{0,12}", value in "[ -~]{10,20}",
    ) {
        let (_, text, secret) = pick.get(&samples(seed)).clone();
        let document = json!({"a": format!("{before} {text} {after}"), "b": [json!({"c": value}).to_string()]});
        let redactor = declared(&value);
        let once = redact(&redactor, &document.to_string());
        prop_assert!(!once.contains(&secret));
        prop_assert_eq!(&redact(&redactor, &once), &once);
        let parsed: Value = serde_json::from_str(&once).unwrap();
        prop_assert!(parsed["b"][0].as_str().unwrap().starts_with("{\"c\":\"[REDACTED:declared:"), "{}", parsed);
        prop_assert_eq!(parsed, redactor.quiet().record(document).into_inner());
    }

    #[test]
    fn a_stream_is_redacted_like_the_whole(seed: u64, read_size in 1usize..200) {
        let value = format!("first {seed}\nsecond line");
        let lines: Vec<String> = samples(seed).into_iter().map(|(_, text, _)| text).skip(seed as usize % 24).take(4).collect();
        let text = format!("{}.\n{value}\nend", lines.join(" .\n"));
        let redactor = declared(&value);
        let whole = redact(&redactor, &text);
        let (mut pieces, mut clean) = (Pieces::default(), Vec::new());
        for read in text.as_bytes().chunks(read_size) {
            clean.extend_from_slice(&redactor.quiet().bytes(pieces.push(read, redactor.finder())));
        }
        clean.extend_from_slice(&redactor.quiet().bytes(&pieces.finish()));
        prop_assert_eq!(String::from_utf8(clean).unwrap(), whole);
    }
}
