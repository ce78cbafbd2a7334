//! What must hold of the stored history of usage, and of the notice before an eviction.

use std::collections::BTreeSet;

use muster_api::usage::UsageSpec;

use super::object::{QUEUES, USAGE_RECORDS, whole};
use super::promises::Known;
use super::world::World;

impl World {
    pub fn check_notice(&mut self, old: &Known, new: &Known) {
        let Some(notice) = &old.record.eviction_notice else {
            return;
        };
        self.count("notice");
        if new.record.reason == muster_api::Reason::Preempted && self.now() < notice.evict_at {
            let words = format!("{} was evicted before {}", new.object.id, notice.evict_at);
            self.fail("a notice is kept", words);
        }
    }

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
        for queue in Vec::from_iter(self.store.list(QUEUES).cloned()) {
            let (name, used) = (
                &queue.id.name,
                whole(&queue.tree["status"]["usage"]["cpu"]).unwrap_or(0),
            );
            let held = history
                .holdings
                .iter()
                .filter(|one| one.account.queue.starts_with(name.as_str()));
            let held: f64 = held
                .filter_map(|one| Some(one.resources.get("cpu")?.units()))
                .sum();
            if f64::from(used) != held {
                self.fail(
                    "no drift",
                    format!("the history goes on counting {held} CPUs of {name}, which has {used}"),
                );
            }
            if used > 0 && !history.runs.is_empty() {
                self.count("history at rest");
            }
        }
    }
}
