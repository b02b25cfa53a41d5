use std::io;
use std::path::Path;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {path}: {cause}")]
    Io { action: &'static str, path: String, cause: io::Error },
    #[error("{path}: {why}")]
    Invalid { path: String, why: String },
    #[error("{path} has format_version {found}, which is newer than this campaign reads; upgrade campaign")]
    Newer { path: String, found: String },
}

impl Error {
    pub fn invalid(path: impl AsRef<Path>, why: impl ToString) -> Error {
        Error::Invalid { path: path.as_ref().display().to_string(), why: why.to_string() }
    }
}

pub trait IoContext<T> {
    /// Completes the sentence "cannot ACTION PATH".
    fn to(self, action: &'static str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn to(self, action: &'static str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|cause| Error::Io { action, path: path.as_ref().display().to_string(), cause })
    }
}
