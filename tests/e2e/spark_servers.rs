//! Kubeflow's SparkConnect and Apache's SparkCluster.

use crate::harness::*;
use crate::scenario;

#[track_caller]
pub fn server_is(t: &Scenario, state: &str, words: &str) -> Value {
    t.until(SPARK_CONNECT, "books", |it| {
        it.text("status.state") == state && it.text("status.conditions.0.message").contains(words)
    })
}

#[track_caller]
pub fn cluster_is(t: &Scenario, state: &str, words: &str) -> Value {
    t.until(SPARK_CLUSTER, "shared", |it| {
        let current = it.at("status.currentState");
        current.text("currentStateSummary") == state && current.text("message").contains(words)
    })
}

#[test]
fn a_connect_server_says_why_it_waits_takes_valid_edits_only_and_comes_back() {
    let t = scenario();
    t.set_queue("max: {cpu: 1}");
    let w = t.submit(spark_connect("books"));
    server_is(&t, "Provisioning", &t.queue);
    assert_mentions(
        t.muster(&["why", "sparkconn/books"], "").ok(),
        &["QueueMaxReached"],
    );

    t.set_queue("max: {cpu: 2}");
    let first = t.driver("books-server");
    first.start(1);
    let ready = t.until(SPARK_CONNECT, "books", |it| {
        it.number("status.executors.running") == 1
    });
    assert_eq!(
        (
            ready.text("status.state"),
            ready.text("status.server.serviceName")
        ),
        ("Ready", "books-server")
    );

    w.set_spec("executor: {memory: lots}");
    server_is(&t, "Ready", "spec.executor.memory");
    assert_eq!(t.get(POD, "books-server").uid(), first.pod.uid());
    w.set_spec("executor: {memory: 2g}");
    let is_of =
        |attempt: &'static str| move |pod: &Value| pod.label("muster.dev/attempt") == attempt;
    t.until(POD, "books-server", is_of("2"));
    let second = t.driver("books-server");
    assert_eq!(second.property("spark.executor.memory"), "2g");

    t.end_pod(&second.pod, 0);
    t.until(POD, "books-server", is_of("3"));
    server_is(&t, "Ready", "");
}

#[test]
fn a_cluster_starts_with_its_minimum_grows_into_free_room_and_is_healthy_only_with_its_master() {
    let t = scenario();
    t.set_queue("max: {cpu: 1}");
    let w = t.submit(spark_cluster("shared"));
    cluster_is(&t, "Submitted", &t.queue);
    t.set_queue("max: {cpu: 2}");
    cluster_is(&t, "RunningHealthy", "ready workers: 1,");
    t.until_pods(1, is_gated);
    t.set_queue("max: {cpu: 3}");
    cluster_is(&t, "RunningHealthy", "ready workers: 2,");
    t.get(
        Kind::new("autoscaling/v2", "HorizontalPodAutoscaler"),
        "shared-worker-hpa",
    );

    t.quota("none", "hard: {pods: 0}");
    t.delete(POD, "shared-master-0");
    cluster_is(&t, "Submitted", "the master is not ready");
    t.delete(RESOURCE_QUOTA, "none");
    cluster_is(&t, "RunningHealthy", "");

    let broken = "masterSpec: {statefulSetSpec: {template: {spec: {dnsPolicy: Never}}}}";
    w.set_spec(broken);
    cluster_is(&t, "RunningHealthy", "dnsPolicy");
    assert_eq!(w.record()["attempt"], 1);
    w.set_spec(&broken.replace("Never", "Default"));
    w.runs_attempt(2);
    assert_eq!(
        t.until_exists(POD, "shared-master-0")
            .text("spec.dnsPolicy"),
        "Default"
    );
}

#[test]
fn both_kinds_are_checked_and_converted_without_a_cluster() {
    let t = scenario();
    for manifest in [spark_connect("books"), spark_cluster("shared")] {
        let text = manifest.to_string();
        assert_mentions(
            t.muster(&["check", "--offline", "-f", "-"], &text).ok(),
            &[manifest.name(), "cpu"],
        );
        let converted = t.muster(&["convert", "-f", "-", "-o", "json"], &text).ok();
        let w = t.submit(yaml(&converted));
        assert_eq!(
            amounts(&w.until(|record| !record["request"].is_null())["request"])["cpu"],
            2000
        );
    }
}
