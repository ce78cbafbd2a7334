//! All bookings, with the indexes that spare a cycle from looking at each of them.

use std::collections::BTreeSet;

use muster_api::Time;
use muster_workload::view::Key;
use rustc_hash::FxHashMap;
use slab::Slab;
use smol_str::SmolStr;

use super::booking::Booking;
use crate::model::{End, QueueId};
use crate::quota::QueuePath;

/// Sorts by end, and among equal ends by admission. The last field is the slot.
type Ending = (End, Time, Key, usize);

#[derive(Clone, Debug, Default)]
struct QueueIndex {
    /// The bookings that are charged to the queue or to one below it.
    by_end: BTreeSet<Ending>,
    /// The priority and slot of each possible victim that waited in this queue, and of each such that has extra pods.
    victims: BTreeSet<(i32, usize)>,
    with_extra_pods: BTreeSet<(i32, usize)>,
}

#[derive(Clone, Debug, Default)]
pub struct Bookings {
    slots: Slab<Booking>,
    by_key: FxHashMap<Key, usize>,
    by_end: BTreeSet<Ending>,
    by_queue: Vec<QueueIndex>,
    /// The bookings that are ending, or have pods that are.
    stopping: BTreeSet<usize>,
    tentative: BTreeSet<usize>,
    by_user: BTreeSet<(SmolStr, usize)>,
}

fn set_member<T: Ord>(set: &mut BTreeSet<T>, member: T, is_member: bool) {
    if is_member {
        set.insert(member)
    } else {
        set.remove(&member)
    };
}

impl Bookings {
    pub fn get(&self, key: &Key) -> Option<&Booking> {
        Some(&self.slots[*self.by_key.get(key)?])
    }

    pub fn at(&self, slot: usize) -> &Booking {
        &self.slots[slot]
    }

    /// In the order of their slots.
    pub fn iter(&self) -> impl Iterator<Item = &Booking> {
        self.slots.iter().map(|(_, booking)| booking)
    }

    /// The bookings that are charged to a queue, or with `None` all, in the order in which they end.
    pub fn by_end(&self, queue: Option<QueueId>) -> impl Iterator<Item = &Booking> + Clone {
        let endings = queue.map_or(Some(&self.by_end), |queue| {
            Some(&self.by_queue.get(queue.0)?.by_end)
        });
        endings
            .into_iter()
            .flatten()
            .map(|(.., slot)| &self.slots[*slot])
    }

    /// The same, without those that never end.
    pub fn ending(&self, queue: Option<QueueId>) -> impl Iterator<Item = &Booking> + Clone {
        self.by_end(queue)
            .take_while(|booking| booking.end() != End::Never)
    }

    /// Those that end at a known or predicted time, the earliest first.
    pub fn with_expected_end(&self) -> impl Iterator<Item = &Booking> {
        let timed = self
            .by_end(None)
            .skip_while(|booking| booking.end() == End::Now);
        timed.take_while(|booking| booking.end() < End::Unknown)
    }

    /// No booking is charged to a queue with this id or a higher one.
    pub fn queue_id_limit(&self) -> usize {
        self.by_queue.len()
    }

    pub fn stopping(&self) -> impl Iterator<Item = &Booking> {
        self.stopping.iter().map(|slot| &self.slots[*slot])
    }

    pub fn of_user(&self, user: &SmolStr) -> impl Iterator<Item = &Booking> {
        let own = self
            .by_user
            .range((user.clone(), 0)..(user.clone(), usize::MAX));
        own.map(|(_, slot)| &self.slots[*slot])
    }

    /// Must be called before a booking gets a request of this user.
    pub(super) fn set_user(&mut self, slot: usize, user: &SmolStr) {
        let old = &self.slots[slot].request.sort_key.user;
        if old != user {
            self.by_user.remove(&(old.clone(), slot));
            set_member(&mut self.by_user, (user.clone(), slot), !user.is_empty());
        }
    }

    pub fn tentative(&self) -> impl Iterator<Item = &Booking> {
        self.tentative.iter().map(|slot| &self.slots[*slot])
    }

    /// The priorities and slots of a queue's own possible victims, lowest first. Unless `whole_gangs` may be evicted,
    /// those are the bookings with extra pods.
    pub fn victims_in(
        &self,
        queue: QueueId,
        whole_gangs: bool,
    ) -> impl Iterator<Item = (i32, usize)> {
        let index = self.by_queue.get(queue.0);
        index
            .into_iter()
            .flat_map(move |index| {
                if whole_gangs {
                    &index.victims
                } else {
                    &index.with_extra_pods
                }
            })
            .copied()
    }

    pub(super) fn get_mut(&mut self, key: &Key) -> Option<&mut Booking> {
        Some(&mut self.slots[*self.by_key.get(key)?])
    }

    pub(super) fn at_mut(&mut self, slot: usize) -> &mut Booking {
        &mut self.slots[slot]
    }

    pub(super) fn insert(&mut self, key: &Key, path: QueuePath) -> usize {
        let slot = self.slots.vacant_key();
        self.by_key.insert(key.clone(), slot);
        self.slots.insert(Booking::new(key, slot, path))
    }

    pub(super) fn remove(&mut self, slot: usize) -> Booking {
        self.set_indexed(slot, false);
        self.set_user(slot, &SmolStr::default());
        self.by_key.remove(&self.slots[slot].key);
        self.slots.remove(slot)
    }

    /// Adds a booking to the indexes, or removes it. It must be out of them while its summary or its path changes.
    pub(super) fn set_indexed(&mut self, slot: usize, is_indexed: bool) {
        let Booking {
            key, path, summary, ..
        } = &self.slots[slot];
        let ending = (summary.end, summary.admitted, key.clone(), slot);
        for queue in path.iter() {
            self.by_queue
                .resize_with(self.by_queue.len().max(queue.0 + 1), QueueIndex::default);
            set_member(
                &mut self.by_queue[queue.0].by_end,
                ending.clone(),
                is_indexed,
            );
        }
        set_member(&mut self.by_end, ending, is_indexed);
        let (own, is_victim) = (
            &mut self.by_queue[path.queue().0],
            is_indexed && summary.can_be_victim,
        );
        set_member(&mut own.victims, (summary.priority, slot), is_victim);
        set_member(
            &mut own.with_extra_pods,
            (summary.priority, slot),
            is_victim && summary.extra_pods > 0,
        );
        set_member(
            &mut self.stopping,
            slot,
            is_indexed && (summary.end == End::Now || summary.stopping_pods > 0),
        );
        set_member(
            &mut self.tentative,
            slot,
            is_indexed && summary.is_tentative,
        );
    }
}
