//! Everything that is printed goes through here, where it is redacted and made inert.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex, PoisonError, RwLock};

use anstyle::AnsiColor;
use campaign_evidence::Status;
use campaign_json::plain;
use campaign_redact::{Pass, Redactor, Secrets};
use indicatif::{HumanDuration, MultiProgress, ProgressBar, ProgressDrawTarget, ProgressState, ProgressStyle};
use unicode_width::UnicodeWidthStr;

use crate::exit::Unable;

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Plain,
    Bold,
    Dim,
    Good,
    Warn,
    Bad,
}

impl From<Status> for Style {
    fn from(status: Status) -> Style {
        match status {
            Status::Passed => Style::Good,
            Status::Blocked => Style::Warn,
            Status::Failed => Style::Bad,
        }
    }
}

/// Such as "1 case" or "2 cases".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Such as ", 250/s, 3m left".
pub fn describe_pace(per_second: f64, left: std::time::Duration) -> String {
    format!(", {per_second:.*}/s, {:#} left", if per_second < 10.0 { 2 } else { 0 }, HumanDuration(left))
}

pub type Span = (Style, String);

impl Style {
    pub fn of(self, text: impl Display) -> Span {
        (self, text.to_string())
    }

    fn on_a_terminal(self) -> anstyle::Style {
        match self {
            Style::Plain => anstyle::Style::new(),
            Style::Bold => anstyle::Style::new().bold(),
            Style::Dim => anstyle::Style::new().dimmed(),
            Style::Good => AnsiColor::Green.on_default().bold(),
            Style::Warn => AnsiColor::Yellow.on_default().bold(),
            Style::Bad => AnsiColor::Red.on_default().bold(),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    Out,
    Err,
}

pub struct Console {
    /// For what belongs to no run.
    ambient: LazyLock<Redactor>,
    of_runs: RwLock<Vec<Arc<Redactor>>>,
    /// Temporary folders, each with the name that the user knows it by.
    renamed: RwLock<Vec<(String, String)>>,
    stdout_has_color: bool,
    stderr_has_color: bool,
    /// Present if stderr is a terminal.
    bars: Option<MultiProgress>,
    /// Held while a group of lines is printed, so that concurrent runs do not mix theirs.
    group: Mutex<()>,
    conversation: Mutex<()>,
}

impl Console {
    pub fn new() -> Arc<Console> {
        let capable = std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        let wanted = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let stderr_is_terminal = capable && io::stderr().is_terminal();
        Arc::new(Console {
            ambient: LazyLock::new(|| Redactor::new(Secrets::from_environment())),
            of_runs: RwLock::default(),
            renamed: RwLock::default(),
            stdout_has_color: wanted && capable && io::stdout().is_terminal(),
            stderr_has_color: wanted && stderr_is_terminal,
            bars: stderr_is_terminal.then(MultiProgress::new),
            group: Mutex::new(()),
            conversation: Mutex::new(()),
        })
    }

    /// From now on, also hide what `redactor` hides.
    pub fn learn(&self, redactor: Arc<Redactor>) {
        self.of_runs.write().unwrap_or_else(PoisonError::into_inner).push(redactor);
    }

    /// From now on, lines and JSON say `shown` where they would say `temporary`.
    pub fn rename(&self, temporary: &Path, shown: &Path) {
        let names = (temporary.display().to_string(), shown.display().to_string());
        self.renamed.write().unwrap_or_else(PoisonError::into_inner).push(names);
    }

    /// `escape` makes a name fit for the kind of text.
    fn with_shown_names(&self, text: &str, escape: fn(&str) -> String) -> String {
        let renamed = self.renamed.read().unwrap_or_else(PoisonError::into_inner);
        renamed
            .iter()
            .rev()
            .fold(text.to_owned(), |text, (temporary, shown)| text.replace(&escape(temporary), &escape(shown)))
    }

    pub fn pass(&self) -> Pass<'_> {
        self.ambient.quiet()
    }

    pub fn redact(&self, text: &str) -> String {
        match self.of_runs.read().unwrap_or_else(PoisonError::into_inner).as_slice() {
            [] => self.pass().text(text).into_owned(),
            redactors => {
                redactors.iter().fold(text.to_owned(), |text, redactor| redactor.quiet().text(&text).into_owned())
            }
        }
    }

    pub fn has_color(&self) -> bool {
        self.stderr_has_color
    }

    fn is_colored(&self, stream: Stream) -> bool {
        match stream {
            Stream::Out => self.stdout_has_color,
            Stream::Err => self.stderr_has_color,
        }
    }

    pub fn render(&self, stream: Stream, spans: &[Span]) -> String {
        let mut line = String::new();
        for (style, text) in spans {
            // GitHub Actions obeys `##[` anywhere in a log, and `::` at the start of a line.
            let mut text = plain(&self.redact(&self.with_shown_names(text, str::to_owned))).replace("##[", "##\\[");
            if line.ends_with('#') && text.starts_with(['#', '[']) {
                text.insert(0, '\\');
            }
            if line.trim().is_empty() && text.trim_start().starts_with("::") {
                text = text.replacen("::", "\\::", 1);
            }
            let style = if self.is_colored(stream) { style.on_a_terminal() } else { anstyle::Style::new() };
            line += &format!("{style}{text}{style:#}");
        }
        line
    }

    /// Prints text that is already safe. A stream that is closed changes nothing.
    pub fn emit(&self, stream: Stream, text: &str) {
        let _ = self.without_bars(|| match stream {
            Stream::Out => io::stdout().write_all(text.as_bytes()),
            Stream::Err => io::stderr().write_all(text.as_bytes()),
        });
    }

    pub fn line(&self, stream: Stream, spans: &[Span]) {
        self.emit(stream, &(self.render(stream, spans) + "\n"));
    }

    pub fn out(&self, spans: &[Span]) {
        self.line(Stream::Out, spans);
    }

    pub fn err(&self, spans: &[Span]) {
        self.line(Stream::Err, spans);
    }

    /// Prints `lead` and the first line of `text`, and the other lines as a quotation.
    pub fn paragraph(&self, stream: Stream, lead: &[Span], text: &str) {
        let text = self.redact(text);
        let mut lines = text.lines();
        self.line(stream, &[lead, &[Style::Plain.of(lines.next().unwrap_or_default())]].concat());
        lines.for_each(|line| self.line(stream, &[Style::Dim.of("          | "), Style::Plain.of(line)]));
    }

    pub fn complain(&self, style: Style, label: &str, text: &str) {
        self.paragraph(Stream::Err, &[style.of(label), Style::Plain.of(" ")], text);
    }

    pub fn err_block(&self, text: &str) {
        self.redact(text).lines().for_each(|line| self.err(&[Style::Plain.of(line)]));
    }

    pub fn json(&self, value: &impl serde::Serialize) {
        // Outside its strings, compact JSON has no character that `plain` would change.
        let escape = |c: char| {
            if plain(c.encode_utf8(&mut [0; 4])).starts_with("\\u") {
                format!("\\u{:04x}", u32::from(c))
            } else {
                c.to_string()
            }
        };
        let text = serde_json::to_string(value).unwrap_or_default();
        let text = self.redact(&self.with_shown_names(&text, inside_json_string));
        let text = if plain(&text) == text { text } else { text.chars().map(escape).collect() };
        self.emit(Stream::Out, &(campaign_report::inert::json(&text) + "\n"));
    }

    /// Writes a document to a file or to stdout, where only a reader that has left is no error.
    pub fn document(&self, text: &str, file: Option<&Path>) -> Result<(), Unable> {
        let text = self.redact(text);
        let Some(file) = file else {
            return match io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()) {
                Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                    Err(Unable(format!("cannot write to stdout: {error}")))
                }
                _ => Ok(()),
            };
        };
        let written =
            std::fs::create_dir_all(campaign_evidence::folder_of(file)).and_then(|()| std::fs::write(file, text));
        written.map_err(|error| Unable(format!("cannot write {}: {error}", file.display())))
    }

    /// Prints rows with their columns lined up.
    pub fn table(&self, rows: &[Vec<Span>]) {
        self.table_on(Stream::Out, rows);
    }

    pub fn table_on(&self, stream: Stream, rows: &[Vec<Span>]) {
        let width = |(_, text): &Span| plain(&self.with_shown_names(text, str::to_owned)).width();
        let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len))
            .map(|column| rows.iter().map(|row| width(&row[column])).max().unwrap_or(0).min(60))
            .collect();
        for row in rows {
            let gaps = row
                .iter()
                .zip(&widths)
                .map(|(cell, wanted)| Style::Plain.of(" ".repeat(wanted.saturating_sub(width(cell)) + 2)));
            let spans: Vec<Span> = row.iter().cloned().zip(gaps).flat_map(<[Span; 2]>::from).collect();
            self.emit(stream, &format!("{}\n", self.render(stream, &spans).trim_end()));
        }
    }

    pub fn together<T>(&self, print: impl FnOnce() -> T) -> T {
        let _held = self.group.lock().unwrap_or_else(PoisonError::into_inner);
        print()
    }

    /// Hides the bars for a conversation. Only one takes place at a time, and other lines can still be printed.
    pub fn pause_bars<T>(&self, converse: impl FnOnce() -> T) -> T {
        let _held = self.conversation.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(bars) = &self.bars {
            let _ = bars.clear();
            bars.set_draw_target(ProgressDrawTarget::hidden());
        }
        let answer = converse();
        self.bars.iter().for_each(|bars| bars.set_draw_target(ProgressDrawTarget::stderr()));
        answer
    }

    fn without_bars<T>(&self, work: impl FnOnce() -> T) -> T {
        match &self.bars {
            Some(bars) => bars.suspend(work),
            None => work(),
        }
    }

    /// A progress bar, if stderr is a terminal. It is redrawn on a timer, and disappears when dropped.
    pub fn bar(&self, label: &str, length: usize) -> Option<ProgressBar> {
        let pace = |state: &ProgressState, out: &mut dyn std::fmt::Write| {
            // Before the first step there is nothing to go by.
            if state.pos() > 0 {
                let _ = out.write_str(&describe_pace(state.per_sec(), state.eta()));
            }
        };
        let style = ProgressStyle::with_template("{prefix} [{bar:30}] {pos}/{len}{pace}{msg}").ok()?;
        let style = style.with_key("pace", pace).progress_chars("=> ");
        let bar = ProgressBar::new(length as u64)
            .with_style(style)
            .with_prefix(self.render(Stream::Err, &[Style::Bold.of(label)]));
        let bar = self.bars.as_ref()?.add(bar);
        bar.enable_steady_tick(std::time::Duration::from_millis(100));
        Some(bar)
    }
}

fn inside_json_string(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}
