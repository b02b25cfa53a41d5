//! Each arm's rounds as points, with their mean and its interval.

use campaign_evidence::figures::RoundFigures;
use campaign_evidence::{Status, Summary};
use campaign_expr::sample::{self, Estimate};
use campaign_json::shorten;

use super::canvas::{Axis, Chart, WIDTH, range_of};
use crate::quantity::{Quantity, as_number, quantities};

const MAX_CHARTS: usize = 24;
const ROW: f64 = 46.0;
const LEFT: f64 = 110.0;
const RIGHT: f64 = WIDTH - 26.0;

/// One for each quantity that is a number, and is not the same in every round.
pub fn arm_charts(summary: &Summary) -> Vec<Chart> {
    let Some(figures) = summary.round_figures() else { return Vec::new() };
    quantities(&figures).iter().filter_map(|quantity| chart_of(quantity, &figures)).take(MAX_CHARTS).collect()
}

fn chart_of(quantity: &Quantity, figures: &RoundFigures) -> Option<Chart> {
    let numbers: Vec<Vec<f64>> = (0..figures.arms.len()).map(|arm| quantity.numbers(arm)).collect();
    let mean_of = |(numbers, values): (&Vec<f64>, &Vec<_>)| {
        sample::mean_interval(numbers).filter(|_| numbers.len() == values.len())
    };
    let means: Vec<Option<Estimate>> = numbers.iter().zip(&quantity.values).map(mean_of).collect();
    let ends_of_intervals = means.iter().flatten().flat_map(|mean| [mean.low, mean.high]);
    let range =
        range_of(numbers.iter().flatten().copied().chain(ends_of_intervals)).filter(|(low, high)| low < high)?;
    let axis = Axis::around(range, quantity.unit, (LEFT, RIGHT));

    let bottom = 6.0 + ROW * figures.arms.len() as f64;
    let note = "Rounds, red unless passed, above their mean and its 95% interval.".to_owned();
    let mut chart = Chart::new(quantity.name.clone(), note, bottom + 24.0);
    chart.x_axis(&axis, 6.0, bottom);
    for (row, (name, arm)) in figures.arms.iter().enumerate() {
        let y = 6.0 + ROW * (row as f64 + 0.5);
        chart.label("ink end", LEFT - 10.0, y + 4.0, shorten(name, 15).into_owned());
        for (round, (value, status)) in quantity.values[row].iter().zip(&arm.status).enumerate() {
            let class = if *status == Status::Passed { "rounds" } else { "rounds unmet" };
            // They are spread a little in height, so that equal values do not hide each other.
            let height = y - 12.0 + 3.0 * (round % 4) as f64;
            as_number(value).into_iter().for_each(|value| chart.dot(class, axis.place(value), height));
        }
        if let Some(mean) = means[row] {
            let low = axis.place(mean.low);
            let high = axis.place(mean.high);
            let y = y + 10.0;
            chart.line("interval", &[(low, y), (high, y)]);
            [low, high].into_iter().for_each(|end| chart.line("interval", &[(end, y - 4.0), (end, y + 4.0)]));
            chart.dot("mean", axis.place(mean.value), y);
        }
    }
    Some(chart)
}
