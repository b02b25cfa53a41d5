use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::Result;
use campaign_evidence::parallel_map;
use campaign_redact::{Match, Pieces, Redactor, Secrets};
use serde_json::json;
use walkdir::WalkDir;

use crate::console::{Console, Style, counted};
use crate::exit::Exit;

/// A match, and where in a file it is: a line and a byte column, or `None` for the name or a link's text.
type Found = (Match, Option<(usize, usize)>);

pub fn scan(paths: &[PathBuf], json: bool, console: &Console) -> Result<Exit> {
    let redactor = Redactor::new(Secrets::from_environment());
    let finder = redactor.finder();
    let mut entries = Vec::new();
    let mut exit = Exit::Success;
    let mut unreadable = |why: String| {
        console.complain(Style::Bad, "error:", &why);
        exit = Exit::Usage;
    };
    for entry in paths.iter().flat_map(|path| WalkDir::new(path).sort_by_file_name()) {
        entries.extend(entry.map_err(|error| unreadable(error.to_string())).ok());
    }
    let results = parallel_map(&entries, None, |block: &mut Vec<u8>, entry| {
        let link = entry.path().read_link().unwrap_or_default();
        let names = [entry.file_name(), link.as_os_str()].map(campaign_os::name_bytes);
        let mut found: Vec<Found> =
            names.iter().flat_map(|name| finder.find(name)).map(|found| (found, None)).collect();
        // What is named outright is read even if it is a link or a pipe.
        if entry.file_type().is_file() || entry.depth() == 0 && !entry.path().is_dir() {
            scan_file(entry.path(), &redactor, block, &mut found)?;
        }
        io::Result::Ok(found)
    });
    let mut findings = 0;
    for (entry, result) in entries.iter().zip(results) {
        let path = entry.path().to_string_lossy();
        for (found, position) in
            result.map_err(|error| unreadable(format!("cannot read {path}: {error}"))).unwrap_or_default()
        {
            findings += 1;
            let rule = found.rule;
            let variable = redactor.variable_of(&found);
            if json {
                let (line, column) = position.unzip();
                console
                    .json(&json!({"path": path, "line": line, "column": column, "rule": rule, "variable": variable}));
                continue;
            }
            let whose = variable.map(|name| format!(" (the value of {name})")).unwrap_or_default();
            let place = match position {
                Some((line, column)) => format!(":{line}:{column}: "),
                None => " (its name or link text): ".to_owned(),
            };
            console.out(&[Style::Plain.of(&path), Style::Plain.of(place), Style::Bad.of(rule), Style::Plain.of(whose)]);
        }
    }
    let files = entries.iter().filter(|entry| !entry.file_type().is_dir()).count();
    console.err(&[Style::Bold.of(format!("{} in {}", counted(findings, "finding"), counted(files, "file")))]);
    Ok(exit.max(Exit::unless(findings > 0)))
}

fn scan_file(path: &Path, redactor: &Redactor, block: &mut Vec<u8>, found: &mut Vec<Found>) -> io::Result<()> {
    let finder = redactor.finder();
    let mut file = std::fs::File::open(path)?;
    let mut pieces = Pieces::default();
    let mut line = 1;
    let mut column = 1;
    let mut search = |piece: &[u8]| {
        let mut done = 0;
        for (at, matched) in
            finder.find(piece).into_iter().map(|found| (found.range.start, Some(found))).chain([(piece.len(), None)])
        {
            let passed = &piece[std::mem::replace(&mut done, at)..at];
            line += memchr::memchr_iter(b'\n', passed).count();
            column = memchr::memrchr(b'\n', passed).map_or(column + passed.len(), |newline| passed.len() - newline);
            found.extend(matched.map(|matched| (matched, Some((line, column)))));
        }
    };
    block.resize(256 << 10, 0);
    while let read @ 1.. = file.read(block)? {
        search(pieces.push(&block[..read], finder));
    }
    search(&pieces.finish());
    Ok(())
}
