//! A SparkApplication as an item of a larger wrapper.

use crate::harness::*;
use crate::scenario;

fn apache(name: &str) -> Value {
    let conf = "{spark.kubernetes.container.image: spark, spark.executor.instances: '1'}";
    let spec = "{runtimeVersions: {sparkVersion: 4.0.1}, mainClass: Pi, jars: 'local:///pi.jar'}";
    object(APACHE_SPARK, name)
        .with("spec", spec)
        .with("spec.sparkConf", conf)
}

fn pipeline(spark: Value) -> Value {
    let after = |before: &str, template| item(template).set("after", vec![before]);
    wrapper(
        "etl",
        [
            item(job("fetch", 2, instant("1"))),
            after("fetch", spark),
            after("pi", job("publish", 1, instant("1"))),
        ],
    )
}

#[test]
fn an_application_of_either_api_runs_between_two_jobs_and_is_booked_once() {
    let first = scenario();
    let second = first.neighbour();
    for (t, spark, driver) in [
        (first, kubeflow_spark("pi"), "pi-driver"),
        (second, apache("pi"), "pi-0-driver"),
    ] {
        t.set_queue("{max: {cpu: 2}, maxRunning: 1}");
        let w = t.submit(pipeline(spark));
        let driver = t.driver(driver);
        driver.start(1);
        t.until_usage("{cpu: 2, memory: 2816Mi, pods: 2}");
        w.until(|status| status.item("pi")["state"] == "Running");
        assert!(t.find(JOB, "publish").is_none());

        driver.exit(0);
        assert_eq!(w.reaches("Completed").text("tasks"), "3/3");
        t.until_usage("{}");
    }
}

#[test]
fn an_application_fails_its_pipeline_only_after_its_own_retries() {
    let t = scenario();
    let jobs = t.record(JOB);
    let retrying = "{type: OnFailure, onFailureRetries: 1, onFailureRetryInterval: 1}";
    let w = t.submit(pipeline(
        kubeflow_spark("pi").with("spec.restartPolicy", retrying),
    ));
    let first = t.driver("pi-driver");
    first.exit(1);
    t.until(POD, "pi-driver", |pod| pod.uid() != first.pod.uid());
    w.stays("RunningHoldCompletion");
    t.driver("pi-driver").exit(3);
    assert_eq!(
        w.fails("ItemFailed", &["pi", "code 3"]).number("attempt"),
        1
    );
    t.until_usage("{}");
    assert_eq!(jobs.created_names(), ["fetch"]);
}

#[test]
fn a_driver_that_is_evicted_does_not_make_its_pipeline_run_again() {
    let t = scenario();
    let w = t.submit(pipeline(kubeflow_spark("pi")));
    t.evict(&t.driver("pi-driver").pod);
    assert_eq!(w.fails("ItemFailed", &["pi"]).number("attempt"), 1);
}

#[test]
fn the_extra_executors_of_an_item_stay_within_the_queue_and_go_when_it_is_suspended() {
    let t = scenario();
    t.set_queue("max: {cpu: 3}");
    let dynamic = kubeflow_spark("pi").with(
        "spec.dynamicAllocation",
        "{enabled: true, minExecutors: 1, maxExecutors: 9}",
    );
    let w = t.submit(wrapper("work", [dynamic]));
    let driver = t.driver("pi-driver");
    driver.ask_for(3);
    driver.running_executors(2);
    t.until_pods(1, is_gated);
    t.until_queue(|status| millis(status.at("usage.cpu")) == 3000);

    w.set_spec("suspend: true");
    t.until_gone(KUBEFLOW_SPARK, "pi");
    t.until_usage("{}");
}

#[test]
fn a_bad_application_fails_its_pipeline_before_anything_runs() {
    let t = scenario();
    let w = t.submit(pipeline(
        kubeflow_spark("pi").set("spec.executor.memory", "1.5g"),
    ));
    assert_eq!(
        w.fails("InvalidSpec", &["pi", "spec.executor.memory"])
            .number("attempt"),
        0
    );
}

#[test]
fn an_application_that_only_claims_to_be_an_item_gets_no_room() {
    let t = scenario();
    let w = t.submit(gang("work", 1, endless("1")));
    w.reaches("Running");
    let owner = json!({"apiVersion": WRAPPER.api_version, "kind": "Wrapper", "name": "work", "uid": w.created.uid(), "controller": true});
    let labels = json!({"muster.dev/wrapper-uid": w.created.uid(), "muster.dev/attempt": "1", "muster.dev/item": "work"});
    let pods = t.record(POD);
    t.create(
        kubeflow_spark("pi")
            .set("metadata.labels", labels)
            .set("metadata.ownerReferences", vec![owner]),
    );
    t.until_gone(KUBEFLOW_SPARK, "pi");
    assert!(!pods.created_names().contains(&"pi-driver".to_owned()));
}

#[test]
fn every_spark_sample_applies_and_gets_its_driver_or_its_next_run() {
    let t = scenario();
    // Or their pods would land on the nodes of other tests.
    t.patch(
        NAMESPACE,
        &t.namespace,
        json!({"metadata": {"annotations": {"muster.dev/queue": t.queue}}}),
    );
    t.given(object(QUEUE, "root.spark").set("spec.nodeSelector", t.node_labels()));
    t.kubectl(
        &[
            "apply",
            "--validate=strict",
            "-f",
            concat!(env!("CARGO_MANIFEST_DIR"), "/samples/spark"),
        ],
        "",
    )
    .unwrap();
    t.end_pod(&t.running_pods("fetch", 1)[0], 0);
    for driver in [
        "pi-driver",
        "pi-apache-0-driver",
        "pi-dynamic-driver",
        "etl-compute-driver",
    ] {
        t.until_exists(POD, driver);
    }
    t.until(SPARK_SCHEDULE, "nightly-pi", |schedule| {
        schedule.at("status.nextRun").is_string()
    });
}
