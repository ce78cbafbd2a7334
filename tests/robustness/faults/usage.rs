//! What must hold of the stored history of usage, once a run has come to rest.

use std::collections::BTreeSet;

use muster_api::usage::UsageSpec;

use super::object::{QUEUES, USAGE_RECORDS, whole};
use super::world::World;

impl World {
    pub fn check_usage_at_rest(&mut self) {
        let records = self.store.list(USAGE_RECORDS).map(|record| {
            let spec = serde_json::from_value(record.tree["spec"].clone()).unwrap();
            (record.id.name.as_str().into(), spec)
        });
        let history = UsageSpec::joined(records.collect()).unwrap_or_default();
        let mut seen = BTreeSet::new();
        for run in &history.runs {
            if !seen.insert((&run.namespace, &run.name, run.submitted, run.admitted)) {
                self.fail(
                    "nothing is counted twice",
                    format!("{run:?} is stored twice"),
                );
            }
        }
        let held = history.holdings.iter();
        let held: f64 = held
            .filter_map(|one| Some(one.resources.get("pods")?.units()))
            .sum();
        let root = self
            .store
            .list(QUEUES)
            .find(|queue| queue.id.name == "root");
        let used = root.map(|root| whole(&root.tree["status"]["usage"]["pods"]).unwrap_or(0));
        if let Some(used) = used.filter(|used| f64::from(*used) != held) {
            let words = format!("the history goes on counting {held} pods, and root has {used}");
            self.fail("no drift", words);
        }
        if used > Some(0) && !history.runs.is_empty() {
            self.count("history at rest");
        }
    }
}
