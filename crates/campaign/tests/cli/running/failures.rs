//! A failure says what is wrong, in every kind of output.

use crate::support::*;

#[test]
fn every_output_has_the_cause() {
    let mut rows: Vec<Value> = (0..40).map(|n| json!({"n": n, "unit": "kg"})).collect();
    let expected = rows.clone();
    rows[31]["unit"] = "lb".into();
    let text = |word: &str| format!("{}{word}\n{}", "a line\n".repeat(30), "another\n".repeat(30));
    let cases = json!([
        {"name": "large", "tool": "echo", "arguments": {"rows": rows}, "expect": "payload.rows == params.rows"},
        {"name": "every", "tool": "echo", "arguments": {"rows": rows}, "expect": "payload.rows.all(row, row.n < 17)"},
        {"name": "text", "tool": "echo", "arguments": {"t": text("newer")}, "expect": "payload.t == params.t"},
        {"name": "row", "tool": "echo", "for_each": [{"city": "Lisbon"}], "arguments": {"error": "quota used up"}, "expect": "false"},
        {"name": "program", "exec": ["sh", "-c", "echo no such table >&2; exit 1"]},
        {"name": "server", "tool": "sh", "arguments": {"script": "echo Traceback here >&2; sleep 0.1"}, "expect": "false"},
        {"name": "typed", "tool": "echo", "arguments": {"n": "3"}, "expect": "payload.n > 2"},
    ]);
    let rest = json!({
        "params": {"rows": {"default": expected}, "t": {"default": text("older")}}, "cases": cases,
        "artifacts": {"log": {"from": "out/missing.log"}}, "gates": {"g": "artifacts.log.data != ''"},
    });
    let sandbox = Sandbox::new();
    let run = sandbox.run(&protocol(&[], rest), &[]);
    run.on_stderr("] unmet large").never_says("] ok");
    let reports = ["junit", "markdown", "html"]
        .map(|format| sandbox.campaign(&["report", run.path(), "--format", format]).stdout);
    let causes = [
        "payload.rows[31].unit is",
        "payload.rows[17].n is 17",
        "- older",
        "+ newer",
        "row: {",
        "reply: quota used up",
        "stderr: no such table",
        "stderr: Traceback here",
        "write `double(text)`",
        "not found at out/missing.log",
    ];
    for output in reports.iter().chain([&run.stderr]) {
        // Markdown writes punctuation beside a backtick as entities.
        let output = (32..127u8)
            .fold(output.clone(), |text, code| text.replace(&format!("&#{code};"), &char::from(code).to_string()));
        causes.iter().for_each(|cause| assert!(output.contains(cause), "{cause} is not in {output}"));
    }
}
