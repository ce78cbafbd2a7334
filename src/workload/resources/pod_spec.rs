//! The fields of a pod's spec that decide what it takes and where it can go. All others are skipped unread.

use std::collections::BTreeMap;

use muster_api::{Expression, LabelSelector, Labels, ResourceList, Toleration};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub containers: Vec<Container>,
    pub init_containers: Vec<Container>,
    pub resources: Requirements,
    pub overhead: ResourceList,
    pub runtime_class_name: String,
    pub priority_class_name: String,
    pub active_deadline_seconds: Option<i64>,
    pub restart_policy: String,
    pub scheduler_name: String,
    pub scheduling_gates: Vec<Gate>,
    pub node_name: String,
    pub node_selector: Labels,
    pub tolerations: Vec<Toleration>,
    pub affinity: Box<Affinity>,
    pub host_network: bool,
}

/// A pod spec with only the fields that a booking is worked out from. The containers of all `specs` are put together.
pub fn fields_that_decide_fit(specs: &[&Value]) -> Value {
    const OF_POD: [&str; 10] = [
        "resources",
        "overhead",
        "runtimeClassName",
        "priorityClassName",
        "activeDeadlineSeconds",
        "schedulerName",
        "nodeSelector",
        "tolerations",
        "affinity",
        "hostNetwork",
    ];
    const OF_CONTAINER: [&str; 4] = ["name", "resources", "restartPolicy", "ports"];
    let pick = |from: &Value, keys: &[&str]| {
        let found = keys.iter().filter(|key| !from[**key].is_null());
        Map::from_iter(found.map(|key| ((*key).to_owned(), from[*key].clone())))
    };
    let mut kept = Map::from_iter(specs.iter().flat_map(|spec| pick(spec, &OF_POD)));
    for list in ["containers", "initContainers"] {
        let all = specs.iter().filter_map(|spec| spec[list].as_array());
        let all = Vec::from_iter(all.flatten().map(|one| pick(one, &OF_CONTAINER)));
        kept.extend((!all.is_empty()).then(|| (list.to_owned(), all.into())));
    }
    kept.into()
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    pub resources: Requirements,
    restart_policy: String,
    restart_policy_rules: Vec<RestartRule>,
    ports: Vec<Port>,
}

/// Every action that a rule can have restarts the container.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RestartRule {
    exit_codes: Option<ExitCodes>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct ExitCodes {
    operator: String,
    values: Vec<i32>,
}

impl Container {
    /// For an init container: whether it runs on beside the others.
    pub fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Requirements {
    pub requests: ResourceList,
    pub limits: ResourceList,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Gate {
    pub name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Port {
    container_port: i32,
    host_port: i32,
    #[serde(rename = "hostIP")]
    host_ip: String,
    protocol: String,
}

/// A port that a pod takes on its node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostPort {
    /// `None` is every address.
    address: Option<String>,
    protocol: String,
    number: i32,
}

impl HostPort {
    pub fn collides_with(&self, other: &Self) -> bool {
        let share_address =
            self.address.is_none() || other.address.is_none() || self.address == other.address;
        self.number == other.number && self.protocol == other.protocol && share_address
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Affinity {
    pub node_affinity: NodeAffinity,
    pub pod_affinity: PodAffinity,
    pub pod_anti_affinity: PodAffinity,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: Option<NodeTerms>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    pub preferred: Vec<WeightedNodeTerm>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeTerms {
    pub node_selector_terms: Vec<NodeTerm>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct WeightedNodeTerm {
    pub weight: i32,
    pub preference: NodeTerm,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeTerm {
    match_expressions: Vec<Expression>,
    match_fields: Vec<Expression>,
}

impl NodeTerm {
    /// An empty term matches no node. The only field that a term can name is the node's name.
    pub fn matches(&self, name: &str, labels: &Labels) -> bool {
        !(self.match_expressions.is_empty() && self.match_fields.is_empty())
            && self
                .match_expressions
                .iter()
                .all(|expression| expression.matches(labels))
            && self
                .match_fields
                .iter()
                .all(|expression| expression.accepts(Some(name)))
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PodAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: Vec<PodAffinityTerm>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Vec<WeightedPodTerm>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WeightedPodTerm {
    pod_affinity_term: PodAffinityTerm,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodAffinityTerm {
    pub topology_key: String,
    pub label_selector: Option<LabelSelector>,
    pub match_label_keys: Vec<String>,
    pub mismatch_label_keys: Vec<String>,
    pub namespaces: Vec<String>,
    pub namespace_selector: Option<LabelSelector>,
}

impl PodSpec {
    pub fn uses_default_scheduler(&self) -> bool {
        matches!(self.scheduler_name.as_str(), "" | "default-scheduler")
    }

    /// Whether a container stays down after it has failed with this code. Its own rules and policy override the pod's.
    pub fn gives_up_on(&self, container: &str, code: i32) -> bool {
        let own = self
            .containers
            .iter()
            .find(|own| own.name == container)
            .filter(|own| !own.restart_policy.is_empty());
        let Some(own) = own else {
            return self.restart_policy == "Never";
        };
        let mut rules = own
            .restart_policy_rules
            .iter()
            .filter_map(|rule| rule.exit_codes.as_ref());
        own.restart_policy == "Never"
            && !rules.any(|codes| codes.values.contains(&code) == (codes.operator == "In"))
    }

    pub fn host_ports(&self) -> Vec<HostPort> {
        let lasting = self
            .containers
            .iter()
            .chain(self.init_containers.iter().filter(|init| init.is_sidecar()));
        let taken = |port: &Port| {
            let number = if port.host_port == 0 && self.host_network {
                port.container_port
            } else {
                port.host_port
            };
            let address =
                Some(port.host_ip.clone()).filter(|ip| !matches!(ip.as_str(), "" | "0.0.0.0"));
            let protocol = if port.protocol.is_empty() {
                "TCP".into()
            } else {
                port.protocol.clone()
            };
            (number > 0).then_some(HostPort {
                address,
                protocol,
                number,
            })
        };
        lasting
            .flat_map(|container| &container.ports)
            .filter_map(taken)
            .collect()
    }

    /// Whether the pod falls under the quota scope `CrossNamespacePodAffinity`.
    pub fn looks_across_namespaces(&self) -> bool {
        [
            &self.affinity.pod_affinity,
            &self.affinity.pod_anti_affinity,
        ]
        .into_iter()
        .flat_map(|side| {
            side.required
                .iter()
                .chain(side.preferred.iter().map(|term| &term.pod_affinity_term))
        })
        .any(|term| !term.namespaces.is_empty() || term.namespace_selector.is_some())
    }

    /// A copy whose containers have the requirements given for their names. The others keep their own.
    pub fn resized(&self, sizes: &BTreeMap<&str, Requirements>) -> Self {
        let mut spec = self.clone();
        for container in spec.containers.iter_mut().chain(&mut spec.init_containers) {
            if let Some(size) = sizes.get(container.name.as_str()) {
                container.resources = size.clone();
            }
        }
        spec
    }
}
