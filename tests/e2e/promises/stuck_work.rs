//! No work is lost or left stuck by what happens around it.

use crate::harness::*;
use crate::kubeflow::driver_of;
use crate::sharing::{let_go, lingering, running, stopping_pod};
use crate::{LAB, scenario};

#[test]
fn half_a_gang_says_so_and_goes_back_in_line_with_no_retry_used() {
    let t = LAB.shared();
    let (_, drained) = (t.node("cpu: 1"), t.node("cpu: 1"));
    let half = job("half", 2, endless("1")).set("spec.backoffLimit", 9).set(
        "spec.podFailurePolicy",
        json!({"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}),
    );
    let w = running(
        &t,
        wrapper("half", [half]).set("spec.restart.policy", "Never"),
    );
    t.set_node(&drained, "unschedulable: true");
    t.evict(
        t.running_pods("half", 2)
            .iter()
            .find(|pod| pod.text("spec.nodeName") == drained)
            .unwrap(),
    );
    let record = w.until(|record| {
        record
            .text("message")
            .contains("only 1 of 2 pods are running")
    });
    assert_eq!(
        (record.text("state"), record["reason"] == "PodsUp"),
        ("Running", false)
    );

    w.set_spec("timeouts: {start: 2s}");
    let record = w.until(|record| record["state"] == "Pending");
    assert_eq!(
        (record.text("history.0.reason"), record.number("retries")),
        ("RoomLost", 0)
    );
    w.set_spec("timeouts: {start: 10m}");
    t.set_node(&drained, "unschedulable: false");
    w.runs_attempt(2);
}

#[test]
fn work_that_leaves_an_unhealthy_node_does_not_come_back_to_it() {
    let t = LAB.shared();
    let sick = t.node("cpu: 4");
    let rule = json!([{"resource": "cpu", "key": "health", "value": "bad"}]);
    let w = running(
        &t,
        gang("train", 2, endless("1")).set("spec.leaveUnhealthy", rule),
    );
    t.patch(NODE, &sick, yaml("metadata: {labels: {health: bad}}"));
    assert_eq!(w.waits("NoSuitableNode", &[])["attempt"], 1);

    let sound = t.node("cpu: 4");
    w.runs_attempt(2);
    for pod in t.running_pods("train", 2) {
        assert_eq!(pod.text("spec.nodeName"), sound);
        assert_mentions(
            pod.at("spec.affinity").to_string(),
            &["health", "NotIn", "bad"],
        );
    }
}

#[test]
fn a_gang_whose_quota_is_lowered_while_it_starts_goes_back_in_line() {
    let t = scenario();
    t.quota("pods", "hard: {pods: 2}");
    // Its pods are refused until their account exists, which leaves time to lower the quota.
    let w = t.submit(
        gang(
            "late",
            2,
            endless("1").set("spec.serviceAccountName", "late"),
        )
        .set("spec.restart.policy", "Never"),
    );
    w.reaches("Starting");
    t.patch(RESOURCE_QUOTA, "pods", yaml("spec: {hard: {pods: '1'}}"));
    let record = w.waits("ResourceQuotaExceeded", &["short by 1"]);
    assert_eq!(
        (record.text("history.0.reason"), record.number("retries")),
        ("RoomLost", 0)
    );
}

#[test]
fn a_crashed_wrapper_keeps_its_room_through_the_teardown_and_a_short_pause() {
    let t = scenario();
    t.set_queue("max: {cpu: 2}");
    let stream = wrapper(
        "stream",
        [
            job("main", 1, endless("1")),
            deployment("side", 1, lingering("1")),
        ],
    );
    let stream = running(
        &t,
        stream.with("spec.restart", "{policy: Always, backoff: {initial: 2s}}"),
    );
    let younger = t.submit(gang("younger", 1, endless("1")));
    younger.waits("QueueMaxReached", &[]);
    t.fail("main");
    let side = stopping_pod(&t);
    assert_eq!(stream.record()["keepsRoom"], true);
    let_go(&t, &side);
    stream.runs_attempt(2);
    assert_eq!(younger.stays("Pending")["attempt"], 0);
}

#[test]
fn an_edited_stream_keeps_its_room_from_work_that_is_ahead_of_it_in_line() {
    let t = scenario();
    t.set_queue("max: {pods: 2}");
    let stream = t.submit(kubeflow_spark("pi").with(
        "spec",
        "{executor: {instances: 1}, restartPolicy: {type: Always}}",
    ));
    driver_of(&t, 1);
    let urgent = t.submit(gang("urgent", 2, endless("1")).set("spec.priority", 1));
    urgent.waits("QueueMaxReached", &[]);
    stream.set_spec("arguments: ['edited']");
    driver_of(&t, 2);
    assert_eq!(urgent.stays("Pending")["attempt"], 0);
}
