//! Why a draft is not valid work. Each error follows from the user's input alone, so a retry cannot help.

use muster_api::{MAX_ITEMS, ReadError};
use muster_dialects::SpecError;
use muster_engine::SpecFault;
use muster_workload::plain::PlainError;

/// A message starts with the path of its field, by which `Draft::locate` finds the line.
#[derive(Debug, thiserror::Error)]
pub enum DraftError {
    #[error("metadata.name: is missing")]
    NoName,
    #[error("metadata.name: it must be lower-case letters, digits, '-' and '.', such as train-2")]
    BadName,
    #[error("metadata.generateName: its items hold its name, so give it one in metadata.name")]
    GeneratedName,
    #[error("metadata.namespace: that is not the name of a namespace")]
    BadNamespace,
    #[error("metadata.namespace: it is {own}, but -n says {flag}")]
    NamespaceConflict { own: String, flag: String },
    #[error("metadata.namespace: one wrapper cannot hold objects of {0} and {1}")]
    TwoNamespaces(String, String),
    #[error("{0} objects would be more than a wrapper's limit of {MAX_ITEMS} items")]
    TooManyItems(usize),
    #[error("spec: it sets what {0} would; change it there, or leave the flag out")]
    FlagOverridden(&'static str),
    #[error("a flavor's name has lower-case letters, digits and '-', such as h100")]
    BadFlavor,
    #[error("metadata.labels: Muster queues no plain work in the system namespace {0}")]
    ExemptNamespace(String),
    #[error(transparent)]
    Plain(Box<PlainError>),
    #[error(transparent)]
    Unreadable(#[from] ReadError),
    #[error(transparent)]
    Spec(#[from] SpecError),
    /// What the controller would put into the status.
    #[error(transparent)]
    Rejected(#[from] SpecFault),
    #[error("{}", in_template(&.0.to_string()))]
    InScheduledRun(Box<Self>),
}

impl From<PlainError> for DraftError {
    fn from(error: PlainError) -> Self {
        Self::Plain(error.into())
    }
}

/// Turns a message about a schedule's run into one about the schedule.
pub fn in_template(message: &str) -> String {
    message.replacen("spec.", "spec.template.", 1)
}
