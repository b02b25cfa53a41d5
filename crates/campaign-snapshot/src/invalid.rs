//! Why a file is no snapshot, and the checks that both kinds of file share.

use campaign_json::did_you_mean;
use serde_json::{Map, Value};

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub(crate) String);

pub fn check_version(version: &Value, newest: u64) -> Result<u64, Invalid> {
    match version.as_u64() {
        Some(found) if found > newest => {
            Err(Invalid(format!("format_version {found} is newer than this campaign reads; upgrade campaign")))
        }
        Some(found @ 1..) => Ok(found),
        _ => Err(Invalid(format!("format_version must be a whole number from 1 to {newest}"))),
    }
}

/// `json` as an object with no keys but `known`.
pub fn record<'j>(json: &'j Value, what: &str, known: &[&str]) -> Result<&'j Map<String, Value>, Invalid> {
    let members = json.as_object().ok_or_else(|| Invalid(format!("{what} must be an object")))?;
    match members.keys().find(|key| !known.contains(&key.as_str())) {
        Some(key) => {
            Err(Invalid(format!("{what} has the unknown key `{key}`; {}", did_you_mean(key, known.iter().copied()))))
        }
        None => Ok(members),
    }
}
