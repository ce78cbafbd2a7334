//! What one wrapper holds: a charge on its queues, and an assumed pod for each member that is not on a node yet.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_api::{GroupAssignment, Resources, Span, Time};
use muster_workload::view::{Key, Pod, PodInfo, Uid};

use crate::model::{Assignment, BookingRequest, Domains, End, Gang, TaskGroupBooking};
use crate::nodes::{NodeId, NodeSnapshot, Nodes, Placement, PodToPlace, room};
use crate::quota::QueuePath;

/// An item of a gang, and a task group of that item.
pub type GroupIndex = (usize, usize);

/// What decides whether a booking is waited for or evicted. The ledger's indexes are built from it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Summary {
    /// By the prediction, if that is earlier than the run timeout.
    pub end: End,
    pub checkpointed: Option<Time>,
    pub admitted: Time,
    pub priority: i32,
    pub is_running: bool,
    pub can_be_victim: bool,
    /// The booking's usage does not make its queue a borrower, because its admission may yet be undone.
    pub is_tentative: bool,
    pub is_undeletable: bool,
    pub lost: Span,
    pub extra_pods: usize,
    /// Pods past the gate that are being deleted, or are to be.
    pub stopping_pods: usize,
    /// The longest grace period of a pod that is being deleted.
    pub longest_grace: Span,
}

/// Only the ledger changes a booking. Others get a shared reference.
#[derive(Clone, Debug)]
pub struct Booking {
    pub key: Key,
    /// The booking's index in `Bookings`. It breaks ties in sorts, where comparing keys would be slow.
    pub slot: usize,
    pub request: BookingRequest,
    pub path: QueuePath,
    /// What the booking's queues have been charged.
    pub charged: Resources,
    pub summary: Summary,
    /// The assumed pods, by item and task group.
    pub placements: Vec<Vec<Placement>>,
    /// The assumed pods and the real pods that have a node. Sorted by node, so that it stays the same when a real pod
    /// replaces an assumed one.
    pub on_nodes: Vec<(NodeId, Arc<PodInfo>)>,
    /// For members that have found no node.
    pub node_reservations: Vec<(NodeId, Arc<PodInfo>)>,
    /// Victims are being evicted from the nodes of `node_reservations`.
    pub is_preempting: bool,
    /// The dispatcher has admitted the gang, and the caller has not sent a `BookingRequest` for it since.
    pub is_new: bool,
    /// Why the wrapper must give up its attempt.
    pub eviction: Option<String>,
    /// The pods that the wrapper must give up, and why.
    pub shrunk: BTreeMap<Uid, String>,
}

/// Assumes the pods of a group on those nodes of its stored assignment that still have room, and that its real pods
/// have not reached yet.
fn restore(
    key: &Key,
    (gang, group): (&Gang, &TaskGroupBooking),
    stored: &GroupAssignment,
    nodes: &mut Nodes,
) -> Placement {
    let mut domains = Domains {
        own: stored.domain.clone(),
        wrapper: stored.wrapper_domain.clone(),
    };
    // The gang may have been planned anew since status was stored. Its pods then tell where it is.
    let wrapper = gang
        .groups()
        .find_map(|other| domains_of_pods(other, nodes).wrapper);
    let real = Domains {
        wrapper,
        ..domains_of_pods(group, nodes)
    }
    .or(domains.clone());
    let (mut pod, mut left) = (
        PodToPlace::new(nodes, &group.requirements),
        stored.nodes.clone(),
    );
    pod.pinned = group.requirements.pins(&real);
    if pod.pinned != group.requirements.pins(&domains) {
        domains = real;
    }
    for node in group.active_pods().filter_map(|pod| pod.node.as_ref()) {
        left.get_mut(node)
            .into_iter()
            .for_each(|count| *count = count.saturating_sub(1));
    }
    let snapshot = NodeSnapshot::for_members(nodes, &[]);
    let views = left
        .iter()
        .filter_map(|(name, count)| Some((snapshot.view(nodes.id(name)?)?, *count as usize)));
    let each = views
        .flat_map(|(view, count)| std::iter::repeat_n(Some(view.id), count.min(room(&pod, &view))));
    let found = Vec::from_iter(each.take(group.members_without_node()));
    nodes.assume(key, &group.requirements.info, &found);
    Placement {
        nodes: found,
        domains,
    }
}

/// The domains of the first of a group's pods that has a node.
fn domains_of_pods(group: &TaskGroupBooking, nodes: &Nodes) -> Domains {
    let found = group.requirements.topology.as_ref().and_then(|topology| {
        let node = group
            .active_pods()
            .find_map(|pod| nodes.get(pod.node.as_ref()?))?;
        Some(topology.domains_of(&node.labels))
    });
    found.unwrap_or_default()
}

impl Booking {
    pub(super) fn new(key: &Key, slot: usize, path: QueuePath) -> Self {
        Self {
            key: key.clone(),
            slot,
            request: BookingRequest::default(),
            path,
            charged: Resources::NONE,
            summary: Summary::default(),
            placements: Vec::new(),
            on_nodes: Vec::new(),
            node_reservations: Vec::new(),
            is_preempting: false,
            is_new: false,
            eviction: None,
            shrunk: BTreeMap::new(),
        }
    }

    pub fn end(&self) -> End {
        self.summary.end
    }

    /// The expected end, if it is only a prediction.
    pub fn predicted_end(&self) -> Option<Time> {
        match self.end() {
            End::By(time) if self.end() != self.request.end => Some(time),
            _ => None,
        }
    }

    pub fn group(&self, (item, group): GroupIndex) -> &TaskGroupBooking {
        &self.request.gang.items[item].groups[group]
    }

    fn groups(&self) -> impl Iterator<Item = (&TaskGroupBooking, &Placement)> {
        self.request
            .gang
            .groups()
            .zip(self.placements.iter().flatten())
    }

    /// Whether an item is due, and has members with neither a real pod on a node nor an assumed pod.
    pub fn lacks_nodes(&self, item: usize) -> bool {
        let (placements, item) = (&self.placements[item], &self.request.gang.items[item]);
        item.due
            && item
                .groups
                .iter()
                .zip(placements)
                .any(|(group, found)| found.nodes.len() < group.members_without_node())
    }

    pub fn has_all_nodes(&self) -> bool {
        !(0..self.placements.len()).any(|item| self.lacks_nodes(item))
    }

    /// Whether a pod of an item has passed the gate.
    pub fn has_begun(&self, item: usize) -> bool {
        self.request.gang.items[item]
            .groups
            .iter()
            .any(|group| group.active_pods().next().is_some())
    }

    pub fn assignment(&self, nodes: &Nodes) -> Assignment {
        let of_group = |Placement {
                            nodes: ids,
                            domains,
                        }: &Placement| {
            let mut assignment = GroupAssignment {
                domain: domains.own.clone(),
                wrapper_domain: domains.wrapper.clone(),
                ..GroupAssignment::default()
            };
            ids.iter().flatten().for_each(|id| {
                *assignment
                    .nodes
                    .entry(nodes.info(*id).name.clone())
                    .or_default() += 1
            });
            assignment
        };
        let items = self.placements.iter();
        Assignment {
            flavor: self.request.flavor.clone(),
            items: items
                .map(|item| item.iter().map(of_group).collect())
                .collect(),
        }
    }

    pub(super) fn summarize(&self, now: Time) -> Summary {
        let request = &self.request;
        let is_stopping =
            |pod: &&Arc<Pod>| pod.deleted.is_some() || self.shrunk.contains_key(&pod.uid);
        Summary {
            end: if self.eviction.is_some() {
                End::Now
            } else {
                request.expected_end(now)
            },
            checkpointed: request.checkpointed,
            admitted: request.admitted,
            priority: request.sort_key.priority,
            is_running: request.running,
            can_be_victim: request.is_evictable() && !request.undeletable && !self.is_new,
            is_tentative: (request.unstored || self.is_new) && self.eviction.is_none(),
            is_undeletable: request.undeletable,
            lost: request.lost,
            extra_pods: request.extra_pods(),
            stopping_pods: request
                .pods()
                .filter(is_stopping)
                .filter(|pod| pod.is_ungated())
                .count(),
            longest_grace: request
                .pods()
                .filter(|pod| pod.deleted.is_some())
                .map(|pod| pod.grace)
                .max()
                .unwrap_or_default(),
        }
    }

    pub(super) fn find_on_nodes(&self, nodes: &Nodes) -> Vec<(NodeId, Arc<PodInfo>)> {
        let assumed = self.groups().flat_map(|(group, placement)| {
            placement
                .nodes
                .iter()
                .flatten()
                .map(|id| (*id, group.requirements.info.clone()))
        });
        let real = self
            .request
            .pods()
            .filter_map(|pod| Some((nodes.id(pod.node.as_ref()?)?, pod.info.clone())));
        let mut all = Vec::from_iter(assumed.chain(real));
        all.sort_by_key(|(node, _)| *node);
        all
    }

    /// Takes a new request, and keeps the assumed pods that it still needs. Returns whether any was forgotten.
    pub(super) fn replace_request(&mut self, request: BookingRequest, nodes: &mut Nodes) -> bool {
        let (old, mut has_freed) = (std::mem::replace(&mut self.request, request), false);
        let items = &self.request.gang.items;
        for (index, (item, placements)) in
            old.gang.items.iter().zip(&mut self.placements).enumerate()
        {
            for (position, (group, placement)) in item.groups.iter().zip(placements).enumerate() {
                let new = items
                    .get(index)
                    .filter(|item| item.due)
                    .and_then(|item| item.groups.get(position));
                let needed = new
                    .filter(|new| new.requirements == group.requirements)
                    .map_or(0, |new| new.members_without_node());
                let dropped = placement.nodes.split_off(needed.min(placement.nodes.len()));
                has_freed |= !dropped.is_empty();
                nodes.forget(&self.key, &group.requirements.info, &dropped);
            }
        }
        self.placements.resize(items.len(), Vec::new());
        for (placements, item) in self.placements.iter_mut().zip(items) {
            placements.truncate(item.groups.len());
            for group in &item.groups[placements.len()..] {
                let stored = group.stored_assignment.as_ref().filter(|_| item.due);
                placements.push(
                    stored
                        .map(|stored| {
                            restore(&self.key, (&self.request.gang, group), stored, nodes)
                        })
                        .unwrap_or_default(),
                );
            }
            // Status keeps the assignment only until the gang runs. After that, the pods' nodes tell the domain.
            for (placement, group) in placements
                .iter_mut()
                .zip(&item.groups)
                .filter(|(known, _)| known.domains == Domains::default())
            {
                placement.domains = domains_of_pods(group, nodes);
            }
        }
        self.eviction = self.eviction.take().filter(|_| self.request.is_evictable());
        self.shrunk
            .retain(|uid, _| self.request.pods().any(|pod| pod.uid == *uid));
        has_freed
    }

    /// Assumes the pods of a gang that was just admitted. `found` has one entry for each group of the items that are due.
    pub(super) fn assume(&mut self, found: Vec<Placement>, nodes: &mut Nodes) {
        let mut found = found.into_iter();
        for (item, placements) in self
            .request
            .gang
            .items
            .iter()
            .zip(&mut self.placements)
            .filter(|(item, _)| item.due)
        {
            for ((group, placement), found) in item.groups.iter().zip(placements).zip(&mut found) {
                nodes.forget(&self.key, &group.requirements.info, &placement.nodes);
                nodes.assume(&self.key, &group.requirements.info, &found.nodes);
                *placement = found;
            }
        }
    }

    pub(super) fn unreserve_nodes(&mut self, nodes: &mut Nodes) -> Vec<(NodeId, Arc<PodInfo>)> {
        self.node_reservations
            .iter()
            .for_each(|(id, pod)| nodes.unreserve(*id, pod));
        self.is_preempting = false;
        std::mem::take(&mut self.node_reservations)
    }
}
