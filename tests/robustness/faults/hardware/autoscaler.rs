//! An autoscaler for one pool. It answers ProvisioningRequests, and adds nodes for pending pods that have none.

use std::rc::Rc;

use serde_json::{Value, json};

use super::cluster::Hardware;
use super::flavors::{LABEL, SPOT, taints};
use super::needs::{HOST, RACK, ZONE};
use crate::faults::cluster::PARENT;
use crate::faults::controllers::set_condition;
use crate::faults::object::{Id, NODES, Object, POD_TEMPLATES, PODS, list, number, text};
use crate::faults::room::is_within;
use crate::faults::rules::Layout;
use crate::faults::size::Size;
use crate::faults::webhooks::inject;
use crate::faults::world::{Fault, Step, World};

pub const CONSUMES: &str = "autoscaling.x-k8s.io/consume-provisioning-request";
/// The annotation of a node that names the request for which it was added.
const ADDED_FOR: &str = "added-for";

pub fn pool(hardware: &Hardware) -> Value {
    let mut largest = Size::new(4, 2).list();
    (largest["memory"], largest["pods"]) = ("1Ti".into(), "110".into());
    json!({
        "nodeLabels": {LABEL: SPOT, "model": "fast", ZONE: "b", RACK: "r9"},
        "taints": hardware.flavored.map_or(json!([]), |_| taints()),
        "largestNode": largest,
        "provisioningClass": "best-effort-atomic-scale-up.autoscaling.x-k8s.io",
    })
}

impl World {
    /// So many nodes as the pool would add.
    fn new_nodes(&self, count: u32) -> Vec<Rc<Object>> {
        let Some(pool) = self.hardware.as_ref().filter(|it| it.has_pool).map(pool) else {
            return Vec::new();
        };
        let node = |index| {
            let name = format!("p{}-{index}", self.store.version());
            let status = json!({"allocatable": pool["largestNode"], "conditions": [{"type": "Ready", "status": "True"}]});
            let mut tree = json!({"metadata": {"labels": pool["nodeLabels"]}, "spec": {"taints": pool["taints"]}, "status": status});
            tree["metadata"]["labels"][HOST] = name.as_str().into();
            Rc::new(Object::new(Id::new(NODES, "", &name), tree, 0))
        };
        (0..count).map(node).collect()
    }

    /// The same, if a queue has the pool.
    pub fn pool_nodes(&self, queue: &str, count: u32) -> Vec<Rc<Object>> {
        self.new_nodes(if is_within(queue, PARENT) { count } else { 0 })
    }

    /// Adds as few nodes as these pods need beside one another. Returns false, and adds none, if new nodes do not help.
    fn grow_for(&mut self, pods: &[Rc<Object>], request: &str) -> bool {
        let (present, mut nodes) = (self.nodes().len(), self.nodes());
        nodes.extend(self.new_nodes(pods.len() as u32));
        let (mut layout, mut end) = (
            Layout::new(&self.store, nodes, self.store.list(PODS)),
            present,
        );
        for pod in pods {
            let fits =
                |at: &usize| self.store.suits(pod, &layout.nodes[*at]) && layout.has_room(pod, *at);
            let Some(at) = (present..layout.nodes.len()).find(fits) else {
                return false;
            };
            layout.tenants.push((pod.clone(), at));
            end = end.max(at + 1);
        }
        for node in &layout.nodes[present..end] {
            let mut tree = node.tree.clone();
            tree["metadata"]["annotations"][ADDED_FOR] = request.into();
            self.add(NODES, &node.id.name, tree);
        }
        true
    }

    /// `None` if a template is missing.
    fn requested_pods(&self, request: &Object) -> Option<Vec<Rc<Object>>> {
        let (namespace, mut pods) = (&request.id.namespace, Vec::new());
        for set in list(&request.tree["spec"]["podSets"]) {
            let id = Id::new(
                POD_TEMPLATES,
                namespace,
                text(&set["podTemplateRef"]["name"]),
            );
            let mut tree = self.store.get(&id)?.tree["template"].clone();
            inject(namespace, &mut tree);
            let pod = Rc::new(Object::new(Id::new(PODS, namespace, ""), tree, 0));
            pods.extend(std::iter::repeat_n(pod, number(&set["count"]) as usize));
        }
        Some(pods)
    }

    fn mark(&mut self, request: &Object, condition: &str) {
        let now = self.now();
        self.store.edit(&request.id, |tree| {
            set_condition(tree, condition, true, condition, now)
        });
        self.count(format!("a request is {condition}"));
    }

    /// What befalls a request is decided when it is accepted, since many answers come after the faults are over.
    pub fn accept_request(&mut self, request: &Object) {
        if request.holds("Accepted") {
            return;
        }
        self.mark(request, "Accepted");
        let mut faults = [
            Fault::NoStock,
            Fault::NoAnswer,
            Fault::BookingExpiry,
            Fault::Revocation,
        ]
        .into_iter();
        let fault = faults.find(|fault| self.strikes(*fault, 2));
        let longest = if self.one_in(4) { 120_000 } else { 8000 };
        self.plan(10..=longest, Step::Answer(request.uid.clone(), fault));
    }

    pub fn answer_request(&mut self, uid: &str, fault: Option<Fault>) {
        let Some(request) = self.store.find(uid).cloned() else {
            return;
        };
        if request.holds("Provisioned") {
            let is_revoked = fault == Some(Fault::Revocation);
            self.mark(
                &request,
                if is_revoked {
                    "CapacityRevoked"
                } else {
                    "BookingExpired"
                },
            );
            return self.take_back(uid, is_revoked);
        }
        let pods = self
            .requested_pods(&request)
            .filter(|_| fault != Some(Fault::NoStock));
        if fault == Some(Fault::NoAnswer) {
            self.count("a request gets no answer");
        } else if pods.is_some_and(|pods| self.grow_for(&pods, uid)) {
            self.mark(&request, "Provisioned");
            let longest = if self.one_in(2) { 100 } else { 8000 };
            if fault.is_some() {
                self.plan(1..=longest, Step::Answer(uid.into(), fault));
            }
        } else {
            self.mark(&request, "Failed");
        }
    }

    /// Removes a request's nodes: all of them, or those that are empty.
    fn take_back(&mut self, request: &str, is_forced: bool) {
        for node in self
            .nodes()
            .iter()
            .filter(|node| node.annotation(ADDED_FOR) == request)
        {
            let pods = self
                .store
                .list(PODS)
                .filter(|pod| pod.is_live && pod.node == node.id.name);
            let pods = Vec::from_iter(pods.map(|pod| pod.id.clone()));
            if is_forced || pods.is_empty() {
                self.upset_nodes();
                _ = self.store.delete(&node.id, None);
                for pod in &pods {
                    self.evict(pod);
                    _ = self.store.delete(pod, Some(0));
                }
            }
        }
    }

    pub fn may_grow_for(&self, pod: &Object) -> bool {
        pod.annotation(CONSUMES).is_empty()
            && self
                .new_nodes(1)
                .iter()
                .any(|node| self.store.suits(pod, node))
    }

    pub fn grow_for_pending(&mut self, pod: &Id) {
        let pod = self.store.get(pod).cloned();
        if pod
            .is_some_and(|pod| pod.node.is_empty() && !pod.is_deleting && self.grow_for(&[pod], ""))
        {
            self.count("the pool grows for a pending pod");
        }
    }
}
