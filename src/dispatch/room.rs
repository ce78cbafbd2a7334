//! Whether a waiting gang fits now: its queues, its quotas, the nodes, and what is reserved for those before it.
//!
//! Most gangs that are tried do not fit, so the checks go from the cheapest to the dearest.

use std::collections::HashMap;
use std::sync::Arc;

use muster_api::{Reason, Resources, Time, Why};
use muster_workload::view::{Key, Node};
use smol_str::SmolStr;

use super::ledger::Dispatcher;
use super::limits::Need;
use super::line::Blocker;
use super::misfit::Misfit;
use super::nodes::{Loads, Nodes};
use super::order::{Order, Tier};
use super::placement::{Housing, Outlook};
use super::reservation::{Kept, Reservation};
use super::reservations::Tag;
use super::round::{Applicant, Round};
use super::trial::{explained, place_gang};
use super::yielding::YieldsTo;

#[derive(Clone)]
pub struct Refusal {
    pub blocker: Blocker,
    pub why: Why,
    /// Others of its class might fit.
    pub personal: bool,
    /// What stops every later gang that asks for the same, unless that ends by `passes_by`.
    pub bay: Blocker,
    pub passes_by: Option<Time>,
}

impl Refusal {
    pub fn new(blocker: Blocker, why: Why) -> Self {
        Self { bay: blocker.clone(), blocker, why, personal: false, passes_by: None }
    }
}

impl From<Misfit> for Refusal {
    fn from(Misfit { why, personal }: Misfit) -> Self {
        Self {
            personal,
            ..Self::new(if why.reason == Reason::NodesFull { Blocker::Room } else { Blocker::Nodes }, why)
        }
    }
}

pub struct Room {
    pub housing: Vec<Housing>,
    /// The gangs whose reserved room it may use, because it ends before they start.
    pub passed: Vec<Key>,
}

/// Equal for gangs that fit nodes alike: the fingerprint, and the queue and namespace where they matter.
pub type FitKey = (u64, Option<SmolStr>, Option<SmolStr>);

pub fn fit_key(Applicant { key, ticket, gang, terms, fingerprint, .. }: &Applicant) -> FitKey {
    let repels = gang.groups().any(|slots| !slots.shape.info.repels.is_empty());
    (*fingerprint, (!terms.pools.is_empty()).then(|| ticket.seat.queue.clone()), repels.then(|| key.namespace.clone()))
}

/// The nodes with nothing on them, and why gangs do not fit even those. Kept until a node or a queue changes.
#[derive(Clone, Debug)]
pub struct EmptyCluster {
    nodes: Nodes,
    verdicts: HashMap<FitKey, Option<Why>>,
}

impl EmptyCluster {
    pub fn set_node(&mut self, name: &SmolStr, node: Option<Arc<Node>>) {
        self.nodes.set(name, node);
        self.verdicts.clear();
    }
}

fn reserved_for(reservation: Option<&Reservation>, now: Time) -> Refusal {
    let name = reservation.map_or("", |reservation| &reservation.name);
    let start = reservation.and_then(|reservation| reservation.start).filter(|start| *start > now);
    let hint = start.map(|start| format!("; it could go first if its timeouts.run ended by {}", start.whole_seconds()));
    let message = format!("the room that it needs is reserved for {name}{}", hint.unwrap_or_default());
    Refusal::new(Blocker::Reserved, Why::new(Reason::RoomReserved, message))
}

impl Dispatcher {
    fn order_of<'r>(&self, holder: &Key, round: &'r mut Round) -> Option<&'r Order> {
        let now = round.now;
        round.orders.entry(holder.clone()).or_insert_with(|| self.order_in_line(holder, now)).as_ref()
    }

    /// The reservations of earlier gangs of its own queue.
    pub(super) fn ahead_in_queue<'a>(
        &'a self,
        Applicant { ticket, order, .. }: &'a Applicant,
        round: &mut Round,
    ) -> impl Iterator<Item = &'a Reservation> {
        let is_ahead =
            move |(holder, _): &(&Key, _)| self.order_of(holder, round).is_some_and(|theirs| theirs.rank > order.rank);
        self.reservations
            .with(&Tag::Queue(ticket.seat.queue.clone()))
            .filter(is_ahead)
            .map(|(_, reservation)| reservation)
    }

    /// The reservations that a gang must respect.
    pub(super) fn binding(
        &self,
        applicant: &Applicant,
        needs: &[Need],
        round: &mut Round,
    ) -> Vec<(&Key, &Reservation)> {
        let Applicant { key, ticket, order, .. } = applicant;
        // The others are planned around a hold, so a gang that has one minds only what it found reserved.
        let has_hold = self.hold_of(key).is_some();
        let binds = |(holder, reservation): &(&Key, &Reservation)| {
            if reservation.hold.is_some() || has_hold {
                *holder != key && reservation.hold.is_some()
            } else if reservation.yields == YieldsTo::All {
                false
            } else if reservation.queue == ticket.seat.queue {
                (reservation.yields != YieldsTo::Guaranteed || order.tier < Tier::Entitled)
                    && self.order_of(holder, round).is_some_and(|theirs| theirs.rank > order.rank)
            } else {
                !self.is_entitled_against(&ticket.seat, &applicant.request, &reservation.queue)
                    && self.order_of(holder, round).is_some_and(|theirs| theirs > order)
            }
        };
        self.reservations.near(&ticket.seat.queue, needs).into_iter().filter(binds).collect()
    }

    /// Where a gang would stand if nothing were reserved.
    fn find_nodes(&self, applicant: &Applicant, round: &mut Round) -> Result<(Vec<Housing>, Loads), Refusal> {
        let (likeness, gang) = (fit_key(applicant), &applicant.gang);
        let outlook = || Outlook::new(&self.nodes, &applicant.terms.pools, true);
        // Counting the nodes costs more than searching them. Only anti-affinity makes the count matter to more than words.
        let may_repeat = !self.line.wants_words(applicant.class) && self.nodes.repellers == 0;
        match (round.misfits.get(&likeness), round.words.get(&likeness).filter(|_| may_repeat).cloned()) {
            (Some(Some(refusal)), _) => Err(refusal.clone()),
            (known, Some(words)) => {
                let found = known.is_none().then(|| place_gang(&mut outlook(), gang, |_, _, _| ()).ok()).flatten();
                found.ok_or_else(|| {
                    round.misfits.insert(likeness, None);
                    round.has_old_words = true;
                    Refusal::new(Blocker::Room, words)
                })
            }
            _ => place_gang(&mut outlook(), gang, explained).map_err(Refusal::from).inspect_err(|refusal| {
                if !refusal.personal {
                    round
                        .words
                        .extend((refusal.blocker == Blocker::Room).then(|| (likeness.clone(), refusal.why.clone())));
                    round.misfits.insert(likeness, Some(refusal.clone()));
                }
            }),
        }
    }

    fn find_around(&self, applicant: &Applicant, needs: &[Need], kept: &Kept) -> Option<Vec<Housing>> {
        let plain = Outlook::new(&self.nodes, &applicant.terms.pools, true);
        let mut outlook = kept.allows(needs).then_some(Outlook { kept: Some(&kept.nodes), ..plain })?;
        Some(place_gang(&mut outlook, &applicant.gang, |_, _, _| ()).ok()?.0)
    }

    /// A gang that is within its guarantee passes other queues' reservations. It still keeps off their nodes if it can,
    /// or a stream of small guaranteed gangs would never let a node come free.
    fn find_beside_others(&self, applicant: &Applicant, needs: &[Need], around: &Kept) -> Option<Vec<Housing>> {
        (applicant.order.tier == Tier::Entitled && self.hold_of(&applicant.key).is_none()).then_some(())?;
        let others = self.reservations.with(&Tag::Front).filter(|(key, r)| **key != applicant.key && r.hold.is_none());
        let mut kept = around.clone();
        let mut wanted = Loads::default();
        for (_, reservation) in others.filter(|(_, r)| r.is_entitled || r.is_overdue) {
            wanted.merge(&reservation.gross.nodes, Resources::add);
        }
        kept.nodes.merge(&wanted, Resources::raise_to);
        (!wanted.0.is_empty()).then(|| self.find_around(applicant, needs, &kept))?
    }

    pub(super) fn find_room(&self, applicant: &Applicant, round: &mut Round) -> Result<Room, Refusal> {
        let Applicant { key, ticket, gang, request, .. } = applicant;
        self.queues
            .check_room(&ticket.seat, request, true)
            .map_err(|(queue, why)| Refusal::new(Blocker::Queue(queue.into()), why))?;
        self.quotas
            .check_room(&key.namespace, gang)
            .map_err(|why| Refusal::new(Blocker::Quotas(key.namespace.clone()), why))?;
        // Under anti-affinity, gangs that look alike may have to stand apart.
        let known = round.fits.get(&fit_key(applicant)).filter(|_| self.nodes.repellers == 0).cloned();
        let (housing, nodes) = known.map_or_else(|| self.find_nodes(applicant, round), Ok)?;
        if self.reservations.is_empty() {
            return Ok(Room { housing, passed: Vec::new() });
        }

        let (needs, end) = (self.needs(key, &ticket.seat, gang, request), ticket.run.map(|run| round.now + run));
        let is_back_in_time = |(_, r): &(&Key, &Reservation)| r.start.zip(end).is_some_and(|(start, end)| end <= start);
        let (passed, keeping): (Vec<_>, Vec<_>) =
            self.binding(applicant, &needs, round).into_iter().partition(is_back_in_time);
        let passed = passed.into_iter().map(|(holder, _)| holder.clone()).collect();
        let (keeping, hold) = (Vec::from_iter(keeping.into_iter().map(|(_, r)| r)), self.hold_of(key));
        let nets = || keeping.iter().map(|r| &r.net);
        let around = Kept::sum(nets().chain(hold.map(|hold| &hold.around)));
        if let Some(housing) = self.find_beside_others(applicant, &needs, &around) {
            return Ok(Room { housing, passed });
        }
        if around.nodes.0.is_empty() && around.allows(&needs) {
            return Ok(Room { housing, passed });
        }
        // Once its victims are gone, it must not lose their room over what others had reserved.
        let is_cleared = hold.is_some() && self.reservations[key].waits_for.is_empty();
        let anywhere = || is_cleared.then(|| self.find_around(applicant, &needs, &Kept::sum(nets()))).flatten();
        let housing = self.find_around(applicant, &needs, &around).or_else(anywhere).ok_or_else(|| {
            round.fits.insert(fit_key(applicant), (housing, nodes.clone()));
            let is_in_the_way =
                |r: &&Reservation| !r.net.allows(&needs) || nodes.0.keys().any(|node| r.net.nodes.0.contains_key(node));
            let others = self.reservations.iter().filter(|(holder, _)| *holder != key).map(|(_, r)| &**r);
            let culprit = keeping.iter().copied().find(is_in_the_way).or(keeping.iter().copied().chain(others).next());
            let (bay, passes_by) = self.bay_behind(applicant, &keeping, &around, &needs);
            Refusal { bay, passes_by, ..reserved_for(culprit, round.now) }
        })?;
        Ok(Room { housing, passed })
    }

    /// Why a gang would not fit the nodes even if they were empty.
    pub(super) fn why_never(&mut self, applicant: &Applicant) -> Option<Why> {
        let new = || EmptyCluster { nodes: self.nodes.emptied(), verdicts: HashMap::new() };
        let EmptyCluster { nodes, verdicts } = self.empty_cluster.get_or_insert_with(new);
        // Verdicts on gangs that have left the line must not pile up.
        if verdicts.len() > 2 * self.line.len() {
            verdicts.clear();
        }
        let judge = || {
            let mut outlook = Outlook::new(nodes, &applicant.terms.pools, false);
            let why = place_gang(&mut outlook, &applicant.gang, explained).err()?.why;
            let opening = if why.reason == Reason::NodesFull { "even when empty, " } else { "" };
            Some(Why::new(why.reason, format!("{opening}{}", why.message)))
        };
        verdicts.entry(fit_key(applicant)).or_insert_with(judge).clone()
    }
}
