//! `record`: stands between a client on this process's stdin and stdout and a server, and seals what they say.

mod closing;
mod pumps;
mod recorder;
mod relay;
mod upstream;

pub use closing::seal_orphan;
pub use relay::{Recorded, record};
pub use upstream::Hosted;
