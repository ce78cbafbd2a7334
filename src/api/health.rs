//! The parts of a Wrapper's spec that tell a sick node, and a failure that is not worth a retry.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UnhealthyResource {
    /// The resource, such as nvidia.com/gpu.
    pub resource: String,
    /// The node label.
    pub key: String,
    /// The label's value while the resource is unhealthy.
    pub value: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ExitCodes {
    /// These are never retried.
    #[schemars(length(max = 256))]
    pub terminal: Vec<i32>,
    /// If there are any, only these are retried.
    #[schemars(length(max = 256))]
    pub retryable: Vec<i32>,
}

impl ExitCodes {
    pub fn is_final(&self, code: i32) -> bool {
        self.terminal.contains(&code)
            || !(self.retryable.is_empty() || self.retryable.contains(&code))
    }
}
