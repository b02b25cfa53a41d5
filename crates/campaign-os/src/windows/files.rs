//! Single files.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::windows::fs::MetadataExt;
use std::path::Path;

/// Opens a regular file. A link in the last place, or a device, is an error.
pub fn open_regular(path: &Path) -> io::Result<File> {
    match fs::symlink_metadata(path)?.file_type() {
        kind if kind.is_symlink() => Err(io::Error::other("it is a link, and links are not followed")),
        kind if kind.is_file() => File::open(path),
        _ => Err(io::Error::other("it is not a regular file")),
    }
}

/// There is no such bit.
pub fn copy_executable_bit(_source: &File, _copy: &File) -> io::Result<()> {
    Ok(())
}

/// It has the permissions of its parent, which for the user's own folders shut others out.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)
}

/// Differs once anything has written to a file, or has put another in its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp([u64; 3]);

impl Stamp {
    pub fn of(metadata: &Metadata) -> Stamp {
        Stamp([metadata.creation_time(), metadata.last_write_time(), metadata.file_size()])
    }
}
