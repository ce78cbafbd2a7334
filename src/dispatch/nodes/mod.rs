//! The nodes, the pods on them, and the search for nodes that a gang's pods fit.
//!
//! To add a condition that a node must meet, add a filter in `filters.rs`.

mod filters;
mod fit_message;
mod loads;
mod node_table;
mod placement;
mod scan;
mod view;

pub use filters::{FILTERS, is_suitable, room};
pub use fit_message::fit_message;
pub use loads::{Loads, NodeId, Request};
pub use node_table::Nodes;
pub use placement::{
    GangPlacement, GroupToPlace, Placement, ShortGroup, is_count_exact, nearest_node, place,
    place_gang, place_groups,
};
pub use scan::{nodes_with_resources, nodes_with_room};
pub use view::{NodeSnapshot, NodeView, PodToPlace};
