//! What a request is for. The purpose comes back with the reply, and routes it to the reconciler that asked.

use http::Method;
use muster_workload::view::{Key, Uid};
use smol_str::SmolStr;

/// No two requests with the same purpose are under way at once.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Purpose {
    /// The wrapper, or the object whose status is written.
    pub key: Key,
    pub action: Action,
}

/// An item is given by its attempt and its name. `Create` must stay first: the request queue finds a wrapper's creates
/// by this order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    Create(u32, SmolStr),
    DryRunItem(u32, SmolStr),
    Read(u32, SmolStr),
    /// A live read of a driver or a run that the cache lacks. If the object exists, the watch is behind.
    ConfirmAbsent(SmolStr),
    ReadConfigMap(SmolStr),
    CreateBackendObject(SmolStr),
    /// With the resourceVersion that is patched.
    PatchBackendObject(Uid, SmolStr),
    /// Creates the ProvisioningRequest or the PodTemplate with this name.
    CreateForProvisioning(SmolStr),
    Status,
    Event(u64),
    QueueStatus(SmolStr),
    SubtreeStatus,
    /// These three are about UsageRecords, of which the last two name one.
    ListUsage,
    SaveUsage(SmolStr),
    DeleteUsage(SmolStr),
    /// Gives the wrapper's labels to a pod that one of its task groups selects.
    LabelPod(Uid),
    Nominate(Uid),
    Ungate(Uid),
    RemoveFinalizer(Uid),
    Scale(Uid, u32),
    /// Removes the finalizer by which a Job tracks a pod.
    Untrack(Uid),
    Delete(Uid),
    /// Deletes a pod again with a shorter grace period, in seconds.
    ShortenGrace(Uid, u32),
    /// Gives a victim the condition DisruptionTarget.
    MarkPreempted(Uid),
    /// Sets the time of a pod's eviction as an annotation, or with an empty text removes it.
    GiveNotice(Uid, SmolStr),
    Unnominate(Uid),
    /// Reads the Warning events that may say why an item does not start.
    ReadEvents(u32, SmolStr),
    /// A dry run of a pod that another item is to create, such as a Spark executor.
    DryRunPod(u32, SmolStr),
    /// A dry run of a pod of an edited spec: the spec's revision, and how many of its pods have yet to pass.
    DryRunEdit(SmolStr, usize),
    /// A dry run of a pod that shows which tolerations the API server adds. It belongs to no wrapper.
    ProbeTolerations,
    ReadLog(Uid),
    SaveLog(Uid),
    /// These two edit the user's own object. The text tells one edit from another, here and in the next two.
    Suspend(SmolStr),
    Resume(SmolStr),
    /// Writes the condition that says why plain work waits.
    SetCondition(Uid, SmolStr),
    /// The rest are about the Wrapper of plain work, or its pod.
    UpdateWrapper(SmolStr),
    CreateWrapper,
    DeleteWrapper(Uid),
    RemoveKueueFinalizer,
}

impl Action {
    pub fn method(&self) -> Method {
        match self {
            Self::Read(..)
            | Self::ConfirmAbsent(_)
            | Self::ReadConfigMap(_)
            | Self::ReadEvents(..)
            | Self::ListUsage
            | Self::ReadLog(_) => Method::GET,
            Self::Create(..)
            | Self::DryRunItem(..)
            | Self::DryRunPod(..)
            | Self::DryRunEdit(..)
            | Self::ProbeTolerations
            | Self::CreateBackendObject(_)
            | Self::CreateForProvisioning(_)
            | Self::CreateWrapper
            | Self::Event(_) => Method::POST,
            Self::Status | Self::QueueStatus(_) | Self::SubtreeStatus => Method::PUT,
            Self::Delete(_)
            | Self::ShortenGrace(..)
            | Self::DeleteWrapper(_)
            | Self::DeleteUsage(_) => Method::DELETE,
            _ => Method::PATCH,
        }
    }

    pub fn is_deletion(&self) -> bool {
        self.method() == Method::DELETE
    }
}
