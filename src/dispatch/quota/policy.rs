//! What a queue does once its first gang cannot start.

use muster_api::{PolicySpec, Span};

const DEFAULT_PATIENCE: Span = Span::seconds(3600);

/// The patience is how long a reservation gives way to queues that have less of their share.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Policy {
    /// The first gang gets a reservation, and later gangs start if they do not delay it.
    Backfill { patience: Span },
    /// The first gang gets a reservation, and later gangs of the queue wait.
    Strict { patience: Span },
    /// No gang gets a reservation.
    BestEffort,
}

impl Default for Policy {
    fn default() -> Self {
        Self::Backfill {
            patience: DEFAULT_PATIENCE,
        }
    }
}

impl Policy {
    /// Also returns a warning for each parameter that has no effect.
    pub fn from_spec(spec: &PolicySpec) -> (Self, Vec<String>) {
        let (mut patience, mut warnings) = (DEFAULT_PATIENCE, Vec::new());
        for (name, value) in &spec.parameters {
            match value.parse() {
                _ if name != "patience" || spec.name == "BestEffort" => {
                    warnings.push(format!(
                        "spec.policy.parameters.{name} is ignored: {} has no such parameter",
                        spec.name
                    ));
                }
                Ok(span) => patience = span,
                Err(cause) => {
                    warnings.push(format!("spec.policy.parameters.{name} is ignored: {cause}"))
                }
            }
        }
        let policy = match spec.name.as_str() {
            "BestEffort" => Self::BestEffort,
            "Strict" => Self::Strict { patience },
            _ => Self::Backfill { patience },
        };
        (policy, warnings)
    }

    /// `None` if the policy makes no reservations.
    pub fn patience(self) -> Option<Span> {
        match self {
            Self::Backfill { patience } | Self::Strict { patience } => Some(patience),
            Self::BestEffort => None,
        }
    }

    pub fn is_strict(self) -> bool {
        matches!(self, Self::Strict { .. })
    }
}
