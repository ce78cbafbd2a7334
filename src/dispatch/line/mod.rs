//! The waiting gangs. Those that would fit or fail alike form a class, and only the first of a class is ever tried, so
//! a cycle costs the same whether a class has one member or fifty thousand.

mod parking;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use muster_api::{MakeRoom, Resources, Span, Time, Why};
use muster_workload::view::{Key, Uid};
use smol_str::SmolStr;

use self::parking::AWAKE;
pub use self::parking::{Blocker, Parking};
use super::bays::Bays;
use super::gang::Gang;
use super::order::Standing;
use super::queues::Seat;

/// A wrapper that waits in a queue.
#[derive(Clone, Debug, Default)]
pub struct Ticket {
    pub seat: Seat,
    pub standing: Standing,
    /// `None` while something other than room keeps it from being admitted.
    pub gang: Option<Arc<Gang>>,
    /// The longest that it can run.
    pub run: Option<Span>,
    pub make_room: MakeRoom,
    /// Its stored record says that it is preempting, so others may be evicted for it.
    pub preempting: bool,
    /// It has kept its booking since its last attempt, and is in line only to take that room back.
    pub returning: bool,
}

impl PartialEq for Ticket {
    fn eq(&self, other: &Self) -> bool {
        (&self.seat, &self.standing, self.run, self.make_room, self.preempting, self.returning)
            == (&other.seat, &other.standing, other.run, other.make_room, other.preempting, other.returning)
            && self.gang.as_ref().map(Arc::as_ptr) == other.gang.as_ref().map(Arc::as_ptr)
    }
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Likeness {
    pub seat: Seat,
    namespace: SmolStr,
    pub fingerprint: u64,
    priority: i32,
    slope: u64,
    run: Option<Span>,
    make_room: MakeRoom,
    /// For a wrapper that cannot share a class.
    alone: Option<Uid>,
}

/// Numbered, so that parking and waking compare no text.
pub type ClassId = u64;

/// Behind a pointer, since a set makes room for eleven, and a forecast copies the line.
type Member = Arc<(Time, SmolStr, Key)>;

#[derive(Clone, Debug)]
struct Class {
    likeness: Arc<Likeness>,
    request: Resources,
    /// Oldest first, which is also highest priority first.
    members: BTreeSet<Member>,
    parked: Parking,
    why: Option<Why>,
    /// Its next try must count the nodes afresh for its message.
    wants_words: bool,
    is_put_off: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Line {
    tickets: HashMap<Key, (Arc<Ticket>, Option<ClassId>)>,
    classes: HashMap<ClassId, Class>,
    ids: BTreeMap<Arc<Likeness>, ClassId>,
    next_id: ClassId,
    awake: BTreeSet<ClassId>,
    parked: BTreeMap<Blocker, BTreeSet<ClassId>>,
    pub bays: Bays,
    /// What has changed since bays were last called.
    roused: BTreeSet<Blocker>,
    /// Classes whose explanation may be out of date, and those whose explanation has changed.
    outdated: BTreeSet<ClassId>,
    explained: BTreeSet<ClassId>,
    /// Wrappers that have gained or lost a reservation, which their status records.
    reserved: BTreeSet<Key>,
    /// Classes that a round had no time to search for, in the order in which they will have it.
    put_off: VecDeque<ClassId>,
}

impl Line {
    pub fn len(&self) -> usize {
        self.tickets.len()
    }

    pub fn ticket(&self, key: &Key) -> Option<&Ticket> {
        Some(&self.tickets.get(key)?.0)
    }

    /// In no particular order.
    pub fn tickets(&self) -> impl Iterator<Item = (&Key, &Ticket)> {
        self.tickets.iter().map(|(key, (ticket, _))| (key, &**ticket))
    }

    fn class_of(&self, key: &Key) -> Option<&Class> {
        self.classes.get(self.tickets.get(key)?.1.as_ref()?)
    }

    pub fn request(&self, key: &Key) -> Option<(&Ticket, &Resources)> {
        Some((self.ticket(key)?, &self.class_of(key)?.request))
    }

    pub fn why(&self, key: &Key) -> Option<&Why> {
        self.class_of(key)?.why.as_ref()
    }

    pub fn insert(&mut self, key: &Key, ticket: Ticket, alone: bool) {
        let standing = &ticket.standing;
        let id = ticket.gang.as_ref().map(|gang| {
            let likeness = Arc::new(Likeness {
                seat: ticket.seat.clone(),
                namespace: key.namespace.clone(),
                fingerprint: gang.fingerprint(),
                priority: standing.priority,
                slope: standing.slope.to_bits(),
                run: ticket.run,
                make_room: ticket.make_room,
                // With a falling priority the oldest is not the first.
                alone: (alone || ticket.preempting || standing.slope < 0.0).then(|| key.uid.clone()),
            });
            self.next_id += 1;
            let id = *self.ids.entry(likeness.clone()).or_insert(self.next_id);
            let new = || Class {
                likeness,
                request: gang.request(),
                members: BTreeSet::new(),
                parked: AWAKE,
                why: None,
                wants_words: true,
                is_put_off: false,
            };
            let members = &mut self.classes.entry(id).or_insert_with(new).members;
            members.insert(Arc::new((standing.since, standing.name.clone(), key.clone())));
            // A new first member may be owed a reservation.
            if members.first().is_some_and(|first| first.2 == *key) {
                self.wake_class(id);
            }
            id
        });
        self.tickets.insert(key.clone(), (Arc::new(ticket), id));
    }

    pub fn remove(&mut self, key: &Key) -> Option<Ticket> {
        let (ticket, id) = self.tickets.remove(key)?;
        self.reserved.remove(key);
        if let Some((id, class)) = id.and_then(|id| Some((id, self.classes.get_mut(&id)?))) {
            let was_first = class.members.first().is_some_and(|first| first.2 == *key);
            class.members.remove(&(ticket.standing.since, ticket.standing.name.clone(), key.clone()));
            if class.members.is_empty() {
                self.ids.remove(&class.likeness);
                self.wake_class(id);
                self.classes.remove(&id);
                self.awake.remove(&id);
                self.explained.remove(&id);
            } else if was_first {
                // The next may be owed a reservation.
                self.wake_class(id);
            }
        }
        Some(Arc::unwrap_or_clone(ticket))
    }

    /// Gives a wrapper a class of its own. Returns false if it has one already.
    pub fn single_out(&mut self, key: &Key) -> bool {
        let is_shared = self.class_of(key).is_some_and(|class| class.likeness.alone.is_none());
        if is_shared && let Some(ticket) = self.remove(key) {
            self.insert(key, ticket, true);
        }
        is_shared
    }

    /// The first member of a class.
    pub fn head(&self, id: ClassId) -> Option<(&Key, &Ticket, &Likeness)> {
        let class = self.classes.get(&id)?;
        let (.., key) = &**class.members.first()?;
        Some((key, self.ticket(key)?, &class.likeness))
    }
}
