//! How a gang of bare pods ends if a driver creates them. Executors come and go, so none of them decides.

use std::sync::Arc;

use muster_api::{Driver, ItemState, Reason, Span, Why, WrapperStatus};

use super::{ObservedItem, StepInput, pods};
use crate::item::Item;
use crate::plain::DRIVER_GROUP;
use crate::view::Pod;

/// How long executors get to stop by themselves after their driver has ended.
const GRACE_AFTER_DRIVER: Span = Span::seconds(30);

pub fn driver_of(item: &Item) -> Option<Driver> {
    item.existing.as_ref()?.driver
}

fn driver_pod<'a>(item: &Item, seen: &'a ObservedItem) -> Option<&'a Arc<Pod>> {
    let group = item
        .groups
        .iter()
        .position(|group| group.name == DRIVER_GROUP)?;
    let member = seen.pods.iter().find(|pod| pod.is_in(DRIVER_GROUP));
    member.or_else(|| seen.joining_pods(group).next())
}

pub fn has_driver_succeeded(item: &Item, seen: &ObservedItem) -> bool {
    driver_pod(item, seen).is_some_and(|pod| pod.has_succeeded_undisturbed())
}

pub fn end(input: &StepInput, item: &Item, seen: &ObservedItem) -> Option<(ItemState, Why)> {
    let complete = |message| (ItemState::Complete, Why::new(Reason::Completed, message));
    let failed = |message| (ItemState::Failed, Why::new(Reason::ItemFailed, message));
    if driver_of(item) == Some(Driver::Outside) {
        return (!input.has_awaited_pods(seen))
            .then(|| complete("its driver has no executors left"));
    }
    let Some(driver) = driver_pod(item, seen) else {
        return Some(failed("its driver was deleted".to_owned()));
    };
    let is_joining = seen.joining.iter().any(|(pod, _)| pod.uid == driver.uid);
    if is_joining || input.awaited_pods(seen).any(|pod| pod.uid == driver.uid) {
        return None;
    }
    let has_executors = input.awaited_pods(seen).any(|pod| pod.is_ungated());
    if has_executors
        && driver
            .ended
            .is_some_and(|at| !input.clock.passed(at + GRACE_AFTER_DRIVER))
    {
        return None;
    }
    Some(if driver.has_succeeded_undisturbed() {
        complete("its driver has succeeded")
    } else {
        let cause = pods::trouble([&**driver].into_iter()).map(|words| format!("; {words}"));
        failed(format!(
            "its driver has failed{}",
            cause.unwrap_or_default()
        ))
    })
}

/// The executors that a driver has left at the gate. Nothing else would remove them while the driver's pod is kept.
pub fn abandoned_executors<'a>(
    item: &'a Item,
    seen: &'a ObservedItem,
    record: &'a WrapperStatus,
) -> impl Iterator<Item = Arc<Pod>> {
    let has_ended = driver_of(item) == Some(Driver::InGang) && record.state.is_final();
    let left = seen.joining.iter().filter(move |(pod, group)| {
        has_ended && item.groups[*group].name != DRIVER_GROUP && pod.created <= record.since
    });
    left.map(|(pod, _)| pod.clone())
}
