//! What must hold of any protocol and any session.

mod random;
mod random_flows;
mod random_sessions;
