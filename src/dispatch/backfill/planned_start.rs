//! The time by which a gang must be expected to end, to pass a reservation whose plan rests on predictions.
//!
//! A run that is still going tends to outlast its prediction by far, and a plan that took the prediction at its word
//! would keep nodes idle for a start that does not come. So the work that ran before the reservation gets an allowance.
//! Work that has passed the reservation gets none, or each such gang would let the next one pass.

use muster_api::{Span, Time};

use crate::ledger::{Booking, Ledger};
use crate::model::End;
use crate::reservations::Reservation;

/// Work that ran before the reservation is given this many times its predicted run time.
const ALLOWANCE: u32 = 3;
/// Predicted work that starts this long after the reservation was made lets nothing else pass, however long it runs.
/// That bounds the wait even if every prediction is wrong.
const TRUSTED_FOR: Span = Span::seconds(24 * 3600);

fn latest_end(booking: &Booking, reserved_since: Time, now: Time) -> Option<Time> {
    let End::By(expected) = booking.end() else {
        return None;
    };
    let request = &booking.request;
    let (admitted, predicted) = (request.admitted, request.predicted);
    let Some(predicted) = predicted.filter(|run| End::By(admitted + *run) < request.end) else {
        return Some(expected);
    };
    if admitted > reserved_since + TRUSTED_FOR {
        return Some(admitted);
    }
    let with_allowance = admitted + (expected - admitted).times(ALLOWANCE);
    let has_outlived = now - admitted >= predicted;
    Some(match request.end {
        End::By(timeout) if has_outlived => timeout,
        _ if admitted > reserved_since => expected,
        End::By(timeout) => timeout.min(with_allowance),
        _ => with_allowance,
    })
}

/// The start of a new reservation's plan. It stays as it is unless the plan waits for a gang with a prediction.
pub fn planned_start(ledger: &Ledger, reservation: &Reservation, now: Time) -> Option<Time> {
    let (plan, since) = (&reservation.plan, reservation.since);
    let start = plan.start?;
    let awaited = plan.awaited.iter();
    let awaited = awaited.filter_map(|victim| ledger.bookings().get(&victim.key));
    let is_predicted = |booking: &Booking| {
        let request = &booking.request;
        request
            .predicted
            .is_some_and(|run| End::By(request.admitted + run) < request.end)
    };
    if !awaited.clone().any(is_predicted) {
        return Some(start);
    }
    awaited
        .filter_map(|booking| latest_end(booking, since, now))
        .max()
}
