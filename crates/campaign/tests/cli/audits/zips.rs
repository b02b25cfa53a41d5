//! `pack`, and zips from strangers.

use std::fs;

use crate::support::*;

fn run_with_awkward_files(sandbox: &Sandbox) -> Run {
    let make = "cd workspace; mkdir .git; echo x > .git/HEAD; printf 'a\\r\\n' > é; echo > 'a:b\\c'; echo > .DS_Store; ln -s /etc/hostname link";
    sandbox.run(&of_cases(json!([echo("a"), script("b", make)])), &[])
}

/// Writes `x.zip` with another implementation. `entries` is Python that has the archive as `z`.
fn zip_by_python(sandbox: &Sandbox, entries: &str) {
    let link = "def link(name, to):\n i = zipfile.ZipInfo(name); i.create_system = 3; i.external_attr = 0o120777 << 16; z.writestr(i, to)";
    let script = format!(
        "import os, zipfile\nz = zipfile.ZipFile('x.zip', 'w', zipfile.ZIP_DEFLATED)\n{link}\n{entries}\nz.close()"
    );
    Finished::of(sandbox.program("python3").args(["-c", &script])).exits(0);
}

#[test]
fn the_same_run_packs_to_the_same_bytes_and_every_command_reads_them() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("tmp")).unwrap();
    let temporary = sandbox.path("tmp");
    let sandbox = sandbox.with_env("TMPDIR", temporary.to_str().unwrap());
    let run = run_with_awkward_files(&sandbox);
    sandbox.campaign(&["pack", "validation/experiment_t/latest.json", "--output", "a.zip"]).exits(0);
    let copy = format!("cp -R '{}' copy && chmod +x copy/run.json", run.path());
    Finished::of(sandbox.program("sh").args(["-c", &copy])).exits(0);
    sandbox.campaign(&["pack", "copy", "--output", "b.zip"]).exits(0);
    assert!(fs::read(sandbox.path("a.zip")).unwrap() == fs::read(sandbox.path("b.zip")).unwrap());
    Finished::of(sandbox.program("python3").args(["-m", "zipfile", "-l", "a.zip"])).exits(0).on_stdout("workspace/é");

    for (args, text) in [
        (&["verify", "a.zip"][..], "a.zip/real_mcp_"),
        (&["verify", "a.zip", "--json"], "\"run\":\"a.zip/real_mcp_"),
        (&["list", "a.zip"], "2 of 2"),
        (&["show", "a.zip", "a"], "\"v\": \"a\""),
        (&["score", "a.zip"], "passed"),
        (&["eval", "a.zip", "size(receipts)"], "2"),
        (&["diff", "a.zip", run.path()], "reproduced"),
        (&["coverage", "a.zip"], "tools called"),
        (&["report", "a.zip", "--format", "html"], "<html"),
        (&["report", "a.zip", "--format", "markdown"], "passed"),
        (&["call", "echo", "v=a", "--", CAMPAIGN, "serve", "a.zip"], "\"a\""),
    ] {
        sandbox.campaign(args).exits(0).on_stdout(text).never_says(temporary.to_str().unwrap());
    }
    let files_in = |path| sandbox.campaign(&["scan", path]).exits(0).stderr.clone();
    assert_eq!(files_in("a.zip"), files_in("copy"));
    fs::copy(sandbox.path("a.zip"), sandbox.path("letter.docx")).unwrap();
    assert_eq!(files_in("letter.docx"), "0 findings in 1 file\n");
    sandbox.campaign(&["seal", "a.zip"]).exits(2).on_stderr("unpack it first");
    assert_eq!(fs::read_dir(&temporary).unwrap().count(), 0);
}

#[test]
fn damage_is_not_packed_and_a_run_is_not_packed_into_itself() {
    let sandbox = Sandbox::new();
    let run = sandbox.run(&of_cases(json!([echo("a")])), &[]);
    sandbox
        .campaign(&["pack", run.path(), "--output", &format!("{}/new/x.zip", run.path())])
        .exits(2)
        .on_stderr("inside a run");
    fs::write(run.folder.join("workspace/added"), "").unwrap();
    sandbox.campaign(&["pack", run.path(), "--output", "x.zip"]).exits(1).on_stdout("added: workspace/added");
    assert!(!sandbox.path("x.zip").exists());
}

#[test]
fn a_zip_of_a_whole_folder_has_its_pointers_and_its_chain_checked() {
    let sandbox = Sandbox::new();
    let runs = [(); 3].map(|()| sandbox.run(&of_cases(json!([echo("a")])), &[]));
    sandbox.campaign(&["pack", "validation", "--output", "all.zip"]).exits(0).on_stderr("3 runs");
    sandbox.campaign(&["verify", "all.zip", "--chain"]).exits(0).on_stdout("3 intact");
    let newest = runs[2].folder.file_name().unwrap().to_str().unwrap();
    sandbox.campaign(&["show", "all.zip"]).exits(0).on_stdout(&format!("all.zip/experiment_t/{newest}"));
    sandbox.campaign(&["show", "all.zip/experiment_t/latest.json"]).exits(0).on_stdout(newest);

    fs::remove_dir_all(&runs[1].folder).unwrap();
    let all = "for folder, _, names in os.walk('validation'):\n for name in names: z.write(f'{folder}/{name}', f'{folder}/{name}'[11:])";
    zip_by_python(&sandbox, &format!("{all}\nz.writestr('__MACOSX/experiment_t/latest.json', 'x')"));
    sandbox.campaign(&["verify", "x.zip", "--chain"]).exits(1).on_stdout("2 intact").on_stdout("gap");
}

#[test]
fn a_hostile_zip_is_refused_under_a_memory_cap() {
    let sandbox = Sandbox::capped();
    let outside = sandbox.path("outside");
    for (entries, message) in [
        ("z.writestr('../outside', 'x')".to_owned(), "would leave the folder"),
        (format!("z.writestr({outside:?}, 'x')"), "would leave the folder"),
        ("z.writestr('a\\\\..\\\\..\\\\outside', 'x')".to_owned(), "would leave the folder"),
        ("z.writestr('a/b', 'x'); z.writestr('a/./b', 'y')".to_owned(), "two entries named \"a/b\""),
        (format!("link('l', {:?}); z.writestr('l/outside', 'x')", sandbox.path("")), "which is a link or a file"),
        (
            "z.writestr('r/manifest.json', '{}'); link('r/summary.json', '/dev/zero')".to_owned(),
            "a link that no manifest lists",
        ),
        ("z.writestr('a', 'x'); z.filelist[0].file_size = 1 << 40".to_owned(), "limit of 1024 MiB"),
        ("z.writestr('a', bytes(1 << 24)); z.filelist[0].file_size = 9".to_owned(), "cannot unpack x.zip/a"),
        ("z.writestr('a', 'x'); z.writestr('b', 'x'); z.filelist[1].header_offset = 0".to_owned(), "shares its data"),
        ("z.writestr('a', ''); z.filelist *= 200001".to_owned(), "limit of 200000 files"),
        ("z.writestr('a/' * 500 + 'b', '')".to_owned(), "100 folders"),
        ("z.writestr('a', 'x', zipfile.ZIP_BZIP2)".to_owned(), "neither stored nor deflated"),
    ] {
        zip_by_python(&sandbox, &entries);
        sandbox.campaign(&["verify", "x.zip"]).exits(2).on_stderr(message);
        assert!(!outside.exists());
    }
    sandbox.write("x.zip", "PK, cut short").campaign(&["show", "x.zip"]).exits(2).on_stderr("no zip file");
    zip_by_python(&sandbox, "z.writestr('a', bytes(2 << 20))");
    sandbox.with_env("CAMPAIGN_ZIP_LIMIT_MIB", "1").campaign(&["list", "x.zip"]).exits(2).on_stderr("limit of 1 MiB");
}
