#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Nothing was started or written.
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    Unable(String),
    #[error(transparent)]
    Evidence(#[from] campaign_evidence::Error),
}

impl Error {
    pub(crate) fn leaving_unsealed(self, folder: &std::path::Path) -> Error {
        Error::Unable(format!("{self}; once that is mended, `campaign seal {}` closes the run", folder.display()))
    }
}
