//! Finds out why an item does not start, where no object's status says so, in the words of whatever refused.
//!
//! A Job whose pods are refused and a pod whose volume cannot be mounted say so only in Events. A Spark driver whose
//! executors are refused says so only in its log, so one executor is tried in a dry run.

use muster_api::{ItemState, Reason, Span, Time, WrapperStatus};
use muster_workload::lifecycle::{ItemView, StepInput};
use muster_workload::view::{Gate, Key, Phase};
use serde::Deserialize;

use super::entry::Entry;
use crate::protocol::{Action, Collection, Reply, Request, RequestError, Transient};
use crate::reconcile::outbox::Outbox;

/// A usual start takes less than this, and so costs no request.
const FIRST_LOOK: Span = Span::seconds(10);
const LONGEST_GAP: Span = Span::seconds(120);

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
        kind == "Pod"
            || name
                .strip_prefix(object)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
    };
    let dated = events
        .items
        .iter()
        .filter_map(|event| Some((event.last_timestamp.or(event.event_time)?, event)));
    let relevant =
        dated.filter(|(at, event)| *at >= due.whole_seconds() && is_about(&event.involved_object));
    let (_, event) =
        relevant.max_by_key(|(at, event)| (event.involved_object.name == object, *at))?;
    let Subject { kind, name } = &event.involved_object;
    Some(format!(
        "{kind} {name}: {}: {}",
        event.reason, event.message
    ))
}

/// For an item that has too few pods up and does not say why: since when that is so, and the request that may tell.
fn question(
    key: &Key,
    input: &StepInput,
    record: &WrapperStatus,
    view: ItemView,
) -> Option<(Time, Action, Request)> {
    let (item, seen, status) = view;
    let is_unexplained = matches!(status.reason, Reason::PodsPending | Reason::Blocked)
        && !seen
            .pods
            .iter()
            .any(|pod| pod.is_live() && pod.trouble.is_some());
    if !is_unexplained || status.state.is_over() || item.is_wrapper {
        return None;
    }
    let events = |selector: String| {
        let path = Collection::all("v1", "events").path(&key.namespace);
        let request = Request::list(
            &path,
            &[
                ("fieldSelector", &format!("{selector},type=Warning")),
                ("limit", "500"),
            ],
        );
        (
            Action::ReadEvents(record.attempt, item.name.as_str().into()),
            request,
        )
    };
    let waiting = seen
        .pods
        .iter()
        .find(|pod| pod.phase == Phase::Pending && pod.gate == Gate::Open && pod.deleted.is_none());
    let (since, (action, request)) = match (waiting, item.made_by) {
        (Some(pod), _) => (
            pod.created,
            events(format!("involvedObject.uid={}", pod.uid)),
        ),
        (None, Some(maker))
            if seen.pods.is_empty() && input.validated.items[maker].target.is_some() =>
        {
            let (_, pod) = item.made_pod(&format!("muster-check-{}", key.uid))?;
            let request = Request::create(
                &Collection::all("v1", "pods").path(&key.namespace),
                &pod,
                true,
            );
            (
                record.items[maker].started_at?,
                (
                    Action::DryRunPod(record.attempt, item.name.as_str().into()),
                    request,
                ),
            )
        }
        (None, None) if item.target.is_some() && !item.is_pod() => {
            (status.due_at?, events("involvedObject.kind!=Pod".into()))
        }
        _ => return None,
    };
    Some((
        since,
        action,
        Request {
            is_background: true,
            ..request
        },
    ))
}

/// Asks about each item that is stuck, at growing intervals.
pub fn ask(entry: &mut Entry, input: &StepInput, out: &mut Outbox) {
    let (record, clock) = (entry.record.clone(), input.clock);
    for view @ (item, _, status) in input.items(&record).filter(|_| record.state.is_active()) {
        let Some((since, action, request)) = question(out.key(), input, &record, view) else {
            if let Some(feedback) = entry
                .feedback
                .get_mut(&item.name)
                .filter(|_| status.state == ItemState::Running)
            {
                feedback.cause = None;
            }
            continue;
        };
        let feedback = entry.item_feedback(&item.name);
        let gap_after = |asked: Time| (asked - since).clamp(FIRST_LOOK, LONGEST_GAP);
        let first = since + FIRST_LOOK;
        if clock.passed(
            feedback
                .asked_at
                .map_or(first, |asked| first.max(asked + gap_after(asked))),
        ) {
            feedback.asked_at = Some(clock.now);
            out.requeue_after(gap_after(clock.now));
            out.send(action, || request);
        }
    }
}

pub fn take_reply(entry: &mut Entry, action: &Action, item: &str, reply: &Reply) {
    let Some(status) = entry.record.item(item) else {
        return;
    };
    let cause = match (action, reply.error()) {
        (Action::ReadEvents(..), _) if let Reply::Done { body, .. } = reply => {
            latest_warning(body, &status.object_name, status.due_at.unwrap_or_default())
        }
        (
            Action::DryRunPod(..),
            Some(
                RequestError::Permanent(_, text)
                | RequestError::Transient(Transient::QuotaExceeded, text),
            ),
        ) => {
            let text = text.replace(&format!(" \"muster-check-{}\"", entry.owner.uid), "");
            Some(format!("a dry run of its first pod was refused: {text}"))
        }
        (Action::DryRunPod(..), None) => None,
        _ => return,
    };
    entry.item_feedback(item).cause = cause;
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_cause_is_the_latest_warning_of_this_attempt_about_the_object_or_what_is_named_after_it()
    {
        let event = |name: &str, second: u32| {
            let at = format!("2026-01-01T00:00:{second:02}Z");
            json!({"involvedObject": {"kind": "ReplicaSet", "name": name}, "reason": "FailedCreate", "message": second.to_string(), "lastTimestamp": at})
        };
        let due = Time::try_from("2026-01-01T00:00:10Z".to_owned()).unwrap();
        let cause =
            |events: &[_]| latest_warning(&json!({"items": events}).to_string(), "web", due);
        assert_eq!(cause(&[event("web-5d", 9), event("webhook", 30)]), None);
        let found = cause(&[
            event("web-5d", 20),
            event("web-5d", 11),
            event("webhook", 30),
        ]);
        assert_eq!(found.unwrap(), "ReplicaSet web-5d: FailedCreate: 20");
    }
}
