//! The list of what failed, and the command that runs it again.

use std::path::Path;

use campaign_evidence::{Status, Summary};
use campaign_protocol::{Protocol, Selection};
use campaign_runner::Options;

use crate::args::Run;
use crate::console::{Console, Style};

const MAX_GATES_LISTED: usize = 8;

/// One protocol of a `run` command, and how it was run.
#[derive(Clone, Copy)]
pub struct Attempted<'a> {
    pub file: &'a Path,
    pub protocol: &'a Protocol,
    pub options: &'a Options,
    pub args: &'a Run,
}

impl Attempted<'_> {
    /// `summary` is `None` if it was never sealed.
    pub fn print_failures(self, summary: Option<&Summary>, console: &Console) {
        let mut unmet: Vec<&str> = summary.iter().flat_map(|summary| &summary.blockers).map(String::as_str).collect();
        unmet.sort_by_key(|gate| summary.map(|summary| summary.status_of(gate) != Status::Failed));
        let mut list = Vec::from_iter(unmet.iter().take(MAX_GATES_LISTED).copied()).join(", ");
        match unmet.len() {
            0 => list = "it could not be run".to_owned(),
            count if count > MAX_GATES_LISTED => list += &format!(" and {} more", count - MAX_GATES_LISTED),
            _ => {}
        }
        console.err(&[
            Style::Bad.of("unmet   "),
            Style::Bold.of(&self.protocol.experiment),
            Style::Plain.of(format!(": {list}")),
        ]);
        // A secret is redacted before it is quoted, since quoting could split it.
        let words = self.rerun_words(summary.is_some()).into_iter().map(|word| quoted(&console.redact(&word)));
        console.err(&[Style::Dim.of("rerun   "), Style::Plain.of(Vec::from_iter(words).join(" "))]);
    }

    fn rerun_words(self, was_sealed: bool) -> Vec<String> {
        let Attempted { file, protocol, options, args } = self;
        let file = if file.to_string_lossy().starts_with('-') { Path::new(".").join(file) } else { file.to_owned() };
        let mut words = vec!["campaign".to_owned(), "run".to_owned(), file.display().to_string()];
        // Only a whole run becomes the latest, which is the one that `--failed` looks at.
        if args.failed || was_sealed && options.only.is_empty() {
            words.push("--failed".to_owned());
        } else {
            words.extend(options.only.iter().flat_map(|selector| match selector.strip_prefix(Selection::TAG) {
                _ if selector == Selection::UPDATE => vec!["--update".to_owned()],
                Some(tag) => ["--tag", tag].map(str::to_owned).to_vec(),
                None => ["--only", selector].map(str::to_owned).to_vec(),
            }));
        }
        let mut add = |flag: &str, value: String| words.extend([flag.to_owned(), value]);
        if args.out != Path::new(Run::DEFAULT_OUT) {
            add("--out", args.out.display().to_string());
        }
        for (name, value) in &options.set {
            if let Some(param) = protocol.params.get(name) {
                add("--set", format!("{name}={}", if param.secret { "…" } else { value }));
            }
        }
        args.approve.iter().for_each(|scope| add("--approve", scope.clone()));
        words.extend(args.strict.strict.then(|| "--strict".to_owned()));
        words
    }
}

/// As a POSIX shell reads it back.
fn quoted(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| String::new(), Into::into)
}
