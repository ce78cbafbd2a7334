//! Which namespaces and dialects a controller serves.

use std::convert::identity;

use crate::harness::*;
use crate::replica::Replica;
use crate::{LAB, scenario};

#[test]
fn work_outside_the_listed_namespaces_is_left_alone_but_its_pods_take_room() {
    let t = LAB.shared();
    let (second, outside) = (t.neighbour(), t.neighbour());
    t.node("cpu: 3");
    outside.create(outside.plain_pod("plain", endless("1")));
    outside.until(POD, "plain", is_running);
    let ignored = outside.submit(gang("ignored", 1, endless("1")));
    let _muster = Replica::ready(&t, identity, &["--watch-namespace", &second.namespace]);
    t.submit(gang("one", 1, endless("1"))).reaches("Running");
    second
        .submit(gang("two", 1, endless("1")))
        .reaches("Running");
    t.submit(gang("three", 1, endless("1")))
        .waits("NodesFull", &[]);
    assert_eq!(ignored.get()["status"], Value::Null);
}

#[test]
fn a_namespace_is_served_while_it_has_the_label_and_what_has_begun_is_seen_to_its_end() {
    // This controller would also see to the wrappers of other tests, since they have Muster's record.
    let t = LAB.exclusive();
    t.node("cpu: 4");
    let label = |value: Value| {
        t.patch(
            NAMESPACE,
            &t.namespace,
            json!({"metadata": {"labels": {"batch": value}}}),
        )
    };
    t.set_queue("max: {cpu: 1}");
    let first = t.submit(gang("first", 1, endless("1")));
    let selector = format!("--watch-namespace-selector=batch in ({})", t.namespace);
    let muster = Replica::start(&t, identity, &["--listen=127.0.0.1:0", &selector]);
    muster.leads();
    first.stays("");

    label(t.namespace.as_str().into());
    first.reaches("Running");
    let second = t.submit(gang("second", 1, endless("1")));
    second.waits("QueueMaxReached", &[]);
    label(Value::Null);
    second.waits("NamespaceNotAllowed", &["starts no work in namespace"]);
    t.finish("first", 1);
    first.reaches("Completed");
    second.stays("Pending");
}

#[test]
fn a_dialect_that_is_switched_off_is_not_served() {
    let t = scenario();
    let mcad = t.submit(app_wrapper("mcad", [untracked(config_map("mcad"))]));
    let muster = Replica::ready(&t, identity, &["--disable=mcad,kubeflow-spark"]);
    t.submit(gang("native", 1, instant("1")))
        .reaches("Completed");
    assert_eq!(mcad.get()["status"], Value::Null);
    let metrics = muster.until(
        "/metrics",
        200,
        &[r#"muster_api_served{api="SparkApplication.spark.apache.org"}"#],
    );
    assert!(
        !["mcad.ibm.com", "sparkoperator"]
            .iter()
            .any(|group| metrics.contains(group)),
        "{metrics}"
    );
}
