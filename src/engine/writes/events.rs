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
}

impl Events {
    /// Returns how many Events were dropped for lack of room: the oldest first, and warnings last.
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

    #[test]
    fn a_flood_of_ordinary_events_pushes_out_no_warning() {
        let flood = (0..1000).map(|index| KubeEvent {
            warning: index == 0,
            reason: "",
            message: index.to_string(),
        });
        let mut events = Events::default();
        assert_eq!(
            events.push(
                &Key::default(),
                &(&owner()).into(),
                flood.collect(),
                Time::default()
            ),
            1000 - MAX_EVENTS
        );
        assert_eq!(
            [0, MAX_EVENTS - 1].map(|at| events.queued[at].event.message.as_str()),
            ["0", "999"]
        );
    }
}
