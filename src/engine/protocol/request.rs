//! HTTP requests to the API server, and the paths that they go to.

use http::Method;
use muster_api::crd::Names;
use muster_workload::view::Meta;
use serde_json::{Value, json};

/// The objects that a watch or a list covers.
#[derive(Clone, Debug, Default)]
pub struct Collection {
    pub api_version: String,
    pub plural: String,
    /// Only objects that have this label.
    pub label: Option<&'static str>,
    /// Only the object of this name.
    pub name: Option<String>,
}

impl Collection {
    pub fn all(api_version: &str, plural: &str) -> Self {
        Self {
            api_version: api_version.to_owned(),
            plural: plural.to_owned(),
            ..Self::default()
        }
    }

    pub fn of(names: &Names) -> Self {
        Self::all(&names.api_version(), names.plural)
    }

    /// The path of the objects in a namespace, or in the whole cluster if `namespace` is empty.
    pub fn path(&self, namespace: &str) -> String {
        let root = if self.api_version.contains('/') {
            "apis"
        } else {
            "api"
        };
        let scope = if namespace.is_empty() {
            String::new()
        } else {
            format!("/namespaces/{namespace}")
        };
        format!("/{root}/{}{scope}/{}", self.api_version, self.plural)
    }

    pub fn object_path(&self, namespace: &str, name: &str) -> String {
        format!("{}/{name}", self.path(namespace))
    }
}

#[derive(Debug)]
pub struct Request {
    pub method: Method,
    pub path: String,
    pub content_type: &'static str,
    pub body: String,
    /// No gang waits for this request, so it must not hold up others.
    pub is_background: bool,
}

const JSON: &str = "application/json";
const MANAGER: &str = "fieldManager=muster";

impl Request {
    fn new(method: Method, path: String, content_type: &'static str, body: &Value) -> Self {
        Self {
            method,
            path,
            content_type,
            body: body.to_string(),
            is_background: false,
        }
    }

    pub fn get(path: String) -> Self {
        Self {
            method: Method::GET,
            path,
            content_type: JSON,
            body: String::new(),
            is_background: false,
        }
    }

    /// `query` has such pairs as `labelSelector`.
    pub fn list(path: &str, query: &[(&str, &str)]) -> Self {
        Self::get(format!(
            "{path}?{}",
            form_urlencoded::Serializer::new(String::new())
                .extend_pairs(query)
                .finish()
        ))
    }

    /// Unknown fields are warned of and not refused, since the operators that Muster replaces took them.
    pub fn create(path: &str, object: &Value, dry_run: bool) -> Self {
        let dry_run = if dry_run { "&dryRun=All" } else { "" };
        Self::new(
            Method::POST,
            format!("{path}?{MANAGER}&fieldValidation=Warn{dry_run}"),
            JSON,
            object,
        )
    }

    /// Replaces the status of exactly this version of an object.
    pub fn status(names: &Names, meta: &Meta, status: Value) -> Self {
        let path = Collection::of(names).object_path(&meta.namespace, &meta.name);
        let metadata =
            json!({"name": meta.name, "uid": meta.uid, "resourceVersion": meta.resource_version});
        let mut object =
            json!({"apiVersion": names.api_version(), "kind": names.kind, "metadata": metadata});
        object["status"] = status;
        Self::new(
            Method::PUT,
            format!("{path}/status?{MANAGER}&fieldValidation=Ignore"),
            JSON,
            &object,
        )
    }

    /// A strategic merge patch of exactly the object with this UID.
    pub fn patch(path: &str, uid: &str, mut patch: Value) -> Self {
        patch["metadata"]["uid"] = uid.into();
        Self::new(
            Method::PATCH,
            format!("{path}?{MANAGER}"),
            "application/strategic-merge-patch+json",
            &patch,
        )
    }

    pub fn merge_patch(path: &str, patch: &Value) -> Self {
        Self::new(
            Method::PATCH,
            format!("{path}?{MANAGER}"),
            "application/merge-patch+json",
            patch,
        )
    }

    /// A server-side apply, which creates the object if it is missing.
    pub fn apply(path: &str, object: &Value) -> Self {
        Self::new(
            Method::PATCH,
            format!("{path}?{MANAGER}&force=true"),
            "application/apply-patch+yaml",
            object,
        )
    }

    /// Removes a finalizer by its position. The patch fails if the object was replaced or the list has changed.
    pub fn remove_finalizer(path: &str, uid: &str, position: usize, finalizer: &str) -> Self {
        let at = format!("/metadata/finalizers/{position}");
        let operations = json!([
            {"op": "test", "path": "/metadata/uid", "value": uid},
            {"op": "test", "path": at, "value": finalizer},
            {"op": "remove", "path": at},
        ]);
        Self::json_patch(path, &operations)
    }

    pub fn json_patch(path: &str, operations: &Value) -> Self {
        Self::new(
            Method::PATCH,
            format!("{path}?{MANAGER}"),
            "application/json-patch+json",
            operations,
        )
    }

    pub fn delete(path: String, uid: &str, grace_seconds: Option<u32>) -> Self {
        Self::delete_if(path, json!({"uid": uid}), grace_seconds)
    }

    pub fn delete_by_name(path: String) -> Self {
        Self::delete_if(path, json!({}), None)
    }

    /// Deletes exactly this version of an object that has ended. A later edit may have made it run again.
    pub fn delete_unchanged(path: String, meta: &Meta) -> Self {
        Self::delete_if(
            path,
            json!({"uid": meta.uid, "resourceVersion": meta.resource_version}),
            None,
        )
    }

    /// Without Background, a Job's pods would be orphaned.
    fn delete_if(path: String, preconditions: Value, grace_seconds: Option<u32>) -> Self {
        let options = json!({
            "apiVersion": "v1",
            "kind": "DeleteOptions",
            "preconditions": preconditions,
            "propagationPolicy": "Background",
            "gracePeriodSeconds": grace_seconds,
        });
        Self::new(Method::DELETE, path, JSON, &options)
    }
}
