//! What each API is sent, and what providers really send back.

use super::provider::*;
use crate::support::*;

fn two_calls() -> Value {
    let turns =
        json!([{"think": "First both.", "calls": [["echo", {"v": 1}], ["echo", {"v": 2}]]}, {"text": "{\"sum\": 3}"}]);
    json!({"agent": says(turns), "system": "Be brief.", "expect": ["calls.map(c, c.payload.v) == [1, 2]", "payload.sum == 3", "turns == 2", "stop == 'answered'"]})
}

#[test]
fn each_api_makes_calls_in_order_and_counts_cached_tokens() {
    for api in APIS {
        let provider = Provider::obedient();
        let run = Sandbox::new().run(&provider.of_case(api, two_calls()), &[]);
        let receipt = run.passed().receipt("a");
        let usage = json!({"input": 2000, "cached_input": 800, "output": 20});
        assert_eq!(
            (&receipt["usage"], &receipt["cost"], &receipt["action"]),
            (&usage, &json!(0.00148), &json!("agent")),
            "{api}"
        );
        assert_eq!(
            run.summary["models"],
            json!({"main": {"requests": 2, "replies": 2, "usage": usage, "cost": 0.00148}})
        );
        assert_eq!(
            (&receipt["text"], &receipt["conversation"][2]["reasoning"]),
            (&json!("{\"sum\": 3}"), &json!("First both."))
        );
        assert_eq!(
            (run.sent("tools/call").len(), &run.summary["warnings"], &run.summary["redactions"]),
            (2, &json!([]), &json!({}))
        );
    }
}

/// A stored run has only the hashes of these, so they can never change under this version of the builder.
#[test]
fn the_first_request_builder_writes_these_bodies() {
    let schema = json!({"type": "object", "properties": {}});
    let answer = json!({"type": "object", "properties": {"n": {"type": "integer", "minimum": 1}}});
    let closed = json!({"type": "object", "properties": {"n": {"type": "integer", "description": "{\"minimum\":1}"}}, "additionalProperties": false});
    let user = json!({"role": "user", "content": "{}"});
    let expected = [
        json!({"model": "m", "response_format": {"type": "json_schema", "json_schema": {"name": "answer", "schema": answer}},
               "tools": [{"type": "function", "function": {"name": "echo", "description": "", "parameters": schema}}],
               "messages": [{"role": "system", "content": "S"}, user]}),
        json!({"model": "m", "store": false, "include": ["reasoning.encrypted_content"], "instructions": "S",
               "text": {"format": {"type": "json_schema", "name": "answer", "schema": answer, "strict": false}},
               "tools": [{"type": "function", "name": "echo", "description": "", "parameters": schema, "strict": false}], "input": [user]}),
        json!({"model": "m", "max_tokens": 4096, "system": "S", "output_config": {"format": {"type": "json_schema", "schema": closed}},
               "tools": [{"name": "echo", "description": "", "input_schema": schema}], "messages": [user]}),
    ];
    for ((api, body), path) in
        APIS.into_iter().zip(expected).zip(["/v1/chat/completions", "/v1/responses", "/v1/messages"])
    {
        let provider = Provider::obedient();
        Sandbox::new()
            .run(&provider.of_case(api, json!({"agent": "{}", "system": "S", "answer_schema": answer})), &[])
            .passed();
        assert_eq!((provider.asked()[0].path.as_str(), &provider.asked()[0].text), (path, &body.to_string()));
    }
}

#[test]
fn a_reply_goes_back_whole_and_its_results_follow_it() {
    let text = |v: u8| format!("{{\"v\":{v}}}");
    let block = |id: &str, v| json!({"type": "tool_result", "tool_use_id": id, "content": [{"type": "text", "text": text(v)}], "is_error": false});
    let results = [
        json!([{"role": "tool", "tool_call_id": "c2_0", "content": text(1)}, {"role": "tool", "tool_call_id": "c2_1", "content": text(2)}]),
        json!([{"type": "function_call_output", "call_id": "c1_0", "output": text(1)}, {"type": "function_call_output", "call_id": "c1_1", "output": text(2)}]),
        json!([{"role": "user", "content": [block("c1_0", 1), block("c1_1", 2)]}]),
    ];
    for (api, results) in APIS.into_iter().zip(results) {
        let provider = Provider::obedient();
        Sandbox::new().run(&provider.of_case(api, two_calls()), &[]).passed();
        let [first, second] = &provider.asked()[..] else { panic!() };
        let reply = first.reply(&first.next_turn());
        let whole = match api {
            "openai-chat" => vec![reply["choices"][0]["message"].clone()],
            "anthropic" => vec![json!({"role": "assistant", "content": reply["content"]})],
            _ => reply["output"].as_array().unwrap().clone(),
        };
        assert_eq!(
            json!(second.history()).to_string(),
            json!([first.history(), &whole, results.as_array().unwrap()].concat()).to_string()
        );
    }
}

#[test]
fn keys_headers_and_options_go_out_as_each_api_wants_them() {
    let key = sha256(b"key");
    for api in APIS {
        let provider = Provider::obedient();
        let mut protocol = provider.of_case(api, json!({"agent": "Hi", "tools": []}));
        let more = json!({"key": "${{ env.K }}", "url": format!("{}/?api-version=1", provider.url), "headers": {"X-Team": "blue"},
                          "options": {"temperature": 0.5, "max_tokens": 9, "include": null}});
        protocol["models"]["main"] = merged(provider.model(api), &more);
        Sandbox::new().with_env("K", &format!("{key}\n")).run(&protocol, &[]).passed().never_holds(&key);
        let asked = &provider.asked()[0];
        let bearer = format!("Bearer {key}");
        let expected =
            if api == "anthropic" { [None, Some(&*key), Some("2023-06-01")] } else { [Some(&*bearer), None, None] };
        assert_eq!(["authorization", "x-api-key", "anthropic-version"].map(|name| asked.header(name)), expected);
        assert!(asked.path.ends_with("s?api-version=1") && asked.header("x-team") == Some("blue"));
        assert_eq!(
            ["temperature", "max_tokens", "include", "tools"].map(|key| asked.body.get(key)),
            [Some(&json!(0.5)), Some(&json!(9)), None, None]
        );
    }
}

#[test]
fn names_are_mapped_there_and_back_across_servers() {
    let long = "x".repeat(100);
    let provider = Provider::new(|asked| {
        let calls: Value = asked.tools().iter().map(|name| json!([name, {}])).collect();
        ok(asked.reply(&if asked.number == 0 { json!({"calls": calls}) } else { json!({"text": "done"}) }))
    });
    let server = |tools: &[&str]| provider.protocol("anthropic", tools, json!({}))["server"].take();
    let servers = json!({"one": server(&["a.b", "a_b", "both", &format!("{long}1"), &format!("{long}2")]), "two": server(&["both", "out"])});
    let case = json!({"name": "a", "agent": "Go", "tools": ["one/*", "both"]});
    let run = Sandbox::new().run(&json!({"experiment": "t", "servers": servers, "models": {"main": provider.model("anthropic")}, "cases": [case]}), &[]);
    assert_eq!(
        provider.asked()[0].tools(),
        ["a_b_2", "a_b", "one__both", &long[..64], &format!("{}_2", &long[..56]), "two__both"]
    );
    let calls = run.passed().receipt("a")["calls"].take();
    let made = Vec::from_iter(
        calls
            .as_array()
            .unwrap()
            .iter()
            .map(|call| format!("{}/{}", call["server"].as_str().unwrap(), call["tool"].as_str().unwrap())),
    );
    assert_eq!(made, ["one/a.b", "one/a_b", "one/both", &format!("one/{long}1"), &format!("one/{long}2"), "two/both"]);
}

#[test]
fn broken_arguments_are_not_sent_on_or_back() {
    for api in APIS {
        let provider = Provider::obedient();
        let turns = json!([{"calls": [["echo", "{\"v\": "], ["echo", [1]], ["echo", ""], ["echo", null], ["nosuch", {}]]}, {"text": "done"}]);
        let expect = "calls.map(c, c.outcome) == ['not_sent', 'not_sent', 'ok', 'ok', 'not_sent']";
        Sandbox::new().run(&provider.of_case(api, json!({"agent": says(turns), "expect": expect})), &[]).passed();
        let back = json!(provider.asked()[1].history()[1..]).to_string();
        assert_eq!(back.matches(r#""arguments":"{}""#).count() + back.matches(r#""input":{}"#).count(), 5, "{back}");
        assert!(back.contains("no whole JSON object") && back.contains("there is no tool"), "{back}");
    }
}

#[test]
fn calls_without_ids_get_some_and_ids_may_recur_across_turns() {
    let provider = Provider::new(|asked| {
        let mut reply = asked.reply(&asked.next_turn());
        let calls = reply["choices"][0]["message"]["tool_calls"].as_array_mut().unwrap();
        calls.iter_mut().zip(["", "same", "same"]).for_each(|(call, id)| call["id"] = id.into());
        ok(reply)
    });
    let three = json!({"calls": [["echo", {}], ["echo", {}], ["echo", {}]]});
    let case = json!({"agent": says(json!([three, three, {"text": "done"}])), "expect": "size(calls) == 6"});
    Sandbox::new().run(&provider.of_case("openai-chat", case), &[]).passed();
    let history = provider.asked()[2].history().to_vec();
    let asked = history
        .iter()
        .flat_map(|message| message["tool_calls"].as_array().into_iter().flatten())
        .map(|call| &call["id"]);
    let answered = Vec::from_iter(history.iter().filter_map(|message| message.get("tool_call_id")));
    assert_eq!(Vec::from_iter(asked), answered);
    assert_eq!(answered, ["campaign_call_1", "same", "campaign_call_3", "campaign_call_4", "same", "campaign_call_6"]);
}

#[test]
fn thinking_in_the_text_is_no_part_of_the_answer() {
    let provider = Provider::obedient();
    let rows = json!(["Let me see.</think>\n\n42", "<think>Let me see.</think>42"]);
    let case = json!({"for_each": rows, "agent": "${{ item }}", "expect": ["text == '42'", "conversation[1].reasoning.endsWith('Let me see.')"]});
    Sandbox::new().run(&provider.of_case("openai-chat", case), &[]).passed();
}

#[test]
fn each_way_to_stop_without_an_answer_is_a_miss() {
    for api in APIS {
        let provider = Provider::obedient();
        let case = |stop: &str, turn: Value, calls: &str| {
            json!({"name": stop, "agent": says(json!([turn])), "max_turns": 2, "outcome": "tool_error",
                   "expect": [format!("stop == '{stop}'"), format!("calls.map(c, c.outcome) == {calls}")]})
        };
        let cases = json!([
            case("length", json!({"text": "It is", "finish": "length"}), "[]"),
            case("refusal", json!({"finish": "refusal"}), "[]"),
            // A cut reply can have whole calls before the cut one.
            case(
                "max_turns",
                json!({"calls": [["echo", {}], ["echo", ""]], "finish": "length"}),
                "['ok', 'not_sent', 'ok', 'not_sent']"
            ),
        ]);
        Sandbox::new().run(&provider.protocol(api, &["echo"], json!({"cases": cases})), &[]).passed();
    }
}

#[test]
fn a_paused_turn_goes_on() {
    let provider = Provider::new(|asked| {
        ok(merged(
            asked.reply(&asked.next_turn()),
            &json!({"stop_reason": if asked.number == 0 { "pause_turn" } else { "end_turn" }}),
        ))
    });
    let case =
        json!({"agent": says(json!([{"text": "wait"}, {"text": "done"}])), "expect": "text == 'done' && turns == 2"});
    Sandbox::new().run(&provider.of_case("anthropic", case), &[]).passed();
}

#[test]
fn images_go_to_the_apis_that_take_them() {
    let result = json!({"content": [{"type": "text", "text": "Look."}, {"type": "image", "mimeType": "image/png", "data": PIXEL}]});
    let expected = [
        json!("Look.\n[image/png, which cannot be shown here]"),
        json!({"type": "input_image", "image_url": format!("data:image/png;base64,{PIXEL}")}),
        json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}}),
    ];
    for ((api, expected), place) in
        APIS.into_iter().zip(expected).zip(["/content", "/output/1", "/content/0/content/1"])
    {
        let provider = Provider::obedient();
        let case = json!({"name": "a", "agent": says(json!([{"calls": [["reply", {"result": result}]]}, {"text": "A dot."}]))});
        Sandbox::new().run(&provider.protocol(api, &["reply"], json!({"cases": [case]})), &[]).passed();
        assert_eq!(provider.asked()[1].history().last().unwrap().pointer(place), Some(&expected));
    }
}

#[test]
fn schemas_are_made_fit_for_providers() {
    let provider = Provider::obedient();
    let schema = json!({"anyOf": [{"properties": {"id": {"type": "string"}}, "required": ["id"]}, {"$ref": "#/$defs/many"}],
                        "$defs": {"many": {"properties": {"ids": {"type": "array"}}}}});
    let mut protocol = provider.of_case("anthropic", json!({"agent": "Hi"}));
    protocol["server"]["args"][1] = json!([{"name": "get", "inputSchema": schema}]).to_string().into();
    Sandbox::new().run(&protocol, &[]).passed();
    let ids = json!({"type": "array", "items": {}});
    let expected = json!({"$defs": {"many": {"properties": {"ids": ids}}}, "type": "object", "properties": {"id": {"type": "string"}, "ids": ids}});
    assert_eq!(provider.asked()[0].body["tools"][0]["input_schema"], expected);
}

#[test]
fn what_is_not_reported_is_absent_and_too_little_input_is_warned_of() {
    let provider = Provider::new(|asked| {
        let usage = if asked.number == 0 { Value::Null } else { json!({"prompt_tokens": 50, "completion_tokens": 1}) };
        ok(merged(asked.reply(&json!({"text": "x"})), &json!({"usage": usage})))
    });
    let cases = json!([{"name": "silent", "agent": "Hi"}, {"name": "cut", "agent": "word ".repeat(1000)}]);
    let run = Sandbox::new().run(&provider.protocol("openai-chat", &[], json!({"cases": cases})), &[]);
    run.passed().on_stderr("counts far fewer input tokens than it was sent");
    assert_eq!((run.receipt("silent").get("usage"), run.receipt("silent").get("cost")), (None, None));
    assert_eq!(run.receipt("cut")["usage"], json!({"input": 50, "output": 1}));
    assert_eq!(run.summary["models"]["main"], json!({"requests": 2, "replies": 2}));
}
