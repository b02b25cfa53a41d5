//! What a probe says on the terminal.

use std::sync::Arc;

use campaign_evidence::{LintName, Outcome};
use campaign_expr::Template;
use campaign_json::shorten;
use campaign_runner::{Event, Listener, Progress, Sealed};
use serde_json::Value;

use super::findings::Finding;
use super::history::{History, PastCall};
use super::tool_cases::{CalledTool, Plan};
use crate::args::Probe;
use crate::console::{Console, Stream, Style, counted};
use crate::verdict;

const MAX_CALLS_SHOWN: usize = 10;
const MAX_CHARS: usize = 200;

/// What went wrong comes at the end, as findings, so cases, lints and restarts get no line.
pub struct Brief(pub Arc<dyn Listener>);

impl Listener for Brief {
    fn hear(&self, event: Event<'_>) {
        let is_lint = |text: &str| LintName::NAMES.iter().any(|name| text.starts_with(&format!("[{name}] ")));
        match event {
            Event::Started { .. } | Event::CaseFinished { .. } => {}
            Event::Warning(text) if is_lint(text) || text.contains("; starting generation ") => {}
            other => self.0.hear(other),
        }
    }

    fn hear_progress(&self, progress: Progress<'_>) {
        self.0.hear_progress(progress);
    }
}

fn labelled(console: &Console, style: Style, label: &str, text: &str) {
    console.paragraph(Stream::Err, &[style.of(format!("{label:<9} "))], text);
}

/// Comes before any tool is called.
pub fn announce(plan: &Plan, seed: u64, writes: bool, console: &Console) {
    labelled(console, Style::Bold, "probing", &format!("{} with seed {seed}", counted(plan.called.len(), "tool")));
    let list = |label, style, is_meant: fn(&CalledTool) -> bool| {
        let names = Vec::from_iter(plan.called.iter().filter(|tool| is_meant(tool)).map(|tool| tool.label.as_str()));
        if writes && !names.is_empty() {
            labelled(console, style, "will call", &format!("{label}: {}", names.join(", ")));
        }
    };
    list("to read", Style::Dim, |tool| tool.is_read_only);
    list("to write", Style::Warn, |tool| !tool.is_read_only && !tool.is_destructive);
    list("last, to destroy", Style::Warn, |tool| tool.is_destructive);
}

pub fn print_findings(findings: &[Finding<'_>], args: &Probe, seed: u64, console: &Console) {
    for finding in findings {
        let (name, what) = finding.lint.kind();
        console.err(&[]);
        console.err(&[Style::Bad.of(name), Style::Bold.of(format!(" {what}"))]);
        let hidden = finding.calls.len().saturating_sub(MAX_CALLS_SHOWN);
        if hidden > 0 {
            labelled(console, Style::Dim, "  after", &counted(hidden, "earlier call"));
        }
        for call in &finding.calls[hidden..] {
            labelled(console, Style::Dim, "  call", &format!("{} {}", call.tool, abridged(&call.arguments)));
        }
        labelled(console, Style::Dim, "  got", finding.lint.message.get(what.len() + 2..).unwrap_or_default());
        if !finding.is_repeatable {
            labelled(console, Style::Warn, "  note", "these calls did not show it again in a run of their own");
        }
        labelled(console, Style::Dim, "  repeat", &command_for(finding, args, seed));
    }
    findings.first().into_iter().for_each(|_| console.err(&[]));
}

/// A long text is told by its start and its length, so that the arguments after it are seen.
fn abridged(value: &Value) -> String {
    let joined = |parts: Vec<String>| shorten(&parts.join(", "), 3 * MAX_CHARS).into_owned();
    match value {
        Value::String(text) if text.len() > MAX_CHARS => {
            format!("{} ({} characters)", Value::from(shorten(text, 12)), text.chars().count())
        }
        Value::Array(items) => format!("[{}]", joined(items.iter().map(abridged).collect())),
        Value::Object(members) => format!(
            "{{{}}}",
            joined(
                members
                    .iter()
                    .map(|(key, member)| format!("{}: {}", Value::from(key.as_str()), abridged(member)))
                    .collect()
            )
        ),
        other => other.to_string(),
    }
}

/// Whether `campaign call` would send the same, and show the same.
fn fits_a_command_line(call: &PastCall, lint: LintName) -> bool {
    let is_plain = |value: &Value| {
        let text = Template::text_of(value);
        !value.is_null() && text.len() <= MAX_CHARS && !text.contains(|c: char| c.is_control() || c == '/')
    };
    let is_in_the_reply = [LintName::Crash, LintName::Traceback, LintName::UnhandledException].contains(&lint);
    is_in_the_reply
        && !call.is_invalid
        && call.arguments.as_object().is_some_and(|members| members.values().all(is_plain))
}

fn command_for(finding: &Finding<'_>, args: &Probe, seed: u64) -> String {
    let flags = |flag: &str, values: &[String]| {
        Vec::from_iter(values.iter().flat_map(|value| [flag.to_owned(), value.clone()]))
    };
    let mut words = Vec::new();
    match &finding.calls[..] {
        [call] if finding.is_repeatable && fits_a_command_line(call, finding.lint.name) => {
            words.extend(["call".to_owned()].into_iter().chain(args.target.clone()).chain([call.tool.clone()]));
            let members = call.arguments.as_object().into_iter().flatten();
            words.extend(members.map(|(name, value)| format!("{name}={}", Template::text_of(value))));
            words.extend(flags("--server", call.server.as_slice()));
        }
        _ => {
            words.extend(["probe".to_owned()].into_iter().chain(args.target.clone()));
            words.extend(
                flags("--seed", &[seed.to_string()]).into_iter().chain(flags("--count", &[args.count.to_string()])),
            );
            words.extend(args.write.then(|| "--write".to_owned()).into_iter().chain(flags("--tools", &args.tools)));
        }
    }
    words.extend(
        [flags("--set", &args.params.set), flags("--header", &args.headers.header), flags("--approve", &args.approve)]
            .concat(),
    );
    words.extend((!args.command.is_empty()).then(|| "--".to_owned()).into_iter().chain(args.command.clone()));
    let is_plain = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "=_-./:".contains(c));
    let quoted =
        words.iter().map(|word| if is_plain(word) { word.into() } else { shlex::try_quote(word).unwrap_or_default() });
    format!("campaign {}", Vec::from_iter(quoted).join(" "))
}

/// Why a tool that was called has not been tested, if it has not.
fn gap_in(tool: &CalledTool, history: &History) -> Option<String> {
    let calls = Vec::from_iter(history.calls.iter().filter(|call| tool.cases.contains(&call.case) && !call.is_invalid));
    if calls.iter().any(|call| call.outcome == Outcome::Ok) {
        return None;
    }
    let Some(first) = calls.first() else { return Some("it was never called".to_owned()) };
    let trouble = first.trouble.as_deref().unwrap_or_default();
    Some(format!(
        "it never answered ok; its first call ended {}: {}",
        first.outcome,
        shorten(trouble.lines().next().unwrap_or_default(), MAX_CHARS)
    ))
}

pub fn print_gaps(plan: &Plan, history: &History, console: &Console) {
    let unreached = plan.called.iter().filter_map(|tool| Some((tool.label.clone(), gap_in(tool, history)?)));
    for (tool, why) in unreached.chain(plan.impossible.clone()) {
        labelled(console, Style::Warn, "not reached", &format!("{tool}: {why}"));
    }
    if !plan.left_out.is_empty() {
        labelled(
            console,
            Style::Warn,
            "left out",
            &format!("{}: not marked read-only; --write calls such tools", plan.left_out.join(", ")),
        );
    }
}

/// The unmet gates that no finding explains.
pub fn print_other_gates(sealed: &Sealed, findings: &[Finding<'_>], console: &Console) {
    let mut summary = sealed.summary.clone();
    let is_explained = |gate: &str| {
        gate == "run:lints"
            || sealed.summary.clauses_of(gate).iter().any(|clause| clause.check.starts_with("there is no lint"))
    };
    summary.blockers.retain(|gate| gate != "a_tool_is_called" && (findings.is_empty() || !is_explained(gate)));
    verdict::print_unmet(console, Stream::Err, &summary, Some(&sealed.folder));
}

pub fn print_tally(findings: &[Finding<'_>], plan: &Plan, history: &History, seed: u64, console: &Console) {
    let sent = history.calls.iter().filter(|call| call.outcome.was_sent()).count();
    let reached = plan.called.iter().filter(|tool| gap_in(tool, history).is_none()).count();
    let tools = plan.called.len() + plan.left_out.len() + plan.impossible.len();
    let tally = match sent {
        0 => format!(
            "no tool was called, so this says nothing of them; {} otherwise",
            counted(findings.len(), "finding")
        ),
        _ => format!(
            "{} in {}; {reached} of {} answered ok; seed {seed}",
            counted(findings.len(), "finding"),
            counted(sent, "call"),
            counted(tools, "tool")
        ),
    };
    console.err(&[Style::Bold.of(tally)]);
}
