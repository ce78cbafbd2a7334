//! The names and labels of installed objects.

use serde_json::{Value, json};

/// The name of the Deployment, the Lease and the other single objects. A cluster has one Muster, so it is fixed.
pub const NAME: &str = "muster";
/// The label by which a later install finds what an earlier one made.
pub const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "muster-install");

pub fn object(
    api_version: &str,
    kind: &str,
    namespace: Option<&str>,
    name: &str,
    mut body: Value,
) -> Value {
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
