//! When items and wrappers are complete, and when they have failed.

use crate::harness::*;
use crate::{LAB, REPORT, scenario};

#[test]
fn two_jobs_of_different_lengths_hold_completion_and_free_the_room_of_the_first() {
    let t = scenario();
    t.set_queue("max: {cpu: 3}");
    let w = t.submit(wrapper(
        "work",
        [job("short", 2, endless("1")), job("long", 1, endless("1"))],
    ));
    w.reaches("Running");
    let next = t.submit(gang("next", 2, endless("1")));
    next.waits("QueueMaxReached", &[]);

    t.finish("short", 2);
    let status = w.reaches("RunningHoldCompletion");
    assert_eq!(
        (status.text("tasks"), status.item("short").text("state")),
        ("1/2", "Complete")
    );
    next.reaches("Running");

    t.finish("long", 1);
    assert_eq!(w.reaches("Completed").text("tasks"), "2/2");
    assert_eq!(
        w.states(),
        ["Running", "RunningHoldCompletion", "Completed"]
    );
    t.until_usage("{cpu: 2, pods: 2}");
}

#[test]
fn a_service_and_a_deployment_end_with_the_job_that_they_support() {
    let t = scenario();
    let items = [
        job("client", 1, endless("1")),
        service("front", "web"),
        deployment("web", 2, endless("1")),
    ];
    let w = t.submit(wrapper("work", items));
    let status = w.reaches("Running");
    assert_eq!(
        ["client", "front", "web"].map(|name| status.item(name).text("role")),
        ["Task", "Support", "Support"]
    );
    t.until_usage("{cpu: 3, pods: 3}");

    t.finish("client", 1);
    w.reaches("Completed");
    t.until_gone(DEPLOYMENT, "web");
    t.until_pods(0, is_live);
    t.until_usage("{}");
    assert_eq!(w.states(), ["Running", "Completed"]);
}

#[test]
fn a_job_is_not_complete_between_its_waves() {
    let t = scenario();
    t.set_queue("max: {cpu: 2}");
    let w = t.submit(wrapper(
        "work",
        [job("waves", 2, endless("1")).set("spec.completions", 5)],
    ));
    w.reaches("Running");
    for wave in [2, 2] {
        t.finish("waves", wave);
    }
    w.until(|status| status.item("waves").number("pods.succeeded") == 4);
    w.stays("Running");
    t.finish("waves", 1);
    assert_eq!(w.reaches("Completed").number("attempt"), 1);
    assert_eq!(w.states(), ["Running", "Completed"]);
}

#[test]
fn a_pod_that_fails_within_the_backoff_limit_of_its_job_is_no_failure() {
    let t = scenario();
    t.set_queue("max: {cpu: 1}");
    let w = t.submit(wrapper(
        "work",
        [job("flaky", 1, endless("1")).set("spec.backoffLimit", 1)],
    ));
    w.reaches("Running");
    t.fail("flaky");
    t.finish("flaky", 1);
    assert_eq!(w.reaches("Completed").number("attempt"), 1);
    assert_eq!(w.states(), ["Running", "Completed"]);
}

#[test]
fn a_failed_job_fails_the_wrapper_and_stops_the_other_items() {
    let t = scenario();
    let w = t.submit(wrapper(
        "work",
        [
            job("broken", 1, endless("1")),
            job("other", 1, endless("1")),
        ],
    ));
    w.reaches("Running");
    t.fail("broken");
    let status = w.fails("ItemFailed", &["broken", "BackoffLimitExceeded"]);
    assert_eq!(
        ["broken", "other"].map(|name| status.item(name).text("state")),
        ["Failed", "Stopped"]
    );
    assert_eq!(status.number("attempt"), 1);
    t.until_pods(0, is_live);
}

#[test]
fn items_that_delete_themselves_have_their_result_recorded() {
    let t = scenario();
    let jobs = t.record(JOB);
    let fleeting = |name, template| job(name, 1, template).set("spec.ttlSecondsAfterFinished", 0);
    let w = t.submit(wrapper(
        "work",
        [
            fleeting("first", instant("1")),
            fleeting("second", endless("1")),
        ],
    ));
    t.submit(wrapper(
        "broken",
        [fleeting("broken", script("1", "exit 3"))],
    ))
    .fails("ItemFailed", &["broken"]);
    w.reaches("RunningHoldCompletion");
    t.until_gone(JOB, "first");
    t.finish("second", 1);
    w.reaches("Completed");
    t.until_gone(JOB, "second");
    t.until_gone(JOB, "broken");
    assert_eq!(jobs.created().len(), 3);
}

#[test]
fn a_hold_item_holds_completion_while_it_has_live_pods() {
    let t = scenario();
    let holder = item(job("holder", 1, endless("1"))).set("role", "Hold");
    let w = t.submit(wrapper("work", [job("task", 1, endless("1")), holder]));
    w.reaches("Running");
    t.finish("task", 1);
    w.reaches("RunningHoldCompletion");
    w.stays("RunningHoldCompletion");
    t.finish("holder", 1);
    w.reaches("Completed");
}

#[test]
fn a_job_with_the_role_support_does_not_hold_completion() {
    let t = scenario();
    let helper = item(job("helper", 1, endless("1"))).set("role", "Support");
    let w = t.submit(wrapper("work", [job("task", 1, endless("1")), helper]));
    w.reaches("Running");
    t.finish("task", 1);
    w.reaches("Completed");
    t.until_pods(0, is_live);
}

#[test]
fn without_a_task_a_wrapper_completes_when_its_hold_pods_have_succeeded() {
    let t = scenario();
    let w = t.submit(wrapper(
        "work",
        [item(job("holder", 2, endless("1"))).set("role", "Hold")],
    ));
    w.reaches("Running");
    t.finish("holder", 2);
    w.reaches("Completed");
}

#[test]
fn an_empty_complete_when_switches_the_inferred_rule_off() {
    let t = scenario();
    let w = t.submit(wrapper(
        "work",
        [item(job("open", 1, endless("1"))).with("completeWhen", "[]")],
    ));
    w.reaches("Running");
    t.finish("open", 1);
    t.until(JOB, "open", |job| job["status"].holds("Complete"));
    w.stays("Running");
}

#[test]
fn a_failure_counts_as_completion_when_the_rules_say_so() {
    let t = scenario();
    let rules = "{completeWhen: [condition: Complete, condition: Failed], failWhen: []}";
    t.submit(wrapper(
        "work",
        [item(job("try", 1, script("1", "exit 1"))).with("", rules)],
    ))
    .reaches("Completed");
}

fn report<'a>(t: &'a Scenario, name: &str) -> Submitted<'a> {
    let rules = "
        completeWhen: [{condition: Done}, {field: status.phase, values: [Published]}]
        failWhen: [{condition: Error}, {field: 'status.steps[1].code', values: ['7']}]";
    let w = t.submit(wrapper(name, [item(object(REPORT, name)).with("", rules)]));
    w.reaches("Running");
    w
}

fn set_status(t: &Scenario, name: &str, status: &str) {
    t.patch(REPORT, name, json!({"status": yaml(status)}));
}

#[test]
fn a_condition_completes_a_custom_kind_only_when_it_is_true() {
    let t = scenario();
    let w = report(&t, "work");
    set_status(
        &t,
        "work",
        "conditions: [{type: Done, status: 'False'}, {type: NotDone, status: 'True'}]",
    );
    w.stays("Running");
    set_status(&t, "work", "conditions: [{type: Done, status: 'True'}]");
    w.reaches("Completed");
}

#[test]
fn a_field_completes_or_fails_a_custom_kind() {
    let t = scenario();
    let (good, bad) = (report(&t, "good"), report(&t, "bad"));
    set_status(&t, "good", "{phase: Draft, steps: [code: 7]}");
    good.stays("Running");
    set_status(&t, "good", "phase: Published");
    good.reaches("Completed");
    set_status(&t, "bad", "steps: [code: 0, code: 7]");
    bad.fails("ItemFailed", &["bad", "status.steps[1].code"]);
}

#[test]
fn fail_when_wins_over_complete_when() {
    let t = scenario();
    let w = report(&t, "work");
    set_status(
        &t,
        "work",
        "{phase: Published, conditions: [{type: Error, status: 'True', message: out of ink}]}",
    );
    w.fails("ItemFailed", &["out of ink"]);
}

#[test]
fn a_complete_item_stays_complete_when_its_object_changes_or_goes() {
    let t = scenario();
    let report = item(object(REPORT, "report")).with(
        "completeWhen",
        "[{field: status.phase, values: [Published]}]",
    );
    let w = t.submit(wrapper("work", [report, job("task", 1, endless("1"))]));
    w.reaches("Running");
    set_status(&t, "report", "phase: Published");
    w.reaches("RunningHoldCompletion");
    set_status(&t, "report", "phase: Draft");
    w.stays("RunningHoldCompletion");
    t.delete(REPORT, "report");
    w.stays("RunningHoldCompletion");
    t.finish("task", 1);
    w.reaches("Completed");
}

#[test]
fn the_exit_of_one_container_ends_a_pod_whose_other_container_runs_on() {
    let t = scenario();
    let submit = |name: &str, code| {
        let containers = vec![container("main", "work"), container("proxy", "serve")];
        let rules =
            "{completeWhen: [container: main], failWhen: [{container: main, exitCodes: [3]}]}";
        let w = t.submit(wrapper(
            name,
            [item(pod(name, endless("1").set("spec.containers", containers))).with("", rules)],
        ));
        t.end_container(&t.running_pods(name, 1)[0], "main", code);
        w
    };
    submit("good", 0).reaches("Completed");
    submit("bad", 3).fails("ItemFailed", &["main", "3"]);
    t.until_pods(0, is_live);
}

#[test]
fn the_pods_and_the_end_of_a_training_job_are_known_once_its_crd_is_installed() {
    let t = scenario();
    let kind = Kind::new("kubeflow.org/v1", "PyTorchJob");
    LAB.cluster.define(&definition(kind));
    let roles = json!({"Master": {"template": endless("1")}, "Worker": {"replicas": 2, "template": endless("2")}});
    let w = t.submit(wrapper(
        "work",
        [object(kind, "train").set("spec.pytorchReplicaSpecs", roles)],
    ));
    let roles = t.until_exists(kind, "train")["spec"]["pytorchReplicaSpecs"].take();
    // The operator gives each worker an init container.
    t.until_usage("{cpu: 5, memory: 20Mi, pods: 3}");
    w.stays("Starting");

    for (name, role) in [
        ("master", "Master"),
        ("worker-0", "Worker"),
        ("worker-1", "Worker"),
    ] {
        t.create(pod(name, roles[role]["template"].clone()));
    }
    w.reaches("Running");
    t.finish("train", 3);
    t.patch(
        kind,
        "train",
        yaml("status: {conditions: [{type: Succeeded, status: 'True'}]}"),
    );
    w.reaches("Completed");
}
