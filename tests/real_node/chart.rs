//! The Helm release that serves every test here.

use std::fs;
use std::net::Ipv6Addr;
use std::path::PathBuf;

use crate::harness::*;
use crate::wrappers::{HELD, release};
use crate::{LAB, spark};

const OWN: &str = "/namespaces/muster-system";
/// OpenShift gives a pod a user like this, which the image does not know, and the group 0.
const USER: u32 = 1_000_680_000;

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
    let user = format!("--set=podSecurityContext.runAsUser={USER},podSecurityContext.runAsGroup=0");
    helm(
        Some(cluster),
        &[&command[..], &[image, &user], values].concat(),
    )
    .unwrap();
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

/// The folder in /proc of a container's process. The image has no shell, so it cannot be asked.
fn process_of(pod: &Value) -> PathBuf {
    let id = pod.text("status.containerStatuses.0.containerID");
    let id = id.strip_prefix("containerd://").unwrap();
    let mut processes = fs::read_dir("/proc")
        .unwrap()
        .map(|one| one.unwrap().path());
    processes
        .find(|path| fs::read_to_string(path.join("cgroup")).is_ok_and(|text| text.contains(id)))
        .unwrap()
}

#[test]
#[ignore = "needs root and changes the machine: run tests/run --real-node"]
fn the_controller_leads_as_an_arbitrary_user_on_a_read_only_root_and_answers_over_ipv6() {
    let t = LAB.shared();
    let path = format!("/api/v1{OWN}/pods/{}", leader(&t, &[]));
    let controller = t.api().must("GET", &path, &Value::Null);

    let read = |name| fs::read_to_string(process_of(&controller).join(name)).unwrap();
    let (status, mounts) = (read("status"), read("mounts"));
    assert!(status.contains(&format!("Uid:\t{USER}\t")), "{status}");
    assert!(status.contains("Gid:\t0\t"), "{status}");
    let is_read_only_root = |line: &str| {
        let fields = Vec::from_iter(line.split(' '));
        fields[1] == "/" && fields[3].starts_with("ro,")
    };
    assert!(mounts.lines().any(is_read_only_root), "{mounts}");

    let address: Ipv6Addr = controller.text("status.podIPs.1.ip").parse().unwrap();
    let scrape = format!("wget -qO- http://[{address}]:8080/metrics | grep -x 'muster_leader 1'");
    t.submit(wrapper(
        "scrape",
        [job("scrape", 1, script("50m", &scrape))],
    ))
    .reaches("Completed");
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
