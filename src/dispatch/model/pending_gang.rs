//! A wrapper that waits in a queue, and its rank there.

use std::cmp::Ordering;
use std::sync::Arc;

use muster_api::{MakeRoom, Span, Time};
use muster_workload::view::Key;
use smol_str::SmolStr;

use super::gang::Gang;
use super::queue_names::ChargedQueues;
use super::work_kind::WorkKind;

#[derive(Clone, Debug, Default)]
pub struct PendingGang {
    pub queues: ChargedQueues,
    pub sort_key: SortKey,
    /// `None` while something other than room keeps the wrapper from being admitted. It still counts as pending.
    pub gang: Option<Arc<Gang>>,
    /// The longest that the gang can run.
    pub run: Option<Span>,
    /// What earlier runs are compared by. Without it, the gang gets no prediction.
    pub kind: Option<WorkKind>,
    /// How long the gang will probably run. The dispatcher sets this.
    pub predicted: Option<Span>,
    pub make_room: MakeRoom,
    /// The wrapper's stored record says Preempting, so victims may be evicted for it.
    pub preempting: bool,
    /// The wrapper has kept its booking since its last attempt, and waits only to take that room back.
    pub returning: bool,
    /// The wrapper has had its turn, and keeps its place by age for further attempts.
    pub has_run: bool,
    /// The flavors that the wrapper accepts, in order. If empty, it accepts all of its queue's.
    pub flavors: Vec<SmolStr>,
    /// The flavor of its last attempt, which a returning gang tries first.
    pub last_flavor: Option<SmolStr>,
}

impl PendingGang {
    /// The run time that backfill counts on.
    pub fn expected_run(&self) -> Option<Span> {
        self.run.into_iter().chain(self.predicted).min()
    }

    /// Takes over what the dispatcher has set in an earlier version. A gang that has moved needs a new turn.
    pub fn carry_over(&mut self, old: &Self) {
        let line = |one: &Self| (one.sort_key.priority, one.sort_key.since, one.has_run);
        let has_stayed = line(self) == line(old)
            && (&self.queues.queue, &self.sort_key.user) == (&old.queues.queue, &old.sort_key.user);
        self.sort_key.turn = old.sort_key.turn.filter(|_| has_stayed);
        if self.kind == old.kind {
            self.predicted = old.predicted;
        }
    }

    /// The flavor whose room a returning gang has kept.
    pub fn returns_to(&self) -> Option<&SmolStr> {
        self.last_flavor.as_ref().filter(|_| self.returning)
    }
}

/// Gangs are compared by pointer, because the engine sets every waiting wrapper again at each of its steps.
impl PartialEq for PendingGang {
    fn eq(&self, other: &Self) -> bool {
        let Self {
            queues,
            sort_key,
            gang,
            run,
            kind,
            predicted,
            has_run,
            make_room,
            preempting,
            returning,
            flavors,
            last_flavor,
        } = self;
        (queues, sort_key, *run, *make_room, *preempting, *returning)
            == (
                &other.queues,
                &other.sort_key,
                other.run,
                other.make_room,
                other.preempting,
                other.returning,
            )
            && (flavors, last_flavor) == (&other.flavors, &other.last_flavor)
            && (kind, predicted, has_run) == (&other.kind, &other.predicted, &other.has_run)
            && gang.as_ref().map(Arc::as_ptr) == other.gang.as_ref().map(Arc::as_ptr)
    }
}

/// What decides a wrapper's place in its queue.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SortKey {
    pub priority: i32,
    /// What is added to the priority for each second after `since`.
    pub slope: f64,
    pub since: Time,
    pub name: SmolStr,
    /// Work without a user takes no turns, and has no limits for users.
    pub user: SmolStr,
    /// The dispatcher sets this for a waiting gang.
    pub turn: Option<Turn>,
}

/// A gang's place among the other users' gangs of its priority. See `pending::turns`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Turn {
    pub at: Time,
    /// The priority as its queue capped it, and whether the queue's policy was Strict, when the turn was given.
    pub priority: i32,
    pub is_strict: bool,
}

/// A priority with its slope, capped by the queue's `maxPriority`. It changes once a second.
pub fn priority_at(priority: i32, slope: f64, since: Time, now: Time, cap: Option<i32>) -> f64 {
    let seconds = (now.whole_seconds() - since).as_millis() as f64 / 1000.0;
    (f64::from(priority) + slope * seconds).min(cap.map_or(f64::MAX, f64::from))
}

impl SortKey {
    /// Among equal priorities, the earlier goes first.
    pub fn turn_or_since(&self) -> Time {
        self.turn.map_or(self.since, |turn| turn.at)
    }

    pub fn priority_at(&self, now: Time, cap: Option<i32>) -> f64 {
        priority_at(self.priority, self.slope, self.since, now, cap)
    }
}

/// A place within a queue. The greater rank goes first: the higher priority, then the earlier turn, then the older, then
/// by namespace and name.
#[derive(Clone, Copy, Debug)]
pub struct Rank<'a> {
    pub priority: f64,
    pub sort_key: &'a SortKey,
    pub key: &'a Key,
}

impl Ord for Rank<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        let age = |Self { sort_key, key, .. }: &Self| {
            (
                sort_key.turn_or_since(),
                sort_key.since,
                &key.namespace,
                &sort_key.name,
                &key.uid,
            )
        };
        self.priority
            .total_cmp(&other.priority)
            .then_with(|| age(other).cmp(&age(self)))
    }
}

impl PartialOrd for Rank<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Rank<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Rank<'_> {}
