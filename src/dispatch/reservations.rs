//! All reservations, indexed so that no decision looks at those that cannot matter to it.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_api::Time;
use muster_workload::view::Key;
use smol_str::SmolStr;

use super::limits::{Limit, Need};
use super::reservation::Reservation;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tag {
    /// It outlasts its queue's patience then.
    Due(Time),
    /// It may keep nodes.
    Front,
    Stale,
    Queue(SmolStr),
    Keeps(Limit),
    Awaits(Key),
}

fn tags(reservation: &Reservation) -> Vec<Tag> {
    let Reservation { due, is_overdue, is_far_back, stale, queue, gross, waits_for, .. } = reservation;
    let own =
        [due.filter(|_| !is_overdue).map(Tag::Due), (!is_far_back).then_some(Tag::Front), stale.then_some(Tag::Stale)];
    let limits = gross.limits.keys().cloned().map(Tag::Keeps);
    let awaited = waits_for.iter().map(|part| Tag::Awaits(part.key.clone()));
    own.into_iter().flatten().chain([Tag::Queue(queue.clone())]).chain(limits).chain(awaited).collect()
}

type ByWrapper = BTreeMap<Key, Arc<Reservation>>;

#[derive(Clone, Debug, Default)]
pub struct Reservations {
    all: ByWrapper,
    tagged: BTreeMap<Tag, ByWrapper>,
}

/// Reading needs no index.
impl std::ops::Deref for Reservations {
    type Target = ByWrapper;

    fn deref(&self) -> &Self::Target {
        &self.all
    }
}

impl Reservations {
    pub fn insert(&mut self, key: &Key, reservation: Reservation) {
        self.remove(key);
        let reservation = Arc::new(reservation);
        for tag in tags(&reservation) {
            self.tagged.entry(tag).or_default().insert(key.clone(), reservation.clone());
        }
        self.all.insert(key.clone(), reservation);
    }

    pub fn remove(&mut self, key: &Key) -> Option<Reservation> {
        let reservation = self.all.remove(key)?;
        for tag in tags(&reservation).into_iter().chain([Tag::Stale]) {
            if self.tagged.get_mut(&tag).is_some_and(|tagged| tagged.remove(key).is_some() && tagged.is_empty()) {
                self.tagged.remove(&tag);
            }
        }
        Some(Arc::unwrap_or_clone(reservation))
    }

    pub fn change(&mut self, key: &Key, change: impl FnOnce(&mut Reservation)) {
        let is_stale = self.tagged.get(&Tag::Stale).is_some_and(|stale| stale.contains_key(key));
        if let Some(mut reservation) = self.remove(key) {
            reservation.stale |= is_stale;
            change(&mut reservation);
            self.insert(key, reservation);
        }
    }

    pub fn with(&self, tag: &Tag) -> impl Iterator<Item = (&Key, &Reservation)> + Clone + use<'_> {
        self.tagged.get(tag).into_iter().flatten().map(|(key, reservation)| (key, &**reservation))
    }

    pub fn first(&self, tag: &Tag) -> Option<Key> {
        self.tagged.get(tag)?.keys().next().cloned()
    }

    /// Those that could stand in the way of a gang of this queue.
    pub fn near(&self, queue: &SmolStr, needs: &[Need]) -> BTreeMap<&Key, &Reservation> {
        let limits = needs.iter().map(|need| Tag::Keeps(need.limit.clone()));
        [Tag::Front, Tag::Queue(queue.clone())].into_iter().chain(limits).flat_map(|tag| self.with(&tag)).collect()
    }

    /// When the next one outlasts its queue's patience.
    pub fn next_due(&self) -> Option<Time> {
        if let Tag::Due(time) = self.tagged.keys().next()? { Some(*time) } else { None }
    }

    pub fn next_overdue(&self, now: Time) -> Option<Key> {
        self.tagged.range(..=Tag::Due(now)).next()?.1.keys().next().cloned()
    }

    /// What a wrapper holds has changed.
    pub fn note_change(&mut self, wrapper: &Key) {
        if let Some(awaiting) = self.tagged.get(&Tag::Awaits(wrapper.clone())).cloned() {
            self.tagged.entry(Tag::Stale).or_default().extend(awaiting);
        }
    }
}
