//! What must hold in any world. Amounts are counted from its pods, and not taken from the dispatcher.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use muster_api::{Reason, Resources, Span};
use muster_workload::view::{Key, Pod};

use super::world::{State, World, Wrapper, key};
use crate::nodes::{NodeSnapshot, NodeView, PodToPlace, is_suitable};
use crate::queued_gang::QueuedGang;
use crate::scheduler::Scheduler;
use crate::{Decision, Dispatcher};
use muster_api::Quantity;

/// Says which pods to count.
pub type Counts<'a> = &'a dyn Fn(&str, &Pod) -> bool;

impl Wrapper {
    fn charge_for(&self, amounts: Resources) -> Resources {
        amounts.charged_in(self.flavor.as_deref())
    }
}

impl World {
    fn total(&self, counts: impl Fn(&str, &Wrapper, &Pod) -> bool) -> Resources {
        let mut total = Resources::NONE;
        for (name, wrapper) in &self.wrappers {
            let counted = wrapper
                .pods
                .iter()
                .filter(|(_, pod)| pod.is_ungated() && counts(name, wrapper, pod));
            counted
                .for_each(|(_, pod)| total.add(&wrapper.charge_for(pod.info.requests().clone())));
        }
        total
    }

    pub fn usage(&self, queue: &str, counts: Counts) -> Resources {
        self.total(|name, wrapper, pod| wrapper.work.queues.is_within(queue) && counts(name, pod))
    }

    fn load(&self, node: &str, counts: Counts) -> Resources {
        self.total(|name, _, pod| pod.node.as_deref() == Some(node) && counts(name, pod))
            .of_flavor(None)
    }

    /// Whether a gang of one plain group fits in any of its flavors beside the pods that count. `None` for other gangs.
    pub fn fits(&self, name: &str, counts: Counts) -> Option<bool> {
        let queued = self.scheduler().pending().queued(&key(name))?;
        let mut variants = (0..queued.demand.variants().len()).map(|index| queued.variant(index));
        variants.try_fold(false, |fits, variant| {
            Some(self.variant_fits(&variant, counts)? || fits)
        })
    }

    fn variant_fits(&self, variant: &QueuedGang, counts: Counts) -> Option<bool> {
        let work = &self.wrappers[&variant.key.uid].work;
        let [group] = &variant.gang.items[0].groups[..] else {
            return None;
        };
        let request = work
            .gang()
            .request()
            .charged_in(variant.demand.flavor.as_deref());
        let is_within_limits = self
            .queues
            .iter()
            .filter(|(queue, _)| work.queues.is_within(queue))
            .all(|(queue, spec)| {
                let usage: Resources = [self.usage(queue, counts), request.clone()]
                    .into_iter()
                    .sum();
                let runs = |(name, wrapper): &(&_, &Wrapper)| {
                    matches!(wrapper.state, State::Running(_))
                        && wrapper.work.queues.is_within(queue)
                        && wrapper.pods.iter().any(|(_, pod)| {
                            pod.is_ungated() && counts(smol_str::SmolStr::as_str(name), pod)
                        })
                };
                request.iter().all(|(name, _)| {
                    spec.charged_max()
                        .get(name)
                        .is_none_or(|max| usage.get(name) <= *max)
                }) && spec
                    .max_running
                    .is_none_or(|most| self.wrappers.iter().filter(runs).count() < most as usize)
            });
        let nodes = self.scheduler().ledger().nodes();
        let suits = |name: &str| {
            is_suitable(
                &PodToPlace::new(nodes, &group.requirements),
                &NodeSnapshot::new(nodes, &[])
                    .view(nodes.id(name).unwrap())
                    .unwrap(),
            )
        };
        let rooms = self
            .nodes
            .iter()
            .filter(|(name, _)| suits(name))
            .map(|(name, node)| {
                let free = node.allocatable.beyond(&self.load(name, counts));
                group
                    .request()
                    .iter()
                    .map(|(resource, amount)| free.get(resource).milli() / amount.milli())
                    .min()
                    .unwrap()
            });
        let (requirements, info) = (&group.requirements, &group.requirements.info);
        let is_plain = info.repels.is_empty()
            && info.peer_rules.is_none()
            && info.volumes.is_empty()
            && info.devices.is_none();
        (is_plain && requirements.topology.is_none()).then(|| {
            is_within_limits
                && self.may_borrow(&work.queues, &request, counts)
                && rooms.sum::<u128>() >= group.count.into()
        })
    }

    pub fn check_limits(&self, decisions: &[Decision]) {
        if !decisions
            .iter()
            .any(|decision| matches!(decision, Decision::Admit(..) | Decision::Release(..)))
        {
            return;
        }
        for (name, node) in &self.nodes {
            assert!(
                node.allocatable.covers(&self.load(name, &|_, _| true)),
                "{name} is overfull"
            );
        }
        for (queue, spec) in &self.queues {
            let usage = self.usage(queue, &|_, _| true);
            assert!(
                spec.charged_max()
                    .iter()
                    .all(|(resource, max)| usage.get(resource) <= *max),
                "{queue} is past its max"
            );
            let running = self
                .running()
                .into_iter()
                .filter(|name| self.wrappers[*name].work.queues.is_within(queue));
            assert!(
                spec.max_running
                    .is_none_or(|most| running.count() <= most as usize),
                "{queue} runs too many"
            );
            self.check_user_limits(queue, &spec.per_user);
        }
    }

    /// Before the decisions are carried out. Others' reservations add to what a preemptor needs, so only one that is
    /// alone in having room kept is judged.
    pub fn check_victims(&mut self, decisions: &[Decision]) {
        let is_taken = |decision: &Decision, name: &str, pod: &Pod| match decision {
            Decision::Evict(key) => key.uid == name,
            Decision::Shrink(_, lost) => lost.uid == pod.uid,
            _ => false,
        };
        let victims = Vec::from_iter(
            decisions
                .iter()
                .filter(|d| matches!(d, Decision::Evict(_) | Decision::Shrink(..))),
        );
        // The replacements of a drained wrapper evict too, and the tests of drains judge their victims.
        let lacks_nodes =
            |wrapper: &Wrapper| wrapper.pods.iter().any(|(_, pod)| pod.node.is_none());
        if self
            .wrappers
            .values()
            .any(|wrapper| wrapper.is_drained && lacks_nodes(wrapper))
        {
            return;
        }
        let mut preemptors = self
            .wrappers
            .iter()
            .filter(|(_, wrapper)| wrapper.state == State::Preempting);
        let Some((preemptor, _)) = preemptors.next() else {
            return assert!(victims.is_empty(), "no record says that it is preempting");
        };
        let claims = self
            .dispatcher
            .scheduler()
            .reservations()
            .iter()
            .filter_map(|reservation| reservation.claim());
        let is_alone = preemptors.next().is_none()
            && claims
                .map(|claim| claim.reserved_for_others == Default::default())
                .eq([true])
            && !decisions
                .iter()
                .any(|decision| matches!(decision, Decision::Admit(..) | Decision::Release(..)))
            && self
                .running()
                .iter()
                .all(|name| !self.nodes_of(name).is_empty());
        // It is judged in the flavor that it evicts for.
        let claimed = self.scheduler().reservation(&key(preemptor));
        let fits_sparing = |spared: Option<&Decision>| {
            let taken = || victims.iter().filter(|victim| Some(**victim) != spared);
            self.variant_fits(&claimed?.gang, &|name, pod| {
                pod.deleted.is_none() && !taken().any(|victim| is_taken(victim, name, pod))
            })
        };
        if is_alone
            && !victims.is_empty()
            && let Some(fits) = fits_sparing(None)
        {
            assert!(fits, "{preemptor} does not fit even without its victims");
            for victim in &victims {
                assert_eq!(
                    fits_sparing(Some(victim)),
                    Some(false),
                    "{preemptor} does not need {victim:?}"
                );
            }
            self.victims_checked += victims.len();
        }
    }

    /// Before the decisions are carried out. A gang passes one of its own queue only if it asks for something else or for
    /// a shorter time, is another user's, or is among `exempt`.
    pub fn check_order(&self, decisions: &[Decision], exempt: &[Key]) {
        let rank = |name: &str, wrapper: &Wrapper| {
            let priority = f64::from(wrapper.work.priority)
                + wrapper.work.slope * (self.now - wrapper.submitted) as f64;
            (Reverse(priority), wrapper.submitted, name.to_owned())
        };
        let asks = |wrapper: &Wrapper| {
            Vec::from_iter(
                wrapper
                    .gang
                    .groups()
                    .map(|group| (group.requirements.signature(), group.count)),
            )
        };
        let run = |name: &str| {
            let expected = self.dispatcher.expected_run(&key(name));
            let declared = self.wrappers[name].work.declared.map(Span::seconds);
            expected.or(declared).map_or(i64::MAX, Span::as_millis)
        };
        // Users take turns, and a gang that has run has had its turn.
        let line = |wrapper: &Wrapper| {
            let user = wrapper.work.user.clone();
            (!user.is_empty() && !wrapper.starts.is_empty(), user)
        };
        let is_served = |name: &str| {
            decisions
                .iter()
                .any(|decision| decision.admitted() == Some(&key(name)))
                || self
                    .dispatcher
                    .why(&key(name))
                    .is_some_and(|why| why.reason == Reason::Preempting)
        };
        for decision in decisions {
            let served = match decision {
                Decision::Admit(served, _) | Decision::Preempt(served) => served,
                _ => continue,
            };
            let (name, wrapper) = (&served.uid, &self.wrappers[&served.uid]);
            let passed = self.wrappers.iter().find(|(other_name, other)| {
                other.state == State::Waiting
                    && (&other.work.queues, asks(other)) == (&wrapper.work.queues, asks(wrapper))
                    && other.work.flavors == wrapper.work.flavors
                    && line(other) == line(wrapper)
                    && run(other_name) <= run(name)
 // The slope gives no right to evict.
 && (decision.admitted().is_some() || other.work.priority >= wrapper.work.priority)
                    && rank(other_name, other) < rank(name, wrapper)
                    && !is_served(other_name)
            });
            let passed = passed
                .filter(|_| !exempt.contains(served))
                .map(|(other, _)| other);
            assert_eq!(passed, None, "{name} passed it at {} s", self.now);
        }
    }

    /// `reference` is the scheduler after the same cycle by the reference, which has decided `expected`.
    pub fn check_against_reference(
        &mut self,
        decisions: &[Decision],
        reference: &Scheduler,
        expected: &[Decision],
    ) {
        // The reference has no reason to skip a cycle, so it repeats an `Explain` that the caller has not acted on yet.
        let acts = |all: &[Decision]| {
            Vec::from_iter(
                all.iter()
                    .filter(|one| !matches!(one, Decision::Explain(_)))
                    .cloned(),
            )
        };
        assert_eq!(
            acts(decisions),
            acts(expected),
            "the reference decides otherwise at {} s",
            self.now
        );
        let reserved = |scheduler: &Scheduler| {
            let all = scheduler.reservations().iter();
            BTreeMap::from_iter(all.map(|one| {
                (
                    one.gang.key.clone(),
                    (
                        one.gang.demand.flavor.clone(),
                        one.kind.clone(),
                        one.plan.clone(),
                        one.since,
                        one.yields,
                        one.overtaken_since,
                    ),
                )
            }))
        };
        let (ours, theirs) = (reserved(self.scheduler()), reserved(reference));
        for key in ours.keys().chain(theirs.keys()) {
            assert_eq!(
                ours.get(key),
                theirs.get(key),
                "the reference reserves otherwise for {} at {} s",
                key.uid,
                self.now
            );
        }
        assert_eq!(
            self.scheduler().timers(),
            reference.timers(),
            "at {} s",
            self.now
        );
        self.agreed.extend(acts(decisions));
    }

    /// Once nothing more is decided.
    pub fn check_rest(&self) {
        let mut usage = self.usage("root", &|_, _| true);
        for (
            name,
            Wrapper {
                work,
                state,
                pods,
                is_drained,
                ..
            },
        ) in &self.wrappers
        {
            if matches!(state, State::Waiting | State::Preempting) {
                assert!(
                    self.dispatcher.why(&key(name)).is_some(),
                    "{name} is not told why it waits"
                );
            }
            for (index, group) in work
                .groups
                .iter()
                .enumerate()
                .filter(|_| matches!(state, State::Running(_)))
            {
                let up = pods.iter().filter(|(group, pod)| {
                    *group == index && pod.node.is_some() && pod.deleted.is_none()
                });
                // The slot of a replacement that finds no node stays booked.
                let seated = pods
                    .iter()
                    .filter(|(group, pod)| *group == index && pod.is_ungated())
                    .count();
                usage.add(
                    &self.wrappers[name].charge_for(
                        group
                            .request()
                            .times(group.count.saturating_sub(seated as u32)),
                    ),
                );
                let allowed =
                    if *is_drained { 0 } else { group.count }..=group.max.unwrap_or(group.count);
                assert!(
                    allowed.contains(&(up.count() as u32)),
                    "{name} runs in part, or beyond its maximum"
                );
            }
        }
        assert_eq!(
            self.dispatcher.queues().usage("root"),
            &usage,
            "the ledger has drifted"
        );
    }
}

/// What the dispatcher counts as used or reserved on each node, from the amounts that it calls free.
pub fn used_on_nodes(dispatcher: &Dispatcher) -> Vec<Resources> {
    let nodes = dispatcher.scheduler().ledger().nodes();
    let used = |view: NodeView| {
        let amounts = view
            .node
            .allocatable
            .iter()
            .zip(nodes.by_column(&view.node.allocatable));
        amounts
            .map(|((name, _), (column, all))| {
                (
                    name,
                    Quantity::from_milli((all - view.free(column)) as u128),
                )
            })
            .collect()
    };
    NodeSnapshot::new(nodes, &[]).views().map(used).collect()
}

/// Whether nothing is booked, reserved or waiting, and the queue tree holds only the queues that are defined.
pub fn is_empty(dispatcher: &Dispatcher) -> bool {
    let (scheduler, tree) = (dispatcher.scheduler(), dispatcher.queues().tree());
    scheduler.ledger().bookings().iter().next().is_none()
        && scheduler.reservations().iter().count() == 0
        && !scheduler.gate().has_waiting_pods()
        && used_on_nodes(dispatcher).iter().all(Resources::is_empty)
        && tree.ids().all(|id| {
            dispatcher.queues().names().contains(tree.name(id).as_str())
                && *tree.account(id) == Default::default()
        })
}
