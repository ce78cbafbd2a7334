//! The AppWrapper's spec, with every field that any release of MCAD accepted.

use muster_api::json::object_schema;
use muster_api::{Labels, ResourceList, Template};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::slope::Slope;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// Larger goes first. Default: 0.
    #[serde(default)]
    pub priority: i32,
    /// Priority gained for each second of waiting. Default: 0.
    #[serde(default)]
    pub priorityslope: Slope,
    /// The objects to create.
    pub resources: Resources,
    /// When it is requeued, and how long it may run.
    #[serde(default)]
    pub scheduling_spec: Scheduling,
    /// Ignored.
    service: Option<Unused>,
    /// Ignored.
    selector: Option<Unused>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Resources {
    /// Objects of any allowed kind.
    #[serde(rename = "GenericItems")]
    pub generic_items: Vec<GenericItem>,
    /// The older form of items, by type.
    #[serde(rename = "Items")]
    pub items: Vec<LegacyItem>,
    /// Ignored.
    #[serde(rename = "apiVersion")]
    api_version: String,
    /// Ignored.
    kind: String,
    /// Ignored.
    metadata: Option<Unused>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct GenericItem {
    /// The object to create, in the AppWrapper's namespace.
    #[schemars(schema_with = "object_schema")]
    pub generictemplate: Option<Template>,
    /// Condition types, separated by commas. The item is complete once one of them is True. Absent or None: the item
    /// is not tracked, and holds completion while it has live pods.
    pub completionstatus: String,
    /// The item's pods. The larger of this and what the template asks for is booked.
    pub custompodresources: Vec<PodResources>,
    /// Ignored: one object is created.
    replicas: Option<i32>,
    /// Ignored.
    replica: Option<i32>,
    /// Ignored.
    minavailable: i32,
    /// Ignored.
    allocated: i32,
    /// Ignored.
    priority: i32,
    /// Ignored.
    priorityslope: Slope,
    /// Ignored.
    #[serde(rename = "apiVersion")]
    api_version: String,
    /// Ignored.
    kind: String,
    /// Ignored.
    metadata: Option<Unused>,
}

#[derive(Deserialize, JsonSchema)]
pub struct PodResources {
    /// The number of pods.
    pub replicas: u32,
    /// What each pod asks for.
    pub requests: ResourceList,
    /// Stands in for a request that is absent or zero.
    #[serde(default)]
    pub limits: ResourceList,
}

#[derive(Deserialize, JsonSchema)]
pub struct LegacyItem {
    /// The object's kind.
    #[serde(default)]
    pub r#type: String,
    /// The object to create. For the type Pod, a PodTemplate.
    pub template: Template,
    /// For the type Pod: how many to create. Default: 1.
    pub replicas: Option<u32>,
    /// Ignored.
    #[serde(default)]
    minavailable: i32,
    /// Ignored.
    #[serde(default)]
    allocatedreplicas: i32,
    /// Ignored.
    #[serde(default)]
    priority: i32,
    /// Ignored.
    #[serde(default)]
    priorityslope: Slope,
    /// Ignored.
    #[serde(default, rename = "apiVersion")]
    api_version: String,
    /// Ignored.
    #[serde(default)]
    kind: String,
    /// Ignored.
    metadata: Option<Unused>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Scheduling {
    /// The fewest pods that must be running or have succeeded. Staying below it for the allowance, or a failed item,
    /// requeues the AppWrapper. Default: 0, which checks nothing. In MCAD 2, 0 means 1, and a negative number checks nothing.
    pub min_available: i32,
    /// The allowance for minAvailable, and the number of requeuings.
    pub requeuing: Requeuing,
    /// The limit on its run time.
    pub dispatch_duration: DispatchDuration,
    /// Ignored.
    node_selector: Labels,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Requeuing {
    /// The first attempt's allowance. Default: 300, or in MCAD 2, 270.
    pub time_in_seconds: Option<u32>,
    /// If not zero, it replaces timeInSeconds.
    pub initial_time_in_seconds: u32,
    /// The longest allowance. Default: 0, which is no limit.
    pub max_time_in_seconds: u32,
    /// How the allowance grows with each requeuing: exponential (the default) or linear. Anything else is no growth.
    pub growth_type: Option<String>,
    /// The most requeuings. After them the state is Deleted. Default: 0, which is no limit.
    pub max_num_requeuings: i32,
    /// MCAD 2: the pause after a requeuing. Default: 90.
    pub pause_time_in_seconds: Option<i64>,
    /// MCAD 2: how long a stopping pod may outlast its grace period before it is deleted by force. 0 is for ever.
    /// Default: 570.
    pub force_deletion_time_in_seconds: Option<i64>,
    /// Ignored: the count is status.numberOfRequeueings.
    num_requeuings: i32,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DispatchDuration {
    /// Seconds from the first admission, after which the AppWrapper is Failed. Default: 0, which is no limit.
    pub limit: i64,
    /// Ignored.
    expected: i64,
    /// Ignored.
    overrun: bool,
}

impl Spec {
    /// A warning for each field that says something and has no effect.
    pub fn ignored(&self, version: Version) -> Vec<String> {
        let mut warnings = Vec::new();
        let mut note = |at: &str, fields: &[(&str, bool)]| {
            warnings.extend(
                fields
                    .iter()
                    .filter(|(_, set)| *set)
                    .map(|(field, _)| format!("{at}.{field} is ignored")),
            );
        };
        let head = |api_version: &str, kind: &str, metadata: &Option<Unused>| {
            [
                ("apiVersion", !api_version.is_empty()),
                ("kind", !kind.is_empty()),
                ("metadata", metadata.is_some()),
            ]
        };
        let ranks = |minavailable: i32, priority: i32, slope: Slope| {
            [
                ("minavailable", minavailable != 0),
                ("priority", priority != 0),
                ("priorityslope", slope.0 != 0.0),
            ]
        };
        let (scheduling, resources) = (&self.scheduling_spec, &self.resources);
        note(
            "spec",
            &[
                ("service", self.service.is_some()),
                ("selector", self.selector.is_some()),
            ],
        );
        note(
            "spec.resources",
            &head(&resources.api_version, &resources.kind, &resources.metadata),
        );
        note(
            "spec.schedulingSpec",
            &[
                ("nodeSelector", !scheduling.node_selector.is_empty()),
                (
                    "requeuing.numRequeuings",
                    scheduling.requeuing.num_requeuings != 0,
                ),
                (
                    "dispatchDuration.expected",
                    scheduling.dispatch_duration.expected != 0,
                ),
                (
                    "dispatchDuration.overrun",
                    scheduling.dispatch_duration.overrun,
                ),
            ],
        );
        let requeuing = &scheduling.requeuing;
        let of_the_other: &[_] = match version {
            Version::Mcad1 => &[
                (
                    "schedulingSpec.requeuing.pauseTimeInSeconds",
                    requeuing.pause_time_in_seconds.is_some(),
                ),
                (
                    "schedulingSpec.requeuing.forceDeletionTimeInSeconds",
                    requeuing.force_deletion_time_in_seconds.is_some(),
                ),
            ],
            Version::Mcad2 => &[
                ("priorityslope", self.priorityslope.0 != 0.0),
                (
                    "schedulingSpec.dispatchDuration.limit",
                    scheduling.dispatch_duration.limit != 0,
                ),
                (
                    "schedulingSpec.requeuing.growthType",
                    requeuing.growth_type.as_ref().is_some_and(|g| g != "none"),
                ),
                (
                    "schedulingSpec.requeuing.initialTimeInSeconds",
                    requeuing.initial_time_in_seconds != 0,
                ),
                (
                    "schedulingSpec.requeuing.maxTimeInSeconds",
                    requeuing.max_time_in_seconds != 0,
                ),
            ],
        };
        note("spec", of_the_other);
        for (index, item) in resources.generic_items.iter().enumerate() {
            let (at, several) = (
                format!("spec.resources.GenericItems[{index}]"),
                |count: Option<i32>| count.is_some_and(|count| count != 1),
            );
            note(
                &at,
                &[
                    ("replicas", several(item.replicas)),
                    ("replica", several(item.replica)),
                    ("allocated", item.allocated != 0),
                ],
            );
            note(
                &at,
                &ranks(item.minavailable, item.priority, item.priorityslope),
            );
            note(&at, &head(&item.api_version, &item.kind, &item.metadata));
        }
        for (index, item) in resources.items.iter().enumerate() {
            let at = format!("spec.resources.Items[{index}]");
            let several = item.r#type != "Pod" && item.replicas.is_some_and(|count| count != 1);
            note(
                &at,
                &[
                    ("replicas", several),
                    ("allocatedreplicas", item.allocatedreplicas != 0),
                ],
            );
            note(
                &at,
                &ranks(item.minavailable, item.priority, item.priorityslope),
            );
            note(&at, &head(&item.api_version, &item.kind, &item.metadata));
        }
        warnings
    }
}

pub const WRAPPER_LABEL: &str = "appwrapper.mcad.ibm.com";

/// A free-form object that is accepted, and reported as ignored.
#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
struct Unused(#[schemars(with = "muster_api::Template")] IgnoredAny);

/// The two programs that were called MCAD. They share an API, and differ in what they make of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum Version {
    #[default]
    #[value(name = "1")]
    Mcad1,
    #[value(name = "2")]
    Mcad2,
}
