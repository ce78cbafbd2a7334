//! Work that is not in a cluster yet: made from manifests or from flags, validated, and converted.

mod convert;
mod error;
mod generate;
pub mod image;
mod plain;
mod queueing;
pub mod spark;
mod validate;
mod wrap;

use std::fmt;

pub use convert::convert;
pub use error::DraftError;
use muster_api::GroupKind;
pub use queueing::QueueingFlags;
use serde_json::{Value, json};
pub use validate::{PlannedObject, Validated, Validator};
pub use wrap::wrap;

use crate::app::manifest::{Cursor, ManifestError, Object};

/// What the API server sets, and an object that was saved from a cluster still has.
const SERVER_FIELDS: [&str; 6] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "managedFields",
    "selfLink",
];

/// An error with its `file:line`. A draft that was made from flags has none, so its error names the flags.
#[derive(Debug, thiserror::Error)]
pub struct Located<E> {
    line: Option<String>,
    error: E,
}

impl<E: fmt::Display> fmt::Display for Located<E> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.line {
            Some(line) => write!(out, "{line}: {}", self.error),
            None => out.write_str(&spark::in_terms_of_flags(&self.error.to_string())),
        }
    }
}

/// An object to be created.
#[derive(Clone)]
pub struct Draft<'a> {
    pub object: Value,
    /// The object's place in a file, unless Muster generated it.
    pub origin: Option<Cursor<'a>>,
    /// For a wrapper that was made of plain objects: where each item is written, by its name.
    pub item_origins: Vec<(String, Cursor<'a>)>,
}

impl<'a> Draft<'a> {
    pub fn new(object: Value) -> Self {
        Self {
            object,
            origin: None,
            item_origins: Vec::new(),
        }
    }

    pub fn of(written: &Object<'a>) -> Result<Self, ManifestError> {
        let mut object = written.value();
        written
            .cursor
            .get("metadata")
            .map(|metadata| metadata.read_known::<muster_workload::view::Meta>())
            .transpose()?;
        object
            .as_object_mut()
            .and_then(|fields| fields.remove("status"));
        if let Some(metadata) = object["metadata"].as_object_mut() {
            metadata.retain(|key, _| !SERVER_FIELDS.contains(&key.as_str()));
            let annotations = metadata
                .get_mut("annotations")
                .and_then(Value::as_object_mut);
            annotations
                .and_then(|all| all.remove("kubectl.kubernetes.io/last-applied-configuration"));
        } else {
            object["metadata"] = json!({});
        }
        Ok(Self {
            origin: Some(written.cursor.clone()),
            ..Self::new(object)
        })
    }

    /// A field of the object's metadata, or an empty string.
    pub fn meta(&self, field: &str) -> &str {
        self.object["metadata"][field].as_str().unwrap_or_default()
    }

    pub fn api_version(&self) -> &str {
        self.object["apiVersion"].as_str().unwrap_or_default()
    }

    pub fn kind(&self) -> GroupKind {
        kind_of(&self.object)
    }

    /// Whether work needs the object to exist already, so that it is created beside the wrapper and not as an item.
    fn is_prerequisite(&self) -> bool {
        matches!(
            self.kind().names(),
            (
                "",
                "ServiceAccount"
                    | "Namespace"
                    | "ResourceQuota"
                    | "LimitRange"
                    | "PersistentVolume"
            ) | (
                "rbac.authorization.k8s.io"
                    | "scheduling.k8s.io"
                    | "storage.k8s.io"
                    | muster_api::GROUP,
                _
            ) | (_, "QuotaSubtree")
        )
    }

    /// Its name, or one as long as the API server would make of its `generateName`.
    pub fn name(&self) -> String {
        match (self.meta("name"), self.meta("generateName")) {
            ("", prefix) if !prefix.is_empty() => format!("{prefix:.58}xxxxx"),
            (name, _) => name.into(),
        }
    }

    /// As `kubectl get -o name` writes it.
    pub fn reference(&self) -> String {
        format!("{}/{}", self.kind().to_string().to_lowercase(), self.name())
    }

    /// A message with the file and line that `locate` finds for it.
    pub fn says(&self, message: impl fmt::Display) -> String {
        self.locate(message).to_string()
    }

    /// Finds the file and line of the field or item that the error's message starts with.
    pub fn locate<E: fmt::Display>(&self, error: E) -> Located<E> {
        let message = &error.to_string();
        let item = message
            .strip_prefix("item \"")
            .and_then(|rest| rest.split_once("\": "));
        let in_item = item.and_then(|(name, rest)| {
            if let Some((_, template)) = self.item_origins.iter().find(|(own, _)| own == name) {
                return Some(template.towards(rest.strip_prefix("template").unwrap_or(rest)));
            }
            let items = self
                .origin
                .as_ref()?
                .get("spec")?
                .get("items")?
                .elements()
                .ok()?;
            let item = items.into_iter().find(|item| item.text("name") == name)?;
            Some(if rest.starts_with("spec") {
                item.at("template").towards(rest)
            } else {
                item.towards(rest)
            })
        });
        let own = || self.origin.as_ref().map(|origin| origin.towards(message));
        let cursor = in_item
            .or_else(own)
            .or_else(|| self.item_origins.first().map(|(_, cursor)| cursor.clone()));
        Located {
            line: cursor.map(|cursor| cursor.line()),
            error,
        }
    }
}

fn kind_of(object: &Value) -> GroupKind {
    let [api_version, kind] =
        ["apiVersion", "kind"].map(|field| object[field].as_str().unwrap_or_default());
    GroupKind::of(api_version, kind)
}

#[cfg(test)]
mod tests;
