//! Enough for the commands that read a run.

pub mod dir;
pub mod files;
pub mod process;

pub mod signals {
    /// Ctrl-C ends the process at once.
    pub fn on_termination(_handler: impl Fn(i32) + Send + 'static) -> std::io::Result<()> {
        Ok(())
    }
}

pub mod terminal {
    /// No command that runs here asks anything.
    pub fn read_stdin_line(_give_up: impl Fn() -> bool) -> Option<String> {
        None
    }
}
