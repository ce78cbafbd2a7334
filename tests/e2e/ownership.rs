//! A wrapper owns what it creates and nothing else, and notices when that goes.

use crate::harness::*;
use crate::scenario;

#[test]
fn objects_and_pods_say_whose_they_are() {
    let t = scenario();
    let mut nameless = item(job("task", 1, endless("1")));
    nameless["template"]["metadata"] = json!({});
    let w = t.submit(wrapper("work", [nameless]));
    let pod = &t.running_pods("task", 1)[0];
    let labels = ["wrapper", "wrapper-uid", "attempt", "task-group"]
        .map(|key| pod.label(&format!("muster.dev/{key}")));
    assert_eq!(labels, ["work", w.created.uid(), "1", "main"]);
    assert_eq!(pod["metadata"]["annotations"]["muster.dev/queue"], t.queue);

    let job = t.get(JOB, "work-task");
    assert_eq!(job.text("metadata.ownerReferences.0.uid"), w.created.uid());
    w.until(|status| {
        status.item("task")["uid"] == job.uid()
            && status.item("task")["pods"] == json!({"running": 1})
    });
}

#[test]
fn a_wrapper_whose_name_is_too_long_for_a_label_runs() {
    let t = scenario();
    t.submit(wrapper(
        &"long-name.".repeat(20)[..199],
        [job("task", 1, instant("1"))],
    ))
    .reaches("Completed");
}

#[test]
fn an_object_of_someone_else_with_the_name_of_an_item_fails_the_wrapper_and_is_untouched() {
    let t = scenario();
    let theirs = t.create(config_map("settings").set("data.key", "theirs"));
    let items = [job("task", 1, endless("1")), config_map("settings")];
    let w = t.submit(wrapper("work", items).set("spec.retain.policy", "Never"));
    w.fails("NameTaken", &["settings"]);
    t.until_gone(JOB, "task");
    w.delete();
    t.catch_up();
    assert_eq!(t.get(CONFIG_MAP, "settings"), theirs);
}

#[test]
fn an_object_of_another_wrapper_is_not_taken_over() {
    let t = scenario();
    let first = t.submit(wrapper("first", [job("task", 1, endless("1"))]));
    first.reaches("Running");
    t.submit(wrapper("second", [job("task", 1, endless("1"))]))
        .fails("NameTaken", &["task"]);
    t.finish("task", 1);
    assert_eq!(first.reaches("Completed").number("attempt"), 1);
}

#[test]
fn a_wrapper_that_is_deleted_and_applied_again_waits_for_the_old_objects() {
    let t = scenario();
    let manifest = gang("work", 1, endless("1"));
    let old = t.submit(manifest.clone());
    old.reaches("Running");
    t.patch(
        JOB,
        "work",
        yaml("metadata: {finalizers: [example.com/linger]}"),
    );
    old.delete();
    let new = t.submit(manifest);
    new.waits("OldObjectsRemain", &["work"]);

    t.patch(JOB, "work", yaml("metadata: {finalizers: null}"));
    assert_eq!(new.reaches("Running").number("retries"), 0);
    assert_eq!(
        t.get(JOB, "work").text("metadata.ownerReferences.0.uid"),
        new.created.uid()
    );
}

#[test]
fn the_pods_of_a_deleted_wrapper_are_charged_until_they_are_gone() {
    let t = scenario();
    t.set_queue("max: {cpu: 1}");
    let stuck = endless("1").with("metadata.annotations", "lab.muster.dev/stop-seconds: never");
    let old = t.submit(gang(
        "old",
        1,
        stuck.set("spec.terminationGracePeriodSeconds", 3600),
    ));
    let pod = &t.running_pods("old", 1)[0];
    old.delete();
    t.until(POD, pod.name(), |pod| {
        pod.at("metadata.deletionTimestamp").is_string()
    });
    let next = t.submit(gang("next", 1, endless("1")));
    next.waits("QueueMaxReached", &["short by 1"]);
    t.end_pod(pod, 143);
    next.reaches("Running");
}

#[test]
fn items_that_are_not_yet_in_the_cache_are_not_taken_for_missing() {
    let t = scenario();
    // No other test uses a Secret, so its watch may start only now.
    let secrets =
        (0..40).map(|index| object(Kind::new("v1", "Secret"), &format!("secret-{index}")));
    let maps = (0..40).map(|index| config_map(&format!("map-{index}")));
    let w = t.submit(wrapper(
        "work",
        secrets.chain(maps).chain([job("task", 1, endless("1"))]),
    ));
    let status = w.reaches("Running");
    assert!(
        status
            .list("items")
            .iter()
            .all(|item| item["state"] == "Running"),
        "{status:#}"
    );
    t.finish("task", 1);
    assert_eq!(w.reaches("Completed").number("attempt"), 1);
}

/// Runs a wrapper, and deletes its Service.
fn lose_service<'a>(t: &'a Scenario, front: Value) -> Submitted<'a> {
    let w = t.submit(wrapper("work", [front, job("task", 1, endless("1"))]));
    w.reaches("Running");
    t.delete(SERVICE, "front");
    w
}

#[test]
fn an_item_that_someone_deletes_fails_the_wrapper() {
    let t = scenario();
    lose_service(&t, service("front", "x")).fails("ItemMissing", &["front"]);
    t.until_pods(0, is_live);
}

#[test]
fn a_missing_item_can_be_ignored() {
    let t = scenario();
    let services = t.record(SERVICE);
    let w = lose_service(&t, item(service("front", "x")).set("onMissing", "Ignore"));
    w.until(|status| status.item("front")["state"] == "Missing");
    t.finish("task", 1);
    w.reaches("Completed");
    assert_eq!(services.created_names(), ["front"]);
}

#[test]
fn a_missing_item_can_be_recreated_within_the_attempt() {
    let t = scenario();
    let (services, jobs) = (t.record(SERVICE), t.record(JOB));
    let w = lose_service(&t, item(service("front", "x")).set("onMissing", "Recreate"));
    let again = t.until_exists(SERVICE, "front");
    w.until(|status| status.item("front")["uid"] == again.uid());
    t.finish("task", 1);
    assert_eq!(w.reaches("Completed").number("attempt"), 1);
    assert_eq!((services.created().len(), jobs.created().len()), (2, 1));
}
