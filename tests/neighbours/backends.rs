//! The gang schedulers as back ends. The tests play Spark's driver; `real_node` has real Spark.

use std::sync::LazyLock;

use crate::harness::*;
use crate::life::until_nothing_is_left;
use crate::running::Beside;

macro_rules! under {
    ($module:ident, $backend:literal, $needs:literal) => {
        mod $module {
            use super::*;

            static LAB: LazyLock<Beside> = LazyLock::new(|| Beside::start(&[stringify!($module)]));

            fn scenario() -> Scenario {
                let t = LAB.lab.shared();
                t.set_queue(concat!("backend: ", $backend));
                t
            }

            under!($needs:
                a_gang_starts_whole_once_the_nodes_have_room,
                a_pipeline_runs_a_larger_and_then_a_smaller_stage,
                a_failed_attempt_is_tried_again,
                a_job_replaces_a_pod_after_the_others_have_succeeded,
                spark_grows_and_shrinks
            );
        }
    };
    ($needs:literal: $($test:ident),+) => {$(
        #[test]
        #[ignore = $needs]
        fn $test() {
            super::$test(&scenario());
        }
    )+};
}

under!(volcano, "{name: Volcano}", "needs MUSTER_VOLCANO");
under!(yunikorn, "{name: YuniKorn}", "needs MUSTER_YUNIKORN");
under!(
    coscheduling,
    "{name: Coscheduling}",
    "needs MUSTER_COSCHEDULING"
);

#[track_caller]
fn completes_and_leaves_nothing(t: &Scenario, w: &Submitted) {
    w.until(|record| record["state"] == "Completed");
    // YuniKorn's placeholders would be among them.
    t.until_pods(0, is_live);
    t.lab.wait("the PodGroup to go", || {
        match t.kubectl(&["get", "podgroups", "-o=name"], "") {
            Ok(left) if !left.is_empty() => Err(left),
            Err(error) if !error.contains("doesn't have a resource type") => Err(error),
            _ => Ok(()),
        }
    });
    w.delete();
    until_nothing_is_left(t);
}

fn a_gang_starts_whole_once_the_nodes_have_room(t: &Scenario) {
    t.node("cpu: 2");
    let pods = t.record(POD);
    let w = t.submit(gang("work", 3, endless("1")));
    t.lab.wait("the scheduler to refuse a pod", || {
        let is_refused = |pod: &Value| pod.text("status.conditions.0.reason") == "Unschedulable";
        let record = w.record();
        let has_refused =
            t.list(POD).iter().any(is_refused) || record.text("message").contains("unschedulable");
        has_refused.then_some(()).ok_or(record.to_string())
    });
    t.catch_up();
    let is_bound =
        |pod: &Value| pod.label("job-name") == "work" && pod["spec"]["nodeName"].is_string();
    assert_eq!(
        pods.peak(|all| all.iter().filter(|pod| is_bound(pod)).count()),
        0
    );
    t.node("cpu: 1");
    w.runs_attempt(1);
    t.finish("work", 3);
    completes_and_leaves_nothing(t, &w);
}

fn a_pipeline_runs_a_larger_and_then_a_smaller_stage(t: &Scenario) {
    t.node("cpu: 4");
    let stage =
        |name, pods, after: &[&str]| item(job(name, pods, endless("1"))).set("after", after);
    let stages = [
        stage("read", 3, &[]),
        stage("train", 4, &["read"]),
        stage("report", 1, &["train"]),
    ];
    let w = t.submit(wrapper("work", stages));
    t.finish("read", 3);
    t.finish("train", 4);
    t.finish("report", 1);
    assert_eq!(w.reaches("Completed").number("attempt"), 1);
    completes_and_leaves_nothing(t, &w);
}

fn a_failed_attempt_is_tried_again(t: &Scenario) {
    t.node("cpu: 2");
    let restart = "{policy: OnFailure, backoff: {initial: 1ms}}";
    let w = t.submit(gang("work", 2, endless("1")).with("spec.restart", restart));
    t.end_pod(&t.running_pods("work", 2)[0], 1);
    w.runs_attempt(2);
    t.finish("work", 2);
    completes_and_leaves_nothing(t, &w);
}

fn a_job_replaces_a_pod_after_the_others_have_succeeded(t: &Scenario) {
    t.node("cpu: 3");
    let w = t.submit(wrapper(
        "work",
        [job("work", 3, endless("1")).set("spec.backoffLimit", 1)],
    ));
    for (pod, code) in t.running_pods("work", 3).iter().zip([0, 0, 1]) {
        t.end_pod(pod, code);
    }
    t.finish("work", 1);
    assert_eq!(w.reaches("Completed").number("attempt"), 1);
    completes_and_leaves_nothing(t, &w);
}

fn spark_grows_and_shrinks(t: &Scenario) {
    t.node("cpu: 4");
    let dynamic = "{enabled: true, minExecutors: 1, maxExecutors: 5}";
    let app = t.submit(kubeflow_spark("pi").with("spec.dynamicAllocation", dynamic));
    let driver = t.driver("pi-driver");
    driver.start(1);
    app.runs_attempt(1);
    // The node has room for three executors.
    driver.ask_for(3);
    let running = driver.running_executors(3);
    running.iter().for_each(|pod| t.delete(POD, pod.name()));
    driver.running_executors(1);
    driver.ask_for(1);
    driver.running_executors(2);
    driver.exit(0);
    completes_and_leaves_nothing(t, &app);
}
