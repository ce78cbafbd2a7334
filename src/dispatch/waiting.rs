//! Finds the wrappers that a gang must wait for.
//!
//! It waits for them in the order of their ends, and for those without one from the oldest. Whatever is admitted
//! meanwhile comes later in that order, so the wait can only shrink.

use std::collections::BTreeSet;

use muster_api::Quantity;

use super::booking::End;
use super::ends::Ending;
use super::limits::Limit;
use super::nodes::Loads;
use super::placement::Outlook;
use super::reservation::Reservation;
use super::trial::{Part, Trial};

/// A gang that waits for a limit also counts on the nodes of so many others that end before then.
const BYSTANDERS: usize = 64;

fn parts<'a>(endings: impl IntoIterator<Item = &'a &'a Ending>) -> Vec<Part> {
    endings.into_iter().map(|(.., key)| Part::whole(key)).collect()
}

impl<'a> Trial<'a> {
    /// The first that must end for its limits to be met.
    fn for_limits(&self) -> Option<BTreeSet<&'a Ending>> {
        let (dispatcher, mut gone) = (self.dispatcher, BTreeSet::new());
        for need in self.needs {
            let (mut endings, mut relief) = (dispatcher.ends.coming(need.limit.queue()), Quantity::ZERO);
            let counts = |(.., key): &&Ending| !matches!(&need.limit, Limit::Quota(namespace, ..) if *namespace != key.namespace);
            while !need.is_met(self.prior.limit(&need.limit), relief) {
                let ending @ (.., key) = endings.find(counts)?;
                relief = relief.plus(dispatcher.given_back(&need.limit, key, dispatcher.bookings.get(key)?, None));
                gone.insert(ending);
            }
        }
        Some(gone)
    }

    fn outlook<'s>(&'s self, leaving: &'s Loads) -> Outlook<'s> {
        let plain = Outlook::new(&self.dispatcher.nodes, self.pools, true);
        Outlook { leaving: Some(leaving), kept: Some(&self.prior.nodes), ..plain }
    }

    /// Adds to `gone` until each task group alone would have room. Only the nodes that are left are looked at again.
    fn count_room(&self, gone: &mut Vec<&'a Ending>, rest: &mut impl Iterator<Item = &'a Ending>) -> Option<()> {
        let mut leaving = self.dispatcher.vacated(&parts(&*gone));
        let mut short = Vec::from_iter(self.gang.groups().map(|slots| {
            let count = slots.count as usize;
            (&slots.shape, count - self.outlook(&leaving).place(&slots.shape, count, None).spots.len())
        }));
        loop {
            short.retain(|(_, pods)| *pods > 0);
            if short.is_empty() {
                return Some(());
            }
            let ending @ (.., key) = rest.next()?;
            for (node, pod) in self.dispatcher.bookings.get(key)?.standing_on() {
                let room = |leaving: &Loads, shape| self.outlook(leaving).site(node).map_or(0, |site| site.room(shape));
                short.iter_mut().for_each(|(shape, pods)| *pods = pods.saturating_add(room(&leaving, shape)));
                leaving.put(node, pod);
                short.iter_mut().for_each(|(shape, pods)| *pods = pods.saturating_sub(room(&leaving, shape)));
            }
            gone.push(ending);
        }
    }

    /// The first that must end for it to fit, and where it would then stand.
    fn first_to_end(&self) -> Option<(Vec<&'a Ending>, Loads)> {
        let (mut first, all) = (self.for_limits()?, || self.dispatcher.ends.coming(None));
        if !self.with_nodes {
            return Some((first.into_iter().collect(), Loads::default()));
        }
        let last = first.last().copied();
        first.extend(all().take_while(|ending| Some(*ending) < last).take(BYSTANDERS));
        let (mut gone, mut rest) = (Vec::from_iter(first.clone()), all().filter(|ending| !first.contains(ending)));
        self.count_room(&mut gone, &mut rest)?;
        if let Some(nodes) = self.fit(&parts(&gone)) {
            return Some((gone, nodes));
        }
        let least = gone.len();
        gone.extend(rest);
        gone.truncate(self.shortest(&parts(&gone), least)?);
        self.fit(&parts(&gone)).map(|nodes| (gone, nodes))
    }

    /// Whether it would fit once all that can end has ended.
    pub fn could_ever_fit(&self) -> bool {
        self.first_to_end().is_some()
    }

    pub fn plan_wait(&self) -> Option<Reservation> {
        let (dispatcher, (mut gone, mut nodes)) = (self.dispatcher, self.first_to_end()?);
        gone.sort_unstable();
        let last = gone.last().map_or(End::Now, |(end, ..)| *end);
        let mut awaited = parts(&gone);
        awaited.retain(|Part { key, .. }| {
            dispatcher.bookings.get(key).is_some_and(|booking| {
                booking.standing_on().any(|(node, _)| nodes.0.contains_key(node))
                    || self.needs.iter().any(|need| !dispatcher.given_back(&need.limit, key, booking, None).is_zero())
            })
        });
        if last == End::Unknown && awaited.len() > 1 {
            let (mut fewer, all_but_last) = (awaited.clone(), 0..awaited.len() - 1);
            self.trim(&mut fewer, all_but_last);
            if let Some(found) = (fewer.len() < awaited.len()).then(|| self.fit(&fewer)).flatten() {
                (awaited, nodes) = (fewer, found);
            }
        }
        let start = if let End::By(time) = last { Some(time) } else { None };
        Some(Reservation { start, ..self.reservation_on(awaited, nodes) })
    }
}
