//! v1beta2 AppWrappers under Kueue's own integration.

use super::*;

const READY: &[&str] = &["QuotaReserved=True", "PodsReady=True"];

fn submit<'a>(
    s: &'a Scenario,
    name: &str,
    components: impl IntoIterator<Item = Value>,
) -> Submitted<'a> {
    s.submit(in_local_queue(codeflare(name, components)))
}

#[test]
#[ignore = "needs MUSTER_KUEUE and MUSTER_KUEUE_CONFIG"]
fn kueue_admits_one_to_a_flavor_preempts_it_readmits_it_and_sees_it_finish() {
    let s = LAB.0.shared();
    s.node("cpu: 64");
    let spot = s.node("cpu: 4");
    s.patch(NODE, &spot, yaml("metadata: {labels: {price: spot}}"));
    s.kueue_quota("2");
    s.patch(
        RESOURCE_FLAVOR,
        &s.namespace,
        yaml("spec: {nodeLabels: {price: spot}}"),
    );
    // As `kubectl create --dry-run` prints it. Kueue writes the templates back, and they must not count as changed.
    let work =
        job("work", 2, endless("1")).with("spec.template.metadata", "creationTimestamp: null");
    let aw = submit(&s, "aw", [work.with("metadata", "creationTimestamp: null")]);
    let runs_on_spot = || {
        let record = aw.in_phase("Running", READY)["status"]["wrapper"].take();
        assert_eq!(
            (record.at("backend.integrated"), record.list("warnings")),
            (&json!(true), &[][..])
        );
        for pod in s.running_pods("job-0", 2) {
            assert_eq!(
                (
                    pod.text("spec.nodeName"),
                    pod.text("spec.nodeSelector.price")
                ),
                (spot.as_str(), "spot")
            );
        }
    };
    runs_on_spot();
    s.until_kueue_usage("2");
    assert_eq!(s.list(WORKLOAD).len(), 1);

    let pods = s.record(POD);
    let urgent = s.urgent_job("urgent", "1");
    s.until_workload(&urgent, |workload| workload["status"].holds("Admitted"));
    assert!(
        aw.in_phase("Suspended", &["QuotaReserved=False"])
            .list("spec.components.0.podSetInfos")
            .is_empty()
    );
    s.until_pods(1, is_running);
    assert_eq!(
        pods.most_live(),
        2,
        "the urgent pod was made before the quota was free"
    );

    s.delete(JOB, "urgent");
    runs_on_spot();
    s.finish("job-0", 2);
    assert_eq!(
        aw.in_phase("Succeeded", &[])
            .number("status.resettingCount"),
        0
    );
    s.until_workload(&aw.created, |workload| {
        condition(workload, "Finished") == "True/Succeeded"
    });
    s.until_kueue_usage("0");
}

#[test]
#[ignore = "needs MUSTER_KUEUE and MUSTER_KUEUE_CONFIG"]
fn two_fill_the_quota_with_no_component_charged_twice_and_a_third_waits_until_one_is_deleted() {
    let s = scenario("4");
    let labelled = in_local_queue(job("a", 2, endless("1")));
    let first = submit(&s, "a", [labelled]);
    let second = submit(
        &s,
        "b",
        [
            pod("b", endless("1")),
            service("b", "b"),
            deployment("b", 1, endless("1")),
        ],
    );
    [&first, &second]
        .iter()
        .for_each(|aw| drop(aw.in_phase("Running", READY)));
    let third = submit(&s, "c", [job("c", 1, endless("1"))]);
    s.until_workload(&third.created, |workload| {
        condition(workload, "QuotaReserved").starts_with("False")
    });
    third.in_phase("Suspended", &["QuotaReserved=False"]);
    assert_eq!(s.list(WORKLOAD).len(), 3);
    first.delete();
    third.in_phase("Running", READY);
}

#[test]
#[ignore = "needs MUSTER_KUEUE and MUSTER_KUEUE_CONFIG"]
fn it_keeps_its_quota_through_a_reset_and_gives_it_back_when_it_has_failed() {
    let s = scenario("1");
    let manifest = in_local_queue(codeflare("aw", [job("work", 1, script("1", "exit 1"))]));
    let workloads = s.record(WORKLOAD);
    let aw = s.submit(tolerating(
        "retryLimit=1 retryPausePeriodDuration=1s",
        manifest,
    ));
    s.until_workload(&aw.created, |workload| {
        condition(workload, "Finished") == "True/Failed"
    });
    assert_eq!(
        (
            aw.get().number("status.resettingCount"),
            s.find(JOB, "work")
        ),
        (1, None)
    );
    assert_eq!(workloads.created().len(), 1);
    assert!(
        workloads
            .changes()
            .iter()
            .all(|change| !change.object["status"].holds("Evicted"))
    );
    s.until_kueue_usage("0");
}

#[test]
#[ignore = "needs MUSTER_KUEUE and MUSTER_KUEUE_CONFIG"]
fn what_kueue_admits_needs_no_room_on_a_node_but_is_held_by_each_limit_of_its_queue() {
    let s = scenario("1000");
    let first = submit(&s, "first", [job("first", 1, endless("1"))]);
    first.in_phase("Running", READY);
    s.set_queue("{max: {cpu: 10}, maxRunning: 1, namespaceSelector: {matchLabels: {team: other}}}");
    let huge = submit(&s, "huge", [job("huge", 1, endless("100"))]);
    s.until_workload(&huge.created, |workload| {
        workload["status"].holds("Admitted")
    });
    huge.waits("NamespaceNotAllowed", &[]);
    s.set_queue("{namespaceSelector: null, maxRunning: null}");
    huge.waits("QueueMaxReached", &[]);
    s.set_queue("{max: null, maxRunning: 1}");
    huge.waits("QueueMaxRunningReached", &[]);
    assert_eq!(s.find(JOB, "huge"), None);
    s.set_queue("maxRunning: null");
    huge.in_phase("Running", &["PodsReady=False"]);
    s.until_pods(1, |pod| {
        condition(pod, "PodScheduled") == "False/Unschedulable"
    });
}

#[test]
#[ignore = "needs MUSTER_KUEUE and MUSTER_KUEUE_CONFIG"]
fn in_a_queue_that_hands_its_work_to_kueue_it_has_one_workload_with_or_without_the_label() {
    let s = scenario("2");
    s.set_queue(&format!("backend: {{name: Kueue, queue: {LOCAL}}}"));
    let labelled = submit(&s, "a", [job("a", 1, endless("1"))]);
    let plain = s.submit(codeflare("b", [job("b", 1, endless("1"))]));
    [labelled, plain]
        .iter()
        .for_each(|aw| drop(aw.in_phase("Running", READY)));
    s.until_kueue_usage("2");
    assert_eq!(s.list(WORKLOAD).len(), 2);

    s.set_queue("backend: {queue: other}");
    submit(&s, "c", [job("c", 1, endless("0"))]).waits("BackendWaiting", &["queue-name=other"]);
    assert_eq!((s.list(WORKLOAD).len(), s.find(JOB, "c")), (3, None));
}
