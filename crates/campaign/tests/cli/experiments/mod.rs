//! Trials, measures, arms and rounds.

mod arms;
mod book;
mod inputs;
mod measures;
mod resuming;
mod trials;
