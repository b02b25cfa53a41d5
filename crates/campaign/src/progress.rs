//! Shows a run as it goes: a bar on a terminal, and plain lines in a log.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use campaign_evidence::{FullReceipt, Outcome, Receipt, Status, Summary};
use campaign_report::{describe_server, describe_step_notes, describe_step_verdict, duration};
use campaign_runner::{Event, Host, Interrupt, Listener, Progress};
use indicatif::ProgressBar;

use crate::console::{Console, Span, Stream, Style, counted};
use crate::exit::{Exit, Unable};
use crate::meter::{HEARTBEAT, Meter};
use crate::operator::Terminal;
use crate::tasks::Tasks;

/// In a longer run, only this many cases that went wrong get a line, and none that went well.
const MAX_CASE_LINES: usize = 200;
/// Of a longer flow, only the steps that are not met get a line.
const MAX_STEP_LINES: usize = 20;
/// Less is sealed in a moment.
const SEAL_SHOWN_FROM_MIB: usize = 128;

struct State {
    bar: Option<ProgressBar>,
    total: usize,
    done: usize,
    lines: usize,
    has_shown_last_case: bool,
    last_line: Instant,
    /// By case, while it is being repeated.
    trials: HashMap<String, Meter>,
    rounds: Option<Meter>,
    tasks: Option<Tasks>,
    /// It counts MiB.
    sealing: Option<Meter>,
}

struct Display {
    console: Arc<Console>,
    /// Tells concurrent runs apart.
    prefix: String,
    state: Mutex<State>,
}

/// Starts listening for the signals that stop a run. The third leaves at once, unsealed, in case sealing itself is slow.
pub fn interrupt() -> Result<Interrupt, Unable> {
    let interrupt = Interrupt::default();
    let raised = interrupt.clone();
    let handle = move |signal| {
        if raised.has_reached(2) {
            std::process::exit(Exit::Signal(signal).code().into());
        }
        raised.raise(signal);
    };
    campaign_os::on_termination(handle).map_err(|error| Unable(format!("cannot handle signals: {error}")))?;
    Ok(interrupt)
}

pub fn host(console: &Arc<Console>, prefix: String, interrupt: Interrupt) -> Host {
    let state = Mutex::new(State {
        bar: None,
        total: 0,
        done: 0,
        lines: 0,
        has_shown_last_case: false,
        last_line: Instant::now(),
        trials: HashMap::new(),
        rounds: None,
        tasks: None,
        sealing: None,
    });
    Host {
        listener: Arc::new(Display { console: console.clone(), prefix, state }),
        operator: Arc::new(Terminal(console.clone())),
        interrupt,
    }
}

/// Hears only what must be hidden in whatever is printed later.
struct Silent(Arc<Console>);

impl Listener for Silent {
    fn hear(&self, event: Event<'_>) {
        if let Event::Secrets(redactor) = event {
            self.0.learn(redactor.clone());
        }
    }
}

pub fn without_progress(host: Host, console: &Arc<Console>) -> Host {
    Host { listener: Arc::new(Silent(console.clone())), ..host }
}

pub fn outcome_style(outcome: Outcome) -> Style {
    match outcome {
        Outcome::Ok => Style::Good,
        Outcome::Skipped => Style::Dim,
        Outcome::Unsupported | Outcome::Denied => Style::Warn,
        _ => Style::Bad,
    }
}

impl Display {
    fn say(&self, spans: &[Span], text: &str) {
        self.console.paragraph(Stream::Err, &[&[Style::Dim.of(&self.prefix)], spans].concat(), text);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn round_ended(&self, round: &str, summary: &Summary) {
        let mut state = self.state();
        let is_passed = summary.status == Status::Passed;
        let has_room = state.lines < MAX_CASE_LINES;
        let Some(meter) = &mut state.rounds else { return };
        let heartbeat = meter.advance(is_passed);
        let done = meter.done;
        let total = meter.total;
        if total <= MAX_CASE_LINES || !is_passed && has_room {
            let count = Style::Dim.of(format!("[{done:>width$}/{total}] ", width = total.to_string().len()));
            let status = Style::from(summary.status).of(format!("{:<8}", summary.status));
            let unmet: Vec<&str> = summary.blockers.iter().take(5).map(String::as_str).collect();
            self.say(&[count, status, Style::Plain.of(round)], format!("  {}", unmet.join(", ")).trim_end());
            state.lines += 1;
        }
        heartbeat.iter().for_each(|line| self.say(&[], line));
        if done == total {
            state.rounds = None;
        }
    }

    fn update_tasks(&self, update: impl FnOnce(&mut Tasks) -> Option<String>) {
        let heartbeat = update(self.state().tasks.get_or_insert_with(|| Tasks::new(&self.console, &self.prefix)));
        heartbeat.iter().for_each(|line| self.say(&[], line));
    }

    fn sealing(&self, bytes_read: u64, total_bytes: u64) {
        let [read, total] = [bytes_read, total_bytes].map(|bytes| (bytes >> 20) as usize);
        if total < SEAL_SHOWN_FROM_MIB {
            return;
        }
        let mut state = self.state();
        if read >= total {
            state.sealing = None;
            return;
        }
        let meter = state.sealing.get_or_insert_with(|| {
            self.say(&[Style::Bold.of("sealing ")], &format!("{total} MiB that the server left"));
            Meter::new(&self.console, &self.prefix, "MiB sealed".to_owned(), total)
        });
        while meter.done < read {
            meter.advance(true).iter().for_each(|line| self.say(&[], line));
        }
    }

    /// Follows the line of the flow, if that was shown.
    fn flow_ended(&self, flow: &FullReceipt) {
        let state = self.state();
        if !state.has_shown_last_case {
            return;
        }
        let indent = " ".repeat(2 * state.total.to_string().len() + 6);
        let steps = flow.all_steps();
        let is_worth_a_line = |step: &FullReceipt| steps.len() <= MAX_STEP_LINES || !step.is_met_trial();
        for (path, step) in steps.iter().filter(|(_, step)| is_worth_a_line(step)).take(MAX_STEP_LINES) {
            let verdict = describe_step_verdict(step);
            let style = match verdict {
                "met" => Style::Good,
                "unmet" => Style::Bad,
                _ => Style::Dim,
            };
            let ending = format!(" {} ({}{})", step.outcome, duration(step.latency_seconds), describe_step_notes(step));
            self.say(
                &[
                    Style::Plain.of(&indent),
                    style.of(format!("{verdict:<6}")),
                    Style::Plain.of(path),
                    Style::Dim.of(ending),
                ],
                "",
            );
        }
    }

    fn case_finished(&self, receipt: &Receipt, gate: Option<Status>) {
        let mut state = self.state();
        state.done += 1;
        // Rows from a reply are not counted ahead.
        state.total = state.total.max(state.done);
        if state.done == state.total {
            state.bar = None;
        }
        state.bar.iter().for_each(|bar| bar.inc(1));
        let went_wrong = gate.map_or(receipt.outcome.is_error(), |status| status != Status::Passed);
        let count = || {
            Style::Dim.of(format!("[{:>width$}/{}] ", state.done, state.total, width = state.total.to_string().len()))
        };
        let is_shown = state.total <= MAX_CASE_LINES || went_wrong && state.lines < MAX_CASE_LINES;
        if is_shown {
            let attempts = if receipt.attempt > 1 { format!(", attempt {}", receipt.attempt) } else { String::new() };
            let verdict = match gate {
                Some(Status::Passed) => Style::Good.of("met   "),
                Some(status) => Style::from(status).of("unmet "),
                // It is skipped, or a gate will judge it at the end.
                None => Style::Dim.of("-     "),
            };
            let style = if went_wrong { outcome_style(receipt.outcome) } else { Style::Dim };
            let stderr =
                receipt.error["stderr"].as_str().filter(|_| receipt.outcome == Outcome::ServerExit).unwrap_or_default();
            let trouble = receipt
                .trouble()
                .filter(|_| went_wrong)
                .map(|trouble| format!(" {trouble}\n{stderr}"))
                .unwrap_or_default();
            let time = Style::Dim.of(format!(" ({}{attempts})", duration(receipt.latency_seconds)));
            self.say(
                &[count(), verdict, Style::Plain.of(&receipt.case), style.of(format!(" {}", receipt.outcome)), time],
                &trouble,
            );
            state.lines += 1;
        } else if state.bar.is_none() && state.last_line.elapsed() >= HEARTBEAT {
            self.say(&[count()], "cases done");
            state.last_line = Instant::now();
        }
        state.has_shown_last_case = is_shown;
    }
}

impl Listener for Display {
    fn hear(&self, event: Event<'_>) {
        match event {
            Event::Secrets(redactor) => self.console.learn(redactor.clone()),
            Event::Started { folder, cases } => {
                self.say(
                    &[Style::Bold.of("running ")],
                    &format!("{} into {}", counted(cases, "case"), folder.display()),
                );
                let mut state = self.state();
                state.total = cases;
                state.bar = self.console.bar(&format!("{}cases", self.prefix), cases);
            }
            Event::ServerUp(catalog) => {
                let tools = catalog["schemas"].as_array().map_or(0, Vec::len);
                self.say(
                    &[Style::Bold.of("server "), Style::Plain.of(describe_server(catalog))],
                    &format!(", {}", counted(tools, "tool")),
                );
            }
            Event::CaseFinished { receipt, gate } => self.case_finished(receipt, gate),
            Event::Warning(warning) => self.say(&[Style::Warn.of("warning: ")], warning),
        }
    }

    fn hear_progress(&self, progress: Progress<'_>) {
        match progress {
            Progress::TrialsBegan { case, plan } => {
                let meter = Meter::new(&self.console, &self.prefix, case.to_owned(), plan.count as usize);
                self.state().trials.insert(case.to_owned(), meter);
            }
            Progress::TrialEnded { case, is_met } => {
                let heartbeat = self.state().trials.get_mut(case).and_then(|meter| meter.advance(is_met));
                heartbeat.iter().for_each(|line| self.say(&[], line));
            }
            Progress::TrialsEnded { case } => drop(self.state().trials.remove(case)),
            Progress::RoundsBegan { folder, total, taken_over, replaced } => {
                let left = total - taken_over;
                let taken =
                    if taken_over > 0 { format!(", after {taken_over} that are taken over") } else { String::new() };
                self.say(
                    &[Style::Bold.of("running ")],
                    &format!("{} into {}{taken}", counted(left, "round"), folder.display()),
                );
                replaced.iter().for_each(|attempt| self.say(&[Style::Warn.of("replacing ")], attempt));
                self.state().rounds = Some(Meter::new(&self.console, &self.prefix, "rounds".to_owned(), left));
            }
            Progress::TaskEnded { is_met, is_measured } => self.update_tasks(|tasks| tasks.count(is_met, is_measured)),
            Progress::Spent { tokens, cost } => self.update_tasks(|tasks| tasks.spend(tokens, cost)),
            Progress::FlowEnded { receipt } => self.flow_ended(receipt),
            Progress::Sealing { bytes_read, total_bytes } => self.sealing(bytes_read, total_bytes),
            Progress::RoundEnded { round, summary, quarantine } => {
                self.round_ended(round, summary);
                if let Some(quarantine) = quarantine {
                    self.say(
                        &[Style::Warn.of("warning: ")],
                        &format!("the quarantine of {round} is {}", quarantine.display()),
                    );
                }
            }
            _ => {}
        }
    }
}
