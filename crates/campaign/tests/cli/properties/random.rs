//! Seeded random protocols that mix every feature. Whatever they do, the run must verify and `score` must agree.

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::select;
use rustix::process::{Pid, Signal, kill_process};

use crate::agents::provider::{Provider, says};
use crate::support::*;

const TOOLS: &str = r#"[{"name": "echo", "inputSchema": {"type": "object", "properties": {"v": {}}}, "outputSchema": {"type": "object"}}]"#;

pub fn models() -> Value {
    static PROVIDER: LazyLock<Provider> = LazyLock::new(Provider::obedient);
    let model = |api| merged(PROVIDER.model(api), &json!({"timeout": 0.1, "retries": 1}));
    json!({"main": model("openai-responses"), "other": model("anthropic")})
}

/// The part of a case that says what it does.
pub fn actions() -> Vec<Value> {
    let raw = |line: &str| json!({"tool": "raw", "arguments": {"before": "6c6f6720", "line": line, "after": "0a"}});
    let elicit = "elicitation/create";
    vec![
        json!({"tool": "echo", "arguments": {"v": 1.50}, "expect": "payload.v > 1.0"}),
        json!({"tool": "echo", "arguments": {"v": "${{ params.word }} ${{ run.id }}"}, "expect": "payload.v == 'no'"}),
        json!({"tool": "echo", "arguments": {"v": "${{ env.SECRET }}", "where": "${{ run.workspace }}"}}),
        json!({"tool": "echo", "arguments": {"seen": "${{ size(cases) }}", "first": "${{ cases.first.payload }}"}}),
        json!({"tool": "echo", "arguments": {"v": "${{ cases.first.payload.absent }}"}}),
        json!({"tool": "echo", "for_each": [1, 2], "arguments": {"v": "${{ item }}"}, "expect": "payload.v == item"}),
        json!({"tool": "echo", "for_each": {"from": "rows.json"}, "arguments": "${{ item }}"}),
        json!({"tool": "echo", "arguments": {"result": "{'ok': True}"}, "decode": "nested"}),
        json!({"tool": "env", "arguments": {"name": "UNDECLARED"}}),
        json!({"tool": "state", "until": {"check": "payload.calls % 3 == 0", "every": 0.001, "attempts": 3}}),
        json!({"tool": "click", "arguments": {"replies": {"none": {"n": 0}, "fore": {"n": 1}}}, "escalate": [
            {"when": "payload.n == 0", "arguments": {"delivery_mode": "fore"}}, {"when": "true", "requires": {"arguments": ["x"]}}]}),
        json!({"tool": "later", "arguments": {"seconds": 0.02}}),
        json!({"tool": "later", "arguments": {"seconds": 0.02}, "timeout": 0.02}),
        json!({"tool": "hang", "timeout": 0.03, "outcome": "timeout"}),
        json!({"tool": "exit", "arguments": {"stderr": "last words ${{ env.SECRET }}"}}),
        json!({"tool": "refuse", "blocked_if": "true"}),
        json!({"tool": "unlisted", "invalid": true}),
        json!({"tool": "sh", "arguments": {"script": "echo $SECRET >&2"}, "expect": "false"}),
        json!({"tool": "big", "arguments": {"bytes": 9000}}),
        json!({"tool": "poll", "arguments": {"times": 1, "prefix": "SECRET"}}),
        json!({"tool": "add_tool", "arguments": {"name": "late"}}),
        json!({"tool": "sh", "arguments": {"script": "cd '${{ run.workspace }}'; echo $SECRET > made; echo noise"}}),
        json!({"tool": "ask", "arguments": {"methods": [elicit, "roots/list", "sampling/createMessage"]}, "timeout": 1,
            "answers": {"elicitation": [{"when": "request.method != ''", "defaults": true, "content": {"v": "${{ env.SECRET }}"}}]}}),
        raw(r#"{"jsonrpc":"2.0","id":ID,"result":{"isError":true}}"#),
        raw(r#"{"jsonrpc":"2.0","id":ID,"res"#),
        json!({"tool": "echo", "for_each": "${{ [cases.first.payload.value, 2] }}", "arguments": {"v": "${{ item }}"}, "expect": "payload.v == item"}),
        json!({"exec": ["echo", "${{ item }}"], "for_each": "${{ cases.map(name, name) }}"}),
        json!({"tool": "echo", "for_each": {"from": "rows.csv", "name": "id"}, "outcome": "${{ item.ends }}"}),
        json!({"tool": "echo", "arguments": {"at": "${{ run.workspace }}", "id": "${{ env.SECRET }}"}, "golden": {"file": "golden.json", "ignore": ["$.v"]}}),
        json!({"tool": "ask", "arguments": {"methods": []}, "expect": "size(notifications) == 2"}),
        json!({"tool": "echo", "arguments": {"v": "${{ env.SECRET }} ${{ trial }}"}, "expect": "trial != 2", "repeat": {"count": 5, "concurrency": 3, "warmup": 1, "min_pass_rate": 0.8}}),
        json!({"tool": "${{ ['later', 'exit', 'hang', 'echo'][trial % 4] }}", "timeout": 0.03, "repeat": {"count": 5, "concurrency": 2}}),
        json!({"tool": "click", "for_each": [1, 2], "arguments": {"replies": {"none": {"n": "${{ trial + item }}"}}}, "repeat": {"count": 3, "concurrency": 3}}),
        json!({"exec": ["sh", "-c", "echo $SECRET; exit $0", "${{ trial % 2 }}"], "repeat": {"count": 3, "concurrency": 2, "warmup": 2}}),
        json!({"tool": "${{ ['echo', 'hang', 'exit'][trial % 3] }}", "timeout": 0.02, "repeat": {"count": 5, "rate": 200, "concurrency": 2, "warmup": 1}}),
        json!({"tool": "echo", "generate": 12, "expect": "!has(arguments.v) || arguments.v != ''"}),
        json!({"tool": "echo", "for_each": [1, 2], "generate": {"count": 3, "seed": 2}, "arguments": {"w": "${{ env.SECRET }}"}, "expect": "false"}),
        json!({"tool": "echo", "generate": {"count": 2, "invalid": true}}),
        json!({"tool": "task", "task": true, "arguments": {"statuses": ["working", "completed"], "v": "${{ env.SECRET }}"}, "expect": "size(task.statuses) == 2"}),
        json!({"tool": "task", "task": true, "arguments": {"statuses": ["working"]}, "timeout": 0.1, "outcome": "timeout"}),
        json!({"tool": "task", "task": true, "arguments": {"statuses": ["input_required", "failed"]}, "answers": {"elicitation": [{"action": "decline"}]}, "repeat": 2}),
        json!({"tool": "expire"}),
        json!({"tool": "drop", "timeout": 0.2, "repeat": {"count": 3, "concurrency": 2}}),
        json!({"tool": "status", "arguments": {"status": 502, "body": "${{ env.SECRET }}"}}),
        json!({"resource": "test://note"}),
        json!({"prompt": "greet", "arguments": {"who": "${{ params.word }}"}}),
        json!({"method": "ping", "params": {"_meta": {"progressToken": "mine"}}}),
        json!({"exec": ["sh", "-c", "echo $SECRET; exit $0", "${{ size(params.word) }}"]}),
        json!({"exec": ["sleep", "5"], "timeout": 0.02}),
        json!({"exec": ["no-such-program"]}),
        json!({"ask": "Well?"}),
        json!({"agent": says(json!([{"calls": [["echo", {"v": 1}], ["echo", "{"], ["nosuch", {}]]}, {"text": "done"}])), "system": "${{ env.SECRET }}", "expect": "size(calls) == 3"}),
        json!({"agent": "${{ cases.first.payload.value }}", "model": "other", "answer_schema": {"type": "object"}, "tools": [], "repeat": {"count": 3, "concurrency": 2, "warmup": 1}}),
        json!({"agent": says(json!([{"calls": [["discover_tools", {"need": "a"}], ["echo", {}]]}, {"text": "done"}])), "discover": {"model": "main"}, "for_each": [1, 2], "user": {"when": "turns < 3", "say": "${{ item }}"}}),
        json!({"agent": says(json!([{"calls": [["echo", {}]]}, {"status": 503}])), "model": "other"}),
        json!({"agent": says(json!([{"status": 0}])), "user": {"until": "bye"}}),
    ]
}

/// Keys that any case can have. Most cases get none.
fn options() -> Vec<Value> {
    let mut options = vec![json!({}); 6];
    options.extend([
        json!({"background": true}),
        json!({"background": true, "when": "cases.all(n, cases[n].outcome == 'ok')"}),
        json!({"when": "false"}),
        json!({"known_failure": "why"}),
        json!({"blocked_if": "size(params.word) / 3 > 1"}),
        json!({"when": "cases.first.payload.absent"}),
        json!({"requires": {"tools": ["late"]}}),
        json!({"requires": {"env": ["SECRET"], "programs": ["sh"]}}),
        json!({"requires": {"env": ["ABSENT"]}}),
    ]);
    options
}

fn steps(prefix: &'static str, count: std::ops::Range<usize>) -> impl Strategy<Value = Vec<Value>> {
    prop::collection::vec((select(actions()), select(options()), 0..12), count).prop_map(move |parts| {
        let mut steps = Vec::new();
        for (number, (action, options, next)) in parts.into_iter().enumerate() {
            let name = format!("{prefix}{number}");
            let is_unfit = action["for_each"].is_string() && options["background"] == true
                || action["agent"].is_string() && options["requires"].is_object();
            let options = if is_unfit { json!({}) } else { options };
            steps.push(merged(merged(json!({"name": name}), &action), &options));
            match next {
                0 => steps.push(json!({"restart": true})),
                1 => steps.push(json!({"sleep": 0.005})),
                2..5 if options["background"] == true => steps.push(json!({"await": name})),
                _ => {}
            }
        }
        steps
    })
}

#[derive(Clone, Copy, Debug)]
enum Reach {
    Stdio,
    /// With the test server's `--style`.
    Http(&'static str),
    /// Two servers, which take turns.
    Both,
}

impl Reach {
    fn apply(self, flags: &[&str], rest: Value) -> Value {
        if let Reach::Http(style) = self {
            return over_http(protocol(&[flags, &["--style", style]].concat(), rest));
        }
        let mut whole = protocol(flags, rest);
        if let Reach::Both = self {
            let far = over_http(whole.clone())["server"].take();
            whole["servers"] = json!({"near": whole.as_object_mut().unwrap().remove("server"), "far": far});
            let reaches_a_server =
                |step: &&mut Value| ["tool", "method", "restart"].iter().any(|key| step.get(key).is_some());
            whole["cases"]
                .as_array_mut()
                .unwrap()
                .iter_mut()
                .filter(reaches_a_server)
                .step_by(2)
                .for_each(|step| step["server"] = "far".into());
        }
        whole
    }
}

fn any_protocol() -> impl Strategy<Value = Value> {
    let flags = select(vec![
        ["--era", "legacy"],
        ["--era", "modern"],
        ["--era", "dual"],
        ["--discover", "die"],
        ["--on-cancel", "die"],
    ]);
    let extras = select(vec![
        json!({}),
        json!({"format_version": 2}),
        json!({"extends": "base.json", "defaults": {"timeout": 1, "arguments": {"v": "${{ env.SECRET }}"}}}),
        json!({"setup": [{"name": "s", "exec": ["false"]}]}),
        json!({"setup": [{"name": "s", "tool": "state", "background": true, "expect": "payload.initialized"}]}),
        json!({"format_version": 2, "summary": {"paths": "files.map(path, path)", "p95": "percentile(receipts.map(r, r.latency_seconds), 95)"}}),
        json!({"measures": {"slowest": "receipts.map(r, r.latency_seconds).max()", "seen": "cases.first.payload", "counts": "trials.map(name, size(trials[name]))"}}),
        json!({"measures": {"n": "size(receipts)", "word": "params.word"}, "arms": {"x": {}, "y": {"word": "${{ env.SECRET }}"}}, "rounds": 2,
               "compare": {"alike": "mean(arms.x.measures.n) == mean(arms.y.measures.n)", "quiet": "arms.y.gates.all != []"}}),
        json!({"inputs": ["rows.*", "golden.json"], "setup": [{"name": "s", "exec": ["sh", "-c", "echo >> rows.csv"]}]}),
        json!({"max_workspace_bytes": 8, "files": {"workspace/large": "more than eight bytes"},
               "setup": [{"name": "s", "tool": "echo", "for_each": vec![0; 100]}]}),
        json!({"approvals": [{"tool": "click", "by": ["delivery_mode"]}]}),
        json!({"budget": {"tokens": 2000}}),
        json!({"deny": ["read-only-writes", "crash", "stdout-noise"], "allow": ["hang"]}),
        json!({"files": {"workspace/made": "before"}, "artifacts": {"made": {"from": "${{ run.workspace }}/made", "parse": "text"}},
            "summary": {"made": "artifacts.made.data", "kept": "files['workspace/made'].unchanged"}}),
    ]);
    let reach = select(vec![Reach::Stdio, Reach::Stdio, Reach::Http("stream"), Reach::Http("sse"), Reach::Both]);
    (flags, reach, 0..3, extras, steps("c", 1..8), steps("t", 0..3)).prop_map(|(flags, reach, restarts, extras, mut cases, teardown)| {
        cases.insert(0, json!({"name": "first", "tool": "env", "arguments": {"name": "SECRET"}}));
        let base = json!({
            "params": {"word": {"default": "word"}}, "models": models(),
            "secrets": {"env": ["SECRET"]},
            "defaults": {"timeout": 1},
            "server": {"restarts": restarts, "startup_timeout": 3, "max_message_bytes": 8000, "roots": ["."], "on_start": [{"tool": "hello"}]},
            "cases": cases,
            "teardown": teardown,
            "gates": {"all": "receipts.all(r, r.latency_seconds < 30.0 && r.outcome != 'rpc_error')", "listed": "size(catalog.prompts) == 1"},
        });
        reach.apply(&[&flags[..], &["--tools", TOOLS, "--tasks", "yes"]].concat(), merged(base, &extras))
    })
}

/// A signal, and after how many lines of the transcript it is sent.
pub fn any_stop() -> impl Strategy<Value = Option<(Signal, usize)>> {
    prop::option::weighted(0.3, (select(vec![Signal::TERM, Signal::KILL]), 0..30usize))
}

/// Runs a protocol, which `stop` may cut short, and holds the run to all that must be true of any.
pub fn check_run(protocol: &Value, flags: &[&str], stop: Option<(Signal, usize)>) -> Result<(), TestCaseError> {
    let secret = sha256(b"secret");
    let sandbox = Sandbox::new().with_env("SECRET", &secret).with_env("UNDECLARED", &fake_token());
    sandbox.write("rows.json", json!([{"v": "plain"}, {"v": secret}]));
    sandbox
        .write("rows.csv", "id;ends\na;ok\nb;timeout\n")
        .write("golden.json", json!({"at": "${{ run.dir }}/workspace", "id": "[REDACTED]"}));
    sandbox.write("base.json", json!({"setup": [{"name": "s", "exec": ["true"]}, echo("s2")]}));
    let folder = sandbox.path(RUN);
    let mut child = sandbox.start(protocol, &[&["--campaign-id", "r"], flags].concat());
    if let Some((signal, lines)) = stop {
        let count = |run: &str| {
            std::fs::read_to_string(folder.join(run).join("transcript.jsonl")).map_or(0, |text| text.lines().count())
        };
        let has_enough = || folder.exists() && count("") + count("arms/x/1") >= lines;
        wait_until("it is time for the signal", || has_enough() || child.try_wait().unwrap().is_some());
        if child.try_wait().unwrap().is_none() {
            kill_process(Pid::from_child(&child), signal).unwrap();
        }
    }
    let run = sandbox.finish_or_seal(child);
    let mut scored = sandbox.campaign(&["score", run.path(), "--json"]).json();
    scored["generated_at"] = run.summary["generated_at"].clone();
    prop_assert_eq!(&scored, &run.summary);
    prop_assert!(run.summary["gates"].get("run:tampered").is_none());
    sandbox.campaign(&["pack", run.path(), "--output", "r.zip"]).exits(0);
    let compared = sandbox.campaign(&["diff", run.path(), "r.zip", "--json"]).json();
    let is_complete = run.summary["partial"] == false && run.summary["gates"].get("run:complete").is_none();
    let sent_nothing = compared["why_not"] == json!(["A sent no case", "B sent no case"]);
    prop_assert_eq!(&compared["reproduced"], is_complete && !sent_nothing, "{}", compared);
    prop_assert_eq!(&compared["evidence"], &json!(["intact", "intact"]));
    for file in files_below(&run.folder) {
        let text = std::fs::read_to_string(&file).unwrap() + &run.stderr;
        prop_assert!(!text.contains(&secret) && !text.contains(&fake_token()), "{:?}", file);
    }
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 140, max_shrink_iters: 0, rng_seed: prop::test_runner::RngSeed::Fixed(10), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_run_verifies_and_scores_alike(
        protocol in any_protocol(),
        flags in select(vec![&[][..], &["--approve", "click"], &["--approve", "all"], &["--only", "c0*"], &["--update"]]),
        stop in any_stop(),
    ) {
        check_run(&protocol, flags, stop)?;
    }
}

/// Those whose verdict depends neither on a race with a short timeout, nor on what only HTTP can do.
fn steady_actions() -> Vec<Value> {
    let is_steady = |action: &Value| {
        let is_a_race =
            action["timeout"].as_f64().is_some_and(|seconds| seconds < 1.0) && action["outcome"] != "timeout";
        !is_a_race && action["agent"].is_null() && action["ask"].is_null() && action["tool"] != "exit"
    };
    actions().into_iter().filter(is_steady).collect()
}

/// Keeps the cases that the server meets, and runs them against `serve` of their own run.
fn check_serving(era: &str, actions: Vec<Value>, is_over_http: bool) {
    let secret = sha256(b"secret");
    let sandbox = Sandbox::new().with_env("SECRET", &secret);
    sandbox
        .write("rows.json", json!([{"v": "plain"}, {"v": secret}]))
        .write("rows.csv", "id;ends\na;ok\n")
        .write("golden.json", "{}");
    let first = json!({"name": "first", "tool": "env", "arguments": {"name": "SECRET"}});
    let named =
        actions.iter().enumerate().map(|(number, action)| merged(json!({"name": format!("c{number}x")}), action));
    let rest = json!({"params": {"word": {"default": "word"}}, "secrets": {"env": ["SECRET"]}, "defaults": {"timeout": 5},
        "server": {"roots": ["."], "on_start": [{"tool": "hello"}]}, "cases": Vec::from_iter([first].into_iter().chain(named))});
    let mut protocol = protocol(&["--era", era, "--tools", TOOLS, "--tasks", "yes"], rest);
    let unmet = sandbox.run(&protocol, &[]).summary["blockers"].to_string();
    protocol["cases"].as_array_mut().unwrap().retain(|case| !unmet.contains(case["name"].as_str().unwrap()));

    // A request can hold the run's folder, so both runs have the same.
    sandbox.run(&protocol, &["--campaign-id", "r"]).passed();
    std::fs::rename(sandbox.path("validation"), sandbox.path("recorded")).unwrap();
    let served = is_over_http.then(|| Served::of(&sandbox, "recorded/experiment_t/r"));
    let server = protocol["server"].as_object_mut().unwrap();
    server.retain(|key, _| key != "command" && key != "args");
    match &served {
        Some(served) => server.extend([("url".to_owned(), json!(served.url))]),
        None => server.extend([
            ("command".to_owned(), json!(CAMPAIGN)),
            ("args".to_owned(), json!(["serve", "recorded/experiment_t/r"])),
        ]),
    }
    sandbox.run(&protocol, &["--campaign-id", "r"]).passed();
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, max_shrink_iters: 0, rng_seed: prop::test_runner::RngSeed::Fixed(11), failure_persistence: None, ..Default::default() })]

    #[test]
    fn what_has_passed_also_passes_against_serve_of_its_run(
        era in select(vec!["legacy", "modern"]),
        actions in prop::collection::vec(select(steady_actions()), 1..12),
        is_over_http in any::<bool>(),
    ) {
        check_serving(era, actions, is_over_http);
    }
}
