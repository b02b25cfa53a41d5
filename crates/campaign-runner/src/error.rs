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
