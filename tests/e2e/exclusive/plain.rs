//! What plain work costs, the Events that it gets, and what a new leader does with work that has no Wrapper yet.

use super::scenario;
use crate::harness::*;

fn sum(metrics: &str, name: &str, is_counted: impl Fn(&str) -> bool) -> u32 {
    let lines = metrics
        .lines()
        .filter(|line| line.starts_with(name) && is_counted(line));
    lines
        .map(|line| line.rsplit_once(' ').unwrap().1.parse::<u32>().unwrap())
        .sum()
}

/// The controller's writes so far, apart from those of Queues' statuses and of the history of usage, which all work shares.
fn writes(t: &Scenario) -> u32 {
    let own = || {
        let metrics = t.lab.ask_controller("/metrics").unwrap();
        sum(&metrics, "muster_api_requests_total", |line| {
            !line.contains("GET")
        })
    };
    let shared = || {
        let metrics = t.api().text("GET", "/metrics", &Value::Null).unwrap();
        let is_status = |line: &str| {
            line.contains(r#"resource="queues""#) && line.contains(r#"subresource="status""#)
        };
        let is_usage = |line: &str| {
            line.contains(r#"resource="usagerecords""#) && line.contains(r#"verb="APPLY""#)
        };
        sum(&metrics, "apiserver_request_total", |line| {
            is_status(line) || is_usage(line)
        })
    };
    t.until_usage("{}");
    t.lab.until_controller_has_seen();
    own().wrapping_sub(shared())
}

#[test]
fn a_job_of_one_pod_costs_six_writes() {
    let t = scenario();
    t.set_queue("max: {cpu: 1}");
    let before = writes(&t);
    let train = t.queue_plain(suspended(job("train", 1, endless("1"))));
    let w = train.wrapper();
    w.reaches("Running");
    t.until_usage("{cpu: 1, pods: 1}");
    t.finish("job", 1);
    w.reaches("Completed");
    assert_eq!(writes(&t).wrapping_sub(before), 6);
}

#[test]
fn a_new_leader_charges_running_work_first_and_keeps_the_order_of_waiting_work() {
    let t = scenario();
    t.set_queue("max: {cpu: 3}");
    t.kill_controller();
    let template = endless("1").set("spec.nodeSelector", t.node_labels());
    let running = t.queue_plain(job("z-running", 2, template).set("spec.completions", 9));
    let pods = t.until_pods(2, is_running);
    let first = t.queue_plain(suspended(job("y-first", 1, endless("1"))));
    t.until_seconds_after(first.created.time("metadata.creationTimestamp"), 1);
    let later = ["a", "b", "c"].map(|name| t.queue_plain(suspended(job(name, 1, endless("1")))));

    t.restart_controller(&[]);
    first.wrapper().reaches("Running");
    later
        .iter()
        .for_each(|job| job.says("False", "QueueMaxReached", &[]));
    t.until_usage("{cpu: 3, pods: 3}");
    assert!(pods.iter().all(|pod| is_running(&t.get(POD, pod.name()))));
    t.lab.wait("an Event on the Job", || {
        let told = t.kubectl(&["events", "--for=job/a"], "")?;
        told.contains("QueueMaxReached").then_some(()).ok_or(told)
    });

    // Its pods have no gate, so it cannot grow and keep running.
    running.patch("spec: {parallelism: 4}");
    running.says("False", "QueueMaxReached", &[]);
    later[1].wrapper().reaches("Running");
    t.set_queue("max: {cpu: 8}");
    running.wrapper().runs_attempt(2);
    assert!(is_gated(&running.get()["spec"]["template"]));
}
