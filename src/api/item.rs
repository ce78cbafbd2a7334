//! One item of a Wrapper's spec.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::json::object_schema;
use super::{Existing, FirstMatch, LabelSelector, Span, Template, Topology, is_default};
use crate::ResourceList;

pub const MAX_ITEMS: usize = 256;
pub(crate) const DNS_LABEL: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";
const PATH: &str = r"^(\.|\.?[^.\[\]]+(\.[^.\[\]]+|\[[0-9]{1,9}\])*)$";

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.template) || has(self.taskGroups)",
    "message": "an item needs a template or taskGroups",
}]))]
pub struct ItemSpec {
    /// The item's name. It appears in the status, in labels, and in the `after` of other items.
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub name: String,
    /// The object that Muster creates in the wrapper's namespace. If the template has no name, the object is called
    /// `<wrapper>-<item>`, shortened with a hash if its kind needs a shorter name. Leave the template out to book
    /// capacity for pods that something else creates.
    #[serde(default)]
    #[schemars(schema_with = "object_schema")]
    pub template: Option<Template>,
    /// The user's own object that this item stands for, if Muster made the wrapper for work with the label
    /// `muster.dev/queue`. Muster then suspends and resumes that object, and never creates or deletes it. Only Muster may
    /// set this field.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub existing: Option<Existing>,
    /// What the item means for the wrapper's completion. Default: Task if the item has a rule for completion, and
    /// otherwise Support.
    pub role: Option<Role>,
    /// The names of items that must be complete before Muster creates this item.
    #[serde(default)]
    #[schemars(length(max = MAX_ITEMS), inner(length(max = 63)))]
    pub after: Vec<String>,
    /// The item is complete as soon as any of these rules holds. An empty list means that the item has no such rule.
    /// Default: the rules of the item's kind, if Muster knows how that kind ends.
    #[schemars(length(max = 16))]
    pub complete_when: Option<Vec<RuleSpec>>,
    /// The item has failed as soon as any of these rules holds, even if a rule of `completeWhen` holds too. An empty
    /// list means that the item has no such rule. Default: the rules of the item's kind, if Muster knows how that kind
    /// ends.
    #[schemars(length(max = 16))]
    pub fail_when: Option<Vec<RuleSpec>>,
    /// What happens when someone else deletes the item's object before it is complete. Default: Fail.
    #[serde(default)]
    pub on_missing: OnMissing,
    /// If true, the wrapper can run without this item, and nothing waits for it. If the object is refused or deleted,
    /// Muster reports that and creates it again. Only a Support item without pods can be optional. Default: false.
    #[serde(default)]
    pub optional: bool,
    /// For an item without a template, this names the item whose pods create this item's pods. This item's start
    /// timeout then counts from its first pod. Once the named item is complete, this item's pods get 30 seconds to end,
    /// and then Muster removes them.
    #[schemars(length(max = 63))]
    pub made_by: Option<String>,
    /// The start timeout for this item alone. The value `0s` switches it off. Default: the wrapper's `timeouts.start`.
    pub start_timeout: Option<Span>,
    /// A Task item without a template is complete once it has had pods and has then had none for this long, however
    /// those pods ended. Until then the item keeps its booking.
    pub idle_timeout: Option<Span>,
    /// Requires the item's pods to become ready. Without this field, they only have to run.
    pub readiness: Option<Readiness>,
    /// Whether Muster keeps this item's object after the wrapper has ended. With Never, the object is also the first to
    /// be removed. Default: the wrapper's `retain.policy`.
    pub retain: Option<RetainPolicy>,
    /// The item's pods, in groups of pods that have the same requirements. An entry overrides the group with the same
    /// path or name that Muster infers, or else adds a group. Default: the groups that Muster infers from the item's
    /// kind.
    #[serde(default)]
    #[schemars(length(max = 64))]
    pub task_groups: Vec<TaskGroupSpec>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RetainPolicy {
    /// The objects stay after a success and after a failure.
    #[default]
    Always,
    /// The objects stay only after a failure.
    OnFailure,
    /// The objects are removed at the end.
    Never,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Readiness {
    /// How many of the item's pods must be ready at the same time. This has to happen only once.
    pub pods: u32,
    /// How long the pods may take to become ready, counted from when they are up. For an item with `madeBy`, it counts
    /// from when the named item is ready. Missing this timeout is an infrastructure failure. Default: no limit.
    pub timeout: Option<Span>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Role {
    /// The item must complete for the wrapper to complete.
    Task,
    /// The wrapper completes without waiting for the item. Muster removes the item's running pods at the end.
    #[default]
    Support,
    /// The wrapper does not complete while the item has live pods.
    Hold,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnMissing {
    /// The item has failed.
    #[default]
    Fail,
    /// The wrapper goes on without the item, and nothing waits for it.
    Ignore,
    /// Muster creates the object again, within the same attempt.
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
    /// The rule holds when the object's `status.conditions` has a condition of this type with the status True. The case
    /// of the type is ignored.
    #[schemars(length(min = 1))]
    pub condition: Option<String>,
    /// The rule holds when the object's field at this path, such as `status.phase`, has one of the `values`.
    #[schemars(length(max = 512), pattern(PATH))]
    pub field: Option<String>,
    /// The values that `field` is compared with. Numbers and booleans are compared as text, so write them in quotes.
    #[serde(default)]
    #[schemars(length(min = 1))]
    pub values: Vec<String>,
    /// For an item that is a Pod, the rule holds when the container of this name has ended with one of the `exitCodes`.
    pub container: Option<String>,
    /// The exit codes of `container` for which the rule holds. Default: 0 in `completeWhen`, and every other code in
    /// `failWhen`.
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
    /// The group's name. It appears in the status and in the labels of the group's pods.
    #[schemars(length(max = 63), pattern(DNS_LABEL))]
    pub name: String,
    /// Where the group's pod template is inside the item's template, such as `spec.podTemplate`. Write the path in
    /// steps of `.key` and `[index]`.
    #[schemars(length(max = 512), pattern(PATH))]
    pub path: Option<String>,
    /// Selects the group's pods when something else creates them. A pod of the wrapper's namespace joins the group if
    /// its labels match.
    pub selector: Option<LabelSelector>,
    /// Selects pods as `selector` does, by a value that may stand in one of several labels or annotations. A pod joins
    /// the group if it passes all of these tests and also matches `selector`.
    #[serde(default)]
    #[schemars(length(max = 4))]
    pub match_first: Vec<FirstMatch>,
    /// Describes the group's pods when something else creates them. Muster reads from this template how large the pods
    /// are and which nodes they can use.
    pub pod_template: Option<Template>,
    /// Use this when something else creates the group's pods from a pod template in one of the wrapper's ConfigMaps. It
    /// says where that template is, so that Muster can add what a quota back end needs.
    pub template_file: Option<TemplateFile>,
    /// The number of this group's pods that the gang needs in order to start. Default: as many pods as the item's
    /// template runs at once, or else 1.
    #[schemars(range(max = 20000))]
    pub min_member: Option<u32>,
    /// The most pods of this group that may run. Pods beyond `minMember` start only while there is capacity for them,
    /// and are the first to be preempted. Muster scales a Job, Deployment, StatefulSet or ReplicaSet up to this number.
    /// Default: Muster scales nothing, and lets as many pods run as there is capacity for.
    #[schemars(range(max = 20000))]
    pub max_member: Option<u32>,
    /// If true, the group's pods come only later in the item's run, so the item counts as started without them. They
    /// are booked from the start all the same. Default: false.
    #[serde(default, skip_serializing_if = "is_default")]
    pub starts_later: bool,
    /// The resources to book for each pod. Where the pod template asks for more, Muster books the template's amount.
    #[serde(default)]
    pub min_resource: ResourceList,
    /// Keeps all pods of the group on nodes that share one value of a label, such as one zone or one rack.
    pub topology: Option<Topology>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TemplateFile {
    /// The name of the item that is the ConfigMap.
    pub item: String,
    /// The key in the ConfigMap's `data` whose value is the pod template, written as JSON.
    pub key: String,
}
