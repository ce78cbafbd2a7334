//! How many pods an item's live object can still run at once. Bookings follow this number, down and up.

use muster_api::{GroupKind, labels};
use serde_json::Value;

use super::suspension::is_suspended;
use super::{Group, InferredGroup, Source, infer, kinds};

/// How many pods of `group` the live `object` can still run at once. `None` if the object does not say.
///
/// The number can be above the group's `min_member`. It leaves out pods that are stopping, and the surge of a rollout.
pub fn capacity(kind: &GroupKind, object: &Value, group: &Group) -> Option<u32> {
    // The user's own object is still suspended as its attempt begins, so here that flag says nothing.
    if group.source == Source::Existing && kinds::of(kind).spec_shows_size() {
        let inferred = infer(kind, "", object).ok()??;
        let own = inferred.iter().find(|found| found.name == group.name);
        return Some(own.map_or(0, |found| found.capacity));
    }
    let Source::Path(own_path) = &group.source else {
        return None;
    };
    if object["spec"].is_null() {
        return None;
    }
    if is_suspended(object) {
        return Some(0);
    }
    if !kinds::of(kind).spec_shows_size() {
        return None;
    }
    // Match by label where there is one: a template's path changes when an earlier entry of its list is removed.
    let is_own = |found: &&InferredGroup| {
        let Source::Path(path) = &found.source else {
            return false;
        };
        let label = path.get(object)["metadata"]["labels"][labels::TASK_GROUP].as_str();
        label.map_or(path == own_path, |name| name == group.name)
    };
    let inferred = infer(kind, "", object).ok()??;
    match inferred
        .iter()
        .filter(is_own)
        .map(|found| found.capacity)
        .reduce(u32::saturating_add)
    {
        // The group's template is at a path that inference does not cover, so the object does not tell its size.
        None if inferred.iter().all(|found| found.source != group.source)
            && !own_path.get(object).is_null() =>
        {
            None
        }
        total => Some(total.unwrap_or(0)),
    }
}

#[cfg(test)]
mod tests {
    use muster_api::testing::yaml;

    use super::*;
    use crate::item::tests::{item, rendered};

    /// The capacity of each group, once `change` is merged into the object that was created.
    fn after(api_version: &str, kind: &str, spec: &str, change: &str) -> Vec<Option<u32>> {
        let item = item(api_version, kind, spec);
        let mut object = rendered(&item);
        json_patch::merge(&mut object, &yaml(change));
        item.groups
            .iter()
            .map(|group| capacity(&GroupKind::of(api_version, kind), &object, group))
            .collect()
    }

    #[test]
    fn a_job_can_run_what_has_neither_succeeded_nor_failed_for_good() {
        let cases = [
            ("{}", 4),
            ("status: {succeeded: 2}", 4),
            ("status: {succeeded: 3}", 3),
            (
                "status: {succeeded: 1, completedIndexes: '0', failedIndexes: '1,3-5'}",
                1,
            ),
            ("status: {failedIndexes: ''}", 4),
            ("spec: {parallelism: 1}", 1),
            ("spec: {parallelism: 9}", 6),
            (
                "{spec: {parallelism: 2, completions: 2}, status: {succeeded: 3, completedIndexes: '1-3'}}",
                1,
            ),
            ("spec: {suspend: true}", 0),
            ("{spec: {completions: null}, status: {active: 1}}", 4),
            (
                "{spec: {completions: null}, status: {succeeded: 1, active: 2}}",
                2,
            ),
        ];
        for (change, pods) in cases {
            let job = "{parallelism: 4, completions: 6, template: POD}";
            assert_eq!(
                after("batch/v1", "Job", job, change),
                [Some(pods)],
                "{change}"
            );
        }
    }

    #[test]
    fn capacity_follows_scaling_down_and_up() {
        for kind in ["Deployment", "StatefulSet", "ReplicaSet"] {
            for replicas in [0, 1, 5] {
                let change = format!("spec: {{replicas: {replicas}}}");
                assert_eq!(
                    after("apps/v1", kind, "{replicas: 3, template: POD}", &change),
                    [Some(replicas)]
                );
            }
        }
        let sets = "{replicas: 2, leaderWorkerTemplate: {size: 4, leaderTemplate: POD, workerTemplate: POD}}";
        let scaled = after(
            "leaderworkerset.x-k8s.io/v1",
            "LeaderWorkerSet",
            sets,
            "spec: {replicas: 1}",
        );
        assert_eq!(scaled, [Some(1), Some(3)]);
        let roles = "{pytorchReplicaSpecs: {Master: {template: POD}, Worker: {replicas: 4, template: POD}}}";
        let torch = |change| after("kubeflow.org/v1", "PyTorchJob", roles, change);
        assert_eq!(
            torch("spec: {pytorchReplicaSpecs: {Worker: {replicas: 2}}}"),
            [Some(1), Some(2)]
        );
        assert_eq!(torch("spec: {runPolicy: {suspend: true}}"), [Some(0); 2]);
    }

    #[test]
    fn a_job_set_gives_up_a_finished_job_unless_it_may_restart() {
        let set = "{replicatedJobs: [{name: w, replicas: 3, template: {spec: {parallelism: 2, template: POD}}}]}";
        let left = |spec: &str| {
            let change = format!(
                "{{spec: {spec}, status: {{replicatedJobsStatus: [{{name: w, succeeded: 2}}]}}}}"
            );
            after("jobset.x-k8s.io/v1alpha2", "JobSet", set, &change)
        };
        assert_eq!(
            [left("{}"), left("{failurePolicy: {maxRestarts: 1}}")],
            [[Some(2)], [Some(6)]]
        );
    }

    #[test]
    fn a_ray_worker_group_is_followed_when_it_is_scaled_moved_or_removed() {
        let spec = "{enableInTreeAutoscaling: true, headGroupSpec: {template: POD}, workerGroupSpecs: [\
                    {groupName: a, replicas: 1, template: POD}, \
                    {groupName: b, replicas: 3, minReplicas: 1, numOfHosts: 2, template: POD}]}";
        let (item, kind) = (
            item("ray.io/v1", "RayCluster", spec),
            GroupKind::of("ray.io/v1", "RayCluster"),
        );
        let all = |object: &Value| {
            Vec::from_iter(
                item.groups
                    .iter()
                    .map(|one| capacity(&kind, object, one).unwrap()),
            )
        };
        let mut object = rendered(&item);
        assert_eq!(all(&object), [1, 1, 6]);
        object["spec"]["workerGroupSpecs"]
            .as_array_mut()
            .unwrap()
            .remove(0);
        assert_eq!(all(&object), [1, 0, 6]);
        object["spec"]["workerGroupSpecs"][0]["suspend"] = true.into();
        assert_eq!(all(&object), [1, 0, 0]);
    }

    #[test]
    fn an_object_that_is_unknown_or_unreadable_says_nothing() {
        let item = item("apps/v1", "Deployment", "{template: POD}");
        let ask = |kind, object: &Value| {
            capacity(&GroupKind::of("apps/v1", kind), object, &item.groups[0])
        };
        assert_eq!(
            [
                ask("Deployment", &Value::Null),
                ask("Other", &rendered(&item))
            ],
            [None; 2]
        );
        assert_eq!(
            after(
                "apps/v1",
                "Deployment",
                "{template: POD}",
                "spec: {replicas: many}"
            ),
            [None]
        );
    }
}
