//! `agent`: a model is asked, its calls are made, and it is asked again until it answers.

mod discovery;
mod log;
mod request;
mod start;
mod talk;
mod tools;

pub use start::Agent;
