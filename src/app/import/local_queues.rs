//! What LocalQueues become: aliases, and a limit on the namespaces that may use a Queue.

use std::collections::{BTreeMap, BTreeSet};

use muster_api::{Expression, LabelSelector, Operator, QueueAlias, labels};

use super::notes::Notes;
use super::read::KueueObjects;
use super::wire::{ClusterQueue, LocalQueue};

/// The API server gives every namespace this label.
const NAME_LABEL: &str = "kubernetes.io/metadata.name";

pub type LocalQueues<'a> = Vec<(&'a QueueAlias, &'a LocalQueue)>;

pub fn title(alias: &QueueAlias) -> String {
    format!("LocalQueue {}/{}", alias.namespace, alias.name)
}

/// The LocalQueues of each ClusterQueue that has any.
pub fn by_cluster_queue<'a>(
    objects: &'a KueueObjects,
    notes: &mut Notes,
) -> BTreeMap<&'a str, LocalQueues<'a>> {
    let mut found = BTreeMap::<&str, LocalQueues>::new();
    for (alias, spec) in &objects.local_queues {
        let (title, target) = (title(alias), &spec.cluster_queue);
        if !objects.cluster_queues.contains_key(target) {
            let message =
                format!("there is no ClusterQueue {target}, so the LocalQueue is left out");
            notes.add(&title, "spec.clusterQueue", message);
            continue;
        }
        if alias.name == "default" {
            let message = format!(
                "Kueue queues work without a label here. To have Muster do so, run: kubectl label namespace {} {}=true",
                alias.namespace,
                labels::ENFORCE
            );
            notes.add(&title, "metadata.name", message);
        }
        if spec.fair_sharing.weight().is_some() {
            let message = "the LocalQueues of a ClusterQueue share one line, and have no weights";
            notes.add(&title, "spec.fairSharing.weight", message);
        }
        found.entry(target).or_default().push((alias, spec));
    }
    found
}

/// In Kueue a namespace needs a LocalQueue too, but in Muster the selector is the only check.
pub fn namespace_selector(
    title: &str,
    queue: &ClusterQueue,
    locals: &LocalQueues,
    notes: &mut Notes,
) -> LabelSelector {
    let by_name = |operator, values| Expression {
        key: NAME_LABEL.into(),
        operator,
        values,
    };
    let mut selector = queue.namespace_selector.clone().unwrap_or_default();
    let namespaces = BTreeSet::from_iter(locals.iter().map(|(alias, _)| alias.namespace.clone()));
    if queue.namespace_selector.is_none() {
        let message = "it is not set, so Kueue admits no namespace, and neither does the Queue. `{}` selects all namespaces";
        notes.add(title, "spec.namespaceSelector", message);
        selector
            .match_expressions
            .push(by_name(Operator::DoesNotExist, Vec::new()));
    } else if namespaces.is_empty() {
        let message = "no LocalQueue leads to the ClusterQueue. In Muster, every namespace that this selects may use the Queue without one";
        notes.add(title, "spec.namespaceSelector", message);
    } else if !selector
        .match_labels
        .get(NAME_LABEL)
        .is_some_and(|only| namespaces.contains(only))
    {
        selector
            .match_expressions
            .push(by_name(Operator::In, Vec::from_iter(namespaces)));
    }
    selector
}
