//! Work is admitted in one of its queue's flavors, and is placed and charged there for as long as it has pods.

use crate::LAB;
use crate::harness::*;

const GPU: &str = "nvidia.com/gpu";

/// A node with four GPUs of this model.
fn gpu_node(t: &Scenario, model: &str) -> String {
    let node = t.node("{cpu: 16, nvidia.com/gpu: 4}");
    t.patch(NODE, &node, json!({"metadata": {"labels": {"gpu": model}}}));
    node
}

/// The queue may use two GPUs of each flavor. Returns the nodes of h100 and of a100, whose node has a taint.
fn with_flavors(t: &Scenario) -> [String; 2] {
    let nodes = ["h100", "a100"].map(|model| gpu_node(t, model));
    t.set_node(&nodes[1], "taints: [{key: old, effect: NoSchedule}]");
    offer_flavors(t);
    nodes
}

fn offer_flavors(t: &Scenario) {
    t.set_queue(
        "flavors: [
           {name: h100, nodeSelector: {gpu: h100}, max: {nvidia.com/gpu: 2}},
           {name: a100, nodeSelector: {gpu: a100}, max: {nvidia.com/gpu: 2}, tolerations: [{key: old, operator: Exists}]}]",
    );
}

fn gpu_pod() -> Value {
    endless("1").set(&format!("{MAIN}.resources.limits"), json!({GPU: 1}))
}

fn in_flavors(object: Value, flavors: &str) -> Value {
    object.set(
        "metadata.annotations",
        json!({"muster.dev/flavors": flavors}),
    )
}

#[track_caller]
fn assert_placed(pods: &[Value], flavor: &str, node: &str) {
    for pod in pods {
        assert_eq!(pod.text("spec.nodeName"), node);
        assert_eq!(pod.text("spec.nodeSelector.gpu"), flavor);
        assert_eq!(pod.at("metadata.annotations")["muster.dev/flavor"], flavor);
    }
}

/// Asserts that the flavor has no room left for one more GPU.
#[track_caller]
fn assert_full(t: &Scenario, flavor: &str) {
    let probe = t.submit(in_flavors(
        gang(&format!("probe-{flavor}"), 1, gpu_pod()),
        flavor,
    ));
    probe.waits("QueueMaxReached", &[flavor]);
    probe.delete();
}

#[test]
fn work_gets_the_first_flavor_with_room_and_only_its_gpu_pods_are_confined_to_it() {
    let t = LAB.shared();
    let [h100, a100] = with_flavors(&t);
    assert_eq!(
        t.submit(gang("first", 2, gpu_pod())).reaches("Running")["flavor"],
        "h100"
    );
    assert_placed(&t.running_pods("first", 2), "h100", &h100);

    let second = t.submit(wrapper(
        "second",
        [
            job("workers", 2, gpu_pod()),
            job("launcher", 1, endless("1")),
        ],
    ));
    assert_eq!(second.reaches("Running")["flavor"], "a100");
    assert_placed(&t.running_pods("workers", 2), "a100", &a100);
    assert!(
        t.running_pods("launcher", 1)[0]
            .at("spec.nodeSelector.gpu")
            .is_null()
    );
    assert!(t.submit(gang("no-gpu", 1, endless("1"))).reaches("Running")["flavor"].is_null());

    // An edit moves no attempt that is under way.
    second.set_spec("flavors: [h100]");
    assert_eq!(second.stays("Running")["flavor"], "a100");
    assert_full(&t, "a100");
}

#[test]
fn a_pods_own_selector_rules_a_flavor_out_and_room_that_is_kept_stays_in_its_flavor() {
    let t = LAB.shared();
    let [_, a100] = with_flavors(&t);
    let restart = "{policy: OnFailure, backoff: {initial: 1m}}";
    let pod = gpu_pod()
        .set("spec.nodeSelector.gpu", "a100")
        .set(&format!("{MAIN}.resources.limits"), json!({GPU: 2}));
    let w = t.submit(gang("work", 1, pod).with("spec.restart", restart));
    assert_placed(&t.running_pods("work", 1), "a100", &a100);
    t.fail("work");
    w.until(|record| record["keepsRoom"] == true);
    t.until_pods(0, |_| true);
    assert_full(&t, "a100");
}

#[test]
fn plain_work_asks_for_a_topology_with_annotations_and_waits_until_they_can_be_met() {
    let t = LAB.shared();
    ["h100", "a100"]
        .iter()
        .for_each(|model| drop(gpu_node(&t, model)));
    let marks = json!({"muster.dev/topology-key": "gpu"});
    let train =
        t.queue_plain(suspended(job("train", 6, gpu_pod())).set("metadata.annotations", marks));
    train.says("False", "NodesFull", &[]);
    let slices = |size| {
        format!(
            "metadata: {{annotations: {{muster.dev/topology-mode: Preferred, muster.dev/topology-slice-size: '{size}', muster.dev/topology-slice-key: kubernetes.io/hostname}}}}"
        )
    };
    train.patch(&slices(4));
    train.says(
        "False",
        "InvalidSpec",
        &["6 pods cannot be divided into slices of 4"],
    );
    train.patch(&slices(3));
    let pods = t.running_pods("job", 6);
    let beside_first = pods
        .iter()
        .filter(|pod| pod["spec"]["nodeName"] == pods[0]["spec"]["nodeName"]);
    assert_eq!(beside_first.count(), 3);
}

#[test]
fn an_unknown_flavor_is_a_reason_to_wait_until_the_spec_or_the_queue_changes() {
    let t = LAB.shared();
    with_flavors(&t);
    let [edited, offered] = ["edited", "offered"]
        .map(|name| t.submit(gang(name, 1, gpu_pod()).with("spec.flavors", "[b200]")));
    edited.waits("FlavorNotFound", &["no flavor b200", "h100, a100"]);
    edited.set_spec("flavors: [a100]");
    assert_eq!(edited.reaches("Running")["flavor"], "a100");
    t.set_queue("flavors: [{name: b200, nodeSelector: {gpu: h100}}]");
    assert_eq!(offered.reaches("Running")["flavor"], "b200");
}

#[test]
fn plain_work_and_the_pods_of_an_inner_wrapper_get_their_flavor_at_the_gate() {
    let t = LAB.shared();
    let [_, a100] = with_flavors(&t);
    let train = t.queue_plain(in_flavors(suspended(job("train", 2, gpu_pod())), "a100"));
    assert_eq!(train.wrapper().reaches("Running")["flavor"], "a100");
    assert_placed(&t.running_pods("job", 2), "a100", &a100);

    t.submit(in_flavors(wrapper("etl", [kubeflow_spark("pi")]), "a100"));
    let driver = t.driver("pi-driver");
    driver.start(1);
    let pods = t.until_pods(2, |pod| {
        pod.label("muster.dev/wrapper") == "pi" && is_running(pod)
    });
    assert_placed(&pods, "a100", &a100);
}

#[test]
fn work_that_runs_before_its_queue_has_flavors_is_charged_in_that_of_its_nodes() {
    let t = LAB.shared();
    gpu_node(&t, "a100");
    let early = t.submit(gang("early", 2, gpu_pod()));
    early.reaches("Running");
    offer_flavors(&t);
    early.until(|record| record["flavor"] == "a100");
    assert_full(&t, "a100");
}

#[test]
fn a_flavor_stays_charged_through_a_restart_for_adopted_work_and_for_orphans() {
    let t = LAB.exclusive();
    let [h100, _] = with_flavors(&t);
    let orphaned = t.submit(in_flavors(gang("orphaned", 1, gpu_pod()), "a100"));
    let kept = t.submit(in_flavors(gang("kept", 1, gpu_pod()), "a100"));
    orphaned.reaches("Running");
    kept.reaches("Running");

    t.kill_controller();
    let options = json!({"propagationPolicy": "Orphan"});
    t.write("DELETE", &t.path(WRAPPER, "orphaned"), &options)
        .unwrap();
    let on_h100 = gpu_pod().set("spec.nodeSelector", json!({"kubernetes.io/hostname": h100}));
    let old = t.queue_plain(job("old", 2, on_h100));
    t.until_pods(4, is_running);
    t.restart_controller(&[]);
    assert_eq!(old.wrapper().reaches("Running")["flavor"], "h100");
    assert_full(&t, "h100");
    assert_full(&t, "a100");
    t.delete(JOB, "orphaned");
}

#[test]
fn a_flavor_whose_pods_found_no_node_goes_last_even_after_a_restart() {
    let t = LAB.exclusive();
    gpu_node(&t, "a100");
    // No autoscaler serves this pool. The name is this test's own, since stock is the same for all queues.
    let pool = json!({"nodeLabels": t.node_labels().set("gpu", "scarce")});
    let flavors =
        ["scarce", "a100"].map(|name| json!({"name": name, "nodeSelector": {"gpu": name}}));
    t.set_queue(&json!({"flavors": flavors, "elasticPools": [pool]}).to_string());
    let first = t.submit(gang("first", 1, gpu_pod()).with(
        "spec",
        "{timeouts: {start: 4s}, restart: {limit: -1, backoff: {initial: 0s}}}",
    ));
    let record = first.until(|record| record["state"] == "Running");
    assert_eq!(
        (record.text("flavor"), record.text("history.0.reason")),
        ("a100", "StartTimeout")
    );

    t.restart_controller(&[]);
    let second = t.submit(gang("second", 1, gpu_pod()));
    assert_eq!(second.runs_attempt(1)["flavor"], "a100");
}

#[test]
fn flavors_and_a_topology_under_a_back_end_are_reported_as_ignored() {
    let t = LAB.shared();
    t.set_queue("backend: {name: Volcano}");
    let w = t.submit(
        gang("work", 1, gpu_pod()).with("spec", "{flavors: [h100], topology: {key: rack}}"),
    );
    let record = w.waits("BackendWaiting", &[]);
    assert_mentions(
        &record["warnings"],
        &[
            "choice of flavors is ignored",
            "choice of topology is ignored",
        ],
    );
}
