//! `steps` and `finally`.

use rustix::process::Signal;

use crate::support::*;

fn run(cases: Value) -> Run {
    Sandbox::new().run(&of_cases(cases), &[])
}

fn sends(name: &str, value: Value) -> Value {
    json!({"name": name, "tool": "echo", "arguments": {"v": value}})
}

fn unmet(name: &str) -> Value {
    merged(sends(name, json!(1)), &json!({"expect": "payload.v == 2"}))
}

fn step_outcomes(flow: &Value) -> Value {
    flow["steps"].as_object().unwrap().iter().map(|(name, step)| (name, step["outcome"].clone())).collect()
}

#[test]
fn each_row_and_trial_sees_its_own_steps_whatever_is_in_flight() {
    let create = json!({"name": "create", "tool": "later", "arguments": {"id": "${{ item }}-${{ trial }}", "seconds": "${{ double(trial % 3) * 0.01 }}"}});
    let read = merged(
        sends("read", json!("${{ steps.create.payload.id }}")),
        &json!({"expect": "payload.v == item + '-' + string(trial)"}),
    );
    let flow = json!({"name": "f", "for_each": {"from": ["a", "b"], "concurrency": 2}, "repeat": {"count": 6, "concurrency": 4},
                      "steps": [create, read], "expect": "payload.v == steps.create.payload.id && text.contains(item)"});
    let gates = json!({"g": "trials.f_2[3].steps.read.payload.v == 'b-4' && cases.f_1.steps.create.tool == 'later'"});
    let run = Sandbox::new().run(&protocol(&[], json!({"cases": [flow], "gates": gates})), &[]);
    assert_eq!(run.passed().summary["gates"], json!({"case:f_1": true, "case:f_2": true, "g": true}));
    let trial = &run.trials("f_1")[1];
    assert_eq!((&trial["action"], &trial["payload"]), (&json!("steps"), &json!({"v": "a-2"})));
    assert!(trial["latency_seconds"].as_f64() >= trial["steps"]["create"]["latency_seconds"].as_f64());
}

#[test]
fn an_unmet_flow_names_its_row_trial_and_step_and_shows_the_values() {
    let read = merged(sends("read", json!("${{ trial }}")), &json!({"expect": "payload.v != item.bad"}));
    let rows = json!({"from": [{"id": "x", "bad": 0}, {"id": "y", "bad": 2}], "name": "id"});
    let run = run(json!([{"name": "f", "for_each": rows, "repeat": 3, "steps": [read, echo("after")]}]));
    run.has("failed", &["case:f_y"]).ended("f_y", "tool_error");
    run.on_stderr("in trial 2, in the step read, steps.read.payload.v is 2").on_stderr(r#"sent: echo {"v":2}"#);
    assert_eq!(step_outcomes(&run.receipt("f_y")), json!({"read": "ok"}));
}

#[test]
fn the_outcome_is_that_of_the_first_unmet_step() {
    let flow =
        |name: &str, step: Value| json!({"name": name, "steps": [merged(json!({"name": "s"}), &step), echo("next")]});
    let run = run(json!([
        flow("refused", json!({"tool": "refuse"})),
        flow("meant", json!({"tool": "refuse", "outcome": ["tool_error", "rpc_error"]})),
        flow("lacking", json!({"tool": "echo", "requires": {"tools": ["none"]}})),
        flow("broken", json!({"tool": "${{ cases.meant.payload.none }}"})),
        {"name": "idle", "steps": [{"name": "s", "tool": "echo", "when": "false"}]},
    ]));
    run.ended("refused", "rpc_error").ended("meant", "ok").ended("lacking", "unsupported").ended("broken", "not_sent");
    run.ended("idle", "skipped").has("failed", &["case:refused", "case:lacking", "case:broken"]);
    assert_eq!(run.summary["gate_details"]["case:lacking"]["status"], "blocked");
}

#[test]
fn finally_runs_after_a_miss_and_skips_what_has_nothing_to_clean_up() {
    let create = |name: &str| sends(name, json!(name));
    let delete = |step: &str| sends(&format!("delete_{step}"), json!(format!("${{{{ steps.{step}.payload.v }}}}")));
    let refused = json!({"name": "two", "tool": "reply", "arguments": {"result": {"content": [], "isError": true}}});
    let run = run(json!([
        {"name": "f", "steps": [create("one"), refused, create("three")], "finally": [delete("one"), delete("two"), delete("three")]},
        {"name": "untidy", "steps": [echo("a")], "finally": [unmet("clean"), echo("rest")]},
    ]));
    assert_eq!(
        step_outcomes(&run.receipt("f")),
        json!({"one": "ok", "two": "tool_error", "delete_one": "ok", "delete_two": "skipped", "delete_three": "skipped"})
    );
    run.has("failed", &["case:f", "case:untidy"]).on_stderr("in the step clean");
    assert_eq!(run.receipt("untidy")["steps"]["rest"]["finally"], true);
}

#[test]
fn the_timeout_of_a_flow_cuts_its_steps_and_leaves_every_finally() {
    let inner =
        json!({"name": "inner", "steps": [{"name": "stuck", "tool": "hang"}], "finally": [echo("inner_clean")]});
    let run = run(json!([
        {"name": "hangs", "timeout": 0.2, "steps": [inner, echo("never")], "finally": [echo("clean")]},
        {"name": "sleeps", "timeout": 0.1, "steps": [echo("a"), {"sleep": 600}], "finally": [echo("clean")]},
    ]));
    run.ended("hangs", "timeout").ended("sleeps", "timeout").has("failed", &["case:hangs", "case:sleeps"]);
    assert_eq!(step_outcomes(&run.receipt("hangs")), json!({"inner": "timeout", "clean": "ok"}));
    assert_eq!(run.receipt("hangs")["steps"]["inner"]["steps"]["inner_clean"]["outcome"], "ok");
}

#[test]
fn finally_outlasts_a_first_signal_but_not_a_second_or_a_kill() {
    let slow = json!({"name": "slow", "tool": "hold"});
    for (cleanup, second, outcome) in [
        (echo("clean"), None, "ok"),
        (slow.clone(), Some(Signal::TERM), "not_sent"),
        (slow, Some(Signal::KILL), "not_sent"),
    ] {
        let sandbox = Sandbox::new();
        let flow = json!({"name": "f", "steps": [sends("first", json!("begun")), {"sleep": 600}, echo("never")], "finally": [cleanup, echo("last")]});
        let child = sandbox.start(&of_cases(json!([flow])), &["--campaign-id", "r"]);
        wait_for_call(&sandbox, r#"\\\"begun"#);
        send(&child, Signal::TERM);
        second.inspect(|_| wait_for_call(&sandbox, "hold")).into_iter().for_each(|signal| send(&child, signal));
        let run = sandbox.finish_or_seal(child);
        run.has("failed", &["case:f", "run:complete"]);
        let steps = step_outcomes(&run.receipt("f"));
        assert_eq!((&steps["last"], &steps["never"]), (&json!(outcome), &Value::Null));
    }
}

#[test]
fn previous_pages_through_a_list() {
    let page = json!({"name": "page", "tool": "echo", "arguments": {"n": "${{ previous == null ? 1 : previous.payload.n + 1 }}"},
                      "until": {"check": "payload.n == 3", "every": 0}});
    let flow = json!({"name": "f", "steps": [page], "expect": "steps.page.earlier.map(p, p.payload.n) == [1, 2]"});
    let retried = json!({"name": "retried", "steps": [merged(sends("s", json!("${{ previous == null ? 1 : 2 }}")), &json!({"expect": "payload.v == 2"}))],
                         "until": {"check": "outcome == 'ok'", "every": 0}});
    let run = run(json!([page, merged(page.clone(), &json!({"name": "many", "repeat": 2})), flow, retried]));
    assert_eq!([run.passed().receipts("page").len(), run.receipts("retried").len()], [3, 2]);
    assert_eq!(run.trials("many")[1]["earlier"].as_array().unwrap().len(), 2);
}

#[test]
fn steps_take_background_await_restart_rows_and_trials() {
    let state = |name: &str| json!({"name": name, "tool": "state"});
    let steps = json!([
        {"name": "held", "tool": "hold", "background": true}, {"name": "free", "tool": "release"}, {"await": "held"},
        state("before"), {"restart": true}, merged(state("after"), &json!({"expect": "payload.pid != steps.before.payload.pid"})),
        merged(sends("many", json!("${{ trial }}")), &json!({"repeat": {"count": 3, "concurrency": 3}})),
        merged(sends("each", json!("${{ item }}")), &json!({"for_each": "${{ steps.many.trials.map(t, t.payload.v) }}"})),
        merged(sends("listed", json!("${{ item }}")), &json!({"for_each": [7, 8]})),
    ]);
    let run = run(
        json!([{"name": "f", "steps": steps, "expect": ["steps.listed_2.payload.v == 8", "steps.held.outcome == 'ok'"]}]),
    );
    assert_eq!(run.passed().receipt("f")["steps"]["each_3"]["payload"]["v"], 3);
}

#[test]
fn a_secret_goes_from_step_to_step_and_reaches_no_file() {
    let secret = sha256(b"secret");
    let sandbox = Sandbox::new().with_env("SECRET", &secret);
    let check = "test '${{ steps.get.payload.value }}' = \"$SECRET\"";
    let steps = json!([{"name": "get", "tool": "env", "arguments": {"name": "SECRET"}}, script("use", check)]);
    let rest = json!({"secrets": {"env": ["SECRET"]}, "cases": [{"name": "f", "steps": steps, "repeat": {"count": 4, "concurrency": 2}}]});
    sandbox.run(&protocol(&[], rest), &[]).passed().never_holds(&secret);
}

#[test]
fn a_step_has_a_golden_file_for_each_row() {
    let sandbox = Sandbox::new();
    let flow = |value: &str| {
        of_cases(
            json!([{"name": "f", "for_each": [1, 2], "steps": [merged(sends("s", json!(value)), &json!({"golden": true}))]}]),
        )
    };
    sandbox.run(&flow("${{ item }}"), &["--update"]).exits(0);
    assert_eq!(read_json(sandbox.path("golden/t/f_2.s.json")), json!({"v": 2}));
    sandbox.run(&flow("${{ item }}"), &[]).passed();
    sandbox.run(&flow("${{ 1 }}"), &[]).has("failed", &["case:f_2"]);
}

#[test]
fn the_default_expect_holds_for_every_tool_call_that_ends_ok() {
    let poll = json!({"name": "poll", "tool": "echo", "arguments": {"v": "${{ previous == null ? 'Traceback' : 'fine' }}"}, "until": {"check": "payload.v == 'fine'", "every": 0}});
    let cases = json!([
        sends("named", json!("Traceback")), {"name": "f", "steps": [sends("s", json!("Traceback"))]}, poll,
        {"name": "refused", "tool": "refuse", "outcome": "rpc_error"}, {"name": "local", "exec": ["echo", "Traceback"]}, echo("fine"),
    ]);
    let rest = json!({"defaults": {"expect": "!text.contains('Traceback')"}, "cases": cases, "gates": {"g": "cases.named.outcome == 'ok'"}});
    Sandbox::new().run(&protocol(&[], rest), &[]).has("failed", &["case:named", "case:f", "case:poll"]);
}

#[test]
fn a_selector_takes_a_flow_whole() {
    let tagged = merged(sends("b", json!("${{ cases.first.payload.v }}")), &json!({"tags": ["x"]}));
    let cases =
        json!([echo("first"), echo("other"), {"name": "f", "steps": [echo("a"), tagged], "finally": [echo("c")]}]);
    for flags in [["--only", "f"], ["--tag", "x"]] {
        assert_eq!(Sandbox::new().run(&of_cases(cases.clone()), &flags).exits(0).stderr.matches(" met ").count(), 5);
    }
}

#[test]
fn mistakes_are_refused_with_their_place() {
    let reads = |name: &str, step: &str| sends(name, json!(format!("${{{{ steps.{step}.payload }}}}")));
    let flow = |steps: Value, more: Value| json!({"cases": [merged(json!({"name": "f", "steps": steps}), &more)]});
    let nested = |depth| (0..depth).fold(echo("a"), |inner, _| json!({"name": "f", "steps": [inner]}));
    let restart = json!([echo("a"), {"restart": true}]);
    for (rest, cause) in [
        (flow(json!([echo("create"), reads("b", "craete")]), json!({})), "did you mean `create`?"),
        (flow(json!([reads("a", "b"), echo("b")]), json!({})), "the step `b` has not run yet"),
        (
            flow(json!([{"name": "in", "steps": [reads("a", "b")]}, echo("b")]), json!({})),
            "the step `b` has not run yet",
        ),
        (
            flow(json!([merged(echo("a"), &json!({"background": true})), reads("b", "a")]), json!({})),
            "may still be running",
        ),
        (flow(json!([echo("a")]), json!({"expect": "steps.a.paylod == 1"})), "unknown field of a receipt `paylod`"),
        (
            merged(flow(json!([echo("a")]), json!({})), &json!({"gates": {"g": "cases.f.steps.b.met"}})),
            "unknown step `b`",
        ),
        (json!({"cases": [reads("a", "b")]}), "`steps` cannot be used here"),
        (json!({"cases": [sends("a", json!("${{ previous }}"))]}), "`previous` cannot be used here"),
        (json!({"cases": [merged(echo("a"), &json!({"finally": []}))]}), "`finally` has no meaning with `tool`"),
        (json!({"cases": [merged(echo("a"), &json!({"outcome": []}))]}), "nothing can meet"),
        (flow(json!([{"sleep": 1}]), json!({})), "`steps` has no case"),
        (
            flow(restart.clone(), json!({"repeat": {"count": 2, "concurrency": 2}})),
            "`restart` cannot go with concurrency",
        ),
        (
            flow(restart.clone(), json!({"for_each": {"from": [1], "concurrency": 2}})),
            "`restart` cannot go with concurrency",
        ),
        (flow(json!([merged(echo("a"), &json!({"repeat": 100_001}))]), json!({})), "limit of 100,000"),
        (json!({"cases": [nested(9)]}), "deeper than the limit of 8"),
    ] {
        let sandbox = Sandbox::new();
        sandbox
            .write("p.json", protocol(&[], rest))
            .campaign(&["check", "p.json"])
            .exits(2)
            .on_stderr(cause)
            .on_stderr("p.json:1:");
    }
    run(json!([nested(8)])).passed();
    let by_param = flow(restart, json!({"repeat": {"count": 2, "concurrency": "${{ params.n }}"}}));
    let sandbox = Sandbox::new();
    sandbox.run(&protocol(&[], merged(by_param, &json!({"params": {"n": {"default": 1}}}))), &[]).passed();
    sandbox.campaign(&["run", "p.json", "--set", "n=2"]).exits(2).on_stderr("`restart` cannot go with concurrency");
}

#[test]
fn a_flow_that_outgrows_its_limit_while_it_runs_is_ended() {
    let idle = json!({"name": "idle", "tool": "echo", "when": "item < 0", "for_each": "${{ range(60000) }}"});
    let run =
        run(json!([{"name": "f", "steps": [{"name": "rows", "for_each": "${{ range(60000) }}", "steps": [idle]}]}]));
    run.has("failed", &["case:f"]).on_stderr("limit of 100,000");
}

#[test]
fn range_and_repeat_make_values_within_the_budget() {
    let run = run(json!([
        merged(
            sends("made", json!("${{ [range(3), 'ab'.repeat(2), range(0)] }}")),
            &json!({"expect": "payload.v == [[0, 1, 2], 'abab', []]"})
        ),
        sends("long", json!("${{ range(1000000000000) }}")),
        sends("wide", json!("${{ 'ab'.repeat(9000000000000000000) }}")),
        sends("negative", json!("${{ range(-1) }}")),
    ]));
    run.has("failed", &["case:long", "case:wide", "case:negative"])
        .on_stderr("budget")
        .on_stderr("a count of 0 or more");
}

#[test]
fn the_deepest_reply_can_be_read_back_from_the_deepest_flow() {
    let reply = format!(
        r#"{{"jsonrpc":"2.0","id":ID,"result":{{"content":[],"structuredContent":{{"v":{}{}}}}}}}"#,
        "[".repeat(campaign_json::Limits::MESSAGE.depth - 3),
        "]".repeat(campaign_json::Limits::MESSAGE.depth - 3)
    );
    let again = json!({"repeat": 1, "until": {"check": "previous != null", "every": 0}});
    let call = json!({"name": "a", "tool": "raw", "arguments": {"line": reply, "after": "0a"}});
    let flow = (0..8).fold(merged(call, &again), |inner, _| json!({"name": "f", "steps": [inner], "repeat": 1}));
    let sandbox = Sandbox::new();
    let run = sandbox.run(&of_cases(json!([flow])), &[]);
    sandbox.campaign(&["score", run.passed().path(), "--protocol", "p.json"]).exits(0);
}
