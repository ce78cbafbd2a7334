//! The QuotaSubtree kind. It takes all that any of MCAD's schemas took, so faults are reported and not refused.

use std::collections::BTreeMap;

use muster_api::{Condition, is_default};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Sibling nodes of one of MCAD's quota trees. The label `tree` names the tree, and objects of all namespaces are
/// merged. An AppWrapper must fit one leaf of every tree, which it chooses by the label <tree>=<leaf>.
#[derive(JsonSchema)]
#[expect(
    dead_code,
    reason = "only its schema is used: spec and status are read apart"
)]
pub struct QuotaSubtree {
    /// The nodes, and where in the tree they hang.
    spec: Option<Spec>,
    /// What the nodes hold, and what is wrong with them. Only Muster writes it.
    status: Option<Status>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    /// The node, of any object of this tree, that the children hang from. Without it, the only child is the root.
    pub parent: String,
    /// Ignored: a name is unique in its tree.
    pub parent_namespace: String,
    /// The nodes that this object adds.
    pub children: Vec<Child>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Child {
    /// The node's name, which must be unique in its tree. The leaf `default` takes AppWrappers that choose none.
    pub name: String,
    /// Ignored: AppWrappers of any namespace may choose the node.
    pub namespace: String,
    /// Ignored.
    pub path: String,
    /// What the node and those below it may use.
    pub quotas: Quotas,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Quotas {
    /// The node's quota, by resource name. What it leaves idle is lent to others.
    pub requests: BTreeMap<String, Amount>,
    /// Keeps the node from borrowing beyond its quota. The root never borrows. Default: false.
    pub hard_limit: bool,
    /// Ignored: the quota applies all the same.
    pub disabled: bool,
}

/// A quantity such as 2, 500m or 4Gi. Anything else counts as 0, and is reported.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub struct Amount(pub Value);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub struct Status {
    /// What this object's nodes hold together, under the object's own name.
    pub total_allocation: Allocation,
    /// What each of its nodes holds. One that is left out of the tree is not listed.
    pub children: Vec<Allocation>,
    /// Its faults, and the fields that are ignored.
    #[serde(skip_serializing_if = "is_default")]
    pub warnings: Vec<String>,
    /// Accepted: all of its nodes are in the tree, with the quotas that it gives them.
    pub conditions: Vec<Condition>,
    /// The generation of the spec that this status was worked out for.
    pub observed_generation: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Allocation {
    /// The name of the node, or of the object.
    pub name: String,
    /// The object's namespace.
    pub namespace: String,
    /// For a node: the queue that stands for it in an AppWrapper's status.
    #[serde(skip_serializing_if = "is_default")]
    pub path: String,
    /// What is charged here and below, borrowed room included.
    pub allocated: Allocated,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Allocated {
    /// The amounts, by resource name.
    #[serde(skip_serializing_if = "is_default")]
    pub requests: BTreeMap<String, String>,
}
