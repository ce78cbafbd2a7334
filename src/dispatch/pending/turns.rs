//! Users take turns within a queue and a priority.
//!
//! A gang gets its turn once, as it joins the line. A turn is a time: one user's gangs are spaced by their expected run
//! times, so another user's gang falls between them, and a short one nearer to the front. One user's gangs keep the order
//! of their ages. No gang is put ahead of the one that has the reservation, and the turns that are given only grow, so
//! every gang comes to the front.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use muster_api::{Span, Time};
use muster_workload::view::Key;
use smol_str::SmolStr;

use crate::model::{QueueId, SortKey, Turn};
use crate::queued_gang::QueuedGang;
use crate::quota::EffectiveQueueSpec;

/// The space before a gang, as a multiple of its expected run time.
const SPACE_PER_RUN: f64 = 1.5;
/// The run time that counts for a gang without a prediction.
const UNKNOWN_RUN: Span = Span::seconds(3600);
const LONGEST_SPACE: Span = Span::seconds(12 * 3600);
/// A user with this many gangs in line has a sweep.
const SWEEP: usize = 16;

/// How many gangs have each turn and age.
#[derive(Clone, Debug, Default)]
struct Places {
    counts: BTreeMap<(Time, Time), u32>,
    gangs: usize,
}

impl Places {
    fn add(&mut self, place: (Time, Time)) {
        *self.counts.entry(place).or_default() += 1;
        self.gangs += 1;
    }

    fn remove(&mut self, place: (Time, Time)) {
        if let Some(count) = self.counts.remove(&place) {
            self.counts
                .extend((count > 1).then_some((place, count - 1)));
            self.gangs -= 1;
        }
    }

    /// The first turn that is not before this one.
    fn first_from(&self, turn: Time) -> Option<Time> {
        let mut later = self.counts.range((turn, Time::default())..);
        later.next().map(|((turn, _), _)| *turn)
    }
}

/// The gangs of one queue and priority.
#[derive(Clone, Debug, Default)]
struct Line {
    all: Places,
    by_user: HashMap<SmolStr, Places>,
    sweeps: BTreeSet<SmolStr>,
}

impl Line {
    fn next_turn(
        &self,
        user: &SmolStr,
        since: Time,
        space: Span,
        reserved: Option<Time>,
        now: Time,
    ) -> Time {
        let front = reserved
            .or(self.all.first_from(Time::default()))
            .unwrap_or(now);
        // Work that runs side by side uses up turns faster than time passes. The front of the line is then the clock.
        let clock = if front > now + LONGEST_SPACE {
            front
        } else {
            now
        };
        let Some(own) = self.by_user.get(user) else {
            let sweeps = self.sweeps.iter().filter_map(|user| self.by_user.get(user));
            let behind_sweep = sweeps.filter_map(|sweep| sweep.first_from(front)).min();
            return behind_sweep.unwrap_or(front.max(clock + space));
        };
        let mut latest_first = own.counts.keys().rev().peekable();
        let last = latest_first.peek().map_or(clock, |(turn, _)| *turn);
        let younger = latest_first
            .take_while(|(_, theirs)| *theirs > since)
            .last();
        younger.map_or(front.max(last.max(clock) + space), |(turn, _)| *turn)
    }

    fn add(&mut self, user: &SmolStr, place: (Time, Time)) {
        self.all.add(place);
        let own = self.by_user.entry(user.clone()).or_default();
        own.add(place);
        self.sweeps
            .extend((own.gangs == SWEEP).then(|| user.clone()));
    }

    fn remove(&mut self, user: &SmolStr, place: (Time, Time)) {
        self.all.remove(place);
        let left = self.by_user.get_mut(user).map_or(0, |own| {
            own.remove(place);
            own.gangs
        });
        if left < SWEEP {
            self.sweeps.remove(user);
        }
        if left == 0 {
            self.by_user.remove(user);
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Turns {
    lines: BTreeMap<(QueueId, i32), Line>,
    /// The gangs in line that have yet to get a turn.
    arrivals: BTreeSet<Key>,
}

/// Under Strict, all gangs count as one user's, and so keep the order of their ages.
fn user_of(sort_key: &SortKey, is_strict: bool) -> SmolStr {
    if is_strict {
        SmolStr::default()
    } else {
        sort_key.user.clone()
    }
}

/// A turn at this time, for a gang of this priority.
pub fn turn_in(spec: &EffectiveQueueSpec, priority: i32, at: Time) -> Turn {
    Turn {
        at,
        priority: priority.min(spec.max_priority.unwrap_or(i32::MAX)),
        is_strict: spec.policy.is_strict(),
    }
}

impl Turns {
    fn insert(&mut self, queued: &QueuedGang, turn: Turn) {
        let sort_key = &queued.pending.sort_key;
        let line = self
            .lines
            .entry((queued.queue(), turn.priority))
            .or_default();
        line.add(
            &user_of(sort_key, turn.is_strict),
            (turn.at, sort_key.since),
        );
    }

    pub fn add(&mut self, queued: &QueuedGang) {
        let pending = &queued.pending;
        match pending.sort_key.turn {
            Some(turn) => self.insert(queued, turn),
            None if pending.has_run || pending.sort_key.user.is_empty() => {}
            None => _ = self.arrivals.insert(queued.key.clone()),
        }
    }

    pub fn remove(&mut self, queued: &QueuedGang) {
        let sort_key = &queued.pending.sort_key;
        let Some(turn) = sort_key.turn else {
            self.arrivals.remove(&queued.key);
            return;
        };
        let id = (queued.queue(), turn.priority);
        if let Some(line) = self.lines.get_mut(&id) {
            line.remove(
                &user_of(sort_key, turn.is_strict),
                (turn.at, sort_key.since),
            );
            if line.all.gangs == 0 {
                self.lines.remove(&id);
            }
        }
    }

    pub fn take_arrivals(&mut self) -> BTreeSet<Key> {
        std::mem::take(&mut self.arrivals)
    }

    /// `reserved` are the turns of the queue's gangs that have a reservation or a claim.
    pub fn give(
        &mut self,
        queued: &QueuedGang,
        spec: &EffectiveQueueSpec,
        reserved: &[Turn],
        now: Time,
    ) -> Turn {
        let (pending, sort_key) = (&queued.pending, &queued.pending.sort_key);
        let mut turn = turn_in(spec, sort_key.priority, now);
        let (priority, is_strict) = (turn.priority, turn.is_strict);
        let run = pending
            .predicted
            .unwrap_or(UNKNOWN_RUN)
            .min(pending.run.unwrap_or(Span::millis(i64::MAX)));
        let space = run.scaled(SPACE_PER_RUN).min(LONGEST_SPACE);
        let reserved = reserved.iter().filter(|turn| turn.priority == priority);
        let line = self.lines.entry((queued.queue(), priority)).or_default();
        turn.at = line.next_turn(
            &user_of(sort_key, is_strict),
            sort_key.since,
            space,
            reserved.map(|turn| turn.at).max(),
            now,
        );
        self.insert(queued, turn);
        turn
    }
}
