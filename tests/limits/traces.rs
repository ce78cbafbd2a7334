//! The limits of `muster simulate`.

use super::{SIMULATE, assert_accepted, assert_limit, assert_refused, run};

const MOST: usize = u32::MAX as usize;
const NODES: &str = "nodes: [{count: 200, allocatable: {cpu: 100}}]\n";
const JOB: &str = "jobs: [{resources: {cpu: 1}, duration: 1h}]\n";

fn jobs(fields: String) -> String {
    format!("{NODES}jobs: [{{duration: 1h, {fields}}}]")
}

/// For a trace whose replay takes long by right. It has no nodes, which is noticed only once all of it is accepted.
#[track_caller]
fn assert_limit_on_reading([limit, far]: [usize; 2], words: &str, make: impl Fn(usize) -> String) {
    assert_refused(run(SIMULATE, make(limit)), "there are no nodes");
    assert_refused(run(SIMULATE, make(limit + 1)), words);
    assert_refused(run(SIMULATE, make(far)), words);
}

#[test]
fn a_trace_has_at_most_a_million_jobs() {
    let repeated =
        |count| format!("jobs: [{{repeat: {count}, resources: {{cpu: 1}}, duration: 1h}}]");
    assert_limit_on_reading([1_000_000, MOST], "at most 1000000 jobs", repeated);
    let fields = "every: 1m, pods: {1: 1}, resources: {cpu: 1}, duration: {min: 1m, max: 1h}";
    assert_limit_on_reading([1_000_000, MOST], "at most 1000000 jobs", |n| {
        format!("random: [{{count: {n}, {fields}}}]")
    });
}

#[test]
fn there_are_at_most_100000_nodes_however_they_are_written() {
    let alike = |count| format!("nodes: [{{count: {count}, allocatable: {{cpu: 1}}}}]\n{JOB}");
    assert_limit(SIMULATE, [100_000, MOST], "at most 100000 nodes", alike);
    let manifest =
        "---\n{apiVersion: v1, kind: Node, metadata: {name: a}, status: {allocatable: {cpu: 1}}}";
    assert_refused(
        run(SIMULATE, alike(100_000) + manifest),
        "at most 100000 nodes",
    );
    let one_by_one = format!(
        "nodes:\n{}{JOB}",
        "- {allocatable: {cpu: 1}}\n".repeat(20_000)
    );
    assert_accepted(run(SIMULATE, one_by_one), " nodes with cpu 20000");
}

#[test]
fn a_job_has_the_limits_of_a_wrapper() {
    for fields in [
        "resources: {cpu: 1}, pods",
        "resources: {cpu: 100}, maxPods",
    ] {
        let make = |pods| jobs(format!("{fields}: {pods}"));
        assert_limit(SIMULATE, [20_000, MOST], "at most 20000 pods", make);
    }
    let groups = |count| {
        jobs(format!(
            "groups: [{}]",
            "{resources: {cpu: 1}},".repeat(count)
        ))
    };
    assert_limit(SIMULATE, [64, 10_000], "limit of 64 task groups", groups);
    let names = |count| {
        jobs(format!(
            "resources: {{{}}}",
            String::from_iter((0..count).map(|i| format!("r{i}: 1,")))
        ))
    };
    assert_limit(SIMULATE, [64, 10_000], "limit of 64", names);
}

#[test]
fn names_and_durations_have_a_most() {
    let named = |length| {
        jobs(format!(
            "name: {}, resources: {{cpu: 1}}",
            "a".repeat(length)
        ))
    };
    assert_limit(SIMULATE, [253, 1_000_000], "at most 253 characters", named);
    let late = |days| jobs(format!("submit: {days}d, resources: {{cpu: 1}}"));
    assert_limit(SIMULATE, [36_500, 7_000_000], "at most 36500d", late);
}

#[test]
fn a_queue_has_at_most_16_levels() {
    let queue = |levels: usize| {
        let name = format!("root{}", ".a".repeat(levels - 1));
        format!(
            "{{apiVersion: muster.dev/v1alpha1, kind: Queue, metadata: {{name: {name}}}}}\n---\n{NODES}{JOB}"
        )
    };
    assert_limit(SIMULATE, [16, 100_000], "at most 16 levels", queue);
}

#[test]
fn entries_stand_for_no_more_than_a_file_could_hold() {
    // As JSON, the two fields take 1 KiB.
    let fields = format!(
        "resources: {{cpu: 1}}, nodeSelector: {{a: {}}}",
        "a".repeat(1007)
    );
    let repeated = |count| format!("jobs: [{{repeat: {count}, duration: 1h, {fields}}}]");
    assert_limit_on_reading([256 << 10, 1_000_000], "at most 256 MiB", repeated);
    let nodes = format!(
        "nodes: [{{count: 100000, allocatable: {{}}, labels: {{a: {}}}}}]",
        "a".repeat(100_000)
    );
    assert_refused(run(SIMULATE, nodes), "at most 256 MiB");
}

#[test]
fn running_jobs_have_at_most_a_million_pods() {
    let elastic = jobs("repeat: 5000, maxPods: 20000, resources: {cpu: 1}".into());
    assert_refused(run(SIMULATE, elastic), "limit of 1000000 pods");
}
