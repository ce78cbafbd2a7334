//! ResourceClaims: the controller that makes one for each pod, and the scheduler's choice of devices.

use std::rc::Rc;

use serde_json::{Value, json};

use super::cluster::DRIVER;
use crate::faults::controllers::owned_by;
use crate::faults::object::{CLAIM_TEMPLATES, CLAIMS, Id, Object, list, text};
use crate::faults::world::World;

fn allocated(claim: &Object) -> &[Value] {
    list(&claim.tree["status"]["allocation"]["devices"]["results"])
}

impl World {
    fn claim_of(&self, pod: &Object) -> Option<&Rc<Object>> {
        self.store.list(CLAIMS).find(|claim| claim.owner == pod.uid)
    }

    /// A pod that is gated gets its claim too. Returns whether the pod was changed.
    pub fn make_claim(&mut self, pod: &Object) -> bool {
        let (wish, namespace) = (&pod.tree["spec"]["resourceClaims"][0], &pod.id.namespace);
        let template = Id::new(
            CLAIM_TEMPLATES,
            namespace,
            text(&wish["resourceClaimTemplateName"]),
        );
        let is_due =
            pod.size.devices > 0 && pod.is_live && !pod.is_deleting && self.claim_of(pod).is_none();
        let Some(template) = self.store.get(&template).filter(|_| is_due) else {
            return false;
        };
        let metadata = json!({
            "generateName": format!("{}-", pod.id.name),
            "namespace": namespace,
            "ownerReferences": owned_by(pod),
            "annotations": {"resource.kubernetes.io/pod-claim-name": wish["name"]},
        });
        let claim = json!({"metadata": metadata, "spec": template.tree["spec"]["spec"]});
        let claim = self.store.create(CLAIMS, claim, false).unwrap();
        let made = json!([{"name": wish["name"], "resourceClaimName": claim.id.name}]);
        self.store.edit(&pod.id, |tree| {
            tree["status"]["resourceClaimStatuses"] = made
        });
        true
    }

    pub fn tend_claim(&mut self, claim: &Object) {
        if self.store.find(&claim.owner).is_none_or(|pod| !pod.is_live) {
            _ = self.store.delete(&claim.id, None);
        }
    }

    /// The devices of a node that a pod would get, if it has its claim and enough are in no other.
    pub fn devices_for(&self, pod: &Object, node: &str) -> Option<Vec<Value>> {
        if pod.size.devices == 0 {
            return Some(Vec::new());
        }
        self.claim_of(pod)?;
        let result = |device: &Value| json!({"request": "main", "driver": DRIVER, "pool": node, "device": device["name"]});
        let is_free = |result: &Value| {
            self.store
                .list(CLAIMS)
                .all(|claim| !allocated(claim).contains(result))
        };
        let free = self
            .store
            .devices_of(node)
            .iter()
            .map(result)
            .filter(is_free);
        let chosen = Vec::from_iter(free.take(pod.size.devices as usize));
        (chosen.len() == pod.size.devices as usize).then_some(chosen)
    }

    pub fn allocate(&mut self, pod: &Object, node: &str) {
        let (Some(claim), Some(results)) =
            (self.claim_of(pod).cloned(), self.devices_for(pod, node))
        else {
            return;
        };
        let terms = json!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]);
        let status = json!({
            "allocation": {"devices": {"results": results}, "nodeSelector": {"nodeSelectorTerms": terms}},
            "reservedFor": [{"resource": "pods", "name": pod.id.name, "uid": pod.uid}],
        });
        self.store.edit(&claim.id, |tree| tree["status"] = status);
        self.count("devices are allocated");
    }
}
