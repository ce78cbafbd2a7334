//! A JobSet, which has one task group for each of its replicatedJobs.

use serde_json::Value;

use super::job::pods_at_once;
use crate::item::counts::count;
use crate::item::ends::EndRules;
use crate::item::inferred::{elements, group, replicas};
use crate::item::kind::ItemKind;
use crate::item::naming::{NameRules, index_length, room_before};
use crate::item::{InferredGroup, ItemError, ObjectCounts, Path};

pub struct JobSet;

impl ItemKind for JobSet {
    fn names(&self) -> (&'static str, &'static str) {
        ("jobset.x-k8s.io", "JobSet")
    }

    fn groups(&self, _name: &str, object: &Value) -> Result<Option<Vec<InferredGroup>>, ItemError> {
        let one = |(index, entry): (usize, &Path)| {
            let (jobs, pods) = (
                replicas(object, entry)?,
                pods_at_once(object, &entry.then("template.spec"))?,
            );
            let name = entry.get(object)["name"].as_str().unwrap_or("job");
            let count = jobs.saturating_mul(pods);
            let capacity = jobs
                .saturating_sub(finished_jobs(object, name))
                .saturating_mul(pods);
            let at_start = entry.get(object)["dependsOn"].is_null();
            let waits =
                index > 0 && object["spec"]["startupPolicy"]["startupPolicyOrder"] == "InOrder";
            let at_once = match (waits, places_leaders_first(object, entry.get(object))) {
                (true, _) => 0,
                (false, true) => jobs.min(count),
                (false, false) => count,
            };
            Ok(InferredGroup {
                capacity,
                at_start,
                at_once,
                ..group(name, entry.then("template.spec.template"), count)
                    .labelled("jobset.sigs.k8s.io/replicatedjob-name", name)
            })
        };
        elements(object, &Path::keys("spec.replicatedJobs"))
            .iter()
            .enumerate()
            .map(one)
            .collect::<Result<_, _>>()
            .map(Some)
    }

    fn end_rules(&self) -> Option<EndRules> {
        Some(EndRules::by_conditions("Completed"))
    }

    fn name_rules(&self, spec: &Value, _namespace: &str) -> NameRules {
        let entries = spec["replicatedJobs"].as_array().into_iter().flatten();
        NameRules::service(room_before(entries.map(suffix_length).max().unwrap_or(0)))
    }

    fn quota_counts(&self, spec: &Value) -> ObjectCounts {
        let entries = spec["replicatedJobs"].as_array().into_iter().flatten();
        entries
            .map(|entry| {
                count(
                    "count/jobs.batch",
                    entry["replicas"].as_u64().unwrap_or(1) as usize,
                )
            })
            .collect()
    }
}

/// The Jobs of one of a JobSet's replicatedJobs that will not run again. A failure policy can restart those that succeeded.
fn finished_jobs(job_set: &Value, name: &str) -> u32 {
    let mut statuses = job_set["status"]["replicatedJobsStatus"]
        .as_array()
        .into_iter()
        .flatten();
    let status = statuses
        .find(|status| status["name"] == name)
        .filter(|_| job_set["spec"]["failurePolicy"].is_null());
    status
        .and_then(|status| status["succeeded"].as_u64()?.try_into().ok())
        .unwrap_or(0)
}

/// With exclusive placement, a Job's other pods are refused until its first has a node, unless nodes were labelled for it.
fn places_leaders_first(job_set: &Value, entry: &Value) -> bool {
    let holders = [job_set, &entry["template"]];
    let has = |key: &str| {
        holders
            .iter()
            .any(|holder| !holder["metadata"]["annotations"][key].is_null())
    };
    has("alpha.jobset.sigs.k8s.io/exclusive-topology")
        && !has("alpha.jobset.sigs.k8s.io/node-selector")
}

/// What a JobSet adds for the pods of one of its replicatedJobs: `-NAME-JOB-POD`, and `-abcde` if there are completions.
fn suffix_length(entry: &Value) -> usize {
    let job = &entry["template"]["spec"];
    let pod = match &job["completions"] {
        Value::Null => index_length(&job["parallelism"]),
        completions => index_length(completions) + "-abcde".len(),
    };
    1 + entry["name"].as_str().map_or(0, str::len) + index_length(&entry["replicas"]) + pod
}
