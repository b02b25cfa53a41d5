//! A verdict, as people and GitHub Actions read it.

use std::path::Path;

use campaign_evidence::{Status, Summary};
use campaign_json::plain;
use campaign_protocol::Protocol;

use crate::console::{Console, Stream, Style};

const MAX_GATES_SHOWN: usize = 50;

/// What the run measured, if it has trials, measures or arms.
pub fn print_figures(console: &Console, stream: Stream, summary: &Summary) {
    for table in campaign_report::tables(summary) {
        let heading = table.heading.iter().map(|title| Style::Dim.of(title)).collect();
        let styles = || [Style::Bold].into_iter().chain(std::iter::repeat(Style::Plain));
        let rows = table.rows.iter().map(|row| styles().zip(row).map(|(style, cell)| style.of(cell)).collect());
        console.table_on(stream, &[heading].into_iter().chain(rows).collect::<Vec<_>>());
        table.notes.iter().for_each(|note| console.line(stream, &[Style::Dim.of(note)]));
    }
}

/// The figures, the unmet gates with their actual values, and then the status.
pub fn print(console: &Console, stream: Stream, summary: &Summary, folder: &Path) {
    print_figures(console, stream, summary);
    print_unmet(console, stream, summary, Some(folder));
    print_status(console, stream, summary);
}

pub fn print_status(console: &Console, stream: Stream, summary: &Summary) {
    let skipped = if summary.skipped.is_empty() {
        String::new()
    } else {
        format!("; {} skipped by `when`", summary.skipped.len())
    };
    let text = format!(" {}: {}{skipped}", summary.experiment, summary.tally());
    console.line(stream, &[Style::from(summary.status).of(summary.status), Style::Plain.of(text)]);
}

/// Without a folder, no receipt is pointed to.
pub fn print_unmet(console: &Console, stream: Stream, summary: &Summary, folder: Option<&Path>) {
    let mut unmet: Vec<&String> = summary.blockers.iter().collect();
    // A run that did not finish explains every other gate.
    unmet.sort_by_key(|gate| (!gate.starts_with("run:"), std::cmp::Reverse(summary.status_of(gate))));
    let shown = if summary.gates.contains_key("run:complete") { 5 } else { MAX_GATES_SHOWN };
    for gate in unmet.iter().take(shown) {
        let status = summary.status_of(gate);
        console.line(stream, &[Style::from(status).of(format!("{status:<8}")), Style::Bold.of(gate)]);
        for clause in summary.clauses_of(gate).iter().filter(|clause| !clause.met).take(20) {
            console.line(stream, &[Style::Dim.of("  check   "), Style::Plain.of(&clause.check)]);
            console.paragraph(stream, &[Style::Dim.of("  but     ")], clause.why.as_deref().unwrap_or_default());
            for receipt in clause.receipts.iter().filter_map(|receipt| Some(folder?.join(receipt))) {
                console.line(stream, &[Style::Dim.of("  see     "), Style::Plain.of(receipt.display())]);
            }
        }
    }
    if unmet.len() > shown {
        console.line(
            stream,
            &[Style::Dim.of(format!("… and {} more unmet gates, which summary.json lists", unmet.len() - shown))],
        );
    }
}

/// On GitHub Actions, marks the line of each unmet gate.
pub fn annotate_gates(console: &Console, file: &Path, protocol: &Protocol, summary: &Summary, strict: bool) {
    for gate in summary.blockers.iter().take(MAX_GATES_SHOWN) {
        let status = summary.status_of(gate);
        let reasons = campaign_report::reasons(summary.clauses_of(gate));
        let level = if status == Status::Blocked && !strict { "warning" } else { "error" };
        annotate(console, level, file, protocol.line_of_gate(gate).unwrap_or(1), &format!("{gate} {status}"), &reasons);
    }
}

pub fn annotate(console: &Console, level: &str, file: &Path, line: usize, title: &str, lines: &[String]) {
    if std::env::var_os("GITHUB_ACTIONS").is_none_or(|value| value != "true") {
        return;
    }
    let data = |text: &str| plain(&console.redact(text)).replace('%', "%25").replace("##[", "##\\[");
    let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
    let from_top = std::env::var_os("GITHUB_WORKSPACE")
        .and_then(|top| Some(file.canonicalize().ok()?.strip_prefix(top).ok()?.to_owned()));
    let file = property(&from_top.as_deref().unwrap_or(file).to_string_lossy());
    let message = lines.iter().flat_map(|text| text.lines()).map(data).collect::<Vec<_>>().join("%0A");
    console.emit(Stream::Err, &format!("::{level} file={file},line={line},title={}::{message}\n", property(title)));
}
