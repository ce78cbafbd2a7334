//! The shape of the trees, and the leaf of each that a wrapper is charged to.

use std::collections::BTreeMap;

use muster_api::Labels;

const DEFAULT_LEAF: &str = "default";
const LEAVES_SHOWN: usize = 8;

/// The trees by name. They hold no quotas, so that a change to a quota does not make the engine translate every wrapper
/// again.
#[derive(Debug, Default, PartialEq)]
pub struct Trees(pub(super) BTreeMap<String, Tree>);

#[derive(Debug, Default, PartialEq)]
pub(super) struct Tree {
    /// The root's queue.
    pub root: Option<String>,
    /// By name.
    pub nodes: BTreeMap<String, Node>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Node {
    pub queue: String,
    pub is_leaf: bool,
}

/// Where a wrapper stands in the trees.
#[derive(Debug, Default, PartialEq)]
pub struct Choice {
    /// One for each tree that has a root.
    pub queues: Vec<String>,
    /// Why it cannot be admitted.
    pub fault: Option<LeafError>,
}

/// Why a wrapper has no leaf in a tree. It is transient: the wrapper waits until the tree or its own labels change.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum LeafError {
    #[error("the quota tree {tree} has no root")]
    NoRoot { tree: String },
    #[error(
        "its label {tree}={node} names a node that has children; the leaves of the quota tree {tree} are {leaves}"
    )]
    NotALeaf {
        tree: String,
        node: String,
        leaves: String,
    },
    #[error(
        "its label {tree}={node} names no node; the leaves of the quota tree {tree} are {leaves}"
    )]
    UnknownNode {
        tree: String,
        node: String,
        leaves: String,
    },
    #[error(
        "it has no label {tree}, and there is no leaf called {DEFAULT_LEAF}; \
         the leaves of the quota tree {tree} are {leaves}"
    )]
    NoLabel { tree: String, leaves: String },
}

/// Escapes the characters that separate the levels of a queue's name, the names in a list, and the tree's prefix.
fn escaped(name: &str) -> String {
    name.replace('%', "%25")
        .replace('.', "%2E")
        .replace(',', "%2C")
        .replace(':', "%3A")
}

fn prefix(tree: &str) -> String {
    format!("tree:{}:", escaped(tree))
}

/// Whether a queue stands for a node.
pub fn is_of_tree(queue: &str) -> bool {
    queue.contains(':')
}

/// A root has no parent queue, or all of its quota would count as a guarantee against queues outside the tree.
pub(super) fn queue_name(tree: &str, parent: Option<&Node>, node: &str) -> String {
    parent.map_or_else(|| prefix(tree), |parent| format!("{}.", parent.queue)) + &escaped(node)
}

impl Tree {
    fn leaves(&self) -> String {
        let leaves = self
            .nodes
            .iter()
            .filter(|(_, node)| node.is_leaf)
            .map(|(name, _)| name.as_str());
        let mut shown: Vec<_> = leaves.take(LEAVES_SHOWN + 1).collect();
        shown
            .iter_mut()
            .skip(LEAVES_SHOWN)
            .for_each(|name| *name = "...");
        shown.join(", ")
    }

    fn leaf(&self, name: &str, label: Option<&String>) -> Result<&Node, LeafError> {
        let found = self.nodes.get(label.map_or(DEFAULT_LEAF, String::as_str));
        if let Some(leaf) = found.filter(|node| node.is_leaf) {
            return Ok(leaf);
        }
        let (tree, leaves) = (name.to_owned(), self.leaves());
        Err(match (found, label.cloned()) {
            _ if self.root.is_none() => LeafError::NoRoot { tree },
            (Some(_), Some(node)) => LeafError::NotALeaf { tree, node, leaves },
            (None, Some(node)) => LeafError::UnknownNode { tree, node, leaves },
            (_, None) => LeafError::NoLabel { tree, leaves },
        })
    }

    /// The queue that a node has now, given one that it had. If it is gone, its old ancestors are still charged.
    fn follow<'a>(&'a self, earlier: &'a str, root: &'a str) -> &'a str {
        let last = |queue: &'a str| queue.rsplit(['.', ':']).next();
        let moved = self
            .nodes
            .values()
            .map(|node| node.queue.as_str())
            .find(|queue| last(queue) == last(earlier));
        moved.unwrap_or(if earlier.split('.').next() == Some(root) {
            earlier
        } else {
            root
        })
    }
}

impl Trees {
    /// `admitted_to` are the queues of an attempt that has begun. It stays with those leaves whatever its labels become,
    /// and where it has no leaf, it is charged to the root.
    pub fn choose(&self, labels: &Labels, admitted_to: &[String]) -> Choice {
        let mut choice = Choice::default();
        for (name, tree) in &self.0 {
            let (label, prefix) = (labels.get(name), prefix(name));
            let leaf = tree.leaf(name, label);
            if let Some(root) = &tree.root {
                let earlier = admitted_to.iter().find(|queue| queue.starts_with(&prefix));
                let chosen = leaf.as_ref().map_or(root, |leaf| &leaf.queue);
                // The root of a new tree is often there before its leaves.
                let is_above_chosen = |queue: &str| chosen.starts_with(&format!("{queue}."));
                let kept = earlier
                    .map(|earlier| tree.follow(earlier, root))
                    .filter(|queue| !is_above_chosen(queue));
                choice.queues.push(kept.unwrap_or(chosen).to_owned());
            }
            // One stray object must not stop the AppWrappers that know nothing of its tree.
            if tree.root.is_some() || label.is_some() {
                choice.fault = choice.fault.or(leaf.err());
            }
        }
        choice
    }
}
