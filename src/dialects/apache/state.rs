//! The states of this API, and the order in which an attempt goes through them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Summary {
    /// The first attempt waits in its queue, or is suspended.
    Submitted,
    /// A later attempt waits out its pause, waits in its queue, or is suspended.
    ScheduledToRestart,
    /// The driver pod exists.
    DriverRequested,
    /// The driver runs.
    DriverStarted,
    /// The driver pod is ready.
    DriverReady,
    /// Some executors are ready, but fewer than initExecutors.
    InitializedBelowThresholdExecutors,
    /// It runs, and meets its thresholds.
    RunningHealthy,
    /// It runs with fewer ready executors than maxExecutors.
    RunningWithPartialCapacity,
    /// It runs with fewer ready executors than minExecutors.
    RunningWithBelowThresholdExecutors,
    /// The driver's Spark container exited with code 0.
    Succeeded,
    /// The driver failed or was deleted, or the spec cannot work.
    Failed,
    /// An object could not be created, or the wait in the queue timed out.
    SchedulingFailure,
    /// The cluster evicted the driver, or its queue took the room back.
    DriverEvicted,
    /// The driver did not run in time.
    DriverStartTimedOut,
    /// The driver was not ready in time.
    DriverReadyTimedOut,
    /// Too few executors came up in time.
    ExecutorsStartTimedOut,
    /// It has ended, and its objects are retained.
    TerminatedWithoutReleaseResources,
    /// It has ended, and its objects are gone.
    ResourceReleased,
}

/// An attempt never goes back to an earlier stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Waiting,
    Requested,
    Started,
    Ready,
    Initializing,
    Running,
    Stopping,
    Retained,
    Released,
}

impl Summary {
    pub fn stage(self) -> Stage {
        match self {
            Self::Submitted | Self::ScheduledToRestart => Stage::Waiting,
            Self::DriverRequested => Stage::Requested,
            Self::DriverStarted => Stage::Started,
            Self::DriverReady => Stage::Ready,
            Self::InitializedBelowThresholdExecutors => Stage::Initializing,
            Self::RunningHealthy
            | Self::RunningWithPartialCapacity
            | Self::RunningWithBelowThresholdExecutors => Stage::Running,
            Self::Succeeded
            | Self::Failed
            | Self::SchedulingFailure
            | Self::DriverEvicted
            | Self::DriverStartTimedOut
            | Self::DriverReadyTimedOut
            | Self::ExecutorsStartTimedOut => Stage::Stopping,
            Self::TerminatedWithoutReleaseResources => Stage::Retained,
            Self::ResourceReleased => Stage::Released,
        }
    }
}

pub fn summary(entry: &Value) -> Option<Summary> {
    Summary::deserialize(&entry["currentStateSummary"]).ok()
}

pub fn stage(status: &Value) -> Stage {
    summary(&status["currentState"]).map_or(Stage::Waiting, Summary::stage)
}

/// Whether a status without a record shows that the application has not run yet.
pub fn is_to_run(status: &Value) -> bool {
    stage(status) == Stage::Waiting
}
