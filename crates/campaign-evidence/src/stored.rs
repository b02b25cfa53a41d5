//! Reads a run folder that may come from a stranger. Nothing outside it is opened.

use std::io::Read;
use std::path::{Path, PathBuf};

use campaign_json::Limits;
use campaign_os::{Dir, Kind};
use serde_json::Value;

use crate::error::{Error, IoContext, Result};
use crate::foreign::{self, book};
use crate::hash::list_entries;
use crate::logs::event_log::events_of;
use crate::records::events::Event;
use crate::records::inputs::RunInputs;
use crate::{FORMAT_VERSION, FullReceipt, Receipt, RunRecord, RunWriter, SigningKey, Summary, folder_of, layout};

const MAX_RECORD_BYTES: u64 = 1 << 30;

pub struct StoredRun {
    dir: Dir,
    path: PathBuf,
}

impl StoredRun {
    /// Opens a run folder, its `manifest.json`, or the run that a `latest.json` names.
    pub fn open(path: &Path) -> Result<StoredRun> {
        let run = if path.metadata().to("open", path)?.is_dir() {
            StoredRun::folder(path)?
        } else if path.ends_with(layout::MANIFEST) {
            StoredRun::folder(folder_of(path))?
        } else {
            StoredRun::through_pointer(path)?.0
        };
        if [layout::MANIFEST, layout::RUN, layout::SUMMARY, layout::RECEIPTS].iter().any(|name| run.has(name)) {
            return Ok(run);
        }
        let way_out =
            if run.has(layout::POINTER) { "give its latest.json" } else { "give a run folder or a latest.json" };
        Err(Error::invalid(path, format!("this is not a run; {way_out}")))
    }

    pub fn folder(path: &Path) -> Result<StoredRun> {
        Ok(StoredRun { dir: Dir::open(path).to("open", path)?, path: path.to_owned() })
    }

    /// The run that the pointer at `path` names, and the pointer.
    pub fn through_pointer(path: &Path) -> Result<(StoredRun, Value)> {
        let parent = StoredRun::folder(folder_of(path))?;
        let pointer = parent.json(&path.file_name().unwrap_or_default().to_string_lossy())?;
        if foreign::is_pointer(&pointer) && !foreign::shares_our_keys(&pointer) {
            return Ok((parent.run_of_foreign_pointer(&pointer, path)?, pointer));
        }
        let id = pointer["campaign_id"]
            .as_str()
            .ok_or_else(|| Error::invalid(path, "it has no campaign_id, so it names no run"))?;
        if id.contains('/') || layout::normalize(id).is_none() {
            return Err(Error::invalid(path, format!("its campaign_id {id:?} is not the name of a folder beside it")));
        }
        let run_path = path.with_file_name(id);
        Ok((StoredRun { dir: parent.dir.open_dir(id).to("open", &run_path)?, path: run_path }, pointer))
    }

    /// It is below the folder of the pointer, or else below the folder above that.
    fn run_of_foreign_pointer(self, pointer: &Value, path: &Path) -> Result<StoredRun> {
        let above = match self.path.file_name() {
            Some(_) => folder_of(&self.path).to_owned(),
            None => self.path.join(".."),
        };
        for folder in [self].into_iter().chain(StoredRun::folder(&above)) {
            if let Some(run) = foreign::run_named_by(pointer, &folder.dir) {
                return folder.round(&run);
            }
        }
        Err(Error::invalid(path, "it pins the hash of a manifest, and the run that it names is not there"))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn dir(&self) -> &Dir {
        &self.dir
    }

    pub fn has(&self, path: &str) -> bool {
        self.dir.kind(path).is_some()
    }

    pub fn read(&self, path: &str) -> Result<Vec<u8>> {
        let mut file = self.dir.open_file(path).to("read", self.path.join(path))?;
        if file.metadata().is_ok_and(|metadata| metadata.len() > MAX_RECORD_BYTES) {
            return Err(self.invalid(path, "it is larger than the limit of 1 GiB for a record"));
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).to("read", self.path.join(path))?;
        Ok(bytes)
    }

    pub fn invalid(&self, path: &str, why: impl ToString) -> Error {
        Error::invalid(self.path.join(path), why)
    }

    /// Reads a record. A duplicate key is refused, since two readers could see two values.
    pub fn json(&self, path: &str) -> Result<Value> {
        self.parse(path, self.read(path)?)
    }

    /// As [`StoredRun::json`], of bytes that have been read already.
    pub fn parse(&self, path: &str, bytes: Vec<u8>) -> Result<Value> {
        let text = campaign_json::decode_text(bytes).map_err(|error| self.invalid(path, error))?;
        let json = campaign_json::parse_unique(&text, Limits::STORED).map_err(|error| self.invalid(path, error))?;
        match json["format_version"].as_u64() {
            Some(found) if found > FORMAT_VERSION => {
                Err(Error::Newer { path: self.path.join(path).display().to_string(), found: found.to_string() })
            }
            _ => Ok(json),
        }
    }

    pub fn record(&self) -> Result<RunRecord> {
        RunRecord::from_json(self.json(layout::RUN)?).map_err(|why| self.invalid(layout::RUN, why))
    }

    pub fn summary(&self) -> Result<Summary> {
        if !self.has(layout::SUMMARY) && self.has(layout::RUN) {
            return Err(Error::invalid(
                &self.path,
                "the run has no summary.json; if it was killed, `campaign seal` closes it",
            ));
        }
        Summary::from_json(self.json(layout::SUMMARY)?).map_err(|why| self.invalid(layout::SUMMARY, why))
    }

    /// Null if the server never came up.
    pub fn catalog(&self) -> Result<Value> {
        let path = if self.is_foreign() && self.has(book::CATALOG) { book::CATALOG } else { layout::CATALOG };
        if self.has(path) { self.json(path) } else { Ok(Value::Null) }
    }

    /// Whether another tool made the run, so that it has no record.
    pub fn is_foreign(&self) -> bool {
        !self.has(layout::RUN)
    }

    /// The number and path of each receipt, in order. A name without a number gets 0.
    pub fn receipt_files(&self) -> Result<Vec<(u64, String)>> {
        if self.dir.kind(layout::RECEIPTS) != Some(Kind::Dir) {
            return Ok(Vec::new());
        }
        let entries = self.dir.open_dir(layout::RECEIPTS).and_then(|dir| dir.entries()).to("list", layout::RECEIPTS)?;
        let numbered = |name: &str| {
            let seq = name.split('_').next().and_then(|digits| digits.parse().ok());
            (seq.unwrap_or(0), format!("{}/{name}", layout::RECEIPTS))
        };
        let mut files: Vec<_> = entries.iter().map(|(name, _)| numbered(&name.to_string_lossy())).collect();
        files.retain(|(_, path)| !layout::is_left_by_macos(path));
        files.sort_unstable();
        if self.is_foreign() && self.has(book::DECISION) {
            files.push((files.len() as u64 + 1, book::DECISION.to_owned()));
        }
        Ok(files)
    }

    pub fn receipt(&self, seq: u64, path: &str) -> Result<Receipt> {
        Receipt::from_json(self.json(path)?, seq).map_err(|why| self.invalid(path, why))
    }

    /// The receipts in order, read one at a time.
    pub fn receipts(&self) -> Result<impl Iterator<Item = Result<Receipt>>> {
        Ok(self.receipt_files()?.into_iter().map(|(seq, path)| self.receipt(seq, &path)))
    }

    /// As [`StoredRun::receipt`], with the keys that format 2 adds.
    pub fn full_receipt(&self, seq: u64, path: &str) -> Result<FullReceipt> {
        FullReceipt::from_json(self.json(path)?, seq).map_err(|why| self.invalid(path, why))
    }

    /// The format of the evidence, by `run.json`. `None` for a run of another tool.
    pub fn format_version(&self) -> Option<u64> {
        self.record().ok().map(|record| record.format_version)
    }

    /// As the record has them. `None` for a run that recorded none, as older releases and other tools do not.
    pub fn inputs(&self) -> Option<RunInputs> {
        let mut events = events_of(&self.dir).ok()?.map_while(Result::ok);
        let Event::Opened(opening) = events.next()? else { return None };
        let mut inputs = opening.inputs?;
        if !inputs.files.is_empty() {
            for event in events {
                if let Event::InputsChanged { paths } = event {
                    inputs.changed.extend(paths);
                }
            }
        }
        Some(inputs)
    }

    /// The highest number of a marker in the run and its rounds, sealed or not.
    #[doc(hidden)]
    pub fn highest_marker(&self) -> u64 {
        let mut highest = self.record().map_or(0, |record| record.credentials.distinct_values);
        for event in events_of(&self.dir).into_iter().flatten().map_while(Result::ok) {
            highest = highest.max(match event {
                Event::Redacted(news) => news.distinct_values,
                Event::RoundBegan(round) => self.round(&round.folder()).map_or(0, |round| round.highest_marker()),
                Event::Scheduled(schedule) => schedule.resumed.map_or(0, |resumed| resumed.highest_marker),
                _ => 0,
            });
        }
        highest
    }

    /// Whether the run is made of rounds, and has no server of its own.
    pub fn has_rounds(&self) -> bool {
        matches!(self.second_event(), Some(Event::Scheduled(_)))
    }

    /// Whether another client made the calls, through `campaign record`.
    pub fn is_recording(&self) -> bool {
        matches!(self.second_event(), Some(Event::Recording { .. }))
    }

    fn second_event(&self) -> Option<Event> {
        events_of(&self.dir).ok()?.nth(1)?.ok()
    }

    /// By name, the catalog of each of the protocol's `servers` that came up. None if it has a single `server`.
    pub fn named_catalogs(&self) -> Result<Vec<(String, Value)>> {
        let protocol =
            self.has(layout::SERVERS).then(|| self.json(layout::PROTOCOL).ok()).flatten().unwrap_or_default();
        let names = protocol["servers"].as_object().into_iter().flat_map(|servers| servers.keys());
        let present = names.filter(|name| self.has(&layout::catalog_of(name)));
        present.map(|name| Ok((name.clone(), self.json(&layout::catalog_of(name))?))).collect()
    }

    /// Whether the run lies in another, as one of its rounds.
    pub fn is_round(&self) -> bool {
        let whole = self.path.canonicalize().ok().and_then(|path| StoredRun::folder(path.ancestors().nth(3)?).ok());
        whole.is_some_and(|whole| whole.has_rounds())
    }

    /// Whether both hold the same rows, golden files and snapshot, apart from what is redacted.
    #[doc(hidden)]
    pub fn has_the_inputs_of(&self, other: &StoredRun) -> bool {
        let paths_in = |run: &StoredRun| {
            let inputs = run.dir.open_dir(layout::INPUTS).ok();
            inputs.and_then(|inputs| list_entries(&inputs, &format!("{}/", layout::INPUTS)).ok()).unwrap_or_default()
        };
        let is_same = |path: &str| match (self.json(path), other.json(path)) {
            (Ok(ours), Ok(theirs)) => campaign_redact::could_be_same(&ours, &theirs),
            _ => false,
        };
        let paths = paths_in(self);
        paths == paths_in(other) && paths.iter().all(|(path, _)| is_same(path))
    }

    /// Opens a run below this one, following no link.
    #[doc(hidden)]
    pub fn round(&self, folder: &str) -> Result<StoredRun> {
        let path = self.path.join(folder);
        Ok(StoredRun { dir: self.dir.open_dir(folder).to("open", &path)?, path })
    }

    /// The rounds that the summary lists, opened one at a time. None unless the run is made of rounds.
    pub fn rounds(&self) -> impl Iterator<Item = Result<StoredRun>> + '_ {
        let figures = self.has_rounds().then(|| self.summary().ok()?.round_figures()).flatten();
        figures.into_iter().flat_map(|figures| figures.order).map(|folder| self.round(&folder))
    }

    /// Writes `manifest.json.sig`.
    pub fn sign(self, key: &SigningKey) -> Result<()> {
        RunWriter::new(self.dir, &self.path).sign(key)
    }
}
