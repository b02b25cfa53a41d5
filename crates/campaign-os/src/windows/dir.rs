//! A folder, by its path. No path leads through a link or a junction. No server runs here that could swap one in later.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, FileType};
use std::io;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use super::files::open_regular;
use crate::kind::Kind;

fn kind_of(kind: FileType) -> Kind {
    match kind {
        _ if kind.is_symlink() => Kind::Link,
        _ if kind.is_dir() => Kind::Dir,
        _ if kind.is_file() => Kind::File,
        _ => Kind::Special,
    }
}

pub fn name_bytes(name: &OsStr) -> &[u8] {
    name.as_encoded_bytes()
}

pub fn name_from_bytes(bytes: Vec<u8>) -> OsString {
    String::from_utf8_lossy(&bytes).into_owned().into()
}

fn refuse(why: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, why)
}

/// Every method takes a path below this folder; `..` and absolute paths are errors.
#[derive(Debug)]
pub struct Dir(PathBuf);

impl Dir {
    /// The canonical form takes every name below it literally, so that `NUL` is no device.
    pub fn open(path: &Path) -> io::Result<Dir> {
        Some(Dir(path.canonicalize()?)).filter(|dir| dir.0.is_dir()).ok_or(io::ErrorKind::NotADirectory.into())
    }

    pub fn duplicate(&self) -> io::Result<Dir> {
        Ok(Dir(self.0.clone()))
    }

    /// The whole path, once each folder on the way is known to be one.
    fn resolve(&self, path: &Path, create: bool) -> io::Result<PathBuf> {
        let mut whole = self.0.clone();
        for component in path.components().filter(|component| *component != Component::CurDir) {
            let Component::Normal(name) = component else { return Err(refuse("the path leaves the folder")) };
            // That would name a hidden stream of another file.
            if name_bytes(name).contains(&b':') {
                return Err(refuse("Windows has no names with a colon; use WSL"));
            }
            whole = folder_at(whole, create)?.0.join(name);
        }
        Some(whole).filter(|whole| *whole != self.0).ok_or_else(|| refuse("the path leaves the folder"))
    }

    pub fn open_dir(&self, path: impl AsRef<Path>) -> io::Result<Dir> {
        folder_at(self.resolve(path.as_ref(), false)?, false)
    }

    pub fn create_dir(&self, path: impl AsRef<Path>) -> io::Result<Dir> {
        folder_at(self.resolve(path.as_ref(), true)?, true)
    }

    pub fn open_file(&self, path: impl AsRef<Path>) -> io::Result<File> {
        open_regular(&self.resolve(path.as_ref(), false)?)
    }

    /// Creates a file and its parents. Fails if the name is taken.
    pub fn create_file(&self, path: impl AsRef<Path>) -> io::Result<File> {
        File::create_new(self.resolve(path.as_ref(), true)?)
    }

    pub fn create_unnamed(&self) -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn give_name(&self, _unnamed: &File, _path: impl AsRef<Path>) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// It needs Developer Mode, or an administrator.
    pub fn create_link(&self, path: impl AsRef<Path>, target: &OsStr) -> io::Result<()> {
        std::os::windows::fs::symlink_file(target, self.resolve(path.as_ref(), true)?)
    }

    /// The text of a link.
    pub fn read_link(&self, path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
        Ok(fs::read_link(self.resolve(path.as_ref(), false)?)?.into_os_string().into_encoded_bytes())
    }

    /// What is at `path`, or `None` if nothing can be reached there.
    pub fn kind(&self, path: impl AsRef<Path>) -> Option<Kind> {
        self.resolve(path.as_ref(), false).and_then(fs::symlink_metadata).ok().map(|found| kind_of(found.file_type()))
    }

    /// The length of what is at `path`.
    pub fn size(&self, path: impl AsRef<Path>) -> io::Result<u64> {
        Ok(fs::symlink_metadata(self.resolve(path.as_ref(), false)?)?.len())
    }

    /// Removes anything but a folder.
    pub fn remove(&self, path: impl AsRef<Path>) -> io::Result<()> {
        fs::remove_file(self.resolve(path.as_ref(), false)?)
    }

    /// Moves `from` to `to` below `target`, replacing a file there and creating the parents.
    pub fn rename(&self, from: impl AsRef<Path>, target: &Dir, to: impl AsRef<Path>) -> io::Result<()> {
        fs::rename(self.resolve(from.as_ref(), false)?, target.resolve(to.as_ref(), true)?)
    }

    /// No mode shuts an owner out here.
    pub fn unlock(&self, _name: &OsStr) -> io::Result<()> {
        Ok(())
    }

    /// The folder's entries, sorted by name.
    pub fn entries(&self) -> io::Result<Vec<(OsString, Kind)>> {
        let entry = |entry: io::Result<fs::DirEntry>| {
            entry.and_then(|entry| Ok((entry.file_name(), kind_of(entry.file_type()?))))
        };
        let mut found = fs::read_dir(&self.0)?.map(entry).collect::<io::Result<Vec<_>>>()?;
        found.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(found)
    }

    /// Only a run holds the lock, and none is made here.
    pub fn try_lock(&self) -> bool {
        true
    }

    pub fn lock_within(&self, _patience: Duration) -> bool {
        true
    }

    /// A folder cannot be flushed here.
    pub fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    pub fn sync_file_system(&self) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

fn folder_at(path: PathBuf, create: bool) -> io::Result<Dir> {
    match fs::symlink_metadata(&path) {
        Ok(found) if kind_of(found.file_type()) == Kind::Dir => {}
        Ok(_) => return Err(io::ErrorKind::NotADirectory.into()),
        Err(error) if create && error.kind() == io::ErrorKind::NotFound => fs::create_dir(&path)?,
        Err(error) => return Err(error),
    }
    Ok(Dir(path))
}
