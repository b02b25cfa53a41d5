//! OAuth: finds a server's issuer, gets tokens from it, and keeps them.
//!
//! rmcp does the discovery, the registration and the flow with its PKCE and its checks of `state` and `iss`.

mod assertion;
mod authorizer;
mod consent;
mod error;
mod grants;
mod issuer;
mod refusal;
mod requests;
mod store;

pub use authorizer::Authorizer;
pub use consent::Person;
pub use error::AuthError;
pub use refusal::Refusal;
pub use store::is_logged_in;
