//! Resets and failures.

use super::*;

const GPU: &str = "nvidia.com/gpu";
const HEALTH: &str = "autopilot.ibm.com/gpuhealth";

fn submit<'a>(t: &'a Scenario, settings: &str, component: Value) -> Submitted<'a> {
    t.submit(tolerating(
        &format!("retryPausePeriodDuration=0s {settings}"),
        codeflare("aw", [component]),
    ))
}

#[test]
fn a_failing_job_is_reset_until_the_limit_and_then_removed() {
    let t = scenario();
    let aw = submit(
        &t,
        "retryLimit=2 retryPausePeriodDuration=1s",
        job("work", 1, script("1", "exit 1")),
    );
    let failed = aw.in_phase("Failed", RELEASED);
    assert_eq!(
        aw.phases(),
        [
            "Resuming",
            "Resetting",
            "Resuming",
            "Resetting",
            "Resuming",
            "Failed"
        ]
    );
    assert_eq!(failed.number("status.resettingCount"), 2);
    assert_eq!(condition(&failed, "Unhealthy"), "True/FailedComponent");
    assert_eq!(
        condition(&failed, "DeletingResources"),
        "False/DeletionComplete"
    );
    assert_eq!(t.find(JOB, "work"), None);
}

#[test]
fn a_component_that_is_deleted_fails_it_with_no_retry() {
    let t = scenario();
    let aw = submit(&t, "retryLimit=3", job("work", 1, endless("1")));
    aw.in_phase("Running", READY);
    t.delete(JOB, "work");
    assert_eq!(
        aw.in_phase("Failed", &["Unhealthy=True/MissingComponent"])
            .number("status.resettingCount"),
        0
    );
}

#[test]
fn exit_codes_decide_whether_there_is_a_retry() {
    let t = scenario();
    let aw = submit(
        &t,
        "retryableExitCodes=7,8 terminalExitCodes=8",
        pod("work", endless("1")),
    );
    t.end_pod(&t.running_pods("pod-0", 1)[0], 7);
    aw.runs_attempt(2);
    t.end_pod(&t.running_pods("pod-0", 1)[0], 8);
    aw.fails("ItemFailed", &["exit code 8 allows no retry"]);
    assert_eq!(
        aw.in_phase("Failed", &["Unhealthy=True/FoundFailedPods"])
            .number("status.resettingCount"),
        1
    );
}

#[test]
fn a_failed_pod_resets_it_after_the_grace_period_unless_it_is_replaced() {
    let t = scenario();
    let aw = submit(
        &t,
        "failureGracePeriodDuration=1h",
        report("custom", 1, endless("1")),
    );
    t.end_pod(&make_pod(&t, "custom", "a"), 1);
    aw.in_phase(
        "Running",
        &["Unhealthy=True/FoundFailedPods", "PodsReady=False"],
    );
    let replacement = make_pod(&t, "custom", "b");
    aw.in_phase("Running", READY);
    t.patch(
        CODEFLARE,
        "aw",
        tolerating("failureGracePeriodDuration=0s", json!({})),
    );
    t.catch_up();
    assert_eq!(aw.record().number("attempt"), 1);

    t.end_pod(&replacement, 1);
    let record = aw.until(|record| record.number("attempt") == 2);
    assert_mentions(
        record.text("history.0.message"),
        &["exit code 1", "not replaced"],
    );
}

#[test]
fn pods_that_are_stuck_or_never_made_use_up_the_retries() {
    let t = scenario();
    let stuck = endless("1").set(
        "spec.initContainers",
        json!([container("init", "sleep 1000")]),
    );
    let stuck = submit(
        &t,
        "warmupGracePeriodDuration=2s retryLimit=1",
        pod("work", stuck),
    );
    let unmade = codeflare("unmade", [report("custom", 1, endless("1"))]);
    let unmade = t.submit(tolerating(
        "admissionGracePeriodDuration=1s retryLimit=0",
        unmade,
    ));
    let failed = stuck.in_phase("Failed", &["Unhealthy=True/InsufficientPodsReady"]);
    assert_eq!(failed.number("status.resettingCount"), 1);
    assert_eq!(
        stuck.phases(),
        ["Resuming", "Resetting", "Resuming", "Failed"]
    );
    unmade.fails("StartTimeout", &["did not make all its pods within 1s"]);
}

#[test]
fn a_failed_one_keeps_running_for_the_deletion_grace_period_or_until_it_is_suspended() {
    let t = scenario();
    let both = codeflare(
        "aw",
        [pod("bad", endless("1")), job("good", 1, endless("2"))],
    );
    let aw = t.submit(tolerating(
        "retryLimit=0 deletionOnFailureGracePeriodDuration=1h",
        both,
    ));
    aw.in_phase("Running", READY);
    t.fail("pod-0");
    let held = [
        "DeletingResources=False/DeletionPaused",
        "ResourcesDeployed=True",
        "QuotaReserved=True",
    ];
    let failed_at = aw.in_phase("Failed", &held).time("status.wrapper.since");
    // By then, what is not kept has been deleted.
    t.until_seconds_after(failed_at, 6);
    t.until_usage("{cpu: 2, pods: 1}");
    assert_eq!(
        (t.list(POD).len(), t.running_pods("job-1", 1).len()),
        (2, 1)
    );
    aw.set_spec("suspend: true");
    aw.in_phase("Failed", RELEASED);
    t.until_usage("{}");
}

#[test]
fn gpu_pods_avoid_unhealthy_nodes_and_leave_one_that_is_to_be_evicted() {
    let t = crate::LAB.shared();
    let mark = |node: &str, value: Value| {
        t.patch(NODE, node, json!({"metadata": {"labels": {HEALTH: value}}}))
    };
    let [first, second] = [(); 2].map(|()| t.node(&format!("{{cpu: 4, {GPU}: 1}}")));
    mark(&second, json!("TESTING"));
    t.catch_up();
    let bystander = t.submit(codeflare(
        "cpu",
        [pod(
            "cpu",
            endless("1").set("spec.nodeName", first.as_str()),
        )],
    ));
    let gpu = endless("1").set("spec.containers.0.resources.limits", json!({GPU: 1}));
    let aw = submit(&t, "retryLimit=0", job("work", 1, gpu));
    assert_eq!(t.running_pods("job-0", 1)[0].text("spec.nodeName"), first);
    bystander.in_phase("Running", READY);

    mark(&first, json!("EVICT"));
    aw.waits("NoSuitableNode", &[]);
    aw.in_phase("Resetting", &["Unhealthy=True/AutopilotNoExecute"]);
    mark(&second, json!("WARN"));
    assert_eq!(
        aw.in_phase("Running", READY)
            .number("status.resettingCount"),
        0
    );
    assert_eq!(t.running_pods("job-0", 1)[0].text("spec.nodeName"), second);
    assert_eq!(bystander.record().number("attempt"), 1);
}
