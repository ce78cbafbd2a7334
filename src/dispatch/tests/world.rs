//! A cluster on a virtual clock, which drives the dispatcher as the engine does. Every cycle is held to the
//! `invariants` and to the `reference` scheduler, so each test that uses it checks those too.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_api::testing::yaml;
use muster_api::usage::{Outcome, UsageSpec};
use muster_api::{PODS, Quantity, QueueSpec, QueueStatus, Reason, Span, Time};
use muster_workload::view::{Gate, Key, Node, Pod};
use smol_str::SmolStr;

use super::reference;
use super::work::{Work, size};
use crate::scheduler::Scheduler;
use crate::{
    Assignment, BookingRequest, Decision, Dispatcher, End, FitKind, Gang, PendingGang, SortKey,
    queue_name,
};

/// How many seconds an evicted pod takes to stop.
pub const GRACE: i64 = 5;
/// With more waiting gangs than this, cycles are not compared with the reference.
pub const LONGEST_COMPARED: usize = 64;

pub fn key(name: &str) -> Key {
    Key {
        namespace: "team".into(),
        uid: name.into(),
    }
}

pub fn time(seconds: i64) -> Time {
    Time::default() + Span::seconds(seconds)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Waiting,
    Preempting,
    /// Since then.
    Running(i64),
    /// Only its pods are left.
    Orphaned,
    /// Evicted, and back in line once its pods are gone.
    Leaving,
    Done,
}

#[derive(Clone)]
pub struct Wrapper {
    pub work: Work,
    pub gang: Arc<Gang>,
    pub submitted: i64,
    pub state: State,
    /// Each with the index of its group.
    pub pods: Vec<(usize, Arc<Pod>)>,
    pub starts: Vec<i64>,
    /// The seconds that it ran in attempts that were evicted.
    pub lost: i64,
    /// Of its latest attempt.
    pub predicted: Option<Span>,
    pub checkpointed: Option<i64>,
    /// A drain has taken a pod of this attempt.
    pub is_drained: bool,
    /// Of its latest attempt.
    pub flavor: Option<SmolStr>,
    /// As status stores it, from the admission until a pod has passed the gate.
    assignment: Assignment,
}

#[derive(Clone, Default)]
pub struct World {
    pub dispatcher: Dispatcher,
    pub now: i64,
    pub queues: BTreeMap<String, QueueSpec>,
    pub nodes: BTreeMap<SmolStr, Node>,
    pub wrappers: BTreeMap<SmolStr, Wrapper>,
    /// One entry for each gang or pod that was evicted, with the wrapper's name.
    pub victims: Vec<SmolStr>,
    /// How many victims the invariants could show to be needed.
    pub victims_checked: usize,
    /// The decisions that the reference has made too.
    pub agreed: Vec<Decision>,
    /// The kind, name and fields of each volume, device and claim.
    pub fit_objects: Vec<(FitKind, String, String)>,
    /// As the engine would have stored it.
    pub history: UsageSpec,
    pods_made: usize,
}

impl World {
    /// The nodes are n0, n1 and so on.
    pub fn new(node_cpus: &[u32], queues: &[(&str, &str)]) -> Self {
        let mut world = Self::default();
        node_cpus
            .iter()
            .for_each(|cpu| world.add_node(*cpu, 0, "a"));
        queues
            .iter()
            .for_each(|(name, spec)| world.set_queue(name, yaml(spec)));
        world
    }

    pub fn add_node(&mut self, cpu: u32, gpu: u32, zone: &str) {
        let (name, labels) = (
            SmolStr::from(format!("n{}", self.nodes.len())),
            [("zone".into(), zone.into())].into(),
        );
        let mut node = Node {
            allocatable: size(cpu, gpu),
            labels,
            ready: true,
            ..Node::default()
        };
        node.allocatable.set(PODS, Quantity::ONE.times(110));
        self.dispatcher.set_node(&name, Some(node.clone()));
        self.nodes.insert(name, node);
    }

    pub fn set_queue(&mut self, name: &str, spec: QueueSpec) {
        self.dispatcher
            .set_queue(&queue_name(name), Some(Ok(spec.clone())));
        self.queues.insert(queue_name(name), spec);
    }

    /// Puts work in line, and decides nothing yet.
    pub fn enqueue(&mut self, name: &str, work: Work) {
        let (gang, submitted) = (Arc::new(work.gang()), self.now);
        let wrapper = Wrapper {
            work,
            gang,
            submitted,
            state: State::Waiting,
            pods: Vec::new(),
            starts: Vec::new(),
            lost: 0,
            predicted: None,
            checkpointed: None,
            is_drained: false,
            flavor: None,
            assignment: Assignment::default(),
        };
        self.wrappers.insert(name.into(), wrapper);
        self.tell(name);
    }

    /// Named by the prefix and a number.
    pub fn enqueue_many(&mut self, prefix: &str, count: usize, work: &Work) {
        (0..count).for_each(|index| self.enqueue(&format!("{prefix}{index:02}"), work.clone()));
    }

    /// Takes a second, so that the next is younger.
    pub fn submit(&mut self, name: &str, work: Work) {
        self.enqueue(name, work);
        self.pass(1);
    }

    /// Ends a wrapper or takes it out of line, and decides nothing yet.
    pub fn end(&mut self, name: &str) {
        self.record_run(name, Outcome::Finished);
        let wrapper = self.wrappers.get_mut(name).unwrap();
        wrapper.state = State::Done;
        wrapper
            .pods
            .drain(..)
            .for_each(|(_, pod)| self.dispatcher.set_pod(Some(&pod), None));
        self.tell(name);
    }

    /// Lowers a running gang's minimum. Its pods stay, as until their controller or their watch catches up.
    pub fn scale_down(&mut self, name: &str, count: u32) {
        let wrapper = self.wrappers.get_mut(name).unwrap();
        let group = &mut wrapper.work.groups[0];
        (group.max, group.count) = (group.max.or(Some(group.count)), count);
        wrapper.gang = Arc::new(wrapper.work.gang());
        self.tell(name);
    }

    pub fn orphan(&mut self, name: &str) {
        self.wrappers.get_mut(name).unwrap().state = State::Orphaned;
        self.tell(name);
    }

    /// Cordons a node and stops its pods.
    pub fn drain(&mut self, name: &str) {
        let node = self.nodes.get_mut(name).unwrap();
        node.cordoned = true;
        self.dispatcher.set_node(&name.into(), Some(node.clone()));
        for wrapper in self.wrappers.values_mut() {
            for (_, pod) in wrapper
                .pods
                .iter_mut()
                .filter(|(_, pod)| pod.node.as_deref() == Some(name))
            {
                Arc::make_mut(pod)
                    .deleted
                    .get_or_insert(time(self.now + GRACE));
                wrapper.is_drained = true;
            }
        }
        Vec::from_iter(self.wrappers.keys().cloned())
            .iter()
            .for_each(|name| self.tell(name));
    }

    /// As kube-scheduler would, binds a pod that passed the gate with no node. It takes the node that is held for it.
    fn bind_pod(&mut self) -> bool {
        let found = self
            .wrappers
            .iter_mut()
            .filter(|(_, wrapper)| wrapper.is_drained)
            .find_map(|(name, wrapper)| {
                let ledger = self.dispatcher.scheduler().ledger();
                let placements = ledger.bookings().get(&key(name))?.placements.first()?;
                let mut unbound = wrapper
                    .pods
                    .iter_mut()
                    .filter(|(_, pod)| pod.is_ungated() && pod.node.is_none());
                unbound.find_map(|(group, pod)| {
                    Some((
                        name.clone(),
                        ledger
                            .nodes()
                            .info((*placements[*group].nodes.last()?)?)
                            .name
                            .clone(),
                        pod,
                    ))
                })
            });
        let Some((name, node, pod)) = found else {
            return false;
        };
        let before = pod.clone();
        Arc::make_mut(pod).node = Some(node);
        self.dispatcher.set_pod(Some(&before), Some(pod));
        self.tell(&name);
        true
    }

    /// Replaces the dispatcher by one that knows only what the API server would hold.
    pub fn restart(&mut self) {
        let stored: Vec<_> = self
            .queues
            .keys()
            .map(|name| self.status(name).recent_usage)
            .collect();
        self.save_history();
        let before = std::mem::take(&mut self.dispatcher);
        for reservation in before.scheduler().reservations().iter() {
            self.dispatcher
                .restore_reservation(&reservation.gang.key, reservation.since);
        }
        for flavor in self.queues.values().flat_map(|spec| &spec.flavors) {
            let until = before.queues().out_of_stock_until(&flavor.name);
            until
                .into_iter()
                .for_each(|until| self.dispatcher.set_out_of_stock(&flavor.name, until));
        }
        for ((name, spec), recent) in self.queues.iter().zip(stored) {
            self.dispatcher.set_queue(name, Some(Ok(spec.clone())));
            recent
                .iter()
                .for_each(|recent| self.dispatcher.restore_recent_usage(name, recent));
        }
        self.nodes
            .iter()
            .for_each(|(name, node)| self.dispatcher.set_node(name, Some(node.clone())));
        self.set_fit_objects();
        for (_, pod) in self.wrappers.values().flat_map(|wrapper| &wrapper.pods) {
            self.dispatcher.set_pod(None, Some(pod));
        }
        Vec::from_iter(self.wrappers.keys().cloned())
            .iter()
            .for_each(|name| self.tell(name));
        self.dispatcher.await_history();
        for (key, _) in before.scheduler().pending().iter() {
            before
                .held_up_since(key)
                .into_iter()
                .for_each(|since| self.dispatcher.restore_held_up(key, since));
        }
        self.dispatcher.follow_history(time(self.now));
        self.dispatcher
            .restore_history(Some(&self.history), &[], &[]);
    }

    /// A running group has its minimum of pods, and one more at the gate while it can grow.
    fn make_pods(&mut self, name: &str) {
        let wrapper = self.wrappers.get_mut(name).unwrap();
        for (index, group) in wrapper.work.groups.iter().enumerate() {
            let own = || {
                wrapper
                    .pods
                    .iter()
                    .filter(|(group, pod)| *group == index && pod.deleted.is_none())
            };
            let seated = own().filter(|(_, pod)| pod.is_ungated()).count() as u32;
            for _ in own().count() as u32
                ..(seated + 1).clamp(group.count, group.max.unwrap_or(group.count))
            {
                self.pods_made += 1;
                let (uid, info) = (
                    format!("p{}", self.pods_made).into(),
                    group.requirements.info.clone(),
                );
                let pod = Pod {
                    uid,
                    info,
                    created: time(self.now),
                    gate: Gate::Closed,
                    ..Pod::default()
                };
                self.dispatcher.set_pod(None, Some(&pod));
                wrapper.pods.push((index, Arc::new(pod)));
            }
        }
    }

    /// The gang of a wrapper's latest attempt.
    fn running_gang(&self, name: &str) -> Gang {
        let Wrapper {
            work, gang, flavor, ..
        } = &self.wrappers[name];
        let spec = self.dispatcher.queues().effective_spec(&work.queues.queue);
        let flavored = flavor
            .as_ref()
            .and_then(|flavor| spec.flavors.apply(gang, flavor));
        flavored.map_or_else(|| Gang::clone(gang), |flavored| flavored.gang)
    }

    /// The engine's step: all that a wrapper asks for and holds now.
    pub fn tell(&mut self, name: &str) {
        if matches!(self.wrappers[name].state, State::Running(_)) {
            self.make_pods(name);
        }
        let Wrapper {
            work,
            gang,
            submitted,
            state,
            pods,
            ..
        } = &self.wrappers[name];
        let sort_key = SortKey {
            priority: work.priority,
            slope: work.slope,
            since: time(*submitted),
            name: name.into(),
            user: work.user.clone(),
            turn: None,
        };
        let pending = matches!(state, State::Waiting | State::Preempting).then(|| PendingGang {
            queues: work.queues.clone(),
            sort_key: sort_key.clone(),
            gang: Some(gang.clone()),
            run: work.declared.map(Span::seconds),
            kind: self.kind_of(name),
            has_run: !self.wrappers[name].starts.is_empty(),
            preempting: *state == State::Preempting,
            flavors: work.flavors.clone(),
            ..PendingGang::default()
        });
        let mut request = BookingRequest {
            queues: work.queues.clone(),
            flavor: self.wrappers[name].flavor.clone(),
            sort_key,
            end: End::Now,
            ..BookingRequest::default()
        };
        if let State::Running(since) = *state {
            (request.running, request.admitted, request.gang) =
                (true, time(since), self.running_gang(name));
            request.lost = Span::seconds(self.wrappers[name].lost);
            request.predicted = self.wrappers[name].predicted;
            request.checkpointed = self.wrappers[name].checkpointed.map(time);
            let stored = self.wrappers[name].assignment.items.iter().flatten();
            for (group, stored) in request.gang.items[0].groups.iter_mut().zip(stored) {
                group.stored_assignment = Some(Arc::new(stored.clone()));
            }
            request.end = work
                .declared
                .map_or(End::Unknown, |run| End::By(time(since + run)));
            pods.iter().for_each(|(group, pod)| {
                request.gang.items[0].groups[*group].pods.push(pod.clone())
            });
        } else {
            if *state == State::Orphaned {
                (request.evictable, request.end) = (true, End::Unknown);
            }
            request.unbooked_pods = pods
                .iter()
                .map(|(_, pod)| pod)
                .filter(|pod| pod.is_ungated())
                .cloned()
                .collect();
        }
        self.dispatcher.set_pending(&key(name), pending);
        self.dispatcher.set_booking(&key(name), request);
    }

    fn carry_out(&mut self, decision: &Decision) -> SmolStr {
        use Decision::*;
        let key = decision.key();
        if matches!(decision, Evict(_)) {
            self.record_run(&key.uid, Outcome::Evicted);
        }
        let (wrapper, gone) = (
            self.wrappers.get_mut(&key.uid).unwrap(),
            Some(time(self.now + GRACE)),
        );
        let pods = wrapper.pods.iter_mut().map(|(_, pod)| pod);
        match decision {
            Admit(_, assignment) => {
                wrapper.assignment.clone_from(assignment);
                wrapper.flavor.clone_from(&assignment.flavor);
                wrapper.state = State::Running(self.now);
                wrapper.starts.push(self.now);
                wrapper.predicted = self.dispatcher.expected_run(key);
                wrapper.checkpointed = None;
                wrapper.is_drained = false;
            }
            Release(_, new) => {
                pods.filter(|pod| pod.uid == new.uid).for_each(|pod| {
                    *pod = Arc::new(Pod {
                        is_bound: new.node.is_some(),
                        ..Pod::clone(new)
                    })
                });
                wrapper.assignment.items.clear();
            }
            Shrink(_, lost) => pods
                .filter(|pod| pod.uid == lost.uid)
                .for_each(|pod| Arc::make_mut(pod).deleted = gone),
            Evict(_) => {
                pods.for_each(|pod| Arc::make_mut(pod).deleted = pod.deleted.or(gone));
                wrapper.lost += if let State::Running(since) = wrapper.state {
                    // In a cluster an eviction takes time, so the victim's protection always grows.
                    (self.now - since).max(1)
                } else {
                    0
                };
                wrapper.state = State::Leaving;
            }
            Preempt(_) | Explain(_)
                if matches!(wrapper.state, State::Waiting | State::Preempting) =>
            {
                let is_preempting = self
                    .dispatcher
                    .why(key)
                    .is_some_and(|why| why.reason == Reason::Preempting);
                wrapper.state = if is_preempting {
                    State::Preempting
                } else {
                    State::Waiting
                };
            }
            Preempt(_) | Explain(_) => {}
        }
        self.victims
            .extend(matches!(decision, Evict(_) | Shrink(..)).then(|| key.uid.clone()));
        key.uid.clone()
    }

    pub fn scheduler(&self) -> &Scheduler {
        self.dispatcher.scheduler()
    }

    /// The scheduler as the reference would leave it, and the reference's decisions. It is too slow for long queues.
    fn reference_cycle(&self) -> Option<(Scheduler, Vec<Decision>)> {
        (self.scheduler().pending().count() <= LONGEST_COMPARED
            && !self.scheduler().has_deferred_searches())
        .then(|| {
            let mut scheduler = self.scheduler().clone();
            let decisions = scheduler.cycle_by(time(self.now), reference::schedule);
            (scheduler, decisions)
        })
    }

    pub fn cycle(&mut self) -> Vec<Decision> {
        // These have cleared their room, or have kept it since their last attempt.
        let preempting = self
            .scheduler()
            .pending()
            .iter()
            .filter(|(_, pending)| pending.preempting);
        let preempting = Vec::from_iter(preempting.map(|(key, _)| key.clone()));
        self.dispatcher.follow_history(time(self.now));
        let expected = self.reference_cycle();
        let decisions = self.dispatcher.cycle(time(self.now));
        // A cycle that runs out of budget leaves some searches for victims to the next, and the reference has no budget.
        if let Some((scheduler, expected)) =
            expected.filter(|_| !self.scheduler().has_deferred_searches())
        {
            self.check_against_reference(&decisions, &scheduler, &expected);
        }
        self.check_victims(&decisions);
        let unlent = self.unlent();
        self.check_order(&decisions, &preempting);
        let mut concerned: Vec<_> = decisions
            .iter()
            .map(|decision| self.carry_out(decision))
            .collect();
        concerned.dedup();
        concerned.iter().for_each(|name| self.tell(name));
        self.check_limits(&decisions);
        self.check_flavors(&decisions);
        self.check_lending(&unlent);
        decisions
    }

    /// Cycles until nothing more is decided.
    pub fn settle(&mut self) {
        let settles = (0..500).any(|_| {
            self.cycle().is_empty() && !self.bind_pod() && !self.scheduler().has_deferred_searches()
        });
        assert!(settles, "it goes on deciding: {:?}", self.cycle());
        self.check_rest();
        self.check_fit();
    }

    fn end_of(wrapper: &Wrapper) -> Option<i64> {
        if let State::Running(since) = wrapper.state {
            Some(since + wrapper.work.lasts?)
        } else {
            None
        }
    }

    pub fn next_event(&self) -> Option<i64> {
        let stops = self
            .wrappers
            .values()
            .flat_map(|wrapper| &wrapper.pods)
            .filter_map(|(_, pod)| pod.deleted);
        let stops = stops
            .chain(self.dispatcher.next_cycle())
            .map(|stop| (stop - time(0)).as_millis() / 1000);
        self.wrappers
            .values()
            .filter_map(Self::end_of)
            .chain(stops)
            .min()
    }

    pub fn pass(&mut self, seconds: i64) {
        let until = self.now + seconds;
        self.settle();
        while let Some(next) = self.next_event().filter(|next| *next <= until) {
            self.now = next;
            for name in Vec::from_iter(self.wrappers.keys().cloned()) {
                let wrapper = self.wrappers.get_mut(&name).unwrap();
                let stopped: Vec<_> = wrapper
                    .pods
                    .extract_if(.., |(_, pod)| pod.deleted == Some(time(next)))
                    .collect();
                stopped
                    .iter()
                    .for_each(|(_, pod)| self.dispatcher.set_pod(Some(pod), None));
                if wrapper.state == State::Leaving && wrapper.pods.is_empty() {
                    wrapper.state = State::Waiting;
                }
                if Self::end_of(wrapper) == Some(next) {
                    self.end(&name);
                } else if !stopped.is_empty() {
                    self.tell(&name);
                }
            }
            self.settle();
        }
        self.now = until;
    }

    /// Brings reasons, places and estimates up to date.
    pub fn explain(&mut self) {
        self.dispatcher.refresh_explanations();
        self.dispatcher.request_messages(usize::MAX);
        self.settle();
        self.dispatcher.take_explained(time(self.now), usize::MAX);
    }

    pub fn running(&self) -> Vec<&str> {
        let running = self
            .wrappers
            .iter()
            .filter(|(_, wrapper)| matches!(wrapper.state, State::Running(_)));
        running.map(|(name, _)| name.as_str()).collect()
    }

    pub fn count_running(&self, prefix: &str) -> usize {
        self.running()
            .iter()
            .filter(|name| name.starts_with(prefix))
            .count()
    }

    /// When it first started.
    pub fn start(&self, name: &str) -> Option<i64> {
        self.wrappers[name].starts.first().copied()
    }

    pub fn nodes_of(&self, name: &str) -> Vec<&str> {
        self.wrappers[name]
            .pods
            .iter()
            .filter_map(|(_, pod)| pod.node.as_deref())
            .collect()
    }

    pub fn why(&self, name: &str) -> (Reason, String) {
        self.dispatcher
            .why(&key(name))
            .map(|why| (why.reason, why.message))
            .unwrap()
    }

    pub fn status(&self, queue: &str) -> QueueStatus {
        self.dispatcher.queues().status(
            &queue_name(queue),
            &QueueStatus::default(),
            1,
            time(self.now),
        )
    }
}
