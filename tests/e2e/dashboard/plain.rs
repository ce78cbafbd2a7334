//! Plain work appears under its own kind and name.

use super::*;

#[test]
fn the_dashboard_shows_plain_work_as_the_users_own_object() {
    let t = scenario();
    t.set_queue("max: {cpu: 2}");
    let ui = Dashboard::start(&t.kubeconfig(None), 0, &["-n", &t.namespace]);
    let train = t.queue_plain(suspended(job("train", 1, endless("1"))));
    let pod = t.running_pods("job", 1)[0].name().to_owned();
    let gang = [0, 1].map(|index| t.queue_plain(gang_pod("mpi", index, "2", endless("1"))));
    // Muster's own Events are dropped under the load of the other tests.
    let subject = json!({"kind": "Pod", "namespace": t.namespace, "name": "mpi-0", "uid": gang[0].created.uid()});
    let event = object(Kind::new("v1", "Event"), "told").set("involvedObject", subject);
    t.create(event.set("message", "it waits"));

    let (of_job, of_gang) = (
        address(&t, "jobs.batch", "train"),
        address(&t, "gangs", "mpi"),
    );
    let list = ui.until(&LAB, "/work", &[&of_job, &of_gang, "1–2 of 2"]);
    assert!(!list.contains("wrappers.muster.dev"), "{list}");
    ui.until(&LAB, "/work?kind=jobs.batch", &[">train<", "1–1 of 1"]);
    // The Job controller writes this event on the Job.
    ui.until(&LAB, &of_job, &["<h1>job/train<", &pod, "SuccessfulCreate"]);
    let holder = format!("{}/job/train", t.namespace);
    ui.until(
        &LAB,
        &of_gang,
        &["Why it waits", &holder, "pod-mpi-1", "Gated", "Pod mpi-0"],
    );
    let wrapper = train.wrapper().created.name().to_owned();
    ui.until(
        &LAB,
        &address(&t, "wrappers.muster.dev", &wrapper),
        &["<h1>job/train<"],
    );
    ui.until(
        &LAB,
        &address(&t, "pods", "train"),
        &["There is no queued Pod train"],
    );
}
