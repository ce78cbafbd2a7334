//! How many pods a task group needs now: what stays booked for it, and whether it has fallen below that.

use std::sync::Arc;

use muster_api::ItemStatus;

use super::ObservedItem;
use crate::item::{Group, Item, Source};
use crate::view::{Phase, Pod};

/// Lowers each group's booking to what can still run. It rises again only with pods that have passed the gate, because
/// the room may be another gang's by then.
///
/// An item with a successor keeps the booking of its finished pods, or other gangs would take the nodes before the
/// successor is due.
pub fn update_booking(
    item: &Item,
    seen: &ObservedItem,
    status: &mut ItemStatus,
    has_successor: bool,
) {
    for (group, recorded) in item.groups.iter().zip(&mut status.task_groups) {
        let (Some(size), held) = (seen.can_run(item, group), recorded.booked_pods()) else {
            continue;
        };
        let is_finishing = seen.is_finished() == Some(true)
            || seen.progress().is_some_and(|job| {
                size.saturating_add(job.succeeded) >= held && size == job.remaining
            });
        if !(has_successor && is_finishing && size < held) {
            let members = seen
                .pods
                .iter()
                .filter(|pod| pod.is_in(&group.name) && pod.is_ungated() && pod.deleted.is_none());
            let booked = size.min(held.max(members.count() as u32));
            recorded.booked = (booked < recorded.min_member).then_some(booked);
        }
    }
}

/// How many of a group's pods must be up.
pub fn needed(item: &Item, group: &Group, seen: &ObservedItem) -> u32 {
    seen.can_run(item, group)
        .map_or(group.expected, |size| size.min(group.expected))
}

/// Whether pods that a group needs are at the gate, and not only pods beyond those.
pub fn has_gated_members(item: &Item, seen: &ObservedItem) -> bool {
    item.groups.iter().any(|group| {
        let pods = seen
            .pods
            .iter()
            .filter(|pod| pod.is_in(&group.name) && pod.deleted.is_none());
        let (gated, others): (Vec<_>, Vec<_>) = pods
            .filter(|pod| pod.is_live())
            .partition(|pod| pod.is_gated());
        !gated.is_empty() && (others.len() as u32) < needed(item, group, seen)
    })
}

/// A group with fewer running pods than it needs.
pub struct Short<'a> {
    pub running: u32,
    pub needed: u32,
    /// Its pods that have not started.
    pub waiting: Vec<&'a Arc<Pod>>,
}

pub fn short_groups<'a>(
    item: &'a Item,
    seen: &'a ObservedItem,
    status: &ItemStatus,
) -> impl Iterator<Item = Short<'a>> + use<'a> {
    // A nested wrapper has its own timeouts for its pods.
    let groups = if item.is_wrapper || status.state.is_over() {
        &[]
    } else {
        &item.groups[..]
    };
    groups.iter().filter_map(move |group| {
        let in_phase = |phase| {
            seen.pods.iter().filter(move |pod| {
                pod.phase == phase && pod.is_in(&group.name) && pod.deleted.is_none()
            })
        };
        let (running, needed) = (
            in_phase(Phase::Running).count() as u32,
            needed(item, group, seen),
        );
        let (waiting, succeeded) = (
            Vec::from_iter(in_phase(Phase::Pending)),
            in_phase(Phase::Succeeded).count() as u32,
        );
        // `needed` already leaves out the successes in a Job's status, so count only those that the Job has not seen
        // yet.
        let finished = succeeded.saturating_sub(seen.progress().map_or(0, |job| job.succeeded));
        // Pods that something else makes, such as Spark's executors, may be gone because they are no longer wanted.
        let has_controller = item.target.is_some() && !item.is_pod();
        let is_wanted = !waiting.is_empty()
            || (has_controller && matches!(group.source, Source::Path(_) | Source::Existing));
        (is_wanted && running.saturating_add(finished) < needed).then_some(Short {
            running,
            needed,
            waiting,
        })
    })
}
