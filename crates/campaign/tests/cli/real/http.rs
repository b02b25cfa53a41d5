//! Real servers over HTTP, and the official conformance suite. Some listen on every interface, so each gets a network of its own.

use crate::support::*;

fn run_isolated(sandbox: &Sandbox, protocol: &str, args: &[&str]) -> Run {
    sandbox.sealed(Finished::of(sandbox.isolated(CAMPAIGN).arg("run").arg(repository(protocol)).args(args)))
}

#[test]
#[ignore = "needs scripts/install-servers, unshare and ip"]
fn everything_over_both_of_its_transports() {
    for (args, transport) in [(&[][..], "mcp-http"), (&["--set", "mode=sse"], "mcp-sse")] {
        let sandbox = Sandbox::new();
        let run = run_isolated(&sandbox, "protocols/servers/everything_http.json", args);
        assert_eq!(run.passed().receipt("sampling")["transport"], transport);
    }
}

#[test]
#[ignore = "needs scripts/install-servers, unshare and ip"]
fn python_in_both_eras() {
    for (name, args) in [("1_30", &[][..]), ("2", &[]), ("2", &["--set", "era=legacy"])] {
        run_isolated(&Sandbox::new(), &format!("protocols/servers/python_{name}_http.json"), args).passed();
    }
}

#[test]
#[ignore = "needs scripts/install-servers and openssl"]
fn a_certificate_must_be_trusted_and_name_the_host() {
    let sandbox = Sandbox::new();
    for name in ["ours", "other"] {
        let request = format!(
            "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost -keyout {name}.key -out {name}.pem"
        );
        Finished::of(sandbox.program("openssl").args(request.split(' '))).exits(0);
    }
    let args =
        json!([repository("protocols/servers/python/fastmcp_server.py"), "${{ run.port }}", "ours.pem", "ours.key"]);
    for (host, trust, code) in [
        ("localhost", json!({"ca_file": "ours.pem"}), 0),
        ("localhost", json!({"ca_file": "other.pem"}), 4),
        ("localhost", json!({}), 4),
        ("127.0.0.1", json!({"ca_file": "ours.pem"}), 4),
    ] {
        let url = format!("https://{host}:${{{{ run.port }}}}/mcp");
        let server =
            merged(json!({"command": repository(".tools/mcp-1.30/bin/python"), "args": args, "url": url}), &trust);
        let cases = json!([{"name": "a", "tool": "add", "arguments": {"a": 1, "b": 2}, "expect": "text == '3'"}]);
        let run = sandbox.run(&json!({"experiment": "t", "server": server, "cases": cases}), &[]);
        assert_eq!(run.exits(code).stderr.contains("certificate"), code != 0, "{}", run.stderr);
    }
}

/// Has the suite judge `campaign` as a client. `flags` are shell words.
fn play_the_client(scenario: &str, protocol: &str, flags: &str, revision: &[&str]) -> Run {
    let sandbox = Sandbox::new();
    // The suite adds its server's URL to the command.
    let protocol = repository(&format!("protocols/conformance/{protocol}.json"));
    sandbox.write("client.sh", format!("exec '{CAMPAIGN}' run {protocol:?} --campaign-id r --set \"url=$1\" {flags}"));
    let mut suite = sandbox.isolated(repository(".tools/node-22/bin/node"));
    suite.arg(repository(".tools/conformance/node_modules/@modelcontextprotocol/conformance/dist/index.js"));
    let finished =
        Finished::of(suite.args(["client", "--command", "sh client.sh", "--scenario", scenario]).args(revision));
    finished.exits(0).on_stderr("0 failed, 0 warnings").never_says("Passed: 0/");
    sandbox.sealed_in("validation/experiment_conformance/r", finished)
}

fn conforms(scenario: &str, revisions: &[&str]) {
    for revision in revisions {
        play_the_client(scenario, scenario, "", &["--spec-version", revision]).passed();
    }
}

const CONTEXT: &str = r#"${MCP_CONFORMANCE_CONTEXT:+--set "context=$MCP_CONFORMANCE_CONTEXT"}"#;

#[test]
#[ignore = "needs what .ci/run installs"]
fn conforms_in_every_required_scenario_of_oauth() {
    let required =
        repository(".tools/conformance/node_modules/@modelcontextprotocol/conformance/requirements/2026-07-28.yaml");
    let required = std::fs::read_to_string(required).unwrap();
    let scenarios = Vec::from_iter(required.lines().filter_map(|line| line.strip_prefix("  - auth/")));
    assert_eq!(scenarios.len(), 25);
    let must_refuse = [
        "scope-retry-limit",
        "resource-mismatch",
        "iss-supported-missing",
        "iss-wrong-issuer",
        "iss-unexpected",
        "iss-normalized",
        "metadata-issuer-mismatch",
    ];
    for scenario in scenarios {
        let run = play_the_client(&format!("auth/{scenario}"), "auth", CONTEXT, &["--spec-version", "2026-07-28"]);
        assert_eq!(run.summary["status"] == "failed", must_refuse.contains(&scenario), "{scenario}: {}", run.summary);
    }
}

#[test]
#[ignore = "needs what .ci/run installs"]
fn conforms_with_client_credentials() {
    for proof in ["basic", "jwt"] {
        play_the_client(
            &format!("auth/client-credentials-{proof}"),
            "auth",
            &format!("--set grant=client_credentials {CONTEXT}"),
            &[],
        )
        .passed();
    }
}

#[test]
#[ignore = "needs Chromium, unshare and scripts/install-servers"]
fn a_login_through_chromium_outlives_its_token_and_ends_with_the_logout() {
    let sandbox = Sandbox::new().with_env("NODE_PATH", repository(".tools/npm/node_modules").to_str().unwrap());
    let browser = format!("node {}", repository("crates/campaign/tests/data/agree.cjs").display());
    let script = r#"
        "$2" "$3" 8000 > server.log 2>&1 & trap "kill $!" EXIT
        until curl --silent --output /dev/null localhost:8000; do sleep 0.1; done
        "$0" login "$1" && "$0" run "$1" --campaign-id before && "$0" logout "$1" && "$0" run "$1" --campaign-id after"#;
    let files = ["protocols/servers/oauth.json", ".tools/mcp-2/bin/python", "protocols/servers/python/oauth_server.py"];
    let finished = Finished::of(
        sandbox.isolated("sh").args(["-c", script, CAMPAIGN]).args(files.map(repository)).env("BROWSER", browser),
    );
    finished
        .exits(4)
        .on_stderr("logged in to")
        .on_stderr("logged out")
        .on_stderr("nobody has logged in")
        .never_says("until they expire");
    let run = sandbox.sealed_in("validation/experiment_oauth/before", finished);
    run.has("passed", &[]).never_holds("made-up-");
    assert!(std::fs::read_to_string(sandbox.path("server.log")).unwrap().contains("POST /revoke"));
}

macro_rules! scenarios {
    ($($test:ident: $scenario:literal in $revisions:expr;)*) => {$(
        #[test]
        #[ignore = "needs what .ci/run installs"]
        fn $test() {
            conforms($scenario, &$revisions);
        }
    )*};
}

scenarios! {
    conforms_in_initialize: "initialize" in ["2025-06-18", "2025-11-25"];
    conforms_in_tools_call: "tools_call" in ["2025-06-18", "2025-11-25", "2026-07-28"];
    conforms_in_elicitation_defaults: "elicitation-sep1034-client-defaults" in ["2025-11-25"];
    conforms_in_sse_retry: "sse-retry" in ["2025-11-25"];
    conforms_in_request_metadata: "request-metadata" in ["2026-07-28"];
    conforms_in_request_state: "sep-2322-client-request-state" in ["2026-07-28"];
    conforms_in_standard_headers: "http-standard-headers" in ["2026-07-28"];
    conforms_in_custom_headers: "http-custom-headers" in ["2026-07-28"];
    conforms_in_invalid_tool_headers: "http-invalid-tool-headers" in ["2026-07-28"];
    conforms_in_schema_refs: "json-schema-ref-no-deref" in ["2026-07-28"];
}
