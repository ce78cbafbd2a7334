//! Chooses what to evict so that a gang fits. Nothing is chosen unless it then really does.
//!
//! Room that is already being vacated is counted first and costs nothing. Then come pods beyond a group's minimum, and
//! last whole gangs. What would break a disruption budget comes after all of those.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use muster_api::Time;
use muster_workload::view::Key;
use smol_str::SmolStr;

use super::booking::{Booking, End};
use super::budgets::Spending;
use super::ledger::Dispatcher;
use super::order::Real;
use super::placement::Outlook;
use super::protection::Protection;
use super::reservation::Reservation;
use super::round::Applicant;
use super::trial::{Part, Trial, distinct};
use super::victims::{Candidate, Search};

/// How many gangs are tried as the only victim.
const SINGLES: usize = 16;

impl<'a> Search<'a> {
    /// Takes candidates in this order until the gang fits, and puts back those that it does not need.
    fn take(&self, ordered: impl Iterator<Item = &'a Candidate<'a>>) -> Option<Vec<&'a Candidate<'a>>> {
        let (mut permitted, free) = (self.permitted(ordered), self.leaving.len());
        let mut parts: Vec<_> =
            self.leaving.iter().chain(permitted.iter().map(|candidate| &candidate.part)).cloned().collect();
        let count = self.trial.shortest(&parts, free)?;
        parts.truncate(count);
        self.trial.trim(&mut parts, free..count);
        let needed: BTreeSet<_> = parts[free..].iter().map(Part::id).collect();
        permitted.retain(|candidate| needed.contains(&candidate.part.id()));
        Some(permitted)
    }

    /// For each candidate, how much is lacking on the best of its nodes that would suit the gang.
    fn nearness(&self, candidate: &Candidate) -> (u128, Option<SmolStr>) {
        let (dispatcher, outlook) = (self.trial.dispatcher, Outlook::new(&self.trial.dispatcher.nodes, &[], true));
        let nodes = dispatcher.vacated(std::slice::from_ref(&candidate.part));
        let lacks = nodes.0.keys().filter_map(|node| outlook.site(node)).flat_map(|site| {
            let suited = self.trial.gang.groups().filter(|slots| slots.shape.suits(site.name, site.node).is_ok());
            let lack = suited
                .map(|slots| site.fraction(slots.request(), |name| slots.request().get(name).minus(site.free(name))))
                .max();
            lack.map(|lack| (lack, Some(site.name.clone())))
        });
        lacks.min().unwrap_or((u128::MAX, None))
    }

    /// Those that the disruption budgets allow, taken in this order, and the others.
    fn by_budgets(&self, ordered: &[&'a Candidate<'a>]) -> (Vec<&'a Candidate<'a>>, Vec<&'a Candidate<'a>>) {
        let mut spending = Spending::new(&self.trial.dispatcher.budgets);
        ordered.iter().copied().partition(|candidate| candidate.spend(&mut spending))
    }

    fn sorted<K: Ord>(&self, all: &[&'a Candidate<'a>], key: impl Fn(&Candidate) -> K) -> Vec<&'a Candidate<'a>> {
        let mut ordered = all.to_vec();
        ordered.sort_by_cached_key(|candidate| (candidate.worth(), key(candidate)));
        let (allowed, breaking) = self.by_budgets(&ordered);
        [allowed, breaking].concat()
    }

    fn choose(&self, candidates: &[&'a Candidate<'a>]) -> Option<Vec<&'a Candidate<'a>>> {
        let everything = self.leaving.iter().chain(candidates.iter().map(|candidate| &candidate.part));
        self.trial.fit(&Vec::from_iter(everything.cloned()))?;
        let cheapest = self.sorted(candidates, |candidate| Real(candidate.loss(self.now)));
        let largest = self.sorted(candidates, |candidate| (Reverse(candidate.size), Reverse(candidate.since)));
        let nearest = self.sorted(candidates, |candidate| (self.nearness(candidate), Reverse(candidate.size)));
        let breaches = |victims: &[&'a Candidate<'a>]| self.by_budgets(victims).1.len();
        let cost = |victims: &Vec<&'a Candidate<'a>>| {
            let (gangs, loss) = (
                victims.iter().filter(|victim| victim.is_gang()).count(),
                victims.iter().map(|victim| victim.loss(self.now)).sum(),
            );
            (breaches(victims), victims.iter().map(|victim| victim.worth()).max(), gangs, victims.len(), Real(loss))
        };
        let best = [&cheapest, &largest, &nearest]
            .into_iter()
            .filter_map(|order| self.take(order.iter().copied()))
            .min_by_key(cost);
        if best.as_ref().is_some_and(|best| breaches(best) == 0 && best.iter().all(|victim| !victim.is_gang())) {
            return best;
        }
        // The cheapest gang that is enough alone, with the pods that can be spared, is in none of those orders.
        let (gangs, pods): (Vec<_>, Vec<_>) = cheapest.iter().copied().partition(|candidate| candidate.is_gang());
        let (pods, _) = self.by_budgets(&pods);
        let single = gangs.into_iter().take(SINGLES).find_map(|gang| self.take(pods.iter().copied().chain([gang])));
        best.into_iter().chain(single).min_by_key(cost)
    }

    /// What must go besides what is leaving. If only protected borrowers would make the room, the error says so.
    pub fn victims(&self, may_reclaim: bool) -> Result<Vec<Part>, Option<Protection>> {
        if self.trial.fit(&self.leaving).is_some() {
            return Ok(Vec::new());
        }
        let candidates = self.candidates(may_reclaim);
        let exposed = Vec::from_iter(candidates.iter().filter(|candidate| candidate.protected_until.is_none()));
        if let Some(chosen) = self.choose(&exposed) {
            let parts = Vec::from_iter(chosen.into_iter().map(|victim| victim.part.clone()));
            return Ok(distinct(&parts).cloned().collect());
        }
        let retry = candidates.iter().filter_map(|candidate| candidate.protected_until).min().ok_or(None)?;
        let chosen = self.choose(&Vec::from_iter(&candidates)).ok_or(None)?;
        let (until, name) = chosen.iter().filter_map(|c| Some((c.protected_until?, c.name()))).max().ok_or(None)?;
        let message = format!(
            "{name} borrows the room, and is safe from reclaim until {} because it has lost work to it before",
            until.whole_seconds()
        );
        Err(Some(Protection { retry, message }))
    }
}

impl Dispatcher {
    /// What is on its way out, or has been chosen by a preemptor other than this one.
    pub(super) fn leaving(&self, preemptor: &Key) -> Vec<Part> {
        let holds = self.reservations.iter().filter(|(key, _)| *key != preemptor).flat_map(|(_, other)| &other.hold);
        let mut leaving: Vec<_> = holds.flat_map(|hold| &hold.victims).cloned().collect();
        for (key, booking) in self.bookings.iter().filter(|(_, booking)| !booking.claim.undeletable) {
            let going = booking
                .claim
                .pods()
                .filter(|pod| pod.is_ungated() && (pod.deleted.is_some() || booking.shrunk.contains_key(&pod.uid)));
            // The slot of a stopping member stays booked for its replacement.
            let going =
                going.take(booking.claim.surplus()).map(|pod| Part { key: key.clone(), pod: Some(pod.clone()) });
            if booking.end() == End::Now { leaving.push(Part::whole(key)) } else { leaving.extend(going) }
        }
        leaving.sort_by(|a, b| a.id().cmp(&b.id()));
        leaving.dedup_by(|a, b| a.id() == b.id());
        leaving
    }

    /// Whether a pod of it has more time to stop than its queue gives a victim.
    fn stops_slowly(&self, part: &Part) -> bool {
        self.bookings.get(&part.key).is_some_and(|Booking { claim, .. }| {
            let cap = self.queues.terms(&claim.seat.queue).max_grace();
            claim.pods().any(|pod| pod.deleted.is_some() && pod.grace > cap)
        })
    }

    /// The victims, and the room to hold. With no victims, it only holds room that is being vacated.
    pub(super) fn plan_eviction(
        &self,
        trial: Trial,
        Applicant { key, ticket, request, .. }: &Applicant,
        now: Time,
    ) -> Result<(Vec<Part>, Reservation), Option<Protection>> {
        let (leaving, held_up) = (self.leaving(key), self.held_up.get(key).copied());
        let search = Search { trial, ticket, request, uncharged: request, leaving, held_up, now };
        let is_entitled = self.is_entitled(&ticket.seat, request);
        let victims = search.victims(is_entitled)?;
        // Only a gang that holds the room has a long grace period cut short.
        let must_hold = || is_entitled && search.leaving.iter().any(|part| self.stops_slowly(part));
        if victims.is_empty() && !ticket.preempting && !must_hold() {
            return Err(None);
        }
        let mut awaited = [&search.leaving[..], &victims].concat();
        trial.trim(&mut awaited, 0..search.leaving.len());
        Ok((victims, trial.reservation(awaited).ok_or(None)?))
    }
}
