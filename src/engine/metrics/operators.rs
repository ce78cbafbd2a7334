//! The metrics that dialects report under the names of the operators that they replace.
//!
//! Counts are declared as gauges, because OpenMetrics would add `_total` to the name of a counter.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicU64;

use muster_dialects::Measure;
use prometheus_client::metrics::family::{Family, MetricConstructor};
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

/// Tenants choose these labels' values. Beyond this many combinations, every value is `Other`.
const MAX_LABEL_SETS: usize = 500;

type LabelSet = Vec<(String, String)>;

#[derive(Clone, Debug)]
struct Buckets(&'static [f64]);

impl MetricConstructor<Histogram> for Buckets {
    fn new_metric(&self) -> Histogram {
        Histogram::new(self.0.iter().copied())
    }
}

#[derive(Default)]
pub struct OperatorMetrics {
    registry: Registry,
    sums: BTreeMap<String, Family<LabelSet, Gauge<f64, AtomicU64>>>,
    histograms: BTreeMap<String, Family<LabelSet, Histogram, Buckets>>,
    label_sets: BTreeSet<LabelSet>,
}

impl OperatorMetrics {
    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    pub fn add(&mut self, measure: Measure) {
        let Measure {
            name,
            help,
            mut labels,
            value,
            buckets,
        } = measure;
        if self.label_sets.len() < MAX_LABEL_SETS {
            self.label_sets.insert(labels.clone());
        } else if !self.label_sets.contains(&labels) {
            labels.iter_mut().for_each(|(_, own)| *own = "Other".into());
        }
        let registry = &mut self.registry;
        if let Some(buckets) = buckets {
            let family = self.histograms.entry(name).or_insert_with_key(|name| {
                let family = Family::new_with_constructor(Buckets(buckets));
                registry.register(name, help, family.clone());
                family
            });
            family.get_or_create(&labels).observe(value);
        } else {
            let family = self.sums.entry(name).or_insert_with_key(|name| {
                let family = Family::default();
                registry.register(name, help, family.clone());
                family
            });
            family.get_or_create(&labels).inc_by(value);
        }
    }
}

#[cfg(test)]
mod tests {
    use prometheus_client::encoding::text::encode;

    use super::*;

    #[test]
    fn tenants_cannot_make_series_without_end_and_nothing_goes_uncounted() {
        let mut metrics = OperatorMetrics::default();
        for number in 0..MAX_LABEL_SETS + 7 {
            let labels = vec![("team".into(), number.to_string())];
            metrics.add(Measure {
                labels,
                ..Measure::count("runs_count", "Runs", 1)
            });
        }
        let mut text = String::new();
        encode(&mut text, metrics.registry()).unwrap();
        assert_eq!(text.matches("runs_count{").count(), MAX_LABEL_SETS + 1);
        assert!(text.contains("runs_count{team=\"Other\"} 7"), "{text}");
    }
}
