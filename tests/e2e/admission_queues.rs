//! What a queue and its ancestors allow.

use crate::harness::*;
use crate::{LAB, scenario};

fn in_queue(queue: &str, name: &str, pods: u32) -> Value {
    gang(name, pods, endless("1")).set("spec.queue", queue)
}

#[test]
fn a_gang_waits_for_room_under_the_max_and_a_smaller_one_passes_it() {
    let t = scenario();
    t.set_queue("max: {cpu: 4}");
    t.submit(gang("first", 3, endless("1"))).reaches("Running");
    let second = t.submit(gang("second", 2, endless("1250m")));
    let status = second.waits("QueueMaxReached", &[&t.queue, "cpu", "short by 1500m"]);
    assert_eq!(
        amounts(&status["request"]),
        amounts(&yaml("{cpu: 2500m, pods: 2}"))
    );
    assert!(t.find(JOB, "second").is_none());

    t.submit(gang("small", 1, endless("1"))).reaches("Running");
    t.until_queue(|status| status["running"] == 2 && status["pending"] == 1);
    t.finish("first", 3);
    second.reaches("Running");
    t.until_usage("{cpu: 3500m, pods: 3}");
}

#[test]
fn the_max_of_an_ancestor_binds_all_queues_below_it() {
    let t = scenario();
    t.set_queue("max: {cpu: 3}");
    let (left, right) = (
        t.child_queue("left", "max: {cpu: 10}"),
        t.child_queue("undefined.right", "{}"),
    );
    t.submit(in_queue(&left, "first", 2)).reaches("Running");
    let second = t.submit(in_queue(&right, "second", 2));
    second.waits("QueueMaxReached", &[&t.queue, "cpu", "short by 1"]);
    t.until_usage("{cpu: 2, pods: 2}");
    t.finish("first", 2);
    second.reaches("Running");
}

#[test]
fn a_max_may_name_any_resource_and_limits_only_what_it_names() {
    let t = LAB.shared();
    t.node("{cpu: 64, example.com/fpga: 8}");
    t.set_queue("max: {example.com/fpga: 1, pods: 3}");
    let fpga = endless("1").with(MAIN, "resources: {limits: {example.com/fpga: 1}}");
    t.submit(gang("fpga", 2, fpga))
        .waits("QueueMaxReached", &["example.com/fpga", "short by 1"]);
    t.submit(gang("many", 5, endless("1")))
        .waits("QueueMaxReached", &["pods", "short by 2"]);
    t.submit(gang("large", 1, endless("60"))).reaches("Running");
}

#[test]
fn a_max_lowered_below_usage_admits_nothing_more_and_is_reported() {
    let t = scenario();
    t.set_queue("max: {cpu: 4}");
    let first = t.submit(gang("first", 3, endless("1")));
    first.reaches("Running");
    t.set_queue("max: {cpu: 1}");
    let status = t.until_queue(|status| millis(status.at("excess.cpu")) == 2000);
    assert!(!status.holds("WithinMax"));
    let second = t.submit(gang("second", 1, endless("500m")));
    second.waits("QueueMaxReached", &["short by 2500m"]);
    first.stays("Running");

    t.finish("first", 3);
    second.reaches("Running");
    t.until_queue(|status| status.holds("WithinMax") && status["excess"].is_null());
}

#[test]
fn max_running_counts_the_wrappers_of_all_queues_below() {
    let t = scenario();
    t.set_queue("{maxRunning: 1, acceptsWork: true}");
    let child = t.child_queue("child", "{}");
    t.submit(in_queue(&child, "first", 1)).reaches("Running");
    let second = t.submit(gang("second", 1, endless("1")));
    second.waits("QueueMaxRunningReached", &[&t.queue]);
    t.finish("first", 1);
    second.reaches("Running");
}

#[test]
fn a_namespace_must_match_the_selector_of_every_ancestor() {
    let t = scenario();
    t.set_queue("namespaceSelector: {matchLabels: {team: vision}}");
    let w = t.submit(in_queue(&t.child_queue("open", "{}"), "work", 1));
    w.waits("NamespaceNotAllowed", &[&t.queue]);
    t.patch(
        NAMESPACE,
        &t.namespace,
        yaml("metadata: {labels: {team: vision}}"),
    );
    w.reaches("Running");
}

#[test]
fn a_held_queue_admits_nothing_below_it_and_lets_what_runs_go_on() {
    let t = scenario();
    let first = t.submit(gang("first", 1, endless("1")));
    first.reaches("Running");
    t.set_queue("state: Held");
    let second = t.submit(in_queue(&t.child_queue("child", "{}"), "second", 1));
    second.waits("QueueClosed", &[&t.queue]);
    t.until_queue(|status| status["state"] == "Held" && !status.holds("Ready"));
    assert_eq!(first.states(), ["Running"]);

    t.set_queue("state: Open");
    second.reaches("Running");
    t.until_queue(|status| status.holds("Ready"));
}

#[test]
fn a_draining_queue_puts_its_wrappers_back_in_line_and_uses_no_retry() {
    let t = scenario();
    let patient =
        t.submit(gang("patient", 2, endless("1")).with("spec.restart", "{policy: Never}"));
    let fragile =
        t.submit(gang("fragile", 1, endless("1")).with("spec.restart", "{onPreemption: Fail}"));
    t.until_pods(3, is_running);
    t.until_usage("{cpu: 3, pods: 3}");

    t.set_queue("state: Draining");
    fragile.fails("Preempted", &[]);
    patient.waits("QueueClosed", &[]);
    t.until_pods(0, is_live);
    t.until_usage("{}");

    t.set_queue("state: Open");
    let status = patient.runs_attempt(2);
    assert_eq!(
        (status.text("history.0.reason"), status.number("retries")),
        ("Preempted", 0)
    );
}

#[test]
fn a_wrapper_waits_for_a_queue_that_does_not_exist() {
    let t = scenario();
    let name = format!("{}.later", t.queue);
    let w = t.submit(in_queue(&name, "work", 1));
    w.waits("QueueNotFound", &[&name]);
    // An ancestor that exists only by implication takes no wrappers.
    t.child_queue("later.below", "{}");
    w.stays("Pending");
    t.child_queue("later", "acceptsWork: true");
    w.reaches("Running");
}

#[test]
fn a_waiting_wrapper_can_move_to_another_queue() {
    let t = scenario();
    let (full, free) = (
        t.child_queue("full", "max: {cpu: 0}"),
        t.child_queue("free", "{}"),
    );
    let w = t.submit(in_queue(&full, "work", 1));
    w.waits("QueueMaxReached", &[&full]);
    w.set_spec(&format!("queue: {free}"));
    assert_eq!(w.reaches("Running").text("queue"), free);
}

#[test]
fn the_queue_comes_from_the_spec_then_the_label_then_the_namespace_then_the_default() {
    let t = scenario();
    let empty = |name: &str| wrapper(name, [config_map(name)]);
    let queue_of = |manifest| {
        t.follow(t.create(manifest))
            .reaches("Running")
            .text("queue")
            .to_owned()
    };
    assert_eq!(queue_of(empty("default")), "root.default");

    t.set_queue("acceptsWork: true");
    let annotated = t.child_queue("annotated", "{}");
    t.patch(
        NAMESPACE,
        &t.namespace,
        json!({"metadata": {"annotations": {"muster.dev/queue": annotated}}}),
    );
    let named = t.child_queue("two-words", "{}");
    assert_eq!(queue_of(empty("namespace")), annotated);
    assert_eq!(queue_of(t.queued(empty("label"))), t.queue);
    assert_eq!(
        queue_of(
            t.queued(empty("spec"))
                .set("spec.queue", format!("{}.Two_Words", t.namespace))
        ),
        named
    );
}

fn set_alias(t: &Scenario, queue: &str, namespace: &str, name: &str) {
    let aliases = json!([{"namespace": namespace, "name": name}]);
    t.patch(QUEUE, queue, json!({"spec": {"aliases": aliases}}));
}

#[test]
fn waiting_work_follows_an_alias_which_leads_to_the_first_queue_that_has_it() {
    let t = scenario();
    let [a, b] = ["a", "b"].map(|name| t.child_queue(name, "state: Held"));
    let w = t.submit(in_queue("Short_Name", "work", 1));
    w.waits("QueueNotFound", &["root.short-name"]);
    set_alias(&t, &b, &t.namespace, "short-name");
    w.waits("QueueClosed", &[&b]);

    set_alias(&t, &a, &t.namespace, "short-name");
    w.waits("QueueClosed", &[&a]);
    for (queue, other) in [(&a, &b), (&b, &a)] {
        let warning = format!(
            "{other} also has the alias short-name in namespace {}, and the alias leads to {a}",
            t.namespace
        );
        t.until(QUEUE, queue, |queue| {
            *queue.at("status.warnings") == json!([warning])
        });
    }

    set_alias(&t, &a, "elsewhere", "short-name");
    w.waits("QueueClosed", &[&b]);
    t.until(QUEUE, &b, |queue| queue.at("status.warnings").is_null());
}

#[test]
fn the_alias_default_takes_work_without_a_queue_and_gives_no_access() {
    let t = scenario();
    let empty = |name: &str| wrapper(name, [config_map(name)]);
    set_alias(&t, &t.queue, &t.namespace, "default");
    let unnamed = t.follow(t.create(empty("unnamed")));
    assert_eq!(unnamed.reaches("Running").text("queue"), t.queue);
    t.submit(empty("around").set("spec.queue", "root.default"))
        .waits("NamespaceNotAllowed", &[&t.queue]);

    t.set_queue("namespaceSelector: {matchLabels: {team: other}}");
    t.follow(t.create(empty("refused")))
        .waits("NamespaceNotAllowed", &["namespaceSelector"]);
}

#[test]
fn a_queue_puts_its_tolerations_on_the_pods_and_books_its_overhead() {
    let t = LAB.shared();
    let node = t.node("cpu: 4");
    t.set_node(&node, "taints: [{key: batch, effect: NoSchedule}]");
    t.set_queue("{tolerations: [{key: batch, operator: Exists}], podOverhead: {cpu: 100m}}");
    t.submit(in_queue(&t.child_queue("child", "{}"), "work", 2));
    for pod in t.running_pods("work", 2) {
        assert_eq!(*pod.at("spec.nodeSelector"), t.node_labels());
    }
    t.until_usage("{cpu: 2200m, pods: 2}");
}
