//! A wrapper's items: where their pods are, how many there are, when they end, and what object is created for them.
//!
//! `ValidatedItems::new` checks a spec's items once, and `Renderer` makes each item's object from the result. What
//! differs from one kind of object to another is in `kinds/`, which is also where a kind is added.

mod additions;
mod allowed;
mod capacity;
mod counts;
mod ends;
mod error;
mod groups;
mod inferred;
mod json_edit;
mod kind;
mod kinds;
mod limits;
mod naming;
mod node_affinity;
mod node_name;
mod owner;
mod path;
mod render;
mod rule;
mod suspension;
mod validated_item;
mod validated_items;

pub use additions::{AttemptAdditions, PodAdditions};
pub use allowed::{AllowedKinds, Resource};
pub use capacity::capacity;
pub use counts::ObjectCounts;
pub use error::ItemError;
pub use groups::{Group, resolve as resolve_groups};
pub use inferred::{InferredGroup, Source, pod_templates};
pub use json_edit::{add_to_list, add_to_map, map_at};
pub use kinds::{
    CLEANUP_TIME, JobProgress, default_end_rules, infer, is_cleanup_pod, job_progress, size_field,
};
pub use limits::{MAX_GROUPS, MAX_PODS, check_group_count, check_resource_names};
pub use node_affinity::{expressions_of_each_term, required_terms};
pub use node_name::{node_name_to_affinity, prefer_node};
pub use owner::Owner;
pub use path::Path;
pub use render::Renderer;
pub use validated_item::{Item, Target, ValidationContext};
pub use validated_items::ValidatedItems;

#[cfg(test)]
mod tests;
