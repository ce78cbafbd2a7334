//! What an attempt adds to its pods beyond its queue's settings: what a back end asks for, or else the flavor's selector
//! and tolerations, and the annotations that name a ProvisioningRequest.

use std::sync::Arc;

use muster_api::WrapperStatus;
use muster_dispatch::Queues;
use muster_workload::item::{AttemptAdditions, PodAdditions, ValidatedItems};
use muster_workload::lifecycle::{Answer, StepInput};
use muster_workload::view::Gate;

use super::entry::Entry;
use super::store::Store;
use super::{gang, nesting};
use crate::cache::{Cache, Index};
use crate::provisioning::CONSUMER_ANNOTATIONS;
use crate::reconcile::booking_requests;
use crate::reconcile::outbox::Outbox;

fn has_own(record: &WrapperStatus) -> bool {
    record.flavor.is_some() || !record.provisioning.is_empty()
}

/// Works out the additions of a wrapper that has no back end.
pub fn update(
    entry: &mut Entry,
    input: &StepInput,
    others: &Store,
    cache: &Cache,
    queues: &Queues,
    out: &mut Outbox,
) {
    let record = entry.record.clone();
    if record.backend.is_some() {
        return;
    }
    let is_booked = record.state.has_begun() && booking_requests::has_booking(input, &record);
    if !has_own(&record) || !is_booked || entry.outer_key().is_some() {
        return entry.additions = None;
    }
    let mut additions = AttemptAdditions {
        flavor: record.flavor.clone(),
        ..AttemptAdditions::default()
    };
    let gang = gang::cached(entry, input.validated, cache, queues);
    let flavors = &queues.effective_spec(&record.queue).flavors;
    if let Some(flavored) = record
        .flavor
        .as_ref()
        .and_then(|name| flavors.apply(&gang, name))
    {
        let placement = PodAdditions {
            node_selector: flavored.flavor.node_selector.clone(),
            tolerations: flavored.flavor.tolerations.clone(),
            ..PodAdditions::default()
        };
        for (item, applies) in input.validated.items.iter().zip(&flavored.applies) {
            let groups = item.groups.iter().zip(applies).filter(|(_, it)| **it);
            let names = groups.map(|(group, _)| (item.name.clone(), group.name.clone()));
            let placed = names.map(|name| (name, placement.clone()));
            additions.groups.extend(placed);
        }
    }
    add_requests(&mut additions, input, &record);
    // Inner wrappers create nothing until they know what is added to pods.
    if entry.additions.replace(Arc::new(additions)).is_none() {
        let inner = nesting::inner_keys(out.key(), others, cache.index());
        out.work().extend(inner);
    }
}

/// An autoscaler adds no node for a pod that names a request. So a pod for which the request keeps no node, such as a
/// replacement or a pod beyond `minMember`, loses the annotations as it passes the gate.
fn add_requests(additions: &mut AttemptAdditions, input: &StepInput, record: &WrapperStatus) {
    let requests = record.provisioning.iter().flat_map(|wait| &wait.requests);
    let sets = requests.flat_map(|request| request.pod_sets.iter().map(move |set| (request, set)));
    for (request, set) in sets {
        let name = (set.item.clone(), set.task_group.clone());
        let of_group = additions.groups.entry(name).or_default();
        let without = PodAdditions {
            removed_annotations: &CONSUMER_ANNOTATIONS,
            ..of_group.clone()
        };
        let values = [request.name.clone(), request.class_name.clone()];
        let annotations = CONSUMER_ANNOTATIONS.map(str::to_owned).into_iter();
        of_group.annotations.extend(annotations.zip(values));

        let answer = input.observed.provisioning.answers.get(&request.name);
        let has_ended = matches!(answer, Some(Answer::Expired(_) | Answer::Failed(_)));
        for (item, seen, status) in input.items(record).filter(|(it, ..)| it.name == set.item) {
            for group in item.groups.iter().filter(|it| it.name == set.task_group) {
                let is_spent = has_ended || (status.started_at.is_some() && group.expected > 0);
                let awaited = if is_spent { 0 } else { group.min_member };
                let pods = seen.pods.iter().filter(|pod| pod.is_in(&group.name));
                let later = pods
                    .skip(awaited as usize)
                    .filter(|it| it.gate != Gate::Open);
                let later = later.map(|pod| (pod.uid.clone(), without.clone()));
                additions.pods.extend(later);
            }
        }
    }
}

/// What is added to the wrapper's pods. `None` while that is not known, and so no pod may be created.
pub fn of_wrapper(
    entry: &Entry,
    validated: &ValidatedItems,
    others: &Store,
    index: &Index,
) -> Option<Arc<AttemptAdditions>> {
    let outer = nesting::outer(entry, others, index);
    let source = outer.unwrap_or(entry);
    let (record, is_active) = (&source.record, source.record.state.is_active());
    let additions = match (&record.backend, source.additions.clone()) {
        (Some(_), additions) if is_active => additions?,
        (None, Some(additions)) => additions,
        (None, None) if outer.is_some() && is_active && has_own(record) => return None,
        _ => return Some(Arc::default()),
    };
    let Some(member) = outer.and(entry.object.meta.membership()) else {
        return Some(additions);
    };
    let own = validated.items.iter().flat_map(|item| {
        item.groups
            .iter()
            .map(|g| (item.name.clone(), g.name.clone()))
    });
    Some(Arc::new(additions.within(&member.item, own)))
}
