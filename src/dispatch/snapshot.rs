//! Answers one question: would this gang fit if those wrappers or pods were gone? Backfill and preemption both ask it.
//!
//! A snapshot borrows the ledger and changes nothing. As victims are removed and put back, it keeps count of how many
//! pods of each task group would have room, so most answers need no search through the nodes.

use std::cell::Cell;
use std::ops::Range;

use muster_api::{ElasticPool, Quantity};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::ledger::{Booking, Freed, Ledger, Victim};
use crate::model::{Gang, TaskGroupBooking};
use crate::nodes::{
    GangPlacement, Loads, NodeId, NodeSnapshot, NodeView, PodToPlace, RoomCount, is_count_exact,
    matters_from_afar, nodes_with_room, place_gang, room,
};
use crate::quota::Need;
use crate::reservations::{Plan, ReservedResources};

/// When each task group has room alone but not together with the others, victims are added one by one this many times.
/// After that the step doubles, since each step searches the nodes.
const SINGLE_STEPS: u32 = 16;

/// Where each answer needs a search of the nodes, more victims than this are put back in batches.
const PUT_BACK_SINGLY: usize = 32;

/// The room for one task group, if it were alone.
#[derive(Clone)]
struct GroupRoom<'a> {
    pod: PodToPlace<'a>,
    count: usize,
    sum: RoomCount,
    by_node: FxHashMap<NodeId, usize>,
}

impl GroupRoom<'_> {
    fn is_enough(&self) -> bool {
        self.sum.is_enough()
    }

    fn set(&mut self, node: &NodeView, after: usize) {
        let before = self.by_node.insert(node.id, after).unwrap_or(0);
        self.sum.change(&self.pod, node.id, before, after);
    }
}

#[derive(Clone)]
pub struct Snapshot<'a> {
    ledger: &'a Ledger,
    /// `None` in a snapshot that looks at limits only.
    gang: Option<&'a Gang>,
    pools: &'a [ElasticPool],
    needs: &'a [Need],
    /// What gangs that go first will take.
    ahead: &'a ReservedResources,
    victims: Vec<Victim<'a>>,
    has_single_pods: bool,
    /// What the victims give back, for each need and on the nodes.
    freed: SmallVec<[Freed; 2]>,
    removed: Loads,
    /// The task groups that lack room while no victim is removed.
    groups: Vec<GroupRoom<'a>>,
    /// One pod of each task group, if counting their room does not tell whether the gang fits. Otherwise none.
    to_pack: Vec<PodToPlace<'a>>,
    /// Whether the last search found nodes, unless a victim that could matter has gone or come back since.
    packs: Cell<Option<bool>>,
}

impl<'a> Snapshot<'a> {
    pub fn of_limits(ledger: &'a Ledger, needs: &'a [Need], ahead: &'a ReservedResources) -> Self {
        let (freed, removed) = (
            needs.iter().map(|_| Freed::default()).collect(),
            Loads::default(),
        );
        Self {
            ledger,
            gang: None,
            pools: &[],
            needs,
            ahead,
            victims: Vec::new(),
            has_single_pods: false,
            freed,
            removed,
            groups: Vec::new(),
            to_pack: Vec::new(),
            packs: Cell::new(None),
        }
    }

    pub fn new(
        ledger: &'a Ledger,
        gang: &'a Gang,
        pools: &'a [ElasticPool],
        needs: &'a [Need],
        ahead: &'a ReservedResources,
    ) -> Self {
        let nodes = NodeSnapshot {
            reserved: Some(&ahead.nodes),
            ..NodeSnapshot::new(ledger.nodes(), pools)
        };
        let lacks_room = |group: &'a TaskGroupBooking| {
            let pod = PodToPlace::new(ledger.nodes(), &group.requirements);
            let mut counted = GroupRoom {
                pod: pod.clone(),
                count: group.count as usize,
                sum: RoomCount::new(&pod, group.count as usize),
                by_node: FxHashMap::with_capacity_and_hasher(
                    (group.count as usize).min(ledger.nodes().count()),
                    Default::default(),
                ),
            };
            for (view, room) in nodes_with_room(&nodes, &pod) {
                counted.set(&view, room.min(counted.count));
                if counted.is_enough() {
                    break;
                }
            }
            Some(counted).filter(|counted| !counted.is_enough())
        };
        let groups = gang
            .groups()
            .filter(|group| !group.requirements.needs_no_node(pools))
            .filter_map(lacks_room);
        let to_pack = gang.groups().take(if is_count_exact(gang, &nodes) {
            0
        } else {
            usize::MAX
        });
        Self {
            to_pack: to_pack
                .map(|group| PodToPlace::new(ledger.nodes(), &group.requirements))
                .collect(),
            gang: Some(gang),
            pools,
            groups: groups.collect(),
            ..Self::of_limits(ledger, needs, ahead)
        }
    }

    pub fn ledger(&self) -> &'a Ledger {
        self.ledger
    }

    pub fn needs(&self) -> &'a [Need] {
        self.needs
    }

    pub fn gang(&self) -> Option<&'a Gang> {
        self.gang
    }

    /// In the order of their removal.
    pub fn victims(&self) -> &[Victim<'a>] {
        &self.victims
    }

    fn is_felt_from_afar(&self, victim: &Victim) -> bool {
        let nodes = self.ledger.nodes();
        self.to_pack.iter().any(|pod| {
            victim
                .on_nodes(nodes)
                .any(|(_, other)| matters_from_afar(nodes, pod, other))
        })
    }

    /// Forgets the last search, unless the gang can do nothing with the room of this victim, which must be removed now.
    fn forget_search(&self, victim: &Victim) {
        let nodes = self.nodes();
        let has_room = |(id, _)| {
            nodes
                .view(id)
                .is_some_and(|view| self.to_pack.iter().any(|pod| room(pod, &view) > 0))
        };
        if self.packs.get().is_some()
            && (victim.on_nodes(nodes.nodes).any(has_room) || self.is_felt_from_afar(victim))
        {
            self.packs.set(None);
        }
    }

    /// Counts what a victim holds as gone, or as back again.
    fn count(&mut self, victim: Victim<'a>, is_gone: bool) {
        let was_empty = self.removed.is_empty();
        if !is_gone {
            self.forget_search(&victim);
        }
        for (freed, need) in self.freed.iter_mut().zip(self.needs) {
            freed.count(self.ledger, &need.limit, &need.own_floors, victim, is_gone);
        }
        let nodes = self.ledger.nodes();
        let base = NodeSnapshot {
            reserved: Some(&self.ahead.nodes),
            ..NodeSnapshot::new(nodes, self.pools)
        };
        let single = victim
            .pod
            .and_then(|_| victim.on_nodes(nodes).next())
            .map(|(node, pod)| (node, pod.clone()));
        let on_nodes = if victim.pod.is_some() {
            single.as_slice()
        } else {
            &victim.booking.on_nodes
        };
        for alike in on_nodes
            .chunk_by(|a, b| a.1 == b.1)
            .take_while(|_| self.gang.is_some())
        {
            let (pod, request) = (&alike[0].1, nodes.request(&alike[0].1));
            if is_gone {
                self.removed
                    .add(pod, &request, alike.iter().map(|(node, _)| (*node, 1)));
            } else {
                alike
                    .iter()
                    .for_each(|(node, _)| self.removed.remove(*node, pod, &request));
            }
        }
        // The search ranks nodes in another way once any pod is removed.
        if was_empty != self.removed.is_empty() {
            self.packs.set(None);
        } else if is_gone {
            self.forget_search(&victim);
        }
        let now = NodeSnapshot {
            removed: Some(&self.removed),
            ..base
        };
        for group in &mut self.groups {
            for view in on_nodes
                .chunk_by(|a, b| a.0 == b.0)
                .filter_map(|same| now.view(same[0].0))
            {
                // Removing a pod never lowers the room, so a node without room now had none before.
                let after = room(&group.pod, &view).min(group.count);
                if after > 0 || !is_gone {
                    group.set(&view, after);
                }
            }
        }
    }

    /// The same for a victim that is not in `victims`. A pod must not count twice, by itself and with its wrapper.
    fn count_once(&mut self, victim: Victim<'a>, is_gone: bool) {
        self.has_single_pods |= victim.pod.is_some();
        let others = self.victims.iter().take_while(|_| self.has_single_pods);
        let mut related = others
            .copied()
            .filter(|other| other.booking.slot == victim.booking.slot);
        if victim.pod.is_none() {
            let pods = Vec::from_iter(related);
            pods.iter()
                .filter(|_| is_gone)
                .for_each(|pod| self.count(*pod, false));
            self.count(victim, is_gone);
            pods.iter()
                .filter(|_| !is_gone)
                .for_each(|pod| self.count(*pod, true));
        } else if related.all(|other| other.pod.is_some()) {
            self.count(victim, is_gone);
        }
    }

    /// The victim must not have been removed already.
    pub fn remove(&mut self, victim: Victim<'a>) {
        self.count_once(victim, true);
        self.victims.push(victim);
    }

    pub fn is_met(&self, need: usize) -> bool {
        self.needs[need].is_met(
            self.ahead.of(&self.needs[need].limit),
            self.freed[need].amount(),
        )
    }

    /// Whether the limits are met, and each task group alone has room. The gang cannot fit otherwise.
    pub fn may_fit(&self) -> bool {
        (0..self.needs.len()).all(|need| self.is_met(need))
            && self.groups.iter().all(GroupRoom::is_enough)
    }

    /// Those of these bookings that hold something which the gang lacks. None, if it would lack a limit without them all.
    pub fn worth_removing(&self, bookings: &[&'a Booking]) -> Vec<&'a Booking> {
        let frees = |need: usize, booking: &Booking| {
            Victim::whole(booking).frees(&self.needs[need].limit, self.ledger.quotas())
        };
        let unmet = Vec::from_iter((0..self.needs.len()).filter(|need| !self.is_met(*need)));
        let can_be_met = |need: &usize| {
            let freed = bookings
                .iter()
                .map(|booking| frees(*need, booking))
                .fold(self.freed[*need].amount(), Quantity::plus);
            self.needs[*need].is_met(self.ahead.of(&self.needs[*need].limit), freed)
        };
        if !unmet.iter().all(can_be_met) {
            return Vec::new();
        }
        let lacks_nodes = unmet.is_empty() || !self.has_nodes();
        let helps = |booking: &&Booking| {
            lacks_nodes || unmet.iter().any(|need| !frees(*need, booking).is_zero())
        };
        bookings.iter().copied().filter(helps).collect()
    }

    /// Where the gang would run.
    pub fn place(&self) -> Option<GangPlacement> {
        self.may_fit().then(|| self.place_on_nodes())?
    }

    fn nodes(&self) -> NodeSnapshot<'_> {
        NodeSnapshot {
            removed: Some(&self.removed),
            reserved: Some(&self.ahead.nodes),
            ..NodeSnapshot::new(self.ledger.nodes(), self.pools)
        }
    }

    fn place_on_nodes(&self) -> Option<GangPlacement> {
        let Some(gang) = self.gang else {
            return Some(GangPlacement::default());
        };
        place_gang(&self.nodes(), gang).ok()
    }

    fn has_nodes(&self) -> bool {
        let packs = || {
            let packs = self
                .packs
                .get()
                .unwrap_or_else(|| self.place_on_nodes().is_some());
            self.packs.set(Some(packs));
            packs
        };
        self.groups.iter().all(GroupRoom::is_enough) && (self.to_pack.is_empty() || packs())
    }

    pub fn fits(&self) -> bool {
        (0..self.needs.len()).all(|need| self.is_met(need)) && self.has_nodes()
    }

    /// Removes victims in this order until the gang fits. Returns whether it does.
    pub fn remove_until_fit(&mut self, mut victims: impl Iterator<Item = Victim<'a>>) -> bool {
        let mut failed_searches = 0u32;
        while !self.fits() {
            failed_searches += u32::from(self.may_fit());
            let before = self.victims.len();
            victims
                .by_ref()
                .take(1 << failed_searches.saturating_sub(SINGLE_STEPS).min(30))
                .for_each(|victim| self.remove(victim));
            if self.victims.len() == before {
                return false;
            }
        }
        true
    }

    /// Puts back those of `victims()[range]` that the gang can do without, from the last to the first.
    pub fn put_back_unneeded(&mut self, range: Range<usize>) {
        let may_batch = !self.to_pack.is_empty() && range.len() > PUT_BACK_SINGLY;
        let (mut end, mut batch) = (range.end, 1);
        while end > range.start {
            let (start, packs) = (end.saturating_sub(batch).max(range.start), self.packs.get());
            let back = SmallVec::<[Victim; 1]>::from_iter((start..end).rev().map(|index| {
                let victim = self.victims.remove(index);
                self.count_once(victim, false);
                victim
            }));
            if self.fits() {
                (end, batch) = (start, if may_batch { 2 * batch } else { 1 });
                continue;
            }
            for (index, victim) in (start..).zip(back.iter().rev()) {
                self.count_once(*victim, true);
                self.victims.insert(index, *victim);
            }
            self.packs.set(packs);
            (end, batch) = if back.len() == 1 {
                (start, 1)
            } else {
                (end, back.len() / 2)
            };
        }
    }

    /// The plan to wait for those victims that free some of a limit that the gang needs, or of a node that it will use.
    pub fn plan(&self) -> Option<Plan> {
        Some(self.plan_on(self.place()?.loads))
    }

    /// The same, on the nodes of an earlier plan if they still have its room. Other gangs have planned around those.
    pub fn plan_again(&self, earlier: &Loads) -> Option<Plan> {
        let (fresh, nodes) = (self.place()?.loads, self.nodes());
        let pods = Vec::from_iter(
            self.gang?
                .groups()
                .map(|group| PodToPlace::new(nodes.nodes, &group.requirements)),
        );
        let has_room = |id| {
            nodes
                .view(id)
                .zip(earlier.get(id))
                .is_some_and(|(view, load)| {
                    view.has_room_for(load) && pods.iter().any(|pod| room(pod, &view) > 0)
                })
        };
        let still_holds = earlier.in_all() == fresh.in_all() && earlier.nodes().all(has_room);
        Some(self.plan_on(if still_holds { earlier.clone() } else { fresh }))
    }

    fn plan_on(&self, nodes: Loads) -> Plan {
        let matters = |victim: &Victim| {
            self.is_felt_from_afar(victim)
                || self
                    .needs
                    .iter()
                    .any(|need| !victim.frees(&need.limit, self.ledger.quotas()).is_zero())
                || victim
                    .on_nodes(self.ledger.nodes())
                    .any(|(node, _)| nodes.contains(node))
        };
        let awaited =
            SmallVec::<[Victim; 4]>::from_iter(self.victims.iter().copied().filter(matters));

        Plan::new(
            self.ledger,
            ReservedResources::new(self.needs, nodes),
            &awaited,
            &self.removed,
            self.ahead,
        )
    }
}
