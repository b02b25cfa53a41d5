//! Everything that is specific to an operating system. The other crates use only what this one exports, so a port
//! means writing one more module here.

#[cfg(not(unix))]
compile_error!("campaign runs on Unix-like systems only; on Windows, use WSL");

mod unix;

pub use unix::dir::{Dir, Kind, name_bytes, name_from_bytes};
pub use unix::files::{Stamp, copy_executable_bit, create_private_dir, open_regular};
pub use unix::process::{ProcessGroup, exit_signal, find_program, isolate, unread_bytes, url_opener, write_now};
pub use unix::signals::on_termination;
pub use unix::terminal::read_stdin_line;
