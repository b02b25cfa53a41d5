//! The exit codes. They never change.

use campaign_evidence::Status;

/// Ordered from best to worst, which is how several results combine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Success,
    Blocked,
    Usage,
    /// Failed, damaged, findings or differences.
    Failure,
    Unable,
    /// `serve` ends as the server of its run did.
    AsRecorded(u8),
    Signal(i32),
}

/// Marks an error as a fault of the surroundings, where the default is bad usage or input.
#[derive(Debug)]
pub struct Unable(pub String);

impl std::fmt::Display for Unable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unable {}

impl Unable {
    pub fn from(error: impl ToString) -> Unable {
        Unable(error.to_string())
    }
}

impl Exit {
    pub fn code(self) -> u8 {
        match self {
            Exit::Success => 0,
            Exit::Failure => 1,
            Exit::Usage => 2,
            Exit::Blocked => 3,
            Exit::Unable => 4,
            Exit::AsRecorded(status) => status,
            Exit::Signal(signal) => u8::try_from(128 + signal).unwrap_or(u8::MAX),
        }
    }

    pub fn unless(failed: bool) -> Exit {
        if failed { Exit::Failure } else { Exit::Success }
    }

    pub fn of_status(status: Status, strict: bool) -> Exit {
        if status == Status::Blocked && strict { Exit::Blocked } else { Exit::unless(status == Status::Failed) }
    }

    pub fn of_error(error: &anyhow::Error) -> Exit {
        match error.downcast_ref() {
            Some(campaign_runner::Error::Usage(_)) => Exit::Usage,
            Some(_) => Exit::Unable,
            None if error.is::<Unable>() => Exit::Unable,
            None => Exit::Usage,
        }
    }
}
