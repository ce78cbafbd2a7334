//! A ResourceSlice: some devices of one pool, and the nodes that can use them.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use muster_api::{Labels, Quantity, Taint, TaintEffect};
use serde::Deserialize;
use serde_json::Value;
use smol_str::SmolStr;

use super::attributes::Attributes;
use crate::resources::NodeTerms;

/// The matches of one selector in a set are the bits of one number.
pub const MAX_DEVICES_IN_SET: usize = u128::BITS as usize;

/// Stands for the driver, the pool and the name of a device or of a shared counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DeviceId(u64);

impl DeviceId {
    pub fn new(driver: &str, pool: &str, name: impl Hash) -> Self {
        let mut state = DefaultHasher::new();
        (driver, pool, name).hash(&mut state);
        Self(state.finish())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Device {
    pub id: DeviceId,
    pub attributes: Attributes,
    pub taints: Box<[Taint]>,
    /// What the device takes of counters that it shares with other partitions of the same hardware.
    pub consumes: Box<[(DeviceId, Quantity)]>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reach {
    Node(SmolStr),
    Selected(NodeTerms),
    AllNodes,
}

impl Reach {
    pub fn includes(&self, name: &str, labels: &Labels) -> bool {
        match self {
            Self::Node(own) => own == name,
            Self::Selected(terms) => terms.matches(name, labels),
            Self::AllNodes => true,
        }
    }
}

/// Devices that the same nodes can use.
#[derive(Clone, Debug, PartialEq)]
pub struct DeviceSet {
    pub driver: SmolStr,
    pub reach: Reach,
    pub devices: Vec<Device>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Wire")]
pub struct ResourceSlice {
    /// The driver and the pool's name.
    pub pool: (SmolStr, SmolStr),
    pub generation: i64,
    pub sets: Vec<DeviceSet>,
    pub counters: Vec<(DeviceId, Quantity)>,
}

#[derive(Deserialize)]
struct Wire {
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    driver: SmolStr,
    pool: Pool,
    #[serde(flatten)]
    nodes: Nodes,
    devices: Vec<Value>,
    shared_counters: Vec<Counters>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pool {
    name: SmolStr,
    generation: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Nodes {
    node_name: Option<SmolStr>,
    node_selector: Option<NodeTerms>,
    all_nodes: bool,
}

impl Nodes {
    fn reach(self) -> Option<Reach> {
        let selected = self.node_selector.map(Reach::Selected);
        let named = self
            .node_name
            .filter(|name| !name.is_empty())
            .map(Reach::Node);
        named
            .or(selected)
            .or(self.all_nodes.then_some(Reach::AllNodes))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireDevice {
    name: SmolStr,
    #[serde(flatten)]
    nodes: Nodes,
    taints: Vec<WireTaint>,
    consumes_counters: Vec<Counters>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireTaint {
    key: String,
    value: String,
    effect: SmolStr,
}

impl WireTaint {
    /// Other effects only inform.
    fn blocking(self) -> Option<Taint> {
        let effect = match self.effect.as_str() {
            "NoSchedule" => TaintEffect::NoSchedule,
            "NoExecute" => TaintEffect::NoExecute,
            _ => return None,
        };
        Some(Taint {
            key: self.key,
            value: self.value,
            effect,
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Counters {
    #[serde(alias = "counterSet")]
    name: SmolStr,
    counters: BTreeMap<SmolStr, Counter>,
}

#[derive(Deserialize)]
struct Counter {
    value: Quantity,
}

impl TryFrom<Wire> for ResourceSlice {
    type Error = serde_json::Error;

    fn try_from(Wire { spec }: Wire) -> Result<Self, Self::Error> {
        let (driver, pool, of_slice) = (&spec.driver, &spec.pool.name, spec.nodes.reach());
        let amounts = |sets: &[Counters]| {
            let each = sets
                .iter()
                .flat_map(|set| set.counters.iter().map(move |counter| (&set.name, counter)));
            Vec::from_iter(each.map(|(set, (name, counter))| {
                (DeviceId::new(driver, pool, (set, name)), counter.value)
            }))
        };
        let mut sets = Vec::<DeviceSet>::new();
        for tree in &spec.devices {
            let wire = WireDevice::deserialize(tree)?;
            let device = Device {
                id: DeviceId::new(driver, pool, wire.name.as_str()),
                attributes: Attributes::deserialize(tree)?,
                taints: wire
                    .taints
                    .into_iter()
                    .filter_map(WireTaint::blocking)
                    .collect(),
                consumes: amounts(&wire.consumes_counters).into(),
            };
            let Some(reach) = of_slice.clone().or(wire.nodes.reach()) else {
                continue;
            };
            match sets.last_mut() {
                Some(set) if set.reach == reach && set.devices.len() < MAX_DEVICES_IN_SET => {
                    set.devices.push(device)
                }
                _ => sets.push(DeviceSet {
                    driver: driver.clone(),
                    reach,
                    devices: vec![device],
                }),
            }
        }
        sets.iter_mut().for_each(|set| set.devices.shrink_to_fit());
        Ok(Self {
            counters: amounts(&spec.shared_counters),
            pool: (driver.clone(), pool.clone()),
            generation: spec.pool.generation,
            sets,
        })
    }
}
