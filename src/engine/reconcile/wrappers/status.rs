//! Writes a wrapper's status, takes the reply, and makes the Events that tell of the change.

use muster_api::{Reason, Span, State, WrapperStatus};
use muster_dialects::{KubeEvent, Report, edits, read_status};
use muster_workload::lifecycle::StepInput;
use muster_workload::view::Raw;

use super::entry::{Entry, Sent, StatusRefusal, fingerprint};
use super::existing;
use crate::protocol::{Action, Reply, Request, RequestError, Transient};
use crate::reconcile::outbox::Outbox;
use crate::writes::{Due, STATUS_GAP};

/// The longest time between two messages of a waiting wrapper whose numbers have changed.
const LONGEST_GAP: Span = Span::seconds(300);
const BACKOFF_AFTER_REFUSAL: Span = Span::seconds(30);

/// A status without a decision is written only if it differs from the stored one, and counts against the rate limit.
pub fn write(entry: &mut Entry, input: &StepInput, has_decision: bool, out: &mut Outbox) {
    if !out.may_send(Action::Status) {
        return;
    }
    let (key, now, record, stored) = (out.key(), input.clock.now, &entry.record, &entry.stored);
    let report = Report {
        object: &entry.object,
        spec: input.spec,
        record,
        observed: input.observed,
        now,
    };
    let status = entry.dialect.status(&report);
    let fingerprint = fingerprint(&status);
    if !has_decision {
        if fingerprint == entry.status_writes.stored_fingerprint {
            return;
        }
        // The longer a wrapper has waited, the less a change in the numbers of its message matters.
        let only_numbers = record.state == State::Pending
            && (record.reason, record.observed_generation)
                == (stored.reason, stored.observed_generation);
        let due = entry.status_writes.sent_at
            + (now - record.since)
                .divided_by(10)
                .clamp(STATUS_GAP, LONGEST_GAP);
        if only_numbers && now < due {
            return out
                .writes()
                .statuses()
                .defer(&Due::Waiting(key.clone()), due);
        }
        out.writes().count_deferred_write(now);
    }
    out.writes().statuses().forget_wrapper(key);
    let before = read_status(&entry.object)
        .ok()
        .flatten()
        .unwrap_or_default();
    let mut events = with_standard_events(
        entry.dialect.events(&entry.owner.name, &before, &status),
        stored,
        record,
    );
    events.retain(|_| entry.existing.is_none() || existing::is_worth_an_event(stored, record));
    out.send(Action::Status, || {
        Request::status(entry.owner.names, &entry.object.meta, status)
    });
    (entry.status_writes.sent, entry.status_writes.sent_at) = (
        Some(Sent {
            record: record.clone(),
            fingerprint,
            events,
        }),
        now,
    );
}

/// Returns the object as stored, if the write has worked.
pub fn take_reply(entry: &mut Entry, reply: &Reply, out: &mut Outbox) -> Option<Raw> {
    if let Some(object) = reply.object() {
        // A write that changed nothing makes no new version, so no update would confirm it.
        if let Some(sent) = entry
            .status_writes
            .sent
            .take_if(|_| object.meta.version() == entry.object.meta.version())
        {
            entry.status_writes.stored_fingerprint = sent.fingerprint;
        }
        entry.status_writes.refusal = None;
        return Some(object);
    }
    entry.status_writes.stored_fingerprint = 0;
    let error = reply.objection()?;
    let (message, is_too_large) = (
        format!("the API server refused its status: {error}"),
        reply.is_too_large(),
    );
    // A wrapper whose admission cannot be stored must not keep its room from others.
    let may_last = matches!(
        error,
        RequestError::Permanent(..) | RequestError::Transient(Transient::ServerRefused, _)
    );
    if entry.is_being_admitted() && (may_last || is_too_large) {
        entry.revert();
        entry.status_writes.backoff_until = out.clock().now + BACKOFF_AFTER_REFUSAL;
    }
    // Only an Event can tell the user, since the status cannot be written.
    if entry
        .status_writes
        .refusal
        .as_ref()
        .is_none_or(|known| known.message != message)
    {
        out.emit(
            &entry.owner,
            vec![KubeEvent {
                warning: true,
                reason: "StatusRefused",
                message: message.clone(),
            }],
        );
    }
    entry.status_writes.refusal = Some(StatusRefusal {
        message,
        is_too_large,
    });
    None
}

/// The Event for a change from one stored record to the next, whatever the dialect.
fn standard_event(before: &WrapperStatus, after: &WrapperStatus) -> Option<KubeEvent> {
    let tell = |warning, reason, message| {
        Some(KubeEvent {
            warning,
            reason,
            message,
        })
    };
    let why = [after.reason.to_string(), after.message.clone()].join(if after.message.is_empty() {
        ""
    } else {
        ": "
    });
    match after.state {
        _ if after.attempt > before.attempt => tell(
            false,
            "Admitted",
            format!(
                "attempt {} was admitted to queue {}{}",
                after.attempt,
                after.queue,
                after
                    .flavor
                    .as_ref()
                    .map(|name| format!(", in flavor {name}"))
                    .unwrap_or_default()
            ),
        ),
        State::Pending if ![before.reason, Reason::Queued].contains(&after.reason) => {
            tell(false, "Waiting", why)
        }
        _ if let Some(notice) = after
            .eviction_notice
            .as_ref()
            .filter(|_| before.eviction_notice.is_none()) =>
        {
            tell(true, "EvictionNotice", notice.describe())
        }
        state if state == before.state => None,
        State::Requeuing | State::Failed if after.reason == Reason::Preempted => {
            tell(true, "Preempted", after.message.clone())
        }
        State::Requeuing => tell(after.reason != Reason::Completed, "Requeued", why),
        State::Suspended => tell(
            false,
            "Suspended",
            "it is out of line until it is resumed".into(),
        ),
        State::Completed => tell(
            false,
            "Completed",
            format!("attempt {} completed", after.attempt),
        ),
        State::Failed => tell(true, "Failed", why),
        State::Pending | State::Starting | State::Running | State::RunningHoldCompletion => None,
    }
}

/// A dialect's own Events replace Muster's, apart from those about the queue, which no original operator has.
fn with_standard_events(
    mut own: Vec<KubeEvent>,
    before: &WrapperStatus,
    after: &WrapperStatus,
) -> Vec<KubeEvent> {
    let standard = standard_event(before, after);
    own.extend(standard.filter(|event| {
        own.is_empty() || matches!(event.reason, "Waiting" | "Preempted" | "EvictionNotice")
    }));
    let warning =
        edits::invalid_edit(after).filter(|warning| edits::invalid_edit(before) != Some(warning));
    own.extend(warning.map(|message| KubeEvent {
        warning: true,
        reason: "InvalidEdit",
        message: message.clone(),
    }));
    own
}

#[cfg(test)]
mod tests {
    use super::*;
    use muster_api::testing::yaml;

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
        let told = records
            .windows(2)
            .filter_map(|pair| standard_event(&yaml(pair[0]), &yaml(pair[1])));
        assert_eq!(
            Vec::from_iter(told.map(|event| (event.reason, event.warning))),
            [
                ("Waiting", false),
                ("Admitted", false),
                ("Preempted", true),
                ("Admitted", false),
                ("Failed", true)
            ]
        );
    }
}
