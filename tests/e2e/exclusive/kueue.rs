//! Work as Kueue leaves it, under imported queues. `tests/neighbours/kueue/moving.rs` has the move from a real Kueue.

use super::scenario;
use crate::harness::*;

const QUOTAS: &str = "
apiVersion: kueue.x-k8s.io/v1beta1
kind: ClusterQueue
metadata: {name: NAME}
spec:
  namespaceSelector: {}
  resourceGroups: [{coveredResources: [cpu], flavors: [{name: any, resources: [{name: cpu, nominalQuota: 2}]}]}]
---
{apiVersion: kueue.x-k8s.io/v1beta1, kind: ResourceFlavor, metadata: {name: any}}
---
{apiVersion: kueue.x-k8s.io/v1beta1, kind: LocalQueue, metadata: {name: one}, spec: {clusterQueue: NAME}}
---
{apiVersion: kueue.x-k8s.io/v1beta1, kind: LocalQueue, metadata: {name: two}, spec: {clusterQueue: NAME}}
---
{apiVersion: kueue.x-k8s.io/v1beta1, kind: WorkloadPriorityClass, metadata: {name: high}, value: 9}
";
const FINALIZER: &str = "kueue.x-k8s.io/managed";

fn in_queue(object: Value, local_queue: &str) -> Value {
    object.set(
        "metadata.labels",
        json!({"kueue.x-k8s.io/queue-name": local_queue}),
    )
}

/// The only pod of a pod group.
fn member(t: &Scenario, name: &str) -> Value {
    in_queue(t.plain_pod(name, endless("1")), "two")
        .set(
            "metadata.labels",
            json!({"kueue.x-k8s.io/pod-group-name": name}),
        )
        .with(
            "metadata.annotations",
            "kueue.x-k8s.io/pod-group-total-count: '1'",
        )
        .set("metadata.finalizers", json!([FINALIZER]))
}

#[test]
fn running_work_is_charged_and_waiting_work_starts_by_kueues_priorities() {
    let t = scenario();
    t.kill_controller();
    let imported = t.muster(
        &["import", "kueue", "-f", "-"],
        &QUOTAS.replace("NAME", &t.namespace),
    );
    assert_mentions(&imported.err, &["coveredResources"]);
    t.kubectl(&["apply", "-f", "-"], &imported.ok()).unwrap();

    let placed = endless("1").set("spec.nodeSelector", t.node_labels());
    t.create(in_queue(job("running", 1, placed), "one"));
    t.create(member(&t, "running-group"));
    t.create(in_queue(job("a-last", 1, endless("1")), "one").set("spec.suspend", true));
    t.create(
        member(&t, "z-first")
            .with("metadata.labels", "kueue.x-k8s.io/priority-class: high")
            .with(
                "spec",
                "schedulingGates: [{name: kueue.x-k8s.io/admission}]",
            ),
    );
    let (running, pods) = (t.until_pods(2, is_running), t.record(POD));
    t.restart_controller(&["--kueue-labels"]);

    t.until_queue(|status| status["running"] == 2 && status["pending"] == 2);
    t.until_usage("{cpu: 2, pods: 2}");
    t.until_pods(0, |pod| {
        pod.list("metadata.finalizers").contains(&json!(FINALIZER))
    });
    t.end_pod(&running[0], 0);
    t.until(POD, "z-first", is_running);
    assert_eq!(t.get(JOB, "a-last")["spec"]["suspend"], true);
    assert!(is_running(&t.get(POD, running[1].name())));
    t.end_pod(&running[1], 0);
    t.until_pods(1, |pod| {
        pod.label("job-name") == "a-last" && is_running(pod)
    });

    assert_eq!((pods.most_started(), pods.created().len()), (2, 4));
    // Muster would adopt them again in every later test that reads Kueue's labels.
    [JOB, POD]
        .into_iter()
        .for_each(|kind| t.delete_all(kind).unwrap());
}
