//! A task group that wants all of its pods in one zone.

use std::collections::BTreeSet;

use super::*;

const ZONE: &str = "topology.kubernetes.io/zone";

/// Zone a has one node of 2 CPUs, and zone b has two. Returns those of b.
fn two_zones() -> (Scenario, BTreeSet<String>) {
    let t = LAB.shared();
    let [_, b1, b2] = ["a", "b", "b"].map(|zone| {
        let node = t.node("cpu: 2");
        t.patch(NODE, &node, json!({"metadata": {"labels": {ZONE: zone}}}));
        node
    });
    t.catch_up();
    (t, [b1, b2].into())
}

fn zoned(name: &str, pods: u32, mode: &str) -> Value {
    let group =
        json!({"name": "main", "path": "spec.template", "topology": {"key": ZONE, "mode": mode}});
    gang(name, pods, endless("1")).set("spec.items.0.taskGroups", json!([group]))
}

fn nodes_of(pods: &[Value]) -> BTreeSet<String> {
    pods.iter()
        .map(|pod| pod.text("spec.nodeName").to_owned())
        .collect()
}

#[test]
fn a_required_zone_is_put_on_the_pods_and_waited_for() {
    let (t, zone_b) = two_zones();
    running(&t, zoned("first", 3, "Required"));
    let pods = t.running_pods("first", 3);
    assert_eq!(nodes_of(&pods), zone_b);
    pods.iter()
        .for_each(|pod| assert_eq!(pod.at("spec.nodeSelector")[ZONE], "b"));

    // Three CPUs are free, but not in one zone.
    let second = t.submit(zoned("second", 3, "Required"));
    second.waits("NodesFull", &[ZONE]);
    t.finish("first", 3);
    assert_eq!(nodes_of(&t.running_pods("second", 3)), zone_b);
}

#[test]
fn a_preferred_zone_is_kept_to_while_it_has_room() {
    let (t, zone_b) = two_zones();
    running(&t, zoned("first", 3, "Preferred"));
    assert_eq!(nodes_of(&t.running_pods("first", 3)), zone_b);
    running(&t, zoned("second", 3, "Preferred"));
    t.running_pods("second", 3)
        .iter()
        .for_each(|pod| assert!(pod.at("spec.nodeSelector")[ZONE].is_null()));
}
