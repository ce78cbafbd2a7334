//! Kubernetes Events that have yet to be sent. They are the last of all writes, and are dropped under load.

use std::collections::VecDeque;

use muster_api::{Span, Time, names};
use muster_dialects::KubeEvent;
use muster_workload::item::Owner;
use muster_workload::view::Key;
use serde_json::json;

use crate::protocol::{Action, Collection, Purpose, Request};

const MAX_EVENTS: usize = 256;
/// So that an Event does not compete with the work that it tells of.
const DELAY: Span = Span::millis(500);

pub struct QueuedEvent {
    owner: Owner,
    event: KubeEvent,
    at: Time,
}

impl QueuedEvent {
    pub fn key(&self) -> Key {
        Key {
            namespace: self.owner.namespace.clone(),
            uid: self.owner.uid.clone(),
        }
    }

    pub fn is_warning(&self) -> bool {
        self.event.warning
    }
}

#[derive(Default)]
pub struct Events {
    queued: VecDeque<QueuedEvent>,
    sent: u64,
}

impl Events {
    /// Returns how many Events were dropped for lack of room: the oldest first, and warnings last.
    pub fn push(&mut self, owner: &Owner, events: Vec<KubeEvent>, at: Time) -> usize {
        self.queued
            .extend(events.into_iter().map(|event| QueuedEvent {
                owner: owner.clone(),
                event,
                at,
            }));
        let excess = self.queued.len().saturating_sub(MAX_EVENTS);
        for _ in 0..excess {
            self.queued.remove(
                self.queued
                    .iter()
                    .position(|queued| !queued.is_warning())
                    .unwrap_or(0),
            );
        }
        excess
    }

    pub fn next_due(&self) -> Option<Time> {
        self.queued.front().map(|event| event.at + DELAY)
    }

    pub fn pop_due(&mut self, now: Time) -> Option<QueuedEvent> {
        self.queued.pop_front_if(|event| event.at + DELAY <= now)
    }

    pub fn request(&mut self, queued: &QueuedEvent) -> (Purpose, Request) {
        let QueuedEvent { owner, event, at } = queued;
        let (names, at) = (owner.names, at.whole_seconds());
        let body = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"generateName": format!("{}-", names::shortened(&owner.name))},
            "involvedObject": {"apiVersion": names.api_version(), "kind": names.kind, "namespace": owner.namespace, "name": owner.name, "uid": owner.uid},
            "type": if event.warning { "Warning" } else { "Normal" },
            "reason": event.reason,
            "message": event.message,
            "source": {"component": "muster"},
            "firstTimestamp": at,
            "lastTimestamp": at,
            "count": 1,
        });
        let request = Request::create(
            &Collection::all("v1", "events").path(&owner.namespace),
            &body,
            false,
        );
        self.sent += 1;
        (
            Purpose {
                key: queued.key(),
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

    #[test]
    fn a_flood_of_ordinary_events_pushes_out_no_warning() {
        let flood = (0..1000).map(|index| KubeEvent {
            warning: index == 0,
            reason: "",
            message: index.to_string(),
        });
        let mut events = Events::default();
        assert_eq!(
            events.push(&owner(), flood.collect(), Time::default()),
            1000 - MAX_EVENTS
        );
        assert_eq!(
            [0, MAX_EVENTS - 1].map(|at| events.queued[at].event.message.as_str()),
            ["0", "999"]
        );
    }
}
