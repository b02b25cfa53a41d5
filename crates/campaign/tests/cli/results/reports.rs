//! Reading results.

use crate::support::*;

pub const HOSTILE: &str = "</pre></script><script>window.pwned=1</script><img src=x onerror=window.pwned=1>\u{ffff}\u{1b}[2J ]]> | `x`\n::error::x ##[error]x";

/// A run with a passed, a blocked and a failed gate, and hostile text wherever a server can put it.
pub fn hostile_run(sandbox: &Sandbox, args: &[&str]) -> Run {
    let pixel = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
    let content = json!([{"type": "text", "text": HOSTILE}, {"type": "image", "mimeType": HOSTILE, "data": pixel}]);
    let cases = json!([
        {"name": "fine", "tool": HOSTILE, "arguments": {HOSTILE: HOSTILE}},
        {"name": "absent", "tool": "echo", "requires": {"tools": [HOSTILE]}},
        {"name": "wrong", "tool": "reply", "arguments": {"result": {"isError": true, "content": content}}},
    ]);
    sandbox.run(&protocol(&["--name", HOSTILE, "--version", HOSTILE], json!({"title": HOSTILE, "cases": cases})), args)
}

#[test]
fn hostile_text_stays_text_everywhere() {
    let sandbox = Sandbox::new().with_env("GITHUB_ACTIONS", "true");
    let run = hostile_run(&sandbox, &[]);
    let line = run.text("protocol.json").lines().position(|line| line.contains("\"name\": \"wrong\"")).unwrap();
    run.on_stderr(&format!("\n::error file=p.json,line={line},title=case%3Awrong failed::"))
        .on_stderr("\n::warning file=p.json");
    assert_eq!(run.stderr.lines().filter(|line| line.trim_start().starts_with("::")).count(), 2);
    for args in [&["show", run.path()][..], &["show", run.path(), "wrong"], &["score", run.path()]] {
        sandbox.campaign(args).on_stdout("pwned").never_says("\x1b").never_says("##[");
    }
    let report = |format| sandbox.campaign(&["report", run.path(), "--format", format]);
    report("html").exits(0).on_stdout("data:image/png").never_says("<script>window").never_says("<img src=x");
    report("junit").exits(0).on_stdout("<skipped").on_stdout("<failure").never_says("<script>").never_says("\u{ffff}");
    let markdown = report("markdown");
    assert!(
        markdown.exits(0).never_says("<script>").stdout.lines().filter(|line| line.starts_with('|')).all(|row| row
            .replace("\\|", "")
            .matches('|')
            .count()
            == 4)
    );
    sandbox
        .campaign(&["report", run.path(), "--format", "html", "--output", &format!("{}/r.html", run.path())])
        .exits(2);
}

#[test]
fn list_show_and_diff_answer_without_json() {
    let case =
        json!({"name": "a", "tool": "echo", "arguments": {"v": "${{ params.v }}"}, "expect": "payload.v != 'bad'"});
    let (sandbox, protocol) = (Sandbox::new(), protocol(&[], json!({"params": {"v": {}}, "cases": [case]})));
    let [one, two, bad] = ["v=one", "v=two", "v=bad"].map(|set| sandbox.run(&protocol, &["--set", set]));
    assert_eq!(sandbox.campaign(&["list"]).exits(0).on_stdout("case:a").stdout.matches("passed").count(), 2);
    sandbox
        .campaign(&["show", "validation/experiment_t/latest.json"])
        .exits(0)
        .on_stdout("expected anything but \"bad\"");
    sandbox.campaign(&["show", bad.path(), "b"]).exits(2).on_stderr("did you mean `a`");
    sandbox
        .campaign(&["diff", one.path(), two.path()])
        .exits(0)
        .on_stdout("a.payload.v: \"one\" -> \"two\"")
        .on_stdout("reproduced");
    sandbox.campaign(&["diff", one.path(), bad.path()]).exits(1).on_stdout("case:a: passed -> failed");
    let other = sandbox.run(&crate::support::protocol(&["--tools", "[]"], protocol), &["--set", "v=one"]);
    sandbox.campaign(&["diff", one.path(), other.path()]).exits(1).on_stdout("removed tool echo");
}

#[test]
fn the_in_toto_statement_is_about_the_manifest() {
    let sandbox = Sandbox::new();
    let run = hostile_run(&sandbox, &[]);
    let statement = sandbox.campaign(&["report", run.path(), "--format", "in-toto"]).exits(0).json();
    assert_eq!(statement["subject"][0]["digest"]["sha256"], sha256(run.text("manifest.json").as_bytes()));
    let predicate = &statement["predicate"];
    assert_eq!(
        [&predicate["result"], &predicate["warnedTests"][0], &predicate["failedTests"][0]],
        ["FAILED", "case:absent", "case:wrong"]
    );
}

#[test]
fn columns_line_up_with_wide_characters() {
    let sandbox = Sandbox::new();
    let run = sandbox.run(&of_cases(json!([{"name": "a", "tool": "天気"}, {"name": "b", "tool": "echo"}])), &[]);
    let shown = sandbox.campaign(&["show", run.path()]).stdout;
    let gap_after = |tool: &str| shown.split_once(&format!("  {tool}")).unwrap().1.find(|c| c != ' ');
    assert_eq!([gap_after("天気"), gap_after("echo")], [Some(2); 2]);
}
