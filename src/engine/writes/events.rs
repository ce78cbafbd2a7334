//! Kubernetes Events that have yet to be sent. They are the last of all writes, and are dropped under load.

use std::collections::VecDeque;

use muster_api::{Existing, Span, Time, names};
use muster_dialects::KubeEvent;
use muster_workload::item::Owner;
use muster_workload::view::{Key, Uid};
use serde_json::json;
use smol_str::SmolStr;

use crate::protocol::{Action, Collection, Purpose, Request};

const MAX_EVENTS: usize = 256;
/// So that an Event does not compete with the work that it tells of.
const DELAY: Span = Span::millis(500);
/// After an overflow, ordinary Events are dropped for this long. The few that could be sent would be a random sample,
/// and would slow the work down.
const PAUSE: Span = Span::seconds(10);

/// The object that an Event is about.
#[derive(Clone)]
pub struct Involved {
    api_version: String,
    kind: SmolStr,
    name: SmolStr,
    uid: Uid,
}

impl From<&Owner> for Involved {
    fn from(owner: &Owner) -> Self {
        Self {
            api_version: owner.names.api_version(),
            kind: owner.names.kind.into(),
            name: owner.name.clone(),
            uid: owner.uid.clone(),
        }
    }
}

impl From<&Existing> for Involved {
    fn from(work: &Existing) -> Self {
        Self {
            api_version: work.api_version.clone(),
            kind: work.kind.as_str().into(),
            name: work.name.as_str().into(),
            uid: work.uid.as_str().into(),
        }
    }
}

pub struct QueuedEvent {
    /// What was being reconciled. The Event is in its namespace.
    key: Key,
    involved: Involved,
    event: KubeEvent,
    at: Time,
}

impl QueuedEvent {
    pub fn key(&self) -> &Key {
        &self.key
    }

    pub fn is_warning(&self) -> bool {
        self.event.warning
    }
}

#[derive(Default)]
pub struct Events {
    queued: VecDeque<QueuedEvent>,
    sent: u64,
    paused_until: Time,
}

impl Events {
    /// Returns how many Events were dropped for lack of room: all ordinary ones, and then the oldest warnings.
    pub fn push(
        &mut self,
        key: &Key,
        involved: &Involved,
        events: Vec<KubeEvent>,
        at: Time,
    ) -> usize {
        self.queued
            .extend(events.into_iter().map(|event| QueuedEvent {
                key: key.clone(),
                involved: involved.clone(),
                event,
                at,
            }));
        let count = self.queued.len();
        if count > MAX_EVENTS {
            self.paused_until = at + PAUSE;
        }
        if at < self.paused_until {
            self.queued.retain(QueuedEvent::is_warning);
            self.queued
                .drain(..self.queued.len().saturating_sub(MAX_EVENTS));
        }
        count - self.queued.len()
    }

    pub fn next_due(&self) -> Option<Time> {
        self.queued.front().map(|event| event.at + DELAY)
    }

    pub fn pop_due(&mut self, now: Time) -> Option<QueuedEvent> {
        self.queued.pop_front_if(|event| event.at + DELAY <= now)
    }

    pub fn request(&mut self, queued: &QueuedEvent) -> (Purpose, Request) {
        let QueuedEvent {
            key,
            involved,
            event,
            at,
        } = queued;
        let at = at.whole_seconds();
        let body = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"generateName": format!("{}-", names::shortened(&involved.name))},
            "involvedObject": {"apiVersion": involved.api_version, "kind": involved.kind, "namespace": key.namespace, "name": involved.name, "uid": involved.uid},
            "type": if event.warning { "Warning" } else { "Normal" },
            "reason": event.reason,
            "message": event.message,
            "source": {"component": "muster"},
            "firstTimestamp": at,
            "lastTimestamp": at,
            "count": 1,
        });
        let request = Request::create(
            &Collection::all("v1", "events").path(&key.namespace),
            &body,
            false,
        );
        self.sent += 1;
        (
            Purpose {
                key: key.clone(),
                action: Action::Event(self.sent),
            },
            Request {
                is_background: true,
                ..request
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use muster_workload::testing::owner;

    /// Returns how many were dropped. `warnings` of them come first.
    fn push(events: &mut Events, warnings: usize, count: usize, after: Span) -> usize {
        let all = (0..count).map(|index| KubeEvent {
            warning: index < warnings,
            reason: "",
            message: index.to_string(),
        });
        let (involved, at) = ((&owner()).into(), Time::default() + after);
        events.push(&Key::default(), &involved, all.collect(), at)
    }

    #[test]
    fn a_flood_pauses_ordinary_events_and_pushes_out_no_warning() {
        let events = &mut Events::default();
        assert_eq!(push(events, 1, MAX_EVENTS, Span::ZERO), 0);
        assert_eq!(push(events, 0, 1, Span::ZERO), MAX_EVENTS);
        assert_eq!(push(events, 1, 3, Span::seconds(9)), 2);
        assert_eq!(push(events, 0, 1, PAUSE), 0);
        let warnings = Vec::from_iter(events.queued.iter().map(QueuedEvent::is_warning));
        assert_eq!(warnings, [true, true, false]);
    }

    #[test]
    fn a_flood_of_warnings_loses_the_oldest() {
        let events = &mut Events::default();
        assert_eq!(push(events, 300, 300, Span::ZERO), 300 - MAX_EVENTS);
        assert_eq!(events.queued[MAX_EVENTS - 1].event.message, "299");
    }
}
