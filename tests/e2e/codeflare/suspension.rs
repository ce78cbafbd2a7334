//! Waiting, suspension and podSetInfos. The test plays Kueue's part.

use super::*;

#[test]
fn a_third_waits_as_suspended_until_one_of_two_that_fill_the_queue_is_deleted() {
    let t = scenario();
    t.set_queue("max: {cpu: 2}");
    let submit = |name| t.submit(codeflare(name, [job(name, 1, endless("1"))]));
    let [first, _second] = ["a", "b"].map(submit).map(|aw| {
        aw.in_phase("Running", READY);
        aw
    });
    let third = submit("c");
    third.waits("QueueMaxReached", &[]);
    assert_mentions(
        third
            .in_phase("Suspended", RELEASED)
            .text("status.conditions.0.message"),
        &[&t.queue, "cpu"],
    );
    first.delete();
    third.in_phase("Running", READY);
}

#[test]
fn pod_set_infos_reach_the_pods_and_the_quota_is_reserved_until_they_are_gone() {
    let t = scenario();
    let lingering = endless("1").set(
        "metadata.annotations",
        json!({"lab.muster.dev/stop-seconds": "never"}),
    );
    let manifest = codeflare("aw", [job("work", 1, lingering)]).set("spec.suspend", true);
    let aw = t.submit(tolerating(
        "forcefulDeletionGracePeriodDuration=1h",
        manifest,
    ));
    assert_eq!(
        aw.in_phase("Suspended", RELEASED)
            .number("status.componentStatus.0.podSets.0.replicas"),
        1
    );
    let component = aw.created.at("spec.components.0");
    let set = |suspend: bool, infos: &str| {
        let spec = json!({"suspend": suspend, "components": [component.clone().with("podSetInfos", infos)]});
        t.patch(CODEFLARE, "aw", json!({"spec": spec}));
    };

    set(
        false,
        "[{labels: {flavor: a}, nodeSelector: {kubernetes.io/os: linux}, tolerations: [key: spot]}]",
    );
    aw.in_phase("Running", READY);
    let pod = t.running_pods("job-0", 1).remove(0);
    assert_eq!(
        (pod.label("flavor"), pod.text("spec.tolerations.0.key")),
        ("a", "spot")
    );
    assert_eq!(pod.at("spec.nodeSelector")["kubernetes.io/os"], "linux");

    set(true, "null");
    t.until(POD, pod.name(), |pod| !is_running(pod));
    aw.in_phase(
        "Suspending",
        &["QuotaReserved=True", "DeletingResources=True"],
    );
    t.patch(
        CODEFLARE,
        "aw",
        tolerating("forcefulDeletionGracePeriodDuration=0", json!({})),
    );
    aw.in_phase("Suspended", RELEASED);
    t.until_gone(POD, pod.name());

    set(false, "[labels: {flavor: b}]");
    assert_eq!(
        aw.in_phase("Running", READY)
            .number("status.resettingCount"),
        0
    );
    assert_eq!(t.running_pods("job-0", 1)[0].label("flavor"), "b");
}

#[test]
fn without_kueue_its_label_leaves_the_decision_to_the_queue_and_a_warning_says_so() {
    let t = scenario();
    t.set_queue("max: {cpu: 1}");
    let label = json!({"kueue.x-k8s.io/queue-name": "default"});
    let plain = codeflare("plain", [job("plain", 2, endless("1"))]).set("metadata.labels", label);
    let forged = plain
        .clone()
        .set("metadata.name", "forged")
        .set("spec.components.0.template.metadata.name", "forged");
    let both = [plain, forged.with("spec.components.0.podSetInfos", "[{}]")]
        .map(|manifest| t.submit(manifest));
    for aw in &both {
        assert_mentions(
            aw.waits("QueueMaxReached", &[]).text("warnings.0"),
            &["kueue.x-k8s.io/queue-name"],
        );
    }
    t.set_queue("max: {cpu: 4}");
    both.iter()
        .for_each(|aw| drop(aw.in_phase("Running", READY)));
}
