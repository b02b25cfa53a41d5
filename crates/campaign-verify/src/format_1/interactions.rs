//! Whether the receipts' `interactions` are what the server asked, and what it was told.

use std::collections::{BTreeMap, HashSet, VecDeque};

use campaign_course::session::{ELICITATION, MAX_UNSCRIPTED_KEPT, SAMPLING, refusal};
use campaign_evidence::{Outcome, Receipt};
use campaign_protocol::CaseOptions;
use campaign_redact::{could_be_same, same_but_for_redaction};
use serde_json::Value;

use super::mismatch::{Checked, require};

pub struct Question {
    pub id: Value,
    pub method: String,
    pub params: Value,
    /// The member of the response, `result` or `error`, and its value.
    pub answer: Option<(&'static str, Value)>,
    /// The newest request that was open, whose receipt must then show the question.
    pub during: Option<u64>,
}

#[derive(Default)]
pub struct Questions {
    /// By process: those that no receipt has shown yet.
    unclaimed: BTreeMap<u64, VecDeque<Question>>,
    /// The requests whose receipts had room for every question.
    with_room: HashSet<(u64, u64)>,
}

impl Questions {
    pub fn add(&mut self, process: u64, question: Question) {
        if !["ping", "roots/list"].contains(&question.method.as_str()) {
            self.unclaimed.entry(process).or_default().push_back(question);
        }
    }

    /// The runner answered at once, so the question is among the last.
    pub fn note_answer(&mut self, process: u64, mut response: Value) {
        let recent = self.unclaimed.entry(process).or_default().iter_mut().rev().take(1000);
        if let Some(question) =
            recent.filter(|question| question.answer.is_none() && question.id == response["id"]).last()
        {
            let key = if response.get("error").is_some() { "error" } else { "result" };
            question.answer = response.get_mut(key).map(|value| (key, value.take()));
        }
    }

    /// The questions of a result of 2026-07-28. `next` is the parameters of the round that followed it, if one did.
    pub fn add_input_requests(&mut self, (process, id): (u64, u64), result: &Value, next: Option<&Value>) {
        for (key, request) in result["inputRequests"].as_object().into_iter().flatten() {
            let answer = next.and_then(|next| next["inputResponses"].get(key)).map(|answer| ("result", answer.clone()));
            let method = request["method"].as_str().unwrap_or_default().to_owned();
            let during = next.map(|_| id);
            self.add(process, Question { id: Value::Null, method, params: request["params"].clone(), answer, during });
        }
    }

    /// `may_lack_lines` says that unscripted requests may have been left out of the transcript.
    pub fn claim(&mut self, process: u64, receipt: &Receipt, options: &CaseOptions, may_lack_lines: bool) -> Checked {
        if receipt.interactions.len() < MAX_UNSCRIPTED_KEPT && receipt.outcome != Outcome::BadReply {
            self.with_room.extend(receipt.request_ids.iter().map(|id| (process, *id)));
        }
        let unclaimed = self.unclaimed.entry(process).or_default();
        for interaction in &receipt.interactions {
            let is_scripted = interaction["scripted"] == true;
            let (key, refusal) = refusal(interaction["method"].as_str().unwrap_or_default()).into_member();
            require(
                is_scripted || interaction["scripted"] == false && interaction[key] == refusal,
                "an unscripted request was not declined",
            )?;
            let found = unclaimed.iter().position(|question| shows(interaction, question));
            require(
                found.and_then(|at| unclaimed.remove(at)).is_some() || may_lack_lines && !is_scripted,
                "it has an interaction that the transcript lacks",
            )?;
        }
        for (method, answers) in [(ELICITATION, options.elicitation.len()), (SAMPLING, options.sampling.len())] {
            let asked = || receipt.interactions.iter().filter(|interaction| interaction["method"] == method);
            let scripted = asked().filter(|interaction| interaction["scripted"] == true).count();
            require(
                scripted == asked().count().min(answers),
                "its scripted interactions are not the case's `answers`",
            )?;
        }
        Ok(())
    }

    pub fn left_out(&self) -> Vec<String> {
        let mut problems = Vec::new();
        for (process, questions) in &self.unclaimed {
            let is_due =
                |question: &&Question| question.during.is_some_and(|id| self.with_room.contains(&(*process, id)));
            let describe = |question: &Question| {
                format!("the transcript has a {} request from the server that no receipt shows", question.method)
            };
            problems.extend(questions.iter().filter(is_due).map(describe));
        }
        problems
    }
}

fn shows(interaction: &Value, question: &Question) -> bool {
    let same = |a: &Value, b: &Value| same_but_for_redaction(a, b) && could_be_same(a, b);
    interaction["method"] == question.method
        && interaction.get("params").is_some_and(|params| same(params, &question.params))
        && question.answer.as_ref().is_none_or(|(key, answer)| same(&interaction[key], answer))
}
