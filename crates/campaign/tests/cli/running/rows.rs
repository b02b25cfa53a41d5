//! Rows in flight, rows that share a gate, and rows from a reply.

use rustix::process::Signal;

use crate::support::*;

#[test]
fn rows_run_at_their_concurrency() {
    let gauge = |rows: Value| json!({"name": "g", "tool": "gauge", "arguments": {"reach": 3}, "expect": "payload.most == 3", "for_each": {"from": rows, "concurrency": 3}});
    for rows in [json!(vec![0; 7]), json!("${{ range(7) }}")] {
        assert_eq!(Sandbox::new().run(&of_cases(json!([gauge(rows)])), &[]).passed().summary["receipt_count"], 7);
    }
}

#[test]
fn rows_with_a_pass_rate_share_one_gate_on_all_their_trials() {
    let rest = |rows: Value| {
        let for_each = json!({"from": rows, "min_pass_rate": "${{ params.rate }}"});
        let case = json!({"name": "a", "tool": "echo", "for_each": for_each, "repeat": 4, "expect": "trial <= item"});
        let measures = json!({"rows": "rows.a.map(r, [r.name, r.item, r.passes, r.rate, r.trials.map(t, t.met)])"});
        protocol(&[], json!({"params": {"rate": {"default": 0.75}}, "cases": [case], "measures": measures}))
    };
    for rows in [json!([4, 2]), json!("${{ [4, 2] }}")] {
        let sandbox = Sandbox::new();
        let run = sandbox.run(&rest(rows.clone()), &[]);
        assert_eq!(run.passed().summary["gates"], json!({"case:a": true}));
        assert_eq!(
            run.summary["measures"]["rows"],
            json!([["a_1", 4, 4, 1.0, [true, true, true, true]], ["a_2", 2, 2, 0.5, [true, true, false, false]]])
        );
        sandbox
            .run(&rest(rows), &["--set", "rate=0.76"])
            .has("failed", &["case:a"])
            .on_stderr("6 of 8 are")
            .on_stderr("in the row a_2, in trial 3");
        assert_eq!(sandbox.campaign(&["run", "p.json", "--failed", "--json"]).exits(0).json()["receipt_count"], 2);
    }
}

#[test]
fn no_pass_rate_allows_for_a_row_that_was_not_measured() {
    let case = |step: Value| json!({"name": "a", "for_each": {"from": [{"v": 1}, {}], "min_pass_rate": 0}, "steps": [merged(json!({"name": "s", "tool": "echo"}), &step)]});
    let run =
        |step, gates: Value| Sandbox::new().run(&protocol(&[], json!({"cases": [case(step)], "gates": gates})), &[]);
    run(json!({"expect": "false"}), json!({})).passed();
    run(json!({"arguments": {"v": "${{ item.v }}"}}), json!({"g": "rows.a.exists(r, r.rate == 1.0)"}))
        .has("failed", &["case:a", "g"]);
    run(json!({"requires": {"tools": ["none"]}}), json!({})).has("blocked", &["case:a"]);
}

#[test]
fn rows_that_are_sorted_by_a_secret_are_each_sent_once() {
    // Its marker sorts before `aaa`, and it after.
    let secret = format!("z{}", sha256(b"secret"));
    let sandbox = Sandbox::new().with_env("SECRET", &secret);
    let list = json!({"name": "list", "tool": "echo", "arguments": {"ids": ["aaa", "${{ env.SECRET }}"]}});
    let each = merged(
        script("each", "echo ${{ item }} >> ${{ protocol.dir }}/got"),
        &json!({"for_each": "${{ cases.list.payload.ids.sort() }}"}),
    );
    let run = sandbox.run(&protocol(&[], json!({"secrets": {"env": ["SECRET"]}, "cases": [list, each]})), &[]);
    assert_eq!(run.passed().never_holds(&secret).receipt("each_1")["item"], "aaa");
    assert_eq!(std::fs::read_to_string(sandbox.path("got")).unwrap(), format!("aaa\n{secret}\n"));
    sandbox.campaign(&["verify", run.path()]).on_stdout("what list, each asked is partly made from");
}

#[test]
fn trials_that_read_all_cases_are_scored_alike_by_run_score_and_seal() {
    let early = json!({"name": "early", "tool": "later", "arguments": {"seconds": "${{ trial == 1 ? 0.0 : 0.3 }}"}, "background": true,
                       "repeat": 2, "expect": "size(cases) == trial - 1"});
    let cases = json!([early, {"name": "between", "tool": "later", "arguments": {"seconds": 0.15}}, {"await": "early"},
                       {"name": "last", "tool": "hang", "timeout": "${{ params.wait }}", "outcome": "timeout"}]);
    let whole = protocol(&[], json!({"params": {"wait": {"default": 0.01}}, "cases": cases}));
    let sandbox = Sandbox::new();
    let run = sandbox.run(&whole, &[]);
    assert_eq!(sandbox.campaign(&["score", run.path(), "--json"]).json()["gate_details"], run.summary["gate_details"]);
    let child = sandbox.start(&whole, &["--campaign-id", "r", "--set", "wait=600"]);
    wait_for_call(&sandbox, "hang");
    send(&child, Signal::KILL);
    assert_eq!(sandbox.finish_or_seal(child).summary["gates"]["run:complete"], false);
}

#[test]
fn a_row_that_is_put_together_into_a_credential_reaches_no_file() {
    let token = fake_token();
    let parts = json!({"name": "parts", "tool": "echo", "arguments": {"a": token[..2], "b": token[2..]}});
    let each = json!({"name": "each", "tool": "echo", "for_each": "${{ [cases.parts.payload.a + cases.parts.payload.b] }}",
                      "arguments": {"v": "${{ item }}"}, "expect": "false"});
    let cases = json!([parts, each, {"name": "f", "steps": [each]}]);
    Sandbox::new().run(&of_cases(cases), &[]).never_holds(&token);
}
