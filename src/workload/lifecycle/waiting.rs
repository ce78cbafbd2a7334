//! The states without an attempt: in line, suspended, and between two attempts.

use muster_api::{Reason, Span, State, Why, WrapperStatus};

use super::ending::{end_attempt, total_timeout};
use super::record::enter;
use super::{Clock, Situation, Verdict};

/// How long a wrapper that has kept its booking goes first in line. It takes its room back at once, or has lost it.
const RETURNING: Span = Span::seconds(30);
/// A teardown that takes longer than this is stuck, and keeps no room.
const LONGEST_RESTART: Span = Span::seconds(600);
/// After an absence of Muster, waiting wrappers get this long to be admitted, or their pending timeout if that is less.
const SECOND_CHANCE: Span = Span::seconds(600);

/// Whether it is in line only to take back the room that it has kept since its last attempt.
pub fn is_returning(record: &WrapperStatus, clock: &Clock) -> bool {
    record.keeps_room
        && record.state == State::Pending
        && !clock.passed(clock.not_before_return(record.since) + RETURNING)
}

fn pending_timeout(situation: &Situation, record: &WrapperStatus) -> Option<Span> {
    let (clock, since) = (situation.clock, Some(record.since));
    let limit = clock.expired(since, situation.timeouts.pending)?;
    clock.expired_in_presence(since, Some(limit.min(SECOND_CHANCE))).map(|_| limit)
}

pub fn suspended() -> Why {
    Why::new(Reason::Suspended, "spec.suspend or the annotation muster.dev/suspend is true")
}

pub fn in_line(situation: &Situation, record: &mut WrapperStatus) {
    let clock = situation.clock;
    record.keeps_room = is_returning(record, clock);
    let waits = match (&situation.verdict, situation.observed.leftover()) {
        (_, Some(leftover)) => Why::new(Reason::OldObjectsRemain, format!("the last attempt still has {leftover}")),
        (Verdict::Wait(why), None) => why.clone(),
        // After a restart, the line must learn from the record that room was being cleared.
        _ if record.reason == Reason::Preempting => Why::new(record.reason, &record.message),
        _ => Why::default(),
    };
    let (state, why) = if let Verdict::Refuse(why) = &situation.verdict {
        (State::Failed, why.clone())
    } else if situation.spec.suspend {
        (State::Suspended, suspended())
    } else if let Some(why) = total_timeout(situation, record) {
        (State::Failed, why)
    } else if let Some(limit) = pending_timeout(situation, record) {
        // After a restart the line has not been tried yet, and only the record knows what it waited for.
        let last = if waits.message.is_empty() { &record.message } else { &waits.message };
        let message = format!("it was not admitted within {limit}: {last}");
        return end_attempt(situation, record, Why::new(Reason::PendingTimeout, message.trim_end_matches([':', ' '])));
    } else {
        (State::Pending, waits)
    };
    enter(record, state, why, clock.now);
}

pub fn between_attempts(situation: &Situation, record: &mut WrapperStatus) {
    let now = situation.clock.now;
    if situation.spec.suspend {
        record.retry_at = None;
        return enter(record, State::Suspended, suspended(), now);
    }
    if let Some(why) = total_timeout(situation, record) {
        return enter(record, State::Failed, why, now);
    }
    record.keeps_room = record.keeps_room
        && !matches!(situation.verdict, Verdict::Evict(_))
        && !situation.clock.passed(situation.clock.not_before_return(record.since) + LONGEST_RESTART);
    if record.state == State::Suspended {
        record.queued_at = Some(now);
    }
    let rested = record.retry_at.is_none_or(|at| situation.clock.passed(at));
    if rested && situation.observed.leftover().is_none() {
        record.retry_at = None;
        enter(record, State::Pending, Why::default(), now);
    } else if record.state == State::Suspended {
        enter(record, State::Requeuing, Why::new(Reason::OldObjectsRemain, "the last attempt is being removed"), now);
    }
}
