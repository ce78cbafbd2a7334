//! Parks classes on what they wait for, and wakes them.

use std::collections::BTreeSet;
use std::sync::Arc;

use muster_api::Why;
use muster_workload::view::Key;
use smol_str::SmolStr;

use super::{ClassId, Line};
use crate::bays::{Bay, Stall};
use crate::limits::Limit;

/// What a parked class waits for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blocker {
    Queue(SmolStr),
    Quotas(SmolStr),
    /// Room on nodes.
    Room,
    /// A change to the nodes themselves.
    Nodes,
    /// A change to the reservation of this queue.
    Turn(SmolStr),
    /// The end of that reservation, which may then pass to it.
    Succession(SmolStr),
    /// Usage that falls far enough for it to be within this queue's guarantee.
    Guarantee(SmolStr),
    /// A change to others' reservations. It also rouses the kinds below.
    Reserved,
    /// Room under a limit of which reservations keep a part.
    Kept(Box<Limit>),
    /// A place among the reservations that keep nodes.
    Front,
}

#[derive(Clone, Debug)]
pub enum Parking {
    /// It is tried again at any change to one of these.
    Watching(Vec<Blocker>),
    /// It is tried again when its turn comes in one of these.
    InBays(Vec<Bay>, Arc<Stall>),
}

pub const AWAKE: Parking = Parking::Watching(Vec::new());

impl Line {
    pub fn take_awake(&mut self) -> BTreeSet<ClassId> {
        std::mem::take(&mut self.awake)
    }

    pub fn take_roused(&mut self) -> BTreeSet<Blocker> {
        std::mem::take(&mut self.roused)
    }

    pub fn wants_words(&self, id: ClassId) -> bool {
        self.classes.get(&id).is_none_or(|class| class.wants_words)
    }

    pub fn park(&mut self, id: ClassId, parking: Parking, why: Why) {
        self.unpark(id);
        let Some(class) = self.classes.get_mut(&id) else { return };
        if class.why.as_ref() != Some(&why) {
            self.explained.insert(id);
        }
        class.wants_words = false;
        match &parking {
            Parking::Watching(all) => all.iter().for_each(|b| _ = self.parked.entry(b.clone()).or_default().insert(id)),
            Parking::InBays(bays, stall) => bays.iter().for_each(|bay| self.bays.enter(bay, stall)),
        }
        (class.parked, class.why) = (parking, Some(why));
    }

    fn unpark(&mut self, id: ClassId) {
        match self.classes.get_mut(&id).map_or(AWAKE, |class| std::mem::replace(&mut class.parked, AWAKE)) {
            Parking::InBays(bays, stall) => bays.iter().for_each(|bay| self.bays.leave(bay, &stall)),
            Parking::Watching(blockers) => {
                for blocker in blockers {
                    if self.parked.get_mut(&blocker).is_some_and(|parked| parked.remove(&id) && parked.is_empty()) {
                        self.parked.remove(&blocker);
                    }
                }
            }
        }
    }

    /// The first gang of each class that is parked on this, or is awake.
    pub fn waiting_for<'a>(&'a self, blocker: &'a Blocker) -> impl Iterator<Item = &'a Key> {
        let stalls = self.bays.on(blocker).flat_map(|bay| self.bays.stalls(bay)).map(|stall| stall.class);
        let classes = self.parked.get(blocker).into_iter().flatten().chain(&self.awake).copied().chain(stalls);
        classes.filter_map(|id| Some(self.head(id)?.0))
    }

    pub fn wake_class(&mut self, id: ClassId) {
        self.unpark(id);
        self.awake.insert(id);
    }

    pub fn wake_wrapper(&mut self, key: &Key) {
        self.tickets.get(key).and_then(|(_, id)| *id).into_iter().for_each(|id| self.wake_class(id));
    }

    pub fn wake_bay(&mut self, bay: &Bay) {
        Vec::from_iter(self.bays.stalls(bay).map(|stall| stall.class)).into_iter().for_each(|id| self.wake_class(id));
    }

    /// Wakes the classes of a queue whose priority is above this.
    pub fn wake_above(&mut self, queue: &SmolStr, priority: i32) {
        let above =
            self.bays.stalls(&(Blocker::Succession(queue.clone()), 0)).take_while(|s| s.rank.is_above(priority));
        let above = Vec::from_iter(above.map(|stall| stall.class));
        // The first in the queue is in no bay, and those behind it must not get to the victim before it does.
        if !above.is_empty() {
            self.wake(&Blocker::Turn(queue.clone()));
        }
        above.into_iter().for_each(|id| self.wake_class(id));
    }

    /// Has the bays that wait for this called.
    pub fn rouse(&mut self, blocker: Blocker) {
        if !self.classes.is_empty() {
            self.roused.insert(blocker);
        }
    }

    pub fn wake(&mut self, blocker: &Blocker) {
        self.parked.remove(blocker).into_iter().flatten().for_each(|id| self.wake_class(id));
        self.rouse(blocker.clone());
    }

    /// Notes that the classes which wait for this, or with `None` all, must be explained afresh.
    pub fn outdate(&mut self, blocker: Option<&Blocker>) {
        let Some(blocker) = blocker else { return self.outdated = self.classes.keys().copied().collect() };
        let stalls = self.bays.on(blocker).flat_map(|bay| self.bays.stalls(bay)).map(|stall| stall.class);
        self.outdated.extend(self.parked.get(blocker).into_iter().flatten().copied().chain(stalls));
    }

    pub fn has_outdated(&self) -> bool {
        !self.outdated.is_empty()
    }

    pub fn wake_outdated(&mut self, most: usize) {
        for id in Vec::from_iter(std::iter::from_fn(|| self.outdated.pop_first()).take(most)) {
            self.classes.entry(id).and_modify(|class| class.wants_words = true);
            self.wake_class(id);
        }
    }

    pub fn wake_all(&mut self) {
        self.outdate(None);
        self.wake_outdated(usize::MAX);
    }

    pub fn put_off(&mut self, id: ClassId) {
        if self.classes.get_mut(&id).is_some_and(|class| !std::mem::replace(&mut class.is_put_off, true)) {
            self.put_off.push_back(id);
        }
    }

    pub fn has_put_off(&self) -> bool {
        !self.put_off.is_empty()
    }

    /// Wakes so many of the classes that were put off longest, and returns them.
    pub fn wake_put_off(&mut self, count: usize) -> BTreeSet<ClassId> {
        let mut woken = BTreeSet::new();
        while woken.len() < count
            && let Some(id) = self.put_off.pop_front()
        {
            let Some(class) = self.classes.get_mut(&id) else { continue };
            class.is_put_off = false;
            self.wake_class(id);
            woken.insert(id);
        }
        woken
    }

    pub fn note_reservation(&mut self, key: &Key) {
        self.reserved.insert(key.clone());
    }

    pub fn has_explained(&self) -> bool {
        !self.explained.is_empty() || !self.reserved.is_empty()
    }

    /// The wrappers whose explanation has changed since the last call.
    pub fn take_explained(&mut self) -> Vec<Key> {
        let explained = std::mem::take(&mut self.explained);
        explained
            .iter()
            .filter_map(|id| self.classes.get(id))
            .flat_map(|class| &class.members)
            .map(|member| member.2.clone())
            .chain(std::mem::take(&mut self.reserved))
            .collect()
    }
}
