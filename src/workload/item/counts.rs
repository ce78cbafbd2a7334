//! What an item's object, apart from its pods, counts for in a ResourceQuota.

use muster_api::{GroupKind, Quantity, Resources};
use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ObjectCounts {
    /// By quota key.
    pub amounts: Resources,
    /// For a PersistentVolumeClaim, which scoped quotas can match: its VolumeAttributesClass, perhaps empty.
    pub volume_class: Option<String>,
}

fn count(key: &str, count: usize) -> (String, Quantity) {
    (key.to_owned(), Quantity::ONE.times(count.try_into().unwrap_or(u32::MAX)))
}

fn service(spec: &Value) -> Vec<(String, Quantity)> {
    let balancer = spec["type"] == "LoadBalancer";
    let every_port = spec["type"] == "NodePort" || (balancer && spec["allocateLoadBalancerNodePorts"] != false);
    let ports = spec["ports"].as_array().into_iter().flatten();
    let node_ports = ports.filter(|port| every_port || (balancer && port["nodePort"].as_u64() > Some(0))).count();
    vec![
        count("services", 1),
        count("services.nodeports", node_ports),
        count("services.loadbalancers", balancer.into()),
    ]
}

fn claim(spec: &Value) -> Vec<(String, Quantity)> {
    let size = Quantity::deserialize(&spec["resources"]["requests"]["storage"]).unwrap_or_default();
    let class = spec["storageClassName"].as_str().map(|class| format!("{class}.storageclass.storage.k8s.io/"));
    let keys =
        |prefix: String| [count(&format!("{prefix}persistentvolumeclaims"), 1), (prefix + "requests.storage", size)];
    class.into_iter().chain([String::new()]).flat_map(keys).collect()
}

impl ObjectCounts {
    pub fn of(kind: &GroupKind, object: &Value) -> Self {
        let spec = &object["spec"];
        let amounts = match kind.names() {
            ("", "Service") => service(spec),
            ("", "PersistentVolumeClaim") => claim(spec),
            ("", "ConfigMap") => vec![count("configmaps", 1)],
            ("", "Secret") => vec![count("secrets", 1)],
            ("apps", "Deployment") => vec![count("count/replicasets.apps", 1)],
            ("jobset.x-k8s.io", "JobSet") => {
                let entries = spec["replicatedJobs"].as_array().into_iter().flatten();
                entries
                    .map(|entry| count("count/jobs.batch", entry["replicas"].as_u64().unwrap_or(1) as usize))
                    .collect()
            }
            _ => Vec::new(),
        };
        let is_claim = kind.names() == ("", "PersistentVolumeClaim");
        let volume_class = is_claim.then(|| spec["volumeAttributesClassName"].as_str().unwrap_or_default().to_owned());
        Self { amounts: amounts.into_iter().collect(), volume_class }
    }

    /// With `count/<plural>.<group>` for the object itself. A Pod is already counted by its task group.
    pub fn with_itself(&self, kind: &GroupKind, plural: &str) -> Self {
        let mut counts = self.clone();
        if *kind != GroupKind::POD {
            counts.amounts.set(format!("count/{plural}.{}", kind.group).trim_end_matches('.'), Quantity::ONE);
        }
        counts
    }
}
