#![allow(clippy::unwrap_used)]

use campaign_expr::{Compiler, EvalError, Rules};
use serde_json::{Value, json};

fn evaluate(source: &str, scope: &Value) -> Result<Value, EvalError> {
    Compiler::under(Rules::Format2).compile(source).unwrap().evaluate(scope)
}

#[test]
#[ignore = "needs SciPy in .tools/checks"]
fn statistics_agree_with_scipy() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let mut python = std::process::Command::new(root.join(".tools/checks/bin/python"));
    let rows: Vec<Value> =
        serde_json::from_slice(&python.arg(root.join("scripts/statistics_by_scipy.py")).output().unwrap().stdout)
            .unwrap();
    assert_eq!(rows.len(), 65);
    for row in &rows {
        for (source, theirs) in row["expected"].as_object().unwrap() {
            let (ours, theirs) = (evaluate(source, row).unwrap().as_f64().unwrap(), theirs.as_f64().unwrap());
            assert!((ours - theirs).abs() <= 1e-9 * theirs.abs() + 1e-300, "{source}: {ours}, and SciPy has {theirs}");
        }
    }
}

#[test]
fn edge_cases_are_exact_or_errors() {
    let truths = [
        "mean([7]) == 7 && median([7]) == 7 && percentile([7], 95) == 7 && median([4, 1]) == 2.5",
        "mean([0.1, 0.1, 0.1]) == 0.1 && stdev([0.1, 0.1, 0.1]) == 0",
        "wilson(0, 5).low == 0 && wilson(5, 5).high == 1 && wilson(1, 4).rate == 0.25",
        "mean_diff([1, 2], [1, 2]).p == 1 && mean_diff([3, 3], [1, 2]).diff == 1.5",
    ];
    truths.iter().for_each(|source| assert_eq!(evaluate(source, &json!({})), Ok(json!(true)), "{source}"));
    let errors = [
        "mean([])",
        "median([])",
        "stdev([1])",
        "mean([1, null])",
        "mean(['1'])",
        "mean([double('NaN')])",
        "percentile([1], 101)",
        "wilson(0, 0)",
        "wilson(3, 2)",
        "wilson(0.5, 2)",
        "mean_diff([1], [1, 2])",
        "mean_diff([1, 1], [2, 2])",
        "stdev([1e308, -1e308])",
    ];
    errors.iter().for_each(|source| assert!(evaluate(source, &json!({})).is_err(), "{source}"));
}
