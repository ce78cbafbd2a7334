//! Finds out why an item does not start or stop, where no object's status says so, in the words of whatever refused.
//!
//! A Job whose pods are refused and a pod whose volume cannot be mounted say so only in events. A Spark driver whose
//! executors are refused says so only in its log, so one of them is tried in a dry run.

use muster_api::{ItemState, Reason, Span, Time};
use muster_workload::lifecycle::{Clock, DELETE, ItemView, StepInput, noted_refusal};
use muster_workload::view::{Gate, Key, Phase};
use serde::Deserialize;

use super::Engine;
use super::entry::Entry;
use super::protocol::{Act, Collection, Reply, Request};
use super::replies::is_permanent;

/// A usual start takes less than this, and so costs no request.
const FIRST_LOOK: Span = Span::seconds(10);
const LONGEST_GAP: Span = Span::seconds(120);
/// Time enough for a new leader to be refused twice.
const FIRST_TRIES: Span = Span::seconds(30);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Events {
    items: Vec<Event>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Event {
    involved_object: Subject,
    reason: String,
    message: String,
    last_timestamp: Option<Time>,
    event_time: Option<Time>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Subject {
    kind: String,
    name: String,
}

/// The latest event since `due` that is about a pod, or about the object or one that is named after it, such as a
/// Deployment's ReplicaSet.
fn latest_warning(body: &str, object: &str, due: Time) -> Option<String> {
    let events: Events = serde_json::from_str(body).ok()?;
    let is_about = |Subject { kind, name }: &Subject| {
        kind == "Pod" || name.strip_prefix(object).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
    };
    let dated = events.items.iter().filter_map(|event| Some((event.last_timestamp.or(event.event_time)?, event)));
    let relevant = dated.filter(|(at, event)| *at >= due.whole_seconds() && is_about(&event.involved_object));
    let (_, event) = relevant.max_by_key(|(at, event)| (event.involved_object.name == object, *at))?;
    let Subject { kind, name } = &event.involved_object;
    Some(format!("{kind} {name}: {}: {}", event.reason, event.message))
}

/// What to ask about an item that has too few pods up and does not say why, and since when it has been so.
fn question(
    key: &Key,
    input: &StepInput,
    entry: &Entry,
    (item, seen, status): ItemView,
) -> Option<(Time, Act, Request)> {
    let is_unexplained = matches!(status.reason, Reason::PodsPending | Reason::Blocked)
        && !seen.pods.iter().any(|pod| pod.is_live() && pod.trouble.is_some());
    if !is_unexplained || status.state.is_over() || item.is_wrapper {
        return None;
    }
    let events = |selector: String| {
        let path = Collection::all("v1", "events").path(&key.namespace);
        let request = Request::list(&path, &[("fieldSelector", &format!("{selector},type=Warning")), ("limit", "500")]);
        (Act::ReadEvents(entry.record.attempt, item.name.as_str().into()), request)
    };
    let waiting =
        seen.pods.iter().find(|pod| pod.phase == Phase::Pending && pod.gate == Gate::Open && pod.deleted.is_none());
    let (since, (act, request)) = match (waiting, item.made_by) {
        (Some(pod), _) => (pod.created, events(format!("involvedObject.uid={}", pod.uid))),
        (None, Some(maker)) if seen.pods.is_empty() && input.validated.items[maker].target.is_some() => {
            let (_, pod) = item.made_pod(&format!("muster-check-{}", key.uid))?;
            let request = Request::create(&Collection::all("v1", "pods").path(&key.namespace), &pod, true);
            (
                entry.record.items[maker].started_at?,
                (Act::CheckPod(entry.record.attempt, item.name.as_str().into()), request),
            )
        }
        (None, None) if item.target.is_some() && !item.is_pod() => {
            (status.due_at?, events("involvedObject.kind!=Pod".into()))
        }
        _ => return None,
    };
    Some((since, act, Request { aside: true, ..request }))
}

impl Engine {
    pub(super) fn look_for_causes(&mut self, key: &Key, entry: &mut Entry, input: &StepInput) {
        let (record, clock) = (entry.record.clone(), input.clock);
        for part @ (item, _, status) in input.items(&record).filter(|_| record.state.is_active()) {
            let Some((since, act, request)) = question(key, input, entry, part) else {
                if let Some(finding) = entry.feedback.get_mut(&item.name).filter(|_| status.state == ItemState::Running)
                {
                    finding.cause = None;
                }
                continue;
            };
            let finding = entry.feedback.entry(item.name.clone()).or_default();
            let next = |asked: Time| asked + (asked - since).clamp(FIRST_LOOK, LONGEST_GAP);
            if clock.passed(finding.asked_at.map_or(since + FIRST_LOOK, next).max(since + FIRST_LOOK)) {
                finding.asked_at = Some(clock.now);
                clock.passed(next(clock.now));
                self.send(key, act, clock, |_| Some(request));
            }
        }
    }

    pub(super) fn cause_replied(&mut self, key: &Key, act: &Act, item: &str, reply: &Reply) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        let Some(status) = entry.record.item(item) else { return };
        let cause = match (act, reply) {
            (Act::ReadEvents(..), Reply::Done { body, .. }) => {
                latest_warning(body, &status.object_name, status.due_at.unwrap_or_default())
            }
            (Act::CheckPod(..), Reply::Refused { code, message })
                if is_permanent(*code, message) || message.contains("exceeded quota") =>
            {
                let message = message.replace(&format!(" \"muster-check-{}\"", key.uid), "");
                Some(format!("a dry run of its first pod was refused: {message}"))
            }
            (Act::CheckPod(..), Reply::Done { .. }) => None,
            _ => return,
        };
        entry.feedback.entry(item.to_owned()).or_default().cause = cause;
    }

    /// A request about a wrapper's pods or objects that keeps being refused, a deletion before any other.
    pub(super) fn refusal(&self, key: &Key, entry: &Entry, clock: &Clock) -> Option<String> {
        let refusals = self.writer.refusals(key, clock).filter_map(|(act, words)| {
            let (verb, uid) = match act {
                Act::Ungate(uid) => ("lift the scheduling gate of", uid),
                Act::Join(uid) => ("label", uid),
                Act::Delete(uid) | Act::Force(uid, _) => (DELETE, uid),
                Act::RemoveFinalizer(uid) | Act::Untrack(uid) => ("remove a finalizer from", uid),
                Act::Grow(uid, _) => ("scale", uid),
                _ => return None,
            };
            let pod = || self.index.pod(&Key { namespace: key.namespace.clone(), uid: uid.clone() });
            let object =
                self.index.object(uid).map(ToString::to_string).or_else(|| Some(format!("Pod {}", pod()?.name)));
            Some(format!("{verb} {}: {words}", object.or((*uid == key.uid).then(|| "it".into()))?))
        });
        refusals.min_by_key(|refusal| !refusal.starts_with(DELETE)).or_else(|| self.stored_refusal(key, entry, clock))
    }

    /// A new leader goes by the refusal that the last one stored, until it has tried for itself.
    fn stored_refusal(&self, key: &Key, entry: &Entry, clock: &Clock) -> Option<String> {
        let refusal = noted_refusal(&entry.record).filter(|_| !self.writer.has_only_succeeded(key))?;
        (!clock.passed(self.present_since + FIRST_TRIES)).then(|| refusal.to_owned())
    }

    /// A wrapper whose status cannot be written can be told only by an event.
    pub(super) fn tell_of_refused_status(&mut self, key: &Key, message: String, now: Time) {
        let Some(entry) = self.entries.get(key) else { return };
        let notice = muster_dialects::KubeEvent { warning: true, reason: "StatusRefused", message };
        self.metrics.events_dropped.inc_by(self.events.announce(&entry.owner, vec![notice], now) as u64);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_cause_is_the_latest_warning_of_this_attempt_about_the_object_or_what_is_named_after_it() {
        let event = |name: &str, second: u32| {
            let at = format!("2026-01-01T00:00:{second:02}Z");
            json!({"involvedObject": {"kind": "ReplicaSet", "name": name}, "reason": "FailedCreate", "message": second.to_string(), "lastTimestamp": at})
        };
        let due = Time::try_from("2026-01-01T00:00:10Z".to_owned()).unwrap();
        let cause = |events: &[_]| latest_warning(&json!({"items": events}).to_string(), "web", due);
        assert_eq!(cause(&[event("web-5d", 9), event("webhook", 30)]), None);
        let found = cause(&[event("web-5d", 20), event("web-5d", 11), event("webhook", 30)]);
        assert_eq!(found.unwrap(), "ReplicaSet web-5d: FailedCreate: 20");
    }
}
