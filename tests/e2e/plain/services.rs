//! Deployments and StatefulSets, which only the gate on their pods holds back.

use super::*;

#[test]
fn a_deployment_runs_as_many_pods_as_there_is_room_for() {
    let t = limited(2);
    let web = t.queue_plain(deployment("web", 3, gated(endless("1"))));
    t.running_pods("deployment", 2);
    web.says("True", "PodsGated", &[&t.queue]);
    assert_eq!(web.get()["spec"], web.created["spec"]);

    let urgent = t.queue_plain(annotated(
        suspended(job("urgent", 2, endless("1"))),
        "priority",
        "1",
    ));
    urgent.wrapper().reaches("Running");
    web.says("False", "QueueMaxReached", &[]);
    t.until_pods(3, is_gated);

    t.finish("job", 2);
    t.running_pods("deployment", 2);
    web.patch("spec: {replicas: 0}");
    t.until_usage("{}");
    web.patch("spec: {replicas: 1, template: {metadata: {annotations: {new: version}}}}");
    t.running_pods("deployment", 1);
    assert_eq!(t.list(WRAPPER).len(), 2);
}

#[test]
fn a_stateful_set_starts_only_when_all_its_pods_fit() {
    let t = limited(2);
    let set = t.queue_plain(deployment("db", 3, gated(endless("1"))).set("kind", "StatefulSet"));
    set.says("False", "QueueMaxReached", &[]);
    t.until_pods(1, is_gated);
    t.set_queue("max: {cpu: 3}");
    t.running_pods("statefulset", 3);
    set.wrapper().reaches("Running");
}

#[test]
fn the_pods_of_an_unlabelled_deployment_are_queued_one_by_one() {
    let t = limited(1);
    let template = t.queued(gated(endless("1")));
    let _web = t.follow_plain(t.create(deployment("web", 2, template)));
    t.running_pods("pod", 1);
    t.until_queue(|status| status["pending"] == 1 && status["running"] == 1);
}
