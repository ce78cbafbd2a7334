//! Plans the reservation of a queue's first gang.

use super::Reference;
use super::room::{could_ever_fit, fit, freed, sum};
use crate::backfill::standing_plan;
use crate::ledger::{Booking, Victim, loads_of};
use crate::model::End;
use crate::nodes::{PodToPlace, matters_from_afar};
use crate::queued_gang::TriedGang;
use crate::quota::Limit;
use crate::reservations::{Kind, Plan, PlanBasis, Reservation, ReservedResources};

struct Planned {
    tried: TriedGang,
    plan: Plan,
    basis: Option<PlanBasis>,
    is_quota_only: bool,
}

impl Reference<'_> {
    /// Returns false if the gang can never fit in these variants.
    pub(super) fn reserve(&mut self, gang: usize, open: &[usize], kind: Kind) -> bool {
        let plan = |variant| {
            Some((
                variant,
                self.plan_variant(self.tried(gang, variant), &kind)?,
            ))
        };
        let kept = self
            .state
            .previous
            .get(&self.gangs[gang].queued)
            .and_then(|old| {
                let (variant, new) = plan(self.variant_of(gang, old))?;
                let keeps_nodes =
                    self.is_in_stock(gang, variant) && old.basis.is_some() && new.basis.is_some();
                (open.contains(&variant) && (new.is_quota_only || keeps_nodes))
                    .then_some((variant, new))
            });
        let could_fit = |variant: &usize| {
            self.variants(gang).len() == 1
                || could_ever_fit(self.state.ledger, &self.tried(gang, *variant))
        };
        let start = |plan: &Plan| {
            let ends = plan
                .awaited
                .iter()
                .map(|victim| self.state.ledger.bookings().get(&victim.key).unwrap().end());
            plan.start.map(End::By).or(ends.max()).unwrap_or(End::Now)
        };
        let best = || {
            let plans = open.iter().copied().filter(could_fit).filter_map(plan);
            plans.min_by_key(|(variant, new)| {
                (
                    !self.is_in_stock(gang, *variant),
                    new.basis.is_none(),
                    start(&new.plan),
                )
            })
        };
        let Some((_, new)) = kept.or_else(best) else {
            return false;
        };
        self.state
            .reserve(&new.tried, kind, new.plan, new.basis, new.is_quota_only);
        true
    }

    fn plan_variant(&self, mut tried: TriedGang, kind: &Kind) -> Option<Planned> {
        let alone = ReservedResources::default();
        let is_alike = |other: &&Reservation| {
            other.kind == *kind
                && !other.is_quota_only
                && other.gang.gang.node_kind() == tried.queued.gang.node_kind()
        };
        let is_quota_only = match kind {
            Kind::Provisional => self
                .state
                .previous
                .get(&tried.queued)
                .is_some_and(|old| old.is_quota_only),
            _ => {
                self.state.reservations.iter().filter(is_alike).count()
                    >= tried.queued.demand.backfill_depth
            }
        };
        let roots = Vec::from_iter(
            tried
                .queued
                .demand
                .path
                .iter()
                .filter(|id| self.state.ledger.queues().tree().parent(*id).is_none()),
        );
        tried.needs.retain(|need| match need.limit {
            Limit::Unlent(queue, _) => !(is_quota_only && roots.contains(&queue)),
            _ => true,
        });
        let ahead = sum(self.binding(&tried).map(|other| &other.plan.total));
        let standing = self
            .state
            .previous
            .get(&tried.queued)
            .filter(|old| old.gang.demand.flavor == tried.queued.demand.flavor)
            .and_then(|old| standing_plan(self.state.ledger, &tried, old, &ahead));
        let fresh = || {
            Some((
                self.plan(&tried, &ahead, true)?,
                PlanBasis::new(self.state.ledger, ahead.clone()),
            ))
        };
        let (plan, basis) = match standing.or_else(fresh).filter(|_| !is_quota_only) {
            Some((plan, basis)) => (plan, Some(basis)),
            None if is_quota_only || self.plan(&tried, &alone, true).is_some() => {
                (self.plan(&tried, &alone, false)?, None)
            }
            None => return None,
        };
        Some(Planned {
            tried,
            plan,
            basis,
            is_quota_only,
        })
    }

    /// Waits for wrappers in the order of their ends: first for each limit, and then for nodes.
    fn plan(&self, tried: &TriedGang, ahead: &ReservedResources, with_nodes: bool) -> Option<Plan> {
        let ledger = &*self.state.ledger;
        let mut ending = Vec::from_iter(
            ledger
                .bookings()
                .iter()
                .filter(|booking| booking.end() != End::Never),
        );
        ending.sort_by_key(|booking| (booking.end(), booking.summary.admitted, &booking.key));
        let mut gone: Vec<&Booking> = Vec::new();
        let is_new = |gone: &[&Booking], booking: &Booking| {
            gone.iter().all(|other| other.key != booking.key)
        };
        for need in &tried.needs {
            while !need.is_met(ahead.of(&need.limit), freed(ledger, need, &gone)) {
                let is_charged = |booking: &Booking| match &need.limit {
                    Limit::Max(queue, _) | Limit::Unlent(queue, _) | Limit::MaxRunning(queue) => {
                        booking.path.contains(*queue)
                    }
                    Limit::Quota(quota) => booking.key.namespace == quota.namespace,
                };
                gone.push(
                    ending
                        .iter()
                        .find(|booking| is_charged(booking) && is_new(&gone, booking))?,
                );
            }
        }
        let last = |gone: &[&Booking]| {
            gone.iter()
                .map(|booking| booking.end())
                .max()
                .unwrap_or(End::Now)
        };
        if let (End::By(_), true) = (last(&gone), with_nodes) {
            gone.extend(Vec::from_iter(
                ending
                    .iter()
                    .filter(|booking| booking.end() <= last(&gone) && is_new(&gone, booking))
                    .take(64),
            ));
        }
        while fit(ledger, tried, ahead, &gone, with_nodes).is_none() {
            gone.push(ending.iter().find(|booking| is_new(&gone, booking))?);
        }
        let last = last(&gone);
        for index in (0..gone.len()).rev().filter(|_| last == End::Unknown) {
            let fewer = [&gone[..index], &gone[index + 1..]].concat();
            gone = if fit(ledger, tried, ahead, &fewer, with_nodes).is_some() {
                fewer
            } else {
                gone
            };
        }
        let nodes = fit(ledger, tried, ahead, &gone, with_nodes)?.loads;
        gone.retain(|booking| {
            tried.needs.iter().any(|need| {
                !Victim::whole(booking)
                    .frees(&need.limit, ledger.quotas())
                    .is_zero()
            }) || booking.on_nodes.iter().any(|(node, other)| {
                let mut groups = tried.queued.gang.groups().take_while(|_| with_nodes);
                nodes.contains(*node)
                    || groups.any(|group| {
                        matters_from_afar(
                            ledger.nodes(),
                            &PodToPlace::new(ledger.nodes(), &group.requirements),
                            other,
                        )
                    })
            })
        });
        let total = ReservedResources::new(&tried.needs, nodes);
        let awaited = Vec::from_iter(gone.into_iter().map(Victim::whole));
        let plan = Plan::new(
            ledger,
            total,
            &awaited,
            &loads_of(&awaited, ledger.nodes()),
            ahead,
        );
        Some(Plan {
            start: if let End::By(time) = last {
                Some(time)
            } else {
                None
            },
            ..plan
        })
    }
}
