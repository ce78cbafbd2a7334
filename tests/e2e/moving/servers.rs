//! Connect servers and standalone clusters that ran when Muster took over.

use super::*;
use crate::scenario;
use crate::spark_servers::{cluster_is, server_is};

/// Lets Muster start an object that `as_restored` holds back.
fn release(t: &Scenario, object: &Value) {
    t.patch(
        Kind::of(object),
        object.name(),
        yaml("metadata: {labels: {velero.io/restore-name: null}}"),
    );
}

#[test]
fn a_connect_server_runs_on_and_is_charged_until_an_edit_replaces_it() {
    let t = scenario();
    let server = t.create(as_restored(&t, spark_connect("books")));
    let labels = "{sparkoperator.k8s.io/connect-name: books, spark-role: connect-server}";
    let theirs = t.create(owned_by(
        t.plain_pod("books-server", endless("1"))
            .with("metadata.labels", labels),
        &server,
    ));
    t.create(owned_by(service("books-server", "books"), &server));
    set_status(&t, &server, yaml("state: NotReady"));
    server_is(&t, "Ready", "");
    release(&t, &server);
    t.until_usage("{cpu: 1, pods: 1}");
    assert_eq!(t.get(POD, "books-server").uid(), theirs.uid());

    t.patch(SPARK_CONNECT, "books", yaml("spec: {server: {cores: 2}}"));
    t.until(POD, "books-server", |pod| {
        pod.label("muster.dev/attempt") == "1"
    });
    assert_eq!(
        server_is(&t, "Ready", "").text("status.server.serviceName"),
        "books-server"
    );
}

#[test]
fn a_cluster_runs_on_and_is_charged_until_it_loses_a_stateful_set() {
    let t = scenario();
    let sets = Kind::new("apps/v1", "StatefulSet");
    let cluster = t.create(as_restored(&t, spark_cluster("shared")));
    for role in ["master", "worker"] {
        let labels = json!({"spark.operator/spark-cluster-name": "shared", "spark-role": role});
        let template = endless("1")
            .set("metadata.labels", labels.clone())
            .set("spec.restartPolicy", "Always")
            .set("spec.nodeSelector", t.node_labels());
        let set = object(sets, &format!("shared-{role}")).set(
            "spec",
            json!({"selector": {"matchLabels": labels}, "template": template}),
        );
        t.create(owned_by(set, &cluster));
    }
    set_status(&t, &cluster, apache_status("RunningHealthy"));
    t.until_usage("{cpu: 2, pods: 2}");
    release(&t, &cluster);
    t.catch_up();
    assert!(
        t.get(SPARK_CLUSTER, "shared")
            .at("status.wrapper")
            .is_null()
    );

    t.delete(sets, "shared-worker");
    cluster_is(&t, "RunningHealthy", "ready workers: 2,");
    assert_eq!(
        t.get(POD, "shared-master-0").label("muster.dev/attempt"),
        "1"
    );
}
