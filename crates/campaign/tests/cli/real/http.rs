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

fn conforms(scenario: &str, revisions: &[&str]) {
    let modules = repository(".tools/conformance/node_modules");
    for revision in revisions {
        let sandbox = Sandbox::new();
        // The suite adds its server's URL to the command.
        let protocol = repository(&format!("protocols/conformance/{scenario}.json"));
        sandbox.write("client.sh", format!("exec '{CAMPAIGN}' run {protocol:?} --campaign-id r --set \"url=$1\""));
        let mut suite = sandbox.isolated(repository(".tools/node-22/bin/node"));
        suite.arg(modules.join("@modelcontextprotocol/conformance/dist/index.js"));
        suite.args(["client", "--command", "sh client.sh", "--scenario", scenario, "--spec-version", revision]);
        let finished = Finished::of(&mut suite);
        finished.exits(0).on_stderr("0 failed, 0 warnings").never_says("Passed: 0/");
        sandbox.sealed_in("validation/experiment_conformance/r", finished).passed();
    }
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
