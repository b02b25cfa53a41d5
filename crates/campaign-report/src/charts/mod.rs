//! The charts of the HTML report. They are drawn here, as SVG, so the page needs no script for them.

mod arms;
mod canvas;
mod latency;

pub use arms::arm_charts;
pub use canvas::{Chart, WIDTH};
pub use latency::latency_charts;
