//! Between a wrapper's step and the dispatcher: what the wrapper waits for and holds, and what the dispatcher says of
//! it.
//!
//! Each step tells the dispatcher all that the wrapper holds, never a difference, so usage cannot drift.

use std::sync::Arc;

use muster_api::usage::user_or_namespace;
use muster_api::{MakeRoom, QueueState, Reason, Span, State, WrapperSpec};
use muster_dispatch::{BookingRequest, Dispatcher, Gang, PendingGang, Queues, SortKey, WorkKind};
use muster_workload::lifecycle;
use muster_workload::lifecycle::{Observed, StepInput, Verdict};

use super::entry::Entry;
use super::store::Store;
use super::{existing, gang, nesting, node_health};
use crate::backend::Plan;
use crate::cache::{Cache, Index};
use crate::reconcile::queue_access::is_excluded;
use crate::reconcile::{booking_requests, flavors, priority};
use crate::work_queue::WorkQueue;

/// Copies into the record the wrapper's position in its queue, its estimate and its reservation.
pub fn copy_position(entry: &mut Entry, dispatcher: &mut Dispatcher) {
    let (key, record) = (&entry.key(), Arc::make_mut(&mut entry.record));
    (record.place_in_line, record.estimated_start) = (
        dispatcher.place_in_line(key),
        dispatcher.estimated_start(key),
    );
    if record.state == State::Pending {
        // It changes only with the estimate, so that a new leader need not have read the history.
        let stored = &entry.stored;
        let kept = stored
            .expected_run
            .filter(|_| stored.estimated_start == record.estimated_start);
        record.expected_run = record
            .estimated_start
            .and(kept.or_else(|| dispatcher.expected_run(key)));
    }
    if let Some(at) = entry.stored.reserved_at {
        dispatcher.restore_reservation(key, at);
    }
    record.reserved_at = dispatcher.reserved_since(key);
    (record.turn, record.eviction_delayed_at) =
        (dispatcher.turn(key), dispatcher.held_up_since(key));
    if let Some((_, message)) = dispatcher.shrunk(key).next() {
        record.last_shrink.clone_from(message);
    }
}

/// Whether the wrapper must give up its room, or else what it waits for.
pub fn verdict(
    entry: &Entry,
    observed: &Observed,
    others: &Store,
    index: &Index,
    dispatcher: &Dispatcher,
) -> Verdict {
    let key = entry.key();
    if let Some(message) = dispatcher.eviction(&key) {
        return Verdict::Evict(message.clone());
    }
    if let Some(message) =
        node_health::pod_to_move(entry, observed, |node| Some(&dispatcher.node(node)?.labels))
    {
        return Verdict::Unhealthy(message);
    }
    match &dispatcher
        .queues()
        .effective_spec(&entry.record.queue)
        .state
    {
        (QueueState::Draining, queue) if nesting::outer(entry, others, index).is_none() => {
            Verdict::Evict(format!("queue {queue} is Draining"))
        }
        _ => dispatcher
            .why(&entry.outer_key().unwrap_or(key))
            .map_or(Verdict::Nothing, Verdict::Wait),
    }
}

/// Why a gang that is starting can no longer start whole: its ResourceQuota was lowered, or taken by others.
pub fn lost_quota(
    entry: &mut Entry,
    input: &StepInput,
    cache: &Cache,
    dispatcher: &Dispatcher,
    work: &WorkQueue,
) -> Option<String> {
    let namespace = &entry.owner.namespace.clone();
    if !entry.remains(State::Starting)
        || !matches!(input.verdict, Verdict::Nothing | Verdict::Wait(_))
        || !dispatcher.has_quotas(namespace)
        || entry.outer_key().is_some()
    {
        return None;
    }
    // A pod that has yet to join its group would count twice: as it is, and as still to come.
    let is_joining = input
        .observed
        .items
        .iter()
        .any(|seen| !seen.joining.is_empty());
    if is_joining
        || cache
            .index()
            .unowned_pods_in(namespace)
            .any(|pod| pod.is_gated() && work.is_selected(pod))
    {
        return None;
    }
    let gang = gang::cached(entry, input.validated, cache, dispatcher.queues());
    let remaining =
        booking_requests::remaining_gang(input, Some(&gang), &entry.record, &entry.stored);
    Some(format!(
        "it can no longer start whole: {}",
        dispatcher.quota_shortfall(namespace, &remaining)?
    ))
}

pub fn sort_key(entry: &Entry, cache: &Cache, queues: &Queues) -> SortKey {
    let spec = &entry.spec.translation.spec;
    SortKey {
        priority: priority::of_spec(spec, &entry.record.queue, cache, queues),
        slope: spec.priority_slope,
        since: entry
            .record
            .queued_at
            .or(entry.existing.as_ref().map(|work| work.created_at))
            .or(entry.object.meta.created)
            .unwrap_or_default(),
        name: match &entry.existing {
            Some(work) => work.title().into(),
            None => entry.owner.name.clone(),
        },
        user: user_or_namespace(&entry.record.user, &entry.owner.namespace),
        turn: None,
    }
}

/// As for a pod, nothing is evicted for work whose PriorityClass says Never: the wrapper's own class, or else its
/// pods'.
pub fn make_room(spec: &WrapperSpec, gang: Option<&Gang>, cache: &Cache) -> MakeRoom {
    let never = match &spec.priority_class_name {
        Some(class) => cache.never_preempts(class),
        None => gang
            .iter()
            .flat_map(|gang| gang.groups())
            .any(|booking| cache.never_preempts(&booking.requirements.info.priority_class)),
    };
    if never {
        spec.make_room.min(MakeRoom::Reserve)
    } else {
        spec.make_room
    }
}

/// What the dispatcher needs to know of a wrapper that is queued with this gang.
pub fn pending_gang(
    entry: &Entry,
    input: &StepInput,
    gang: Option<&Arc<Gang>>,
    cache: &Cache,
    queues: &Queues,
) -> PendingGang {
    let returning = lifecycle::is_returning(&entry.record, input.clock);
    // Others are evicted only once Preempting is stored, or a restart would forget whom their room was cleared for.
    let is_preempting = [&entry.stored, &entry.record]
        .iter()
        .all(|record| record.reason == Reason::Preempting);
    // Plain work that was scaled to nothing, or is about to end, would evict only for a place under `maxRunning`.
    let has_no_pods = input.validated.existing().is_some()
        && gang.is_some_and(|gang| gang.groups().all(|group| group.count == 0));
    let most = if has_no_pods {
        MakeRoom::Reserve
    } else {
        input.spec.make_room
    };
    let (mut sort_key, stored) = (sort_key(entry, cache, queues), &entry.stored);
    // The dispatcher keeps the turn of a gang that it knows, so this one counts only for a new leader.
    let stored_turn = stored.turn.filter(|_| stored.queue == entry.record.queue);
    sort_key.turn = stored_turn.map(|at| {
        muster_dispatch::turn_in(&queues.effective_spec(&stored.queue), sort_key.priority, at)
    });
    let kind = WorkKind::new(
        (&entry.record.queue, &sort_key.user),
        (&sort_key.name, &entry.image()),
        &entry.record.request,
        input.timeouts.run.filter(|run| *run > Span::ZERO),
    );
    PendingGang {
        kind: Some(kind),
        predicted: None,
        has_run: entry.record.attempt > 0 && entry.record.queued_at <= entry.record.admitted_at,
        queues: booking_requests::charged_queues(&entry.record),
        run: booking_requests::run_time(input, &entry.record, entry.record.since),
        preempting: is_preempting || returning,
        returning,
        sort_key,
        make_room: make_room(input.spec, gang.map(|gang| &**gang), cache).min(most),
        gang: gang.cloned(),
        flavors: flavors::accepted(
            input.spec,
            &entry.record,
            &queues.effective_spec(&entry.record.queue).flavors,
        ),
        last_flavor: entry.record.flavor.as_ref().map(Into::into),
    }
}

pub fn update_pending(
    entry: &Entry,
    input: &StepInput,
    has_no_obstacle: bool,
    may_be_admitted: bool,
    cache: &Cache,
    dispatcher: &mut Dispatcher,
) {
    let (key, record) = (entry.key(), &entry.record);
    let mut queue_names = [&record.queue].into_iter().chain(&record.additional_queues);
    // A `PendingGang` without a gang still affects fair shares, so a wrapper of an excluded namespace gets none.
    let is_pending = entry.remains(State::Pending)
        && entry.outer_key().is_none()
        && (has_no_obstacle
            || !queue_names
                .any(|queue| is_excluded(&key.namespace, queue, cache, dispatcher.queues())));
    let pending = pending_gang(
        entry,
        input,
        entry.gang.as_ref(),
        cache,
        dispatcher.queues(),
    );
    let pending = PendingGang {
        gang: pending.gang.filter(|_| may_be_admitted),
        ..pending
    };
    let is_joining = dispatcher.place_in_line(&key).is_none();
    dispatcher.set_pending(&key, is_pending.then_some(pending));
    // A new leader adds all waiting wrappers at once. Taken to be last, each would be given a wrong place for a while.
    let stored = &entry.stored;
    if is_joining && stored.queue == record.queue {
        if let Some(place) = stored.place_in_line {
            dispatcher.restore_position(&key, place, stored.estimated_start);
        }
        if let Some(since) = stored.eviction_delayed_at {
            dispatcher.restore_held_up(&key, since);
        }
    }
}

/// Gives a flavor to an attempt that began without one, as plain work does that Muster finds running, or any work whose
/// queue got its flavors later. The flavor's `max` would otherwise not count it.
pub fn find_flavor(entry: &mut Entry, input: &StepInput, dispatcher: &Dispatcher) {
    let record = &entry.record;
    let needs_flavor = |gang: &Arc<Gang>| {
        let offered = &dispatcher.queues().effective_spec(&record.queue).flavors;
        offered.is_needed_by(gang, &[])
    };
    if record.state.is_active()
        && record.flavor.is_none()
        && entry.gang.as_ref().is_some_and(needs_flavor)
        && entry.outer_key().is_none()
    {
        let pods = input.observed.items.iter().flat_map(|seen| {
            let joining = seen.joining.iter().map(|(pod, _)| pod);
            seen.pods.iter().chain(joining)
        });
        if let Some(flavor) = flavors::of_nodes(pods, &record.queue, dispatcher) {
            Arc::make_mut(&mut entry.record).flavor = Some(flavor.into());
        }
    }
}

pub fn update_booking(
    entry: &mut Entry,
    input: &StepInput,
    plan: &Plan,
    others: &Store,
    cache: &Cache,
    dispatcher: &mut Dispatcher,
) {
    let (key, queues) = (&entry.key(), dispatcher.queues());
    if nesting::outer(entry, others, cache.index()).is_some() {
        return dispatcher.set_booking(key, BookingRequest::default());
    }
    // Room is taken as soon as it is granted, but given back only once the reason is stored. A crash could undo that.
    let is_granted = entry.is_being_admitted()
        || (entry.record.is_keeping_room() && entry.stored.state.is_active());
    let uses_stored = entry.has_unstored_decision() && !is_granted;
    let record = if uses_stored {
        entry.stored.clone()
    } else {
        entry.record.clone()
    };
    // A kept booking has the sizes of the stored record until its end is stored. The cached gang is the next attempt's.
    let gang = if uses_stored && record.is_keeping_room() {
        Some(gang::build(entry, input.validated, &record, cache, queues))
    } else {
        booking_requests::has_booking(input, &record)
            .then(|| gang::cached(entry, input.validated, cache, queues))
    };
    // A flavor that `find_flavor` has found may not be stored yet.
    let gang = gang.map(|gang| gang::in_flavor(gang, &entry.record, queues));
    let mut request = BookingRequest {
        flavor: entry.record.flavor.as_ref().map(Into::into),
        sort_key: sort_key(entry, cache, queues),
        make_room: make_room(input.spec, gang.as_deref(), cache),
        unstored: entry.is_being_admitted(),
        keeps_resource_quota: existing::replaces_pods_while_held(entry, cache),
        ..booking_requests::of_wrapper(input, gang.as_deref(), &record, &entry.stored)
    };
    // The dispatcher would release the pods that the back end wants to stay gated.
    for booking in request
        .gang
        .items
        .iter_mut()
        .flat_map(|item| &mut item.groups)
    {
        booking
            .pods
            .retain(|pod| !plan.gated_pods.contains(&pod.uid));
    }
    // Anyone can label a pod as this wrapper's. Without an admission, that must not charge a queue of another team.
    if gang.is_none() && !request.running && !request.unbooked_pods.is_empty() {
        request
            .queues
            .additional
            .retain(|queue| !is_excluded(&key.namespace, queue, cache, queues));
        if is_excluded(&key.namespace, &request.queues.queue, cache, queues) {
            request = BookingRequest::default();
        }
    }
    dispatcher.set_booking(key, request);
}
