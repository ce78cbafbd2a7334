//! A gang's pods reach the nodes that were planned for them, also where a nomination is refused or ignored.
//! `tests/policies` has an API server that drops nominations in silence.

use crate::LAB;
use crate::harness::*;

#[test]
fn a_tight_gang_runs_although_nominations_are_refused() {
    let t = LAB.shared();
    let no_nomination = "validations: [expression: '!has(object.status.nominatedNodeName)']";
    t.police_pod_status("v1", "Validating", no_nomination);
    let w = t.submit(t.tight_gang(endless));
    w.runs_attempt(1);
    for pod in t.until_pods(5, is_running) {
        assert_eq!(
            pod["spec"]["nodeSelector"][HOSTNAME],
            pod["spec"]["nodeName"]
        );
    }
}

#[test]
fn a_tight_gang_runs_although_the_scheduler_never_sees_its_nominations() {
    let t = LAB.shared();
    let w = t.submit(t.tight_gang(|cpu| endless(cpu).with("spec.schedulingGates", "[name: test]")));
    let mut pods = t.until_pods(5, |pod| {
        pod.list("spec.schedulingGates") == [yaml("name: test")]
    });
    // Left to itself, the scheduler would spread the small pods.
    pods.sort_by_key(|pod| pod.label("job-name") == "large");
    for pod in &pods {
        t.patch(
            POD,
            &format!("{}/status", pod.name()),
            yaml("status: {nominatedNodeName: null}"),
        );
    }
    for pod in &pods {
        t.patch(POD, pod.name(), yaml("spec: {schedulingGates: null}"));
        let bound = t.until(POD, pod.name(), is_running);
        assert_eq!(
            bound["spec"]["nodeName"],
            pod["status"]["nominatedNodeName"]
        );
        assert!(bound["spec"]["nodeSelector"][HOSTNAME].is_null());
    }
    w.runs_attempt(1);
}

#[test]
fn after_a_start_timeout_the_pods_require_their_nodes_of_a_scheduler_that_took_no_hint() {
    let t = LAB.shared();
    let gang = t.tight_gang(|cpu| endless(cpu).set("spec.schedulerName", "other"));
    let pods = t.record(POD);
    let settings =
        "{timeouts: {start: 5s}, restart: {policy: OnFailure, limit: -1, backoff: {initial: 1ms}}}";
    let w = t.submit(gang.with("spec", settings));
    let record = w.until(|record| record["history"].to_string().contains("StartTimeout"));
    let timed_out = record
        .list("history")
        .iter()
        .find(|past| past["reason"] == "StartTimeout");
    let attempt = timed_out.unwrap().number("attempt");
    let released_in = |attempt: i64| {
        t.lab.wait("a pod to pass the gate", || {
            let mut all = pods.changes().into_iter().map(|change| change.object);
            all.find(|pod| pod.label("muster.dev/attempt") == attempt.to_string() && !is_gated(pod))
                .ok_or(String::new())
        })
    };
    let (hinted, required) = (released_in(attempt), released_in(attempt + 1));
    assert!(hinted["spec"]["nodeSelector"][HOSTNAME].is_null());
    assert_mentions(&hinted["spec"]["affinity"], &["preferred", "hollow-"]);
    assert!(hinted["status"]["nominatedNodeName"].is_null());
    assert_mentions(&required["spec"]["nodeSelector"][HOSTNAME], &["hollow-"]);
}

#[test]
fn a_pod_keeps_its_own_node_preferences() {
    let t = LAB.shared();
    t.node("cpu: 4");
    let own = yaml(
        "nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution:
            [{weight: 1, preference: {matchExpressions: [{key: fast, operator: Exists}]}}]}",
    );
    t.submit(gang(
        "work",
        1,
        endless("1").set("spec.affinity", own.clone()),
    ));
    assert_eq!(t.running_pods("work", 1)[0]["spec"]["affinity"], own);
}
