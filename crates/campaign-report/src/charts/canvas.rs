//! Axes, lines and labels.

use std::fmt::Write;

use crate::quantity::Unit;

pub const WIDTH: f64 = 500.0;

pub struct Label {
    pub x: f64,
    pub y: f64,
    pub class: &'static str,
    pub text: String,
}

pub struct Chart {
    pub title: String,
    /// What it shows, for the caption and for a screen reader.
    pub note: String,
    pub height: f64,
    /// Each with its class, from the back to the front.
    pub paths: Vec<(&'static str, String)>,
    pub labels: Vec<Label>,
}

impl Chart {
    pub fn new(title: String, note: String, height: f64) -> Chart {
        Chart { title, note, height, paths: Vec::new(), labels: Vec::new() }
    }

    /// All that has one class is one element, however many points it has.
    fn path(&mut self, class: &'static str) -> &mut String {
        let position = self.paths.iter().position(|(known, _)| *known == class).unwrap_or(self.paths.len());
        if position == self.paths.len() {
            self.paths.push((class, String::new()));
        }
        &mut self.paths[position].1
    }

    pub fn line(&mut self, class: &'static str, points: &[(f64, f64)]) {
        let path = self.path(class);
        for (index, (x, y)) in points.iter().enumerate() {
            let _ = write!(path, "{}{x:.1} {y:.1}", if index == 0 { 'M' } else { 'L' });
        }
    }

    /// A line of no length, which its round ends make a dot.
    pub fn dot(&mut self, class: &'static str, x: f64, y: f64) {
        let _ = write!(self.path(class), "M{x:.1} {y:.1}h0");
    }

    pub fn bar(&mut self, class: &'static str, (left, right): (f64, f64), (top, bottom): (f64, f64)) {
        self.line(class, &[(left, bottom), (left, top), (right, top), (right, bottom)]);
    }

    pub fn label(&mut self, class: &'static str, x: f64, y: f64, text: String) {
        self.labels.push(Label { x: x.round(), y: y.round(), class, text });
    }

    /// Grid lines from `top` to `bottom`, with their values below.
    pub fn x_axis(&mut self, axis: &Axis, top: f64, bottom: f64) {
        for (value, text) in axis.ticks() {
            let x = axis.place(value);
            self.line("grid", &[(x, top), (x, bottom)]);
            self.label("middle", x, bottom + 16.0, text);
        }
    }

    pub fn y_axis(&mut self, axis: &Axis, left: f64, right: f64) {
        for (value, text) in axis.ticks() {
            let y = axis.place(value);
            self.line("grid", &[(left, y), (right, y)]);
            self.label("end", left - 6.0, y + 4.0, text);
        }
    }
}

#[derive(Clone, Copy)]
pub struct Axis {
    low: f64,
    high: f64,
    pub is_logarithmic: bool,
    unit: Unit,
    /// Where `low` and `high` are on the chart.
    ends: (f64, f64),
}

/// The least and the greatest.
pub fn range_of(values: impl Iterator<Item = f64>) -> Option<(f64, f64)> {
    values.filter(|value| value.is_finite()).map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

impl Axis {
    pub fn exact((low, high): (f64, f64), unit: Unit, ends: (f64, f64)) -> Axis {
        Axis { low, high: if high > low { high } else { low + 1.0 }, is_logarithmic: false, unit, ends }
    }

    /// With a margin on both sides.
    pub fn around((low, high): (f64, f64), unit: Unit, ends: (f64, f64)) -> Axis {
        let margin = if high > low { (high - low) * 0.06 } else { (high.abs() * 0.05).max(1e-6) };
        Axis::exact((low - margin, high + margin), unit, ends)
    }

    /// Logarithmic if a long tail would press all else against one side.
    pub fn of_latency((low, high): (f64, f64), ends: (f64, f64)) -> Axis {
        let low = low.max(1e-6);
        if high / low < 10.0 {
            return Axis::around((low, high.max(low)), Unit::Seconds, ends);
        }
        Axis { low: low / 1.15, high: high * 1.15, is_logarithmic: true, unit: Unit::Seconds, ends }
    }

    /// From 0 to 1.
    pub fn share(&self, value: f64) -> f64 {
        let scale = |value: f64| if self.is_logarithmic { value.max(self.low).ln() } else { value };
        ((scale(value) - scale(self.low)) / (scale(self.high) - scale(self.low))).clamp(0.0, 1.0)
    }

    pub fn place(&self, value: f64) -> f64 {
        self.ends.0 + self.share(value) * (self.ends.1 - self.ends.0)
    }

    /// Round values, each with its label.
    fn ticks(&self) -> Vec<(f64, String)> {
        if self.is_logarithmic {
            let digits: &[f64] = if self.high / self.low < 300.0 { &[1.0, 2.0, 5.0] } else { &[1.0] };
            let values = (-6..9).flat_map(|power| digits.iter().map(move |digit| digit * 10f64.powi(power)));
            let values = values.filter(|value| (self.low..=self.high).contains(value));
            return values.map(|value| (value, self.label(value, value))).collect();
        }
        let rough = (self.high - self.low) / 6.0;
        let power = 10f64.powf(rough.log10().floor());
        let step =
            [1.0, 2.0, 5.0].map(|digit| digit * power).into_iter().find(|step| *step >= rough).unwrap_or(10.0 * power);
        let values = (0..8).map(|index| ((self.low / step).ceil() + f64::from(index)) * step);
        let values =
            values.filter(|value| *value <= self.high && (self.unit != Unit::Share || *value < 1.0 + step / 2.0));
        values.map(|value| (value, self.label(value, step))).collect()
    }

    /// With as many decimals as a step of this size needs.
    fn label(&self, value: f64, step: f64) -> String {
        let (factor, suffix) = self.unit.scale(if self.is_logarithmic { value } else { self.high });
        let decimals = (-(step * factor * 1.001).log10().floor()).clamp(0.0, 12.0) as usize;
        format!("{:.decimals$}{suffix}", value * factor + 0.0)
    }
}
