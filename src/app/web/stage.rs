//! The groups of states by which the dashboard counts, colours and filters work.

use muster_api::State;
use strum::VariantArray;

use crate::app::report::Summary;

/// A state, or several that users do not tell apart.
#[derive(Clone, Copy, Debug, PartialEq, VariantArray)]
pub enum Stage {
    Waiting,
    Running,
    /// Not queued yet, so a Queue's status does not count it as waiting.
    Requeuing,
    Suspended,
    Failed,
    Completed,
    Deleting,
}

impl Stage {
    pub fn of(state: State) -> Self {
        match state {
            State::Pending => Self::Waiting,
            State::Requeuing => Self::Requeuing,
            State::Starting | State::Running | State::RunningHoldCompletion => Self::Running,
            State::Suspended => Self::Suspended,
            State::Failed => Self::Failed,
            State::Completed => Self::Completed,
        }
    }

    pub fn of_summary(summary: &Summary) -> Self {
        if summary.is_deleting {
            Self::Deleting
        } else {
            Self::of(summary.state)
        }
    }

    /// Whether the stage gets a tile and a tab only while there is work in it.
    pub fn is_brief(self) -> bool {
        matches!(self, Self::Requeuing | Self::Deleting)
    }

    /// The stage's name in a URL, and its CSS class.
    pub fn word(self) -> &'static str {
        [
            "waiting",
            "running",
            "requeuing",
            "suspended",
            "failed",
            "completed",
            "deleting",
        ][self as usize]
    }
}
