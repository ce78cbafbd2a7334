//! Derives the state and message of an unfinished item from its pods.

use muster_api::{ItemState, ItemStatus, Reason, Why};

use super::{ObservedItem, StepInput, Verdict, size};
use crate::item::Item;
use crate::view::{Phase, Pod};

/// The reason and message of the oldest pod that reports a problem.
pub fn trouble<'a>(pods: impl Iterator<Item = &'a Pod>) -> Option<String> {
    let troubled = pods.filter_map(|pod| Some((pod, pod.trouble.as_ref()?)));
    let (pod, (reason, message)) = troubled.min_by_key(|(pod, _)| (pod.created, &pod.name))?;
    Some(
        format!("pod {}: {reason}: {message}", pod.name)
            .trim_end_matches([':', ' '])
            .to_owned(),
    )
}

/// How many running pods the item lacks. A nested wrapper replaces its own pods, but is still reported as short until
/// it has.
fn missing(item: &Item, seen: &ObservedItem, status: &ItemStatus) -> u32 {
    if item.is_wrapper {
        let running = seen
            .pods
            .iter()
            .filter(|pod| pod.phase == Phase::Running && pod.deleted.is_none())
            .count();
        let needed: u32 = item
            .groups
            .iter()
            .map(|group| size::needed(item, group, seen))
            .sum();
        return needed.saturating_sub(running as u32);
    }
    size::short_groups(item, seen, status)
        .map(|short| short.needed - short.running)
        .sum()
}

/// An item stays Running once its pods have come up. If it then has too few, its reason and message say so.
pub fn pods_state(
    input: &StepInput,
    item: &Item,
    seen: &ObservedItem,
    status: &ItemStatus,
) -> (ItemState, Why) {
    let came_up = |group: &str| {
        let started = seen
            .pods
            .iter()
            .filter(|pod| pod.is_in(group) && pod.phase != Phase::Pending && pod.loss.is_none());
        // The successes of a user's own Job may be those of earlier attempts.
        let progress = seen.progress().filter(|_| item.existing.is_none());
        (started.count() as u32).max(progress.map_or(0, |progress| {
            progress.succeeded.saturating_add(status.pods.running)
        }))
    };
    let (up, expected) = item.groups.iter().fold((0, 0), |(up, expected), group| {
        let needed = size::needed(item, group, seen);
        (up + came_up(&group.name).min(needed), expected + needed)
    });
    let state = if up == expected || status.state == ItemState::Running {
        ItemState::Running
    } else {
        ItemState::Starting
    };
    let missing = missing(item, seen, status);
    let counted = match state {
        ItemState::Starting => format!("{up} of {expected} pods are up"),
        _ if missing > 0 => format!("only {} of {expected} pods are running", expected - missing),
        _ => String::new(),
    };
    let gated = seen.pods.iter().any(|pod| pod.is_gated());
    let (reason, detail) = match (
        trouble(
            seen.pods
                .iter()
                .map(|pod| &**pod)
                .filter(|pod| pod.is_live()),
        ),
        &input.verdict,
    ) {
        (Some(trouble), _) => (Reason::PodsPending, trouble),
        (None, Verdict::Wait(why)) if gated => (Reason::PodsGated, why.message.clone()),
        _ if counted.is_empty() => (
            if item.expected_pods() == 0 {
                Reason::Created
            } else {
                Reason::PodsUp
            },
            String::new(),
        ),
        _ if let Some(cause) = &seen.cause => (Reason::Blocked, cause.clone()),
        _ => (Reason::PodsPending, String::new()),
    };
    let parts: Vec<_> = [counted, detail]
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect();
    (state, Why::new(reason, parts.join("; ")))
}

/// Whether a Running item says that it has too few pods.
pub fn is_short(item: &Item, seen: &ObservedItem, status: &ItemStatus) -> bool {
    status.state == ItemState::Running && missing(item, seen, status) > 0
}
