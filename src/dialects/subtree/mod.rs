//! MCAD's QuotaSubtree. The objects are merged into trees, and each node of a tree becomes a queue, so the dispatcher
//! knows nothing of them.
//!
//! The names of those queues have a colon, which a Queue's cannot. A tree depends only on the objects that have its
//! label, and not on the order in which they were seen.

mod forest;
mod quota;
mod status;
mod tree;
mod wire;

use muster_api::crd::{Column, Names};
use serde_json::{Value, json};

pub use self::forest::{Forest, Subtree};
pub use self::tree::{Trees, is_of_tree};
pub use self::wire::Status;

const fn names(group: &'static str, version: &'static str) -> Names {
    Names {
        group,
        version,
        kind: "QuotaSubtree",
        plural: "quotasubtrees",
        namespaced: true,
    }
}

/// MCAD moved the kind from the first group to the second. Objects of both make up the same trees.
pub static NAMES: [Names; 2] = [
    names("ibm.com", "v1"),
    names("quota.codeflare.dev", "v1alpha1"),
];

/// The part of the schema that the originals lack.
pub const OWN_FIELD: &str = "/properties/status/properties/warnings";

pub fn definition(names: &Names) -> Value {
    let mut definition = names.definition::<wire::QuotaSubtree>(&[
        Column::new("Tree", "string", ".metadata.labels.tree"),
        Column::new("Parent", "string", ".spec.parent"),
        Column::new(
            "Accepted",
            "string",
            r#".status.conditions[?(@.type=="Accepted")].status"#,
        ),
        Column::AGE,
        Column::new(
            "Message",
            "string",
            r#".status.conditions[?(@.type=="Accepted")].message"#,
        )
        .wide(),
    ]);
    definition["spec"]["names"]["shortNames"] = json!(["qst"]);
    definition
}

#[cfg(test)]
mod properties;
#[cfg(test)]
mod tests;
