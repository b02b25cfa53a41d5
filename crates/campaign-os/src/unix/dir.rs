//! A folder held open by descriptor. A server can swap any name for a link at any time, so paths are resolved one
//! component at a time and never through a link.

use std::ffi::{OsStr, OsString};
use std::fs::{File, TryLockError};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path};
use std::time::{Duration, Instant};

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::files::{READ_FLAGS, regular};
use crate::kind::Kind;

const DIR_FLAGS: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

impl From<FileType> for Kind {
    fn from(kind: FileType) -> Self {
        match kind {
            FileType::RegularFile => Kind::File,
            FileType::Directory => Kind::Dir,
            FileType::Symlink => Kind::Link,
            _ => Kind::Special,
        }
    }
}

pub fn name_bytes(name: &OsStr) -> &[u8] {
    name.as_bytes()
}

pub fn name_from_bytes(bytes: Vec<u8>) -> OsString {
    OsString::from_vec(bytes)
}

/// Every method takes a path below this folder; `..` and absolute paths are errors.
#[derive(Debug)]
pub struct Dir(File);

impl Dir {
    pub fn open(path: &Path) -> io::Result<Dir> {
        Ok(Dir(fs::open(path, DIR_FLAGS, Mode::empty())?.into()))
    }

    /// Another handle on the same folder, which shares its lock.
    pub fn duplicate(&self) -> io::Result<Dir> {
        self.0.try_clone().map(Dir)
    }

    pub(crate) fn into_file(self) -> File {
        self.0
    }

    fn child(&self, name: &OsStr, create: bool) -> io::Result<Dir> {
        let open = || fs::openat(&self.0, name, DIR_FLAGS | OFlags::NOFOLLOW, Mode::empty());
        match open() {
            Err(Errno::NOENT) if create => {
                fs::mkdirat(&self.0, name, Mode::from_raw_mode(0o777))?;
                Ok(Dir(open()?.into()))
            }
            other => Ok(Dir(other?.into())),
        }
    }

    /// Runs `action` with the folder that holds `path` and the last component of `path`.
    fn at<T>(&self, path: &Path, create: bool, action: impl FnOnce(&Dir, &OsStr) -> io::Result<T>) -> io::Result<T> {
        let outside = || io::Error::new(io::ErrorKind::InvalidInput, "the path leaves the folder");
        let mut parent: Option<Dir> = None;
        let mut last: Option<&OsStr> = None;
        for component in path.components() {
            let name = match component {
                Component::Normal(name) => name,
                Component::CurDir => continue,
                _ => return Err(outside()),
            };
            if let Some(folder) = last.replace(name) {
                parent = Some(parent.as_ref().unwrap_or(self).child(folder, create)?);
            }
        }
        action(parent.as_ref().unwrap_or(self), last.ok_or_else(outside)?)
    }

    pub fn open_dir(&self, path: impl AsRef<Path>) -> io::Result<Dir> {
        self.at(path.as_ref(), false, |dir, name| dir.child(name, false))
    }

    pub fn create_dir(&self, path: impl AsRef<Path>) -> io::Result<Dir> {
        self.at(path.as_ref(), true, |dir, name| dir.child(name, true))
    }

    pub fn open_file(&self, path: impl AsRef<Path>) -> io::Result<File> {
        self.at(path.as_ref(), false, |dir, name| regular(fs::openat(&dir.0, name, READ_FLAGS, Mode::empty())))
    }

    /// Creates a file and its parents. Fails if the name is taken. Writes append, so that they never hide what something
    /// else has added.
    pub fn create_file(&self, path: impl AsRef<Path>) -> io::Result<File> {
        let flags = OFlags::WRONLY | OFlags::APPEND | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        self.at(
            path.as_ref(),
            true,
            |dir, name| Ok(fs::openat(&dir.0, name, flags, Mode::from_raw_mode(0o666))?.into()),
        )
    }

    /// Creates a file that has no name until [`Dir::give_name`], where the system has such files.
    pub fn create_unnamed(&self) -> io::Result<File> {
        #[cfg(target_os = "linux")]
        return Ok(fs::openat(
            &self.0,
            ".",
            OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC,
            Mode::from_raw_mode(0o666),
        )?
        .into());
        #[cfg(not(target_os = "linux"))]
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Fails if the name is taken.
    pub fn give_name(&self, unnamed: &File, path: impl AsRef<Path>) -> io::Result<()> {
        self.at(path.as_ref(), true, |dir, name| {
            #[cfg(target_os = "linux")]
            if fs::linkat(unnamed, "", &dir.0, name, AtFlags::EMPTY_PATH).is_ok() {
                return Ok(());
            }
            // Before Linux 6.10 the direct way is for root only.
            let by_number = format!("/proc/self/fd/{}", unnamed.as_raw_fd());
            Ok(fs::linkat(fs::CWD, by_number, &dir.0, name, AtFlags::SYMLINK_FOLLOW)?)
        })
    }

    pub fn create_link(&self, path: impl AsRef<Path>, target: &OsStr) -> io::Result<()> {
        self.at(path.as_ref(), true, |dir, name| Ok(fs::symlinkat(target, &dir.0, name)?))
    }

    /// The text of a link.
    pub fn read_link(&self, path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
        self.at(path.as_ref(), false, |dir, name| Ok(fs::readlinkat(&dir.0, name, Vec::new())?.into_bytes()))
    }

    /// What is at `path`, or `None` if nothing can be reached there.
    pub fn kind(&self, path: impl AsRef<Path>) -> Option<Kind> {
        let stat = self.at(path.as_ref(), false, |dir, name| Ok(fs::statat(&dir.0, name, AtFlags::SYMLINK_NOFOLLOW)?));
        stat.ok().map(|stat| FileType::from_raw_mode(stat.st_mode).into())
    }

    /// The length of what is at `path`.
    pub fn size(&self, path: impl AsRef<Path>) -> io::Result<u64> {
        let stat =
            self.at(path.as_ref(), false, |dir, name| Ok(fs::statat(&dir.0, name, AtFlags::SYMLINK_NOFOLLOW)?))?;
        Ok(stat.st_size.unsigned_abs())
    }

    /// Removes anything but a folder.
    pub fn remove(&self, path: impl AsRef<Path>) -> io::Result<()> {
        self.at(path.as_ref(), false, |dir, name| Ok(fs::unlinkat(&dir.0, name, AtFlags::empty())?))
    }

    /// Moves `from` to `to` below `target`, replacing a file there and creating the parents.
    pub fn rename(&self, from: impl AsRef<Path>, target: &Dir, to: impl AsRef<Path>) -> io::Result<()> {
        self.at(from.as_ref(), false, |old_dir, old| {
            target.at(to.as_ref(), true, |new_dir, new| Ok(fs::renameat(&old_dir.0, old, &new_dir.0, new)?))
        })
    }

    /// Gives the owner access to a file or folder whose permissions shut them out.
    pub fn unlock(&self, name: &OsStr) -> io::Result<()> {
        let stat = fs::statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW)?;
        let needed = match FileType::from_raw_mode(stat.st_mode).into() {
            Kind::Dir => Mode::RWXU,
            Kind::File => Mode::RUSR,
            Kind::Link | Kind::Special => return Ok(()),
        };
        let mode = Mode::from_raw_mode(stat.st_mode);
        if !mode.contains(needed) {
            fs::chmodat(&self.0, name, mode | needed, AtFlags::empty())?;
        }
        Ok(())
    }

    /// The folder's entries, sorted by name.
    pub fn entries(&self) -> io::Result<Vec<(OsString, Kind)>> {
        let mut found = Vec::new();
        for entry in fs::Dir::read_from(&self.0)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            let kind = match entry.file_type() {
                _ if name == "." || name == ".." => None,
                FileType::Unknown => self.kind(name),
                known => Some(known.into()),
            };
            found.extend(kind.map(|kind| (name.to_owned(), kind)));
        }
        found.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(found)
    }

    /// Takes a lock that lasts as long as this handle or the process. False if another handle has it.
    pub fn try_lock(&self) -> bool {
        // A file system without locks must not stop a run.
        !matches!(self.0.try_lock(), Err(TryLockError::WouldBlock))
    }

    /// As [`Dir::try_lock`], but waits for the other handle for as long as `patience`.
    pub fn lock_within(&self, patience: Duration) -> bool {
        let began = Instant::now();
        while !self.try_lock() {
            if began.elapsed() > patience {
                return false;
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        true
    }

    /// Makes the folder's own entries durable.
    pub fn sync(&self) -> io::Result<()> {
        match fs::fsync(&self.0) {
            Ok(()) | Err(Errno::INVAL) => {}
            Err(error) => return Err(error.into()),
        }
        // There `fsync` leaves the data in the drive's cache. Not every file system can flush that.
        #[cfg(target_vendor = "apple")]
        let _ = fs::fcntl_fullfsync(&self.0);
        Ok(())
    }

    /// Makes everything below this folder durable. On Linux that takes the whole file system with it.
    pub fn sync_file_system(&self) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        return Ok(fs::syncfs(&self.0)?);
        #[cfg(not(target_os = "linux"))]
        self.sync_each_file().and_then(|()| self.sync())
    }

    /// Elsewhere `sync` may return before anything is written. What is gone by its turn needs no syncing.
    #[cfg(not(target_os = "linux"))]
    fn sync_each_file(&self) -> io::Result<()> {
        for (name, kind) in self.entries()? {
            match kind {
                Kind::File => self.open_file(&name).iter().try_for_each(fs::fsync)?,
                Kind::Dir => self.open_dir(&name).iter().try_for_each(Dir::sync_each_file)?,
                Kind::Link | Kind::Special => {}
            }
        }
        Ok(fs::fsync(&self.0)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_reached_through_a_link_or_dot_dot() {
        let inside = tempfile::tempdir().unwrap();
        let outside = tempfile::tempdir().unwrap();
        std::fs::write(outside.path().join("secret"), "x").unwrap();
        let dir = Dir::open(inside.path()).unwrap();
        dir.create_link("out", outside.path().as_os_str()).unwrap();
        dir.create_link("file", outside.path().join("secret").as_os_str()).unwrap();

        assert!(dir.open_file("out/secret").is_err());
        assert!(dir.open_file("file").is_err());
        assert!(dir.open_file(outside.path().join("secret")).is_err());
        assert!(dir.create_file("out/new").is_err());
        assert!(dir.create_file("../new").is_err());
        assert!(dir.create_file("deep/er/new").is_ok());
        assert_eq!(dir.kind("out"), Some(Kind::Link));
    }
}
