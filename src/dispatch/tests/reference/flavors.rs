//! Which flavors a gang may use. A variant is an index into `Demand::variants`.

use std::collections::BTreeSet;

use smol_str::SmolStr;

use super::Reference;
use crate::model::{PendingGang, QueueId};
use crate::nodes::{NodeSnapshot, ShortGroup};
use crate::order::Tier;
use crate::preemption::fits_once_vacated;
use crate::queued_gang::TriedGang;
use crate::quota::{Limit, Need};
use crate::reservations::Reservation;

impl Reference<'_> {
    pub(super) fn tried(&self, gang: usize, variant: usize) -> TriedGang {
        TriedGang::new(self.state.ledger, self.gangs[gang].queued.variant(variant))
    }

    fn flavor(&self, gang: usize, variant: usize) -> Option<&SmolStr> {
        self.gangs[gang].queued.demand.variants()[variant]
            .flavor
            .as_ref()
    }

    pub(super) fn entitled(&self, gang: usize, variant: usize) -> impl Iterator<Item = QueueId> {
        let demand = &self.gangs[gang].queued.demand.variants()[variant];
        self.state
            .ledger
            .queues()
            .entitled(&demand.path, &demand.request)
    }

    pub(super) fn is_in_stock(&self, gang: usize, variant: usize) -> bool {
        let until = |flavor: &SmolStr| self.state.ledger.queues().out_of_stock_until(flavor);
        self.flavor(gang, variant)
            .and_then(until)
            .is_none_or(|until| until <= self.state.now)
    }

    /// Those that are out of stock come last.
    pub(super) fn variants(&self, gang: usize) -> Vec<usize> {
        let all = 0..self.gangs[gang].queued.demand.variants().len();
        let (in_stock, others): (Vec<_>, Vec<_>) =
            all.partition(|variant| self.is_in_stock(gang, *variant));
        [in_stock, others].concat()
    }

    /// Those in stock, unless there are none.
    pub(super) fn preferred(&self, gang: usize) -> Vec<usize> {
        let all = self.variants(gang);
        let in_stock = Vec::from_iter(
            all.iter()
                .copied()
                .filter(|variant| self.is_in_stock(gang, *variant)),
        );
        if in_stock.is_empty() { all } else { in_stock }
    }

    pub(super) fn is_return(&self, gang: usize, variant: usize) -> bool {
        let PendingGang {
            returning,
            last_flavor,
            ..
        } = &self.gangs[gang].queued.pending;
        *returning && last_flavor.is_some() && last_flavor.as_ref() == self.flavor(gang, variant)
    }

    pub(super) fn variant_of(&self, gang: usize, reservation: &Reservation) -> usize {
        let flavor = reservation.gang.demand.flavor.as_ref();
        let mut all = self.variants(gang).into_iter();
        all.find(|variant| self.flavor(gang, *variant) == flavor)
            .unwrap()
    }

    pub(super) fn wanted_flavors(&self) -> BTreeSet<(SmolStr, QueueId)> {
        let mut wanted = BTreeSet::new();
        for gang in 0..self.gangs.len() {
            for variant in self.variants(gang) {
                let tried = self.tried(gang, variant);
                let stops = |need: &Need| match need.limit {
                    Limit::Max(queue, _) | Limit::MaxRunning(queue) => {
                        need.asked > need.hard || (queue == self.queue(gang) && !need.is_met_now())
                    }
                    Limit::Unlent(..) | Limit::Quota(_) => false,
                };
                let empty = NodeSnapshot::emptied(self.state.ledger.nodes(), &tried.spec.pools);
                if let Some(flavor) = self.flavor(gang, variant)
                    && !tried.needs.iter().any(stops)
                    && ShortGroup::find(&empty, &tried.queued.gang).is_none()
                {
                    wanted.insert((flavor.clone(), self.queue(gang)));
                }
            }
        }
        wanted
    }

    /// The variants that a gang may use when it goes ahead of other queues.
    pub(super) fn open_early(&self, gang: usize) -> Vec<usize> {
        let is_open = |variant: &usize| {
            let is_wanted = |(flavor, queue): &(SmolStr, QueueId)| {
                Some(flavor) == self.flavor(gang, *variant) && *queue != self.queue(gang)
            };
            self.variants(gang).len() == 1
                || self.entitled(gang, *variant).next().is_some()
                || self.is_return(gang, *variant)
                || !self.wanted.iter().any(is_wanted)
        };
        self.preferred(gang).into_iter().filter(is_open).collect()
    }

    pub(super) fn open(&self, gang: usize, tier: Tier) -> Vec<usize> {
        match tier {
            Tier::Guaranteed(_) | Tier::Returning => self.open_early(gang),
            Tier::Overdue | Tier::Ordinary => self.variants(gang),
        }
    }

    pub(super) fn is_vacated(&self, gang: usize, variant: usize) -> bool {
        fits_once_vacated(
            self.state.ledger,
            &self.tried(gang, variant),
            &self.state.reservations,
        )
    }
}
