//! Finds out whether something else has written to the runner's own files.

use std::io;
use std::path::Path;

use campaign_os::{Dir, Kind};

use crate::error::{IoContext, Result};
use crate::hash::{Entry, Hasher, MAX_DEPTH, list_entries};
use crate::{RunRecord, RunWriter, layout, parallel_map};

impl RunWriter {
    /// Moves aside every file of the runner's that something else changed or planted, and lists them in `record`.
    pub fn find_tampering(&mut self, record: &mut RunRecord) -> Result<()> {
        for (name, _) in self.dir.entries().to("list", &self.path)? {
            let _ = self.dir.unlock(&name);
            if self.is_reserved(&name.to_string_lossy()) && name != layout::TAMPERED {
                self.set_aside_planted(Path::new(&name))?;
            }
        }
        // The transcript is last by name and the largest. Begun last, it would leave the other cores idle.
        let entries: Vec<&Entry> = self.settled.values().rev().collect();
        let is_quick = entries.len() < 64 && entries.iter().map(|entry| entry.bytes).sum::<u64>() < 1 << 20;
        let changed = parallel_map(&entries, is_quick.then_some(1), |hasher: &mut Hasher, entry| {
            hasher.has_changed(&self.dir, entry).then(|| entry.path.clone())
        });
        for path in changed.into_iter().rev().flatten() {
            self.set_aside(&path)?;
        }
        record.tampered.clone_from(&self.tampered);
        record.tampered.sort_unstable();
        record.tampered.dedup();
        Ok(())
    }

    /// Takes in a sealed round as it is, or moves it aside if that is no longer as its manifest says.
    #[doc(hidden)]
    pub fn settle_round(&mut self, folder: &str, manifest_sha256: &str) -> Result<()> {
        let Some(entries) = self.dir.open_dir(folder).ok().and_then(|round| entries_if_whole(&round, manifest_sha256))
        else {
            return self.set_aside(folder);
        };
        for mut entry in entries {
            entry.path = format!("{folder}/{}", entry.path);
            self.settle(entry);
        }
        Ok(())
    }

    fn set_aside_planted(&mut self, path: &Path) -> Result<()> {
        let text = path.to_string_lossy().into_owned();
        let below = format!("{text}/");
        let holds_ours = self.settled.range(below.clone()..).next().is_some_and(|(ours, _)| ours.starts_with(&below));
        // A round has empty folders, such as its workspace.
        let is_in_own_folder = self.is_in_own_folder(&text) && below.matches('/').count() <= 2 * MAX_DEPTH;
        if let (true, Ok(dir)) = (holds_ours || is_in_own_folder || text == layout::RECEIPTS, self.dir.open_dir(path)) {
            for (name, _) in dir.entries().to("list", path)? {
                if !self.has(&format!("{below}{}", name.to_string_lossy())) {
                    self.set_aside_planted(&path.join(name))?;
                }
            }
        } else if !self.has(&text) {
            self.tampered.push(text);
            self.move_aside(path)?;
        }
        Ok(())
    }
}

/// Every file of a sealed run, with its manifest last. `None` if anything is not as it was sealed.
fn entries_if_whole(run: &Dir, manifest_sha256: &str) -> Option<Vec<Entry>> {
    let mut hasher = Hasher::default();
    let manifest =
        hasher.hash(run, layout::MANIFEST, Kind::File).ok().filter(|entry| entry.sha256() == manifest_sha256)?;
    let listed = io::read_to_string(run.open_file(layout::MANIFEST).ok()?).ok()?;
    let listed = campaign_json::parse(&listed, campaign_json::Limits::STORED).ok()?;
    let mut present = list_entries(run, "").ok()?;
    present.retain(|(path, _)| path != layout::MANIFEST);
    present.sort_by(|(a, _), (b, _)| a.cmp(b));
    let mut entries: Vec<Entry> =
        present.iter().map(|(path, kind)| hasher.hash(run, path, *kind).ok()).collect::<Option<_>>()?;
    let is_whole = serde_json::to_value(&entries).ok()? == listed["files"];
    entries.push(manifest);
    is_whole.then_some(entries)
}
