//! Whether a gang fits the nodes, found by trying every way to place it.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::hardware::{Closeness, LEVELS, RACK, domain, steering};
use super::manifests::Work;
use super::object::{Id, NODES, Object, PODS};
use super::rules::{Layout, takes_pods};
use super::size::Size;
use super::world::World;

/// So many pods of a work, of a size and in a flavor.
#[derive(Clone, Copy)]
pub struct Gang<'a> {
    pub work: &'a Work,
    pub size: Size,
    pub count: u32,
    pub flavor: Option<&'a str>,
}

impl Gang<'_> {
    pub fn charge(&self) -> Size {
        (self.size * self.count).in_flavor(self.flavor)
    }

    /// A pod as it would pass the gate for a node. Muster selects the node's domain, which changes how pods spread.
    fn pod_for(&self, node: &Object) -> Rc<Object> {
        let mut tree = self.work.pod_template();
        tree["spec"]["containers"][0]["resources"]["requests"] = self.size.list();
        if let Some(flavor) = self.flavor {
            json_patch::merge(&mut tree["spec"], &steering(flavor));
        }
        let closeness = self.work.traits.needs.closeness;
        let level = closeness.and_then(|it| {
            it.slice
                .map(|_| RACK)
                .or(it.is_required.then_some(it.level))
        });
        for (key, value) in LEVELS.iter().zip(
            level
                .and_then(|level| domain(node, level))
                .unwrap_or_default(),
        ) {
            tree["spec"]["nodeSelector"][key] = value.into();
        }
        Rc::new(Object::new(
            Id::new(PODS, &self.work.id.namespace, ""),
            tree,
            0,
        ))
    }
}

/// Whether the nodes of the first pods, in the order of their indexes, are as close as the work demands.
fn is_close(closeness: Option<Closeness>, nodes: &[&Object]) -> bool {
    let agree = |nodes: &[&Object], level| {
        let first = domain(nodes[0], level);
        first.is_some() && nodes.iter().all(|node| domain(node, level) == first)
    };
    closeness.is_none_or(|it| {
        (!it.is_required || agree(nodes, it.level))
            && it
                .slice
                .is_none_or(|size| nodes.chunks(size as usize).all(|slice| agree(slice, RACK)))
    })
}

fn place_rest(
    layout: &mut Layout,
    gang: &Gang,
    suitable: &[(Rc<Object>, usize)],
    placed: u32,
) -> bool {
    let closeness = gang.work.traits.needs.closeness;
    placed == gang.count
        || suitable.iter().any(|(pod, node)| {
            if !layout.has_room(pod, *node) {
                return false;
            }
            layout.tenants.push((pod.clone(), *node));
            let own = &layout.tenants[layout.tenants.len() - 1 - placed as usize..];
            let nodes = Vec::from_iter(own.iter().map(|(_, at)| &*layout.nodes[*at]));
            let fits =
                is_close(closeness, &nodes) && place_rest(layout, gang, suitable, placed + 1);
            layout.tenants.pop();
            fits
        })
}

impl World {
    pub fn nodes(&self) -> Vec<Rc<Object>> {
        self.store.list(NODES).cloned().collect()
    }

    /// The nodes as Muster may be seeing them, each at its best.
    pub fn recent_nodes(&self) -> Vec<Rc<Object>> {
        let replaced = self.audit.superseded.iter().map(|(_, old)| old);
        let known = self
            .store
            .list(NODES)
            .chain(replaced.filter(|old| old.id.collection == NODES));
        let ids = BTreeSet::from_iter(known.map(|node| &node.id));
        let best = |id| self.recent(id).max_by_key(|node| takes_pods(node)).cloned();
        ids.into_iter().filter_map(best).collect()
    }

    /// Whether the scheduler could place all of a gang on these nodes, beside the pods that count.
    pub fn fits_on(
        &self,
        nodes: Vec<Rc<Object>>,
        gang: &Gang,
        counts: impl Fn(&Object) -> bool,
    ) -> bool {
        let bound = self
            .store
            .list(PODS)
            .filter(|pod| !pod.node.is_empty() && counts(pod));
        let mut layout = Layout::new(&self.store, nodes, bound);
        let mut suitable =
            Vec::from_iter(layout.nodes.iter().map(|node| gang.pod_for(node)).zip(0..));
        suitable.retain(|(pod, at)| self.store.suits(pod, &layout.nodes[*at]));
        place_rest(&mut layout, gang, &suitable, 0)
    }

    pub fn fits(&self, gang: &Gang, counts: impl Fn(&Object) -> bool) -> bool {
        self.fits_on(self.nodes(), gang, counts)
    }
}
