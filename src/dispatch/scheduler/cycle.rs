//! One cycle: admitted gangs get the nodes that they still lack, then waiting gangs are tried, then extra pods.

use std::collections::BTreeSet;
use std::sync::Arc;

use muster_api::{Reason, Span, Time, Why};
use muster_workload::view::Key;

use super::admission::{self, Caches};
use super::state::{CycleState, Timers};

use crate::gate::Gate;
use crate::ledger::Ledger;
use crate::model::{BookingRequest, Decision, PendingGang, QueueId};
use crate::pending::{PendingQueues, UserLimits};
use crate::queued_gang::QueuedGang;
use crate::quota::ReadQueueSpec;
use crate::reservations::{Kind, Plan, Reservation, Reservations};

/// How soon a cycle follows one that ran out of budget for victim searches, unless an event comes first.
const DEFERRED_SEARCH_GAP: Span = Span::millis(100);

/// What the waiting gangs were last tried against. While all of it stays the same, trying them again decides nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Inputs {
    event_clock: u64,
    pending_version: u64,
    /// Only if slopes or fading shares make the order depend on the time.
    second: Option<Time>,
}

#[derive(Clone, Debug, Default)]
pub struct Scheduler {
    ledger: Ledger,
    pending: PendingQueues,
    reservations: Reservations,
    user_limits: UserLimits,
    gate: Gate,
    timers: Timers,
    caches: Caches,
    /// The gangs whose records say Preempting, apart from returning ones.
    preempting: BTreeSet<Key>,
    /// The gangs for which something has changed that their status records: a reservation, a turn, the wait for victims, or
    /// what their user's limits say.
    status_changed: BTreeSet<Key>,
    /// With the time of that cycle.
    last_inputs: Option<(Inputs, Time)>,
    have_claims_changed: bool,
    /// How often a patience or a protection has ended. That can change the order, and so whom a gang waits for.
    timers_ended: u64,
    /// Counts the changes of what users' limits say.
    limits_version: u64,
    tries: usize,
}

impl Scheduler {
    pub fn new(ledger: Ledger) -> Self {
        Self {
            ledger,
            ..Self::default()
        }
    }

    pub fn cycle(&mut self, now: Time) -> Vec<Decision> {
        self.cycle_with(now, |scheduler| {
            if scheduler.has_reason_to_try(now) {
                scheduler.try_waiting_gangs(now, admission::run)
            } else {
                Vec::new()
            }
        })
    }

    fn cycle_with(
        &mut self,
        now: Time,
        try_waiting_gangs: impl FnOnce(&mut Self) -> Vec<Decision>,
    ) -> Vec<Decision> {
        while let Some((flavor, _)) = self
            .ledger
            .queues()
            .next_back_in_stock()
            .filter(|(_, at)| *at <= now)
        {
            self.ledger.set_out_of_stock(&flavor.clone(), None);
        }
        self.ledger.refresh_shares(now);
        let mut decisions = self
            .gate
            .release_members(&mut self.ledger, &self.reservations, now);
        self.ledger.refresh_shares(now);
        self.update_lines(now);
        decisions.extend(try_waiting_gangs(self));
        decisions.extend(self.gate.release_extra_pods(
            &mut self.ledger,
            &self.reservations,
            &self.pending,
            now,
        ));
        self.ledger.refresh_shares(now);
        decisions
    }

    /// Holds gangs outside the line or lets them in, as their users' limits say, and gives turns to those that have joined.
    pub fn update_lines(&mut self, now: Time) {
        while let changes @ [_, ..] = &self.user_limits.update(&mut self.ledger, &self.pending)[..]
        {
            for (key, is_held) in changes {
                if *is_held == self.pending.queued(key).is_some() {
                    let pending = self.pending.get(key).cloned();
                    self.replace_pending(key, pending.map(|pending| (pending, *is_held)), true);
                }
                self.status_changed.insert(key.clone());
                self.limits_version += 1;
            }
        }
        let joined = self
            .pending
            .give_turns(&self.ledger, &self.reservations, now);
        self.status_changed.extend(joined);
    }

    pub fn set_prediction(&mut self, key: &Key, predicted: Option<Span>) {
        self.pending.set_prediction(key, predicted);
    }

    fn inputs(&self, now: Time) -> Inputs {
        let depends_on_time = self.ledger.queues().are_shares_fading() || self.pending.has_slopes();
        let second = depends_on_time.then(|| now.whole_seconds());
        Inputs {
            event_clock: self.ledger.events().clock(),
            pending_version: self.pending.version(),
            second,
        }
    }

    fn is_timer_due(&self, now: Time) -> bool {
        self.timers.next_due.is_some_and(|due| due <= now)
    }

    fn has_reason_to_try(&self, now: Time) -> bool {
        self.last_inputs
            .is_none_or(|(inputs, _)| inputs != self.inputs(now))
            || self.is_timer_due(now)
            || self.caches.search_rounds.has_deferred()
            || self.have_claims_changed
    }

    fn try_waiting_gangs(
        &mut self,
        now: Time,
        run: impl for<'a> FnOnce(
            CycleState<'a>,
            &mut PendingQueues,
            &'a mut Caches,
        ) -> (CycleState<'a>, usize),
    ) -> Vec<Decision> {
        let inputs = self.inputs(now);
        self.timers_ended += u64::from(self.is_timer_due(now));
        // Slopes alone do not count, or rounds that take more than a second would follow one another without end.
        if self.last_inputs.is_some_and(|(last, _)| {
            Inputs {
                second: inputs.second,
                ..last
            } != inputs
        }) || self.is_timer_due(now)
        {
            self.caches.search_rounds.note_change();
        }
        self.last_inputs = Some((inputs, now));
        let state = CycleState::new(now, &mut self.ledger, &self.reservations, &mut self.timers);
        let (
            CycleState {
                mut reservations,
                mut decisions,
                gained,
                admitted_preemptors,
                ..
            },
            tries,
        ) = run(state, &mut self.pending, &mut self.caches);
        reservations.drop_superseded();
        self.tries += tries;
        for queued in admitted_preemptors {
            self.user_limits.remove(&queued.key, &queued.pending);
        }
        self.timers.restored_reservations.clear();
        self.status_changed
            .extend(self.timers.newly_held_up.drain(..));
        let previous = std::mem::replace(&mut self.reservations, reservations);
        decisions
            .iter()
            .filter_map(Decision::admitted)
            .for_each(|key| _ = self.set_pending(key, None));
        decisions.extend(
            self.lost_claims(&previous)
                .into_iter()
                .map(Decision::Explain),
        );
        self.note_changes_since(&previous, &gained);
        decisions
    }

    /// The waiting gangs that were told to preempt, or whose records say that they do, and that have no claim now.
    fn lost_claims(&self, previous: &Reservations) -> BTreeSet<Key> {
        let told = previous
            .claims()
            .filter(|old| !old.gang.pending.preempting)
            .map(|old| &old.gang.key);
        let has_lost = |key: &&Key| {
            self.pending.get(key).is_some()
                && self
                    .reservation(key)
                    .is_none_or(|own| own.claim().is_none())
        };
        told.chain(&self.preempting)
            .filter(has_lost)
            .cloned()
            .collect()
    }

    fn note_changes_since(&mut self, previous: &Reservations, gained: &[Arc<QueuedGang>]) {
        // A provisional reservation is listed too, and may have come to nothing.
        let gained = gained
            .iter()
            .filter(|gang| self.reservations.get(gang).is_some());
        self.status_changed
            .extend(gained.map(|gang| gang.key.clone()));
        let differs = |new: &Reservation| {
            let terms = |one: &Reservation| (one.yields, one.claim().is_some());
            previous
                .get(&new.gang)
                .is_none_or(|old| terms(old) != terms(new) || old.plan.total != new.plan.total)
        };
        let has_changed = self.gate.has_waiting_pods() && self.reservations.iter().any(differs);
        // Each preemptor has planned around the others' earlier claims, so the next cycle may plan otherwise.
        let claims = |all| {
            Vec::from_iter(
                Reservations::claims(all).map(|own| (&own.gang.key, &own.kind, &own.plan)),
            )
        };
        self.have_claims_changed = claims(previous) != claims(&self.reservations);
        let lost = Vec::from_iter(
            self.reservations
                .lost_since(previous)
                .map(|old| &old.gang.key),
        );
        self.status_changed.extend(
            lost.iter()
                .copied()
                .filter(|key| self.pending.get(key).is_some())
                .cloned(),
        );
        if has_changed || !lost.is_empty() {
            self.gate.retry();
        }
    }

    /// When a cycle is due even if nothing changes.
    pub fn next_cycle(&self) -> Option<Time> {
        let deferred = self
            .last_inputs
            .filter(|_| self.caches.search_rounds.has_deferred())
            .map(|(_, at)| at + DEFERRED_SEARCH_GAP);
        let back_in_stock = self.ledger.queues().next_back_in_stock().map(|(_, at)| at);
        [
            self.timers.next_due,
            self.gate.next_due(),
            deferred,
            back_in_stock,
        ]
        .into_iter()
        .flatten()
        .min()
    }

    /// Adds, changes or with `None` removes a waiting wrapper. Returns whether that has changed anything.
    pub fn set_pending(&mut self, key: &Key, mut pending: Option<PendingGang>) -> bool {
        let old = self.pending.get(key);
        if let Some((new, old)) = pending.as_mut().zip(old) {
            new.carry_over(old);
        }
        let is_same_gang = old.zip(pending.as_ref()).is_some_and(|(old, new)| {
            *new == PendingGang {
                preempting: new.preempting,
                ..old.clone()
            }
        });
        let has_changed = old != pending.as_ref();
        if has_changed {
            old.inspect(|old| self.user_limits.remove(key, old));
            let was_in_line = self.pending.queued(key).is_some();
            let pending = pending.map(|new| {
                let is_held = self.user_limits.add(&self.ledger, key, &new) && !was_in_line;
                (new, is_held)
            });
            self.replace_pending(key, pending, is_same_gang);
        }
        match self.pending.get(key) {
            Some(PendingGang {
                preempting: true,
                returning: false,
                gang: Some(_),
                ..
            }) => _ = self.preempting.insert(key.clone()),
            Some(_) => _ = self.preempting.remove(key),
            None => {
                _ = (self.preempting.remove(key), self.status_changed.remove(key));
                self.timers.held_up.remove(key);
                self.timers.restored_reservations.remove(key);
            }
        }
        has_changed
    }

    fn replace_pending(
        &mut self,
        key: &Key,
        pending: Option<(PendingGang, bool)>,
        is_same_gang: bool,
    ) {
        let reservation = self
            .pending
            .queued(key)
            .and_then(|old| self.reservations.remove(old));
        self.pending.set(&mut self.ledger, key, pending);
        self.move_reservation(key, reservation, is_same_gang);
        // Extra pods may have left room for it.
        self.gate.retry();
    }

    /// Returns whether the spec has changed.
    pub fn set_queue(&mut self, name: &str, spec: Option<ReadQueueSpec>) -> bool {
        let per_user = |ledger: &Ledger| Some(ledger.queues().valid_spec(name)?.per_user.clone());
        let old_limits = per_user(&self.ledger).unwrap_or_default();
        let has_changed = self.ledger.set_queue(name, spec);
        if per_user(&self.ledger).unwrap_or_default() != old_limits {
            self.list_limited_gangs();
        }
        if has_changed {
            for queued in self.pending.with_outdated_flavors(&self.ledger) {
                self.replace_pending(&queued.key, Some((queued.pending.clone(), false)), true);
            }
        }
        has_changed
    }

    /// Follows a change of any queue's `perUser`.
    fn list_limited_gangs(&mut self) {
        self.user_limits = UserLimits::default();
        let mut freed = Vec::new();
        for (key, pending) in self.pending.iter() {
            if !self.user_limits.add(&self.ledger, key, pending) && self.is_held(key) {
                freed.push((key.clone(), pending.clone()));
            }
        }
        for (key, pending) in freed {
            self.replace_pending(&key, Some((pending, false)), true);
            self.status_changed.insert(key);
        }
    }

    /// A gang that is changed loses its reservation, or it could wait while small and then grow. A claim stays while the
    /// record says Preempting. After a restart there is only that record, so the claim begins empty.
    fn move_reservation(&mut self, key: &Key, old: Option<Reservation>, is_same_gang: bool) {
        let Some(gang) = self.pending.queued(key).cloned() else {
            return;
        };
        let is_preempting = gang.pending.preempting;
        let variant = old
            .as_ref()
            .and_then(|old| gang.demand.variant_like(&old.gang.demand));
        let has_lost_flavor = old.is_some() && variant.is_none();
        let may_claim = !gang.pending.returning && !gang.demand.variants().is_empty();
        match old {
            Some(old)
                if let Some(variant) = variant
                    && old.claim().map_or(is_same_gang, |_| is_preempting) =>
            {
                self.reservations.insert(Reservation {
                    gang: gang.variant(variant),
                    ..old
                })
            }
            _ if is_preempting && (!is_same_gang || has_lost_flavor) && may_claim => {
                let since = self
                    .timers
                    .restored_reservations
                    .get(key)
                    .copied()
                    .or(self.last_inputs.map(|(_, at)| at));
                let since = since.unwrap_or(gang.pending.sort_key.since);
                self.reservations.insert(Reservation::new(
                    gang.variant(0),
                    Kind::Claim(Box::default()),
                    Plan::default(),
                    since,
                ));
            }
            old => self.status_changed.extend(old.map(|_| key.clone())),
        }
    }

    pub fn set_booking(&mut self, key: &Key, request: BookingRequest) {
        self.ledger.set_booking(key, request);
        self.gate.follow(&self.ledger, key);
    }

    /// Takes up what an earlier controller stored of `reserved_since`. It has no effect after the first cycle.
    pub fn restore_reservation(&mut self, key: &Key, since: Time) {
        if self.last_inputs.is_none() {
            self.timers.restored_reservations.insert(key.clone(), since);
        }
    }

    /// Since when protected victims have kept a gang waiting.
    pub fn held_up_since(&self, key: &Key) -> Option<Time> {
        self.timers.held_up.since(key)
    }

    /// Takes up what an earlier controller stored of `held_up_since`, for a gang that is waiting.
    pub fn restore_held_up(&mut self, key: &Key, since: Time) {
        let tree = self.ledger.queues().tree();
        if let Some(queue) = self
            .pending
            .get(key)
            .and_then(|it| tree.id(&it.queues.queue))
        {
            self.timers.held_up.add(key, queue, since);
        }
    }

    /// Whether a gang waits outside the line, for its user's limits.
    pub fn is_held(&self, key: &Key) -> bool {
        let pending = self.pending.get(key);
        pending.is_some_and(|pending| pending.gang.is_some()) && self.pending.queued(key).is_none()
    }

    pub fn reservation(&self, key: &Key) -> Option<&Reservation> {
        self.reservations.get(self.pending.queued(key)?)
    }

    /// When a waiting gang got its reservation. Its queue's patience counts from then.
    pub fn reserved_since(&self, key: &Key) -> Option<Time> {
        self.reservation(key)
            .map(|own| own.since)
            .or_else(|| self.timers.restored_reservations.get(key).copied())
    }

    /// What a waiting wrapper, or the gated pods of an admitted one, wait for.
    pub fn why(&self, key: &Key) -> Option<Why> {
        let held = || self.user_limits.why(key, self.pending.get(key)?).cloned();
        let why = self.pending.why(key).or_else(held);
        if self
            .reservation(key)
            .is_some_and(|own| own.claim().is_some())
        {
            let obstacle = why
                .map(|why| format!("; {}", why.message))
                .unwrap_or_default();
            return Some(Why::new(
                Reason::Preempting,
                format!("room is being cleared for it{obstacle}"),
            ));
        }
        why.or_else(|| self.gate.why(key).cloned())
    }

    /// The waiting wrappers whose message has changed, or something else that their status records, since the last call.
    pub fn take_changed(&mut self) -> Vec<Key> {
        self.pending
            .take_changed_messages()
            .into_iter()
            .chain(std::mem::take(&mut self.status_changed))
            .collect()
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// For changes of the cluster. Bookings go through `set_booking` and queues through `set_queue`, so that the gate and
    /// the waiting gangs hear of them.
    pub fn ledger_mut(&mut self) -> &mut Ledger {
        &mut self.ledger
    }

    pub fn pending(&self) -> &PendingQueues {
        &self.pending
    }

    pub fn request_message(&mut self, class: (QueueId, usize)) {
        self.pending.request_message(class);
    }

    pub fn defer_messages(&mut self) {
        self.pending.defer_messages();
    }

    pub fn reservations(&self) -> &Reservations {
        &self.reservations
    }

    pub fn gate(&self) -> &Gate {
        &self.gate
    }

    /// How many times a gang has been tried.
    pub fn tries(&self) -> usize {
        self.tries
    }

    /// A number that changes with anything that a waiting wrapper may be told.
    pub fn version(&self) -> u64 {
        self.ledger.events().clock()
            + self.pending.version()
            + self.timers_ended
            + self.limits_version
    }
}

#[cfg(test)]
impl Scheduler {
    /// A cycle in which `run` tries the waiting gangs, whether anything has changed or not.
    pub fn cycle_by(
        &mut self,
        now: Time,
        run: impl for<'a> FnOnce(CycleState<'a>, &PendingQueues) -> CycleState<'a>,
    ) -> Vec<Decision> {
        self.cycle_with(now, |scheduler| {
            scheduler.try_waiting_gangs(now, |state, pending, _| (run(state, pending), 0))
        })
    }

    pub fn remove_search_budget(&mut self) {
        self.caches.search_rounds.has_no_budget = true;
    }

    pub fn has_deferred_searches(&self) -> bool {
        self.caches.search_rounds.has_deferred()
    }

    pub fn timers(&self) -> &Timers {
        &self.timers
    }

    pub fn retry_gate(&mut self) {
        self.gate.retry();
    }
}
