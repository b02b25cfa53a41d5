//! Questions to the person at the terminal.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use campaign_runner::{ApprovalRequest, Decision, Operator};

use crate::console::{Console, Span, Stream, Style};

pub struct Terminal(pub Arc<Console>);

impl Terminal {
    /// Shows `lines`, then reads until `understand` takes an answer.
    fn converse<T>(
        &self,
        lines: &[Vec<Span>],
        prompt: &str,
        give_up: &dyn Fn() -> bool,
        understand: impl Fn(String) -> Option<T>,
    ) -> Option<T> {
        let text: String = lines.iter().map(|line| self.0.render(Stream::Err, line) + "\n").collect();
        self.0.pause_bars(|| {
            let _ = io::stderr().write_all(text.as_bytes());
            loop {
                let _ = io::stderr().write_all(prompt.as_bytes());
                let answer = campaign_os::read_stdin_line(give_up);
                if answer.is_none() || !io::stdin().is_terminal() {
                    let _ = io::stderr().write_all(b"\n");
                }
                if let Some(understood) = understand(answer?) {
                    return Some(understood);
                }
            }
        })
    }
}

impl Operator for Terminal {
    fn ask(&self, question: &str, give_up: &dyn Fn() -> bool) -> Option<String> {
        let lines: Vec<_> = question.lines().map(|line| vec![Style::Warn.of("? "), Style::Bold.of(line)]).collect();
        self.converse(&lines, "> ", give_up, Some)
    }

    fn approve(&self, request: &ApprovalRequest, give_up: &dyn Fn() -> bool) -> Decision {
        if !(io::stdin().is_terminal() && io::stderr().is_terminal()) {
            return Decision::Deny;
        }
        let mut lines = vec![
            vec![
                Style::Warn.of("approval needed"),
                Style::Plain.of(format!(" for the case {}: ", request.case)),
                Style::Bold.of(&request.scope),
            ],
            vec![Style::Dim.of(format!("  arguments: {}", campaign_json::shorten(&request.arguments, 2000)))],
        ];
        lines.extend(request.warning.iter().map(|warning| vec![Style::Warn.of(format!("  {warning}"))]));
        let understand = |answer: String| match answer.trim().to_lowercase().as_str() {
            "o" | "once" | "y" | "yes" | "1" => Some(Decision::Once),
            "s" | "scope" | "2" => Some(Decision::Scope),
            "e" | "everything" | "a" | "all" | "3" => Some(Decision::Everything),
            "d" | "deny" | "n" | "no" | "4" | "" => Some(Decision::Deny),
            _ => None,
        };
        let prompt = "  Allow [o]nce, this [s]cope for this run, [e]verything for this run, or [d]eny? ";
        self.converse(&lines, prompt, give_up, understand).unwrap_or(Decision::Deny)
    }
}
