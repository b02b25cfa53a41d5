//! Holds the files in `trials/` against the trials that the record gives.

use std::collections::{BTreeMap, HashSet};

use campaign_evidence::{FullReceipt, Result, StoredRun, TrialReader, layout};

use crate::compare::differences;

/// One dropped line shifts all that follow.
const MAX_LINES_NAMED: usize = 3;

struct OpenFile<'r> {
    reader: TrialReader<'r>,
    derived: u64,
    wrong_lines: usize,
}

pub struct TrialCheck<'r> {
    run: &'r StoredRun,
    /// By case, while its trials come.
    open: BTreeMap<String, OpenFile<'r>>,
    /// Those of the cases that have ended.
    pub paths: HashSet<String>,
    pub trials: u64,
    pub problems: Vec<String>,
}

impl<'r> TrialCheck<'r> {
    pub fn new(run: &'r StoredRun) -> Self {
        TrialCheck { run, open: BTreeMap::new(), paths: HashSet::new(), trials: 0, problems: Vec::new() }
    }

    pub fn compare(&mut self, derived: &FullReceipt) -> Result<()> {
        if !self.open.contains_key(&derived.case) {
            let reader = TrialReader::open(self.run, &derived.case)?;
            self.open.insert(derived.case.clone(), OpenFile { reader, derived: 0, wrong_lines: 0 });
        }
        let Some((file, line)) = self.open.get_mut(&derived.case).zip(derived.trial()) else { return Ok(()) };
        self.trials += 1;
        file.derived += 1;
        if line > file.reader.lines() || file.wrong_lines == MAX_LINES_NAMED {
            return Ok(());
        }
        if file.reader.bytes(line)?.strip_suffix(b"\n") == serde_json::to_vec(derived).ok().as_deref() {
            return Ok(());
        }
        let found = match file.reader.json(line) {
            Ok(stored) if stored[FullReceipt::TRIAL] != line => {
                vec![format!("it is not trial {line}, so a trial is missing or out of order")]
            }
            Ok(stored) => differences(&stored, &serde_json::to_value(derived).unwrap_or_default()),
            Err(_) => vec!["it is no JSON".to_owned()],
        };
        file.wrong_lines += usize::from(!found.is_empty());
        self.problems.extend(found.iter().map(|difference| format!("{}: {difference}", file.reader.place(line))));
        Ok(())
    }

    /// The case has ended.
    pub fn close(&mut self, case: &str) {
        let Some(OpenFile { reader, derived, .. }) = self.open.remove(case) else { return };
        let path = layout::trials(case);
        if reader.lines() != derived {
            self.problems.push(format!("{path}: it has {} trials, and the record gives {derived}", reader.lines()));
        }
        self.paths.insert(path);
    }
}
