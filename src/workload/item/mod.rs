//! What Muster knows of items: where their pods are, how many, when they end, and how they are created.

mod additions;
mod allowed;
mod capacity;
mod counts;
mod ends;
mod error;
mod groups;
mod inference;
mod naming;
mod node_name;
mod path;
mod ray;
mod render;
mod rule;
mod suspension;
mod validated_item;
mod validated_items;

pub use additions::{BackendAdditions, PodAdditions};
pub use allowed::{AllowedKinds, Resource, ValidationContext};
pub use capacity::{JobProgress, capacity, job_progress};
pub use counts::ObjectCounts;
pub use ends::default_end_rules;
pub use error::ItemError;
pub use groups::{Group, MAX_GROUPS, Source, check_group_count, check_resource_names, resolve as resolve_groups};
pub use inference::{InferredGroup, infer, pod_templates, size_field};
pub use node_name::node_name_to_affinity;
pub use path::Path;
pub use ray::{CLEANUP_TIME, is_cleanup_pod};
pub use render::{Renderer, add_to_list, add_to_map, map_at};
pub use validated_item::{Item, Owner, Target};
pub use validated_items::{MAX_PODS, ValidatedItems};

#[cfg(test)]
mod tests;
