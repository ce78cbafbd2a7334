//! Kueue as a queue's back end.

use super::*;

fn under_kueue(cpu: &str) -> Scenario {
    let t = scenario(cpu);
    t.set_queue(&format!(
        "{{nodeSelector: null, backend: {{name: Kueue, queue: {LOCAL}}}}}"
    ));
    t
}

/// Has a plain Job take the whole quota, and give it back.
fn preempt(t: &Scenario, w: &Submitted, cpu: &str) {
    t.urgent_job("urgent", cpu);
    t.until_pods(1, |pod| {
        pod.label("job-name") == "urgent" && is_running(pod)
    });
    let record = w.waits("BackendWaiting", &["insufficient unused quota"]);
    assert_mentions(&record["history"], &["Kueue evicted", "Preempted"]);
    t.delete(JOB, "urgent");
}

#[test]
#[ignore = "needs MUSTER_KUEUE and MUSTER_KUEUE_CONFIG"]
fn a_wrapper_is_admitted_preempted_and_readmitted_and_gives_finished_pods_back() {
    let t = under_kueue("3");
    let jobs = [
        in_local_queue(job("short", 1, endless("1"))),
        job("long", 2, endless("1")),
    ];
    let w = t.submit(wrapper("work", jobs));
    assert_eq!(
        t.running_pods("long", 2)[0]["spec"]["nodeSelector"],
        t.node_labels()
    );
    let workload = t.until_workload(&w.created, |workload| workload["status"].holds("PodsReady"));
    t.until_kueue_usage("3");
    assert_eq!(t.list(WORKLOAD).len(), 1);
    t.finish("short", 1);
    t.until_kueue_usage("2");

    preempt(&t, &w, "3");
    w.runs_attempt(2);
    t.until_kueue_usage("3");
    t.finish("short", 1);
    t.finish("long", 2);
    w.reaches("Completed");
    assert_eq!(
        t.until_workload(&w.created, |workload| workload["status"].holds("Finished"))
            .uid(),
        workload.uid()
    );
    t.until_kueue_usage("0");
}

#[test]
#[ignore = "needs MUSTER_KUEUE and MUSTER_KUEUE_CONFIG"]
fn a_spark_application_grows_as_kueue_admits_executors_and_is_preempted_and_readmitted() {
    let t = under_kueue("3");
    let dynamic = "{enabled: true, minExecutors: 1, maxExecutors: 5}";
    let app = t.submit(kubeflow_spark("pi").with("spec.dynamicAllocation", dynamic));
    let first = t.driver("pi-driver");
    first.ask_for(3);
    let executors = first.running_executors(2);
    assert!(
        executors
            .iter()
            .all(|pod| pod["spec"]["nodeSelector"] == t.node_labels())
    );
    t.until_kueue_usage("3");
    t.lab.wait("a Workload for each extra pod", || {
        (t.list(WORKLOAD).len() == 3)
            .then_some(())
            .ok_or(String::new())
    });
    t.catch_up();
    t.until_pods(1, is_gated);

    preempt(&t, &app, "3");
    t.until(POD, "pi-driver", |pod| pod.uid() != first.pod.uid());
    let second = t.driver("pi-driver");
    second.start(1);
    t.until_kueue_usage("2");
    second.exit(0);
    app.until(|record| record["state"] == "Completed");
    t.until_kueue_usage("0");
}

#[test]
#[ignore = "needs MUSTER_KUEUE and MUSTER_KUEUE_CONFIG"]
fn stages_are_charged_at_their_peak_and_a_retry_asks_afresh() {
    let t = under_kueue("4");
    let later = item(job("later", 1, endless("4"))).set("after", vec!["first"]);
    let manifest = wrapper("work", [item(job("first", 3, endless("1"))), later]);
    let w = t.submit(manifest.with(
        "spec.restart",
        "{policy: OnFailure, backoff: {initial: 1ms}}",
    ));
    let first = t.until_workload(&w.created, |workload| workload["status"].holds("Admitted"));
    t.finish("first", 3);
    t.until_kueue_usage("4");
    t.fail("later");
    w.runs_attempt(2);
    t.until_workload(&w.created, |workload| workload.uid() != first.uid());
    w.set_spec("suspend: true");
    t.until_kueue_usage("0");
}

#[test]
#[ignore = "needs MUSTER_KUEUE and MUSTER_KUEUE_CONFIG"]
fn kueues_reason_for_a_wait_is_shown() {
    let t = under_kueue("1");
    t.submit(gang("large", 2, endless("1")))
        .waits("BackendWaiting", &["Kueue", "maximum capacity"]);
    t.set_queue("backend: {queue: nowhere}");
    t.follow(t.get(WRAPPER, "large"))
        .waits("BackendWaiting", &["nowhere", "doesn't exist"]);
    assert_eq!(t.list(WORKLOAD).len(), 1);
}
