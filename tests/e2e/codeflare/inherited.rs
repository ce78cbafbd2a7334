//! AppWrappers that CodeFlare's own controller has left. The test plays that controller.

use super::*;
use crate::moving::{owned_by, set_status};

/// One with a running Job, whose name only the status has.
fn left<'a>(t: &'a Scenario, name: &str) -> (Submitted<'a>, Value) {
    // Muster holds back what Velero has restored, so the status can be set without a race.
    let metadata = "{labels: {velero.io/restore-name: nightly}, finalizers: [workload.codeflare.dev/finalizer]}";
    let template = job("", 1, endless("1")).set("metadata.generateName", "made-");
    let aw = t.submit(codeflare(name, [template]).with("metadata", metadata));
    let pods = endless("1")
        .set("metadata.labels", json!({LABEL: name}))
        .set("spec.nodeSelector", t.node_labels());
    t.create(owned_by(job(name, 1, pods), &aw.created));
    let pod = t
        .until_pods(1, |pod| pod.label(LABEL) == name && is_running(pod))
        .remove(0);
    let holds = |name| json!({"type": name, "status": "True", "reason": "Resuming", "lastTransitionTime": "2020-01-01T00:00:00Z"});
    let component = json!({"name": name, "kind": "Job", "apiVersion": "batch/v1", "podSets": [{"path": "template.spec.template"}]});
    let conditions = ["QuotaReserved", "ResourcesDeployed"].map(holds);
    set_status(
        t,
        &aw.created,
        json!({"phase": "Running", "conditions": conditions, "componentStatus": [component]}),
    );
    t.patch(
        CODEFLARE,
        name,
        yaml("metadata: {annotations: {muster.dev/run-restored: 'true'}}"),
    );
    (aw, pod)
}

#[test]
fn a_running_one_is_charged_and_followed_to_its_end_and_can_then_be_deleted() {
    let t = scenario();
    let [(good, good_pod), (bad, bad_pod)] = ["good", "bad"].map(|name| left(&t, name));
    t.until_usage("{cpu: 2, pods: 2}");
    good.in_phase("Running", &["PodsReady=True"]);
    t.patch(CODEFLARE, "bad/status", yaml("status: {resettingCount: 3}"));
    t.end_pod(&good_pod, 0);
    t.end_pod(&bad_pod, 1);
    assert!(
        good.in_phase("Succeeded", &["QuotaReserved=False"])
            .at("status.wrapper")
            .is_null()
    );
    bad.in_phase(
        "Failed",
        &["Unhealthy=True/FailedComponent", "ResourcesDeployed=False"],
    );
    assert_eq!(Vec::from_iter(t.list(JOB).iter().map(Json::name)), ["good"]);
    good.delete();
    t.until_gone(CODEFLARE, "good");
}

#[test]
fn one_that_fails_is_being_reset_or_gets_suspended_is_cleared_and_runs_under_muster() {
    let t = scenario();
    let [(failing, pod), (resetting, _), (evicted, _)] =
        ["failing", "resetting", "evicted"].map(|name| left(&t, name));
    t.until_usage("{cpu: 3, pods: 3}");
    t.end_pod(&pod, 1);
    t.until(CODEFLARE, "failing", |aw| {
        aw.number("status.wrapper.retries") == 1
    });
    t.patch(
        CODEFLARE,
        "resetting/status",
        yaml("status: {phase: Resetting}"),
    );
    evicted.set_spec("suspend: true");
    evicted.in_phase("Suspended", RELEASED);
    evicted.set_spec("suspend: false");
    for aw in [failing, resetting, evicted] {
        aw.runs_attempt(1);
        assert_eq!(t.find(JOB, aw.created.name()), None);
        aw.delete();
        t.until_gone(CODEFLARE, aw.created.name());
    }
}
