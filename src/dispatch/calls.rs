//! Calls classes out of the bays that a change has roused, one at a time and best first, until one is refused in a way
//! that holds for those behind it. So a change costs a few tries for each kind of gang, however many wait.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use muster_api::{MakeRoom, Reason, Span, Time};

use super::bays::{Bar, Bay, Stall};
use super::gang::hash;
use super::ledger::Dispatcher;
use super::limits::Need;
use super::line::{Blocker, ClassId, Parking};
use super::order::Tier;
use super::placement::{Outlook, Site};
use super::reservation::{Kept, Reservation};
use super::reservations::Tag;
use super::room::{Refusal, fit_key};
use super::round::{Applicant, Round};
use super::yielding::YieldsTo;

#[derive(Default)]
pub struct Calls {
    /// The bays that may still hold a class that can move.
    open: BTreeMap<Bay, Bar>,
    /// Those whose best class is yet to be called.
    due: BTreeSet<Bay>,
    /// Those that lack room whatever is reserved. Room only shrinks during a round.
    full: BTreeSet<Bay>,
    called: HashMap<ClassId, Bay>,
}

impl Calls {
    /// Another class may now be the best of any bay.
    pub fn reorder(&mut self) {
        self.due.extend(self.open.keys().cloned());
    }
}

impl Dispatcher {
    /// Which of the reservations' claims stops a gang, and the latest start among those that make it.
    pub(super) fn bay_behind(
        &self,
        applicant: &Applicant,
        keeping: &[&Reservation],
        around: &Kept,
        needs: &[Need],
    ) -> (Blocker, Option<Time>) {
        let (queue, outlook) = (&applicant.ticket.seat.queue, Outlook::new(&self.nodes, &[], true));
        let is_short = |need: &Need, kept: &Kept| !kept.allows(std::slice::from_ref(need));
        let latest =
            |matters: &dyn Fn(&Kept) -> bool| keeping.iter().filter(|r| matters(&r.net)).filter_map(|r| r.start).max();
        let own = keeping.iter().find(|r| r.queue == *queue && r.hold.is_none());
        let own_limits = || needs.iter().filter(|need| need.limit.queue() == Some(queue));
        if let Some(own) = own.filter(|own| own_limits().any(|need| is_short(need, &own.net))) {
            (Blocker::Turn(queue.clone()), own.start)
        } else if let Some(Need { limit, .. }) = needs.iter().find(|need| is_short(need, around)) {
            (Blocker::Kept(Box::new(limit.clone())), latest(&|net| !net.limit(limit).is_zero()))
        } else {
            let has_room = |site: Site| applicant.gang.groups().any(|slots| site.room(&slots.shape) > 0);
            (Blocker::Room, latest(&|net| net.nodes.0.keys().filter_map(|node| outlook.site(node)).any(has_room)))
        }
    }

    /// Where to park a gang, unless its place in the order can change by itself, or it could start where one before it could not.
    pub(super) fn in_bays(&mut self, applicant: &Applicant, refusal: &Refusal) -> Option<Parking> {
        let Applicant { class, key, ticket, fingerprint, order, terms, .. } = applicant;
        let own = self.reservations.get(key);
        let is_ordinary = order.tier < Tier::Entitled && ticket.standing.slope == 0.0 && !ticket.preempting;
        let is_plain = !refusal.personal && refusal.bay != Blocker::Nodes && ticket.make_room != MakeRoom::Never;
        (is_ordinary && is_plain && own.is_none_or(|own| own.is_far_back && own.yields == YieldsTo::Nobody))
            .then_some(())?;
        let guaranteed = ticket.seat.path().filter(|name| !self.queues.guarantee(name).is_empty());
        let bays =
            [(refusal.bay.clone(), hash(fit_key(applicant))), (Blocker::Succession(ticket.seat.queue.clone()), 0)]
                .into_iter()
                .chain(own.map(|own| (Blocker::Front, own.kind_of_nodes)))
                .chain(
                    guaranteed.map(|name| (Blocker::Guarantee(name.into()), hash((fingerprint, &terms.node_selector)))),
                )
                .collect();
        let tier = own.map_or(Tier::Ordinary, |own| own.tier());
        let lane = self.queues.standings.lane(&ticket.seat.queue);
        Some(Parking::InBays(
            bays,
            Arc::new(Stall { class: *class, tier, lane, rank: order.rank.clone(), run: ticket.run }),
        ))
    }

    fn roused_bays(&self, blocker: &Blocker) -> Vec<Bay> {
        let bays = &self.line.bays;
        match blocker {
            Blocker::Reserved => {
                let shared = bays.from(&Blocker::Reserved);
                bays.on(&Blocker::Room).chain(shared).cloned().collect()
            }
            Blocker::Queue(name) => {
                let (turn, guarantee) = (Blocker::Turn(name.clone()), Blocker::Guarantee(name.clone()));
                [blocker, &turn, &guarantee].into_iter().flat_map(|blocker| bays.on(blocker)).cloned().collect()
            }
            _ => bays.on(blocker).cloned().collect(),
        }
    }

    /// A gang that has come within a guarantee changes its tier and may reclaim, so none of them stays in a bay.
    fn wake_if_entitled(&mut self, bay: &Bay, queue: &str) {
        let any = self.line.bays.stalls(bay).next().and_then(|stall| self.line.request(self.line.head(stall.class)?.0));
        if any.is_some_and(|(ticket, request)| self.queues.is_entitled(queue, &ticket.seat.queue, request)) {
            self.line.wake_bay(bay);
        }
    }

    pub(super) fn call(&mut self, round: &mut Round) {
        let calls = &mut round.calls;
        for bay in Vec::from_iter(self.line.take_roused().iter().flat_map(|blocker| self.roused_bays(blocker))) {
            match &bay.0 {
                Blocker::Guarantee(queue) => {
                    self.wake_if_entitled(&bay, queue);
                    continue;
                }
                _ if calls.full.contains(&bay) => continue,
                Blocker::Succession(_) | Blocker::Front => {}
                blocker => _ = self.stale.insert(blocker.clone()),
            }
            calls.open.insert(bay.clone(), Bar::default());
            calls.due.insert(bay);
        }
        self.queues.update_standings(round.now);
        while let Some(bay) = calls.due.pop_first() {
            match calls.open.get(&bay).and_then(|bar| self.line.bays.best(&bay, bar, &self.queues.standings)) {
                Some(class) => {
                    self.line.wake_class(class);
                    calls.called.insert(class, bay);
                }
                None => _ = calls.open.remove(&bay),
            }
        }
    }

    /// Takes the lesson of a try for the bay that the class was called from.
    pub(super) fn hear(&self, applicant: &Applicant, refusal: Option<&Refusal>, round: &mut Round) {
        let Some(bay) = round.calls.called.remove(&applicant.class) else { return };
        let Some(bar) = round.calls.open.get_mut(&bay) else { return };
        let own = self.reservations.get(&applicant.key);
        let refusal = refusal.filter(|refusal| refusal.bay == bay.0 && !refusal.personal);
        let is_over = match (&bay.0, refusal.filter(|_| self.hold_of(&applicant.key).is_none())) {
            (Blocker::Front, _) => own.is_some_and(|own| own.is_far_back),
            (Blocker::Succession(queue), _) => {
                let (rank, now) = (&applicant.order.rank, round.now);
                bar.ranks_below = Some(rank.clone());
                let mut holders = self.reservations.with(&Tag::Queue(queue.clone())).filter(|(_, r)| r.hold.is_none());
                applicant.terms.policy.patience().is_none()
                    || holders.any(|(key, _)| self.order_in_line(key, now).is_some_and(|theirs| theirs.rank >= *rank))
            }
            (_, Some(Refusal { passes_by: Some(start), .. })) => {
                let in_time = *start + Span::millis(1) - round.now;
                bar.runs_below = [bar.runs_below, applicant.ticket.run, Some(in_time)].into_iter().flatten().min();
                false
            }
            (_, refusal) => {
                let is_full = refusal.is_some_and(|refusal| refusal.why.reason != Reason::RoomReserved);
                round.calls.full.extend(is_full.then(|| bay.clone()));
                refusal.is_some()
            }
        };
        if is_over {
            round.calls.open.remove(&bay);
        } else {
            round.calls.due.insert(bay);
        }
    }
}
