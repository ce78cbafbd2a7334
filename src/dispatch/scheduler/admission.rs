//! Goes through the waiting gangs in order. Each one is admitted if it fits, or else preempts if it may, or else gets
//! its queue's reservation if it is first there. Each of these steps goes through the gang's flavors before the next begins.

use std::sync::Arc;

use muster_api::{MakeRoom, Time};

use super::assign::{AssignError, Fit, assign, must_respect};
use super::context::Context;
use super::eventual_fit::EventualFit;
use super::fit_cache::{FitCache, longest_passing_run};
use super::gang_order::{GangOrder, ParkedQueues, order_of};
use super::messages::{Messages, behind_under_strict};
use super::queue_scan::QueueScan;
use super::reserving::reserve;
use super::state::CycleState;
use super::unlent_room::UnlentRoom;
use super::victim_room::{VictimRoom, is_own_limit, lacks_own_limit_without_victims};
use super::victim_searches::{SearchRounds, VictimSearches};
use super::wanted_flavors::WantedByQueue;
use crate::order::Tier;
use crate::pending::{EquivalenceClass, PendingQueues, Unschedulable};
use crate::preemption::{ClaimPlan, fits_once_vacated, leaving, plan_claim};
use crate::queued_gang::{QueuedGang, TriedGang};
use crate::reservations::Kind;
use crate::standing::{Standing, Variants, in_order};

/// What one cycle leaves to the next, only to save it work.
#[derive(Clone, Debug, Default)]
pub struct Caches {
    pub search_rounds: SearchRounds,
    parked_queues: ParkedQueues,
    wanted_flavors: WantedByQueue,
}

enum Outcome {
    Start(TriedGang, Fit),
    Preempt(TriedGang, Box<ClaimPlan>),
}

struct Admission<'a> {
    context: Context<'a>,
    messages: Messages,
    tries: usize,
}

/// Returns the state with this cycle's decisions, and how many gangs were tried. Admitted preemptors are taken out of
/// `pending` here, and the caller takes out the other admitted gangs.
pub fn run<'a>(
    state: CycleState<'a>,
    pending: &mut PendingQueues,
    caches: &'a mut Caches,
) -> (CycleState<'a>, usize) {
    let searches = VictimSearches::new(&mut caches.search_rounds, state.ledger);
    let context = Context {
        wanted: caches.wanted_flavors.refresh(state.ledger, pending),
        state,
        fit_cache: FitCache::default(),
        eventual_fit: EventualFit::default(),
        unlent_room: UnlentRoom::default(),
        victim_room: VictimRoom::default(),
        searches,
    };
    let mut admission = Admission {
        context,
        messages: Messages::default(),
        tries: 0,
    };
    admission.try_preemptors(pending);
    admission.try_in_order(pending, &mut caches.parked_queues);
    (admission.context.state, admission.tries)
}

/// The gangs that have a claim.
impl Admission<'_> {
    /// They go first, and respect only one another's claims.
    fn try_preemptors(&mut self, pending: &mut PendingQueues) {
        let state = &self.context.state;
        let claims = state.reservations.claims();
        let mut preemptors = Vec::from_iter(
            claims
                .filter_map(|claim| pending.queued(&claim.gang.key))
                .cloned(),
        );
        preemptors.sort_by(|a, b| {
            let [a, b] = [a, b].map(|queued| {
                let queues = state.ledger.queues();
                let cap = queues.tree().effective(queued.queue()).max_priority;
                (
                    order_of(state, queued, Standing::of(queues, &queued.demand).tier),
                    queued.rank(state.now, cap),
                )
            });
            b.cmp(&a)
        });
        for queued in preemptors {
            self.tries += 1;
            let (may_start_in, may_evict_in) = self.variants_of_preemptor(&queued);
            let state = &self.context.state;
            let start = may_start_in.iter().find_map(|variant| {
                let tried = self.tried(&queued, *variant);
                let placement = assign(state, &tried).ok()?.place(state, &tried)?;
                Some((tried, placement))
            });
            if let Some((tried, placement)) = start {
                self.context.state.admit(&tried, placement);
                self.context.state.admitted_preemptors.push(queued.clone());
                pending.set(self.context.state.ledger, tried.key(), None);
            } else if let Some(class) = pending.class_mut(&queued.key) {
                self.explain(&queued, class);
                let variants = self.vacated(&queued, &may_evict_in).unwrap_or(may_evict_in);
                let found = variants.into_iter().find_map(|variant| {
                    let tried = self.tried(&queued, variant);
                    self.find_victims(&tried, class, variant)
                        .map(|claim| (tried, claim))
                });
                match found {
                    Some((tried, claim)) => self.context.state.claim(&tried, claim),
                    None => _ = self.context.state.reservations.remove(&queued),
                }
            }
        }
        self.context.state.ledger.refresh_shares(self.now());
    }

    /// The variants in which a preemptor may start, and those in which it may evict. Until it has evicted, it takes free
    /// room in another flavor as in an early turn.
    fn variants_of_preemptor(&self, queued: &QueuedGang) -> (Variants, Variants) {
        let Context { state, wanted, .. } = &self.context;
        let (queues, demand) = (state.ledger.queues(), &queued.demand);
        let mut all = in_order(queues, demand);
        let own = state
            .reservations
            .get(queued)
            .filter(|own| all.len() > 1 && !own.is_restored_claim());
        let Some((own, claimed)) =
            own.and_then(|own| Some((own, demand.variant_like(&own.gang.demand)?)))
        else {
            return (all.clone(), all);
        };
        let has_evicted = own
            .claim()
            .is_some_and(|claim| claim.eviction_order.is_some());
        let standing = Standing::of(queues, demand);
        all.retain(|index| {
            *index == claimed
                || (!has_evicted
                    && wanted.allow(&demand.variants()[*index], standing.variants[*index].1))
        });
        (all, Variants::from_iter([claimed]))
    }
}

impl Admission<'_> {
    fn now(&self) -> Time {
        self.context.state.now
    }

    fn tried(&self, queued: &Arc<QueuedGang>, variant: usize) -> TriedGang {
        TriedGang::new(self.context.state.ledger, queued.variant(variant))
    }

    /// Of several variants, only the first for which room is being vacated. The gang then evicts nothing in the others.
    fn vacated(&self, queued: &Arc<QueuedGang>, variants: &[usize]) -> Option<Variants> {
        let state = &self.context.state;
        let fits = |variant: &&usize| {
            fits_once_vacated(
                state.ledger,
                &self.tried(queued, **variant),
                &state.reservations,
            )
        };
        let is_any_leaving =
            || !leaving(state.ledger, &state.reservations, Some(&queued.key)).is_empty();
        (variants.len() > 1 && is_any_leaving()).then_some(())?;
        let found = variants.iter().find(fits)?;
        Some(Variants::from_iter([*found]))
    }

    fn try_in_order(&mut self, pending: &mut PendingQueues, parked: &mut ParkedQueues) {
        let mut gangs = GangOrder::new(pending, parked, &mut self.context);
        while let Some((scan, index, tier)) = gangs.pop(&mut self.context) {
            let is_admitted = self.try_gang(scan, index, tier);
            // Where a queue is above its ceiling, an admission can lower other queues' shares.
            if is_admitted && self.context.state.ledger.refresh_shares(self.now()) {
                gangs.renew_offers(&mut self.context);
            }
        }
        gangs.scans().for_each(|scan| self.explain_strict(scan));
        gangs.park(&self.context);
    }

    /// Returns whether the gang was admitted.
    fn try_gang(&mut self, scan: &mut QueueScan, index: usize, tier: Tier) -> bool {
        self.tries += 1;
        let is_first = self.prepare_first_gang(scan, index);
        let (queued, open) = (
            scan.member(index).queued.clone(),
            scan.open_variants(index, tier, &self.context),
        );
        // A returning gang waits for its own pods to stop, and does not leave for another flavor meanwhile.
        let is_returning = open
            .first()
            .is_some_and(|first| queued.demand.variants()[*first].is_last_flavor());
        let back = is_returning
            .then(|| self.vacated(&queued, &open))
            .flatten()
            .filter(|only| only[0] == open[0]);
        let variants = back.as_ref().unwrap_or(&open);
        let outcome = self.start(scan, index, variants).or_else(|| {
            self.explain(&queued, scan.class_mut(index));
            self.preempt(scan, (index, tier), variants)
        });
        match outcome {
            Some(_) if self.can_gang_ahead_start(scan, index, tier) => {
                scan.record_demoted(index, Tier::Ordinary)
            }
            Some(Outcome::Start(ref tried, ref fit))
                if let Some(placement) = fit.place(&self.context.state, tried) =>
            {
                self.context.state.admit(tried, placement);
                scan.record_done(index, &mut self.context);
                return true;
            }
            Some(Outcome::Preempt(tried, claim)) => {
                self.context.state.claim(&tried, *claim);
                if tried.pending().preempting {
                    self.context.victim_room.forget();
                }
                scan.record_done(index, &mut self.context);
            }
            _ if is_first => self.reserve_for_first(scan, index, tier, &open),
            _ => scan.record_tried(index, tier),
        }
        false
    }

    /// A gang that could only ever run in a flavor that is closed to it gives up its early turn. It must not reserve where
    /// it may not start, or it and a gang between its two turns would each wait for the other.
    fn reserve_for_first(
        &mut self,
        scan: &mut QueueScan,
        index: usize,
        tier: Tier,
        open: &[usize],
    ) {
        let queued = scan.member(index).queued.clone();
        let has_closed = open.len() < queued.demand.variants().len();
        scan.keep_bounds_of_first(&mut self.context);
        if reserve(&mut self.context, &queued, open, Kind::Backfill) {
            scan.record_tried(index, tier);
        } else if has_closed {
            let is_overdue = self.context.state.is_overdue(&queued);
            scan.record_demoted(
                index,
                if is_overdue {
                    Tier::Overdue
                } else {
                    Tier::Ordinary
                },
            );
        } else {
            scan.record_no_plan(index, tier, &mut self.context);
        }
    }

    /// A gang of a higher tier is tried before its queue's first gang, and must still leave room for it. So that gang is
    /// given a provisional reservation until its own turn. Returns whether this is that turn.
    fn prepare_first_gang(&mut self, scan: &mut QueueScan, index: usize) -> bool {
        let Some(first) = scan.first_gang().filter(|first| !first.is_tried) else {
            return false;
        };
        if first.index == index && first.is_planned_early {
            self.context
                .state
                .reservations
                .remove(&scan.member(index).queued);
            scan.set_planned_early(false);
        } else if first.index < index && !first.is_planned_early {
            let (queued, tier) = (
                scan.member(first.index).queued.clone(),
                scan.tier_of(first.index, &self.context),
            );
            let open = scan.open_variants(first.index, tier, &self.context);
            if !reserve(&mut self.context, &queued, &open, Kind::Provisional)
                && open.len() < queued.demand.variants().len()
            {
                let all = in_order(self.context.state.ledger.queues(), &queued.demand);
                reserve(&mut self.context, &queued, &all, Kind::Provisional);
            }
            scan.set_planned_early(true);
        }
        first.index == index
    }

    /// The first of these variants in which a gang can start now.
    fn start(&mut self, scan: &mut QueueScan, index: usize, variants: &[usize]) -> Option<Outcome> {
        variants.iter().find_map(|&variant| {
            let bounds = scan.bounds(index, variant, &mut self.context);
            let member = Some(scan.member(index)).filter(|member| bounds.may_start(member))?;
            let tried = self.tried(&member.queued, variant);
            let fit = self.assign(scan, (index, variant), &tried)?;
            Some(Outcome::Start(tried, fit))
        })
    }

    /// Whether a variant can start now. If it cannot, this parks it for its class or notes what the failure shows.
    fn assign(
        &mut self,
        scan: &mut QueueScan,
        at: (usize, usize),
        tried: &TriedGang,
    ) -> Option<Fit> {
        let events = self.context.state.ledger.events();
        match assign(&self.context.state, tried) {
            Ok(fit) => return Some(fit),
            Err(AssignError::Packing) => {}
            Err(AssignError::LimitFull(reason)) => scan.record_full_limit(at, reason, events),
            Err(AssignError::LimitReserved(limit)) => {
                let state = &self.context.state;
                let causes = state.reservations.of_limit(limit).filter(|other| {
                    must_respect(state, tried, other) && !other.plan.kept.of(limit).is_zero()
                });
                scan.cap_run_time(
                    at,
                    longest_passing_run(causes, state.now),
                    is_own_limit(state, tried, limit),
                );
            }
            Err(AssignError::TooFewNodes(short, reserved)) => {
                let bound =
                    self.context
                        .fit_cache
                        .record(&self.context.state, tried, &short, &reserved)?;
                if !bound.is_due_to_reservations {
                    scan.class_mut(at.0).variants[at.1].park(Unschedulable::NodesFull, events);
                }
                scan.cap_run_time(at, bound.longest_run, false);
            }
        }
        None
    }

    /// Whether a gang that ranks ahead in the same queue, in a lower tier, can start too. If so, this gang must let it go
    /// first: a tier moves a gang ahead of other queues only. Nor may it pass a gang of its class that has had to do so.
    fn can_gang_ahead_start(&mut self, scan: &mut QueueScan, index: usize, tier: Tier) -> bool {
        scan.ahead_in_lower_tiers(index, tier, &self.context)
            .into_iter()
            .any(|other| {
                if scan.is_demoted(other) && scan.member(other).class == scan.member(index).class {
                    return true;
                }
                let queued = &scan.member(other).queued;
                let all = Variants::from_iter(0..queued.demand.variants().len());
                // The first gang need not respect its own provisional reservation, which the bounds of its class include.
                if scan.first_gang().is_some_and(|first| first.index == other) {
                    let can_start =
                        |variant| assign(&self.context.state, &self.tried(queued, variant)).is_ok();
                    all.into_iter().any(can_start)
                } else {
                    self.start(scan, other, &all).is_some()
                }
            })
    }

    /// The first of these variants for which a gang finds victims.
    fn preempt(
        &mut self,
        scan: &mut QueueScan,
        (index, tier): (usize, Tier),
        variants: &[usize],
    ) -> Option<Outcome> {
        let queued = scan.member(index).queued.clone();
        let mut worthwhile = Variants::from_slice(variants);
        // A search is not repeated in a second turn, even if it was skipped in the first because it was sure to fail.
        let own_tier = scan.tier_of(index, &self.context);
        let was_early = own_tier > tier && own_tier.is_early() && !queued.pending.returning;
        worthwhile.retain(|variant| {
            queued.pending.preempting || {
                let bounds = scan.bounds(index, *variant, &mut self.context);
                bounds.may_find_victims(scan.member(index))
                    && !(was_early && bounds.is_open_in(own_tier))
            }
        });
        let vacated = (!worthwhile.is_empty())
            .then(|| self.vacated(&queued, variants))
            .flatten();
        let searched = worthwhile
            .iter()
            .filter(|variant| vacated.as_ref().is_none_or(|only| only.contains(variant)));
        let found = searched.copied().find_map(|variant| {
            let tried = self.tried(&queued, variant);
            let is_at_own_limit = !queued.pending.preempting
                && lacks_own_limit_without_victims(&self.context.state, &tried);
            let found = (!is_at_own_limit)
                .then(|| self.find_victims(&tried, scan.class_mut(index), variant))
                .flatten();
            if found.is_none() {
                scan.record_failed_search((index, variant), is_at_own_limit);
            }
            Some(Outcome::Preempt(tried, Box::new(found?)))
        });
        // The gangs that are alike wait for that room too.
        for &variant in variants
            .iter()
            .filter(|_| found.is_none() && vacated.is_some())
        {
            let priority = queued.pending.sort_key.priority;
            self.context.searches.record_failure(
                &mut scan.class_mut(index).variants[variant],
                priority,
                0,
            );
            scan.record_failed_search((index, variant), false);
        }
        found
    }

    fn find_victims(
        &mut self,
        tried: &TriedGang,
        class: &mut EquivalenceClass,
        variant: usize,
    ) -> Option<ClaimPlan> {
        let Context {
            state, searches, ..
        } = &mut self.context;
        (tried.pending().make_room == MakeRoom::Preempt).then_some(())?;
        let (bookings, held_up_since) = (
            searches.bookings_for(state.ledger, tried),
            state.held_up_since(&tried.queued),
        );
        let (found, looked_at) = (
            plan_claim(
                state.ledger,
                tried,
                &state.reservations,
                &bookings,
                (state.now, held_up_since),
            ),
            bookings.len(),
        );
        class.set_protection(
            variant,
            found
                .as_ref()
                .err()
                .and_then(|none| Some(none.protection.as_ref()?.message.clone())),
        );
        found
            .inspect_err(|none| {
                state.record_failed_search(&tried.queued, none);
                searches.record_failure(
                    &mut class.variants[variant],
                    tried.pending().sort_key.priority,
                    looked_at,
                );
            })
            .ok()
    }

    fn explain(&mut self, queued: &Arc<QueuedGang>, class: &mut EquivalenceClass) {
        self.messages
            .explain(&self.context.state, queued, class, None);
    }

    fn explain_strict(&mut self, scan: &mut QueueScan) {
        let Some((ahead, held_up)) = scan.held_up_without_message() else {
            return;
        };
        for index in held_up {
            let (queued, why) = (
                scan.member(index).queued.clone(),
                behind_under_strict(&scan.member(ahead).queued),
            );
            self.messages.explain(
                &self.context.state,
                &queued,
                scan.class_mut(index),
                Some(&why),
            );
        }
    }
}
