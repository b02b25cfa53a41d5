//! Seeded random sessions of a client. `record` must change none and leak nothing, and `serve` must answer each alike.

use proptest::prelude::*;
use proptest::sample::select;

use crate::support::*;

const FOLDER: &str = "validation/experiment_t/r";

/// Each with its method. The test server answers them all, and always alike.
fn requests() -> Vec<(&'static str, Value)> {
    let call = |tool: &str, arguments: Value| ("tools/call", json!({"name": tool, "arguments": arguments}));
    vec![
        call("echo", json!({"v": 1.50})),
        call("echo", json!({"v": "${{ not a template }} \u{1b}[2J 日本"})),
        call("echo", json!({"v": fake_token()})),
        call("refuse", json!({})),
        call("big", json!({"bytes": 2500})),
        call("reply", json!({"result": {"isError": true, "content": []}})),
        call("error", json!({"code": -1, "message": "no", "data": [1]})),
        call("env", json!({"name": "UNDECLARED"})),
        ("resources/read", json!({"uri": "test://note"})),
        ("prompts/get", json!({"name": "greet", "arguments": {"who": "you"}})),
        ("no/such-method", json!({})),
    ]
}

/// What a client may send besides its calls, and gets no reply to.
const ASIDES: [&str; 5] = [
    "",
    "",
    "\n",
    "{\"jsonrpc\": \"2.0\", \"method\": \"notifications/roots/list_changed\"}\r\n",
    "{\"jsonrpc\": \"2.0\", \"method\": \"notifications/cancelled\", \"params\": {\"requestId\": \"never\"}}\n",
];

fn any_session() -> impl Strategy<Value = String> {
    let steps = prop::collection::vec((select(requests()), select(&ASIDES[..]), any::<bool>()), 1..10);
    (steps, any::<bool>()).prop_map(|(steps, is_modern)| {
        let mut input = String::new();
        let mut meta = json!({});
        if is_modern {
            meta["_meta"] = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28"});
            input += &request(json!("hello"), "server/discover", meta.clone());
        } else {
            input +=
                &request(json!("hello"), "initialize", json!({"protocolVersion": "2025-06-18", "capabilities": {}}));
        }
        for (number, ((method, params), aside, has_text_id)) in steps.into_iter().enumerate() {
            let id = if has_text_id { json!(format!("call {number}")) } else { json!(number) };
            input += &request(id, method, merged(params, &meta));
            input += aside;
        }
        input
    })
}

/// The replies to the calls, with the credential as the evidence has it, and without what `serve` adds for the era.
fn replies_in(stdout: &str) -> Vec<Value> {
    let redacted = stdout.replace(&fake_token(), "[REDACTED:github-token:1]");
    let mut replies: Vec<Value> = redacted.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    replies.retain(|reply| reply["id"] != "hello");
    for result in replies.iter_mut().filter_map(|reply| reply.get_mut("result")?.as_object_mut()) {
        result.retain(|key, _| !["resultType", "ttlMs", "cacheScope"].contains(&key.as_str()));
    }
    replies
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, max_shrink_iters: 0, rng_seed: prop::test_runner::RngSeed::Fixed(10), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_session_is_recorded_and_served_alike(input in any_session()) {
        let sandbox = Sandbox::new().with_env("UNDECLARED", &fake_token());
        let server = testserver();
        let recorder = ["record", "--experiment", "t", "--campaign-id", "r", "--", &server, "--era", "dual"];
        let run = sandbox.sealed_in(FOLDER, sandbox.fed(&recorder, &input));
        run.never_holds(&fake_token());
        let blockers = if run.stdout.contains(&fake_token()) { json!(["run:credentials"]) } else { json!([]) };
        prop_assert_eq!(&run.summary["blockers"], &blockers);

        let same_input = std::fs::File::open(sandbox.path("input")).unwrap();
        let direct = Finished::of(sandbox.program(&server).args(["--era", "dual"]).stdin(same_input));
        prop_assert_eq!(&run.stdout, &direct.stdout);

        let served = sandbox.fed(&["serve", FOLDER], &input);
        prop_assert_eq!(replies_in(&served.exits(0).stdout), replies_in(&direct.stdout));
    }
}
