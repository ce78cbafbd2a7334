//! Makes room for pods of an admitted gang that find no node, as after a drain. They may evict what their gang could.
//!
//! The gang's admission is already stored, so its victims go at once. Fences keep the cleared room for it.

use std::sync::Arc;

use muster_api::{MakeRoom, Resources, Time};
use muster_workload::view::Key;
use smol_str::SmolStr;

use super::booking::Booking;
use super::cycle::Decision;
use super::gang::{Gang, Slots, Stage};
use super::ledger::Dispatcher;
use super::line::Ticket;
use super::placement::{Outlook, Spot};
use super::protection::Protection;
use super::reservation::Kept;
use super::reservations::Tag;
use super::shape::Shape;
use super::trial::{Part, Trial, place_gang};
use super::victims::Search;

impl Booking {
    /// The slots that have no node. Until a pod waits for one, the slot may only be that of a pod that has just ended.
    fn lacking(&self) -> Gang {
        let mut groups = Vec::new();
        for (index, stage) in self.claim.gang.stages.iter().enumerate() {
            let waiting =
                |slots: &Slots| slots.pods.iter().filter(|pod| pod.node.is_none() && pod.deleted.is_none()).count();
            if !stage.may_start || !self.lacks_spots(index) || stage.groups.iter().all(|slots| waiting(slots) == 0) {
                continue;
            }
            for (slots, housing) in stage.groups.iter().zip(&self.housing[index]) {
                let wanted =
                    if self.has_begun(index) { slots.unhoused().min(waiting(slots)) } else { slots.unhoused() };
                let mut shape = Shape::clone(&slots.shape);
                shape.node_selector.extend(slots.shape.pin(housing.domain.as_deref()));
                let count = wanted.saturating_sub(housing.spots.len()) as u32;
                groups.extend((count > 0).then(|| Slots { shape: Arc::new(shape), count, ..Slots::default() }));
            }
        }
        Gang { stages: vec![Stage { groups, due: true, ..Stage::default() }] }
    }
}

struct Plan {
    victims: Vec<Part>,
    fences: Vec<(SmolStr, Arc<Shape>)>,
}

impl Dispatcher {
    /// After a booking has been given what nodes there are.
    pub(super) fn make_room_for_members(&mut self, key: &Key, now: Time, decisions: &mut Vec<Decision>) {
        let Some(booking) = self.bookings.get(key).filter(|booking| !booking.is_housed()) else { return };
        let (claim, gang) = (&booking.claim, booking.lacking());
        let request = gang.request();
        if !claim.running || booking.evicted.is_some() || claim.make_room != MakeRoom::Preempt || request.is_empty() {
            return;
        }
        let ticket = Ticket { seat: claim.seat.clone(), standing: claim.standing.clone(), ..Ticket::default() };
        let may_reclaim = claim.seat.path().any(|name| self.queues.covers(name, &claim.seat.queue, &request));
        if !may_reclaim && !self.lowest_priority(&ticket.seat).is_some_and(|lowest| self.is_above(&ticket, lowest)) {
            return;
        }
        // Neither its own fences keep it out, nor those of gangs that merely wait for room.
        let mut fences = booking.fences.clone();
        self.bookings.entry(key.clone()).and_modify(|booking| booking.unfence(&mut self.nodes));
        let (mut note, mut has_right) = (None, false);
        let others = self.wanting.iter().filter_map(|other| self.bookings.get(other));
        let lifted = Vec::from_iter(others.filter(|other| !other.has_right_to_fences).flat_map(|b| b.fences.clone()));
        self.change_fences(&lifted, Resources::subtract);
        let plan = self.plan_for_members(key, &ticket, &gang, may_reclaim, now);
        self.change_fences(&lifted, Resources::add);
        match plan {
            Ok(plan) => {
                (fences, note, has_right) = (plan.fences, Some("room is being cleared for it".to_owned()), true);
                decisions.extend(plan.victims.into_iter().filter_map(|victim| self.evict(key, &ticket, victim)));
            }
            Err(Some(protection)) => {
                self.alarms.insert((protection.retry, key.clone()));
                note = Some(protection.message);
            }
            Err(None) => {}
        }
        self.change_fences(&fences, Resources::add);
        if let Some(booking) = self.bookings.get_mut(key) {
            (booking.fences, booking.has_right_to_fences) = (fences, has_right);
            if let Some((why, note)) = booking.why.as_mut().zip(note) {
                why.message = format!("{}; {note}", why.message);
            }
        }
    }

    fn change_fences(&mut self, fences: &[(SmolStr, Arc<Shape>)], change: fn(&mut Resources, &Resources)) {
        fences.iter().for_each(|(node, shape)| self.nodes.change_fence(node, shape.info.requests(), change));
    }

    fn plan_for_members(
        &self,
        key: &Key,
        ticket: &Ticket,
        gang: &Gang,
        may_reclaim: bool,
        now: Time,
    ) -> Result<Plan, Option<Protection>> {
        let holds = self.reservations.with(&Tag::Front).filter(|(_, reservation)| reservation.hold.is_some());
        let (prior, terms) = (Kept::sum(holds.map(|(_, hold)| &hold.gross)), self.queues.terms(&ticket.seat.queue));
        // Its slots are booked, so it needs only nodes.
        let trial = Trial { dispatcher: self, gang, pools: &terms.pools, needs: &[], prior: &prior, with_nodes: true };
        let (request, leaving) = (&gang.request(), self.leaving(key));
        let search = Search { trial, ticket, request, uncharged: &Resources::NONE, leaving, held_up: None, now };
        let victims = search.victims(may_reclaim)?;
        let vacated = self.vacated(&[&search.leaving[..], &victims].concat());
        let plain = Outlook::new(&self.nodes, &terms.pools, true);
        let mut outlook = Outlook { leaving: Some(&vacated), kept: Some(&prior.nodes), ..plain };
        let (housing, _) = place_gang(&mut outlook, gang, |_, _, _| None)?;
        let fences = gang.groups().zip(&housing).flat_map(|(slots, housing)| {
            housing.spots.iter().filter_map(Spot::node).map(|node| (node.clone(), slots.shape.clone()))
        });
        Ok(Plan { victims, fences: fences.collect() })
    }
}
