//! Makes way for a gang that does not fit now: by evicting if it may, or else by reserving if it is first in its queue.
//!
//! Nothing is evicted until the preemptor's record says that it is preempting, since only that survives a restart.

use muster_api::{MakeRoom, Reason, Time, Why};
use muster_workload::view::Key;

use super::cycle::Decision;
use super::ledger::Dispatcher;
use super::limits::Need;
use super::line::{Blocker, Parking, Ticket};
use super::protection::Protection;
use super::reservation::{Hold, Kept, Reservation};
use super::reservations::Tag;
use super::room::{Refusal, fit_key};
use super::round::{Applicant, Round};
use super::trial::{Part, Trial};
use super::yielding::YieldsTo;

/// How many reservations keep nodes of one kind at a time. Those behind them keep only their limits.
pub const FRONT: usize = 16;

/// Whether a search may be made now, and if so counts it.
fn may_search(left: &mut usize, is_owed: bool) -> bool {
    is_owed || left.checked_sub(1).map(|rest| *left = rest).is_some()
}

impl Dispatcher {
    /// Returns how to park the gang and why, unless it must be tried again.
    pub(super) fn make_way(
        &mut self,
        applicant: &Applicant,
        refusal: &Refusal,
        round: &mut Round,
    ) -> Option<(Parking, Why)> {
        let Applicant { key, ticket, gang, request, terms, .. } = applicant;
        let (turn, mut why) = (Blocker::Turn(ticket.seat.queue.clone()), refusal.why.clone());
        let mut is_barred = refusal.blocker == turn || refusal.blocker == Blocker::Nodes;
        let mut blockers = vec![refusal.blocker.clone(), turn, Blocker::Nodes];
        if let Some(never) = self.why_never(applicant) {
            (why, is_barred, blockers) = (never, true, vec![Blocker::Nodes]);
        }
        is_barred |= ticket.make_room == MakeRoom::Never;
        let may_preempt =
            !is_barred && ticket.make_room == MakeRoom::Preempt && self.may_preempt(ticket, request, round);
        let reserves = !is_barred
            && terms.policy.patience().is_some()
            && self.ahead_in_queue(applicant, round).all(|ahead| ahead.hold.is_some());
        let needs = if may_preempt || reserves { self.needs(key, &ticket.seat, gang, request) } else { Vec::new() };
        let mut reservation = None;
        if (may_preempt || reserves) && needs.iter().all(|need| need.asked <= need.hard) {
            blockers.push(Blocker::Reserved);
            let is_owed = round.owed.remove(&applicant.class);
            match if may_preempt { self.try_eviction(applicant, &needs, is_owed, round) } else { Err(None) } {
                Ok(_) if self.line.single_out(key) => return None,
                Ok(hold) => {
                    self.hold(applicant, hold, round);
                    let message = format!("room is being cleared for it; {}", why.message);
                    return Some((Parking::Watching(blockers), Why::new(Reason::Preempting, message)));
                }
                Err(Some(protection)) => {
                    self.held_up.entry(key.clone()).or_insert(round.now);
                    self.alarms.insert((protection.retry, key.clone()));
                    why.message = format!("{}; {}", why.message, protection.message);
                }
                Err(None) => {}
            }
            reservation = reserves.then(|| self.try_waiting(applicant, &needs, is_owed, round)).flatten();
        } else if !is_barred && self.queues.has_guarantees() {
            // As usage falls, it may come within a guarantee.
            blockers.extend(ticket.seat.path().map(|name| Blocker::Queue(name.into())));
        }
        match reservation {
            Some(reservation) => self.reserve(applicant, reservation, round.now),
            None => {
                self.recalled.remove(key);
                self.drop_reservation(key);
            }
        }
        // A returning ticket stays as it is whatever its wrapper is told, so telling it at once would only repeat.
        if ticket.preempting && !ticket.returning {
            round.decisions.push(Decision::Explain(key.clone()));
        }
        let has_way_of_its_own = may_preempt || blockers == [Blocker::Nodes];
        let in_bays = (!has_way_of_its_own).then(|| self.in_bays(applicant, refusal)).flatten();
        Some((in_bays.unwrap_or(Parking::Watching(blockers)), why))
    }

    fn trial<'a>(&'a self, applicant: &'a Applicant, needs: &'a [Need], prior: &'a Kept) -> Trial<'a> {
        Trial { dispatcher: self, gang: &applicant.gang, pools: &applicant.terms.pools, needs, prior, with_nodes: true }
    }

    fn try_eviction(
        &mut self,
        applicant: &Applicant,
        needs: &[Need],
        is_owed: bool,
        round: &mut Round,
    ) -> Result<Reservation, Option<Protection>> {
        let own = self.hold_of(&applicant.key);
        // Its choice stands until the record is stored, or two preemptors could each keep revising theirs by the other's.
        if own.is_some() && !applicant.ticket.preempting {
            return self.reservations.get(&applicant.key).map(|own| Reservation::clone(own)).ok_or(None);
        }
        if !may_search(&mut round.victim_searches, is_owed || applicant.ticket.preempting || own.is_some()) {
            self.line.put_off(applicant.class);
            return Err(None);
        }
        let (holds, others): (Vec<_>, Vec<_>) =
            self.binding(applicant, needs, round).into_iter().map(|(_, r)| r).partition(|r| r.hold.is_some());
        let found_reserved = || self.free_part(Kept::sum(others.iter().map(|r| &r.net)), needs);
        let around = own.map_or_else(found_reserved, |own| own.around.clone());
        let held = Kept::sum(holds.iter().map(|r| &r.gross));
        let all = Kept::sum([&held, &around].into_iter());
        let (polite, plain) = (self.trial(applicant, needs, &all), self.trial(applicant, needs, &held));
        let (victims, reservation) = if own.is_some_and(|own| own.victims.is_empty()) {
            // It has evicted already, and evicts more only if it cannot start otherwise.
            let (own, mut awaited) = (&self.reservations[&applicant.key], self.leaving(&applicant.key));
            // It may have counted on a victim that another preemptor has since spared.
            awaited.retain(|part| own.awaits(&part.key));
            let standing = polite.reservation(awaited.clone()).or_else(|| plain.reservation(awaited.clone()));
            standing.map_or_else(|| self.plan_eviction(plain, applicant, round.now), |hold| Ok((Vec::new(), hold)))?
        } else {
            self.plan_eviction(polite, applicant, round.now)?
        };
        Ok(Reservation { hold: Some(Hold { victims, around }), ..reservation })
    }

    fn try_waiting(
        &mut self,
        applicant: &Applicant,
        needs: &[Need],
        is_owed: bool,
        round: &mut Round,
    ) -> Option<Reservation> {
        let alone = Kept::default();
        let now = round.now;
        let plan = |this: &Self, trial: Trial| Some(this.with_yielding(trial, applicant, trial.plan_wait()?, now));
        let quota_only = |this: &Self| plan(this, Trial { with_nodes: false, ..this.trial(applicant, needs, &alone) });
        let (binding, kind) = (self.binding(applicant, needs, round), applicant.gang.kind_of_nodes());
        let is_far_back = binding.iter().filter(|(_, r)| !r.is_far_back && r.kind_of_nodes == kind).count() >= FRONT;
        if is_far_back || !may_search(&mut round.wait_searches, is_owed) {
            let own = self.reservations.get(&applicant.key).filter(|own| own.hold.is_none());
            if let Some(standing) = own.filter(|own| !is_far_back && !own.is_far_back) {
                let standing = Reservation::clone(standing);
                // Only a new plan can tell that it must bind again.
                if standing.yields != YieldsTo::Nobody {
                    self.line.put_off(applicant.class);
                }
                return Some(standing);
            }
            // A search would take such a gang's turn away again, and that wakes others to be put off, for ever.
            let nodes_alone = || self.trial(applicant, &[], &alone).could_ever_fit();
            (own.is_some() || *round.prospects.entry(fit_key(applicant)).or_insert_with(nodes_alone)).then_some(())?;
            if !is_far_back {
                self.line.put_off(applicant.class);
            }
            return Some(Reservation { is_far_back, ..quota_only(self)? });
        }
        let prior = Kept::sum(binding.iter().map(|(_, reservation)| &reservation.gross));
        // If those before it leave it no plan, it still keeps its turn, unless it could never fit even alone.
        let could_ever = || !binding.is_empty() && self.trial(applicant, needs, &alone).could_ever_fit();
        plan(self, self.trial(applicant, needs, &prior)).or_else(|| could_ever().then(|| quota_only(self))?)
    }

    /// Stores a reservation. A queue has one, beside holds.
    fn reserve(&mut self, Applicant { key, ticket, gang, terms, .. }: &Applicant, mut new: Reservation, now: Time) {
        (new.queue, new.name) = (ticket.seat.queue.clone(), format!("{}/{}", key.namespace, ticket.standing.name));
        new.since = self.reserved_since(key).unwrap_or(now);
        let yields_at = new.overtaken_since.zip(terms.policy.patience()).map(|(since, patience)| since + patience);
        self.alarms.extend(yields_at.filter(|time| *time > now).map(|time| (time, key.clone())));
        (new.due, new.kind_of_nodes) =
            (terms.policy.patience().map(|patience| new.since + patience), gang.kind_of_nodes());
        let is_displaced = |(holder, old): &(&Key, &Reservation)| {
            if *holder == key {
                old.hold.is_some() != new.hold.is_some()
            } else {
                new.hold.is_none() && old.hold.is_none()
            }
        };
        let in_queue = self.reservations.with(&Tag::Queue(new.queue.clone()));
        for holder in Vec::from_iter(in_queue.filter(is_displaced).map(|(holder, _)| holder.clone())) {
            self.drop_reservation(&holder);
            // Its place in the order may have come from the reservation.
            if holder != *key {
                self.line.wake_wrapper(&holder);
            }
        }
        self.put_reservation(key, new);
    }

    fn hold(&mut self, applicant: &Applicant, mut reservation: Reservation, round: &mut Round) {
        if !applicant.ticket.preempting {
            let decision = Decision::Preempt(applicant.key.clone());
            round.decisions.extend((!round.decisions.contains(&decision)).then_some(decision));
        } else if let Some(hold) = &mut reservation.hold {
            round.decisions.extend(
                hold.victims.drain(..).filter_map(|victim| self.evict(&applicant.key, &applicant.ticket, victim)),
            );
        }
        self.reserve(applicant, reservation, round.now);
    }

    pub(super) fn evict(&mut self, taker: &Key, ticket: &Ticket, Part { key, pod }: Part) -> Option<Decision> {
        let (booking, taker) = (self.bookings.get_mut(&key)?, format!("{}/{}", taker.namespace, ticket.standing.name));
        let message = if booking.claim.seat == ticket.seat {
            format!("{taker}, which has a higher priority, took its room")
        } else {
            format!("{taker} took back room that is guaranteed to its queue, {}", ticket.seat.queue)
        };
        Some(match pod {
            Some(pod) => {
                booking.shrunk.insert(pod.uid.clone(), message);
                Decision::Shrink(key, pod)
            }
            None => {
                booking.evicted = Some(message);
                self.ends.file(&key, booking);
                Decision::Evict(key)
            }
        })
    }
}
