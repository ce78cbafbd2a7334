//! Everything that the engine sends to the API server, apart from watches.
//!
//! A decision is written at once. A status that only informs, and every Event, is deferred and rate limited, so that it
//! never slows admissions.

mod deferred;
mod events;
mod queue;

use std::sync::Arc;

use muster_api::{GroupKind, Time};
use muster_dialects::KubeEvent;
use muster_workload::lifecycle::Clock;
use muster_workload::view::Key;
use tracing::{debug, error, warn};

pub use self::deferred::{DeferredStatuses, Due, STATUS_GAP};
use self::events::Events;
pub use self::events::Involved;
use self::queue::Outcome;
pub use self::queue::RequestQueue;
use crate::metrics::Metrics;
use crate::protocol::{Action, Purpose, Reply, Request};

pub struct Writes {
    metrics: Arc<Metrics>,
    requests: RequestQueue,
    statuses: DeferredStatuses,
    events: Events,
    /// The kinds that reconcilers want discovered again.
    lookups: Vec<GroupKind>,
}

impl Writes {
    pub fn new(metrics: Arc<Metrics>) -> Self {
        Self {
            metrics,
            requests: RequestQueue::default(),
            statuses: DeferredStatuses::default(),
            events: Events::default(),
            lookups: Vec::new(),
        }
    }

    pub fn requests(&self) -> &RequestQueue {
        &self.requests
    }

    pub fn statuses(&mut self) -> &mut DeferredStatuses {
        &mut self.statuses
    }

    /// Queues a request, unless one with this purpose is under way or backing off. Returns whether it was queued.
    pub fn send(
        &mut self,
        purpose: Purpose,
        clock: &Clock,
        request: impl FnOnce() -> Option<Request>,
    ) -> bool {
        let Some(request) = self
            .requests
            .may_send(&purpose, clock)
            .then(request)
            .flatten()
        else {
            return false;
        };
        self.requests.submit(purpose, request, clock.now);
        true
    }

    /// Sends the status of a Queue or a QuotaSubtree. If that must back off first, `due` is deferred until then.
    pub fn send_deferred(
        &mut self,
        due: Due,
        purpose: Purpose,
        now: Time,
        request: impl FnOnce() -> Request,
    ) -> bool {
        let clock = Clock::at(now);
        let is_sent = self.send(purpose, &clock, || Some(request()));
        if is_sent {
            self.count_deferred_write(now);
        }
        if let Some(at) = clock.next_deadline() {
            self.statuses.defer(&due, at);
        }
        is_sent
    }

    /// Counts a write against the rate limit, which is tighter the more other work there is.
    pub fn count_deferred_write(&mut self, now: Time) {
        self.statuses.count_write(self.requests.load(now), now);
    }

    pub fn may_write_deferred(&self, now: Time) -> bool {
        self.statuses.next_allowed() <= now && self.requests.has_room_for_deferred()
    }

    pub fn next_deferred(&self) -> Option<Time> {
        let due = self
            .statuses
            .next_due()
            .into_iter()
            .chain(self.events.next_due())
            .min();
        // If there is no room, a reply is still to come, and the next run comes with it.
        due.filter(|_| self.requests.has_room_for_deferred())
            .map(|due| due.max(self.statuses.next_allowed()))
    }

    pub fn emit(&mut self, key: &Key, involved: &Involved, events: Vec<KubeEvent>, now: Time) {
        self.metrics
            .events_dropped(self.events.push(key, involved, events, now));
    }

    /// Sends the oldest Event, and returns whether one was due. Only warnings are sent about an object that is gone.
    pub fn send_event(&mut self, now: Time, exists: impl Fn(&Key) -> bool) -> bool {
        let Some(event) = self.events.pop_due(now) else {
            return false;
        };
        if event.is_warning() || exists(event.key()) {
            let (purpose, request) = self.events.request(&event);
            self.requests.submit(purpose, request, now);
            self.count_deferred_write(now);
        }
        true
    }

    pub fn cancel_creates(&mut self, key: &Key) {
        self.requests.cancel_creates(key);
    }

    /// Lets a request be sent again at once, because what it failed on has changed.
    pub fn reset_backoff(&mut self, key: &Key, action: Action) {
        self.requests.reset_backoff(&Purpose {
            key: key.clone(),
            action,
        });
    }

    pub fn look_up(&mut self, kind: &GroupKind) {
        self.lookups.push(kind.clone());
    }

    pub fn take_lookups(&mut self) -> Vec<GroupKind> {
        std::mem::take(&mut self.lookups)
    }

    /// The requests that may go out now.
    pub fn release(&mut self, now: Time) -> Vec<(Purpose, Request)> {
        self.requests.release(now)
    }

    pub fn may_have_started_pods(&self) -> bool {
        self.requests.may_have_started_pods()
    }

    pub fn finish(&mut self, purpose: &Purpose, reply: &Reply, now: Time) {
        self.requests
            .finish(purpose, outcome(&purpose.action, reply), reply, now);
        self.metrics.replied(&purpose.action.method(), reply.code());
        log_failure(purpose, reply);
    }
}

fn outcome(action: &Action, reply: &Reply) -> Outcome {
    use Action::*;
    let is_done = matches!(reply, Reply::Done { .. });
    match action {
        Nominate(_) if reply.is_throttled_or_unknown() => Outcome::Failed,
        Nominate(_) | DryRunItem(..) | DryRunPod(..) | Event(_) | ReadEvents(..) | ReadLog(_)
        | SaveLog(_) => Outcome::Final,
        Read(..) | DeleteUsage(_) if is_done || reply.is_not_found() => Outcome::Final,
        Status | QueueStatus(_) | SubtreeStatus | Create(..) | ReadConfigMap(_) | ListUsage
        | SaveUsage(_)
            if is_done =>
        {
            Outcome::Final
        }
        _ if is_done || (action.is_deletion() && reply.is_not_found()) => Outcome::AwaitsWatch,
        _ => Outcome::Failed,
    }
}

fn log_failure(Purpose { key, action }: &Purpose, reply: &Reply) {
    match reply {
        Reply::Refused { code: 403, message }
            if let Some(at) = message.find(" is forbidden: User ") =>
        {
            error!(namespace = %key.namespace, "Muster lacks a right:{}", &message[at + " is forbidden:".len()..])
        }
        // A refusal's message can quote a user's object, so it goes to that object's status and not into the log.
        Reply::Refused { code, .. } if reply.is_not_found() || reply.is_conflict() => {
            debug!(namespace = %key.namespace, act = ?action, code, "refused")
        }
        Reply::Refused { code, .. } => {
            warn!(namespace = %key.namespace, uid = %key.uid, act = ?action, code, "the API server refused a request")
        }
        Reply::Lost(cause) => {
            warn!(namespace = %key.namespace, uid = %key.uid, act = ?action, "a request got no answer: {cause}")
        }
        Reply::Done { .. } => {}
    }
}
