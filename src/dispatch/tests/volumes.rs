//! Node fit for pods with volumes.

use std::sync::Arc;

use muster_api::Reason;
use muster_workload::resources::PodVolume;
use muster_workload::testing::pod_template;

use super::manifests::{Cluster, assert_says, job};
use crate::FitKind::{CsiNodes, StorageClasses, VolumeClaims, Volumes};

const DATA: &str = "volumes: [{name: d, persistentVolumeClaim: {claimName: data}}]";
const SCRATCH: &str =
    "volumes: [{name: s, ephemeral: {volumeClaimTemplate: {spec: {storageClassName: fast}}}}]";

/// Zone a has the smaller nodes, which a pod without a volume would take.
fn zones() -> Cluster {
    let mut cluster = Cluster::default();
    for (name, cpu, zone) in [("a1", 2, "a"), ("a2", 2, "a"), ("b1", 3, "b")] {
        cluster.add_node(name, cpu, &format!("zone: {zone}"));
    }
    cluster
}

fn bind_in_zone_b(cluster: &mut Cluster, modes: &str) {
    let affinity = "{required: {nodeSelectorTerms: [matchExpressions: [{key: zone, operator: In, values: [b]}]]}}";
    cluster.apply(
        Volumes,
        "pv",
        &format!("spec: {{claimRef: {{}}, csi: {{driver: disk}}, nodeAffinity: {affinity}}}"),
    );
    cluster.apply(
        VolumeClaims,
        "data",
        &format!("spec: {{volumeName: pv, accessModes: [{modes}]}}"),
    );
}

fn add_class(cluster: &mut Cluster, more: &str) {
    cluster.apply(
        StorageClasses,
        "fast",
        &format!("provisioner: disk, volumeBindingMode: WaitForFirstConsumer, {more}"),
    );
}

#[test]
fn a_gang_goes_where_its_bound_volume_is_or_waits() {
    let mut cluster = zones();
    bind_in_zone_b(&mut cluster, "ReadWriteMany");
    assert_eq!(cluster.outcome(&[job("w", 3, DATA)]), "b1=3");
    let outcome = cluster.outcome(&[job("w", 4, DATA)]);
    assert_says(&outcome, "room for 3 of 4 pods");
    assert_says(&outcome, "2 out of reach of its volume");
}

#[test]
fn a_claim_that_is_missing_or_unbound_is_a_reason_to_wait_unless_it_is_an_item() {
    let mut cluster = zones();
    assert_eq!(
        cluster.outcome(&[job("w", 1, DATA)]),
        "InputMissing: the PersistentVolumeClaim data does not exist"
    );
    let claim = "{name: c, template: {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {}}}";
    assert_eq!(cluster.outcome(&[claim.into(), job("w", 1, DATA)]), "a1=1");
    cluster.apply(VolumeClaims, "data", "spec: {}");
    assert_says(
        &cluster.outcome(&[job("w", 1, DATA)]),
        "data is not bound to a volume",
    );
}

#[test]
fn a_waiting_gang_starts_when_its_claim_is_bound() {
    let (mut cluster, key) = (zones(), super::world::key("w"));
    let pending = cluster.pending("w", cluster.gang("w", &[job("w", 1, DATA)]));
    cluster.dispatcher.set_pending(&key, Some(pending));
    assert!(cluster.dispatcher.cycle(Default::default()).is_empty());
    assert_eq!(
        cluster.dispatcher.why(&key).unwrap().reason,
        Reason::InputMissing
    );
    bind_in_zone_b(&mut cluster, "ReadWriteMany");
    assert_eq!(
        cluster.dispatcher.cycle(Default::default())[0].admitted(),
        Some(&key)
    );
}

#[test]
fn a_new_volume_keeps_to_the_allowed_topologies_of_its_class() {
    let mut cluster = zones();
    add_class(
        &mut cluster,
        "allowedTopologies: [matchLabelExpressions: [{key: zone, values: [b]}]]",
    );
    assert_eq!(cluster.outcome(&[job("w", 2, SCRATCH)]), "b1=2");
    assert_says(
        &cluster.outcome(&[job("w", 4, SCRATCH)]),
        "2 outside the allowedTopologies",
    );
}

#[test]
fn pods_that_share_an_unbound_claim_stay_in_one_zone_and_follow_the_first() {
    let mut cluster = zones();
    add_class(&mut cluster, "");
    cluster.apply(VolumeClaims, "data", "spec: {storageClassName: fast}");
    assert_eq!(cluster.outcome(&[job("w", 5, DATA)]), "a1=2 a2=2 b1=1");
    cluster.apply(
        CsiNodes,
        "a1",
        "spec: {drivers: [{name: disk, topologyKeys: [zone]}]}",
    );
    assert_says(
        &cluster.outcome(&[job("w", 5, DATA)]),
        "apart from its shared volume by zone",
    );
    assert_eq!(cluster.outcome(&[job("w", 3, DATA)]), "b1=3");
    cluster.submit("w", &[job("w", 4, DATA)]).unwrap();
    cluster.create_pods("w", 0, 0..4);
    let first = cluster.release("w");
    assert_eq!((first.len(), cluster.release("w").len()), (1, 0));
    cluster.bind("w", &first[0]);
    assert_eq!(cluster.release("w").len(), 3);
}

#[test]
fn pods_wait_at_the_gate_for_the_volume_of_a_claim_that_their_gang_has_created() {
    let mut cluster = zones();
    cluster.apply(StorageClasses, "eager", "provisioner: disk");
    let claim = "{name: c, template: {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: eager}}}";
    cluster
        .submit("w", &[job("w", 2, DATA), claim.into()])
        .unwrap();
    cluster.apply(VolumeClaims, "data", "spec: {storageClassName: eager}");
    cluster.create_pods("w", 0, 0..2);
    assert!(cluster.release("w").is_empty());
    bind_in_zone_b(&mut cluster, "ReadWriteMany");
    assert_eq!(
        Vec::from_iter(
            cluster
                .release("w")
                .iter()
                .map(|pod| cluster.label(pod, "zone"))
        ),
        ["b", "b"]
    );
}

#[test]
fn a_class_without_a_provisioner_has_room_for_as_many_pods_as_it_has_free_volumes() {
    let mut cluster = zones();
    cluster.apply(
        StorageClasses,
        "fast",
        "provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer",
    );
    let on_b1 = "{required: {nodeSelectorTerms: [matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [b1]}]]}}";
    cluster.apply(
        Volumes,
        "local",
        &format!("spec: {{storageClassName: fast, nodeAffinity: {on_b1}}}"),
    );
    assert_eq!(cluster.outcome(&[job("w", 1, SCRATCH)]), "b1=1");
    assert_says(&cluster.outcome(&[job("w", 2, SCRATCH)]), "room for 1 of 2");
    cluster.submit("first", &[job("w", 1, SCRATCH)]).unwrap();
    assert_says(
        &cluster.outcome(&[job("w", 1, SCRATCH)]),
        "3 without a free volume",
    );
}

#[test]
fn attach_limits_count_other_pods_and_a_shared_claim_once() {
    let mut cluster = zones();
    add_class(&mut cluster, "");
    bind_in_zone_b(&mut cluster, "ReadWriteMany");
    for node in ["a1", "a2", "b1"] {
        cluster.apply(
            CsiNodes,
            node,
            "spec: {drivers: [{name: disk, topologyKeys: null, allocatable: {count: 1}}]}",
        );
    }
    assert_eq!(cluster.outcome(&[job("w", 3, SCRATCH)]), "a1=1 a2=1 b1=1");
    cluster.add_pod("b1", "namespace: team", DATA, "");
    assert_says(
        &cluster.outcome(&[job("w", 3, SCRATCH)]),
        "3 at the limit of attached volumes",
    );
    assert_eq!(cluster.outcome(&[job("w", 3, DATA)]), "b1=3");
}

#[test]
fn a_read_write_once_pod_claim_serves_one_pod() {
    let mut cluster = zones();
    bind_in_zone_b(&mut cluster, "ReadWriteOncePod");
    assert_says(&cluster.outcome(&[job("w", 2, DATA)]), "room for 1 of 2");
    cluster.add_pod("b1", "namespace: other", DATA, "");
    cluster.submit("first", &[job("w", 1, DATA)]).unwrap();
    assert_says(&cluster.outcome(&[job("w", 1, DATA)]), "ReadWriteOncePod");
}

#[test]
fn preemption_evicts_only_where_the_volume_can_be_reached() {
    let mut cluster = zones();
    cluster.set_queue("preemption: {lowerPriority: true}");
    bind_in_zone_b(&mut cluster, "ReadWriteMany");
    for (name, pods) in [("on-a1", 2), ("on-a2", 2), ("on-b1", 3)] {
        cluster.submit(name, &[job("w", pods, "")]).unwrap();
    }
    assert_eq!(cluster.victims_of(&[job("w", 1, DATA)]), ["on-b1"]);
    assert!(cluster.victims_of(&[job("w", 4, DATA)]).is_empty());
}

#[test]
fn the_pods_of_a_stateful_set_do_not_wait_for_one_anothers_volumes() {
    let mut cluster = zones();
    add_class(
        &mut cluster,
        "allowedTopologies: [matchLabelExpressions: [{key: zone, values: [b]}]]",
    );
    let claims = "volumeClaimTemplates: [{metadata: {name: d}, spec: {storageClassName: fast}}]";
    let spec = format!(
        "{{replicas: 3, podManagementPolicy: Parallel, {claims}, template: {}}}",
        pod_template("cpu: 1")
    );
    let set =
        format!("{{name: s, template: {{apiVersion: apps/v1, kind: StatefulSet, spec: {spec}}}}}");
    assert_eq!(
        cluster.submit("w", &[set]).unwrap().items[0][0].nodes["b1"],
        3
    );
    cluster.create_pods("w", 0, 0..3);
    for index in 0..3 {
        let name = format!("d-{index}");
        cluster.apply(VolumeClaims, &name, "spec: {storageClassName: fast}");
        let pod = Arc::make_mut(
            &mut cluster.running.get_mut("w").unwrap().gang.items[0].groups[0].pods[index],
        );
        Arc::make_mut(&mut pod.info).volumes = [PodVolume::Claim(name.into())].into();
    }
    cluster.tell("w");
    assert_eq!(
        Vec::from_iter(
            cluster
                .release("w")
                .iter()
                .map(|pod| cluster.label(pod, "zone"))
        ),
        ["b"; 3]
    );
}
