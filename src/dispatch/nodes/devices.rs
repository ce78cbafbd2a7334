//! Which devices the pods of a snapshot have or will get, and how many more pods a node has devices for.
//!
//! A device counts as taken through the pod that claims it. So it is free as soon as that pod has gone, although
//! Kubernetes releases the claim a moment later. Otherwise a preemptor would evict again in that moment.

use std::sync::Arc;

use muster_workload::devices::{
    ClaimSource, ClaimSpec, DeviceId, MAX_DEVICES_IN_CLAIM, PodClaim, Reach,
};
use muster_workload::view::PodInfo;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;
use smol_str::SmolStr;

use super::allocator::{Allocator, TOO_FEW_DEVICES, matching};
use super::device_count::counted_room;
use super::device_table::IndexedSet;
use super::fit_error::{FitError, UNLIMITED, require};
use super::node_table::Nodes;
use super::view::{NodeSnapshot, NodeView, PodToPlace, Pods};

/// A node has room for at most this many pods that claim devices, as Kubernetes lets no more share one claim.
const MAX_PODS: usize = 256;

const OUT_OF_REACH: FitError = FitError::Other("out of reach of the devices of its shared claim");

#[derive(Clone, Default)]
pub struct TakenDevices<'a> {
    devices: FxHashSet<DeviceId>,
    /// Pods get only the node's own devices.
    is_local: bool,
    /// What shared claims will get that have no devices yet, by namespace and name.
    planned: Vec<((&'a SmolStr, &'a SmolStr), Vec<DeviceId>)>,
}

fn claims(pod: &PodInfo) -> impl Iterator<Item = &PodClaim> {
    pod.devices.iter().flat_map(|devices| &devices.claims)
}

/// Whether a pod shares a claim that has no devices yet, so that the first pod's node decides where the others can go.
pub fn has_open_shared_claim(nodes: &Nodes, pod: &PodInfo) -> bool {
    claims(pod).any(|claim| {
        claim.source == ClaimSource::Shared
            && claim.spec.is_some()
            && nodes.devices().allocation_of(pod, claim).is_none()
    })
}

/// Whether a pod could get a device that pods on other nodes could get too.
pub fn may_use_networked(nodes: &Nodes, pod: &PodInfo) -> bool {
    let (table, specs) = (
        nodes.devices(),
        claims(pod).filter_map(|claim| claim.spec.as_ref()),
    );
    let mut choices = specs
        .flat_map(|spec| spec.choices())
        .take_while(|_| table.networked().next().is_some());
    choices.any(|choice| {
        matching(table, table.networked(), choice).is_ok_and(|found| !found.is_empty())
    })
}

/// Among how few devices of a node a pod's narrowest request can choose.
pub fn freedom(pod: &PodInfo, node: &NodeView) -> usize {
    let requests = node
        .info
        .claims_of(pod)
        .filter_map(|claim| claim.spec.as_ref())
        .flat_map(|spec| &spec.requests);
    let options = requests.map(|request| {
        let each = request.choices().iter().filter_map(|choice| {
            matching(node.nodes().devices(), &node.info.device_sets, choice).ok()
        });
        each.map(|found| found.len()).sum()
    });
    options.min().unwrap_or(UNLIMITED)
}

impl<'a> TakenDevices<'a> {
    fn allocator<'s, 'n>(
        &'s self,
        node: &NodeView<'n>,
    ) -> Allocator<'n, impl Fn(DeviceId) -> bool + use<'s, 'a>> {
        let is_left_out = |indexed: &Arc<IndexedSet>| {
            self.is_local && !matches!(indexed.set.reach, Reach::Node(_))
        };
        let sets = &node.info.device_sets;
        Allocator {
            table: node.nodes().devices(),
            sets: &sets[sets.partition_point(is_left_out)..],
            is_taken: |id| self.devices.contains(&id),
        }
    }

    /// Takes what a pod's claims have been given. Returns whether the pod has other claims too.
    fn take_allocated(&mut self, pod: &PodInfo, node: &NodeView) -> bool {
        let mut has_others = false;
        for claim in node.info.claims_of(pod) {
            match node.nodes().devices().allocation_of(pod, claim) {
                Some(given) => self.devices.extend(&given.devices),
                None => has_others = true,
            }
        }
        has_others
    }

    /// The claims for which a pod still needs devices. It fails if the node cannot use those of the other claims.
    fn open_claims(
        &self,
        pod: &'a PodInfo,
        node: &NodeView,
    ) -> Result<SmallVec<[(&'a PodClaim, &'a ClaimSpec); 2]>, FitError<'static>> {
        let mut open = SmallVec::<[(&PodClaim, &ClaimSpec); 2]>::new();
        for claim in node.info.claims_of(pod) {
            let name = claim
                .object
                .as_ref()
                .filter(|_| claim.source == ClaimSource::Shared)
                .map(|name| (&pod.namespace, name));
            if let Some(given) = node.nodes().devices().allocation_of(pod, claim) {
                let is_near = given
                    .nodes
                    .as_ref()
                    .is_none_or(|terms| terms.matches(&node.info.name, &node.node.labels));
                require(is_near, OUT_OF_REACH)?;
            } else if let Some((_, planned)) =
                self.planned.iter().find(|(other, _)| Some(*other) == name)
            {
                let own = || {
                    node.info
                        .device_sets
                        .iter()
                        .flat_map(|indexed| &indexed.set.devices)
                };
                require(
                    planned
                        .iter()
                        .all(|id| own().any(|device| device.id == *id)),
                    OUT_OF_REACH,
                )?;
            } else if name.is_none() || open.iter().all(|(other, _)| other.object != claim.object) {
                open.extend(claim.spec.as_deref().map(|spec| (claim, spec)));
            }
        }
        Ok(open)
    }

    pub fn check(&self, pod: &'a PodInfo, node: &NodeView) -> Result<(), FitError<'static>> {
        let specs = SmallVec::<[_; 2]>::from_iter(
            self.open_claims(pod, node)?.iter().map(|(_, spec)| *spec),
        );
        self.allocator(node).allocate(&specs).map(drop)
    }

    /// Gives devices to one pod. Returns whether the next such pod would need devices of its own.
    pub fn take(&mut self, pod: &'a PodInfo, node: &NodeView) -> Result<bool, FitError<'static>> {
        let open = self.open_claims(pod, node)?;
        let specs = SmallVec::<[_; 2]>::from_iter(open.iter().map(|(_, spec)| *spec));
        self.take_allocated(pod, node);
        let given = self.allocator(node).allocate(&specs)?;
        for (index, (claim, _)) in open
            .iter()
            .enumerate()
            .filter(|(_, (claim, _))| claim.source == ClaimSource::Shared)
        {
            let own = given
                .iter()
                .filter(|(of, _)| *of == index)
                .map(|(_, id)| *id);
            self.planned.extend(
                claim
                    .object
                    .as_ref()
                    .map(|name| ((&pod.namespace, name), own.collect())),
            );
        }
        let before = self.devices.len();
        self.devices.extend(given.iter().map(|(_, id)| *id));
        Ok(self.devices.len() > before)
    }

    /// Keeps free devices for a pod that a reservation plans here, even if they are not enough for it yet.
    fn reserve(&mut self, pod: &'a PodInfo, node: &NodeView) {
        if self.take(pod, node).is_ok() {
            return;
        }
        let specs = node
            .info
            .claims_of(pod)
            .filter_map(|claim| claim.spec.as_ref());
        for choice in specs
            .flat_map(|spec| spec.choices())
            .filter(|choice| !choice.admin_access)
        {
            let found = matching(node.nodes().devices(), &node.info.device_sets, choice)
                .unwrap_or_default();
            let free = found
                .iter()
                .map(|(device, _)| device.id)
                .filter(|id| !self.devices.contains(id));
            let kept =
                Vec::from_iter(free.take(choice.count().map_or(UNLIMITED, |count| count as usize)));
            self.devices.extend(kept);
        }
    }

    /// Takes what the node's pods have been given. Returns those that still need devices, the narrowest requests first.
    fn take_of_node(&mut self, node: &NodeView<'a>) -> Pods<'a> {
        let mut waiting = node.pods(|pod| pod.devices.is_some());
        waiting.retain(|(pod, _)| self.take_allocated(pod, node));
        if waiting
            .iter()
            .any(|(pod, _)| pod.devices != waiting[0].0.devices)
        {
            waiting.sort_by_cached_key(|(pod, _)| freedom(pod, node));
        }
        waiting
    }

    /// Returns how many of the pods got no devices.
    fn take_for_all(&mut self, pods: &[(&'a PodInfo, usize)], node: &NodeView) -> usize {
        let each = pods
            .iter()
            .flat_map(|(pod, count)| std::iter::repeat_n(*pod, *count));
        each.filter(|pod| self.take(pod, node).is_err()).count()
    }

    fn take_reserved(&mut self, node: &NodeView<'a>) {
        for (pod, count) in node.kept_for_reservations(|pod| pod.devices.is_some()) {
            (0..count).for_each(|_| self.reserve(pod, node));
        }
    }

    /// The devices of all pods of a snapshot. Only claims that reach across nodes need this.
    pub fn in_cluster(snapshot: &NodeSnapshot<'a>) -> Self {
        let mut taken = Self::default();
        let views = snapshot
            .views()
            .filter(|node| !node.info.device_sets.is_empty());
        let waiting = Vec::from_iter(views.map(|node| (taken.take_of_node(&node), node)));
        waiting
            .iter()
            .for_each(|(pods, node)| _ = taken.take_for_all(pods, node));
        waiting
            .iter()
            .for_each(|(_, node)| taken.take_reserved(node));
        taken
    }

    /// The room for a pod with one request and at most one `matchAttribute`, which needs no search.
    fn quick_room(&self, pod: &'a PodInfo, node: &NodeView) -> Option<usize> {
        let is_own = |claim: &PodClaim| claim.source != ClaimSource::Shared;
        let open = self
            .open_claims(pod, node)
            .ok()
            .filter(|_| claims(pod).all(is_own))?;
        let [(_, spec)] = open[..] else { return None };
        let [request] = &spec.requests[..] else {
            return None;
        };
        let [choice] = request.choices() else {
            return None;
        };
        let attribute = match &spec.constraints[..] {
            [] => None,
            [only] if only.applies_to(request, choice) => Some(only.match_attribute.as_ref()?),
            _ => return None,
        };
        let count = choice
            .count()
            .filter(|count| !choice.admin_access && *count <= MAX_DEVICES_IN_CLAIM)?;
        let (allocator, mut by_value) = (self.allocator(node), SmallVec::<[(_, usize); 4]>::new());
        for (device, driver) in
            matching(node.nodes().devices(), &node.info.device_sets, choice).ok()?
        {
            (device.consumes.is_empty() && !device.attributes.allows_multiple_allocations())
                .then_some(())?;
            let value = attribute.map(|name| device.attributes.get(driver, name));
            match by_value.iter_mut().find(|(other, _)| *other == value) {
                _ if value == Some(None) || !allocator.is_free(device) => {}
                Some((_, devices)) => *devices += 1,
                None => by_value.push((value, 1)),
            }
        }
        Some(
            by_value
                .iter()
                .map(|(_, devices)| devices / count as usize)
                .sum(),
        )
    }
}

/// How many such pods a node has devices for. Pods on other nodes may take its networked devices, so for those this is only
/// an upper bound.
pub fn room(pod: &PodToPlace, node: &NodeView) -> Result<usize, FitError<'static>> {
    let plain = pod.plain_claim.as_ref();
    let Some(room) = plain.and_then(|(claim, class)| counted_room(claim, class, node)) else {
        return search_room(pod.info, node);
    };
    let counted = require(room > 0, TOO_FEW_DEVICES).and(Ok(room));
    debug_assert!(counted == search_room(pod.info, node));
    counted
}

fn search_room<'a>(pod: &'a PodInfo, node: &NodeView<'a>) -> Result<usize, FitError<'static>> {
    let mut taken = TakenDevices::default();
    let mut waiting = taken.take_of_node(node);
    // Within a gang, the gate lets the pods with narrower requests go first.
    let is_after = |other: &PodInfo| {
        other.devices != pod.devices
            && other.is_in_gang_of(pod)
            && freedom(other, node) > freedom(pod, node)
    };
    let mut after = SmallVec::<[_; 4]>::new();
    waiting.retain(|other| {
        after.extend(is_after(other.0).then_some(*other));
        after
            .last()
            .is_none_or(|last| !std::ptr::eq(last.0, other.0))
    });
    taken.take_for_all(&waiting, node);
    taken.take_reserved(node);
    if let Some(room) = after
        .is_empty()
        .then(|| taken.quick_room(pod, node))
        .flatten()
    {
        return require(room > 0, TOO_FEW_DEVICES).and(Ok(room));
    }
    let unserved = |taken: &TakenDevices<'a>| {
        if after.is_empty() {
            0
        } else {
            taken.clone().take_for_all(&after, node)
        }
    };
    let unserved_anyway = unserved(&taken);
    for room in 0..MAX_PODS {
        match taken.take(pod, node).and_then(|took| {
            require(unserved(&taken) <= unserved_anyway, TOO_FEW_DEVICES).and(Ok(took))
        }) {
            Ok(true) => {}
            Ok(false) => break,
            Err(error) if room == 0 => return Err(error),
            Err(_) => return Ok(room),
        }
    }
    Ok(MAX_PODS)
}

/// Whether a node's own devices are too few for these further pods.
pub fn needs_networked<'a>(pods: &[(&'a PodInfo, usize)], node: &NodeView<'a>) -> bool {
    let mut taken = TakenDevices {
        is_local: true,
        ..TakenDevices::default()
    };
    let waiting = taken.take_of_node(node);
    taken.take_for_all(&waiting, node);
    taken.take_for_all(pods, node) > 0
}
