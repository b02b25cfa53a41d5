//! A run with `arms` or `rounds`: a folder of ordinary runs, under one record and one manifest.

mod arms;
mod closing;
mod resume;
mod running;

pub use arms::ArmPlans;
pub use closing::seal_orphan;
pub use running::run;
