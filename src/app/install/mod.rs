//! The objects that put Muster into a cluster. `charts/muster` makes the same ones, and a test compares the two.

mod access;
pub mod chart;
mod parts;
mod rights;
#[cfg(test)]
mod tests;
mod workload;

use muster_engine::policy;
use muster_engine::settings::Settings;
use serde_json::{Value, json};

pub use self::parts::{CODEFLARE, CODEFLARE_VERSIONS, Definition, parts};
pub use self::rights::lease as lease_rules;
pub use self::workload::Workload;

/// Of every object that there is one of. A cluster has one Muster, so no name depends on a release.
pub const NAME: &str = "muster";
/// The label by which a later install finds what an earlier one made.
pub const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "muster-install");

/// What is installed, beyond what follows from the controller's settings.
pub struct Plan<'a> {
    pub settings: &'a Settings,
    /// None if the controller runs outside the cluster.
    pub workload: Option<Workload>,
    pub policy: bool,
    pub spark_right_suffices: bool,
    pub tenant_roles: bool,
    pub public_queues: bool,
    pub spark_account: &'a str,
    pub spark_namespaces: &'a [String],
}

fn object(api_version: &str, kind: &str, namespace: Option<&str>, name: &str, mut body: Value) -> Value {
    (body["apiVersion"], body["kind"]) = (api_version.into(), kind.into());
    body["metadata"]["name"] = name.into();
    body["metadata"]["labels"]["app.kubernetes.io/name"] = NAME.into();
    if let Some(namespace) = namespace {
        body["metadata"]["namespace"] = namespace.into();
    }
    body
}

pub fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

/// The kinds that `objects` may give, in the order of their removal: the policy goes after the rights that it guards.
pub const KINDS: [(&str, &str); 10] = [
    ("apps/v1", "Deployment"),
    ("policy/v1", "PodDisruptionBudget"),
    ("v1", "Service"),
    (access::RBAC, "ClusterRoleBinding"),
    (access::RBAC, "RoleBinding"),
    (access::RBAC, "ClusterRole"),
    (access::RBAC, "Role"),
    ("v1", "ServiceAccount"),
    ("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding"),
    ("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy"),
];

impl Plan<'_> {
    /// All but the CRDs and the namespace, which are never removed. The policy is first, so no right is ever unguarded.
    pub fn objects(&self) -> Vec<Value> {
        let parts = parts(self.settings);
        let mut objects =
            if self.policy { policy::objects(self.settings, self.spark_right_suffices) } else { Vec::new() };
        objects.extend(access::for_tenants(self, &parts));
        if let Some(workload) = &self.workload {
            objects.extend(access::for_controller(&workload.namespace, &self.settings.scope, &parts));
            objects.extend(workload.objects());
        }
        for object in &mut objects {
            object["metadata"]["labels"][MANAGED_BY.0] = MANAGED_BY.1.into();
        }
        objects
    }
}
