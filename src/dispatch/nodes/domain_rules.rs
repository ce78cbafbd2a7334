//! The conditions on a pod's node that depend on the pods of other nodes: affinity and anti-affinity by any label,
//! topology spread, and claims that pods share.
//!
//! Each placed pod changes them, so such pods are placed one by one. Counting room leaves them out, and is then only an
//! upper bound.

use muster_api::Labels;
use muster_workload::resources::{HOSTNAME, PodAffinityTerm, PodVolume};
use muster_workload::view::PodInfo;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;
use smol_str::SmolStr;

use super::devices::{TakenDevices, has_open_shared_claim, may_use_networked};
use super::fit_error::FitError;
use super::node_table::Nodes;
use super::spread::Spread;
use super::storage::UnboundClaim;
use super::view::{NodeSnapshot, NodeView, PodToPlace};

/// Some values of one node label.
#[derive(Clone)]
struct Values<'a> {
    key: &'a str,
    values: FxHashSet<&'a str>,
}

impl<'a> Values<'a> {
    fn none(key: &'a str) -> Self {
        Self {
            key,
            values: FxHashSet::default(),
        }
    }

    fn contains(&self, node: &NodeView) -> bool {
        node.label(self.key)
            .is_some_and(|value| self.values.contains(value))
    }

    fn insert(&mut self, node: &NodeView<'a>) {
        self.values.extend(node.label(self.key));
    }
}

#[derive(Clone)]
pub struct DomainRules<'a> {
    pod: &'a PodInfo,
    /// The domains that anti-affinity rules out, and for each label whether a pod like this one does that too.
    barred: Vec<(Values<'a>, bool)>,
    /// For each affinity term, the domains that have a pod which all terms select.
    wanted: Vec<Values<'a>>,
    /// While no pod is selected, a pod that selects itself may be the first.
    selects_itself: bool,
    spread: Vec<Spread<'a>>,
    /// For a pod with a ReadWriteOncePod claim: whether a pod uses that.
    is_claim_in_use: Option<bool>,
    /// Where the volumes of shared claims will be made, once the first pod has decided that.
    volume_places: Vec<Values<'a>>,
    devices: Option<TakenDevices<'a>>,
    /// The first pod's node gets a shared claim's devices, which no other node can use.
    shares_local_devices: bool,
    has_pod_on_node: bool,
    /// These two are as in `PodToPlace`.
    wants_own_gang: bool,
    follows_own_gang: bool,
}

fn affinity(pod: &PodInfo) -> &[PodAffinityTerm] {
    pod.peer_rules.as_ref().map_or(&[], |rules| &rules.affinity)
}

/// Whether a pod must go where another pod of its gang goes, and not the other way round. It cannot count on being the first
/// that its affinity selects then, since the other may be bound before it.
pub fn must_follow(nodes: &Nodes, pod: &PodInfo, other: &PodInfo) -> bool {
    wants(nodes, pod, other) && !wants(nodes, other, pod)
}

/// Whether a pod has affinity, and all of its terms select another pod.
fn wants(nodes: &Nodes, pod: &PodInfo, other: &PodInfo) -> bool {
    !affinity(pod).is_empty()
        && affinity(pod)
            .iter()
            .all(|term| nodes.selects(pod, term, other))
}

fn uses_claim(pod: &PodInfo, other: &PodInfo, name: &SmolStr) -> bool {
    let mut volumes = other.volumes.iter();
    volumes.any(|volume| matches!(volume, PodVolume::Claim(theirs) if theirs == name))
        && other.namespace == pod.namespace
}

fn shared_unbound<'p, 'a>(
    pod: &'p PodToPlace<'a>,
) -> impl Iterator<Item = (&'a SmolStr, &'p UnboundClaim<'a>)> {
    // A StatefulSet adds to each pod a claim of its own.
    let is_in_template = |name: &SmolStr| uses_claim(pod.info, &pod.requirements.info, name);
    let claims = pod.volumes.iter().flat_map(|needs| &needs.unbound);
    claims.filter_map(move |claim| {
        Some((
            claim
                .name
                .filter(|name| claim.class.waits_for_pod && is_in_template(name))?,
            claim,
        ))
    })
}

/// The node labels by which a claim's volume will be tied to a place. A volume of a driver without any can be used anywhere.
fn volume_keys<'a>(nodes: &'a Nodes, claim: &UnboundClaim<'a>) -> Vec<&'a str> {
    let mut keys = match &claim.class.provisioner {
        Some(name) => {
            let mut drivers = nodes
                .ids()
                .filter_map(|id| nodes.storage().driver(&nodes.info(id).name, name));
            match drivers.next() {
                Some(driver) => Vec::from_iter(driver.topology_keys.iter().map(String::as_str)),
                None => claim
                    .class
                    .nodes
                    .iter()
                    .flat_map(|terms| terms.keys())
                    .collect(),
            }
        }
        None => claim
            .offers
            .iter()
            .flat_map(|volume| &volume.nodes)
            .flat_map(|terms| terms.keys())
            .collect(),
    };
    keys.sort_unstable();
    keys.dedup();
    keys
}

/// Whether a pod of one of these groups decides by its domain where a pod of another can go, and by which labels.
pub fn keys_between<'a>(nodes: &'a Nodes, pods: &[PodToPlace<'a>]) -> Vec<&'a str> {
    let mut keys = Vec::new();
    for pod in pods {
        let others = || pods.iter().filter(|other| !std::ptr::eq(*other, pod));
        let terms = affinity(pod.info)
            .iter()
            .filter(|term| others().any(|other| nodes.selects(pod.info, term, other.info)));
        keys.extend(terms.map(|term| term.topology_key.as_str()));
        let claims = shared_unbound(pod)
            .filter(|(name, _)| others().any(|other| uses_claim(pod.info, other.info, name)));
        keys.extend(claims.flat_map(|(_, claim)| volume_keys(nodes, claim)));
        keys.extend(has_open_shared_claim(nodes, pod.info).then_some(HOSTNAME));
    }
    keys.sort_unstable();
    keys.dedup();
    keys
}

/// Whether another pod can decide where a pod may go, even from a node that the pod cannot use.
pub fn matters_from_afar(nodes: &Nodes, pod: &PodToPlace, other: &PodInfo) -> bool {
    let info = &**pod.info;
    let repels = |pod: &PodInfo, other| {
        pod.repels
            .iter()
            .any(|term| term.topology_key != HOSTNAME && nodes.selects(pod, term, other))
    };
    let mut claims = pod
        .volumes
        .iter()
        .flat_map(|needs| &needs.exclusive)
        .copied()
        .chain(shared_unbound(pod).map(|(name, _)| name));
    repels(info, other)
        || repels(other, info)
        || affinity(info)
            .iter()
            .any(|term| nodes.selects(info, term, other))
        || info
            .peer_rules
            .iter()
            .flat_map(|rules| &rules.spread)
            .any(|spread| info.spreads_with(spread, other))
        || claims.any(|name| uses_claim(info, other, name))
        || (other.devices.is_some()
            && (has_open_shared_claim(nodes, info) || may_use_networked(nodes, info)))
}

/// False only if no such rule applies to the pod. It does not look at the nodes one by one.
pub fn may_have_domain_rules(snapshot: &NodeSnapshot, pod: &PodInfo) -> bool {
    pod.peer_rules.is_some()
        || pod.repels_beyond_node()
        || pod
            .volumes
            .iter()
            .any(|volume| matches!(volume, PodVolume::Claim(_)))
        || (pod.devices.is_some()
            && (has_open_shared_claim(snapshot.nodes, pod)
                || may_use_networked(snapshot.nodes, pod)))
        || snapshot.may_repel_beyond_node(pod)
}

impl<'a> DomainRules<'a> {
    /// `None` if no rule applies.
    pub fn new(snapshot: &NodeSnapshot<'a>, pod: &PodToPlace<'a>) -> Option<Self> {
        may_have_domain_rules(snapshot, pod.info).then_some(())?;
        let (nodes, mut rules) = (snapshot.nodes, Self::barring(snapshot, pod));
        rules.add_order_rules(snapshot, pod);
        let is_networked = may_use_networked(nodes, pod.info);
        rules.shares_local_devices &= !is_networked;
        rules.devices = (is_networked || rules.shares_local_devices)
            .then(|| TakenDevices::in_cluster(snapshot));
        let has_any = rules.keys().next().is_some()
            || rules.is_claim_in_use.is_some()
            || rules.devices.is_some();
        has_any.then_some(rules)
    }

    fn empty(pod: &'a PodInfo) -> Self {
        Self {
            pod,
            barred: Vec::new(),
            wanted: Vec::new(),
            selects_itself: false,
            spread: Vec::new(),
            is_claim_in_use: None,
            volume_places: Vec::new(),
            devices: None,
            shares_local_devices: false,
            has_pod_on_node: false,
            wants_own_gang: false,
            follows_own_gang: false,
        }
    }

    /// Only the rules that hold in whichever order the pods are bound: anti-affinity and ReadWriteOncePod.
    pub fn barring(snapshot: &NodeSnapshot<'a>, pod: &PodToPlace<'a>) -> Self {
        let (nodes, info, mut rules) = (snapshot.nodes, &**pod.info, Self::empty(pod.info));
        let is_wide = |term: &&PodAffinityTerm| term.topology_key != HOSTNAME;
        for term in info.repels.iter().filter(is_wide) {
            let (barred, bars_itself) = rules.barred_by(&term.topology_key);
            *bars_itself |= nodes.selects(info, term, info);
            let has_selected =
                |node: &NodeView| node.has_pod(|other| nodes.selects(info, term, other));
            snapshot
                .views()
                .filter(has_selected)
                .for_each(|node| barred.insert(&node));
        }
        if snapshot.may_repel_beyond_node(info) {
            for node in snapshot.views().filter(NodeView::may_have_anti_affinity) {
                for (other, _) in node.pods_and_reserved(PodInfo::repels_beyond_node) {
                    let terms = other
                        .repels
                        .iter()
                        .filter(is_wide)
                        .filter(|term| nodes.selects(other, term, info));
                    terms.for_each(|term| rules.barred_by(&term.topology_key).0.insert(&node));
                }
            }
        }
        let exclusive = pod
            .volumes
            .as_ref()
            .map_or(&[][..], |needs| &needs.exclusive);
        let is_user = |other: &PodInfo| exclusive.iter().any(|name| uses_claim(info, other, name));
        rules.is_claim_in_use =
            (!exclusive.is_empty()).then(|| snapshot.views().any(|node| node.has_pod(is_user)));
        rules
    }

    /// Only the rules whose outcome depends on which pods are bound first: affinity, spread and unbound shared claims.
    pub fn of_order(snapshot: &NodeSnapshot<'a>, pod: &PodToPlace<'a>) -> Self {
        let mut rules = Self::empty(pod.info);
        rules.add_order_rules(snapshot, pod);
        rules
    }

    fn add_order_rules(&mut self, snapshot: &NodeSnapshot<'a>, pod: &PodToPlace<'a>) {
        let (nodes, info) = (snapshot.nodes, self.pod);
        self.wanted = affinity(info)
            .iter()
            .map(|term| Values::none(&term.topology_key))
            .collect();
        (self.selects_itself, self.wants_own_gang) = (self.wants(nodes, info), pod.wants_own_gang);
        self.follows_own_gang = pod.follows_own_gang;
        // Whether a gang could ever fit is asked of emptied nodes, but the pods that it wants to be near may stay.
        let with_pods = NodeSnapshot {
            is_emptied: snapshot.is_emptied && self.selects_itself,
            ..*snapshot
        };
        for node in with_pods.views().take_while(|_| !affinity(info).is_empty()) {
            if !node.pods(|other| self.wants(nodes, other)).is_empty() {
                self.wanted
                    .iter_mut()
                    .for_each(|wanted| wanted.insert(&node));
            }
        }
        let constraints = info
            .peer_rules
            .as_ref()
            .map_or(&[][..], |rules| &rules.spread);
        self.spread = constraints
            .iter()
            .map(|one| Spread::new(snapshot, pod, one, constraints))
            .collect();
        for (name, claim) in shared_unbound(pod) {
            let selected = claim
                .selected_node
                .and_then(|name| snapshot.view(nodes.id(name)?));
            let first = selected.or_else(|| {
                snapshot
                    .views()
                    .find(|node| !node.pods(|other| uses_claim(info, other, name)).is_empty())
            });
            for mut place in volume_keys(nodes, claim).into_iter().map(Values::none) {
                first.iter().for_each(|node| place.insert(node));
                self.volume_places.push(place);
            }
        }
        self.shares_local_devices = has_open_shared_claim(nodes, info);
    }

    fn barred_by(&mut self, key: &'a str) -> &mut (Values<'a>, bool) {
        let index = self
            .barred
            .iter()
            .position(|(barred, _)| barred.key == key)
            .unwrap_or(self.barred.len());
        if index == self.barred.len() {
            self.barred.push((Values::none(key), false));
        }
        &mut self.barred[index]
    }

    pub fn wants(&self, nodes: &Nodes, other: &PodInfo) -> bool {
        wants(nodes, self.pod, other)
    }

    fn may_be_first(&self) -> bool {
        self.selects_itself
            && !self.follows_own_gang
            && self.wanted.iter().all(|wanted| wanted.values.is_empty())
    }

    /// The labels that the rules look at. Apart from devices, they judge nodes alike that agree on these.
    pub fn keys(&self) -> impl Iterator<Item = &'a str> {
        let values = self
            .barred
            .iter()
            .map(|(barred, _)| barred)
            .chain(&self.wanted)
            .chain(&self.volume_places);
        values.map(|values| values.key).chain(
            self.spread
                .iter()
                .map(|spread| spread.constraint.topology_key.as_str()),
        )
    }

    /// If the next pod's node decides where all later ones can go: what such a node would tie them to.
    pub fn tie(&self, node: &NodeView<'a>) -> Option<SmallVec<[Option<&'a str>; 2]>> {
        let by_affinity = self.wanted.iter().filter(|_| self.may_be_first());
        let open = by_affinity.chain(
            self.volume_places
                .iter()
                .filter(|place| place.values.is_empty()),
        );
        let mut tie = SmallVec::from_iter(open.map(|values| node.label(values.key)));
        tie.extend(
            self.shares_local_devices
                .then_some(Some(node.info.name.as_str())),
        );
        (!tie.is_empty()).then_some(tie)
    }

    /// The rules that more such pods cannot come to meet, which are all but spread and devices.
    pub fn check_lasting(&self, node: &NodeView) -> Result<(), FitError<'a>> {
        if self.is_claim_in_use == Some(true) {
            return Err(FitError::Other(
                "barred while another pod uses its ReadWriteOncePod volume",
            ));
        }
        if let Some((barred, _)) = self.barred.iter().find(|(barred, _)| barred.contains(node)) {
            return Err(FitError::ByLabel("barred by anti-affinity on", barred.key));
        }
        let is_met = |wanted: &&Values| {
            wanted.contains(node) || (self.may_be_first() && node.label(wanted.key).is_some())
        };
        if let Some(wanted) = self.wanted.iter().find(|wanted| !is_met(wanted)) {
            return Err(FitError::ByLabel(
                "without a pod that its affinity wants in their",
                wanted.key,
            ));
        }
        match self
            .volume_places
            .iter()
            .find(|place| !place.values.is_empty() && !place.contains(node))
        {
            Some(place) => Err(FitError::ByLabel(
                "apart from its shared volume by",
                place.key,
            )),
            None => Ok(()),
        }
    }

    pub fn check_labels(&self, node: &NodeView) -> Result<(), FitError<'a>> {
        self.check_lasting(node)?;
        self.spread.iter().try_for_each(|spread| spread.check(node))
    }

    pub fn check_devices(&self, node: &NodeView) -> Result<(), FitError<'a>> {
        self.devices
            .as_ref()
            .map_or(Ok(()), |taken| taken.check(self.pod, node))
    }

    pub fn check(&self, node: &NodeView) -> Result<(), FitError<'a>> {
        self.check_labels(node)
            .and_then(|()| self.check_devices(node))
    }

    /// Counts one more such pod on a node.
    pub fn add(&mut self, node: &NodeView<'a>) {
        self.add_by_labels(|key| node.label(key));
        self.spread.iter_mut().for_each(|spread| spread.add(node));
        self.devices
            .iter_mut()
            .for_each(|taken| _ = taken.take(self.pod, node));
        self.has_pod_on_node = true;
    }

    /// Counts one more such pod on a new node of a pool with these labels, if the rules allow that. A label that the pool does
    /// not state may have any value, except that the host is a new one.
    pub fn add_in_pool(&mut self, labels: &'a Labels) -> bool {
        let label = |key: &str| labels.get(key).map(String::as_str);
        let is_in = |values: &Values| label(values.key).map(|value| values.values.contains(value));
        let may_join = |values: &Values| is_in(values).unwrap_or(values.key != HOSTNAME);
        let is_first = self.wanted.iter().all(|wanted| wanted.values.is_empty());
        let is_allowed = self.is_claim_in_use != Some(true)
            && !(self.shares_local_devices && self.has_pod_on_node)
            && self
                .barred
                .iter()
                .all(|(barred, _)| is_in(barred) != Some(true))
            && if is_first {
                self.wanted.is_empty() || self.selects_itself || self.wants_own_gang
            } else {
                self.wanted.iter().all(may_join)
            }
            && self
                .volume_places
                .iter()
                .all(|place| place.values.is_empty() || may_join(place))
            && self.spread.iter().all(|spread| {
                label(&spread.constraint.topology_key).is_none_or(|value| spread.allows(value))
            });
        if is_allowed {
            self.add_by_labels(label);
            for spread in &mut self.spread {
                label(&spread.constraint.topology_key)
                    .into_iter()
                    .for_each(|value| spread.add_on_new_node(value));
            }
        }
        is_allowed
    }

    fn add_by_labels(&mut self, label: impl Fn(&str) -> Option<&'a str>) {
        let barring = self
            .barred
            .iter_mut()
            .filter(|(_, bars_itself)| *bars_itself)
            .map(|(barred, _)| barred);
        let attracting = self.wanted.iter_mut().filter(|_| self.selects_itself);
        for values in barring.chain(attracting).chain(&mut self.volume_places) {
            values.values.extend(label(values.key));
        }
        self.is_claim_in_use = self.is_claim_in_use.and(Some(true));
    }

    /// Counts a pod that the scheduler may bind before this one or after it.
    pub fn add_unbound(&mut self, other: &PodInfo, node: &NodeView) {
        self.spread
            .iter_mut()
            .for_each(|spread| spread.add_unbound(self.pod, other, node));
    }
}
