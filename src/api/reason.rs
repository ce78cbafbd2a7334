//! Why a wrapper or an item is in its state.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Stored in status by name, so a variant is never renamed or removed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    // Waiting in line.
    #[default]
    Queued,
    QueueNotFound,
    QueueInvalid,
    QueueClosed,
    NamespaceNotAllowed,
    QueueMaxReached,
    QueueMaxRunningReached,
    ResourceQuotaExceeded,
    NodesFull,
    NoSuitableNode,
    RoomReserved,
    Preempting,
    ClassNotFound,
    KindUnavailable,
    OldObjectsRemain,
    InputMissing,
    BackendWaiting,
    Restored,
    PolicyMissing,
    GangIncomplete,
    FlavorNotFound,
    UserLimitReached,
    // In an attempt.
    Admitted,
    Provisioning,
    WaitingForItems,
    Creating,
    Created,
    PodsPending,
    PodsGated,
    Blocked,
    PodsUp,
    TasksRemain,
    PodsHold,
    // Ends.
    Completed,
    Suspended,
    Preempted,
    RoomLost,
    ProvisioningFailed,
    InvalidSpec,
    ItemRefused,
    NameTaken,
    ItemFailed,
    ItemMissing,
    Disrupted,
    NodeFailure,
    NodeUnhealthy,
    BelowMinAvailable,
    PendingTimeout,
    StartTimeout,
    ReadyTimeout,
    RunTimeout,
    SpecChanged,
    AttemptEnded,
}

impl Reason {
    /// The ends of an attempt that a restart rule may list.
    pub const RETRIABLE: [Self; 11] = [
        Self::Completed,
        Self::ItemRefused,
        Self::NameTaken,
        Self::ItemFailed,
        Self::ItemMissing,
        Self::Disrupted,
        Self::NodeFailure,
        Self::BelowMinAvailable,
        Self::PendingTimeout,
        Self::StartTimeout,
        Self::ReadyTimeout,
    ];
}

impl fmt::Display for Reason {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, out)
    }
}

/// A reason, and a sentence for it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Why {
    pub reason: Reason,
    pub message: String,
}

impl Why {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
        }
    }
}
