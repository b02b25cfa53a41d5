//! `repeat.rate`.

use crate::support::*;

fn seconds_of(trial: &Value) -> f64 {
    let time = trial["started_at"].as_str().unwrap();
    let [hours, minutes, seconds] =
        [&time[11..13], &time[14..16], &time[17..26]].map(|part| part.parse::<f64>().unwrap());
    hours * 3600.0 + minutes * 60.0 + seconds
}

#[test]
fn calls_and_flows_are_due_on_the_schedule_and_never_leave_early() {
    let repeat = json!({"count": 20, "rate": 200, "warmup": 2});
    let cases = json!([merged(echo("a"), &json!({"repeat": repeat})), {"name": "b", "steps": [echo("x"), echo("y")], "repeat": repeat, "expect": "wait_seconds >= 0.0"}]);
    let run = Sandbox::new().run(&of_cases(cases), &[]);
    for case in ["a", "b"] {
        let due = Vec::from_iter(
            run.passed().trials(case).iter().map(|trial| seconds_of(trial) - trial["wait_seconds"].as_f64().unwrap()),
        );
        assert!(due.windows(2).all(|pair| ((pair[1] - pair[0]).rem_euclid(86_400.0) - 0.005).abs() < 1e-5), "{due:?}");
        let figures = &run.summary["trials"][case];
        assert!(
            figures["rate"]["asked"] == 200.0
                && figures["rate"]["reached"].as_f64().unwrap() <= 200.001
                && figures["concurrency"] == 1000
        );
    }
    run.on_stderr("asked/s").on_stderr("reached/s");
    Sandbox::new().campaign(&["report", run.path(), "--format", "html"]).on_stdout("a: over time");
}

/// The server does nothing else for a second during the first of 50 trials, which are all due within half of that.
#[test]
fn a_stall_shows_in_the_percentiles_with_and_without_a_cap() {
    for cap in [1, 1000] {
        let case = json!({"arguments": {"script": "sleep 1"}, "tool": "${{ trial == 1 ? 'sh' : 'echo' }}"});
        let run = Sandbox::new()
            .run(&of_cases(json!([repeated("", json!({"count": 50, "rate": 100, "concurrency": cap}), case)])), &[]);
        let figures = &run.passed().summary["trials"]["a"];
        assert!(figures["timing"]["p50"].as_f64().unwrap() > 0.5, "{figures}");
        assert!(cap > 1 || figures["rate"]["wait_p50"].as_f64().unwrap() > 0.5, "{figures}");
    }
}

#[test]
fn a_timeout_does_not_pause_the_schedule_and_the_server_is_checked_afterwards() {
    let case = json!({"tool": "${{ trial == 1 ? 'hang' : 'echo' }}", "timeout": "${{ trial == 1 ? 0.01 : 60 }}"});
    let run = Sandbox::new().run(
        &of_cases(json!([repeated("", json!({"count": 20, "rate": 50, "min_pass_rate": 0.9}), case), echo("after")])),
        &[],
    );
    let transcript = run.passed().text("transcript.jsonl");
    assert_eq!(transcript.split_once("ping").unwrap().1.matches("tools/call").count(), 1);
}

#[test]
fn an_arm_can_do_without_a_rate_and_a_wrong_one_is_refused() {
    let rest = json!({"params": {"rate": {"default": null}}, "arms": {"closed": {}, "open": {"rate": 500}}, "cases": [repeated("echo", json!({"count": 5, "rate": "${{ params.rate }}"}), json!({}))]});
    Sandbox::new().run(&protocol(&[], rest), &[]).passed().on_stderr("a: rate reached/s").on_stderr("of 500");
    let wrong = of_cases(json!([repeated("echo", json!({"count": 5, "rate": 0}), json!({}))]));
    Sandbox::new().write("p.json", wrong).campaign(&["check", "p.json"]).exits(2).on_stderr("trials a second");
}
