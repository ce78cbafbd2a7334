//! MCAD's AppWrapper, `mcad.ibm.com/v1beta1`.

use crate::harness::*;
use crate::scenario;

fn tracked_job(name: &str, template: Value) -> Value {
    tracked(job(name, 1, template), "Complete")
}

/// Waits for MCAD's own part of the status.
#[track_caller]
fn until_status(t: &Scenario, name: &str, test: impl Fn(&Value) -> bool) -> Value {
    t.until(APP_WRAPPER, name, |object| test(&object["status"]))["status"].take()
}

#[test]
fn two_tracked_jobs_go_through_hold_completion_with_the_status_of_mcad() {
    let t = scenario();
    t.set_queue("state: Held");
    let w = t.submit(app_wrapper(
        "work",
        [
            tracked_job("short", endless("1")),
            tracked_job("long", endless("1")),
        ],
    ));
    w.waits("QueueClosed", &[]);
    let status = until_status(&t, "work", |status| status["state"] == "Pending");
    for absent in ["canrun", "pending", "running", "Succeeded", "failed"] {
        assert!(status.get(absent).is_none(), "{absent} is in {status:#}");
    }

    t.set_queue("state: Open");
    let status = until_status(&t, "work", |status| status["running"] == 2);
    assert_eq!(
        (status.text("state"), &status["canrun"]),
        ("Running", &json!(true))
    );
    assert!(
        status["queuejobstate"].is_string() && status.holds("Dispatched"),
        "{status:#}"
    );

    t.finish("job-short", 1);
    w.reaches("RunningHoldCompletion");
    until_status(&t, "work", |status| {
        status["running"] == 1 && status["Succeeded"] == 1
    });
    t.until_usage("{cpu: 1, pods: 1}");

    t.finish("job-long", 1);
    w.reaches("Completed");
    let status = until_status(&t, "work", |status| status.get("running").is_none());
    assert!(
        status.get("canrun").is_none() && status.holds("Completed"),
        "{status:#}"
    );
    assert_eq!(
        w.states(),
        ["Running", "RunningHoldCompletion", "Completed"]
    );
    assert!(t.list(WRAPPER).is_empty());
}

#[test]
fn objects_and_pods_get_the_labels_of_mcad() {
    let t = scenario();
    let w = t.submit(app_wrapper(
        "work",
        [
            tracked_job("task", endless("1")),
            untracked(service("front", "x")),
        ],
    ));
    w.reaches("Running");
    for object in [t.get(JOB, "task"), t.get(SERVICE, "front")] {
        assert_eq!(
            (
                object.label("appwrapper.mcad.ibm.com"),
                object.label("resourceName")
            ),
            ("work", object.name())
        );
        assert_eq!(
            object.text("metadata.ownerReferences.0.uid"),
            w.created.uid()
        );
    }
    assert_eq!(
        t.running_pods("job-task", 1)[0].label("appwrapper.mcad.ibm.com"),
        "work"
    );
}

#[test]
fn an_untracked_item_holds_completion_only_while_it_has_live_pods() {
    let t = scenario();
    let holder = tracked(job("holder", 1, endless("1")), "None");
    let w = t.submit(app_wrapper(
        "work",
        [
            tracked_job("task", endless("1")),
            holder,
            untracked(service("front", "x")),
        ],
    ));
    t.until_pods(2, is_running);
    t.finish("job-task", 1);
    w.reaches("RunningHoldCompletion");
    w.stays("RunningHoldCompletion");
    t.finish("job-holder", 1);
    w.reaches("Completed");
}

#[test]
fn with_no_tracked_item_it_stays_running_but_gives_its_room_back() {
    let t = scenario();
    t.set_queue("max: {cpu: 2}");
    let w = t.submit(app_wrapper(
        "work",
        [untracked(job("task", 2, endless("1")))],
    ));
    t.finish("job-task", 2);
    t.submit(gang("next", 2, endless("1"))).reaches("Running");
    w.stays("Running");
}

#[test]
fn completionstatus_matches_whole_condition_types_trimmed_and_in_any_case() {
    let t = scenario();
    let submit = |name: &str, text, listed| {
        t.submit(app_wrapper(
            name,
            [tracked(job(name, 1, script("1", text)), listed)],
        ))
    };
    submit("listed", "exit 1", "complete , FAILED").reaches("Completed");
    let unlisted = submit("unlisted", "exit 1", "Complete");
    unlisted.fails("ItemFailed", &["job-unlisted"]);
    unlisted.stays("Failed");

    let partial = submit("partial", "exit 0", "Comp,");
    partial.reaches("Running");
    t.until(JOB, "partial", |job| job["status"].holds("Complete"));
    partial.stays("Running");
}

#[test]
fn the_larger_of_custompodresources_and_the_template_is_booked_with_a_warning() {
    let t = scenario();
    t.set_queue("state: Held");
    let booked = |name: &str, declared: &str| {
        let item =
            tracked(job(name, 2, endless("1")), "Complete").with("custompodresources", declared);
        let record = t
            .submit(app_wrapper(name, [item]))
            .waits("QueueClosed", &[]);
        (
            millis(record.at("request.cpu")),
            !record.list("warnings").is_empty(),
        )
    };
    assert_eq!(
        booked("same", "[{replicas: 2, requests: {cpu: 1}}]"),
        (2000, false)
    );
    assert_eq!(
        booked("more", "[{replicas: 2, requests: {cpu: 3}}]"),
        (6000, true)
    );
    assert_eq!(
        booked("less", "[{replicas: 1, requests: {cpu: 100m}}]"),
        (2000, true)
    );
    assert_eq!(
        booked(
            "limit",
            "[{replicas: 2, requests: {cpu: 0}, limits: {cpu: 2}}]"
        ),
        (4000, true)
    );
}

#[test]
fn legacy_items_are_created_and_ignored_fields_are_listed() {
    let t = scenario();
    let legacy = json!({"type": "Deployment", "replicas": 1, "template": deployment("web", 2, endless("1"))});
    let manifest = app_wrapper(
        "work",
        [tracked_job("task", endless("1")).set("replicas", 3)],
    )
    .set("spec.resources.Items", vec![legacy])
    .with("spec.schedulingSpec", "nodeSelector: {disk: ssd}");
    let record = t.submit(manifest).reaches("Running");
    assert_mentions(&record["warnings"], &["nodeSelector"]);
    t.running_pods("deployment-web", 2);
    t.until_usage("{cpu: 3, pods: 3}");
    assert_eq!(t.list(JOB).len(), 1);
}

#[test]
fn below_min_available_it_is_requeued_until_its_requeuings_are_used_up() {
    let t = scenario();
    let jobs = t.record(JOB);
    let scheduling =
        "{minAvailable: 1, requeuing: {timeInSeconds: 2, growthType: none, maxNumRequeuings: 1}}";
    let w = t.submit(
        app_wrapper("work", [tracked_job("task", unpullable("1"))])
            .with("spec.schedulingSpec", scheduling),
    );
    let status = until_status(&t, "work", |status| status["numberOfRequeueings"] == 1);
    assert_eq!(
        (status.text("state"), status.get("canrun")),
        ("Pending", None)
    );

    let record = w.reaches("Deleted");
    let pause = record
        .time("admittedAt")
        .duration_since(record.time("history.0.endedAt"));
    assert!(pause.as_secs() >= 20, "{record:#}");
    t.until_gone(JOB, "task");
    t.until_pods(0, is_live);
    assert_eq!(jobs.created_names(), ["task", "task"]);
}

#[test]
fn it_fails_when_its_dispatch_duration_is_over() {
    let t = scenario();
    let manifest = app_wrapper("work", [tracked_job("task", endless("1"))]);
    let w = t.submit(manifest.with("spec.schedulingSpec", "dispatchDuration: {limit: 2}"));
    w.fails("RunTimeout", &[]);
    w.stays("Failed");
    t.until_pods(0, is_live);
}

#[test]
fn its_priority_and_slope_count_in_the_same_line_as_wrappers() {
    let t = scenario();
    t.set_queue("{state: Held, maxRunning: 1}");
    let jobs = t.record(JOB);
    let submit = |name: &str, spec| {
        t.submit(app_wrapper(name, [tracked_job(name, instant("1"))]).with("spec", spec))
    };
    let last = submit("low", "priority: 1");
    t.submit(gang("native", 1, instant("1")).set("spec.priority", 2));
    submit("high", "priority: 3");
    let sloped = submit("sloped", "priorityslope: 100.5");
    t.until_seconds_after(sloped.created.time("metadata.creationTimestamp"), 2);
    t.set_queue("state: Open");
    last.reaches("Completed");
    assert_eq!(jobs.created_names(), ["sloped", "high", "native", "low"]);
}

#[test]
fn an_item_that_cannot_be_created_fails_it_for_good() {
    let t = scenario();
    let bad = untracked(service("bad", "x").set("spec.ports.0.port", 70_000));
    let refused = t.submit(app_wrapper(
        "refused",
        [tracked_job("task", endless("1")), bad],
    ));
    refused.fails("ItemRefused", &["service-bad", "65535"]);
    t.submit(app_wrapper("empty", [json!({"replicas": 1})]))
        .fails("InvalidSpec", &["generictemplate"]);
    t.until_gone(JOB, "task");
    t.until_pods(0, is_live);
    refused.stays("Failed");
}

#[test]
fn editing_its_items_does_not_disturb_a_started_attempt() {
    let t = scenario();
    let jobs = t.record(JOB);
    let w = t.submit(app_wrapper("work", [tracked_job("task", endless("1"))]));
    t.running_pods("job-task", 1);
    w.set_spec(
        &json!({"resources": {"GenericItems": [tracked_job("task", endless("5"))]}}).to_string(),
    );
    w.until(|record| record["observedGeneration"] == 2 && !record.list("warnings").is_empty());
    t.until_usage("{cpu: 1, pods: 1}");
    t.finish("job-task", 1);
    w.reaches("Completed");
    assert_eq!(jobs.created_names(), ["task"]);
}
