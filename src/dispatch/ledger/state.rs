//! The ledger. Each setter keeps queues, ResourceQuotas, nodes and bookings in step, and records a `ClusterEvent` for
//! what has changed. Setting something to the value that it already has records nothing, and so causes no scheduling.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use muster_api::{RecentUsage, Resources, Time, Why};
use muster_workload::view::{DisruptionBudget, Key, Node, Pod, PodInfo, Quota};
use smol_str::SmolStr;

use super::booking::GroupIndex;
use super::bookings::Bookings;
use super::victim::VictimId;
use crate::model::{
    Assignment, BookingRequest, ChargedQueues, ClusterEvent, Decision, Domains, End, EventLog,
};
use crate::nodes::{NodeId, NodeSnapshot, Nodes, Placement};
use crate::quota::{QueuePath, Queues, ReadQueueSpec, ResourceQuotas};

#[derive(Clone, Debug, Default)]
pub struct Ledger {
    queues: Queues,
    quotas: ResourceQuotas,
    nodes: Nodes,
    bookings: Bookings,
    /// By namespace and name.
    disruption_budgets: BTreeMap<SmolStr, BTreeMap<SmolStr, DisruptionBudget>>,
    events: EventLog,
    /// The time for which predictions have been raised.
    now: Time,
    /// The users whose charge has changed, while any queue limits users.
    changed_users: BTreeSet<SmolStr>,
}

/// Reading.
impl Ledger {
    pub fn new(queues: Queues) -> Self {
        Self {
            queues,
            ..Self::default()
        }
    }

    pub fn queues(&self) -> &Queues {
        &self.queues
    }

    pub fn quotas(&self) -> &ResourceQuotas {
        &self.quotas
    }

    pub fn nodes(&self) -> &Nodes {
        &self.nodes
    }

    pub fn bookings(&self) -> &Bookings {
        &self.bookings
    }

    pub fn disruption_budgets(
        &self,
        namespace: &str,
    ) -> Option<&BTreeMap<SmolStr, DisruptionBudget>> {
        self.disruption_budgets.get(namespace)
    }

    pub fn events(&self) -> &EventLog {
        &self.events
    }
}

/// Following the cluster.
impl Ledger {
    /// Returns whether the spec has changed.
    pub fn set_queue(&mut self, name: &str, spec: Option<ReadQueueSpec>) -> bool {
        let has_changed = self.queues.set(name, spec);
        let nodes = NodeSnapshot::new(&self.nodes, &[]);
        self.queues
            .count_nodes_of_flavors(nodes.views().map(|view| view.node));
        self.record_if(has_changed, ClusterEvent::QueueSpecChanged);
        has_changed
    }

    pub fn set_out_of_stock(&mut self, flavor: &str, until: Option<Time>) {
        let has_changed = self.queues.set_out_of_stock(flavor, until);
        self.record_if(has_changed, ClusterEvent::QueueSpecChanged);
    }

    pub fn restore_recent_usage(&mut self, queue: &str, stored: &RecentUsage) {
        self.queues.restore_recent_usage(queue, stored);
        self.events.record(ClusterEvent::Other);
    }

    /// Raises a queue's account, and its ancestors', to at least these figures. Nothing lowers it again.
    pub fn raise_account(&mut self, queue: &str, usage: &Resources, running: u32) {
        let (known, path) = (
            self.queues.account(queue).clone(),
            self.queues.acquire_path(&queue.into()),
        );
        self.queues.charge(&path, |account| {
            account.usage.add(&usage.beyond(&known.usage));
            account.running += running.saturating_sub(known.running);
        });
        path.iter()
            .for_each(|queue| self.events.record(ClusterEvent::BookingChanged(queue)));
        self.events.record(ClusterEvent::Other);
    }

    pub fn set_node(&mut self, name: &SmolStr, node: Option<Node>) {
        let (before, new) = (self.nodes.get(name), self.nodes.with_devices(name, node));
        if !self.nodes.has(name, &new) {
            before
                .iter()
                .for_each(|old| self.queues.count_node(old, Resources::subtract));
            new.node
                .iter()
                .for_each(|new| self.queues.count_node(new, Resources::add));
            self.nodes.set(name, new);
            self.events.record(ClusterEvent::NodeChanged);
        }
    }

    /// `pods` are those of the namespace.
    pub fn set_quota<'a>(
        &mut self,
        namespace: &SmolStr,
        name: &SmolStr,
        quota: Option<Quota>,
        pods: impl Iterator<Item = &'a Arc<Pod>>,
    ) {
        if self.quotas.set(namespace, name, quota, pods) {
            for booking in self
                .bookings
                .iter()
                .filter(|booking| booking.key.namespace == *namespace)
            {
                self.quotas.reserve(&booking.key, &booking.request.gang);
            }
        }
        self.events
            .record(ClusterEvent::ResourceQuotaChanged(namespace.clone()));
        if !self.quotas.exist_in(namespace) {
            self.events.forget_namespace(namespace);
        }
    }

    pub fn forget_quota_pod_usage(&mut self) {
        self.quotas.forget_pod_usage();
        self.events.record(ClusterEvent::QueueSpecChanged);
    }

    pub fn set_disruption_budget(
        &mut self,
        namespace: &SmolStr,
        name: &SmolStr,
        budget: Option<DisruptionBudget>,
    ) {
        let budgets = self
            .disruption_budgets
            .entry(namespace.clone())
            .or_default();
        match budget {
            Some(budget) => budgets.insert(name.clone(), budget),
            None => budgets.remove(name),
        };
        if budgets.is_empty() {
            self.disruption_budgets.remove(namespace);
        }
    }

    /// Any pod of the cluster has appeared, changed or gone.
    pub fn set_pod(&mut self, old: Option<&Pod>, new: Option<&Pod>) {
        let (old, new) = (
            old.filter(|pod| pod.is_live()),
            new.filter(|pod| pod.is_live()),
        );
        if old.map(|pod| (&pod.node, &pod.info)) == new.map(|pod| (&pod.node, &pod.info)) {
            return;
        }
        // The new pod is added first, so that a deleted node keeps its row while the pod stays on it.
        if let Some((pod, node)) = new.and_then(|pod| Some((pod, pod.node.as_ref()?))) {
            self.nodes.add_pod(node, &pod.info);
            self.events.record(ClusterEvent::Other);
        }
        if let Some((pod, node)) = old.and_then(|pod| Some((pod, pod.node.as_ref()?))) {
            self.nodes.remove_pod(node, &pod.info);
            self.events.record(ClusterEvent::NodeRoomFreed);
        }
        if let Some(namespace) = old
            .or(new)
            .map(Pod::namespace)
            .filter(|namespace| self.quotas.exist_in(namespace))
        {
            old.iter()
                .for_each(|pod| self.quotas.count_pod(&pod.info, Resources::subtract));
            new.iter()
                .for_each(|pod| self.quotas.count_pod(&pod.info, Resources::add));
            self.events.record(old.map_or(ClusterEvent::Other, |_| {
                ClusterEvent::ResourceQuotaChanged(namespace.clone())
            }));
        }
    }

    pub fn set_booking(&mut self, key: &Key, mut request: BookingRequest) {
        if !request.is_empty() || self.bookings.get(key).is_some() {
            let (slot, is_empty) = (self.booking_in(key, &request.queues), request.is_empty());
            // The pods of a deleted wrapper have no user of their own.
            if request.sort_key.user.is_empty() {
                request.sort_key.user = self.bookings.at(slot).request.sort_key.user.clone();
            }
            self.set_user(slot, &request.sort_key.user);
            let booking = self.bookings.at_mut(slot);
            let mut has_freed = booking.replace_request(request, &mut self.nodes);
            has_freed |=
                booking.has_all_nodes() && !booking.unreserve_nodes(&mut self.nodes).is_empty();
            booking.is_new = false;
            self.record_if(has_freed, ClusterEvent::NodeRoomFreed);
            self.recount(slot);
            if is_empty {
                self.record_booking_changed(slot, true);
                self.queues.release_path(&self.bookings.remove(slot).path);
            }
        }
    }

    fn set_user(&mut self, slot: usize, user: &SmolStr) {
        if self.bookings.at(slot).request.sort_key.user != *user {
            self.note_user(slot);
            self.bookings.set_user(slot, user);
            self.changed_users
                .extend(self.queues.limits_users().then(|| user.clone()));
        }
    }

    fn note_user(&mut self, slot: usize) {
        if self.queues.limits_users() {
            let user = &self.bookings.at(slot).request.sort_key.user;
            self.changed_users.insert(user.clone());
        }
    }

    pub fn take_changed_users(&mut self) -> BTreeSet<SmolStr> {
        std::mem::take(&mut self.changed_users)
    }

    /// Raises each prediction that its run has outlived by now. Returns whether there was any.
    pub fn raise_predictions(&mut self, now: Time) -> bool {
        self.now = now;
        let due = self.bookings.by_end(None);
        let outlived = due
            .take_while(|booking| booking.end() <= End::By(now))
            .filter(|booking| booking.predicted_end().is_some());
        let slots = Vec::from_iter(outlived.map(|booking| booking.slot));
        slots.iter().for_each(|slot| self.recount(*slot));
        !slots.is_empty()
    }

    fn record_booking_changed(&mut self, slot: usize, affects_plans: bool) {
        self.record_if(affects_plans, ClusterEvent::Other);
        self.bookings
            .at(slot)
            .path
            .iter()
            .for_each(|queue| self.events.record(ClusterEvent::BookingChanged(queue)));
    }

    pub(super) fn nodes_mut(&mut self) -> &mut Nodes {
        &mut self.nodes
    }

    pub(super) fn record_if(&mut self, condition: bool, event: ClusterEvent) {
        if condition {
            self.events.record(event);
        }
    }

    /// The slot of a wrapper's booking, which is created, or moved to these queues, if need be.
    fn booking_in(&mut self, key: &Key, queues: &ChargedQueues) -> usize {
        match self
            .bookings
            .get(key)
            .map(|booking| (booking.slot, booking.request.queues == *queues))
        {
            Some((slot, true)) => slot,
            known => {
                let path = self.queues.acquire_path(queues);
                let slot =
                    known.map_or_else(|| self.bookings.insert(key, path.clone()), |(slot, _)| slot);
                if known.is_some() {
                    self.record_booking_changed(slot, true);
                    self.charge(slot, Resources::NONE, false);
                    self.bookings.set_indexed(slot, false);
                    self.queues.release_path(&std::mem::replace(
                        &mut self.bookings.at_mut(slot).path,
                        path,
                    ));
                }
                self.bookings.set_indexed(slot, true);
                self.record_booking_changed(slot, true);
                slot
            }
        }
    }

    fn charge(&mut self, slot: usize, charge: Resources, is_running: bool) {
        let booking = self.bookings.at_mut(slot);
        let was_running = booking.summary.is_running;
        if (&booking.charged, was_running) == (&charge, is_running) {
            return;
        }
        self.queues.charge(&booking.path, |account| {
            account.usage.subtract(&booking.charged);
            account.usage.add(&charge);
            account.running = account.running + u32::from(is_running) - u32::from(was_running);
        });
        if (was_running && !is_running) || !charge.covers(&booking.charged) {
            booking
                .path
                .iter()
                .for_each(|queue| self.events.record(ClusterEvent::QueueUsageFell(queue)));
        }
        (booking.charged, booking.summary.is_running) = (charge, is_running);
        self.note_user(slot);
        self.record_booking_changed(slot, true);
    }

    /// Brings queues, ResourceQuotas and indexes up to date with a booking that has changed.
    fn recount(&mut self, slot: usize) {
        let booking = self.bookings.at(slot);
        if self.quotas.reserve(&booking.key, &booking.request.gang) {
            self.events.record(ClusterEvent::ResourceQuotaChanged(
                booking.key.namespace.clone(),
            ));
        }
        let (summary, on_nodes) = (
            booking.summarize(self.now),
            booking.find_on_nodes(&self.nodes),
        );
        let has_changed = summary != booking.summary;
        let affects_plans = on_nodes != booking.on_nodes
            || (summary.end, summary.admitted) != (booking.summary.end, booking.summary.admitted);
        if has_changed || affects_plans {
            self.record_booking_changed(slot, affects_plans);
        }
        self.charge(
            slot,
            self.bookings.at(slot).request.charge(),
            summary.is_running,
        );
        self.bookings.at_mut(slot).on_nodes = on_nodes;
        if has_changed {
            self.bookings.set_indexed(slot, false);
            self.bookings.at_mut(slot).summary = summary;
            self.bookings.set_indexed(slot, true);
        }
    }
}

/// Booking the decisions of a cycle.
impl Ledger {
    /// Counts a wrapper as pending in these queues, until the path is given to `remove_pending`.
    pub fn add_pending(&mut self, queues: &ChargedQueues) -> QueuePath {
        let path = self.queues.acquire_path(queues);
        self.queues.count_pending(&path, 1);
        path
    }

    pub fn remove_pending(&mut self, path: &QueuePath) {
        self.queues.count_pending(path, -1);
        self.queues.release_path(path);
    }

    /// See `Queues::refresh_shares`.
    pub fn refresh_shares(&mut self, now: Time) -> bool {
        self.queues.refresh_shares(now)
    }

    pub fn mark_fair_shares(&mut self) {
        self.queues.mark_fair_shares();
    }

    pub fn take_changed_statuses(&mut self) -> BTreeSet<SmolStr> {
        self.queues.take_changed_statuses()
    }

    /// Books an admitted gang on the nodes that were found for it. The pods of its last attempt stay charged.
    pub fn admit(
        &mut self,
        key: &Key,
        mut request: BookingRequest,
        found: Vec<Placement>,
    ) -> Assignment {
        let slot = self.booking_in(key, &request.queues);
        self.set_user(slot, &request.sort_key.user);
        let booking = self.bookings.at_mut(slot);
        request.unbooked_pods = std::mem::take(&mut booking.request.unbooked_pods);
        booking.replace_request(request, &mut self.nodes);
        booking.assume(found, &mut self.nodes);
        booking.is_new = true;
        self.recount(slot);
        self.bookings.at(slot).assignment(&self.nodes)
    }

    /// Marks a victim as evicted, with the message that its wrapper will get.
    pub fn evict(&mut self, victim: &VictimId, message: String) -> Option<Decision> {
        let pod = victim.find(&self.bookings)?.pod.cloned();
        let booking = self.bookings.get_mut(&victim.key)?;
        match &pod {
            Some(pod) => _ = booking.shrunk.insert(pod.uid.clone(), message),
            None => booking.eviction = Some(message),
        }
        let slot = booking.slot;
        self.recount(slot);
        Some(pod.map_or(Decision::Evict(victim.key.clone()), |pod| {
            Decision::Shrink(victim.key.clone(), pod)
        }))
    }

    /// Takes back an eviction that has not been carried out.
    pub fn spare(&mut self, key: &Key) {
        if let Some(booking) = self.bookings.get_mut(key) {
            booking.eviction = None;
            let slot = booking.slot;
            self.recount(slot);
        }
    }

    /// Forgets the assumed pods that no longer fit their nodes, and returns their wrappers.
    pub fn revalidate_assumed_pods(&mut self) -> Vec<Key> {
        let mut keys = Vec::from_iter(self.nodes.take_to_revalidate());
        keys.retain(|key| {
            let slot = self
                .bookings
                .get_mut(key)
                .and_then(|booking| booking.revalidate(&mut self.nodes).then_some(booking.slot));
            self.record_if(slot.is_some(), ClusterEvent::NodeRoomFreed);
            slot.inspect(|slot| self.recount(*slot)).is_some()
        });
        keys
    }

    /// Finds nodes for a booking's members that have none, and reserves nodes for those that find none. Returns why
    /// some have found none. The caller must follow this with `record_node_reservations`.
    pub fn place_members(&mut self, slot: usize) -> Option<Why> {
        let (booking, mut why) = (self.bookings.at_mut(slot), None);
        let spec = self.queues.tree().effective(booking.path.queue());
        let lacking =
            Vec::from_iter((0..booking.placements.len()).filter(|item| booking.lacks_nodes(*item)));
        booking.unreserve_nodes(&mut self.nodes);
        for item in &lacking {
            why = booking
                .place_members(*item, &spec.pools, &mut self.nodes)
                .or(why);
            booking.reserve_nodes(*item, &mut self.nodes);
        }
        let awaits_nodes = booking.awaits_requested_nodes();
        if awaits_nodes {
            booking.place_on_requested_nodes(&mut self.nodes);
        }
        if awaits_nodes || !lacking.is_empty() {
            // An item that has not begun may have given up its assumed pods.
            let before = booking.on_nodes.clone();
            self.recount(slot);
            self.record_if(
                self.bookings.at(slot).on_nodes != before,
                ClusterEvent::NodeRoomFreed,
            );
        }
        why
    }

    /// Replaces a booking's node reservations. The caller must follow this with `record_node_reservations`.
    pub fn set_node_reservations(
        &mut self,
        slot: usize,
        reservations: Vec<(NodeId, Arc<PodInfo>)>,
        is_preempting: bool,
    ) {
        let booking = self.bookings.at_mut(slot);
        booking.unreserve_nodes(&mut self.nodes);
        reservations
            .iter()
            .for_each(|(id, pod)| self.nodes.reserve(*id, pod));
        (booking.node_reservations, booking.is_preempting) = (reservations, is_preempting);
    }

    /// Records an event if a booking's node reservations differ from `before`. They are made afresh in each cycle, so an
    /// event for each step of that would keep the dispatcher from ever coming to rest.
    pub fn record_node_reservations(&mut self, slot: usize, before: &[(NodeId, Arc<PodInfo>)]) {
        self.record_if(
            self.bookings.at(slot).node_reservations != before,
            ClusterEvent::NodeRoomFreed,
        );
    }

    /// Forgets one assumed pod of a group, to make way for a real pod: one on the `wanted` node if there is any. Returns its
    /// node, as in `Placement::nodes`.
    pub fn take_assumed_pod(
        &mut self,
        slot: usize,
        (item, group): GroupIndex,
        wanted: Option<NodeId>,
    ) -> Option<Option<NodeId>> {
        let booking = self.bookings.at_mut(slot);
        let assumed = &mut booking.placements[item][group].nodes;
        let index = wanted.and_then(|_| assumed.iter().rposition(|node| *node == wanted));
        let node = assumed.remove(index.or(assumed.len().checked_sub(1))?);
        self.nodes.forget(
            &booking.key,
            &booking.group((item, group)).requirements.info,
            &[node],
        );
        Some(node)
    }

    /// Replaces a gated pod of a group by the same pod past the gate, and charges its queues `more`. The caller must
    /// follow its last call for a booking with `finish_release`.
    pub fn release_pod(
        &mut self,
        slot: usize,
        (item, group): GroupIndex,
        index: usize,
        pod: Arc<Pod>,
        more: &Resources,
    ) {
        pod.node
            .iter()
            .for_each(|node| self.nodes.add_pod(node, &pod.info));
        let booking = self.bookings.at_mut(slot);
        booking.request.gang.items[item].groups[group].pods[index] = pod;
        if !more.is_empty() {
            let (charge, is_running) = (
                [&booking.charged, more].into_iter().cloned().sum(),
                booking.summary.is_running,
            );
            self.charge(slot, charge, is_running);
        }
    }

    pub fn set_domains(&mut self, slot: usize, (item, group): GroupIndex, domains: Domains) {
        self.bookings.at_mut(slot).placements[item][group].domains = domains;
    }

    /// `has_freed_room` says that a released pod is smaller than its assumed pod, or went to another node.
    pub fn finish_release(&mut self, slot: usize, has_freed_room: bool) {
        self.record_if(has_freed_room, ClusterEvent::NodeRoomFreed);
        self.recount(slot);
    }
}
