//! The rows of an arm, over all its rounds.

use campaign_evidence::Summary;
use campaign_evidence::figures::RowFigures;
use campaign_evidence::rounds::RoundId;
use indexmap::IndexMap;
use serde_json::Value;

/// By case.
pub type ArmRows = IndexMap<String, Vec<RowFigures>>;

/// A case whose rows are not the same in every round is left out.
pub fn rows_of_arm(rounds: &[&(RoundId, Summary)]) -> ArmRows {
    let of_round = |(id, summary): &&(RoundId, Summary)| {
        let mut cases = summary.row_figures();
        let receipts = cases.values_mut().flatten().filter_map(|row| row.receipt.as_mut());
        receipts.for_each(|path| *path = format!("{}/{path}", id.folder()));
        cases
    };
    rounds.iter().map(of_round).reduce(add_round).unwrap_or_default()
}

fn add_round(mut total: ArmRows, mut round: ArmRows) -> ArmRows {
    total.retain(|case, rows| {
        let Some(more) = round.swap_remove(case).filter(|more| RowFigures::are_paired(rows, more)) else {
            return false;
        };
        for (row, more) in rows.iter_mut().zip(more) {
            if row.met == row.count && more.met < more.count {
                row.receipt = more.receipt;
            }
            (row.met, row.count, row.measured) =
                (row.met + more.met, row.count + more.count, row.measured + more.measured);
        }
        true
    });
    total
}

/// The value of `arms.NAME.rows`. It has only the cases whose every row has a pass rate.
pub fn pass_rates(cases: &ArmRows) -> Value {
    let rates_of =
        |rows: &[RowFigures]| rows.iter().map(RowFigures::rate).collect::<Option<Value>>().filter(|_| !rows.is_empty());
    cases.iter().filter_map(|(case, rows)| Some((case.as_str(), rates_of(rows)?))).collect()
}

/// Why the rows of `case` in these arms cannot be read together, if they cannot.
pub fn lack_of_rows(case: &str, arms: &[(&str, &ArmRows)]) -> Option<String> {
    let (first_arm, first) = arms.first()?;
    arms.iter().find_map(|(arm, cases)| {
        let Some(rows) = cases.get(case).filter(|rows| !rows.is_empty()) else {
            return Some(format!("the arm {arm} has no rows of the case {case}, or not the same ones in every round"));
        };
        if let Some(row) = rows.iter().find(|row| row.rate().is_none()) {
            return Some(format!(
                "in the arm {arm}, {} of the {} trials of {} were measured",
                row.measured, row.count, row.name
            ));
        }
        let are_paired = first.get(case).is_some_and(|first| RowFigures::are_paired(first, rows));
        (!are_paired).then(|| {
            format!("the arms {first_arm} and {arm} have different rows in the case {case}, so those cannot be paired")
        })
    })
}
