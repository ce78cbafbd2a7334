//! What a cycle tells its caller to do.

use std::sync::Arc;

use muster_api::GroupAssignment;
use muster_workload::view::{Key, Pod};
use smol_str::SmolStr;

/// Where an admitted gang's pods go.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Assignment {
    pub flavor: Option<SmolStr>,
    /// For each item, one entry for each of its task groups. An item that is not due yet has empty entries.
    pub items: Vec<Vec<GroupAssignment>>,
}

/// The dispatcher books each decision at once. A caller that cannot carry one out corrects that with its next
/// `BookingRequest` for the wrapper.
#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    Admit(Key, Assignment),
    /// Victims exist for this wrapper. They are evicted once its `PendingGang` says `preempting`.
    Preempt(Key),
    /// The wrapper must give up its attempt. `Dispatcher::eviction` has the message.
    Evict(Key),
    /// The wrapper must give up this pod.
    Shrink(Key, Arc<Pod>),
    /// The pod may pass the gate. It is given as it will be, with its node if one is planned.
    Release(Key, Arc<Pod>),
    /// The reason why the wrapper or its gated pods wait has changed, and its record must follow at once.
    Explain(Key),
}

impl Decision {
    /// The wrapper that has to act.
    pub fn key(&self) -> &Key {
        match self {
            Self::Admit(key, _) | Self::Shrink(key, _) | Self::Release(key, _) => key,
            Self::Preempt(key) | Self::Evict(key) | Self::Explain(key) => key,
        }
    }

    pub fn admitted(&self) -> Option<&Key> {
        if let Self::Admit(key, _) = self {
            Some(key)
        } else {
            None
        }
    }
}
