//! Kubeflow's SparkApplication. The test plays the driver.

mod bad_input;
mod ending;
mod executors;
mod restarts;
mod submission;
mod ui;

use crate::harness::*;

fn pi(spec: &str) -> Value {
    kubeflow_spark("pi").with("spec", spec)
}

/// Waits for this `applicationState.state`, and returns the whole status.
#[track_caller]
pub fn shows(t: &Scenario, name: &str, state: &str) -> Value {
    t.until(KUBEFLOW_SPARK, name, |app| {
        app.text("status.applicationState.state") == state
    })["status"]
        .take()
}

/// The values that `applicationState.state` has had.
#[track_caller]
fn states(applications: &Recording) -> Vec<String> {
    let changes = applications.changes();
    let mut states = Vec::from_iter(
        changes
            .iter()
            .map(|c| c.object.text("status.applicationState.state").to_owned()),
    );
    states.dedup();
    states.retain(|state| !state.is_empty());
    states
}

/// Submissions and executions.
pub fn attempts(status: &Value) -> (i64, i64) {
    (
        status.number("submissionAttempts"),
        status.number("executionAttempts"),
    )
}

/// Waits until the driver of this attempt runs.
#[track_caller]
pub fn driver_of(t: &Scenario, attempt: u32) -> Driver<'_> {
    t.until(POD, "pi-driver", |pod| {
        pod.label("muster.dev/attempt") == attempt.to_string()
    });
    t.driver("pi-driver")
}

/// Makes a pod take this long to stop once it is deleted.
fn slow_to_stop(t: &Scenario, pod: &Value, seconds: &str) {
    t.patch(
        POD,
        pod.name(),
        json!({"metadata": {"annotations": {"lab.muster.dev/stop-seconds": seconds}}}),
    );
}
