//! Kubeflow's ScheduledSparkApplication.

use crate::harness::*;
use crate::scenario;

fn schedule(t: &Scenario, name: &str, spec: &str) {
    let template = kubeflow_spark("run")["spec"].take();
    t.create(
        t.queued(
            object(SPARK_SCHEDULE, name)
                .with("spec", spec)
                .set("spec.template", template),
        ),
    );
}

/// Waits for a run other than this one, and returns its name.
#[track_caller]
fn run_after(t: &Scenario, name: &str, earlier: &str) -> String {
    let is_new = |schedule: &Value| !["", earlier].contains(&schedule.text("status.lastRunName"));
    t.until(SPARK_SCHEDULE, name, is_new)
        .text("status.lastRunName")
        .to_owned()
}

#[test]
fn a_schedule_with_a_long_name_makes_valid_runs_one_at_a_time_and_keeps_the_last() {
    let (t, name) = (scenario(), "n".repeat(55));
    schedule(
        &t,
        &name,
        "{schedule: '@every 1s', concurrencyPolicy: Forbid}",
    );
    let mut runs = vec![run_after(&t, &name, "")];
    for _ in 0..2 {
        let run = runs.last().unwrap();
        t.until(SPARK_SCHEDULE, &name, |schedule| {
            schedule.text("status.reason").contains(run)
        });
        let driver = t.until(KUBEFLOW_SPARK, run, |run| {
            run.at("status.driverInfo.podName").is_string()
        });
        assert_eq!(driver.text("status.wrapper.queue"), t.queue);
        t.driver(driver.text("status.driverInfo.podName")).exit(0);
        runs.push(run_after(&t, &name, run));
    }
    t.until_gone(KUBEFLOW_SPARK, &runs[0]);
    t.until(SPARK_SCHEDULE, &name, |schedule| {
        schedule.at("status.pastSuccessfulRunNames") == &json!([runs[1]])
    });
}

#[test]
fn a_schedule_that_is_invalid_and_then_mended_and_edited_goes_on() {
    let t = scenario();
    schedule(&t, "s", "{schedule: '@daily', timeZone: Mars/Olympus}");
    let failed = t.until(SPARK_SCHEDULE, "s", |schedule| {
        schedule.text("status.scheduleState") == "FailedValidation"
    });
    assert_mentions(
        failed.text("status.reason"),
        &["spec.timeZone", "Mars/Olympus"],
    );

    t.patch(
        SPARK_SCHEDULE,
        "s",
        yaml("spec: {schedule: '@yearly', timeZone: Asia/Tokyo}"),
    );
    t.until(SPARK_SCHEDULE, "s", |schedule| {
        schedule
            .text("status.nextRun")
            .ends_with("-12-31T15:00:00Z")
    });
    t.patch(
        SPARK_SCHEDULE,
        "s",
        yaml("spec: {schedule: '@every 2s', concurrencyPolicy: Replace}"),
    );
    let first = run_after(&t, "s", "");
    run_after(&t, "s", &first);
    assert!(t.find(KUBEFLOW_SPARK, &first).is_none());
}
