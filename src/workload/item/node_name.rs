//! A pod that names its node meets no scheduler, and the API server refuses a gate on it. Nothing could then hold its
//! replacements within a queue's limits, so the name becomes a required node affinity.

use serde_json::{Value, json};

use super::json_edit::map_at;

const REQUIRED: [&str; 4] = ["spec", "affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution"];

/// `pod` is a pod or a pod template. A field of the wrong type is left for the API server to refuse.
pub fn node_name_to_affinity(pod: &mut Value) -> Option<()> {
    let node = pod["spec"]["nodeName"].as_str().filter(|name| !name.is_empty())?;
    let on_node = json!({"key": "metadata.name", "operator": "In", "values": [node]});
    let terms = map_at(pod, &REQUIRED)?.entry("nodeSelectorTerms").or_insert(json!([{}]));
    // Terms are alternatives, so each must have it.
    for term in terms.as_array_mut()? {
        term.as_object_mut()?.entry("matchFields").or_insert(json!([])).as_array_mut()?.push(on_node.clone());
    }
    map_at(pod, &["spec"])?.remove("nodeName").map(drop)
}
