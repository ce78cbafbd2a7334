//! Steps an attempt that is under way: derives the wrapper's state from the states of its items.
//!
//! When several outcomes apply at once, the order is: failure, completion, suspension, eviction, timeout. So a deadline
//! never hides a result that the work has really reached.

use muster_api::{
    ItemState, ItemStatus, OnMissing, Reason, Role, Span, State, Time, Why, WrapperStatus,
};

use super::ending::{end_attempt, total_timeout};
use super::input::START_TIMEOUT;
use super::item::{self, is_done};
use super::record::enter;
use super::waiting::suspended;
use super::{
    ItemView, ObservedItem, StepInput, Verdict, downtime, existing, lost_pods, pods, provisioning,
    size,
};
use crate::item::Item;
use crate::view::{Gate, Phase, Pod};

/// How long completion waits for a Hold item's first pod. After that, the item is assumed to make none.
const FIRST_POD: Span = Span::seconds(10);

fn item_why(status: &ItemStatus, reason: Reason) -> Why {
    Why::new(
        reason,
        format!("item {:?}: {}", status.name, status.message).trim_end_matches([':', ' ']),
    )
}

pub fn advance(input: &StepInput, record: &mut WrapperStatus) {
    let (items, now) = (&input.validated.items, input.clock.now);
    for (index, ((item, seen), status)) in items
        .iter()
        .zip(&input.observed.items)
        .zip(&mut record.items)
        .enumerate()
    {
        item::advance(input, item, seen, status);
        if !status.state.is_over() && status.failing_since.is_none() {
            size::update_booking(
                item,
                seen,
                status,
                items.iter().any(|next| next.after.contains(&index)),
            );
            lost_pods::release(input, item, seen, status);
        }
    }
    complete_tasks_without_object(input, record);
    make_items_due(input, record);
    let no_nodes = provisioning::advance(input, record);
    downtime::add_excused_time(input, record);
    let below = shortfall(input, record).is_some();
    record.below_min_available_since =
        below.then(|| record.below_min_available_since.unwrap_or(now));

    if let Some(why) = failure(input, record).or_else(|| completion(input, record)) {
        end_attempt(input, record, why);
    } else if input.spec.suspend {
        enter(record, State::Suspended, suspended(), now);
    } else if let Verdict::Evict(message) = &input.verdict {
        end_attempt(input, record, Why::new(Reason::Preempted, message));
    } else if let Verdict::Unhealthy(message) = &input.verdict {
        end_attempt(input, record, Why::new(Reason::NodeUnhealthy, message));
    } else if let Verdict::RoomLost(message) = &input.verdict {
        end_attempt(input, record, Why::new(Reason::RoomLost, message));
    } else if let Some(why) = no_nodes
        .or_else(|| existing::growth_past_the_gate(input, record))
        .or_else(|| timeout_or_nested_delay(input, record))
    {
        end_attempt(input, record, why);
    } else {
        let (state, mut why) = progress(input, record);
        record.eviction_notice = None;
        if let Verdict::Notice(notice) = &input.verdict {
            why.message = notice.describe();
            record.eviction_notice = Some(notice.clone());
        }
        enter(record, state, why, now);
    }
}

/// Makes the items due that come after no unfinished item. If one of them could need new nodes, they first wait for those.
fn make_items_due(input: &StepInput, record: &mut WrapperStatus) {
    let (items, now, mut due) = (&input.validated.items, input.clock.now, Vec::new());
    for (index, item) in items.iter().enumerate() {
        let status = &record.items[index];
        if status.due_at.is_some() || status.state.is_over() || record.awaits_nodes(&item.name) {
            continue;
        }
        let unmet = item
            .after
            .iter()
            .find(|before| !is_done(&items[**before], &record.items[**before]));
        let status = &mut record.items[index];
        status.due_at = unmet.is_none().then_some(now);
        (status.reason, status.message) = match unmet {
            Some(before) => (
                Reason::WaitingForItems,
                format!("it comes after {:?}", items[*before].name),
            ),
            None => (Reason::Creating, String::new()),
        };
        due.extend(unmet.is_none().then_some(index));
    }
    let pool_items = &input.observed.provisioning.pool_items;
    if due.iter().any(|index| pool_items.contains(index)) {
        provisioning::await_nodes(record, input.validated, &due, Vec::new(), now);
    }
}

/// Completes each Task that has no object of its own, once enough of its pods have succeeded or no item is left that
/// could create more.
fn complete_tasks_without_object(input: &StepInput, record: &mut WrapperStatus) {
    let done: Vec<_> = input
        .items(record)
        .map(|(item, _, status)| is_done(item, status))
        .collect();
    let due_tasks_with_object: Vec<_> = input
        .items(record)
        .zip(&done)
        .filter(|((item, _, status), _)| {
            item.role == Role::Task && item.target.is_some() && status.due_at.is_some()
        })
        .collect();
    let expects_no_more_pods =
        !due_tasks_with_object.is_empty() && due_tasks_with_object.iter().all(|(_, done)| **done);
    for ((item, seen), status) in input
        .validated
        .items
        .iter()
        .zip(&input.observed.items)
        .zip(&mut record.items)
    {
        let has_object = item.target.is_some();
        let is_open = item.role == Role::Task
            && !has_object
            && status.due_at.is_some()
            && !status.state.is_over();
        let needed: u32 = item.groups.iter().map(|group| group.min_member).sum();
        let has_ended = match item.made_by {
            _ if item.existing.is_some() => {
                if let Some((state, why)) =
                    existing::end_of_pods(input, item, seen, status).filter(|_| is_open)
                {
                    item::set(status, state, why, input.clock.now);
                }
                continue;
            }
            Some(maker) => done[maker] && !input.awaited_pods(seen).any(|pod| pod.is_ungated()),
            None if let Some(idle) = item.idle_timeout => {
                // If it has been idle since an earlier attempt, it is not late to start.
                let start = input.start_timeout();
                let start = start.filter(|_| status.idle_since == status.due_at);
                let limit = start.map_or(idle, |start| start.min(idle));
                (status.idle_since)
                    .is_some_and(|since| is_open && input.clock.passed(since + limit))
            }
            // A Task that comes `after` other items gets its pods from elsewhere, so the end of those items does not
            // complete it.
            None => {
                !input.has_awaited_pods(seen)
                    && (status.pods.succeeded >= needed.max(1)
                        || (expects_no_more_pods && item.after.is_empty()))
            }
        };
        if is_open && has_ended {
            let why = Why::new(Reason::Completed, "its pods have ended");
            item::set(status, ItemState::Complete, why, input.clock.now);
        }
    }
}

fn failure(input: &StepInput, record: &WrapperStatus) -> Option<Why> {
    let failed = input.items(record).filter(|(item, _, status)| {
        status.state == ItemState::Failed
            || (status.state == ItemState::Missing && item.on_missing == OnMissing::Fail)
    });
    // Report an eviction or a deletion before a plain failure: losing one item often makes the others fail.
    let (.., status) = failed.min_by_key(|(.., status)| status.reason == Reason::ItemFailed)?;
    Some(item_why(status, status.reason))
}

/// Whether a Hold item keeps the wrapper from completing, because it has live pods or is about to.
fn delays_completion(input: &StepInput, (item, seen, status): ItemView) -> bool {
    let expected = || match status.state {
        ItemState::Pending => item.makes_pods(),
        _ if status.state.is_over() || seen.is_finished() == Some(true) => false,
        _ if let Some(progress) = seen.progress() => progress.remaining > 0,
        _ => {
            item.makes_pods()
                && seen.pods.is_empty()
                && status
                    .due_at
                    .is_some_and(|due| !input.clock.passed(due + FIRST_POD))
        }
    };
    item.role == Role::Hold && (input.has_awaited_pods(seen) || expected())
}

fn completion(input: &StepInput, record: &WrapperStatus) -> Option<Why> {
    let all = input.items(record);
    let with_role = |role| all.clone().filter(move |(item, ..)| item.role == role);
    let message = if with_role(Role::Task).next().is_some() {
        with_role(Role::Task)
            .all(|(item, _, status)| is_done(item, status))
            .then_some("every Task item is complete")?
    } else {
        let succeeded = |(item, _, status): ItemView| {
            is_done(item, status)
                || (status.pods.failed == 0 && status.pods.succeeded >= item.expected_pods())
        };
        let had_pods = with_role(Role::Hold).any(|(.., status)| status.pods.succeeded > 0);
        (had_pods && with_role(Role::Hold).all(succeeded))
            .then_some("the pods of every Hold item have succeeded")?
    };
    (!all.clone().any(|part| delays_completion(input, part)))
        .then(|| Why::new(Reason::Completed, message))
}

/// If fewer pods than `minAvailable` are up: their number, and `minAvailable`.
fn shortfall(input: &StepInput, record: &WrapperStatus) -> Option<(u32, u32)> {
    let floor = input.spec.min_available?;
    // A pod that should have stopped long ago does no work, and may never go.
    let is_overdue = |pod: &Pod| {
        pod.phase == Phase::Running && pod.overdue_at().is_some_and(|at| input.clock.passed(at))
    };
    let counted = |(item, seen, status): ItemView| {
        let overdue = seen.pods.iter().filter(|pod| is_overdue(pod)).count() as u32;
        let running = status.pods.running.saturating_sub(overdue);
        let up = running.saturating_add(status.pods.succeeded);
        let met = is_done(item, status) || status.due_at.is_none();
        if met {
            up.max(item.groups.iter().map(|group| group.min_member).sum())
        } else {
            up
        }
    };
    let up = input
        .items(record)
        .map(counted)
        .fold(0, u32::saturating_add);
    (up < floor).then_some((up, floor))
}

/// The first timeout that has run out, or else a nested wrapper that cannot go on: see `nested_wrapper_delay`.
fn timeout_or_nested_delay(input: &StepInput, record: &WrapperStatus) -> Option<Why> {
    let mut required = input
        .items(record)
        .filter(|(item, _, status)| !item.optional && !status.state.is_over());
    run_timeout(input, record)
        .or_else(|| total_timeout(input, record))
        .or_else(|| {
            required.find_map(|view| {
                nested_room_lost(input, view).or_else(|| item_timeout(input, record, view))
            })
        })
        .or_else(|| match input.start_timeout() {
            _ if existing::gives_up_without_pods(input, record) => no_pod_can_start(input, record)
                .or_else(|| existing::shut_out_by_quota(input, record)),
            Some(_) => min_available_timeout(input, record),
            None => no_pod_can_start(input, record),
        })
}

fn run_timeout(input: &StepInput, record: &WrapperStatus) -> Option<Why> {
    let limit = input.clock.expired(
        record
            .admitted_at
            .filter(|_| !input.awaits_first_nodes(record))
            .map(|at| record.timed_from(at)),
        input.timeouts.run,
    )?;
    Some(Why::new(
        Reason::RunTimeout,
        format!("it did not end within {limit} of its admission"),
    ))
}

fn nested_room_lost(input: &StepInput, (item, seen, _): ItemView) -> Option<Why> {
    let cause = item
        .is_wrapper
        .then(|| nested_wrapper_delay(input, seen))
        .flatten()?;
    Some(Why::new(
        Reason::RoomLost,
        format!("item {:?}: {cause}", item.name),
    ))
}

fn item_timeout(input: &StepInput, record: &WrapperStatus, view: ItemView) -> Option<Why> {
    let (item, seen, status) = view;
    let maker = item
        .made_by
        .map(|maker| (&input.validated.items[maker], &record.items[maker]));
    if maker.is_some_and(|(_, maker)| maker.state.is_over()) {
        return None;
    }
    // The `madeBy` item, such as a Spark driver, may take any time to create the first pod. So the start timeout
    // counts from that pod, unless it is known that the pod would be refused.
    let starting_since = maker.map_or(status.due_at, |(_, maker)| {
        seen.pods
            .first()
            .map(|pod| pod.created)
            .or(maker.started_at.filter(|_| seen.cause.is_some()))
    });
    let awaits_readiness_since = maker.map_or(status.started_at, |(maker, theirs)| {
        if maker.readiness.is_some() {
            theirs.ready_at
        } else {
            theirs.started_at
        }
    });
    item_start_timeout(input, view, starting_since)
        .or_else(|| lost_pods_timeout(input, view))
        .or_else(|| pod_creation_timeout(input, view, starting_since))
        .or_else(|| readiness_timeout(input, view, awaits_readiness_since))
}

fn late(status: &ItemStatus, reason: Reason, what: &str, limit: Span) -> Why {
    let message = format!(
        "item {:?} {what} within {limit}: {}",
        status.name, status.message
    );
    Why::new(reason, message.trim_end_matches([':', ' ']))
}

/// Whether `minAvailable` says how many pods must be up, in place of each item's task groups.
fn uses_min_available(input: &StepInput) -> bool {
    input.spec.min_available.is_some_and(|floor| floor > 0)
}

fn item_start_timeout(
    input: &StepInput,
    (item, seen, status): ItemView,
    since: Option<Time>,
) -> Option<Why> {
    let is_starting = status.state == ItemState::Pending
        || (status.state == ItemState::Starting && !uses_min_available(input));
    let timeout = item.start_timeout.or(input.start_timeout());
    let limit = input
        .clock
        .expired_excluding_downtime(since.filter(|_| is_starting), timeout)?;
    // If Muster itself kept the pods gated, end the attempt as `RoomLost`. That is treated like a preemption: the
    // wrapper is requeued without using up a retry if `onPreemption` is Requeue.
    let is_held_back = status.reason == Reason::PodsGated && size::has_gated_members(item, seen);
    let reason = if is_held_back {
        Reason::RoomLost
    } else {
        Reason::StartTimeout
    };
    Some(late(status, reason, "did not start", limit))
}

/// Times an item that had started, and now has too few pods up.
fn lost_pods_timeout(input: &StepInput, (item, seen, status): ItemView) -> Option<Why> {
    let short_since = status.short_since.filter(|_| !uses_min_available(input))?;
    // Count from the oldest waiting pod. A Job that works through many short pods always lacks one, and would
    // otherwise time out although no pod waits for long.
    let oldest = size::short_groups(item, seen, status)
        .flat_map(|short| short.waiting)
        .map(|pod| pod.created)
        .min();
    // If no pod is waiting, the next one is being refused, as by a ResourceQuota. Count from the newest pod then.
    let newest = || {
        seen.pods
            .iter()
            .map(|pod| pod.created)
            .max()
            .unwrap_or_default()
    };
    let waiting_since = short_since.max(oldest.unwrap_or_else(newest));
    let timeout = item.start_timeout.or(input.start_timeout());
    let limit = input
        .clock
        .expired_excluding_downtime(Some(waiting_since), timeout)?;
    Some(late(
        status,
        Reason::RoomLost,
        "did not get all its pods back",
        limit,
    ))
}

fn pod_creation_timeout(
    input: &StepInput,
    (item, _, status): ItemView,
    since: Option<Time>,
) -> Option<Why> {
    let made = status.pods.total();
    let lacks_pods = !item.is_wrapper && status.started_at.is_none() && made < item.expected_pods();
    let limit = input
        .clock
        .expired_excluding_downtime(since.filter(|_| lacks_pods), input.timeouts.creation)?;
    Some(late(
        status,
        Reason::StartTimeout,
        "did not make all its pods",
        limit,
    ))
}

fn readiness_timeout(
    input: &StepInput,
    (item, _, status): ItemView,
    since: Option<Time>,
) -> Option<Why> {
    let readiness = item
        .readiness
        .filter(|_| status.ready_at.is_none())
        .unwrap_or_default();
    let limit = input
        .clock
        .expired_excluding_downtime(since, readiness.timeout)?;
    Some(late(
        status,
        Reason::ReadyTimeout,
        &format!("did not have {} ready pods", readiness.pods),
        limit,
    ))
}

fn min_available_timeout(input: &StepInput, record: &WrapperStatus) -> Option<Why> {
    let limit = input
        .clock
        .expired_excluding_downtime(record.below_min_available_since, input.start_timeout())?;
    let (up, floor) = shortfall(input, record)?;
    let cause = item_not_up(input, record)
        .map(|status| format!("; {}", item_why(status, status.reason).message))
        .unwrap_or_default();
    let message = format!(
        "only {up} pods were running or had succeeded after {limit}, and minAvailable is {floor}{cause}"
    );
    Some(Why::new(Reason::BelowMinAvailable, message))
}

/// Why the outer wrapper must be requeued for a nested one. A nested wrapper has no place in a queue, so it would wait
/// for ever after losing its room, or when its next attempt is long overdue.
fn nested_wrapper_delay<'a>(input: &StepInput, seen: &'a ObservedItem) -> Option<&'a str> {
    let inner = &seen.tree()["status"]["wrapper"];
    let time = |key: &str| Time::try_from(inner[key].as_str()?.to_owned()).ok();
    let is_between_attempts = inner["state"] == "Requeuing" || inner["state"] == "Pending";
    let is_overdue = || {
        input
            .clock
            .expired_excluding_downtime(time("since").max(time("retryAt")), Some(START_TIMEOUT))
            .is_some()
    };
    (is_between_attempts && (inner["reason"] == "RoomLost" || is_overdue())).then(|| {
        inner["message"]
            .as_str()
            .unwrap_or("its next attempt has not begun")
    })
}

/// Ends an attempt without a start timeout (`minAvailable: 0`, or some plain work) if none of its pods runs and none can
/// start. It would otherwise keep its booking from others for ever.
fn no_pod_can_start(input: &StepInput, record: &WrapperStatus) -> Option<Why> {
    let pods = &input.observed.pods;
    let is_in = |phase| {
        pods.iter()
            .any(|pod| pod.phase == phase && pod.deleted.is_none())
    };
    let live_undeleted = || pods.iter().filter(|pod| pod.is_staying()).map(|pod| &**pod);
    let (reason, cause) = match (&input.observed.refusal, &input.verdict) {
        _ if is_in(Phase::Running) || !is_in(Phase::Pending) => return None,
        (Some(refusal), _)
            if pods
                .iter()
                .any(|pod| pod.is_live() && pod.gate != Gate::Open) =>
        {
            // Plain work keeps its gated pods, so no later refusal would say what was wrong.
            let cause = input
                .validated
                .existing()
                .map(|_| format!(": Muster could not {refusal}"));
            (Reason::ItemRefused, cause.unwrap_or_default())
        }
        (_, Verdict::Wait(why)) => (Reason::RoomLost, format!(": {}", why.message)),
        // Pods can be unschedulable after admission: a back end plans no nodes, and a planned node can be taken by
        // another pod or be too small for an injected sidecar.
        _ if live_undeleted().all(Pod::is_unschedulable) => (
            Reason::StartTimeout,
            format!(": {}", pods::trouble(live_undeleted())?),
        ),
        _ => return None,
    };
    let since = pods
        .iter()
        .map(|pod| pod.ended.unwrap_or(pod.created))
        .max()
        // The gated pods of plain work can be older than the attempt, and than its nodes.
        .max(record.admitted_at)
        .max(
            record
                .provisioning
                .first()
                .and_then(|wait| wait.provisioned_at),
        );
    let limit = input
        .clock
        .expired_excluding_downtime(since, Some(START_TIMEOUT))?;
    Some(Why::new(
        reason,
        format!("none of its pods has run for {limit}{cause}"),
    ))
}

/// Whether an item that is not optional is due, or would be if it had its nodes.
fn is_needed_now(record: &WrapperStatus, item: &Item, status: &ItemStatus) -> bool {
    !item.optional && (status.due_at.is_some() || record.awaits_nodes(&item.name))
}

/// Of the due items whose pods are not all up, the one with the longest message, which usually explains the most.
fn item_not_up<'a>(input: &'a StepInput, record: &'a WrapperStatus) -> Option<&'a ItemStatus> {
    let due = input
        .items(record)
        .filter(|(item, _, status)| is_needed_now(record, item, status));
    let late = due.filter(|(item, seen, status)| {
        matches!(status.state, ItemState::Pending | ItemState::Starting)
            || pods::is_short(item, seen, status)
    });
    late.map(|(.., status)| status)
        .min_by_key(|status| std::cmp::Reverse(status.message.len()))
}

fn progress(input: &StepInput, record: &WrapperStatus) -> (State, Why) {
    let tasks = input
        .items(record)
        .filter(|(item, ..)| item.role == Role::Task);
    let names = |parts: Vec<ItemView>| {
        Vec::from_iter(parts.iter().map(|(item, ..)| item.name.as_str())).join(", ")
    };
    if tasks
        .clone()
        .any(|(.., status)| status.state == ItemState::Complete)
    {
        let open: Vec<_> = tasks
            .filter(|(item, _, status)| !is_done(item, status))
            .collect();
        let mut why = if open.is_empty() {
            let holding = input
                .items(record)
                .filter(|part| delays_completion(input, *part))
                .collect();
            Why::new(
                Reason::PodsHold,
                format!("waiting for the pods of {}", names(holding)),
            )
        } else {
            Why::new(Reason::TasksRemain, format!("waiting for {}", names(open)))
        };
        if let Some(status) = item_not_up(input, record).filter(|status| status.trouble().is_some())
        {
            why.message = format!(
                "{}; {}",
                why.message,
                item_why(status, status.reason).message
            );
        }
        return (State::RunningHoldCompletion, why);
    }
    match item_not_up(input, record) {
        Some(status) => {
            let is_starting = |(item, _, status): ItemView| {
                is_needed_now(record, item, status)
                    && matches!(status.state, ItemState::Pending | ItemState::Starting)
            };
            let state = if input.items(record).any(is_starting) {
                record.state
            } else {
                State::Running
            };
            (state, item_why(status, status.reason))
        }
        None => (State::Running, Why::new(Reason::PodsUp, "")),
    }
}
