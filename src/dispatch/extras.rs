//! What a pod beyond its group's minimum must leave to waiting gangs.

use muster_api::{MakeRoom, Resources};

use super::ledger::Dispatcher;
use super::limits::{Limit, Need};
use super::line::Blocker;
use super::queues::Seat;
use super::reservation::Kept;
use super::yielding::YieldsTo;

impl Dispatcher {
    /// All that reserved gangs will take, and of each `max` what a gang that is short of it asks. An extra pod can come
    /// at any later time, so it does not go first even where it would not delay their plans.
    pub(super) fn kept_from_extra(&self, seat: &Seat, size: &Resources, needs: &[Need]) -> Kept {
        let goes_first = |queue: &str| !self.is_entitled_against(seat, size, queue);
        let near = self.reservations.near(&seat.queue, needs).into_values();
        let binding = near.filter(|r| r.hold.is_some() || (r.yields != YieldsTo::All && goes_first(&r.queue)));
        let mut kept = Kept::sum(binding.map(|reservation| &reservation.gross));
        for need in needs {
            let Limit::Max(queue, resource) = &need.limit else { continue };
            // A gang has no reservation under BestEffort, or if what it waits for has no end.
            let blocker = Blocker::Queue(queue.clone());
            let waiting = self.line.waiting_for(&blocker).filter(|key| !self.reservations.contains_key(key));
            let asked = waiting.filter_map(|key| self.line.request(key)).find_map(|(ticket, request)| {
                let asked = request.get(resource);
                let is_short = !asked.is_zero() && asked <= need.hard && need.used.plus(asked) > need.hard;
                let counts = ticket.seat.is_within(queue) && ticket.make_room != MakeRoom::Never;
                (is_short && counts && goes_first(&ticket.seat.queue)).then_some(asked)
            });
            kept.limits.extend(asked.map(|asked| (need.limit.clone(), asked)));
        }
        kept
    }
}
