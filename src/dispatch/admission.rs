//! Tries one waiting gang. It is admitted, or parked on what stopped it, or left awake to be tried in a class of its own.

use muster_api::{Reason, Why};

use super::booking::{Claim, End};
use super::cycle::Decision;
use super::gang::Gang;
use super::ledger::Dispatcher;
use super::line::Blocker;
use super::room::{Refusal, Room};
use super::round::{Applicant, Round};

impl Dispatcher {
    pub(super) fn consider(&mut self, applicant: &Applicant, round: &mut Round) {
        self.tries += 1;
        let parking = match self.wait_for_turn(applicant, round).map_or_else(|| self.find_room(applicant, round), Err) {
            Ok(room) => {
                self.book(applicant, room, round);
                None
            }
            Err(Refusal { personal: true, .. }) if self.line.single_out(&applicant.key) => None,
            Err(refusal) => self.make_way(applicant, &refusal, round).zip(Some(refusal)),
        };
        self.hear(applicant, parking.as_ref().map(|(_, refusal)| refusal), round);
        match parking {
            Some(((parking, why), _)) => self.line.park(applicant.class, parking, why),
            None if self.line.head(applicant.class).is_some() => self.line.wake_class(applicant.class),
            None => {}
        }
    }

    /// Under Strict. A gang that has begun to clear its room goes on, or the evictions would be for nothing.
    fn wait_for_turn(&self, applicant: &Applicant, round: &mut Round) -> Option<Refusal> {
        if applicant.terms.policy.lets_pass() || applicant.ticket.preempting {
            return None;
        }
        let ahead = self.ahead_in_queue(applicant, round).next()?;
        let message = format!("{} is ahead of it, and the queue's policy is Strict", ahead.name);
        Some(Refusal::new(Blocker::Turn(ahead.queue.clone()), Why::new(Reason::RoomReserved, message)))
    }

    fn book(&mut self, Applicant { key, ticket, gang, .. }: &Applicant, room: Room, round: &mut Round) {
        self.set_ticket(key, None);
        let mut booking = self.bookings.remove(key).unwrap_or_default();
        let before = (booking.claim.seat.clone(), booking.claim.running);
        booking.claim = Claim {
            seat: ticket.seat.clone(),
            running: true,
            standing: ticket.standing.clone(),
            gang: Gang::clone(gang),
            admitted: round.now,
            end: ticket.run.map_or(End::Unknown, |run| End::By(round.now + run)),
            ..booking.claim
        };
        booking.move_in(key, room.housing, &mut self.nodes);
        self.settle(key, &mut booking, before);
        round.lowest.remove(&ticket.seat);
        self.bookings.insert(key.clone(), booking);
        for holder in room.passed {
            self.reservations.change(&holder, |reservation| reservation.wait_for(key));
        }
        round.orders.clear();
        round.fits.clear();
        round.calls.reorder();
        round.decisions.push(Decision::Admit(key.clone()));
    }
}
