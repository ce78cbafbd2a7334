//! What users, and the tools that make their gangs, do with plain work.

use std::rc::Rc;

use muster_api::labels;
use serde_json::json;
use strum::VariantArray;

use super::Plain;
use super::ledger::gang_key;
use crate::faults::manifests::Work;
use crate::faults::object::{Id, JOBS, Object, PODS, WRAPPERS};
use crate::faults::store::Change;
use crate::faults::world::{Fault, Step, World};

impl World {
    /// Turns a Wrapper into plain work.
    pub fn make_plain(&mut self, work: &mut Work) {
        let kind = *self.rng.choice(Plain::VARIANTS).unwrap();
        work.form = Some(kind.form(work.is_endless()));
        work.id.collection = kind.collection().into();
        work.pods = match kind {
            Plain::LonePod => 1,
            Plain::Gang => work.pods + 1,
            _ => work.pods,
        };
        (work.traits.plain, work.traits.labels_its_pods) = (Some(kind), self.one_in(3));
    }

    fn create_plain(&mut self, index: usize, name: &str) -> bool {
        let work = self.works[index].clone();
        let manifest = work.plain_manifest(name);
        let Ok(object) = self.store.create(&work.id.collection, manifest, false) else {
            return false;
        };
        self.note(|| {
            let (pods, size) = (work.pods, work.size());
            let (queue, priority, traits) = (work.queue, work.priority, &work.traits);
            format!(
                "a user submits {} to {queue}: {:?}, {pods} × {size}, priority {priority}, {traits:?}",
                object.id, work.form
            )
        });
        let key = if work.is_plain(Plain::Gang) {
            gang_key(&work.id.name)
        } else {
            object.uid.clone()
        };
        let ledger = &mut self.audit.plain;
        ledger.keys.insert(object.uid.clone(), key.clone());
        ledger.works.insert(key, work);
        true
    }

    pub fn submit_plain(&mut self, index: usize) {
        let work = self.works[index].clone();
        if work.is_plain(Plain::Gang) {
            let spare = if work.retries { 4 } else { 0 };
            let ledger = &mut self.audit.plain;
            ledger.pods_to_come.insert(index, work.pods + spare);
            self.fill_gang(index);
        } else {
            self.create_plain(index, &work.id.name);
        }
    }

    /// The objects that the user has made for a work.
    fn own_objects(&self, work: &Work) -> Vec<Rc<Object>> {
        let own = self.store.list(&work.id.collection).filter(|object| {
            let key = self.plain_key(object);
            key.is_some_and(|key| self.audit.plain.works[key].id == work.id)
        });
        own.cloned().collect()
    }

    /// Adds one pod to a gang that lacks any, under the first name that is free.
    pub fn fill_gang(&mut self, index: usize) {
        let work = self.works[index].clone();
        let mut pods = self.own_objects(&work);
        pods.retain(|pod| !pod.is_deleting && pod.result() != Some(false));
        let left = *self.audit.plain.pods_to_come.get(&index).unwrap_or(&0);
        if left == 0 || pods.len() as u32 >= work.pods {
            return;
        }
        let is_free = |name: &String| {
            let id = Id::new(PODS, &work.id.namespace, name);
            self.store.get(&id).is_none()
        };
        let mut names = (0..).map(|number| format!("{}-{number}", work.id.name));
        let name = names.find(is_free).unwrap();
        if self.create_plain(index, &name) {
            self.audit.plain.pods_to_come.insert(index, left - 1);
            if work.retries && left <= 4 {
                self.count("a gang's pod is replaced");
            }
            let longest = if self.one_in(4) { 8000 } else { 100 };
            self.plan(1..=longest, Step::FillGang(index));
        }
    }

    pub fn wake_gang_makers(&mut self, change: &Change) {
        let pod = &change.after;
        let is_lost = change.is_removal || pod.is_deleting || pod.result() == Some(false);
        let position = |work: &Work| work.id.name == pod.label(labels::GROUP);
        if let Some(index) = self.works.iter().position(position).filter(|_| is_lost) {
            self.plan(1..=5000, Step::FillGang(index));
        }
    }

    pub fn revise_plain(&mut self, work: &Work) {
        for object in self.own_objects(work) {
            self.store
                .edit(&object.id, |tree| json_patch::merge(tree, &work.queueing()));
        }
    }

    pub fn delete_plain(&mut self, work: &Work) {
        for object in self.own_objects(work) {
            _ = self.store.delete(&object.id, None);
        }
    }

    fn any_plain(&mut self, is_fit: impl Fn(&Object, &Work) -> bool) -> Option<Rc<Object>> {
        let fit = self.store.all().filter(|object| {
            let key = self.plain_key(object);
            key.is_some_and(|key| is_fit(object, &self.audit.plain.works[key]))
        });
        self.rng.choice(Vec::from_iter(fit.cloned()))
    }

    pub fn strike_plain(&mut self, fault: Fault) {
        let target = self.any_plain(|object, work| match fault {
            Fault::WrapperDeletion => object.id.collection == WRAPPERS,
            Fault::WaitingPodDeletion => object.is_live && object.is_gated,
            // Without a Wrapper for the object, each of its labelled pods would be a piece of work.
            Fault::LabelRemoval => {
                object.id == work.id && (work.is_bare_pods() || !work.traits.labels_its_pods)
            }
            Fault::ResumeByHand => {
                let gates = &object.tree["spec"]["template"]["spec"]["schedulingGates"];
                object.id.collection == JOBS && object.is_suspended() && !gates.is_null()
            }
            _ => unreachable!("{fault:?} does not strike plain work"),
        });
        let Some(id) = target.map(|object| object.id.clone()) else {
            return;
        };
        self.note(|| format!("  it strikes {id}"));
        self.audit.last_edit = Some(self.now());
        let patch = match fault {
            Fault::LabelRemoval => json!({"metadata": {"labels": {labels::QUEUE: null}}}),
            Fault::ResumeByHand => json!({"spec": {"suspend": false}}),
            _ => return drop(self.store.delete(&id, None)),
        };
        self.store.edit(&id, |tree| json_patch::merge(tree, &patch));
    }
}
