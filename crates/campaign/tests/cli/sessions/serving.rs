//! `serve`, to a client that is a few lines.

use crate::support::*;

fn counted_run(sandbox: &Sandbox, era: &str) -> Run {
    let state = |name: &str| json!({"name": name, "tool": "state", "arguments": {"a": 2, "b": "x"}});
    let cases = json!([state("one"), state("two"), {"name": "lost", "tool": "hang", "timeout": 0.05}, {"name": "no", "tool": "refuse"}]);
    sandbox.run(&protocol(&["--era", era], json!({"cases": cases})), &[])
}

fn replies(sandbox: &Sandbox, run: &Run, requests: &[(&str, Value)]) -> Vec<Value> {
    let input: String = requests.iter().map(|(method, params)| request(json!("any"), method, params.clone())).collect();
    sandbox
        .fed(&["serve", run.path()], &input)
        .exits(0)
        .stdout
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn equal_requests_get_their_replies_in_order_in_either_era() {
    let modern = json!({"_meta": {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}});
    for (era, meta) in [("legacy", &modern), ("modern", &json!({}))] {
        let sandbox = Sandbox::new();
        let run = counted_run(&sandbox, era);
        let call = ("tools/call", merged(json!({"name": "state", "arguments": {"b": "x", "a": 2.0}}), meta));
        let got = replies(&sandbox, &run, &[call.clone(), call.clone(), call, ("tools/list", meta.clone())]);
        assert_eq!(
            [&got[0]["result"]["content"], &got[1]["result"]["content"]],
            ["one", "two"].map(|case| run.receipt(case)["result"]["content"].clone()).each_ref()
        );
        assert_eq!(got[0]["result"]["resultType"].is_string(), *meta == modern);
        assert!(got[2]["error"]["message"].as_str().unwrap().contains("each has had its reply"));
        assert_eq!(got[3]["result"]["tools"][0]["name"], "echo");
    }
}

#[test]
fn no_reply_is_invented() {
    let sandbox = Sandbox::new();
    let run = counted_run(&sandbox, "legacy");
    let calls =
        [json!({"name": "state", "arguments": {"a": 3, "b": "x"}}), json!({"name": "hang"}), json!({"name": "refuse"})];
    let got = replies(&sandbox, &run, &calls.map(|params| ("tools/call", params)));
    assert_eq!(
        got[0]["error"]["data"]["nearest"],
        json!({"case": "one", "subject": "tool state", "arguments": {"a": 2, "b": "x"}})
    );
    assert_eq!(got[1]["error"]["data"]["outcome"], "timeout");
    assert_eq!(got[2]["error"]["code"], -32602);
}

#[test]
fn damaged_evidence_is_not_served() {
    let sandbox = Sandbox::new();
    let run = counted_run(&sandbox, "legacy");
    edit_json(&files_below(&run.folder.join("receipts"))[0], |receipt| receipt["result"] = json!({}));
    rehash(&run.folder);
    let served = sandbox.fed(&["serve", run.path()], &request(json!(1), "ping", json!({})));
    assert_eq!(served.exits(1).on_stderr("only an intact run").stdout, "");
}

#[test]
fn what_is_json_but_no_message_has_its_own_code() {
    let sandbox = Sandbox::new();
    let run = counted_run(&sandbox, "legacy");
    let served = sandbox.fed(&["serve", run.path()], "{}\n[]\n{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":5}\n{oops\n");
    let codes = served.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["error"]["code"].clone());
    assert_eq!(Vec::from_iter(codes), [-32600, -32600, -32600, -32700]);
    assert_eq!(replies(&sandbox, &run, &[("no/such-thing", json!({}))])[0]["error"]["code"], -32601);
}

#[test]
fn pages_and_lists_are_as_they_were_at_that_point_and_fit_the_clients_revision() {
    let sandbox = Sandbox::new();
    let paged = sandbox.run(&protocol(&["--pages", "empty"], json!({"cases": [echo("a")]})), &[]);
    let got = replies(&sandbox, &paged, &[("tools/list", json!({})), ("tools/list", json!({"cursor": ""}))]);
    assert_eq!([&got[0]["result"]["tools"][0]["name"], &got[1]["result"]["tools"][0]["name"]], ["first", "second"]);

    let tools = json!([{"name": "reply", "inputSchema": {"type": "object"}, "outputSchema": {"type": "array"}}]);
    let result = json!({"result": {"resultType": "complete", "content": [], "structuredContent": [1]}});
    let cases = json!([{"name": "a", "tool": "reply", "arguments": result}, {"name": "b", "tool": "add_tool", "arguments": {"name": "late"}}, {"name": "c", "method": "tools/list"}]);
    let run = sandbox.run(&protocol(&["--era", "modern", "--tools", &tools.to_string()], json!({"cases": cases})), &[]);
    let list = ("tools/list", json!({}));
    let calls = [("reply", result), ("add_tool", json!({"name": "late"}))]
        .map(|(name, arguments)| ("tools/call", json!({"name": name, "arguments": arguments})));
    let got = replies(&sandbox, &run, &[list.clone(), calls[0].clone(), calls[1].clone(), list]);
    assert_eq!(got[0]["result"]["tools"], json!([{"name": "reply", "inputSchema": {"type": "object"}}]));
    assert_eq!(got[1]["result"], json!({"content": [{"type": "text", "text": "[1]"}]}));
    assert_eq!(got[3]["result"]["tools"][1]["name"], "late");
}

#[test]
fn questions_are_put_in_either_era_and_another_answer_has_no_reply() {
    let asking = |n: u64| {
        json!([{"name": "a", "tool": "ask", "arguments": {"methods": ["elicitation/create"]}, "expect": "size(interactions) == 1",
        "answers": {"elicitation": [{"action": "accept", "content": {"n": n}}]}}])
    };
    for recorded in ["legacy", "modern"] {
        let sandbox = Sandbox::new();
        let run = sandbox.run(&protocol(&["--era", recorded], json!({"cases": asking(1)})), &[]);
        for era in ["legacy", "modern"] {
            let again = |n| {
                sandbox.run(&json!({"experiment": "t", "server": {"command": CAMPAIGN, "args": ["serve", run.path()], "era": era}, "cases": asking(n)}), &[])
            };
            again(1).passed();
            again(2).ended("a", "rpc_error").on_stderr("no reply after this answer");
        }
    }
}

#[test]
fn a_subscriber_hears_what_it_has_asked_for() {
    let changed = r#"{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}"#;
    let arguments = json!({"before": hex::encode(format!("{changed}\n")), "line": r#"{"jsonrpc":"2.0","id":ID,"result":{"content":[]}}"#, "after": "0a"});
    let sandbox = Sandbox::new();
    let run = sandbox.run(&of_cases(json!([{"name": "a", "tool": "raw", "arguments": arguments}])), &[]);
    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28"});
    let listen = ("subscriptions/listen", json!({"_meta": meta, "notifications": {"toolsListChanged": true}}));
    let got = replies(
        &sandbox,
        &run,
        &[listen, ("tools/call", json!({"_meta": meta, "name": "raw", "arguments": arguments}))],
    );
    assert_eq!(
        [&got[0]["method"], &got[1]["method"]],
        ["notifications/subscriptions/acknowledged", "notifications/tools/list_changed"]
    );
    assert_eq!(got[1]["params"]["_meta"]["io.modelcontextprotocol/subscriptionId"], "any");
}

#[test]
fn over_http_it_is_on_loopback_and_refuses_other_origins_and_wrong_headers() {
    let sandbox = Sandbox::new();
    let served = Served::of(&sandbox, counted_run(&sandbox, "legacy").path());
    assert!(served.url.starts_with("http://127.0.0.1:"));
    let with = |name: &str, headers: Value, expect: &str| json!({"name": name, "method": "tools/list", "headers": headers, "outcome": ["ok", "rpc_error"], "expect": expect});
    let cases = json!([
        with("near", json!({"Origin": "http://localhost:5173"}), "size(payload.tools) == 1"),
        with("far", json!({"Origin": "http://localhost.invalid"}), "error.http_status == 403"),
        with("wrong", json!({"Mcp-Method": "ping"}), "error.http_status == 400 && error.code == -32020"),
    ]);
    sandbox.run(&json!({"experiment": "t", "server": {"url": served.url}, "cases": cases}), &[]).passed();
}
