//! `--replay-models`: the replies of an earlier run, in place of the models.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};

use campaign_course::model_exchanges;
use campaign_course::models::{ModelRequest, without_tool_results};
use campaign_evidence::event_log::RecordReader;
use campaign_evidence::models::{ModelEnding, ReplayedFrom};
use campaign_evidence::{StoredRun, layout};
use campaign_json::{Limits, describe_differences};
use campaign_protocol::Protocol;
use campaign_verify::{Conclusion, Target, Trust, audit};
use indexmap::IndexSet;

use crate::error::Error;

/// A run that has been found intact.
#[derive(Clone)]
pub struct ReplySource {
    folder: PathBuf,
    pub origin: ReplayedFrom,
}

impl ReplySource {
    /// `has_rounds` is true of the run that is about to be made.
    pub fn open(path: &Path, loosely: bool, protocol: &Protocol, has_rounds: bool) -> Result<ReplySource, Error> {
        let refusal =
            |why: &dyn std::fmt::Display| Error::Usage(format!("{} cannot be replayed: {why}", path.display()));
        let run = StoredRun::open(path).map_err(|error| refusal(&error))?;
        let audit = audit(&Target::folder(run.path()), &Trust::default(), None);
        let manifest_sha256 = audit.manifest_sha256.filter(|_| audit.conclusion == Conclusion::Intact);
        let manifest_sha256 =
            manifest_sha256.ok_or_else(|| refusal(&"it is not intact; `campaign verify` says why"))?;
        let summary = run.summary()?;
        if protocol.models.is_empty() || summary.spent_by_model().is_empty() {
            return Err(refusal(&"it, or this protocol, has no `models`"));
        }
        match (run.has_rounds(), has_rounds) {
            (true, false) => Err(refusal(&"it has rounds, and this run has none; name one, as in RUN/arms/ARM/1")),
            (false, true) => Err(refusal(&"it has no rounds, and this protocol has")),
            _ => Ok(ReplySource {
                folder: run.path().to_owned(),
                origin: ReplayedFrom { campaign_id: summary.campaign_id, manifest_sha256, loosely },
            }),
        }
    }

    /// `round` is the folder of a round in its run. One that the source lacks has no replies.
    pub fn read(&self, round: Option<&str>) -> Result<RecordedReplies, Error> {
        let mut replies = RecordedReplies { loosely: self.origin.loosely, ..RecordedReplies::default() };
        let whole = StoredRun::folder(&self.folder)?;
        let Ok(run) = round.map_or_else(|| StoredRun::folder(&self.folder), |round| whole.round(round)) else {
            return Ok(replies);
        };
        let protocol = campaign_protocol::load::stored(&run).map_err(|why| run.invalid(layout::PROTOCOL, why))?;
        model_exchanges(&protocol, RecordReader::open(run.dir())?, |request, ending| replies.add(request, ending))?;
        Ok(replies)
    }
}

#[derive(Default)]
pub struct RecordedReplies {
    loosely: bool,
    /// By path, so each trial has its own. Of a request that was tried again, only the last attempt.
    by_path: HashMap<String, VecDeque<Exchange>>,
    /// What each path was last given, which a retry is given again.
    given: HashMap<String, ModelEnding>,
    /// By the hash of the request, since any conversation may be the first to need them.
    embeddings: HashMap<String, ModelEnding>,
    /// Requests repeat their tools and their history, so each piece of their text is kept once.
    pieces: IndexSet<String>,
}

struct Exchange {
    request: Vec<usize>,
    ending: ModelEnding,
}

impl RecordedReplies {
    fn add(&mut self, request: &ModelRequest, ending: &ModelEnding) {
        if matches!(ending, ModelEnding::Aborted | ModelEnding::OverBudget { .. } | ModelEnding::NotRecorded { .. }) {
            return;
        }
        if request.endpoint == ModelRequest::EMBEDDINGS {
            self.embeddings.insert(request.sha256.clone(), ending.clone());
            return;
        }
        let pieces =
            request.body.split_inclusive("},").map(|piece| self.pieces.insert_full(piece.to_owned()).0).collect();
        let exchanges = self.by_path.entry(request.path.clone()).or_default();
        exchanges.pop_back_if(|_| request.retries > 0);
        exchanges.push_back(Exchange { request: pieces, ending: ending.clone() });
    }

    pub fn reply_to(&mut self, request: &ModelRequest) -> ModelEnding {
        let absent = || ModelEnding::NotRecorded { why: "the replayed run has no reply to this request".to_owned() };
        if request.endpoint == ModelRequest::EMBEDDINGS {
            return self.embeddings.get(&request.sha256).cloned().unwrap_or_else(absent);
        }
        if request.retries > 0 {
            return self.given.get(&request.path).cloned().unwrap_or_else(absent);
        }
        let Some(recorded) = self.by_path.get_mut(&request.path).and_then(VecDeque::pop_front) else { return absent() };
        let body = String::from_iter(recorded.request.iter().map(|piece| self.pieces[*piece].as_str()));
        if let Some(why) = self.difference(&request.body, &body) {
            return ModelEnding::NotRecorded { why };
        }
        self.given.insert(request.path.clone(), recorded.ending.clone());
        recorded.ending
    }

    fn difference(&self, body: &str, recorded: &str) -> Option<String> {
        if body == recorded {
            return None;
        }
        let [now, then] = [body, recorded].map(|text| campaign_json::parse(text, Limits::STORED).unwrap_or_default());
        let first = |now: &_, then: &_| describe_differences("request", now, then).into_iter().next();
        let (difference, hint) = match first(&without_tool_results(now.clone()), &without_tool_results(then.clone())) {
            Some(difference) => (difference, ""),
            None if self.loosely => return None,
            None => (first(&now, &then)?, "; --replay-loosely lets tool results differ"),
        };
        Some(format!("the request differs from the recorded one: {difference}{hint}"))
    }
}
