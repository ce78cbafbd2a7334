//! When a reservation stops holding up other gangs, because that would keep room idle for nothing.
//!
//! Other queues' guaranteed work passes every reservation. While such work keeps coming, the reserved gang cannot start
//! however long the rest waits. Once that work has ended, the reservation binds again.

use muster_api::Time;

use super::booking::{Booking, End};
use super::ledger::Dispatcher;
use super::reservation::Reservation;
use super::round::Applicant;
use super::trial::{Part, Trial};

/// Whom a reservation lets pass, beyond those that go before it anyway.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum YieldsTo {
    #[default]
    Nobody,
    /// Gangs of its own queue that are within a guarantee, while its gang would borrow and waits for other queues.
    Guaranteed,
    All,
}

impl Dispatcher {
    /// Completes a new plan, which `trial` has made.
    pub(super) fn with_yielding(
        &self,
        trial: Trial,
        Applicant { key, ticket, request, terms, .. }: &Applicant,
        mut plan: Reservation,
        now: Time,
    ) -> Reservation {
        let Some(patience) = terms.policy.patience().filter(|_| self.queues.has_guarantees()) else { return plan };
        let (own, since) = (self.reservations.get(key), self.reserved_since(key).unwrap_or(now));
        let is_guaranteed = |Booking { claim, charged, .. }: &Booking| {
            let covers = |name| !ticket.seat.is_within(name) && self.queues.covers(name, &claim.seat.queue, charged);
            claim.seat.path().any(covers)
        };
        let has_overtaken = |b: &Booking| b.claim.running && b.claim.admitted >= since && is_guaranteed(b);
        let awaited = plan.waits_for.iter().filter_map(|part| self.bookings.get(&part.key));
        let (overtakers, others): (Vec<_>, Vec<_>) =
            awaited.filter(|booking| booking.end() != End::Now).partition(|booking| has_overtaken(booking));

        // One short job must not undo a long wait, so it takes a second one, or one that outlasts the patience.
        let overtaken_since = own.and_then(|own| own.overtaken_since).unwrap_or(now);
        plan.overtaken_since = (others.is_empty() && !overtakers.is_empty()).then_some(overtaken_since);
        let goes_on = |from: Time| now >= from + patience || overtakers.iter().any(|b| b.claim.admitted > from);
        let may_yield = own.is_some_and(|own| own.yields == YieldsTo::All) || plan.overtaken_since.is_some_and(goes_on);
        let fits_beside_them = || {
            let rest = self.bookings.iter().filter(|(_, b)| b.end() != End::Never && !has_overtaken(b));
            trial.fit(&Vec::from_iter(rest.map(|(key, _)| Part::whole(key)))).is_some()
        };
        // A guaranteed gang that had to keep out of the reserved room would evict a borrower instead, to nobody's gain.
        // Work that is backfilled after the patience does not count, or the gang could be put off for ever.
        let due = since + patience;
        let is_reason_to_yield = |b: &&Booking| match is_guaranteed(b) {
            _ if b.claim.seat.queue == ticket.seat.queue => false,
            true => now >= due,
            false => b.claim.admitted < due || !matches!(b.end(), End::By(_)),
        };
        plan.is_entitled = self.is_entitled(&ticket.seat, request);
        plan.yields = if may_yield && !overtakers.is_empty() && !fits_beside_them() {
            YieldsTo::All
        } else if !plan.is_entitled && others.iter().any(is_reason_to_yield) {
            YieldsTo::Guaranteed
        } else {
            YieldsTo::Nobody
        };
        plan
    }
}
