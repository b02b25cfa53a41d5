//! Agents beside the other features.

use rustix::process::Signal;

use super::provider::*;
use crate::support::*;

fn one_call() -> String {
    says(json!([{"calls": [["echo", {"v": 1}]]}, {"text": "done"}]))
}

#[test]
fn a_protocol_with_models_needs_no_server() {
    let provider = Provider::obedient();
    let cases = json!([{"name": "local", "exec": ["echo", "hi"]}, {"name": "a", "agent": "${{ cases.local.payload.stdout }}", "expect": "text == 'hi\\n'"}]);
    let protocol = json!({"experiment": "t", "models": {"main": provider.model("anthropic")}, "cases": cases});
    for protocol in [protocol.clone(), merged(protocol, &json!({"rounds": 2}))] {
        let sandbox = Sandbox::new();
        let run = sandbox.run(&protocol, &[]);
        let again = sandbox.run(&protocol, &[]);
        for command in [
            &["score", run.passed().path()][..],
            &["show", run.path()],
            &["check", "--live", "p.json"],
            &["diff", run.path(), again.path()],
        ] {
            sandbox.campaign(command).exits(0);
        }
    }
}

#[test]
fn arms_compare_models_prompts_and_tools() {
    let provider = Provider::obedient();
    let case = json!({"name": "a", "agent": one_call(), "model": "${{ params.model }}", "tools": "${{ params.tools }}", "system": "${{ params.system }}",
                      "repeat": {"count": 2, "warmup": 1, "min_pass_rate": 0}, "expect": "calls[0].outcome == 'ok'"});
    let rest = json!({"cases": [case], "params": {"model": {"default": "main"}, "tools": {"default": ["echo"]}, "system": {"default": ""}},
                      "arms": {"with": {}, "without": {"model": "other", "tools": [], "system": "Try."}}, "rounds": 2,
                      "measures": {"tokens": "trials.a.map(t, t.usage.input).sum()"}, "compare": {"alike": "arms.with.measures.tokens == [4000, 4000]"}});
    let mut protocol = provider.protocol("openai-chat", &["echo"], rest);
    protocol["models"]["other"] = provider.model("anthropic");
    let sandbox = Sandbox::new();
    let run = sandbox.run(&protocol, &["--jobs", "2"]);
    let tasks = &run.passed().summary["tasks"];
    assert_eq!(
        [&tasks["with: a"]["met"], &tasks["without: a"]["missed"], &run.summary["models"]["other"]["requests"]],
        [4, 4, 12]
    );
    let replayed = sandbox.run(&protocol, &["--replay-models", run.path()]);
    assert_eq!((&replayed.passed().summary["tasks"], provider.asked().len()), (tasks, 24));
    sandbox.campaign(&["diff", run.path(), replayed.path()]).exits(1).on_stdout("asked no model");
}

#[test]
fn a_signal_a_kill_or_a_deadline_ends_a_conversation_and_cleanup_follows() {
    for (turn, awaited) in [(json!({"status": 0}), 2), (json!({"calls": [["hang", {}], ["echo", {}]]}), 0)] {
        for signal in [Some(Signal::TERM), Some(Signal::KILL), None] {
            let (sandbox, provider) = (Sandbox::new(), Provider::obedient());
            let prompt = says(json!([{"calls": [["echo", {}]]}, turn]));
            let flow = json!({"name": "a", "timeout": if signal.is_some() { 600 } else { 2 }, "steps": [{"name": "solve", "agent": prompt}], "finally": [echo("tidy")]});
            let child = sandbox.start(
                &provider.protocol("openai-chat", &["echo", "hang"], json!({"cases": [flow]})),
                &["--campaign-id", "r"],
            );
            if awaited > 0 {
                wait_until("the model is asked", || provider.asked().len() == awaited)
            } else {
                wait_for_call(&sandbox, r#"call\",\"params\":{\"name\":\"hang"#)
            }
            signal.into_iter().for_each(|signal| send(&child, signal));
            let run = sandbox.finish_or_seal(child);
            let steps = &run.receipt("a")["steps"];
            let tidy = if signal == Some(Signal::KILL) { "not_sent" } else { "ok" };
            assert_eq!(
                [&steps["solve"]["outcome"], &steps["solve"]["calls"][0]["outcome"], &steps["tidy"]["outcome"]],
                ["timeout", "ok", tidy]
            );
            assert_eq!(steps["solve"]["calls"].as_array().unwrap().len(), if awaited > 0 { 1 } else { 3 });
            assert_eq!(run.summary["tasks"]["a"]["unmeasured"], 1);
        }
    }
}

#[test]
fn a_background_agent_is_on_its_way_once_it_has_asked() {
    let provider = Provider::obedient();
    let held = says(json!([{"calls": [["hold", {}]]}, {"text": "done"}]));
    let release = json!({"name": "b", "tool": "release", "until": {"check": "'a' in cases.map(name, name)", "every": 0.02, "attempts": 1000}});
    let cases =
        json!([{"name": "a", "agent": held, "background": true, "expect": "calls[0].outcome == 'ok'"}, release]);
    Sandbox::new().run(&provider.protocol("openai-chat", &["hold", "release"], json!({"cases": cases})), &[]).passed();
}

#[test]
fn an_answer_is_asked_for_again_with_its_error() {
    let provider =
        Provider::new(|asked| ok(asked.reply(&json!({"text": if asked.text.contains("was 1") { "2" } else { "1" }}))));
    let case = json!({"agent": "${{ previous == null ? 'Guess.' : 'It was ' + previous.text }}", "until": {"check": "payload == 2", "every": 0, "attempts": 3}});
    assert_eq!(Sandbox::new().run(&provider.of_case("openai-chat", case), &[]).passed().receipts("a").len(), 2);
}

#[test]
fn serve_and_coverage_know_the_calls_of_a_model() {
    let (sandbox, provider) = (Sandbox::new(), Provider::obedient());
    let mut protocol = provider.protocol(
        "openai-chat",
        &["echo", "idle"],
        json!({"cases": [{"name": "a", "agent": one_call(), "expect": "calls[0].payload.v == 1"}]}),
    );
    let run = sandbox.run(&protocol, &[]);
    sandbox.campaign(&["coverage", run.path()]).exits(0).on_stdout("1 of 2 tools called");
    protocol["server"] = json!({"command": CAMPAIGN, "args": ["serve", run.path()]});
    sandbox.run(&protocol, &["--replay-models", run.path()]).passed();
}

#[test]
fn a_service_that_only_models_need_is_not_started_in_a_replay() {
    let (sandbox, provider) = (Sandbox::new().with_env("PROGRAM", &testserver()), Provider::obedient());
    let service = |name: &str, command: &str| json!({"command": command, "args": ["--http", format!("${{{{ services.{name}.port }}}}")]});
    let mut protocol = provider.of_case("openai-chat", json!({"agent": one_call()}));
    protocol["services"] = json!({"llama": service("llama", "${{ env.PROGRAM }}"), "db": service("db", &testserver())});
    protocol["models"]["main"]["headers"] = json!({"X-Port": "${{ services.llama.port }}"});
    let run = sandbox.run(&protocol, &[]);
    let replayed = Sandbox::new().run(&protocol, &["--replay-models", run.passed().path()]);
    assert_eq!(
        [&run, replayed.passed()].map(|run| run.text("run-events.jsonl").matches("service_ready").count()),
        [2, 1]
    );
}

#[test]
fn ten_times_the_turns_make_at_most_twelve_times_the_evidence() {
    let provider = Provider::new(|asked| ok(asked.reply(&json!({"calls": [["echo", {"v": "x".repeat(200)}]]}))));
    let [few, many] = [8, 80].map(|turns| {
        let run = Sandbox::new().run(
            &provider.of_case("openai-chat", json!({"agent": "Go", "max_turns": turns, "outcome": "tool_error"})),
            &[],
        );
        files_below(&run.passed().folder).iter().map(|file| file.metadata().unwrap().len()).sum::<u64>()
    });
    assert!(many <= 12 * few && many > 5 * few, "{few} and {many}");
}
