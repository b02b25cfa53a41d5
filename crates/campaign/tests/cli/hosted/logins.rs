//! OAuth, with a stand-in for the server and its issuer.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::sync::{Arc, Mutex, MutexGuard};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::site::*;
use crate::audits::forging::unnoticed;
use crate::support::*;

#[derive(Default)]
struct State {
    issued: usize,
    /// How many calls the newest token is still good for.
    calls_left: Option<usize>,
    is_expired: bool,
    is_revoked: bool,
    is_down: bool,
    refuses_all: bool,
    /// That of the newest token, and the one that calls need.
    scope: String,
    needed_scope: String,
    lifetime: Option<f64>,
}

struct Protected {
    site: Site,
    state: Arc<Mutex<State>>,
}

fn made_up(kind: &str, number: usize) -> String {
    sha256(format!("{kind} {number}").as_bytes())[..14].to_owned()
}

fn fields(query: &str) -> HashMap<String, String> {
    url::form_urlencoded::parse(query.as_bytes()).into_owned().collect()
}

/// Only the newest access token and the newest refresh token hold.
fn answer(visit: &Visit, state: &mut State) -> Vec<u8> {
    let at = |path: &str| format!("{}{path}", visit.origin);
    let form = fields(&visit.text);
    let refuse = |error: &str| document(400, &json!({"error": error}));
    match visit.path.as_str() {
        "/meta" => document(200, &json!({"resource": at("/mcp"), "authorization_servers": [visit.origin]})),
        "/.well-known/oauth-authorization-server" => document(
            200,
            &json!({"issuer": visit.origin, "authorization_endpoint": at("/authorize"),
            "token_endpoint": at("/token"), "registration_endpoint": at("/register"), "revocation_endpoint": at("/revoke"),
            "response_types_supported": ["code"], "code_challenge_methods_supported": ["S256"], "token_endpoint_auth_methods_supported": ["client_secret_post", "none"]}),
        ),
        "/register" => document(201, &json!({"client_id": "new", "redirect_uris": visit.message["redirect_uris"]})),
        "/revoke" => page(200, "", ""),
        "/token" if state.is_down => page(503, "", ""),
        "/token" if form["resource"] != at("/mcp") => refuse("invalid_target"),
        "/token" if form["grant_type"] == "client_credentials" && form["client_secret"] != made_up("secret", 0) => {
            refuse("invalid_client")
        }
        "/token"
            if form
                .get("refresh_token")
                .is_some_and(|token| state.is_revoked || *token != made_up("refresh", state.issued)) =>
        {
            refuse("invalid_grant")
        }
        "/token" => {
            (state.issued, state.is_expired, state.scope) =
                (state.issued + 1, false, form.get("scope").cloned().unwrap_or_default());
            let [access, refresh] = ["access", "refresh"].map(|kind| made_up(kind, state.issued));
            let lifetime = state.lifetime.take().map_or(json!({}), |seconds| json!({"expires_in": seconds}));
            document(
                200,
                &merged(json!({"access_token": access, "refresh_token": refresh, "token_type": "Bearer"}), &lifetime),
            )
        }
        "/mcp" => {
            if visit.is_call() {
                state.is_expired |= state.calls_left == Some(0);
                state.calls_left = state.calls_left.and_then(|left| left.checked_sub(1));
            }
            let challenge =
                |more: &str| format!("www-authenticate: Bearer resource_metadata=\"{}\"{more}\r\n", at("/meta"));
            if state.is_expired
                || state.refuses_all
                || visit.header("authorization") != format!("Bearer {}", made_up("access", state.issued))
            {
                return page(401, &challenge(""), "");
            }
            if visit.is_call() && !state.scope.contains(&state.needed_scope) {
                return page(
                    403,
                    &challenge(&format!(", error=\"insufficient_scope\", scope=\"{}\"", state.needed_scope)),
                    "",
                );
            }
            visit.plainly()
        }
        _ => page(404, "", ""),
    }
}

impl Protected {
    fn new() -> Protected {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        Protected { site: Site::new(move |visit| answer(visit, &mut shared.lock().unwrap())), state }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Pastes the redirect with the parameters of `change`.
    fn log_in_with(&self, sandbox: &Sandbox, change: &str) -> Finished {
        let mut child = sandbox.command(&["login", &self.site.url]).stdin(Stdio::piped()).spawn().unwrap();
        let mut said = BufReader::new(child.stderr.take().unwrap());
        let url = (&mut said).lines().map(Result::unwrap).find(|line| line.contains("/authorize?")).unwrap();
        let asked = fields(url.split_once('?').unwrap().1);
        assert_eq!([&asked["code_challenge_method"], &asked["resource"]], ["S256", &self.site.url]);
        let redirect =
            format!("{}?code={}&state={}{change}", asked["redirect_uri"], made_up("code", 0), asked["state"]);
        writeln!(child.stdin.as_ref().unwrap(), "oops\n{redirect}").unwrap();
        let mut stderr = String::new();
        said.read_to_string(&mut stderr).unwrap();
        let finished = Finished { stderr, ..child.wait_with_output().unwrap().into() };
        finished.never_says(&made_up("code", 0)).never_says(&made_up("access", 1));
        finished
    }

    fn logged_in() -> (Protected, Sandbox) {
        let (server, sandbox) = (Protected::new(), Sandbox::new());
        server.log_in_with(&sandbox, "").exits(0).on_stderr("logged in to site");
        (server, sandbox)
    }

    fn run(&self, sandbox: &Sandbox, case: Value) -> Run {
        sandbox.run(&self.site.protocol(json!({"oauth": true}), case), &[])
    }

    fn run_as_machine(&self, secret: &str, more: Value, case: Value) -> Run {
        let oauth = json!({"grant": "client_credentials", "client_id": "ci", "client_secret": "${{ env.PROOF }}"});
        Sandbox::new()
            .with_env("PROOF", secret)
            .run(&self.site.protocol(json!({"oauth": merged(oauth, &more)}), case), &[])
    }

    fn refreshes(&self) -> usize {
        self.site.count(|visit| visit.text.contains("grant_type=refresh_token"))
    }
}

fn token_file(sandbox: &Sandbox) -> std::path::PathBuf {
    files_below(&sandbox.path("home")).into_iter().find(|file| file.extension().unwrap() == "json").unwrap()
}

#[test]
fn a_login_serves_every_command_until_the_logout() {
    let (server, sandbox) = Protected::logged_in();
    let url = server.site.url.as_str();
    assert_eq!(std::fs::metadata(token_file(&sandbox)).unwrap().permissions().mode() & 0o777, 0o600);
    server
        .run(&sandbox, json!({}))
        .passed()
        .never_holds(&made_up("access", 1))
        .never_holds(&STANDARD.encode(made_up("access", 1))[..16]);
    sandbox.campaign(&["call", url, "t"]).exits(0).on_stdout("REDACTED").never_says(&made_up("access", 1));
    sandbox.campaign(&["check", "--live", "p.json"]).exits(0);
    sandbox.campaign(&["snapshot", "save", "p.json", "--output", "s.json"]).exits(0);
    sandbox.campaign(&["probe", url, "--write", "--count", "5"]).never_says("401").never_says(&made_up("access", 1));
    sandbox.campaign(&["init", "--output", "new.json", url]).exits(0);
    assert!(std::fs::read_to_string(sandbox.path("new.json")).unwrap().contains(r#""oauth": true"#));

    let input = crate::sessions::recording::greeting() + &request(json!("x"), "tools/call", json!({"name": "t"}));
    let through = sandbox.fed(&["record", "--experiment", "t", "--campaign-id", "r", url], &input);
    through.exits(0).on_stdout(r#""id":"x""#).on_stdout("Be brief.");
    sandbox.sealed_in(RUN, through).passed().never_holds(&made_up("access", 1));

    sandbox.campaign(&["logout", url]).exits(0).on_stderr("logged out");
    assert_eq!(server.site.count(|visit| visit.path == "/revoke"), 2);
    server.run(&sandbox, json!({})).exits(4).on_stderr("campaign login");
    sandbox.fed(&["record", "--experiment", "t", url], &input).exits(4).on_stderr("campaign login");
}

#[test]
fn a_token_goes_to_no_other_server() {
    let ((_, sandbox), other) = (Protected::logged_in(), Protected::new());
    other.run(&sandbox, json!({})).exits(4);
    assert_eq!(other.site.count(|visit| !visit.header("authorization").is_empty()), 0);
}

#[test]
fn a_token_that_expires_under_load_is_refreshed_once_and_the_record_says_so() {
    let (server, sandbox) = Protected::logged_in();
    server.state().calls_left = Some(20);
    let run = server.run(&sandbox, json!({"repeat": {"count": 60, "concurrency": 8}}));
    run.passed().never_holds(&made_up("access", 2)).never_holds(&made_up("refresh", 2));
    let repeated = run
        .trials("a")
        .iter()
        .filter(|trial| trial["retries"][0].as_str().is_some_and(|why| why.contains("401")))
        .count();
    assert_eq!((server.refreshes(), 60 + repeated), (1, server.site.count(Visit::is_call)));
    assert!(repeated > 0);
}

#[test]
fn runs_at_once_share_one_rotation() {
    let (server, sandbox) = Protected::logged_in();
    server.state().is_expired = true;
    sandbox.write("p.json", server.site.protocol(json!({"oauth": true}), json!({})));
    let children =
        ["1", "2", "3", "4"].map(|id| sandbox.command(&["run", "p.json", "--campaign-id", id]).spawn().unwrap());
    children.into_iter().for_each(|child| _ = sandbox.finish(child).passed());
    assert_eq!(server.refreshes(), 1);
}

#[test]
fn a_token_whose_time_is_up_is_replaced_before_it_is_refused() {
    let server = Protected::new();
    server.state().lifetime = Some(0.001);
    server
        .run_as_machine(&made_up("secret", 0), json!({}), json!({"repeat": 5}))
        .passed()
        .never_holds(&made_up("secret", 0));
    assert_eq!(server.state().issued, 2);
}

#[test]
fn a_bad_redirect_gives_its_cause_and_no_token() {
    for (change, cause) in [
        ("&error=access_denied", "denied"),
        ("&state=other", "`state`"),
        ("&iss=https://other.invalid", "other.invalid"),
    ] {
        let server = Protected::new();
        server.log_in_with(&Sandbox::new(), change).exits(4).on_stderr(cause).on_stderr("try again");
        assert_eq!(server.state().issued, 0);
    }
}

#[test]
fn a_login_that_no_longer_holds_gives_its_cause_and_the_way_out() {
    let (server, sandbox) = Protected::logged_in();
    server.state().needed_scope = "write".into();
    server.run(&sandbox, json!({})).ended("a", "not_sent").exits(4).on_stderr("the scope `write`");
    *server.state() = State { issued: 1, is_expired: true, is_down: true, ..State::default() };
    server.run(&sandbox, json!({})).exits(4).on_stderr("HTTP 503").on_stderr("once it is up");
    *server.state() = State { issued: 1, calls_left: Some(2), is_revoked: true, ..State::default() };
    let before = server.refreshes();
    server
        .run(&sandbox, json!({"repeat": 30}))
        .exits(4)
        .on_stderr("revoked (invalid_grant)")
        .on_stderr("campaign login");
    assert_eq!(server.refreshes(), before + 1);
    std::fs::write(token_file(&sandbox), "{").unwrap();
    server
        .run(&sandbox, json!({}))
        .never_holds(sandbox.path("home").to_str().unwrap())
        .exits(4)
        .on_stderr("is damaged");
    server.log_in_with(&sandbox, "").exits(0);
}

#[test]
fn a_machine_widens_its_scope_and_keeps_its_secret_for_its_issuer() {
    let (server, secret) = (Protected::new(), made_up("secret", 0));
    server
        .run_as_machine(&secret, json!({"issuer": "https://other.invalid"}), json!({}))
        .exits(4)
        .on_stderr("oauth.issuer");
    assert_eq!(server.site.count(|visit| visit.text.contains(&secret)), 0);
    server.run_as_machine("another secret", json!({}), json!({})).exits(4).on_stderr("invalid_client");
    server.state().needed_scope = "write".into();
    let run = server.run_as_machine(&secret, json!({"issuer": server.site.origin, "scopes": ["read"]}), json!({}));
    assert!(run.passed().receipt("a")["retries"][0].as_str().unwrap().contains("403"));
    assert_eq!(server.state().scope, "read write");
    assert_eq!(unnoticed(&run.folder, &files_below(&run.folder.join("receipts")), |_, _| true), [""; 0]);
    *server.state() = State { refuses_all: true, ..State::default() };
    server.run_as_machine(&secret, json!({}), json!({})).exits(4).on_stderr("just issued");
    assert_eq!(server.state().issued, 1);
}

#[test]
fn mistakes_in_oauth_are_refused_before_the_run() {
    let site = Site::new(Visit::plainly);
    for (server, message) in [
        (json!({"oauth": {"scope": "a"}}), "scopes"),
        (json!({"oauth": {"grant": "client_credentials"}}), "needs `client_secret` or `private_key`"),
        (json!({"oauth": {"client_id": "a", "client_secret": made_up("secret", 0)}}), "credential"),
        (json!({"oauth": {"client_id": "a", "private_key": "absent.pem"}}), "neither PEM nor a file"),
        (json!({"oauth": true, "headers": {"Authorization": "Bearer ${{ env.HOME }}"}}), "keep one"),
    ] {
        Sandbox::new()
            .write("p.json", site.protocol(server, json!({})))
            .campaign(&["run", "p.json"])
            .exits(2)
            .on_stderr(message);
    }
    Sandbox::new().campaign(&["login", &site.url]).exits(4).on_stderr("asks for no login");
    let server = Protected::new();
    Sandbox::new().run(&server.site.protocol(json!({}), json!({})), &[]).exits(4).on_stderr("offers OAuth");
}
