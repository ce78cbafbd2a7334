//! The fields of a pod's spec that decide what it takes and where it can go. All others are skipped unread.

use std::collections::BTreeMap;

use muster_api::{Labels, ResourceList, Toleration};
use serde::Deserialize;
use serde_json::{Map, Value};
use smol_str::SmolStr;

use super::affinity::{Affinity, SpreadConstraint};
use super::claims::{DeviceClaimName, Volume};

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
    pub topology_spread_constraints: Vec<SpreadConstraint>,
    pub volumes: Vec<Volume>,
    pub resource_claims: Vec<DeviceClaimName>,
}

/// A pod spec with only the fields that a booking is worked out from. The containers of all `specs` are put together.
pub fn fields_that_decide_fit(specs: &[&Value]) -> Value {
    const OF_POD: [&str; 12] = [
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
        "topologySpreadConstraints",
        "resourceClaims",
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
    let volumes = specs.iter().filter_map(|spec| spec["volumes"].as_array());
    let is_claim = |volume: &&Value| {
        !(volume["persistentVolumeClaim"].is_null() && volume["ephemeral"].is_null())
    };
    let by_name = volumes
        .flatten()
        .filter(is_claim)
        .map(|volume| (volume["name"].as_str(), volume));
    let claims = Vec::from_iter(BTreeMap::from_iter(by_name).into_values().cloned());
    kept.extend((!claims.is_empty()).then(|| ("volumes".to_owned(), claims.into())));
    kept.into()
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    pub image: Option<SmolStr>,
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
