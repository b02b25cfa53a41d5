//! `arms`, `rounds` and `compare`.

use std::fs;

use crate::support::*;

/// Two arms, whose case is met only in `low`.
fn two_arms(more: Value) -> Value {
    let base = json!({
        "params": {"n": {"default": 1}, "shared": {"default": "x"}, "place": {"default": "${{ run.workspace }}"}},
        "cases": [{"name": "a", "tool": "echo", "arguments": {"n": "${{ params.n }}"}, "expect": "payload.n < 5"}],
        "measures": {"n": "cases.a.payload.n"},
        "arms": {"low": {}, "high": {"n": 7}},
        "rounds": 2,
    });
    protocol(&[], merged(base, &more))
}

#[test]
fn each_round_is_a_run_of_its_own_and_the_arms_take_turns() {
    let cases = json!([{"name": "a", "tool": "state"}]);
    let more = json!({"cases": cases, "measures": {"pid": "cases.a.payload.pid", "n": "params.n"}, "rounds": 6,
        "arms": {"x": {}, "y": {"n": 2}, "z": {"n": 3}},
        "compare": {"fresh": "size((arms.x.measures.pid + arms.y.measures.pid).distinct()) == 12",
                    "own": ["gates.fresh", "arms.x.measures.n.sum() == 54 && arms.z.measures.n.sum() == 18 && params.shared == 'x'"]}});
    let sandbox = Sandbox::new();
    let run = sandbox.run(&two_arms(more), &["--set", "n=9"]);
    run.passed().on_stderr("one at a time");
    assert_eq!(run.summary["gates"], json!({"arm:x": true, "arm:y": true, "arm:z": true, "fresh": true, "own": true}));
    assert_eq!((&run.summary["jobs"], &run.summary["official_complete"]), (&json!(1), &json!(true)));
    let order: Vec<&str> =
        run.summary["order"].as_array().unwrap().iter().map(|folder| &folder.as_str().unwrap()[5..6]).collect();
    for place in 0..3 {
        let mut arms: Vec<&str> = order.iter().skip(place).step_by(3).copied().collect();
        arms.sort_unstable();
        assert_eq!(arms.concat(), "xxyyzz");
    }
    let round = format!("{}/arms/y/6", run.path());
    sandbox.campaign(&["verify", &round]).exits(0).on_stdout("this is a single round");
    assert_eq!(read_json(format!("{round}/summary.json"))["official_complete"], false);
    assert_eq!(files_below(&sandbox.path("validation")).iter().filter(|file| file.ends_with("latest.json")).count(), 1);
    assert_eq!(sandbox.campaign(&["eval", run.path(), "mean(arms.y.measures.n)"]).json(), 2.0);
    assert_eq!(sandbox.campaign(&["score", run.path(), "--json"]).json()["arms"], run.summary["arms"]);
    assert_eq!(sandbox.campaign(&["list", "--json"]).stdout.lines().count(), 1);
    sandbox.campaign(&["prune", &format!("{}/arms", run.path()), "--keep", "0"]).on_stderr("deleted 0 runs");
    sandbox.campaign(&["coverage", "validation"]).exits(0).on_stdout("tools called");
    sandbox.campaign(&["report", run.path(), "--format", "in-toto"]).on_stdout("PASSED");
}

#[test]
fn an_arm_fails_with_its_worst_round_unless_a_clause_judges_it() {
    let sandbox = Sandbox::new();
    let run = sandbox.run(&two_arms(json!({"compare": {"g": "arms.high.measures.n == [7, 7]"}})), &[]);
    run.has("failed", &["arm:high"]).on_stderr("payload.n is 7").on_stderr("arms/high/1/receipts/01_a.json").exits(1);
    for clause in ["arms.high.status == ['failed', 'failed']", "!arms.high.gates['case:a'].exists(met, met)"] {
        sandbox.run(&two_arms(json!({"compare": {"g": clause}})), &[]).passed();
    }
    sandbox
        .run(&two_arms(json!({"compare": {"g": "arms.high.status != []"}})), &["--only", "a"])
        .has("failed", &["arm:high"]);
}

#[test]
fn a_failed_run_gate_in_a_round_fails_the_whole() {
    let more = json!({"cases": [{"name": "a", "tool": "env", "arguments": {"name": "TOKEN"}}], "measures": {},
                      "compare": {"g": "arms.low.status + arms.high.status != []"}});
    Sandbox::new()
        .with_env("TOKEN", &fake_token())
        .run(&two_arms(more), &[])
        .has("failed", &["run:credentials"])
        .never_says(&fake_token());
    let mut never_up = two_arms(json!({}));
    never_up["server"]["command"] = "no-such-program".into();
    Sandbox::new().run(&never_up, &[]).on_stderr("never came up").exits(4);
}

#[test]
fn a_measure_that_fails_in_one_round_leaves_no_shorter_list() {
    let more = json!({"measures": {"m": "run.id.endsWith('low.2') ? mean([]) : 1.0"}, "arms": {"low": {}},
                      "compare": {"g": "arms.low.status != [] && arms.low.measures.?m.orValue([]).all(m, m == 1.0)"}});
    let sandbox = Sandbox::new();
    let run = sandbox.run(&two_arms(more), &[]);
    run.has("failed", &["g"]).on_stderr("arms/low/2 has no value for m").on_stderr("no value in 1 of 2");
    sandbox.campaign(&["eval", run.path(), "arms.low.measures.m"]).exits(1);
}

#[test]
fn rounds_alone_make_one_arm_and_jobs_run_them_at_once() {
    // Each round waits until the other has begun.
    let meet = script(
        "a",
        "touch ${{ protocol.dir }}/met.$$; until [ $(ls ${{ protocol.dir }}/met.* | wc -l) = 2 ]; do sleep 0.01; done",
    );
    let run = Sandbox::new().run(&protocol(&[], json!({"cases": [meet], "rounds": 2})), &["--jobs", "2"]);
    run.passed().on_stderr("up to 2 at once");
    assert_eq!((&run.summary["gates"], &run.summary["jobs"]), (&json!({"arm:default": true}), &json!(2)));
}

#[test]
fn a_withheld_swapped_or_added_round_is_caught() {
    let forgeries = [
        ("rm -r arms/high/2", "it is missing"),
        ("rm -r arms/high/2; cp -r arms/low/2 arms/high/2", "another round"),
        ("rm -r arms/high/2; cp -r arms/high/1 arms/high/2", "another round"),
        ("cp -r arms/low/2 arms/low/3", "no such round"),
        ("sed -i 's/\"passed\"/\"failed\"/' arms/low/1/summary.json", "arms/low/1: changed"),
        ("rm -r arms/high/1; sed -i '/\"high\",\"round\":1/d' run-events.jsonl", "run-events.jsonl"),
        (
            "sed -i 's/\"round\":1/\"round\":3/; s/\"round\":2/\"round\":1/; s/\"round\":3/\"round\":2/' run-events.jsonl",
            "out of turn",
        ),
    ];
    let sandbox = Sandbox::new();
    let run = sandbox.run(&two_arms(json!({})), &[]);
    for (number, (forgery, cause)) in forgeries.into_iter().enumerate() {
        let copy = sandbox.path(&format!("copy{number}"));
        copy_folder(&run.folder, &copy);
        Finished::of(sandbox.program("sh").current_dir(&copy).args(["-ec", forgery])).exits(0);
        rehash(&copy);
        sandbox.campaign(&["verify", copy.to_str().unwrap()]).exits(1).on_stdout(cause);
    }
}

#[test]
fn a_server_that_reaches_out_of_its_round_fails_the_whole_and_it_still_verifies() {
    for deed in [
        "echo x >> ../1/summary.json",
        "touch ../../../protocol-inputs ../stray",
        "echo x >> ../../../run-events.jsonl",
        "rm ../../../protocol.json",
        "touch ../3",
    ] {
        let cases = json!([script("a", &format!("if [ ${{{{ run.id }}}} = r.default.2 ]; then {deed}; fi"))]);
        let run = Sandbox::new().run(&protocol(&[], json!({"cases": cases, "rounds": 3})), &["--campaign-id", "r"]);
        assert_eq!(run.summary["gates"]["run:tampered"], false, "{deed}");
    }
}

#[test]
fn each_arm_keeps_its_secret() {
    let secrets = [sha256(b"one"), sha256(b"two")];
    let more = json!({"params": {"n": {"secret": true}}, "arms": {"low": {"n": "${{ env.A }}"}, "high": {"n": "${{ env.B }}"}}});
    let sandbox = Sandbox::new().with_env("A", &secrets[0]).with_env("B", &secrets[1]);
    let run = sandbox.run(&two_arms(more), &[]);
    for text in
        files_below(&run.folder).iter().map(|file| fs::read_to_string(file).unwrap()).chain([run.stderr.clone()])
    {
        assert!(!text.contains(&secrets[0]) && !text.contains(&secrets[1]));
    }
    sandbox.campaign(&["call", "p.json", "echo"]).exits(0);
    sandbox.campaign(&["check", "--live", "p.json"]).exits(0);
}

#[test]
fn mistakes_are_refused_with_their_cause() {
    for (more, cause) in [
        (json!({"arms": {"low": {"m": 1}}}), "unknown param `m`"),
        (json!({"arms": {"low": {"n": "1"}}}), "as its default is"),
        (json!({"arms": {"a": {}, "A": {}}}), "same name"),
        (json!({"arms": {"../a": {}}}), "not a valid name"),
        (json!({"arms": {}}), "no arm"),
        (json!({"rounds": 5001}), "limit of 10,000"),
        (json!({"compare": {"g": "arms.lwo.status == []"}}), "unknown arm `lwo`"),
        (json!({"compare": {"g": "arms.low.measures.m == []"}}), "unknown measure `m`"),
        (json!({"compare": {"g": "arms.low.gates.m == []"}}), "unknown gate `m`"),
        (json!({"compare": {"g": "arms.low.status.all(s, s != 'fail')"}}), "unknown status"),
        (json!({"compare": {"g": "cases.a.outcome == 'ok'"}}), "sees each round through"),
        (json!({"compare": {"g": "params.n == 1"}}), "is set by an arm"),
        (json!({"gates": {"g": "arms.low.status == []"}}), "only in `compare`"),
    ] {
        Sandbox::new().write("p.json", two_arms(more)).campaign(&["check", "p.json"]).exits(2).on_stderr(cause);
    }
    let sandbox = Sandbox::new();
    sandbox
        .write("p.json", two_arms(json!({"arms": {"low": {"n": 1}}})))
        .campaign(&["run", "p.json", "--set", "n=2"])
        .exits(2)
        .on_stderr("every arm sets it");
    sandbox
        .write("p.json", protocol(&[], json!({"cases": [echo("a")], "compare": {"g": "true"}})))
        .campaign(&["check", "p.json"])
        .exits(2);
}

#[test]
fn about_one_in_twenty_comparisons_of_equal_arms_shows_a_difference() {
    let case = repeated("draw", json!(200), json!({"arguments": {"seed": "${{ run.id }} ${{ trial }}"}}));
    let measures: Value =
        (0..200).map(|index| (format!("m{index}"), format!("trials.a[{index}].payload.value"))).collect();
    let includes_zero = |index| {
        format!("[mean_diff(arms.x.measures.m{index}, arms.y.measures.m{index})].all(d, d.low <= 0.0 && d.high >= 0.0)")
    };
    let compare: Value = (0..200).map(|index| (format!("c{index}"), includes_zero(index))).collect();
    let rest =
        json!({"cases": [case], "measures": measures, "arms": {"x": {}, "y": {}}, "rounds": 6, "compare": compare});
    let run = Sandbox::new().run(&protocol(&[], rest), &["--campaign-id", "r"]);
    // 99% of a binomial distribution with 200 draws and a chance of 5% lies in this range.
    let differences = run.summary["blockers"].as_array().unwrap().len();
    assert!((3..=19).contains(&differences), "{differences}");
}

#[test]
fn the_example_runs_and_every_report_has_its_arms() {
    let sandbox = Sandbox::new();
    let run = sandbox.run_file("protocols/experiments/load.json", &["--set", "calls=30"]);
    assert_eq!(
        (&run.summary["gates"]["arm:alone"], &run.summary["gates"]["arm:crowded"]),
        (&json!(true), &json!(true))
    );
    for command in [
        &["show", run.path()][..],
        &["diff", run.path(), run.path()],
        &["report", run.path(), "--format", "markdown"],
        &["report", run.path(), "--format", "html"],
    ] {
        sandbox.campaign(command).exits(0).on_stdout("crowded - alone").on_stdout("median_ms").on_stdout("echo:p95");
    }
    let csv = sandbox.campaign(&["report", run.path(), "--format", "csv"]).stdout;
    assert!(
        csv.starts_with(r#""arm","round","position","status","params.clients","params.calls","median_ms","#),
        "{csv}"
    );
    assert_eq!(csv.lines().count(), 13);
}

#[test]
#[ignore = "needs scripts/install-servers"]
fn two_versions_of_the_python_sdk_are_compared() {
    Sandbox::new().run_file("protocols/experiments/python_versions.json", &[]).passed().on_stderr("v2 - v1");
}
