//! Volcano and the Coscheduling plugin.

use std::sync::Once;

use crate::*;

const VOLCANO: Kind = Kind::new("scheduling.volcano.sh/v1beta1", "PodGroup");
const PLUGIN: Kind = Kind::new("scheduling.x-k8s.io/v1alpha1", "PodGroup");

fn with_volcano(backend: &str) -> (Scenario, String) {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| install(VOLCANO, false));
    scenario(backend)
}

fn enqueue(t: &Scenario, group: &Value) {
    t.patch(VOLCANO, group.name(), yaml("status: {phase: Inqueue}"));
}

fn bind(t: &Scenario, node: &str, group: &Value, count: i64) -> Vec<Value> {
    t.bind(node, "volcano", count, |pod| {
        annotation(pod, "scheduling.k8s.io/group-name") == group.name()
    })
}

#[test]
fn under_volcano_a_pipeline_waits_for_its_group_which_counts_only_the_first_stage() {
    let (t, node) = with_volcano("backend: {name: Volcano, queue: research}");
    let later = item(job("later", 3, endless("2"))).set("after", vec!["first"]);
    let w = t.submit(wrapper(
        "work",
        [item(job("first", 2, endless("1"))), later],
    ));
    let group = t.only(VOLCANO);
    let spec =
        "{minMember: 2, queue: research, minResources: {cpu: '6', requests.cpu: '6', pods: '3'}}";
    assert_eq!(group["spec"], yaml(spec));
    let full = "status: {phase: Pending, conditions: [{type: Unschedulable, status: 'True', message: queue is full}]}";
    t.patch(VOLCANO, group.name(), yaml(full));
    let record = w.waits("BackendWaiting", &["Volcano", "research", "queue is full"]);
    assert_mentions(
        &record["warnings"],
        &["later", "does not place them as one gang"],
    );
    assert!(t.list(JOB).is_empty());

    enqueue(&t, &group);
    bind(&t, &node, &group, group.number("spec.minMember"));
    t.finish("first", 2);
    // The first stage's pods may be deleted, and Volcano would then miss them.
    t.until(VOLCANO, group.name(), |group| {
        group["spec"]["minMember"] == 1
    });
    bind(&t, &node, &group, 3);
    t.finish("later", 3);
    w.reaches("Completed");
    t.until_gone(VOLCANO, group.name());
}

#[test]
fn a_batch_scheduler_gets_the_driver_as_its_gang_and_never_lifts_the_queues_max() {
    let (t, node) = with_volcano("max: {cpu: 1}");
    let spec = "{batchScheduler: volcano, batchSchedulerOptions: {queue: etl}}";
    let app = t.submit(kubeflow_spark("pi").with("spec", spec));
    let group = t.only(VOLCANO);
    assert_eq!(
        (group.number("spec.minMember"), group.text("spec.queue")),
        (1, "etl")
    );
    assert_eq!(group["spec"]["minResources"]["cpu"], "2");
    enqueue(&t, &group);
    let record = app.waits("QueueMaxReached", &[&t.queue]);
    assert!(!record["warnings"].to_string().contains("batchScheduler"));

    t.set_queue("max: {cpu: 2}");
    bind(&t, &node, &group, 1);
    let driver = t.driver("pi-driver");
    driver.ask_for(1);
    bind(&t, &node, &group, 1);
    app.runs_attempt(1);
    t.until_usage("{cpu: 2, memory: 2816Mi, pods: 2}");
    app.set_spec("suspend: true");
    t.until_gone(VOLCANO, group.name());
}

#[test]
fn a_queues_back_end_wins_over_the_manifests_and_an_attempt_ends_with_its_group() {
    let (t, _) = with_volcano("backend: {name: Volcano}");
    let app = t.submit(kubeflow_spark("pi").set("spec.batchScheduler", "yunikorn"));
    assert_mentions(
        &app.waits("BackendWaiting", &["Volcano"])["warnings"],
        &["YuniKorn is ignored"],
    );
    let group = t.only(VOLCANO);
    enqueue(&t, &group);
    t.until_exists(POD, "pi-driver");
    t.delete(VOLCANO, group.name());
    app.until(|record| {
        record["state"] == "Pending" && record.text("history.0.message").contains("was deleted")
    });
    assert_ne!(t.only(VOLCANO).uid(), group.uid());
}

#[test]
fn coscheduling_is_waited_for_and_counts_one_pod_of_a_stateful_set_that_makes_them_in_turn() {
    let (t, node) = scenario("backend: {name: Coscheduling, schedulerName: gangs}");
    let mut set = deployment("store", 2, endless("1")).set("kind", "StatefulSet");
    set["spec"]["serviceName"] = "store".into();
    let w = t.submit(app_wrapper(
        "work",
        [
            tracked(job("work", 2, endless("1")), "Complete"),
            untracked(set),
        ],
    ));
    w.waits(
        "BackendWaiting",
        &["the CRD of PodGroup.scheduling.x-k8s.io is not installed"],
    );

    install(PLUGIN, true);
    let group = t.only(PLUGIN);
    assert_eq!(
        group["spec"],
        yaml("{minMember: 3, minResources: {cpu: '4'}}")
    );
    let is_member = |pod: &Value| pod.label("scheduling.x-k8s.io/pod-group") == group.name();
    t.bind(&node, "gangs", 3, is_member);
    // The plugin would hold every later pod to the first numbers, although pods that have ended do not count for it.
    t.until(PLUGIN, group.name(), |group| {
        group["spec"] == yaml("minMember: 1")
    });
    t.bind(&node, "gangs", 1, is_member);
    w.runs_attempt(1);
}
