//! Chooses nodes for several task groups together, and for whole gangs. It changes nothing.
//!
//! One task group finds room whenever there is any, unless it has rules about other pods. Packing several groups is a
//! heuristic, which can miss a way to fit.

use std::cmp::Reverse;

use muster_api::{Labels, Resources, Why, has_labels, is_extended};

use super::domain_rules::{keys_between, may_have_domain_rules, must_follow};
use super::filters::is_suitable;
use super::fit_message::fit_message;
use super::group_placement::{Packing, Placement, place_packed};
use super::loads::{Loads, NodeId};
use super::scan::{count_room, depends_on_labels};
use super::shared_domains::shared_domains;
use super::view::{NodeSnapshot, PodToPlace};
use crate::model::{Domains, Gang, GangItem, TaskGroupBooking, path_labels};

/// How often the group that found no room is moved to the front, before the emptiest nodes are tried first.
const REORDERINGS: usize = 3;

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
    let is_plain = |group: &TaskGroupBooking| {
        let slices = group
            .requirements
            .topology
            .as_ref()
            .and_then(|topology| topology.slices);
        !may_have_domain_rules(snapshot, &group.requirements.info)
            && slices.is_none_or(|slices| (group.count as usize).is_multiple_of(slices.size))
    };
    snapshot.pools.is_empty() && gang.groups().nth(1).is_none() && gang.groups().all(is_plain)
}

type Outcome<'a> = Result<GangPlacement, PlacementFailure<'a>>;

/// The search for nodes that have the labels `within`.
struct Packer<'n, 's> {
    snapshot: &'s NodeSnapshot<'n>,
    within: &'s Labels,
}

impl Packer<'_, '_> {
    /// Places one more group beside `loads`, and adds it to them.
    fn add(
        &self,
        GroupToPlace { group, count }: GroupToPlace,
        all: &[GroupToPlace],
        packing: Packing,
        loads: &mut Loads,
    ) -> Placement {
        let (nodes, info) = (self.snapshot.nodes, &group.requirements.info);
        let mut terms = info.peer_rules.iter().flat_map(|rules| &rules.affinity);
        let pod = PodToPlace {
            within: self.within.clone(),
            follows_own_gang: all.iter().any(|other| {
                other.count > 0 && must_follow(nodes, info, &other.group.requirements.info)
            }),
            wants_own_gang: terms.any(|term| {
                all.iter()
                    .any(|other| nodes.selects(info, term, &other.group.requirements.info))
            }),
            ..PodToPlace::new(self.snapshot.nodes, &group.requirements)
        };
        let placed = Some(&*loads).filter(|loads| !loads.is_empty());
        let found = place_packed(
            &NodeSnapshot {
                placed,
                ..*self.snapshot
            },
            &pod,
            count,
            &Domains::default(),
            packing,
        );
        let by_node = found
            .nodes
            .chunk_by(|a, b| a == b)
            .filter_map(|same| Some((same[0]?, same.len())));
        loads.add(pod.info, &pod.request, Vec::from_iter(by_node).into_iter());
        found
    }

    /// The largest pods go first. Groups with affinity or spread go last, as they do at the gate, since other groups' pods
    /// may be what they count.
    fn place<'a>(&self, wanted: &[GroupToPlace<'a>]) -> Outcome<'a> {
        let rules = |index: usize| wanted[index].group.requirements.info.peer_rules.as_deref();
        let size = |request: &Resources| {
            (
                request.iter().any(|(name, _)| is_extended(name)),
                request.get("cpu"),
                request.get("memory"),
            )
        };
        let mut order = Vec::from_iter(0..wanted.len());
        order.sort_by_key(|index| {
            (
                rules(*index).is_some(),
                Reverse(size(wanted[*index].group.request())),
            )
        });
        let first_with_rules = order.partition_point(|index| rules(*index).is_none());
        let mut tries = 0;
        loop {
            let (mut groups, mut loads) =
                (vec![Placement::default(); wanted.len()], Loads::default());
            let packing = if tries > REORDERINGS {
                Packing::EmptiestFirst
            } else {
                Packing::FullestFirst
            };
            let failed = order.iter().position(|index| {
                groups[*index] = self.add(wanted[*index], wanted, packing, &mut loads);
                groups[*index].nodes.len() < wanted[*index].count
            });
            let Some(position) = failed else {
                return Ok(GangPlacement { groups, loads });
            };
            let (index, is_last) = (order[position], position + 1 == order.len());
            let (placed, own) = (groups[index].nodes.len(), rules(index));
            let may_want_later_group =
                placed == 0 && !is_last && own.is_some_and(|own| !own.affinity.is_empty());
            if (position == 0 && !may_want_later_group) || tries > 2 * REORDERINGS {
                return Err(PlacementFailure {
                    wanted: wanted[index],
                    placed,
                    loads,
                });
            }
            // Spread can be planned ahead of the groups that it does not count, since their order at the gate is no matter.
            let is_independent = own.is_none_or(|own| {
                let (info, others) = (
                    &wanted[index].group.requirements.info,
                    order[..first_with_rules.min(position)].iter(),
                );
                let mut others = others.map(|other| &wanted[*other].group.requirements.info);
                !others.any(|other| {
                    own.spread
                        .iter()
                        .any(|constraint| info.spreads_with(constraint, other))
                        || own
                            .affinity
                            .iter()
                            .any(|term| self.snapshot.nodes.selects(info, term, other))
                })
            });
            match may_want_later_group {
                true => order[position..].rotate_left(1),
                false if is_independent => order[..=position].rotate_right(1),
                false => order[first_with_rules.min(position)..=position].rotate_right(1),
            }
            tries += 1;
        }
    }
}

/// Runs `place` for one domain after another, if the groups' wrapper has a topology or their rules tie them together.
/// `known` is the wrapper's domain, if some of its pods have one already.
fn in_shared_domain<'a>(
    snapshot: &NodeSnapshot,
    groups: impl Iterator<Item = GroupToPlace<'a>> + Clone,
    known: Option<&str>,
    place: impl Fn(Packer) -> Outcome<'a>,
) -> Outcome<'a> {
    let within = |within: &Labels| place(Packer { snapshot, within });
    let groups =
        groups.filter(|wanted| wanted.count > 0 && !wanted.group.requirements.placed_by_backend);
    let pods = || {
        let pod = |wanted: GroupToPlace<'a>| {
            (
                PodToPlace::new(snapshot.nodes, &wanted.group.requirements),
                wanted.count,
            )
        };
        Vec::from_iter(groups.clone().map(pod))
    };
    // If all fail, the last failure is the one to report.
    let in_any = |keys: &[String]| {
        let mut last = None;
        for labels in shared_domains(snapshot, &pods(), keys) {
            if last.insert(within(&labels)).is_ok() {
                break;
            }
        }
        last
    };
    let shared = groups.clone().find_map(|wanted| {
        let topology = wanted.group.requirements.topology.as_deref()?;
        Some((
            topology.keys(topology.wrapper?),
            topology.wrapper?.is_required,
        ))
    });
    let is_alone = groups.clone().nth(1).is_none();
    match (shared, known) {
        (Some((keys, true)), Some(path)) => within(&path_labels(keys, path)),
        (Some((keys, false)), Some(path)) => {
            within(&path_labels(keys, path)).or_else(|_| within(&Labels::new()))
        }
        _ if is_alone => within(&Labels::new()),
        (Some((keys, true)), None) => in_any(keys).unwrap_or_else(|| within(&Labels::new())),
        (Some((keys, false)), None) => {
            let mut wider = (1..=keys.len())
                .rev()
                .filter_map(|depth| in_any(&keys[..depth])?.ok());
            wider.next().map_or_else(|| within(&Labels::new()), Ok)
        }
        (None, _) => within(&Labels::new()).or_else(|failure| {
            let pods = Vec::from_iter(pods().into_iter().map(|(pod, _)| pod));
            let mut keys = keys_between(snapshot.nodes, &pods).into_iter();
            keys.find_map(|key| in_any(&[key.to_owned()])?.ok())
                .ok_or(failure)
        }),
    }
}

/// Finds nodes for several task groups together. `wrapper_domain` is the domain that other pods of their wrapper are in.
pub fn place_groups<'a>(
    snapshot: &NodeSnapshot,
    wanted: &[GroupToPlace<'a>],
    wrapper_domain: Option<&str>,
) -> Outcome<'a> {
    in_shared_domain(snapshot, wanted.iter().copied(), wrapper_domain, |packer| {
        packer.place(wanted)
    })
}

/// Finds nodes for the items that are due. It also checks each later item alone, because a gang should not start if
/// one of its items has nowhere to go.
pub fn place_gang<'a>(snapshot: &NodeSnapshot, gang: &'a Gang) -> Outcome<'a> {
    let members = |item: &'a GangItem| {
        item.groups.iter().map(|group| GroupToPlace {
            group,
            count: group.count as usize,
        })
    };
    in_shared_domain(
        snapshot,
        gang.items.iter().flat_map(members),
        None,
        |packer| {
            let due = gang.items.iter().filter(|item| item.due);
            let mut placement = packer.place(&Vec::from_iter(due.flat_map(members)))?;
            let mut later = Loads::default();
            for item in gang.items.iter().filter(|item| !item.due) {
                let wanted = Vec::from_iter(members(item));
                // Its affinity may want a pod of an earlier item that runs on.
                let beside_due = |failure| {
                    let snapshot = &NodeSnapshot {
                        placed: Some(&placement.loads),
                        ..*packer.snapshot
                    };
                    Packer { snapshot, ..packer }
                        .place(&wanted)
                        .or(Err(failure))
                };
                later.raise_to(&packer.place(&wanted).or_else(beside_due)?.loads);
            }
            placement.loads.raise_to(&later);
            Ok(placement)
        },
    )
}

/// The node that is nearest to having room for one more pod, among those that could ever have it.
pub fn nearest_node(
    snapshot: &NodeSnapshot,
    pod: &PodToPlace,
    domains: &Domains,
) -> Option<NodeId> {
    let pins = pod.requirements.pins(domains);
    let possible = snapshot.views().filter(|view| {
        pod.request.iter().all(|(column, asked)| {
            view.allocatable(*column) - view.node_reservations(*column) >= *asked
        }) && is_suitable(pod, view)
            && has_labels(&view.node.labels, &pins)
    });
    possible
        .min_by_key(|view| view.shortfall(pod))
        .map(|view| view.id)
}
