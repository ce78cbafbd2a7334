//! Volumes, pod affinity, spread and added tolerations decide where a gang fits, as they do for kube-scheduler.
//! `tests/lab/fit` compares the two on many more cases.

use crate::LAB;
use crate::harness::*;

const ZONE: &str = "topology.kubernetes.io/zone";
const GPU: &str = "example.com/gpu";

fn zone(t: &Scenario, name: &str) -> String {
    format!("{}-{name}", t.namespace)
}

fn node_in(t: &Scenario, name: &str, size: &str) -> String {
    let node = t.node(size);
    t.patch(
        NODE,
        &node,
        json!({"metadata": {"labels": {ZONE: zone(t, name)}}}),
    );
    node
}

/// Creates the claim `data`, bound to a volume in this zone.
fn volume_in(t: &Scenario, name: &str) {
    let term =
        json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone(t, name)]}]});
    let volume = object(VOLUME, &t.namespace)
        .with(
            "spec",
            "{capacity: {storage: 1Gi}, accessModes: [ReadWriteMany]}",
        )
        .set(
            "spec.csi",
            json!({"driver": "disk.example.com", "volumeHandle": t.namespace}),
        )
        .set(
            "spec.nodeAffinity.required.nodeSelectorTerms",
            json!([term]),
        );
    t.create(volume);
    // A claim that comes earlier is bound only at the next full pass, up to 15 s later.
    t.until(VOLUME, &t.namespace, |volume| {
        volume.text("status.phase") == "Available"
    });
    let claim = object(VOLUME_CLAIM, "data")
        .with("spec", "{resources: {requests: {storage: 1Gi}}, accessModes: [ReadWriteMany], storageClassName: ''}")
        .set("spec.volumeName", t.namespace.as_str());
    t.create(claim);
    t.until(VOLUME_CLAIM, "data", |claim| {
        claim.text("status.phase") == "Bound"
    });
}

fn with_data(cpu: &str) -> Value {
    endless(cpu).with(
        "spec.volumes",
        "[{name: data, persistentVolumeClaim: {claimName: data}}]",
    )
}

fn of_app(app: &str) -> Value {
    endless("1").set("metadata.labels.app", app)
}

/// The row of `muster why` for the nodes, as the pods that are asked for, that fit and that are short.
#[track_caller]
pub fn pods_in_why(t: &Scenario, name: &str) -> String {
    let answer: Value =
        serde_json::from_str(&t.muster(&["why", name, "-o", "json"], "").ok()).unwrap();
    let row = answer
        .list("waiting.limits")
        .iter()
        .find(|row| row["source"] == "Nodes");
    let row = row.unwrap_or_else(|| panic!("{answer:#}"));
    ["asked", "free", "short"]
        .map(|key| row.text(key))
        .join(" ")
}

#[test]
fn a_gang_waits_for_its_claim_and_then_for_room_in_the_zone_of_its_volume() {
    let t = LAB.shared();
    node_in(&t, "a", "cpu: 8");
    node_in(&t, "b", "cpu: 2");
    let pods = t.record(POD);
    let train = t.submit(gang("train", 3, with_data("1")));
    train.until(|record| record.text("message").contains("data"));
    volume_in(&t, "b");
    train.waits("NodesFull", &["volume"]);
    assert_eq!(pods_in_why(&t, "train"), "3 2 1");
    assert_mentions(t.muster(&["why", "train"], "").ok(), &["volume"]);
    // A tenant may not read the volume, and is not told that it is missing.
    let told = Ran::of(start_muster(&t.tenant(), &["why", "train"]), "").ok();
    assert!(!told.contains("never"), "{told}");
    assert!(pods.created().is_empty());

    node_in(&t, "b", "cpu: 1");
    train.runs_attempt(1);
}

#[test]
fn a_gang_whose_pods_avoid_each_other_waits_for_enough_zones() {
    let t = LAB.shared();
    for name in ["a", "a", "b"] {
        node_in(&t, name, "cpu: 4");
    }
    let term = json!({"labelSelector": {"matchLabels": {"app": "apart"}}, "topologyKey": ZONE});
    let path = "spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution";
    let apart = t.submit(gang("apart", 3, of_app("apart").set(path, json!([term]))));
    apart.waits("NodesFull", &["anti-affinity"]);
    assert_eq!(pods_in_why(&t, "apart"), "3 2 1");
    assert!(t.list(POD).is_empty());

    node_in(&t, "c", "cpu: 4");
    apart.runs_attempt(1);
}

#[test]
fn a_gang_that_must_spread_waits_while_one_zone_is_full() {
    let t = LAB.shared();
    node_in(&t, "a", "cpu: 8");
    node_in(&t, "b", "cpu: 2");
    let in_b = endless("2").set("spec.nodeSelector", json!({ZONE: zone(&t, "b")}));
    t.submit(gang("holder", 1, in_b)).reaches("Running");
    let rule = json!([{
        "maxSkew": 1,
        "topologyKey": ZONE,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "even"}},
    }]);
    let even = t.submit(gang(
        "even",
        4,
        of_app("even").set("spec.topologySpreadConstraints", rule),
    ));
    even.waits("NodesFull", &["spread"]);
    assert_eq!(pods_in_why(&t, "even"), "4 1 3");

    t.finish("holder", 1);
    even.runs_attempt(1);
}

#[test]
fn only_work_in_the_zone_of_the_volume_is_evicted() {
    let t = LAB.shared();
    t.set_queue("preemption: {lowerPriority: true}");
    // The work in zone a is the younger, so it would be the first choice.
    let [in_b, in_a] = ["b", "a"].map(|name| {
        node_in(&t, name, "cpu: 2");
        let holder = t.submit(gang(name, 1, endless("2")));
        holder.reaches("Running");
        holder
    });
    volume_in(&t, "b");
    t.submit(gang("urgent", 1, with_data("2")).set("spec.priority", 2))
        .runs_attempt(1);
    in_b.until(|record| record.text("history.0.reason") == "Preempted");
    assert_eq!(in_a.stays("Running")["attempt"], 1);
}

/// One node whose GPU is tainted as the large clouds do it, and a gang that asks for two GPUs and tolerates nothing.
fn gang_for_tainted_gpus(t: &Scenario) -> Submitted<'_> {
    let node = t.node(&format!("{{cpu: 4, {GPU}: 2}}"));
    t.set_node(
        &node,
        &format!("taints: [{{key: {GPU}, value: present, effect: NoSchedule}}]"),
    );
    t.submit(gang(
        "train",
        2,
        endless("1").set(MAIN, json!({"resources": {"limits": {GPU: 1}}})),
    ))
}

#[test]
fn a_taint_named_after_a_resource_keeps_pods_away_where_no_plugin_adds_the_toleration() {
    let t = LAB.shared();
    let train = gang_for_tainted_gpus(&t);
    train.waits("NoSuitableNode", &["taint"]);
    train.stays("Pending");
    assert_eq!(pods_in_why(&t, "train"), "2 0 2");
}

#[test]
fn pods_tolerate_the_taint_of_their_resource_where_the_plugin_runs() {
    let t = LAB.exclusive();
    gang_for_tainted_gpus(&t).runs_attempt(1);
    t.submit(gang("plain", 1, endless("1")))
        .waits("NoSuitableNode", &["taint"]);

    let next = endless("1").set(MAIN, json!({"resources": {"limits": {GPU: 1}}}));
    t.submit(gang("next", 1, next)).waits("NodesFull", &[GPU]);
    assert_mentions(
        t.muster(&["why", "next"], "").ok(),
        &["Wait: there is room once"],
    );
}
