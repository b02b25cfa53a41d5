//! Cargo builds a package's binary for `cargo test` only if the package has an integration test. The tests of
//! `campaign` need this one.

#[test]
fn crashes_on_request() {
    let output = std::process::Command::new(env!("CARGO_BIN_EXE_campaign-testserver"))
        .args(["--crash", "why"])
        .output()
        .unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(7), &b"why\n"[..]));
}
