//! What a run uses that not every verifier of its format knows. The manifest lists it.

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, strum::VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Feature {
    /// Cases with `steps`.
    Flows,
    Services,
    /// `models`, with version 1 of the request builder.
    Agents,
    /// Cases with `generate`.
    Generated,
    /// Cases with `task`.
    Tasks,
    /// A server with `oauth`.
    Oauth,
}

/// The features that `manifest` lists and that this version does not know.
pub fn unknown_features(manifest: &Value) -> Vec<&str> {
    let listed = manifest["features"].as_array().into_iter().flatten().filter_map(Value::as_str);
    listed.filter(|name| !<Feature as strum::VariantNames>::VARIANTS.contains(name)).collect()
}
