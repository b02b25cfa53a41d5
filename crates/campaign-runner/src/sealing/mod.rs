//! Closes a run, whether it reached its end or was killed.

pub mod names;
pub mod recover;
pub mod sealer;
pub mod sweep_watch;
