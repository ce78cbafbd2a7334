//! The original operator's metrics, from the changes of an application's status.

use muster_api::{ItemState, Time, WrapperStatus};
use muster_workload::view::{Meta, Raw};
use serde::Deserialize;

use super::executors::{ExecutorState, ExecutorStates};
use super::state::AppState;
use super::status::ApplicationState;
use crate::spark::{DRIVER_ITEM, EXECUTORS_ITEM};
use crate::{Measure, read_status};

const SUBMIT_BUCKETS: [f64; 10] = [0.5, 1., 2., 4., 8., 16., 32., 64., 128., 256.];
const START_BUCKETS: [f64; 10] = [30., 60., 90., 120., 150., 180., 210., 240., 270., 300.];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    application_state: ApplicationState,
    last_submission_attempt_time: Option<Time>,
    termination_time: Option<Time>,
    submission_attempts: u32,
    execution_attempts: u32,
    executor_state: ExecutorStates,
    wrapper: Record,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Record {
    attempt: u32,
    items: Vec<Item>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Item {
    name: String,
    started_at: Option<Time>,
}

/// The operator reports such a time twice: as a summary, and as a histogram.
fn latency(
    name: &str,
    help: &'static str,
    span: muster_api::Span,
    buckets: &'static [f64],
) -> [Measure; 2] {
    [
        Measure::time(name, help, span, &[]),
        Measure::time(&format!("{name}_histogram"), help, span, buckets),
    ]
}

pub fn of_change(before: &Raw, after: &Raw) -> Vec<Measure> {
    let [old, new] = [before, after].map(|object| {
        read_status::<Status>(object)
            .ok()
            .flatten()
            .unwrap_or_default()
    });
    let (was, is) = (old.application_state.state, new.application_state.state);
    let entered = |state| is == state && was != state;
    let is_submitted = new.wrapper.attempt > old.wrapper.attempt;
    let executors = |state| {
        let is_new = |(name, now): &(&String, &ExecutorState)| {
            **now == state && old.executor_state.get(*name) != Some(&state)
        };
        new.executor_state.iter().filter(is_new).count() as u32
    };
    let counts: [(_, _, u32); 7] = [
        (
            "application_count",
            "Applications that were created",
            (was == AppState::New && is != was).into(),
        ),
        (
            "application_submit_count",
            "Attempts that were admitted",
            is_submitted.into(),
        ),
        (
            "application_failed_submission_count",
            "Submissions that failed",
            entered(AppState::SubmissionFailed).into(),
        ),
        (
            "application_success_count",
            "Applications that completed",
            entered(AppState::Completed).into(),
        ),
        (
            "application_failure_count",
            "Applications that failed",
            entered(AppState::Failed).into(),
        ),
        (
            "executor_success_count",
            "Executors that completed",
            executors(ExecutorState::Completed),
        ),
        (
            "executor_failure_count",
            "Executors that failed",
            executors(ExecutorState::Failed),
        ),
    ];
    let mut all = Vec::from(
        counts.map(|(name, help, count)| Measure::count(&format!("spark_{name}"), help, count)),
    );

    let (created, submitted) = (
        after.meta.created.unwrap_or_default(),
        new.last_submission_attempt_time,
    );
    if let Some(at) = submitted.filter(|_| is_submitted && new.submission_attempts == 1) {
        let help = "The time from an application's creation to its first admission";
        all.extend(latency(
            "spark_application_submit_latency_seconds",
            help,
            at - created,
            &SUBMIT_BUCKETS,
        ));
    }
    let driver = new
        .wrapper
        .items
        .iter()
        .find(|item| item.name == DRIVER_ITEM);
    let started = driver.and_then(|driver| driver.started_at);
    if let Some(at) = started.filter(|_| entered(AppState::Running) && new.execution_attempts == 1)
    {
        let help = "The time from an application's creation until its first driver ran";
        all.extend(latency(
            "spark_application_start_latency_seconds",
            help,
            at - created,
            &START_BUCKETS,
        ));
    }
    for (state, word) in [
        (AppState::Completed, "success"),
        (AppState::Failed, "failure"),
    ] {
        if let Some((start, end)) = submitted
            .zip(new.termination_time)
            .filter(|_| entered(state))
        {
            let name = format!("spark_application_{word}_execution_time_seconds");
            let help = "The time from an application's last admission to its end";
            all.push(Measure::time(&name, help, end - start, &[]));
        }
    }
    all
}

pub fn of_record(record: &WrapperStatus) -> Vec<Measure> {
    let item = |name| record.item(name).filter(|_| record.state.is_active());
    let runs = item(DRIVER_ITEM).is_some_and(|driver| driver.state == ItemState::Running);
    let executors = item(EXECUTORS_ITEM).map_or(0, |executors| executors.pods.running);
    vec![
        Measure::count(
            "spark_application_running_count",
            "Applications whose driver runs",
            runs.into(),
        ),
        Measure::count(
            "spark_executor_running_count",
            "Executors that run",
            executors,
        ),
    ]
}

/// Adds the application's labels of these names, as the operator does.
pub fn labelled(mut measures: Vec<Measure>, application: &Meta, names: &[String]) -> Vec<Measure> {
    let label = |name: &String| {
        let own = application.labels.get(name).map(String::as_str);
        let value = own.or((name == "namespace").then_some(&application.namespace));
        let valid = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let start = if valid.starts_with(|c: char| c.is_ascii_alphabetic()) {
            ""
        } else {
            "label_"
        };
        (
            format!("{start}{valid}"),
            value.unwrap_or("Unknown").to_owned(),
        )
    };
    let labels = muster_api::Labels::from_iter(names.iter().map(label));
    for measure in &mut measures {
        measure.labels = labels.clone().into_iter().collect();
    }
    measures
}

#[cfg(test)]
mod tests {
    use muster_api::testing::yaml;
    use muster_workload::testing::raw;
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_run_is_counted_once_however_often_its_status_is_written() {
        let rest = "lastSubmissionAttemptTime: '2030-01-01T00:00:10Z', submissionAttempts: 1, wrapper: {attempt: 1}";
        let end =
            "terminationTime: '2030-01-01T00:01:10Z', executorState: {a: COMPLETED, b: FAILED}";
        let statuses = [
            "null".into(),
            "applicationState: {state: SUBMITTED}".into(),
            format!("{{applicationState: {{state: SUBMITTED}}, {rest}}}"),
            format!(
                "{{applicationState: {{state: RUNNING}}, {rest}, executorState: {{a: RUNNING, b: FAILED}}}}"
            ),
            format!("{{applicationState: {{state: COMPLETED}}, {rest}, {end}}}"),
        ];
        let objects = statuses.iter().flat_map(|status: &String| {
            let metadata = json!({"name": "pi", "creationTimestamp": "2030-01-01T00:00:00Z"});
            let object =
                raw(&json!({"metadata": metadata, "status": yaml::<Value>(status)}).to_string());
            [object.clone(), object]
        });
        let objects = Vec::from_iter(objects);
        let measures = objects
            .windows(2)
            .flat_map(|pair| of_change(&pair[0], &pair[1]));
        let counted = measures
            .filter(|one| one.value > 0.0)
            .map(|one| format!("{} {}", one.name, one.value));
        assert_eq!(
            Vec::from_iter(counted),
            [
                "spark_application_count 1",
                "spark_application_submit_count 1",
                "spark_application_submit_latency_seconds 10",
                "spark_application_submit_latency_seconds_histogram 10",
                "spark_executor_failure_count 1",
                "spark_application_success_count 1",
                "spark_executor_success_count 1",
                "spark_application_success_execution_time_seconds 60",
            ]
        );
    }
}
