//! Scan, score and seal, for a run that ended and for one that was killed.

use campaign_evidence::{Distrust, PointerUpdate, RunRecord, RunWriter, SigningKey, StoredRun, layout, now};
use campaign_protocol::Protocol;
use campaign_redact::Redactor;
use campaign_score::{Scorer, score_stored};

use crate::journal::save_record;
use crate::provenance::declared_check;
use crate::{Error, Interrupt, Sealed};

pub struct Finish<'a> {
    pub protocol: &'a Protocol,
    pub redactor: &'a Redactor,
    /// One that has seen every receipt. Without it they are read back.
    pub scorer: Option<Scorer<'a>>,
    pub distrust: Distrust,
    pub interrupt: Option<&'a Interrupt>,
    pub key: Option<&'a SigningKey>,
    pub pointer: PointerUpdate,
}

impl Finish<'_> {
    pub fn seal(self, mut writer: RunWriter, mut record: RunRecord) -> campaign_evidence::Result<Sealed> {
        for stream in [layout::TRANSCRIPT, layout::STDERR] {
            if !writer.has(stream) {
                writer.write_text(stream, &self.redactor.quiet().record(String::new()))?;
            }
        }
        let quarantine = writer.sweep(&mut record, self.redactor, self.distrust)?;
        let tidied = [
            ("moved to the quarantine", &record.quarantined),
            ("removed, being no file", &record.removed),
            ("renamed", &record.renamed),
        ];
        let notes: Vec<String> = tidied
            .iter()
            .flat_map(|(what, paths)| paths.iter().take(20).map(move |path| format!("{path} was {what}")))
            .collect();
        let warnings_heard = record.warnings.len();
        record.warnings.extend(notes);
        record.incomplete.extend(
            self.interrupt
                .and_then(Interrupt::first_signal)
                .map(|signal| format!("the run was interrupted by signal {signal}")),
        );
        (record.finished_at, record.declared_checks) = (Some(now()), Vec::new());
        let record = save_record(&mut writer, record, self.redactor)?;

        let run = StoredRun::folder(writer.path())?;
        let mut summary = match self.scorer {
            Some(scorer) => scorer.finish(&run, &record)?,
            None => score_stored(self.protocol, &run, &record)?,
        };
        summary.generated_at = now();
        let summary = self.redactor.quiet().record(summary);
        let manifest_sha256 = writer.seal(&summary, self.key, self.pointer)?;
        let server_came_up = record.server.starts.iter().any(|start| start.generation.is_some());
        Ok(Sealed {
            folder: writer.path().to_owned(),
            summary: summary.into_inner(),
            manifest_sha256,
            server_came_up,
            quarantine,
            warnings_heard,
        })
    }
}

/// Seals what a killed run left behind, as failed.
pub fn seal_killed(run: &StoredRun) -> Result<Sealed, Error> {
    let refuse = |why: &dyn std::fmt::Display| Error::Usage(why.to_string());
    if !run.has(layout::RUN) {
        return Err(refuse(&format!("{} has no run.json, so it is not a run of campaign", run.path().display())));
    }
    let mut record = run.record().map_err(|error| refuse(&error))?;
    let mut writer = RunWriter::adopt(run, &record).map_err(|error| match error {
        campaign_evidence::Error::Io { .. } => error.into(),
        refused => refuse(&refused),
    })?;
    let protocol = campaign_protocol::load_stored(run).map_err(|error| refuse(&error))?;
    let secrets = protocol.secrets.in_environment();
    let known: Vec<String> = secrets.declared.iter().map(|value| declared_check(&record.campaign_id, value)).collect();
    let knows_all = record.declared_checks.iter().all(|check| known.contains(check));
    let redactor = Redactor::resuming(secrets, record.credentials.clone());

    record.incomplete.push("the runner was killed, and the run was sealed later".into());
    for name in protocol.artifacts.keys() {
        record.artifacts.entry(name.clone()).or_default();
    }
    writer.find_tampering(&mut record)?;
    let newest = StoredRun::through_pointer(&writer.path().with_file_name(layout::POINTER))
        .and_then(|(newest, _)| newest.record());
    let is_newest = !newest.is_ok_and(|newest| newest.started_at > record.started_at);
    let finish = Finish {
        protocol: &protocol,
        redactor: &redactor,
        scorer: None,
        distrust: if knows_all { Distrust::FilesWithCredentials } else { Distrust::Everything },
        interrupt: None,
        key: None,
        pointer: if is_newest && record.only.is_empty() && writer.path().ends_with(&record.campaign_id) {
            PointerUpdate::Move
        } else {
            PointerUpdate::Keep
        },
    };
    Ok(Sealed { folder: run.path().to_owned(), ..finish.seal(writer, record)? })
}
