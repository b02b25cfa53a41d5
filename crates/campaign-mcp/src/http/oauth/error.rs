//! Why there is no token. Each message ends in the way out.

const LOGIN: &str = "run `campaign login` with the protocol or the URL";

#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AuthError {
    #[error(
        "the server answered HTTP 401, and nobody has logged in to it; {LOGIN}, or give the server client credentials in `oauth` or a token in `headers`"
    )]
    NotLoggedIn,
    #[error("the stored login has expired or was revoked ({0}); {LOGIN}")]
    LoginEnded(String),
    #[error("the server answered HTTP 403 and wants the scope `{0}`; add it to `oauth.scopes`, and {LOGIN}")]
    LacksScope(String),
    #[error(
        "the server answered HTTP 401 to a token that was just issued for it{0}; see whether `url` is the address that it goes by"
    )]
    NewTokenRefused(String),
    #[error("the server asks for no login, and names no authorization server")]
    NotProtected,
    #[error("the server's authorization server cannot be found or used: {0}; try again, or give a token in `headers`")]
    Discovery(String),
    #[error(
        "the server names the issuer {named}, but the client belongs to {expected}; if that move is real, set `oauth.issuer` to the new one"
    )]
    OtherIssuer { named: String, expected: String },
    #[error("no client could be registered: {0}; register one by hand, and give it as `oauth.client_id`")]
    Registration(String),
    #[error("the authorization server cannot be used: {0}; try again once it is up")]
    Unreachable(String),
    #[error(
        "the authorization server refused the client: {0}; see `client_id`, its secret or key, and `scopes` in `oauth`"
    )]
    Refused(String),
    #[error("the login was denied: {0}; try again, and agree")]
    Denied(String),
    #[error("the login was given up, since {0}; try again")]
    Login(String),
    #[error("`oauth.private_key` cannot be used: {0}")]
    Key(String),
    #[error("the token file {0} is damaged; `campaign login` replaces it")]
    DamagedFile(String),
    #[error("the tokens cannot be kept: {0}; set XDG_STATE_HOME to a folder that you can write")]
    Store(String),
}
