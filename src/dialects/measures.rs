//! The metrics that a dialect reports under the names of the operator that it replaces.

use muster_api::Span;

/// One contribution to a series.
#[derive(Clone, Debug, PartialEq)]
pub struct Measure {
    /// The metric's whole name.
    pub name: String,
    pub help: &'static str,
    pub labels: Vec<(String, String)>,
    pub value: f64,
    /// Set if the value is an observation for a histogram with these buckets. Otherwise it is added to the series.
    pub buckets: Option<&'static [f64]>,
}

impl Measure {
    pub fn count(name: &str, help: &'static str, count: u32) -> Self {
        Self {
            name: name.into(),
            help,
            labels: Vec::new(),
            value: count.into(),
            buckets: None,
        }
    }

    pub fn time(name: &str, help: &'static str, span: Span, buckets: &'static [f64]) -> Self {
        Self {
            value: span.as_millis().max(0) as f64 / 1000.0,
            buckets: Some(buckets),
            ..Self::count(name, help, 0)
        }
    }
}
