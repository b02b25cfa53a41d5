//! Trials, measures, arms and rounds.

mod arms;
mod book;
mod book_agents;
mod comparing;
mod fixed_rate;
mod inputs;
mod measures;
mod resuming;
mod trials;
