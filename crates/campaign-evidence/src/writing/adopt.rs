//! Takes over a folder whose runner was killed.

use std::time::Duration;

use campaign_os::{Dir, Kind};

use crate::error::{Error, IoContext, Result};
use crate::hash::{Hasher, list_entries};
use crate::logs::rows::RowWriter;
use crate::{RunRecord, RunWriter, StoredRun, layout};

/// A killed runner's lock lasts until its servers are gone too, which takes a moment.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

impl RunWriter {
    /// Takes over an unsealed run. What the runner wrote there is taken as it is, unless it cannot be read.
    pub fn adopt(run: &StoredRun, record: &RunRecord) -> Result<RunWriter> {
        let path = run.path().canonicalize().to("open", run.path())?;
        let mut writer = RunWriter::new(Dir::open(&path).to("open", &path)?, &path);
        if !writer.dir.lock_within(LOCK_PATIENCE) {
            return Err(Error::invalid(run.path(), "the run is still going; wait for it, or stop it with SIGTERM"));
        }
        if run.has(layout::MANIFEST) && run.record()?.finished_at.is_some() {
            return Err(Error::invalid(run.path(), "the run is already sealed"));
        }
        // The protocol of a recording is derived, and is made again.
        if !run.is_recording() && crate::sha256_hex(&run.read(layout::PROTOCOL)?) != record.protocol_sha256 {
            return Err(Error::invalid(
                run.path().join(layout::PROTOCOL),
                "it is not the protocol that ran; put that one back",
            ));
        }
        writer.tampered.clone_from(&record.tampered);
        let _ = writer.dir.remove(layout::PARTIAL);
        if record.finished_at.is_some() {
            let _ = writer.dir.remove(layout::SUMMARY);
        }
        writer.drop_torn_line()?;
        let mut hasher = Hasher::default();
        let mut ours: Vec<String> = [layout::PROTOCOL, layout::RUN, layout::STDERR].map(str::to_owned).into();
        ours.extend(run.json(layout::CATALOG).is_ok().then(|| layout::CATALOG.to_owned()));
        if let Ok(inputs) = writer.dir.open_dir(layout::INPUTS) {
            ours.extend(list_entries(&inputs, &format!("{}/", layout::INPUTS))?.into_iter().map(|(path, _)| path));
        }
        let readable =
            |(seq, path): &(u64, String)| run.receipt(*seq, path).is_ok_and(|receipt| receipt.path() == *path);
        ours.extend(run.receipt_files()?.into_iter().filter(readable).map(|(_, path)| path));
        for entry in ours.iter().filter_map(|path| hasher.hash(run.dir(), path, Kind::File).ok()) {
            writer.settle(entry);
        }
        Ok(writer)
    }

    /// Takes a file of the killed runner's as it is, if it is there.
    #[doc(hidden)]
    pub fn adopt_file(&mut self, path: &str) {
        if let Ok(entry) = Hasher::default().hash(&self.dir, path, Kind::File) {
            self.settle(entry);
        }
    }

    /// A kill can leave half a line at the end of the transcript.
    fn drop_torn_line(&mut self) -> Result<()> {
        let Ok(file) = self.dir.open_file(layout::TRANSCRIPT) else { return Ok(()) };
        let mut copy = RowWriter::new(self.dir.create_file(layout::PARTIAL).to("write", layout::TRANSCRIPT)?);
        copy.copy_whole_rows(file).to("write", layout::TRANSCRIPT)?;
        self.dir.rename(layout::PARTIAL, &self.dir, layout::TRANSCRIPT).to("write", layout::TRANSCRIPT)?;
        self.settle(copy.entry(layout::TRANSCRIPT));
        Ok(())
    }
}
