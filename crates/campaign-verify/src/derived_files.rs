//! Holds stored files against those that are derived again from the record.

use std::collections::{HashMap, HashSet};

use campaign_course::{Derived, catalog_paths};
use campaign_evidence::{
    FullRecord, NamedServer, Result, RunRecord, StoredRun, is_written_as, layout, sha256_as_written,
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

    /// Also has a problem for each receipt, catalog and file of trials that is stored and was not derived.
    pub fn into_problems(mut self, protocol: &Protocol) -> Result<Vec<String>> {
        if protocol.has_trials() {
            self.problems.extend(self.trials.into_problems()?);
        }
        let catalogs = protocol.servers().flat_map(|server| catalog_paths(protocol, server));
        let receipts = self.run.receipt_files()?.into_iter().map(|(_, path)| path);
        let stored = receipts.chain(catalogs.filter(|path| self.run.has(path)));
        let strays = stored.filter(|path| !self.paths.contains(path));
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
