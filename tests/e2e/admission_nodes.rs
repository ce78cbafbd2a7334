//! A gang is admitted only when each of its pods has a place on a node.

use crate::LAB;
use crate::harness::*;

fn nodes<const N: usize>(sizes: [&str; N]) -> (Scenario, [String; N]) {
    let t = LAB.shared();
    let names = sizes.map(|size| t.node(size));
    t.catch_up();
    (t, names)
}

fn limited(name: &str, amount: u32) -> Value {
    endless("100m").set(MAIN, json!({"resources": {"limits": {name: amount}}}))
}

#[test]
fn a_gang_that_fits_the_sum_of_the_nodes_but_not_the_nodes_waits_and_holds_nothing() {
    let (t, _) = nodes(["cpu: 4", "cpu: 4"]);
    t.set_queue("max: {cpu: 8}");
    let (jobs, pods) = (t.record(JOB), t.record(POD));
    let wide = t.submit(gang("wide", 3, endless("2500m")));
    wide.waits("NodesFull", &["cpu"]);

    t.submit(gang("small", 1, endless("1"))).reaches("Running");
    t.until_usage("{cpu: 1, pods: 1}");
    wide.stays("Pending");
    assert_eq!(jobs.created_names(), ["small"]);
    assert_eq!(pods.created().len(), 1);
}

#[test]
fn small_pods_are_packed_so_that_a_large_one_submitted_with_them_runs_too() {
    let (t, _) = nodes(["cpu: 4", "cpu: 4"]);
    // The scheduler spreads the pods of a Service, which would leave no node empty.
    let small = t.submit(wrapper(
        "small",
        [service("front", "web"), deployment("web", 4, endless("1"))],
    ));
    let large = t.submit(gang("large", 1, endless("4")));
    small.runs_attempt(1);
    large.runs_attempt(1);
    t.until_pods(5, is_running);
}

#[test]
fn pods_are_made_for_an_elastic_pool_without_nodes_while_gangs_for_fixed_nodes_wait() {
    let (t, _) = nodes(["cpu: 2"]);
    let labels = t.node_labels().set("class", "burst");
    t.set_queue(
        &json!({"elasticPools": [{"nodeLabels": labels, "largestNode": {"cpu": 8}}]}).to_string(),
    );
    let on = |class: &str, cpu| endless(cpu).set("spec.nodeSelector.class", class);
    let add_node = |class: &str, size| {
        t.patch(
            NODE,
            &t.node(size),
            json!({"metadata": {"labels": {"class": class}}}),
        )
    };
    add_node("fixed", "cpu: 4");

    let elastic = t.submit(gang("elastic", 2, on("burst", "4")));
    t.submit(gang("fixed", 2, on("fixed", "4")))
        .waits("NodesFull", &[]);
    t.submit(gang("too-large", 1, on("burst", "9")))
        .waits("NoSuitableNode", &[]);
    // An autoscaler acts only on pods that the scheduler has given up on.
    t.until_pods(2, |pod| {
        pod.list("status.conditions")
            .iter()
            .any(|each| each["reason"] == "Unschedulable")
    });
    assert_eq!(t.list(JOB).len(), 1);

    add_node("burst", "cpu: 8");
    elastic.runs_attempt(1);
}

#[test]
fn a_gang_waits_until_the_only_node_loses_its_taint() {
    let (t, [node]) = nodes(["cpu: 4"]);
    t.set_node(&node, "taints: [{key: repair, effect: NoSchedule}]");
    let w = t.submit(gang("work", 1, endless("1")));
    w.waits("NoSuitableNode", &[]);
    let tolerant = endless("1").with("spec.tolerations", "[{key: repair, operator: Exists}]");
    t.submit(gang("tolerant", 1, tolerant)).reaches("Running");
    w.stays("Pending");

    t.set_node(&node, "taints: null");
    w.reaches("Running");
}

#[test]
fn a_gang_waits_until_the_only_node_is_uncordoned() {
    let (t, [node]) = nodes(["cpu: 4"]);
    t.set_node(&node, "unschedulable: true");
    let w = t.submit(gang("work", 1, endless("1")));
    w.waits("NoSuitableNode", &[]);
    t.set_node(&node, "unschedulable: false");
    w.reaches("Running");
}

#[test]
fn a_gang_waits_until_the_plain_pods_that_fill_the_nodes_end() {
    let (t, _) = nodes(["cpu: 4"]);
    t.create(t.plain_pod("plain", endless("3")));
    let plain = t.until(POD, "plain", is_running);
    t.catch_up();
    let w = t.submit(gang("work", 2, endless("1")));
    w.waits("NodesFull", &["cpu"]);
    assert!(t.list(JOB).is_empty());

    t.end_pod(&plain, 0);
    w.reaches("Running");
}

#[test]
fn a_pod_larger_than_every_node_says_so_and_blocks_nobody() {
    let (t, _) = nodes(["{cpu: 4, nvidia.com/gpu: 4}", "{cpu: 4, nvidia.com/gpu: 4}"]);
    let huge = t.submit(gang("huge", 1, limited("nvidia.com/gpu", 8)).set("spec.priority", 100));
    huge.waits(
        "NoSuitableNode",
        &["no node is large enough", "nvidia.com/gpu"],
    );
    t.submit(gang("fits", 2, limited("nvidia.com/gpu", 4)))
        .reaches("Running");
    huge.stays("Pending");
}

#[test]
fn a_gpu_that_only_an_init_container_asks_for_counts() {
    let (t, _) = nodes(["cpu: 4"]);
    let init = container("warm-up", "exit 0").with("resources.limits", "nvidia.com/gpu: 1");
    let w = t.submit(gang(
        "work",
        1,
        endless("1").set("spec.initContainers", vec![init]),
    ));
    w.waits("NoSuitableNode", &["nvidia.com/gpu"]);

    t.node("{cpu: 4, nvidia.com/gpu: 1}");
    w.reaches("Running");
    t.until_usage("{cpu: 1, nvidia.com/gpu: 1, pods: 1}");
}

#[test]
fn a_resource_of_any_name_is_counted_on_the_nodes() {
    let (t, _) = nodes(["{cpu: 4, example.com/fpga: 3}"]);
    t.submit(gang("first", 2, limited("example.com/fpga", 1)))
        .reaches("Running");
    let second = t.submit(gang("second", 1, limited("example.com/fpga", 2)));
    second.waits("NodesFull", &["example.com/fpga"]);
    t.finish("first", 2);
    second.reaches("Running");
}

#[test]
fn a_node_takes_no_more_pods_than_its_pod_count() {
    let (t, _) = nodes(["{cpu: 4, pods: 2}"]);
    let w = t.submit(gang("work", 3, endless("100m")));
    w.waits("NodesFull", &[]);
    t.node("{cpu: 4, pods: 1}");
    w.reaches("Running");
}

#[test]
fn pods_with_the_same_host_port_need_a_node_each() {
    let (t, _) = nodes(["cpu: 4"]);
    let listener = || endless("100m").with(MAIN, "ports: [{containerPort: 80, hostPort: 8080}]");
    let pair = t.submit(gang("pair", 2, listener()));
    pair.waits("NodesFull", &[]);
    t.node("cpu: 4");
    pair.reaches("Running");

    let third = t.submit(gang("third", 1, listener()));
    third.waits("NodesFull", &[]);
    t.finish("pair", 2);
    third.reaches("Running");
}

#[test]
fn pods_that_repel_one_another_need_a_node_each() {
    let (t, _) = nodes(["cpu: 4", "cpu: 4"]);
    let loner = endless("100m").set("metadata.labels.app", "loner").with(
        "spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution",
        "[{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: loner}}}]",
    );
    let w = t.submit(gang("work", 3, loner));
    w.waits("NodesFull", &[]);
    t.node("cpu: 4");
    w.runs_attempt(1);
}

#[test]
fn a_gang_waits_for_a_node_that_its_affinity_allows() {
    let (t, [_, chosen]) = nodes(["cpu: 4", "cpu: 4"]);
    let choosy = endless("1").with(
        "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution",
        "nodeSelectorTerms: [matchExpressions: [{key: disk, operator: In, values: [ssd]}]]",
    );
    let w = t.submit(gang("work", 1, choosy));
    w.waits("NoSuitableNode", &[]);
    t.patch(NODE, &chosen, yaml("metadata: {labels: {disk: ssd}}"));
    assert_eq!(t.running_pods("work", 1)[0].text("spec.nodeName"), chosen);
}

#[test]
fn a_single_pod_skips_the_gate_only_while_there_is_room_to_spare_and_no_max() {
    let t = LAB.shared();
    (0..3).for_each(|_| drop(t.node("cpu: 8")));
    let pods = t.record(POD);
    for name in ["a", "b", "c"] {
        if name == "c" {
            t.set_queue("max: {cpu: 100}");
        }
        t.submit(wrapper(name, [pod(name, endless("1"))]))
            .reaches("Running");
    }
    assert!(
        is_gated(&pods.created()[2]),
        "a sidecar could make the pod pass the queue's max"
    );
    let running = t.until_pods(3, is_running);
    assert!(
        running
            .iter()
            .all(|pod| pod.at("spec.nodeName") == running[0].at("spec.nodeName"))
    );
    assert!(!is_gated(&pods.created()[0]));
}
