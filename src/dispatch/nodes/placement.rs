//! Chooses nodes for pods, task groups and whole gangs. It changes nothing.
//!
//! One task group finds room whenever there is any. Packing several groups is a heuristic, which can miss a way to fit.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use muster_api::{Labels, Why, is_extended};

use super::filters::is_suitable;
use super::fit_message::fit_message;
use super::loads::{Loads, NodeId};
use super::scan::{best_nodes, count_room, depends_on_labels, nodes_for_plan};
use super::view::{NodeSnapshot, NodeView, PodToPlace};
use crate::model::{Gang, GangItem, TaskGroupBooking};

/// How often the group that found no room is moved to the front, before the emptiest nodes are tried first.
const REORDERINGS: usize = 3;

/// Where a task group's pods go.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Placement {
    /// One for each pod. `None` is a node that an autoscaler will add, or that a back end will choose.
    pub nodes: Vec<Option<NodeId>>,
    /// The value of the group's topology label, once that is chosen.
    pub domain: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct GangPlacement {
    /// One for each task group of the items that are due.
    pub groups: Vec<Placement>,
    /// The most that the gang takes of each node at any one time.
    pub loads: Loads,
}

#[derive(Clone, Copy)]
pub struct GroupToPlace<'a> {
    pub group: &'a TaskGroupBooking,
    pub count: usize,
}

pub struct PlacementFailure<'a> {
    pub wanted: GroupToPlace<'a>,
    /// How many pods of that group found room.
    pub placed: usize,
    /// Those pods, and the pods of the groups that were placed before them.
    loads: Loads,
}

impl PlacementFailure<'_> {
    /// The message for the gang. The snapshot must be the one in which placement failed.
    pub fn why(&self, snapshot: &NodeSnapshot) -> Why {
        let pod = PodToPlace::new(snapshot.nodes, &self.wanted.group.requirements);
        fit_message(
            &NodeSnapshot {
                placed: Some(&self.loads),
                ..*snapshot
            },
            &pod,
            self.placed,
            self.wanted.count,
        )
    }
}

/// A task group that lacks room even without the gang's other groups.
pub struct ShortGroup<'a> {
    pub group: &'a TaskGroupBooking,
    /// How many of its pods have room.
    pub room: usize,
}

impl<'a> ShortGroup<'a> {
    /// This only counts, which is much quicker than choosing nodes.
    pub fn find(snapshot: &NodeSnapshot, gang: &'a Gang) -> Option<Self> {
        gang.groups()
            .filter(|group| group.count > 0 && !group.requirements.needs_no_node(snapshot.pools))
            .find_map(|group| {
                let room = count_room(
                    snapshot,
                    &PodToPlace::new(snapshot.nodes, &group.requirements),
                    group.count as usize,
                );
                (room < group.count as usize).then_some(Self { group, room })
            })
    }

    /// Whether every pod with the group's signature has at most as much room, whatever its labels.
    pub fn holds_for_signature(&self, snapshot: &NodeSnapshot) -> bool {
        !depends_on_labels(
            snapshot,
            &PodToPlace::new(snapshot.nodes, &self.group.requirements),
        )
    }
}

/// Whether a gang is sure to fit if it has no `ShortGroup`.
pub fn is_count_exact(gang: &Gang, snapshot: &NodeSnapshot) -> bool {
    snapshot.pools.is_empty() && gang.groups().nth(1).is_none()
}

/// The domain with the least room that is enough, or else that of an elastic pool, or else the one with the most room.
fn choose_domain(
    snapshot: &NodeSnapshot,
    pod: &PodToPlace,
    open: &[(NodeView, usize)],
    count: usize,
) -> Option<String> {
    let (key, mut rooms) = (
        &pod.requirements.topology.as_ref()?.key,
        BTreeMap::<&String, usize>::new(),
    );
    for (value, room) in open
        .iter()
        .filter_map(|(view, room)| Some((view.node.labels.get(key)?, *room)))
    {
        rooms
            .entry(value)
            .and_modify(|sum| *sum = sum.saturating_add(room))
            .or_insert(room);
    }
    let enough = rooms
        .iter()
        .filter(|(_, room)| **room >= count)
        .min_by_key(|(_, room)| **room)
        .map(|(value, _)| *value);
    let pools = snapshot
        .pools
        .iter()
        .filter(|pool| pod.requirements.fits_pool(pool));
    let most = || {
        rooms
            .iter()
            .min_by_key(|(_, room)| Reverse(**room))
            .map(|(value, _)| *value)
    };
    enough
        .or_else(|| pools.clone().find_map(|pool| pool.node_labels.get(key)))
        .or_else(most)
        .cloned()
}

fn place_in_order(
    snapshot: &NodeSnapshot,
    pod: &PodToPlace,
    count: usize,
    domain: Option<&str>,
    emptiest_first: bool,
) -> Placement {
    let (requirements, mut domain) = (pod.requirements, domain.map(str::to_owned));
    if count == 0 || requirements.placed_by_backend {
        return Placement {
            nodes: vec![None; count],
            domain,
        };
    }
    let copies = |(id, room): (NodeId, usize)| std::iter::repeat_n(Some(id), room);
    let is_inside = |domain: &Option<String>, labels: &Labels| {
        requirements
            .topology
            .as_ref()
            .is_none_or(|topology| domain.is_some() && labels.get(&topology.key) == domain.as_ref())
    };
    let may_spill = requirements.required_topology_key().is_none();
    let mut nodes: Vec<_> = if requirements.topology.is_none() && !emptiest_first {
        if snapshot.removed.is_some_and(|removed| !removed.is_empty()) {
            nodes_for_plan(snapshot, pod, count)
                .into_iter()
                .flat_map(copies)
                .take(count)
                .collect()
        } else {
            best_nodes(snapshot, pod)
                .flat_map(|(view, room)| copies((view.id, room)))
                .take(count)
                .collect()
        }
    } else {
        let mut open = Vec::from_iter(best_nodes(snapshot, pod));
        domain = domain.or_else(|| choose_domain(snapshot, pod, &open, count));
        if emptiest_first {
            open.reverse();
        }
        let (inside, outside): (Vec<_>, Vec<_>) = open
            .into_iter()
            .partition(|(view, _)| is_inside(&domain, &view.node.labels));
        inside
            .into_iter()
            .chain(outside.into_iter().filter(|_| may_spill))
            .flat_map(|(view, room)| copies((view.id, room)))
            .take(count)
            .collect()
    };
    if snapshot.pools.iter().any(|pool| {
        (may_spill || is_inside(&domain, &pool.node_labels)) && requirements.fits_pool(pool)
    }) {
        nodes.resize(count, None);
    }
    Placement { nodes, domain }
}

/// Finds nodes for up to `count` like pods, in the topology domain that their group already has, if any.
pub fn place(
    snapshot: &NodeSnapshot,
    pod: &PodToPlace,
    count: usize,
    domain: Option<&str>,
) -> Placement {
    place_in_order(snapshot, pod, count, domain, false)
}

/// Finds nodes for several task groups together, the largest pods first.
pub fn place_groups<'a>(
    snapshot: &NodeSnapshot,
    wanted: &[GroupToPlace<'a>],
) -> Result<GangPlacement, PlacementFailure<'a>> {
    let size = |group: &TaskGroupBooking| {
        let request = group.request();
        (
            request.iter().any(|(name, _)| is_extended(name)),
            request.get("cpu"),
            request.get("memory"),
        )
    };
    let mut order = Vec::from_iter(0..wanted.len());
    order.sort_by_key(|index| Reverse(size(wanted[*index].group)));
    let mut tries = 0;
    loop {
        let (mut groups, mut loads) = (vec![Placement::default(); wanted.len()], Loads::default());
        let failed = order.iter().position(|index| {
            let GroupToPlace { group, count } = wanted[*index];
            let (pod, so_far) = (
                PodToPlace::new(snapshot.nodes, &group.requirements),
                Some(&loads).filter(|l| !l.is_empty()),
            );
            let found = place_in_order(
                &NodeSnapshot {
                    placed: so_far,
                    ..*snapshot
                },
                &pod,
                count,
                None,
                tries > REORDERINGS,
            );
            let by_node = Vec::from_iter(
                found
                    .nodes
                    .chunk_by(|a, b| a == b)
                    .filter_map(|same| Some((same[0]?, same.len()))),
            );
            loads.add(pod.info, &pod.request, by_node.into_iter());
            groups[*index] = found;
            groups[*index].nodes.len() < count
        });
        let Some(position) = failed else {
            return Ok(GangPlacement { groups, loads });
        };
        if position == 0 || tries > 2 * REORDERINGS {
            let (wanted, placed) = (wanted[order[position]], groups[order[position]].nodes.len());
            return Err(PlacementFailure {
                wanted,
                placed,
                loads,
            });
        }
        order[..=position].rotate_right(1);
        tries += 1;
    }
}

/// Finds nodes for the items that are due. It also checks each later item alone, because a gang should not start if
/// one of its items has nowhere to go.
pub fn place_gang<'a>(
    snapshot: &NodeSnapshot,
    gang: &'a Gang,
) -> Result<GangPlacement, PlacementFailure<'a>> {
    let members = |item: &'a GangItem| {
        item.groups.iter().map(|group| GroupToPlace {
            group,
            count: group.count as usize,
        })
    };
    let mut later = Loads::default();
    for item in gang.items.iter().filter(|item| !item.due) {
        later.raise_to(&place_groups(snapshot, &Vec::from_iter(members(item)))?.loads);
    }
    let mut placement = place_groups(
        snapshot,
        &Vec::from_iter(gang.items.iter().filter(|item| item.due).flat_map(members)),
    )?;
    placement.loads.raise_to(&later);
    Ok(placement)
}

/// The node that is nearest to having room for one more pod, among those that could ever have it.
pub fn nearest_node(
    snapshot: &NodeSnapshot,
    pod: &PodToPlace,
    domain: Option<&str>,
) -> Option<NodeId> {
    let selector = pod.requirements.domain_selector(domain);
    let possible = snapshot.views().filter(|view| {
        pod.request.iter().all(|(column, asked)| {
            view.allocatable(*column) - view.node_reservations(*column) >= *asked
        }) && is_suitable(pod, view)
            && selector
                .as_ref()
                .is_none_or(|(key, value)| view.node.labels.get(key) == Some(value))
    });
    possible
        .min_by_key(|view| view.shortfall(pod))
        .map(|view| view.id)
}
