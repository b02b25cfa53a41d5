//! Protocol + evidence = verdict. `run`, `score`, `seal` and `verify` all feed receipts to the same [`Scorer`].

mod case_store;
mod circumstances;
mod compare;
mod facts;
mod gates;
mod golden;
mod judge;
mod live_rows;
mod own_gates;
mod rounds;
mod run_gates;
mod scorer;
mod series;
mod stored;
mod trials;
mod verdict;

pub use case_store::CaseStore;
#[doc(hidden)]
pub use rounds::ScoredRounds;
#[doc(hidden)]
pub use scorer::OLD_ARITHMETIC;
pub use scorer::Scorer;
pub use stored::{record_for_scoring, score_stored};
