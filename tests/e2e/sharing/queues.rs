//! Weights, further queues, and what a Queue's status says of sharing.

use super::*;

#[track_caller]
fn until_status(t: &Scenario, queue: &str, test: impl Fn(&Value) -> bool) -> Value {
    t.until(QUEUE, queue, |queue| {
        queue["status"].is_object() && test(&queue["status"])
    })["status"]
        .take()
}

fn cpus(status: &Value, field: &str) -> i128 {
    millis(&status[field]["cpu"]) / 1000
}

#[test]
fn siblings_share_by_weight() {
    let t = on_node("cpu: 64");
    t.set_queue("{state: Held, max: {cpu: 4}}");
    let (light, heavy) = (
        t.child_queue("light", "weight: 1"),
        t.child_queue("heavy", "weight: 3"),
    );
    for (name, queue) in [("light", &light), ("heavy", &heavy)] {
        for index in 0..4 {
            t.create(in_queue(queue, single(&format!("{name}-{index}"), "1")));
        }
    }
    t.until_queue(|status| status["pending"] == 8);
    t.set_queue("state: Open");
    until_status(&t, &light, |status| {
        status["running"] == 1 && cpus(status, "fairShare") == 1
    });
    until_status(&t, &heavy, |status| {
        status["running"] == 3 && cpus(status, "fairShare") == 3
    });
}

#[test]
fn a_queue_shows_what_it_has_borrowed() {
    let t = on_node("cpu: 8");
    let [a, b] = ["a", "b"].map(|name| t.child_queue(name, "guaranteed: {cpu: 3}"));
    running(&t, in_queue(&a, single("within", "2")));
    running(&t, in_queue(&b, single("beyond", "5")));
    assert!(until_status(&t, &a, |status| cpus(status, "usage") == 2)["borrowed"].is_null());
    until_status(&t, &b, |status| {
        amounts(&status["borrowed"]) == amounts(&yaml("cpu: 2"))
    });
    t.finish("beyond", 1);
    until_status(&t, &b, |status| {
        status["borrowed"].is_null() && status["fairShare"].is_null()
    });
}

#[test]
fn a_queue_that_contradicts_its_parent_says_so_until_that_is_mended() {
    let t = LAB.shared();
    t.set_queue("max: {cpu: 4}");
    let child = t.child_queue("child", "guaranteed: {cpu: 6}");
    let status = until_status(&t, &child, |status| !status.holds("Consistent"));
    assert_mentions(
        &status["warnings"],
        &["guaranteed cpu 6", &t.queue, "max of 4"],
    );
    t.until_queue(|status| !status.holds("Consistent"));

    t.patch(QUEUE, &child, yaml("spec: {guaranteed: {cpu: 4}}"));
    until_status(&t, &child, |status| {
        status.holds("Consistent") && status["warnings"].is_null()
    });
    t.until_queue(|status| status.holds("Consistent"));
}

#[test]
fn a_wrapper_is_charged_to_its_additional_queues_and_must_fit_them() {
    let t = on_node("cpu: 64");
    let (team, project) = (t.child_queue("team", "{}"), format!("{}.project", t.queue));
    let both =
        |name| in_queue(&team, single(name, "2")).set("spec.additionalQueues", json!([project]));
    let first = t.submit(both("first"));
    first.waits("QueueNotFound", &[&project]);
    t.child_queue("project", "max: {cpu: 3}");
    first.reaches("Running");
    let second = t.submit(both("second"));
    second.waits("QueueMaxReached", &[&project]);
    for queue in [&team, &project, &t.queue] {
        until_status(&t, queue, |status| {
            cpus(status, "usage") == 2 && status["pending"] == 1
        });
    }
    running(&t, in_queue(&team, single("team-only", "2")));

    t.finish("first", 1);
    second.reaches("Running");
    t.delete_all(WRAPPER).unwrap();
    until_status(&t, &project, |status| status["usage"].is_null());
}
