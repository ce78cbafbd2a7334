//! The parts of a step that differ for a wrapper that stands for plain work.

use std::sync::Arc;

use muster_api::{Driver, Reason, Span, State, Why, WrapperStatus, names};
use muster_dialects::driven;
use muster_dispatch::Gang;
use muster_workload::item::{Item, ValidatedItems, is_cleanup_pod};
use muster_workload::lifecycle::{self, ObjectState, Observed, StepInput, Verdict};
use muster_workload::plain::{self, Edit, PlainKind, REPLICA_SET};
use muster_workload::view::{Gate, Key, Membership, Object, Pod};

use super::entry::Entry;
use super::store::Store;
use crate::cache::{Cache, work_key};
use crate::protocol::{Action, Request};
use crate::reconcile::outbox::Outbox;
use crate::reconcile::plain::Check;
use crate::reconcile::removal;
use crate::settings::Settings;

/// What keeps the wrapper from being queued.
pub fn obstacle(entry: &Entry) -> Option<Why> {
    let work = entry.existing.as_ref()?;
    match entry.check.as_deref() {
        Some(Check::Ready) => None,
        Some(Check::Waits(why) | Check::Refused(why)) => Some(why.clone()),
        None if plain::wrapper_name(work) != entry.owner.name => Some(Why::new(
            Reason::InvalidSpec,
            "only Muster may make a wrapper whose item has `existing`",
        )),
        None | Some(Check::Replaced) => Some(Why::default()),
    }
}

/// Whether the reconciler of plain work has yet to look at the wrapper, as under a new leader.
pub fn awaits_check(entry: &Entry) -> bool {
    let is_musters = |work| plain::wrapper_name(work) == entry.owner.name;
    entry.check.is_none() && entry.existing.as_deref().is_some_and(is_musters)
}

/// Whether the wrapper may neither look at its work nor touch it.
pub fn is_unconfirmed(entry: &Entry) -> bool {
    entry.existing.is_some()
        && !matches!(entry.check.as_deref(), Some(Check::Ready | Check::Waits(_)))
}

/// Adds the user's object, and those of the work's pods that are not members of the current attempt.
pub fn observe(
    observed: &mut Observed,
    entry: &Entry,
    validated: &ValidatedItems,
    others: &Store,
    settings: &Settings,
    cache: &Cache,
) {
    let Some(work) = &entry.existing else {
        return;
    };
    let (own, record) = (entry.key(), &entry.record);
    let is_current =
        |member: &Membership| record.state.is_active() && member.attempt == record.attempt;
    let is_member =
        |pod: &Arc<Pod>| pod.gate != Gate::Closed || pod.member.as_ref().is_some_and(is_current);
    observed.pods.retain(is_member);
    let Some((item, seen)) = validated.items.first().zip(observed.items.first_mut()) else {
        return;
    };
    seen.pods.retain(is_member);
    if is_unconfirmed(entry) {
        return;
    }
    let (key, plain) = (work_key(&own.namespace, work), cache.plain());
    let keys = if work.is_pods() {
        plain.bare_pods(&key)
    } else {
        let object = plain.candidate(&key).map(|found| found.object.clone());
        seen.object_state = object.map_or(ObjectState::Unknown, ObjectState::Present);
        plain.descendants(&key)
    };
    let may_join = |pod: &Pod| match &pod.member {
        None => true,
        Some(member) if member.wrapper == own.uid => {
            pod.gate == Gate::Closed && !is_current(member)
        }
        // The pods of a deleted Wrapper go to its successor, unless they are bare pods that have started.
        Some(member) => {
            let wrapper = Key {
                uid: member.wrapper.clone(),
                ..own.clone()
            };
            others.get(&wrapper).is_none()
                && (pod.gate == Gate::Closed || (pod.gate == Gate::Open && !work.is_pods()))
        }
    };
    let pods = keys
        .iter()
        .filter_map(|key| Some((cache.index().pod(&key.namespace, &key.uid)?, key)));
    let mut pods = Vec::from_iter(pods.filter(|(pod, _)| {
        pod.is_live()
            && pod.deleted.is_none()
            && may_join(pod)
            && (work.is_pods() || !is_cleanup_pod(pod))
    }));
    pods.sort_by_key(|(pod, _)| (pod.created, pod.name.len(), &pod.name));
    let with_group = pods.into_iter().map(|(pod, key)| {
        let group = match work.driver.and(driven::member(&pod.info.labels)) {
            Some(member) if member.is_driver => Some(plain::DRIVER_GROUP),
            Some(_) => Some(plain::EXECUTOR_GROUP),
            None => {
                let found = plain.candidate(key).filter(|_| work.is_pods());
                found.map(|found| found.as_bare_pod(&settings.plain).task_group.as_str())
            }
        };
        (pod, group)
    });
    lifecycle::select_groups(item, seen, with_group);
    if !record.state.is_active() && !lifecycle::awaits_adoption(item, seen, record) {
        let pods = seen.joining.iter().map(|(pod, _)| pod);
        let strays = pods.filter(|pod| pod.gate == Gate::Open && pod.member.is_none());
        observed.charged_only_pods.extend(strays.cloned());
    }
}

/// Tells a waiting gang which of its pods exist already.
pub fn count_unjoined(gang: &mut Arc<Gang>, validated: &ValidatedItems, observed: &Observed) {
    let Some(seen) = validated.existing().and(observed.items.first()) else {
        return;
    };
    // A suspended object is about to delete its pods, and those that replace them need the quota anew.
    let kind = seen
        .object()
        .and_then(|object| plain::kind_of(&object.kind));
    let will_stay = |_: &&Arc<Pod>| !kind.is_some_and(|kind| kind.is_suspended(seen.tree()));
    let groups = Vec::from_iter(gang.groups().map(|group| (group.unjoined, group.count)));
    for (at, (known, count)) in groups.into_iter().enumerate() {
        let staying = seen.joining_pods(at).filter(will_stay);
        let unjoined = staying.count().min(count as usize) as u32;
        if known != unjoined {
            Arc::make_mut(gang).items[0].groups[at].unjoined = unjoined;
        }
    }
}

/// Whether a controller that Muster cannot suspend makes the work's pods again once they are deleted.
pub fn replaces_pods_while_held(entry: &Entry, cache: &Cache) -> bool {
    entry
        .existing
        .as_ref()
        .is_some_and(|work| match plain::kind_of(&work.group_kind()) {
            Some(kind) => kind.suspend.is_none(),
            None if work.driver == Some(Driver::Outside) => true,
            None => {
                let pods = cache
                    .plain()
                    .bare_pods(&work_key(&entry.owner.namespace, work));
                pods.iter().any(|pod| cache.plain().has_parent(pod))
            }
        })
}

/// Whether running work can be charged to its queue. Some obstacles only say that new work could not start.
pub fn is_chargeable(obstacle: Option<&Verdict>) -> bool {
    use Reason::{ClassNotFound, FlavorNotFound, NoSuitableNode, QueueClosed};
    match obstacle {
        Some(Verdict::Wait(why)) => {
            matches!(
                why.reason,
                QueueClosed | ClassNotFound | FlavorNotFound | NoSuitableNode
            )
        }
        other => other.is_none(),
    }
}

/// Begins an attempt, without waiting, for work that ran before Muster had it. Returns whether it has.
pub fn adopt(entry: &mut Entry, input: &StepInput) -> bool {
    let Some((item, seen)) = input
        .validated
        .items
        .first()
        .zip(input.observed.items.first())
    else {
        return false;
    };
    let is_due = lifecycle::awaits_adoption(item, seen, &entry.record)
        && entry.remains(State::Pending)
        && input.clock.passed(entry.status_writes.backoff_until);
    if is_due {
        entry.admit(None, input.clock.now);
        // The run timeout counts from the real start, or deleting the Wrapper would reset it.
        let started = seen
            .joining
            .iter()
            .filter(|(pod, _)| pod.gate == Gate::Open);
        Arc::make_mut(&mut entry.record).admitted_at = started.map(|(pod, _)| pod.created).min();
    }
    is_due
}

/// A gated pod as a member of the attempt. It gets the labels only as its gate is removed, which saves a write.
pub fn as_member(pod: &Pod, entry: &Entry, item: &Item, group: usize) -> Pod {
    let member = Membership {
        wrapper: entry.owner.uid.clone(),
        wrapper_name: names::shortened(&entry.owner.name).into(),
        attempt: entry.record.attempt,
        item: item.name.as_str().into(),
        group: item.groups[group].name.as_str().into(),
        ..Membership::default()
    };
    Pod {
        member: Some(member),
        is_member_assumed: true,
        ..pod.clone()
    }
}

/// The child that has the object's pod templates, and its kind.
fn template_holder<'a>(object: &Object, cache: &'a Cache) -> Option<(&'a Object, &'a PlainKind)> {
    let kind = plain::kind_of(&object.kind)?.template_holder()?;
    let key = Key {
        namespace: object.namespace.clone(),
        uid: object.uid.clone(),
    };
    Some((cache.plain().template_holder(&key)?, kind))
}

/// For an item that was created suspended. A change of its child does not wake the wrapper, so this looks again.
pub fn gate_and_resume(object: &Object, cache: &Cache, out: &mut Outbox) {
    let Some(edit) = plain::kind_of(&object.kind).and_then(|kind| kind.resume(&object.tree()))
    else {
        return;
    };
    if template_holder(object, cache).is_some() {
        send_edit(object, edit, cache, out);
    }
    out.requeue_after(Span::seconds(1));
}

pub fn send_edit(object: &Object, edit: Edit, cache: &Cache, out: &mut Outbox) {
    let holder = template_holder(object, cache).filter(|_| matches!(edit, Edit::Resume(_)));
    let first = holder.and_then(|(child, kind)| Some((child, kind.add_gates(&child.tree())?)));
    let (object, edit) = first.unwrap_or((object, edit));
    let (action, subresource, operations): (fn(_) -> _, _, _) = match edit {
        Edit::Suspend(operations) => (Action::Suspend, "", operations),
        Edit::Resume(operations) => (Action::Resume, "", operations),
        Edit::ClearStartTime(operations) => (Action::Resume, "/status", operations),
    };
    // The operations name the object's generation, so the same edit of a later generation is another request.
    let operations = serde_json::Value::from(operations);
    let change = names::digest(&operations.to_string(), 16);
    out.try_send(action(change.into()), || {
        let path = cache.kinds().path_of(object)?;
        Some(Request::json_patch(
            &format!("{path}{subresource}"),
            &operations,
        ))
    });
}

/// A pod that never had the gate may come from a Deployment's older ReplicaSet, which would only make another like it.
pub fn stop_pod(pod: &Pod, cache: &Cache, out: &mut Outbox) {
    let key = Key {
        uid: pod.uid.clone(),
        ..out.key().clone()
    };
    if let Some((name, uid)) = cache
        .plain()
        .replica_set_of(&key)
        .filter(|_| pod.member.is_none())
    {
        out.try_send(Action::Suspend(uid.clone()), || {
            let path = cache
                .kinds()
                .collection(&REPLICA_SET)?
                .object_path(&key.namespace, name);
            Some(Request::patch(&path, uid, plain::gate_template()))
        });
    }
    removal::untrack_and_delete(pod, out);
}

/// Whether the change to a record is worth an Event on the user's object. That object's own controller tells of its
/// start and end, so work that never waits costs no Event.
pub fn is_worth_an_event(before: &WrapperStatus, after: &WrapperStatus) -> bool {
    if after.attempt > before.attempt {
        before.reason != Reason::Queued || before.attempt > 0
    } else {
        !matches!(after.reason, Reason::Completed | Reason::ItemFailed)
    }
}
