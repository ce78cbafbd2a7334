//! All waiting wrappers, by key and by queue.

use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::sync::Arc;

use muster_api::{Span, Time, Why};
use muster_workload::view::Key;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::class::EquivalenceClass;
use super::queue::PendingQueue;
use super::signatures::Signatures;
use super::turns::Turns;
use crate::ledger::Ledger;
use crate::model::{PendingGang, QueueId, Turn};
use crate::queued_gang::QueuedGang;
use crate::quota::QueuePath;
use crate::reservations::Reservations;

#[derive(Clone, Debug)]
enum Entry {
    /// With its class.
    Queued(Arc<QueuedGang>, usize),
    /// The wrapper has no gang, or is beyond its user's limits, so it only counts as pending.
    Blocked(Arc<(PendingGang, QueuePath)>),
}

impl Entry {
    fn pending(&self) -> &PendingGang {
        match self {
            Self::Queued(queued, _) => &queued.pending,
            Self::Blocked(blocked) => &blocked.0,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct PendingQueues {
    entries: FxHashMap<Key, Entry>,
    queues: BTreeMap<QueueId, PendingQueue>,
    signatures: Signatures,
    turns: Turns,
    /// Counts arrivals, departures and requests for messages.
    version: u64,
    /// A gang that arrives gets no message until one is requested.
    defers_messages: bool,
    /// How many gangs are charged to several queues.
    with_additional_queues: usize,
    /// How many gangs have several variants.
    with_choice: usize,
}

impl PendingQueues {
    pub fn count(&self) -> usize {
        self.entries.len()
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn defer_messages(&mut self) {
        self.defers_messages = true;
    }

    pub fn get(&self, key: &Key) -> Option<&PendingGang> {
        self.entries.get(key).map(Entry::pending)
    }

    pub fn queued(&self, key: &Key) -> Option<&Arc<QueuedGang>> {
        if let Entry::Queued(queued, _) = self.entries.get(key)? {
            Some(queued)
        } else {
            None
        }
    }

    /// In no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (&Key, &PendingGang)> {
        self.entries
            .iter()
            .map(|(key, entry)| (key, entry.pending()))
    }

    /// The queues that have gangs.
    pub fn queues(&self) -> impl Iterator<Item = &PendingQueue> {
        self.queues.values()
    }

    pub fn queues_by_id(&self) -> impl Iterator<Item = (QueueId, &PendingQueue)> {
        self.queues.iter().map(|(id, queue)| (*id, queue))
    }

    /// The gangs whose queue has other flavors than when they were set. Each must be set again.
    pub fn with_outdated_flavors(&self, ledger: &Ledger) -> Vec<Arc<QueuedGang>> {
        let tree = ledger.queues().tree();
        let outdated = self
            .queues_by_id()
            .filter(|(id, queue)| !queue.has_flavors_of(tree.effective(*id)));
        let members = outdated.flat_map(|(_, queue)| queue.members());
        members.map(|member| member.queued.clone()).collect()
    }

    pub fn has_choice_of_flavors(&self) -> bool {
        self.with_choice > 0
    }

    pub fn queues_mut(&mut self) -> impl Iterator<Item = (QueueId, &mut PendingQueue)> {
        self.queues.iter_mut().map(|(id, queue)| (*id, queue))
    }

    pub fn has_slopes(&self) -> bool {
        self.queues().any(PendingQueue::has_slopes)
    }

    pub fn has_additional_queues(&self) -> bool {
        self.with_additional_queues > 0
    }

    pub fn class_mut(&mut self, key: &Key) -> Option<&mut EquivalenceClass> {
        let (queue, class) = self.class_id(key)?;
        Some(self.queues.get_mut(&queue)?.class_mut(class))
    }

    pub fn why(&self, key: &Key) -> Option<Why> {
        let (queue, class) = self.class_id(key)?;
        self.queues.get(&queue)?.classes()[class].why()
    }

    fn insert(
        &mut self,
        ledger: &mut Ledger,
        key: &Key,
        (pending, is_held): (PendingGang, bool),
    ) -> Entry {
        let path = ledger.add_pending(&pending.queues);
        let Some(gang) = pending.gang.clone().filter(|_| !is_held) else {
            return Entry::Blocked(Arc::new((pending, path)));
        };
        let (signature, queue) = (
            self.signatures.of(key, &pending, &gang),
            self.queues.entry(path.queue()).or_default(),
        );
        let spec = ledger.queues().tree().effective(path.queue());
        queue.follow_flavors(spec);
        let class = queue.class_for(signature, |signature| {
            self.signatures
                .demand(signature, (key, &pending, &gang), &path, spec)
        });
        if !self.defers_messages {
            queue
                .class_mut(class)
                .request_message(Some(ledger.events().clock()));
        }
        let queued = Arc::new(QueuedGang {
            key: key.clone(),
            pending,
            gang,
            demand: queue.classes()[class].demand.clone(),
        });
        queue.insert(queued.clone(), class);
        self.turns.add(&queued);
        queue.version = self.version;
        self.with_additional_queues += usize::from(queued.demand.path.charged().len() > 1);
        self.with_choice += usize::from(queued.demand.variants().len() > 1);
        Entry::Queued(queued, class)
    }

    /// Changes what the dispatcher itself sets in a gang. Its class and its reservation stay.
    fn amend(&mut self, key: &Key, change: impl FnOnce(&mut PendingGang)) {
        match self.entries.get_mut(key) {
            Some(Entry::Queued(queued, class)) => {
                let mut new = QueuedGang::clone(queued);
                change(&mut new.pending);
                let old = std::mem::replace(queued, Arc::new(new));
                self.version += 1;
                if let Some(queue) = self.queues.get_mut(&old.queue()) {
                    queue.replace(&old, queued.clone(), *class);
                    queue.version = self.version;
                }
            }
            Some(Entry::Blocked(blocked)) => change(&mut Arc::make_mut(blocked).0),
            None => {}
        }
    }

    pub fn set_prediction(&mut self, key: &Key, predicted: Option<Span>) {
        self.amend(key, |pending| pending.predicted = predicted);
    }

    /// Gives a turn to each gang that has joined a line since the last call.
    pub fn give_turns(
        &mut self,
        ledger: &Ledger,
        reservations: &Reservations,
        now: Time,
    ) -> BTreeSet<Key> {
        let keys = self.turns.take_arrivals();
        let mut arrivals = Vec::from_iter(keys.iter().filter_map(|key| self.queued(key)).cloned());
        arrivals.sort_by(|a, b| b.rank_by_age().cmp(&a.rank_by_age()));
        for queued in arrivals {
            let reserved = reservations.of_queue(queued.queue());
            let reserved = reserved.filter_map(|own| self.get(&own.gang.key)?.sort_key.turn);
            let reserved = SmallVec::<[Turn; 2]>::from_iter(reserved);
            let spec = ledger.queues().tree().effective(queued.queue());
            let turn = self.turns.give(&queued, spec, &reserved, now);
            self.amend(&queued.key, |pending| pending.sort_key.turn = Some(turn));
        }
        keys
    }

    /// Adds, changes or with `None` removes a wrapper. One that comes with `true` is held outside the line.
    pub fn set(&mut self, ledger: &mut Ledger, key: &Key, pending: Option<(PendingGang, bool)>) {
        self.version += 1;
        let old = self.entries.remove(key);
        if let Some(Entry::Queued(queued, _)) = &old {
            self.turns.remove(queued);
            self.queues.entry(queued.queue()).and_modify(|queue| {
                queue.remove(queued);
                queue.version = self.version;
            });
        }
        // The old class is dropped last, so that a gang which stays in it keeps its message.
        if let Some(entry) = pending.map(|pending| self.insert(ledger, key, pending)) {
            self.entries.insert(key.clone(), entry);
        }
        match old {
            Some(Entry::Queued(queued, class)) => {
                if self.queues.get_mut(&queued.queue()).is_some_and(|queue| {
                    queue.drop_class_if_empty(class);
                    queue.members().is_empty()
                }) {
                    self.queues.remove(&queued.queue());
                }
                self.with_additional_queues -= usize::from(queued.demand.path.charged().len() > 1);
                self.with_choice -= usize::from(queued.demand.variants().len() > 1);
                ledger.remove_pending(&queued.demand.path);
            }
            Some(Entry::Blocked(blocked)) => ledger.remove_pending(&blocked.1),
            None => {}
        }
    }

    pub fn class_id(&self, key: &Key) -> Option<(QueueId, usize)> {
        if let Entry::Queued(queued, class) = self.entries.get(key)? {
            Some((queued.queue(), *class))
        } else {
            None
        }
    }

    /// Every class, for `request_message`.
    pub fn class_ids(&self) -> Vec<(QueueId, usize)> {
        self.queues
            .iter()
            .flat_map(|(id, queue)| queue.classes().iter().map(|(class, _)| (*id, class)))
            .collect()
    }

    /// Has the next cycle work out a class's message afresh, if the class still exists.
    pub fn request_message(&mut self, (queue, class): (QueueId, usize)) {
        if let Some(queue) = self
            .queues
            .get_mut(&queue)
            .filter(|queue| queue.classes().contains(class))
        {
            queue.class_mut(class).request_message(None);
            self.version += 1;
            queue.version = self.version;
        }
    }

    /// The wrappers whose message has changed since the last call.
    pub fn take_changed_messages(&mut self) -> Vec<Key> {
        let mut keys = Vec::new();
        for queue in self.queues.values_mut() {
            let changed = Vec::from_iter(
                queue
                    .classes_mut()
                    .filter_map(|(id, class)| class.take_message_changed().then_some(id)),
            );
            let members = queue.members().iter().take_while(|_| !changed.is_empty());
            keys.extend(
                members
                    .filter(|member| changed.binary_search(&member.class).is_ok())
                    .map(|member| member.queued.key.clone()),
            );
        }
        keys
    }
}
