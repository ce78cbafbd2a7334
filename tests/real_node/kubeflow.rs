//! Real Spark through Kubeflow's SparkApplication, from the samples.

use crate::harness::*;
use crate::spark;

fn sample(text: &str) -> Value {
    yaml(&text.replace("image: spark:", "image: lab.local/spark:"))
}

fn pipeline() -> Value {
    sample(include_str!("../../samples/spark/04-pipeline.yaml"))
}

#[test]
#[ignore = "needs root and changes the machine: run tests/run --real-node"]
fn a_pipeline_runs_a_job_then_spark_then_a_job_within_the_room_of_spark_alone() {
    let t = spark::scenario();
    t.set_queue("max: {cpu: 600m}");
    let jobs = t.record(JOB);
    let w = t.submit(pipeline());
    spark::assert_pi(&spark::log_of_a_run(&t, "etl-compute-driver"));
    w.reaches("Completed");
    assert_eq!(jobs.created_names(), ["etl-fetch", "etl-publish"]);
    assert_eq!(
        t.get(KUBEFLOW_SPARK, "etl-compute")
            .text("status.applicationState.state"),
        "COMPLETED"
    );
    t.until_usage("{}");
}

#[test]
#[ignore = "needs root and changes the machine: run tests/run --real-node"]
fn the_last_job_of_a_pipeline_never_starts_if_spark_fails() {
    let t = spark::scenario();
    let jobs = t.record(JOB);
    let w = t.submit(pipeline().with("spec.items.1.template.spec.arguments", "[not-a-number]"));
    w.fails("ItemFailed", &["compute", "exited with code 1"]);
    t.until_usage("{}");
    assert_eq!(jobs.created_names(), ["etl-fetch"]);
}
