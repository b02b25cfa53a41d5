//! The released libraries, as another program would use them against a server.

#![allow(clippy::unwrap_used)]

use std::cell::Cell;
use std::future::pending;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use campaign_mcp::{Client, Connection, Ending, Era, Launch, Recorder, Request, Script, Traffic};
use campaign_runner::{ApprovalRequest, Decision, Event, Host, Listener, Operator, Options};
use serde_json::json;

const SERVER: &str = env!("CARGO_BIN_EXE_campaign-testserver");

#[derive(Default)]
struct Bystander {
    sent: Mutex<String>,
}

impl Recorder for Bystander {
    fn sent(&self, _: u64, line: &[u8], _: Traffic) {
        self.sent.lock().unwrap().push_str(&String::from_utf8_lossy(line));
    }
    fn received(&self, _: u64, _: &[u8], _: Traffic) {}
    fn stderr(&self, _: &[u8]) {}
    fn warn(&self, _: String) {}
}

impl Listener for Bystander {
    fn hear(&self, _: Event<'_>) {}
}

impl Operator for Bystander {
    fn ask(&self, _: &str, _: &dyn Fn() -> bool) -> Option<String> {
        None
    }
    fn approve(&self, _: &ApprovalRequest, _: &dyn Fn() -> bool) -> Decision {
        Decision::Deny
    }
}

#[tokio::test]
async fn a_connection_greets_lists_calls_cancels_and_stops() {
    for (flag, era) in [("legacy", Era::Legacy), ("modern", Era::Modern)] {
        let launch = Launch {
            command: SERVER.into(),
            args: vec!["--era".into(), flag.into()],
            cwd: ".".into(),
            ..Launch::default()
        };
        let recorder = Arc::new(Bystander::default());
        let client = Client { elicitation: true, ..Client::default() };
        let connection = Connection::spawn(&launch, 1, 1 << 20, client, recorder.clone()).unwrap();
        assert_eq!(connection.greet(Era::Auto).await.unwrap().era, era);
        assert_eq!(connection.list("tools").await.unwrap()[0]["name"], "echo");

        let was_sent = Cell::new(false);
        let on_sent = || was_sent.set(true);
        let request = |name: &str, script| {
            let params = json!({"name": name, "arguments": {"methods": ["elicitation/create"]}});
            Request { method: "tools/call", params, script, on_sent: &on_sent }
        };
        let script = Script { elicitation: [json!({"action": "cancel"})].into(), ..Script::default() };
        let asked = connection.call(request("ask", script), pending()).await;
        assert_eq!(asked.ending.into_result("ask").unwrap()["content"][0]["text"], r#"[{"action":"cancel"}]"#);
        assert!(was_sent.get() && asked.script.elicitation.is_empty() && asked.script.interactions.len() == 1);

        let hung =
            connection.call(request("hang", Script::default()), tokio::time::sleep(Duration::from_millis(20))).await;
        assert!(matches!(hung.ending, Ending::Cancelled));
        assert!(recorder.sent.lock().unwrap().contains("notifications/cancelled"));
        assert!(connection.responds(Duration::from_secs(60)).await);
        assert_eq!(connection.stop(Duration::from_secs(60), pending()).await.code, Some(0));
        assert!(!connection.is_alive());
    }
}

#[test]
fn a_loaded_protocol_can_be_run_twice() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("p.json");
    std::fs::write(
        &file,
        json!({"experiment": "t", "server": {"command": SERVER}, "cases": [{"name": "a", "tool": "echo"}]}).to_string(),
    )
    .unwrap();
    let mut loaded = campaign_protocol::load_file(&file).unwrap();
    let bystander = Arc::new(Bystander::default());
    let host = Host { listener: bystander.clone(), operator: bystander, interrupt: Default::default() };
    let options = Options { out: folder.path().join("out"), ..Options::default() };
    for _ in 0..2 {
        let sealed = campaign_runner::run(&mut loaded, &options, &host).unwrap();
        assert!(sealed.summary.official_complete);
        assert_eq!(std::fs::read_to_string(sealed.folder.join("protocol.json")).unwrap(), loaded.json);
    }
}
