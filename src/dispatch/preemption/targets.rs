//! Chooses victims among the candidates.
//!
//! Like kube-scheduler, it removes candidates until the gang fits, and then puts back each that is not needed. It does
//! that in a few orders, and takes the cheapest result. So every victim is needed, but the search is not exhaustive.

use std::cmp::Reverse;

use muster_api::Time;

use super::candidates::{Candidate, CandidateFinder, Importance, VictimTally};
use super::disruption_budgets::Disruptions;
use super::preemptor::Preemptor;
use crate::ledger::{Booking, Victim};
use crate::nodes::{NodeId, NodeSnapshot, PodToPlace, is_suitable};

use crate::reservations::Reservations;
use crate::snapshot::Snapshot;

/// The search first looks at this many wrappers, as `CandidateFinder::first_candidates` picks them. It looks at all only
/// if these are not enough, or would break a disruption budget.
const FIRST_WRAPPERS: usize = 128;
/// How many whole gangs are tried as the only gang to evict.
const SINGLE_GANGS: usize = 16;

/// Victims exist, but some of them are protected.
#[derive(Clone)]
pub struct Protection {
    /// When the first protection of any candidate ends.
    pub retry: Time,
    pub message: String,
}

#[derive(Default)]
pub struct NoVictims {
    pub protection: Option<Protection>,
}

/// A candidate, with what evicting it would cost.
struct Priced<'a> {
    candidate: Candidate<'a>,
    /// In billionths of the cluster.
    size: u64,
    /// The size times the milliseconds of work that would be lost.
    loss: u128,
}

/// Compared field by field. The smallest is best.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Cost {
    broken_budgets: usize,
    importance: Option<Importance>,
    loss: u128,
    gangs: usize,
    victims: usize,
}

struct Choice<'a> {
    cost: Cost,
    snapshot: Snapshot<'a>,
}

struct Search<'a, 's> {
    /// With all that is leaving anyway removed.
    base: &'s Snapshot<'a>,
    tally: VictimTally<'a>,
    now: Time,
}

impl<'a> Search<'a, '_> {
    /// Removes candidates in this order until the gang fits, and puts back those that it does not need.
    fn take<'c>(&self, ordered: impl Iterator<Item = &'c Priced<'a>>) -> Option<Choice<'a>>
    where
        'a: 'c,
    {
        let (mut snapshot, mut tally, mut taken) =
            (self.base.clone(), self.tally.clone(), Vec::new());
        let permitted = ordered
            .filter(|priced| tally.take(&priced.candidate))
            .inspect(|priced| taken.push(*priced));
        snapshot
            .remove_until_fit(permitted.map(|priced| priced.candidate.victim))
            .then_some(())?;
        let leaving = self.base.victims().len();
        snapshot.put_back_unneeded(leaving..snapshot.victims().len());
        let mut needed = snapshot.victims()[leaving..]
            .iter()
            .map(Victim::sort_key)
            .peekable();
        taken.retain(|priced| {
            needed
                .next_if_eq(&priced.candidate.victim.sort_key())
                .is_some()
        });
        let cost = Cost {
            broken_budgets: self.split_by_budgets(&taken).1.len(),
            importance: taken.iter().map(|priced| priced.candidate.importance).max(),
            gangs: taken
                .iter()
                .filter(|priced| priced.candidate.victim.pod.is_none())
                .count(),
            victims: taken.len(),
            loss: taken.iter().map(|priced| priced.loss).sum(),
        };
        Some(Choice { cost, snapshot })
    }

    /// The candidates that the disruption budgets allow, taken in this order, and the others.
    fn split_by_budgets<'c>(
        &self,
        ordered: &[&'c Priced<'a>],
    ) -> (Vec<&'c Priced<'a>>, Vec<&'c Priced<'a>>) {
        let mut disruptions = Disruptions::default();
        ordered
            .iter()
            .partition(|priced| disruptions.try_add(self.base.ledger(), priced.candidate.victim))
    }

    fn sorted<'c, K: Ord>(
        &self,
        all: &'c [Priced<'a>],
        key: impl Fn(&Priced) -> K,
    ) -> Vec<&'c Priced<'a>> {
        let mut ordered = Vec::from_iter(all);
        ordered.sort_by_cached_key(|priced| (priced.candidate.importance, key(priced)));
        let (allowed, breaking) = self.split_by_budgets(&ordered);
        [allowed, breaking].concat()
    }

    /// What is lacking on the best of a victim's nodes that suit the gang, and that node.
    fn shortfall(&self, pods: &[PodToPlace], victim: Victim) -> (i128, Option<NodeId>) {
        let nodes = NodeSnapshot::new(self.base.ledger().nodes(), &[]);
        let on_each = victim.on_nodes(nodes.nodes).filter_map(|(id, _)| {
            let view = nodes.view(id)?;
            Some((
                pods.iter()
                    .filter(|pod| is_suitable(pod, &view))
                    .map(|pod| view.shortfall(pod))
                    .max()?,
                Some(id),
            ))
        });
        on_each.min().unwrap_or((i128::MAX, None))
    }

    fn may_fit_without(&self, candidates: &[Candidate<'a>]) -> bool {
        let (mut snapshot, mut victims) = (
            self.base.clone(),
            candidates.iter().map(|candidate| candidate.victim),
        );
        victims.any(|victim| {
            snapshot.remove(victim);
            snapshot.may_fit()
        })
    }

    fn choose(&self, candidates: &[Candidate<'a>]) -> Option<Choice<'a>> {
        self.may_fit_without(candidates).then_some(())?;
        let ledger = self.base.ledger();
        let all = Vec::from_iter(candidates.iter().map(|candidate| {
            let size = (candidate
                .victim
                .amounts()
                .fraction_of(ledger.queues().capacity())
                * 1e9) as u64;
            Priced {
                candidate: *candidate,
                size,
                loss: u128::from(size) * ((self.now - candidate.since).as_millis() as u128 + 1000),
            }
        }));
        let groups = self.base.gang().into_iter().flat_map(|gang| gang.groups());
        let pods = Vec::from_iter(
            groups.map(|group| PodToPlace::new(ledger.nodes(), &group.requirements)),
        );
        let cheapest = self.sorted(&all, |priced| priced.loss);
        let largest = self.sorted(&all, |priced| {
            Reverse((priced.size, priced.candidate.since))
        });
        let nearest = self.sorted(&all, |priced| {
            (
                self.shortfall(&pods, priced.candidate.victim),
                Reverse(priced.size),
            )
        });
        let by_cost = |a: &Choice, b: &Choice| a.cost.cmp(&b.cost);
        let best = [&cheapest, &largest, &nearest]
            .into_iter()
            .filter_map(|order| self.take(order.iter().copied()))
            .min_by(by_cost);
        if best
            .as_ref()
            .is_some_and(|best| best.cost.broken_budgets == 0 && best.cost.gangs == 0)
        {
            return best;
        }
        // None of those orders finds the cheapest gang that is enough by itself, together with the extra pods.
        let (gangs, extra): (Vec<_>, Vec<_>) = cheapest
            .iter()
            .copied()
            .partition(|priced| priced.candidate.victim.pod.is_none());
        let (extra, _) = self.split_by_budgets(&extra);
        let single = gangs.into_iter().take(SINGLE_GANGS).find_map(|gang| {
            let extra = extra.iter().copied();
            // Without its extra pods, the gang's queue may no longer borrow.
            let gang_first = || self.take([gang].into_iter().chain(extra.clone()));
            self.take(extra.clone().chain([gang]))
                .or_else(|| (best.is_none() && extra.len() > 0).then(gang_first)?)
        });
        best.into_iter().chain(single).min_by(by_cost)
    }
}

/// Removes victims from `base` so that its gang fits. What is `leaving` must have been removed already. `bookings` must
/// hold every booking that the preemptor may evict from, in the order of their slots.
pub fn remove_targets<'a>(
    base: Snapshot<'a>,
    preemptor: &Preemptor,
    bookings: &[&'a Booking],
    reservations: &Reservations,
    now: Time,
) -> Result<Snapshot<'a>, NoVictims> {
    if base.fits() {
        return Ok(base);
    }
    let bookings = base.worth_removing(bookings);
    let search = Search {
        base: &base,
        tally: VictimTally::new(base.ledger(), base.victims()),
        now,
    };
    let mut finder = CandidateFinder::new(
        base.ledger(),
        reservations,
        preemptor,
        (base.victims(), &search.tally),
        now,
    );
    let unprotected = |all: &[Candidate<'a>]| {
        Vec::from_iter(
            all.iter()
                .copied()
                .filter(|candidate| candidate.protected_until.is_none()),
        )
    };
    let first = finder
        .first_candidates(&bookings, FIRST_WRAPPERS)
        .and_then(|first| search.choose(&unprotected(&first)));
    if let Some(choice) = first.filter(|choice| choice.cost.broken_budgets == 0) {
        return Ok(choice.snapshot);
    }
    let all = Vec::from_iter(
        bookings
            .iter()
            .flat_map(|booking| finder.candidates(booking)),
    );
    if let Some(choice) = search.choose(&unprotected(&all)) {
        return Ok(choice.snapshot);
    }
    let protection = || {
        let retry = all
            .iter()
            .filter_map(|candidate| Some(candidate.protected_until?.0))
            .min()?;
        let chosen = search.choose(&all)?.snapshot;
        let protected = all
            .iter()
            .filter_map(|candidate| Some((candidate.protected_until?, candidate.victim)));
        let needed = protected.filter(|(_, victim)| {
            chosen
                .victims()
                .iter()
                .any(|other| other.sort_key() == victim.sort_key())
        });
        let ((until, cause), Victim { booking, .. }) = needed.max_by_key(|(until, _)| *until)?;
        let name = format!(
            "{}/{}",
            booking.key.namespace, booking.request.sort_key.name
        );
        let message = cause.describe(&name, until);
        Some(Protection { retry, message })
    };
    Err(NoVictims {
        protection: protection(),
    })
}
