//! What must hold in any world. Amounts are counted from its pods, and not taken from the dispatcher.

use std::cmp::Reverse;

use muster_api::{Reason, Resources};
use muster_workload::view::{Key, Pod};

use super::world::{State, World, Wrapper, key};
use crate::Decision;

/// Says which pods to count.
type Counts<'a> = &'a dyn Fn(&str, &Pod) -> bool;

impl World {
    fn total(&self, counts: impl Fn(&str, &Wrapper, &Pod) -> bool) -> Resources {
        let mut total = Resources::NONE;
        for (name, wrapper) in &self.wrappers {
            let counted = wrapper.pods.iter().filter(|(_, pod)| pod.is_ungated() && counts(name, wrapper, pod));
            counted.for_each(|(_, pod)| total.add(pod.info.requests()));
        }
        total
    }

    fn usage(&self, queue: &str, counts: Counts) -> Resources {
        self.total(|name, wrapper, pod| wrapper.work.seat.is_within(queue) && counts(name, pod))
    }

    fn load(&self, node: &str, counts: Counts) -> Resources {
        self.total(|name, _, pod| pod.node.as_deref() == Some(node) && counts(name, pod))
    }

    /// Whether a gang of one plain group fits beside the pods that count. `None` for other gangs.
    pub fn fits(&self, name: &str, counts: Counts) -> Option<bool> {
        let Wrapper { work, gang, .. } = &self.wrappers[name];
        let [slots] = &work.groups[..] else { return None };
        let is_within_limits =
            self.queues.iter().filter(|(queue, _)| work.seat.is_within(queue)).all(|(queue, spec)| {
                let usage: Resources = [self.usage(queue, counts), gang.request()].into_iter().sum();
                let runs = |(name, wrapper): &(&_, &Wrapper)| {
                    matches!(wrapper.state, State::Running(_))
                        && wrapper.work.seat.is_within(queue)
                        && wrapper
                            .pods
                            .iter()
                            .any(|(_, pod)| pod.is_ungated() && counts(smol_str::SmolStr::as_str(name), pod))
                };
                gang.request().iter().all(|(name, _)| spec.max.get(name).is_none_or(|max| usage.get(name) <= *max))
                    && spec.max_running.is_none_or(|most| self.wrappers.iter().filter(runs).count() < most as usize)
            });
        let rooms =
            self.nodes.iter().filter(|(name, node)| slots.shape.suits(name, node).is_ok()).map(|(name, node)| {
                let free = node.allocatable.beyond(&self.load(name, counts));
                slots
                    .request()
                    .iter()
                    .map(|(resource, amount)| free.get(resource).milli() / amount.milli())
                    .min()
                    .unwrap()
            });
        slots.shape.topology.is_none().then(|| is_within_limits && rooms.sum::<u128>() >= slots.count.into())
    }

    pub fn check_limits(&self, decisions: &[Decision]) {
        if !decisions.iter().any(|decision| matches!(decision, Decision::Admit(_) | Decision::Release(..))) {
            return;
        }
        for (name, node) in &self.nodes {
            assert!(node.allocatable.covers(&self.load(name, &|_, _| true)), "{name} is overfull");
        }
        for (queue, spec) in &self.queues {
            let usage = self.usage(queue, &|_, _| true);
            assert!(spec.max.iter().all(|(resource, max)| usage.get(resource) <= *max), "{queue} is past its max");
            let running = self.running().into_iter().filter(|name| self.wrappers[*name].work.seat.is_within(queue));
            assert!(spec.max_running.is_none_or(|most| running.count() <= most as usize), "{queue} runs too many");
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
        let victims =
            Vec::from_iter(decisions.iter().filter(|d| matches!(d, Decision::Evict(_) | Decision::Shrink(..))));
        // The replacements of a drained wrapper evict too, and the tests of drains judge their victims.
        let lacks_nodes = |wrapper: &Wrapper| wrapper.pods.iter().any(|(_, pod)| pod.node.is_none());
        if self.wrappers.values().any(|wrapper| wrapper.is_drained && lacks_nodes(wrapper)) {
            return;
        }
        let mut preemptors = self.wrappers.iter().filter(|(_, wrapper)| wrapper.state == State::Preempting);
        let Some((preemptor, _)) = preemptors.next() else {
            return assert!(victims.is_empty(), "no record says that it is preempting");
        };
        let holds = self.dispatcher.reservations.values().filter_map(|reservation| reservation.hold.as_ref());
        let is_alone = preemptors.next().is_none()
            && holds.map(|hold| hold.around == Default::default()).eq([true])
            && !decisions.iter().any(|decision| matches!(decision, Decision::Admit(_) | Decision::Release(..)))
            && self.running().iter().all(|name| !self.nodes_of(name).is_empty());
        let fits_sparing = |spared: Option<&Decision>| {
            let taken = || victims.iter().filter(|victim| Some(**victim) != spared);
            self.fits(preemptor, &|name, pod| {
                pod.deleted.is_none() && !taken().any(|victim| is_taken(victim, name, pod))
            })
        };
        if is_alone
            && !victims.is_empty()
            && let Some(fits) = fits_sparing(None)
        {
            assert!(fits, "{preemptor} does not fit even without its victims");
            for victim in &victims {
                assert_eq!(fits_sparing(Some(victim)), Some(false), "{preemptor} does not need {victim:?}");
            }
            self.victims_checked += victims.len();
        }
    }

    /// Before the decisions are carried out. A gang passes one of its own queue only if it asks for something else or for
    /// a shorter time, or is among `exempt`.
    pub fn check_order(&self, decisions: &[Decision], exempt: &[Key]) {
        // Like gangs can differ in what they may evict: one counts on stopping pods, or has met a protected borrower.
        let is_stopping = |wrapper: &Wrapper| wrapper.pods.iter().any(|(_, pod)| pod.deleted.is_some());
        let evict_alike = !self.wrappers.values().any(|wrapper| is_stopping(wrapper) || wrapper.lost > 0);
        let rank = |name: &str, wrapper: &Wrapper| (Reverse(wrapper.work.priority), wrapper.submitted, name.to_owned());
        let run = |wrapper: &Wrapper| wrapper.work.declared.unwrap_or(i64::MAX);
        let is_served = |name: &str| {
            decisions.contains(&Decision::Admit(key(name)))
                || self.dispatcher.why(&key(name)).is_some_and(|why| why.reason == Reason::Preempting)
        };
        for decision in decisions {
            let served = match decision {
                Decision::Admit(served) => served,
                Decision::Preempt(served) if evict_alike => served,
                _ => continue,
            };
            let (name, wrapper) = (&served.uid, &self.wrappers[&served.uid]);
            let passed = self.wrappers.iter().find(|(other_name, other)| {
                other.state == State::Waiting
                    && (&other.work.seat, other.gang.fingerprint()) == (&wrapper.work.seat, wrapper.gang.fingerprint())
                    && run(other) <= run(wrapper)
                    && rank(other_name, other) < rank(name, wrapper)
                    && !is_served(other_name)
            });
            let passed = passed.filter(|_| !exempt.contains(served)).map(|(other, _)| other);
            assert_eq!(passed, None, "{name} passed it at {} s", self.now);
        }
    }

    /// Once nothing more is decided.
    pub fn check_rest(&self) {
        let mut usage = self.usage("root", &|_, _| true);
        for (name, Wrapper { work, state, pods, is_drained, .. }) in &self.wrappers {
            if matches!(state, State::Waiting | State::Preempting) {
                assert!(self.dispatcher.why(&key(name)).is_some(), "{name} is not told why it waits");
            }
            for (index, slots) in work.groups.iter().enumerate().filter(|_| matches!(state, State::Running(_))) {
                let up =
                    pods.iter().filter(|(group, pod)| *group == index && pod.node.is_some() && pod.deleted.is_none());
                // The slot of a replacement that finds no node stays booked.
                let seated = pods.iter().filter(|(group, pod)| *group == index && pod.is_ungated()).count();
                usage.add(&slots.request().times(slots.count.saturating_sub(seated as u32)));
                let allowed = if *is_drained { 0 } else { slots.count }..=slots.max.unwrap_or(slots.count);
                assert!(allowed.contains(&(up.count() as u32)), "{name} runs in part, or beyond its maximum");
            }
        }
        assert_eq!(self.dispatcher.queues.usage("root"), &usage, "the ledger has drifted");
    }
}
