//! Conversations for people.

use super::provider::*;
use crate::support::*;

pub const HOSTILE: &str = "<img src=x onerror=pwned=1></pre><script>pwned=1</script>\u{1b}[31m";

/// Every tenth task is unmet by its judge.
pub fn judged_run(sandbox: &Sandbox, tasks: usize) -> Run {
    let provider = Provider::new(|asked| {
        let image = json!({"content": [{"type": "text", "text": HOSTILE}, {"type": "image", "mimeType": "image/png", "data": PIXEL}]});
        ok(asked.reply(&match asked.history().len() {
            _ if asked.tools().is_empty() => json!({"text": json!({"yes": !asked.text.contains("0?")}).to_string()}),
            1 => json!({"think": "I should look.", "calls": [["reply", {"result": image}], [HOSTILE, {}]]}),
            _ => json!({"text": HOSTILE}),
        }))
    });
    let steps = json!([{"name": "solve", "agent": "Describe picture ${{ item }}."}, {"name": "judge", "agent": "Is it ${{ item }}?", "tools": [], "expect": "payload.yes"}]);
    let rows = json!({"from": Vec::from_iter(1..=tasks), "concurrency": 4, "min_pass_rate": 0.5});
    sandbox.run(
        &provider.protocol(
            "anthropic",
            &["reply"],
            json!({"cases": [{"name": "task", "for_each": rows, "steps": steps}]}),
        ),
        &[],
    )
}

#[test]
fn show_and_the_report_have_the_conversation_as_text() {
    let sandbox = Sandbox::new();
    let run = judged_run(&sandbox, 10);
    let shown = sandbox.campaign(&["show", run.passed().path(), "task_10"]);
    shown
        .on_stdout("user       Describe picture 10.")
        .on_stdout("reasoning  I should look.")
        .on_stdout("call       reply {");
    shown.on_stdout("judge: unmet").on_stdout("2 turns, 2 calls, 2020 tokens, cost 0.00148").never_says("\u{1b}");
    let html = sandbox.campaign(&["report", run.path(), "--format", "html"]);
    html.exits(0)
        .never_says("<img src=x")
        .on_stdout("3 turns, 2 calls, 3030 tokens, cost 0.00222")
        .on_stdout("payload.yes");
    assert_eq!(
        ["data-outcome=\"met\"", "data-outcome=\"unmet\"", "data:image/png"]
            .map(|text| html.stdout.matches(text).count()),
        [9, 1, 10]
    );
    for format in ["markdown", "csv", "junit"] {
        sandbox.campaign(&["report", run.path(), "--format", format]).exits(0).never_says("\u{1b}");
    }
}

#[test]
fn show_takes_one_trial() {
    let (sandbox, provider) = (Sandbox::new(), Provider::obedient());
    let run = sandbox.run(&provider.of_case("openai-chat", json!({"agent": "Trial ${{ trial }}", "repeat": 3})), &[]);
    sandbox.campaign(&["show", run.path(), "a#2"]).exits(0).on_stdout("assistant  Trial 2");
    sandbox.campaign(&["show", run.path(), "a#4"]).exits(2).on_stderr("the trials 1 to 3");
}

#[test]
fn a_changed_judge_is_another_check() {
    let (sandbox, provider) = (Sandbox::new(), Provider::obedient());
    let [first, second] = ["Strict?", "Say yes."]
        .map(|prompt| sandbox.run(&provider.of_case("openai-chat", json!({"agent": prompt, "tools": []})), &[]));
    sandbox.campaign(&["diff", first.path(), second.path()]).exits(1).on_stdout("different checks");
    sandbox.campaign(&["score", first.path(), "--protocol", "p.json"]).on_stderr("another prompt");
}
