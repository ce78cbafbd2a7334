//! Connects a wrapper's step to its ProvisioningRequests: plans them, reads their answers, and makes the cluster have
//! exactly those of the stored record.

use std::collections::BTreeSet;
use std::sync::Arc;

use muster_api::{
    GroupAssignment, GroupKind, ProvisioningRequest, ProvisioningStatus, Span, Time, WrapperStatus,
};
use muster_dispatch::{Assignment, Dispatcher, Queues};
use muster_workload::item::ValidatedItems;
use muster_workload::lifecycle::{self, Answer, ObservedProvisioning};
use muster_workload::view::Object;
use serde_json::{Value, json};

use super::entry::Entry;
use super::gang;
use crate::cache::{Cache, KindError, Kinds};
use crate::protocol::{Action, Request};
use crate::provisioning::{self, POD_TEMPLATE, Planner, REQUEST, template_name};
use crate::reconcile::outbox::Outbox;
use crate::reconcile::removal;

const KINDS: [GroupKind; 2] = [REQUEST, POD_TEMPLATE];
/// The dispatcher plans an item in the cycle after the step that books it, and does not tell when it has.
const NEXT_CYCLE: Span = Span::millis(100);
const WHILE_NODES_ARE_FULL: Span = Span::seconds(2);

/// A back end chooses nodes itself, and an outer wrapper asks for those of its items.
fn may_ask(entry: &Entry, queues: &Queues) -> bool {
    let pools = &queues.effective_spec(&entry.record.queue).pools;
    pools.iter().any(|pool| pool.provisioning_class.is_some())
        && entry.record.backend.is_none()
        && entry.outer_key().is_none()
}

fn plan(
    entry: &mut Entry,
    validated: &ValidatedItems,
    items: &[(usize, Vec<GroupAssignment>)],
    failures: u32,
    cache: &Cache,
    dispatcher: &Dispatcher,
) -> Vec<ProvisioningRequest> {
    let queues = dispatcher.queues();
    let gang = gang::admitted(entry, validated, cache, queues);
    let planner = Planner {
        owner: &entry.owner,
        attempt: entry.record.attempt,
        validated,
        gang: &gang,
        pools: &queues.effective_spec(&entry.record.queue).pools,
        node_labels: &|node| Some(&dispatcher.node(node)?.labels),
    };
    planner.requests(items, failures)
}

/// Has the first items of a wrapper that was just admitted wait, if their plan counts on a pool that takes requests.
pub fn after_admission(
    entry: &mut Entry,
    assignment: &Assignment,
    cache: &Cache,
    dispatcher: &Dispatcher,
    now: Time,
) {
    if !may_ask(entry, dispatcher.queues()) {
        return;
    }
    let spec = entry.spec.clone();
    let items = assignment.items.iter().cloned().enumerate();
    let is_first = |at: &usize| {
        spec.validated
            .items
            .get(*at)
            .is_some_and(|it| it.after.is_empty())
    };
    let first = Vec::from_iter(items.filter(|(at, _)| is_first(at)));
    let requests = plan(entry, &spec.validated, &first, 0, cache, dispatcher);
    if !requests.is_empty() {
        let (record, items) = (
            Arc::make_mut(&mut entry.record),
            Vec::from_iter(first.iter().map(|(at, _)| *at)),
        );
        lifecycle::await_nodes(record, &spec.validated, &items, requests, now);
    }
}

fn own_objects<'a>(
    cache: &'a Cache,
    out: &Outbox,
) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
    let objects = cache.index().objects_of(out.key());
    objects.filter(|object| provisioning::is_own_object(object))
}

/// Starts the watches, under a new leader too. They show the objects that a late create of the last leader has left.
fn start_watches(kinds: &Kinds, out: &mut Outbox) {
    for kind in KINDS.iter().filter(|kind| kinds.is_not_installed(kind)) {
        if let Err(KindError::LookingUp(_)) = kinds.check(kind, "", Time::default()) {
            out.writes().look_up(kind);
        }
    }
}

/// What a request that does not exist waits for.
fn why_absent(request: &ProvisioningRequest, out: &Outbox) -> Option<String> {
    out.refusals().find_map(|(action, words)| match action {
        Action::CreateForProvisioning(name) if name.starts_with(&request.name) => {
            let what = if *name == request.name {
                "it"
            } else {
                "its PodTemplate"
            };
            Some(format!("the API server refused {what}: {words}"))
        }
        _ => None,
    })
}

fn observe_answers(
    seen: &mut ObservedProvisioning,
    record: &WrapperStatus,
    cache: &Cache,
    out: &mut Outbox,
) {
    let fault = KINDS
        .map(|kind| out.await_kind(cache.kinds(), &kind).err())
        .into_iter()
        .flatten()
        .next();
    for request in record.provisioning.iter().flat_map(|wait| &wait.requests) {
        let object = own_objects(cache, out)
            .find(|object| object.kind == REQUEST && object.name == request.name);
        let answer = match (object, &fault) {
            (Some(object), _) if object.deleting => {
                Some(Answer::Waiting("it is being deleted".into()))
            }
            (Some(object), _) => Some(provisioning::answer(&object.tree())),
            (None, Some(fault)) => Some(Answer::Waiting(fault.to_string())),
            (None, None) => why_absent(request, out).map(Answer::Waiting),
        };
        seen.answers
            .extend(answer.map(|answer| (request.name.clone(), answer)));
    }
}

/// What is left of the requests of an attempt that has ended. The autoscaler would keep nodes for those beside the next.
fn leftover(record: &WrapperStatus, cache: &Cache, out: &mut Outbox) -> Option<String> {
    let since = record.provisioning.first()?.since;
    let is_unlisted = KINDS.map(|kind| {
        let checked = out.require_kind(cache.kinds(), &kind, since);
        matches!(checked, Err(KindError::LookingUp(_)))
    });
    let object = own_objects(cache, out).find(|object| !object.deleting);
    let unlisted = is_unlisted.contains(&true);
    object
        .map(ToString::to_string)
        .or(unlisted.then(|| "requests for nodes that Muster is looking up".into()))
}

pub fn observe(
    entry: &mut Entry,
    validated: &ValidatedItems,
    cache: &Cache,
    dispatcher: &Dispatcher,
    out: &mut Outbox,
) -> ObservedProvisioning {
    let (record, queues) = (entry.record.clone(), dispatcher.queues());
    let (mut seen, may_ask) = (ObservedProvisioning::default(), may_ask(entry, queues));
    if may_ask {
        start_watches(cache.kinds(), out);
    }
    if !record.state.is_active() {
        seen.leftover = leftover(&record, cache, out);
        return seen;
    }
    if may_ask && record.items.iter().any(|item| item.due_at.is_none()) {
        let gang = gang::admitted(entry, validated, cache, queues);
        let pools = &queues.effective_spec(&record.queue).pools;
        let may_need = |at: &usize| provisioning::may_need_request(&gang.items[*at], pools);
        seen.pool_items = (0..gang.items.len()).filter(may_need).collect();
    }
    if record.provisioning.is_empty() {
        return seen;
    }
    observe_answers(&mut seen, &record, cache, out);
    let waits = record.provisioning.iter().enumerate();
    for (at, wait) in waits.filter(|(_, wait)| wait.is_unplanned()) {
        let own = validated.items.iter().enumerate();
        let placed = own
            .filter(|(_, item)| wait.items.contains(&item.name))
            .map(|(at, _)| Some((at, dispatcher.item_assignment(out.key(), at)?)));
        match placed.collect::<Option<Vec<_>>>() {
            Some(items) => {
                let requests = plan(entry, validated, &items, wait.failures, cache, dispatcher);
                seen.plans.insert(at, requests);
            }
            None if dispatcher.why(out.key()).is_some() => out.requeue_after(WHILE_NODES_ARE_FULL),
            None => out.requeue_after(NEXT_CYCLE),
        }
    }
    seen
}

fn create(
    kind: &GroupKind,
    name: &str,
    object: impl FnOnce() -> Option<Value>,
    kinds: &Kinds,
    out: &mut Outbox,
) {
    let namespace = &out.key().namespace;
    out.try_send(Action::CreateForProvisioning(name.into()), || {
        let (collection, mut object) = (kinds.collection(kind)?, object()?);
        (object["apiVersion"], object["kind"]) = (json!(collection.api_version), json!(kind.kind));
        Some(Request::create(&collection.path(namespace), &object, false))
    });
}

/// Creates a request's templates and, once they exist, the request.
fn create_request(
    entry: &mut Entry,
    validated: &ValidatedItems,
    request: &ProvisioningRequest,
    cache: &Cache,
    queues: &Queues,
    out: &mut Outbox,
) {
    let existing = BTreeSet::from_iter(own_objects(cache, out).map(|object| object.name.as_str()));
    let gang = gang::admitted(entry, validated, cache, queues);
    let (owner, attempt, kinds) = (&entry.owner, entry.record.attempt, cache.kinds());
    let mut has_templates = true;
    for (at, set) in request.pod_sets.iter().enumerate() {
        let name = template_name(request, at);
        let template = || {
            let mut items = validated.items.iter().zip(&gang.items);
            let (item, booked) = items.find(|(item, _)| item.name == set.item)?;
            let mut groups = item.groups.iter().zip(&booked.groups);
            let (group, booking) = groups.find(|(group, _)| group.name == set.task_group)?;
            let pods = (item, group, booking);
            Some(provisioning::pod_template(
                (owner, attempt),
                &name,
                set,
                &validated.items,
                pods,
            ))
        };
        if !existing.contains(name.as_str()) {
            has_templates = false;
            create(&POD_TEMPLATE, &name, template, kinds, out);
        }
    }
    if has_templates && !existing.contains(request.name.as_str()) {
        let object = || Some(provisioning::request_object(owner, attempt, request));
        create(&REQUEST, &request.name, object, kinds, out);
    }
}

/// Creates the requests that items wait for, and deletes those that are of no further use. A request stays while its
/// items run, since an autoscaler may take the nodes back with it.
pub fn apply(
    entry: &mut Entry,
    validated: &ValidatedItems,
    cache: &Cache,
    queues: &Queues,
    out: &mut Outbox,
) {
    let (record, kinds) = (entry.record.clone(), cache.kinds());
    let is_open = |item: &String| record.item(item).is_some_and(|it| !it.state.is_over());
    let is_of_use =
        |wait: &&ProvisioningStatus| record.state.is_active() && wait.items.iter().any(is_open);
    let mut wanted = BTreeSet::new();
    for wait in record.provisioning.iter().filter(is_of_use) {
        let is_watched = |kind| kinds.check(kind, &out.key().namespace, wait.since).is_ok();
        let may_create = wait.is_waiting() && KINDS.iter().all(is_watched);
        for request in &wait.requests {
            wanted.insert(request.name.clone());
            wanted.extend((0..request.pod_sets.len()).map(|at| template_name(request, at)));
            if may_create {
                create_request(entry, validated, request, cache, queues, out);
            }
        }
    }
    own_objects(cache, out)
        .filter(|object| !object.deleting && !wanted.contains(object.name.as_str()))
        .for_each(|object| removal::delete_object(object, kinds, out));
}
