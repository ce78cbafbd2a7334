//! The room of bare pods that have failed or were deleted. Nothing is bound to replace them.

use muster_api::{ItemStatus, Span};

use super::input::START_TIMEOUT;
use super::{ObservedItem, StepInput};
use crate::item::Item;

/// For each group of bare pods that has more room booked than pods to use it: its position, and how many pods it has.
fn short_of_pods(item: &Item, seen: &ObservedItem, status: &ItemStatus) -> Vec<(usize, u32)> {
    if !item.existing.as_ref().is_some_and(|work| work.is_pods()) {
        return Vec::new();
    }
    let groups = item.groups.iter().zip(&status.task_groups).enumerate();
    let short = groups.filter_map(|(at, (group, recorded))| {
        let members = seen.pods.iter().filter(|pod| pod.is_in(&group.name));
        let pods = members.chain(seen.joining_pods(at));
        let present = pods.filter(|pod| pod.is_staying()).count() as u32;
        (present < recorded.booked_pods().min(seen.can_run(item, group)?)).then_some((at, present))
    });
    short.collect()
}

/// Whether a gang of pods holds room for a pod that it has lost.
pub fn awaits_replacement(item: &Item, seen: &ObservedItem, status: &ItemStatus) -> bool {
    !short_of_pods(item, seen, status).is_empty()
}

/// Gives back the room of bare pods that are lost. A gang's user may replace a pod, and gets the start timeout to do so.
/// The other pods go on, since the lost one may have succeeded before it was deleted.
pub fn release(input: &StepInput, item: &Item, seen: &ObservedItem, status: &mut ItemStatus) {
    let short = short_of_pods(item, seen, status);
    let is_gang = item
        .existing
        .as_ref()
        .is_some_and(|work| work.is_gang_of_pods());
    let limit = input.start_timeout().filter(|limit| *limit > Span::ZERO);
    let limit = Some(limit.unwrap_or(START_TIMEOUT));
    if short.is_empty()
        || (is_gang
            && input
                .clock
                .expired_excluding_downtime(status.short_since, limit)
                .is_none())
    {
        return;
    }
    for (at, present) in short {
        status.task_groups[at].booked = Some(present);
    }
    status.short_since = None;
}
