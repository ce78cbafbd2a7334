//! Keeps pods off nodes whose labels mark a resource of theirs as unhealthy, and finds those that already run on one.

use std::sync::Arc;

use muster_api::{Labels, Resources, UnhealthyResource};
use muster_dispatch::Gang;
use muster_workload::item::{Item, Source, expressions_of_each_term, required_terms};
use muster_workload::lifecycle::Observed;
use muster_workload::resources::{ContainerDefaults, EffectiveResources};
use muster_workload::view::Phase;
use serde_json::{Value, json};

use super::entry::Entry;

fn rules(entry: &Entry) -> &[UnhealthyResource] {
    if entry.record.state.is_active() {
        &entry.spec.translation.spec.leave_unhealthy
    } else {
        &[]
    }
}

/// Adds to the terms of a required node affinity what keeps a pod of this size off unhealthy nodes.
fn exclude(rules: &[UnhealthyResource], request: &Resources, terms: &mut Vec<Value>) {
    for UnhealthyResource { key, value, .. } in rules
        .iter()
        .filter(|rule| !request.get(&rule.resource).is_zero())
    {
        let excludes = |known: &Value| {
            known["key"] == *key
                && known["operator"] == "NotIn"
                && known["values"]
                    .as_array()
                    .is_some_and(|values| values.contains(&json!(value)))
        };
        for expressions in
            expressions_of_each_term(terms).filter(|known| !known.iter().any(excludes))
        {
            expressions.push(json!({"key": key, "operator": "NotIn", "values": [value]}));
        }
    }
}

/// Adds the rules to the pod templates of an item's object, for kube-scheduler.
pub fn keep_pods_off(rules: &[UnhealthyResource], item: &Item, object: &mut Value) {
    for group in item.groups.iter().filter(|_| !rules.is_empty()) {
        let request =
            EffectiveResources::of_template(&group.spec, &ContainerDefaults::default(), None)
                .requests;
        if let Source::Path(path) = &group.source
            && rules
                .iter()
                .any(|rule| !request.get(&rule.resource).is_zero())
            && let Some(terms) = path.get_mut(object).and_then(required_terms)
        {
            exclude(rules, &request, terms);
        }
    }
}

/// Adds the rules to a gang, for Muster's own node fit.
pub fn keep_gang_off(rules: &[UnhealthyResource], gang: &mut Gang) {
    for booking in gang
        .items
        .iter_mut()
        .flat_map(|item| &mut item.groups)
        .filter(|_| !rules.is_empty())
    {
        let mut terms = Vec::from_iter(
            booking
                .requirements
                .required_affinity
                .iter()
                .flatten()
                .map(|term| json!(term)),
        );
        exclude(rules, booking.request(), &mut terms);
        if !terms.is_empty() {
            Arc::make_mut(&mut booking.requirements).required_affinity =
                serde_json::from_value(terms.into()).ok();
        }
    }
}

/// Whether the wrapper's pods may have to leave a node with these labels.
pub fn must_leave(entry: &Entry, node_labels: &Labels) -> bool {
    rules(entry)
        .iter()
        .any(|rule| node_labels.get(&rule.key) == Some(&rule.value))
}

/// Which pod must leave its node, in words.
pub fn pod_to_move<'a>(
    entry: &Entry,
    observed: &Observed,
    labels_of: impl Fn(&str) -> Option<&'a Labels>,
) -> Option<String> {
    rules(entry).iter().find_map(
        |UnhealthyResource {
             resource,
             key,
             value,
         }| {
            let pods = observed.items.iter().flat_map(|seen| &seen.pods);
            let running = pods.filter(|pod| pod.phase == Phase::Running && pod.deleted.is_none());
            running
                .filter(|pod| !pod.info.requests().get(resource).is_zero())
                .find_map(|pod| {
                    let node = pod.node.as_ref()?;
                    (labels_of(node)?.get(key) == Some(value)).then(|| {
                        format!(
                            "pod {} uses {resource} on node {node}, which has {key}={value}",
                            pod.name
                        )
                    })
                })
        },
    )
}
