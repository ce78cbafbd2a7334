//! AppWrappers that an MCAD has left. The test plays that MCAD.

use crate::*;

const LABEL: &str = "appwrapper.mcad.ibm.com";

/// Muster holds back what a backup has restored, so the status can be set without a race.
fn left(t: &Scenario, manifest: Value, status: Value) -> Value {
    let marks = "{labels: {velero.io/restore-name: nightly}, finalizers: [workload.codeflare.dev/finalizer_runner]}";
    let name = t
        .create(t.queued(manifest).with("metadata", marks))
        .name()
        .to_owned();
    t.until(V1BETA1, &name, |object| object["status"].is_object());
    t.lab.wait("a write of status", || {
        let mut latest = t.get(V1BETA1, &name);
        latest["status"] = status.clone();
        let path = format!("{}/status?fieldValidation=Strict", t.path(V1BETA1, &name));
        t.api()
            .call("PUT", &path, &latest)
            .map_err(|refusal| refusal.message)
    })
}

#[test]
fn what_mcad_2_has_begun_is_charged_followed_and_removed_with_its_app_wrapper() {
    let t = scenario(&FIRST, &["cpu: 4"]);
    let template = endless("1").set("spec.nodeSelector", t.node_labels());
    let theirs = job(
        "theirs",
        1,
        template.set("metadata.labels", json!({LABEL: "work"})),
    );
    let (front, namesake) = (
        service("front", "x"),
        job("namesake", 0, endless("1")).set("spec.suspend", true),
    );
    let dispatched = t.create(front.clone())["metadata"]["creationTimestamp"].take();
    [&theirs, &namesake]
        .into_iter()
        .for_each(|object| drop(t.create(object.clone())));
    let status = yaml("{state: Running, step: created, restarts: 1, transitionCount: 7}");
    let status = status.set("dispatchTimestamp", dispatched);
    left(
        &t,
        work(
            "work",
            [
                tracked(theirs, "Complete"),
                untracked(front),
                untracked(namesake),
            ],
        ),
        status,
    );
    t.until_usage("{cpu: 1, pods: 1}");

    t.end_pod(&t.until_pods(1, is_running)[0], 0);
    let status = t.until(V1BETA1, "work", |object| {
        object["status"]["state"] == "Completed"
    })["status"]
        .take();
    assert!(
        status["wrapper"].is_null() && status["restarts"] == 1 && status["transitionCount"] == 8,
        "{status:#}"
    );

    t.delete(V1BETA1, "work");
    t.until_gone(V1BETA1, "work");
    assert!(t.find(JOB, "theirs").is_none() && t.find(SERVICE, "front").is_none());
    assert!(t.find(JOB, "namesake").is_some());
}

#[test]
fn what_either_had_queued_is_run_and_what_it_had_ended_is_not() {
    let t = scenario(&SECOND, &["cpu: 4"]);
    let statuses = [
        ("ended-1", "{state: Completed, queuejobstate: Completed}"),
        ("ended-2", "{state: Failed, restarts: 0}"),
        (
            "queued-1",
            "{state: Pending, conditions: [{type: Queueing, status: 'True'}]}",
        ),
        (
            "queued-2",
            "{state: Running, step: deleting, restarts: 1, dispatchTimestamp: '2020-01-01T00:00:00Z'}",
        ),
    ];
    for (name, status) in statuses {
        left(&t, work(name, [task(name, endless("1"))]), yaml(status));
        t.patch(
            V1BETA1,
            name,
            yaml("metadata: {labels: {velero.io/restore-name: null}}"),
        );
    }
    t.until_pods(2, is_running);
    t.catch_up();
    assert_eq!(
        Vec::from_iter(t.list(JOB).iter().map(Json::name)),
        ["queued-1", "queued-2"]
    );
    t.delete(V1BETA1, "queued-2");
    t.until_gone(V1BETA1, "queued-2");
}
