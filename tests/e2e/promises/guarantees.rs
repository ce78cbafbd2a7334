//! A queue gets its guarantee, whoever holds the room.

use crate::LAB;
use crate::harness::*;
use crate::sharing::{assert_untouched, in_queue, preempted, running, single};

/// Two queues that are each guaranteed 2 CPUs, and nodes of these sizes.
pub fn two_teams(nodes: &[&str]) -> (Scenario, String, String) {
    let t = LAB.shared();
    nodes.iter().for_each(|size| drop(t.node(size)));
    let [a, b] = ["a", "b"].map(|name| t.child_queue(name, "guaranteed: {cpu: 2}"));
    (t, a, b)
}

#[test]
fn a_parent_takes_work_only_if_it_says_so_and_that_work_borrows() {
    let (t, a, _) = two_teams(&["cpu: 4"]);
    let in_parent = t.submit(single("in-parent", "4"));
    in_parent.waits("QueueClosed", &[&t.queue, "acceptsWork"]);
    t.set_queue("acceptsWork: true");
    in_parent.reaches("Running");
    running(&t, in_queue(&a, single("owner", "2")));
    assert_mentions(preempted(&in_parent), &[&a]);
}

#[test]
fn what_runs_in_a_queue_goes_on_when_it_gets_a_child_and_what_waits_is_told() {
    let t = LAB.shared();
    t.node("cpu: 2");
    let first = running(&t, single("first", "2"));
    let second = t.submit(single("second", "2"));
    second.waits("NodesFull", &[]);
    t.child_queue("child", "{}");
    second.waits("QueueClosed", &["acceptsWork"]);
    assert_untouched(&first);
    t.until_usage("{cpu: 2, pods: 1}");
}

#[test]
fn the_default_queue_closes_to_a_namespace_that_is_given_a_queue() {
    let t = LAB.shared();
    let submit = |name: &str| {
        t.follow(t.create(in_queue("root.default", wrapper(name, [config_map(name)]))))
    };
    let before = submit("before");
    before.reaches("Running");

    t.set_queue(&format!(
        "namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {}}}}}",
        t.namespace
    ));
    let after = submit("after");
    after.waits("NamespaceNotAllowed", &[&t.queue, "root.default"]);
    assert_untouched(&before);

    t.patch(
        NAMESPACE,
        &t.namespace,
        yaml("metadata: {annotations: {muster.dev/queue: elsewhere}}"),
    );
    t.set_queue("namespaceSelector: null");
    after.waits("NamespaceNotAllowed", &["root.elsewhere"]);
    t.patch(
        NAMESPACE,
        &t.namespace,
        yaml("metadata: {annotations: null}"),
    );
    after.reaches("Running");
}

#[test]
fn orphaned_work_is_reclaimed() {
    let (t, a, b) = two_teams(&["cpu: 4"]);
    running(&t, in_queue(&b, gang("orphaned", 2, endless("2"))));
    t.kubectl(
        &[
            "delete",
            "wrappers.muster.dev",
            "orphaned",
            "--cascade=orphan",
        ],
        "",
    )
    .unwrap();
    t.catch_up();
    t.until_pods(2, is_running);
    running(&t, in_queue(&a, single("owner", "2")));
    t.until_pods(0, |pod| {
        pod.name().starts_with("orphaned") && is_running(pod)
    });
    t.until_usage("{cpu: 2, pods: 1}");
}

#[test]
fn the_replacement_of_a_drained_pod_reclaims() {
    let (t, a, b) = two_teams(&["cpu: 2"; 3]);
    let retrying = job("owner", 1, endless("2")).set("spec.backoffLimit", 6);
    let owner = running(&t, in_queue(&a, wrapper("owner", [retrying])));
    let kept = running(
        &t,
        in_queue(&b, single("kept", "2")).set("spec.priority", 1),
    );
    let borrower = running(&t, in_queue(&b, single("borrower", "2")));
    let pod = t.running_pods("owner", 1).remove(0);
    t.set_node(pod.text("spec.nodeName"), "unschedulable: true");
    t.evict(&pod);

    assert_mentions(preempted(&borrower), &["/owner", &a]);
    t.until_pods(1, |new| {
        new.name().starts_with("owner") && new.uid() != pod.uid() && is_running(new)
    });
    assert_eq!(owner.record()["attempt"], 1);
    assert_untouched(&kept);
}

#[test]
fn a_borrowers_grace_period_is_capped_by_its_queue() {
    let (t, a, b) = two_teams(&["cpu: 4"]);
    t.set_queue("preemption: {maxGracePeriod: 45s}");
    let week = crate::sharing::lingering("4").set("spec.terminationGracePeriodSeconds", 604_800);
    running(&t, in_queue(&b, gang("slow", 1, week)));
    let owner = t.submit(in_queue(&a, single("owner", "2")));
    let pod = t
        .until_pods(1, |pod| pod["metadata"]["deletionGracePeriodSeconds"] == 45)
        .remove(0);
    crate::sharing::let_go(&t, &pod);
    owner.reaches("Running");
}
