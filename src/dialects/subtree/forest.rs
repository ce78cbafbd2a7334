//! Merges QuotaSubtrees into trees. A node that cannot be placed is left out, and its object is told why.
//!
//! Where two objects clash the older one wins, so a new object never takes a node from a tree.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use muster_api::{MAX_QUEUE_DEPTH, Preemption, Quantity, QueueSpec, ReadError, ResourceList, Time};
use muster_workload::view::{Key, Raw};
use serde::Deserialize;

use super::quota::{self, COUNTED_BY_MCAD};
use super::tree::{Node, Tree, Trees, queue_name};
use super::wire::{Child, Spec};

const TREE_LABEL: &str = "tree";
const MAX_NAME: usize = 253;

/// All that the trees depend on of one object.
#[derive(Clone, Debug, PartialEq)]
pub struct Subtree {
    created: Option<Time>,
    key: Key,
    /// With its namespace.
    name: String,
    tree: Option<String>,
    pub(super) spec: Result<Spec, ReadError>,
}

impl Subtree {
    pub fn read(object: &Raw) -> Self {
        #[derive(Deserialize)]
        struct Object {
            #[serde(default)]
            spec: Spec,
        }
        let meta = &object.meta;
        Self {
            created: meta.created,
            key: meta.key(),
            name: format!("{}/{}", meta.namespace, meta.name),
            tree: meta
                .labels
                .get(TREE_LABEL)
                .filter(|tree| !tree.is_empty())
                .cloned(),
            spec: object.read::<Object>().map(|object| object.spec),
        }
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Forest {
    pub trees: Trees,
    pub queues: BTreeMap<String, QueueSpec>,
    /// The object that each queue comes from.
    pub sources: BTreeMap<String, Key>,
    pub(super) faults: BTreeMap<Key, Vec<String>>,
}

/// The definition of a node that counts.
struct Definition<'a> {
    source: &'a Subtree,
    parent: &'a str,
    child: &'a Child,
}

type Definitions<'a> = BTreeMap<&'a str, Definition<'a>>;

/// Why a node is not connected to the root.
fn why_detached(definitions: &Definitions, name: &str) -> String {
    let (mut seen, mut name) = (BTreeSet::new(), name);
    while seen.len() < MAX_QUEUE_DEPTH {
        if !seen.insert(name) {
            return format!("{name} is its own ancestor");
        }
        match definitions.get(name) {
            Some(definition) => name = definition.parent,
            None => return format!("the tree has no node {name} to hang it from"),
        }
    }
    format!("it has no root within {MAX_QUEUE_DEPTH} levels")
}

impl Forest {
    /// With `preempts`, a node takes back what it has lent, and higher priority evicts lower.
    pub fn new<'a>(subtrees: impl IntoIterator<Item = &'a Subtree>, preempts: bool) -> Self {
        let mut subtrees = Vec::from_iter(subtrees);
        subtrees.sort_by_key(|subtree| (subtree.created, &subtree.name, &subtree.key));
        let (mut forest, mut by_tree) = (Self::default(), BTreeMap::<_, Vec<_>>::new());
        for subtree in subtrees {
            match (&subtree.tree, &subtree.spec) {
                (Some(tree), Ok(spec)) => by_tree.entry(tree).or_default().push((subtree, spec)),
                (None, _) => forest.add_fault(
                    subtree,
                    format!("it has no label {TREE_LABEL}, so it is in no tree"),
                ),
                (_, Err(cause)) => forest.add_fault(subtree, format!("it cannot be read: {cause}")),
            }
        }
        for (name, parts) in by_tree {
            let definitions = forest.define(&parts);
            let tree = forest.connect(name, &definitions);
            forest.add_queues(&tree, &definitions, preempts);
            forest.trees.0.insert(name.clone(), tree);
        }
        forest
    }

    fn add_fault(&mut self, subtree: &Subtree, fault: String) {
        self.faults
            .entry(subtree.key.clone())
            .or_default()
            .push(fault);
    }

    /// Keeps the first definition of each name, and the first root.
    fn define<'a>(&mut self, parts: &[(&'a Subtree, &'a Spec)]) -> Definitions<'a> {
        let (mut definitions, mut root) = (Definitions::new(), None);
        for (source, spec) in parts {
            for (index, child) in spec.children.iter().enumerate() {
                let (name, parent) = (child.name.as_str(), spec.parent.as_str());
                let fault = if name.is_empty() || name.len() > MAX_NAME {
                    format!(
                        "spec.children[{index}] is left out: its name must have 1 to {MAX_NAME} characters"
                    )
                } else if let Some(first) = definitions.get(name) {
                    format!(
                        "node {name} is left out: {} already has one of that name",
                        first.source.name
                    )
                } else if let Some(root) = root.filter(|_| parent.is_empty()) {
                    format!(
                        "node {name} is left out: it has no parent, and the tree's root is {root}"
                    )
                } else {
                    root = root.or(parent.is_empty().then_some(name));
                    definitions.insert(
                        name,
                        Definition {
                            source,
                            parent,
                            child,
                        },
                    );
                    continue;
                };
                self.add_fault(source, fault);
            }
        }
        definitions
    }

    fn connect(&mut self, tree_name: &str, definitions: &Definitions) -> Tree {
        let mut children = BTreeMap::<_, Vec<_>>::new();
        definitions.iter().for_each(|(name, definition)| {
            children.entry(definition.parent).or_default().push(*name)
        });
        let (mut tree, mut parents) = (Tree::default(), VecDeque::from([("", 0)]));
        while let Some((parent, depth)) = parents
            .pop_front()
            .filter(|(_, depth)| *depth < MAX_QUEUE_DEPTH)
        {
            for name in children.remove(parent).unwrap_or_default() {
                let queue = queue_name(tree_name, tree.nodes.get(parent), name);
                tree.root.get_or_insert_with(|| queue.clone());
                tree.nodes
                    .entry(parent.to_owned())
                    .and_modify(|parent| parent.is_leaf = false);
                tree.nodes.insert(
                    name.to_owned(),
                    Node {
                        queue,
                        is_leaf: true,
                    },
                );
                parents.push_back((name, depth + 1));
            }
        }
        for (name, definition) in definitions
            .iter()
            .filter(|(name, _)| !tree.nodes.contains_key(**name))
        {
            self.add_fault(
                definition.source,
                format!(
                    "node {name} is left out: {}",
                    why_detached(definitions, name)
                ),
            );
        }
        tree
    }

    fn add_queues(&mut self, tree: &Tree, definitions: &Definitions, preempts: bool) {
        let placed = || {
            definitions
                .iter()
                .filter_map(|(name, definition)| Some((tree.nodes.get(*name)?, definition)))
        };
        // For each node, the resources that it or a node below it has a quota for. The root's parent has all.
        let (mut named, mut quotas) = (BTreeSet::new(), Vec::new());
        for (_, Definition { source, child, .. }) in placed() {
            let mut faults = Vec::new();
            let quota = quota::of(child, &mut faults);
            faults
                .into_iter()
                .for_each(|fault| self.add_fault(source, fault));
            for (_, resource) in COUNTED_BY_MCAD
                .into_iter()
                .filter(|(_, resource)| quota.contains_key(*resource))
            {
                let lineage = std::iter::successors(Some(child.name.as_str()), |name| {
                    Some(definitions.get(name)?.parent)
                });
                named.extend(lineage.map(|name| (name, resource)));
            }
            quotas.push(quota);
        }
        for (
            (
                node,
                Definition {
                    source,
                    parent,
                    child,
                },
            ),
            guaranteed,
        ) in placed().zip(quotas)
        {
            let mut max = ResourceList::new();
            if child.quotas.hard_limit || parent.is_empty() {
                // As in MCAD, a hard node without a GPU quota cannot borrow the GPUs of the others.
                let is_withheld = |resource: &&str| {
                    named.contains(&("", resource)) && !named.contains(&(&child.name, resource))
                };
                let withheld = COUNTED_BY_MCAD
                    .into_iter()
                    .map(|(_, resource)| resource)
                    .filter(is_withheld);
                max.extend(withheld.map(|resource| (resource.to_owned(), Quantity::ZERO)));
                max.extend(guaranteed.clone());
            }
            let preemption = Preemption {
                lower_priority: Some(preempts),
                reclaim: Some(preempts),
                ..Preemption::default()
            };
            // `Trees::choose` refuses new work outside the leaves, in MCAD's terms.
            let spec = QueueSpec {
                guaranteed,
                max,
                preemption,
                accepts_work: true,
                keeps_whole_guarantee: true,
                ..QueueSpec::default()
            };
            self.queues.insert(node.queue.clone(), spec);
            self.sources.insert(node.queue.clone(), source.key.clone());
        }
    }

    /// The names and queues of the nodes that an object has in its tree, in the order of its spec.
    pub(super) fn nodes_of<'a>(&'a self, subtree: &'a Subtree) -> Vec<(&'a str, &'a str)> {
        let (tree, mut seen) = (
            subtree
                .tree
                .as_ref()
                .and_then(|tree| self.trees.0.get(tree)),
            BTreeSet::new(),
        );
        let names = subtree
            .spec
            .iter()
            .flat_map(|spec| &spec.children)
            .map(|child| child.name.as_str());
        names
            .filter_map(|name| Some((name, tree?.nodes.get(name)?.queue.as_str())))
            .filter(|(name, queue)| {
                self.sources.get(*queue) == Some(&subtree.key) && seen.insert(*name)
            })
            .collect()
    }
}
