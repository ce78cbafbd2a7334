//! Connects a wrapper's step to its quota back end: chooses one, asks it for a plan, and sends the plan's requests.

use std::sync::Arc;

use muster_api::kueue::QUEUE_LABEL;
use muster_api::{Reason, State, WrapperStatus};
use muster_dispatch::{Gang, Queues};
use muster_workload::item::ValidatedItems;
use muster_workload::lifecycle::{StepInput, Verdict};
use muster_workload::view::Object;
use serde_json::{Value, json};

use super::entry::Entry;
use super::store::Store;
use super::{gang, nesting};
use crate::backend;
use crate::backend::{Operation, Plan, PlanInput, Submission, WORKLOAD};
use crate::cache::{Cache, Kinds};
use crate::protocol::{Action, Reply, Request};
use crate::reconcile::outbox::Outbox;
use crate::reconcile::{booking_requests, priority, removal};

fn submission<'a>(
    entry: &'a Entry,
    validated: &'a ValidatedItems,
    gang: &'a Gang,
    cache: &Cache,
    queues: &Queues,
) -> Option<Submission<'a>> {
    let (record, spec) = (&*entry.record, &entry.spec.translation.spec);
    let priority = priority::of_spec(spec, &record.queue, cache, queues);
    let queue_spec = queues.effective_spec(&record.queue);
    let cap = queue_spec.max_priority.unwrap_or(i32::MAX);
    Some(Submission {
        owner: &entry.owner,
        attempt: record.attempt + u32::from(!record.state.has_begun()),
        backend: record.backend.as_ref()?,
        priority: priority.min(cap),
        priority_class: spec
            .priority_class_name
            .as_deref()
            .filter(|class| priority <= cap && !queue_spec.priority_classes.contains_key(*class)),
        validated,
        gang,
    })
}

/// Notes the back end in the record, and returns the warnings about it. The choice stands from an admission until the
/// wrapper is queued again.
pub fn choose(entry: &mut Entry, cache: &Cache, queues: &Queues) -> Vec<String> {
    let (spec, queue_spec) = (
        entry.spec.clone(),
        queues.effective_spec(&entry.record.queue),
    );
    let has_kueue = cache.kinds().collection(&WORKLOAD).is_some();
    let asked = spec
        .translation
        .spec
        .backend
        .as_ref()
        .filter(|own| !own.integrated || has_kueue);
    let labelled = entry.object.meta.labels.get(QUEUE_LABEL);
    let choice = backend::choose(
        queue_spec.backend.as_ref(),
        asked,
        &entry.record.queue,
        labelled,
    );
    let (chosen, mut warnings) = match choice.filter(|_| entry.outer_key().is_none()) {
        Some((chosen, ignored)) => (Some(chosen), Vec::from_iter(ignored)),
        None if asked.is_none() && spec.translation.spec.backend.is_some() => (
            None,
            vec![format!(
                "the label {QUEUE_LABEL} is ignored: Kueue is not installed"
            )],
        ),
        None => (None, Vec::new()),
    };
    if entry.record.state == State::Pending && (chosen.is_some() || entry.record.backend.is_some())
    {
        if chosen.is_some() != entry.record.backend.is_some() {
            entry.gang = None;
        }
        Arc::make_mut(&mut entry.record).backend = chosen;
        let gang = gang::cached(entry, &spec.validated, cache, queues);
        let name = submission(entry, &spec.validated, &gang, cache, queues)
            .as_ref()
            .map(backend::object_name);
        if let Some((own, name)) = Arc::make_mut(&mut entry.record).backend.as_mut().zip(name) {
            own.object_name = name;
        }
    }
    warnings.extend(
        entry
            .record
            .backend
            .iter()
            .flat_map(|own| backend::caveats(own, &spec.translation.spec, &spec.validated)),
    );
    warnings
}

/// `input` has the verdict of everything but the back end.
pub fn plan(
    entry: &mut Entry,
    input: &StepInput,
    has_no_obstacle: bool,
    others: &Store,
    cache: &Cache,
    queues: &Queues,
    out: &mut Outbox,
) -> Plan {
    let (key, record, observed) = (out.key(), entry.record.clone(), input.observed);
    let objects = Vec::from_iter(
        cache
            .index()
            .objects_of(key)
            .filter(|own| backend::is_own_object(own))
            .cloned(),
    );
    let is_waiting = record.state == State::Pending;
    // After a restart every wrapper lacks its ConfigMaps and kinds for a moment. That must not cost it its place in the
    // back end's queue.
    let is_starting_up = matches!(&input.verdict,
        Verdict::Wait(why) if is_waiting && matches!(why.reason, Reason::InputMissing | Reason::KindUnavailable));
    if (record.backend.is_none() && objects.is_empty()) || is_starting_up {
        return Plan::default();
    }
    // Kueue makes its own Workload for an integrated kind and would delete a second one. That Workload goes to the
    // queue in the label, so another label would get round the Kueue queue that this wrapper's queue names.
    if let Some((own, chosen)) = input.spec.backend.as_ref().zip(record.backend.as_ref())
        && (is_waiting && own.integrated && own.name == chosen.name && !chosen.integrated)
    {
        let (queue, required) = (&record.queue, &chosen.queue);
        let waits = format!(
            "queue {queue} takes work only with the label {QUEUE_LABEL}={required}, or without it"
        );
        return Plan {
            waits: Some(waits),
            ..Plan::default()
        };
    }
    let wants_room =
        record.state.is_active() || (is_waiting && has_no_obstacle && !input.spec.suspend);
    let kind = record
        .backend
        .as_ref()
        .filter(|own| wants_room && !own.object_name.is_empty())
        .and_then(backend::kind);
    if let Some(Err(error)) = kind.map(|kind| out.await_kind(cache.kinds(), &kind)) {
        return Plan {
            waits: Some(error.to_string()),
            ..Plan::default()
        };
    }
    let gang = if wants_room {
        gang::cached(entry, input.validated, cache, queues)
    } else {
        Arc::default()
    };
    let mut plan = backend::plan(&PlanInput {
        record: &record,
        submission: submission(entry, input.validated, &gang, cache, queues)
            .as_ref()
            .filter(|_| wants_room),
        left: &booking_requests::remaining_gang(
            input,
            (!is_waiting).then_some(&*gang),
            &record,
            &entry.stored,
        ),
        objects: &objects,
        has_live_pods: observed.creating
            || observed
                .pods
                .iter()
                .chain(&observed.charged_only_pods)
                .any(|pod| pod.is_live()),
        flavors: cache.flavors(),
        now: input.clock.now,
    });
    if plan
        .operations
        .iter()
        .any(|operation| matches!(operation, Operation::Create(_)))
    {
        for words in [&mut plan.waits, &mut plan.pods_wait].into_iter().flatten() {
            words.extend(
                entry
                    .backend_refusal
                    .iter()
                    .map(|refusal| format!(", but was refused: {refusal}")),
            );
        }
    }
    // Inner wrappers create nothing until they know what the back end adds to pods.
    if plan.additions.is_some() && entry.additions.is_none() {
        out.work()
            .extend(nesting::inner_keys(key, others, cache.index()));
    }
    entry.additions = plan.additions.take().map(Arc::new);
    plan
}

pub fn apply(record: &WrapperStatus, operations: Vec<Operation>, kinds: &Kinds, out: &mut Outbox) {
    let namespace = &out.key().namespace;
    for operation in operations {
        match operation {
            Operation::Create(mut object) => {
                let name = object["metadata"]["name"]
                    .as_str()
                    .unwrap_or_default()
                    .into();
                out.try_send(Action::CreateBackendObject(name), || {
                    let kind = backend::kind(record.backend.as_ref()?)?;
                    let collection = kinds.collection(&kind)?;
                    (object["apiVersion"], object["kind"]) =
                        (json!(collection.api_version), json!(kind.kind));
                    Some(Request::create(&collection.path(namespace), &object, false))
                });
            }
            Operation::PatchStatus(object, patch) => {
                send_patch(&object, "/status", &patch, kinds, out)
            }
            Operation::PatchSpec(object, patch) => send_patch(&object, "", &patch, kinds, out),
            Operation::Delete(object) => removal::delete_object(&object, kinds, out),
            Operation::DeletePod(pod) => removal::untrack_and_delete(&pod, out),
        }
    }
}

fn send_patch(object: &Object, subresource: &str, patch: &Value, kinds: &Kinds, out: &mut Outbox) {
    let version = patch["metadata"]["resourceVersion"]
        .as_str()
        .unwrap_or_default()
        .into();
    out.try_send(
        Action::PatchBackendObject(object.uid.clone(), version),
        || {
            Some(Request::merge_patch(
                &(kinds.path_of(object)? + subresource),
                patch,
            ))
        },
    );
}

/// Takes the reply to the create of a back end's object.
pub fn take_reply(entry: &mut Entry, reply: &Reply) {
    entry.backend_refusal = match reply {
        Reply::Refused { message, .. } if !reply.is_conflict() => Some(message.clone()),
        _ => None,
    };
}
