//! The names under which namespaces know queues. If several queues have one alias, it leads to the first by name.

use std::collections::{BTreeMap, BTreeSet};

use muster_api::QueueAlias;
use smol_str::SmolStr;

use crate::model::{DEFAULT_QUEUE, normalized, queue_name};

/// The alias of the queue that takes a namespace's work if nothing names a queue.
const DEFAULT_ALIAS: &str = "default";

#[derive(Clone, Debug, Default)]
pub struct Aliases {
    /// The queues that have an alias, by its namespace and then its name. No map or set in here is empty.
    claims: BTreeMap<SmolStr, BTreeMap<String, BTreeSet<SmolStr>>>,
}

impl Aliases {
    /// Replaces a queue's aliases. Returns the queues that share, or shared, one of them.
    pub(super) fn replace(
        &mut self,
        queue: &str,
        old: &[QueueAlias],
        new: &[QueueAlias],
    ) -> BTreeSet<SmolStr> {
        let mut sharing = BTreeSet::new();
        let removed = old.iter().map(|alias| (alias, false));
        for (alias, is_added) in removed.chain(new.iter().map(|alias| (alias, true))) {
            let name = normalized(&alias.name);
            let names = self.claims.entry(alias.namespace.as_str().into());
            let names = names.or_default();
            let queues = names.entry(name.clone()).or_default();
            if is_added {
                queues.insert(queue.into());
            } else {
                queues.remove(queue);
            }
            sharing.extend(queues.iter().cloned());
            if queues.is_empty() {
                names.remove(&name);
            }
            if names.is_empty() {
                self.claims.remove(alias.namespace.as_str());
            }
        }
        sharing
    }

    fn claimants(&self, namespace: &str, name: &str) -> Option<&BTreeSet<SmolStr>> {
        self.claims.get(namespace)?.get(&normalized(name))
    }

    fn target(&self, namespace: &str, name: &str) -> Option<&str> {
        Some(self.claimants(namespace, name)?.first()?)
    }

    /// The full name of the queue that a reference means in a namespace, or of the queue for work without one.
    pub fn resolve(&self, namespace: &str, reference: Option<&str>) -> String {
        match self.target(namespace, reference.unwrap_or(DEFAULT_ALIAS)) {
            Some(queue) => queue.to_owned(),
            None => reference.map_or(DEFAULT_QUEUE.into(), queue_name),
        }
    }

    /// The queues that a namespace's aliases lead to, with that of `default` first.
    pub(super) fn targets_in(&self, namespace: &str) -> impl Iterator<Item = &str> {
        let names = self.claims.get(namespace).into_iter().flatten();
        let targets = names.filter_map(|(_, queues)| Some(queues.first()?.as_str()));
        self.target(namespace, DEFAULT_ALIAS)
            .into_iter()
            .chain(targets)
    }

    /// Describes each of a queue's aliases that another queue has too.
    pub(super) fn conflicts(&self, queue: &str, own: &[QueueAlias]) -> Vec<String> {
        let conflict = |QueueAlias { namespace, name }: &QueueAlias| {
            let queues = self.claimants(namespace, name)?;
            let (first, other) = (queues.first()?, queues.iter().find(|one| *one != queue)?);
            Some(format!(
                "{other} also has the alias {name} in namespace {namespace}, and the alias leads to {first}"
            ))
        };
        own.iter().filter_map(conflict).collect()
    }
}
