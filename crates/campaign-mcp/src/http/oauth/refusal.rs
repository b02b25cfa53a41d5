//! What a 401 or a 403 asks for.

use reqwest::header::WWW_AUTHENTICATE;
use reqwest::{Response, StatusCode};
use rmcp::transport::auth::WWWAuthenticateParams;

/// Why the server wants another token.
#[derive(Default)]
pub struct Refusal {
    pub challenge: Option<String>,
    pub description: Option<String>,
    pub has_metadata: bool,
    /// Empty unless the token is good, and its scope too narrow.
    pub missing_scopes: Vec<String>,
    /// The server has refused nothing, but someone has asked for a login.
    pub is_unprompted: bool,
}

impl Refusal {
    pub fn of(response: &Response) -> Option<Refusal> {
        let status = Some(response.status())
            .filter(|status| [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(status))?;
        let challenges = response.headers().get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
        let challenge = Vec::from_iter(challenges).join(", ");
        let params = WWWAuthenticateParams::parse(&challenge, response.url());
        let lacks_scope = status == StatusCode::FORBIDDEN && params.error.as_deref() == Some("insufficient_scope");
        let missing = params.scope.iter().filter(|_| lacks_scope).flat_map(|scope| scope.split_whitespace());
        let refusal = Refusal {
            missing_scopes: missing.map(str::to_owned).collect(),
            has_metadata: challenge.contains("resource_metadata"),
            description: params.error_description.or(params.error),
            challenge: Some(challenge).filter(|challenge| !challenge.is_empty()),
            is_unprompted: false,
        };
        (status == StatusCode::UNAUTHORIZED || !refusal.missing_scopes.is_empty()).then_some(refusal)
    }
}
