//! A LeaderWorkerSet. It has no end of its own.

use serde_json::Value;

use super::apps::MAX_STATEFUL_SET_NAME;
use crate::item::inferred::{group, number, replicas};
use crate::item::kind::ItemKind;
use crate::item::naming::NameRules;
use crate::item::{InferredGroup, ItemError, Path};

pub struct LeaderWorkerSet;

impl ItemKind for LeaderWorkerSet {
    fn names(&self) -> (&'static str, &'static str) {
        ("leaderworkerset.x-k8s.io", "LeaderWorkerSet")
    }

    fn groups(&self, _name: &str, object: &Value) -> Result<Option<Vec<InferredGroup>>, ItemError> {
        let template = Path::keys("spec.leaderWorkerTemplate");
        let (sets, size) = (
            replicas(object, &Path::keys("spec"))?,
            number(object, &template.then("size"))?.unwrap_or(1),
        );
        // With exclusive placement, workers are made only once their leader has a node.
        let is_exclusive =
            !object["metadata"]["annotations"]["leaderworkerset.sigs.k8s.io/exclusive-topology"]
                .is_null();
        let waits = is_exclusive || object["spec"]["startupPolicy"] == "LeaderReady";
        let workers = |size: u32, leaders: u32| {
            let group = group(
                "workers",
                template.then("workerTemplate"),
                sets.saturating_mul(size),
            );
            InferredGroup {
                at_once: if waits { leaders } else { group.count },
                ..group
            }
        };
        Ok(Some(if template.get(object)["leaderTemplate"].is_null() {
            vec![workers(size, sets)]
        } else {
            vec![
                group("leader", template.then("leaderTemplate"), sets)
                    .labelled("leaderworkerset.sigs.k8s.io/worker-index", "0"),
                workers(size.saturating_sub(1), 0),
            ]
        }))
    }

    /// The workers of each of its groups are a StatefulSet.
    fn name_rules(&self, _spec: &Value, _namespace: &str) -> NameRules {
        NameRules::service(MAX_STATEFUL_SET_NAME - "-999".len())
    }
}
