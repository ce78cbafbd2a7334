//! The notice before an eviction, and the checkpoints that a job reports.
//!
//! A notice is stored in the record, so it outlasts a restart. When it runs out and nobody waits for the room any more,
//! it is withdrawn.

use std::sync::Arc;

use muster_api::{EvictionNotice, QueueState, Span, Time, WrapperStatus, labels};
use muster_dispatch::Dispatcher;
use muster_workload::lifecycle::{Clock, Observed, Verdict};
use muster_workload::view::{Phase, Pod};
use serde_json::json;

use super::entry::Entry;
use crate::protocol::{Action, Request};
use crate::reconcile::outbox::Outbox;
use crate::reconcile::removal;

/// How far a node's clock may be ahead of the controller's.
const CLOCK_SKEW: Span = Span::seconds(60);

/// Copies into the record the latest checkpoint that the object, or a pod of this attempt, reports.
pub fn note_checkpoint(entry: &mut Entry, observed: &Observed, now: Time) {
    let Some(admitted) = entry
        .record
        .admitted_at
        .filter(|_| entry.record.state.is_active())
    else {
        return;
    };
    let pods = observed.pods.iter().chain(&observed.charged_only_pods);
    let of_pods = pods.filter_map(|pod| pod.checkpointing.as_ref()?.checkpointed_at.as_ref());
    let own = entry.object.meta.annotations.get(labels::CHECKPOINTED_AT);
    for text in of_pods.chain(own) {
        let cause = match Time::try_from(text.trim().to_owned()) {
            Ok(time) if time > now + CLOCK_SKEW => "it is in the future",
            Ok(time) => {
                if time > entry.record.checkpointed_at.unwrap_or(admitted) {
                    Arc::make_mut(&mut entry.record).checkpointed_at = Some(time);
                }
                continue;
            }
            Err(_) => "it is not a time such as 2030-01-31T12:00:00Z",
        };
        let warning = format!(
            "the annotation {} is ignored: {cause}",
            labels::CHECKPOINTED_AT
        );
        if !entry.record.warnings.contains(&warning) {
            Arc::make_mut(&mut entry.record).warnings.push(warning);
        }
    }
}

/// Turns an eviction into a notice, and a notice that has run out into an eviction.
pub fn verdict(
    verdict: Verdict,
    entry: &Entry,
    observed: &Observed,
    dispatcher: &mut Dispatcher,
    clock: &Clock,
) -> Verdict {
    let (record, now) = (&entry.record, clock.now);
    let notice = match (&record.eviction_notice, &verdict) {
        (_, Verdict::Unhealthy(_)) => return verdict,
        (Some(notice), _) => notice,
        (None, Verdict::Evict(message)) if record.state.is_active() => {
            let length = dispatcher.queues().effective_spec(&record.queue).notice();
            let mut pods = observed.pods.iter().chain(&observed.charged_only_pods);
            if length == Span::ZERO || !pods.any(|pod| pod.phase == Phase::Running) {
                return verdict;
            }
            return Verdict::Notice(EvictionNotice {
                given_at: now.whole_seconds(),
                evict_at: (now + length + Span::millis(999)).whole_seconds(),
                message: message.clone(),
            });
        }
        (None, _) => return verdict,
    };
    let is_due = record.checkpointed_at >= Some(notice.given_at) || clock.passed(notice.evict_at);
    if !is_due {
        return Verdict::Notice(notice.clone());
    }
    // A new leader knows who waits only after its first cycle.
    if dispatcher.meter().began().is_none() {
        clock.passed(now + Span::seconds(1));
        return Verdict::Notice(notice.clone());
    }
    let (key, spec) = (
        entry.key(),
        dispatcher.queues().effective_spec(&record.queue),
    );
    if spec.state.0 == QueueState::Draining || dispatcher.is_awaited(&key) {
        return Verdict::Evict(notice.message.clone());
    }
    dispatcher.spare(&key);
    Verdict::Nothing
}

/// Gives running pods the time of their eviction as an annotation, or removes that.
pub fn tell_pods<'a>(
    record: &WrapperStatus,
    pods: impl Iterator<Item = &'a Arc<Pod>>,
    out: &mut Outbox,
) {
    let wanted = record
        .eviction_notice
        .as_ref()
        .map(|notice| notice.evict_at.to_string());
    for pod in pods.filter(|pod| record.state.is_active() && pod.is_staying()) {
        let told = pod
            .checkpointing
            .as_ref()
            .and_then(|own| own.evict_at.as_ref());
        if told != wanted.as_ref() {
            let action =
                Action::GiveNotice(pod.uid.clone(), wanted.clone().unwrap_or_default().into());
            let patch = json!({"metadata": {"annotations": {labels::EVICT_AT: wanted}}});
            out.send(action, || {
                Request::patch(&removal::pod_path(pod), &pod.uid, patch)
            });
        }
    }
}
