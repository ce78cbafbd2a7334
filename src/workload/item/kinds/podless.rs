//! The kinds that make no pods. They differ only in their names, and in what a ResourceQuota counts.

use muster_api::Quantity;
use serde::Deserialize;
use serde_json::Value;

use crate::item::ObjectCounts;
use crate::item::counts::count;
use crate::item::kind::ItemKind;
use crate::item::naming::{MAX_LABEL, NameRules, room_before};

pub struct Service;

impl ItemKind for Service {
    fn names(&self) -> (&'static str, &'static str) {
        ("", "Service")
    }

    fn name_rules(&self, _spec: &Value, _namespace: &str) -> NameRules {
        NameRules::service(MAX_LABEL)
    }

    fn quota_counts(&self, spec: &Value) -> ObjectCounts {
        let balancer = spec["type"] == "LoadBalancer";
        let every_port = spec["type"] == "NodePort"
            || (balancer && spec["allocateLoadBalancerNodePorts"] != false);
        let ports = spec["ports"].as_array().into_iter().flatten();
        let node_ports = ports
            .filter(|port| every_port || (balancer && port["nodePort"].as_u64() > Some(0)))
            .count();
        ObjectCounts::from_iter([
            count("services", 1),
            count("services.nodeports", node_ports),
            count("services.loadbalancers", balancer.into()),
        ])
    }
}

pub struct ConfigMap;

impl ItemKind for ConfigMap {
    fn names(&self) -> (&'static str, &'static str) {
        ("", "ConfigMap")
    }

    fn quota_counts(&self, _spec: &Value) -> ObjectCounts {
        ObjectCounts::of_one("configmaps")
    }
}

pub struct Secret;

impl ItemKind for Secret {
    fn names(&self) -> (&'static str, &'static str) {
        ("", "Secret")
    }

    fn quota_counts(&self, _spec: &Value) -> ObjectCounts {
        ObjectCounts::of_one("secrets")
    }
}

pub struct PersistentVolumeClaim;

impl ItemKind for PersistentVolumeClaim {
    fn names(&self) -> (&'static str, &'static str) {
        ("", "PersistentVolumeClaim")
    }

    fn quota_counts(&self, spec: &Value) -> ObjectCounts {
        let size =
            Quantity::deserialize(&spec["resources"]["requests"]["storage"]).unwrap_or_default();
        let class = spec["storageClassName"]
            .as_str()
            .map(|class| format!("{class}.storageclass.storage.k8s.io/"));
        let keys = |prefix: String| {
            [
                count(&format!("{prefix}persistentvolumeclaims"), 1),
                (prefix + "requests.storage", size),
            ]
        };
        let volume_class = Some(
            spec["volumeAttributesClassName"]
                .as_str()
                .unwrap_or_default()
                .to_owned(),
        );
        ObjectCounts {
            volume_class,
            ..class
                .into_iter()
                .chain([String::new()])
                .flat_map(keys)
                .collect()
        }
    }
}

pub struct Route;

impl ItemKind for Route {
    fn names(&self) -> (&'static str, &'static str) {
        ("route.openshift.io", "Route")
    }

    fn name_rules(&self, spec: &Value, namespace: &str) -> NameRules {
        // The host that OpenShift generates begins with `NAME-NAMESPACE`.
        let is_generated = spec["host"].is_null() && spec["subdomain"].is_null();
        NameRules {
            length: room_before(if is_generated { 1 + namespace.len() } else { 0 }),
            ..NameRules::USUAL
        }
    }
}

/// A group and a kind that need nothing special.
pub struct Plain(pub &'static str, pub &'static str);

impl ItemKind for Plain {
    fn names(&self) -> (&'static str, &'static str) {
        (self.0, self.1)
    }
}
