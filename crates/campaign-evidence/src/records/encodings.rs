//! How events store values that serde would not store as we need them.

use std::time::Duration;

use campaign_json::Limits;
use campaign_redact::{Pass, Redact};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// Outside data in an event. It is stored as the text of its JSON, as a line of the transcript is, since serde would
/// not read every value back as it was.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Json(pub Value);

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Json, D::Error> {
        let text = String::deserialize(deserializer)?;
        campaign_json::parse(&text, Limits::STORED).map(Json).map_err(serde::de::Error::custom)
    }
}

/// A duration, stored as seconds.
pub mod in_seconds {
    use super::{Deserialize, Deserializer, Duration, Serializer};

    pub fn serialize<S: Serializer>(time: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(time.as_secs_f64())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
        let time = crate::clock::duration(f64::deserialize(deserializer)?);
        time.ok_or_else(|| serde::de::Error::custom("it is not a duration"))
    }
}

impl Redact for Json {
    fn redact(&mut self, pass: Pass<'_>) {
        self.0.redact(pass);
    }
}
