//! A Job with the label `muster.dev/queue`.

use super::*;

#[test]
fn a_job_waits_suspended_says_why_and_then_runs_to_its_end() {
    let t = limited(2);
    blocker(&t, "1");
    let train = t.queue_plain(suspended(job("train", 2, endless("1"))));
    train.says("False", "QueueMaxReached", &[&t.queue, "cpu"]);
    assert_eq!(train.get()["spec"]["suspend"], true);
    t.until_usage("{cpu: 1, pods: 1}");

    t.finish("blocker", 1);
    let w = train.wrapper();
    w.reaches("Running");
    train.says("True", "Admitted", &[&t.queue]);
    t.until_usage("{cpu: 2, pods: 2}");
    for pod in t.running_pods("job", 2) {
        assert_eq!(pod["spec"]["nodeSelector"], t.node_labels());
    }
    // Only the flag and the gate differ from what the user wrote.
    let resumed = gated(train.created["spec"]["template"].clone());
    let expected = train.created["spec"]
        .clone()
        .set("suspend", false)
        .set("template", resumed);
    assert_eq!(train.get()["spec"], expected);

    t.finish("job", 2);
    w.reaches("Completed");
    t.until_usage("{}");
    assert!(train.get()["status"].holds("Complete"));
    assert_eq!(t.list(WRAPPER).len(), 2, "its pods were queued too");
}

#[test]
fn a_job_starts_only_when_it_fits_the_nodes_and_the_resource_quota() {
    let t = LAB.shared();
    t.node("cpu: 3");
    t.quota("team", "hard: {pods: 1}");
    let train = t.queue_plain(suspended(job("train", 2, endless("2"))));
    train.says("False", "NodesFull", &["room for 1 of 2 pods"]);
    t.node("cpu: 2");
    train.says("False", "ResourceQuotaExceeded", &["team"]);
    assert!(t.list(POD).is_empty());
    t.delete(RESOURCE_QUOTA, "team");
    train.wrapper().reaches("Running");
}

#[test]
fn a_preempted_job_is_suspended_and_keeps_its_progress() {
    let t = limited(2);
    let train = t.queue_plain(suspended(
        job("train", 2, endless("1")).set("spec.completions", 3),
    ));
    let w = train.wrapper();
    let first = t.running_pods("job", 2);
    first.iter().for_each(|pod| t.end_pod(pod, 0));
    train.until(|job| job.number("status.succeeded") == 2);
    t.running_pods("job", 1);

    let urgent = annotated(suspended(job("urgent", 2, endless("1"))), "priority", "5");
    let urgent = t.queue_plain(urgent);
    urgent.wrapper().reaches("Running");
    train.says("False", "QueueMaxReached", &[]);
    let waiting = w.until(|record| record["request"]["cpu"] == "1");
    assert_eq!(waiting.text("history.0.reason"), "Preempted");
    assert_eq!(train.get()["spec"]["suspend"], true);

    t.finish("job", 2);
    w.runs_attempt(2);
    t.finish("job", 1);
    w.reaches("Completed");
    let end = train.get();
    assert_eq!(
        (end.uid(), end.number("status.failed")),
        (train.created.uid(), 0)
    );
}

#[test]
fn a_job_that_fails_is_not_run_again() {
    let t = scenario();
    let train = t.queue_plain(suspended(job("train", 1, endless("1"))));
    let w = train.wrapper();
    t.evict(&t.running_pods("job", 1)[0]);
    assert_eq!(w.reaches("Failed")["attempt"], 1);
    t.until_usage("{}");
    assert_eq!(train.get()["spec"]["suspend"], false);
}

#[test]
fn a_job_that_passes_its_run_timeout_is_suspended_until_its_wrapper_is_deleted() {
    let t = scenario();
    let train = annotated(
        suspended(job("train", 1, endless("1"))),
        "run-timeout",
        "2s",
    );
    let train = t.queue_plain(train);
    let w = train.wrapper();
    train.says("False", "RunTimeout", &["2s", w.created.name()]);
    t.until_pods(0, is_live);
    assert_eq!(train.get()["spec"]["suspend"], true);

    train.patch("metadata: {annotations: null}");
    w.delete();
    t.finish("job", 1);
    train.until(|job| job["status"].holds("Complete"));
}

#[test]
fn a_job_whose_author_wrote_the_gate_waits_suspended_too() {
    let t = limited(1);
    blocker(&t, "1");
    let train = t.queue_plain(job("train", 1, gated(endless("1"))));
    train.until(|job| job["spec"]["suspend"] == true);
    t.finish("blocker", 1);
    t.finish("job", 1);
    train.wrapper().reaches("Completed");
}

#[test]
fn an_edit_of_a_waiting_job_changes_what_it_waits_for() {
    let t = limited(2);
    let other = t.neighbour();
    other.set_queue("max: {cpu: 1}");
    let train = t.queue_plain(suspended(job("train", 3, endless("1"))));
    train.says("False", "QueueMaxReached", &[&t.queue]);
    train.patch(&format!(
        "metadata: {{labels: {{muster.dev/queue: {}}}}}",
        other.queue
    ));
    train.says("False", "QueueMaxReached", &[&other.queue]);
    train.patch("spec: {parallelism: 1}");
    train.wrapper().reaches("Running");
    other.until_usage("{cpu: 1, pods: 1}");
}

#[test]
fn the_annotation_suspends_a_job_and_its_deletion_removes_the_wrapper() {
    let t = scenario();
    let train = t.queue_plain(suspended(job("train", 1, endless("1"))));
    let w = train.wrapper();
    w.reaches("Running");
    train.patch("metadata: {annotations: {muster.dev/suspend: 'true'}}");
    train.says("False", "Suspended", &[]);
    t.until_usage("{}");
    train.patch("metadata: {annotations: null}");
    w.runs_attempt(2);

    t.delete(JOB, "train");
    t.until_gone(WRAPPER, w.created.name());
    t.until_usage("{}");
}

#[test]
fn each_job_of_a_cron_job_is_queued() {
    let t = limited(1);
    blocker(&t, "1");
    let template = t.queued(json!({"spec": suspended(job("", 1, endless("1")))["spec"]}));
    let cron = object(Kind::new("batch/v1", "CronJob"), "nightly");
    let cron = cron.set(
        "spec",
        json!({"schedule": "0 0 29 2 *", "jobTemplate": template}),
    );
    t.create(cron);
    t.kubectl(&["create", "job", "run", "--from=cronjob/nightly"], "")
        .unwrap();
    let run = t.follow_plain(t.get(JOB, "run"));
    assert_eq!(
        run.created.text("metadata.ownerReferences.0.kind"),
        "CronJob"
    );
    run.says("False", "QueueMaxReached", &[]);
    t.finish("blocker", 1);
    run.wrapper().reaches("Running");
}

#[test]
fn the_labelled_items_of_a_wrapper_are_not_queued_again() {
    let t = scenario();
    let template = t.queued(endless("1"));
    let labels = json!({"kueue.x-k8s.io/queue-name": "theirs"});
    let item = t
        .queued(job("work", 2, template))
        .set("metadata.labels", labels);
    let w = t.submit(wrapper("work", [item]));
    w.reaches("Running");
    t.catch_up();
    assert_eq!(t.list(WRAPPER).len(), 1);
    assert_eq!(t.get(JOB, "work").label("kueue.x-k8s.io/queue-name"), "");
    t.until_usage("{cpu: 2, pods: 2}");
}
