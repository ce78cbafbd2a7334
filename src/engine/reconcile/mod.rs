//! The reconcilers, and the loop that runs them and the dispatcher in turns.
//!
//! A key is the namespace and UID of a wrapper, a schedule or an inherited object, or of a wrapper that is gone and has
//! left pods. Each reconciler keeps its own objects, reads the cache, and asks for requests through an `Outbox`.
//! No reconciler sees another's state: whatever passes between them is routed in this file.

mod booking_requests;
mod cleanup_pod;
mod config_maps;
mod edit_check;
mod explanations;
mod flavors;
mod gate;
mod history;
mod migration;
mod orphans;
mod outbox;
mod plain;
mod plain_events;
mod priority;
mod queue_access;
mod queues;
mod quota_trees;
mod removal;
mod schedules;
mod wrappers;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use muster_api::usage::{Account, Used};
use muster_api::{Labels, Time, WrapperStatus};
use muster_dialects::subtree;
use muster_dispatch::Decision;
use muster_workload::lifecycle::Clock;
use muster_workload::view::{Key, Pod, Raw};
use smol_str::SmolStr;

use self::explanations::Explanations;
use self::history::History;
use self::migration::{InheritedObjects, Migrated};
use self::outbox::Outbox;
use self::plain::{Others, PlainWork};
use self::queues::QueueStatuses;
use self::quota_trees::QuotaTrees;
use self::schedules::{RunChange, Schedules};
pub use self::wrappers::{Waiter, Wrappers, Written, skip_node_fit};
use crate::cache::{Cache, gang_name};
use crate::cluster::{Change, Cluster};
use crate::metrics::Metrics;
use crate::protocol::{Action, Purpose, Reply, Request};
use crate::settings::{Api, Settings};
use crate::watches::ObjectUpdate;
use crate::work_queue::WorkQueue;
use crate::writes::{Due, Writes};

/// Without this limit, many wrappers that need no write would delay the next input.
const STATUS_CHECKS_PER_RUN: usize = 16;
/// No reply arrives and no time passes within a run, so a bug that kept queueing work would block both for ever.
const MAX_PASSES: usize = 64;

/// The state of this replica.
#[derive(Clone, Copy, Default)]
pub struct Replica {
    pub is_leading: bool,
    /// Whether every cache is filled.
    pub is_ready: bool,
    /// Since when it has led and the API server has answered.
    pub present_since: Time,
}

pub struct Reconcilers {
    work: WorkQueue,
    wrappers: Wrappers,
    schedules: Schedules,
    queues: QueueStatuses,
    quota_trees: QuotaTrees,
    inherited: InheritedObjects,
    plain: PlainWork,
    /// Plain work has keys of its own. They are served after the others, once it is known which pods wrappers select.
    plain_work: WorkQueue,
    explanations: Explanations,
    history: History,
    /// The last run stopped at `MAX_PASSES`, and has left work.
    is_cut_short: bool,
    most_pods_stepped: usize,
}

impl Others for (&Wrappers, &InheritedObjects, &WorkQueue) {
    fn wrapper(&self, key: &Key) -> Option<(&Raw, &WrapperStatus)> {
        self.0.object(key).zip(self.0.stored_record(key))
    }

    fn claims(&self, pod: &Pod) -> bool {
        // Nothing would lift the gate of an inherited object's pod.
        self.2.is_selected(pod) || (pod.is_ungated() && self.1.has_pod(pod))
    }
}

impl Reconcilers {
    pub fn new(settings: Arc<Settings>, metrics: Arc<Metrics>) -> Self {
        Self {
            work: WorkQueue::default(),
            wrappers: Wrappers::new(settings.clone(), metrics),
            schedules: Schedules::default(),
            queues: QueueStatuses::default(),
            quota_trees: QuotaTrees::new(settings.quota_preemption),
            plain: PlainWork::new(settings.clone()),
            plain_work: WorkQueue::default(),
            inherited: InheritedObjects::new(settings),
            explanations: Explanations::default(),
            history: History::default(),
            is_cut_short: false,
            most_pods_stepped: 0,
        }
    }

    pub fn wrappers(&self) -> &Wrappers {
        &self.wrappers
    }

    /// The kind and name of an object that another operator started.
    pub fn inherited(&self, key: &Key) -> Option<(&'static str, &str)> {
        self.inherited.kind_and_name(key)
    }

    pub fn most_pods_stepped(&self) -> usize {
        self.most_pods_stepped
    }

    /// Tells the reconcilers of a change, and queues the keys that it concerns.
    pub fn notify(
        &mut self,
        change: Change,
        cluster: &mut Cluster,
        writes: &mut Writes,
        replica: Replica,
        now: Time,
    ) {
        let (work, wrappers) = (&mut self.work, &mut self.wrappers);
        match change {
            Change::Index(affected) => work.add_affected(affected),
            Change::Pod { old, new } => {
                // A standby keeps no feedback, because it would not know when that ceases to hold.
                if replica.is_leading {
                    wrappers.pod_changed(old.as_deref(), new.as_deref(), cluster.queues());
                }
                self.inherited.pod_changed(old.as_ref(), new.as_ref(), work);
            }
            Change::Item { object, exists } => {
                wrappers.item_changed(&object, writes, work);
                if replica.is_leading {
                    wrappers.note_item_state(&object, exists, work, now);
                }
            }
            Change::Plain(keys) => {
                work.extend(
                    keys.iter()
                        .filter_map(|key| self.plain.wrapper_of(key).cloned()),
                );
                self.plain_work.extend(keys);
            }
            Change::Custom(Api::Dialect(dialect), update) => {
                let is_new = !wrappers.contains(&update.key);
                let plain = self.plain.wrapper_changed(
                    dialect,
                    &update,
                    is_new,
                    replica.is_leading.then_some(now),
                );
                self.plain_work.extend(plain);
                self.dialect_object_changed(dialect, update, cluster, writes, replica, now)
            }
            Change::Custom(Api::Schedule, update) => {
                self.schedules.update(&update.key, update.new, work)
            }
            Change::Custom(Api::Subtree(group), update) => self.quota_trees.update(
                &subtree::NAMES[group],
                &update.key,
                update.new,
                writes,
                now,
            ),
            Change::Queue {
                update,
                has_new_spec,
            } => {
                if has_new_spec && replica.is_leading {
                    wrappers.queue_changed(&update.name, cluster.queues(), work);
                }
                self.queues
                    .update(&update.name, update.new.as_ref(), writes, now);
            }
            Change::Namespace(name) => {
                wrappers.rebuild_gangs_in(&name, work);
                self.plain_work
                    .extend(cluster.cache().plain().keys(Some(&name)));
                let others = self.schedules.keys().chain(self.inherited.keys());
                work.extend(others.filter(|key| key.namespace == name).cloned());
            }
            Change::LimitRanges(namespace) => wrappers.rebuild_gangs_in(&namespace, work),
            Change::ResourceQuotas(namespace) => {
                work.extend(wrappers.starting_in(&namespace).cloned())
            }
            Change::NodeLabels(labels) => wrappers.node_labels_changed(&labels, work),
            // A standby has built no gang.
            Change::Classes | Change::DeviceClaims(_) | Change::Flavors if !replica.is_leading => {}
            Change::Classes => wrappers.rebuild_unfinished_gangs(|_| true, work),
            Change::DeviceClaims(namespace) => wrappers.rebuild_claiming_gangs_in(&namespace, work),
            Change::Flavors => {
                wrappers.rebuild_unfinished_gangs(|record| record.backend.is_some(), work)
            }
            Change::KindDiscovered(kind) => {
                wrappers.rebuild_gangs(work.take_kind_waiters(&kind), work)
            }
            Change::KindWatch(kind) => work
                .take_kind_waiters(&kind)
                .iter()
                .for_each(|key| work.add(key)),
            Change::PolicyGaps => work.extend(wrappers.pending().cloned()),
        }
    }

    /// An object of a dialect belongs to `InheritedObjects` while another operator's run of it lasts, and else to
    /// `Wrappers`.
    fn dialect_object_changed(
        &mut self,
        dialect: usize,
        update: ObjectUpdate,
        cluster: &mut Cluster,
        writes: &mut Writes,
        replica: Replica,
        now: Time,
    ) {
        let (clock, (cache, dispatcher)) = (Clock::at(now), cluster.split());
        let out = &mut Outbox::new(&update.key, &clock, writes, &mut self.work);
        let as_wrapper = self.wrappers.object(&update.key);
        let run = match update.new {
            new if !self.inherited.update(
                dialect,
                new.as_ref(),
                as_wrapper,
                replica.is_ready,
                out,
            ) =>
            {
                match new {
                    Some(object) if as_wrapper.is_none() => {
                        self.wrappers.add(dialect, object, cache, out)
                    }
                    new => self.wrappers.update(
                        new,
                        cache,
                        dispatcher.queues(),
                        replica.is_leading,
                        out,
                    ),
                }
            }
            object => {
                if as_wrapper.is_some() {
                    self.wrappers.forget(dispatcher, out);
                }
                object.map(|object| RunChange::new(&object.meta, true))
            }
        };
        self.schedules.run_changed(run, &mut self.work);
    }

    /// Passes a reply to the reconciler that made the request.
    pub fn replied(
        &mut self,
        Purpose { key, action }: &Purpose,
        reply: &Reply,
        cluster: &mut Cluster,
        writes: &mut Writes,
        replica: Replica,
        now: Time,
    ) -> Option<Written> {
        match action {
            Action::ReadConfigMap(_) if gang_name(key).is_some() => {
                self.plain.replied(key, action, reply, now);
                self.plain_work.add(key);
            }
            Action::CreateWrapper
            | Action::UpdateWrapper(_)
            | Action::DeleteWrapper(_)
            | Action::SetCondition(..)
            | Action::RemoveKueueFinalizer => {
                self.plain.replied(key, action, reply, now);
                self.plain_work.add(key);
            }
            Action::QueueStatus(name) => self.queues.replied(name, reply.object(), writes, now),
            Action::ListUsage | Action::SaveUsage(_) | Action::DeleteUsage(_) => {
                self.history.replied(action, reply, cluster.split().1, now)
            }
            Action::SubtreeStatus => self.quota_trees.replied(key, reply.object(), writes, now),
            _ if self.schedules.contains(key) => {
                self.schedules.replied(key, action, reply, &mut self.work)
            }
            _ if self.inherited.contains(key) => {
                self.inherited
                    .replied(key, action, reply, cluster.cache().index());
                self.work.add(key);
            }
            Action::Event(_) => {}
            // Without its nomination, the pod could take the node that another pod of its gang needs.
            Action::Nominate(_) if reply.is_throttled_or_unknown() => self.work.add(key),
            Action::Nominate(uid) => {
                let pod = cluster.cache().index().pod(&key.namespace, uid);
                if let Some(pod) = gate::nominated(pod, reply) {
                    self.work.add_affected(cluster.assume_pod(pod));
                }
                self.work.add(key);
            }
            _ => {
                let clock = Clock::at(now);
                let out = &mut Outbox::new(key, &clock, writes, &mut self.work);
                let (cache, queues) = (cluster.cache(), cluster.queues());
                let (written, run) =
                    self.wrappers
                        .replied(action, reply, cache, queues, replica.is_leading, out);
                self.schedules.run_changed(run, &mut self.work);
                self.work.add(key);
                // A Wrapper that waits again must get its work's present size before it can be admitted.
                let work = self.plain.work_of(key).filter(|_| written.is_some());
                self.plain_work.extend(work.cloned());
                return written;
            }
        }
        None
    }

    /// A new leader has booked nothing yet.
    pub fn requeue_all(&mut self, cache: &Cache) {
        self.plain_work.extend(self.plain.start(cache));
        let with_pods = self
            .wrappers
            .keys()
            .chain(self.inherited.keys())
            .chain(cache.index().wrappers());
        self.work
            .extend(with_pods.chain(self.schedules.keys()).cloned());
    }

    pub fn run(&mut self, cluster: &mut Cluster, writes: &mut Writes, replica: Replica, now: Time) {
        self.most_pods_stepped = 0;
        if !replica.is_leading {
            self.work.clear();
            self.plain_work.clear();
        } else if replica.is_ready {
            self.follow_history(cluster);
            self.merge_quota_trees(cluster, writes, now);
            self.work.advance_to(now);
            self.plain_work.advance_to(now);
            self.settle(cluster, writes, replica, now);
            if self.plain.catch_up_deadline().is_none()
                && !self.history.is_awaited()
                && self.explanations.start_slice(cluster.split().1, now)
            {
                self.settle(cluster, writes, replica, now);
                self.explanations
                    .finish_slice(cluster.split().1, writes, now);
            }
            self.write_deferred(cluster, writes, replica, now);
            // A step that wrote a status can also have freed room, as when a deadline has just passed.
            self.settle(cluster, writes, replica, now);
            if cluster.dispatcher().meter().began().is_some() {
                self.history.run(cluster.split().1, writes, now);
            }
        }
        self.wrappers.compact_idle(cluster.cache());
    }

    pub fn next_run(&self, cluster: &Cluster) -> Option<Time> {
        let at_once =
            (self.is_cut_short || cluster.queues().has_changed_statuses()).then(Time::default);
        [
            at_once,
            self.history.next_run(),
            self.work.next_delayed(),
            self.plain_work.next_delayed(),
            self.plain.catch_up_deadline().or_else(|| {
                self.explanations
                    .next_slice(cluster.dispatcher())
                    .filter(|_| !self.history.is_awaited())
            }),
        ]
        .into_iter()
        .flatten()
        .min()
    }

    /// Must come before any step, which would release the bookings of the runs that have ended.
    fn follow_history(&mut self, cluster: &mut Cluster) {
        let (cache, dispatcher) = cluster.split();
        for (key, run) in self.wrappers.take_ended() {
            self.history.record(&key, run, dispatcher);
        }
        self.history.restore(dispatcher, |interval, dispatcher| {
            self.wrappers
                .ended_between(interval, cache, dispatcher.queues())
        });
    }

    /// See `History::finish`.
    pub fn finish_history(&mut self, cluster: &mut Cluster, now: Time) -> Vec<(Action, Request)> {
        self.follow_history(cluster);
        self.history.finish(cluster.split().1, now)
    }

    pub fn counted_usage(&self, cluster: &Cluster, now: Time) -> BTreeMap<Account, Used> {
        self.history.counted(cluster.dispatcher(), now)
    }

    fn merge_quota_trees(&mut self, cluster: &mut Cluster, writes: &mut Writes, now: Time) {
        if self
            .quota_trees
            .merge(writes, now)
            .is_some_and(|forest| cluster.set_quota_forest(forest))
        {
            self.wrappers.quota_trees_changed(&mut self.work);
        }
    }

    /// Reconciles the queued keys and runs a dispatch cycle, in turns, until neither has anything new.
    fn settle(&mut self, cluster: &mut Cluster, writes: &mut Writes, replica: Replica, now: Time) {
        for _ in 0..MAX_PASSES {
            let index = cluster.cache().index();
            let nested = Vec::from_iter(
                self.work
                    .ready()
                    .iter()
                    .flat_map(|key| self.wrappers.nested_with(key, index)),
            );
            self.work.extend(nested);
            let clock = || Clock::after_downtime(replica.present_since, now);
            loop {
                if let Some(key) = self.work.pop() {
                    self.reconcile(&key, cluster, writes, &clock(), false);
                } else if let Some(key) = self.plain_work.pop() {
                    self.reconcile_plain(&key, cluster.cache(), writes, &clock(), false);
                } else {
                    break;
                }
            }
            self.plain.finish_pass(now);
            let may_dispatch = self.plain.catch_up_deadline().is_none();
            for decision in may_dispatch
                .then(|| cluster.split().1.cycle(now))
                .into_iter()
                .flatten()
            {
                self.take_decision(decision, cluster, now);
            }
            self.is_cut_short = !self.work.ready().is_empty();
            if !self.is_cut_short {
                return;
            }
        }
        // A release build goes on serving the other tenants. Under test, it is a failure.
        tracing::error!(wrappers = ?self.work.ready(), "dispatch does not settle, which is a bug in Muster");
        debug_assert!(false, "dispatch does not settle: {:?}", self.work.ready());
    }

    /// The wrapper's next step stores the decision, and a later one acts on it.
    fn take_decision(&mut self, decision: Decision, cluster: &mut Cluster, now: Time) {
        let key = match decision {
            Decision::Admit(key, assignment) => {
                let (cache, dispatcher) = cluster.split();
                self.wrappers
                    .admit(&key, assignment, cache, dispatcher, now);
                key
            }
            Decision::Release(key, pod) => {
                self.work.add_affected(cluster.note_released(pod));
                key
            }
            Decision::Explain(key)
            | Decision::Preempt(key)
            | Decision::Evict(key)
            | Decision::Shrink(key, _) => key,
        };
        self.work.add(&key);
    }

    /// With `is_status_due`, a wrapper's status is written even if it holds no new decision.
    fn reconcile(
        &mut self,
        key: &Key,
        cluster: &mut Cluster,
        writes: &mut Writes,
        clock: &Clock,
        is_status_due: bool,
    ) {
        self.work.cancel_delayed(key);
        let out = &mut Outbox::new(key, clock, writes, &mut self.work);
        let assume = |pods: Vec<Pod>, cluster: &mut Cluster, out: &mut Outbox| {
            pods.into_iter()
                .for_each(|pod| out.work().add_affected(cluster.assume_pod(pod)));
        };
        let is_in_scope = cluster.cache().is_in_scope(&key.namespace);
        if is_in_scope {
            let released = cleanup_pod::reconcile(
                self.wrappers.stored_record(key),
                cluster.cache(),
                cluster.dispatcher(),
                out,
            );
            assume(Vec::from_iter(released), cluster, out);
        }
        let (cache, dispatcher) = cluster.split();
        if self.wrappers.contains(key) {
            let stepped = self
                .wrappers
                .reconcile(cache, dispatcher, is_status_due, out);
            self.most_pods_stepped = self.most_pods_stepped.max(stepped.pods);
            assume(stepped.assumed, cluster, out);
        } else if self.schedules.contains(key) {
            if is_in_scope {
                let find_run = |run: &Key| {
                    self.wrappers
                        .as_run(run)
                        .or_else(|| self.inherited.as_run(run))
                };
                self.schedules.reconcile(cache.kinds(), find_run, out);
            }
        } else if self.inherited.contains(key) {
            match self.inherited.reconcile(cache, dispatcher, out) {
                Migrated::NotYet => {}
                Migrated::Deleted(run) => self.schedules.run_changed(Some(run), out.work()),
                Migrated::ToWrapper(dialect, object) => self.wrappers.adopt(dialect, object),
            }
        } else {
            self.wrappers.forget(dispatcher, out);
            assume(gate::regated(cluster.cache().index(), out), cluster, out);
            let (cache, dispatcher) = cluster.split();
            orphans::reconcile(cache, dispatcher, out);
        }
        if let Some(at) = clock.next_deadline() {
            self.work.add_at(key, at);
        }
    }

    fn reconcile_plain(
        &mut self,
        key: &Key,
        cache: &Cache,
        writes: &mut Writes,
        clock: &Clock,
        is_status_due: bool,
    ) {
        self.plain_work.cancel_delayed(key);
        let others = (&self.wrappers, &self.inherited, &self.work);
        let out = &mut Outbox::new(key, clock, writes, &mut self.plain_work);
        if let Some((wrapper, check)) = self.plain.reconcile(cache, &others, is_status_due, out)
            && self.wrappers.set_check(&wrapper, check)
        {
            self.work.add(&wrapper);
        }
        if let Some(at) = clock.next_deadline() {
            self.plain_work.add_at(key, at);
        }
    }

    /// Writes the statuses and Events that only inform, as far as the rate limit allows.
    fn write_deferred(
        &mut self,
        cluster: &mut Cluster,
        writes: &mut Writes,
        replica: Replica,
        now: Time,
    ) {
        let (cache, dispatcher) = cluster.split();
        for name in dispatcher.take_changed_queues() {
            match cache.quota_forest().sources.get(name.as_str()) {
                Some(subtree) => self.quota_trees.defer_status(subtree, writes, now),
                None => self.queues.defer_status(&name, writes, now),
            }
        }
        for _ in 0..STATUS_CHECKS_PER_RUN {
            if !writes.may_write_deferred(now) {
                return;
            }
            match writes.statuses().pop_due(now) {
                Some(Due::Queue(name)) => {
                    self.queues
                        .write_status(&name, cluster.queues(), writes, now)
                }
                Some(Due::Subtree(key)) => self.quota_trees.write_status(
                    &key,
                    cluster.cache(),
                    cluster.queues(),
                    writes,
                    now,
                ),
                Some(Due::Running(key) | Due::Waiting(key)) => self.reconcile(
                    &key,
                    cluster,
                    writes,
                    &Clock::after_downtime(replica.present_since, now),
                    true,
                ),
                Some(Due::Plain(key)) => {
                    let clock = Clock::after_downtime(replica.present_since, now);
                    self.reconcile_plain(&key, cluster.cache(), writes, &clock, true)
                }
                None if writes.send_event(now, |key| self.wrappers.contains(key)) => {}
                None => return,
            }
        }
    }

    /// Books everything as it is stored, and advances no record. Returns the wrappers that wait. `writes` is never
    /// sent.
    pub fn book_as_stored(
        &mut self,
        cluster: &mut Cluster,
        writes: &mut Writes,
        config_maps: &BTreeMap<(SmolStr, String), Labels>,
        has_nodes: bool,
        now: Time,
    ) -> BTreeMap<Key, Waiter> {
        self.merge_quota_trees(cluster, writes, now);
        let keys = self
            .wrappers
            .keys()
            .chain(self.inherited.keys())
            .chain(cluster.cache().index().wrappers());
        let mut waiting = BTreeMap::new();
        for key in BTreeSet::from_iter(keys.cloned()) {
            let clock = Clock::at(now);
            // This books orphans and inherited pods, and makes a wrapper of an inherited object that is still to run.
            if !self.wrappers.contains(&key) {
                self.reconcile(&key, cluster, writes, &clock, false);
            }
            let (cache, dispatcher) = cluster.split();
            let out = &mut Outbox::new(&key, &clock, writes, &mut self.work);
            let waiter =
                self.wrappers
                    .book_as_stored(config_maps, has_nodes, cache, dispatcher, out);
            waiting.extend(waiter.map(|waiter| (key.clone(), waiter)));
        }
        waiting
    }
}
