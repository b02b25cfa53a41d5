//! The conversations of a run, by task: each row or trial with all its agents.

use std::collections::HashMap;

use campaign_evidence::{FullReceipt, StoredRun};
use campaign_json::shorten;
use campaign_redact::Pass;

use super::images::Images;
use crate::conversation::{describe_effort, describe_result, describe_speaker, turns_of};
use crate::describe::{describe_step_verdict, reasons};
use crate::tasks::{self, for_each_task};

const MAX_CHARS: usize = 4000;
/// Past this, only tasks that are not met are added, until there is twice as much.
const ROOM_FOR_MET: usize = 16 << 20;
/// About what the markup around a text takes.
const MARKUP_BYTES: usize = 100;

#[derive(Default)]
pub struct Viewer {
    pub tasks: Vec<Task>,
    pub left_out: usize,
    pub images: Images,
    bytes: usize,
    /// By the path of a receipt: which of `tasks` is its first unmet trial, or else its first.
    by_receipt: HashMap<String, usize>,
}

pub struct Task {
    pub name: String,
    /// `met`, `unmet` or `unmeasured`.
    pub verdict: &'static str,
    pub prompt: String,
    pub effort: String,
    pub reasons: Vec<String>,
    pub conversations: Vec<Conversation>,
}

pub struct Conversation {
    pub name: String,
    pub verdict: &'static str,
    pub about: String,
    pub turns: Vec<Turn>,
}

pub struct Turn {
    pub role: String,
    pub speaker: String,
    pub reasoning: String,
    pub text: String,
    pub calls: Vec<Call>,
}

pub struct Call {
    pub tool: String,
    pub outcome: &'static str,
    pub arguments: String,
    pub result: String,
    pub images: Vec<String>,
}

impl Viewer {
    /// It shows what can be read. The verification section tells of the rest.
    pub fn of(whole: &StoredRun, pass: Pass<'_>) -> Viewer {
        let mut viewer = Viewer::default();
        let Some(protocol) = campaign_protocol::load::stored(whole).ok().filter(|protocol| !protocol.models.is_empty())
        else {
            return viewer;
        };
        let _ = for_each_task(whole, &protocol, |task| viewer.add(task, pass));
        viewer
    }

    /// The id of the conversation behind a receipt, if it is shown.
    pub fn anchor_of(&self, receipt_path: &str) -> Option<String> {
        self.by_receipt.get(receipt_path).map(|position| format!("task-{position}"))
    }

    fn add(&mut self, tasks::Task { round, path, receipt, verdict }: tasks::Task<'_>, pass: Pass<'_>) {
        if receipt.agents().is_empty() {
            return;
        }
        if self.bytes > if verdict.is_met() { ROOM_FOR_MET } else { 2 * ROOM_FOR_MET } {
            self.left_out += 1;
            return;
        }
        let receipt = pass.record(receipt.clone()).into_inner();
        let agents = receipt.agents();
        let conversations = Vec::from_iter(agents.iter().map(|agent| self.conversation(agent, &receipt)));
        let prompt = conversations.iter().flat_map(|first| &first.turns).find(|turn| turn.role == "user");
        let lead = round.map(|id| format!("{}/{} ", id.arm, id.round)).unwrap_or_default();
        let task = Task {
            name: format!(
                "{lead}{}{}",
                receipt.case,
                receipt.trial().map(|trial| format!("#{trial}")).unwrap_or_default()
            ),
            verdict: match verdict.tally.unmeasured {
                0 if verdict.is_met() => "met",
                0 => "unmet",
                _ => "unmeasured",
            },
            prompt: prompt.map(|turn| shorten(&turn.text, 120).into_owned()).unwrap_or_default(),
            effort: describe_effort(&agents),
            reasons: reasons(&verdict.gate.clauses).iter().map(|reason| self.text(&pass.text(reason))).collect(),
            conversations,
        };
        let known = self.by_receipt.entry(path).or_insert(self.tasks.len());
        if !verdict.is_met() && self.tasks.get(*known).is_some_and(|first| first.verdict == "met") {
            *known = self.tasks.len();
        }
        self.tasks.push(task);
    }

    fn conversation(&mut self, agent: &FullReceipt, task: &FullReceipt) -> Conversation {
        let mut turns = Vec::new();
        for (message, calls) in turns_of(agent) {
            turns.push(Turn {
                role: message.role.to_string(),
                speaker: describe_speaker(&message),
                reasoning: self.text(&message.reasoning),
                text: self.text(&message.text),
                calls: calls.into_iter().map(|call| self.call(call)).collect(),
            });
        }
        let model = agent.added.get(FullReceipt::MODEL).and_then(|model| model.as_str()).unwrap_or("none");
        let trouble = agent.trouble().map(|trouble| format!(": {trouble}")).unwrap_or_default();
        Conversation {
            name: agent.case.clone(),
            verdict: if std::ptr::eq(agent, task) { "-" } else { describe_step_verdict(agent) },
            about: format!("model {model}, {}; {}{trouble}", describe_effort(&[agent]), agent.outcome),
            turns,
        }
    }

    fn call(&mut self, call: &FullReceipt) -> Call {
        Call {
            tool: self.text(&call.subject()),
            outcome: call.outcome.name(),
            arguments: self.text(&call.arguments.to_string()),
            result: self.text(&describe_result(call)),
            images: self.images.data_urls(call),
        }
    }

    fn text(&mut self, text: &str) -> String {
        let text = shorten(text, MAX_CHARS).into_owned();
        self.bytes += text.len() + MARKUP_BYTES;
        text
    }
}
