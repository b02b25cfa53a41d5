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
