//! What the engine and the simulator use: they tell the dispatcher what exists, run cycles, and carry out its decisions.

use std::collections::BTreeSet;
use std::sync::Arc;

use muster_api::usage::{Hours, Run, Totals, UsageSpec, first_of_days};
use muster_api::{
    Budget, GroupAssignment, Labels, ReadError, RecentUsage, Resources, Span, Time, Why,
};
use muster_workload::devices::DeviceCatalog;
use muster_workload::view::{DisruptionBudget, Key, Node, Pod, Quota, Uid};
use smol_str::SmolStr;

use crate::explain::{Forecast, Inquiry};
use crate::gang_claims::device_warnings;
use crate::gate::{may_skip_nomination, node_to_skip_gate};
use crate::history::{Budgets, Meter, Predictions};
use crate::ledger::{Booking, Ledger};
use crate::model::{
    BookingRequest, ChargedQueues, Decision, FitUpdate, Gang, PendingGang, QueueId,
};
use crate::quota::{Queues, ReadQueueSpec};
use crate::scheduler::Scheduler;

/// About how many gangs one slice of a refresh tries.
pub const EXPLANATION_SLICE: usize = 256;

#[derive(Clone, Debug, Default)]
pub struct Dispatcher {
    scheduler: Scheduler,
    forecast: Forecast,
    predictions: Predictions,
    meter: Meter,
    budgets: Budgets,
    /// The classes whose messages the refresh that is under way has yet to ask for.
    classes_to_explain: Vec<(QueueId, usize)>,
    is_forecast_due: bool,
    /// The value of `Scheduler::version` that explanations are up to date with.
    explained_version: u64,
}

/// Telling the dispatcher what exists.
impl Dispatcher {
    /// Without the default queue, `root.default` exists only if it has a spec.
    pub fn new(has_default_queue: bool) -> Self {
        Self {
            scheduler: Scheduler::new(Ledger::new(Queues::new(has_default_queue))),
            ..Self::default()
        }
    }

    /// Returns whether the spec has changed.
    pub fn set_queue(&mut self, name: &str, mut spec: Option<ReadQueueSpec>) -> bool {
        let valid = spec.as_mut().and_then(|spec| spec.as_mut().ok());
        let budget = valid.as_ref().and_then(|spec| spec.budget.as_ref());
        let is_over_budget = self.budgets.set(name, budget);
        valid
            .into_iter()
            .for_each(|spec| spec.is_over_budget = is_over_budget);
        self.scheduler.set_queue(name, spec)
    }

    /// Has every queue try a flavor last until this time, unless a later time is set already.
    pub fn set_out_of_stock(&mut self, flavor: &str, until: Time) {
        let until = self.queues().out_of_stock_until(flavor).max(Some(until));
        self.scheduler.ledger_mut().set_out_of_stock(flavor, until);
    }

    pub fn set_node(&mut self, name: &SmolStr, node: Option<Node>) {
        self.scheduler.ledger_mut().set_node(name, node);
    }

    /// An object that cannot be read counts as absent.
    pub fn set_fit_object(&mut self, update: FitUpdate) -> Result<(), ReadError> {
        self.scheduler.ledger_mut().set_fit_object(update)
    }

    pub fn set_namespace_labels(&mut self, name: &SmolStr, labels: Option<Labels>) {
        self.scheduler
            .ledger_mut()
            .set_namespace_labels(name, labels);
    }

    /// `pods` are those of the namespace.
    pub fn set_quota<'a>(
        &mut self,
        namespace: &SmolStr,
        name: &SmolStr,
        quota: Option<Quota>,
        pods: impl Iterator<Item = &'a Arc<Pod>>,
    ) {
        self.scheduler
            .ledger_mut()
            .set_quota(namespace, name, quota, pods);
    }

    pub fn set_disruption_budget(
        &mut self,
        namespace: &SmolStr,
        name: &SmolStr,
        budget: Option<DisruptionBudget>,
    ) {
        self.scheduler
            .ledger_mut()
            .set_disruption_budget(namespace, name, budget);
    }

    /// Any pod of the cluster has appeared, changed or gone.
    pub fn set_pod(&mut self, old: Option<&Pod>, new: Option<&Pod>) {
        self.scheduler.ledger_mut().set_pod(old, new);
    }

    /// Adds, changes or with `None` removes a waiting wrapper.
    pub fn set_pending(&mut self, key: &Key, mut pending: Option<PendingGang>) {
        if let Some(new) = &mut pending {
            new.predicted = new
                .kind
                .and_then(|kind| self.predictions.predict(&kind))
                .or(new.predicted);
        }
        let queue_of =
            |scheduler: &Scheduler| Some(scheduler.pending().get(key)?.queues.queue.clone());
        let old = queue_of(&self.scheduler);
        if self.scheduler.set_pending(key, pending) {
            let new = queue_of(&self.scheduler);
            old.iter()
                .filter(|old| Some(*old) != new.as_ref())
                .for_each(|queue| self.forecast.leave(key, queue));
            new.iter().for_each(|queue| {
                self.forecast.join(
                    key,
                    queue,
                    self.scheduler.ledger().queues().account(queue).pending,
                )
            });
        }
    }

    /// Sets all that a wrapper holds now.
    pub fn set_booking(&mut self, key: &Key, request: BookingRequest) {
        if !request.is_empty() || self.booking(key).is_some() {
            self.meter.note_change(key);
        }
        self.scheduler.set_booking(key, request);
    }

    /// Takes back an eviction that the wrapper has only been given notice of.
    pub fn spare(&mut self, key: &Key) {
        self.scheduler.ledger_mut().spare(key);
    }

    /// Takes up the history that an earlier controller left in a Queue's status.
    pub fn restore_recent_usage(&mut self, queue: &str, stored: &RecentUsage) {
        self.scheduler
            .ledger_mut()
            .restore_recent_usage(queue, stored);
    }

    /// Takes up what an earlier controller stored of `reserved_since`. It has no effect after the first cycle.
    pub fn restore_reservation(&mut self, key: &Key, since: Time) {
        self.scheduler.restore_reservation(key, since);
    }

    /// Takes up what an earlier controller stored of `held_up_since`. It must come after `set_pending`.
    pub fn restore_held_up(&mut self, key: &Key, since: Time) {
        self.scheduler.restore_held_up(key, since);
    }

    /// Takes up a waiting wrapper's stored place and estimated start, which hold until the next refresh ends.
    pub fn restore_position(&mut self, key: &Key, place: u32, start: Option<Time>) {
        self.forecast.restore(key, place, start);
    }

    /// For `muster why`, which may not see all namespaces: raises a queue's account to what its status says.
    pub fn raise_account(&mut self, queue: &str, usage: &Resources, running: u32) {
        self.scheduler
            .ledger_mut()
            .raise_account(queue, usage, running);
    }
}

/// Deciding.
impl Dispatcher {
    /// Run cycles until one decides nothing. A cycle does nothing, quickly, if nothing has changed.
    pub fn cycle(&mut self, now: Time) -> Vec<Decision> {
        self.follow_history(now);
        let decisions = self.scheduler.cycle(now);
        for booking in decisions
            .iter()
            .filter_map(Decision::admitted)
            .filter_map(|key| self.scheduler.ledger().bookings().get(key))
        {
            self.forecast.record_start(&booking.key, now);
            self.forecast
                .leave(&booking.key, &booking.request.queues.queue);
        }
        decisions
    }

    /// Brings predictions and budgets up to date. A cycle begins with this.
    pub(crate) fn follow_history(&mut self, now: Time) {
        self.meter.update(self.scheduler.ledger(), now);
        self.predictions.update(&mut self.scheduler, now);
        for name in self
            .budgets
            .update(self.scheduler.ledger().queues(), &self.meter, now)
        {
            self.set_queue(&name, self.queues().spec(&name).cloned());
        }
    }

    /// When a cycle is due even if nothing changes.
    pub fn next_cycle(&self) -> Option<Time> {
        let of_history = self.meter.began().into_iter().flat_map(|_| {
            [
                self.predictions.next_update(&self.scheduler),
                self.budgets.next_check(),
            ]
        });
        of_history
            .chain([self.scheduler.next_cycle()])
            .flatten()
            .min()
    }
}

/// The history of runs and usage. The caller stores it.
impl Dispatcher {
    /// An attempt is over. This must come before the wrapper's next booking.
    pub fn record_run(&mut self, key: &Key, run: &Run) {
        self.predictions.learn(run);
        self.meter.count_loss(key, run);
    }

    /// Takes up what an earlier controller stored. `unlisted` is as in `Meter::restore`, and `recorded` are the runs that
    /// `record_run` has had already.
    pub fn restore_history(
        &mut self,
        stored: Option<&UsageSpec>,
        unlisted: &[Run],
        recorded: &[Run],
    ) {
        self.meter.restore(stored, unlisted);
        self.budgets.resume();
        self.predictions.forget();
        let runs = stored.iter().flat_map(|stored| &stored.runs);
        runs.chain(unlisted)
            .chain(recorded)
            .for_each(|run| self.predictions.learn(run));
        unlisted
            .iter()
            .for_each(|run| self.meter.count_loss(&Key::default(), run));
        self.forecast
            .restore_margin(stored.and_then(|stored| stored.estimate_margin));
    }

    /// Leaves budgets as `restore_budget` says, until `restore_history` or `do_without_history`.
    pub fn await_history(&mut self) {
        self.budgets.pause();
    }

    pub fn do_without_history(&mut self) {
        self.budgets.resume();
    }

    pub fn restore_budget(&mut self, queue: &str, is_used_up: bool) {
        self.budgets.restore(queue, is_used_up);
        self.set_queue(queue, self.queues().spec(queue).cloned());
    }

    pub fn meter(&self) -> &Meter {
        &self.meter
    }

    /// What has been used since the last call.
    pub fn take_totals(&mut self, now: Time) -> Totals {
        self.meter.update(self.scheduler.ledger(), now);
        self.meter.take_totals(now)
    }

    pub fn estimate_margin(&self) -> f64 {
        self.forecast.margin()
    }

    /// Each queue that has a budget, with what it has used in the period.
    pub fn budgets(&self, now: Time) -> impl Iterator<Item = (&SmolStr, &Budget, Hours)> {
        self.budgets.iter().map(move |(queue, budget)| {
            let first_day = first_of_days(budget.days(), now);
            (queue, budget, self.meter.used_by(queue, first_day, now))
        })
    }

    /// Since when protected victims have kept a wrapper waiting.
    pub fn held_up_since(&self, key: &Key) -> Option<Time> {
        self.scheduler.held_up_since(key)
    }

    pub fn turn(&self, key: &Key) -> Option<Time> {
        Some(self.scheduler.pending().get(key)?.sort_key.turn?.at)
    }

    /// How long a waiting wrapper is expected to run, or an admitted one was at its admission.
    pub fn expected_run(&self, key: &Key) -> Option<Span> {
        match self.scheduler.pending().get(key) {
            Some(pending) => pending.expected_run(),
            None => self.booking(key)?.request.predicted,
        }
    }
}

/// Asking about the cluster and about single wrappers.
impl Dispatcher {
    fn booking(&self, key: &Key) -> Option<&Booking> {
        self.scheduler.ledger().bookings().get(key)
    }

    pub fn queues(&self) -> &Queues {
        self.scheduler.ledger().queues()
    }

    /// The queues whose status may have changed since the last call.
    pub fn take_changed_queues(&mut self) -> BTreeSet<SmolStr> {
        self.scheduler.ledger_mut().take_changed_statuses()
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        self.scheduler.ledger().nodes().get(name)
    }

    pub fn has_quotas(&self, namespace: &str) -> bool {
        self.scheduler.ledger().quotas().exist_in(namespace)
    }

    /// Why a ResourceQuota would refuse pods that an admitted gang has yet to create.
    pub fn quota_shortfall(&self, namespace: &str, gang: &Gang) -> Option<String> {
        self.scheduler.ledger().quotas().shortfall(namespace, gang)
    }

    /// What Muster cannot work out about a wrapper's devices, as warnings for it.
    pub fn device_warnings(&self, key: &Key, gang: &Gang, catalog: &DeviceCatalog) -> Vec<String> {
        device_warnings(self.scheduler.ledger(), key, gang, catalog)
    }

    /// What a waiting wrapper, or the gated pods of an admitted one, wait for.
    pub fn why(&self, key: &Key) -> Option<Why> {
        self.scheduler.why(key)
    }

    /// When a waiting gang got its reservation. Its queue's patience counts from then.
    pub fn reserved_since(&self, key: &Key) -> Option<Time> {
        self.scheduler.reserved_since(key)
    }

    /// The queues that are charged for what a wrapper holds.
    pub fn charged_queues(&self, key: &Key) -> Option<&ChargedQueues> {
        Some(&self.booking(key)?.request.queues)
    }

    /// Where the pods of one item of an admitted gang go, once the item is due and all of them have a place.
    pub fn item_assignment(&self, key: &Key, item: usize) -> Option<Vec<GroupAssignment>> {
        let booking = self.booking(key)?;
        let is_placed = booking.request.gang.items.get(item)?.due && !booking.lacks_nodes(item);
        let nodes = self.scheduler.ledger().nodes();
        is_placed.then(|| booking.assignment(nodes).items.swap_remove(item))
    }

    pub fn is_undeletable(&self, key: &Key) -> bool {
        self.booking(key)
            .is_some_and(|booking| booking.request.undeletable)
    }

    /// Why a wrapper must give up its attempt.
    pub fn eviction(&self, key: &Key) -> Option<&String> {
        self.booking(key)?.eviction.as_ref()
    }

    /// The pods that a wrapper must give up, and why.
    pub fn shrunk(&self, key: &Key) -> impl Iterator<Item = (&Uid, &String)> {
        self.booking(key)
            .into_iter()
            .flat_map(|booking| &booking.shrunk)
    }

    /// Whether a preemptor, or a gang within its guarantee, waits for a wrapper or for one of its pods.
    pub fn is_awaited(&self, key: &Key) -> bool {
        let mut with_right = self
            .scheduler
            .reservations()
            .iter()
            .filter(|other| other.claim().is_some() || other.is_entitled);
        let members = self
            .scheduler
            .gate()
            .waiting(self.scheduler.ledger())
            .filter(|other| other.is_preempting && other.key != *key);
        let is_on = |node| {
            self.booking(key)
                .is_some_and(|booking| booking.on_nodes.iter().any(|(own, _)| *own == node))
        };
        with_right.any(|other| other.plan.awaits(key))
            || members
                .flat_map(|other| &other.node_reservations)
                .any(|(node, _)| is_on(*node))
    }

    /// The node that is planned for an item of one pod, if that pod can skip the gate and only prefer the node.
    pub fn node_to_skip_gate(&self, key: &Key, item: usize) -> Option<&SmolStr> {
        node_to_skip_gate(
            self.scheduler.ledger(),
            self.scheduler.reservations(),
            self.booking(key)?,
            item,
        )
    }

    /// Whether a wrapper's pods need not be nominated for their planned nodes, and can just prefer them.
    pub fn may_skip_nomination(&self, key: &Key, is_plain: bool) -> bool {
        let (ledger, reservations) = (self.scheduler.ledger(), self.scheduler.reservations());
        self.booking(key)
            .is_some_and(|booking| may_skip_nomination(ledger, reservations, booking, is_plain))
    }

    pub fn inquiry<'a>(
        &'a self,
        key: &'a Key,
        pending: &'a PendingGang,
        gang: &'a Gang,
        now: Time,
    ) -> Inquiry<'a> {
        Inquiry::new(&self.scheduler, key, pending, gang, now)
    }
}

/// Keeping messages, places and estimated starts up to date. With many waiting gangs that is much work, so the caller
/// does it now and then, in slices between which it handles events.
impl Dispatcher {
    pub fn place_in_line(&self, key: &Key) -> Option<u32> {
        self.forecast.place(key)
    }

    pub fn estimated_start(&self, key: &Key) -> Option<Time> {
        self.forecast.start(key)
    }

    /// Works out all estimated starts at once, and no messages.
    pub fn estimate_starts(&mut self, now: Time) {
        self.forecast.update(&self.scheduler, now, usize::MAX);
    }

    /// From now on a gang that arrives gets no message until one is requested. The simulator reads few messages.
    pub fn defer_messages(&mut self) {
        self.scheduler.defer_messages();
    }

    /// Has the next cycle work out the message of one waiting wrapper.
    pub fn request_message(&mut self, key: &Key) {
        self.scheduler
            .pending()
            .class_id(key)
            .into_iter()
            .for_each(|class| self.scheduler.request_message(class));
    }

    pub fn has_stale_explanations(&self) -> bool {
        let has_changed = self.scheduler.pending().count() > 0
            && self.scheduler.version() != self.explained_version;
        has_changed || self.is_explaining() || self.queues().have_fair_shares_changed()
    }

    /// How long to leave between two refreshes, so that they take a small part of the time however many gangs wait.
    pub fn explanation_gap(&self) -> Span {
        Span::millis(
            ((self.scheduler.pending().count() + self.scheduler.ledger().nodes().count()) / 2)
                as i64,
        )
    }

    /// Begins a refresh. While `is_explaining`, each slice is `request_messages`, a cycle, and `take_explained`.
    pub fn refresh_explanations(&mut self) {
        (self.classes_to_explain, self.is_forecast_due) =
            (self.scheduler.pending().class_ids(), true);
        self.explained_version = self.scheduler.version();
        self.scheduler.ledger_mut().mark_fair_shares();
    }

    pub fn is_explaining(&self) -> bool {
        self.is_forecast_due || self.forecast.is_under_way()
    }

    /// Has the next cycle work out the messages of so many more classes.
    pub fn request_messages(&mut self, most: usize) {
        let before = self.scheduler.version();
        for class in self
            .classes_to_explain
            .split_off(self.classes_to_explain.len().saturating_sub(most))
        {
            self.scheduler.request_message(class);
        }
        // Asking for a message is no change that would call for another refresh.
        self.explained_version += self.scheduler.version() - before;
    }

    /// The waiting wrappers whose reason, place or estimated start has changed since the last call.
    pub fn take_explained(&mut self, now: Time, most_tries: usize) -> Vec<Key> {
        let mut changed = self.scheduler.take_changed();
        if self.classes_to_explain.is_empty() && self.is_explaining() {
            self.is_forecast_due = false;
            changed.extend(self.forecast.update(&self.scheduler, now, most_tries));
        }
        changed
    }
}

#[cfg(test)]
impl Dispatcher {
    pub(crate) fn scheduler(&self) -> &Scheduler {
        &self.scheduler
    }

    pub(crate) fn scheduler_mut(&mut self) -> &mut Scheduler {
        &mut self.scheduler
    }
}
