//! Where the services of a run stand. They start one after the other, so a later one can rely on an earlier one.

use campaign_protocol::Protocol;

use crate::contradiction::Contradiction;
use crate::order::Order;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Starting,
    Ready,
    Gone,
}

#[derive(Default)]
pub struct Services {
    /// Of those that have been started, in the protocol's order.
    states: Vec<State>,
    is_stopping: bool,
}

impl Services {
    pub fn is_starting(&self) -> bool {
        self.states.contains(&State::Starting)
    }

    pub fn is_stopping(&self) -> bool {
        self.is_stopping
    }

    /// `None` once all have been started.
    pub fn start_next<'p>(&mut self, protocol: &'p Protocol, replays_models: bool) -> Option<Order<'p>> {
        for name in protocol.services.keys().skip(self.states.len()) {
            if !(replays_models && protocol.services_of_models.contains(name)) {
                self.states.push(State::Starting);
                return Some(Order::StartService(name));
            }
            self.states.push(State::Gone);
        }
        None
    }

    /// `None` if none has been started. One that has gone may have left processes behind.
    pub fn stop<'p>(&mut self) -> Option<Order<'p>> {
        self.is_stopping = !self.states.is_empty();
        self.is_stopping.then_some(Order::StopServices)
    }

    pub fn on_ready(&mut self, protocol: &Protocol, service: &str) -> Result<(), Contradiction> {
        let before = self.change(protocol, service, State::Ready)?;
        if before == State::Starting { Ok(()) } else { Err(Contradiction::Unprompted) }
    }

    /// Says whether it had been ready.
    pub fn on_failed(&mut self, protocol: &Protocol, service: &str) -> Result<bool, Contradiction> {
        match self.change(protocol, service, State::Gone)? {
            State::Gone => Err(Contradiction::Unprompted),
            before => Ok(before == State::Ready),
        }
    }

    pub fn on_stopped(&mut self) -> Result<(), Contradiction> {
        let was_stopping = self.is_stopping;
        self.lose_track();
        was_stopping.then_some(()).ok_or(Contradiction::Unprompted)
    }

    /// Nothing more will be heard of any.
    pub fn lose_track(&mut self) {
        *self = Services::default();
    }

    fn change(&mut self, protocol: &Protocol, service: &str, to: State) -> Result<State, Contradiction> {
        let state = protocol.services.get_index_of(service).and_then(|position| self.states.get_mut(position));
        state.map(|state| std::mem::replace(state, to)).ok_or(Contradiction::Unprompted)
    }
}
