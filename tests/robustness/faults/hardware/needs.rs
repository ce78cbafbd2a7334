//! What work asks of its nodes beyond CPUs and GPUs, and how its manifest says so.

use muster_api::labels;
use serde_json::{Value, json};

use crate::faults::object::Object;

pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const RACK: &str = "example.com/rack";
pub const HOST: &str = "kubernetes.io/hostname";
pub const LEVELS: [&str; 3] = [ZONE, RACK, HOST];
pub const ZONES: [&str; 2] = ["a", "b"];

/// A node's labels from the widest level down to this one, since racks of different zones have the same names.
pub fn domain<'a>(node: &'a Object, level: &str) -> Option<Vec<&'a str>> {
    let wider = LEVELS.iter().position(|own| *own == level).unwrap();
    let values = LEVELS[..=wider].iter().map(|key| node.label(key));
    values
        .map(|value| Some(value).filter(|it| !it.is_empty()))
        .collect()
}

#[derive(Clone, Copy, Debug)]
pub struct Closeness {
    pub level: &'static str,
    pub is_required: bool,
    /// So many pods in a row stay in one rack.
    pub slice: Option<u32>,
}

impl Closeness {
    fn mode(self) -> &'static str {
        if self.is_required {
            "Required"
        } else {
            "Preferred"
        }
    }

    pub fn topology(self) -> Value {
        let mut topology = json!({"key": self.level, "mode": self.mode()});
        if let Some(size) = self.slice {
            topology["slice"] = json!({"size": size, "key": RACK});
        }
        topology
    }
}

#[derive(Clone, Debug, Default)]
pub struct Needs {
    /// Those that it accepts. If there are none, it accepts all.
    pub flavors: Vec<&'static str>,
    /// The zone of the volume that its pods mount.
    pub volume: Option<&'static str>,
    /// Its pods have the label `flock`. Several works can have the same value.
    pub flock: Option<String>,
    /// No pod of the flock may share this label's value with one of its pods.
    pub apart: Option<&'static str>,
    /// Its flock is spread evenly over this label's values.
    pub spread: Option<&'static str>,
    /// How many devices each pod claims, and of which kind.
    pub claim: Option<(u32, &'static str)>,
    pub closeness: Option<Closeness>,
}

impl Needs {
    pub fn depends_on_other_pods(&self) -> bool {
        self.apart.or(self.spread).is_some() || self.closeness.is_some()
    }

    /// A merge patch for its pod template.
    pub fn of_pod(&self) -> Value {
        let mut template = json!({"spec": {}});
        let selector = json!({"matchLabels": {"flock": self.flock}});
        if self.flock.is_some() {
            template["metadata"]["labels"] = selector["matchLabels"].clone();
        }
        let spec = &mut template["spec"];
        if let Some(zone) = self.volume {
            spec["volumes"] =
                json!([{"name": "data", "persistentVolumeClaim": {"claimName": zone}}]);
        }
        if let Some(key) = self.apart {
            spec["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
                json!([{"topologyKey": key, "labelSelector": selector}]);
        }
        if let Some(key) = self.spread {
            spec["topologySpreadConstraints"] = json!([{"topologyKey": key, "labelSelector": selector, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]);
        }
        if let Some((count, kind)) = self.claim {
            spec["resourceClaims"] = json!([{"name": "devices", "resourceClaimTemplateName": format!("{count}-{kind}")}]);
        }
        template
    }

    /// A merge patch for an object that is not a Wrapper.
    pub fn of_object(&self) -> Value {
        let (closeness, slice) = (self.closeness, self.closeness.and_then(|it| it.slice));
        let annotations = [
            (
                labels::FLAVORS,
                (!self.flavors.is_empty()).then(|| self.flavors.join(",")),
            ),
            (labels::TOPOLOGY_KEY, closeness.map(|it| it.level.into())),
            (labels::TOPOLOGY_MODE, closeness.map(|it| it.mode().into())),
            (labels::SLICE_SIZE, slice.map(|size| size.to_string())),
            (labels::SLICE_KEY, slice.map(|_| RACK.into())),
        ];
        let mut patch = json!({});
        for (key, value) in annotations.into_iter().filter(|(_, value)| value.is_some()) {
            patch["metadata"]["annotations"][key] = value.into();
        }
        patch
    }
}
