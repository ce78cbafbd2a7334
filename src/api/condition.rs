//! Standard conditions, which `kubectl wait --for=condition=` reads.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Time;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// The name of the condition.
    pub r#type: String,
    /// Whether the condition holds.
    #[schemars(extend("enum" = ["True", "False", "Unknown"]))]
    pub status: String,
    /// The cause of the condition's status, as one word for programs to read.
    pub reason: String,
    /// The cause of the condition's status, as a sentence for people to read.
    #[serde(default)]
    pub message: String,
    /// When the condition's status last changed.
    pub last_transition_time: Time,
    /// The `metadata.generation` of the object for which Muster computed the condition.
    #[serde(default)]
    pub observed_generation: i64,
}

impl Condition {
    pub fn new(r#type: &str, holds: bool, reason: impl ToString, message: &str) -> Self {
        Self {
            r#type: r#type.to_owned(),
            status: if holds { "True" } else { "False" }.to_owned(),
            reason: reason.to_string(),
            message: message.to_owned(),
            last_transition_time: Time::default(),
            observed_generation: 0,
        }
    }

    /// Dates new conditions. One whose status is as in `previous` keeps its time.
    pub fn dated(
        mut conditions: Vec<Self>,
        previous: &[Self],
        generation: i64,
        now: Time,
    ) -> Vec<Self> {
        for condition in &mut conditions {
            let same = previous
                .iter()
                .find(|old| old.r#type == condition.r#type && old.status == condition.status);
            condition.last_transition_time =
                same.map_or(now.whole_seconds(), |old| old.last_transition_time);
            condition.observed_generation = generation;
        }
        conditions
    }
}
