//! One RBAC permission.

use std::fmt;

use serde::Serialize;

/// Serializes as the `resourceAttributes` of an access review. An empty namespace is the whole cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Right {
    pub namespace: String,
    pub group: String,
    resource: String,
    subresource: String,
    pub verb: String,
    name: String,
}

impl Right {
    pub fn new(verb: &str, group: &str, resource: &str, namespace: &str) -> Self {
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let [verb, group, resource, subresource, namespace] =
            [verb, group, resource, subresource, namespace].map(str::to_owned);
        Self {
            namespace,
            group,
            resource,
            subresource,
            verb,
            name: String::new(),
        }
    }

    /// Limits the right to the object of this name.
    pub fn named(self, name: &str) -> Self {
        Self {
            name: name.to_owned(),
            ..self
        }
    }

    pub fn definition(&self) -> String {
        format!("{}.{}", self.resource, self.group)
    }
}

impl fmt::Display for Right {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            (".", &self.group),
            ("/", &self.subresource),
            (" in ", &self.namespace),
        ];
        let parts = parts
            .iter()
            .filter(|(_, part)| !part.is_empty())
            .map(|(before, part)| format!("{before}{part}"));
        write!(
            out,
            "{} {}{}",
            self.verb,
            self.resource,
            String::from_iter(parts)
        )
    }
}
