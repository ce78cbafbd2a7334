//! One step of one wrapper: advance its record, tell the dispatcher, and then either store the record or act on it.

use std::borrow::Cow;
use std::sync::Arc;

use muster_api::{QueueState, Reason, Span, State, Time, names};
use muster_dispatch::{Claim, Standing, Ticket};
use muster_workload::item::{Source, ValidatedItems};
use muster_workload::lifecycle;
use muster_workload::lifecycle::{Clock, Observed, StepInput, Verdict, must_be_stored};
use muster_workload::view::Key;

use super::entry::Entry;
use super::{Engine, claim};
use crate::backend;
use crate::backend::Plan;

impl Engine {
    /// With `publish`, the status is also written if it differs only in what informs.
    pub(super) fn step(&mut self, key: &Key, now: Time, publish: bool) {
        let clock = Clock::after_downtime(self.present_since, now);
        self.alarms.remove(key);
        let is_watched = self.check_scope(&key.namespace).is_ok();
        if is_watched {
            self.run_cleanup_pods(key, &clock);
        }
        match self.entries.remove(key) {
            // Where it starts no work, Muster still sees to what has its record.
            Some(entry) if !is_watched && entry.stored.queue.is_empty() && !entry.is_being_admitted() => {
                self.dispatcher.set_ticket(key, None);
                self.entries.insert(key.clone(), entry);
            }
            Some(mut entry) => {
                self.step_wrapper(key, &mut entry, &clock, publish);
                self.entries.insert(key.clone(), entry);
                self.note_at_hand(key);
            }
            None if self.is_schedule(key) && !is_watched => {}
            None if self.is_schedule(key) => self.step_schedule(key, &clock),
            None if self.is_inherited(key) => self.step_inherited(key, &clock),
            None => self.step_orphans(key, &clock),
        }
        if let Some(alarm) = clock.next_deadline() {
            self.alarms.add(key, alarm);
        }
    }

    pub(super) fn admit(&mut self, key: &Key, now: Time) {
        let Some(mut entry) = self.entries.remove(key) else { return };
        let was_thin = entry.is_thin;
        entry.translate(&self.settings, &self.subtrees.forest.trees, now);
        // It comes off the shelf with its stored items, and those of a wrapper that waits are stored late or never.
        if was_thin {
            self.prepare(key, &mut entry);
        }
        entry.admit(now);
        self.entries.insert(key.clone(), entry);
    }

    pub(super) fn drop_wrapper(&mut self, key: &Key) {
        self.dispatcher.set_ticket(key, None);
        self.index.selectors.remove(key);
        self.publisher.forget(key);
        self.writer.cancel_creates(key);
    }

    fn step_wrapper(&mut self, key: &Key, entry: &mut Entry, clock: &Clock, publish: bool) {
        entry.translate(&self.settings, &self.subtrees.forest.trees, clock.now);
        self.check_edit(key, entry, clock);
        let meaning = entry.meaning.clone();
        let (spec, undecided) = (&meaning.translation.spec, must_be_stored(&entry.stored, &entry.record));
        if !undecided {
            self.prepare(key, entry);
        }
        let validated = if meaning.validated.matches(&entry.record.items) {
            Cow::Borrowed(&meaning.validated)
        } else {
            Cow::Owned(meaning.validated.aligned_with(&entry.record.items))
        };
        let unread = self.check_inputs(key, entry, clock).map(Verdict::Wait);
        let lack = unread.clone().unwrap_or_else(|| self.check_kinds(key, entry, &validated, clock));
        let stalled = entry.record.state.is_active() && matches!(lack, Verdict::Wait(_));
        let obstacle = if entry.record.state == State::Pending {
            unread.or_else(|| self.obstacle(key, entry, lack))
        } else {
            None
        };
        let obstacle = entry.rerun().map(|revision| Verdict::Edited(revision.to_owned())).or(obstacle);
        let in_line = obstacle.is_none();
        let mut observed = self.observe(key, entry, &validated);
        self.observe_doubts(key, entry, &validated, &mut observed, clock);
        self.most_pods_stepped = self.most_pods_stepped.max(observed.pods.len());
        let terms = self.dispatcher.queues.terms(&entry.record.queue);
        let obstacle = obstacle.or(self.dispatcher.eviction(key).cloned().map(Verdict::Evict));
        let obstacle = obstacle.or_else(|| self.unhealthy(entry, &observed).map(Verdict::Unhealthy));
        observed.refusal = self.refusal(key, entry, clock);
        let verdict = obstacle.unwrap_or_else(|| match &terms.state {
            (QueueState::Draining, queue) if self.outer(entry).is_none() => {
                Verdict::Evict(format!("queue {queue} is Draining"))
            }
            _ => self
                .dispatcher
                .why(&entry.outer_key().unwrap_or(key.clone()))
                .cloned()
                .map_or(Verdict::Nothing, Verdict::Wait),
        });
        let mut timeouts = spec.timeouts.or(terms.timeouts);
        if entry.record.backend.as_ref().is_some_and(backend::queues_pods) {
            timeouts.start.get_or_insert(Span::ZERO);
        }
        let input = StepInput { spec, timeouts, validated: &validated, observed: &observed, verdict, clock };
        let plan = self.plan_backend(key, entry, &input, in_line).unwrap_or_default();
        let verdict = match self.lost_quota(key, entry, &input) {
            Some(message) => Verdict::RoomLost(message),
            None => plan.verdict(entry.record.state, input.verdict, in_line),
        };
        observed.pending_backend_object.clone_from(&plan.leftover);
        let input = StepInput { spec, timeouts, validated: &validated, observed: &observed, verdict, clock };
        if !undecided && !stalled {
            let mut next = lifecycle::advance(&input, &entry.record);
            if next.state == State::Failed && entry.record.state == State::Pending && entry.size_fault().is_some() {
                (next.items, next.warnings) = Default::default();
            }
            // The gang was that of the booking which it kept.
            if entry.record.is_keeping_room() != next.is_keeping_room() {
                entry.gang = None;
            }
            entry.record = if next == *entry.stored { entry.stored.clone() } else { Arc::new(next) };
            entry.feedback.values_mut().for_each(|finding| finding.failures.clear());
        }

        let unstored = must_be_stored(&entry.stored, &entry.record);
        let waits = [&entry.stored, &entry.record].iter().all(|record| record.state == State::Pending);
        let may_go = waits
            && in_line
            && plan.waits.is_none()
            && observed.leftover().is_none()
            && clock.passed(entry.barred_until);
        let (standing, is_inner) = (self.standing(entry, spec), entry.outer_key().is_some());
        let returning = lifecycle::is_returning(&entry.record, clock);
        let ticket = || Ticket {
            seat: claim::seat(&entry.record),
            run: claim::run_time(&input, &entry.record, entry.record.since),
            preempting: [&entry.stored, &entry.record].iter().all(|record| record.reason == Reason::Preempting)
                || returning,
            returning,
            standing: standing.clone(),
            make_room: self.make_room(spec, entry.gang.as_deref()),
            gang: entry.gang.clone().filter(|_| may_go),
        };
        // Even a ticket that cannot go counts as pending, and so as a claim to a fair share.
        let has_ticket = waits && !is_inner && (in_line || !self.trespasses(key, &entry.record));
        let ticket = has_ticket.then(ticket);
        self.dispatcher.set_ticket(key, ticket);
        self.claim(key, entry, &input, standing, &plan);
        if may_go && is_inner && !unstored {
            entry.admit(clock.now);
            self.dirty.insert(key.clone());
            return;
        }
        if unstored || publish {
            self.write_status(key, entry, &input, unstored);
        } else {
            self.publisher.remind(key, entry.record.state, clock.now);
        }
        if !unstored && !stalled {
            self.perform(key, entry, &input);
            self.carry_out(key, &entry.record, plan.deeds, clock);
        }
    }

    /// Why a gang that is starting can no longer start whole: its ResourceQuota was lowered, or taken by others.
    fn lost_quota(&self, key: &Key, entry: &mut Entry, input: &StepInput) -> Option<String> {
        let is_starting = [&entry.stored, &entry.record].iter().all(|record| record.state == State::Starting);
        if !is_starting
            || !matches!(input.verdict, Verdict::Nothing | Verdict::Wait(_))
            || !self.dispatcher.has_quotas(&key.namespace)
            || entry.outer_key().is_some()
        {
            return None;
        }
        // A pod that has yet to join its group would count twice: as it is, and as still to come.
        let is_joining = input.observed.items.iter().any(|seen| !seen.joining.is_empty());
        if is_joining || self.index.loose_in(&key.namespace).any(|pod| pod.is_gated()) {
            return None;
        }
        let gang = self.gang(key, entry, input.validated);
        let left = claim::of(input, Some(&gang), &entry.record, &entry.stored).gang;
        let short = self.dispatcher.quota_shortfall(&key.namespace, &left)?;
        Some(format!("it can no longer start whole: {short}"))
    }

    fn claim(&mut self, key: &Key, entry: &mut Entry, input: &StepInput, standing: Standing, plan: &Plan) {
        if self.outer(entry).is_some() {
            return self.dispatcher.set_claim(key, Claim::default());
        }
        // Room is given back only once the reason for that is stored, and taken as soon as it is granted.
        let is_granted =
            entry.is_being_admitted() || (entry.record.is_keeping_room() && entry.stored.state.is_active());
        let is_ahead = must_be_stored(&entry.stored, &entry.record) && !is_granted;
        let basis = if is_ahead { entry.stored.clone() } else { entry.record.clone() };
        // A kept booking has the sizes of the stored record until its end is stored. The entry's gang is the next one.
        let gang = if is_ahead && basis.is_keeping_room() {
            Some(self.gang_of(key, entry, input.validated, &basis))
        } else {
            claim::has_booking(input, &basis).then(|| self.gang(key, entry, input.validated))
        };
        let make_room = self.make_room(input.spec, gang.as_deref());
        let unstored = entry.is_being_admitted();
        let mut claim =
            Claim { standing, make_room, unstored, ..claim::of(input, gang.as_deref(), &basis, &entry.stored) };
        plan.hide_held(&mut claim);
        // Only an admission vouches for the queues in a record, and anyone can label a pod as this wrapper's.
        if gang.is_none() && !claim.running && !claim.strays.is_empty() {
            claim.seat.also.retain(|queue| !self.is_shut_out(key, queue));
            if self.is_shut_out(key, &claim.seat.queue) {
                claim = Claim::default();
            }
        }
        self.dispatcher.set_claim(key, claim);
    }

    pub(super) fn observe(&mut self, key: &Key, entry: &Entry, validated: &ValidatedItems) -> Observed {
        let items = self.index.objects_of(key).filter(|object| object.as_item().is_some());
        let objects = items.filter(|object| !backend::is_own_object(object)).cloned().collect();
        let mut observed = Observed::new(&entry.record, objects, self.index.sorted_pods_of(key), &entry.feedback);
        self.observe_guests(entry, &mut observed);
        if !entry.record.state.is_active() && !entry.stored.state.is_active() {
            self.writer.cancel_creates(key);
        }
        observed.creating = self.writer.is_creating(key);
        let groups = validated.groups().filter(|_| entry.record.state.is_active());
        let selectors: Vec<_> = groups.filter(|group| matches!(group.source, Source::Selector(_))).cloned().collect();
        if selectors.is_empty() {
            self.index.selectors.remove(key);
        } else {
            // A pod that joined a deleted wrapper of this name, and never passed the gate, is free again.
            let name = names::shortened(&entry.owner.name).into();
            let gone =
                self.index.namesakes(&key.namespace, &name).filter(|old| old != key && !self.entries.contains_key(old));
            // Where an item makes the pods, the old ones go with their maker.
            let gone: Vec<_> = gone.filter(|_| validated.items.iter().all(|item| item.made_by.is_none())).collect();
            let stranded = gone.iter().flat_map(|old| self.index.pods_of(old)).filter(|pod| pod.is_gated());
            observed.select(validated, &entry.record, self.index.loose_in(&key.namespace).chain(stranded));
            self.index.selectors.insert(key.clone(), selectors);
        }
        observed
    }
}
