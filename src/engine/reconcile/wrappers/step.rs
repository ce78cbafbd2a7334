//! One step of one wrapper: translate, observe, advance, book, write.
//!
//! A step that has an unstored decision writes it to the wrapper's status, and changes no other cluster object until it
//! is stored. So the controller can die after any write. Room is booked earlier, as soon as a wrapper is admitted, or
//! the dispatcher could give it to another. That booking is only in memory.

use std::sync::Arc;

use muster_api::{State, Why};
use muster_dispatch::{BookingRequest, Dispatcher, Gang, PendingGang};
use muster_workload::lifecycle;
use muster_workload::lifecycle::{StepInput, Verdict};
use muster_workload::view::Pod;

use super::entry::Entry;
use super::obstacles::Obstacles;
use super::store::Store;
use super::{
    additions, backend_sync, book, diagnosis, effects, existing, gang, notice, observe, obstacles,
    prepare, provisioning_sync, refusals, status,
};
use crate::cache::Cache;
use crate::reconcile::outbox::Outbox;
use crate::reconcile::{booking_requests, flavors};
use crate::settings::Settings;

#[derive(Default)]
pub struct Stepped {
    /// How many pods the wrapper has.
    pub pods: usize,
    /// Copies of pods that the caller must put into the cache: see `effects::apply`.
    pub assumed: Vec<Pod>,
}

/// `others` has every wrapper but this one. With `is_status_due`, the status is written even if it holds no decision.
pub fn step_wrapper(
    entry: &mut Entry,
    others: &Store,
    settings: &Settings,
    cache: &Cache,
    dispatcher: &mut Dispatcher,
    is_status_due: bool,
    out: &mut Outbox,
) -> Stepped {
    let (key, clock) = (out.key(), out.clock());

    // Translate: bring the spec up to date, and copy what follows from it into the record.
    entry.translate(settings, cache, clock.now);
    prepare::check_edit(entry, dispatcher.queues(), out);
    let awaits_write = entry.has_unstored_decision();
    if !awaits_write {
        prepare::prepare(entry, others, cache, dispatcher);
    }
    let translated = entry.spec.clone();
    let (spec, validated) = (
        &translated.translation.spec,
        &*translated.items_of(&entry.record),
    );

    // Observe: gather the wrapper's objects and pods, and what the cluster, the dispatcher and the back end say of it.
    let Obstacles {
        first: obstacle,
        is_stalled,
    } = obstacles::check(entry, validated, others, cache, dispatcher.queues(), out);
    let has_no_obstacle = obstacle.is_none();
    let is_chargeable = existing::is_chargeable(obstacle.as_ref());
    let mut observed = observe::observe(entry, validated, others, settings, cache, out);
    observe::add_pods_in_doubt(
        &mut observed,
        entry,
        validated,
        cache,
        dispatcher.queues(),
        out,
    );
    observed.provisioning = provisioning_sync::observe(entry, validated, cache, dispatcher, out);
    refusals::add_to(&mut observed, &entry.record, cache.index(), out);
    if !awaits_write {
        notice::note_checkpoint(entry, &observed, clock.now);
    }
    let verdict = obstacle.unwrap_or_else(|| {
        let verdict = book::verdict(entry, &observed, others, cache.index(), dispatcher);
        notice::verdict(verdict, entry, &observed, dispatcher, clock)
    });
    let timeouts = prepare::timeouts(entry, dispatcher.queues());
    let input = StepInput {
        spec,
        timeouts,
        validated,
        observed: &observed,
        verdict,
        clock,
    };
    let plan = backend_sync::plan(
        entry,
        &input,
        has_no_obstacle,
        others,
        cache,
        dispatcher.queues(),
        out,
    );
    let verdict = match book::lost_quota(entry, &input, cache, dispatcher, out.work()) {
        Some(message) => Verdict::RoomLost(message),
        None => plan.verdict(&entry.record, input.verdict, has_no_obstacle),
    };
    observed.pending_backend_object.clone_from(&plan.leftover);
    let input = StepInput {
        spec,
        timeouts,
        validated,
        observed: &observed,
        verdict,
        clock,
    };
    let mut stepped = Stepped {
        pods: observed.pods.len(),
        assumed: Vec::new(),
    };

    // Advance: work out the next record, unless the last decision is still to be stored.
    if !awaits_write && !is_stalled {
        advance(entry, &input);
    }
    let has_decision = entry.has_unstored_decision();

    // Book: tell the dispatcher what the wrapper waits for and what it holds.
    let may_be_admitted = entry.remains(State::Pending)
        && has_no_obstacle
        && plan.waits.is_none()
        && observed.leftover().is_none()
        && clock.passed(entry.status_writes.backoff_until);
    if let Some(gang) = entry.gang.as_mut().filter(|_| may_be_admitted) {
        existing::count_unjoined(gang, validated, &observed);
    }
    flavors::report_stock(&entry.stored, dispatcher, clock.now);
    book::find_flavor(entry, &input, dispatcher);
    book::update_pending(
        entry,
        &input,
        has_no_obstacle,
        may_be_admitted,
        cache,
        dispatcher,
    );
    book::update_booking(entry, &input, &plan, others, cache, dispatcher);
    additions::update(entry, &input, others, cache, dispatcher.queues(), out);
    // An item of another wrapper is not queued, because the outer wrapper has booked its room.
    if may_be_admitted && entry.outer_key().is_some() && !has_decision {
        let outer = entry.outer_key().and_then(|outer| others.get(&outer));
        entry.admit(
            outer.and_then(|outer| outer.stored.flavor.as_deref()),
            clock.now,
        );
        out.requeue();
        return stepped;
    }
    // A back end must grant the room first. The dispatcher would wait for the room that the work itself holds.
    let is_granted = entry.record.backend.is_none() || may_be_admitted;
    if is_chargeable && is_granted && !has_decision && existing::adopt(entry, &input) {
        out.requeue();
        return stepped;
    }

    // Write: store the decision, or else act on the stored record.
    if has_decision || is_status_due {
        status::write(entry, &input, has_decision, out);
    } else {
        out.writes().statuses().defer_wrapper(
            key,
            entry.record.state,
            entry.existing.is_some(),
            clock.now,
        );
    }
    if !has_decision && !is_stalled && !existing::is_unconfirmed(entry) {
        diagnosis::ask(entry, &input, out);
        provisioning_sync::apply(entry, validated, cache, dispatcher.queues(), out);
        if let Some(additions) = additions::of_wrapper(entry, validated, others, cache.index()) {
            stepped.assumed = effects::apply(entry, &input, &additions, cache, dispatcher, out);
        }
        // The plan does not know of the pods of plain work that have only now joined. They cause another step.
        if entry.existing.is_none() || stepped.assumed.is_empty() {
            backend_sync::apply(&entry.record, plan.operations, cache.kinds(), out);
        }
    }
    stepped
}

fn advance(entry: &mut Entry, input: &StepInput) {
    let mut next = lifecycle::advance(input, &entry.record);
    // The failure of an object that is too large must itself be small enough to be stored.
    if next.state == State::Failed
        && entry.record.state == State::Pending
        && entry.size_fault().is_some()
    {
        (next.items, next.warnings) = Default::default();
    }
    // While room is kept between attempts, the cached gang is that of the last attempt and not of the next.
    if entry.record.is_keeping_room() != next.is_keeping_room() {
        entry.gang = None;
    }
    entry.record = if next == *entry.stored {
        entry.stored.clone()
    } else {
        Arc::new(next)
    };
    entry
        .feedback
        .values_mut()
        .for_each(|feedback| feedback.failures.clear());
}

/// A wrapper that waits, whether it is queued or not.
pub struct Waiter {
    pub pending: PendingGang,
    pub gang: Arc<Gang>,
    /// All that keeps the wrapper from being queued. The controller gives only the first in the wrapper's status.
    pub obstacles: Vec<Why>,
}

/// Takes the place of `step_wrapper` in `crate::snapshot`, the read-only copy of the engine that commands such as
/// `muster why` use. It observes and books, but neither advances nor writes. The caller has translated the spec, and
/// must give the dispatcher the `PendingGang` of a wrapper that waits.
pub fn book_as_stored(
    entry: &mut Entry,
    others: &Store,
    settings: &Settings,
    has_nodes: bool,
    cache: &Cache,
    dispatcher: &mut Dispatcher,
    out: &mut Outbox,
) -> Option<Waiter> {
    if entry.stored.queue.is_empty() {
        prepare::prepare(entry, others, cache, dispatcher);
    }
    if entry.outer_key().is_some() {
        return None;
    }
    let (translated, record, queues) = (
        entry.spec.clone(),
        entry.record.clone(),
        dispatcher.queues(),
    );
    let (spec, validated) = (&translated.translation.spec, &*translated.items_of(&record));
    let observed = &observe::observe(entry, validated, others, settings, cache, out);
    let timeouts = prepare::timeouts(entry, queues);
    let input = StepInput {
        spec,
        timeouts,
        validated,
        observed,
        verdict: Verdict::Nothing,
        clock: out.clock(),
    };
    let mut gang = gang::cached(entry, validated, cache, queues);
    existing::count_unjoined(&mut gang, validated, observed);
    if !has_nodes {
        gang::skip_node_fit(Arc::make_mut(&mut gang));
    }
    let waiter = (record.state == State::Pending).then(|| {
        let in_cluster = obstacles::in_cluster(entry, others, cache, queues)
            .into_iter()
            .map(|obstacle| obstacle.why);
        let obstacles = obstacles::invalid_spec(entry)
            .into_iter()
            .chain(in_cluster)
            .collect();
        Waiter {
            pending: PendingGang {
                predicted: record.expected_run,
                ..book::pending_gang(entry, &input, Some(&gang), cache, queues)
            },
            gang: gang.clone(),
            obstacles,
        }
    });
    let booked = booking_requests::has_booking(&input, &record)
        .then(|| gang::in_flavor(gang.clone(), &record, queues));
    let (sort_key, make_room) = (
        book::sort_key(entry, cache, queues),
        book::make_room(spec, Some(&gang), cache),
    );
    flavors::report_stock(&record, dispatcher, out.clock().now);
    dispatcher.set_booking(
        out.key(),
        BookingRequest {
            sort_key,
            make_room,
            ..booking_requests::of_wrapper(&input, booked.as_deref(), &record, &record)
        },
    );
    waiter
}
