//! The objects that put Muster into a cluster. `charts/muster` makes the same ones, and a test compares the two.

mod access;
pub mod chart;
mod metadata;
mod parts;
mod rights;
#[cfg(test)]
mod tests;
mod workload;

use muster_engine::admission_policy;
use muster_engine::settings::Settings;
use serde_json::Value;

pub use self::access::TenantAccess;
pub use self::metadata::{MANAGED_BY, NAME, namespace};
pub use self::parts::{CODEFLARE, CODEFLARE_VERSIONS, Definition, parts};
pub use self::rights::lease as lease_rules;
pub use self::workload::Workload;

/// What is installed, beyond what follows from the controller's settings.
pub struct Plan<'a> {
    pub settings: &'a Settings,
    /// None if the controller runs outside the cluster.
    pub workload: Option<Workload>,
    pub policy: bool,
    /// The version in which the cluster serves mutating admission policies.
    pub mutating_version: Option<&'a str>,
    pub spark_right_suffices: bool,
    pub tenants: TenantAccess<'a>,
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
    (
        "admissionregistration.k8s.io/v1",
        "ValidatingAdmissionPolicyBinding",
    ),
    (
        "admissionregistration.k8s.io/v1",
        "ValidatingAdmissionPolicy",
    ),
];

/// The kinds that `objects` may also give, in the version that the cluster serves. They are removed last.
pub const MUTATING_KINDS: [&str; 2] = ["MutatingAdmissionPolicyBinding", "MutatingAdmissionPolicy"];

impl Plan<'_> {
    /// All objects but the CRDs and the namespace, which are never removed. The admission policy comes first, so that
    /// tenants can never use the controller's rights unchecked.
    pub fn objects(&self) -> Vec<Value> {
        let parts = parts(self.settings);
        let mut objects = if self.policy {
            [
                admission_policy::objects(self.settings, self.spark_right_suffices),
                admission_policy::mutating_objects(self.settings, self.mutating_version),
                admission_policy::plain::objects(self.settings, self.mutating_version),
            ]
            .concat()
        } else {
            Vec::new()
        };
        objects.extend(access::for_tenants(&self.tenants, &parts));
        if let Some(workload) = &self.workload {
            objects.extend(access::for_controller(
                &workload.namespace,
                &self.settings.scope,
                &parts,
            ));
            objects.extend(workload.objects());
        }
        for object in &mut objects {
            object["metadata"]["labels"][MANAGED_BY.0] = MANAGED_BY.1.into();
        }
        objects
    }
}
