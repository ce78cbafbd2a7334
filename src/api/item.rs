//! One item of a Wrapper's spec.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::json::object_schema;
use super::{FirstMatch, LabelSelector, Span, Template};
use crate::ResourceList;

pub const MAX_ITEMS: usize = 256;
const DNS_LABEL: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";
const PATH: &str = r"^(\.|\.?[^.\[\]]+(\.[^.\[\]]+|\[[0-9]{1,9}\])*)$";

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.template) || has(self.taskGroups)",
    "message": "an item needs a template or taskGroups",
}]))]
pub struct ItemSpec {
    /// The item's name in status, in labels and in other items' `after`.
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub name: String,
    /// The object to create, in the wrapper's namespace. Without a name it is called <wrapper>-<item>, shortened
    /// if its kind needs that. Leave the template out to book room for pods that something else creates.
    #[serde(default)]
    #[schemars(schema_with = "object_schema")]
    pub template: Option<Template>,
    /// What the item means for the wrapper's end. Default: Task if it has a rule for completion, else Support.
    pub role: Option<Role>,
    /// Items that must be complete before this one is created.
    #[serde(default)]
    #[schemars(length(max = MAX_ITEMS), inner(length(max = 63)))]
    pub after: Vec<String>,
    /// The item is complete once any of these holds. Inferred for kinds with a known end; [] switches that off.
    #[schemars(length(max = 16))]
    pub complete_when: Option<Vec<RuleSpec>>,
    /// The item has failed once any of these holds, even if it is also complete. Inferred for kinds with a known end;
    /// [] switches that off.
    #[schemars(length(max = 16))]
    pub fail_when: Option<Vec<RuleSpec>>,
    /// What happens when someone else deletes the object before it is complete. Default: Fail.
    #[serde(default)]
    pub on_missing: OnMissing,
    /// The wrapper can do without it: nothing waits for it, and if it is refused or deleted, that is reported and it is
    /// created again. Only for a Support item without pods.
    #[serde(default)]
    pub optional: bool,
    /// For an item without a template: the item whose pods make its pods. Its start timeout then counts from its first
    /// pod. Once that item is complete, its pods get 30s to end, and are then removed.
    #[schemars(length(max = 63))]
    pub made_by: Option<String>,
    /// Replaces the wrapper's start timeout for this item. 0s is none.
    pub start_timeout: Option<Span>,
    /// For a Task without a template: it is complete once it has had pods and then none for this long, however they
    /// ended. Until then it keeps its room.
    pub idle_timeout: Option<Span>,
    /// Requires its pods to become ready, and not only to run.
    pub readiness: Option<Readiness>,
    /// Replaces retain.policy for this item. With Never it is also the first to be removed.
    pub retain: Option<RetainPolicy>,
    /// The item's pods. Each entry overrides the inferred group with the same path or name, or adds a group.
    #[serde(default)]
    #[schemars(length(max = 64))]
    pub task_groups: Vec<TaskGroupSpec>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RetainPolicy {
    /// After success and after failure.
    #[default]
    Always,
    /// Only after failure.
    OnFailure,
    /// Everything is removed at the end.
    Never,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Readiness {
    /// How many of its pods must be ready at once, at least one time.
    pub pods: u32,
    /// How long that may take, from when its pods are up; with madeBy, from when that item is ready. Missing it is an
    /// infrastructure failure. Default: no limit.
    pub timeout: Option<Span>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Role {
    /// It must complete.
    Task,
    /// It never holds completion, and its running pods are removed at the end.
    #[default]
    Support,
    /// It holds completion while it has live pods.
    Hold,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnMissing {
    /// The item has failed.
    #[default]
    Fail,
    /// The wrapper goes on without it, and nothing waits for it.
    Ignore,
    /// It is created again, within the same attempt.
    Recreate,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "(has(self.condition) ? 1 : 0) + (has(self.field) ? 1 : 0) + (has(self.container) ? 1 : 0) == 1",
        "message": "give exactly one of condition, field and container",
    },
    {"rule": "has(self.field) == has(self.values)", "message": "field and values go together"},
    {"rule": "has(self.container) || !has(self.exitCodes)", "message": "exitCodes needs container"},
]))]
pub struct RuleSpec {
    /// Holds when status.conditions has this type, in any case, with the status True.
    #[schemars(length(min = 1))]
    pub condition: Option<String>,
    /// Holds when the field at this path, such as status.phase, has one of the values.
    #[schemars(length(max = 512), pattern(PATH))]
    pub field: Option<String>,
    /// The values for field. Numbers and booleans are compared as text, so write them in quotes.
    #[serde(default)]
    #[schemars(length(min = 1))]
    pub values: Vec<String>,
    /// For a Pod: holds when this container has ended with one of the exit codes.
    pub container: Option<String>,
    /// The exit codes for container. Default: 0 in completeWhen, and every other code in failWhen.
    #[serde(default)]
    #[schemars(length(min = 1))]
    pub exit_codes: Vec<i32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "!has(self.minMember) || !has(self.maxMember) || self.minMember <= self.maxMember",
        "fieldPath": ".maxMember",
        "message": "maxMember must be at least minMember",
    },
    {
        "rule": "!has(self.path) || !(has(self.selector) || has(self.matchFirst) || has(self.podTemplate))",
        "message": "give path, or selector and podTemplate, not both",
    },
]))]
pub struct TaskGroupSpec {
    /// The group's name in status and in its pods' labels.
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub name: String,
    /// Where the pod template is inside the item's template, in .key and [index] steps, such as spec.podTemplate.
    #[schemars(length(max = 512), pattern(PATH))]
    pub path: Option<String>,
    /// For pods that something else creates: the labels by which pods of this namespace join the group.
    pub selector: Option<LabelSelector>,
    /// Like selector, for values that have several spellings. A pod joins if it passes all of these, and selector too.
    #[serde(default)]
    #[schemars(length(max = 4))]
    pub match_first: Vec<FirstMatch>,
    /// For pods that something else creates: what they look like, which gives their size and the nodes they can use.
    pub pod_template: Option<Template>,
    /// For pods that something else creates from a template in a ConfigMap of this wrapper: where that is. Muster adds
    /// to it what a quota back end needs.
    pub template_file: Option<TemplateFile>,
    /// The number of pods that the gang needs. Default: what the template makes at once, or 1.
    #[schemars(range(max = 20000))]
    pub min_member: Option<u32>,
    /// The most pods that may run. Those beyond minMember start only as there is room, and are the first to be taken
    /// back. A Job, Deployment, StatefulSet or ReplicaSet is scaled up to it. At most 20000. Default: no scaling, and
    /// as many as there is room for.
    #[schemars(range(max = 20000))]
    pub max_member: Option<u32>,
    /// What to book for each pod. Where the pod template asks for more, that is booked.
    #[serde(default)]
    pub min_resource: ResourceList,
    /// Keeps all of its pods on nodes with one value of a label, such as one zone or rack.
    pub topology: Option<Topology>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TemplateFile {
    /// The item that is the ConfigMap.
    pub item: String,
    /// The key in its data whose value is the pod template, as JSON.
    pub key: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Topology {
    /// The node label, such as topology.kubernetes.io/zone.
    #[schemars(length(min = 1, max = 317))]
    pub key: String,
    /// What happens if no one value has room for all. Default: Required.
    #[serde(default)]
    pub mode: TopologyMode,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum TopologyMode {
    /// The gang waits.
    #[default]
    Required,
    /// The pods that do not fit go elsewhere.
    Preferred,
}
