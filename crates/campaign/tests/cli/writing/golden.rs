//! Golden files, and `run --update`.

use crate::support::*;

fn echoing(arguments: Value, golden: Value) -> Value {
    of_cases(json!([{"name": "a", "tool": "echo", "arguments": arguments, "golden": golden}]))
}

#[test]
fn a_golden_file_is_written_compared_and_kept_with_the_run() {
    let sandbox = Sandbox::new();
    let with = |id: u8, price: u8| {
        echoing(json!({"z": 1, "rows": [{"id": id, "price": price}]}), json!({"ignore": ["$..id"]}))
    };
    sandbox.run(&with(1, 5), &[]).has("failed", &["case:a"]).on_stderr("golden/t/a.json is missing");
    let update = sandbox.run(&with(1, 5), &["--update"]);
    update.passed().on_stderr("created golden/t/a.json");
    assert_eq!((&update.summary["partial"], &update.summary["official_complete"]), (&json!(true), &json!(false)));
    assert_eq!(read_json(sandbox.path("validation/experiment_t/latest.json"))["status"], "failed");
    assert_eq!(read_json(sandbox.path("golden/t/a.json")).to_string(), r#"{"rows":[{"price":5}],"z":1}"#);
    let kept = sandbox.run(&with(2, 5), &[]);
    sandbox.run(&with(2, 6), &[]).has("failed", &["case:a"]).on_stderr("payload.rows[0].price is 6, expected 5");
    sandbox.run(&with(2, 6), &["--update"]).on_stderr("updated golden/t/a.json").on_stderr("$.rows[0].price");
    sandbox.write("golden/t/gone.json", "1").run(&with(2, 6), &[]).passed().on_stderr("golden/t/gone.json is stale");
    std::fs::remove_dir_all(sandbox.path("golden")).unwrap();
    sandbox.campaign(&["score", kept.passed().path()]).exits(0);
    edit_json(kept.folder.join("protocol-inputs/golden/a.json"), |golden| golden["z"] = 2.into());
    rehash(&kept.folder);
    sandbox.campaign(&["verify", kept.path()]).exits(1);
}

#[test]
fn a_golden_file_holds_no_credential_and_no_path_of_the_machine() {
    let arguments =
        json!({"key": "${{ env.KEY }}", "at": "see file://${{ run.workspace }}/a b.", "${{": "${{ protocol.dir }}/x"});
    let protocol = merged(echoing(arguments, "expected.json".into()), &json!({"secrets": {"env": ["KEY"]}}));
    let (here, there) =
        (Sandbox::new().with_env("KEY", &sha256(b"one")), Sandbox::new().with_env("KEY", &sha256(b"two")));
    here.run(&protocol, &["--update", "--out", "some where"]).passed();
    let golden = read_json(here.path("expected.json"));
    assert_eq!(
        golden,
        json!({"key": "[REDACTED]", "at": "see file://${{ run.dir }}/workspace/a b.", "${{": "${{ protocol.dir }}/x"})
    );
    let run = there.write("expected.json", golden).run(&protocol, &[]);
    there.campaign(&["score", run.passed().path()]).exits(0);
    there
        .write("expected.json", json!(fake_token()))
        .campaign(&["run", "p.json"])
        .exits(2)
        .on_stderr("holds a credential")
        .never_says(&fake_token());
}

#[test]
fn update_writes_nothing_for_a_case_that_is_unmet_otherwise() {
    let sandbox = Sandbox::new();
    let cases = json!([
        {"name": "crash", "tool": "exit", "golden": {"value": "outcome"}},
        {"name": "error", "tool": "reply", "arguments": {"result": {"content": [], "isError": true}}, "golden": true},
        {"name": "wrong", "tool": "echo", "expect": "false", "golden": true},
        {"name": "known", "tool": "echo", "known_failure": "why", "golden": true},
        {"name": "rows", "tool": "echo", "for_each": [1, 2], "arguments": {"v": "${{ item }}"}, "golden": "golden/t/shared.json"},
        {"name": "fine", "tool": "echo", "for_each": [1], "golden": "golden/t/${{ item }}.json"},
    ]);
    sandbox
        .write("golden/t/1.json", "<<<<<<< HEAD")
        .run(&of_cases(cases), &["--update"])
        .exits(1)
        .on_stderr("not written");
    assert_eq!(files_below(&sandbox.path("golden")), [sandbox.path("golden/t/1.json")]);
    assert_eq!(read_json(sandbox.path("golden/t/1.json")), json!({}));
}

#[test]
fn the_run_folder_is_known_again_when_a_program_resolves_its_path() {
    let sandbox = Sandbox::new();
    sandbox.write("real/keep", "");
    std::os::unix::fs::symlink("real", sandbox.path("link")).unwrap();
    let protocol =
        of_cases(json!([{"name": "a", "exec": ["realpath", "${{ run.dir }}"], "golden": {"value": "payload.stdout"}}]));
    sandbox.run(&protocol, &["--update", "--out", "link/../link/out"]).passed();
    assert_eq!(read_json(sandbox.path("golden/t/a.json")), "${{ run.dir }}\n");
}
