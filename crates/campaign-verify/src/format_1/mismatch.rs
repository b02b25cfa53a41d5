/// How a receipt fails a check. It completes "RECEIPT: …".
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Mismatch(pub String);

pub type Checked = Result<(), Mismatch>;

pub fn require(holds: bool, why: &str) -> Checked {
    if holds { Ok(()) } else { Err(Mismatch(why.to_owned())) }
}
