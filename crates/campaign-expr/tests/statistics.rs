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
    assert_eq!(rows.len(), 65 + 73);
    for row in &rows {
        for (source, theirs) in row["expected"].as_object().unwrap() {
            // Where SciPy has no number, we have an error.
            let ours = evaluate(source, row).ok().map(|value| value.as_f64().unwrap());
            assert_eq!(ours.is_some(), theirs.is_number(), "{source}: {ours:?}, and SciPy has {theirs}");
            let Some((ours, theirs)) = ours.zip(theirs.as_f64()) else { continue };
            // A difference is as exact as the values that it is of.
            let floor = if source.ends_with(".p") { 1e-300 } else { 1e-14 };
            assert!((ours - theirs).abs() <= 1e-9 * theirs.abs() + floor, "{source}: {ours}, and SciPy has {theirs}");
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
        "mcnemar([true], [1]).p == 1 && mcnemar([true, false], [0.0, 0]).only_a == 1 && rate_diff(0, 1, 0, 1).p == 1",
        "pass_any(2, 0, 5) == 0 && pass_any(5, 1, 5) == 1 && pass_all(3, 2, 5) == 0 && pass_all(2, 2, 2) == 1",
        "holm([0.04, 0.01, 0.5]) == [0.08, 0.03, 0.5] && percentile_interval(range(6), 50) == {'value': 2.5, 'low': 0.0, 'high': 5.0}",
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
        "mcnemar([], [])",
        "mcnemar([true], [true, false])",
        "mcnemar([0.5], [1])",
        "paired_diff([1], [2])",
        "paired_diff([1, 2, 4], [1, 3])",
        "paired_diff([0.3, 0.2], [0.2, 0.1])",
        "rate_diff(0, 0, 1, 2)",
        "rate_diff(3, 2, 1, 2)",
        "rate_diff(1e14, 2e14, 1e14, 2e14)",
        "pass_any(3, 1, 2)",
        "pass_all(0, 1, 2)",
        "pass_all(1, 3, 2)",
        "percentile_interval(range(5), 50)",
        "percentile_interval(range(100), 99)",
        "holm([])",
        "holm([1.5])",
    ];
    errors.iter().for_each(|source| assert!(evaluate(source, &json!({})).is_err(), "{source}"));
}

fn mcnemar_of([both, only_a, only_b, neither]: [usize; 4]) -> Value {
    let list = |of_only_a: bool| {
        [vec![true; both], vec![of_only_a; only_a], vec![!of_only_a; only_b], vec![false; neither]].concat()
    };
    evaluate("mcnemar(a, b)", &json!({"a": list(true), "b": list(false)})).unwrap()
}

#[test]
fn mcnemar_gives_the_p_values_of_the_book() {
    for (table, p) in [([10, 6, 1, 13], 0.125), ([40, 3, 33, 8], 2.2721360437572002e-07), ([50, 2, 4, 4], 0.6875)] {
        assert_eq!(mcnemar_of(table)["p"], p);
    }
}

/// No library has this interval. These are from Newcombe (1998), Statistics in Medicine 17, 2635-2650, method 10.
#[test]
fn mcnemar_gives_newcombes_published_intervals() {
    for (table, interval) in
        [([36, 12, 2, 0], [0.0569, 0.3404]), ([20, 12, 2, 16], [0.0562, 0.3292]), ([18, 12, 2, 18], [0.0562, 0.3290])]
    {
        assert_eq!(["low", "high"].map(|end| (mcnemar_of(table)[end].as_f64().unwrap() * 1e4).round() / 1e4), interval);
    }
}
