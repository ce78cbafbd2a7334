//! Edits the required node affinity of a pod or a pod template. A field of the wrong type is left for the API server
//! to refuse.

use serde_json::{Value, json};

use super::json_edit::map_at;

pub(super) const REQUIRED: [&str; 4] = [
    "spec",
    "affinity",
    "nodeAffinity",
    "requiredDuringSchedulingIgnoredDuringExecution",
];

/// The pod's `nodeSelectorTerms`, which are added if it has none.
pub fn required_terms(pod: &mut Value) -> Option<&mut Vec<Value>> {
    map_at(pod, &REQUIRED)?
        .entry("nodeSelectorTerms")
        .or_insert(json!([]))
        .as_array_mut()
}

/// The `matchExpressions` of every term, and of a new term if there is none. Terms are alternatives, so a node is ruled
/// out only by an expression that each of them has.
pub fn expressions_of_each_term(terms: &mut Vec<Value>) -> impl Iterator<Item = &mut Vec<Value>> {
    terms.resize(terms.len().max(1), json!({}));
    terms.iter_mut().filter_map(|term| {
        term.as_object_mut()?
            .entry("matchExpressions")
            .or_insert(json!([]))
            .as_array_mut()
    })
}
