//! Why plain work cannot wait in its queue. The work is left as it is, and is queued once the cause has gone.

use muster_api::names::quoted;
use muster_api::{Reason, Why, labels};
use smol_str::SmolStr;

use crate::item::{ItemError, MAX_PODS};

#[derive(Debug, thiserror::Error)]
pub enum PlainError {
    #[error(transparent)]
    Item(#[from] ItemError),
    #[error("its pod spec is nested too deeply")]
    TooDeep,
    #[error("it cannot be suspended, so it cannot be queued: {0}")]
    CannotBeSuspended(&'static str),
    #[error("{0} sets nodeName, and such a pod cannot be held back; use node affinity instead")]
    NodeName(String),
    #[error(
        "pod {0} lacks the annotation {size}, which says how many pods its gang has",
        size = labels::GROUP_SIZE
    )]
    NoSize(SmolStr),
    #[error(
        "pod {pod} has {size} {}, which is not a number from 1 to {MAX_PODS}",
        quoted(.text),
        size = labels::GROUP_SIZE
    )]
    InvalidSize { pod: SmolStr, text: String },
    #[error(
        "the pods of the gang disagree on {key}: {} has {}, and {} has {}",
        .pods[0], quoted(&.values[0]), .pods[1], quoted(&.values[1])
    )]
    Disagreement {
        key: &'static str,
        pods: [SmolStr; 2],
        values: [String; 2],
    },
    #[error("its operator has not made its {0} yet, which shows how large its pods are")]
    NoTemplateHolder(&'static str),
    #[error("it has 0 pods left to run")]
    NoPods,
    #[error("only {found} of the gang's {needed} pods exist")]
    Incomplete { found: usize, needed: usize },
}

impl From<PlainError> for Why {
    fn from(error: PlainError) -> Self {
        let reason = match error {
            PlainError::Incomplete { .. }
            | PlainError::NoPods
            | PlainError::NoTemplateHolder(_) => Reason::GangIncomplete,
            _ => Reason::InvalidSpec,
        };
        Self::new(reason, error.to_string())
    }
}
