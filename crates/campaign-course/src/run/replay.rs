//! Feeds a stored record to a new course. This is how `verify` checks a run, and how `seal` recovers one.

use std::collections::{BTreeSet, HashMap};

use campaign_evidence::event_log::{Item, LineInfo, RecordReader};
use campaign_evidence::events::{Event, Opening, Seal};
use campaign_evidence::{Direction, Result};
use campaign_protocol::{CaseId, Protocol};
use campaign_redact::has_finding_marker;

use crate::contradiction::Contradiction;
use crate::order::Order;
use crate::run::course::{Course, UnredactedInputs};
use crate::run::derived::Derived;
use crate::session::{Incoming, LineMatch};
use crate::templates::render::Expectation;

pub struct Replayed<'p> {
    /// As it was after the last item.
    pub course: Course<'p>,
    pub opening: Opening,
    /// From the `Sealed` event, if the record ends with one.
    pub seal: Option<Seal>,
    /// Cases that read something which the evidence does not hold, so that their calls are taken on trust.
    pub cases_taken_on_trust: BTreeSet<CaseId>,
    /// Lines that were sent, and of which a part is redacted or unknown.
    pub lines_taken_on_trust: u64,
    /// Cases whose `exec`, `ask` or `requires` looked at the machine or its operator.
    pub observations: u64,
    pub lines_with_finding_markers: u64,
    /// By path, with the case that each belongs to. Rows have none.
    expectations: HashMap<String, (CaseId, Option<Expectation>)>,
}

/// Calls `take` with each derived file, in the order in which the runner wrote them.
pub fn replay<'p>(
    protocol: &'p Protocol,
    mut record: RecordReader,
    mut take: impl FnMut(Derived) -> Result<()>,
) -> Result<Replayed<'p>> {
    let Some(Item::Event(_, Event::Opened(opening))) = record.read()? else {
        return Err(record.invalid("the record does not begin with the opening of a run"));
    };
    let mut replayed = Replayed {
        course: Course::new(protocol, &opening, UnredactedInputs::default()).map_err(|why| record.invalid(why))?,
        opening: *opening,
        seal: None,
        cases_taken_on_trust: BTreeSet::new(),
        lines_taken_on_trust: 0,
        observations: 0,
        lines_with_finding_markers: 0,
        expectations: HashMap::new(),
    };
    loop {
        while let Some(order) = replayed.course.next_order() {
            replayed.note(&order);
            Derived::of(order, protocol).into_iter().try_for_each(&mut take)?;
        }
        let fed = match record.read()? {
            None => return Ok(replayed),
            Some(Item::Line(info, bytes)) => replayed.feed_line(info, &bytes),
            Some(Item::Event(time, event)) => {
                replayed.check_event(&event).and_then(|()| replayed.course.on_event(event.into(), time))
            }
        };
        fed.map_err(|why| record.invalid(why))?;
    }
}

impl Replayed<'_> {
    fn note(&mut self, order: &Order<'_>) {
        match order {
            Order::Render { path, root, call, bindings } => {
                let expectation = call.expectation(&self.course.board().scope(&bindings.redacted));
                self.expectations.insert(path.clone(), (*root, Some(expectation)));
            }
            Order::RenderRows { path, root, .. } => drop(self.expectations.insert(path.clone(), (*root, None))),
            _ => {}
        }
    }

    fn feed_line(&mut self, info: LineInfo, bytes: &[u8]) -> std::result::Result<(), Contradiction> {
        self.seal = None;
        self.lines_with_finding_markers += u64::from(has_finding_marker(bytes));
        if info.direction == Direction::Received {
            let setup = self.course.owner_of(info.process).and_then(|server| self.opening.setups().nth(server));
            let cut_at = setup.filter(|_| info.cut).map(|setup| setup.max_message_bytes);
            return self.course.on_received(info.process, Incoming::parse(bytes, cut_at), info.time);
        }
        let line_match = self.course.on_sent(info.process, bytes, info.time)?;
        self.lines_taken_on_trust += u64::from(matches!(line_match, LineMatch::Plausible(_)));
        Ok(())
    }

    /// Checks what the course itself takes on trust from the driver.
    fn check_event(&mut self, event: &Event) -> std::result::Result<(), Contradiction> {
        self.seal = None;
        match event {
            Event::Rendered { case, call } => {
                let Some((root, Some(expectation))) = self.expectations.remove(case) else {
                    return Err(Contradiction::Unprompted);
                };
                if !expectation.admits(call) {
                    return Err(Contradiction::OtherCall);
                }
                self.cases_taken_on_trust.extend((!expectation.is_certain).then_some(root));
            }
            Event::Rows { case, .. } => {
                self.cases_taken_on_trust.extend(self.expectations.remove(case).map(|(root, _)| root))
            }
            Event::Unusable { case, .. } => {
                let expected = self.expectations.remove(case).and_then(|(_, call)| call);
                if expected.is_some_and(|call| call.is_certain) {
                    return Err(Contradiction::OtherCall);
                }
            }
            Event::Returned { .. } | Event::Missing { .. } | Event::Decided { .. } => self.observations += 1,
            Event::Sealed(seal) => self.seal = Some(seal.clone()),
            _ => {}
        }
        Ok(())
    }
}
