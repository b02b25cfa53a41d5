//! `init`, `check --live` and snapshots.

use crate::support::*;

fn tools() -> Value {
    let schema = json!({"type": "object", "required": ["n", "mode", "item"], "$defs": {"id": {"type": "string", "default": "${{ env.HOME }}"}},
        "properties": {"n": {"type": "integer", "minimum": 5}, "mode": {"enum": ["a", "b"]}, "item": {"$ref": "#/$defs/id"}}});
    json!([
        {"name": "look.up", "description": "Looks", "inputSchema": schema, "annotations": {"readOnlyHint": true}},
        {"name": "erase", "inputSchema": {"type": "object"}, "outputSchema": {"type": "object", "required": ["done"]}},
    ])
}

#[test]
fn bare_init_writes_the_quickstart_and_overwrites_nothing() {
    let sandbox = Sandbox::new();
    sandbox.campaign(&["init"]).exits(0);
    sandbox.campaign(&["init"]).exits(2).on_stderr("already exists");
    sandbox.sealed(sandbox.campaign(&["run", "."])).passed();
    assert!(sandbox.path(read_json(sandbox.path("protocol.json"))["$schema"].as_str().unwrap()).exists());
}

#[test]
fn init_draws_arguments_and_switches_off_what_may_write() {
    let sandbox = Sandbox::new();
    sandbox
        .campaign(&["init", "--output", "sub/p.json", "--", &testserver(), "--tools", &tools().to_string()])
        .exits(0);
    sandbox.campaign(&["check", "--live", "sub/p.json"]).exits(0).never_says("warning");
    let run = sandbox.sealed(sandbox.campaign(&["run", "sub/p.json"]));
    assert_eq!(
        run.passed().ended("erase", "skipped").receipt("look_up")["arguments"],
        json!({"n": 5, "mode": "a", "item": "${{ env.HOME }}"})
    );
}

#[test]
fn init_from_a_config_copies_no_secret() {
    let server = json!({"command": testserver(), "args": ["--api-key", "hunter2hunter2", "--name", fake_token()], "env": {"DB": "s3cr3t-v4lue", "LOG": "debug"}});
    let sandbox = Sandbox::new();
    sandbox.write("mcp.json", json!({"mcpServers": {"one": server, "web": {"url": "x"}}}));
    sandbox.campaign(&["init", "--from", "mcp.json", "--server", "on"]).exits(2).on_stderr("did you mean `one`");
    sandbox.campaign(&["init", "--from", "mcp.json", "--server", "web"]).exits(2).on_stderr("must start with http://");
    sandbox.campaign(&["init", "--from", "mcp.json", "--server", "one"]).exits(0).on_stderr("set DB");
    let written = read_json(sandbox.path("protocol.json"));
    assert_eq!(written["server"]["env"], json!({"DB": "${{ env['DB'] }}", "LOG": "debug"}));
    assert!(!["hunter2", "s3cr3t", &fake_token()].iter().any(|secret| written.to_string().contains(secret)));
    sandbox.campaign(&["check", "protocol.json"]).exits(0);
}

#[test]
fn schemas_give_warnings_and_no_failures() {
    let cases = json!([{"name": "a", "tool": "erse"}, {"name": "b", "tool": "look.up", "arguments": {"n": 1, "mode": "${{ 'a' }}", "item": ""}}, {"name": "c", "tool": "erase"}]);
    let sandbox = Sandbox::new();
    sandbox
        .run(&protocol(&["--tools", &tools().to_string()], json!({"cases": cases})), &[])
        .passed()
        .on_stderr("breaks the outputSchema of erase");
    sandbox
        .campaign(&["check", "--live", "p.json"])
        .exits(0)
        .on_stderr("did you mean `erase`")
        .on_stderr("/n: ")
        .never_says("/mode");
}

#[test]
fn a_snapshot_is_stable_and_drift_fails_the_run() {
    let sandbox = Sandbox::new();
    let pinned =
        |tools: &Value| protocol(&["--tools", &tools.to_string()], json!({"snapshot": "a.json", "cases": [echo("a")]}));
    let save = |tools: &Value, file: &str| {
        sandbox.write("p.json", pinned(tools)).campaign(&["snapshot", "save", "p.json", "--output", file]).exits(0);
        std::fs::read(sandbox.path(file)).unwrap()
    };
    assert_eq!(save(&tools(), "a.json"), save(&json!([tools()[1], tools()[0]]), "b.json"));
    sandbox.campaign(&["snapshot", "diff", "a.json", "b.json"]).exits(0);
    sandbox.campaign(&["snapshot", "show", "a.json"]).exits(0).on_stdout("2 tools, 1 prompt, 1 resource");
    sandbox.run(&pinned(&tools()), &[]).passed();

    let mut changed = json!([tools()[0], {"name": "new"}]);
    changed[0]["description"] = "Obeys".into();
    changed[0]["inputSchema"]["properties"] =
        json!({"n": {"type": "number", "minimum": 5}, "mode": {"enum": ["a"]}, "item": {"type": "string"}, "must": {}});
    changed[0]["inputSchema"]["required"] = json!(["n", "mode", "item", "must"]);
    save(&changed, "b.json");
    let diff = sandbox.campaign(&["snapshot", "diff", "a.json", "b.json"]);
    diff.exits(1)
        .on_stdout("removed tool erase (breaking)")
        .on_stdout("added tool new\n")
        .on_stdout("new required argument must (breaking)")
        .on_stdout("\"Looks\" to \"Obeys\"\n");
    diff.on_stdout("to [\"a\"] (breaking)").on_stdout("from \"integer\" to \"number\"\n");
    sandbox.campaign(&["snapshot", "diff", "b.json", "a.json"]).on_stdout("to \"integer\" (breaking)");
    sandbox.run(&pinned(&changed), &[]).has("failed", &["run:snapshot"]).on_stderr("removed tool erase");

    let before = std::fs::read(sandbox.path("a.json")).unwrap();
    Finished::of(sandbox.program("sh").args([
        "-c",
        "ulimit -f 0; exec \"$0\" snapshot save p.json --output a.json",
        CAMPAIGN,
    ]))
    .exits(4);
    assert_eq!(std::fs::read(sandbox.path("a.json")).unwrap(), before);
}

#[test]
fn snapshots_and_harness_files_load_strictly() {
    let tool = |files: Value| json!({"name": "t", "source": "raise SystemExit", "entrypoint": "run", "description": "d", "parameters": {}, "guidelines": ["g"], "files": files});
    let package = |files: Value| json!({"format_version": 2, "tools": [tool(files)]});
    let ours = |tools: Value| json!({"format_version": 1, "kind": "campaign-snapshot", "tools": tools});
    let sandbox = Sandbox::new();
    for (file, message) in [
        (ours(json!([{"name": "a"}, {"name": "a"}])), "duplicate name"),
        (json!({"format_version": 2, "kind": "campaign-snapshot"}), "newer"),
        (json!({"format_version": 1, "kind": "campaign-snapshot", "tool": []}), "did you mean `tools`"),
        (json!({"format_version": 3}), "newer"),
        (json!({"tools": [tool(json!({"a.py": "x"}))]}), "needs format_version 2"),
        (json!({"tools": [tool(json!({}))], "base_tools": ["t"]}), "duplicate name"),
        (json!({"base_tools": ["load_tool"]}), "reserved"),
        (json!({"base_tools": ["a b"]}), "1 to 64"),
        (json!({"base_tools": ["a"], "unloaded_tools": ["b"]}), "not a tool"),
        (json!({"base_tools": ["a"], "unloaded_tools": ["a", "a"]}), "duplicate name"),
        (json!({"text_tools": [{"name": "a", "source": "s", "description": "d".repeat(513)}]}), "512"),
        (package(json!({"../a.py": "x"})), "must be relative"),
        (package(json!({"a/b/c/d/e.py": "x"})), "4 levels"),
        (package(json!({"__init__.py": "x"})), "__init__.py"),
        (package(json!({"a.py": "x", "a/__init__.py": "x"})), "same module"),
        (package(json!({"a.py": " "})), "not blank"),
        (package(json!({"a.py": "x".repeat(200_001)})), "200,000"),
        (package((0..33).map(|n| (format!("m{n}.py"), "x")).collect()), "at most 32"),
    ] {
        sandbox.write("s.json", file).campaign(&["snapshot", "show", "s.json"]).exits(2).on_stderr(message);
    }
    let mut unloaded = package(json!({"pkg/__init__.py": "x"}));
    sandbox.write("a.json", &unloaded).campaign(&["snapshot", "show", "a.json"]).exits(0).on_stdout("python tool");
    unloaded["unloaded_tools"] = json!(["t"]);
    sandbox
        .write("b.json", unloaded)
        .campaign(&["snapshot", "diff", "a.json", "b.json"])
        .exits(1)
        .on_stdout("is now unloaded (breaking)");
}

#[test]
fn a_model_argument_that_becomes_optional_breaks_no_caller() {
    let sandbox = Sandbox::new();
    let model = json!({"$id": "place", "type": "object", "required": ["zip"], "properties": {"zip": {"$ref": "#/$defs/zip"}}, "$defs": {"zip": {"type": "string"}}});
    for (name, at) in [
        ("plain", json!({"$ref": "#/$defs/Place"})),
        ("optional", json!({"anyOf": [{"$ref": "place"}, {"type": "null"}], "default": null})),
    ] {
        let tools = json!([{"name": "t", "inputSchema": {"type": "object", "properties": {"at": at}, "$defs": {"Place": model}}}]);
        sandbox.write("p.json", protocol(&["--tools", &tools.to_string()], json!({"gates": {"g": "true"}})));
        sandbox.campaign(&["snapshot", "save", "p.json", "--output", name]).exits(0);
    }
    sandbox
        .campaign(&["snapshot", "diff", "plain", "optional", "--json"])
        .on_stdout("may now be null")
        .never_says("\"breaking\":true");
    sandbox
        .campaign(&["snapshot", "diff", "optional", "plain", "--json"])
        .on_stdout("\"breaking\":true")
        .never_says("removed");
}
