//! Files outside a run folder that must never be seen half written.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use campaign_os::Dir;
use tempfile::NamedTempFile;

use crate::error::{IoContext, Result};
use crate::layout;
use crate::parallel::in_background;

fn temporary_file(beside: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<NamedTempFile> {
    let create = |path: &Path| File::create_new(path);
    let mut file =
        tempfile::Builder::new().prefix(layout::PARTIAL).make_in(folder_of(beside), create).to("write", beside)?;
    write(file.as_file_mut())?;
    Ok(file)
}

/// Creates a file atomically, unless the name is taken. It does not wait for the disk.
pub(crate) fn create_if_absent(path: &Path, bytes: &[u8]) -> Result<()> {
    if path.symlink_metadata().is_ok() {
        return Ok(());
    }
    match temporary_file(path, |file| file.write_all(bytes).to("write", path))?.persist_noclobber(path) {
        Ok(file) => in_background(move || file.sync_all()),
        Err(refused) if refused.error.kind() == io::ErrorKind::AlreadyExists => {}
        Err(refused) => return Err(refused.error).to("create", path),
    }
    Ok(())
}

/// Replaces a file atomically and durably, and creates its folder if need be. If that fails, the old one is left.
pub fn replace_file(path: &Path, bytes: &[u8]) -> Result<()> {
    replace_file_with(path, |file| file.write_all(bytes).to("write", path))
}

/// As [`replace_file`], with what `write` writes.
pub(crate) fn replace_file_with(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    std::fs::create_dir_all(folder_of(path)).to("create", folder_of(path))?;
    let file = temporary_file(path, write)?;
    file.as_file().sync_all().to("write", path)?;
    file.persist(path).map_err(|refused| refused.error).to("replace", path)?;
    Dir::open(folder_of(path)).and_then(|folder| folder.sync()).to("sync", path)
}

/// The folder that holds `file`, which is `.` for a bare name.
pub fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
