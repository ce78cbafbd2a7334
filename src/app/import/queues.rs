//! Puts the Queues together.

use std::collections::{BTreeMap, BTreeSet};

use muster_api::names::{digest, dns_label};
use muster_api::{QueueAlias, QueueSpec, QueueState};
use serde_json::{Value, json};

use super::error::ImportError;
use super::local_queues::LocalQueues;
use super::notes::{Note, Notes};
use super::read::KueueObjects;
use super::tree::Node;
use super::wire::{ClusterQueue, StopPolicy};
use super::{flavors, local_queues, quotas, settings, tree};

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

fn of_cluster_queue(
    node: &Node,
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
    let placement = flavors::placement(title, queue, &objects.flavors, notes);
    set(&mut spec, "nodeSelector", json!(placement.node_selector));
    set(&mut spec, "tolerations", json!(placement.tolerations));
    let mut state = settings::state(title, queue, notes);
    if placement.lacks_flavor {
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
    let queues = nodes.iter().filter(|node| node.cluster_queue.is_some());
    let ancestors = |node: &Node| std::iter::successors(node.parent, |index| nodes[*index].parent);
    queues.flat_map(ancestors).collect()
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
    for (index, (node, quota)) in nodes
        .iter()
        .zip(quotas::quotas(&nodes, &mut notes))
        .enumerate()
    {
        let mut spec = match node.cluster_queue {
            Some(queue) => {
                let locals = locals.remove(node.name).unwrap_or_default();
                of_cluster_queue(node, queue, &locals, objects, &mut specs, &mut notes)?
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
        set(&mut spec, "guaranteed", json!(quota.guaranteed));
        set(&mut spec, "max", json!(quota.max));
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
