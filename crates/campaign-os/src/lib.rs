//! Everything that is specific to an operating system. The other crates use only what this one exports.
//!
//! Linux and macOS share one module. That for Windows can read and write files, and starts no server.

mod kind;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

pub use kind::Kind;
pub use system::dir::{Dir, name_bytes, name_from_bytes};
pub use system::files::{Stamp, copy_executable_bit, create_private_dir, open_regular};
pub use system::process::{
    Pipe, ProcessGroup, exit_signal, find_program, isolate, unread_bytes, url_opener, write_now,
};
pub use system::signals::on_termination;
pub use system::terminal::read_stdin_line;
#[cfg(unix)]
use unix as system;
#[cfg(windows)]
use windows as system;

/// False where there are no process groups, so that a server could outlive its run.
pub const CAN_START_SERVERS: bool = cfg!(unix);
