//! `server.oauth`.

use campaign_json::did_you_mean;
use serde_json::Value;

use crate::keys;
use crate::settings::{self, Checked};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Grant {
    /// A person agrees in a browser.
    #[default]
    AuthorizationCode,
    /// The client acts for itself.
    ClientCredentials,
}

/// It holds real values.
#[derive(Clone, Default)]
pub struct OAuth {
    pub grant: Grant,
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    /// A key in PEM, or the path of one.
    pub private_key: Option<String>,
    pub client_metadata_url: Option<String>,
    pub issuer: Option<String>,
    pub scopes: Option<Vec<String>>,
    pub browser: Option<Vec<String>>,
    pub redirect_port: Option<u16>,
}

/// `None` for `false`. A member that is null counts as absent, so that a template can leave one out.
pub fn read(value: &Value) -> Checked<Option<OAuth>> {
    let members = match value {
        Value::Bool(is_on) => return Ok(is_on.then(OAuth::default)),
        Value::Object(members) => members,
        _ => return Err("must be true, false or an object".into()),
    };
    let known = keys::OAUTH.keys.iter().map(|(name, ..)| *name);
    if let Some(unknown) = members.keys().find(|key| !known.clone().any(|name| name == *key)) {
        return Err(format!("has the unknown key `{unknown}`; {}", did_you_mean(unknown, known)));
    }
    let private_key = member(value, "private_key", settings::name)?;
    let usual_grant = if private_key.is_some() { Grant::ClientCredentials } else { Grant::AuthorizationCode };
    let oauth = OAuth {
        grant: member(value, "grant", grant)?.unwrap_or(usual_grant),
        client_id: member(value, "client_id", settings::name)?,
        // A secret that is read from a file often ends in a line break.
        client_secret: member(value, "client_secret", settings::name)?.map(|secret| secret.trim().to_owned()),
        private_key,
        client_metadata_url: member(value, "client_metadata_url", settings::url)?,
        issuer: member(value, "issuer", settings::url)?,
        scopes: member(value, "scopes", scopes)?,
        browser: member(value, "browser", settings::argv)?,
        redirect_port: member(value, "redirect_port", port)?,
    };
    oauth.mistake().map_or(Ok(()), |why| Err(why.to_owned()))?;
    Ok(Some(oauth))
}

impl OAuth {
    fn mistake(&self) -> Option<&'static str> {
        let has_proof = self.client_secret.is_some() || self.private_key.is_some();
        Some(match self.grant {
            _ if self.client_secret.is_some() && self.private_key.is_some() => {
                "has both `client_secret` and `private_key`; keep one"
            }
            _ if has_proof && self.client_id.is_none() => "lacks the `client_id` that its secret or key belongs to",
            Grant::ClientCredentials if !has_proof => "needs `client_secret` or `private_key` for client_credentials",
            Grant::ClientCredentials if self.browser.is_some() => {
                "has a `browser`, which client_credentials never opens"
            }
            Grant::AuthorizationCode if self.private_key.is_some() => {
                "can use `private_key` only for client_credentials"
            }
            _ => return None,
        })
    }
}

fn member<T>(oauth: &Value, key: &str, read: fn(&Value) -> Checked<T>) -> Checked<Option<T>> {
    let given = Some(&oauth[key]).filter(|value| !value.is_null());
    given.map(read).transpose().map_err(|why| format!("has a `{key}` that {why}"))
}

fn grant(value: &Value) -> Checked<Grant> {
    let index = settings::choice(value, &["authorization_code", "client_credentials"])?;
    Ok([Grant::AuthorizationCode, Grant::ClientCredentials][index])
}

fn scopes(value: &Value) -> Checked<Vec<String>> {
    let words = if value.is_string() { vec![settings::text(value)?] } else { settings::names(value)? };
    Ok(words.iter().flat_map(|words| words.split_whitespace()).map(str::to_owned).collect())
}

fn port(value: &Value) -> Checked<u16> {
    u16::try_from(settings::positive(value)?).map_err(|_| "is past 65535".into())
}
