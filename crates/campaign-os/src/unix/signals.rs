use std::io;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

/// Calls `handler`, on a thread of its own, with the number of each signal that asks the process to stop.
pub fn on_termination(handler: impl Fn(i32) + Send + 'static) -> io::Result<()> {
    // Catching SIGXFSZ turns a file size limit into a write error that can be reported.
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP, SIGXFSZ])?;
    let listen = move || signals.forever().filter(|&signal| signal != SIGXFSZ).for_each(handler);
    std::thread::Builder::new().stack_size(256 << 10).spawn(listen).map(drop)
}
