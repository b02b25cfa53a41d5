//! Providers that fail, budgets, and what is counted then.

use super::provider::*;
use crate::support::*;

fn error(message: &str) -> Value {
    json!({"error": {"message": message}})
}

fn five_rows(provider: &Provider, model: Value) -> Value {
    let mut protocol = provider.of_case("openai-chat", json!({"agent": "Hi", "for_each": [1, 2, 3, 4, 5]}));
    protocol["models"]["main"] = merged(provider.model("openai-chat"), &model);
    protocol["teardown"] = json!([echo("tidy")]);
    protocol
}

#[test]
fn a_fault_that_lasts_ends_the_run_after_one_request() {
    let key = sha256(b"key");
    let faults = [
        (
            401,
            error(&format!("Incorrect API key provided: {key}")),
            "Incorrect API key provided: [REDACTED",
            "check the model's `key`",
        ),
        (400, json!([error("API key not valid")]), "API key not valid", "check the model's `key`"),
        (404, error("The model `m` does not exist"), "does not exist", "check the model's `model`"),
        (
            429,
            json!({"error": {"message": "You exceeded your current quota", "code": "insufficient_quota"}}),
            "exceeded your",
            "add credit",
        ),
        (200, json!({"error": {"message": "Out of credits", "code": 402}}), "HTTP 402: Out of credits", "add credit"),
    ];
    for (code, body, message, way_out) in faults {
        let provider = Provider::new(move |_| status(code, body.clone()));
        let run = Sandbox::new().with_env("K", &key).run(&five_rows(&provider, json!({"key": "${{ env.K }}"})), &[]);
        run.ended("a_1", "rpc_error")
            .ended("a_5", "not_sent")
            .ended("tidy", "ok")
            .never_holds(&key)
            .exits(4)
            .on_stderr(message)
            .on_stderr(way_out);
        assert_eq!(
            (provider.asked().len(), &run.summary["tasks"]["a"]),
            (1, &json!({"met": 0, "missed": 0, "unmeasured": 5}))
        );
        Sandbox::new().campaign(&["score", run.path()]).exits(4);
    }
}

#[test]
fn a_fault_of_one_request_gives_the_providers_words_and_the_way_out() {
    let page = "<html><style>p{}</style><h1>502 Bad Gateway</h1></html>";
    let faults = [
        (
            400,
            error("This model's maximum context length is 8192 tokens").to_string(),
            "rpc_error",
            "8192 tokens; the context is too long",
        ),
        (
            400,
            error("Invalid 'tools': array too long.").to_string(),
            "rpc_error",
            "it was offered 130 tools, and OpenAI takes 128; narrow them with `tools`, or use `discover`",
        ),
        (400, error("Invalid schema for function 't1'").to_string(), "rpc_error", "'t1'; mend that schema"),
        (
            400,
            error("Unsupported parameter: 'max_tokens'").to_string(),
            "rpc_error",
            "'max_tokens'; check the model's `options`",
        ),
        (502, page.to_owned(), "rpc_error", "an HTML page that says \"502 Bad Gateway\""),
        (200, page.to_owned(), "bad_reply", "check that `url` is the base of the API"),
        (200, "{\"content\": []}".to_owned(), "bad_reply", "sent no reply of its `api`"),
    ];
    let tools = Vec::from_iter((0..130).map(|number| format!("t{number}")));
    for (code, body, outcome, words) in faults {
        let provider = Provider::new(move |asked| {
            if asked.number == 0 { Response::Whole(code, String::new(), body.clone()) } else { asked.obey() }
        });
        let cases = json!([{"name": "a", "agent": "Hi"}, {"name": "b", "agent": "Hi"}]);
        let mut protocol = provider.protocol(
            "openai-chat",
            &Vec::from_iter(tools.iter().map(String::as_str)),
            json!({"cases": cases}),
        );
        protocol["models"]["main"]["retries"] = 0.into();
        Sandbox::new().run(&protocol, &[]).ended("a", outcome).has("failed", &["case:a"]).exits(1).on_stderr(words);
    }
}

#[test]
fn passing_faults_are_tried_again_on_the_record() {
    let provider = Provider::new(|asked| match asked.number {
        0 => Response::Whole(
            429,
            "retry-after: 3600\r\nretry-after-ms: 1\r\n".to_owned(),
            error("slow down").to_string(),
        ),
        1 => Response::Whole(
            529,
            "retry-after: Wed, 21 Oct 2015 07:28:00 GMT\r\n".to_owned(),
            error("Overloaded").to_string(),
        ),
        2 => ok(json!({"error": {"message": "upstream", "code": 502}})),
        3 => status(408, json!({})),
        _ => asked.obey(),
    });
    let sandbox = Sandbox::new();
    let protocol = provider.of_case("anthropic", json!({"agent": "Hi"}));
    let run = sandbox.run(&protocol, &[]);
    assert_eq!(run.passed().receipt("a")["retries"].as_array().unwrap().len(), 4);
    assert_eq!(
        (run.text("run-events.jsonl").matches("\"replied\"").count(), &run.summary["models"]["main"]["replies"]),
        (5, &json!(1))
    );
    assert_eq!(
        sandbox.run(&protocol, &["--replay-models", run.path()]).passed().summary["models"]["main"]["requests"],
        1
    );
}

#[test]
fn a_reply_that_stalls_is_cut_or_has_no_end_meets_a_limit() {
    let faults: [(fn() -> Response, _, _, _); 4] = [
        (|| Response::Stall, "timeout", "within 0.2 s (its `timeout`)", 1),
        (|| Response::Cut, "bad_reply", "broke off its reply", 2),
        (|| Response::Endless, "bad_reply", "more than the limit of 32 MiB", 1),
        (
            || Response::Whole(429, "retry-after: 3600\r\n".to_owned(), String::new()),
            "rpc_error",
            "past the limit of 120 s",
            1,
        ),
    ];
    for (response, outcome, words, requests) in faults {
        let provider = Provider::new(move |_| response());
        let mut protocol = provider.of_case("openai-chat", json!({"agent": "Hi"}));
        let timeout = if outcome == "timeout" { 0.2 } else { 60.0 };
        protocol["models"]["main"] = merged(provider.model("openai-chat"), &json!({"timeout": timeout, "retries": 1}));
        let run = Sandbox::new().run(&protocol, &[]);
        run.ended("a", outcome).exits(1).on_stderr(words);
        assert_eq!(run.summary["models"]["main"]["requests"], requests);
    }
}

#[test]
fn a_key_follows_no_redirect_and_takes_no_proxy() {
    let (key, elsewhere) = (sha256(b"key"), Provider::obedient());
    let location = format!("location: {}/chat/completions\r\n", elsewhere.url);
    let provider = Provider::new(move |_| Response::Whole(307, location.clone(), String::new()));
    let sandbox = Sandbox::new().with_env("K", &key).with_env("HTTP_PROXY", elsewhere.url.trim_end_matches("/v1"));
    sandbox.run(&five_rows(&provider, json!({"key": "${{ env.K }}"})), &[]).exits(4).on_stderr("give the final `url`");
    assert_eq!((provider.asked().len(), elsewhere.asked().len()), (1, 0));
}

#[test]
fn what_is_not_measured_is_counted_apart_and_no_pass_rate_hides_it() {
    let provider = Provider::obedient();
    let rows = json!([
        ["yes", "true"],
        ["yes", "true"],
        ["no", "true"],
        ["yes", "nonsense"],
        [says(json!([{"status": 400}])), "true"]
    ]);
    let steps = json!([
        {"name": "solve", "agent": "${{ item[0] }}", "expect": "outcome != 'ok' || text == 'yes'"},
        {"name": "judge", "agent": "${{ item[1] }}", "tools": [], "answer_schema": {"type": "boolean"}, "expect": "payload"},
    ]);
    let case = json!({"name": "task", "for_each": {"from": rows, "min_pass_rate": 0.1}, "repeat": 2, "steps": steps, "known_failure": "weak"});
    let rest = json!({"cases": [case], "gates": {"mean": "mean(rows.task.map(r, r.rate)) > 0.1"}});
    let run = Sandbox::new().run(&provider.protocol("openai-chat", &["echo"], rest), &[]);
    run.has("failed", &["case:task", "mean"])
        .on_stderr("every trial is measured")
        .on_stderr("0 of the 2 trials of the case task_4 were measured");
    let tasks = &run.summary["tasks"]["task"];
    assert_eq!(["met", "missed", "unmeasured"].map(|key| &tasks[key]), [4, 2, 4]);
    run.on_stderr("task   4    2       4             66.7%").on_stderr("0 of 0, 2 not measured");
    let scored = Sandbox::new()
        .campaign(&["score", run.path(), "--json", "--protocol", run.folder.join("protocol.json").to_str().unwrap()])
        .json();
    assert_eq!((&scored["tasks"], &scored["gates"]), (&run.summary["tasks"], &run.summary["gates"]));
}

#[test]
fn a_budget_is_passed_by_no_more_than_the_requests_in_flight() {
    // A reply is 1,010 tokens, so the fifth spends either budget.
    for budget in [json!({"tokens": 5000}), json!({"cost": 0.0036})] {
        let provider = Provider::obedient();
        let case = json!({"name": "a", "agent": "Hi", "for_each": {"from": vec![0; 40], "concurrency": 4}});
        let run =
            Sandbox::new().run(&provider.protocol("openai-chat", &[], json!({"cases": [case], "budget": budget})), &[]);
        run.exits(1).on_stderr("the budget is spent");
        assert!((5..=8).contains(&provider.asked().len()) && run.summary["gates"]["run:complete"] == false);
    }
}

#[test]
fn a_budget_holds_across_rounds_and_a_resumed_run() {
    let (sandbox, provider) = (Sandbox::new().with_env("MOST", "3030"), Provider::obedient());
    let rest = json!({"cases": [{"name": "a", "agent": "Hi", "repeat": 2}], "rounds": 4, "budget": {"tokens": "${{ int(env.MOST) }}"}});
    let protocol = provider.protocol("openai-chat", &[], rest);
    let first = sandbox.run(&protocol, &["--campaign-id", "first"]);
    first.exits(1).on_stderr("the budget is spent: 3030 of 3030");
    assert_eq!((provider.asked().len(), &first.summary["models"]["main"]["requests"]), (3, &json!(3)));
    // The first round is taken over with its two replies, and the second is run again.
    let sandbox = sandbox.with_env("MOST", "5050");
    sandbox.run(&protocol, &["--resume", first.path()]).exits(1);
    assert_eq!(provider.asked().len(), 6);
    sandbox.with_env("MOST", "8080").run(&protocol, &["--resume", first.path(), "--jobs", "2"]).passed();
}

#[test]
fn a_budget_that_cannot_be_kept_stops_the_run() {
    let provider = Provider::new(|asked| ok(merged(asked.reply(&json!({"text": "x"})), &json!({"usage": null}))));
    let protocol = merged(five_rows(&provider, json!({})), &json!({"budget": {"tokens": 100_000}}));
    Sandbox::new().run(&protocol, &[]).exits(1).on_stderr("the budget cannot be kept");
    assert_eq!(provider.asked().len(), 1);
}

#[test]
fn a_wrong_key_begins_no_further_round_and_the_right_one_resumes() {
    let (wrong, right) = (sha256(b"wrong"), sha256(b"right"));
    let bearer = format!("Bearer {right}");
    let provider = Provider::new(move |asked| {
        if asked.header("authorization") == Some(&bearer) { asked.obey() } else { status(401, error("no")) }
    });
    let protocol = merged(five_rows(&provider, json!({"key": "${{ env.K }}"})), &json!({"rounds": 3}));
    let sandbox = Sandbox::new().with_env("K", &wrong);
    let first = sandbox.run(&protocol, &["--campaign-id", "first"]);
    assert_eq!((first.code, provider.asked().len()), (4, 1));
    sandbox.with_env("K", &right).run(&protocol, &["--resume", first.path()]).passed();
}
