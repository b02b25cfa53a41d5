//! The kinds of node. Each is a small state machine, and none knows what kind its parent or its children are.

mod agent;
mod attempts;
mod build;
mod call;
mod case;
mod draw;
mod escalate;
mod failures;
mod for_each;
mod node;
mod pause;
mod poll;
mod repeat;
mod restart;
mod sequence;
mod settle;
mod shrink;

pub use build::build;
pub use node::{Answer, Child, Input, Next, Node, Priority, Report, Role, Task};
pub use settle::leave_unsent;
