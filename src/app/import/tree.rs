//! The tree of cohorts and ClusterQueues, and the name of the Queue that each becomes.

use std::collections::{BTreeMap, BTreeSet};

use muster_api::MAX_QUEUE_DEPTH;
use muster_api::names::{digest, dns_label};
use muster_dispatch::DEFAULT_QUEUE;

use super::error::ImportError;
use super::notes::Notes;
use super::read::KueueObjects;
use super::wire::{ClusterQueue, FairSharing, Kind, ResourceGroup};

const MAX_NAME: usize = 253;

/// A cohort, with or without an object, or a ClusterQueue.
pub struct Node<'a> {
    pub name: &'a str,
    /// Such as `Cohort research`.
    pub title: String,
    /// The Queue's full name.
    pub path: String,
    /// The index of its cohort, which is smaller than its own.
    pub parent: Option<usize>,
    pub groups: &'a [ResourceGroup],
    pub fair_sharing: Option<&'a FairSharing>,
    /// `None` for a cohort.
    pub cluster_queue: Option<&'a ClusterQueue>,
}

/// The indexes of a node's cohorts, nearest first.
pub fn cohorts_above(nodes: &[Node], index: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(nodes[index].parent, |cohort| nodes[*cohort].parent)
}

/// The members of each cohort. Those of no cohort are under the empty name.
fn members(objects: &KueueObjects) -> BTreeMap<&str, BTreeSet<(Kind, &str)>> {
    let mut members = BTreeMap::<&str, BTreeSet<_>>::new();
    let cohorts = objects.cohorts.iter();
    let cohorts = cohorts.map(|(name, spec)| (Kind::Cohort, name, &spec.parent_name));
    let queues = objects.cluster_queues.iter();
    let queues = queues.map(|(name, spec)| (Kind::ClusterQueue, name, &spec.cohort_name));
    for (kind, name, cohort) in cohorts.chain(queues) {
        members
            .entry(cohort)
            .or_default()
            .insert((kind, name.as_str()));
        if !cohort.is_empty() && !objects.cohorts.contains_key(cohort) {
            members
                .entry("")
                .or_default()
                .insert((Kind::Cohort, cohort.as_str()));
        }
    }
    members
}

/// Gives siblings different paths. A name that needs no change is served first, and a cohort before a ClusterQueue.
fn paths<'a>(parent: &str, siblings: &BTreeSet<(Kind, &'a str)>) -> Vec<(Kind, &'a str, String)> {
    // A Queue of this name would take the work of every namespace that names no queue.
    let mut taken = BTreeSet::from([DEFAULT_QUEUE.to_owned()]);
    let mut named = Vec::new();
    let mut changed = Vec::new();
    for &(kind, name) in siblings {
        let path = format!("{parent}.{name}");
        if dns_label(name) == name && taken.insert(path.clone()) {
            named.push((kind, name, path));
        } else {
            changed.push((kind, name));
        }
    }
    for (kind, name) in changed {
        let word = if kind == Kind::Cohort {
            "cohort"
        } else {
            "queue"
        };
        let hashed = (0u64..).map(|n| format!("{name}-{}", digest(&format!("{name}{n}"), 6)));
        let path = [name.to_owned(), format!("{name}-{word}")]
            .into_iter()
            .chain(hashed)
            .map(|choice| format!("{parent}.{}", dns_label(&choice)))
            .find(|path| taken.insert(path.clone()));
        named.extend(path.map(|path| (kind, name, path)));
    }
    named
}

pub fn check_path(path: &str, title: &str) -> Result<(), ImportError> {
    if path.split('.').count() > MAX_QUEUE_DEPTH {
        Err(ImportError::TooDeep(title.into()))
    } else if path.len() > MAX_NAME {
        Err(ImportError::TooLong(title.into()))
    } else {
        Ok(())
    }
}

/// A cohort that no path from the top reaches is in a cycle, or below one.
fn check_cycles(objects: &KueueObjects, nodes: &[Node]) -> Result<(), ImportError> {
    let cohorts = nodes.iter().filter(|node| node.cluster_queue.is_none());
    let reached = BTreeSet::from_iter(cohorts.map(|node| node.name));
    let unreached = objects
        .cohorts
        .keys()
        .find(|name| !reached.contains(name.as_str()));
    let mut ancestors = std::iter::successors(unreached, |name| {
        Some(&objects.cohorts.get(*name)?.parent_name)
    });
    let mut seen = BTreeSet::new();
    match ancestors.find(|name| !seen.insert(*name)) {
        Some(name) => Err(ImportError::Cycle(name.clone())),
        None => Ok(()),
    }
}

/// Every node, with each cohort before its members.
pub fn nodes<'a>(
    objects: &'a KueueObjects,
    notes: &mut Notes,
) -> Result<Vec<Node<'a>>, ImportError> {
    let (members, mut nodes) = (members(objects), Vec::new());
    let mut unvisited = vec![("", "root".to_owned(), None)];
    while let Some((cohort, above, parent)) = unvisited.pop() {
        for (kind, name, path) in members
            .get(cohort)
            .into_iter()
            .flat_map(|all| paths(&above, all))
        {
            let title = format!("{kind} {name}");
            check_path(&path, &title)?;
            if path.rsplit('.').next() != Some(name) {
                let message = format!("its Queue cannot have this name, and is called {path}");
                notes.add(&title, "metadata.name", message);
            }
            let (cohort, cluster_queue) = if kind == Kind::Cohort {
                unvisited.push((name, path.clone(), Some(nodes.len())));
                (objects.cohorts.get(name), None)
            } else {
                (None, objects.cluster_queues.get(name))
            };
            let (groups, fair_sharing) = cohort
                .map(|spec| (&spec.resource_groups[..], &spec.fair_sharing))
                .or(cluster_queue.map(|spec| (&spec.resource_groups[..], &spec.fair_sharing)))
                .unzip();
            nodes.push(Node {
                name,
                title,
                path,
                parent,
                groups: groups.unwrap_or_default(),
                fair_sharing,
                cluster_queue,
            });
        }
    }
    check_cycles(objects, &nodes)?;
    Ok(nodes)
}
