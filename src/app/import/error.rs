//! Why Kueue's objects cannot be translated.

use muster_api::{MAX_QUEUE_DEPTH, MAX_TOPOLOGY_LEVELS};

use crate::app::manifest::{Cursor, ManifestError};

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error(transparent)]
    Unreadable(#[from] ManifestError),
    #[error("{place}: {fault}")]
    Invalid { place: String, fault: Fault },
    #[error("there is no ClusterQueue to import")]
    NoClusterQueue,
    #[error("Cohort {0}: spec.parentName: the cohort is its own ancestor")]
    Cycle(String),
    #[error(
        "{0}: its cohorts are nested too deeply: a Queue's name has at most {MAX_QUEUE_DEPTH} levels, counting root"
    )]
    TooDeep(String),
    #[error("{0}: its cohorts' names are too long: a Queue's name has at most 253 characters")]
    TooLong(String),
}

/// What Kueue or the API server would refuse too. The texts that come from the input are in quotes.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("{found} cannot be read; expected {expected}")]
    Version { found: String, expected: String },
    #[error("{version} calls this field {meant}")]
    OtherVersion {
        version: String,
        meant: &'static str,
    },
    #[error("{0} is not a name that Kubernetes accepts here")]
    Name(String),
    #[error("{0} is listed twice")]
    Twice(String),
    #[error("{0} is not among the group's coveredResources")]
    NotCovered(String),
    #[error("there is no quota for the covered resource {0}")]
    NoQuota(String),
    #[error("it is missing or empty")]
    Empty,
    #[error("a topology has at most {MAX_TOPOLOGY_LEVELS} levels")]
    TooManyLevels,
    #[error("expected In or NotIn with values, or Exists or DoesNotExist without")]
    Expression,
    #[error(
        "expected the operator Equal or Exists, and the effect NoSchedule, PreferNoSchedule or NoExecute"
    )]
    Toleration,
}

impl Fault {
    pub(super) fn at(self, cursor: &Cursor) -> ImportError {
        ImportError::Invalid {
            place: cursor.place(),
            fault: self,
        }
    }
}
