//! The HTTP transports: Streamable HTTP in both eras, and the HTTP+SSE of 2024-11-05.
//!
//! Nothing here sends a call twice, or decides how one has ended. It reports bodies, heads and failures.

mod endpoint;
mod heads;
mod link;
mod model;
mod posting;
mod program;
mod service;
mod streams;
mod tls;
mod transport;

pub use endpoint::{Endpoint, EndpointError};
pub use service::{Readiness, ServiceNews, Wish, start_service};
pub use transport::HttpServer;
