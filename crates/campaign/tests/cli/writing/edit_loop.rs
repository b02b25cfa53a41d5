//! What an author sees between two edits.

use crate::support::*;

fn unmet(name: &str) -> Value {
    json!({"name": name, "tool": "echo", "arguments": {"v": 1}, "expect": "payload.v == 2"})
}

fn last_lines(finished: &Finished, count: usize) -> Vec<&str> {
    let lines: Vec<&str> = finished.stderr.lines().collect();
    lines[lines.len() - count..].to_vec()
}

#[test]
fn a_run_and_a_folder_end_with_what_failed_and_a_command_that_reruns_it() {
    let sandbox = Sandbox::new();
    let bad = protocol(
        &[],
        json!({"experiment": "bad", "params": {"who": {"default": ""}}, "cases": [echo("a"), unmet("b")]}),
    );
    sandbox.write("my suite/bad.json", bad).write("my suite/good.json", of_cases(json!([echo("a")])));
    let rerun = "campaign run 'my suite/bad.json' --failed --out runs --set \"who=it's me\"";
    for target in ["my suite/bad.json", "my suite"] {
        let finished = sandbox.campaign(&["run", target, "--out", "runs", "--set", "who=it's me"]);
        assert_eq!(last_lines(finished.exits(1), 3)[..2], ["unmet   bad: case:b", &format!("rerun   {rerun}")]);
    }
    let again = Finished::of(sandbox.program("sh").args(["-c", &rerun.replacen("campaign", CAMPAIGN, 1)]));
    again.exits(1).on_stderr("running 1 case");
    sandbox
        .campaign(&["run", "my suite/bad.json", "--only", "b"])
        .on_stderr("rerun   campaign run 'my suite/bad.json' --only b\n");
}

#[test]
fn quiet_prints_what_is_unmet_and_the_last_line() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.run(&of_cases(json!([echo("fine")])), &["--quiet"]).stderr, "passed t: 1 of 1 gates met\n");
    sandbox
        .run(&of_cases(json!([echo("fine"), unmet("b")])), &["--quiet"])
        .on_stderr("payload.v is 1")
        .never_says("fine");
}

#[test]
fn a_green_partial_run_says_which_earlier_cases_it_left_out() {
    let sandbox = Sandbox::new();
    let fresh = json!({"name": "fresh", "tool": "state", "expect": "payload.calls == 1"});
    let whole = of_cases(json!([echo("create"), fresh, echo("later")]));
    sandbox.run(&whole, &[]).exits(1);
    for flags in [&["--failed"][..], &["--only", "fresh"], &["--only", "fresh", "--quiet"]] {
        sandbox.run(&whole, flags).exits(0).on_stderr("warning: this run left out 1 earlier case (create)");
    }
    sandbox.run(&whole, &["--only", "create"]).never_says("warning");
}

#[test]
fn a_case_that_computes_a_name_gets_the_cases_before_it() {
    let create = json!({"name": "create", "tool": "echo", "for_each": [1, 2], "arguments": {"v": "${{ item }}"}});
    let read =
        merged(create.clone(), &json!({"name": "read", "arguments": "${{ cases['create_' + string(item)].payload }}"}));
    Sandbox::new().run(&of_cases(json!([create, read])), &["--only", "read_2"]).passed();
}

#[test]
fn an_all_shows_the_element_that_it_is_false_of_or_fails_on() {
    let list = json!({"name": "list", "tool": "echo", "arguments": {"v": [{"n": 1, "m": [1]}, {"n": 1, "m": [1, "x"]}, {"m": []}, {"n": 0}]}});
    let gates = json!({"broken": "cases.list.payload.v.all(e, e.n >= 0)", "nested": "true && cases.list.payload.v.all(e, e.m.all(x, x > 0))",
                       "of_receipts": "receipts.all(r, r.text != '')"});
    let cases = json!([list, {"name": "odd", "tool": "refuse", "outcome": "rpc_error"}]);
    let run = Sandbox::new().run(&protocol(&[], json!({"cases": cases, "gates": gates})), &[]);
    run.on_stderr("cases.list.payload.v[2]")
        .on_stderr("cases.list.payload.v[1].m[1] is \"x\"")
        .on_stderr("in the case odd, ");
}

#[test]
fn a_known_failure_excuses_no_mistake_in_the_protocol() {
    let known = |name: &str, keys: Value| merged(json!({"name": name, "known_failure": "why"}), &keys);
    let cases = json!([
        known("real", unmet("real")),
        known("downstream", json!({"tool": "echo", "arguments": {"v": "${{ cases.real.payload.none }}"}})),
        known("misspelt", json!({"tool": "ecoh", "expect": "false"})),
        known("broken", json!({"tool": "echo", "arguments": {"v": "${{ 1 / 0 }}"}})),
        known("in_a_step", json!({"steps": [{"name": "s", "tool": "ecoh", "expect": "false"}]})),
        known("in_trials", json!({"tool": "echo", "repeat": 2, "arguments": {"v": "${{ [][trial] }}"}})),
    ]);
    for format in [1, 2] {
        let run = Sandbox::new().run(&protocol(&[], json!({"format_version": format, "cases": cases})), &[]);
        let statuses: Vec<&Value> =
            run.summary["gate_details"].as_object().unwrap().values().map(|gate| &gate["status"]).collect();
        assert_eq!(statuses[..6], ["blocked", "blocked", "failed", "failed", "failed", "failed"]);
    }
}

#[test]
fn servers_take_the_place_of_an_inherited_server_and_steps_keep_their_paths() {
    let sandbox = Sandbox::new();
    let step = json!({"name": "s", "exec": ["cat", "${{ item }}"], "for_each": {"from": "rows.json"}});
    sandbox.write("base/b.json", json!({"server": {"command": "none"}, "cases": [{"name": "f", "steps": [step]}]}));
    sandbox.write("base/rows.json", r#"["rows.json"]"#);
    let child = json!({"extends": "base/b.json", "experiment": "t", "servers": {"near": {"command": testserver()}}});
    sandbox.run(&child, &[]).passed();
}

#[test]
fn what_is_most_likely_not_meant_is_said() {
    let sandbox = Sandbox::new();
    let rows =
        json!({"name": "a", "tool": "echo", "for_each": {"from": [{"k": "x", "v": "${{ run.id }}"}], "name": "k"}});
    sandbox.write("suite/p.json", of_cases(json!([rows])));
    sandbox.campaign(&["check", "--strict", "suite/p.json"]).exits(1).on_stderr("rows are data");
    sandbox.write("suite/q.json", json!({"extends": "p.json", "experiment": "q"}));
    sandbox.campaign(&["run", "suite"]).on_stderr("warning: suite/p.json is extended");
    sandbox.write("p.json", protocol(&[], json!({"cases": [rows], "gates": {"g": "cases.a.outcome == 'ok'"}})));
    sandbox.campaign(&["check", "p.json"]).exits(2).on_stderr("such as `a_x`");
}

#[test]
fn the_list_of_tools_shows_optional_types_and_choices() {
    let schema = json!({"properties": {"owner": {"anyOf": [{"type": "string"}, {"type": "null"}]}, "status": {"$ref": "#/$defs/s"}, "loop": {"$ref": "#/properties/loop"}},
                        "$defs": {"s": {"type": "string", "enum": ["open", "closed"]}}});
    let tools = json!([{"name": "find", "inputSchema": schema}]).to_string();
    Sandbox::new()
        .campaign(&["call", "--", &testserver(), "--tools", &tools])
        .on_stdout("find [owner=STRING|null] [status=open|closed] [loop=VALUE]");
}

#[test]
fn what_a_server_says_does_not_change_why_a_run_ended() {
    for words in ["it never came up: really", "no"] {
        let sandbox = Sandbox::new();
        let once = format!("mkdir \"$1/started\" 2>/dev/null && exec \"$0\"; echo '{words}' >&2");
        let server = json!({"command": "sh", "args": ["-c", once, testserver(), "${{ run.workspace }}"]});
        let whole = json!({"experiment": "t", "server": server, "cases": [echo("a"), {"restart": true}]});
        sandbox.run(&whole, &[]).exits(1).on_stderr("a `restart` step failed");
        let in_rounds = merged(whole, &json!({"rounds": 1}));
        let first = sandbox.run(&in_rounds, &[]);
        sandbox.run(&in_rounds, &["--resume", first.path()]).on_stderr("after 1 that are taken over");
    }
}
