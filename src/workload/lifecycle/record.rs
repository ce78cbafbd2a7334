//! Changes to the record that every stage shares, and which of them must be stored before anything else happens.

use muster_api::{
    Condition, GroupStatus, ItemState, ItemStatus, PastAttempt, Reason, ResourceList, Role, State,
    Time, Why, WrapperStatus,
};

use crate::item::{Item, ValidatedItems};

const MAX_MESSAGE: usize = 1024;
const MAX_WARNINGS: usize = 32;
const HISTORY: usize = 5;

pub fn new_record(created: Time) -> WrapperStatus {
    WrapperStatus {
        since: created,
        ..WrapperStatus::default()
    }
}

/// Lists the items that the next attempt will have. `request` gives what is booked for a pod, by item and group.
pub fn list_items(
    record: &mut WrapperStatus,
    validated: &ValidatedItems,
    request: impl Fn(usize, usize) -> ResourceList,
) {
    let status = |(index, item): (usize, &Item)| {
        let groups = item
            .groups
            .iter()
            .enumerate()
            .map(|(position, group)| GroupStatus {
                name: group.name.clone(),
                min_member: group.min_member,
                booked: None,
                assignment: None,
                request: request(index, position),
                observed_request: record
                    .group(&item.name, &group.name)
                    .map(|g| g.observed_request.clone())
                    .unwrap_or_default(),
            });
        let mut status = ItemStatus {
            name: item.name.clone(),
            role: item.role,
            task_groups: groups.collect(),
            // An item that was idle when its attempt ended may never get another pod, and must still complete.
            idle_since: (record.item(&item.name))
                .and_then(|last| last.idle_since)
                .filter(|_| item.idle_timeout.is_some()),
            ..Default::default()
        };
        if let Some(target) = &item.target {
            status.api_version = target.api_version.clone();
            status.kind = target.kind.kind.to_string();
            status.object_name = target.name.clone();
        }
        status
    };
    record.items = validated.items.iter().enumerate().map(status).collect();
}

/// Begins an attempt with the items that `list_items` has listed.
pub fn admit(record: &mut WrapperStatus, validated: &ValidatedItems, now: Time) {
    enter(record, State::Starting, Why::new(Reason::Admitted, ""), now);
    record.attempt = record.attempt.saturating_add(1);
    record.admitted_at = Some(now);
    record.last_shrink.clear();
    (record.expected_run, record.checkpointed_at) = (None, None);
    // The total timeout spans attempts, so move its start by the downtime that was excused in the last one.
    record.first_admitted_at = Some(
        record
            .first_admitted_at
            .map_or(now, |first| record.timed_from(first)),
    );
    (record.excused, record.keeps_room) = (None, false);
    (record.flavor, record.provisioning) = (None, Vec::new());
    for (status, item) in record.items.iter_mut().zip(&validated.items) {
        status.due_at = item.after.is_empty().then_some(now);
        status.idle_since = status.idle_since.and(status.due_at);
        status.reason = if item.after.is_empty() {
            Reason::Creating
        } else {
            Reason::WaitingForItems
        };
    }
    summarise(record, now);
}

pub fn enter(record: &mut WrapperStatus, state: State, why: Why, now: Time) {
    if record.state != state {
        (
            record.since,
            record.place_in_line,
            record.estimated_start,
            record.reserved_at,
        ) = (now, None, None, None);
        (record.eviction_delayed_at, record.turn) = (None, None);
        record.reclaimed.clear();
        record
            .items
            .iter_mut()
            .flat_map(|item| &mut item.task_groups)
            .for_each(|group| group.assignment = None);
    }
    record.keeps_room &= matches!(state, State::Requeuing | State::Pending);
    if record.state.is_active() && !state.is_active() {
        close_attempt(record, state, &why, now);
    }
    (record.state, record.reason, record.message) = (state, why.reason, why.message);
}

fn close_attempt(record: &mut WrapperStatus, state: State, why: &Why, now: Time) {
    for item in record.items.iter_mut().filter(|item| !item.state.is_over()) {
        // Keep the item's message, which may quote the pod that caused the end.
        (item.state, item.reason) = (ItemState::Stopped, Reason::AttemptEnded);
    }
    record
        .items
        .iter_mut()
        .for_each(|item| item.short_since = None);
    (record.below_min_available_since, record.eviction_notice) = (None, None);
    if !state.is_final() {
        let (attempt, admitted_at) = (record.attempt, record.admitted_at.unwrap_or(now));
        if why.reason == Reason::Preempted {
            let before = record.lost_to_preemption.unwrap_or_default();
            record.lost_to_preemption =
                Some((now + before) - record.checkpointed_at.unwrap_or(admitted_at).min(now));
        }
        let mut message = why.message.clone();
        shorten(&mut message);
        record.history.push(PastAttempt {
            attempt,
            admitted_at,
            ended_at: now,
            reason: why.reason,
            message,
        });
        record
            .history
            .drain(..record.history.len().saturating_sub(HISTORY));
    }
}

fn shorten(message: &mut String) {
    if message.len() > MAX_MESSAGE {
        message.truncate(message.floor_char_boundary(MAX_MESSAGE - 3));
        message.push_str("...");
    }
}

fn bound(warnings: &mut Vec<String>, limit: usize) {
    if warnings.len() > limit {
        let more = warnings.len() - limit + 1;
        warnings.truncate(limit - 1);
        warnings.push(format!("and {more} more"));
    }
    warnings.iter_mut().for_each(shorten);
}

/// Fills in the derived fields (`tasks` and the conditions), and truncates outside text so that the status stays small.
pub fn summarise(record: &mut WrapperStatus, now: Time) {
    shorten(&mut record.message);
    bound(&mut record.warnings, MAX_WARNINGS);
    for item in &mut record.items {
        shorten(&mut item.message);
        bound(&mut item.warnings, 4);
    }
    let tasks = record.items.iter().filter(|item| item.role == Role::Task);
    let complete = tasks
        .clone()
        .filter(|item| item.state == ItemState::Complete)
        .count();
    record.tasks = Some(tasks.count())
        .filter(|all| *all > 0)
        .map(|all| format!("{complete}/{all}"))
        .unwrap_or_default();

    let state = record.state;
    let failure = if state == State::Failed {
        record.message.as_str()
    } else {
        ""
    };
    let conditions = vec![
        Condition::new("Admitted", state.is_active(), record.reason, ""),
        Condition::new(
            "Running",
            state.is_active() && state != State::Starting,
            record.reason,
            "",
        ),
        Condition::new("Completed", state == State::Completed, record.reason, ""),
        Condition::new("Failed", state == State::Failed, record.reason, failure),
        Condition::new("Finished", state.is_final(), record.reason, ""),
    ];
    record.conditions = Condition::dated(
        conditions,
        &record.conditions,
        record.observed_generation,
        now,
    );
}

/// Whether `next` holds a decision that a crash must not undo, and so must be stored before any effect. Other
/// differences are informational, and may be written late.
pub fn must_be_stored(stored: &WrapperStatus, next: &WrapperStatus) -> bool {
    let decided = |item: &ItemStatus| (item.state.is_over().then_some(item.state), item.due_at);
    // A booking that fell because pods succeeded can be derived again after a restart. One that fell by a scale-down
    // cannot, if the object is scaled up again meanwhile.
    let is_scaled_down = |(before, item): (&ItemStatus, &ItemStatus)| {
        before
            .task_groups
            .iter()
            .zip(&item.task_groups)
            .any(|(before, group)| {
                group.booked_pods() < before.booked_pods()
                    && group.booked_pods().saturating_add(item.pods.succeeded)
                        < before.booked_pods()
            })
    };
    (stored.state, stored.attempt, stored.attempts_before_edit)
        != (next.state, next.attempt, next.attempts_before_edit)
        || stored.is_keeping_room() != next.is_keeping_room()
        || stored.eviction_notice != next.eviction_notice
        || (stored.excused, &stored.reclaimed) != (next.excused, &next.reclaimed)
        || (next.state.is_active() && stored.items.iter().zip(&next.items).any(is_scaled_down))
        || (next.state.is_active() && stored.provisioning != next.provisioning)
        || (next.reason == Reason::Preempting && stored.reason != Reason::Preempting)
        || (next.state.is_active()
            && !stored
                .items
                .iter()
                .map(decided)
                .eq(next.items.iter().map(decided)))
}
