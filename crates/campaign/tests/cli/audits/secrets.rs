//! One set of secrets for the whole run, whichever command makes it.

use base64::prelude::*;
use rustix::process::Signal;

use crate::sessions::recording;
use crate::support::*;

fn secret(salt: &str) -> String {
    format!("Zq{}", &sha256(salt.as_bytes())[..26])
}

/// A case in which the server says what it was given in the variable `ECHO`, whose name marks no secret.
fn echoes() -> Value {
    json!([{"name": "a", "tool": "env", "arguments": {"name": "ECHO"}}])
}

#[test]
fn what_a_header_or_a_url_holds_is_redacted_as_the_server_reads_it() {
    let (token, password) = (secret("token"), secret("pass") + "@/ x");
    let (escaped, login) = (secret("pass") + "%40%2F%20x", BASE64_STANDARD.encode(format!("me:{password}")));
    let url =
        |login: &str, query: &str| json!({"url": format!("http://{login}127.0.0.1:${{{{ run.port }}}}/mcp{query}")});
    for (server, given, echoed) in [
        (json!({"headers": {"X-Auth-Token": "Bearer ${{ env.V }}"}}), &token, &token),
        (json!({"headers": {"X-Api-Key": "Key ${{ env.V }}"}}), &token, &token),
        (json!({"headers": {"Authorization": "Token token=\"${{ env.V }}\", v=1"}}), &token, &token),
        (json!({"headers": {"Authorization": "Basic ${{ env.V }}"}}), &login, &password),
        (url("me:${{ env.V }}@", ""), &escaped, &password),
        (url("", "?api_key=${{ env.V }}"), &escaped, &password),
    ] {
        let mut protocol = over_http(of_cases(echoes()));
        protocol["server"] = merged(protocol["server"].take(), &server);
        Sandbox::new().with_env("V", given).with_env("ECHO", echoed).run(&protocol, &[]).never_holds(echoed).passed();
    }
}

fn command_lines(key: &str) -> Vec<[String; 2]> {
    let lines = [
        ["--api-key", "KEY"],
        ["--header", "X-Api-Key: KEY"],
        ["--note", "--header=X-Auth-Token:Bearer KEY"],
        ["--config", r#"{"db": {"password": "KEY"}}"#],
        ["--config", r#"{"args": ["--token", "KEY"]}"#],
        ["--script", "serve --port 1 --secret 'KEY'"],
        ["--env", "SERVICE_TOKEN=KEY"],
        ["--upstream", "https://example.org/?api_key=KEY"],
    ];
    lines.map(|words| words.map(|word| word.replace("KEY", key))).into()
}

#[test]
fn a_key_in_a_command_line_is_kept_out_by_run_record_and_init() {
    let key = secret("key");
    for (words, templates) in command_lines(&key).iter().zip(command_lines("${{ env.ECHO }}")) {
        let words = words.each_ref().map(String::as_str);
        let sandbox = Sandbox::new().with_env("ECHO", &key);
        sandbox
            .run(&protocol(&[&templates[0], &templates[1]], json!({"cases": echoes()})), &[])
            .never_holds(&key)
            .passed();
        sandbox.write("p.json", protocol(&words, json!({"cases": echoes()})));
        sandbox.campaign(&["check", "p.json"]).exits(2).on_stderr("a credential is typed").never_says(&key);

        let server = testserver();
        let input = recording::greeting() + &recording::call(json!(1), "env", json!({"name": "ECHO"}));
        sandbox
            .sealed_in(RUN, sandbox.fed(&[&recording::arguments(&server)[..], &words].concat(), &input))
            .never_holds(&key);
        sandbox.campaign(&[&["init", "--", &server][..], &words].concat()).exits(0).never_says(&key);
        assert!(!read_json(sandbox.path("protocol.json")).to_string().contains(&key), "{words:?}");
    }
    let exec = json!([{"name": "a", "exec": ["echo", "-H", "X-Api-Key: ${{ env.ECHO }}"]}]);
    Sandbox::new().with_env("ECHO", &key).run(&of_cases(exec), &[]).never_holds(&key).passed();
}

#[test]
fn an_option_that_only_sounds_secret_keeps_its_value() {
    let flags =
        ["--sort-key", "${{ 'created' + '_at' }}", "--session-key", "${{ run.id }}", "--key-file", "${{ run.dir }}/k"];
    let case =
        json!({"name": "a", "tool": "echo", "arguments": {"v": "${{ run.id }}"}, "expect": "payload.v == run.id"});
    Sandbox::new().run(&protocol(&flags, json!({"cases": [case]})), &[]).never_holds("REDACTED").passed();
}

fn arms_with_secrets() -> Value {
    let arms = json!({"x": {"k": "${{ env.X }}"}, "y": {"k": "${{ env.Y }}"}});
    let cases = ["X", "Y"].map(|name| json!({"name": name, "tool": "env", "arguments": {"name": name}}));
    let compare =
        json!({"same": "arms.x.measures.x == arms.y.measures.x", "other": "arms.x.measures.k != arms.y.measures.k"});
    let measures = json!({"x": "cases.X.payload.value", "k": "params.k"});
    protocol(
        &[],
        json!({"params": {"k": {"secret": true}}, "arms": arms, "rounds": 2, "cases": cases, "measures": measures, "compare": compare}),
    )
}

#[test]
fn each_round_knows_the_secrets_of_all_arms_and_markers_are_equal_as_their_values_are() {
    let sandbox = Sandbox::new().with_env("X", &secret("x")).with_env("Y", &secret("y"));
    for flags in [&["--jobs", "2"][..], &["--update"]] {
        sandbox.run(&arms_with_secrets(), flags).never_holds(&secret("x")).never_holds(&secret("y")).passed();
    }
}

#[test]
fn a_run_is_not_resumed_if_compare_would_read_markers_of_both() {
    let sandbox = Sandbox::new().with_env("X", &secret("x")).with_env("Y", &secret("y"));
    let mut protocol = arms_with_secrets();
    let stop = "test ${{ string(run.id.endsWith('.2')) }} = false || kill -TERM $(ps -o ppid= -p $PPID)";
    protocol["cases"].as_array_mut().unwrap().extend([script("stop", stop), json!({"sleep": 0.2})]);
    let first = sandbox.run(&protocol, &[]);
    sandbox.campaign(&["run", "p.json", "--resume", first.path()]).exits(2).on_stderr("is redacted, so `compare`");
}

#[test]
fn a_measure_that_makes_a_credential_is_redacted_and_still_judged() {
    let token = fake_token();
    let case = json!({"name": "a", "tool": "echo", "arguments": {"head": &token[..9], "tail": &token[9..]}});
    let rest = json!({"cases": [case], "rounds": 2, "measures": {"m": "cases.a.payload.head + cases.a.payload.tail"},
        "compare": {"g": "arms.default.measures.m.all(m, size(m) == 40)"}});
    Sandbox::new().run(&protocol(&[], rest), &[]).never_holds(&token).passed();
}

#[test]
fn no_name_is_made_from_a_secret() {
    let secret = secret("row") + ".+/x";
    let by_name = json!({"for_each": {"from": "rows.csv", "name": "key"}});
    let by_golden_file = json!({"for_each": {"from": "rows.csv"}, "golden": "${{ item.key }}.json"});
    let set = format!("k={secret}");
    for keys in [by_name, by_golden_file] {
        for declared in
            [json!({"secrets": {"env": ["V"]}, "params": {"k": {}}}), json!({"params": {"k": {"secret": true}}})]
        {
            let sandbox = Sandbox::new().with_env("V", &secret);
            let rest = merged(json!({"cases": [merged(echo("a"), &keys)]}), &declared);
            sandbox.write("rows.csv", format!("key\nplain\n{secret}\n")).write("p.json", protocol(&[], rest));
            sandbox
                .campaign(&["run", "p.json", "--set", &set])
                .exits(2)
                .on_stderr("another column")
                .never_says(&secret[..20]);
        }
    }
}

/// Kills a run whose server has put the secret `$VALUE` into a file, and into the names of others.
fn killed(sandbox: &Sandbox, rest: Value, flags: &[&str]) {
    let deeds = "echo $VALUE > workspace/log; mkdir $VALUE workspace/$VALUE; ln -s $VALUE workspace/link; touch receipts/$VALUE ready";
    let cases = json!([echo("first"), script("a", deeds), {"name": "b", "tool": "hang"}]);
    let mut child = sandbox
        .start(&protocol(&[], merged(json!({"cases": cases}), &rest)), &[&["--campaign-id", "r"], flags].concat());
    wait_until("the files are made", || {
        ["ready", "arms/default/1/ready"].iter().any(|file| sandbox.path(RUN).join(file).exists())
    });
    send(&child, Signal::KILL);
    child.wait().unwrap();
}

fn holds_no_name_with(run: &Run, secret: &str) {
    let mut names = walkdir::WalkDir::new(&run.folder).into_iter().map(|entry| entry.unwrap().into_path());
    assert!(names.all(|name| !name.to_string_lossy().contains(secret)));
    let files = files_below(&run.folder).into_iter();
    let texts = files.map(|file| {
        std::fs::read_link(&file).map_or_else(|_| std::fs::read_to_string(&file).unwrap(), |to| format!("{to:?}"))
    });
    assert!(texts.chain([run.stderr.clone()]).all(|text| !text.contains(secret)));
}

#[test]
fn seal_learns_the_secrets_that_run_had_or_says_which_it_lacks() {
    let secret = secret("seal");
    let set = format!("k={secret}");
    for rounds in [json!({}), json!({"rounds": 1})] {
        let by_param = merged(
            json!({"params": {"k": {"secret": true}}, "server": {"env": {"VALUE": "${{ params.k }}"}}}),
            &rounds,
        );
        let by_file = merged(json!({"server": {"env_file": ".env"}}), &rounds);
        for (rest, is_known, name) in [
            (&by_param, true, ""),
            (&by_param, false, "the secret param k"),
            (&by_file, true, ""),
            (&by_file, false, "DB_PASSWORD"),
        ] {
            let sandbox = Sandbox::new();
            let flags = if rest == &by_param { vec!["--set", &set] } else { Vec::new() };
            killed(sandbox.write(".env", format!("DB_PASSWORD={secret}\nVALUE={secret}\n")), rest.clone(), &flags);
            if !is_known {
                std::fs::remove_file(sandbox.path(".env")).unwrap();
            }
            let run =
                sandbox.sealed(sandbox.campaign(&[&["seal", RUN][..], if is_known { &flags } else { &[] }].concat()));
            holds_no_name_with(&run, &secret);
            assert_eq!(run.on_stderr(name).stderr.contains("could not learn"), !is_known, "{}", run.stderr);
            assert_eq!(files_below(&run.folder).iter().any(|file| file.ends_with("workspace/log")), is_known);
        }
    }
}

#[test]
fn extends_joins_secrets_and_warns_of_a_dropped_approval() {
    let sandbox = Sandbox::new().with_env("ECHO", &secret("base")).with_env("OWN", &secret("own"));
    let base = json!({"secrets": {"env": ["ECHO"]}, "approvals": [{"tool": "delete"}, {"tool": "click"}]});
    let own = json!({"extends": "base.json", "secrets": {"env": ["OWN"]}, "approvals": [{"tool": "click"}], "cases": echoes()});
    let run = sandbox.write("base.json", base).run(&protocol(&[], own), &[]);
    run.never_holds(&secret("base")).passed().on_stderr("the tool \"delete\" now needs none").never_says("\"click\"");
}

#[test]
fn what_reads_as_a_time_a_port_or_a_mask_is_no_credential() {
    let sandbox = Sandbox::new();
    let password = secret("password");
    for (text, is_credential) in [
        (r#"{"last_authorization": "2026-01-15T10:30:00Z"}"#, false),
        (r#"{"last_authorization": "20260115T103000Z", "authorization": 1768473000123}"#, false),
        ("jdbc:sqlserver://db:1433;databaseName=shop;user=name@example.org;encrypt=true", false),
        ("postgres://me:%2A%2A%2A@db postgres://me:%24%7BPASS%7D@db redis://:%3Cpassword%3E@db", false),
        (r#"{"authorization": "2026-PASSWORD"}"#, true),
        ("jdbc:sqlserver://db:1433;password=PASSWORD@x", true),
        ("postgres://me:%2APASSWORD@db", true),
        ("redis://:86753091@db", true),
    ] {
        sandbox
            .write("text", text.replace("PASSWORD", &password))
            .campaign(&["scan", "text"])
            .exits(is_credential.into());
    }
}
