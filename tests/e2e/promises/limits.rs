//! Running pods never pass a queue's `max`.

use crate::harness::*;
use crate::scenario;
use crate::sharing::{let_go, lingering, running, stopping_pod};

fn indexed(name: &str, pods: u32) -> Value {
    job(name, pods, endless("1")).set("spec.completionMode", "Indexed")
}

#[test]
fn a_replacement_waits_at_the_gate_while_the_stopping_pod_fills_the_queue() {
    let t = scenario();
    t.set_queue("max: {cpu: 2}");
    let pods = t.record(POD);
    let w = running(&t, wrapper("web", [deployment("web", 2, lingering("1"))]));
    t.delete(POD, t.running_pods("web", 2)[0].name());
    let record = w.until(|record| record["reason"] == "PodsGated");
    assert_mentions(
        record.text("message"),
        &["only 1 of 2 pods", "cpu is short by 1"],
    );
    t.until_usage("{cpu: 2, pods: 2}");

    let_go(&t, &stopping_pod(&t));
    t.running_pods("web", 2);
    w.until(|record| record["reason"] == "PodsUp");
    assert_eq!(pods.most_started(), 2);
}

#[test]
fn a_replacement_does_not_wait_where_the_queue_has_room_for_both() {
    let t = scenario();
    t.set_queue("max: {cpu: 2}");
    running(&t, wrapper("web", [deployment("web", 1, lingering("1"))]));
    let old = t.running_pods("web", 1).remove(0);
    t.delete(POD, old.name());
    t.until_pods(1, |pod| is_running(pod) && pod.uid() != old.uid());
    t.until_usage("{cpu: 2, pods: 2}");
}

#[test]
fn a_job_that_is_scaled_back_up_gets_only_the_room_that_is_left() {
    let t = scenario();
    t.set_queue("max: {cpu: 3}");
    let pods = t.record(POD);
    let scale = |size: u32| {
        t.patch(
            JOB,
            "elastic",
            json!({"spec": {"parallelism": size, "completions": size}}),
        )
    };
    let w = running(&t, wrapper("elastic", [indexed("elastic", 3)]));
    scale(1);
    let other = running(&t, gang("other", 2, endless("1")));
    scale(3);
    t.until_pods(2, is_gated);
    assert_mentions(
        w.until(|record| record["reason"] == "PodsGated")
            .text("message"),
        &["only 1 of 3 pods"],
    );
    t.until_usage("{cpu: 3, pods: 3}");

    t.finish("other", 2);
    other.reaches("Completed");
    t.running_pods("elastic", 3);
    w.until(|record| {
        record["reason"] == "PodsUp" && record.at("items.0.taskGroups.0.booked").is_null()
    });
    assert_eq!(pods.most_started(), 3);
}

#[test]
fn a_later_item_does_not_start_beyond_a_max_that_was_lowered_since_the_admission() {
    let t = scenario();
    t.set_queue("max: {cpu: 2}");
    let second = item(job("second", 2, endless("1"))).set("after", json!(["first"]));
    let w = running(&t, wrapper("line", [job("first", 1, endless("1")), second]));
    t.set_queue("max: {cpu: 1}");
    t.finish("first", 1);
    w.until(|record| record.text("message").contains("cpu is short by 1"));
    t.until_pods(2, is_gated);
    t.set_queue("max: {cpu: 2}");
    t.running_pods("second", 2);
}

#[test]
fn pods_of_an_unknown_kind_with_no_task_group_start_only_within_the_max() {
    let t = scenario();
    t.set_queue("max: {cpu: 1}");
    running(
        &t,
        wrapper(
            "custom",
            [object(crate::REPORT, "report").set("spec.pod", endless("1"))],
        ),
    );
    // The test plays the kind's operator.
    let template = t.get(crate::REPORT, "report").at("spec.pod").clone();
    for name in ["one", "two"] {
        t.create(pod(name, template.clone()));
    }
    t.running_pods("report", 1);
    t.until_pods(1, is_gated);
    t.until_usage("{cpu: 1, pods: 1}");
}
