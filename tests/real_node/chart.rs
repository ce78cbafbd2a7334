//! The Helm release that serves every test here.

use crate::harness::*;
use crate::wrappers::{HELD, release};
use crate::{LAB, spark};

const OWN: &str = "/namespaces/muster-system";

fn upgrade(cluster: &Cluster, values: &[&str]) {
    let command = [
        "upgrade",
        "--install",
        "muster",
        CHART,
        "--wait",
        "--timeout=2m",
    ];
    let image = "--set=image.repository=lab.local/muster,image.tag=test";
    helm(Some(cluster), &[&command[..], &[image], values].concat()).unwrap();
}

pub fn install(cluster: &Cluster) {
    let restricted = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    cluster.api.must(
        "POST",
        &NAMESPACE.path(""),
        &object(NAMESPACE, "muster-system").set("metadata.labels", restricted),
    );
    upgrade(cluster, &[]);
}

/// Waits for a leader that is none of these pods, and names its pod.
fn leader(t: &Scenario, not: &[String]) -> String {
    t.lab.wait("a leader", || {
        let lease = t.api().must(
            "GET",
            &format!("/apis/coordination.k8s.io/v1{OWN}/leases/muster"),
            &Value::Null,
        );
        let holds =
            |pod: &String| lease.text("spec.holderIdentity").starts_with(pod) && !not.contains(pod);
        controllers(t)
            .into_iter()
            .find(holds)
            .ok_or(lease.to_string())
    })
}

fn controllers(t: &Scenario) -> Vec<String> {
    let pods = t
        .api()
        .must("GET", &format!("/api/v1{OWN}/pods"), &Value::Null);
    pods.list("items")
        .iter()
        .map(|pod| pod.name().to_owned())
        .collect()
}

#[test]
#[ignore = "needs root and changes the machine: run tests/run --real-node"]
fn a_tenants_wrapper_and_spark_application_run_on_through_an_upgrade_and_the_loss_of_the_leader() {
    const DRIVER: &str = "pi-driver";
    let t = LAB.exclusive();
    let sparks = format!("--set=spark.namespaces={{{}}}", t.namespace);
    upgrade(&t.lab.cluster, &[&sparks]);
    t.kubectl(
        &[
            "create",
            "rolebinding",
            "tenant",
            "--clusterrole=edit",
            "--user=tenant",
        ],
        "",
    )
    .unwrap();
    let submit = |object: Value| {
        let create = ["create", "--as=tenant", "--output=json", "--filename=-"];
        let created = t.lab.wait("the tenant's rights", || {
            t.kubectl(&create, &t.queued(object.clone()).to_string())
        });
        t.follow(serde_json::from_str(&created).unwrap())
    };
    let pods = t.record(POD);
    let work = submit(wrapper("work", [job("held", 1, script("50m", HELD))]));
    // The driver waits in an init container, so the application cannot end before the controllers are replaced.
    let hold = container("hold", HELD).set("imagePullPolicy", "IfNotPresent");
    let sample = include_str!("../../samples/spark/01-pi.yaml")
        .replace("image: spark:", "image: lab.local/spark:");
    let pi = submit(
        yaml(&sample)
            .set("spec.driver.initContainers", json!([hold]))
            .set("spec.executor.instances", 1),
    );
    work.reaches("Running");
    let driver = t.until(POD, DRIVER, |pod| {
        pod.at("status.initContainerStatuses.0.state.running")
            .is_object()
    });
    let held = t.running_pods("held", 1).remove(0);

    let before = controllers(&t);
    upgrade(&t.lab.cluster, &[&sparks, "--set=log.format=text"]);
    let upgraded = leader(&t, &before);
    let _ = t.kubectl(
        &[
            "exec",
            DRIVER,
            "--container=hold",
            "--",
            "touch",
            "/released",
        ],
        "",
    );
    t.until(POD, DRIVER, is_running);
    t.api().must(
        "DELETE",
        &format!("/api/v1{OWN}/pods/{upgraded}"),
        &Value::Null,
    );
    leader(&t, &[before, vec![upgraded]].concat());

    spark::assert_pi(&spark::log_of_a_run(&t, DRIVER));
    t.until(KUBEFLOW_SPARK, "pi", |pi| {
        pi.text("status.applicationState.state") == "COMPLETED"
    });
    work.stays("Running");
    release(&t, "held");
    work.reaches("Completed");
    assert_eq!(
        [
            work.record().number("attempt"),
            pi.record().number("attempt")
        ],
        [1, 1]
    );
    for pod in [held, driver] {
        assert_eq!(
            t.get(POD, pod.name()).text("metadata.uid"),
            pod.text("metadata.uid")
        );
    }
    assert_eq!(
        pods.created_names().len(),
        3,
        "the Job's pod, the driver and one executor"
    );
    t.until_usage("{}");
    assert!(
        !t.lab.log_tail("forbidden").contains("forbidden"),
        "{}",
        t.lab.log_tail("forbidden")
    );
}
