//! The manifests and pointers of other tools.

use std::fs;

use crate::support::*;

fn shapes() -> Vec<Value> {
    let hash = sha256(b"x");
    let entry = json!({"path": "d/a.txt", "bytes": 1, "sha256": hash});
    vec![
        json!({"files": [entry]}),
        json!({"artifacts": [entry], "inputs": [entry]}),
        json!({"artifacts": {"d/a.txt": hash}}),
        json!({"artifacts": {"name": entry}}),
        json!({"deep": [{"deeper": {"hashes": {"d/a.txt": format!("sha256:{}", hash.to_uppercase())}}}]}),
        json!({"visuals": [{"filename": "a.txt", "sha256": hash}]}),
        json!({"arms": {"x": {"path": "/home/somebody/runs/run/d/a.txt", "sha256": hash}}}),
        json!({"kept": {"d/a.txt": {"size_bytes": 1, "sha256": hash}}, "source_sha256": {"main.py": hash}}),
        json!([entry]),
        json!({"d/a.txt": hash}),
    ]
}

#[test]
fn any_pair_of_path_and_hash_is_checked() {
    for manifest in shapes() {
        let sandbox = Sandbox::new();
        let states = |code| sandbox.campaign(&["verify", "run", "--json"]).exits(code).json()["file_states"].clone();
        sandbox.write("run/manifest.json", &manifest).write("run/d/a.txt", "x");
        sandbox
            .campaign(&["verify", "run"])
            .exits(0)
            .on_stdout("hashes only, verdict not checked")
            .on_stdout("1 files match");
        sandbox.write("run/d/a.txt", "y");
        assert_eq!(states(1)["changed"], json!(["d/a.txt"]), "{manifest}");
        fs::rename(sandbox.path("run/d/a.txt"), sandbox.path("run/d/b.txt")).unwrap();
        let states = states(1);
        assert_eq!(states["missing"].as_array().unwrap().len(), 1, "{manifest}");
        assert_eq!((&states["changed"], &states["unlisted"]), (&json!([]), &json!(["d/b.txt"])), "{manifest}");
    }
}

#[test]
fn the_table_keeps_changed_missing_and_unlisted_apart() {
    let sandbox = Sandbox::new();
    let manifest = json!({"artifacts": {"a": sha256(b"x"), "b": sha256(b"x")}});
    sandbox.write("one/manifest.json", &manifest).write("one/a", "y").write("one/b", "x");
    sandbox.write("two/manifest.json", &manifest).write("two/a", "x").write("two/c", "x");
    sandbox
        .campaign(&["verify", "."])
        .exits(1)
        .on_stdout("2 checked, 1 changed  ")
        .on_stdout("1 checked, 1 missing, 1 unlisted  ./two");
}

#[test]
fn a_manifest_of_which_nothing_was_checked_is_no_pass() {
    let (sandbox, hash) = (Sandbox::new(), sha256(b"x"));
    for (manifest, message) in [
        (json!({"hashes": {}}), "nothing was checked"),
        (json!({"files": []}), "nothing was checked"),
        (json!({"protocol_sha256": hash}), "nothing was checked"),
        (json!({"files": [{"path": "a", "sha256": hash}, {"path": "b", "sha256": "abc"}]}), "gives b no SHA-256"),
        (json!({"format_version": 4, "files": []}), "newer"),
        (json!({"inputs": [{"path": "/home/somebody/project/src/main.py", "sha256": hash}]}), "only 1 inputs"),
    ] {
        sandbox.write("run/manifest.json", manifest).campaign(&["verify", "run"]).exits(2).on_stdout(message);
    }
    sandbox
        .write("mine/src/main.py", "x")
        .campaign(&["verify", "run", "--inputs", "mine"])
        .exits(0)
        .on_stdout("1 inputs match");
    sandbox
        .write("mine/src/main.py", "y")
        .campaign(&["verify", "run", "--inputs", "mine"])
        .exits(1)
        .on_stdout("changed: /home");
    sandbox.write("empty/file", "").campaign(&["verify", "empty"]).exits(2).on_stderr("no run was found");
}

#[test]
fn a_link_may_be_listed_by_the_file_in_the_run_that_it_meant() {
    for (text, code) in [("/gone/run/witness", 0), ("../witness", 0), ("../other", 1), ("../../outside", 1)] {
        let sandbox = Sandbox::new();
        let file = |path: &str, text: &str| json!({"path": path, "kind": "file", "sha256": sha256(text.as_bytes())});
        let link = json!({"path": "d/link", "kind": "symlink-target", "bytes": 1, "sha256": sha256(b"x")});
        sandbox.write("run/manifest.json", json!({"files": [file("witness", "x"), file("other", "y"), link]}));
        sandbox.write("run/witness", "x").write("run/other", "y").write("outside", "x");
        fs::create_dir(sandbox.path("run/d")).unwrap();
        std::os::unix::fs::symlink(text, sandbox.path("run/d/link")).unwrap();
        sandbox.campaign(&["verify", "run"]).exits(code);
    }
}

#[test]
fn a_pointer_without_a_campaign_id_is_checked() {
    let manifest = json!({"artifacts": {"a": sha256(b"x")}}).to_string();
    for (pointer, key, path) in [
        ("p/validation/latest.json", "run_dir", "validation/runs/r"),
        ("p/validation/latest.json", "manifest", "validation/runs/r/manifest.json"),
        ("p/validation/latest.json", "run_id", "r"),
        ("p/validation/notes/latest.json", "run", "runs/r"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(pointer, json!({key: path, "status": "its own", "manifest_sha256": sha256(manifest.as_bytes())}));
        sandbox.write("p/validation/runs/r/a", "x");
        for (text, code) in [(manifest.clone(), 0), (format!("{manifest} "), 1)] {
            sandbox.write("p/validation/runs/r/manifest.json", text);
            sandbox.campaign(&["verify", "p"]).exits(code).on_stdout("latest.json");
            sandbox.campaign(&["verify", pointer]).exits(code).on_stdout("latest.json");
        }
        fs::remove_dir_all(sandbox.path("p/validation/runs")).unwrap();
        sandbox.campaign(&["verify", "p"]).exits(1).on_stdout("the run that it names is not there");
    }
}

#[test]
fn an_unmet_gate_points_to_the_file_that_the_other_tool_wrote() {
    let sandbox = Sandbox::new();
    let poll = json!({"case": "async_status_7", "tool": "status", "mcp_result_is_error": false, "payload": {}});
    let cases = json!([{"name": "async_status", "tool": "status", "expect": "has(payload.done)"}]);
    sandbox
        .write("run/summary.json", json!({}))
        .write("run/receipts/01_async_status_7.json", &poll)
        .write("protocol.json", json!({"experiment": "polls", "server": {"command": "absent"}, "cases": cases}));
    let scored = sandbox.campaign(&["score", "run", "--protocol", "protocol.json"]);
    scored.exits(1).on_stdout("run/receipts/01_async_status_7.json");
}
