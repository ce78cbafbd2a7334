//! Would a gang fit if these were gone? Reservations and preemption both search with this one question.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use muster_api::{ElasticPool, Quantity, Resources};
use muster_workload::view::{Key, Pod, Uid};

use super::gang::{Gang, Stage};
use super::ledger::Dispatcher;
use super::limits::{Limit, Need};
use super::misfit::Misfit;
use super::nodes::Loads;
use super::placement::{Housing, Outlook, Wanted};
use super::reservation::Kept;

/// Something that could go: a whole wrapper, or one of its pods.
#[derive(Clone, Debug)]
pub struct Part {
    pub key: Key,
    pub pod: Option<Arc<Pod>>,
}

impl Part {
    pub fn whole(key: &Key) -> Self {
        Self { key: key.clone(), pod: None }
    }

    pub fn id(&self) -> (&Key, Option<&Uid>) {
        (&self.key, self.pod.as_ref().map(|pod| &pod.uid))
    }
}

/// The parts, without pods of wrappers that are there whole.
pub fn distinct(parts: &[Part]) -> impl Iterator<Item = &Part> {
    let whole: BTreeSet<_> = parts.iter().filter(|part| part.pod.is_none()).map(|part| &part.key).collect();
    parts.iter().filter(move |part| part.pod.is_none() || !whole.contains(&part.key))
}

impl Dispatcher {
    /// What leaves a limit with these parts.
    pub(super) fn relief(&self, limit: &Limit, parts: &[Part]) -> Quantity {
        let each =
            |part: &Part| Some(self.given_back(limit, &part.key, self.bookings.get(&part.key)?, part.pod.as_deref()));
        distinct(parts).filter_map(each).fold(Quantity::ZERO, Quantity::plus)
    }

    /// What leaves the nodes with these parts.
    pub(super) fn vacated(&self, parts: &[Part]) -> Loads {
        let mut loads = Loads::default();
        for (part, booking) in distinct(parts).filter_map(|part| Some((part, self.bookings.get(&part.key)?))) {
            match &part.pod {
                Some(pod) => pod.node.iter().for_each(|node| loads.put(node, &pod.info)),
                None => booking.standing_on().for_each(|(node, pod)| loads.put(node, pod)),
            }
        }
        loads
    }
}

fn whole(stage: &Stage) -> impl Iterator<Item = Wanted<'_>> {
    stage.groups.iter().map(|slots| Wanted { slots, count: slots.count as usize, domain: None })
}

/// Places a gang for its admission. A later stage holds no node yet, but a gang whose later stage has nowhere to go
/// should not begin. Returns the housing of the first stages' groups, and the most that any stage takes of each node.
pub fn place_gang<E>(
    outlook: &mut Outlook,
    gang: &Gang,
    refuse: impl Fn(&Outlook, Wanted, usize) -> E,
) -> Result<(Vec<Housing>, Loads), E> {
    let later = gang.stages.iter().filter(|stage| !stage.due).map(|stage| whole(stage).collect());
    let first: Vec<_> = gang.stages.iter().filter(|stage| stage.due).flat_map(whole).collect();
    let (mut housing, mut most) = (Vec::new(), Loads::default());
    for wanted in later.chain([first]) {
        housing = outlook.place_all(&wanted).map_err(|(group, placed)| refuse(outlook, wanted[group], placed))?;
        most.merge(&outlook.taken, Resources::raise_to);
    }
    Ok((housing, most))
}

pub fn explained(outlook: &Outlook, wanted: Wanted, placed: usize) -> Misfit {
    Misfit::of(outlook, &wanted.slots.shape, placed, wanted.count)
}

#[derive(Clone, Copy)]
pub struct Trial<'a> {
    pub dispatcher: &'a Dispatcher,
    pub gang: &'a Gang,
    pub pools: &'a [ElasticPool],
    pub needs: &'a [Need],
    /// What those who go before it will take.
    pub prior: &'a Kept,
    /// If not, only limits are looked at.
    pub with_nodes: bool,
}

impl Trial<'_> {
    /// Where the gang would stand.
    pub fn fit(&self, gone: &[Part]) -> Option<Loads> {
        let is_met = |need: &Need| {
            let more = self.prior.limit(&need.limit);
            need.is_met(more, Quantity::ZERO) || need.is_met(more, self.dispatcher.relief(&need.limit, gone))
        };
        if !self.needs.iter().all(is_met) {
            return None;
        }
        if !self.with_nodes {
            return Some(Loads::default());
        }
        let leaving = self.dispatcher.vacated(gone);
        let plain = Outlook::new(&self.dispatcher.nodes, self.pools, true);
        let mut outlook = Outlook { leaving: Some(&leaving), kept: Some(&self.prior.nodes), ..plain };
        place_gang(&mut outlook, self.gang, |_, _, _| ()).ok().map(|(_, loads)| loads)
    }

    /// The shortest start of `parts`, of at least `least`, that makes room. Most are short, so it searches from there.
    pub fn shortest(&self, parts: &[Part], least: usize) -> Option<usize> {
        let (mut too_few, mut enough) = (None, least);
        while self.fit(&parts[..enough]).is_none() {
            if enough == parts.len() {
                return None;
            }
            (too_few, enough) = (Some(enough), (least + (4 * (enough - least)).max(1)).min(parts.len()));
        }
        while let Some(few) = too_few.filter(|few| few + 1 < enough) {
            let middle = (few + enough) / 2;
            if self.fit(&parts[..middle]).is_some() { enough = middle } else { too_few = Some(middle) }
        }
        Some(enough)
    }

    /// Puts back, from the last to the first, those in `range` that the gang can do without.
    pub fn trim(&self, parts: &mut Vec<Part>, range: Range<usize>) {
        if range.is_empty() {
            return;
        }
        let without = [&parts[..range.start], &parts[range.end..]].concat();
        if self.fit(&without).is_some() {
            *parts = without;
        } else if range.len() > 1 {
            let middle = range.start + range.len() / 2;
            self.trim(parts, middle..range.end);
            self.trim(parts, range.start..middle);
        }
    }
}
