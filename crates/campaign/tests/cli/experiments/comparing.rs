//! Comparisons that must not mislead: in `compare`, the table, the report and `diff`.

use crate::support::*;

/// Rows 0 to 29. An arm meets those from `from` up to `to`.
fn two_arms(control: [u8; 2], treatment: [u8; 2], more: Value) -> Value {
    let case = json!({"name": "task", "tool": "echo", "for_each": {"from": Vec::from_iter(0..30), "min_pass_rate": 0},
                      "arguments": {"ok": "${{ item >= params.range[0] && item < params.range[1] }}"}, "expect": "payload.ok"});
    let rest = json!({"format_version": 2, "params": {"range": {}}, "arms": {"control": {"range": control}, "treatment": {"range": treatment}}, "cases": [case]});
    protocol(&[], merged(rest, &more))
}

fn line_of<'t>(text: &'t str, start: &str) -> &'t str {
    text.lines()
        .find(|line| line.starts_with(start))
        .unwrap_or_else(|| panic!("no line starts with {start:?}:\n{text}"))
}

#[test]
fn arms_that_share_rows_are_compared_task_by_task() {
    let sandbox = Sandbox::new();
    let compare = json!({"compare": {"book": "mcnemar(arms.treatment.rows.task, arms.control.rows.task).p == 0.125"}, "rounds": 2});
    let run = sandbox.run(&two_arms([0, 11], [1, 17], compare), &[]);
    let line = line_of(&run.passed().on_stderr("McNemar's exact test is paired").stderr, "task:pass_rate");
    assert!(
        line.contains("36.7% (22 of 60)") && line.contains("+16.7% (") && line.ends_with("p = 0.125, McNemar"),
        "{line}"
    );
    assert_eq!(
        sandbox.campaign(&["eval", run.path(), "arms.treatment.rows.task[0] + arms.treatment.rows.task[1]"]).json(),
        1.0
    );

    let html = sandbox.campaign(&["report", run.path(), "--format", "html"]).stdout;
    let grid = Vec::from_iter(html.split_once("<tbody class=\"rows\">").unwrap().1.split("<tr><td>").skip(1).take(30));
    let names = Vec::from_iter(grid.iter().take(8).map(|row| row.split('<').next().unwrap()));
    assert_eq!(names, ["task_1", "task_12", "task_13", "task_14", "task_15", "task_16", "task_17", "task_2"]);
    let targets = Vec::from_iter(grid[0].split("href=\"#").skip(1).map(|rest| rest.split('"').next().unwrap()));
    assert!(
        targets.len() == 2 && targets.iter().all(|target| html.contains(&format!("<details id=\"{target}\""))),
        "{targets:?}"
    );

    let csv = sandbox.campaign(&["report", run.path(), "--format", "csv", "--by", "trial"]).stdout;
    assert!(
        csv.starts_with("\"arm\",\"round\",\"row\",\"case\",\"trial\",\"met\",\"outcome\"")
            && csv.contains("\n\"treatment\",2,\"'1\",\"task\",1,\"false\",\"ok\""),
        "{csv}"
    );
    assert_eq!(csv.lines().count(), 121);
}

#[test]
fn rows_that_differ_or_were_not_all_sent_cannot_be_paired() {
    let compare = json!({"g": "paired_diff(arms.b.rows.task, arms.a.rows.task).p >= 0.0"});
    let cases = [
        (json!({"for_each": "${{ params.rows }}"}), "the arms a and b have different rows"),
        (json!({"for_each": [1, 2, 3], "when": "item in params.rows"}), "the arms a and b have different rows"),
        (
            json!({"for_each": [0, 1, 2], "arguments": {"v": "${{ params.rows[item] }}"}}),
            "0 of the 1 trials of task_3 were measured",
        ),
    ];
    for (case, why) in cases {
        let rest = json!({"params": {"rows": {}}, "arms": {"a": {"rows": [1, 2]}, "b": {"rows": [1, 3]}}, "compare": compare,
                          "cases": [merged(json!({"name": "task", "tool": "echo"}), &case)]});
        Sandbox::new().run(&protocol(&[], rest), &[]).exits(1).on_stderr(why);
    }
    let misspelt = two_arms([0, 1], [0, 1], json!({"compare": {"g": "size(arms.control.rows.tsak) > 0"}}));
    Sandbox::new().write("p.json", misspelt).campaign(&["check", "p.json"]).exits(2).on_stderr("did you mean `task`?");
}

#[test]
fn an_arm_that_fails_quickly_shows_its_pass_rate_first_and_is_not_faster() {
    let case = repeated(
        "${{ trial % 5 < params.failing ? 'refuse' : 'later' }}",
        json!({"count": 20, "concurrency": 20, "min_pass_rate": 0}),
        json!({"arguments": {"seconds": 0.05}}),
    );
    let rest = json!({"params": {"failing": {"default": 0}}, "arms": {"sound": {}, "broken": {"failing": 4}}, "rounds": 3, "cases": [case], "measures": {"n": "1"}});
    let run = Sandbox::new().run(&protocol(&[], rest), &[]);
    let table = Vec::from_iter(run.passed().stderr.lines().skip_while(|line| !line.starts_with("rounds passed")));
    assert!(
        table[1].starts_with("a:pass_rate")
            && table[1].contains("20% (12 of 60)")
            && table[1].contains("-80% (")
            && table[1].contains("p < 0.001"),
        "{table:?}"
    );
    run.on_stderr("a:met_p50")
        .never_says("a:p50")
        .on_stderr("cover only the met ones")
        .on_stderr("compares failures with successes");
    assert!(run.summary["arms"]["broken"]["trials"]["a"][0]["timing_of_met"]["p50"].as_f64().unwrap() >= 0.05);
}

#[test]
fn five_arms_get_differences_that_are_corrected_for_their_number() {
    let arms: Value =
        (0..5u8).map(|arm| (format!("a{arm}"), json!({"range": [0, if arm == 4 { 8 } else { 0 }]}))).collect();
    let run = Sandbox::new().run(&two_arms([0, 0], [0, 0], json!({"arms": arms})), &[]);
    // Eight of eight give 2 / 256, and there are four differences.
    let line = run
        .passed()
        .on_stderr("Holm's method for the 4 differences")
        .stderr
        .lines()
        .find(|line| line.contains("a4 - a0"))
        .unwrap();
    assert!(line.ends_with("p = 0.031, McNemar"), "{line}");
}

#[test]
fn the_trials_that_a_crash_takes_with_it_are_counted_apart() {
    let tool = "${{ trial == 8 ? 'exit' : trial < 8 ? 'hang' : 'echo' }}";
    let run = Sandbox::new().run(
        &of_cases(json!([repeated(tool, json!({"count": 27, "concurrency": 8, "min_pass_rate": 0.9}), json!({}))])),
        &[],
    );
    let figures = &run.summary["trials"]["a"];
    assert_eq!(
        [&figures["met"], &figures["crashes"], &figures["taken_by_crashes"], &figures["pass_rate"]["rate"]],
        [19.0, 1.0, 7.0, 0.95]
    );
    run.exits(1).on_stderr("19 of 20, 7 taken by crashes").on_stderr("1 crash(es) took 7 more trials");
}

/// Two runs of one protocol, whose server has each of these values in `N`.
fn diff_of(protocol: &Value, values: [&str; 2], args: &[&str]) -> Finished {
    let runs = values.map(|value| Sandbox::new().with_env("N", value).run(protocol, &[]));
    Sandbox::new().campaign(&[&["diff", runs[0].passed().path(), runs[1].passed().path()], args].concat())
}

#[test]
fn diff_compares_pass_rates_against_their_intervals_or_a_tolerance() {
    let case = json!({"name": "a", "tool": "env", "arguments": {"name": "N"}});
    let of_trials = json!({"repeat": {"count": 100, "min_pass_rate": 0}, "expect": "trial > int(payload.value)"});
    let of_rows = json!({"for_each": {"from": Vec::from_iter(1..=100), "min_pass_rate": 0}, "expect": "item > int(payload.value)"});
    for more in [of_trials, of_rows] {
        let protocol = of_cases(json!([merged(case.clone(), &more)]));
        diff_of(&protocol, ["1", "100"], &[])
            .exits(1)
            .on_stdout("a:pass_rate: 99% (94.6% to 99.8%) -> 0% (0% to 3.70%)");
        diff_of(&protocol, ["1", "4"], &[]).exits(0);
        diff_of(&protocol, ["1", "4"], &["--tolerance", "0.02"]).exits(1);
        diff_of(&protocol, ["1", "40"], &["--tolerance", "0.5"]).exits(0);
    }
}

#[test]
fn diff_compares_measures_and_effects() {
    let case = json!({"name": "a", "tool": "env", "arguments": {"name": "N"}, "expect": "true"});
    let alone = protocol(
        &[],
        json!({"cases": [case], "measures": {"n": "int(cases.a.payload.value)", "time": "cases.a.latency_seconds * double(measures.n)"}}),
    );
    diff_of(&alone, ["100", "105"], &[]).exits(0);
    assert_eq!(
        diff_of(&alone, ["100", "500"], &["--json"]).exits(1).json()["figures"],
        json!([{"name": "n", "a": "100", "b": "500"}])
    );

    // The rounds differ by 1, and the second arm lies N from the first.
    let measures =
        json!({"m": "100 + params.gets * int(cases.a.payload.value) + int(run.id.substring(size(run.id) - 1))"});
    let rest = json!({"cases": [case], "params": {"gets": {"default": 0}}, "arms": {"x": {}, "y": {"gets": 1}}, "rounds": 3, "measures": measures});
    diff_of(&protocol(&[], rest.clone()), ["5", "-5"], &[]).exits(1).on_stdout("m of y - x: 5 (2.73 to 7.27) -> -5 (");
    diff_of(&protocol(&[], rest), ["5", "6"], &[]).exits(0);
}

#[test]
fn a_server_that_lacks_what_it_requires_is_not_started_and_blocks_its_cases() {
    let server = |requires: Value| json!({"command": testserver(), "requires": requires});
    let cases =
        json!([echo("near"), {"restart": true, "server": "far"}, merged(echo("far"), &json!({"server": "far"}))]);
    let protocol = json!({"experiment": "t", "servers": {"near": server(json!({"programs": ["sh"]})), "far": server(json!({"env": ["ACCOUNT"]}))}, "cases": cases});
    let run = Sandbox::new().run(&protocol, &[]);
    run.has("blocked", &["case:far"]).exits(0).on_stderr("it requires the variable ACCOUNT");
    Sandbox::new().campaign(&["score", run.path()]).exits(0);
    Sandbox::new().with_env("ACCOUNT", "someone").run(&protocol, &[]).passed();
}

#[test]
fn the_paired_example_gives_the_line_that_the_manual_shows() {
    let run = Sandbox::new().run_file("protocols/experiments/paired.json", &[]);
    let manual = std::fs::read_to_string(repository("docs/experiments.md")).unwrap();
    assert_eq!(line_of(&run.passed().stderr, "task:pass_rate"), line_of(&manual, "task:pass_rate"));
}
