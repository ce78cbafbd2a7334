//! Node affinities that name one node.
//!
//! A template's `nodeName` becomes a required one. The API server refuses a scheduling gate on a pod with `nodeName`, and
//! without the gate Muster could not keep the pod's replacements within a queue's limits.

use serde_json::{Value, json};

use super::json_edit::map_at;
use super::node_affinity::REQUIRED;

/// `pod` is a pod or a pod template. A field of the wrong type is left for the API server to refuse.
pub fn node_name_to_affinity(pod: &mut Value) -> Option<()> {
    let node = pod["spec"]["nodeName"]
        .as_str()
        .filter(|name| !name.is_empty())?;
    let on_node = json!({"key": "metadata.name", "operator": "In", "values": [node]});
    let terms = map_at(pod, &REQUIRED)?
        .entry("nodeSelectorTerms")
        .or_insert(json!([{}]));
    // Terms are alternatives, so each must have it.
    for term in terms.as_array_mut()? {
        term.as_object_mut()?
            .entry("matchFields")
            .or_insert(json!([]))
            .as_array_mut()?
            .push(on_node.clone());
    }
    map_at(pod, &["spec"])?.remove("nodeName").map(drop)
}

/// Makes a node the only one that a pod, or a patch of one, prefers.
pub fn prefer_node(pod: &mut Value, node: &str) -> Option<()> {
    let term =
        json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
    map_at(pod, &["spec", "affinity", "nodeAffinity"])?.insert(
        "preferredDuringSchedulingIgnoredDuringExecution".into(),
        json!([{"weight": 100, "preference": term}]),
    );
    Some(())
}
