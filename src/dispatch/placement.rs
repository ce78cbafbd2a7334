//! Finds nodes for pods, without changing anything. It packs tightly, so that whole nodes stay free for large pods.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use muster_api::{ElasticPool, PODS, Quantity, Resources, TopologyMode, is_extended};
use muster_workload::view::{Node, PodInfo};
use smol_str::SmolStr;

use super::gang::Slots;
use super::nodes::{Host, Load, Loads, Nodes};
use super::shape::Shape;
use super::survey::Survey;

/// How often the group that found no room is moved to the front before the nodes are tried in the other order.
const REORDERINGS: usize = 3;

/// Where a booked pod will go.
#[derive(Clone, Debug, PartialEq)]
pub enum Spot {
    Node(SmolStr),
    /// To a node that an autoscaler will add, or that a back end will choose.
    Pool,
}

impl Spot {
    pub fn node(&self) -> Option<&SmolStr> {
        if let Self::Node(name) = self { Some(name) } else { None }
    }
}

/// Where a task group's pods will go.
#[derive(Clone, Debug, Default)]
pub struct Housing {
    pub spots: Vec<Spot>,
    /// The value of its topology's label, once that is chosen.
    pub domain: Option<String>,
}

/// So many pods of a group, in the domain that it already has, if any.
#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    pub slots: &'a Slots,
    pub count: usize,
    pub domain: Option<&'a str>,
}

/// How the nodes look to one gang.
#[derive(Clone)]
pub struct Outlook<'a> {
    pub nodes: &'a Nodes,
    pub pools: &'a [ElasticPool],
    /// Whether it must keep out of room that is fenced for admitted gangs.
    pub fences: bool,
    /// Pods that are taken to be gone.
    pub leaving: Option<&'a Loads>,
    /// Room that is reserved for others.
    pub kept: Option<&'a Loads>,
    /// What it has placed so far.
    pub taken: Loads,
    /// Whether it fills the emptiest nodes first, as a last resort.
    pub roomiest_first: bool,
}

/// Why a pod cannot join the tenants of a node that suits it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Clash {
    Room,
    Port,
    /// Its own anti-affinity.
    Repels,
    /// A tenant's anti-affinity, which turns on the pod's labels.
    Repelled,
}

/// One node in an outlook.
pub struct Site<'a> {
    pub name: &'a SmolStr,
    pub node: &'a Node,
    pub host: &'a Host,
    fences: bool,
    leaving: Option<&'a Load>,
    coming: [Option<&'a Load>; 2],
}

impl Site<'_> {
    pub fn free(&self, resource: &str) -> Quantity {
        let of = |load: &Option<&Load>| load.map_or(Quantity::ZERO, |load| load.amount.get(resource));
        let fenced = if self.fences { self.host.fenced.get(resource) } else { Quantity::ZERO };
        let used = self.host.used.get(resource).minus(of(&self.leaving));
        self.node.allocatable.get(resource).minus(self.coming.iter().map(of).fold(used.plus(fenced), Quantity::plus))
    }

    /// What it lacks of a request.
    pub fn lack(&self, request: &Resources) -> Resources {
        request.iter().map(|(resource, amount)| (resource, amount.minus(self.free(resource)))).collect()
    }

    pub fn clash(&self, pod: &PodInfo) -> Option<Clash> {
        let staying = self.host.tenants.iter().map(|(tenant, _)| tenant);
        let staying = staying.filter(|tenant| self.leaving.is_none_or(|leaving| !leaving.pods.contains(tenant)));
        let coming = self.coming.iter().flatten().flat_map(|load| &load.pods);
        let all = || staying.clone().chain(coming.clone());
        if pod.requests().iter().any(|(resource, amount)| amount > self.free(resource)) {
            Some(Clash::Room)
        } else if !pod.host_ports.is_empty() && all().any(|other| pod.shares_port_with(other)) {
            Some(Clash::Port)
        } else if !pod.repels.is_empty() && all().any(|other| pod.repels(other)) {
            Some(Clash::Repels)
        } else {
            let repelled = self.host.repellers > 0 && staying.clone().any(|other| other.repels(pod));
            (repelled || coming.clone().any(|other| other.repels(pod))).then_some(Clash::Repelled)
        }
    }

    /// How many pods of a shape it can take.
    pub fn room(&self, shape: &Shape) -> usize {
        let pod = &shape.info;
        if self.clash(pod).is_some() || shape.suits(self.name, self.node).is_err() {
            return 0;
        }
        let most = pod.requests().iter().map(|(resource, amount)| self.free(resource).milli() / amount.milli()).min();
        if pod.host_ports.is_empty() && !pod.repels(pod) {
            most.unwrap_or(0).try_into().unwrap_or(usize::MAX)
        } else {
            1
        }
    }

    /// In millionths, how much of the node some amounts are, summed over the resources that a pod asks for.
    pub fn fraction(&self, request: &Resources, amount: impl Fn(&str) -> Quantity) -> u128 {
        let part =
            |(name, _)| amount(name).milli().saturating_mul(1_000_000) / self.node.allocatable.get(name).milli().max(1);
        request.iter().filter(|(name, _)| *name != PODS).map(part).sum()
    }

    /// Whether the outlook takes any pod off it.
    pub fn is_vacated(&self) -> bool {
        self.leaving.is_some()
    }
}

impl<'a> Outlook<'a> {
    pub fn new(nodes: &'a Nodes, pools: &'a [ElasticPool], fences: bool) -> Self {
        Self { nodes, pools, fences, leaving: None, kept: None, taken: Loads::default(), roomiest_first: false }
    }

    fn site_of<'s>(&'s self, name: &'s SmolStr, host: &'s Host) -> Option<Site<'s>> {
        let at = |loads: Option<&'s Loads>| loads?.0.get(name);
        let (leaving, coming) = (at(self.leaving), [at(self.kept), at(Some(&self.taken))]);
        Some(Site { name, node: host.node.as_ref()?, host, fences: self.fences, leaving, coming })
    }

    pub fn site(&self, name: &str) -> Option<Site<'_>> {
        self.nodes.hosts.get_key_value(name).and_then(|(name, host)| self.site_of(name, host))
    }

    pub fn sites(&self) -> impl Iterator<Item = Site<'_>> {
        self.nodes.hosts.iter().filter_map(|(name, host)| self.site_of(name, host))
    }

    /// The domain with the least room that is enough, or else the one with the most.
    fn choose_domain(&self, shape: &Shape, key: &str, open: &[(Site, usize)], count: usize) -> Option<String> {
        let mut rooms: BTreeMap<&String, usize> = BTreeMap::new();
        for (value, room) in open.iter().filter_map(|(site, room)| Some((site.node.labels.get(key)?, *room))) {
            rooms.entry(value).and_modify(|sum| *sum = sum.saturating_add(room)).or_insert(room);
        }
        let enough =
            rooms.iter().filter(|(_, room)| **room >= count).min_by_key(|(_, room)| **room).map(|(value, _)| *value);
        let pool = || self.pools.iter().filter(|pool| shape.fits_pool(pool)).find_map(|pool| pool.node_labels.get(key));
        let most = || rooms.iter().min_by_key(|(_, room)| Reverse(**room)).map(|(value, _)| *value);
        enough.or_else(pool).or_else(most).cloned()
    }

    /// Takes room for up to `count` pods.
    pub fn place(&mut self, shape: &Shape, count: usize, domain: Option<&str>) -> Housing {
        let mut housing = Housing { spots: Vec::new(), domain: domain.map(str::to_owned) };
        if count == 0 || shape.placed_elsewhere {
            housing.spots.resize(count, Spot::Pool);
            return housing;
        }
        let survey = Survey::new(self, shape);
        // Without a topology the best few nodes are enough.
        let mut left = if shape.topology.is_none() && !self.roomiest_first { count } else { usize::MAX };
        let is_needed = |(_, room): &(Site, usize)| {
            let before = left;
            left = left.saturating_sub((*room).min(count));
            before > 0
        };
        let mut open = Vec::from_iter(survey.open().take_while(is_needed));
        if let Some(topology) = shape.topology.as_ref().filter(|_| domain.is_none()) {
            housing.domain = self.choose_domain(shape, &topology.key, &open, count);
        }
        let is_inside = |labels: &muster_api::Labels| {
            shape
                .topology
                .as_ref()
                .is_none_or(|topology| housing.domain.is_some() && labels.get(&topology.key) == housing.domain.as_ref())
        };
        let is_loose = shape.topology.as_ref().is_none_or(|topology| topology.mode == TopologyMode::Preferred);
        open.retain(|(site, _)| is_loose || is_inside(&site.node.labels));
        open.sort_by_cached_key(|(site, _)| !is_inside(&site.node.labels));
        if self.roomiest_first {
            open.chunk_by_mut(|a, b| is_inside(&a.0.node.labels) == is_inside(&b.0.node.labels))
                .for_each(<[_]>::reverse);
        }
        let mut spots: Vec<_> = open
            .iter()
            .flat_map(|(site, room)| std::iter::repeat_n(Spot::Node(site.name.clone()), *room))
            .take(count)
            .collect();
        if self.pools.iter().any(|pool| (is_loose || is_inside(&pool.node_labels)) && shape.fits_pool(pool)) {
            spots.resize(count, Spot::Pool);
        }
        spots.iter().filter_map(Spot::node).for_each(|name| self.taken.put(name, &shape.info));
        Housing { spots, ..housing }
    }

    /// Takes room for all that is wanted. If there is none: which group is short, and how many of its pods are placed.
    pub fn place_all(&mut self, wanted: &[Wanted]) -> Result<Vec<Housing>, (usize, usize)> {
        let size = |slots: &Slots| {
            let request = slots.request();
            (request.iter().any(|(name, _)| is_extended(name)), request.get("cpu"), request.get("memory"))
        };
        let mut order: Vec<_> = (0..wanted.len()).collect();
        order.sort_by_key(|index| Reverse(size(wanted[*index].slots)));
        let mut tries = 0;
        loop {
            let mut found = vec![Housing::default(); wanted.len()];
            (self.taken, self.roomiest_first) = (Loads::default(), tries > REORDERINGS);
            let failed = order.iter().position(|index| {
                let Wanted { slots, count, domain } = wanted[*index];
                found[*index] = self.place(&slots.shape, count, domain);
                found[*index].spots.len() < count
            });
            let Some(position) = failed else { return Ok(found) };
            if position == 0 || tries > 2 * REORDERINGS {
                return Err((order[position], found[order[position]].spots.len()));
            }
            order[..=position].rotate_right(1);
            tries += 1;
        }
    }

    /// The node that is nearest to having room for one more pod, among those that could ever have it.
    pub fn nearest(&self, shape: &Arc<Shape>, domain: Option<&str>) -> Option<SmolStr> {
        let request = shape.info.requests();
        let pinned = shape.pin(domain);
        let could = self.sites().filter(|site| {
            site.node.allocatable.beyond(&site.host.fenced).covers(request)
                && shape.suits(site.name, site.node).is_ok()
                && pinned.as_ref().is_none_or(|(key, value)| site.node.labels.get(key) == Some(value))
        });
        could
            .min_by_key(|site| site.fraction(request, |name| request.get(name).minus(site.free(name))))
            .map(|site| site.name.clone())
    }
}
