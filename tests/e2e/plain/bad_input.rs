//! A fault is named on the user's object, and the work runs once it is mended.

use super::*;

#[test]
fn a_job_waits_until_its_queue_exists_and_its_priority_is_a_number() {
    let t = scenario();
    let labels =
        json!({"muster.dev/queue": format!("{}.later", t.queue), "muster.dev/priority": "high"});
    let train = t.follow_plain(
        t.create(suspended(job("train", 1, endless("1"))).set("metadata.labels", labels)),
    );
    train.says("False", "InvalidSpec", &["muster.dev/priority", "high"]);
    train.patch("metadata: {labels: {muster.dev/priority: '1'}}");
    train.says("False", "QueueNotFound", &[".later"]);
    t.child_queue("later", "{}");
    train.wrapper().reaches("Running");
}

#[test]
fn a_gang_waits_until_its_pods_agree_on_a_size() {
    let t = scenario();
    let pods = [(0, "2"), (1, "3")]
        .map(|(index, size)| t.queue_plain(gang_pod("mpi", index, size, endless("1"))));
    for pod in &pods {
        pod.says(
            "False",
            "InvalidSpec",
            &["disagree", "mpi-0 has \"2\"", "mpi-1 has \"3\""],
        );
    }
    pods[1].patch("metadata: {annotations: {muster.dev/group-size: two}}");
    pods[0].says(
        "False",
        "InvalidSpec",
        &["mpi-1", "\"two\"", "not a number"],
    );
    pods[1].patch("metadata: {annotations: {muster.dev/group-size: '2'}}");
    t.running_pods("pods", 2);
}

#[test]
fn a_job_that_names_its_node_is_told_to_use_affinity() {
    let t = scenario();
    let train = t.queue_plain(suspended(job(
        "train",
        1,
        endless("1").set("spec.nodeName", "n"),
    )));
    train.says("False", "InvalidSpec", &["nodeName", "node affinity"]);
    assert_eq!(train.get()["spec"], train.created["spec"]);
}
