//! Puts the Queues together.

use std::collections::{BTreeMap, BTreeSet};

use muster_api::names::{digest, dns_label};
use muster_api::{MAX_FLAVORS, QueueAlias, QueueSpec, QueueState, Taint};
use serde_json::{Value, json};

use super::admission_checks::Pool;
use super::error::ImportError;
use super::local_queues::LocalQueues;
use super::notes::{Note, Notes};
use super::offers::{Offer, Offers};
use super::quotas::{Limits, Quota};
use super::read::KueueObjects;
use super::tree::Node;
use super::wire::{ClusterQueue, StopPolicy};
use super::{admission_checks, flavors, local_queues, offers, quotas, settings, tree};

#[derive(Debug, PartialEq)]
pub struct Imported {
    /// In the order of their names, so each comes after its parent.
    pub queues: Vec<Value>,
    pub notes: Vec<Note>,
}

/// The specs of the Queues by name.
type Specs = BTreeMap<String, Value>;

/// Sets a field unless its value is null, an empty list or an empty map.
fn set(object: &mut Value, field: &str, value: Value) {
    if ![Value::Null, json!([]), json!({})].contains(&value) {
        object[field] = value;
    }
}

/// An alias cannot be stopped, so a stopped LocalQueue becomes a Queue below its ClusterQueue's.
fn add_stopped(
    parent: &str,
    alias: &QueueAlias,
    policy: StopPolicy,
    specs: &mut Specs,
    notes: &mut Notes,
) -> Result<(), ImportError> {
    let (title, QueueAlias { namespace, name }) = (local_queues::title(alias), alias);
    let mut path = format!("{parent}.{}", dns_label(&format!("{namespace}-{name}")));
    while specs.contains_key(&path) {
        path += &format!("-{}", digest(&title, 6));
    }
    tree::check_path(&path, &title)?;
    let state = settings::state_of(policy);
    let message = format!(
        "it becomes the {state:?} Queue {path}, but its namespace may still name {parent}. To open it, move its alias to {parent}"
    );
    notes.add(&title, "spec.stopPolicy", message);
    specs.insert(path, json!({"aliases": [alias], "state": state}));
    Ok(())
}

fn set_limits(object: &mut Value, limits: Option<&Limits>) {
    if let Some(limits) = limits {
        set(object, "guaranteed", json!(limits.guaranteed));
        set(object, "max", json!(limits.max));
        set(object, "lendingLimit", json!(limits.lending_limit));
    }
}

/// A cohort's flavors have only limits. The labels stay with the Queues that take work.
fn flavor_list(
    (node, offer): (&Node, Option<Offer>),
    quota: &Quota,
    offers: &Offers,
    objects: &KueueObjects,
    notes: &mut Notes,
) -> Value {
    let mut names = match offer {
        Some(offer) => Vec::from_iter(offer.flavors().iter().map(|flavor| flavor.name.as_str())),
        None => Vec::from_iter(quota.keys().flatten().copied()),
    };
    if names.len() > MAX_FLAVORS {
        names.clear();
        let message = format!(
            "its members have more than the {MAX_FLAVORS} flavors that a Queue can have. Each keeps its own max by flavor, but the cohort has no max and no guarantee by flavor"
        );
        notes.add(&node.title, "spec.resourceGroups", message);
    }
    let flavor = |name: &str| {
        let mut flavor = json!({"name": offers.names[name]});
        if let Some(object) = objects.flavors.get(name).filter(|_| offer.is_some()) {
            set(&mut flavor, "nodeSelector", json!(object.node_labels));
            set(&mut flavor, "tolerations", json!(object.tolerations));
        }
        set_limits(&mut flavor, quota.get(&Some(name)));
        flavor
    };
    names.into_iter().map(flavor).collect()
}

fn elastic_pool(pool: &Pool) -> Value {
    let taint = |it: &Taint| json!({"key": it.key, "value": it.value, "effect": format!("{:?}", it.effect)});
    let mut written = json!({"provisioningClass": pool.config.provisioning_class_name});
    set(
        &mut written,
        "provisioningParameters",
        json!(pool.config.parameters),
    );
    set(&mut written, "nodeLabels", json!(pool.node_labels));
    set(
        &mut written,
        "taints",
        pool.flavor.node_taints.iter().map(taint).collect(),
    );
    written
}

fn of_cluster_queue(
    (node, offer): (&Node, Option<Offer>),
    queue: &ClusterQueue,
    locals: &LocalQueues,
    objects: &KueueObjects,
    specs: &mut Specs,
    notes: &mut Notes,
) -> Result<Value, ImportError> {
    let title = &node.title;
    let mut spec = json!({
        "policy": settings::policy(title, queue, notes),
        "preemption": settings::preemption(title, queue, notes),
    });
    let placement = flavors::placement(title, queue, offer, objects, notes);
    set(&mut spec, "nodeSelector", json!(placement.node_selector));
    set(&mut spec, "tolerations", json!(placement.tolerations));
    set(
        &mut spec,
        "topologyLevels",
        json!(placement.topology_levels),
    );
    let checks = admission_checks::checks(title, queue, &placement.node_selector, objects, notes);
    set(
        &mut spec,
        "elasticPools",
        checks.pools.iter().map(elastic_pool).collect(),
    );
    let mut state = settings::state(title, queue, &checks, notes);
    if placement.lacks_object {
        state = state.max(QueueState::Held);
    }
    set(
        &mut spec,
        "state",
        json!((state != QueueState::Open).then_some(state)),
    );

    let (selector, mut written) = (
        local_queues::namespace_selector(title, queue, locals, notes),
        json!({}),
    );
    set(&mut written, "matchLabels", json!(selector.match_labels));
    set(
        &mut written,
        "matchExpressions",
        json!(selector.match_expressions),
    );
    set(&mut spec, "namespaceSelector", written);
    let mut aliases = Vec::new();
    for (alias, local) in locals {
        if local.stop_policy == StopPolicy::None {
            aliases.push(alias);
        } else {
            spec["acceptsWork"] = true.into();
            add_stopped(&node.path, alias, local.stop_policy, specs, notes)?;
        }
    }
    set(&mut spec, "aliases", json!(aliases));
    Ok(spec)
}

/// The cohorts that have a ClusterQueue somewhere below them.
fn cohorts_in_use(nodes: &[Node]) -> BTreeSet<usize> {
    let queues = (0..nodes.len()).filter(|index| nodes[*index].cluster_queue.is_some());
    queues
        .flat_map(|index| tree::cohorts_above(nodes, index))
        .collect()
}

pub fn translate(objects: &KueueObjects) -> Result<Imported, ImportError> {
    if objects.cluster_queues.is_empty() {
        return Err(ImportError::NoClusterQueue);
    }
    let (mut specs, mut notes) = (Specs::new(), objects.notes.clone());
    let nodes = tree::nodes(objects, &mut notes)?;
    let mut locals = local_queues::by_cluster_queue(objects, &mut notes);
    let priorities = objects
        .priorities
        .iter()
        .map(|(name, class)| (name, class.value));
    let (priorities, in_use) = (BTreeMap::from_iter(priorities), cohorts_in_use(&nodes));
    let offers = offers::offers(&nodes, objects, &mut notes);
    for (index, (node, quota)) in nodes
        .iter()
        .zip(quotas::quotas(&nodes, &offers, &mut notes))
        .enumerate()
    {
        let offering = (node, offers.of_node[index]);
        let mut spec = match node.cluster_queue {
            Some(queue) => {
                let locals = locals.remove(node.name).unwrap_or_default();
                of_cluster_queue(offering, queue, &locals, objects, &mut specs, &mut notes)?
            }
            None if in_use.contains(&index) => json!({}),
            // A Queue without children takes work, from any namespace.
            None => {
                notes.add(
                    &node.title,
                    "",
                    "it has no ClusterQueue, so it gets no Queue",
                );
                continue;
            }
        };
        set_limits(&mut spec, quota.get(&None));
        set(
            &mut spec,
            "flavors",
            flavor_list(offering, &quota, &offers, objects, &mut notes),
        );
        if let Some(weight) = node.fair_sharing.and_then(|sharing| sharing.weight()) {
            spec["weight"] = weight;
            let message = "the weight decides whose waiting work goes first, but Muster evicts nothing to even out shares";
            notes.add(&node.title, "spec.fairSharing.weight", message);
        }
        // Not on `root`, which the cluster may define already.
        if node.parent.is_none() {
            set(&mut spec, "priorityClasses", json!(priorities));
        }
        specs.insert(node.path.clone(), spec);
    }
    notes.add(
        "every ClusterQueue",
        "spec.resourceGroups",
        "Kueue refuses work that asks for a resource outside coveredResources, but Muster limits only the resources in max",
    );
    let names = QueueSpec::NAMES;
    let queue = |(name, spec)| json!({"apiVersion": names.api_version(), "kind": names.kind, "metadata": {"name": name}, "spec": spec});
    Ok(Imported {
        queues: specs.into_iter().map(queue).collect(),
        notes: notes.0.into_iter().collect(),
    })
}
