//! The nodes that have room for a pod, as a tree of topology domains.
//!
//! A group goes into the tightest domain that holds it, so that larger ones stay free for larger gangs. Within that domain it
//! takes as few narrower domains as it can.

use std::cmp::Reverse;
use std::ops::Range;

use muster_api::Labels;

use super::label_columns::LabelValue;
use super::loads::NodeId;
use super::one_by_one::OpenNodes;
use super::view::{NodeView, PodToPlace};
use crate::model::Slices;

/// A domain's nodes are next to one another in the tree's list.
#[derive(Clone)]
pub struct Domain {
    nodes: Range<usize>,
    depth: usize,
    /// In pods, and with slices only in whole ones.
    pub room: usize,
}

pub struct DomainTree<'a> {
    levels: &'a [String],
    slices: Option<Slices>,
    /// Sorted by path. Nodes with the same path keep their order, best first.
    open: OpenNodes<'a>,
    /// For each of those nodes, its value of each level. A label that it lacks is `None`.
    paths: Vec<Option<LabelValue>>,
}

impl<'a> DomainTree<'a> {
    pub fn new(levels: &'a [String], pod: &PodToPlace, open: OpenNodes<'a>) -> Self {
        let paths = Vec::from_iter(
            open.iter()
                .flat_map(|(node, _)| pod.levels.iter().map(|column| column.of(node.id))),
        );
        let path = |index: usize| &paths[index * levels.len()..][..levels.len()];
        let mut order = Vec::from_iter(0..open.len());
        order.sort_by_key(|index| path(*index));
        Self {
            levels,
            slices: pod.slices,
            open: order.iter().map(|index| open[*index]).collect(),
            paths: order
                .iter()
                .flat_map(|index| path(*index))
                .copied()
                .collect(),
        }
    }

    fn path(&self, index: usize, depth: usize) -> &[Option<LabelValue>] {
        &self.paths[index * self.levels.len()..][..depth]
    }

    fn ranges(&self, within: Range<usize>, depth: usize) -> impl Iterator<Item = Range<usize>> {
        let mut start = within.start;
        std::iter::from_fn(move || {
            let first = Some(start).filter(|start| *start < within.end)?;
            start = (first..within.end)
                .find(|index| self.path(*index, depth) != self.path(first, depth))
                .unwrap_or(within.end);
            Some(first..start)
        })
    }

    fn domain(&self, nodes: Range<usize>, depth: usize) -> Domain {
        let sum = |nodes: Range<usize>| {
            self.open[nodes]
                .iter()
                .map(|(_, room)| *room)
                .fold(0, usize::saturating_add)
        };
        let room = match self.slices.filter(|slices| depth <= slices.depth) {
            Some(Slices { depth, size }) => {
                let each = self
                    .ranges(nodes.clone(), depth)
                    .map(|nodes| sum(nodes) / size * size);
                each.fold(0, usize::saturating_add)
            }
            None => sum(nodes.clone()),
        };
        Domain { nodes, depth, room }
    }

    fn children(&self, parent: &Domain) -> impl Iterator<Item = Domain> {
        let depth = parent.depth + 1;
        self.ranges(parent.nodes.clone(), depth)
            .map(move |nodes| self.domain(nodes, depth))
    }

    pub fn nodes(&self, domain: &Domain) -> &[(NodeView<'a>, usize)] {
        &self.open[domain.nodes.clone()]
    }

    /// The keys on a domain's path, each with its value.
    fn texts(&self, domain: &Domain) -> impl Iterator<Item = (&String, Option<&str>)> {
        let (keys, start) = (self.levels[..domain.depth].iter(), domain.nodes.start);
        keys.map(move |key| (key, self.open[start].0.label(key)))
    }

    pub fn labels(&self, domain: &Domain) -> Labels {
        self.texts(domain)
            .filter_map(|(key, value)| Some((key.clone(), value?.to_owned())))
            .collect()
    }

    /// The domains at a depth, the tightest first. Of two that are equal, the one in the tighter parent comes first.
    pub fn domains(&self, depth: usize) -> Vec<Domain> {
        let all = 0..self.open.len();
        let Some(above) = depth.checked_sub(1) else {
            return vec![self.domain(all, 0)];
        };
        let mut found = Vec::new();
        for parent in self
            .ranges(all, above)
            .map(|nodes| self.domain(nodes, above))
        {
            let is_labelled = |domain: &Domain| {
                self.path(domain.nodes.start, depth)
                    .iter()
                    .all(Option::is_some)
            };
            found.extend(
                self.children(&parent)
                    .filter(is_labelled)
                    .map(|domain| (parent.room, domain)),
            );
        }
        found.sort_by_key(|(of_parent, domain)| (domain.room, *of_parent));
        found.into_iter().map(|(_, domain)| domain).collect()
    }

    /// Whether a domain agrees with those of these labels that are on its path.
    pub fn agrees(&self, domain: &Domain, labels: &Labels) -> bool {
        self.texts(domain).all(|(key, value)| {
            labels
                .get(key)
                .is_none_or(|wanted| Some(wanted.as_str()) == value)
        })
    }

    /// Adds nodes for up to `count` pods. With slices, `count` must be a multiple of their size.
    pub fn fill(&self, domain: &Domain, mut count: usize, found: &mut Vec<NodeId>) {
        if domain.depth == self.levels.len() {
            let each = self
                .nodes(domain)
                .iter()
                .flat_map(|(node, room)| std::iter::repeat_n(node.id, *room));
            return found.extend(each.take(count.min(domain.room)));
        }
        let mut children = Vec::from_iter(self.children(domain));
        children.sort_by_key(|child| Reverse(child.room));
        let mut rest = &children[..];
        while let Some(largest) = rest.first().filter(|largest| count > 0 && largest.room > 0) {
            let enough = &rest[..rest.partition_point(|child| child.room >= count)];
            let tightest = enough
                .last()
                .and_then(|last| enough.iter().find(|child| child.room == last.room));
            let child = tightest.unwrap_or(largest);
            let part = count.min(child.room);
            self.fill(child, part, found);
            (count, rest) = (count - part, &rest[1..]);
        }
    }
}
