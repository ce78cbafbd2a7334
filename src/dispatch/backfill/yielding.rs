//! When a reservation stops holding up other gangs, because it would keep room idle for nothing.
//!
//! Guaranteed work of other queues passes every reservation. While such work keeps coming, the reserved gang cannot
//! start, however long other gangs wait. Once that work has ended, the reservation binds again.

use muster_api::{Span, Time};
use smallvec::SmallVec;

use crate::ledger::{Booking, Ledger, Victim};
use crate::model::End;
use crate::reservations::{Reservation, YieldsTo};
use crate::snapshot::Snapshot;

/// Sets `yields` and `overtaken_since` of a new reservation. `previous` is its gang's reservation of the last cycle, and
/// `snapshot` makes the snapshot that the plan began with.
pub fn set_yielding<'a>(
    reservation: &mut Reservation,
    previous: Option<&Reservation>,
    ledger: &'a Ledger,
    snapshot: impl FnOnce() -> Snapshot<'a>,
    (now, patience): (Time, Span),
) {
    let (tree, guarantees) = (ledger.queues().tree(), ledger.queues().guarantees());
    if !guarantees.has_any() {
        return;
    }
    let (path, since) = (&reservation.gang.demand.path, reservation.since);
    let is_guaranteed = |booking: &Booking| {
        let covers = |queue| {
            !path.contains(queue)
                && guarantees.covers(tree, queue, booking.path.queue(), &booking.charged)
        };
        booking.path.iter().any(covers)
    };
    let has_overtaken = |booking: &Booking| {
        booking.summary.is_running && booking.summary.admitted >= since && is_guaranteed(booking)
    };
    let awaited = reservation
        .plan
        .awaited
        .iter()
        .filter_map(|victim| ledger.bookings().get(&victim.key));
    let (overtakers, others): (SmallVec<[_; 4]>, SmallVec<[_; 4]>) = awaited
        .filter(|booking| booking.end() != End::Now)
        .partition(|booking| has_overtaken(booking));

    // One short job must not undo a long wait. It takes a second one, or one that outlasts the patience.
    let overtaken_since = previous
        .and_then(|previous| previous.overtaken_since)
        .unwrap_or(now);
    reservation.overtaken_since =
        (others.is_empty() && !overtakers.is_empty()).then_some(overtaken_since);
    let goes_on = |from: Time| {
        now >= from + patience
            || overtakers
                .iter()
                .any(|booking| booking.summary.admitted > from)
    };
    let may_yield = previous.is_some_and(|previous| previous.yields == YieldsTo::All)
        || reservation.overtaken_since.is_some_and(goes_on);
    let fits_beside_overtakers = || {
        let rest = ledger
            .bookings()
            .ending(None)
            .filter(|booking| !has_overtaken(booking));
        snapshot().remove_until_fit(rest.map(Victim::whole))
    };

    // A guaranteed gang that had to keep out of the reserved room would evict a borrower instead, which helps nobody.
    // Work that was backfilled after the patience does not count, or the reserved gang could be put off for ever.
    let due = since + patience;
    let is_reason_to_yield = |booking: &&Booking| {
        booking.path.queue() != path.queue()
            && if is_guaranteed(booking) {
                now >= due
            } else {
                booking.summary.admitted < due || !matches!(booking.end(), End::By(_))
            }
    };
    reservation.yields = if may_yield && !overtakers.is_empty() && !fits_beside_overtakers() {
        YieldsTo::All
    } else if !reservation.is_entitled && others.iter().any(is_reason_to_yield) {
        YieldsTo::Guaranteed
    } else {
        YieldsTo::Nobody
    };
}
