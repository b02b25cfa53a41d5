//! Mistakes in a protocol, and how they are shown.

use std::fmt::{self, Write};
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use campaign_json::plain;
use campaign_redact::Finder;

const MAX_SHOWN: usize = 100;

#[derive(Clone, Debug)]
pub struct Diagnostic {
    /// Bytes of the protocol's text.
    pub span: Range<usize>,
    pub message: String,
    pub help: String,
}

/// Why a protocol cannot be used.
#[derive(Debug)]
pub struct Refusal {
    /// Each file, with where it starts in the text. The protocol's own is the first.
    files: Vec<(String, usize)>,
    /// With its credentials masked. It is masked first because a long line is shown only in part.
    text: String,
    pub diagnostics: Vec<Diagnostic>,
}

impl Refusal {
    pub(crate) fn new(file: &str, text: &str, mut diagnostics: Vec<Diagnostic>, finder: &Finder) -> Refusal {
        let mut masked = text.as_bytes().to_vec();
        for found in finder.find(text.as_bytes()) {
            masked[found.range].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b'*');
        }
        diagnostics.sort_by_key(|diagnostic| diagnostic.span.start);
        Refusal {
            files: vec![(plain(file).into_owned(), 0)],
            text: String::from_utf8_lossy(&masked).into_owned(),
            diagnostics,
        }
    }

    pub(crate) fn unreadable(file: &str, why: impl fmt::Display) -> Refusal {
        let diagnostics =
            vec![Diagnostic { span: 0..0, message: format!("cannot be read: {why}"), help: String::new() }];
        Refusal { files: vec![(plain(file).into_owned(), 0)], text: String::new(), diagnostics }
    }

    /// For a text that is made of several files.
    pub(crate) fn of_files(self, files: Vec<(String, usize)>) -> Refusal {
        Refusal { files: files.into_iter().map(|(file, start)| (plain(&file).into_owned(), start)).collect(), ..self }
    }

    fn source_of(&self, diagnostic: &Diagnostic) -> &(String, usize) {
        self.files.iter().rfind(|(_, start)| *start <= diagnostic.span.start).unwrap_or(&self.files[0])
    }

    /// The file that a diagnostic is in: the protocol, or one that it extends.
    pub fn file_of(&self, diagnostic: &Diagnostic) -> &str {
        &self.source_of(diagnostic).0
    }

    /// The line and column of a diagnostic.
    pub fn position(&self, diagnostic: &Diagnostic) -> (usize, usize) {
        let start = self.source_of(diagnostic).1;
        campaign_json::line_and_column(&self.text[start..], diagnostic.span.start.saturating_sub(start))
    }

    pub fn render(&self, color: bool) -> String {
        let renderer = if color { Renderer::styled() } else { Renderer::plain() };
        let mut rendered = String::new();
        for diagnostic in self.diagnostics.iter().take(MAX_SHOWN) {
            let message = plain(&diagnostic.message);
            let help = plain(&diagnostic.help);
            let (file, file_start) = self.source_of(diagnostic);
            let start = self.text.floor_char_boundary(diagnostic.span.start.max(*file_start));
            let line_start = self.text[..start].rfind('\n').map_or(*file_start, |newline| newline + 1);
            let line = self.text[line_start..].lines().next().unwrap_or_default();
            let (number, column) = self.position(diagnostic);
            let _ = if self.text.is_empty() {
                writeln!(rendered, "error: {file}: {message}")
            } else if line.len() > 2000 || line.trim().is_empty() {
                writeln!(rendered, "error: {message}\n --> {file}:{number}:{column}\n  = help: {help}\n")
            } else {
                let span = line.floor_char_boundary(start - line_start)
                    ..line.ceil_char_boundary(diagnostic.span.end.max(start) - line_start);
                let snippet =
                    Snippet::source(line).line_start(number).path(file).annotation(AnnotationKind::Primary.span(span));
                let help = (!help.is_empty()).then(|| Level::HELP.message(help));
                writeln!(
                    rendered,
                    "{}\n",
                    renderer.render(&[Level::ERROR.primary_title(message).element(snippet).elements(help)])
                )
            };
        }
        if self.diagnostics.len() > 1 {
            let shown = if self.diagnostics.len() > MAX_SHOWN {
                format!(", of which {MAX_SHOWN} are shown")
            } else {
                String::new()
            };
            let _ = writeln!(rendered, "{}: {} errors{shown}", self.files[0].0, self.diagnostics.len());
        }
        rendered
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self.diagnostics.iter().take(3).map(|diagnostic| {
            let (line, column) = self.position(diagnostic);
            format!("{}:{line}:{column}: {}", self.file_of(diagnostic), diagnostic.message)
        });
        f.write_str(&lines.collect::<Vec<_>>().join("; "))
    }
}

impl std::error::Error for Refusal {}
