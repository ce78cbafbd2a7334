//! What gets past the admission policy gains nothing either.

use super::*;

#[test]
fn a_job_that_is_created_or_resumed_without_admission_is_suspended() {
    let t = limited(1);
    blocker(&t, "1");
    let train = t.queue_plain(job("train", 1, endless("1")));
    let is_held = || {
        train.until(|job| job["spec"]["suspend"] == true && job.number("status.active") == 0);
        t.until_pods(1, is_live);
    };
    is_held();
    train.patch("{metadata: {labels: null}, spec: {suspend: false}}");
    is_held();
    train.says("False", "QueueMaxReached", &[&t.queue]);

    t.finish("blocker", 1);
    t.finish("job", 1);
    train.wrapper().reaches("Completed");
}

#[test]
fn removing_the_label_frees_nothing_and_scaling_up_waits_for_room() {
    let t = limited(2);
    let train = t.queue_plain(suspended(
        job("train", 1, endless("1")).set("spec.completions", 9),
    ));
    train.wrapper().reaches("Running");
    train.patch("{metadata: {labels: null}, spec: {parallelism: 4}}");
    train.says("True", "PodsGated", &[&t.queue]);
    t.running_pods("job", 2);
    t.until_pods(2, is_gated);
    t.until_usage("{cpu: 2, pods: 2}");
}

#[test]
fn deleting_the_wrapper_restarts_no_pod_and_books_no_more() {
    let t = limited(2);
    let train = t.queue_plain(suspended(
        job("train", 2, endless("1")).set("spec.completions", 9),
    ));
    let (old, pods) = (train.wrapper(), t.running_pods("job", 2));
    train.patch("spec: {parallelism: 5}");
    old.delete();
    let new = t.until(WRAPPER, old.created.name(), |new| {
        new.uid() != old.created.uid()
    });
    t.until_pods(2, |pod| pod.label("muster.dev/wrapper-uid") == new.uid());
    train.says("True", "PodsGated", &[]);
    t.until_usage("{cpu: 2, pods: 2}");
    assert_eq!(uids(&t.running_pods("job", 2)), uids(&pods));
}

#[test]
fn a_deployment_without_the_gate_is_given_it_and_loses_the_pods_that_it_started() {
    let t = limited(1);
    blocker(&t, "1");
    let template = endless("1").set("spec.nodeSelector", t.node_labels());
    let web = t.queue_plain(deployment("web", 2, template));
    web.says("False", "QueueMaxReached", &[]);
    t.until_pods(1, |pod| !is_gated(pod));
    t.until_usage("{cpu: 1, pods: 1}");
}

#[test]
fn an_enforced_namespace_sends_unlabelled_work_to_its_queue() {
    let t = limited(1);
    let metadata = json!({"labels": {"muster.dev/enforce": "true"}, "annotations": {"muster.dev/queue": t.queue}});
    t.patch(NAMESPACE, &t.namespace, json!({"metadata": metadata}));
    let step = t.follow_plain(t.create(pod("step", gated(endless("1")))));
    step.until(is_running);
    let train = t.follow_plain(t.create(suspended(job("train", 1, endless("1")))));
    train.says("False", "QueueMaxReached", &[&t.queue]);
    t.finish("pod", 1);
    train.wrapper().reaches("Running");
}

#[test]
fn a_system_namespace_is_never_held() {
    let t = LAB.named("kube-plain");
    t.node("cpu: 1");
    t.set_queue("max: {cpu: 0}");
    let template = endless("1").set("spec.nodeSelector", t.node_labels());
    let _job = t.queue_plain(job("backup", 1, template));
    t.until_pods(1, is_running);
    t.catch_up();
    assert!(t.list(WRAPPER).is_empty());
}

#[test]
fn a_wrapper_that_a_user_points_at_a_job_cannot_touch_it() {
    let t = scenario();
    let theirs = t.follow_plain(t.create(suspended(job("theirs", 1, endless("1")))));
    let existing = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "theirs", "uid": theirs.created.uid()});
    let groups = json!([{"name": "main", "podTemplate": {}}]);
    let item = json!({"name": "job", "existing": existing, "taskGroups": groups});
    t.submit(wrapper("forged", [item]))
        .waits("InvalidSpec", &["only Muster"]);
    assert_eq!(theirs.get()["spec"], theirs.created["spec"]);
}
