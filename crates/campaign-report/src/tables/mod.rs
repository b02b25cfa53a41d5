//! The figures of an experiment as tables.

mod arms;
mod runs;
mod table;

use campaign_evidence::Summary;
pub use table::Table;

const MAX_ROWS: usize = 200;

/// None for a run without trials, tasks, measures or arms.
pub fn tables(summary: &Summary) -> Vec<Table> {
    let mut tables = summary.round_figures().map(|figures| arms::of_arms(&figures)).unwrap_or_default();
    tables.extend(
        [runs::of_tasks, runs::of_models, runs::of_trials, runs::of_rates, runs::of_measures]
            .map(|table| table(summary)),
    );
    tables.retain(|table| !table.rows.is_empty());
    for table in tables.iter_mut().filter(|table| table.rows.len() > MAX_ROWS) {
        table.notes.push(format!("{} more rows are in summary.json.", table.rows.len() - MAX_ROWS));
        table.rows.truncate(MAX_ROWS);
    }
    tables
}
