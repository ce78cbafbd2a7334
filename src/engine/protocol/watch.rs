//! What is watched, and what watches and discovery deliver.

use muster_api::GroupKind;
use muster_dispatch::FitKind;
use muster_workload::view::Raw;
use smol_str::SmolStr;

use crate::settings::Api;

/// One of the two kinds that make up the admission policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PolicyKind {
    Policies,
    Bindings,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Source {
    Nodes,
    Namespaces,
    Pods,
    Quotas,
    LimitRanges,
    DisruptionBudgets,
    PriorityClasses,
    RuntimeClasses,
    Queues,
    Flavors,
    /// Volumes or devices, which only node fit needs.
    Fit(FitKind),
    /// The CRD of an API.
    Definition(Api),
    Objects(Api),
    /// The CRD of a kind of plain work, such as JobSet.
    PlainDefinition(GroupKind),
    /// Objects of this kind that have a wrapper's labels, or all of them if plain work can have this kind.
    Items(GroupKind),
    AdmissionPolicy(PolicyKind),
}

impl Source {
    /// Whether nothing can be decided until this source has been listed.
    pub fn is_essential(&self) -> bool {
        !matches!(
            self,
            Self::Items(_) | Self::PlainDefinition(_) | Self::AdmissionPolicy(_) | Self::Flavors
        )
    }
}

/// One watch: a source in one namespace, or in all of them if `namespace` is empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WatchId {
    pub source: Source,
    pub namespace: SmolStr,
}

#[derive(Debug)]
pub enum Event {
    /// A full list begins. An object that is not applied before `Listed` has been deleted.
    Listing,
    Listed,
    Applied(Raw),
    Deleted(Raw),
    /// The watch is broken and will be tried again.
    Failed {
        code: Option<u16>,
        message: String,
    },
}

impl Event {
    /// Whether the API server is unreachable or failing.
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Failed { code, .. } if code.is_none_or(|code| code >= 500))
    }
}

/// Why a watch or a discovery failed, in the words of the API server or the client. Both are always tried again.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct WatchError {
    /// The HTTP status, if it is known.
    pub code: Option<u16>,
    pub message: String,
}

/// How the API server serves a kind.
#[derive(Clone, Debug, PartialEq)]
pub struct Served {
    pub api_version: String,
    pub plural: SmolStr,
    pub namespaced: bool,
}
