//! Gives admitted gangs their nodes, and lets their pods through the gate.

use std::sync::Arc;

use muster_api::{ElasticPool, Reason, Resources, Why};
use muster_workload::view::{Gate, Key, Pod};

use super::booking::Booking;
use super::cycle::Decision;
use super::gang::Slots;
use super::ledger::Dispatcher;
use super::line::Blocker;
use super::misfit::Misfit;
use super::placement::{Housing, Outlook, Spot};
use super::queues::Seat;
use super::quotas::shortfalls;

#[derive(Clone, Copy, PartialEq)]
pub enum Turn {
    /// Every pod that has a slot.
    Members,
    /// One pod of each group beyond those, or of a large group a small share.
    Extra,
}

/// One task group of one booking.
struct Group<'a> {
    key: &'a Key,
    seat: &'a Seat,
    pools: &'a [ElasticPool],
    slots: &'a Slots,
    housing: &'a mut Housing,
}

impl Dispatcher {
    /// Returns whether any pod was let through.
    pub(super) fn serve(&mut self, key: &Key, turn: Turn, decisions: &mut Vec<Decision>) -> bool {
        let Some(mut booking) = self.bookings.remove(key) else { return false };
        let (terms, before) = (self.queues.terms(&booking.claim.seat.queue), decisions.len());
        if turn == Turn::Members {
            let fences = booking.fences.clone();
            booking.why = None;
            booking.unfence(&mut self.nodes);
            booking.house(key, &terms.pools, &mut self.nodes);
            if fences.iter().any(|fence| !booking.fences.contains(fence)) {
                self.line.wake(&Blocker::Room);
            }
        }
        for stage in (0..booking.housing.len()).filter(|_| booking.evicted.is_none()).collect::<Vec<_>>() {
            if booking.claim.gang.stages[stage].may_start && (booking.has_begun(stage) || !booking.lacks_spots(stage)) {
                if turn == Turn::Members
                    && let Err(why) = self.check_real_usage(&booking, stage)
                {
                    booking.why = Some(why);
                    continue;
                }
                for group in 0..booking.housing[stage].len() {
                    self.release_pods(key, &terms.pools, &mut booking, (stage, group), turn, decisions);
                }
            }
        }
        let released = decisions.len() > before;
        if released {
            let unchanged = (booking.claim.seat.clone(), booking.claim.running);
            self.settle(key, &mut booking, unchanged);
            self.tightened();
        }
        if released && turn == Turn::Extra {
            self.note_reshare();
        }
        if turn == Turn::Extra && booking.is_housed() && !booking.has_gated_pods() {
            self.wanting.remove(key);
        }
        self.bookings.insert(key.clone(), booking);
        released
    }

    /// A booking is no licence to pass `max`. Bookings can add up to more than that, as after it was lowered. Then the
    /// members of an item pass the gate together, and only if they fit beside the pods that already have.
    fn check_real_usage(&self, booking: &Booking, stage: usize) -> Result<(), Why> {
        let (claim, groups) = (&booking.claim, &booking.claim.gang.stages[stage].groups);
        let to_come = |slots: &Slots| slots.request().times(slots.count.saturating_sub(slots.members().count() as u32));
        for (name, spec) in self.queues.limits(&claim.seat) {
            let usage = self.queues.usage(name);
            if spec.max.iter().all(|(resource, max)| usage.get(resource) <= *max) {
                continue;
            }
            let others = self.ends.of(Some(name)).filter_map(|(.., key)| self.bookings.get(key));
            let used: Resources = others.map(|other| other.claim.in_use()).chain([claim.in_use()]).sum();
            if let Some(short) = shortfalls(&spec.max, &groups.iter().map(to_come).sum(), |resource| used.get(resource))
            {
                return Err(Why::new(Reason::QueueMaxReached, format!("queue {name} has too little room: {short}")));
            }
        }
        Ok(())
    }

    fn release_pods(
        &mut self,
        key: &Key,
        pools: &[ElasticPool],
        booking: &mut Booking,
        (stage, group): (usize, usize),
        turn: Turn,
        decisions: &mut Vec<Decision>,
    ) {
        if !booking.claim.gang.stages[stage].groups[group].pods.iter().any(|pod| pod.is_gated()) {
            return;
        }
        let (mut promised, mut in_use) = (booking.claim.promised(), booking.claim.in_use());
        let (seat, slots) = (&booking.claim.seat, &mut booking.claim.gang.stages[stage].groups[group]);
        let (housing, mut members) = (&mut booking.housing[stage][group], slots.members().count() as u32);
        let mut past_the_gate = slots.pods.iter().filter(|pod| pod.is_ungated()).count() as u32;
        // A turn costs as much as the group is large.
        let turn_ends_at = members + 1 + members / 32;
        for index in Vec::from_iter((0..slots.pods.len()).filter(|index| slots.pods[*index].is_gated())) {
            let (pod, is_member) = (&slots.pods[index], members < slots.count);
            if is_member != (turn == Turn::Members) {
                return;
            }
            let size = pod.info.requests();
            promised.add(&slots.excess_of(size, past_the_gate));
            in_use.add(size);
            let mut charge = promised.clone();
            charge.raise_to(&in_use);
            let more = charge.beyond(&booking.charged);
            let group = Group { key, seat, pools, slots, housing };
            let spot = match self.queues.check_room(seat, &more, false) {
                Err((_, why)) => Err(why),
                Ok(()) if is_member => Ok(self.seat_member(group, pod)),
                Ok(()) => self.seat_extra(group, pod, members),
            };
            let node = match spot {
                Ok(spot) => spot.as_ref().and_then(Spot::node).cloned(),
                Err(why) => return booking.why = Some(why),
            };
            let pin = slots.shape.pin(housing.domain.as_deref()).map(Box::new);
            let seated = Arc::new(Pod { gate: Gate::Lifting, node, pin, ..Pod::clone(pod) });
            seated.node.iter().for_each(|node| self.nodes.enter(node, &seated.info, None));
            self.queues.post(seat, |account| account.usage.add(&more));
            booking.charged.add(&more);
            slots.pods[index] = seated.clone();
            decisions.push(Decision::Release(key.clone(), seated));
            (members, past_the_gate) = (members + 1, past_the_gate + 1);
            if !is_member && members >= turn_ends_at {
                return;
            }
        }
    }

    /// Gives up the hold of a slot for the real pod. With no node for it, kube-scheduler is left to find one.
    fn seat_member(&mut self, Group { key, pools, slots, housing, .. }: Group, pod: &Pod) -> Option<Spot> {
        let (shape, planned) = (slots.shape.of_real(&pod.info), housing.spots.pop());
        self.nodes.release(key, &slots.shape.info, planned.as_slice());
        if !pod.info.requests().covers(slots.request()) {
            self.line.wake(&Blocker::Room);
        }
        let mut outlook = Outlook::new(&self.nodes, pools, false);
        let stands =
            |spot: &Spot| spot.node().is_none_or(|node| outlook.site(node).is_some_and(|site| site.room(&shape) > 0));
        planned.filter(stands).or_else(|| outlook.place(&shape, 1, housing.domain.as_deref()).spots.pop())
    }

    fn seat_extra(
        &self,
        Group { seat, pools, slots, housing, .. }: Group,
        pod: &Pod,
        members: u32,
    ) -> Result<Option<Spot>, Why> {
        if let Some(max) = slots.max.filter(|max| members >= *max) {
            return Err(Why::new(Reason::PodsGated, format!("{} has its maxMember of {max} pods", slots.name)));
        }
        self.queues.check_open(&seat.queue)?;
        let (shape, size) = (slots.shape.of_real(&pod.info), pod.info.requests());
        let needs = self.queue_needs(seat, size);
        let kept = self.kept_from_extra(seat, size, &needs);
        let mut plain = Outlook::new(&self.nodes, pools, true);
        let mut found =
            Outlook { kept: Some(&kept.nodes), ..plain.clone() }.place(&shape, 1, housing.domain.as_deref());
        if kept.allows(&needs) && !found.spots.is_empty() {
            housing.domain = found.domain;
            Ok(found.spots.pop())
        } else if plain.place(&shape, 1, housing.domain.as_deref()).spots.is_empty() {
            Err(Misfit::of(&plain, &shape, 0, 1).why)
        } else {
            Err(Why::new(Reason::RoomReserved, "the room is reserved for a waiting gang"))
        }
    }
}
