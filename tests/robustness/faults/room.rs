//! Who holds what, and what would fit, worked out from the API server's objects alone.

use std::rc::Rc;

use muster_api::{ItemState, ItemStatus, Span, WrapperStatus};
use muster_dispatch::queue_name;
use muster_workload::view::Uid;

use super::manifests::Work;
use super::object::{Id, JOBS, Object, PODS, QUEUES, number, text};
use super::promises::{Known, Made};
use super::size::Size;
use super::world::World;

/// How long Muster may go by a queue, quota or node as it was: a stalled watch, and then the retries of a write.
pub const HINDSIGHT: Span = Span::seconds(90);

pub fn is_within(queue: &str, ancestor: &str) -> bool {
    queue
        .strip_prefix(ancestor)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

pub fn members(item: &ItemStatus) -> u32 {
    item.task_groups.iter().map(|group| group.min_member).sum()
}

pub fn booked(item: &ItemStatus) -> u32 {
    item.task_groups
        .iter()
        .map(|group| group.booked_pods())
        .sum()
}

pub fn is_open(queue: &Object) -> bool {
    matches!(text(&queue.tree["spec"]["state"]), "" | "Open")
}

pub fn max(queue: &Object) -> Size {
    Size::of_queue(&queue.tree["spec"], "max", Size::UNLIMITED)
}

/// What a queue asks to be guaranteed, as far as its own `max` allows.
pub fn guarantee_of(queue: &Object) -> Size {
    let (stated, max) = (
        Size::of_queue(&queue.tree["spec"], "guaranteed", Size::NONE),
        max(queue),
    );
    stated.min(max).min(max.in_each_flavor())
}

pub fn max_running(queue: &Object) -> usize {
    queue.tree["spec"]["maxRunning"]
        .as_u64()
        .map_or(usize::MAX, |most| most as usize)
}

/// Whether an item's pods are placed: it is due, or waits only for an autoscaler.
pub fn is_placed(record: &WrapperStatus, item: &ItemStatus) -> bool {
    item.due_at.is_some() || record.awaits_nodes(&item.name)
}

impl World {
    /// The wrapper that is charged for this one's pods.
    pub fn payer<'a>(&'a self, wrapper: &'a Uid) -> &'a Uid {
        let outer = self
            .audit
            .wrappers
            .get(wrapper)
            .map(|known| &known.object.wrapper);
        outer.filter(|outer| !outer.is_empty()).unwrap_or(wrapper)
    }

    pub fn payers(&self) -> impl Iterator<Item = &Known> {
        self.audit
            .wrappers
            .values()
            .filter(|known| !known.is_nested())
    }

    pub fn work(&self, payer: &Known) -> &Work {
        &self.audit.works[&payer.object.uid]
    }

    /// The attempt of its payer that a pod belongs to.
    pub fn paid_attempt(&self, pod: &Object) -> u32 {
        let inner = self
            .audit
            .wrappers
            .get(&pod.wrapper)
            .filter(|known| known.is_nested());
        inner.map_or(pod.attempt, |inner| inner.object.attempt)
    }

    pub fn pods_of<'a>(&'a self, payer: &'a Known) -> impl Iterator<Item = &'a Rc<Object>> {
        self.store
            .list(PODS)
            .filter(|pod| *self.payer(&pod.wrapper) == payer.object.uid)
    }

    /// The queue that admitted a pod's attempt, wherever its wrapper has moved since.
    pub fn queue_of(&self, pod: &Object) -> Option<&str> {
        self.audit
            .admitted_to
            .get(&(self.payer(&pod.wrapper).clone(), self.paid_attempt(pod)))
            .map(String::as_str)
    }

    pub fn charged_pods<'a>(&'a self, queue: &'a str) -> impl Iterator<Item = &'a Rc<Object>> {
        let pods = self.store.list(PODS).filter(|pod| pod.is_charged());
        pods.filter(move |pod| self.queue_of(pod).is_some_and(|own| is_within(own, queue)))
    }

    /// What the pods of a queue really ask for, stopping or not.
    pub fn pod_usage(&self, queue: &str) -> Size {
        self.charged_pods(queue).map(|pod| self.charge(pod)).sum()
    }

    pub fn charge(&self, pod: &Object) -> Size {
        pod.size.in_flavor(self.flavor_of(pod))
    }

    /// How many pods an item can still run at once, if its object is as large as `size` says.
    pub fn can_run(&self, known: &Known, item: &ItemStatus, size: fn(&Made) -> u32) -> u32 {
        let Known { object, record, .. } = known;
        match self
            .audit
            .made
            .get(&(object.uid.clone(), record.attempt, item.name.clone()))
        {
            _ if item.state.is_over() => 0,
            _ if self.plain_key(object).is_some() => self.plain_can_run(known, item),
            Some(made) if made.result.is_some() || made.deleted_by_muster.is_some() => 0,
            Some(made) if self.store.get(&made.id).unwrap().holds("FailureTarget") => 0,
            Some(made) if made.id.collection == JOBS => {
                let job = &self.store.get(&made.id).unwrap().tree;
                let remaining = number(&job["spec"]["completions"])
                    .saturating_sub(number(&job["status"]["succeeded"]));
                members(item).min(size(made)).min(remaining)
            }
            Some(made) => members(item).min(size(made)),
            None if item.name == "executors"
                && record.item("driver").is_some_and(|it| it.state.is_over()) =>
            {
                0
            }
            None => members(item),
        }
    }

    /// How many pods an attempt must still have booked. What an item has given back, it regains only at the gate.
    pub fn owed(&self, known: &Known) -> u32 {
        let left = |item: &ItemStatus| match item.state {
            ItemState::Complete => 0,
            _ if known.record.is_keeping_room() => booked(item),
            _ if self.plain_key(&known.object).is_some() && !item.state.is_over() => {
                self.plain_owed(known, item)
            }
            _ => self.can_run(known, item, |made| made.least_size),
        };
        let items = known.record.items.iter().filter(|_| known.has_booking());
        let (due, later): (Vec<_>, Vec<_>) = items.partition(|item| is_placed(&known.record, item));
        due.into_iter()
            .map(left)
            .sum::<u32>()
            .max(later.into_iter().map(left).sum())
    }

    /// The least that a wrapper holds in a queue: its pods, or its booking if that is more.
    pub fn held(&self, known: &Known, queue: &str) -> Size {
        self.held_by(known, queue, |_| true)
    }

    pub fn held_by(&self, known: &Known, queue: &str, counts: impl Fn(&Object) -> bool) -> Size {
        let pods = self
            .charged_pods(queue)
            .filter(|pod| *self.payer(&pod.wrapper) == known.object.uid && counts(pod));
        let owed = if is_within(&known.record.queue, queue) {
            self.owed(known)
        } else {
            0
        };
        let booked = (self.work(known).size() * owed).in_flavor(known.record.flavor.as_deref());
        pods.map(|pod| self.charge(pod)).sum::<Size>().max(booked)
    }

    pub fn usage(&self, queue: &str) -> Size {
        self.payers().map(|known| self.held(known, queue)).sum()
    }

    pub fn running<'a>(&'a self, queue: &'a str) -> impl Iterator<Item = &'a Known> {
        let active = self.payers().filter(|known| known.has_booking());
        active.filter(move |known| is_within(&known.record.queue, queue))
    }

    pub fn queues_above(&self, queue: &str) -> Vec<Rc<Object>> {
        let queue = queue_name(queue);
        self.store
            .list(QUEUES)
            .filter(|other| is_within(&queue, &other.id.name))
            .cloned()
            .collect()
    }

    /// The versions of a queue, quota, node or object of plain work that Muster may be going by.
    pub fn recent<'a>(&'a self, id: &'a Id) -> impl Iterator<Item = &'a Rc<Object>> {
        let earlier = self
            .audit
            .superseded
            .iter()
            .filter(|(at, old)| *at + HINDSIGHT > self.now() && old.id == *id);
        earlier.map(|(_, old)| old).chain(self.store.get(id))
    }
}
