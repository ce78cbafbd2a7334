//! The parts of a Wrapper's spec that tell a sick node, and a failure that is not worth a retry.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UnhealthyResource {
    /// The name of the resource, such as `nvidia.com/gpu`.
    pub resource: String,
    /// The name of the node label.
    pub key: String,
    /// The value that the label has while the resource is unhealthy.
    pub value: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ExitCodes {
    /// If a pod of the failed item ended with one of these exit codes, Muster does not retry.
    #[schemars(length(max = 256))]
    pub terminal: Vec<i32>,
    /// If this list is not empty, Muster does not retry when a pod of the failed item ended with an exit code that is
    /// not in it.
    #[schemars(length(max = 256))]
    pub retryable: Vec<i32>,
}

impl ExitCodes {
    pub fn is_final(&self, code: i32) -> bool {
        self.terminal.contains(&code)
            || !(self.retryable.is_empty() || self.retryable.contains(&code))
    }
}
