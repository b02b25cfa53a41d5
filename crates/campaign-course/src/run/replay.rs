//! Feeds a stored record to a new course. This is how `verify` checks a run, and how `seal` recovers one.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use campaign_evidence::event_log::{Item, LineInfo, RecordReader};
use campaign_evidence::events::{Event, Opening, Seal};
use campaign_evidence::models::{Budget, ModelEnding};
use campaign_evidence::{Direction, Result};
use campaign_protocol::{CaseId, Protocol};
use campaign_redact::{could_be_same, has_finding_marker};
use serde_json::Value;

use crate::contradiction::Contradiction;
use crate::models::ModelRequest;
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
    /// By path, with the case that each belongs to.
    expectations: HashMap<String, (CaseId, Expected)>,
    /// Those that are out, by path.
    requests: HashMap<String, OpenRequest>,
    pub model_requests: u64,
    /// How often arguments were generated.
    pub draws: u64,
}

/// What the driver is to render.
enum Expected {
    Call(Expectation),
    Rows,
    Arguments,
    Prompts { values: Value, is_certain: bool },
}

struct OpenRequest {
    request: ModelRequest,
    since: Duration,
    is_aborted: bool,
}

/// Calls `take` with each derived file, in the order in which the runner wrote them.
pub fn replay<'p>(
    protocol: &'p Protocol,
    record: RecordReader,
    take: impl FnMut(Derived) -> Result<()>,
) -> Result<Replayed<'p>> {
    feed(protocol, record, take, |_, _| {})
}

/// Calls `take` with each request to a model, built anew, and with how it ended.
pub fn model_exchanges(
    protocol: &Protocol,
    record: RecordReader,
    take: impl FnMut(&ModelRequest, &ModelEnding),
) -> Result<()> {
    feed(protocol, record, |_| Ok(()), take).map(drop)
}

fn feed<'p>(
    protocol: &'p Protocol,
    mut record: RecordReader,
    mut take: impl FnMut(Derived) -> Result<()>,
    mut take_exchange: impl FnMut(&ModelRequest, &ModelEnding),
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
        requests: HashMap::new(),
        model_requests: 0,
        draws: 0,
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
                if let Event::Replied { case, request_sha256, ending } = &event {
                    let request =
                        replayed.check_reply(case, request_sha256, ending, time).map_err(|why| record.invalid(why))?;
                    take_exchange(&request, ending);
                }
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
                self.expectations.insert(path.clone(), (*root, Expected::Call(expectation)));
            }
            Order::RenderRows { path, root, .. } => {
                drop(self.expectations.insert(path.clone(), (*root, Expected::Rows)))
            }
            Order::Draw { path, .. } => drop(self.expectations.insert(path.clone(), (0, Expected::Arguments))),
            Order::RenderPrompts { path, root, prompts, bindings } => {
                let (values, is_certain) = prompts.expectation(&self.course.board().scope(&bindings.redacted));
                self.expectations.insert(path.clone(), (*root, Expected::Prompts { values, is_certain }));
            }
            Order::AskModel(request) => {
                let open = OpenRequest { request: request.clone(), since: self.course.now(), is_aborted: false };
                self.requests.insert(request.path.clone(), open);
            }
            Order::Abort { path } => self.requests.get_mut(path).into_iter().for_each(|open| open.is_aborted = true),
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

    fn check_reply(
        &mut self,
        path: &str,
        sha256: &str,
        ending: &ModelEnding,
        time: Duration,
    ) -> std::result::Result<ModelRequest, Contradiction> {
        let OpenRequest { request, since, is_aborted } = self.requests.remove(path).ok_or(Contradiction::Unprompted)?;
        let agents = self.opening.agents.as_ref().ok_or(Contradiction::Unprompted)?;
        let is_possible = match ending {
            ModelEnding::Aborted => is_aborted,
            ModelEnding::NotRecorded { .. } => agents.replayed_from.is_some(),
            ModelEnding::OverBudget { .. } => agents.budget != Budget::default(),
            _ => true,
        };
        self.model_requests += 1;
        if request.sha256 != sha256 {
            Err(Contradiction::OtherRequest)
        } else if !is_possible {
            Err(Contradiction::Unprompted)
        } else if time < since {
            Err(Contradiction::TooEarly)
        } else {
            Ok(request)
        }
    }

    /// Checks what the course itself takes on trust from the driver.
    fn check_event(&mut self, event: &Event) -> std::result::Result<(), Contradiction> {
        self.seal = None;
        match event {
            Event::Rendered { case, call } => {
                let Some((root, Expected::Call(expectation))) = self.expectations.remove(case) else {
                    return Err(Contradiction::Unprompted);
                };
                if !expectation.admits(call) {
                    return Err(Contradiction::OtherCall);
                }
                self.cases_taken_on_trust.extend((!expectation.is_certain).then_some(root));
            }
            Event::Prompted { case, values: given } => {
                let Some((root, Expected::Prompts { values, is_certain })) = self.expectations.remove(case) else {
                    return Err(Contradiction::Unprompted);
                };
                if !could_be_same(&values, &given.0) {
                    return Err(Contradiction::OtherCall);
                }
                self.cases_taken_on_trust.extend((!is_certain).then_some(root));
            }
            Event::Rows { case, .. } => {
                self.cases_taken_on_trust.extend(self.expectations.remove(case).map(|(root, _)| root))
            }
            Event::Drawn { case, arguments } => {
                let is_awaited = matches!(self.expectations.remove(case), Some((_, Expected::Arguments)));
                if !is_awaited || !arguments.0.is_object() && !arguments.0.is_null() {
                    return Err(Contradiction::Unprompted);
                }
                self.draws += 1;
            }
            Event::Unusable { case, .. } => {
                let expected = self.expectations.remove(case).map(|(_, expected)| expected);
                if let Some(
                    Expected::Call(Expectation { is_certain: true, .. }) | Expected::Prompts { is_certain: true, .. },
                ) = expected
                {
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
