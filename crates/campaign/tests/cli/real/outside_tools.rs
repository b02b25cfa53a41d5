//! Other programs read what `campaign` writes, and the other way round.

use std::fs::{self, File};

use crate::results::reports::hostile_run;
use crate::support::*;

#[test]
#[ignore = "needs ssh-keygen"]
fn signatures_work_both_ways_with_ssh_keygen() {
    for kind in ["ed25519", "ecdsa", "rsa"] {
        let sandbox = Sandbox::new();
        let keygen = |args: &[&str]| Finished::of(sandbox.program("ssh-keygen").args(args));
        let verify = |signers: &str| sandbox.campaign(&["verify", "validation", "--signers", signers]);
        for (name, passphrase) in [("key", ""), ("other", "a passphrase")] {
            keygen(&["-q", "-t", kind, "-N", passphrase, "-f", name]).exits(0);
            let public = fs::read_to_string(sandbox.path(&format!("{name}.pub"))).unwrap();
            sandbox.write(&format!("{name}.signers"), format!("# team\nada namespaces=\"git,campaign\" {public}"));
            sandbox.write(
                &format!("{name}.unfit"),
                format!("ada namespaces=\"git\" {public}ada valid-before=\"20200101\" {public}"),
            );
        }
        let run = sandbox.run(&of_cases(json!([echo("a")])), &["--sign", "key"]);
        let (manifest, signature) =
            (format!("{}/manifest.json", run.path()), format!("{}/manifest.json.sig", run.path()));
        let mut theirs = sandbox.program("ssh-keygen");
        theirs.args(["-Y", "verify", "-f", "key.signers", "-I", "ada", "-n", "campaign", "-s", &signature]);
        Finished::of(theirs.stdin(File::open(&manifest).unwrap())).exits(0);
        verify("other.signers").exits(1).on_stdout("not an allowed signer");
        verify("key.unfit").exits(1);

        for (namespace, code) in [("file", 1), ("campaign", 0)] {
            fs::remove_file(&signature).unwrap();
            verify("key.signers").exits(1).on_stdout("there is no manifest.json.sig");
            keygen(&["-Y", "sign", "-f", "key", "-n", namespace, &manifest]).exits(0);
            verify("key.signers").exits(code);
        }
        sandbox.campaign(&["sign", run.path(), "--key", "other"]).exits(2).on_stderr("passphrase");
        sandbox.campaign(&["sign", run.path(), "--key", "key"]).exits(0);
        verify("key.signers").exits(0).on_stdout("signed by ada");
        fs::write(run.folder.join("added"), "").unwrap();
        sandbox.campaign(&["sign", run.path(), "--key", "key"]).exits(1).on_stderr("not signed");
    }
}

#[test]
#[ignore = "needs sha256sum"]
fn sha256sum_checks_a_run() {
    let sandbox = Sandbox::new();
    let run = sandbox.run(
        &of_cases(json!([script(
            "odd",
            "ln -s nowhere workspace/link; echo x > \"$(printf 'workspace/a\\nb\\\\\\\\c')\""
        )])),
        &[],
    );
    sandbox.campaign(&["report", run.path(), "--format", "sha256sums", "--output", "sums"]).exits(0);
    let check = || {
        Finished::of(
            sandbox.program("sha256sum").args(["--strict", "-c"]).arg(sandbox.path("sums")).current_dir(&run.folder),
        )
    };
    check().exits(0).on_stdout("workspace/a");
    fs::write(run.folder.join("summary.json"), "").unwrap();
    check().exits(1);
}

#[test]
#[ignore = "needs junitparser in .tools/checks"]
fn a_junit_parser_reads_the_report() {
    let count = "import sys, junitparser; print([type(r).__name__ for s in junitparser.JUnitXml.fromfile('j.xml') for c in s for r in c.result])";
    for (args, expected) in [
        (&["--junit", "j.xml"][..], "['Skipped', 'Failure']"),
        (&["--junit", "j.xml", "--strict"], "['Failure', 'Failure']"),
    ] {
        let sandbox = Sandbox::new();
        hostile_run(&sandbox, args);
        Finished::of(sandbox.program(repository(".tools/checks/bin/python")).args(["-c", count]))
            .exits(0)
            .on_stdout(expected);
    }
}

/// What Chromium sees of the run's report, after filtering its calls by `filter`.
fn in_chromium(sandbox: &Sandbox, run: &Run, filter: &str) -> Value {
    sandbox.campaign(&["report", run.path(), "--format", "html", "--output", "report.html"]).exits(0);
    let mut node = sandbox.program("unshare");
    node.args(["--net", "node"])
        .arg(repository("scripts/inspect-report.js"))
        .arg(sandbox.path("report.html"))
        .arg(filter);
    Finished::of(node.env("NODE_PATH", repository(".tools/npm/node_modules"))).exits(0).json()
}

#[test]
#[ignore = "needs Chromium, unshare and scripts/install-servers"]
fn the_html_report_is_inert_and_works_in_chromium() {
    let sandbox = Sandbox::new();
    let seen = in_chromium(&sandbox, &hostile_run(&sandbox, &[]), "tool_error");
    let expected = json!({"pwned": false, "scripts": 1, "problems": [], "verdict": "failed", "images": 1, "charts": 0, "themes": 2, "rows": 3, "filtered": ["wrong"], "opens": true});
    assert_eq!(seen, expected);
}

#[test]
#[ignore = "needs Chromium, unshare and scripts/install-servers"]
fn the_html_report_finds_one_case_in_ten_thousand() {
    let sandbox = Sandbox::new();
    let run = sandbox
        .run(&of_cases(json!([{"name": "row", "tool": "echo", "for_each": (1..=10_000).collect::<Vec<_>>()}])), &[]);
    let seen = in_chromium(&sandbox, &run, "row_9876");
    assert_eq!((&seen["rows"], &seen["filtered"], &seen["opens"]), (&json!(200), &json!(["row_9876"]), &json!(true)));
}

#[test]
#[ignore = "needs the right to mount, in a namespace of its own"]
fn a_full_or_read_only_disk_exits_4_and_keeps_the_pointer() {
    let sandbox = Sandbox::new();
    sandbox
        .write("small.json", of_cases(json!([echo("a")])))
        .write("big.json", of_cases(json!([{"name": "a", "tool": "big", "arguments": {"bytes": 1 << 20}}])));
    let steps = "mkdir out && mount -t tmpfs -o size=256k none out && $0 run small.json --out out && cp out/*/latest.json before || exit 9
        $0 run big.json --out out; echo full=$?
        mount -o remount,ro out; $0 run small.json --out out; echo read-only=$?
        cmp before out/*/latest.json && $0 verify out/*/latest.json";
    let finished = Finished::of(sandbox.program("unshare").args(["--mount", "sh", "-c", steps, CAMPAIGN]));
    finished
        .exits(0)
        .on_stdout("full=4")
        .on_stderr("No space left")
        .on_stdout("read-only=4")
        .on_stderr("Read-only file system");
}

#[test]
#[ignore = "needs ssh-keygen"]
fn a_line_of_allowed_signers_counts_exactly_if_it_does_for_ssh_keygen() {
    let sandbox = Sandbox::new();
    Finished::of(sandbox.program("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f", "key"])).exits(0);
    let run = sandbox.run(&of_cases(json!([echo("a")])), &["--sign", "key"]);
    let key = fs::read_to_string(sandbox.path("key.pub")).unwrap();
    let starts = [
        "ada",
        "!ada",
        "ada,!ada",
        "!bob,a*",
        "\"ada\"",
        "not a line\nada",
        "ada namespaces=\"campaign\"",
        "ada namespaces=campaign",
        "ada namespaces=\"*,!campaign\"",
        "ada valid-before=\"20000101\"",
        "ada valid-after=\"2000\"",
        "ada no-such-option",
        "ada cert-authority",
    ];
    for start in starts {
        sandbox.write("signers", format!("{start} {key}"));
        let mut ssh_keygen = sandbox.program("ssh-keygen");
        ssh_keygen
            .args(["-Y", "verify", "-n", "campaign", "-f", "signers", "-I", "ada", "-s"])
            .arg(run.folder.join("manifest.json.sig"));
        let theirs = Finished::of(ssh_keygen.stdin(File::open(run.folder.join("manifest.json")).unwrap()));
        assert_eq!(
            sandbox.campaign(&["verify", run.path(), "--signers", "signers"]).code == 0,
            theirs.code == 0,
            "{start}"
        );
    }
}

#[test]
#[ignore = "needs Chromium, unshare and scripts/install-servers"]
fn the_charts_are_drawn_in_chromium() {
    let sandbox = Sandbox::new();
    let rest = json!({"cases": [repeated("echo", json!(50), json!({}))], "arms": {"x": {}, "y": {}}, "rounds": 2,
                      "measures": {"hostile": "'<img src=x onerror=pwned=1>'"}});
    let seen = in_chromium(&sandbox, &sandbox.run(&protocol(&[], rest), &[]), "y/2");
    assert_eq!((&seen["charts"], &seen["problems"], &seen["pwned"]), (&json!(8), &json!([]), &json!(false)));
    assert_eq!(seen["filtered"], json!(["y/2 a, trial 50"]));
}

#[test]
#[ignore = "needs Chromium, unshare and scripts/install-servers"]
fn the_viewer_shows_a_thousand_conversations_as_text_and_filters_the_unmet() {
    let sandbox = Sandbox::new();
    let seen = in_chromium(&sandbox, &crate::agents::reading::judged_run(&sandbox, 1000), "task_7");
    assert_eq!((&seen["problems"], &seen["pwned"], &seen["scripts"]), (&json!([]), &json!(false), &json!(1)));
    let expected = json!({"rows": 200, "unmet": 100, "speakers": ["user", "assistant", "assistant", "user", "assistant"], "showsImage": true});
    assert_eq!(seen["conversations"], expected);
}
