//! The nodes, volumes, devices and queue settings of such a cluster, and what its work needs.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use super::autoscaler::pool;
use super::flavors::{LABEL, SPOT, steering, taints};
use super::needs::{Closeness, HOST, LEVELS, Needs, RACK, ZONE, ZONES};
use crate::faults::manifests::{Form, Work};
use crate::faults::object::{CLAIM_TEMPLATES, DEVICE_CLASSES, SLICES, VOLUME_CLAIMS, VOLUMES};
use crate::faults::plain::Plain;
use crate::faults::size::{DEVICES, FLAVORS, GPU};
use crate::faults::world::World;

pub const DRIVER: &str = "accelerator.example.com";
const CLASS: &str = "accelerator";
const CLAIMS: [(u32, &str); 3] = [(1, "any"), (2, "any"), (1, "large")];

/// A seed has only some of the parts, so that most of its work can run.
#[derive(Clone, Debug, Default)]
pub struct Hardware {
    /// The resource that flavors limit, if queues have flavors.
    pub flavored: Option<&'static str>,
    pub has_lending_limits: bool,
    pub has_volumes: bool,
    pub has_pod_rules: bool,
    pub has_devices: bool,
    pub has_topology: bool,
    pub has_pool: bool,
    /// The flavors that each queue lists. The administrator changes only their limits.
    pub listed: BTreeMap<String, Vec<&'static str>>,
}

impl Hardware {
    pub fn new(rng: &mut Rng) -> Self {
        let flavored = *rng
            .choice(&[Some("cpu"), Some("cpu"), Some(GPU), None, None])
            .unwrap();
        let mut has = || rng.u32(..5) < 2;
        Self {
            flavored,
            has_lending_limits: has(),
            has_volumes: has(),
            has_pod_rules: has(),
            has_devices: has(),
            has_topology: has(),
            has_pool: has(),
            listed: BTreeMap::new(),
        }
    }
}

impl World {
    fn some_flavors(&mut self, least: usize) -> Vec<&'static str> {
        let mut names = FLAVORS.to_vec();
        self.rng.shuffle(&mut names);
        names.truncate(self.rng.usize(least..=FLAVORS.len()));
        names
    }

    pub fn equip_node(&mut self, name: &str, node: &mut Value) {
        let Some(hardware) = self.hardware.clone() else {
            return;
        };
        let (flavor, labels) = (
            self.rng.choice(FLAVORS).unwrap(),
            &mut node["metadata"]["labels"],
        );
        (labels[LABEL], labels[HOST]) = (flavor.into(), name.into());
        labels[ZONE] = self.rng.choice(ZONES).into();
        labels[RACK] = self.rng.choice(["r0", "r1"]).into();
        if hardware.flavored.is_some() && flavor == SPOT {
            node["spec"]["taints"] = taints();
        }
        if hardware.has_devices && !self.one_in(3) {
            let (count, kind) = (self.rng.u32(1..=4), self.rng.choice(["small", "large"]));
            let device = |index| json!({"name": format!("d{index}"), "attributes": {"kind": {"string": kind}}});
            let pool = json!({"name": name, "generation": 1, "resourceSliceCount": 1});
            let devices = Vec::from_iter((0..count).map(device));
            self.note(|| format!("node {name} has {count} devices, {}", kind.unwrap()));
            self.add(SLICES, name, json!({"spec": {"driver": DRIVER, "nodeName": name, "pool": pool, "devices": devices}}));
        }
    }

    /// The volumes and claim templates of a namespace.
    pub fn equip_namespace(&mut self, namespace: &str) {
        let Some(hardware) = self.hardware.clone() else {
            return;
        };
        let (metadata, bound) = (json!({"namespace": namespace}), json!({"phase": "Bound"}));
        for zone in ZONES.into_iter().filter(|_| hardware.has_volumes) {
            let (name, modes) = (format!("{namespace}-{zone}"), ["ReadWriteMany"]);
            let terms =
                json!([{"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}]);
            let spec = json!({
                "accessModes": modes,
                "claimRef": {"namespace": namespace, "name": zone},
                "nodeAffinity": {"required": {"nodeSelectorTerms": terms}},
            });
            self.add(VOLUMES, &name, json!({"spec": spec, "status": bound}));
            let metadata = json!({"namespace": namespace, "annotations": {"pv.kubernetes.io/bind-completed": "yes"}});
            let spec = json!({"accessModes": modes, "volumeName": name});
            self.add(
                VOLUME_CLAIMS,
                zone,
                json!({"metadata": metadata, "spec": spec, "status": bound}),
            );
        }
        for (count, kind) in CLAIMS.into_iter().filter(|_| hardware.has_devices) {
            let mut exactly =
                json!({"deviceClassName": CLASS, "allocationMode": "ExactCount", "count": count});
            if kind != "any" {
                let expression = format!("device.attributes['{DRIVER}'].kind == '{kind}'");
                exactly["selectors"] = json!([{"cel": {"expression": expression}}]);
            }
            let spec =
                json!({"spec": {"devices": {"requests": [{"name": "main", "exactly": exactly}]}}});
            self.add(
                CLAIM_TEMPLATES,
                &format!("{count}-{kind}"),
                json!({"metadata": metadata, "spec": spec}),
            );
        }
    }

    pub fn add_device_class(&mut self) {
        if self.hardware.as_ref().is_some_and(|it| it.has_devices) {
            let selectors =
                json!([{"cel": {"expression": format!("device.driver == '{DRIVER}'")}}]);
            self.add(
                DEVICE_CLASSES,
                CLASS,
                json!({"spec": {"selectors": selectors}}),
            );
        }
    }

    /// `is_top` says that the queue is directly below `root`, and `is_leaf` that it takes work.
    pub fn equip_queue(&mut self, name: &str, (is_top, is_leaf): (bool, bool), spec: &mut Value) {
        let Some(hardware) = self.hardware.clone() else {
            return;
        };
        if hardware.has_devices && self.one_in(2) {
            spec["max"][DEVICES] = self.rng.u32(2..=6).into();
        }
        if is_top {
            spec["topologyLevels"] = json!(LEVELS);
        }
        if !is_leaf && hardware.has_pool {
            spec["elasticPools"] = json!([pool(&hardware)]);
            spec["timeouts"] = json!({"provisioning": "5m"});
        }
        let lends_little =
            |world: &mut Self| hardware.has_lending_limits && is_leaf && world.one_in(2);
        if lends_little(self) {
            spec["lendingLimit"] = json!({"cpu": self.rng.u32(0..=2)});
        }
        let Some(resource) = hardware.flavored else {
            return;
        };
        let listed =
            hardware
                .listed
                .get(name)
                .cloned()
                .unwrap_or_else(|| match (is_top, is_leaf) {
                    (_, false) => self.some_flavors(FLAVORS.len()),
                    (false, _) if self.one_in(3) => Vec::new(),
                    _ => self.some_flavors(2),
                });
        let most = if resource == GPU { 3 } else { 6 };
        let flavor = |name: &&str| {
            let mut flavor = if is_top { steering(name) } else { json!({}) };
            flavor["name"] = (*name).into();
            // A flavor steers only the pods that ask for a resource which some flavor limits.
            let max = if self.one_in(3) {
                99
            } else {
                self.rng.u32(1..=most)
            };
            flavor["max"] = json!({resource: max});
            if is_leaf && self.one_in(2) {
                flavor["guaranteed"] = json!({resource: self.rng.u32(0..=most / 2)});
                if lends_little(self) {
                    flavor["lendingLimit"] = json!({resource: self.rng.u32(0..=1)});
                }
            }
            flavor
        };
        spec["flavors"] = listed.iter().map(flavor).collect();
        self.hardware
            .as_mut()
            .unwrap()
            .listed
            .insert(name.into(), listed);
        if !is_leaf {
            spec.as_object_mut().unwrap().remove("guaranteed");
        }
    }

    fn invent_closeness(&mut self, work: &mut Work) -> Closeness {
        let has_indexes =
            matches!(work.form, Some(Form::Job | Form::Endless) | None) && !work.is_bare_pods();
        let slice = (has_indexes && self.one_in(2)).then_some(2);
        if let Some(size) = slice {
            work.pods = size * self.rng.u32(1..=2);
        }
        Closeness {
            level: if slice.is_some() || self.one_in(2) {
                ZONE
            } else {
                RACK
            },
            is_required: !self.one_in(5),
            slice,
        }
    }

    pub fn equip_work(&mut self, work: &mut Work) {
        let Some(hardware) = self.hardware.clone() else {
            return;
        };
        let mut needs = Needs::default();
        if hardware.flavored.is_some() && self.one_in(3) {
            needs.flavors = self.some_flavors(1);
            needs.flavors.truncate(2);
        }
        if !work.is_spark() && !work.is_room() {
            if !work.is_plain(Plain::LonePod) {
                work.pods += self.rng.u32(0..=1);
            }
            needs.volume = self
                .rng
                .choice(ZONES)
                .filter(|_| hardware.has_volumes && self.one_in(2));
            needs.claim = self
                .rng
                .choice(CLAIMS)
                .filter(|_| hardware.has_devices && self.one_in(2));
            let (own, key) = (
                Some(work.id.name.to_string()),
                self.rng.choice([HOST, HOST, ZONE]),
            );
            match self.rng.u32(..6) {
                _ if !hardware.has_pod_rules => {}
                0 => (needs.flock, needs.apart) = (own, key),
                1 => (needs.flock, needs.apart) = (Some("shared".into()), Some(HOST)),
                2 => needs.flock = Some("shared".into()),
                3 | 4 => (needs.flock, needs.spread) = (own, self.rng.choice([ZONE, ZONE, HOST])),
                _ => {}
            }
            if hardware.has_topology && !self.one_in(3) {
                needs.closeness = Some(self.invent_closeness(work));
            }
            // A slice's node selector would change which nodes a spread rule counts, and Muster does not rely on that.
            if needs.closeness.is_some_and(|it| it.slice.is_some()) {
                needs.spread = None;
            }
        }
        work.traits.needs = needs;
    }
}
