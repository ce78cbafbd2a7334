//! Values over time, averaged into a fixed number of columns, so that a picture's size does not grow with its trace.

use muster_api::{Span, Time};

pub const COLUMNS: usize = 480;

#[derive(Clone, Copy)]
pub struct Axis {
    pub from: Time,
    pub length: Span,
}

impl Axis {
    /// From 0 to `COLUMNS`.
    pub fn column(&self, time: Time) -> f64 {
        let fraction = (time - self.from).as_millis() as f64 / self.length.as_millis() as f64;
        fraction.min(1.0) * COLUMNS as f64
    }
}

#[derive(Clone)]
pub struct Series(pub Vec<f64>);

impl Default for Series {
    fn default() -> Self {
        Self(vec![0.0; COLUMNS])
    }
}

impl Series {
    pub fn add(&mut self, axis: Axis, (from, until): (Time, Time), amount: f64) {
        let (left, right) = (axis.column(from), axis.column(until));
        for (column, value) in self
            .0
            .iter_mut()
            .enumerate()
            .take(right.ceil() as usize)
            .skip(left as usize)
        {
            *value += amount * (right.min(column as f64 + 1.0) - left.max(column as f64));
        }
    }

    pub fn plus(&self, other: &Self) -> Self {
        Self(
            self.0
                .iter()
                .zip(&other.0)
                .map(|(ours, theirs)| ours + theirs)
                .collect(),
        )
    }

    pub fn peak(&self) -> f64 {
        self.0.iter().copied().fold(0.0, f64::max)
    }
}
