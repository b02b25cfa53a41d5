//! Single files, and their permissions.

use std::fs::{DirBuilder, File, Metadata, Permissions};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::Path;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

/// Non-blocking, because opening a FIFO otherwise waits for a writer.
pub const READ_FLAGS: OFlags = OFlags::NOFOLLOW.union(OFlags::NONBLOCK).union(OFlags::CLOEXEC).union(OFlags::NOCTTY);

/// Opens a regular file. A link in the last place, a FIFO or a device is an error.
pub fn open_regular(path: &Path) -> io::Result<File> {
    regular(rustix::fs::open(path, READ_FLAGS, Mode::empty()))
}

pub fn regular(opened: rustix::io::Result<OwnedFd>) -> io::Result<File> {
    let file = match opened {
        Err(Errno::LOOP) => return Err(io::Error::other("it is a link, and links are not followed")),
        other => File::from(other?),
    };
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a regular file")) }
}

/// Makes `copy` executable if `source` is. Its other permissions stay, so that a read-only fixture gives a writable copy.
pub fn copy_executable_bit(source: &File, copy: &File) -> io::Result<()> {
    let executable = source.metadata()?.permissions().mode() & 0o111;
    copy.set_permissions(Permissions::from_mode(copy.metadata()?.permissions().mode() | executable))
}

/// Creates a folder, and its missing parents, that only the user can enter.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Differs once anything has written to a file, or has put another in its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    inode: u64,
    bytes: u64,
    /// Unlike the time of modification, no program can set this one back.
    changed_at: (i64, i64),
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Stamp {
        Stamp { inode: metadata.ino(), bytes: metadata.len(), changed_at: (metadata.ctime(), metadata.ctime_nsec()) }
    }
}
