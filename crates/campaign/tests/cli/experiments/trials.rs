//! `repeat`.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

fn column(trials: &[Value], key: &str) -> Vec<Value> {
    trials.iter().map(|trial| trial[key].clone()).collect()
}

fn numbers(range: std::ops::RangeInclusive<u64>) -> Vec<Value> {
    range.map(Value::from).collect()
}

#[test]
fn a_known_failure_rate_and_a_known_delay_are_reported() {
    let call = json!({"arguments": {"n": "${{ trial }}", "seconds": "${{ trial % 10 == 0 ? 0.2 : 0.02 }}"}, "expect": "payload.n % 4 != 0"});
    let case = |rate: f64| {
        repeated("later", json!({"count": 100, "concurrency": 10, "warmup": 3, "min_pass_rate": rate}), call.clone())
    };
    let sandbox = Sandbox::new();
    let run = sandbox.run(&of_cases(json!([case(0.75)])), &[]);
    run.passed().on_stderr("75 of 100").on_stderr("65.7% to 82.5%");
    let (trials, figures) = (run.trials("a"), &run.summary["trials"]["a"]);
    assert_eq!(column(&trials, "trial"), numbers(1..=100));
    assert_eq!((run.sent("tools/call").len(), &run.receipt("a")["trial"]), (103, &json!(4)));
    assert_eq!(run.sent("tools/call")[2]["params"]["arguments"]["n"], 0);

    let mut latencies: Vec<f64> = trials.iter().map(|trial| trial["latency_seconds"].as_f64().unwrap()).collect();
    latencies.sort_by(f64::total_cmp);
    let reported = |name: &str| figures["timing"][name].as_f64().unwrap();
    assert!((reported("p50") - (latencies[49] + latencies[50]) / 2.0).abs() < 1e-12);
    assert!((reported("p95") - (0.95 * latencies[94] + 0.05 * latencies[95])).abs() < 1e-12);
    assert!(reported("p50") >= 0.02 && reported("p95") >= 0.2 && reported("calls_per_second") <= 10.0 / 0.038);

    let run = sandbox.run(&of_cases(json!([case(0.76)])), &[]);
    run.has("failed", &["case:a"]).on_stderr("75 of 100 are").on_stderr("in trial 4, ");
}

#[test]
fn exactly_that_many_calls_are_in_flight_and_the_queue_is_no_latency() {
    let case = repeated(
        "gauge",
        json!({"count": 24, "concurrency": 4, "warmup": 2}),
        json!({"arguments": {"seconds": 0.01, "reach": "${{ trial > 0 ? 4 : 0 }}"}}),
    );
    let sandbox = Sandbox::new();
    let run = sandbox.run(&of_cases(json!([case])), &[]);
    assert!(run.trials("a").iter().all(|trial| trial["payload"]["most"].as_u64().unwrap() <= 4));

    let rows: Vec<Value> =
        run.text("transcript.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let row_of = |direction: &str, trial: &Value| {
        let is_it = |row: &Value| {
            row["direction"] == direction
                && serde_json::from_str::<Value>(row["line"].as_str().unwrap()).unwrap()["id"]
                    == trial["request_ids"][0]
        };
        rows.iter().position(is_it).unwrap()
    };
    let trials = run.trials("a");
    let spans: Vec<(usize, usize)> =
        trials.iter().map(|trial| (row_of("sent", trial), row_of("received", trial))).collect();
    for (number, (trial, &(sent, received))) in trials.iter().zip(&spans).enumerate() {
        let in_flight = spans.iter().filter(|(began, ended)| *began <= sent && *ended > sent).count();
        assert_eq!(in_flight, (number + 1).min(4));
        let on_the_wire = rows[received]["seconds"].as_f64().unwrap() - rows[sent]["seconds"].as_f64().unwrap();
        assert!((trial["latency_seconds"].as_f64().unwrap() - on_the_wire).abs() < 1e-7);
    }
}

#[test]
fn a_timeout_or_a_crash_is_unmet_and_a_lost_server_fails_any_pass_rate() {
    let tool = "${{ trial == 2 ? 'hang' : trial == 4 ? 'exit' : 'echo' }}";
    let case =
        repeated(tool, json!({"count": 6, "min_pass_rate": 0.5}), json!({"timeout": "${{ trial == 2 ? 0.05 : 60 }}"}));
    let gates = json!({"all": "size(trials.a) == 6"});
    let sandbox = Sandbox::new();
    let run = sandbox.run(&protocol(&[], json!({"cases": [case], "gates": gates})), &[]);
    run.passed().ended("a", "timeout");
    assert_eq!(json!(column(&run.trials("a"), "outcome")), json!(["ok", "timeout", "ok", "server_exit", "ok", "ok"]));
    assert_eq!(run.summary["trials"]["a"]["met"], 4);

    let case = merged(case, &json!({"repeat": {"count": 600, "min_pass_rate": 0}}));
    let run = sandbox.run(&protocol(&[], json!({"server": {"restarts": 0}, "cases": [case], "gates": gates})), &[]);
    run.has("failed", &["case:a", "all"]).on_stderr("4 of the 600 trials of the case a were sent");
    assert_eq!(run.trials("a").len(), 600);
}

#[test]
fn no_pass_rate_allows_for_a_typo_or_a_broken_schema() {
    let tools = r#"[{"name": "echo", "inputSchema": {"type": "object"}, "outputSchema": {"type": "object"}}]"#;
    let run_with = |tool: &str| {
        let case = repeated(tool, json!({"count": 3, "min_pass_rate": 0}), json!({}));
        Sandbox::new().run(&protocol(&["--tools", tools], json!({"format_version": 2, "cases": [case]})), &[])
    };
    run_with("ecoh").has("failed", &["case:a"]);
    run_with("echo").has("failed", &["run:replies"]).on_stderr("trials/a.jsonl line 1");
}

#[test]
fn a_trial_that_cannot_be_made_blocks_and_ends_the_case() {
    let rest = json!({"approvals": [{"tool": "echo"}], "gates": {"g": "mean(trials.a.map(t, t.latency_seconds)) < 9"},
                      "cases": [repeated("echo", json!({"count": 500, "warmup": 5}), json!({}))]});
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.run(&protocol(&[], rest.clone()), &[]).has("blocked", &["case:a", "g"]).trials("a").len(), 1);
    sandbox.run(&protocol(&[], rest), &["--approve", "echo"]).passed();
}

#[test]
fn programs_are_repeated_too_and_a_bad_warm_up_is_told() {
    let case = json!({"name": "a", "exec": ["test", "${{ trial }}", "-gt", "0"], "repeat": {"count": 5, "concurrency": 3, "warmup": 1}});
    let sandbox = Sandbox::new();
    let run = sandbox.run(&of_cases(json!([case])), &[]);
    run.passed().on_stderr("a warm-up call of the case a ended tool_error");
    assert_eq!(run.receipt("a")["target"], json!(["test", "5", "-gt", "0"]));
}

#[test]
fn a_dropped_added_or_reordered_trial_is_caught() {
    let edits: [fn(&mut Vec<&str>); 4] =
        [|lines| _ = lines.remove(1), |lines| lines.swap(0, 2), |lines| lines.push(lines[0]), |lines| _ = lines.pop()];
    for edit in edits {
        let sandbox = Sandbox::new();
        let run = sandbox.run(&of_cases(json!([repeated("echo", json!(4), json!({}))])), &[]);
        let text = run.text("trials/a.jsonl");
        let mut lines: Vec<&str> = text.lines().collect();
        edit(&mut lines);
        fs::write(run.folder.join("trials/a.jsonl"), lines.join("\n") + "\n").unwrap();
        rehash(&run.folder);
        sandbox.campaign(&["verify", run.path()]).exits(1).on_stdout("trials/a.jsonl");
        assert_ne!(sandbox.campaign(&["score", run.path()]).code, 0);
    }
}

#[test]
fn a_signal_or_a_kill_loses_no_finished_trial_even_behind_one_that_hangs() {
    for signal in [Signal::TERM, Signal::KILL] {
        let sandbox = Sandbox::new();
        let case =
            repeated("${{ trial in [3, 41] ? 'hang' : 'echo' }}", json!({"count": 99, "concurrency": 2}), json!({}));
        let child = sandbox.start(&of_cases(json!([case])), &["--campaign-id", "r"]);
        let folder = "validation/experiment_t/r";
        wait_until("both hang", || {
            fs::read_to_string(sandbox.path(folder).join("transcript.jsonl"))
                .is_ok_and(|text| text.matches(r#"name\":\"hang"#).count() >= 2)
        });
        kill_process(Pid::from_child(&child), signal).unwrap();
        let finished = Finished::from(child.wait_with_output().unwrap());
        let run = sandbox.sealed(if signal == Signal::KILL { sandbox.campaign(&["seal", folder]) } else { finished });
        run.has("failed", &["case:a", "run:complete"]);
        assert_eq!(column(&run.trials("a"), "trial"), numbers(1..=41));
        assert_eq!(run.summary["trials"]["a"]["met"], 39);
    }
}

#[test]
fn trials_that_a_server_changes_are_made_again() {
    let cases =
        json!([repeated("echo", json!(3), json!({})), script("b", "echo x >> trials/a.jsonl; touch trials/c.jsonl")]);
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.run(&of_cases(cases), &[]).has("failed", &["run:tampered"]).trials("a").len(), 3);
}

#[test]
fn a_protocol_without_the_new_keys_keeps_their_names() {
    let rest = json!({"files": {"trials/x": "", "arms/x": ""}, "summary": {"trials": "1", "measures": "2", "arms": "3"},
                      "cases": [script("a", "touch trials/y")]});
    let sandbox = Sandbox::new();
    let run = sandbox.run(&protocol(&[], rest), &[]);
    assert_eq!(run.passed().summary["measures"], 2);
    sandbox.campaign(&["report", run.path(), "--format", "html"]).exits(0).never_says("Figures");
}

#[test]
fn mistakes_are_refused_with_their_cause() {
    let case = |repeat: Value, more: Value| json!({"cases": [repeated("t", repeat, more)]});
    let gate = |source: &str| merged(case(json!(2), json!({})), &json!({"gates": {"g": source}}));
    for (rest, cause) in [
        (case(json!(0), json!({})), "a whole number above 0"),
        (case(json!(1_000_001), json!({})), "past the limit"),
        (case(json!({"count": 2, "min_pass_rate": 99}), json!({})), "from 0 to 1"),
        (case(json!("${{ env.N }}"), json!({})), "`repeat` can read only `params`"),
        (case(json!(2), json!({"when": "trial > 1"})), "`trial` cannot be used here"),
        (json!({"cases": [{"name": "a", "tool": "${{ trial }}"}]}), "`trial` cannot be used here"),
        (json!({"cases": [echo("a")], "gates": {"g": "size(trials.a) > 0"}}), "has no trials"),
        (gate("trials.a.filter(t, t.met).all(t, t.latency < 1)"), "unknown field of a receipt `latency`"),
        (gate("trials.a.all(t, t.outcome != 'time_out')"), "unknown outcome"),
        (gate("size(trials.b) > 0"), "unknown case `b`"),
        (gate("gates.g"), "unknown earlier gate"),
        (gate("measures.m > 0"), "unknown earlier measure"),
        (merged(gate("true"), &json!({"files": {"trials/x": ""}})), "belongs to the runner"),
        (
            merged(case(json!("${{ params.n }}"), json!({})), &json!({"params": {"n": {"default": -1}}})),
            "in the case a, `repeat.count`",
        ),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("p.json", protocol(&[], rest)).campaign(&["run", "p.json"]).exits(2).on_stderr(cause);
        assert!(!sandbox.path("validation").exists());
    }
}

#[test]
fn the_figures_are_in_every_report_and_a_servers_text_stays_text() {
    let result = json!({"isError": true, "content": [{"type": "text", "text": "=1+1;\"@x\"\n::error::${{ trial }}"}]});
    let sandbox = Sandbox::new();
    let run =
        sandbox.run(&of_cases(json!([repeated("reply", json!(3), json!({"arguments": {"result": result}}))])), &[]);
    for command in [
        &["show", run.path()][..],
        &["show", run.path(), "a"],
        &["diff", run.path(), run.path()],
        &["report", run.path(), "--format", "markdown"],
    ] {
        sandbox.campaign(command).exits(0).on_stdout("0 of 3").on_stdout("0% to 56.1%").on_stdout("p99");
    }
    sandbox
        .campaign(&["report", run.path(), "--format", "html"])
        .on_stdout("a: distribution")
        .on_stdout("3 unmet in red");
    let csv = sandbox.campaign(&["report", run.path(), "--format", "csv"]).stdout;
    let rows: Vec<&str> = csv.lines().collect();
    assert_eq!(rows.len(), 4);
    assert!(
        rows[2].starts_with(r#""a",2,"false","tool_error","#)
            && rows[2].contains(r#","'=1+1;""@x""\n::error::2","""=1+1"#),
        "{csv}"
    );
}

#[test]
#[ignore = "needs `cargo build --profile ci`"]
fn a_hundred_thousand_trials_fit_into_64_mib_and_a_fixed_number_of_files() {
    let gates = json!({"unmet": "trials.a.all(t, t.latency_seconds < 0.0)",
                       "p95": "percentile(trials.a.filter(t, t.latency_seconds > 0.0).map(t, t.latency_seconds), 95) < 60.0"});
    let sandbox = Sandbox::optimized();
    let case = repeated("echo", json!({"count": 100_000, "concurrency": 8}), json!({}));
    let mut child = sandbox.start(&protocol(&[], json!({"cases": [case], "gates": gates})), &[]);
    let mut peak_kib = 0;
    while child.try_wait().unwrap().is_none() {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let peak =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse().ok());
        peak_kib = peak.unwrap_or(peak_kib);
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    let run = sandbox.finish(child);
    run.has("failed", &["unmet"]).on_stderr("trials.a[0].latency_seconds is");
    assert!((1..=64 << 10).contains(&peak_kib), "{peak_kib} KiB");
    assert_eq!(files_below(&run.folder).len(), 10);
    let html = sandbox.campaign(&["report", run.path(), "--format", "html"]).stdout;
    assert!(html.contains("100000 trials") && html.len() < 1 << 20);
}
