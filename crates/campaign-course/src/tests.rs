//! The core by itself: no process, no file and no clock.

use std::collections::VecDeque;
use std::time::Duration;

use campaign_evidence::events::{Event, Json, LocalEnding, Opening};
use campaign_evidence::{FORMAT_VERSION, Outcome, Status, Summary};
use campaign_protocol::Protocol;
use campaign_score::Facts;
use serde_json::{Value, json};

use crate::order::Order;
use crate::run::course::{Course, UnredactedInputs};

/// The teardown runs even without a server, so these tests need none.
fn protocol_of(cases: Value) -> Protocol {
    let text = json!({"experiment": "t", "server": {"command": "none"}, "teardown": cases}).to_string();
    campaign_protocol::load::text("test", &text, ".".as_ref()).unwrap().protocol
}

/// Plays the driver. The server cannot be started, and each program runs until the test ends it.
struct Bench<'p> {
    course: Course<'p>,
    /// The paths of the programs that are running.
    running: Vec<String>,
    /// The name and the outcome of each receipt.
    receipts: Vec<(String, Outcome)>,
}

impl<'p> Bench<'p> {
    fn start(protocol: &'p Protocol) -> Self {
        let opening = Opening {
            started_at: "2026-01-01T00:00:00.000000+00:00".to_owned(),
            default_timeout: Duration::from_secs(60),
            params: Json(json!({})),
            format_version: Some(FORMAT_VERSION),
            ..Opening::default()
        };
        let course = Course::new(protocol, &opening, UnredactedInputs::default()).unwrap();
        let mut bench = Bench { course, running: Vec::new(), receipts: Vec::new() };
        bench.obey();
        bench
    }

    fn obey(&mut self) {
        let mut answers = VecDeque::new();
        loop {
            match self.course.next_order() {
                Some(Order::Spawn { process, .. }) => {
                    answers.push_back(Event::NotStarted { process, why: String::new() })
                }
                Some(Order::Exec { path, .. }) => {
                    self.running.push(path.clone());
                    answers.push_back(Event::Began { case: path });
                }
                Some(Order::Abort { path }) => {
                    self.running.retain(|other| *other != path);
                    answers.push_back(Event::Returned { case: path, ending: LocalEnding::Nothing });
                }
                Some(Order::Receipt(receipt)) => {
                    self.receipts.push((receipt.redacted.case.clone(), receipt.redacted.outcome))
                }
                Some(_) => {}
                None => match answers.pop_front() {
                    Some(event) => self.course.on_event(event.into(), self.course.now()).unwrap(),
                    None => return,
                },
            }
        }
    }

    fn feed(&mut self, event: Event, time: Duration) -> &[String] {
        self.course.on_event(event.into(), time).unwrap();
        self.obey();
        &self.running
    }

    /// Ends a program, and gives those that are running then.
    fn exit(&mut self, path: &str, code: i32) -> &[String] {
        self.running.retain(|other| other != path);
        let ending = LocalEnding::Exited { exit_code: Some(code), stdout: String::new(), stderr: String::new() };
        self.feed(Event::Returned { case: path.to_owned(), ending }, self.course.now())
    }

    fn wait(&mut self) -> &[String] {
        self.feed(Event::Timer, self.course.deadline().unwrap())
    }

    fn summary(self) -> Summary {
        assert!(self.course.is_done());
        let record = self.course.record();
        self.course.into_board().finish(Facts::default(), &record)
    }
}

fn program(name: &str) -> Value {
    json!({"name": name, "exec": ["x"]})
}

#[test]
fn the_first_unmet_step_ends_a_flow_and_all_of_finally_runs() {
    let protocol = protocol_of(
        json!([{"name": "f", "steps": [program("a"), program("b")], "finally": [program("y"), program("z")]}]),
    );
    let mut bench = Bench::start(&protocol);
    assert_eq!(bench.running, ["f/a"]);
    assert_eq!(bench.exit("f/a", 1), ["f/y"]);
    assert_eq!(bench.exit("f/y", 1), ["f/z"]);
    bench.exit("f/z", 0);
    assert_eq!(bench.receipts, [("f".to_owned(), Outcome::ToolError)]);
    assert_eq!(bench.summary().status_of("case:f"), Status::Failed);
}

#[test]
fn rows_and_trials_keep_to_their_concurrency_and_the_warm_up_comes_first() {
    let repeat = json!({"count": 2, "concurrency": 2, "warmup": 1});
    let protocol = protocol_of(
        json!([{"name": "f", "for_each": {"from": [1, 2, 3], "concurrency": 2}, "repeat": repeat, "steps": [program("a")]}]),
    );
    let mut bench = Bench::start(&protocol);
    assert_eq!(bench.running, ["f_1#w1/a", "f_2#w1/a"]);
    assert_eq!(bench.exit("f_2#w1/a", 1), ["f_1#w1/a", "f_2#1/a", "f_2#2/a"]);
    assert_eq!(bench.exit("f_2#2/a", 0), ["f_1#w1/a", "f_2#1/a"]);
    assert_eq!(bench.exit("f_2#1/a", 0), ["f_1#w1/a", "f_3#w1/a"]);
}

#[test]
fn a_poll_rests_between_its_attempts_and_the_last_one_counts() {
    let until = json!({"check": "outcome == 'ok'", "every": 2, "attempts": 3});
    let protocol = protocol_of(json!([{"name": "a", "exec": ["x"], "until": until}]));
    let mut bench = Bench::start(&protocol);
    assert!(bench.exit("a", 1).is_empty());
    assert_eq!(bench.course.deadline(), Some(Duration::from_secs(2)));
    assert_eq!(bench.wait(), ["a"]);
    bench.exit("a", 0);
    assert_eq!(bench.summary().status_of("case:a"), Status::Passed);
}

#[test]
fn the_timeout_of_a_flow_stops_what_is_below_it_and_nothing_else() {
    let inner = json!({"name": "g", "steps": [program("a")], "finally": [program("z")]});
    let protocol = protocol_of(
        json!([{"name": "other", "exec": ["x"], "background": true}, {"name": "f", "timeout": 5, "steps": [inner, program("b")]}]),
    );
    let mut bench = Bench::start(&protocol);
    assert_eq!(bench.wait(), ["other", "f/g/z"]);
    assert_eq!(bench.exit("f/g/z", 0), ["other"]);
    assert_eq!(bench.receipts, [("f".to_owned(), Outcome::Timeout)]);
}

#[test]
fn an_event_that_no_node_waits_for_is_a_contradiction() {
    let protocol = protocol_of(json!([{"name": "f", "steps": [program("a"), program("b")]}]));
    let unprompted = [
        Event::Began { case: "f/b".to_owned() },
        Event::Rows { case: "f".to_owned(), rows: Json(json!([1])) },
        Event::Unusable { case: "f/a".to_owned(), why: String::new() },
        Event::ServiceReady { service: "db".to_owned() },
        Event::ServicesStopped,
        Event::Timer,
    ];
    for event in unprompted {
        assert!(Bench::start(&protocol).course.on_event(event.clone().into(), Duration::ZERO).is_err(), "{event:?}");
    }
}
