//! The replies of a run, by the request that got them.

use std::collections::{HashMap, VecDeque};

use campaign_course::recording::subject_of;
use campaign_evidence::{Outcome, Receipt};
use campaign_json::shorten;
use campaign_redact::{could_be_same, holds_marker};
use campaign_wire::Reply;
use serde_json::{Value, json};

/// In the range that JSON-RPC leaves to servers.
const NOT_RECORDED: i64 = -32000;
/// Texts are compared by no more than this, so that a long one cannot stall the server.
const COMPARED_CHARS: usize = 300;
const MAX_CANDIDATES: usize = 2000;

/// What was asked, without what two clients would spell differently.
#[derive(Clone, PartialEq)]
struct Question {
    /// Such as `tool add`.
    subject: String,
    arguments: Value,
}

impl Question {
    fn of(method: &str, params: &Value) -> Question {
        let (action, target, arguments) = subject_of(method, params);
        let mut arguments = with_whole_numbers(arguments);
        arguments.sort_all_objects();
        Question { subject: format!("{} {}", action.name(), target.as_str().unwrap_or_default()), arguments }
    }

    fn text(&self) -> String {
        format!("{} {}", self.subject, self.arguments)
    }
}

/// Python writes 2.0 where JavaScript writes 2.
fn with_whole_numbers(value: Value) -> Value {
    match value {
        Value::Number(number) if number.is_f64() => match number.as_f64() {
            Some(whole) if whole.fract() == 0.0 && whole.abs() < 9e15 => (whole as i64).into(),
            fraction => fraction.into(),
        },
        Value::Array(items) => items.into_iter().map(with_whole_numbers).collect(),
        Value::Object(members) => members.into_iter().map(|(key, member)| (key, with_whole_numbers(member))).collect(),
        other => other,
    }
}

struct Recorded {
    question: Question,
    /// The first case that asked it.
    case: String,
    times: usize,
    left: VecDeque<Reply>,
}

#[derive(Default)]
pub struct Replies {
    recorded: Vec<Recorded>,
    /// By [`Question::text`].
    positions: HashMap<String, usize>,
    /// Of those in which something is redacted, and which so fit any value there.
    redacted: Vec<usize>,
}

fn refusal(message: String, data: Value) -> Reply {
    Reply::Error(json!({"code": NOT_RECORDED, "message": message, "data": data}))
}

impl Replies {
    pub fn add(&mut self, receipt: Receipt) {
        let Some((method, params)) = receipt.request().filter(|_| receipt.outcome.was_sent()) else { return };
        let question = Question::of(method, &params);
        let position = *self.positions.entry(question.text()).or_insert(self.recorded.len());
        if position == self.recorded.len() {
            self.redacted.extend(holds_marker(&question.arguments).then_some(position));
            self.recorded.push(Recorded { question, case: receipt.case.clone(), times: 0, left: VecDeque::new() });
        }
        let recorded = &mut self.recorded[position];
        recorded.times += 1;
        recorded.left.push_back(match receipt.outcome {
            Outcome::Ok | Outcome::ToolError => Reply::Result(receipt.result),
            Outcome::RpcError => Reply::Error(receipt.error),
            outcome => refusal(
                format!("in the run, this request got no reply: the case {} ended {outcome}", receipt.case),
                json!({"outcome": outcome}),
            ),
        });
    }

    pub fn take(&mut self, method: &str, params: &Value) -> Reply {
        let question = Question::of(method, params);
        let fits = |position: &usize| {
            let recorded = &self.recorded[*position].question;
            recorded.subject == question.subject && could_be_same(&recorded.arguments, &question.arguments)
        };
        let matches: Vec<usize> = self
            .positions
            .get(&question.text())
            .copied()
            .into_iter()
            .chain(self.redacted.iter().copied().filter(fits))
            .collect();
        if let Some(reply) = matches.iter().find_map(|position| self.recorded[*position].left.pop_front()) {
            return reply;
        }
        let Some(nearest) =
            matches.first().map(|position| &self.recorded[*position]).or_else(|| self.nearest(&question))
        else {
            return refusal("the run has no reply to this request, or to any other".to_owned(), Value::Null);
        };
        let lead = if matches.is_empty() {
            "the run has no reply to this request; the nearest is".to_owned()
        } else {
            format!("the run has {} of this request, and each has had its reply:", nearest.times)
        };
        let Recorded { question, case, .. } = nearest;
        let data = json!({"nearest": {"case": case, "subject": question.subject, "arguments": question.arguments}});
        refusal(format!("{lead} {} (the case {case})", shorten(&question.text(), 1000)), data)
    }

    /// Among the calls of the same tool, if there are any.
    fn nearest(&self, question: &Question) -> Option<&Recorded> {
        let is_known = self.recorded.iter().any(|recorded| recorded.question.subject == question.subject);
        let candidates =
            self.recorded.iter().filter(|recorded| !is_known || recorded.question.subject == question.subject);
        let start = |question: &Question| shorten(&question.text(), COMPARED_CHARS).into_owned();
        let asked = start(question);
        candidates.take(MAX_CANDIDATES).min_by_key(|recorded| strsim::levenshtein(&asked, &start(&recorded.question)))
    }
}
