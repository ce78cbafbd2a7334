//! One pass through the waiting gangs that might fit: whose turn is next, and what the pass has learnt so far.
//!
//! Each queue offers its first gang, and the best of those offers is tried. So fair sharing decides between queues and
//! never reorders one.

use std::collections::binary_heap::PeekMut;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, HashSet};
use std::fmt::Debug;
use std::sync::Arc;

use muster_api::{Resources, Time, Why};
use muster_workload::view::Key;
use smol_str::SmolStr;
use tracing::error;

use super::calls::Calls;
use super::cycle::Decision;
use super::gang::Gang;
use super::ledger::Dispatcher;
use super::line::{Blocker, ClassId, Ticket};
use super::nodes::Loads;
use super::order::{Order, Rank, Tier};
use super::placement::Housing;
use super::queues::{Seat, Terms};
use super::room::{FitKey, Refusal};

/// The most gangs, best first, for which one round searches through nodes for a later start, and the most for which it
/// searches for victims. As many again of those that earlier rounds put off have their turn.
const SEARCHES: usize = 16;
/// In a larger cluster than this, a search costs more and a round makes fewer.
const SEARCHED_NODES: usize = 256;

/// How often a round starts over with no admission in between. Plans can go on displacing one another.
const IDLE_SWEEPS: usize = 2;

/// For each waiting gang: how many tries in a row with no admission show that gangs wake one another without end.
const ENDLESS_TRIES: usize = 100;

/// A release build goes on serving the other tenants. Under test, it is a failure.
pub fn report_endless_loop(wrappers: &dyn Debug) {
    error!(?wrappers, "dispatch does not settle, which is a bug in Muster");
    if cfg!(any(test, debug_assertions)) {
        panic!("dispatch does not settle: {wrappers:?}");
    }
}

/// The first gang of a class, while it is tried.
pub struct Applicant {
    pub class: ClassId,
    pub key: Key,
    pub ticket: Ticket,
    pub gang: Arc<Gang>,
    pub fingerprint: u64,
    pub request: Resources,
    pub terms: Arc<Terms>,
    pub order: Order,
}

#[derive(Default)]
pub struct Round {
    pub now: Time,
    pub decisions: Vec<Decision>,
    lanes: BTreeMap<SmolStr, BinaryHeap<(Rank, ClassId)>>,
    /// The classes in the lanes.
    queued: HashSet<ClassId>,
    /// With the class that each was made for, since a better one may have woken since.
    offers: BinaryHeap<(Order, SmolStr, ClassId)>,
    pub calls: Calls,
    /// The orders of the gangs that have reservations. An admission changes them.
    pub orders: HashMap<Key, Option<Order>>,
    /// Room only shrinks during a round, so a gang that found no nodes need not look again. `None` is not explained yet.
    pub misfits: HashMap<FitKey, Option<Refusal>>,
    /// Where gangs would stand if nothing were reserved, until the next admission.
    pub fits: HashMap<FitKey, (Vec<Housing>, Loads)>,
    /// The dispatcher's, and whether a gang has been given any of them again.
    pub words: HashMap<FitKey, Why>,
    pub has_old_words: bool,
    /// Whether a gang would find nodes once all that can end has ended.
    pub prospects: HashMap<FitKey, bool>,
    /// For each seat, the lowest priority that has anything to take. Worked out when first needed.
    pub lowest: BTreeMap<Seat, Option<i32>>,
    /// Classes that may search whatever the count.
    pub owed: BTreeSet<ClassId>,
    /// How many searches of each kind are left.
    pub wait_searches: usize,
    pub victim_searches: usize,
}

impl Dispatcher {
    pub(super) fn admit(&mut self, now: Time) -> Vec<Decision> {
        let searches = (SEARCHES * SEARCHED_NODES / self.nodes.hosts.len().max(SEARCHED_NODES)).max(1);
        let owed = self.line.wake_put_off(searches);
        let mut round = Round { now, owed, wait_searches: searches, victim_searches: searches, ..Round::default() };
        round.words = std::mem::take(&mut self.words);
        let mut idle_sweeps = 0;
        loop {
            idle_sweeps = if self.sweep(&mut round) { 0 } else { idle_sweeps + 1 };
            // Starting over once at the end costs less than doing so after each change.
            if !std::mem::take(&mut self.reordered) || idle_sweeps > IDLE_SWEEPS {
                self.stale.extend(round.has_old_words.then_some(Blocker::Room));
                self.words = if round.words.len() > self.line.len() { HashMap::new() } else { round.words };
                return round.decisions;
            }
            self.line.wake(&Blocker::Reserved);
        }
    }

    /// Tries every class that is awake. Returns whether any gang was admitted.
    fn sweep(&mut self, round: &mut Round) -> bool {
        let (mut reorder, mut admitted, mut refused) = (false, false, 0);
        loop {
            self.call(round);
            let mut joined = BTreeSet::new();
            for id in self.line.take_awake() {
                let Some((key, ticket, _)) = self.line.head(id).filter(|_| round.queued.insert(id)) else { continue };
                let rank = self.rank(key, &ticket.seat, &ticket.standing, round.now);
                round.lanes.entry(ticket.seat.queue.clone()).or_default().push((rank.first_if(ticket.preempting), id));
                joined.insert(&ticket.seat.queue);
            }
            if std::mem::take(&mut reorder) {
                round.lanes.retain(|_, lane| !lane.is_empty());
                round.offers = round.lanes.keys().filter_map(|lane| self.offer(round, lane)).collect();
            } else {
                joined.into_iter().for_each(|lane| round.offers.extend(self.offer(round, lane)));
            }
            let Some((order, lane, id)) = round.offers.pop() else { return admitted };
            let Some(first) = round.lanes.get_mut(&lane).and_then(BinaryHeap::peek_mut).filter(|first| first.1 == id)
            else {
                continue;
            };
            round.queued.remove(&PeekMut::pop(first).1);
            if let Some(applicant) = self.applicant(id, order, round.now) {
                self.refresh_reservations();
                self.consider(&applicant, round);
                reorder = self.line.ticket(&applicant.key).is_none();
                admitted |= reorder;
                refused = if reorder { 0 } else { refused + 1 };
                if refused > ENDLESS_TRIES * (self.line.len() + 1) {
                    report_endless_loop(&applicant.key);
                    round.queued.iter().for_each(|id| self.line.wake_class(*id));
                    self.reordered = false;
                    return admitted;
                }
            }
            round.offers.extend(self.offer(round, &lane));
        }
    }

    fn offer(&self, round: &Round, lane: &SmolStr) -> Option<(Order, SmolStr, ClassId)> {
        let id = round.lanes.get(lane)?.peek()?.1;
        let (key, ticket, _) = self.line.head(id)?;
        let mut order = self.order_in_line(key, round.now)?;
        if ticket.preempting {
            order.tier = Tier::Preempting;
        }
        Some((order, lane.clone(), id))
    }

    pub(super) fn applicant(&self, class: ClassId, offered: Order, now: Time) -> Option<Applicant> {
        let (key, ticket, likeness) = self.line.head(class)?;
        // Preempting has a gang tried first, but gives it no right to what others have reserved.
        let order = if ticket.preempting { self.order_in_line(key, now)? } else { offered };
        Some(Applicant {
            class,
            key: key.clone(),
            ticket: ticket.clone(),
            gang: ticket.gang.clone()?,
            fingerprint: likeness.fingerprint,
            request: self.line.request(key)?.1.clone(),
            terms: self.queues.terms(&ticket.seat.queue),
            order,
        })
    }
}
