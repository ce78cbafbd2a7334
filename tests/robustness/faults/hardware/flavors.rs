//! Which flavors work can run in, and what lending limits keep from it.

use serde_json::{Value, json};

use crate::faults::fit::Gang;
use crate::faults::object::{Object, QUEUES, list, text};
use crate::faults::promises::Known;
use crate::faults::room::{guarantee_of, is_within};
use crate::faults::size::{FLAVORS, Size};
use crate::faults::world::World;

/// The node label whose value is a flavor's name.
pub const LABEL: &str = "example.com/pool";
/// The flavor whose nodes are tainted, and whose pool can grow.
pub const SPOT: &str = "spot";

pub fn taints() -> Value {
    json!([{"key": SPOT, "effect": "NoSchedule"}])
}

/// What a flavor adds to a pod's spec.
pub fn steering(flavor: &str) -> Value {
    let mut spec = json!({"nodeSelector": {LABEL: flavor}});
    if flavor == SPOT {
        spec["tolerations"] = json!([{"key": SPOT, "operator": "Exists"}]);
    }
    spec
}

/// The part of its guarantee that a queue does not lend.
pub fn unlent(queue: &Object) -> Size {
    let spec = &queue.tree["spec"];
    let guarantee = guarantee_of(queue);
    guarantee.max(guarantee.in_all_flavors())
        - Size::of_queue(spec, "lendingLimit", Size::UNLIMITED)
}

impl World {
    /// The flavors that the nearest queue on a path lists.
    pub fn flavors_of(&self, queue: &str) -> Vec<&'static str> {
        let listed = |queue: &Object| {
            let named = list(&queue.tree["spec"]["flavors"]).iter();
            let known = |flavor: &Value| {
                FLAVORS
                    .into_iter()
                    .find(|name| *name == text(&flavor["name"]))
            };
            Vec::from_iter(named.filter_map(known))
        };
        let lists = self
            .queues_above(queue)
            .into_iter()
            .map(|queue| listed(&queue));
        lists
            .rev()
            .find(|names| !names.is_empty())
            .unwrap_or_default()
    }

    pub fn names_unknown_flavor(&self, known: &Known) -> bool {
        let offered = self.flavors_of(&known.record.queue);
        let mut named = self.work(known).traits.needs.flavors.iter();
        named.any(|name| !offered.contains(name))
    }

    /// The flavors in which a wrapper may be admitted. `None` stands for no flavor.
    pub fn choices(&self, known: &Known) -> Vec<Option<&'static str>> {
        let work = self.work(known);
        let (named, limited) = (
            &work.traits.needs.flavors,
            self.hardware.as_ref().and_then(|it| it.flavored),
        );
        match limited {
            _ if !named.is_empty() => named.iter().copied().map(Some).collect(),
            Some(resource) if resource == "cpu" || work.traits.gpu > 0 => self
                .flavors_of(&known.record.queue)
                .into_iter()
                .map(Some)
                .collect(),
            _ => vec![None],
        }
    }

    /// So many of a wrapper's pods at their real size, in each flavor that they may run in.
    pub fn gangs<'a>(&'a self, known: &'a Known, count: u32) -> Vec<Gang<'a>> {
        let work = self.work(known);
        let flavors = if known.record.state.is_active() {
            vec![known.record.flavor.as_deref()]
        } else {
            self.choices(known)
        };
        let gang = |flavor| Gang {
            work,
            size: work.real_size(),
            count,
            flavor,
        };
        flavors.into_iter().map(gang).collect()
    }

    /// What the ready nodes offer. It has no limit on what they lack, and on what a pool of the queue can add.
    pub fn offered_to(&self, queue: &str) -> Size {
        let ready = self.nodes().into_iter().filter(|node| node.holds("Ready"));
        let offered: Size = ready
            .map(|node| node.size.in_flavor(Some(node.label(LABEL))))
            .sum();
        let of_pool = self
            .pool_nodes(queue, 1)
            .into_iter()
            .map(|node| node.size.in_flavor(Some(SPOT)));
        let lacking = Size::UNLIMITED - offered * u32::MAX;
        offered + lacking + of_pool.sum::<Size>() * u32::MAX
    }

    /// Whether what other queues keep idle leaves too little of the nodes for a request, beside this usage.
    pub fn is_kept_from(&self, queue: &str, usage: Size, request: Size) -> bool {
        let kept = self.kept_from(queue, "root");
        !(usage + kept + request).allows(
            request.min(self.floors_beside(queue)),
            self.offered_to(queue),
        )
    }

    pub fn floors_beside(&self, own: &str) -> Size {
        let others = self.store.list(QUEUES).filter(|queue| queue.id.name != own);
        others.map(|queue| unlent(queue)).sum()
    }

    /// What the queues below `above`, apart from `own`, keep idle. It is less where their guarantees are scaled down.
    pub fn kept_from(&self, own: &str, above: &str) -> Size {
        let queues = self.store.list(QUEUES);
        let others =
            queues.filter(|queue| is_within(&queue.id.name, above) && queue.id.name != own);
        let keeping = others.filter(|queue| unlent(queue) != Size::NONE);
        keeping
            .map(|queue| unlent(queue) - self.usage(&queue.id.name))
            .sum()
    }
}
