//! Items for which an autoscaler has promised nodes, and adds no more than those.
//!
//! Pods of several sizes may fit such nodes in only one way, and kube-scheduler would spread them as the nodes come. So
//! they stay gated until all of them have a planned node.

use super::booking::Booking;
use crate::model::TaskGroupBooking;
use crate::nodes::{GroupToPlace, NodeSnapshot, Nodes, Placement, place_groups};

impl Booking {
    /// Whether the items with `has_requested_nodes` must stay gated.
    pub fn awaits_requested_nodes(&self) -> bool {
        let items = self.placed_items();
        let mut groups = Vec::new();
        for (index, (item, placements)) in items.filter(|(_, (item, _))| item.has_requested_nodes) {
            if self.has_begun(index) {
                return false;
            }
            groups.extend(item.groups.iter().zip(placements));
        }
        groups.retain(|(group, _)| group.count > 0);
        let differ =
            |pair: &[(&TaskGroupBooking, &Placement)]| pair[0].0.request() != pair[1].0.request();
        groups.windows(2).any(differ) && groups.iter().any(|(_, found)| found.nodes.contains(&None))
    }

    /// Plans those items together on the nodes that exist. If they do not fit yet, they keep the nodes that they have.
    pub(super) fn place_on_requested_nodes(&mut self, nodes: &mut Nodes) {
        let first = self
            .request
            .gang
            .items
            .iter()
            .position(|item| item.has_requested_nodes);
        let wrapper_domain = first
            .and_then(|item| self.wrapper_domain_beside(item))
            .cloned();
        let items = self.request.gang.items.iter().zip(&mut self.placements);
        let items = items.filter(|(item, _)| item.has_requested_nodes);
        let mut groups =
            Vec::from_iter(items.flat_map(|(item, placements)| item.groups.iter().zip(placements)));
        for (group, placement) in &groups {
            nodes.forget(&self.key, &group.requirements.info, &placement.nodes);
        }
        let wanted = Vec::from_iter(groups.iter().map(|(group, _)| GroupToPlace {
            group,
            count: group.members_without_node(),
        }));
        let found = place_groups(
            &NodeSnapshot::for_members(nodes, &[]),
            &wanted,
            wrapper_domain.as_deref(),
        );
        let mut found = found
            .map(|found| found.groups)
            .unwrap_or_default()
            .into_iter();
        for (group, placement) in &mut groups {
            if let Some(new) = found.next() {
                **placement = new;
            }
            nodes.assume(&self.key, &group.requirements.info, &placement.nodes);
        }
    }
}
