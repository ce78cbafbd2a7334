//! How one reconcile of one key asks for things: requests, Events, and being run again.
//!
//! A reconciler may ask for the same request in every step. It is sent once, and again only after a back-off.

use muster_api::{GroupKind, Span, Time};
use muster_dialects::KubeEvent;
use muster_workload::lifecycle::Clock;
use muster_workload::view::Key;

use crate::cache::{KindError, Kinds};
use crate::protocol::{Action, Purpose, Request};
use crate::work_queue::WorkQueue;
use crate::writes::{Involved, RequestQueue, Writes};

const BETWEEN_LOOKUPS: Span = Span::seconds(1);
const BETWEEN_LOOKUPS_WHILE_MISSING: Span = Span::seconds(5);

pub struct Outbox<'a> {
    key: &'a Key,
    clock: &'a Clock,
    writes: &'a mut Writes,
    work: &'a mut WorkQueue,
}

impl<'a> Outbox<'a> {
    pub fn new(
        key: &'a Key,
        clock: &'a Clock,
        writes: &'a mut Writes,
        work: &'a mut WorkQueue,
    ) -> Self {
        Self {
            key,
            clock,
            writes,
            work,
        }
    }

    pub fn key(&self) -> &'a Key {
        self.key
    }

    /// The key is reconciled again at the earliest deadline that this clock is asked about and that has not passed.
    pub fn clock(&self) -> &'a Clock {
        self.clock
    }

    pub fn requeue(&mut self) {
        self.work.add(self.key);
    }

    pub fn requeue_after(&self, delay: Span) {
        self.clock.passed(self.clock.now + delay);
    }

    pub fn work(&mut self) -> &mut WorkQueue {
        self.work
    }

    pub fn writes(&mut self) -> &mut Writes {
        self.writes
    }

    /// The requests that are under way or were answered recently.
    pub fn requests(&self) -> &RequestQueue {
        self.writes.requests()
    }

    fn purpose(&self, action: Action) -> Purpose {
        Purpose {
            key: self.key.clone(),
            action,
        }
    }

    /// `request` is called only if the request may be sent now.
    pub fn send(&mut self, action: Action, request: impl FnOnce() -> Request) {
        self.try_send(action, || Some(request()));
    }

    /// As `send`, for a request that cannot always be built, as when its kind is no longer served.
    pub fn try_send(&mut self, action: Action, request: impl FnOnce() -> Option<Request>) {
        self.writes.send(self.purpose(action), self.clock, request);
    }

    pub fn may_send(&self, action: Action) -> bool {
        self.requests().may_send(&self.purpose(action), self.clock)
    }

    /// Whether the watch has had time to show all that such a request can have done.
    pub fn is_settled(&self, action: Action) -> bool {
        self.requests()
            .is_settled(&self.purpose(action), self.clock)
    }

    /// The requests that the API server keeps refusing, with its words.
    pub fn refusals(&self) -> impl Iterator<Item = (&Action, &str)> {
        self.requests().refusals(self.key, self.clock)
    }

    pub fn emit(&mut self, about: impl Into<Involved>, events: Vec<KubeEvent>) {
        self.writes
            .emit(self.key, &about.into(), events, self.clock.now);
    }

    /// Checks that a kind can be used. If it may still come, the key is reconciled again when there is news of it.
    pub fn require_kind(
        &mut self,
        kinds: &Kinds,
        kind: &GroupKind,
        needed_since: Time,
    ) -> Result<(), KindError> {
        let result = kinds.check(kind, &self.key.namespace, needed_since);
        if result.as_ref().is_err_and(|error| !error.is_permanent()) {
            self.wait_for_kind(kinds, kind, BETWEEN_LOOKUPS);
        }
        result
    }

    /// As `require_kind`, for a kind that is waited for however long it is missing.
    pub fn await_kind(&mut self, kinds: &Kinds, kind: &GroupKind) -> Result<(), KindError> {
        if !kinds.is_not_installed(kind) {
            return self.require_kind(kinds, kind, self.clock.now);
        }
        self.wait_for_kind(kinds, kind, BETWEEN_LOOKUPS_WHILE_MISSING);
        Err(KindError::NotInstalledYet(kind.clone()))
    }

    fn wait_for_kind(&mut self, kinds: &Kinds, kind: &GroupKind, between_lookups: Span) {
        self.work.wait_for_kind(self.key, kind);
        if kinds
            .missing_at(kind)
            .is_some_and(|at| self.clock.passed(at + between_lookups))
        {
            self.writes.look_up(kind);
        }
    }
}
