//! Runs that must not pass, and the rules of protocol format 2.

use crate::support::*;

const TOOLS: &str = r#"[{"name": "echo", "inputSchema": {"properties": {"v": {"type": "integer"}}}}, {"name": "sh", "inputSchema": {}},
    {"name": "reply", "inputSchema": {}}, {"name": "typed", "inputSchema": {}, "outputSchema": {"type": "object"}}]"#;

/// Makes the rest of a protocol in which a case's fault is meant.
type Excuse<'a> = &'a dyn Fn(&Value) -> Value;

fn in_format(format: u8, rest: &Value) -> Value {
    protocol(&["--tools", TOOLS], merged(json!({"format_version": format}), rest))
}

fn replying(result: Value) -> Value {
    json!({"name": "a", "tool": "reply", "arguments": {"result": result}})
}

fn saying(text: &str) -> Value {
    replying(json!({"content": [{"type": "text", "text": text}]}))
}

#[test]
fn what_format_1_warns_of_fails_in_format_2_unless_it_is_meant() {
    let meant = |case: &Value| json!({"cases": [merged(case.clone(), &json!({"invalid": true}))]});
    let lenient = |case: &Value| json!({"server": {"lenient": true}, "cases": [case]});
    let crash = json!({"name": "a", "exec": ["sh", "-c", "kill -ABRT $0; while kill -0 $0; do sleep 0.01; done", "${{ cases.s.payload.pid }}"]});
    let setup = json!({"setup": [{"name": "s", "tool": "state", "invalid": true}]});
    let in_format = |format, rest: &Value| merged(in_format(format, rest), &setup);
    let situations: [(Value, &str, Excuse<'_>); 5] = [
        (json!({"name": "a", "tool": "ecko"}), "case:a", &meant),
        (json!({"name": "a", "tool": "echo", "arguments": {"v": "one"}}), "case:a", &meant),
        (json!({"name": "a", "tool": "typed"}), "run:replies", &lenient),
        (replying(json!({"content": [{"type": "txt"}]})), "run:replies", &lenient),
        (crash, "run:complete", &lenient),
    ];
    for (case, gate, excused) in situations {
        let sandbox = Sandbox::new();
        let rest = json!({"cases": [case]});
        assert_ne!(sandbox.run(&in_format(1, &rest), &[]).passed().summary["warnings"], json!([]), "{case}");
        sandbox.run(&in_format(2, &rest), &[]).has("failed", &[gate]);
        sandbox.run(&in_format(2, &excused(&case)), &[]).passed();
    }
}

#[test]
fn expressions_follow_the_protocols_format() {
    let resource = json!({"content": [{"type": "resource", "resource": {"uri": "a:b", "text": "inside"}}]});
    let differing = [
        (saying("3"), "payload / 4 == 0.75 && payload * 2.0 == 6.0"),
        (saying("\u{663}"), r"!text.matches('^\\d$')"),
        (replying(resource), "text == 'inside'"),
    ];
    for (case, expect) in differing {
        let rest = json!({"cases": [merged(case, &json!({"expect": expect}))]});
        Sandbox::new().run(&in_format(1, &rest), &[]).has("failed", &["case:a"]);
        Sandbox::new().run(&in_format(2, &rest), &[]).passed();
    }
    let on_an_error = |expect: &str| json!({"cases": [merged(saying("Error: locked"), &json!({"expect": expect}))]});
    Sandbox::new().run(&in_format(2, &on_an_error("payload.?error.orValue('') == ''")), &[]).has("failed", &["case:a"]);
    let recipe = on_an_error("type(payload) == map && payload.?error.orValue('') == ''");
    Sandbox::new().run(&in_format(1, &recipe), &[]).has("failed", &["case:a"]);
}

/// A summary that holds every receipt whole makes the evaluator keep everything.
#[test]
fn keeping_only_what_is_read_changes_no_value() {
    let ways = [
        "X",
        "X.filter(r, true)",
        "X.map(r, r)",
        "(X + [])",
        "(true ? X : [])",
        "[X][0]",
        "{'k': X}.k",
        "dyn(X)",
        "[X[0]]",
        "X.map(r, [r][0])",
    ];
    let reads = [
        "W.map(r, r.?text.orValue('none'))",
        "W.map(r, has(r.result))",
        "W.map(r, 'payload' in r)",
        "W.map(r, r['argu' + 'ments'])",
        "W.map(r, size(r))",
        "W.exists(r, r.exists(key, key == 'error'))",
        "W[0].payload",
        "W[size(W) - 1].result.content[0]",
    ];
    let sources = ["receipts", "[cases.a]", "cases.map(name, cases[name])"];
    let keep_everything = json!({"whole": "[receipts, cases]"});
    // Each run holds one way of reading, since what any expression reads is kept for all of them.
    let combinations = ways.iter().flat_map(|way| reads.iter().map(move |read| read.replace('W', way)));
    for (number, combination) in combinations.enumerate() {
        let expression = combination.replace('X', sources[number % sources.len()]);
        let value = |more: &Value| {
            let summary = merged(json!({"value": expression}), more);
            Sandbox::new()
                .run(
                    &in_format(1 + u8::from(number % 2 == 0), &json!({"cases": [saying("Error")], "summary": summary})),
                    &[],
                )
                .summary["value"]
                .clone()
        };
        let alone = value(&json!({}));
        assert!(!alone.is_null(), "{expression}");
        assert_eq!(alone, value(&keep_everything), "{expression}");
    }
}

#[test]
fn files_shows_what_exists_however_it_is_reached() {
    let gates = json!({
        "member": "'workspace/evil' in files && !('workspace/none' in files)",
        "computed": "files['workspace/' + 'evil'].exists",
        "listed": "files.exists(path, path.endsWith('evil'))",
        "absent_stays_absent": "!files['workspace/none'].exists && !files.exists(path, path.endsWith('none'))",
    });
    for format in [1, 2] {
        Sandbox::new()
            .run(&in_format(format, &json!({"cases": [script("a", "touch workspace/evil")], "gates": gates})), &[])
            .passed();
    }
}

#[test]
fn a_name_that_cannot_exist_is_an_error() {
    let mistakes = [
        ("cases.a.outcome != 'server_exti'", "server_exit"),
        ("!(cases.a.outcome in ['timeout', 'rpc_eror'])", "rpc_error"),
        ("receipts.filter(r, r.tool == 'echo').all(r, !has(r.eror))", "error"),
        ("receipts.all(r, r.outcome != 'timout')", "timeout"),
        ("cases.all(name, cases[name].?paylod.orValue(1) == 1)", "payload"),
    ];
    for (gate, meant) in mistakes {
        let sandbox = Sandbox::new();
        sandbox.write("p.json", in_format(1, &json!({"cases": [echo("a")], "gates": {"g": gate}})));
        sandbox.campaign(&["check", "p.json"]).exits(2).on_stderr(&format!("`{meant}`"));
    }
}

#[test]
fn a_teardown_alone_is_nothing_judged_and_gets_no_kind_statement() {
    let (sandbox, rest) =
        (Sandbox::new(), json!({"cases": [{"name": "a", "tool": "echo", "when": "false"}], "teardown": [echo("b")]}));
    sandbox.run(&protocol(&[], rest), &[]).has("failed", &["run:complete"]);
    let result = |run: &Run, flags: &[&str]| {
        sandbox.campaign(&[&["report", run.path(), "--format", "in-toto"], flags].concat()).json()["predicate"]["result"].clone()
    };
    let unsupported = json!({"name": "u", "tool": "echo", "requires": {"tools": ["none"]}});
    assert_eq!(result(&sandbox.run(&of_cases(json!([unsupported])), &[]), &[]), "FAILED");
    let blocked = sandbox.run(&of_cases(json!([echo("a"), unsupported])), &[]);
    assert_eq!([result(&blocked, &[]), result(&blocked, &["--strict"])], ["WARNED", "FAILED"]);
}

#[test]
fn redaction_changes_no_comparison() {
    let word = sha256(b"word");
    let url = |host: &str| format!("postgres://app:{word}@{host}");
    let sandbox = Sandbox::new()
        .with_env("A", &url("prod"))
        .with_env("B", &url("staging"))
        .with_env("C", &url("prod"))
        .with_env("PW", &word);
    sandbox.write("fixture", &word);
    let arguments = json!({"a": "${{ env.A }}", "b": "${{ env.B }}", "c": "${{ env.C }}"});
    let rest = json!({
        "secrets": {"env": ["A", "B", "C", "PW"]},
        "files": {"workspace/kept": {"from": "fixture"}, "workspace/changed": {"from": "fixture"}},
        "cases": [{"name": "a", "tool": "echo", "arguments": arguments, "expect": "payload.a != payload.b && payload.a == payload.c"}, script("b", "echo >> workspace/changed")],
        "gates": {"g": "files['workspace/kept'].unchanged && !files['workspace/changed'].unchanged"},
    });
    sandbox.run(&protocol(&[], rest), &[]).passed();
}

#[test]
fn a_variable_is_secret_by_the_words_of_its_name() {
    let value = &sha256(b"value")[..20];
    let printing = |name: &str| of_cases(json!([{"name": "a", "tool": "env", "arguments": {"name": name}}]));
    for name in ["DB_PASS", "MY_API_KEY_PROD", "SERVICE_CREDENTIALS", "PGPASSWORD", "AZURE_CONNECTION_STRING", "apiKey"]
    {
        let sandbox = Sandbox::new().with_env(name, value);
        let run = sandbox.run(&printing(name), &[]);
        run.has("failed", &["run:credentials"]).on_stderr(name);
        assert!(!run.text("transcript.jsonl").contains(value));
    }
    for name in ["MONKEY", "COMPASS_ID", "KEYBOARD", "TOKENIZER"] {
        Sandbox::new().with_env(name, value).run(&printing(name), &[]).passed();
    }
    for (name, word) in [("POSTGRES_PASSWORD", "postgres"), ("SORT_KEY", "created_at")] {
        Sandbox::new().with_env(name, word).run(&printing(name), &[]).passed().on_stderr("cannot be protected");
    }
    Sandbox::new()
        .with_env("PASSWORD", "correct horse battery staple")
        .run(&printing("PASSWORD"), &[])
        .has("failed", &["run:credentials"]);
}

#[test]
fn scan_sees_through_terminal_escapes_and_passes_look_alikes() {
    let sandbox = Sandbox::new();
    for escape in ["\x1b[01;31m\x1b[K", "\x1b(B", "\x1b]0;title\x07", "\\u001b[1m", "\\x1b[0m", "\\033[2J"] {
        sandbox.write("f", format!("KEY={escape}{}", fake_token())).campaign(&["scan", "f"]).exits(1);
    }
    let harmless = [
        &format!("uses: docker://alpine:3.19@sha256:{}", sha256(b"x")),
        "arn:aws:sqs:us-east-1:123456789012:OrderProcessingDeadLetterQueueProd",
        "const authorization = getAuthHeaderValue();",
        r#"{"prior_authorization":"PA-2024-001","authorization":"oauth2.0"}"#,
        "sk-SK-Chirp3-HD-Achernar",
        "postgresql://$user:$password@host postgres://%(user)s:%(password)s@host",
    ];
    sandbox.write("f", harmless.join("\n")).campaign(&["scan", "f"]).exits(0);
}

#[test]
fn no_output_holds_a_workflow_command_of_the_servers() {
    let sandbox = Sandbox::new().with_env("GITHUB_ACTIONS", "true");
    let case = merged(saying("##[error]x\n::stop-commands::y"), &json!({"expect": "text == ''"}));
    let run = sandbox.run(&of_cases(json!([case])), &[]);
    let mut outputs =
        vec![sandbox.campaign(&["run", "p.json", "--json"]), sandbox.campaign(&["show", run.path(), "a"])];
    outputs.extend(
        ["html", "junit", "markdown"].map(|format| sandbox.campaign(&["report", run.path(), "--format", format])),
    );
    for output in outputs {
        let said = output.stdout + &output.stderr;
        assert!(!said.contains("##[") && !said.lines().any(|line| line.trim_start().starts_with("::stop")), "{said}");
    }
}

#[test]
fn check_follows_params_and_score_says_when_the_calls_differ() {
    let sandbox = Sandbox::new();
    let with = |v: Value| {
        in_format(
            1,
            &json!({"params": {"v": {"default": v}}, "cases": [{"name": "a", "tool": "echo", "arguments": {"v": "${{ params.v }}"}}]}),
        )
    };
    sandbox.write("bad.json", with("one".into())).campaign(&["check", "--live", "bad.json"]).exits(0).on_stderr("/v");
    sandbox.campaign(&["check", "--live", "--strict", "bad.json"]).exits(1);
    let run = sandbox.run(&with(1.into()), &[]);
    sandbox.campaign(&["check", "--live", "--strict", "p.json"]).exits(0);
    sandbox.campaign(&["score", run.path(), "--protocol", "p.json"]).exits(0).never_says("warning");
    sandbox
        .write("other.json", in_format(1, &json!({"cases": [{"name": "a", "tool": "echo", "arguments": {"v": 2}}]})));
    sandbox.campaign(&["score", run.path(), "--protocol", "other.json"]).on_stderr("warning");
}
