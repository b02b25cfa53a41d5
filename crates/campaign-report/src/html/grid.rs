//! Tasks by arms, with the tasks on which the arms differ first.

use campaign_evidence::Summary;
use campaign_evidence::figures::RowFigures;
use indexmap::IndexMap;

use super::viewer::Viewer;

const MAX_TASKS: usize = 5000;

#[derive(Default)]
pub struct Grid {
    pub arms: Vec<String>,
    pub tasks: Vec<(String, Vec<Option<Cell>>)>,
    pub differing: usize,
    pub left_out: usize,
}

pub struct Cell {
    /// `met`, `unmet`, `mixed` or `unmeasured`.
    pub class: &'static str,
    pub text: String,
    /// The id of its conversation or its receipt.
    pub target: String,
}

impl Grid {
    pub fn of(summary: &Summary, viewer: &Viewer) -> Grid {
        let Some(figures) = summary.round_figures() else { return Grid::default() };
        let mut tasks = IndexMap::<_, Vec<Option<&RowFigures>>>::new();
        for (column, arm) in figures.arms.values().enumerate() {
            for row in arm.rows.values().flatten() {
                tasks.entry((&row.name, &row.item_sha256)).or_insert_with(|| vec![None; figures.arms.len()])[column] =
                    Some(row);
            }
        }
        tasks.sort_by(|_, a, _, b| spread(b).total_cmp(&spread(a)));
        let cells = |rows: &[Option<&RowFigures>]| rows.iter().map(|row| row.map(|row| cell(row, viewer))).collect();
        Grid {
            arms: figures.arms.keys().cloned().collect(),
            differing: tasks.values().filter(|rows| spread(rows) > 0.0).count(),
            left_out: tasks.len().saturating_sub(MAX_TASKS),
            tasks: tasks.iter().take(MAX_TASKS).map(|((name, _), rows)| (String::clone(name), cells(rows))).collect(),
        }
    }
}

/// From the lowest pass rate to the highest.
fn spread(rows: &[Option<&RowFigures>]) -> f64 {
    let rates = || rows.iter().flatten().filter(|row| row.measured > 0).map(|row| row.met as f64 / row.measured as f64);
    (rates().fold(0.0, f64::max) - rates().fold(1.0, f64::min)).max(0.0)
}

fn cell(row: &RowFigures, viewer: &Viewer) -> Cell {
    let RowFigures { met, count, measured, .. } = *row;
    let receipt = row.receipt.clone().unwrap_or_default();
    let apart = if measured < count { format!(", {} not measured", count - measured) } else { String::new() };
    Cell {
        class: match met {
            _ if measured < count => "unmeasured",
            0 => "unmet",
            _ if met < count => "mixed",
            _ => "met",
        },
        text: format!("{met} of {measured}{apart}"),
        target: viewer.anchor_of(&receipt).unwrap_or(receipt),
    }
}
