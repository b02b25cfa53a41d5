//! Users, discovery, answers, and what comes with a call.

use super::provider::*;
use crate::support::*;

#[test]
fn a_scripted_user_goes_on_while_its_condition_holds() {
    for api in APIS {
        let provider = Provider::obedient();
        let prompt = says(json!([{"text": "No."}, {"calls": [["echo", {}]]}, {"text": "Done."}]));
        let user = json!({"when": "size(calls) == 0", "say": "You said ${{ text }} Use the tool."});
        let cases = json!([
            {"name": "yields", "agent": prompt, "user": user, "expect": ["text == 'Done.'", "conversation[2].text == 'You said No. Use the tool.'"]},
            {"name": "never", "agent": "No.", "user": user, "max_turns": 3, "outcome": "tool_error", "expect": "stop == 'max_turns' && turns == 3"},
        ]);
        Sandbox::new().run(&provider.protocol(api, &["echo"], json!({"cases": cases})), &[]).passed();
        assert_eq!(
            provider.asked()[1].history().last().unwrap(),
            &json!({"role": "user", "content": "You said No. Use the tool."})
        );
    }
}

#[test]
fn a_model_plays_the_user_until_it_says_the_word() {
    for api in APIS {
        let agent = Provider::obedient();
        let user = Provider::new(|asked| {
            ok(asked.reply(&json!({"text": if asked.number == 0 { "Tuesday." } else { "Thanks! STOP" }})))
        });
        let prompt = says(json!([{"text": "Which day?"}, {"text": "Booked."}]));
        let case = json!({"agent": prompt, "user": {"model": "customer", "system": "Book it.", "until": "STOP"}, "expect": "text == 'Booked.' && turns == 2"});
        let mut protocol = agent.of_case(api, case);
        protocol["models"]["customer"] = user.model(api);
        let run = Sandbox::new().run(&protocol, &[]);
        assert_eq!(
            (&run.passed().receipt("a")["usage"]["output"], &run.summary["models"]["customer"]["requests"]),
            (&json!(40), &json!(2))
        );
        assert_eq!(agent.asked()[1].history().last().unwrap()["content"], "Tuesday.");
        let last = &user.asked()[1];
        assert!(
            last.tools().is_empty()
                && last.text.contains("Book it.")
                && last.history().last().unwrap()["content"] == "Booked."
        );
    }
}

fn with_described_tools(mut protocol: Value) -> Value {
    let tools = [
        ("echo", "Repeats."),
        ("getWeather", "The forecast for a city."),
        ("stock", "Prices of shares.\n\nbbbbbbbb"),
        ("tree", "bbb"),
    ];
    let tools = tools.map(
        |(name, description)| json!({"name": name, "description": description, "inputSchema": {"type": "object"}}),
    );
    protocol["server"]["args"][1] = json!(tools).to_string().into();
    protocol
}

fn searching(need: &str, tool: &str) -> String {
    says(
        json!([{"calls": [[tool, {}], ["discover_tools", {"need": need}]]}, {"calls": [[tool, {}]]}, {"text": "done"}]),
    )
}

#[test]
fn a_hidden_tool_can_be_called_once_bm25_has_found_it() {
    for api in APIS {
        let provider = Provider::obedient();
        let case = json!({"agent": searching("Weather in Oslo", "getWeather"), "discover": {"visible": ["echo"], "top": 1},
                          "expect": ["calls.map(c, c.outcome) == ['not_sent', 'ok', 'ok']", "calls[1].payload.tools == ['getWeather']"]});
        let run = Sandbox::new().run(&with_described_tools(provider.of_case(api, case)), &[]);
        assert_eq!(run.passed().sent("tools/call").len(), 1);
        assert_eq!(provider.asked()[0].tools(), ["echo", "discover_tools"]);
        assert_eq!(provider.asked()[1].tools(), ["echo", "discover_tools", "getWeather"]);
    }
}

#[test]
fn tools_are_embedded_once_and_found_by_cosine_also_in_a_replay() {
    for api in APIS {
        let (sandbox, provider, embedder) = (Sandbox::new(), Provider::obedient(), Provider::obedient());
        let case = json!({"agent": searching("b", "tree"), "repeat": 2, "discover": {"visible": ["echo"], "top": 1, "model": "embed"},
                          "expect": "calls[1].payload.tools == ['tree'] && calls[2].outcome == 'ok'"});
        let mut protocol = with_described_tools(provider.of_case(api, case));
        protocol["models"]["embed"] = embedder.model("openai-chat");
        let run = sandbox.run(&protocol, &[]);
        let inputs = Value::from_iter(embedder.asked().iter().map(|asked| asked.body["input"].clone()));
        assert_eq!(
            inputs,
            json!([["getWeather: The forecast for a city.", "stock: Prices of shares.", "tree: bbb"], ["b"], ["b"]])
        );
        assert_eq!(run.passed().summary["models"]["embed"]["usage"]["input"], 21);
        sandbox.run(&protocol, &["--replay-models", run.path()]).passed();
    }
}

#[test]
fn thinking_that_is_bound_to_the_old_tools_is_left_out_once_it_is_refused() {
    let provider = Provider::new(|asked| match asked.number {
        1 => status(
            400,
            json!({"type": "error", "error": {"message": "messages.1.content.0: Invalid `signature` in `thinking` block"}}),
        ),
        _ => asked.obey(),
    });
    let case = json!({"agent": searching("weather", "getWeather"), "discover": {}, "expect": "text == 'done'"});
    Sandbox::new().run(&with_described_tools(provider.of_case("anthropic", case)), &[]).passed();
    assert_eq!(
        Vec::from_iter(provider.asked().iter().map(|asked| asked.text.matches("\"signature\"").count())),
        [0, 1, 0, 1]
    );
}

#[test]
fn a_tool_that_a_call_brings_is_offered_in_the_next_turn() {
    let provider = Provider::obedient();
    let line = r#"{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}
{"jsonrpc":"2.0","id":ID,"result":{"content":[]}}"#;
    let turns = json!([{"calls": [["add_tool", {"name": "late"}], ["raw", {"line": line, "after": "0a"}]]}, {"calls": [["late", {}]]}, {"text": "done"}]);
    let cases = json!([{"name": "a", "agent": says(turns), "expect": "calls[2].outcome == 'ok'"}]);
    Sandbox::new()
        .run(&provider.protocol("openai-chat", &["add_tool", "raw"], json!({"cases": cases, "format_version": 1})), &[])
        .passed();
    assert_eq!(provider.asked()[1].tools(), ["add_tool", "late", "raw"]);
}

#[test]
fn a_call_of_a_model_has_approvals_timeouts_and_schemas_and_its_failure_goes_back() {
    let provider = Provider::obedient();
    let turns = json!([{"calls": [["click", {}], ["hang", {}], ["refuse", {}], ["typed", {"n": "x"}], ["exit", {}], ["typed", {"n": 1}]]}, {"text": "done"}]);
    let case = json!({"name": "a", "agent": says(turns), "timeout": 1, "expect": "has(calls[3].call_flaw)"});
    let mut protocol = provider.protocol("anthropic", &[], json!({"cases": [case], "approvals": [{"tool": "click"}]}));
    let tools = ["click", "hang", "refuse", "typed", "exit"]
        .map(|name| json!({"name": name, "inputSchema": {"properties": {"n": {"type": "integer"}}}}));
    protocol["server"]["args"][1] = json!(tools).to_string().into();
    let receipt = Sandbox::new().run(&protocol, &[]).passed().receipt("a");
    let outcomes = Vec::from_iter(receipt["calls"].as_array().unwrap().iter().map(|call| &call["outcome"]));
    assert_eq!(outcomes, ["denied", "timeout", "rpc_error", "ok", "server_exit", "ok"]);
    let results = provider.asked()[1].history()[2]["content"].as_array().unwrap().clone();
    assert_eq!(
        Vec::from_iter(results.iter().map(|result| result["is_error"] == true)),
        [true, true, true, false, true, false]
    );
}

#[test]
fn default_checks_hold_of_the_calls_of_a_model() {
    let provider = Provider::obedient();
    let case = |name: &str, v: &str| json!({"name": name, "agent": says(json!([{"calls": [["echo", {"v": v}]]}, {"text": "Traceback"}]))});
    let rest = json!({"defaults": {"expect": "!text.contains('Traceback')"}, "cases": [case("good", "fine"), case("bad", "Traceback")]});
    Sandbox::new().run(&provider.protocol("openai-chat", &["echo"], rest), &[]).has("failed", &["case:bad"]);
}

#[test]
fn a_glob_that_matches_nothing_asks_no_model() {
    let provider = Provider::obedient();
    let run =
        Sandbox::new().run(&provider.of_case("openai-chat", json!({"agent": "Hi", "tools": ["echo", "ehco*"]})), &[]);
    run.ended("a", "not_sent").exits(1).on_stderr("`ehco*` in `tools` matches no tool; did you mean `echo`?");
    assert!(provider.asked().is_empty());
}

#[test]
fn an_answer_is_held_to_its_schema() {
    let provider = Provider::obedient();
    let rows = json!([{"say": "```json\n{\"yes\": true}\n```", "ends": "ok"}, {"say": "{\"yes\": 1}", "ends": "bad_reply"}, {"say": "Yes!", "ends": "bad_reply"}]);
    let schema = json!({"type": "object", "properties": {"yes": {"type": "boolean"}}});
    let case =
        json!({"for_each": rows, "agent": "${{ item.say }}", "answer_schema": schema, "outcome": "${{ item.ends }}"});
    let run = Sandbox::new().run(&provider.of_case("openai-chat", case), &[]);
    assert_eq!(run.passed().receipt("a_1")["payload"], json!({"yes": true}));
}

#[test]
fn no_secret_reaches_a_model_and_its_text_is_never_a_template() {
    let secret = sha256(b"secret");
    let provider = Provider::new(|asked| match asked.number {
        0 => ok(asked.reply(&json!({"calls": [["env", {"name": "SECRET"}], ["echo", {"v": "${{ env.SECRET }}"}]]}))),
        // It passes on the marker that it has seen.
        1 => ok(asked.reply(&json!({"calls": [["echo", {"v": asked.history()[1]["content"]}]]}))),
        _ => ok(asked.reply(&json!({"text": "${{ env.SECRET }}"}))),
    });
    let steps = json!([
        {"name": "solve", "agent": "Use ${{ env.SECRET }}", "system": "${{ env.SECRET }}", "user": {"when": "turns < 4", "say": "${{ text }}"}},
        {"name": "judge", "agent": "${{ steps.solve.text }} ${{ steps.solve.calls[0].payload.value }}", "tools": []},
        {"name": "real", "tool": "echo", "arguments": {"n": "${{ size(steps.solve.calls[0].payload.value) }}"}, "expect": "payload.n == 64"},
    ]);
    let protocol = provider.protocol(
        "openai-chat",
        &["echo", "env"],
        json!({"secrets": {"env": ["SECRET"]}, "cases": [{"name": "a", "steps": steps}]}),
    );
    let sandbox = Sandbox::new().with_env("SECRET", &secret);
    let run = sandbox.run(&protocol, &[]);
    run.passed().never_holds(&secret);
    assert!(provider.asked().iter().all(|asked| !asked.text.contains(&secret)));
    assert_eq!(provider.asked()[4].history()[0]["content"], "${{ env.SECRET }} [REDACTED:declared:1]");
    assert_eq!(run.receipt("a")["steps"]["solve"]["calls"][1]["payload"]["v"], "${{ env.SECRET }}");
    sandbox.run(&protocol, &["--replay-models", run.path()]).passed();
}

#[test]
fn a_credential_that_a_model_writes_is_a_finding_in_a_run_that_verifies() {
    let escaped = fake_token().replace('g', "\\u0067");
    for arguments in [json!({"v": fake_token()}).to_string(), format!("{{\"v\": \"{escaped}\"}}")] {
        let provider = Provider::new(move |asked| {
            ok(asked.reply(&if asked.number == 0 {
                json!({"calls": [["echo", arguments], ["nosuch", arguments]]})
            } else {
                json!({"text": arguments})
            }))
        });
        let run = Sandbox::new().run(&provider.of_case("openai-chat", json!({"agent": "Hi"})), &[]);
        run.has("failed", &["run:credentials"]).never_holds(&fake_token()[1..]);
    }
}
