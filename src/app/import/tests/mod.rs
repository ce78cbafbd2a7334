mod bad_input;
mod flavors;
mod properties;
mod quotas;
mod settings;

use muster_api::testing::yaml;
use serde_json::Value;

use super::queues::Imported;
use super::{ImportError, KueueObjects, translate};
use crate::app::manifest;

fn try_import(text: &str) -> Result<Imported, ImportError> {
    let mut objects = KueueObjects::default();
    for tree in manifest::parse("in.yaml", text)? {
        for object in manifest::objects(&manifest::Cursor::root("in.yaml", &tree))? {
            objects.add(&object, "context")?;
        }
    }
    translate(&objects)
}

/// A document. `name` may have a namespace before a slash.
fn object(kind: &str, name: &str, spec: &str) -> String {
    let (namespace, name) = name.split_once('/').unwrap_or(("", name));
    format!(
        "---\n{{apiVersion: kueue.x-k8s.io/v1beta2, kind: {kind}, metadata: {{name: '{name}', namespace: '{namespace}'}}, spec: {{{spec}}}}}\n"
    )
}

/// The field `resourceGroups`, with one flavor of one resource.
fn group(resource: &str, flavor: &str, quota: &str) -> String {
    format!(
        "resourceGroups: [{{coveredResources: [{resource}], flavors: [{{name: {flavor}, resources: [{{name: {resource}, {quota}}}]}}]}}]"
    )
}

/// A ClusterQueue for all namespaces with a LocalQueue, whose CPUs are of the flavor `plain`.
fn queue(name: &str, quota: &str, more: &str) -> String {
    let spec = format!(
        "namespaceSelector: {{}}, {}, {more}",
        group("cpu", "plain", quota)
    );
    object("ClusterQueue", name, &spec)
        + &object(
            "LocalQueue",
            &format!("team/{name}"),
            &format!("clusterQueue: {name}"),
        )
}

/// Imports the documents and the flavor `plain`.
#[track_caller]
fn import(documents: &[String]) -> Imported {
    try_import(&(object("ResourceFlavor", "plain", "") + &documents.concat())).unwrap()
}

impl Imported {
    fn names(&self) -> Vec<&str> {
        let names = self.queues.iter().map(|queue| &queue["metadata"]["name"]);
        names.filter_map(Value::as_str).collect()
    }

    #[track_caller]
    fn spec(&self, name: &str) -> &Value {
        let mut queues = self.queues.iter();
        &queues
            .find(|queue| queue["metadata"]["name"] == name)
            .unwrap()["spec"]
    }

    /// Asserts the given fields of a Queue's spec. Null stands for an absent field.
    #[track_caller]
    fn has(&self, name: &str, fields: &str) {
        for (field, value) in yaml::<serde_json::Map<String, Value>>(fields) {
            assert_eq!(self.spec(name)[&field], value, "{field} of {name}");
        }
    }

    /// The object and field of each note, without the note that every import has.
    fn noted(&self) -> Vec<String> {
        let own = self
            .notes
            .iter()
            .filter(|note| note.object != "every ClusterQueue");
        own.map(|note| format!("{} {}", note.object, note.field).trim().into())
            .collect()
    }
}
