//! What a wrapper holds, worked out afresh from its record, its objects and its pods.

use std::collections::BTreeSet;
use std::sync::Arc;

use muster_api::{GroupStatus, ItemState, OnMissing, Role, Span, Time, WrapperStatus};
use muster_dispatch::{BookingRequest, ChargedQueues, Dispatcher, End, Gang, SortKey};
use muster_workload::item::{Group, ObjectCounts};
use muster_workload::lifecycle::{Clock, ItemView, StepInput, runs_on};
use muster_workload::view::Pod;

use super::flavors;

/// Whether an item still has a booking: in an attempt, between attempts if the room is kept, or while it runs on.
fn is_booked(input: &StepInput, record: &WrapperStatus, (item, seen, status): ItemView) -> bool {
    record.state.is_active()
        || record.is_keeping_room()
        || (runs_on(input, record, item, status)
            && (item.outlives_completion || seen.has_live_pods())
            && seen.object().is_some())
}

pub fn has_booking(input: &StepInput, record: &WrapperStatus) -> bool {
    input
        .items(record)
        .any(|view| is_booked(input, record, view))
}

/// How many of a group's pods are booked. An item that has a successor keeps the room of its finished pods until that
/// is due, or another gang could take the room in between.
fn booked_pods(
    record: &WrapperStatus,
    (item, seen, status): ItemView,
    group: &Group,
    has_successor: bool,
) -> u32 {
    let recorded = record
        .group(&item.name, &group.name)
        .map_or(0, GroupStatus::booked_pods);
    let is_recreated = item.on_missing == OnMissing::Recreate
        && seen.object().is_none_or(|object| object.deleting);
    match status.state {
        ItemState::Complete if item.outlives_completion && seen.object().is_some() => {
            recorded.min(seen.can_run(item, group).unwrap_or(recorded))
        }
        ItemState::Complete => 0,
        ItemState::Missing if item.on_missing == OnMissing::Ignore => 0,
        _ if record.is_keeping_room() => recorded,
        ItemState::Failed | ItemState::Stopped => 0,
        _ if is_recreated => recorded,
        ItemState::Missing => 0,
        _ if has_successor || status.failing_since.is_some() => recorded,
        _ => recorded.min(seen.can_run(item, group).unwrap_or(recorded)),
    }
}

/// When pods outside any booking give their room back. One that is long past its grace period may never leave.
pub fn end_of_unbooked_pods(pods: &[Arc<Pod>], otherwise: End, clock: &Clock) -> End {
    let first_overdue = pods.iter().filter_map(|pod| pod.overdue_at()).min();
    if first_overdue.is_some_and(|at| clock.passed(at)) {
        End::Never
    } else {
        otherwise
    }
}

/// The part of an admitted gang that is still booked, with the pods that fill it.
pub fn remaining_gang(
    input: &StepInput,
    gang: Option<&Gang>,
    record: &WrapperStatus,
    stored: &WrapperStatus,
) -> Gang {
    let mut gang = gang.cloned().unwrap_or_default();
    for (index, (gang_item, view @ (item, seen, status))) in
        gang.items.iter_mut().zip(input.items(record)).enumerate()
    {
        let has_successor = input
            .validated
            .items
            .iter()
            .any(|next| next.after.contains(&index));
        let has_maker = item
            .made_by
            .is_none_or(|maker| record.items[maker].state != ItemState::Complete);
        let booked = has_maker && is_booked(input, record, view);
        let is_blocking = |(other, _, theirs): ItemView| {
            other.is_awaited(theirs) && theirs.due_at == status.due_at
        };
        // An item that waits for new nodes keeps those that it was planned on beside them.
        let awaits_nodes = record.awaits_nodes(&item.name);
        gang_item.due = booked && (status.due_at.is_some() || awaits_nodes);
        gang_item.may_start = gang_item.due
            && !awaits_nodes
            && !record.is_keeping_room()
            && !input.items(record).any(is_blocking);
        let mut requests = record
            .provisioning
            .iter()
            .filter(|wait| !wait.requests.is_empty());
        gang_item.has_requested_nodes = gang_item.may_start
            && status.started_at.is_none()
            && requests.any(|wait| wait.items.contains(&item.name));
        // By the time that an object's UID is stored, the ResourceQuota's own status counts the object.
        if status.state.is_over()
            || stored
                .item(&item.name)
                .is_some_and(|stored| !stored.uid.is_empty())
        {
            gang_item.objects = ObjectCounts::default();
        }
        for (at, (booking, group)) in gang_item.groups.iter_mut().zip(&item.groups).enumerate() {
            booking.count = if booked {
                booked_pods(record, view, group, has_successor)
            } else {
                0
            };
            booking.stored_assignment = record
                .group(&item.name, &group.name)
                .and_then(|group| group.assignment.clone());
            booking.finished = booking.count == 0 && status.state.is_over();
            let counts = |pod: &Pod| {
                if record.is_keeping_room() {
                    pod.is_ungated()
                } else {
                    pod.is_live()
                }
            };
            booking.pods = seen
                .pods
                .iter()
                .filter(|pod| booked && counts(pod) && pod.is_in(&group.name))
                .cloned()
                .collect();
            // Plain work that Muster finds running has its nodes already, and must not be given others.
            let is_joining = item.existing.is_some() && record.state.is_active();
            let started = seen
                .joining_pods(at)
                .filter(|pod| is_joining && pod.is_ungated());
            booking.pods.extend(started.cloned());
            let waiting = seen
                .joining_pods(at)
                .filter(|pod| item.existing.is_some() && pod.is_gated());
            booking.unjoined = waiting.count() as u32;
        }
    }
    gang
}

/// `gang` is the whole gang as it was admitted, if anything of it is still booked.
pub fn of_wrapper(
    input: &StepInput,
    gang: Option<&Gang>,
    record: &WrapperStatus,
    stored: &WrapperStatus,
) -> BookingRequest {
    let gang = remaining_gang(input, gang, record, stored);
    let in_groups: BTreeSet<_> = gang
        .groups()
        .flat_map(|booking| &booking.pods)
        .map(|pod| &pod.uid)
        .collect();
    let pods = input
        .observed
        .pods
        .iter()
        .chain(&input.observed.charged_only_pods);
    let unbooked_pods: Vec<_> = pods
        .filter(|pod| pod.is_ungated() && !in_groups.contains(&pod.uid))
        .cloned()
        .collect();
    let (running, admitted) = (
        record.state.is_active() || record.is_keeping_room(),
        record.admitted_at.unwrap_or_default(),
    );
    let can_end = input.validated.items.iter().any(|item| {
        item.role == Role::Task
            || (item.role == Role::Hold && item.makes_pods() && !item.outlives_completion)
    });
    let undeletable = input.observed.is_deletion_refused;
    let end = match run_time(input, record, admitted) {
        _ if gang.items.is_empty() && undeletable => End::Never,
        _ if gang.items.is_empty() => end_of_unbooked_pods(&unbooked_pods, End::Now, input.clock),
        _ if record.eviction_notice.is_some() => End::Now,
        _ if record.is_keeping_room() => {
            if can_end {
                End::Unknown
            } else {
                End::Never
            }
        }
        Some(_) if input.awaits_first_nodes(record) => End::Unknown,
        Some(run) if running => End::By(record.timed_from(admitted) + run),
        _ if running && can_end => End::Unknown,
        _ => End::Never,
    };
    // What runs on after its wrapper's end can be reclaimed too.
    let (evictable, lost) = (
        !running && !gang.items.is_empty(),
        record.lost_to_preemption.unwrap_or_default(),
    );
    BookingRequest {
        queues: charged_queues(record),
        flavor: record.flavor.as_ref().map(Into::into),
        running,
        evictable,
        undeletable,
        lost,
        admitted,
        end,
        predicted: record.expected_run.filter(|_| record.state.is_active()),
        checkpointed: record.checkpointed_at,
        gang,
        unbooked_pods,
        ..BookingRequest::default()
    }
}

/// The booking request for pods that no attempt has booked, such as orphans. `None` if there are none.
pub fn of_unbooked_pods(
    queues: ChargedQueues,
    sort_key: SortKey,
    unbooked_pods: Vec<Arc<Pod>>,
    is_leaving: bool,
    dispatcher: &Dispatcher,
    clock: &Clock,
) -> Option<BookingRequest> {
    let admitted = unbooked_pods.iter().map(|pod| pod.created).min()?;
    let is_leaving = is_leaving || unbooked_pods.iter().all(|pod| pod.deleted.is_some());
    let end = end_of_unbooked_pods(
        &unbooked_pods,
        if is_leaving { End::Now } else { End::Unknown },
        clock,
    );
    Some(BookingRequest {
        flavor: flavors::of_pods(&unbooked_pods, &queues.queue, dispatcher),
        queues,
        evictable: end == End::Unknown,
        end,
        admitted,
        sort_key,
        unbooked_pods,
        ..BookingRequest::default()
    })
}

pub fn charged_queues(record: &WrapperStatus) -> ChargedQueues {
    ChargedQueues {
        queue: record.queue.as_str().into(),
        additional: record.additional_queues.iter().map(Into::into).collect(),
    }
}

/// The longest that an attempt can last if it is admitted at this time or later.
pub fn run_time(input: &StepInput, record: &WrapperStatus, admitted: Time) -> Option<Span> {
    let [run, total] = [input.timeouts.run, input.timeouts.total]
        .map(|limit| limit.filter(|limit| *limit > Span::ZERO));
    run.into_iter()
        .chain(total.map(|total| record.first_admitted_at.unwrap_or(admitted) + total - admitted))
        .min()
}
