//! Writes of status. A decision is written at once. What only informs is put off, merged and rationed, so that it
//! never slows admissions, and fast work is not described at all before it ends.

use std::collections::BTreeMap;

use muster_api::{QueueSpec, QueueStatus, Span, State, Time};
use muster_dialects::{Report, read_status};
use muster_dispatch::SLICE;
use muster_workload::lifecycle::{Clock, StepInput};
use muster_workload::view::{Key, Meta, Raw};
use serde_json::json;
use smol_str::SmolStr;

use super::Engine;
use super::agenda::Agenda;
use super::entry::{Entry, Sent, fingerprint};
use super::events::with_standard;
use super::protocol::{Act, Purpose, Request};

const PROGRESS_DELAY: Span = Span::seconds(1);
pub const QUEUE_DELAY: Span = Span::millis(200);
/// The least time between two writes of one Queue, two rounds of explanations, or two messages of one wrapper.
pub const GAP: Span = Span::seconds(2);
/// Between the starts of two slices of one round of explanations.
const SLICE_GAP: Span = Span::millis(25);
const LONGEST_GAP: Span = Span::seconds(300);
/// What one write uses of the ration: while other work is held up, while it is going on, and while there is none.
const BEHIND_COST: Span = Span::millis(500);
const BUSY_COST: Span = Span::millis(50);
const IDLE_COST: Span = Span::millis(5);
const BURST: Span = Span::millis(250);
/// So that a long line of wrappers that need no write does not delay the next event.
const CHECKS_PER_RUN: usize = 200;
const AGENDAS: usize = 4;

struct KnownQueue {
    meta: Meta,
    status: QueueStatus,
    written: Time,
}

#[derive(Debug, PartialEq)]
enum Due {
    Queue(SmolStr),
    Subtree(Key),
    Wrapper(Key),
}

#[derive(Default)]
pub struct Publisher {
    progress: Agenda<Key>,
    queues: Agenda<SmolStr>,
    pub subtrees: Agenda<Key>,
    waiting: Agenda<Key>,
    /// Which of the agendas is served first.
    turn: usize,
    known: BTreeMap<SmolStr, KnownQueue>,
    /// The ration is used up until this time, less the burst.
    spent: Time,
    next_explanations: Time,
}

impl Publisher {
    /// Has a wrapper's status compared with its record before long.
    pub fn remind(&mut self, key: &Key, state: State, now: Time) {
        if state == State::Pending {
            self.waiting.add(key, now);
        } else {
            self.waiting.remove(key);
            self.progress.add(key, now + PROGRESS_DELAY);
        }
    }

    pub fn forget(&mut self, key: &Key) {
        self.waiting.remove(key);
        self.progress.remove(key);
    }

    fn next_due(&self) -> Option<Time> {
        [self.queues.next(), self.subtrees.next(), self.progress.next(), self.waiting.next()]
            .into_iter()
            .flatten()
            .min()
    }

    /// Waiting messages come last. But once anything is overdue, the agendas take turns by write, so that none starves.
    fn pop_due(&mut self, now: Time) -> Option<Due> {
        if self.next_due().is_none_or(|due| now < due + GAP) {
            self.turn = 0;
        }
        for _ in 0..AGENDAS {
            let due = match self.turn {
                0 => self.queues.pop_due(now).map(Due::Queue),
                1 => self.subtrees.pop_due(now).map(Due::Subtree),
                2 => self.progress.pop_due(now).map(Due::Wrapper),
                _ => self.waiting.pop_due(now).map(Due::Wrapper),
            };
            if due.is_some() {
                return due;
            }
            self.pass_turn();
        }
        None
    }

    fn pass_turn(&mut self) {
        self.turn = (self.turn + 1) % AGENDAS;
    }

    fn remind_of_queue(&mut self, name: &SmolStr, now: Time) {
        if let Some(known) = self.known.get(name) {
            self.queues.add(name, (now + QUEUE_DELAY).max(known.written + GAP));
        }
    }

    pub fn observe_queue(&mut self, name: &SmolStr, object: Option<&Raw>, now: Time) {
        let before = self.known.remove(name);
        let Some(object) = object else { return };
        let status = read_status(object).ok().flatten().unwrap_or_default();
        let written = before.as_ref().map(|before| before.written).unwrap_or_default();
        let newer = before.filter(|before| before.meta.version() > object.meta.version());
        self.known.insert(name.clone(), newer.unwrap_or(KnownQueue { meta: object.meta.clone(), status, written }));
        self.remind_of_queue(name, now);
    }

    pub fn queue_replied(&mut self, name: &SmolStr, object: Option<&Raw>, now: Time) {
        match object.filter(|object| self.known.get(name).is_some_and(|known| known.meta.uid == object.meta.uid)) {
            Some(object) => self.observe_queue(name, Some(object), now),
            None => self.remind_of_queue(name, now),
        }
    }
}

impl Engine {
    pub(super) fn spend(&mut self, now: Time) {
        self.publisher.pass_turn();
        let busy = now < self.writer.last_work + PROGRESS_DELAY;
        self.publisher.spent = self.publisher.spent.max(now)
            + if self.writer.is_behind() {
                BEHIND_COST
            } else if busy {
                BUSY_COST
            } else {
                IDLE_COST
            };
    }

    pub(super) fn write_status(&mut self, key: &Key, entry: &mut Entry, input: &StepInput, urgent: bool) {
        let (purpose, now) = (Purpose { key: key.clone(), act: Act::Status }, input.clock.now);
        if !self.writer.is_free(&purpose, input.clock) {
            return;
        }
        let (record, stored) = (&entry.record, &entry.stored);
        let report = Report { object: &entry.object, spec: input.spec, record, observed: input.observed, now };
        let status = entry.dialect.status(&report);
        let fingerprint = fingerprint(&status);
        if !urgent {
            if fingerprint == entry.shown {
                return;
            }
            // The longer a wrapper has waited, the less a change in the numbers of its message matters.
            let only_numbers = record.state == State::Pending
                && (record.reason, record.observed_generation) == (stored.reason, stored.observed_generation);
            let due = entry.written + (now - record.since).divided_by(10).clamp(GAP, LONGEST_GAP);
            if only_numbers && now < due {
                return self.publisher.waiting.add(key, due);
            }
            self.spend(now);
        }
        self.publisher.forget(key);
        let before = read_status(&entry.object).ok().flatten().unwrap_or_default();
        let notices = with_standard(entry.dialect.events(&entry.owner.name, &before, &status), stored, record);
        self.writer.submit(purpose, Request::status(entry.owner.names, &entry.object.meta, status), now);
        (entry.sent, entry.written) = (Some(Sent { record: entry.record.clone(), fingerprint, notices }), now);
    }

    fn write_queue(&mut self, name: &SmolStr, now: Time) {
        let Some(known) = self.publisher.known.get_mut(name) else { return };
        let status = self.dispatcher.queues.report(name, &known.status, known.meta.generation, now);
        let (purpose, clock) = (Purpose { key: known.meta.key(), act: Act::QueueStatus(name.clone()) }, Clock::at(now));
        if status != known.status && self.writer.is_free(&purpose, &clock) {
            known.written = now;
            self.writer.submit(purpose, Request::status(&QueueSpec::NAMES, &known.meta, json!(status)), now);
            self.spend(now);
        }
        if let Some(alarm) = clock.next_deadline() {
            self.publisher.queues.add(name, alarm);
        }
    }

    fn explain(&mut self, now: Time) {
        if now < self.publisher.next_explanations || !self.dispatcher.has_stale_explanations() {
            return;
        }
        if !self.dispatcher.is_explaining() {
            self.dispatcher.refresh_explanations();
        }
        self.dispatcher.reconsider(SLICE);
        self.decide(now);
        self.dispatcher.take_explained(now, SLICE).iter().for_each(|key| self.publisher.waiting.add(key, now));
        let pause =
            if self.dispatcher.is_explaining() { SLICE_GAP } else { GAP.max(self.dispatcher.explanation_gap()) };
        self.publisher.next_explanations = now + pause;
    }

    pub(super) fn publish(&mut self, now: Time) {
        self.explain(now);
        for name in std::mem::take(&mut self.dispatcher.queues.changed) {
            match self.subtrees.forest.sources.get(&name).cloned() {
                Some(subtree) => self.remind_of_subtree(&subtree, now),
                None => self.publisher.remind_of_queue(&name.into(), now),
            }
        }
        for _ in 0..CHECKS_PER_RUN {
            if self.publisher.spent > now + BURST || !self.writer.has_slack() {
                break;
            }
            match self.publisher.pop_due(now) {
                Some(Due::Queue(name)) => self.write_queue(&name, now),
                Some(Due::Subtree(key)) => self.write_subtree(&key, now),
                Some(Due::Wrapper(key)) => self.step(&key, now, true),
                None if self.write_event(now) => {}
                None => break,
            }
        }
        // A step can free room, as when a deadline has just passed.
        self.decide(now);
    }

    pub(super) fn next_publication(&self) -> Option<Time> {
        let publisher = &self.publisher;
        let due = [publisher.next_due(), self.events.next()].into_iter().flatten().min();
        // Without slack, a reply is due, and the next run comes with it.
        let due = due.filter(|_| self.writer.has_slack()).map(|due| due.max(publisher.spent.before(BURST)));
        let explanations = self.dispatcher.has_stale_explanations().then_some(publisher.next_explanations);
        let queues = (!self.dispatcher.queues.changed.is_empty()).then(Time::default);
        [due, explanations, queues].into_iter().flatten().min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::settings;

    fn key(name: &str) -> Key {
        Key { namespace: "team".into(), uid: name.into() }
    }

    /// What four writes are spent on, while a Queue and a running wrapper change after each.
    fn written(after: Span) -> Vec<Due> {
        let (mut engine, start) = (Engine::new(settings(&[])), Time::default());
        let now = start + after;
        for name in ["waits-1", "waits-2"] {
            engine.publisher.remind(&key(name), State::Pending, start);
        }
        let write = |_| {
            engine.publisher.queues.add(&"busy".into(), now);
            engine.publisher.progress.add(&key("runs"), now);
            let due = engine.publisher.pop_due(now);
            engine.spend(now);
            due
        };
        (0..4).filter_map(write).collect()
    }

    #[test]
    fn a_waiting_message_gives_way_until_it_is_overdue_and_then_has_its_turn() {
        let (queue, wrapper) = (|| Due::Queue("busy".into()), |name| Due::Wrapper(key(name)));
        assert_eq!(written(Span::ZERO), [queue(), queue(), queue(), queue()]);
        assert_eq!(written(GAP), [queue(), wrapper("runs"), wrapper("waits-1"), queue()]);
    }
}
