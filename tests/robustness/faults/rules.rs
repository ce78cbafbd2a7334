//! The scheduler's rules for one pod on one node, read from the objects and sharing no code with Muster.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::Value;

use super::object::{Id, Object, SLICES, VOLUME_CLAIMS, VOLUMES, claimed, list, number, text};
use super::size::Size;
use super::store::Store;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

/// Whether an object has each of these labels.
fn has_labels(object: &Object, labels: &Value) -> bool {
    let mut labels = labels.as_object().into_iter().flatten();
    labels.all(|(key, value)| object.label(key) == value)
}

/// No terms select every node.
fn is_selected(node: &Object, selector: &Value) -> bool {
    let holds = |test: &Value, own: &str| {
        let is_listed = list(&test["values"]).iter().any(|value| value == own);
        match text(&test["operator"]) {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => !own.is_empty(),
            "DoesNotExist" => own.is_empty(),
            other => panic!("the operator {other} is not modelled"),
        }
    };
    let matches = |term: &Value| {
        let mut of_labels = list(&term["matchExpressions"]).iter();
        of_labels.all(|test| holds(test, node.label(text(&test["key"]))))
            && list(&term["matchFields"])
                .iter()
                .all(|test| holds(test, &node.id.name))
    };
    selector.is_null() || list(&selector["nodeSelectorTerms"]).iter().any(matches)
}

fn selects(pod: &Object, node: &Object) -> bool {
    let spec = &pod.tree["spec"];
    has_labels(node, &spec["nodeSelector"])
        && is_selected(node, &spec["affinity"]["nodeAffinity"][REQUIRED])
}

fn tolerates(pod: &Object, node: &Object) -> bool {
    let tolerations = list(&pod.tree["spec"]["tolerations"]);
    let mut taints = list(&node.tree["spec"]["taints"]).iter();
    taints.all(|taint| tolerations.iter().any(|own| own["key"] == taint["key"]))
}

pub fn takes_pods(node: &Object) -> bool {
    node.holds("Ready") && node.tree["spec"]["unschedulable"] != true
}

impl Store {
    /// A node's slice has the node's name.
    pub fn devices_of(&self, node: &str) -> &[Value] {
        let slice = self.get(&Id::new(SLICES, "", node));
        slice.map_or(&[], |slice| list(&slice.tree["spec"]["devices"]))
    }

    /// All devices of one node are of one kind.
    fn has_kind_of_device(&self, pod: &Object, node: &Object) -> bool {
        claimed(&pod.tree["spec"]).is_none_or(|(_, kind)| {
            let first = self.devices_of(&node.id.name).first();
            first.is_some_and(|device| {
                kind == "any" || device["attributes"]["kind"]["string"] == kind
            })
        })
    }

    fn reaches_volumes(&self, pod: &Object, node: &Object) -> bool {
        let volumes = list(&pod.tree["spec"]["volumes"]).iter();
        let mut claims = volumes.filter_map(|it| it["persistentVolumeClaim"]["claimName"].as_str());
        claims.all(|name| {
            let claim = self.get(&Id::new(VOLUME_CLAIMS, &pod.id.namespace, name));
            let volume = claim.and_then(|it| {
                self.get(&Id::new(VOLUMES, "", text(&it.tree["spec"]["volumeName"])))
            });
            volume.is_some_and(|it| is_selected(node, &it.tree["spec"]["nodeAffinity"]["required"]))
        })
    }

    /// The rules that do not depend on other pods.
    pub fn suits(&self, pod: &Object, node: &Object) -> bool {
        takes_pods(node)
            && selects(pod, node)
            && tolerates(pod, node)
            && self.reaches_volumes(pod, node)
            && self.has_kind_of_device(pod, node)
    }
}

/// Nodes, and the pods that are on them or might be.
pub struct Layout {
    pub nodes: Vec<Rc<Object>>,
    capacities: Vec<Size>,
    /// Each with the position of its node.
    pub tenants: Vec<(Rc<Object>, usize)>,
}

impl Layout {
    pub fn new<'a>(
        store: &Store,
        nodes: Vec<Rc<Object>>,
        pods: impl Iterator<Item = &'a Rc<Object>>,
    ) -> Self {
        let capacity = |node: &Rc<Object>| Size {
            devices: store.devices_of(&node.id.name).len() as u32,
            ..node.size
        };
        let place = |pod: &Rc<Object>| {
            Some((
                pod.clone(),
                nodes.iter().position(|node| node.id.name == pod.node)?,
            ))
        };
        Self {
            tenants: pods.filter(|pod| pod.is_live).filter_map(place).collect(),
            capacities: nodes.iter().map(capacity).collect(),
            nodes,
        }
    }

    pub fn free(&self, node: usize) -> Size {
        let own = self.tenants.iter().filter(|(_, its)| *its == node);
        self.capacities[node] - own.map(|(pod, _)| pod.size).sum()
    }

    /// The anti-affinity of either pod counts, also while one is stopping.
    fn keeps_apart(&self, pod: &Object, node: usize) -> bool {
        self.tenants.iter().all(|(other, its)| {
            let forbids = |one: &Object, another: &Object| {
                list(&one.tree["spec"]["affinity"]["podAntiAffinity"][REQUIRED])
                    .iter()
                    .any(|term| {
                        let [here, there] =
                            [node, *its].map(|at| self.nodes[at].label(text(&term["topologyKey"])));
                        one.id.namespace == another.id.namespace
                            && has_labels(another, &term["labelSelector"]["matchLabels"])
                            && !here.is_empty()
                            && here == there
                    })
            };
            !forbids(pod, other) && !forbids(other, pod)
        })
    }

    /// Every node that the pod selects counts as a place, even one that is tainted, cordoned or lost.
    fn spreads(&self, pod: &Object, node: usize) -> bool {
        list(&pod.tree["spec"]["topologySpreadConstraints"])
            .iter()
            .all(|rule| {
                let (key, mut counts) = (text(&rule["topologyKey"]), BTreeMap::new());
                for (at, place) in self.nodes.iter().enumerate() {
                    let is_counted = |(other, its): &&(Rc<Object>, usize)| {
                        *its == at
                            && !other.is_deleting
                            && other.id.namespace == pod.id.namespace
                            && has_labels(other, &rule["labelSelector"]["matchLabels"])
                    };
                    if selects(pod, place) && !place.label(key).is_empty() {
                        *counts.entry(place.label(key)).or_insert(0) +=
                            self.tenants.iter().filter(is_counted).count() as u32;
                    }
                }
                let (own, least) = (
                    counts.get(self.nodes[node].label(key)),
                    counts.values().min(),
                );
                own.zip(least)
                    .is_some_and(|(own, least)| own + 1 - least <= number(&rule["maxSkew"]))
            })
    }

    /// The rules that depend on other pods.
    pub fn has_room(&self, pod: &Object, node: usize) -> bool {
        pod.size.fits_in(self.free(node)) && self.keeps_apart(pod, node) && self.spreads(pod, node)
    }
}
