//! What it costs to place one large gang by devices and topology. `docs/reference/performance.md` has the method.

use std::time::Instant;

use muster_api::Time;
use serde_json::{Value, json};

use super::manifests::{Cluster, from_json, item};
use super::world::key;
use crate::FitKind::{DeviceClasses, ResourceClaimTemplates, ResourceSlices};

const NODES: usize = 5000;
const DEVICES_ON_NODE: usize = 8;
const PODS: usize = 1024;
const RUNS: usize = 21;

/// 4 blocks of 1,250 nodes, in racks of 18. Each node has 8 devices. The template `t<n>` claims so many of them.
pub fn cluster() -> Cluster {
    let mut cluster = Cluster::default();
    cluster.set_queue("topologyLevels: [block, rack, kubernetes.io/hostname]");
    cluster.apply(
        DeviceClasses,
        "gpu",
        "spec: {selectors: [cel: {expression: \"device.driver == 'gpu.io'\"}]}",
    );
    for index in 0..NODES {
        let name = format!("node-{index:04}");
        let device = |number: usize| {
            let attributes = json!({"uuid": {"string": format!("GPU-{index}-{number}")}, "model": {"string": "H100"}, "island": {"int": number / 4}});
            json!({"name": format!("gpu-{number}"), "attributes": attributes, "capacity": {"memory": {"value": "80Gi"}}})
        };
        let devices = Value::from_iter((0..DEVICES_ON_NODE).map(device));
        let slice = json!({"metadata": {}, "spec": {"driver": "gpu.io", "pool": {"name": name}, "nodeName": name, "devices": devices}});
        cluster.set(ResourceSlices, &name, Some(&from_json(&slice)));
        cluster.add_node(
            &name,
            64,
            &format!("block: b{}, rack: r{}", index / 1250, index % 1250 / 18),
        );
    }
    let test = "device.attributes['gpu.io'].model == 'H100' && device.capacity['gpu.io'].memory.compareTo(quantity('40Gi')) >= 0";
    for (name, count, constraints) in [
        ("t8", 8, "[]"),
        ("t4", 4, "[]"),
        ("t2", 2, "[]"),
        ("t1", 1, "[]"),
        ("pair", 2, "[matchAttribute: gpu.io/island]"),
    ] {
        let request = format!(
            "{{name: r, exactly: {{deviceClassName: gpu, count: {count}, selectors: [cel: {{expression: \"{test}\"}}]}}}}"
        );
        cluster.apply(
            ResourceClaimTemplates,
            name,
            &format!(
                "spec: {{spec: {{devices: {{requests: [{request}], constraints: {constraints}}}}}}}"
            ),
        );
    }
    cluster
}

/// The milliseconds of the cycle that admits the gang.
fn admit(cluster: &Cluster, items: &[String]) -> f64 {
    let mut dispatcher = cluster.dispatcher.clone();
    dispatcher.set_pending(
        &key("w"),
        Some(cluster.pending("w", cluster.gang("w", items))),
    );
    let start = Instant::now();
    let decisions = dispatcher.cycle(Time::default());
    let took = start.elapsed();
    assert_eq!(decisions[0].admitted(), Some(&key("w")));
    (took.as_secs_f64() * 1e4).round() / 10.0
}

#[test]
#[ignore = "a benchmark, for a release build"]
fn placement_benchmark() {
    let start = Instant::now();
    let mut cluster = cluster();
    println!("{}", json!({"loading_ms": start.elapsed().as_millis()}));
    let claim = |name| format!("resourceClaims: [{{name: c, resourceClaimTemplateName: {name}}}]");
    let sliced = "{key: block, slice: {size: 16, key: rack}}";
    let spread = "topologySpreadConstraints: [{maxSkew: 1, topologyKey: block, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: w}}}]";
    let gangs = [
        (
            "8 devices, slices in a block",
            vec![item("w", PODS, &claim("t8"), sliced)],
        ),
        (
            "1 device, preferred rack",
            vec![item(
                "w",
                PODS,
                &claim("t1"),
                "{key: rack, mode: Preferred}",
            )],
        ),
        (
            "2 matching devices, slices in a block",
            vec![item("w", PODS, &claim("pair"), sliced)],
        ),
        (
            "8 devices, spread over blocks",
            vec![item(
                "w",
                PODS,
                &format!("{}, {spread}", claim("t8")),
                "null",
            )],
        ),
        (
            "8 devices and a launcher, one block",
            vec![
                item("w", PODS, &claim("t8"), sliced),
                item("launcher", 1, "", "null"),
            ],
        ),
    ];
    for load in ["empty", "in use"] {
        for (name, items) in &gangs {
            cluster.topology = (items.len() > 1).then(|| muster_api::testing::yaml("key: block"));
            let mut times = Vec::from_iter((0..RUNS).map(|_| admit(&cluster, items)));
            let first = times[0];
            times.sort_by(f64::total_cmp);
            println!(
                "{}",
                json!({"cluster": load, "gang": name, "first_ms": first, "p50_ms": times[RUNS / 2], "second_worst_ms": times[RUNS - 2]})
            );
        }
        // In three of the blocks, 900 nodes each get a pod with two devices.
        cluster.topology = None;
        for block in (1..4).filter(|_| load == "empty") {
            let spec = format!(
                "{}, nodeSelector: {{block: b{block}}}, containers: [{{name: main, resources: {{requests: {{cpu: 33}}}}}}]",
                claim("pair")
            );
            cluster
                .submit(&format!("old{block}"), &[item("old", 900, &spec, "null")])
                .unwrap();
        }
    }
}
