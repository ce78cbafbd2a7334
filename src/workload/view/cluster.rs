//! The cluster's own objects that bear on admission: nodes, namespaces, quotas, limit ranges, budgets and classes.

use std::collections::BTreeMap;

use muster_api::{
    Expression, LabelSelector, Labels, Operator, ReadError, ResourceList, Resources, Taint,
    Toleration, labels,
};
use serde::Deserialize;
use smol_str::SmolStr;

use super::{Pod, PodInfo, Raw};
use crate::resources::ContainerDefaults;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Halves<Spec: Default, Status: Default> {
    spec: Spec,
    status: Status,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
    pub cordoned: bool,
    pub ready: bool,
}

impl Node {
    pub fn read(raw: &Raw) -> Result<Self, ReadError> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Spec {
            taints: Vec<Taint>,
            unschedulable: bool,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Status {
            allocatable: ResourceList,
            conditions: Vec<Condition>,
        }
        #[derive(Deserialize)]
        struct Condition {
            r#type: SmolStr,
            status: SmolStr,
        }
        let Halves::<Spec, Status> { spec, status } = raw.read()?;
        Ok(Self {
            labels: raw.meta.labels.clone(),
            taints: spec.taints,
            allocatable: (&status.allocatable).into(),
            cordoned: spec.unschedulable,
            ready: raw.meta.deleted.is_none()
                && status
                    .conditions
                    .iter()
                    .any(|c| c.r#type == "Ready" && c.status == "True"),
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Namespace {
    pub labels: Labels,
    pub default_queue: Option<String>,
}

impl Namespace {
    pub fn read(raw: &Raw) -> Result<Self, ReadError> {
        Ok(Self {
            labels: raw.meta.labels.clone(),
            default_queue: raw.meta.annotations.get(labels::QUEUE).cloned(),
        })
    }
}

/// A ResourceQuota.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Quota {
    pub hard: ResourceList,
    pub used: Resources,
    /// All of them must match a pod.
    pub scopes: Vec<Scope>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Scope {
    #[serde(rename = "scopeName")]
    name: String,
    operator: Operator,
    #[serde(default)]
    values: Vec<String>,
}

impl Scope {
    pub fn matches(&self, pod: &PodInfo) -> bool {
        match self.name.as_str() {
            "Terminating" => pod.has_deadline,
            "NotTerminating" => !pod.has_deadline,
            "BestEffort" => pod.size.best_effort,
            "NotBestEffort" => !pod.size.best_effort,
            "CrossNamespacePodAffinity" => pod.crosses_namespaces,
            "PriorityClass" => self.accepts(&pod.priority_class),
            _ => false,
        }
    }

    /// Whether it matches a PersistentVolumeClaim of this VolumeAttributesClass.
    pub fn matches_volume(&self, class: &str) -> bool {
        self.name == "VolumeAttributesClass" && self.accepts(class)
    }

    fn accepts(&self, class: &str) -> bool {
        let expression = Expression {
            key: String::new(),
            operator: self.operator,
            values: self.values.clone(),
        };
        expression.accepts(Some(class).filter(|class| !class.is_empty()))
    }
}

impl Quota {
    pub fn read(raw: &Raw) -> Result<Self, ReadError> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            hard: ResourceList,
            scopes: Vec<String>,
            scope_selector: Selector,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Selector {
            match_expressions: Vec<Scope>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Status {
            hard: ResourceList,
            used: ResourceList,
        }
        let Halves::<Spec, Status> { spec, status } = raw.read()?;
        let plain = spec.scopes.into_iter().map(|name| Scope {
            name,
            operator: Operator::Exists,
            values: Vec::new(),
        });
        let scopes = plain.chain(spec.scope_selector.match_expressions).collect();
        // The API server enforces the status, which follows the spec after a moment.
        let mut hard = spec.hard;
        for (key, limit) in status.hard {
            hard.entry(key)
                .and_modify(|known| *known = limit.min(*known))
                .or_insert(limit);
        }
        Ok(Self {
            hard,
            used: (&status.used).into(),
            scopes,
        })
    }
}

/// A PodDisruptionBudget.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DisruptionBudget {
    /// `None` selects no pod, and an empty one all.
    pub selector: Option<LabelSelector>,
    /// How many more of its pods may be disrupted.
    pub allowed: usize,
    /// The pods whose eviction `allowed` already accounts for.
    pub disrupted: Vec<String>,
}

impl DisruptionBudget {
    pub fn read(raw: &Raw) -> Result<Self, ReadError> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Spec {
            selector: Option<LabelSelector>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Status {
            disruptions_allowed: usize,
            disrupted_pods: BTreeMap<String, serde::de::IgnoredAny>,
        }
        let Halves::<Spec, Status> { spec, status } = raw.read()?;
        let disrupted = status.disrupted_pods.into_keys().collect();
        Ok(Self {
            selector: spec.selector,
            allowed: status.disruptions_allowed,
            disrupted,
        })
    }

    /// Whether evicting a pod of its namespace would count against it.
    pub fn covers(&self, pod: &Pod) -> bool {
        self.selector
            .as_ref()
            .is_some_and(|selector| selector.matches(&pod.info.labels))
            && !self.disrupted.iter().any(|name| *name == pod.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LimitRange {
    pub defaults: ContainerDefaults,
}

impl LimitRange {
    pub fn read(raw: &Raw) -> Result<Self, ReadError> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Spec {
            limits: Vec<Limit>,
        }
        /// In a stored LimitRange the API server has already filled both from `max` and `min`.
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Limit {
            r#type: String,
            default: ResourceList,
            default_request: ResourceList,
        }
        let mut defaults = ContainerDefaults::default();
        for limit in raw
            .read::<Halves<Spec, ()>>()?
            .spec
            .limits
            .into_iter()
            .filter(|limit| limit.r#type == "Container")
        {
            defaults.limits.extend(limit.default);
            defaults.requests.extend(limit.default_request);
        }
        Ok(Self { defaults })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PriorityClass {
    pub value: i32,
    pub global_default: bool,
    pub preemption_policy: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct RuntimeClass {
    pub overhead: Overhead,
    pub scheduling: Scheduling,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Overhead {
    pub pod_fixed: ResourceList,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Scheduling {
    pub node_selector: Labels,
    pub tolerations: Vec<Toleration>,
}
