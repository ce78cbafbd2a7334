//! Finds nodes for the members of an admitted gang that have none, as after a node was lost.

use std::collections::BTreeMap;

use muster_api::{ElasticPool, Labels, Why};

use super::booking::Booking;
use crate::model::{GangItem, TaskGroupBooking};
use crate::nodes::{
    GroupToPlace, NodeSnapshot, Nodes, Placement, PodToPlace, fit_message, nearest_node, place,
    place_groups, room,
};

/// Where `count` more members of a group must go. With slices, the gaps in slices that have pods come first, each with the
/// labels of its slice's domain. The rest have `None`.
pub fn vacancies(
    group: &TaskGroupBooking,
    placement: &Placement,
    nodes: &Nodes,
    mut count: usize,
) -> Vec<(Option<Labels>, usize)> {
    let mut found = Vec::new();
    if let Some((topology, slices)) = group
        .requirements
        .topology
        .as_ref()
        .and_then(|own| Some((own, own.slices?)))
    {
        let real = group
            .active_pods()
            .filter_map(|pod| nodes.get(pod.node.as_ref()?));
        let assumed = placement
            .nodes
            .iter()
            .filter_map(|id| nodes.info((*id)?).node.as_deref());
        let mut by_domain = BTreeMap::<Labels, usize>::new();
        real.chain(assumed).for_each(|node| {
            *by_domain
                .entry(topology.slice_pins(&node.labels))
                .or_default() += 1
        });
        for (pins, pods) in by_domain {
            let gap = (pods.next_multiple_of(slices.size) - pods).min(count);
            count -= gap;
            found.push((Some(pins), gap));
        }
    }
    found.push((None, count));
    found.retain(|(_, count)| *count > 0);
    found
}

fn pod_for<'a>(
    nodes: &'a Nodes,
    group: &'a TaskGroupBooking,
    slice: &Option<Labels>,
) -> PodToPlace<'a> {
    let pod = PodToPlace::new(nodes, &group.requirements);
    match slice {
        Some(pins) => pod.in_slice(pins.clone()),
        None => pod,
    }
}

impl Booking {
    /// Each item with its index, and the placements of its groups.
    pub(super) fn placed_items(
        &self,
    ) -> impl Iterator<Item = (usize, (&GangItem, &Vec<Placement>))> {
        self.request
            .gang
            .items
            .iter()
            .zip(&self.placements)
            .enumerate()
    }

    /// The domain that the wrapper's own topology has, by the pods of its items other than this one.
    pub fn wrapper_domain_beside(&self, item: usize) -> Option<&String> {
        let items = self.placed_items();
        let mut groups = items
            .filter(|(index, _)| *index != item)
            .flat_map(|(_, (other, placements))| other.groups.iter().zip(placements));
        groups.find_map(|(group, placement)| {
            let has_pods = !placement.nodes.is_empty() || group.active_pods().next().is_some();
            placement.domains.wrapper.as_ref().filter(|_| has_pods)
        })
    }

    /// Forgets the assumed pods whose nodes no longer suit them or have been filled, and gives nodes to those that count on an
    /// elastic pool, as the pool grows. Returns whether anything has changed.
    pub(super) fn revalidate(&mut self, nodes: &mut Nodes) -> bool {
        let mut has_changed = false;
        let groups = self
            .request
            .gang
            .groups()
            .zip(self.placements.iter_mut().flatten());
        for (group, placement) in groups.filter(|(group, _)| !group.requirements.placed_by_backend)
        {
            let info = &group.requirements.info;
            nodes.forget(&self.key, info, &placement.nodes);
            let in_pools = placement.nodes.iter().filter(|node| node.is_none()).count();
            placement.nodes.retain(|node| {
                let view = node.and_then(|id| NodeSnapshot::for_members(nodes, &[]).view(id));
                let fits = view.is_some_and(|view| room(&pod_for(nodes, group, &None), &view) > 0);
                nodes.assume(
                    &self.key,
                    info,
                    if fits {
                        std::slice::from_ref(node)
                    } else {
                        &[]
                    },
                );
                has_changed |= !fits && node.is_some();
                fits
            });
            let snapshot = NodeSnapshot::for_members(nodes, &[]);
            let mut found = place(
                &snapshot,
                &pod_for(nodes, group, &None),
                in_pools,
                Some(&placement.domains),
            )
            .nodes;
            has_changed |= !found.is_empty();
            found.resize(in_pools, None);
            nodes.assume(&self.key, info, &found);
            placement.nodes.extend(found);
        }
        has_changed
    }

    /// Finds nodes for the members of an item that have none. Returns why some have found none.
    pub(super) fn place_members(
        &mut self,
        item: usize,
        pools: &[ElasticPool],
        nodes: &mut Nodes,
    ) -> Option<Why> {
        if !self.has_begun(item) {
            return self.place_whole_item(item, pools, nodes);
        }
        let own = self.placements[item]
            .iter()
            .find_map(|placement| placement.domains.wrapper.as_ref());
        let (wrapper_domain, mut why) = (own.or(self.wrapper_domain_beside(item)).cloned(), None);
        for (group, placement) in self.request.gang.items[item]
            .groups
            .iter()
            .zip(&mut self.placements[item])
        {
            placement.domains.wrapper = placement.domains.wrapper.take().or(wrapper_domain.clone());
            let lacking = group.members_without_node() - placement.nodes.len();
            for (slice, count) in vacancies(group, placement, nodes, lacking) {
                let snapshot = NodeSnapshot::for_members(nodes, pools);
                let found = place(
                    &snapshot,
                    &pod_for(nodes, group, &slice),
                    count,
                    Some(&placement.domains),
                );
                nodes.assume(&self.key, &group.requirements.info, &found.nodes);
                if found.nodes.len() < count {
                    let (snapshot, pod) = (
                        NodeSnapshot::for_members(nodes, pools),
                        pod_for(nodes, group, &slice),
                    );
                    why = Some(fit_message(&snapshot, &pod, found.nodes.len(), count));
                }
                placement.nodes.extend(found.nodes);
                placement.domains = found.domains;
            }
        }
        why
    }

    /// An item that has not begun gets all of its nodes or none. Two that each held a part could deadlock.
    fn place_whole_item(
        &mut self,
        item: usize,
        pools: &[ElasticPool],
        nodes: &mut Nodes,
    ) -> Option<Why> {
        let wrapper_domain = self.wrapper_domain_beside(item).cloned();
        let (groups, placements) = (
            &self.request.gang.items[item].groups,
            &mut self.placements[item],
        );
        for (group, placement) in groups.iter().zip(placements.iter_mut()) {
            nodes.forget(
                &self.key,
                &group.requirements.info,
                &std::mem::take(placement).nodes,
            );
            placement.domains.wrapper.clone_from(&wrapper_domain);
        }
        let wanted = Vec::from_iter(groups.iter().map(|group| GroupToPlace {
            group,
            count: group.members_without_node(),
        }));
        let snapshot = NodeSnapshot::for_members(nodes, pools);
        match place_groups(&snapshot, &wanted, wrapper_domain.as_deref()) {
            Ok(found) => *placements = found.groups,
            Err(failure) => return Some(failure.why(&snapshot)),
        }
        groups.iter().zip(placements).for_each(|(group, found)| {
            nodes.assume(&self.key, &group.requirements.info, &found.nodes)
        });
        None
    }

    /// Reserves, for each member of an item that has no node, the node that is nearest to having room for it.
    pub(super) fn reserve_nodes(&mut self, item: usize, nodes: &mut Nodes) {
        for (group, placement) in self.request.gang.items[item]
            .groups
            .iter()
            .zip(&self.placements[item])
        {
            let lacking = group
                .members_without_node()
                .saturating_sub(placement.nodes.len());
            for (slice, count) in vacancies(group, placement, nodes, lacking) {
                for _ in 0..count {
                    let pod = pod_for(nodes, group, &slice);
                    let Some(id) =
                        nearest_node(&NodeSnapshot::new(nodes, &[]), &pod, &placement.domains)
                    else {
                        break;
                    };
                    nodes.reserve(id, &group.requirements.info);
                    self.node_reservations
                        .push((id, group.requirements.info.clone()));
                }
            }
        }
    }
}
