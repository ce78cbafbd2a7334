use std::slice::from_ref;

use muster_api::Reason;

use super::{Replayed, queue, scenario, try_scenario};
use crate::app::simulate::table;

const NODES: &str = "nodes:
- {name: cpu, allocatable: {cpu: 4}}
- {name: new, allocatable: {cpu: 4, example.com/gpu: 2}, labels: {gpu: new}, taints: [{key: new, effect: NoSchedule}]}
- {name: old, allocatable: {cpu: 4, example.com/gpu: 4}, labels: {gpu: old}}
";
const FLAVORS: &str = "{flavors: [
  {name: new, nodeSelector: {gpu: new}, tolerations: [{key: new, operator: Exists}], max: {example.com/gpu: 2}},
  {name: old, nodeSelector: {gpu: old}}]}";

fn replayed(jobs: &str) -> Replayed {
    Replayed::new(
        scenario(&format!("{}{NODES}{jobs}", queue("root", FLAVORS))),
        None,
    )
}

#[test]
fn jobs_run_in_the_flavors_that_they_accept_and_the_report_has_each_flavor() {
    let replayed = replayed(
        "jobs:
- {name: any, repeat: 2, resources: {example.com/gpu: 2}, duration: 1h}
- {name: choosy, flavors: [new], duration: 1h, groups: [{resources: {cpu: 4}}, {resources: {example.com/gpu: 1}}]}
- {name: plain, resources: {cpu: 1}, duration: 1h}",
    );
    let flavors = replayed
        .history
        .jobs
        .iter()
        .map(|job| job.runs[0].flavor.as_deref());
    assert_eq!(
        Vec::from_iter(flavors),
        [Some("new"), Some("old"), Some("new"), None]
    );
    assert_eq!(replayed.runs("choosy"), "1h-2h Completed");
    let text = table(&replayed.scenario, from_ref(&replayed.report));
    let expected = "
Utilisation of each flavor's nodes
  FLAVOR  NODES  ATTEMPTS  EVICTIONS   cpu  (LOST)  example.com/gpu  (LOST)
  new         1         2          0  0.0%  (0.0%)            75.0%  (0.0%)
  old         1         1          0  0.0%  (0.0%)            25.0%  (0.0%)
";
    assert!(text.contains(expected), "{text}");
}

#[test]
fn a_job_that_names_an_unknown_flavor_is_stuck() {
    let replayed = replayed(
        "random: [{count: 1, every: 1m, pods: {1: 1}, resources: {cpu: 1}, duration: {min: 1m, max: 1m}, flavors: [nwe]}]",
    );
    let stuck = &replayed.report.stuck[0];
    assert_eq!(
        (stuck.reason, stuck.message.as_str()),
        (
            Reason::FlavorNotFound,
            "queue root.default has no flavor nwe: its flavors are new, old"
        )
    );
}

#[test]
fn too_many_flavors_and_uneven_slices_are_errors() {
    let error = |field: &str| {
        let job = format!("jobs: [{{pods: 3, resources: {{cpu: 1}}, duration: 1h, {field}}}]");
        try_scenario(&format!("{NODES}{job}"))
            .unwrap_err()
            .to_string()
    };
    let many = error(&format!("flavors: [{}]", ["new"; 17].join(", ")));
    assert!(
        many.ends_with("flavors: a job may name at most 16 flavors"),
        "{many}"
    );
    let uneven = error("topology: {key: block, slice: {size: 2, key: rack}}");
    assert!(
        uneven.ends_with("topology: its 3 pods cannot be divided into slices of 2"),
        "{uneven}"
    );
}
