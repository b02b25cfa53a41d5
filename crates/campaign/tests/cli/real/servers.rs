//! The protocols in `protocols/servers/`, against what `scripts/install-servers` installs.

use crate::support::*;

macro_rules! passes {
    ($($name:ident)*) => {$(
        #[test]
        #[ignore = "needs scripts/install-servers"]
        fn $name() {
            Sandbox::new().run_file(concat!("protocols/servers/", stringify!($name), ".json"), &[]).passed();
        }
    )*};
}

passes!(filesystem git filesystem_and_git time memory ledger issues python_1_2 python_1_30 python_2 typescript);

#[test]
#[ignore = "needs scripts/install-servers"]
fn everything() {
    let sandbox = Sandbox::new();
    assert!(
        sandbox
            .run_file("protocols/servers/everything.json", &[])
            .passed()
            .text("transcript.jsonl")
            .contains("notifications/progress")
    );
}

#[test]
#[ignore = "needs scripts/install-servers"]
fn servers_of_both_eras_in_the_old_one() {
    for name in ["python_2", "typescript"] {
        Sandbox::new().run_file(&format!("protocols/servers/{name}.json"), &["--set", "era=legacy"]).passed();
    }
}

/// A wrapper such as `docker run -i` reads the probe at once, long before the server behind it does.
#[test]
#[ignore = "needs scripts/install-servers"]
fn typescript_behind_a_wrapper_is_started_again_in_the_new_era() {
    let mut protocol = read_json(repository("protocols/servers/typescript.json"));
    protocol["server"]["cwd"] = json!(repository("protocols/servers"));
    protocol["server"]["command"] = "sh".into();
    protocol["server"]["args"] = json!(["-c", "cat | node typescript/server.cjs 2"]);
    assert_eq!(Sandbox::new().run(&protocol, &[]).passed().sent("initialize").len(), 1);
}

#[test]
#[ignore = "needs scripts/install-servers, Xvfb, openbox, xterm and unshare"]
fn cua_driver_types_into_a_real_window() {
    let sandbox = Sandbox::new();
    let session = "openbox --startup 'touch ready' >/dev/null 2>&1 & for _ in $(seq 300); do [ -e ready ] || sleep 0.1; done; \"$0\" run \"$1\" --approve all 2>log";
    let mut command = sandbox.program("unshare");
    command
        .args(["--net", "xvfb-run", "-a", "sh", "-c", session, CAMPAIGN])
        .arg(repository("protocols/servers/cua_driver.json"));
    let mut finished = Finished::of(&mut command);
    finished.stderr += &std::fs::read_to_string(sandbox.path("log")).unwrap_or_default();
    finished.stdout = finished.stdout.lines().next().unwrap_or_default().to_owned();
    sandbox.sealed(finished).passed();
}

#[test]
#[ignore = "needs scripts/install-servers"]
fn each_planted_bug_is_shown_plainly() {
    let sandbox = Sandbox::new();
    let run = sandbox.run_file("protocols/servers/ledger.json", &["--set", "bugs=true", "--campaign-id", "r"]);
    let (_, verdict) = run.exits(1).stderr.split_once("sealed; ").unwrap();
    let shown = verdict.split_once('\n').unwrap().1;
    let protocol = shown.split_whitespace().find(|word| word.ends_with("servers/ledger.json")).unwrap();
    assert_eq!(shown.replace(protocol, "PROTOCOL"), include_str!("../../data/planted_bugs.txt"));
}

#[test]
#[ignore = "needs scripts/install-servers"]
fn flows_hold_under_load_and_find_a_lost_update_and_a_skipped_row_of_a_page() {
    let under_load = ["--set", "trials=16", "--set", "concurrency=8"];
    let run =
        |bug| Sandbox::new().run_file("protocols/servers/issues.json", &[&under_load[..], &["--set", bug]].concat());
    run("bug=").passed();
    let lifecycles = ["case:lifecycle_plain", "case:lifecycle_quoted", "case:lifecycle_greek", "case:lifecycle_sql"];
    run("bug=lost_update")
        .has("failed", &lifecycles)
        .on_stderr("in the step read, steps.read.payload.votes is ")
        .on_stderr(", expected 4");
    run("bug=off_by_one").has("failed", &["case:paging"]).on_stderr("issue 4");
}
