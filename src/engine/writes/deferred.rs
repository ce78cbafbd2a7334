//! The statuses that only inform, such as waiting messages and pod counts: which are due, and their rate limit.
//!
//! Changes that come before a status is due are merged into one write, so fast work is not described until it ends.

use muster_api::{Span, State, Time};
use muster_workload::view::Key;
use smol_str::SmolStr;

use super::queue::Load;
use crate::delay_queue::DelayQueue;

const RUNNING_DELAY: Span = Span::seconds(1);
const PLAIN_DELAY: Span = Span::seconds(5);
const QUEUE_DELAY: Span = Span::millis(200);
/// The least time between two writes of one Queue, two rounds of explanations, or two messages of one wrapper.
pub const STATUS_GAP: Span = Span::seconds(2);
/// How far writes may run ahead of the rate limit.
const BURST: Span = Span::millis(250);
const CLASSES: usize = 5;

/// A status to compare with what is stored, in the order of priority.
#[derive(Debug, PartialEq)]
pub enum Due {
    Queue(SmolStr),
    Subtree(Key),
    /// A wrapper in any state but Pending.
    Running(Key),
    /// The condition on plain work.
    Plain(Key),
    Waiting(Key),
}

#[derive(Default)]
pub struct DeferredStatuses {
    queues: DelayQueue<SmolStr>,
    subtrees: DelayQueue<Key>,
    running: DelayQueue<Key>,
    plain: DelayQueue<Key>,
    waiting: DelayQueue<Key>,
    /// Which of those five is served first.
    turn: usize,
    /// The writes so far have used up the rate limit until this time.
    used_until: Time,
}

impl DeferredStatuses {
    pub fn defer(&mut self, due: &Due, at: Time) {
        match due {
            Due::Queue(name) => self.queues.add(name, at),
            Due::Subtree(key) => self.subtrees.add(key, at),
            Due::Running(key) => self.running.add(key, at),
            Due::Plain(key) => self.plain.add(key, at),
            Due::Waiting(key) => self.waiting.add(key, at),
        }
    }

    /// Defers the status of a Queue or a QuotaSubtree that was last written at `written`.
    pub fn defer_queue(&mut self, due: &Due, written: Time, now: Time) {
        self.defer(due, (now + QUEUE_DELAY).max(written + STATUS_GAP));
    }

    /// Plain work has a status of its own that counts its pods, so its Wrapper's is brought up to date less often.
    pub fn defer_wrapper(&mut self, key: &Key, state: State, is_plain: bool, now: Time) {
        if state == State::Pending {
            self.waiting.add(key, now);
        } else {
            self.waiting.remove(key);
            let delay = if is_plain { PLAIN_DELAY } else { RUNNING_DELAY };
            self.running.add(key, now + delay);
        }
    }

    pub fn forget_wrapper(&mut self, key: &Key) {
        self.waiting.remove(key);
        self.running.remove(key);
    }

    pub fn next_due(&self) -> Option<Time> {
        [
            self.queues.next(),
            self.subtrees.next(),
            self.running.next(),
            self.plain.next(),
            self.waiting.next(),
        ]
        .into_iter()
        .flatten()
        .min()
    }

    /// Waiting messages come last. But once anything is overdue, the classes take turns, so that none starves.
    pub fn pop_due(&mut self, now: Time) -> Option<Due> {
        if self.next_due().is_none_or(|due| now < due + STATUS_GAP) {
            self.turn = 0;
        }
        for _ in 0..CLASSES {
            let due = match self.turn {
                0 => self.queues.pop_due(now).map(Due::Queue),
                1 => self.subtrees.pop_due(now).map(Due::Subtree),
                2 => self.running.pop_due(now).map(Due::Running),
                3 => self.plain.pop_due(now).map(Due::Plain),
                _ => self.waiting.pop_due(now).map(Due::Waiting),
            };
            if due.is_some() {
                return due;
            }
            self.pass_turn();
        }
        None
    }

    fn pass_turn(&mut self) {
        self.turn = (self.turn + 1) % CLASSES;
    }

    pub fn count_write(&mut self, load: Load, now: Time) {
        self.pass_turn();
        let interval = match load {
            Load::Idle => Span::millis(5),
            Load::Busy => Span::millis(50),
            Load::Backlogged => Span::millis(500),
        };
        self.used_until = self.used_until.max(now) + interval;
    }

    /// When the rate limit allows the next write.
    pub fn next_allowed(&self) -> Time {
        self.used_until.before(BURST)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(name: &str) -> Key {
        Key {
            namespace: "team".into(),
            uid: name.into(),
        }
    }

    /// What four writes are spent on, while a Queue and a running wrapper change after each.
    fn written(after: Span) -> Vec<Due> {
        let (mut statuses, start) = (DeferredStatuses::default(), Time::default());
        let now = start + after;
        for name in ["waits-1", "waits-2"] {
            statuses.defer_wrapper(&key(name), State::Pending, false, start);
        }
        let write = |_| {
            statuses.defer(&Due::Queue("busy".into()), now);
            statuses.defer(&Due::Running(key("runs")), now);
            let due = statuses.pop_due(now);
            statuses.count_write(Load::Idle, now);
            due
        };
        (0..4).filter_map(write).collect()
    }

    #[test]
    fn a_waiting_message_gives_way_until_it_is_overdue_and_then_has_its_turn() {
        let queue = || Due::Queue("busy".into());
        assert_eq!(written(Span::ZERO), [queue(), queue(), queue(), queue()]);
        assert_eq!(
            written(STATUS_GAP),
            [
                queue(),
                Due::Running(key("runs")),
                Due::Waiting(key("waits-1")),
                queue()
            ]
        );
    }
}
