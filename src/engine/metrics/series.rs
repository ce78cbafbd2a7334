//! How series are registered and labelled.

use muster_api::Span;
use muster_dispatch::Queues;
use prometheus_client::registry::{Metric, Registry};

pub type LabelSet = Vec<(&'static str, String)>;

pub fn register<M: Metric + Clone>(
    registry: &mut Registry,
    name: &str,
    help: &str,
    metric: M,
) -> M {
    registry.register(format!("muster_{name}"), help, metric.clone());
    metric
}

pub fn label_set<const N: usize>(pairs: [(&'static str, &dyn ToString); N]) -> LabelSet {
    pairs
        .into_iter()
        .map(|(name, value)| (name, value.to_string()))
        .collect()
}

pub fn seconds(span: Span) -> f64 {
    span.as_millis() as f64 / 1000.0
}

pub fn queue_label<'a>(queues: &Queues, name: &'a str) -> &'a str {
    if queues.exists(name) { name } else { "unknown" }
}
