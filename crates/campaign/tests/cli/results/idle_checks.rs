//! A check that checks nothing is refused or warned of, and `diff` and `score` tell the truth.

use crate::support::*;

#[test]
fn what_is_most_likely_not_meant_is_warned_of_and_still_runs() {
    let many = repeated("echo", json!(2), json!({}));
    let flow = json!({"name": "f", "steps": [echo("s")]});
    let params = json!({"w": {"default": "x"}});
    let expecting = |check: &str| json!({"params": params, "cases": [merged(echo("a"), &json!({"expect": check}))]});
    let gate = |case: &Value, check: &str| json!({"cases": [case], "gates": {"g": check}});
    for (doubtful, sound, warning) in [
        (
            expecting("!text.contains('${{ params.w }}')"),
            expecting("!text.contains(params.w)"),
            "write `params.w` outside",
        ),
        (expecting("percentile([1], 0.95) == 1"), expecting("percentile([1], 99.9) == 1"), "did you mean 95?"),
        (
            gate(&many, "receipts.all(r, r.latency_seconds < 9)"),
            gate(&many, "trials.a.all(r, r.latency_seconds < 9) && size(receipts) == 1"),
            "`trials.a` has them all",
        ),
        (
            gate(&flow, "receipts.all(r, r.tool != 'delete')"),
            gate(&flow, "receipts.all(r, r.outcome == 'ok')"),
            "in place of its calls",
        ),
        (
            merged(expecting("true"), &json!({"arms": {"x": {"w": "y"}}})),
            merged(expecting("params.w == 'y'"), &json!({"arms": {"x": {"w": "y"}}})),
            "the param w, which nothing reads",
        ),
    ] {
        let sandbox = Sandbox::new();
        sandbox.run(&protocol(&[], doubtful), &[]).passed().on_stderr(warning);
        sandbox.campaign(&["check", "p.json", "--strict"]).exits(1).on_stderr(warning);
        sandbox.write("p.json", protocol(&[], sound)).campaign(&["check", "p.json", "--strict"]).exits(0);
    }
}

#[test]
fn a_default_argument_that_no_tool_has_is_warned_of() {
    let tools = r#"[{"name": "echo", "inputSchema": {"properties": {"session": {}}}}]"#;
    let rest = json!({"defaults": {"arguments": {"sesion": 1, "session": 2}}, "cases": [echo("a")]});
    let sandbox = Sandbox::new();
    let run = sandbox.run(&protocol(&["--tools", tools], rest), &[]);
    run.passed().on_stderr("`sesion` of `defaults.arguments`").never_says("argument `session`");
    assert_eq!(run.receipt("a")["arguments"]["session"], 2);
    sandbox.campaign(&["check", "p.json", "--live", "--strict"]).exits(1).on_stderr("did you mean `session`?");
}

#[test]
fn failed_gates_that_compare_does_not_read_are_named() {
    let rest = |check: &str| {
        let gates = json!({"read": "true", "unread": "false"});
        protocol(&[], json!({"rounds": 2, "cases": [echo("a")], "gates": gates, "compare": {"g": check}}))
    };
    let sandbox = Sandbox::new();
    sandbox
        .run(&rest("arms.default.gates.read.all(met, met)"), &[])
        .passed()
        .on_stderr("the gate unread failed in 2 of 2 rounds");
    sandbox.run(&rest("size(arms.default.status) == 2"), &[]).passed().never_says("nothing in `compare`");
}

fn replying(result: Value, golden: Value) -> Value {
    of_cases(json!([{"name": "a", "tool": "reply", "arguments": {"result": result}, "golden": golden}]))
}

#[test]
fn a_golden_file_covers_what_is_no_text() {
    let blocks: [fn(&str) -> Value; 4] = [
        |data| json!({"type": "image", "mimeType": "image/png", "data": data}),
        |data| json!({"type": "resource", "resource": {"uri": "a://b", "blob": data}}),
        |data| json!({"type": "resource", "resource": {"uri": "a://b", "text": data}}),
        |data| json!({"type": "resource_link", "name": "n", "uri": data}),
    ];
    for block in blocks {
        let sandbox = Sandbox::new();
        let with = |data: &str, id: u8| {
            let result = json!({"content": [block(data)], "structuredContent": {"id": id, "n": 1}});
            replying(result, json!({"file": "g.json", "ignore": ["$.id"]}))
        };
        sandbox.run(&with("AAAA", 1), &["--update"]).passed();
        sandbox.run(&with("AAAA", 2), &[]).passed().never_says("g.json");
        sandbox.run(&with("BBBB", 1), &[]).has("failed", &["case:a"]).on_stderr("attachments");
        sandbox
            .write("g.json", r#"{"n": 1}"#)
            .run(&with("BBBB", 1), &[])
            .passed()
            .on_stderr("g.json holds only the payload");
    }
}

#[test]
fn a_golden_file_tells_a_whole_number_from_its_nearest_float() {
    for (reply, file, status) in [
        ("9007199254740993", "9007199254740992.0", "failed"),
        ("9.007199254740992e15", "9007199254740993", "failed"),
        ("100", "1e2", "passed"),
        ("0", "-0.0", "passed"),
        ("0.1", "0.10000000000000001", "passed"),
    ] {
        let protocol = replying(json!({"content": [{"type": "text", "text": reply}]}), "g.json".into());
        assert_eq!(Sandbox::new().write("g.json", file).run(&protocol, &[]).summary["status"], status, "{reply}");
    }
}

#[test]
fn an_ignore_that_leaves_nothing_is_warned_of() {
    for (path, payload) in
        [("$..*", json!({"a": 1})), ("$.*", json!({"a": 1})), ("$[*]", json!([1])), ("$.a.b", json!({"a": {"b": 1}}))]
    {
        let protocol = replying(
            json!({"content": [{"type": "text", "text": payload.to_string()}]}),
            json!({"file": "g.json", "ignore": [path]}),
        );
        Sandbox::new().write("g.json", payload).run(&protocol, &[]).passed().on_stderr("leaves no value to compare");
    }
}

#[test]
fn an_update_that_writes_no_file_does_not_pass() {
    let shared =
        json!({"name": "a", "tool": "echo", "for_each": [1, 2], "arguments": {"v": "${{ item }}"}, "golden": "g.json"});
    Sandbox::new().run(&of_cases(json!([shared])), &["--update"]).has("failed", &["run:complete"]).exits(1);
    let flaky =
        repeated("echo", json!({"count": 2, "min_pass_rate": 0.5}), json!({"expect": "trial == 1", "golden": true}));
    Sandbox::new().run(&of_cases(json!([flaky])), &["--update"]).exits(1).on_stderr("not written");
}

#[test]
fn a_run_that_sent_nothing_or_judged_by_another_program_reproduces_nothing() {
    let sandbox = Sandbox::new();
    let diff = |first: &Value, second: &Value, between: &dyn Fn()| {
        let a = sandbox.run(first, &[]);
        between();
        sandbox.campaign(&["diff", a.passed().path(), sandbox.run(second, &[]).passed().path()])
    };
    let skipped =
        protocol(&[], json!({"cases": [merged(echo("a"), &json!({"when": "false"}))], "gates": {"g": "true"}}));
    diff(&skipped, &skipped, &|| ()).exits(1).on_stdout("B sent no case");
    let of_catalog = protocol(&[], json!({"gates": {"g": "size(catalog.schemas) > 0"}}));
    diff(&of_catalog, &of_catalog, &|| ()).exits(0);
    let judged_by =
        |argv: Value| protocol(&[], json!({"inputs": ["judge.sh"], "cases": [echo("a"), {"name": "j", "exec": argv}]}));
    let script = judged_by(json!(["sh", "./judge.sh", "${{ run.workspace }}"]));
    sandbox.write("judge.sh", "test -d $1");
    diff(&script, &script, &|| ()).exits(0);
    diff(&script, &judged_by(json!(["true"])), &|| ()).exits(1).on_stdout("cases.j.exec.argv");
    diff(&script, &script, &|| _ = sandbox.write("judge.sh", "true")).exits(1).on_stdout("different checks");
}

#[test]
fn score_exits_as_run_did() {
    let missing = json!({"experiment": "t", "server": {"command": "no-such-program"}, "cases": [echo("a")]});
    let unmet_setup = json!({"setup": [{"name": "s", "exec": ["false"]}]});
    for (protocol, code) in
        [(merged(missing.clone(), &json!({"rounds": 2})), 4), (merged(missing.clone(), &unmet_setup), 1), (missing, 4)]
    {
        let sandbox = Sandbox::new();
        let run = sandbox.run(&protocol, &[]);
        run.exits(code);
        sandbox.campaign(&["score", run.path()]).exits(code);
    }
}

#[test]
fn calls_of_unknown_tools_do_not_each_list_a_large_catalog_again() {
    let tools: Value = (0..2000).map(|number| json!({"name": format!("t{number}"), "inputSchema": {}})).collect();
    let case = json!({"name": "a", "tool": "absent${{ item }}", "for_each": "${{ range(100) }}"});
    let protocol = protocol(&["--tools", &tools.to_string()], json!({"format_version": 2, "cases": [case]}));
    let run = Sandbox::new().run(&protocol, &[]);
    assert_eq!(run.summary["blockers"].as_array().unwrap().len(), 100);
    assert!(run.sent("tools/list").len() < 10);
}

#[test]
fn a_chain_of_failed_measures_names_its_first() {
    let link = |number: usize| {
        (
            format!("m{number}"),
            if number == 0 { "mean([])".to_owned() } else { format!("measures.m{} + 1", number - 1) },
        )
    };
    let run = Sandbox::new()
        .run(&protocol(&[], json!({"cases": [echo("a")], "measures": (0..50).map(link).collect::<Value>()})), &[]);
    let why = run.summary["gate_details"]["measure:m49"]["clauses"][0]["why"].as_str().unwrap();
    assert!(why.starts_with("the measure m0 failed") && why.matches("the measure").count() == 1, "{why}");
}
