//! The spec of a v1beta2 AppWrapper, and its schema.

use muster_api::json::object_schema;
use muster_api::{Labels, MAX_ITEMS, Template, Toleration, is_default};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const MAX_POD_SETS: usize = 8;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
// A merge patch, such as Kueue's when it admits, drops the nulls of templates. CEL cannot tell that from an edit.
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "has(self.managedBy) ? has(oldSelf.managedBy) && self.managedBy == oldSelf.managedBy \
                 : !has(oldSelf.managedBy)",
        "fieldPath": ".managedBy",
        "message": "managedBy cannot be changed",
    },
    {
        "rule": "self.components.map(c, c.template) == oldSelf.components.map(c, c.template) \
                 || has(oldSelf.suspend) && oldSelf.suspend && !(has(self.suspend) && self.suspend) \
                 && self.components.exists(c, has(c.podSetInfos))",
        "fieldPath": ".components",
        "message": "templates cannot be changed; delete the AppWrapper and apply it again",
    },
]))]
pub struct Spec {
    /// The objects to create. Only their podSetInfos and annotations can be changed.
    #[schemars(length(min = 1, max = MAX_ITEMS), extend("x-kubernetes-validations" = [{
        "rule": "self.map(c, has(c.podSets) ? c.podSets.map(p, p.path) : []) \
                 == oldSelf.map(c, has(c.podSets) ? c.podSets.map(p, p.path) : []) \
                 && self.map(c, has(c.podSets) ? c.podSets.map(p, has(p.replicas) ? p.replicas : 1) : []) \
                 == oldSelf.map(c, has(c.podSets) ? c.podSets.map(p, has(p.replicas) ? p.replicas : 1) : [])",
        "message": "the number of components and their podSets cannot be changed; \
                    delete the AppWrapper and apply it again",
    }]))]
    pub components: Vec<Component>,
    /// While true, nothing runs and what was created is removed. Kueue sets and clears it.
    #[serde(default)]
    pub suspend: bool,
    /// If it is set, and is not workload.codeflare.dev/appwrapper-controller, Muster leaves the AppWrapper alone.
    #[schemars(length(max = 317))]
    #[expect(
        dead_code,
        reason = "it is read apart, also from a spec that is otherwise unreadable"
    )]
    managed_by: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Component {
    /// The object to create, in the AppWrapper's namespace.
    #[schemars(schema_with = "object_schema")]
    pub template: Template,
    /// Ignored.
    #[serde(default)]
    pub annotations: Labels,
    /// Where its pod templates are. Inferred for the kinds that Muster knows.
    #[serde(default)]
    #[schemars(length(max = MAX_POD_SETS))]
    pub pod_sets: Vec<PodSet>,
    /// What to add to the template of each pod set, in their order. Kueue writes it when it admits the AppWrapper.
    #[serde(default)]
    pub pod_set_infos: Vec<PodSetInfo>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PodSet {
    /// Where the pod template is: template, followed by .key and [index] steps, such as template.spec.template.
    #[schemars(
        length(max = 512),
        pattern(r"^template(\.[^.\[\]]+(\[[0-9]{1,9}\])*)*$")
    )]
    pub path: String,
    /// How many pods are made from it at once. Default: 1.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 0))]
    pub replicas: Option<u32>,
    /// For Kueue's topology-aware scheduling.
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotations: Labels,
}

impl PodSet {
    pub fn count(&self) -> u32 {
        self.replicas.unwrap_or(1)
    }
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSetInfo {
    /// Annotations for the pods.
    pub annotations: Labels,
    /// Labels for the pods.
    pub labels: Labels,
    /// Node labels that the pods need.
    pub node_selector: Labels,
    /// Tolerations for the pods.
    pub tolerations: Vec<Toleration>,
    /// Scheduling gates for the pods.
    pub scheduling_gates: Vec<Gate>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Gate {
    /// The gate's name.
    name: String,
}
