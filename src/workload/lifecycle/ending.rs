//! What follows the end of an attempt: a final state, or another attempt.

use muster_api::{
    Backoff, OnPreemption, Reason, Restart, RestartPolicy, Span, State, Time, Why, WrapperStatus,
};

use super::record::enter;
use super::{StepInput, existing, failing, stock};

const RETRIES: u32 = 3;
/// The longest pause through which a wrapper keeps its booking.
const SHORT_PAUSE: Span = Span::seconds(60);
/// An eviction after an attempt of this length is not counted as a repeated one, so the next attempt needs no pause.
const HEALTHY_ATTEMPT: Span = Span::seconds(900);

enum AfterAttempt {
    Final,
    /// Another attempt, which uses up no retry.
    FreeRetry,
    Retry,
}

fn after_attempt(restart: &Restart, reason: Reason) -> AfterAttempt {
    use RestartPolicy::{Always, Never, OnFailure};
    match (reason, restart.policy) {
        (Reason::Preempted | Reason::RoomLost | Reason::ProvisioningFailed, _)
            if restart.on_preemption == OnPreemption::Requeue =>
        {
            AfterAttempt::FreeRetry
        }
        _ if Reason::RETRIABLE.contains(&reason)
            && restart
                .rules
                .iter()
                .any(|rule| rule.reasons.contains(&reason)) =>
        {
            AfterAttempt::Retry
        }
        (_, Never) => AfterAttempt::Final,
        (Reason::Disrupted | Reason::NodeUnhealthy, _) => AfterAttempt::FreeRetry,
        (
            Reason::NodeFailure
            | Reason::StartTimeout
            | Reason::ReadyTimeout
            | Reason::BelowMinAvailable,
            _,
        )
        | (Reason::ItemFailed | Reason::ItemMissing, OnFailure | Always)
        | (Reason::Completed, Always) => AfterAttempt::Retry,
        _ => AfterAttempt::Final,
    }
}

fn limit(restart: &Restart) -> u32 {
    match restart.limit {
        Some(limit) => limit.try_into().unwrap_or(u32::MAX),
        None if restart.policy == RestartPolicy::Always => u32::MAX,
        None => RETRIES,
    }
}

/// Uses up a retry and returns the pause before it, or else the limit that allows no more.
fn take_retry(restart: &Restart, record: &mut WrapperStatus, reason: Reason) -> Result<Span, u32> {
    record.retries_by_rule.resize(restart.rules.len(), 0);
    let listing = restart
        .rules
        .iter()
        .zip(&record.retries_by_rule)
        .filter(|(rule, _)| rule.reasons.contains(&reason));
    let mut limits = listing
        .clone()
        .filter_map(|(rule, used)| Some((rule.limit?, *used)))
        .chain([(limit(restart), record.retries)]);
    if let Some((limit, _)) = limits.find(|(limit, used)| used >= limit) {
        return Err(limit);
    }
    let own = listing
        .clone()
        .find_map(|(rule, used)| Some((rule.backoff.as_ref()?, *used)));
    let (backoff, steps) = own.unwrap_or((&restart.backoff, record.retries));
    record.retries += 1;
    for (rule, used) in restart.rules.iter().zip(&mut record.retries_by_rule) {
        *used = if rule.reasons.contains(&reason) {
            used.saturating_add(1)
        } else if rule.consecutive {
            0
        } else {
            *used
        };
    }
    Ok(backoff.pause(if reason == Reason::Completed {
        0
    } else {
        steps
    }))
}

/// The pause before another attempt, if `restart` allows one after this end. A retry that it uses is counted in `record`.
pub fn retry_after(restart: &Restart, record: &mut WrapperStatus, reason: Reason) -> Option<Span> {
    match after_attempt(restart, reason) {
        AfterAttempt::Final => None,
        AfterAttempt::FreeRetry => Some(Span::ZERO),
        AfterAttempt::Retry => take_retry(restart, record, reason).ok(),
    }
}

/// The pause before a retry that `restart.limit` does not count. It grows while the cluster ends one short attempt
/// after another, which would otherwise loop at full speed. A preempted wrapper gets none, since it waits in its queue.
fn free_retry_pause(record: &WrapperStatus, reason: Reason, now: Time) -> Option<Span> {
    let is_repeat = |reason, lasted| {
        matches!(
            reason,
            Reason::Disrupted
                | Reason::NodeUnhealthy
                | Reason::RoomLost
                | Reason::ProvisioningFailed
        ) && lasted < HEALTHY_ATTEMPT
    };
    let earlier = record
        .history
        .iter()
        .rev()
        .take_while(|past| is_repeat(past.reason, past.ended_at - past.admitted_at));
    let steps = (earlier.count() as u32)
        .checked_sub(1)
        .filter(|_| is_repeat(reason, now - record.admitted_at.unwrap_or(now)))?;
    Some(Backoff::default().pause(steps))
}

/// Whether the wrapper has a booking that it could keep for its next attempt. With a back end, that is not Muster's
/// decision.
fn has_room_to_keep(record: &WrapperStatus) -> bool {
    (record.state.is_active() || record.is_keeping_room()) && record.backend.is_none()
}

pub fn end_attempt(input: &StepInput, record: &mut WrapperStatus, mut why: Why) {
    let (restart, now) = (&input.spec.restart, input.clock.now);
    let succeeded = why.reason == Reason::Completed;
    let last = if succeeded {
        State::Completed
    } else {
        State::Failed
    };
    // A pending timeout also ends here. It must not reset the retries by the admission time of an earlier attempt.
    let admitted_at = record.admitted_at.filter(|_| record.state.is_active());
    if restart
        .reset_after
        .zip(admitted_at)
        .is_some_and(|(long, admitted)| now - admitted >= long)
    {
        (record.retries, record.retries_by_rule) = (0, Vec::new());
    }
    if record.state.is_active() {
        stock::note_end(input, record, why.reason);
    }
    let after = match why.reason {
        // Nothing has been created, so nothing is run twice, whatever the policy.
        Reason::ProvisioningFailed if input.awaits_first_nodes(record) => AfterAttempt::FreeRetry,
        reason => after_attempt(restart, reason),
    };
    let state = match after {
        _ if existing::has_finished(input) => last,
        AfterAttempt::Final => last,
        AfterAttempt::FreeRetry => {
            record.retry_at = free_retry_pause(record, why.reason, now).map(|pause| now + pause);
            State::Requeuing
        }
        AfterAttempt::Retry if let Some(code) = failing::final_code(input, record, why.reason) => {
            why.message += &format!("; exit code {code} allows no retry");
            last
        }
        AfterAttempt::Retry => match take_retry(restart, record, why.reason) {
            Ok(pause) => {
                record.retry_at = Some(now + pause);
                State::Requeuing
            }
            Err(limit) => {
                record.retries_exhausted = !succeeded;
                why.message += &format!("; no retry is left (the limit is {limit})");
                last
            }
        },
    };
    let has_crashed = matches!(
        why.reason,
        Reason::ItemFailed | Reason::ItemMissing | Reason::NodeFailure | Reason::Disrupted
    );
    let is_back_soon =
        state == State::Requeuing && record.retry_at.is_none_or(|at| at - now <= SHORT_PAUSE);
    record.keeps_room = has_crashed && is_back_soon && has_room_to_keep(record);
    enter(record, state, why, now);
}

/// Resets the record as for a new wrapper. Only the attempt number goes on: it labels pods, so it must never repeat.
pub fn restart_after_edit(record: &mut WrapperStatus, revision: &str, now: Time) {
    (
        record.retries,
        record.retries_by_rule,
        record.retries_exhausted,
    ) = (0, Vec::new(), false);
    (record.first_admitted_at, record.retry_at, record.keeps_room) =
        (None, None, has_room_to_keep(record));
    // A wrapper that is edited while it runs keeps its age in the queue, in case it has grown and must wait again.
    if !record.keeps_room {
        record.queued_at = Some(now);
    }
    (record.attempts_before_edit, record.spec_hash) = (record.attempt, revision.to_owned());
    if !matches!(record.state, State::Pending | State::Suspended) {
        enter(
            record,
            State::Requeuing,
            Why::new(Reason::SpecChanged, "its spec was edited"),
            now,
        );
    }
}

pub fn total_timeout(input: &StepInput, record: &WrapperStatus) -> Option<Why> {
    let limit = input.clock.expired(
        record.first_admitted_at.map(|at| record.timed_from(at)),
        input.timeouts.total,
    )?;
    Some(Why::new(
        Reason::RunTimeout,
        format!("it did not end within {limit} of its first admission"),
    ))
}
