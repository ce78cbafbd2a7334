//! DeviceClasses, and what ResourceClaims and their templates ask for.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};

use muster_api::{Time, Toleration};
use serde::Deserialize;
use serde::de::IgnoredAny;
use smol_str::{SmolStr, format_smolstr};

use super::selector::{Selector, SelectorError};
use super::slice::DeviceId;
use crate::resources::NodeTerms;

const CLASS_SUFFIX: &str = ".deviceclass.resource.k8s.io/devices";

/// The most devices that Kubernetes gives to one claim.
pub const MAX_DEVICES_IN_CLAIM: u32 = 32;

/// The name under which ResourceQuotas, and so queues, count the devices of a class.
pub fn class_resource(class: &str) -> SmolStr {
    format_smolstr!("{class}{CLASS_SUFFIX}")
}

pub fn is_class_resource(name: &str) -> bool {
    name.ends_with(CLASS_SUFFIX)
}

/// A CEL selector. It is compiled when it is first used, which for the claims of single pods is never.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "WireSelector")]
pub struct DeviceSelector {
    /// A hash of the expression.
    pub id: u64,
    expression: Arc<str>,
    compiled: Arc<OnceLock<Result<Selector, SelectorError>>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireSelector {
    cel: Cel,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Cel {
    expression: String,
}

impl From<WireSelector> for DeviceSelector {
    fn from(WireSelector { cel }: WireSelector) -> Self {
        let mut state = DefaultHasher::new();
        cel.expression.hash(&mut state);
        Self {
            id: state.finish(),
            expression: cel.expression.into(),
            compiled: Arc::default(),
        }
    }
}

impl DeviceSelector {
    pub fn compiled(&self) -> Result<&Selector, &SelectorError> {
        self.compiled
            .get_or_init(|| Selector::compile(&self.expression))
            .as_ref()
    }
}

impl PartialEq for DeviceSelector {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for DeviceSelector {}

impl Hash for DeviceSelector {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct DeviceClass {
    pub metadata: Created,
    pub spec: ClassSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Created {
    pub creation_timestamp: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClassSpec {
    pub selectors: Vec<DeviceSelector>,
    pub extended_resource_name: Option<SmolStr>,
}

/// One way to meet a request: its `exactly`, or an entry of its `firstAvailable`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeviceChoice {
    pub name: SmolStr,
    pub device_class_name: SmolStr,
    pub selectors: Vec<DeviceSelector>,
    allocation_mode: SmolStr,
    count: Option<u32>,
    /// The pod monitors the devices, and takes them from nobody.
    pub admin_access: bool,
    pub tolerations: Vec<Toleration>,
    /// It asks for a part of each device.
    #[serde(rename = "capacity", deserialize_with = "is_present")]
    pub has_capacity: bool,
}

fn is_present<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    Ok(Option::<IgnoredAny>::deserialize(deserializer)?.is_some())
}

impl DeviceChoice {
    /// `None` asks for all matching devices that the node can use.
    pub fn count(&self) -> Option<u32> {
        (self.allocation_mode != "All").then(|| self.count.unwrap_or(1).max(1))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeviceRequest {
    pub name: SmolStr,
    exactly: Option<DeviceChoice>,
    first_available: Vec<DeviceChoice>,
}

impl DeviceRequest {
    /// In the order in which they are tried.
    pub fn choices(&self) -> &[DeviceChoice] {
        match &self.exactly {
            Some(only) => std::slice::from_ref(only),
            None => &self.first_available,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeviceConstraint {
    requests: Vec<SmolStr>,
    pub match_attribute: Option<SmolStr>,
    pub distinct_attribute: Option<SmolStr>,
}

impl DeviceConstraint {
    pub fn applies_to(&self, request: &DeviceRequest, choice: &DeviceChoice) -> bool {
        let is_named = |name: &SmolStr| match name.split_once('/') {
            Some((outer, inner)) => request.name == outer && choice.name == inner,
            None => request.name == *name,
        };
        self.requests.is_empty() || self.requests.iter().any(is_named)
    }
}

/// The `devices` of a claim's spec.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct ClaimSpec {
    pub requests: Vec<DeviceRequest>,
    pub constraints: Vec<DeviceConstraint>,
}

impl ClaimSpec {
    /// What the scheduler asks for in place of an extended resource.
    pub fn of_class(class: &SmolStr, count: u32) -> Self {
        let exactly = Some(DeviceChoice {
            device_class_name: class.clone(),
            count: Some(count),
            ..DeviceChoice::default()
        });
        Self {
            requests: vec![DeviceRequest {
                exactly,
                ..DeviceRequest::default()
            }],
            constraints: Vec::new(),
        }
    }

    pub fn choices(&self) -> impl Iterator<Item = &DeviceChoice> {
        self.requests.iter().flat_map(DeviceRequest::choices)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WithDevices {
    devices: Arc<ClaimSpec>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ClaimTemplate {
    spec: TemplateSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TemplateSpec {
    spec: WithDevices,
}

impl ClaimTemplate {
    pub fn spec(self) -> Arc<ClaimSpec> {
        self.spec.spec.devices
    }
}

/// The devices that a claim has been given.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Allocation {
    /// Without those of admin access.
    pub devices: Box<[DeviceId]>,
    /// Where a further pod can use the claim. It is kept only for a claim that pods can share.
    pub nodes: Option<NodeTerms>,
    pub is_shared: bool,
    /// No pod uses the claim, so no pod's end will free its devices.
    pub is_held: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ResourceClaim {
    metadata: ClaimMetadata,
    spec: WithDevices,
    status: ClaimStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimMetadata {
    owner_references: Vec<Reference>,
    deletion_timestamp: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reference {
    kind: SmolStr,
    resource: SmolStr,
    controller: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimStatus {
    allocation: Option<WireAllocation>,
    reserved_for: Vec<Reference>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireAllocation {
    devices: Results,
    node_selector: Option<NodeTerms>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Results {
    results: Vec<AllocatedDevice>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AllocatedDevice {
    driver: SmolStr,
    pool: SmolStr,
    device: SmolStr,
    admin_access: bool,
}

impl ResourceClaim {
    /// Whether Kubernetes made the claim for one pod.
    pub fn is_of_one_pod(&self) -> bool {
        let mut owners = self.metadata.owner_references.iter();
        owners.any(|owner| owner.controller && owner.kind == "Pod")
    }

    pub fn spec_for_one_pod(&self) -> Option<Arc<ClaimSpec>> {
        self.is_of_one_pod().then(|| self.spec.devices.clone())
    }

    /// `None` unless a new pod can name the claim.
    pub fn shared_spec(&self) -> Option<Arc<ClaimSpec>> {
        (!self.is_of_one_pod() && self.metadata.deletion_timestamp.is_none())
            .then(|| self.spec.devices.clone())
    }

    pub fn allocation(&self) -> Option<Allocation> {
        let wire = self.status.allocation.as_ref()?;
        let taken = wire
            .devices
            .results
            .iter()
            .filter(|result| !result.admin_access);
        Some(Allocation {
            devices: taken
                .map(|result| DeviceId::new(&result.driver, &result.pool, result.device.as_str()))
                .collect(),
            nodes: wire.node_selector.clone().filter(|_| !self.is_of_one_pod()),
            is_shared: !self.is_of_one_pod(),
            is_held: !self.is_of_one_pod()
                && self
                    .status
                    .reserved_for
                    .iter()
                    .all(|user| user.resource != "pods"),
        })
    }
}
