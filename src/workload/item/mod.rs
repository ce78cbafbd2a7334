//! What Muster knows of items: where their pods are, how many, when they end, and how they are created.

mod additions;
mod allowed;
mod blueprint;
mod capacity;
mod counts;
mod ends;
mod groups;
mod inference;
mod naming;
mod node_name;
mod path;
mod ray;
mod render;
mod rule;
mod suspension;
mod validated;

pub use additions::{Additions, Marking};
pub use allowed::{AllowedKinds, Catalogue, Resource};
pub use blueprint::{Blueprint, MAX_PODS};
pub use capacity::{Progress, capacity, job_progress};
pub use counts::ObjectCounts;
pub use ends::known_ends;
pub use groups::{Group, MAX_GROUPS, Source, check_group_count, check_resource_names, resolve as resolve_groups};
pub use inference::{Inferred, infer, pod_templates, size_field};
pub use node_name::node_name_to_affinity;
pub use path::Path;
pub use ray::{CLEANUP_TIME, is_cleanup_pod};
pub use render::{Stamp, add_to_list, add_to_map, map_at};
pub use validated::{Item, Owner, Target};

#[cfg(test)]
mod tests;
