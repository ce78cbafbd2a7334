//! The original operator's states, as a view of the wrapper's.

use muster_api::{ItemState, Reason, State, WrapperStatus};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::read::text;
use crate::servers::REFUSALS;
use crate::spark::DRIVER_ITEM;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum AppState {
    Submitted,
    Running,
    Succeeding,
    Completed,
    Failing,
    Failed,
    SubmissionFailed,
    PendingRerun,
    Invalidating,
    Suspending,
    Suspended,
    Resuming,
    /// No status yet. It is never written.
    #[default]
    #[serde(other)]
    New,
}

impl AppState {
    /// `has_leftovers` says whether anything of the latest attempt still exists.
    pub fn of(record: &WrapperStatus, has_leftovers: bool) -> Self {
        match record.state {
            // Airflow waits only in this state, and takes any other to mean that the driver exists.
            State::Pending => Self::Submitted,
            State::Starting | State::Running | State::RunningHoldCompletion => {
                match record.item(DRIVER_ITEM).map(|driver| driver.state) {
                    Some(ItemState::Running) => Self::Running,
                    Some(ItemState::Complete) => Self::Succeeding,
                    _ => Self::Submitted,
                }
            }
            State::Suspended if has_leftovers => Self::Suspending,
            State::Suspended => Self::Suspended,
            State::Requeuing => match record.reason {
                Reason::OldObjectsRemain => Self::Resuming,
                reason if REFUSALS.contains(&reason) => Self::SubmissionFailed,
                _ if !has_leftovers => Self::PendingRerun,
                Reason::SpecChanged => Self::Invalidating,
                Reason::Completed => Self::Succeeding,
                Reason::Preempted | Reason::RoomLost | Reason::ProvisioningFailed => {
                    Self::PendingRerun
                }
                _ => Self::Failing,
            },
            State::Completed => Self::Completed,
            State::Failed => Self::Failed,
        }
    }

    /// Whether status still describes the latest attempt's driver and executors.
    pub fn shows_its_run(self) -> bool {
        matches!(
            self,
            Self::Submitted
                | Self::Running
                | Self::Succeeding
                | Self::Completed
                | Self::Failing
                | Self::Failed
        )
    }
}

pub fn state(status: &Value) -> &str {
    text(&status["applicationState"]["state"])
}

/// Whether a run is still to come. SUBMITTED without a submission is Muster's own word for that, with its record pruned.
pub fn is_to_run(status: &Value) -> bool {
    match state(status) {
        "" | "PENDING_RERUN" | "SUBMISSION_FAILED" | "INVALIDATING" | "SUSPENDING"
        | "SUSPENDED" | "RESUMING" => true,
        "SUBMITTED" => {
            [&status["submissionID"], &status["driverInfo"]["podName"]]
                .iter()
                .all(|id| text(id).is_empty())
                && status["executionAttempts"].as_i64().unwrap_or(0) == 0
        }
        _ => false,
    }
}
