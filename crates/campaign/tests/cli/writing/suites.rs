//! `extends`, `setup`, default arguments, tags, known failures and notifications.

use crate::support::*;

fn order(run: &Run) -> Vec<String> {
    let files = files_below(&run.folder.join("receipts"));
    let mut receipts: Vec<Value> = files.iter().map(read_json).collect();
    receipts.sort_by_key(|receipt| receipt["seq"].as_u64());
    receipts.iter().map(|receipt| receipt["case"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn bases_merge_in_order_and_their_paths_start_at_their_own_folder() {
    let sandbox = Sandbox::new();
    sandbox
        .write("shared/fixture", "from the base")
        .write("shared/rows.csv", "v\nrow\n")
        .write("shared/serve.sh", format!("exec {}", testserver()));
    sandbox.write(
        "shared/root.json",
        json!({"params": {"a": {"default": 1}, "b": {"default": 1}}, "setup": [echo("root")]}),
    );
    sandbox.write("shared/other.json", json!({"extends": "root.json", "teardown": [echo("other_end")]}));
    let base = json!({
        "extends": "root.json",
        "server": {"command": "sh", "args": ["serve.sh"]},
        "files": {"workspace/copy": {"from": "fixture"}},
        "cases": [
            {"name": "cat", "exec": ["cat", "fixture", "${{ protocol.dir }}/fixture"]},
            {"name": "r", "tool": "echo", "for_each": {"from": "rows.csv"}, "arguments": "${{ item }}"},
        ],
        "teardown": [echo("base_end")],
    });
    sandbox.write("shared/base.json", base);
    let own = json!({
        "extends": ["shared/base.json", "shared/other.json"], "experiment": "t", "params": {"b": {"default": 2}},
        "cases": [echo("own")], "teardown": [echo("own_end")], "gates": {"g": "params == {'a': 1, 'b': 2}"},
    });
    let run = sandbox.write("p.json", own).sealed(sandbox.campaign(&["run", "."]));
    assert_eq!(order(run.passed()), ["root", "cat", "r_1", "own", "own_end", "other_end", "base_end"]);
    assert_eq!(run.text("workspace/copy"), "from the base");
    std::fs::remove_dir_all(sandbox.path("shared")).unwrap();
    sandbox.campaign(&["verify", run.path()]).exits(0);
    sandbox.campaign(&["score", run.path()]).exits(0);
}

#[test]
fn a_mistake_in_a_base_is_shown_there_and_a_cycle_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("p.json", merged(of_cases(json!([echo("a")])), &json!({"extends": "b/base.json"})));
    let check = |base: &str| sandbox.write("b/base.json", base).campaign(&["check", "p.json"]);
    check("{\n\"cases\": [\n{\"name\": \"b\", \"tol\": \"t\"}]}")
        .exits(2)
        .on_stderr("b/base.json:3:15")
        .on_stderr("`tool`");
    check("{\"titel\": 1}").exits(2).on_stderr("b/base.json:1:2");
    check("{\n\"title\" 1}").exits(2).on_stderr("b/base.json:2:");
    check("{\"extends\": \"../p.json\"}").exits(2).on_stderr("cycle");
    check("{\"extends\": \"none.json\"}").exits(2).on_stderr("cannot read none.json");
    sandbox.write("b/base.json", "{\"extends\": \"../p.json\"}").campaign(&["run", "."]).exits(2).on_stderr("cycle");
}

#[test]
fn the_setup_runs_under_only_and_its_programs_before_the_server() {
    let sandbox = Sandbox::new();
    let setup = json!([{"name": "make", "exec": ["sh", "-c", "echo 'exec \"$@\"' > made.sh"]}, echo("log_in")]);
    let mut protocol = protocol(&[], json!({"setup": setup, "cases": [echo("a"), echo("b")]}));
    protocol["server"] = json!({"command": "sh", "args": ["made.sh", testserver()]});
    assert_eq!(order(sandbox.run(&protocol, &["--only", "b"]).passed()), ["make", "log_in", "b"]);
    protocol["cases"] = json!([{"name": "a", "tool": "echo", "when": "false"}]);
    sandbox.run(&protocol, &[]).has("failed", &["run:complete"]);
}

#[test]
fn after_an_unmet_setup_only_the_teardown_is_sent() {
    let unmet = [
        json!({"exec": ["false"]}),
        json!({"tool": "refuse"}),
        json!({"tool": "echo", "requires": {"tools": ["none"]}}),
    ];
    for (action, last) in unmet
        .into_iter()
        .flat_map(|action| [(action.clone(), echo("end")), (action, json!({"name": "end", "exec": ["true"]}))])
    {
        let setup = json!([merged(json!({"name": "s"}), &action), echo("later")]);
        let cases = json!([{"name": "a", "tool": "echo", "blocked_if": "true"}]);
        let sandbox = Sandbox::new();
        let run = sandbox.run(&protocol(&[], json!({"setup": setup, "cases": cases, "teardown": [last]})), &[]);
        run.ended("later", "not_sent")
            .ended("a", "not_sent")
            .ended("end", "ok")
            .exits(1)
            .on_stderr("the setup case s is unmet");
    }
}

#[test]
fn a_default_argument_goes_only_where_it_is_declared_and_not_set() {
    let tools = r#"[{"name": "echo", "inputSchema": {"properties": {"session": {}, "where": {}}}}, {"name": "bare", "inputSchema": {}}]"#;
    let rest = json!({
        "defaults": {"arguments": {"session": "${{ cases.start.payload.id }}", "where": "${{ run.workspace }}", "other": 1}},
        "setup": [{"name": "start", "tool": "bare", "arguments": {"id": 7}}],
        "cases": [
            {"name": "a", "tool": "echo", "expect": "payload.session == 7 && payload.where.endsWith('workspace') && size(payload) == 2"},
            {"name": "b", "tool": "echo", "arguments": {"session": null}, "expect": "payload.session == null"},
            {"name": "c", "tool": "bare", "expect": "payload == {}"},
        ],
    });
    Sandbox::new().run(&protocol(&["--tools", tools], rest), &[]).passed();
}

#[test]
fn a_known_failure_blocks_until_it_is_met() {
    let known = |expect: &str| {
        of_cases(json!([{"name": "a", "tool": "echo", "expect": expect, "known_failure": "rounds down"}]))
    };
    Sandbox::new().run(&known("false"), &[]).has("blocked", &["case:a"]).on_stderr("rounds down");
    Sandbox::new().run(&known("true"), &[]).has("failed", &["case:a"]).on_stderr("remove its `known_failure`");
}

#[test]
fn selectors_pass_over_protocols_without_a_match() {
    let sandbox = Sandbox::new();
    let failing = json!({"name": "bad", "tool": "echo", "expect": "false"});
    sandbox.write(
        "s/one.json",
        protocol(&[], json!({"experiment": "one", "cases": [merged(echo("a"), &json!({"tags": ["quick"]})), failing]})),
    );
    sandbox.write("s/two.json", protocol(&[], json!({"experiment": "two", "cases": [echo("b")]})));
    let run = |flags: &[&str]| sandbox.campaign(&[&["run", "s"], flags].concat());
    run(&["--failed"]).exits(2).on_stderr("earlier run");
    assert_eq!(order(sandbox.sealed(run(&["--tag", "quick"])).passed()), ["a"]);
    assert_eq!(order(sandbox.sealed(run(&["--only", "b"])).passed()), ["b"]);
    run(&["--tag", "quik"]).exits(2).on_stderr("`quick`");
    run(&["--only", "b", "--only", "none"]).exits(2).on_stderr("--only none");
    run(&[]).exits(1);
    assert_eq!(order(&sandbox.sealed(run(&["--failed"]))), ["bad"]);
    assert_eq!(sandbox.campaign(&["list"]).stdout.matches("partial").count(), 3);
}

#[test]
fn a_receipt_has_the_notifications_of_its_own_call() {
    let cases = json!([
        {"name": "a", "tool": "ask", "arguments": {"methods": []},
            "expect": ["notifications.map(n, n.method) == ['notifications/progress', 'notifications/message']", "notifications[1].params.data == 'asking'"]},
        {"name": "b", "tool": "echo", "expect": "notifications == []"},
    ]);
    assert_eq!(
        Sandbox::new().run(&of_cases(cases), &[]).passed().receipt("a")["notifications"][0]["params"]["progress"],
        1
    );
    let asks = json!([{"name": "a", "tool": "meta", "expect": "notifications == [] && payload['io.modelcontextprotocol/logLevel'] == 'debug'"}]);
    Sandbox::new().run(&protocol(&["--era", "modern"], json!({"cases": asks})), &[]).passed();
}

#[test]
fn the_functions_give_the_right_values() {
    let truths = [
        "abs(-3) == 3 && abs(-0.5) == 0.5 && floor(-1.5) == -2 && ceil(1.2) == 2 && round(2.5) == 3 && round(-2.5) == -3",
        "round(1.005, 2) == 1.01 && near(0.1 + 0.2, 0.3, 1e-9) && !near(1, 2, 0.5) && [7, 8][floor(1.5)] == 8",
        "json('{\"a\": [1, null]}').a == [1, null] && to_json({'b': 1, 'a': 'x'}) == '{\"a\":\"x\",\"b\":1}'",
        "[1, 2.5].sum() == 3.5 && [].sum() == 0 && [2, 1.5, 3].min() == 1.5 && ['a', 'c', 'b'].max() == 'c'",
        "[3, 1, 2.5].sort() == [1, 2.5, 3] && ['bb', 'c', 'aa'].sortBy(x, size(x)) == ['c', 'bb', 'aa']",
        "[2, 1, 2, 1.0].distinct() == [2, 1] && [{'a': 1}, 'x', {'a': 1}].distinct() == [{'a': 1}, 'x'] && [[1], [[2]], 3].flatten() == [1, [2], 3]",
        "timestamp('2028-03-01T00:00:00Z') - timestamp('2028-02-28T01:00:00+01:00') == duration('48h')",
        "timestamp('2026-12-25T00:00:00Z').getDayOfWeek() == 5 && receipts.sortBy(r, -r.seq)[0].case == 'a'",
    ];
    let errors = [
        "[].min() == 0",
        "[1, 'a'].sort() != []",
        "json('{') == 1",
        "floor(1e300) > 0",
        "near(1, 1, -1)",
        "timestamp('9999-12-31T00:00:00Z') + duration('2000000h') > timestamp('2000-01-01T00:00:00Z')",
    ];
    let gates: Value = errors
        .iter()
        .enumerate()
        .map(|(number, error)| (format!("e{number}"), json!(format!("{error} || !({error})"))))
        .collect();
    let gates = merged(gates, &json!({"truths": truths}));
    Sandbox::new()
        .run(
            &protocol(
                &[],
                json!({"format_version": 2, "cases": [merged(echo("a"), &json!({"invalid": true}))], "gates": gates}),
            ),
            &[],
        )
        .has("failed", &["e0", "e1", "e2", "e3", "e4", "e5"]);
}
