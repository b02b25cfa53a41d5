//! `init --from` writes a protocol that starts a server as the config's own client would.

use crate::support::*;

/// Notes how it was started, and becomes the test server.
const SERVER: &str =
    r#"{ basename "$PWD"; printf '%s\n' "$@"; echo "MODE=$MODE"; } > "$(dirname "$0")/seen"; exec TESTSERVER"#;

/// What the server saw under the protocol: its folder, its arguments and `MODE`. And what `init` said.
fn started(sandbox: &Sandbox, file: &str, config: &str) -> (String, Finished) {
    let home = sandbox.path("").canonicalize().unwrap().display().to_string();
    sandbox.write("project/server.sh", SERVER.replace("TESTSERVER", &testserver())).write("project/src/keep", "");
    sandbox.write(file, config.replace("SERVER", &format!("{home}/project/server.sh")).replace("HOME", &home));
    let init = sandbox.campaign(&["init", "--from", file, "--server", "s", "--output", "suite/made.json"]);
    init.exits(0);
    let seen = || std::fs::read_to_string(sandbox.path("project/seen")).unwrap();
    let by_init = seen();
    std::fs::remove_file(sandbox.path("project/seen")).unwrap();
    sandbox.sealed(sandbox.campaign(&["run", "suite/made.json"])).passed();
    assert_eq!(seen(), by_init);
    (by_init.trim().replace('\n', " "), init)
}

#[test]
fn each_client_is_understood() {
    let configs = [
        (
            "project/.mcp.json",
            r#"{"mcpServers": {"s": {"command": "sh", "args": ["server.sh", "${DATA}/db", "${PORT:-80}"], "env": {"MODE": "${WANTED:-read}"}}}}"#,
            "project data/db 80 MODE=read",
        ),
        (
            ".claude.json",
            r#"{"projects": {"HOME/project": {"mcpServers": {"s": {"type": "stdio", "command": "sh", "args": ["server.sh", "x"]}}}}}"#,
            "project x MODE=",
        ),
        (
            "project/.vscode/mcp.json",
            r#"{"inputs": [{"id": "port", "default": "81"}], // local
                "servers": {"s": {"command": "sh", "args": ["${workspaceFolder}/server.sh", "${env:DATA}${env:UNSET}", "${input:port}"],
                "cwd": "${workspaceFolder}/src", "envFile": "${workspaceFolder}/.env",}}}"#,
            "src data 81 MODE=from a file",
        ),
        (
            "project/.cursor/mcp.json",
            r#"{"mcpServers": {"s": {"command": "sh", "args": ["SERVER", "${workspaceFolderBasename}"], "envFile": ".env", "env": {"MODE": "acme/model-8b"}}}}"#,
            "project project MODE=acme/model-8b",
        ),
        (
            "config.toml",
            "[mcp_servers.s]\ncommand = 'sh'\nargs = ['SERVER', '${DATA}'] # not expanded\ncwd = 'project/src'\n[mcp_servers.s.env]\nMODE = 'a b'\n",
            "src ${DATA} MODE=a b",
        ),
        (
            "project/.zed/settings.json",
            r#"{"context_servers": {"s": {"command": {"path": "sh", "args": ["SERVER", "${{ env.DATA }}"], "env": {"MODE": 3}}}}}"#,
            "project ${{ env.DATA }} MODE=3",
        ),
        (
            "project/opencode.jsonc",
            r#"{"mcp": {"s": {"type": "local", "command": ["sh", "server.sh", "{x}"], "environment": {"MODE": "{env:DATA}"}, "enabled": true}}}"#,
            "project {x} MODE=data",
        ),
    ];
    for (file, config, expected) in configs {
        let sandbox = Sandbox::new().with_env("DATA", "data");
        sandbox.write("project/.env", "# settings\nMODE=\"from a file\"\n");
        assert_eq!(started(&sandbox, file, config).0, expected, "{file}");
    }
}

#[test]
fn a_reference_stays_one_and_nothing_is_dropped_in_silence() {
    let sandbox = Sandbox::new().with_env("MINE", &sha256(b"mine"));
    let config = r#"{"mcpServers": {"s": {"command": "sh", "args": ["SERVER"], "env": {"X_TOKEN": "${MINE}"}, "autoApprove": ["a"]}}}"#;
    started(&sandbox, "project/.mcp.json", config).1.on_stderr("`autoApprove` has no place");
    let written = read_json(sandbox.path("suite/made.json"));
    assert_eq!(written["server"]["env"], json!({"X_TOKEN": "${{ env['MINE'] }}"}));
    assert_eq!(written["secrets"], json!({"env": ["MINE"]}));
}

#[test]
fn a_credential_beside_a_reference_is_not_copied() {
    let (sandbox, token) = (Sandbox::new(), fake_token());
    let env = json!({"A": format!("${{A:-{token}}}"), "B": format!("${{HOME}} {token}"), "C_KEY": "${input:the-key}"});
    sandbox.write("c.json", json!({"servers": {"s": {"command": testserver(), "env": env}}}));
    sandbox.campaign(&["init", "--from", "c.json"]).exits(0).on_stderr("set THE_KEY").never_says(&token);
    assert!(!read_json(sandbox.path("protocol.json")).to_string().contains(&token));
    sandbox.write("c.toml", format!("[mcp_servers.s]\nkey = {token}\n"));
    sandbox
        .campaign(&["init", "--from", "c.toml", "--output", "q.json"])
        .exits(2)
        .on_stderr("line 2")
        .never_says(&token);
}

#[test]
fn a_config_of_gemini_expands_bare_variables_and_the_case_of_an_extension_does_not_count() {
    let sandbox = Sandbox::new().with_env("ERA", "legacy");
    let server = json!({"command": testserver(), "args": ["--era", "$ERA", "--note", "$5"]});
    sandbox.write(".gemini/settings.json", json!({"mcpServers": {"a": server}}));
    sandbox.campaign(&["init", "--from", ".gemini/settings.json"]).exits(0);
    assert_eq!(
        read_json(sandbox.path("protocol.json"))["server"]["args"],
        json!(["--era", "${{ env['ERA'] }}", "--note", "$5"])
    );
    sandbox.write("config.TOML", format!("[mcp_servers.a]\ncommand = {:?}\n", testserver()));
    sandbox.campaign(&["init", "--from", "config.TOML", "--output", "other.json"]).exits(0);
}
