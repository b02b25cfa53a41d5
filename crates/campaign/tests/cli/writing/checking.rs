//! Mistakes in a protocol.

use crate::support::*;

#[test]
fn all_mistakes_are_reported_in_one_pass_with_their_places() {
    let text = r#"{
  "experiment": "t", "titel": "x",
  "server": {"command": "x", "command": "y"},
  "cases": [
    {"name": "a", "tool": "t", "arguments": {"v": "\"é\" ${{ cases.b.payload }}"}},
    {"name": "b", "tool": "t", "expect": "paylod.ok == True"}
  ],
  "gates": {"g": "cases.aa.payload.ok && env.HOME != '' && cases.a.outcom == 1"}
}"#;
    let sandbox = Sandbox::new();
    let checked = sandbox.write("p.json", text).campaign(&["check", "p.json"]);
    checked.exits(2).on_stderr("8 errors");
    let errors: Vec<&str> = checked.stderr.split("error: ").skip(1).collect();
    for (error, (place, message)) in errors.iter().zip([
        ("2:22", "did you mean `title`?"),
        ("3:30", "duplicate key `command`"),
        ("5:68", "`b` has not run yet"),
        ("6:43", "did you mean `payload`?"),
        ("6:56", "did you mean `true`?"),
        ("8:25", "did you mean `a`?"),
        ("8:42", "`env` cannot be used here"),
        ("8:68", "did you mean `outcome`?"),
    ]) {
        assert!(error.contains(&format!("p.json:{place}")) && error.contains(message), "{place} {message}: {error}");
    }
    sandbox.campaign(&["run", "p.json"]).exits(2);
    assert!(!sandbox.path("validation").exists());
}

#[test]
fn each_kind_of_mistake_is_named() {
    let case = |extra: Value| {
        let mut case = json!({"name": "a", "tool": "t"});
        extra.as_object().unwrap().iter().for_each(|(key, value)| case[key] = value.clone());
        json!({"cases": [case]})
    };
    let with = |key: &str, value: Value| json!({key: value, "gates": {"g": "true"}});
    for (rest, message) in [
        (json!({}), "nothing to judge"),
        (with("format_version", json!(3)), "newer"),
        (with("files", json!({"../x": ""})), "leaves the run folder"),
        (with("files", json!({"receipts/x": ""})), "belongs to the runner"),
        (with("files", json!({"a": {"symlink": "/"}, "a/b": ""})), "collides"),
        (with("artifacts", json!({"a": {"from": "x", "to": "./summary.json"}})), "belongs to the runner"),
        (with("summary", json!({"status": "1"})), "built-in key"),
        (json!({"gates": {"g": []}}), "checks nothing"),
        (json!({"gates": {"g": "files['nope'].unchanged"}}), "not in `files`"),
        (json!({"gates": {"g": "run.dir != ''"}}), "outside a template"),
        (json!({"cases": [echo("a"), echo("A")]}), "duplicate case name"),
        (json!({"cases": [echo("a"), {"await": "a"}]}), "no background case"),
        (
            json!({"cases": [{"name": "a", "tool": "t", "background": true}, {"name": "b", "tool": "${{ cases.a.tool }}"}]}),
            "may still be running",
        ),
        (case(json!({"resource": "x"})), "cannot go with"),
        (case(json!({"params": {}})), "has no meaning with `tool`"),
        (case(json!({"timeout": "5"})), "number of seconds"),
        (case(json!({"outcome": "tool_eror"})), "did you mean `tool_error`"),
        (case(json!({"for_each": []})), "has no rows"),
        (case(json!({"expect": "item == 1"})), "needs `for_each`"),
        (case(json!({"until": {"chek": "true"}})), "did you mean `check`"),
        (case(json!({"arguments": {"x": "${{ 1"}})), "never closed"),
        (case(json!({"arguments": {"x": fake_token()}})), "credential is typed"),
        (case(json!({"name": "a b"})), "not a valid name"),
    ] {
        Sandbox::new()
            .write("p.json", protocol(&[], rest))
            .campaign(&["check", "p.json"])
            .exits(2)
            .on_stderr(message)
            .never_says(&fake_token()[..12]);
    }
}

#[test]
fn a_file_as_editors_save_it_runs_like_the_clean_one() {
    let clean = format!("{:#}", of_cases(json!([{"name": "a", "tool": "echo", "arguments": {"v": "中"}}])));
    let loose = format!("\u{feff}// note\n{}, /* end */ }}", clean.trim_end_matches('}')).replace('\n', "\r\n");
    let utf16 = |bytes: fn(u16) -> [u8; 2]| loose.encode_utf16().flat_map(bytes).collect::<Vec<u8>>();
    for bytes in [loose.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        let sandbox = Sandbox::new();
        std::fs::write(sandbox.path("p.json"), bytes).unwrap();
        assert_eq!(
            sandbox.sealed(sandbox.campaign(&["run", "p.json"])).passed().text("protocol.json"),
            clean.clone() + "\n"
        );
    }
    let sandbox = Sandbox::new();
    std::fs::write(sandbox.path("p.json"), b"{\n\"experiment\": \"caf\xe9\"}").unwrap();
    sandbox.campaign(&["check", "p.json"]).exits(2).on_stderr("line 2 is not valid UTF-8");
}
