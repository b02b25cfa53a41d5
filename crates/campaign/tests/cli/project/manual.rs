//! The manual and the shipped protocols stay true.

use crate::support::*;

fn schema() -> Value {
    Sandbox::new().campaign(&["schema"]).json()
}

#[test]
fn the_committed_schema_is_current() {
    assert!(read_json(repository("docs/protocol.schema.json")) == schema(), "run `just schema`");
}

#[test]
fn every_protocol_in_the_manual_and_the_repository_is_valid() {
    let validator = jsonschema::validator_for(&schema()).unwrap();
    let with_ending = |folder: &str, ending: &'static str| {
        files_below(&repository(folder))
            .into_iter()
            .filter(move |file| file.extension().is_some_and(|found| found == ending))
    };
    let pages =
        with_ending("docs", "md").chain([repository("README.md")]).map(|page| std::fs::read_to_string(page).unwrap());
    let shown: Vec<String> = pages
        .flat_map(|page| {
            page.split("```json\n")
                .skip(1)
                .map(|block| block.split("```").next().unwrap().to_owned())
                .collect::<Vec<_>>()
        })
        .collect();
    assert!(shown.len() >= 4);
    Sandbox::new().campaign(&["check", repository("protocols").to_str().unwrap()]).exits(0);
    for file in
        with_ending("protocols", "json").filter(|file| !file.iter().any(|part| part == "golden" || part == "base"))
    {
        let text = std::fs::read_to_string(file).unwrap();
        validator.validate(&campaign_json::parse_typed(&text, campaign_json::Limits::MESSAGE).unwrap()).unwrap();
    }
    for text in shown {
        let sandbox = Sandbox::new();
        sandbox.write("p.json", &text).campaign(&["check", "p.json"]).exits(0);
        validator.validate(&serde_json::from_str(&text).unwrap()).unwrap();
        if text.contains("demo-server") {
            sandbox.sealed(sandbox.campaign(&["run", "p.json", "--approve", "all"])).passed();
        }
    }
    assert!(
        !validator
            .is_valid(&json!({"experiment": "t", "server": {"command": "x"}, "cases": [{"name": "a", "tol": "t"}]}))
    );
}

#[test]
fn the_reference_names_every_key() {
    let (schema, page) = (schema(), std::fs::read_to_string(repository("docs/protocol.md")).unwrap());
    let records = schema["definitions"].as_object().unwrap().values().chain([&schema]);
    for key in records.flat_map(|record| record["properties"].as_object().unwrap().keys()) {
        assert!(page.contains(&format!("`{key}`")) || page.contains(&format!("\"{key}\"")), "{key}");
    }
}

#[test]
fn help_has_examples_and_completions_know_the_flags() {
    let overview = Sandbox::new().campaign(&["--help"]).stdout;
    let listed = regex::Regex::new(r"(?m)^  ([a-z-]+) {2,}[A-Z]").unwrap();
    let commands = Vec::from_iter(listed.captures_iter(&overview).map(|found| found[1].to_owned()));
    assert!(commands.len() > 20, "{overview}");
    for command in commands {
        let help = Sandbox::new().campaign(&[&command, "--help"]);
        assert!(
            help.exits(0)
                .stdout
                .lines()
                .any(|line| line.starts_with("  ") && line.contains(&format!("campaign {command}"))),
            "{command}"
        );
    }
    Sandbox::new().campaign(&["completions", "bash"]).exits(0).on_stdout("--manifest-sha256");
}

/// A key that the schema lists but the loader forgets would take any value.
#[test]
fn every_key_is_read() {
    let schema = schema();
    let case = |more: Value| json!({"cases": [merged(json!({"name": "a", "tool": "t"}), &more)]});
    let around = |record: &str, keys: Value| match record {
        "protocol" => keys,
        "server" => json!({"server": merged(json!({"command": "x"}), &keys)}),
        "call" => json!({"server": {"command": "x", "on_start": [keys]}}),
        "defaults" | "secrets" => json!({record: keys}),
        "param" | "file" => json!({format!("{record}s"): {"a": keys}}),
        "artifact" => json!({"artifacts": {"a": merged(json!({"from": "x"}), &keys)}}),
        "service" => json!({"services": {"a": merged(json!({"command": "x"}), &keys)}}),
        "model" => json!({"models": {"a": merged(json!({"url": "http://x", "model": "m"}), &keys)}}),
        "budget" => json!({"budget": keys}),
        "oauth" => json!({"server": {"url": "http://x", "oauth": keys}}),
        "scripted_user" | "played_user" | "discover" => {
            let agent = match record {
                "discover" => json!({record: keys}),
                "played_user" => json!({"user": keys}),
                _ => json!({"user": merged(json!({"when": "true"}), &keys)}),
            };
            json!({"cases": [merged(json!({"name": "a", "agent": "Hi"}), &agent)]})
        }
        "gate" => json!({"gates": {"a": merged(json!({"check": "true"}), &keys)}}),
        "approval" => json!({"approvals": [merged(json!({"tool": "t"}), &keys)]}),
        "step" => json!({"teardown": [merged(json!({"sleep": 1}), &keys)]}),
        "case" => case(keys),
        "rows" => case(json!({"for_each": merged(json!({"from": [1]}), &keys)})),
        "repeat" => case(json!({"repeat": merged(json!({"count": 1}), &keys)})),
        "generate" => case(json!({"generate": merged(json!({"count": 1}), &keys)})),
        "until" => case(json!({"until": merged(json!({"check": "true"}), &keys)})),
        "rung" => case(json!({"escalate": [merged(json!({"when": "true"}), &keys)]})),
        _ => case(json!({record: keys})),
    };
    let records = schema["definitions"].as_object().unwrap().iter().map(|(name, record)| (name.as_str(), record));
    for (record, definition) in records.chain([("protocol", &schema)]) {
        for (key, kind) in definition["properties"].as_object().unwrap() {
            let takes_anything = kind.as_object().unwrap().len() == 1;
            let is_label = record == "call" && ["name", "description"].contains(&key.as_str());
            if takes_anything || is_label {
                continue;
            }
            let base = json!({"experiment": "t", "server": {"command": "x"}, "gates": {"g": "true"}});
            let sandbox = Sandbox::new();
            sandbox.write("p.json", format!("{:#}", merged(base, &around(record, json!({key: null})))));
            sandbox.campaign(&["check", "p.json"]).exits(2).on_stderr(&format!("\"{key}\": null"));
        }
    }
}

/// A block of JSON or CSV is the file that the text before it names, and each shell block must succeed.
#[test]
fn every_guide_works_as_written() {
    let guides = files_below(&repository("docs/guides"));
    assert_eq!(guides.len(), 6);
    let path = format!("{}:/usr/bin:/bin", std::path::Path::new(CAMPAIGN).parent().unwrap().display());
    for guide in guides {
        let (sandbox, page) = (Sandbox::new(), std::fs::read_to_string(&guide).unwrap());
        if page.contains("In a clone") {
            for folder in ["protocols", "validation/reference"] {
                std::fs::create_dir_all(sandbox.path("validation")).unwrap();
                std::os::unix::fs::symlink(repository(folder), sandbox.path(folder)).unwrap();
            }
        }
        let parts: Vec<&str> = page.split("```").collect();
        assert!(parts[1].starts_with("sh\n"), "{guide:?} does not open with something to run");
        for pair in parts.chunks_exact(2) {
            match pair[1].split_once('\n').unwrap() {
                ("jsonc" | "csv", content) => drop(sandbox.write(pair[0].rsplit('`').nth(1).unwrap(), content)),
                ("sh", script) => {
                    _ = Finished::of(sandbox.program("sh").env("PATH", &path).args(["-exc", script])).exits(0)
                }
                _ => {}
            }
        }
    }
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    let link = regex::Regex::new(r"\]\(([^):#]*)#?([^):]*)\)").unwrap();
    let anchor_of = |heading: &str| {
        heading
            .trim_start_matches(['#', ' '])
            .to_lowercase()
            .replace(' ', "-")
            .replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    let pages = files_below(&repository("docs")).into_iter().filter(|file| file.extension().unwrap() == "md");
    for page in pages.chain([repository("README.md")]) {
        for found in link.captures_iter(&std::fs::read_to_string(&page).unwrap()) {
            let target = if found[1].is_empty() { page.clone() } else { page.parent().unwrap().join(&found[1]) };
            let has_anchor = || {
                std::fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor_of(line) == found[2])
            };
            assert!(target.exists() && (found[2].is_empty() || has_anchor()), "{page:?}: {}", &found[0]);
        }
    }
}
