//! The nodes, the pods on them, and the search for nodes that a gang's pods fit.
//!
//! To add a condition that a node must meet, add a filter in `filters.rs`. A condition that depends on the pods of other
//! nodes belongs in `domain_rules.rs`.

mod allocator;
mod device_count;
mod device_table;
mod devices;
mod domain_rules;
mod domain_tree;
mod filters;
mod fit_error;
mod fit_message;
mod group_placement;
mod label_columns;
mod loads;
mod node_table;
mod one_by_one;
mod placement;
mod plain_claim;
mod room_count;
mod scan;
mod shared_domains;
mod spread;
mod storage;
mod view;
mod volumes;

pub use devices::{freedom, may_use_networked, needs_networked};
pub use domain_rules::{DomainRules, matters_from_afar, may_have_domain_rules, must_follow};
pub use filters::{FILTERS, is_suitable, room};
pub use fit_message::fit_message;
pub use group_placement::{Placement, place};
pub use loads::{Loads, NodeId, Request};
pub use node_table::Nodes;
pub use placement::{
    GangPlacement, GroupToPlace, ShortGroup, is_count_exact, nearest_node, place_gang, place_groups,
};
pub use room_count::RoomCount;
pub use scan::{nodes_with_resources, nodes_with_room};
pub use view::{NodeSnapshot, NodeView, PodToPlace};
