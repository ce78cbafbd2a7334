//! Generates `docs/reference/metrics.md` from a scrape of the real registries, and fails when the stored page differs.

use std::collections::{BTreeMap, BTreeSet};

use muster_api::reference_page::{Page, code, codes};

use super::tests::{names_in, sample};

const INTRODUCTION: &str = "\
# Metrics

This page lists Muster's own Prometheus metrics, which the controller serves at `/metrics`.
[Monitor Muster](../tasks/administrators/monitor.md) shows how to scrape them and how to install the dashboard and the
alerts. [The controller](controller.md) describes its endpoints and its replicas.

- Only the leader reports the metrics about queues and work. Their counters begin at zero with each new leader.
- Amounts of resources are in cores for CPU, in bytes for memory and storage, and otherwise in units.
- The controller also serves [the metrics of the Spark operators](spark-monitoring.md#the-operators-metrics) under their
  own names.
- A tenant cannot choose the value of a label on this page. The label `queue` is `unknown` for a queue that does not exist. A
  flavor appears only if a Queue lists it, and a resource only if a node or a Queue names it. The label `user` is the
  [recorded submitter](users.md).
- The label `api` is a kind with its group, such as `Wrapper.muster.dev`.
- The label `reason` is a wrapper's `status.reason`. [Admission and reasons for waiting](admission.md) and
  [States, timeouts and retries](states.md) list its values.";

#[derive(Default)]
struct Family<'a> {
    help: &'a str,
    r#type: &'a str,
    labels: BTreeSet<&'a str>,
    buckets: Vec<&'a str>,
}

/// The metrics of a scrape in the OpenMetrics text format, by name.
fn families(scrape: &str) -> BTreeMap<&str, Family<'_>> {
    let mut families = BTreeMap::new();
    for block in scrape.split("# HELP ").skip(1) {
        let mut lines = block.lines();
        let (name, help) = lines.next().unwrap().split_once(' ').unwrap();
        let mut family = Family {
            help,
            r#type: lines.next().unwrap().rsplit(' ').next().unwrap(),
            ..Family::default()
        };
        let label_sets = lines.filter_map(|line| Some(line.split_once('{')?.1));
        for pair in label_sets.flat_map(|labels| labels.split("\",")) {
            match pair.split_once("=\"") {
                Some(("le", bound)) => family.buckets.extend(bound.split('"').next()),
                Some((label, _)) => _ = family.labels.insert(label),
                None => {}
            }
        }
        families.insert(name, family);
    }
    families
}

#[test]
fn the_metrics_page_is_current() {
    let (metrics, gauges) = sample();
    let scrape = metrics.render(&gauges).unwrap();
    let families = families(&scrape);
    // A scrape leaves out a metric that has no series, and a registry shows all of its names only in this form.
    let registered = format!("{:?} {:?}", metrics.registry, gauges.registry());
    assert_eq!(
        names_in(&registered),
        BTreeSet::from_iter(families.keys().copied()),
        "`sample` in tests.rs must give every metric a series"
    );

    let mut page = Page::new("metrics.md", "the help texts in src/engine/metrics");
    page.add(INTRODUCTION);
    let rows = Vec::from_iter(families.iter().map(|(name, family)| {
        let suffix = if family.r#type == "counter" {
            "_total"
        } else {
            ""
        };
        [
            code(&format!("{name}{suffix}")),
            family.r#type.to_owned(),
            codes(&family.labels),
            page.description(name, family.help),
        ]
    }));
    page.add_table(["Metric", "Type", "Labels", "Description"], &rows);
    page.add("## Histogram buckets");
    let histograms = families.iter().filter(|(_, one)| !one.buckets.is_empty());
    let rows = Vec::from_iter(histograms.map(|(name, family)| {
        let bounds = family.buckets.iter().take_while(|bound| **bound != "+Inf");
        let bounds = Vec::from_iter(bounds.map(|bound| bound.trim_end_matches(".0")));
        [code(name), bounds.join(", ")]
    }));
    page.add_table(["Metric", "Upper bounds, in seconds"], &rows);
    page.check();
}
