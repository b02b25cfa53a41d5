//! No server is started here, and the program says so before any of this is reached.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use super::dir::Dir;

pub type Pipe = std::os::windows::io::OwnedHandle;

pub fn isolate(_command: &mut Command) {}

pub struct ProcessGroup;

impl ProcessGroup {
    pub fn led_by(_pid: Option<u32>) -> ProcessGroup {
        ProcessGroup
    }

    pub fn holding(_pid: Option<u32>, _locked: Option<&Dir>) -> ProcessGroup {
        ProcessGroup
    }

    pub fn terminate(&self) {}

    pub fn kill(&self) {}

    pub fn is_empty(&self) -> bool {
        true
    }
}

pub fn exit_signal(_status: ExitStatus) -> Option<i32> {
    None
}

pub fn find_program(_command: &str, _base: &Path, _search_path: Option<&OsStr>) -> Option<PathBuf> {
    None
}

pub fn write_now<P>(_pipe: P, _bytes: &[u8]) -> io::Result<usize> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn unread_bytes<P>(_pipe: P) -> Option<u64> {
    None
}

pub fn url_opener() -> Option<&'static str> {
    None
}
