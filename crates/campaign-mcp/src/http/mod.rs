//! The HTTP transports: Streamable HTTP in both eras, and the HTTP+SSE of 2024-11-05.
//!
//! Nothing here decides how a call has ended. It reports bodies, heads and failures. A request goes twice only if the
//! server has refused it for its token.

mod bridge;
mod endpoint;
mod heads;
mod link;
mod listener;
mod model;
mod oauth;
mod posting;
mod program;
mod proxy;
mod secrets;
mod service;
mod streams;
mod tls;
mod transport;

pub use bridge::{Bridge, BridgeHandle};
pub use endpoint::{Endpoint, EndpointError};
pub use listener::{Body, answer_all, whole_body};
pub use oauth::{AuthError, Authorizer, Person, is_logged_in};
pub use secrets::Secrets;
pub use service::{Readiness, ServiceNews, Wish, start_service};
pub use transport::HttpServer;
