//! Who hears what passes through a [`crate::Connection`].

/// How much a line matters, which decides whether a flood of its kind may be dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Traffic {
    /// Our requests, their replies, and scripted answers.
    Essential,
    /// Requests from the server that nobody scripted, and our answers.
    Unscripted,
    /// Notifications and noise.
    Chatter,
}

/// Hears everything that passes between the runner and a server. `process` is the number given to [`crate::Connection::spawn`].
pub trait Recorder: Send + Sync {
    fn sent(&self, process: u64, line: &[u8], traffic: Traffic);
    fn received(&self, process: u64, line: &[u8], traffic: Traffic);
    fn stderr(&self, bytes: &[u8]);
    fn warn(&self, warning: String);
}
