//! Why a selector gives no answer.

use smol_str::SmolStr;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SelectorError {
    /// Kubernetes refuses the expression too, or fails on the same device.
    #[error("{0}")]
    Invalid(SmolStr),
    /// Kubernetes may well have an answer.
    #[error("{0}")]
    Unsupported(SmolStr),
}

impl SelectorError {
    /// Whether only Muster cannot evaluate the selector.
    pub fn is_unsupported(&self) -> bool {
        matches!(self, Self::Unsupported(_))
    }
}

/// Messages quote parts of the expression, and end up in statuses.
const LONGEST_MESSAGE: usize = 200;

fn shortened(message: &str) -> SmolStr {
    message.chars().take(LONGEST_MESSAGE).collect()
}

pub fn invalid(message: impl AsRef<str>) -> SelectorError {
    SelectorError::Invalid(shortened(message.as_ref()))
}

pub fn unsupported(message: impl AsRef<str>) -> SelectorError {
    SelectorError::Unsupported(shortened(message.as_ref()))
}
