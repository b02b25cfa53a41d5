//! Every kind of node inside every other, with signals and kills.

use proptest::prelude::*;
use proptest::sample::select;
use rustix::process::Signal;

use super::random::{actions, any_stop, check_run, models};
use crate::agents::provider::says;
use crate::support::*;

/// The keys that each put a node around the steps of a flow.
fn wrappers() -> Vec<Value> {
    vec![
        json!({}),
        json!({"until": {"check": "previous != null", "every": 0.001, "attempts": 2}}),
        json!({"repeat": {"count": 2, "concurrency": 2, "warmup": 1, "min_pass_rate": 0.5}}),
        json!({"for_each": {"from": "rows.json", "concurrency": 2, "min_pass_rate": 0.5}}),
        json!({"for_each": "${{ [cases.first.payload.value, 'a'].sort() }}"}),
        json!({"background": true, "timeout": 0.05}),
        json!({"repeat": {"count": 2, "rate": 500}}),
    ]
}

fn around(wrapper: &Value, name: &str, steps: Vec<Value>, cleanup: Vec<Value>) -> Value {
    merged(json!({"name": name, "steps": steps, "finally": cleanup}), wrapper)
}

fn whole(format: u8, mut cases: Vec<Value>) -> Value {
    cases.insert(0, json!({"name": "first", "tool": "env", "arguments": {"name": "SECRET"}}));
    let service = json!({"command": testserver(), "args": ["--http", "${{ services.db.port }}"]});
    let rest = json!({
        "format_version": format, "params": {"word": {"default": "word"}}, "secrets": {"env": ["SECRET"]}, "services": {"db": service}, "models": models(),
        "defaults": {"timeout": 1, "expect": "latency_seconds < 30.0"}, "server": {"max_message_bytes": 8000, "roots": ["."]}, "cases": cases,
        "measures": {"rates": "rows.map(name, rows[name].map(r, r.rate))"},
    });
    protocol(&[], rest)
}

#[test]
fn every_pair_of_nodes_verifies_however_it_ends() {
    let ladder = json!({"name": "rungs", "tool": "later", "arguments": {"seconds": 0.002}, "escalate": [{"when": "true", "arguments": {"v": "${{ env.SECRET }}"}}]});
    let agent = json!({"name": "agent", "agent": says(json!([{"calls": [["echo", {}]]}, {"text": "done"}]))});
    let reads = json!({"name": "clean", "tool": "echo", "arguments": {"v": "${{ steps.inner.payload }}"}});
    for (position, outer) in wrappers().iter().enumerate() {
        let pair = |(number, inner): (usize, &Value)| {
            // A call takes the same keys as a flow.
            let inner = vec![
                around(inner, "flow", vec![ladder.clone()], vec![echo("tidy")]),
                merged(ladder.clone(), inner),
                merged(agent.clone(), inner),
            ];
            around(
                outer,
                &format!("c{number}"),
                vec![around(&json!({}), "inner", inner, Vec::new())],
                vec![reads.clone()],
            )
        };
        let protocol = whole(1, wrappers().iter().enumerate().map(pair).collect());
        for stop in [None, Some((Signal::TERM, 15 + 7 * position)), Some((Signal::KILL, 50 - 7 * position))] {
            check_run(&protocol, &[], stop).unwrap();
        }
    }
}

fn any_case() -> impl Strategy<Value = Value> {
    // A golden file cannot go with the rows from a reply that may be around it.
    let calls: Vec<Value> = actions().into_iter().filter(|call| call.get("golden").is_none()).collect();
    let extras = select(vec![
        json!({}),
        json!({}),
        json!({}),
        json!({"known_failure": "why"}),
        json!({"when": "size(cases) > 1"}),
    ]);
    select(calls).prop_recursive(3, 10, 3, move |inner| {
        let list = |prefix: &'static str, count| {
            prop::collection::vec(inner.clone(), count).prop_map(move |cases| named(prefix, cases))
        };
        (select(wrappers()), extras.clone(), list("s", 1..4), list("z", 0..2))
            .prop_map(|(wrapper, extras, steps, cleanup)| merged(around(&wrapper, "", steps, cleanup), &extras))
    })
}

fn named(prefix: &str, cases: Vec<Value>) -> Vec<Value> {
    cases
        .into_iter()
        .enumerate()
        .map(|(number, case)| merged(case, &json!({"name": format!("{prefix}{number}")})))
        .collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 50, max_shrink_iters: 0, rng_seed: prop::test_runner::RngSeed::Fixed(10), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_tree_verifies_and_scores_alike(format in 1..3u8, cases in prop::collection::vec(any_case(), 1..3), stop in any_stop()) {
        check_run(&whole(format, named("c", cases)), &[], stop)?;
    }
}
