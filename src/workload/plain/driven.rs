//! The task groups of bare pods that a driver creates as it needs them.

use muster_api::{Labels, TaskGroupSpec};
use serde::Deserialize;
use serde_json::{Value, json};

use super::groups::{checked, task_group};
use super::{BarePod, PlainError};
use crate::resources::fields_that_decide_fit;

pub const DRIVER_GROUP: &str = "driver";
pub const EXECUTOR_GROUP: &str = "executors";

/// The pods that a driver will create.
#[derive(Debug)]
pub struct ExpectedPods {
    /// How many it needs.
    pub minimum: u32,
    /// It asks for more whenever it has work for them.
    pub may_grow: bool,
    /// They will have Muster's scheduling gate, whatever their labels.
    pub is_gated: bool,
    /// Their `metadata` and `spec`.
    pub template: Value,
}

impl ExpectedPods {
    pub fn labels(&self) -> Labels {
        Labels::deserialize(&self.template["metadata"]["labels"]).unwrap_or_default()
    }
}

/// The group of a driver's executors. It exists even if none are expected, so that any that come are charged.
pub fn expected_group(expected: Option<&ExpectedPods>) -> TaskGroupSpec {
    let group = match expected {
        Some(pods) => task_group(
            EXECUTOR_GROUP,
            pods.minimum,
            &pods.labels(),
            fields_that_decide_fit(&[&pods.template["spec"]]),
        ),
        None => task_group(EXECUTOR_GROUP, 0, &Labels::new(), json!({})),
    };
    TaskGroupSpec {
        starts_later: true,
        ..group
    }
}

pub fn groups_of_driver(
    driver: &BarePod,
    executors: TaskGroupSpec,
) -> Result<Vec<TaskGroupSpec>, PlainError> {
    checked(vec![driver.alone_in(DRIVER_GROUP), executors])
}

/// For executors whose driver is elsewhere. One is the minimum, and the others start as there is room.
pub fn groups_of_executors(first: &BarePod) -> Result<Vec<TaskGroupSpec>, PlainError> {
    checked(vec![first.alone_in(EXECUTOR_GROUP)])
}
