//! The bookings in the order in which they give their room back, in all and below each queue.

use std::collections::{BTreeSet, HashMap};

use muster_api::Time;
use muster_workload::view::Key;
use smol_str::SmolStr;

use super::booking::{Booking, End};
use super::queues::Seat;

/// Among equal ends, the one that was admitted first goes first.
pub type Ending = (End, Time, Key);

#[derive(Clone, Debug, Default)]
pub struct Ends {
    all: BTreeSet<Ending>,
    by_queue: HashMap<SmolStr, BTreeSet<Ending>>,
    filed: HashMap<Key, (Seat, Ending)>,
}

impl Ends {
    pub fn file(&mut self, key: &Key, booking: &Booking) {
        let claim = &booking.claim;
        let new = (!claim.is_void()).then(|| (claim.seat.clone(), (booking.end(), claim.admitted, key.clone())));
        if self.filed.get(key) == new.as_ref() {
            return;
        }
        if let Some((seat, ending)) = self.filed.remove(key) {
            self.all.remove(&ending);
            for name in seat.path() {
                if self.by_queue.get_mut(name).is_some_and(|endings| endings.remove(&ending) && endings.is_empty()) {
                    self.by_queue.remove(name);
                }
            }
        }
        if let Some((seat, ending)) = new {
            self.all.insert(ending.clone());
            seat.path().for_each(|name| _ = self.by_queue.entry(name.into()).or_default().insert(ending.clone()));
            self.filed.insert(key.clone(), (seat, ending));
        }
    }

    /// Those that are charged to a queue, or all.
    pub fn of(&self, queue: Option<&str>) -> impl Iterator<Item = &Ending> + use<'_> {
        queue.map_or(Some(&self.all), |name| self.by_queue.get(name)).into_iter().flatten()
    }

    /// The same, without those that never end.
    pub fn coming(&self, queue: Option<&str>) -> impl Iterator<Item = &Ending> + use<'_> {
        self.of(queue).take_while(|(end, ..)| *end != End::Never)
    }
}
