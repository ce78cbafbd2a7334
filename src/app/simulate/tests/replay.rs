use muster_api::Reason;

use super::{Replayed, queue, replay_jobs, scenario};
use crate::app::simulate::Policy;
use crate::app::simulate::report::Waits;

fn two_teams() -> String {
    let reclaims_at_once = "{guaranteed: {cpu: 2}, preemption: {maxWait: 0s}}";
    queue("root.a", "{guaranteed: {cpu: 2}}") + &queue("root.b", reclaims_at_once)
}

#[test]
fn each_policy_lets_other_jobs_pass_a_blocked_gang() {
    let jobs = [
        "name: first, resources: {cpu: 2}, duration: 1h, timeout: 1h",
        "name: large, submit: 1m, pods: 4, resources: {cpu: 1}, duration: 1h",
        "name: short, submit: 2m, resources: {cpu: 1}, duration: 10m, timeout: 20m",
        "name: long, submit: 3m, resources: {cpu: 1}, duration: 2h, timeout: 2h",
    ];
    let starts = |policy| {
        let replayed = replay_jobs(&queue("root", "{policy: {name: Strict}}"), &jobs, policy);
        ["large", "short", "long"]
            .map(|name| replayed.runs(name).split('-').next().unwrap().to_owned())
    };
    assert_eq!(starts(None), ["1h", "2h", "2h"]);
    assert_eq!(starts(Some(Policy::Backfill)), ["1h", "2m", "2h"]);
    assert_eq!(starts(Some(Policy::BestEffort)), ["2h3m", "2m", "3m"]);
}

#[test]
fn an_evicted_job_keeps_its_place_and_starts_from_the_beginning() {
    let jobs = [
        "name: borrower, queue: a, resources: {cpu: 4}, duration: 2h",
        "name: after, queue: a, submit: 1m, resources: {cpu: 4}, duration: 1h",
        "name: owner, queue: b, submit: 1h, resources: {cpu: 2}, duration: 1h",
    ];
    let replayed = replay_jobs(&two_teams(), &jobs, None);
    assert_eq!(replayed.runs("borrower"), "0s-1h Evicted, 2h-4h Completed");
    assert_eq!(
        [replayed.runs("owner"), replayed.runs("after")],
        ["1h-2h Completed", "4h-5h Completed"]
    );
    let (a, total) = (
        &replayed.report.queues["root.a"],
        replayed.report.total.utilisation["cpu"],
    );
    assert_eq!((a.evictions, a.wait_seconds.unwrap().median), (1, 3600.0));
    assert_eq!(
        (
            total.used,
            total.lost_to_eviction,
            total.used_while_submitting
        ),
        (0.9, 0.2, Some(1.0))
    );
}

#[test]
fn an_elastic_job_shrinks_before_it_is_evicted_and_grows_again() {
    let jobs = [
        "name: elastic, queue: a, maxPods: 6, resources: {cpu: 1}, duration: 4h",
        "name: owner, queue: b, submit: 1h, resources: {cpu: 2}, duration: 1h",
    ];
    let replayed = replay_jobs(&two_teams(), &jobs, None);
    assert_eq!(
        [replayed.runs("elastic"), replayed.runs("owner")],
        ["0s-4h Completed", "1h-2h Completed"]
    );
    let total = &replayed.report.total;
    assert_eq!(
        (
            total.evictions,
            total.pods_taken_back,
            total.utilisation["cpu"].used
        ),
        (0, 2, 1.0)
    );
}

#[test]
fn a_job_is_killed_at_its_own_run_timeout_or_else_its_queues() {
    let jobs = [
        "name: own, resources: {cpu: 1}, duration: 3h, timeout: 2h",
        "name: inherits, resources: {cpu: 1}, duration: 3h",
        "name: exact, resources: {cpu: 1}, duration: 1h",
        "name: exempt, resources: {cpu: 1}, duration: 3h, timeout: 0",
    ];
    let replayed = replay_jobs(&queue("root", "{timeouts: {run: 1h}}"), &jobs, None);
    assert_eq!(
        ["own", "inherits", "exact", "exempt"].map(|name| replayed.runs(name)),
        [
            "0s-2h Killed",
            "0s-1h Killed",
            "0s-1h Completed",
            "0s-3h Completed"
        ]
    );
    assert_eq!(
        replayed.report.total.utilisation["cpu"].lost_to_timeout,
        0.25
    );
}

#[test]
fn the_total_timeout_counts_from_the_first_start() {
    let jobs = [
        "name: borrower, queue: a, resources: {cpu: 4}, duration: 2h",
        "name: owner, queue: b, submit: 1h, resources: {cpu: 2}, duration: 1h",
    ];
    let with = |total| {
        replay_jobs(
            &(queue("root", &format!("{{timeouts: {{total: {total}}}}}")) + &two_teams()),
            &jobs,
            None,
        )
    };
    assert_eq!(with("3h").runs("borrower"), "0s-1h Evicted, 2h-3h Killed");
    assert_eq!(with("90m").report.total.never_restarted, 1);
}

#[test]
fn jobs_that_never_start_have_the_dispatchers_reason() {
    let queues = [
        ("held", "{state: Held}"),
        ("small", "{max: {cpu: 1}}"),
        ("hasty", "{timeouts: {pending: 10m}}"),
    ];
    let jobs = [
        "resources: {cpu: 4}, duration: 1h",
        "queue: held, resources: {cpu: 1}, duration: 1h",
        "queue: small, resources: {cpu: 2}, duration: 1h",
        "queue: hasty, submit: 1m, resources: {cpu: 1}, duration: 1h",
        "queue: missing, resources: {cpu: 1}, duration: 1h",
        "nodeSelector: {gpu: a100}, resources: {cpu: 1}, duration: 1h",
        "pods: 5, resources: {cpu: 1}, duration: 1h",
    ];
    let queues = String::from_iter(queues.map(|(name, spec)| queue(&format!("root.{name}"), spec)));
    let stuck = replay_jobs(&queues, &jobs, None).report.stuck;
    use Reason::*;
    assert_eq!(
        Vec::from_iter(stuck.iter().map(|stuck| stuck.reason)),
        [
            QueueClosed,
            QueueMaxReached,
            PendingTimeout,
            QueueNotFound,
            NoSuitableNode,
            NodesFull
        ]
    );
    assert!(
        stuck[5].message.contains("4 of 5 pods"),
        "{}",
        stuck[5].message
    );
}

#[test]
fn groups_start_together_on_the_nodes_that_suit_each() {
    let text = "
nodes:
- {name: plain, allocatable: {cpu: 4}}
- {name: gpu, allocatable: {cpu: 4}, labels: {gpu: a100}, taints: [{key: gpu, effect: NoSchedule}]}
jobs:
- duration: 1h
  groups:
  - {resources: {cpu: 1}}
  - {pods: 2, resources: {cpu: 1}, nodeSelector: {gpu: a100}, tolerations: [{key: gpu, operator: Exists}]}";
    let replayed = Replayed::new(scenario(text), None);
    let node_usages = replayed.history.jobs[0].runs[0].usage.iter();
    assert_eq!(
        Vec::from_iter(node_usages.map(|used| format!(
            "{}: {}",
            used.node.as_ref().unwrap(),
            used.amount
        ))),
        ["plain-1: cpu 1, pods 1", "gpu-1: cpu 2, pods 2"]
    );
}

#[test]
fn repeated_jobs_run_in_order_and_percentiles_are_by_nearest_rank() {
    let replayed = replay_jobs(
        "",
        &["name: a, repeat: 20, resources: {cpu: 4}, duration: 1s"],
        None,
    );
    assert_eq!(
        [replayed.runs("a-02"), replayed.runs("a-10")],
        ["1s-2s Completed", "9s-10s Completed"]
    );
    assert_eq!(
        replayed.report.total.wait_seconds,
        Some(Waits {
            mean: 9.5,
            median: 9.0,
            p95: 18.0,
            longest: 19.0
        })
    );
}

#[test]
fn jobs_that_evict_one_another_at_one_instant_all_complete() {
    let team = "{guaranteed: {cpu: 1}, preemption: {lowerPriority: true}}";
    let queues = [
        queue("root", "{maxRunning: 1}"),
        queue("root.a", team),
        queue("root.b", team),
    ];
    // Each small job reclaims from the other queue's large one, and is evicted by its own.
    let jobs = [
        "name: a-small, queue: a, resources: {cpu: 1}, duration: 1m",
        "name: b-small, queue: b, resources: {cpu: 1}, duration: 1m",
        "name: a-large, queue: a, submit: 1s, priority: 1, resources: {cpu: 2}, duration: 1m",
        "name: b-large, queue: b, submit: 1s, priority: 1, resources: {cpu: 2}, duration: 1m",
    ];
    let total = replay_jobs(&queues.concat(), &jobs, None).report.total;
    assert_eq!(total.completed, 4);
    assert!(total.evictions > 4);
}
