//! Describes a wrapper's attempts that are over, for the history.

use muster_api::usage::{Account, Outcome, Run, RunGroup};
use muster_api::{Reason, Span, Time, WrapperStatus};
use muster_dispatch::Queues;

use super::entry::Entry;
use super::{book, prepare};
use crate::cache::Cache;

/// A run with more task groups than this is kept only with its total size.
const MAX_GROUPS: usize = 8;

fn outcome(reason: Reason) -> Outcome {
    match reason {
        Reason::Completed | Reason::ItemFailed | Reason::RunTimeout => Outcome::Finished,
        Reason::Preempted => Outcome::Evicted,
        _ => Outcome::Interrupted,
    }
}

fn groups(entry: &Entry, record: &WrapperStatus) -> Vec<RunGroup> {
    let all = record.items.iter().flat_map(|item| &item.task_groups);
    let groups = all
        .filter(|group| group.min_member > 0)
        .map(|group| RunGroup {
            pods: group.min_member,
            resources: group.request.clone(),
        });
    let groups = Vec::from_iter(groups);
    let is_one_pod = matches!(groups[..], [RunGroup { pods: 1, .. }]);
    let has_stages = entry
        .spec
        .validated
        .items
        .iter()
        .any(|item| !item.after.is_empty());
    if is_one_pod || has_stages || groups.len() > MAX_GROUPS {
        return Vec::new();
    }
    groups
}

/// An attempt, from a record that has its size. `reason` is why it ended.
pub fn describe(
    entry: &Entry,
    record: &WrapperStatus,
    (admitted, ended, reason): (Time, Time, Reason),
    cache: &Cache,
    queues: &Queues,
) -> Run {
    let sort_key = book::sort_key(entry, cache, queues);
    Run {
        namespace: entry.owner.namespace.clone(),
        name: sort_key.name,
        account: Account {
            queue: record.queue.as_str().into(),
            user: sort_key.user,
            flavor: record.flavor.as_deref().unwrap_or_default().into(),
        },
        image: entry.image(),
        priority: sort_key.priority,
        timeout: prepare::timeouts(entry, queues)
            .run
            .filter(|run| *run > Span::ZERO),
        request: record.request.clone(),
        groups: groups(entry, record),
        submitted: sort_key.since,
        admitted,
        checkpointed: record
            .checkpointed_at
            .filter(|at| (admitted..=ended).contains(at)),
        ended,
        outcome: outcome(reason),
    }
}

/// The attempt that `before` was in, if that is over. `after` is `None` for a wrapper that is gone.
pub fn just_ended(
    entry: &Entry,
    (before, after): (&WrapperStatus, Option<&WrapperStatus>),
    now: Time,
    cache: &Cache,
    queues: &Queues,
) -> Option<Run> {
    let admitted = before
        .admitted_at
        .filter(|_| before.state.is_active() && entry.outer_key().is_none())?;
    // A TTL can delete plain work, and with it its Wrapper, before the end is stored.
    let last = after.unwrap_or(&entry.record);
    let (ended, reason) = match after {
        _ if !last.state.is_active() => (last.since, last.reason),
        Some(_) => return None,
        None => (now, Reason::AttemptEnded),
    };
    let run = describe(entry, before, (admitted, ended, reason), cache, queues);
    let checkpointed = last.checkpointed_at.map(|at| at.min(ended));
    Some(Run {
        checkpointed,
        ..run
    })
}

/// Whether `past_attempts` can have one that ended after this time. It needs no expanded record.
pub fn may_have_ended_since(record: &WrapperStatus, time: Time) -> bool {
    record.attempt > u32::from(record.state.is_active()) && record.since > time
}

/// The admission, the end and its reason of each attempt that a record tells of.
pub fn past_attempts(record: &WrapperStatus) -> impl Iterator<Item = (Time, Time, Reason)> {
    let is_listed = record
        .history
        .last()
        .is_some_and(|last| last.attempt == record.attempt);
    let last = record
        .admitted_at
        .filter(|_| record.state.is_final() && !is_listed);
    let earlier = record.history.iter();
    earlier
        .map(|past| (past.admitted_at, past.ended_at, past.reason))
        .chain(last.map(|admitted| (admitted, record.since, record.reason)))
}
