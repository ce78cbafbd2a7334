//! Accounts, roles and bindings.

use muster_engine::settings::Scope;
use serde_json::{Value, json};

use super::metadata::{NAME, object};
use super::parts::Part;
use super::rights;

pub const RBAC: &str = "rbac.authorization.k8s.io/v1";
const GROUP: &str = "rbac.authorization.k8s.io";
const WORK: &str = "muster-work";
const LEASE: &str = "muster-lease";
const QUEUES: &str = "muster-queue-reader";
const USAGE: &str = "muster-usage-reader";
const DRIVER: &str = "muster-spark-driver";

/// The rights that an install gives to tenants.
pub struct TenantAccess<'a> {
    /// Whether Muster's kinds are added to Kubernetes' roles view, edit and admin.
    pub aggregate_roles: bool,
    pub public_queues: bool,
    pub spark_account: &'a str,
    pub spark_namespaces: &'a [String],
}

fn gathered(parts: &[Part], rules: impl Fn(&Part) -> &[Value]) -> Vec<Value> {
    parts.iter().flat_map(rules).cloned().collect()
}

fn cluster_role(name: &str, rules: Vec<Value>) -> Value {
    object(RBAC, "ClusterRole", None, name, json!({"rules": rules}))
}

/// A binding has the name of its role.
fn binding(namespace: Option<&str>, role_kind: &str, role: &str, subject: &Value) -> Value {
    let body = json!({"roleRef": {"apiGroup": GROUP, "kind": role_kind, "name": role}, "subjects": [subject]});
    object(
        RBAC,
        if namespace.is_some() {
            "RoleBinding"
        } else {
            "ClusterRoleBinding"
        },
        namespace,
        role,
        body,
    )
}

/// The account, and the subject that names it.
fn account(namespace: &str, name: &str) -> (Value, Value) {
    let subject = json!({"kind": "ServiceAccount", "name": name, "namespace": namespace});
    (
        object("v1", "ServiceAccount", Some(namespace), name, json!({})),
        subject,
    )
}

pub fn for_controller(namespace: &str, scope: &Scope, parts: &[Part]) -> Vec<Value> {
    let (account, subject) = account(namespace, NAME);
    let mut objects = vec![
        account,
        cluster_role(NAME, gathered(parts, |part| &part.cluster)),
        binding(None, "ClusterRole", NAME, &subject),
        object(
            RBAC,
            "Role",
            Some(namespace),
            LEASE,
            json!({"rules": rights::lease()}),
        ),
        binding(Some(namespace), "Role", LEASE, &subject),
        cluster_role(WORK, gathered(parts, |part| &part.work)),
    ];
    let places = match scope {
        Scope::Listed(namespaces) => namespaces.iter().map(|name| Some(name.as_str())).collect(),
        Scope::All | Scope::Selected(_) => vec![None],
    };
    objects.extend(
        places
            .into_iter()
            .map(|place| binding(place, "ClusterRole", WORK, &subject)),
    );
    objects
}

pub fn for_tenants(access: &TenantAccess, parts: &[Part]) -> Vec<Value> {
    let mut objects = Vec::new();
    if access.aggregate_roles {
        // Kubernetes gathers view into edit, and edit into admin.
        for (into, rules) in [
            ("view", gathered(parts, |part| &part.view)),
            ("edit", gathered(parts, |part| &part.edit)),
        ] {
            let mut role = cluster_role(&format!("{NAME}-{into}"), rules);
            role["metadata"]["labels"][format!("{GROUP}/aggregate-to-{into}")] = "true".into();
            objects.push(role);
        }
    }
    objects.push(cluster_role(QUEUES, rights::queue_reader()));
    if access.public_queues {
        let everyone = json!({"apiGroup": GROUP, "kind": "Group", "name": "system:authenticated"});
        objects.push(binding(None, "ClusterRole", QUEUES, &everyone));
    }
    objects.push(cluster_role(USAGE, rights::usage_reader()));
    objects.push(cluster_role(DRIVER, rights::spark_driver()));
    for namespace in access.spark_namespaces {
        let (account, subject) = account(namespace, access.spark_account);
        objects.extend([
            account,
            binding(Some(namespace), "ClusterRole", DRIVER, &subject),
        ]);
    }
    objects
}
