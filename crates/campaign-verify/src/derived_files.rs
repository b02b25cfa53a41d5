//! Holds stored files against those that are derived again from the record.

use std::collections::{HashMap, HashSet};

use campaign_course::Derived;
use campaign_evidence::{
    FullRecord, NamedServer, Result, RunRecord, StoredRun, is_written_as, layout, list_entries, sha256_as_written,
};
use campaign_protocol::Protocol;
use serde::Serialize;
use serde_json::Value;

use crate::compare::differences;
use crate::listing::Listing;
use crate::trials::TrialCheck;

/// By path, the hashes that the files are known to have. A file that has the hash of the derived one need not be read.
#[derive(Default)]
pub struct KnownHashes<'l>(HashMap<&'l str, &'l str>);

impl<'l> KnownHashes<'l> {
    pub fn of(listing: &'l Listing) -> KnownHashes<'l> {
        KnownHashes(listing.files.iter().map(|file| (file.path.as_str(), file.sha256.as_str())).collect())
    }

    pub fn vouch_for(&self, path: &str, derived: &impl Serialize) -> bool {
        self.0.get(path).is_some_and(|known| sha256_as_written(derived).as_deref() == Some(known))
    }
}

/// Takes what a replay derives, one at a time.
pub struct DerivedFiles<'r> {
    run: &'r StoredRun,
    known: &'r KnownHashes<'r>,
    pub trials: TrialCheck<'r>,
    paths: HashSet<String>,
    problems: Vec<String>,
}

impl<'r> DerivedFiles<'r> {
    pub fn new(run: &'r StoredRun, known: &'r KnownHashes<'r>) -> DerivedFiles<'r> {
        DerivedFiles { run, known, trials: TrialCheck::new(run), paths: HashSet::new(), problems: Vec::new() }
    }

    pub fn compare(&mut self, derived: &Derived) -> Result<()> {
        match derived {
            Derived::Trial(trial) => return self.trials.compare(trial),
            Derived::Receipt(receipt) => self.trials.close(&receipt.case),
            Derived::Document(..) => {}
        }
        let path = derived.path();
        if !self.known.vouch_for(&path, derived) {
            self.problems.extend(compare_file(self.run, &path, derived));
        }
        self.paths.insert(path);
        Ok(())
    }

    /// Also has a problem for each file in a place of the runner's that neither the record nor the protocol gives.
    pub fn into_problems(mut self, protocol: &Protocol) -> Result<Vec<String>> {
        self.problems.append(&mut self.trials.problems);
        self.paths
            .extend(self.trials.paths.drain().chain(protocol.copies().map(|copy| copy.path)).chain(protocol.logs()));
        let mut stored = Vec::from_iter(self.run.has(layout::CATALOG).then(|| layout::CATALOG.to_owned()));
        for name in [layout::RECEIPTS, layout::INPUTS].into_iter().chain(protocol.own_folders()) {
            if let Ok(folder) = self.run.dir().open_dir(name) {
                stored.extend(list_entries(&folder, &format!("{name}/"))?.into_iter().map(|(path, _)| path));
            }
        }
        let strays = stored.iter().filter(|path| !self.paths.contains(*path) && !layout::is_left_by_macos(path));
        self.problems.extend(strays.map(|path| format!("{path}: the record gives no such file")));
        Ok(self.problems)
    }
}

/// Compares `run.json` with what the record gives.
pub fn compare_record(run: &StoredRun, base: &RunRecord, servers: &[NamedServer]) -> Vec<String> {
    compare_file(run, layout::RUN, &FullRecord { base, servers, inputs: run.inputs() })
}

pub fn compare_file(run: &StoredRun, path: &str, derived: &impl Serialize) -> Vec<String> {
    let stored = match run.read(path) {
        Ok(bytes) if is_written_as(derived, &bytes) => return Vec::new(),
        Ok(bytes) => run.parse(path, bytes),
        Err(_) if !run.has(path) => return vec![format!("{path}: it is missing, and the record gives one")],
        Err(error) => Err(error),
    };
    match stored {
        Ok(stored) => differences(&stored, &to_json(derived))
            .into_iter()
            .map(|difference| format!("{path}: {difference}"))
            .collect(),
        Err(error) => vec![error.to_string()],
    }
}

pub fn to_json(record: &impl Serialize) -> Value {
    serde_json::to_value(record).unwrap_or_default()
}
