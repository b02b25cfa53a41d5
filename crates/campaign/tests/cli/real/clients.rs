//! The official clients: directly, through `record`, and then against `serve`.

use crate::support::*;

fn gets_the_same_replies(client: [&str; 2], era: &str) {
    let sandbox = Sandbox::new().with_env("NODE_PATH", repository(".tools/npm/node_modules").to_str().unwrap());
    let [interpreter, script] = client.map(|word| if word.contains('/') { repository(word) } else { word.into() });
    let ask = |server: &[&str]| {
        let finished = Finished::of(sandbox.program(&interpreter).arg(&script).arg(era).args(server));
        finished.exits(0).on_stdout("42");
        finished
    };
    let (python, source) =
        (repository(".tools/mcp-2/bin/python"), repository("protocols/experiments/adding_server.py"));
    sandbox.write("server.py", std::fs::read_to_string(source).unwrap());
    let server = [python.to_str().unwrap(), "server.py"];
    let direct = ask(&server);
    let through = ask(&[&[CAMPAIGN, "record", "--experiment", "t", "--"], &server[..]].concat());
    // A client may start the server once more only to probe it, which makes a run of its own.
    let latest = read_json(sandbox.path("validation/experiment_t/latest.json"));
    let run =
        sandbox.sealed_in(&format!("validation/experiment_t/{}", latest["campaign_id"].as_str().unwrap()), through);
    assert_eq!(run.passed().stdout, direct.stdout);
    assert_eq!(read_json(run.folder.join("catalog.json"))["protocol_version"] == "2026-07-28", era == "auto");
    sandbox.sealed(sandbox.campaign(&["run", &format!("{}/protocol.json", run.path()), "--out", "again"])).passed();

    std::fs::remove_file(sandbox.path("server.py")).unwrap();
    assert_eq!(ask(&[CAMPAIGN, "serve", run.path()]).stdout, direct.stdout);
    assert_eq!(ask(&[&Served::of(&sandbox, run.path()).url]).stdout, direct.stdout);
    let hosted = Served::of(&sandbox, run.path());
    assert_eq!(ask(&[CAMPAIGN, "record", "--experiment", "hosted", &hosted.url]).stdout, direct.stdout);
    sandbox.campaign(&["verify", "validation/experiment_hosted"]).exits(0);
}

#[test]
#[ignore = "needs scripts/install-servers"]
fn python() {
    for era in ["legacy", "auto"] {
        gets_the_same_replies([".tools/mcp-2/bin/python", "crates/campaign/tests/data/client.py"], era);
    }
}

#[test]
#[ignore = "needs scripts/install-servers"]
fn typescript() {
    for era in ["legacy", "auto"] {
        gets_the_same_replies(["node", "crates/campaign/tests/data/client.cjs"], era);
    }
}
