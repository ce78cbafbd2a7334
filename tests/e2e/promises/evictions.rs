//! Nothing is evicted in vain, or against the rules of Kubernetes.

use super::guarantees::two_teams;
use crate::harness::*;
use crate::sharing::{
    assert_untouched, in_queue, let_go, lingering, preempted, running, single, stopping_pod,
};

#[test]
fn a_gang_whose_class_never_preempts_goes_first_and_waits() {
    let t = crate::LAB.shared();
    t.node("cpu: 2");
    t.set_queue("preemption: {lowerPriority: true}");
    t.create(
        object(PRIORITY_CLASS, &t.namespace).with("", "{value: 100, preemptionPolicy: Never}"),
    );
    let low = running(&t, single("low", "2"));
    let older = t.submit(single("older", "2"));
    let polite =
        t.submit(single("polite", "2").set("spec.priorityClassName", t.namespace.as_str()));
    polite.waits("NodesFull", &[]);
    assert_untouched(&low);
    t.finish("low", 1);
    polite.reaches("Running");
    assert_eq!(older.record()["attempt"], 0);
}

/// Muster cannot know that no volume will come, so it nominates a node, and kube-scheduler then finds that the pod fits none.
#[test]
fn a_pod_that_never_preempts_and_fits_no_node_loses_its_nomination() {
    let t = crate::LAB.shared();
    let node = t.node("cpu: 2");
    t.create(
        object(PRIORITY_CLASS, &t.namespace).with("", "{value: 100, preemptionPolicy: Never}"),
    );
    let template = unprovisioned("1");
    let pods = t.record(POD);
    t.submit(gang(
        "polite",
        1,
        template.set("spec.priorityClassName", t.namespace.as_str()),
    ));
    let is_refused = |pod: &Value| {
        pod.at("status.conditions")
            .to_string()
            .contains("Unschedulable")
    };
    t.until_pods(1, |pod| {
        is_refused(pod) && pod.text("status.nominatedNodeName").is_empty()
    });
    assert!(
        pods.changes()
            .iter()
            .any(|change| change.object.text("status.nominatedNodeName") == node)
    );
}

#[test]
fn a_victim_under_a_disruption_budget_comes_last_and_the_other_is_marked() {
    let (t, a, b) = two_teams(&["cpu: 4"]);
    let other = running(
        &t,
        in_queue(&b, gang("other", 1, lingering("2"))).set("spec.priority", 1),
    );
    let covered = running(
        &t,
        in_queue(
            &b,
            gang(
                "covered",
                1,
                endless("2").with("metadata.labels", "app: db"),
            ),
        ),
    );
    let budget = "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: db},
        spec: {minAvailable: 1, selector: {matchLabels: {app: db}}}}";
    t.kubectl(&["create", "-f", "-"], &yaml(budget).to_string())
        .unwrap();
    t.catch_up();

    let owner = t.submit(in_queue(&a, single("owner", "2")));
    let pod = stopping_pod(&t);
    t.until(POD, pod.name(), |pod| {
        pod["status"].holds("DisruptionTarget")
    });
    let_go(&t, &pod);
    owner.reaches("Running");
    preempted(&other);
    assert_untouched(&covered);
}

#[test]
fn a_gang_that_has_lost_work_is_safe_for_a_time_and_is_then_reclaimed_with_no_other_event() {
    let (t, a, b) = two_teams(&["cpu: 4"]);
    let borrower = running(&t, in_queue(&b, single("borrower", "4")));
    t.until_seconds_after(jiff::Timestamp::now(), 5);
    running(&t, in_queue(&a, single("first", "1")));
    t.finish("first", 1);
    borrower.runs_attempt(2);
    let second = running(&t, in_queue(&a, single("second", "1")));

    let admitted = |record: Value| {
        record
            .text("admittedAt")
            .parse::<jiff::Timestamp>()
            .unwrap()
    };
    let restarted = borrower
        .records()
        .into_iter()
        .find(|record| record["attempt"] == 2)
        .unwrap();
    assert!(
        admitted(second.record())
            .duration_since(admitted(restarted))
            .as_secs()
            >= 5
    );
}
