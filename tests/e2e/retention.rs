//! What stays when a wrapper has ended, and for how long.

use crate::harness::*;
use crate::scenario;

/// Runs a Job to its end, beside a ConfigMap and a Deployment.
fn ended<'a>(t: &'a Scenario, spec: &str, code: i32) -> Submitted<'a> {
    let items = [
        job("task", 1, endless("1")),
        config_map("settings"),
        deployment("web", 1, endless("1")),
    ];
    let w = t.submit(wrapper("work", items).with("spec", spec));
    w.reaches("Running");
    t.end_pod(&t.running_pods("task", 1)[0], code);
    w.reaches(if code == 0 { "Completed" } else { "Failed" });
    w
}

#[track_caller]
fn assert_retained(t: &Scenario) {
    t.until_gone(DEPLOYMENT, "web");
    t.until_pods(0, is_live);
    t.catch_up();
    assert!(t.find(JOB, "task").is_some() && t.find(CONFIG_MAP, "settings").is_some());
    t.until_pods(1, |pod| pod.label("muster.dev/item") == "task");
}

#[track_caller]
fn until_removed(t: &Scenario) {
    t.until_gone(JOB, "task");
    t.until_gone(CONFIG_MAP, "settings");
    t.until_pods(0, |_| true);
}

#[test]
fn by_default_what_has_finished_stays_until_the_wrapper_is_deleted() {
    let t = scenario();
    let w = ended(&t, "{}", 0);
    assert_retained(&t);
    w.delete();
    until_removed(&t);
}

#[test]
fn on_failure_retains_after_a_failure() {
    let t = scenario();
    ended(&t, "retain: {policy: OnFailure}", 1);
    assert_retained(&t);
}

#[test]
fn on_failure_removes_everything_after_a_success() {
    let t = scenario();
    let w = ended(&t, "retain: {policy: OnFailure}", 0);
    until_removed(&t);
    w.stays("Completed");
}

#[test]
fn never_removes_everything_even_after_a_failure() {
    let t = scenario();
    let w = ended(&t, "retain: {policy: Never}", 1);
    until_removed(&t);
    w.stays("Failed");
}

#[test]
fn retained_objects_go_after_their_duration_and_the_wrapper_stays() {
    let t = scenario();
    let w = ended(&t, "retain: {duration: 3s}", 0);
    until_removed(&t);
    assert!(
        jiff::Timestamp::now()
            .duration_since(w.stays("Completed").time("since"))
            .as_secs()
            >= 3
    );
}

#[test]
fn a_wrapper_is_deleted_with_all_that_it_made_once_its_ttl_is_over() {
    let t = scenario();
    let w = t.submit(
        wrapper(
            "work",
            [job("task", 1, endless("1")), config_map("settings")],
        )
        .set("spec.ttlSecondsAfterFinished", 2),
    );
    t.until_seconds_after(w.reaches("Running").time("since"), 2);
    w.stays("Running");
    t.finish("task", 1);
    t.until_gone(WRAPPER, "work");
    let last = w.records().pop().unwrap();
    assert_eq!(last["state"], "Completed");
    assert!(
        jiff::Timestamp::now()
            .duration_since(last.time("since"))
            .as_secs()
            >= 2
    );
    until_removed(&t);
}

#[test]
fn running_tasks_can_outlive_their_wrapper_and_stay_charged() {
    let t = scenario();
    t.set_queue("max: {cpu: 2}");
    let web =
        item(deployment("web", 2, endless("1"))).with("completeWhen", "[condition: Available]");
    t.submit(wrapper("work", [web]).set("spec.retain.runningTasks", true))
        .reaches("Completed");
    let next = t.submit(gang("next", 1, endless("1")));
    next.waits("QueueMaxReached", &["short by 1"]);
    t.running_pods("web", 2);
    t.delete(DEPLOYMENT, "web");
    next.reaches("Running");
}
