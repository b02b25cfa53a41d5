//! Runs that have been through git or a Mac, and files as people save them.

use std::fs;

use crate::support::*;

#[test]
#[ignore = "needs git"]
fn a_run_survives_a_clone_or_says_why_it_will_not() {
    let sandbox = Sandbox::new();
    sandbox.write(".gitignore", "*.log\n*.jsonl\nbuild/\n.env\n");
    let files = json!({"workspace/build/out.log": "a\r\nb\n", "workspace/.env": "A=1"});
    sandbox.run(&protocol(&[], json!({"files": files, "cases": [echo("a")]})), &[]).passed().never_says("git");
    let clone = "git init -q && git add -A && git -c user.name=n -c user.email=n@example.invalid commit -qm x && git clone -q . clone";
    Finished::of(sandbox.program("sh").args(["-c", clone])).exits(0);
    sandbox.campaign(&["verify", "clone/validation"]).exits(0);
    sandbox
        .run(&of_cases(json!([script("a", "git init -q workspace/repo")])), &[])
        .passed()
        .on_stderr("workspace/repo");
}

#[test]
fn what_a_mac_does_to_a_copy_is_named() {
    let sandbox = Sandbox::new();
    let protocol = protocol(&[], json!({"files": {"workspace/r\u{e9}sum\u{e9}": "x"}, "cases": [echo("a")]}));
    for litter in [".DS_Store", "receipts/._01_a.json"] {
        let run = sandbox.run(&protocol, &[]);
        fs::write(run.folder.join(litter), b"\0\x05\x16\x07\xff").unwrap();
        sandbox.campaign(&["verify", run.path()]).exits(1).on_stdout("macOS");
        sandbox.campaign(&["show", run.path(), "a"]).exits(0).on_stdout("echo");
    }
    let run = sandbox.run(&protocol, &[]);
    fs::rename(run.folder.join("workspace/r\u{e9}sum\u{e9}"), run.folder.join("workspace/re\u{301}sume\u{301}"))
        .unwrap();
    sandbox.campaign(&["verify", run.path()]).exits(1).on_stdout("NFD");
}

#[test]
fn rows_take_comments_and_trailing_commas() {
    let sandbox = Sandbox::new();
    let of_rows = |file: &str| {
        of_cases(json!([{"name": "a", "tool": "echo", "for_each": {"from": file}, "arguments": "${{ item }}"}]))
    };
    sandbox
        .write("r.json", "[{\"v\": 1}, // first\n{\"v\": 2},]")
        .write("r.jsonl", "// first\n{\"v\": 1,}\n\n{\"v\": 2}\n");
    for file in ["r.json", "r.jsonl"] {
        assert_eq!(sandbox.run(&of_rows(file), &[]).passed().receipt("a_2")["payload"], json!({"v": 2}));
    }
}

#[test]
fn every_output_path_creates_its_folder() {
    let sandbox = Sandbox::new();
    let run = sandbox.run(
        &of_cases(json!([echo("a"), {"name": "off", "tool": "echo", "when": "false"}])),
        &["--junit", "a/b/j.xml"],
    );
    sandbox.campaign(&["snapshot", "save", "p.json", "--output", "c/d/s.json"]).exits(0);
    sandbox.campaign(&["report", run.path(), "--format", "html", "--output", "e/f/r.html"]).exits(0);
    let junit = fs::read_to_string(sandbox.path("a/b/j.xml")).unwrap();
    assert!(
        junit.contains("<skipped")
            && junit.lines().filter(|line| line.contains("<testcase")).all(|line| line.contains(" time=")),
        "{junit}"
    );
}
