//! `sleep`.

use std::time::Duration;

use campaign_evidence::whole_microseconds;

use super::node::{Input, Next, Node, Report};
use crate::context::Context;
use crate::receipt::Cutoff;

pub struct Pause(pub Duration);

impl<'p> Node<'p> for Pause {
    fn resume(&mut self, input: Input, stopped_by: Option<Cutoff>, run: &mut Context<'p>) -> Next<'p> {
        match (input, stopped_by) {
            (Input::TimeIsUp, _) | (_, Some(_)) => Next::Done(Report::Nothing),
            (Input::Begin, None) => Next::WaitUntil(run.now + whole_microseconds(self.0)),
            _ => Next::Wait,
        }
    }
}
