//! No credential reaches a file or a stream.

use std::os::unix::fs::PermissionsExt;

use base64::Engine;

use crate::support::*;

#[track_caller]
fn assert_absent(run: &Run, secret: &str) {
    let part = &secret[..14];
    run.never_says(part);
    for file in files_below(&run.folder) {
        let content = std::fs::read_link(&file)
            .map_or_else(|_| std::fs::read(&file).unwrap(), |link| link.into_os_string().into_encoded_bytes());
        assert!(!format!("{file:?} {}", String::from_utf8_lossy(&content)).contains(part), "{file:?}");
    }
}

fn leaky(secrets: Value) -> Value {
    let leak = "printf %.9s \"$V\" >&2; sleep 0.1; printf %s \"$V\" | cut -c10- >&2; printf '\\377%s\\n' \"$V\"; \
        printf '\\0%s\\0' \"$V\" > workspace/binary; touch \"workspace/$V\"; ln -s \"$V\" workspace/link";
    protocol(
        &[],
        json!({
            "secrets": secrets,
            "cases": [
                {"name": "fetch", "tool": "env", "arguments": {"name": "V"}, "expect": "payload.value.startsWith('[REDACTED:')"},
                {"name": "pass_on", "tool": "echo", "arguments": "${{ {cases.fetch.payload.value: size(cases.fetch.payload.value)} }}"},
                script("leak", leak),
            ],
            "artifacts": {"copy": {"from": "${{ run.workspace }}/binary"}},
        }),
    )
}

#[test]
fn an_undeclared_token_fails_the_run_and_is_nowhere() {
    let sandbox = Sandbox::new().with_env("V", &fake_token());
    let run = sandbox.run(&leaky(json!({})), &[]);
    assert_absent(run.has("failed", &["run:credentials"]), &fake_token());
    assert_eq!(run.receipt("pass_on")["payload"], json!({"[REDACTED:github-token:1]": 40}));
    sandbox.campaign(&["scan", run.path()]).exits(0);

    let original = files_below(&sandbox.path("home/.local/state/campaign/quarantine")).remove(0);
    assert!(std::fs::read_to_string(&original).unwrap().contains(&fake_token()));
    assert_eq!(original.ancestors().nth(2).unwrap().metadata().unwrap().permissions().mode() & 0o777, 0o700);
    assert_eq!(run.on_stderr("quarantine").code, 1);
}

#[test]
fn a_declared_or_tolerated_value_is_only_redacted() {
    for (value, secrets) in [
        (fake_token(), json!({"env": ["V"]})),
        ("a \"plain\" pass phrase".to_owned(), json!({"env": ["V"]})),
        (fake_token(), json!({"on_finding": "redact"})),
        ("corp-0123456789abc".to_owned(), json!({"on_finding": "redact", "patterns": ["corp-[0-9a-z]{13}"]})),
    ] {
        let sandbox = Sandbox::new().with_env("V", &value);
        assert_absent(sandbox.run(&leaky(secrets), &[]).passed(), &value);
    }
}

#[test]
fn the_value_of_a_variable_named_like_a_credential_is_a_finding_unless_allowed() {
    let sandbox = Sandbox::new().with_env("MY_PASSWORD", "correct horse battery");
    let encoded = base64::engine::general_purpose::STANDARD.encode("user:correct horse battery");
    let cases = json!([{"name": "a", "tool": "env", "arguments": {"name": "ENCODED"}}]);
    let sandbox = sandbox.with_env("ENCODED", &encoded);
    assert_absent(sandbox.run(&of_cases(cases.clone()), &[]).has("failed", &["run:credentials"]), &encoded[8..]);
    sandbox.run(&protocol(&[], json!({"secrets": {"allow": ["^correct"]}, "cases": cases})), &[]).passed();
}

#[test]
fn a_secret_param_stays_out_of_arguments_errors_and_messages() {
    let secret = sha256(b"long").repeat(3);
    let cases = json!([{"name": "a", "tool": "echo", "arguments": {"v": "${{ params.key.field }}"}}]);
    let protocol =
        protocol(&["--name", "${{ params.key }}"], json!({"params": {"key": {"secret": true}}, "cases": cases}));
    let sandbox = Sandbox::new();
    assert_absent(sandbox.run(&protocol, &["--set", &format!("key={secret}")]).ended("a", "not_sent"), &secret);
    sandbox.campaign(&["run", "p.json", "--set", "key=abc"]).exits(2).on_stderr("under 6 characters");
    sandbox.campaign(&["run", "p.json", &format!("--{}", fake_token())]).exits(2).never_says(&fake_token());
}

#[test]
fn rows_with_a_credential_are_sent_whole_and_stored_redacted() {
    let sandbox = Sandbox::new();
    sandbox.write("rows.json", json!([fake_token()]));
    let case = json!({"name": "a", "tool": "echo", "for_each": {"from": "rows.json"}, "arguments": {"n": "${{ size(item) }}"}, "expect": "payload.n == 40 && size(item) != 40"});
    assert_absent(sandbox.run(&of_cases(json!([case])), &[]).has("failed", &["run:credentials"]), &fake_token());
}

#[test]
fn scan_names_the_place_and_the_rule_but_not_the_value() {
    let (sandbox, token) = (Sandbox::new(), fake_token());
    sandbox
        .write("tree/log", format!("{}  {token}\n", "filler\n".repeat(100_000)))
        .write(&format!("tree/{token}"), "")
        .write("clean", "sk-learn-compatible-api");
    sandbox
        .campaign(&["scan", "tree"])
        .exits(1)
        .on_stdout("tree/log:100001:3: github-token")
        .on_stdout("its name")
        .never_says(&token[..12]);
    sandbox.campaign(&["scan", "clean"]).exits(0);
    sandbox.campaign(&["scan", "absent"]).exits(2);
}
