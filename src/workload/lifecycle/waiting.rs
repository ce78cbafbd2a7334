//! The states without an attempt: Pending, Suspended and Requeuing.

use muster_api::{Reason, Span, State, Why, WrapperStatus};

use super::ending::{end_attempt, total_timeout};
use super::record::enter;
use super::{Clock, StepInput, Verdict};

/// How long a wrapper that kept its booking through a restart goes ahead of the queue. If it is not admitted by then,
/// it waits like any other.
const READMISSION_WINDOW: Span = Span::seconds(30);
/// If removing the last attempt takes longer than this, the wrapper gives up the booking that it had kept.
const LONGEST_RESTART: Span = Span::seconds(600);
/// After the controller's downtime, a waiting wrapper gets this long to be admitted before its pending timeout fails
/// it.
const GRACE_AFTER_DOWNTIME: Span = Span::seconds(600);

/// Whether the wrapper is Pending only to be readmitted to the booking that it kept from its last attempt.
pub fn is_returning(record: &WrapperStatus, clock: &Clock) -> bool {
    record.keeps_room
        && record.state == State::Pending
        && !clock.passed(clock.excluding_downtime(record.since) + READMISSION_WINDOW)
}

fn pending_timeout(input: &StepInput, record: &WrapperStatus) -> Option<Span> {
    let (clock, since) = (input.clock, Some(record.since));
    let limit = clock.expired(since, input.timeouts.pending)?;
    clock
        .expired_excluding_downtime(since, Some(limit.min(GRACE_AFTER_DOWNTIME)))
        .map(|_| limit)
}

pub fn suspended() -> Why {
    Why::new(
        Reason::Suspended,
        "spec.suspend or the annotation muster.dev/suspend is true",
    )
}

pub fn while_pending(input: &StepInput, record: &mut WrapperStatus) {
    let clock = input.clock;
    record.keeps_room = is_returning(record, clock);
    let waits = match (&input.verdict, input.observed.leftover()) {
        (_, Some(leftover)) => Why::new(
            Reason::OldObjectsRemain,
            format!("the last attempt still has {leftover}"),
        ),
        (Verdict::Wait(why), None) => why.clone(),
        // Keep the reason Preempting: after a restart, it is how the dispatcher learns that victims were evicted for
        // this wrapper.
        _ if record.reason == Reason::Preempting => Why::new(record.reason, &record.message),
        _ => Why::default(),
    };
    let (state, why) = if let Verdict::Refuse(why) = &input.verdict {
        (State::Failed, why.clone())
    } else if input.spec.suspend {
        (State::Suspended, suspended())
    } else if let Some(why) = total_timeout(input, record) {
        (State::Failed, why)
    } else if let Some(limit) = pending_timeout(input, record) {
        // Right after a restart the dispatcher has given no reason yet, so use the one in the record.
        let last = if waits.message.is_empty() {
            &record.message
        } else {
            &waits.message
        };
        let message = format!("it was not admitted within {limit}: {last}");
        return end_attempt(
            input,
            record,
            Why::new(Reason::PendingTimeout, message.trim_end_matches([':', ' '])),
        );
    } else {
        (State::Pending, waits)
    };
    enter(record, state, why, clock.now);
}

pub fn between_attempts(input: &StepInput, record: &mut WrapperStatus) {
    let now = input.clock.now;
    if input.spec.suspend {
        record.retry_at = None;
        return enter(record, State::Suspended, suspended(), now);
    }
    if let Some(why) = total_timeout(input, record) {
        return enter(record, State::Failed, why, now);
    }
    record.keeps_room = record.keeps_room
        && !matches!(input.verdict, Verdict::Evict(_))
        && !input
            .clock
            .passed(input.clock.excluding_downtime(record.since) + LONGEST_RESTART);
    if record.state == State::Suspended {
        record.queued_at = Some(now);
    }
    let pause_is_over = record.retry_at.is_none_or(|at| input.clock.passed(at));
    if pause_is_over && input.observed.leftover().is_none() {
        record.retry_at = None;
        enter(record, State::Pending, Why::default(), now);
    } else if record.state == State::Suspended {
        enter(
            record,
            State::Requeuing,
            Why::new(
                Reason::OldObjectsRemain,
                "the last attempt is being removed",
            ),
            now,
        );
    }
}
