//! The original operator's events, from the difference between two statuses.

use muster_api::ItemState;
use serde::Deserialize;
use serde_json::Value;

use super::executors::ExecutorState;
use super::state::AppState;
use super::status::Status;
use crate::KubeEvent;
use crate::spark::DRIVER_ITEM;

/// The most executor events for one change of status, so that a thousand executors that start at once do not flood the
/// API server.
const MAX_EXECUTOR_EVENTS: usize = 5;

fn notice(warning: bool, reason: &'static str, message: String) -> KubeEvent {
    KubeEvent {
        warning,
        reason,
        message,
    }
}

pub fn between(name: &str, before: &Value, after: &Value) -> Vec<KubeEvent> {
    let [before, after] =
        [before, after].map(|status| Status::deserialize(status).unwrap_or_default());
    let (old, new) = (
        before.application_state.state,
        after.application_state.state,
    );
    let tell = |warning, reason, words: &str| {
        notice(warning, reason, format!("SparkApplication {name} {words}"))
    };
    let mut notices = Vec::new();
    if before.wrapper.is_none() {
        notices.push(tell(false, "SparkApplicationAdded", "was added"));
    }
    let is_suspended = |state| matches!(state, AppState::Suspending | AppState::Suspended);
    if is_suspended(old) && !is_suspended(new) {
        notices.push(tell(false, "SparkApplicationResuming", "is resuming"));
    }
    if !after.submission_id.is_empty() && after.submission_id != before.submission_id {
        notices.push(tell(false, "SparkApplicationSubmitted", "was submitted"));
    }
    notices.extend(of_driver(&before, &after));
    notices.extend(of_executors(&before, &after).take(MAX_EXECUTOR_EVENTS));

    let error = &after.application_state.error_message;
    // With no pause before the next attempt, PENDING_RERUN itself is never shown.
    let is_rerun = |state| {
        matches!(
            state,
            AppState::Succeeding | AppState::Failing | AppState::Invalidating
        )
    };
    notices.extend(match new {
        _ if new == old => None,
        AppState::Completed => Some(tell(false, "SparkApplicationCompleted", "completed")),
        AppState::Failed => Some(tell(
            true,
            "SparkApplicationFailed",
            &format!("failed: {error}"),
        )),
        AppState::SubmissionFailed => Some(tell(
            true,
            "SparkApplicationSubmissionFailed",
            &format!("could not be submitted: {error}"),
        )),
        AppState::Suspending => Some(tell(
            false,
            "SparkApplicationSuspending",
            "is being suspended",
        )),
        AppState::Suspended => Some(tell(false, "SparkApplicationSuspended", "is suspended")),
        _ if new == AppState::PendingRerun || (new == AppState::Submitted && is_rerun(old)) => {
            Some(tell(true, "SparkApplicationPendingRerun", "will run again"))
        }
        _ => None,
    });
    notices
}

fn of_driver(before: &Status, after: &Status) -> Option<KubeEvent> {
    let stage = |status: &Status| {
        let record = status.wrapper.as_ref()?;
        Some((record.attempt, record.item(DRIVER_ITEM)?.state))
    };
    let (_, state) = stage(after).filter(|new| Some(*new) != stage(before))?;
    let (warning, reason, words) = match state {
        ItemState::Starting => (false, "SparkDriverPending", "is pending"),
        ItemState::Running => (false, "SparkDriverRunning", "is running"),
        ItemState::Complete => (false, "SparkDriverCompleted", "completed"),
        ItemState::Failed => (true, "SparkDriverFailed", "failed"),
        ItemState::Missing => (true, "SparkDriverNotFound", "is gone"),
        ItemState::Pending | ItemState::Stopped => return None,
    };
    let name = &after.driver_info.pod_name;
    (!name.is_empty()).then(|| notice(warning, reason, format!("Driver {name} {words}")))
}

/// Failures first, as the rest may be cut off.
fn of_executors(before: &Status, after: &Status) -> impl Iterator<Item = KubeEvent> {
    let changed = after
        .executor_state
        .iter()
        .filter(|(name, state)| before.executor_state.get(*name) != Some(state));
    let (failed, others): (Vec<_>, Vec<_>) =
        changed.partition(|(_, state)| **state == ExecutorState::Failed);
    failed.into_iter().chain(others).map(|(name, state)| {
        let (reason, words) = match state {
            ExecutorState::Pending => ("SparkExecutorPending", "is pending"),
            ExecutorState::Running => ("SparkExecutorRunning", "is running"),
            ExecutorState::Completed => ("SparkExecutorCompleted", "completed"),
            ExecutorState::Failed => ("SparkExecutorFailed", "failed"),
            ExecutorState::Unknown => ("SparkExecutorUnknown", "was stopped"),
        };
        notice(
            *state == ExecutorState::Failed,
            reason,
            format!("Executor {name} {words}"),
        )
    })
}
