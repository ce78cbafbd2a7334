//! All that stands between one waiting gang and its start, for a user who asks. It changes nothing.
//!
//! What would help is not reasoned out but tried: the changed ticket goes through a real cycle, on a copy.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use muster_api::{Quantity, Resources, Span, Time, Why};
use muster_workload::view::{Key, Uid};
use smol_str::SmolStr;

use super::booking::{Booking, End};
use super::cycle::Decision;
use super::gang::{Gang, Slots};
use super::ledger::Dispatcher;
use super::limits::Need;
use super::line::Ticket;
use super::placement::{Outlook, Spot};
use super::reservation::Kept;
use super::trial::{Trial, explained, place_gang};

/// How many pods of one task group the nodes can take.
pub struct GroupFit<'a> {
    pub slots: &'a Slots,
    /// `None` if an elastic pool or a back end places them.
    pub room: Option<usize>,
    pub misfit: Option<Why>,
}

impl GroupFit<'_> {
    fn lacks_room(&self) -> bool {
        self.room.is_some_and(|room| room < self.slots.count as usize)
    }
}

/// A wrapper that holds some of what is short.
pub struct Holder {
    pub key: Key,
    pub holds: Resources,
    pub end: End,
    /// It is among the first whose ends make the room.
    pub is_awaited: bool,
}

/// Each of these, alone, would have the gang admitted now.
#[derive(Default)]
pub struct Ways<'a> {
    /// Its largest task group, with so many pods.
    pub smaller: Option<(&'a Slots, u32)>,
    pub run: Option<Span>,
    pub priority: Option<i32>,
}

pub struct Inquiry<'a> {
    pub dispatcher: &'a Dispatcher,
    pub key: &'a Key,
    pub ticket: &'a Ticket,
    /// Also where the ticket has none.
    pub gang: &'a Gang,
    pub now: Time,
}

/// The dispatcher after one cycle, with the reservations that only a cycle makes.
pub struct Planned {
    dispatcher: Dispatcher,
    pub is_admitted: bool,
}

impl<'a> Inquiry<'a> {
    pub fn needs(&self) -> Vec<Need> {
        self.dispatcher.needs(self.key, &self.ticket.seat, self.gang, &self.gang.request())
    }

    pub fn quota_refusal(&self) -> Option<Why> {
        self.dispatcher.quotas.check_room(&self.key.namespace, self.gang).err()
    }

    pub fn groups(&self) -> Vec<GroupFit<'a>> {
        let terms = self.dispatcher.queues.terms(&self.ticket.seat.queue);
        let outlook = Outlook::new(&self.dispatcher.nodes, &terms.pools, true);
        // Groups that fit one by one may not fit together.
        let together = place_gang(&mut outlook.clone(), self.gang, |outlook, wanted, placed| {
            (wanted.slots.name.clone(), placed, explained(outlook, wanted, placed).why)
        });
        let fit = |slots: &'a Slots| {
            if let Some((_, placed, why)) = together.as_ref().err().filter(|(name, ..)| *name == slots.name) {
                return GroupFit { slots, room: Some(*placed), misfit: Some(why.clone()) };
            }
            let (count, shape) = (slots.count as usize, &slots.shape);
            let spots = outlook.clone().place(shape, count, None).spots;
            let all = || outlook.sites().map(|site| site.room(shape)).fold(0, usize::saturating_add);
            let room = if spots.len() < count { spots.len() } else { all() };
            GroupFit { slots, room: (!spots.contains(&Spot::Pool)).then_some(room), misfit: None }
        };
        self.gang.groups().filter(|slots| slots.count > 0).map(fit).collect()
    }

    /// Why it would not fit the nodes even if they were empty.
    pub fn misfit_when_empty(&self) -> Option<Why> {
        let (nodes, terms) = (self.dispatcher.nodes.emptied(), self.dispatcher.queues.terms(&self.ticket.seat.queue));
        Some(place_gang(&mut Outlook::new(&nodes, &terms.pools, false), self.gang, explained).err()?.why)
    }

    /// Those that are awaited first, and then by their ends.
    pub fn holders(&self) -> Vec<Holder> {
        let (dispatcher, needs, groups) = (self.dispatcher, self.needs(), self.groups());
        let (terms, prior) = (dispatcher.queues.terms(&self.ticket.seat.queue), Kept::default());
        let trial =
            Trial { dispatcher, gang: self.gang, pools: &terms.pools, needs: &needs, prior: &prior, with_nodes: true };
        let mut awaited = trial.plan_wait().map(|plan| plan.waits_for).unwrap_or_default();
        let all = 0..awaited.len();
        trial.trim(&mut awaited, all);
        let unhoused = || groups.iter().filter(|fit| fit.lacks_room());
        let is_wanted = |name: &str| {
            let node = dispatcher.nodes.hosts.get(name).and_then(|host| host.node.as_ref());
            node.is_some_and(|node| unhoused().any(|fit| fit.slots.shape.suits(name, node).is_ok()))
        };
        let is_in_the_way = |(key, booking): &(&Key, &Booking)| {
            let mut short = needs.iter().filter(|need| need.used.plus(need.asked) > need.hard);
            short.any(|need| !dispatcher.given_back(&need.limit, key, booking, None).is_zero())
                || booking.standing_on().any(|(node, _)| is_wanted(node))
        };
        let holder = |(key, booking): (&Key, &Booking)| Holder {
            key: key.clone(),
            holds: booking.charged.clone(),
            end: booking.end(),
            is_awaited: awaited.iter().any(|part| part.key == *key),
        };
        let mut holders = Vec::from_iter(dispatcher.bookings.iter().filter(is_in_the_way).map(holder));
        holders.sort_by_key(|holder| (!holder.is_awaited, holder.end));
        holders
    }

    /// For each node that suits a task group which lacks room: the resources of which it has least, counted in pods.
    pub fn scarce(&self) -> BTreeMap<SmolStr, Resources> {
        let terms = self.dispatcher.queues.terms(&self.ticket.seat.queue);
        let outlook = Outlook::new(&self.dispatcher.nodes, &terms.pools, true);
        let mut scarce = BTreeMap::<_, Resources>::new();
        for GroupFit { slots, .. } in self.groups().into_iter().filter(GroupFit::lacks_room) {
            for site in outlook.sites().filter(|site| slots.shape.suits(site.name, site.node).is_ok()) {
                let room = |(name, asked): (&str, Quantity)| site.free(name).milli() / asked.milli().max(1);
                let least = slots.request().iter().map(room).min();
                let limiting = slots.request().iter().filter(|asked| Some(room(*asked)) == least).collect();
                scarce.entry(site.name.clone()).or_default().raise_to(&limiting);
            }
        }
        scarce
    }

    /// The pods that some booking has. Those of an inherited object are among them, without a wrapper's labels.
    pub fn charged_pods(&self) -> BTreeSet<&'a Uid> {
        self.dispatcher.bookings.values().flat_map(|booking| booking.claim.pods()).map(|pod| &pod.uid).collect()
    }

    pub fn plan(&self) -> Planned {
        let mut dispatcher = self.dispatcher.clone();
        let is_admitted = dispatcher.cycle(self.now).contains(&Decision::Admit(self.key.clone()));
        Planned { dispatcher, is_admitted }
    }

    /// Those before it in its own queue, first first, and then those of other queues whose reservations go before it.
    pub fn ahead(&self, planned: &Planned) -> Vec<Key> {
        let (line, seat, after) = (&self.dispatcher.line, &self.ticket.seat, &planned.dispatcher);
        let rank = |key, ticket: &Ticket| self.dispatcher.rank(key, &ticket.seat, &ticket.standing, self.now);
        let own = rank(self.key, self.ticket);
        let in_queue = line.tickets().filter(|(_, ticket)| ticket.seat.queue == seat.queue);
        let mut before = Vec::from_iter(in_queue.map(|(key, ticket)| (Reverse(rank(key, ticket)), key)));
        before.retain(|(Reverse(theirs), _)| *theirs > own);
        before.sort_unstable();
        let order = after.order_in_line(self.key, self.now);
        let reserving = after.reservations.iter().filter(|(key, reservation)| {
            reservation.queue != seat.queue && order.is_some() && after.order_in_line(key, self.now) > order
        });
        before.into_iter().map(|(_, key)| key).chain(reserving.map(|(key, _)| key)).cloned().collect()
    }

    pub fn start(&self, planned: &Planned) -> Option<Time> {
        let mut future = planned.dispatcher.clone();
        future.take_explained(self.now, usize::MAX);
        future.estimated_start(self.key)
    }

    pub fn refusal(&self, planned: &Planned) -> Option<Why> {
        planned.dispatcher.why(self.key).cloned()
    }

    fn admits(&self, planned: &Planned, change: impl FnOnce(&mut Ticket)) -> bool {
        let (mut copy, mut ticket) = (planned.dispatcher.clone(), self.ticket.clone());
        change(&mut ticket);
        copy.set_ticket(self.key, Some(ticket));
        copy.cycle(self.now).contains(&Decision::Admit(self.key.clone()))
    }

    fn smaller(&self, planned: &Planned) -> Option<(&'a Slots, u32)> {
        let largest = self.gang.groups().max_by_key(|slots| slots.count)?;
        let (mut fits, mut too_many) = (0, largest.count);
        while fits + 1 < too_many {
            let (middle, mut gang) = ((fits + too_many) / 2, self.gang.clone());
            let groups = gang.stages.iter_mut().flat_map(|stage| &mut stage.groups);
            groups.filter(|slots| slots.name == largest.name).for_each(|slots| slots.count = middle);
            let is_admitted = self.admits(planned, |ticket| ticket.gang = Some(Arc::new(gang)));
            (fits, too_many) = if is_admitted { (middle, too_many) } else { (fits, middle) };
        }
        (fits > 0).then_some((largest, fits))
    }

    pub fn ways(&self, planned: &Planned) -> Ways<'a> {
        if planned.is_admitted || self.ticket.gang.is_none() {
            return Ways::default();
        }
        let others = planned.dispatcher.reservations.iter().filter(|(key, _)| *key != self.key);
        // A tenth is left for the time that it takes to make the change.
        let gaps = others.filter_map(|(_, reservation)| Some((reservation.start? - self.now).as_millis() * 9 / 10_000));
        let mut runs = Vec::from_iter(gaps.map(|gap| Span::seconds(if gap < 120 { gap } else { gap - gap % 60 })));
        runs.sort_unstable_by_key(|run| Reverse(*run));
        runs.dedup();
        runs.retain(|run| *run > Span::ZERO);
        let line = planned.dispatcher.line.tickets().filter(|(_, ticket)| ticket.seat.queue == self.ticket.seat.queue);
        let top = line.map(|(_, ticket)| ticket.standing.priority.saturating_add(1)).max();
        Ways {
            smaller: self.smaller(planned),
            run: runs.into_iter().find(|run| self.admits(planned, |ticket| ticket.run = Some(*run))),
            priority: top.filter(|top| self.admits(planned, |ticket| ticket.standing.priority = *top)),
        }
    }
}
