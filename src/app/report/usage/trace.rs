//! The latest runs as a trace for `muster simulate`.

use std::collections::HashMap;

use muster_api::usage::{Outcome, Run};
use muster_api::{PODS, Quantity, ResourceList, Time};
use serde::Serialize;
use serde_json::{Value, json};

use super::Scope;

/// A run that was kept only with its total size counts as equal pods.
fn groups(run: &Run) -> Vec<Value> {
    let group = |pods: u32, resources: &ResourceList, divisor: u32| {
        let each = resources.iter().filter(|(name, _)| *name != PODS);
        let each = each.map(|(name, all)| {
            let part = Quantity::from_milli(all.milli() / u128::from(divisor));
            (name.clone(), part)
        });
        json!({"pods": pods, "resources": ResourceList::from_iter(each)})
    };
    if run.groups.is_empty() {
        let pods = run.request.get(PODS).map_or(1, |pods| pods.units() as u32);
        return vec![group(pods.max(1), &run.request, pods.max(1))];
    }
    let all = run.groups.iter();
    all.map(|one| group(one.pods, &one.resources, 1)).collect()
}

#[derive(Serialize)]
pub struct Trace {
    pub jobs: Vec<Value>,
}

/// One job for each attempt that ended in the period. An evicted attempt is left out, since the replay makes its own
/// evictions. A retry is submitted when the attempt before it has ended.
pub fn trace(runs: &[Run], scope: &Scope) -> Trace {
    let (mut last_ends, mut jobs) = (HashMap::new(), Vec::<(Time, &Run)>::new());
    for run in runs.iter().filter(|run| run.outcome != Outcome::Evicted) {
        let earlier = last_ends.insert((&run.namespace, &run.name, run.submitted), run.ended);
        if scope.has(run.ended, &run.account) {
            jobs.push((earlier.unwrap_or(run.submitted), run));
        }
    }
    jobs.sort_by_key(|(submitted, _)| *submitted);
    let first = jobs.first().map(|(submitted, _)| *submitted);
    let job = |(submitted, run): &(Time, &Run)| {
        let mut job = json!({
            "name": run.name,
            "submit": *submitted - first.unwrap_or_default(),
            "queue": run.account.queue,
            "user": run.account.user,
            "image": run.image,
            "priority": run.priority,
            "duration": run.duration(),
            "groups": groups(run),
        });
        if let Some(timeout) = run.timeout {
            job["timeout"] = json!(timeout);
        }
        job
    };
    Trace {
        jobs: jobs.iter().map(job).collect(),
    }
}
