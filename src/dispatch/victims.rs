//! What a gang has the right to evict: lower priorities of its own seat, and borrowers while it is within a guarantee.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use muster_api::{Resources, Time};
use muster_workload::view::{Key, Pod};

use super::booking::Booking;
use super::budgets::Spending;
use super::ledger::Dispatcher;
use super::line::Ticket;
use super::order::Real;
use super::queues::{Seat, is_within, lineage, parent};
use super::reservations::Tag;
use super::round::Round;
use super::trial::{Part, Trial, distinct};

/// How a wrapper borrows from the gang that looks for victims.
struct Loan<'a> {
    /// Its queues that must be above their guarantee. Work in an ancestor of the gang's queue has none.
    through: Vec<&'a str>,
    /// The level of the tree at which their queues part.
    depth: usize,
}

#[derive(Clone)]
pub struct Candidate<'a> {
    pub part: Part,
    booking: &'a Booking,
    /// For a pod: its task group, and how many pods that can spare.
    spare: Option<(usize, usize)>,
    loan: Option<Arc<Loan<'a>>>,
    /// While it cannot be reclaimed yet.
    pub protected_until: Option<Time>,
    priority: i32,
    pub size: Real,
    pub since: Time,
}

impl<'a> Candidate<'a> {
    pub fn name(&self) -> String {
        format!("{}/{}", self.part.key.namespace, self.booking.claim.standing.name)
    }

    /// Counts its pods against their disruption budgets. Returns false if one does not allow that.
    pub fn spend(&'a self, spending: &mut Spending<'a>) -> bool {
        let namespace = self.part.key.namespace.as_str();
        if !spending.has_budgets(namespace) {
            return true;
        }
        let all = self.booking.claim.pods().filter(|pod| pod.is_ungated() && pod.deleted.is_none());
        let pods: Vec<&Pod> = self.part.pod.as_deref().map_or_else(|| all.map(Arc::as_ref).collect(), |pod| vec![pod]);
        spending.spend(namespace, &pods)
    }

    pub fn is_gang(&self) -> bool {
        self.part.pod.is_none()
    }

    fn amounts(&self) -> &Resources {
        self.part.pod.as_ref().map_or(&self.booking.charged, |pod| pod.info.requests())
    }

    /// The work that is lost with it.
    pub fn loss(&self, now: Time) -> f64 {
        self.size.0 * ((now - self.since).as_millis() + 1000) as f64
    }

    /// What no order of candidates goes against. A distant borrower goes before a sibling, which could otherwise reclaim
    /// from that one in turn.
    pub fn worth(&self) -> (bool, usize, i32) {
        let kinship = self.loan.as_ref().map_or(usize::MAX, |loan| loan.depth);
        (self.is_gang(), kinship, self.priority)
    }
}

/// One gang's search for victims.
pub struct Search<'a> {
    pub trial: Trial<'a>,
    pub ticket: &'a Ticket,
    pub request: &'a Resources,
    /// What of the request its queues are not charged yet.
    pub uncharged: &'a Resources,
    /// When the protection of a borrower first held it up.
    pub held_up: Option<Time>,
    /// What is on its way out anyway.
    pub leaving: Vec<Part>,
    pub now: Time,
}

/// Below the nearest ancestor that two queues share: the first one's top queue, and all of the second one's queues.
fn fork<'a>(ours: &'a str, theirs: &'a str) -> Option<(&'a str, Vec<&'a str>)> {
    let shared = lineage(ours).find(|name| lineage(theirs).any(|other| other == *name))?;
    let top = lineage(ours).find(|name| parent(name) == Some(shared))?;
    Some((top, lineage(theirs).take_while(|name| *name != shared).collect()))
}

impl<'a> Search<'a> {
    /// Whether the gang is within the guarantee of `top`, or of a queue of its own below that. The second matters when a
    /// sibling borrows part of the guarantee and outsiders the rest.
    fn is_entitled_below(&self, ours: &str, top: &str) -> Option<bool> {
        let dispatcher = self.trial.dispatcher;
        let holds = dispatcher.reservations.with(&Tag::Front).filter(|(_, reservation)| reservation.hold.is_some());
        let holds =
            holds.filter_map(|(key, _)| dispatcher.line.request(key)).filter(|(other, _)| *other != self.ticket);
        let is_within = |name: &str| {
            let coming = holds.clone().filter(|(other, _)| other.seat.is_within(name)).map(|(_, request)| request);
            let usage = coming.chain([dispatcher.queues.usage(name), self.uncharged]).cloned().sum();
            dispatcher.queues.is_within_guarantee((name, top), &self.ticket.seat.queue, self.request, &usage)
        };
        lineage(ours).take_while(|name| Some(*name) != parent(top)).map(is_within).max()?
    }

    /// The queues that a wrapper must be borrowing through to be reclaimed from. In every tree where guarantees set the
    /// two apart the gang must be within its own, or they could reclaim from each other through different trees.
    fn lent_through(&self, theirs: &'a Seat) -> Option<Loan<'a>> {
        let (dispatcher, mut loan) = (self.trial.dispatcher, None);
        for (ours, other) in self.ticket.seat.queues().flat_map(|ours| theirs.queues().map(move |other| (ours, other)))
        {
            let Some((top, below)) = fork(ours, other) else { continue };
            // A queue that both are charged to does not set them apart.
            if theirs.is_within(top) || below.last().is_some_and(|their_top| self.ticket.seat.is_within(their_top)) {
                continue;
            }
            // Work in a parent that is also charged to one of its children is judged by that child's guarantee.
            if below.is_empty() && theirs.queues().any(|queue| queue != other && is_within(queue, other)) {
                continue;
            }
            match self.is_entitled_below(ours, top) {
                Some(false) => return None,
                Some(true) if loan.is_none() && dispatcher.queues.terms(ours).reclaims() => {
                    loan = Some(Loan { through: below, depth: lineage(top).count() });
                }
                _ => {}
            }
        }
        loan
    }

    pub fn candidates(&self, may_reclaim: bool) -> Vec<Candidate<'a>> {
        let (dispatcher, seat) = (self.trial.dispatcher, &self.ticket.seat);
        let own_priority = dispatcher.fixed_priority(seat, &self.ticket.standing);
        let (mut verdicts, mut candidates) = (BTreeMap::new(), Vec::new());
        let evicts_lower = seat.queues().any(|queue| dispatcher.queues.terms(queue).evicts_lower());
        let leaving: BTreeSet<_> = self.leaving.iter().map(Part::id).collect();
        let is_leaving = |key: &Key, pod: Option<&Pod>| leaving.contains(&(key, pod.map(|pod| &pod.uid)));
        let evictable = dispatcher.bookings.iter().filter(|(_, b)| b.claim.is_evictable() && !b.claim.undeletable);
        for (key, booking) in evictable.filter(|(key, _)| !is_leaving(key, None)) {
            let (theirs, priority) =
                (&booking.claim.seat, dispatcher.fixed_priority(&booking.claim.seat, &booking.claim.standing));
            let verdict = verdicts
                .entry(theirs)
                .or_insert_with(|| may_reclaim.then(|| self.lent_through(theirs)).flatten().map(Arc::new));
            let is_lower = theirs == seat && priority < own_priority;
            if verdict.is_none() && !is_lower {
                continue;
            }
            let size = |amounts: &Resources| Real(amounts.fraction_of(&dispatcher.queues.shares.capacity));
            let whole = Candidate {
                part: Part::whole(key),
                booking,
                spare: None,
                loan: verdict.clone(),
                protected_until: None,
                priority,
                size: size(&booking.charged),
                since: booking.claim.admitted,
            };
            for (group, slots) in booking.claim.gang.groups().enumerate() {
                let members: Vec<_> = slots.members().filter(|pod| !is_leaving(key, Some(pod))).collect();
                let spare = members.len().saturating_sub(slots.count as usize);
                candidates.extend(members.into_iter().rev().filter(|_| spare > 0).map(|pod| Candidate {
                    part: Part { key: key.clone(), pod: Some(pod.clone()) },
                    spare: Some((group, spare)),
                    size: size(pod.info.requests()),
                    since: pod.created,
                    ..whole.clone()
                }));
            }
            if evicts_lower || !is_lower {
                let until = verdict.as_ref().and_then(|_| dispatcher.protected_until(&booking.claim, self.held_up));
                candidates.push(Candidate { protected_until: until.filter(|until| *until > self.now), ..whole });
            }
        }
        candidates
    }

    /// Those that may all go, taken in this order: no group falls below its minimum, and no queue is reclaimed from
    /// once it is back within its guarantee.
    pub fn permitted(&self, ordered: impl Iterator<Item = &'a Candidate<'a>>) -> Vec<&'a Candidate<'a>> {
        let dispatcher = self.trial.dispatcher;
        let (mut usages, mut shrunk) = (BTreeMap::<&str, Resources>::new(), BTreeMap::new());
        let unstored = Vec::from_iter(dispatcher.bookings.values().filter(|b| b.claim.unstored && b.evicted.is_none()));
        let staying = |name: &str| {
            let mut usage = dispatcher.queues.usage(name).clone();
            for (part, booking) in
                distinct(&self.leaving).filter_map(|part| Some((part, dispatcher.bookings.get(&part.key)?)))
            {
                if booking.claim.seat.is_within(name) {
                    usage.subtract(part.pod.as_ref().map_or(&booking.charged, |pod| pod.info.requests()));
                }
            }
            let unstored = unstored.iter().filter(|booking| booking.claim.seat.is_within(name));
            unstored.for_each(|booking| usage.subtract(&booking.charged));
            usage
        };
        let is_permitted = |candidate: &&'a Candidate<'a>| {
            let taken: &mut (BTreeMap<usize, usize>, Resources) = shrunk.entry(&candidate.part.key).or_default();
            let borrows = candidate.loan.iter().flat_map(|loan| &loan.through).all(|name| {
                let user = &candidate.booking.claim.seat.queue;
                let usage = usages.entry(name).or_insert_with(|| staying(name));
                dispatcher.queues.is_within_guarantee((name, name), user, candidate.amounts(), usage) != Some(true)
            });
            if !borrows
                || candidate
                    .spare
                    .is_some_and(|(group, spare)| taken.0.get(&group).is_some_and(|taken| *taken >= spare))
            {
                return false;
            }
            let amounts =
                if candidate.is_gang() { candidate.amounts().beyond(&taken.1) } else { candidate.amounts().clone() };
            candidate.spare.iter().for_each(|(group, _)| *taken.0.entry(*group).or_default() += 1);
            taken.1.add(&amounts);
            for name in candidate.booking.claim.seat.path() {
                usages.entry(name).or_insert_with(|| staying(name)).subtract(&amounts);
            }
            true
        };
        ordered.filter(is_permitted).collect()
    }
}

impl Dispatcher {
    /// A booking's priority, if a higher one in its seat could take anything of it.
    pub(super) fn exposed_priority(&self, booking: &Booking) -> Option<i32> {
        let seat = &booking.claim.seat;
        let evicts_lower = || seat.queues().any(|queue| self.queues.terms(queue).evicts_lower());
        let is_exposed =
            (booking.claim.running && booking.claim.surplus() > 0) || (booking.claim.is_evictable() && evicts_lower());
        is_exposed.then(|| self.fixed_priority(seat, &booking.claim.standing))
    }

    /// The lowest priority in a seat that has anything to take.
    pub(super) fn lowest_priority(&self, seat: &Seat) -> Option<i32> {
        let bookings = self.ends.of(Some(&seat.queue)).filter_map(|(.., key)| self.bookings.get(key));
        bookings.filter(|booking| booking.claim.seat == *seat).filter_map(|b| self.exposed_priority(b)).min()
    }

    pub(super) fn is_above(&self, ticket: &Ticket, priority: i32) -> bool {
        priority < self.fixed_priority(&ticket.seat, &ticket.standing)
    }

    /// Whether a gang has the right to evict anything at all.
    pub(super) fn may_preempt(&self, ticket: &Ticket, request: &Resources, round: &mut Round) -> bool {
        let seat = &ticket.seat;
        let lowest = round.lowest.entry(seat.clone()).or_insert_with(|| self.lowest_priority(seat));
        ticket.preempting
            || lowest.is_some_and(|lowest| self.is_above(ticket, lowest))
            || self.is_entitled(seat, request)
    }
}
