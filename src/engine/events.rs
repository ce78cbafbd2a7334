//! Kubernetes Events. They are the last of all writes, and are dropped under load.

use std::collections::VecDeque;

use muster_api::{Reason, Span, State, Time, WrapperStatus, names};
use muster_dialects::{KubeEvent, edits};
use muster_workload::item::Owner;
use muster_workload::view::Key;
use serde_json::json;

use super::Engine;
use super::protocol::{Act, Collection, Purpose, Request};

const MAX_EVENTS: usize = 256;
/// So that an event does not compete with the work that it tells of.
const DELAY: Span = Span::millis(500);

#[derive(Default)]
pub struct Events {
    queued: VecDeque<(Owner, KubeEvent, Time)>,
    sent: u64,
}

impl Events {
    /// Returns how many were dropped for lack of room: the oldest, and warnings last.
    pub fn announce(&mut self, owner: &Owner, notices: Vec<KubeEvent>, now: Time) -> usize {
        self.queued.extend(notices.into_iter().map(|notice| (owner.clone(), notice, now)));
        let excess = self.queued.len().saturating_sub(MAX_EVENTS);
        for _ in 0..excess {
            self.queued.remove(self.queued.iter().position(|(_, notice, _)| !notice.warning).unwrap_or(0));
        }
        excess
    }

    pub fn next(&self) -> Option<Time> {
        self.queued.front().map(|(.., at)| *at + DELAY)
    }
}

/// What to tell of a change from one stored record to the next, whatever the dialect.
fn between(before: &WrapperStatus, after: &WrapperStatus) -> Option<KubeEvent> {
    let tell = |warning, reason, message| Some(KubeEvent { warning, reason, message });
    let why = [after.reason.to_string(), after.message.clone()].join(if after.message.is_empty() { "" } else { ": " });
    match after.state {
        _ if after.attempt > before.attempt => {
            tell(false, "Admitted", format!("attempt {} was admitted to queue {}", after.attempt, after.queue))
        }
        State::Pending if ![before.reason, Reason::Queued].contains(&after.reason) => tell(false, "Waiting", why),
        state if state == before.state => None,
        State::Requeuing | State::Failed if after.reason == Reason::Preempted => {
            tell(true, "Preempted", after.message.clone())
        }
        State::Requeuing => tell(after.reason != Reason::Completed, "Requeued", why),
        State::Suspended => tell(false, "Suspended", "it is out of line until it is resumed".into()),
        State::Completed => tell(false, "Completed", format!("attempt {} completed", after.attempt)),
        State::Failed => tell(true, "Failed", why),
        State::Pending | State::Starting | State::Running | State::RunningHoldCompletion => None,
    }
}

/// A dialect's own events stand for Muster's, apart from those about the queue, which no original has.
pub fn with_standard(mut own: Vec<KubeEvent>, before: &WrapperStatus, after: &WrapperStatus) -> Vec<KubeEvent> {
    let standard = between(before, after);
    own.extend(standard.filter(|notice| own.is_empty() || matches!(notice.reason, "Waiting" | "Preempted")));
    let warning = edits::invalid_edit(after).filter(|warning| edits::invalid_edit(before) != Some(warning));
    own.extend(warning.map(|message| KubeEvent { warning: true, reason: "InvalidEdit", message: message.clone() }));
    own
}

impl Engine {
    /// Returns whether one was due.
    pub(super) fn write_event(&mut self, now: Time) -> bool {
        let Some((owner, notice, at)) = self.events.queued.pop_front_if(|(.., at)| *at + DELAY <= now) else {
            return false;
        };
        let key = Key { namespace: owner.namespace.clone(), uid: owner.uid.clone() };
        if !notice.warning && !self.entries.contains_key(&key) {
            return true;
        }
        let (names, at) = (owner.names, at.whole_seconds());
        let event = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"generateName": format!("{}-", names::shortened(&owner.name))},
            "involvedObject": {"apiVersion": names.api_version(), "kind": names.kind, "namespace": owner.namespace, "name": owner.name, "uid": owner.uid},
            "type": if notice.warning { "Warning" } else { "Normal" },
            "reason": notice.reason,
            "message": notice.message,
            "source": {"component": "muster"},
            "firstTimestamp": at,
            "lastTimestamp": at,
            "count": 1,
        });
        let request = Request::create(&Collection::all("v1", "events").path(&owner.namespace), &event, false);
        self.events.sent += 1;
        self.writer.submit(Purpose { key, act: Act::Event(self.events.sent) }, Request { aside: true, ..request }, now);
        self.spend(now);
        true
    }
}

#[cfg(test)]
mod tests {
    use muster_api::WrapperSpec;
    use muster_api::testing::yaml;

    use super::*;

    #[test]
    fn a_new_reason_to_wait_is_told_but_new_numbers_are_not() {
        let records = [
            "{state: Pending}",
            "{state: Pending, reason: NodesFull, message: short by 2}",
            "{state: Pending, reason: NodesFull, message: short by 1}",
            "{state: Starting, attempt: 1}",
            "{state: Running, attempt: 1}",
            "{state: Requeuing, attempt: 1, reason: Preempted}",
            "{state: Pending, attempt: 1}",
            "{state: Starting, attempt: 2}",
            "{state: Failed, attempt: 2, reason: ItemFailed}",
        ];
        let told = records.windows(2).filter_map(|pair| between(&yaml(pair[0]), &yaml(pair[1])));
        assert_eq!(
            Vec::from_iter(told.map(|notice| (notice.reason, notice.warning))),
            [("Waiting", false), ("Admitted", false), ("Preempted", true), ("Admitted", false), ("Failed", true)]
        );
    }

    #[test]
    fn a_flood_of_ordinary_events_pushes_out_no_warning() {
        let owner = Owner { names: &WrapperSpec::NAMES, namespace: "a".into(), name: "a".into(), uid: "a".into() };
        let notices = (0..1000).map(|index| KubeEvent { warning: index == 0, reason: "", message: index.to_string() });
        let mut events = Events::default();
        assert_eq!(events.announce(&owner, notices.collect(), Time::default()), 1000 - MAX_EVENTS);
        assert_eq!([0, MAX_EVENTS - 1].map(|at| events.queued[at].1.message.as_str()), ["0", "999"]);
    }
}
