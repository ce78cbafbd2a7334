//! What a cluster's users, its administrator and bad luck do to it.

use std::rc::Rc;

use serde_json::json;

use super::cluster::LEAVES;
use super::controllers::set_condition;
use super::manifests::{Form, Work, is_server, pod_spec};
use super::object::{FOREIGN_FINALIZER, Id, JOBS, NODES, Object, PODS, QUEUES, QUOTAS, WORKLOADS};
use super::world::{Fault, Step, World};

impl World {
    pub fn submit(&mut self, index: usize) {
        let work = self.works[index].clone();
        if work.traits.plain.is_some() {
            return self.submit_plain(index);
        }
        let mut manifest = work.manifest();
        if self.has_users {
            manifest["metadata"]["annotations"][muster_api::labels::USER] =
                ["ana", "ben"][index % 2].into();
        }
        let Ok(object) = self.store.create(&work.id.collection, manifest, false) else {
            return;
        };
        let (names, gang) = (work.names.api_version(), work.gang());
        let Work {
            id,
            form,
            queue,
            priority,
            traits,
            ..
        } = &work;
        self.note(|| {
            let size = work.size();
            format!(
                "a user submits {id} to {queue}: {names} {form:?}, {gang} × {size}, priority {priority}, {traits:?}"
            )
        });
        if work.is_room() {
            _ = self.store.create(JOBS, work.companion(), false);
        }
        self.audit.works.insert(object.uid.clone(), work);
    }

    pub fn revise(&mut self, index: usize, change: impl FnOnce(&mut Work)) {
        change(&mut self.works[index]);
        self.audit.last_edit = Some(self.now());
        let work = self.works[index].clone();
        let Work {
            id,
            queue,
            priority,
            suspend,
            revision,
            ..
        } = &work;
        self.note(|| {
            format!("a user edits {id}: {queue}, priority {priority}, suspend {suspend}, revision {revision}")
        });
        if work.traits.plain.is_some() {
            return self.revise_plain(&work);
        }
        let mut manifest = work.manifest();
        self.store.edit(id, |tree| {
            (tree["spec"], tree["metadata"]["labels"]) = (
                manifest["spec"].take(),
                manifest["metadata"]["labels"].take(),
            );
        });
    }

    pub fn withdraw(&mut self, work: &Work) {
        self.audit.last_edit = Some(self.now());
        match work.traits.plain {
            Some(_) => self.delete_plain(work),
            None => drop(self.store.delete(&work.id, None)),
        }
    }

    fn any(&mut self, is_fit: impl Fn(&Object) -> bool) -> Option<Rc<Object>> {
        self.rng.choice(Vec::from_iter(
            self.store.all().filter(|object| is_fit(object)).cloned(),
        ))
    }

    pub fn set_ready(&mut self, node: &str, is_ready: bool) {
        let now = self.now();
        self.store.edit(&Id::new(NODES, "", node), |tree| {
            set_condition(tree, "Ready", is_ready, "", now)
        });
    }

    pub fn set_cordon(&mut self, node: &str, is_cordoned: bool) {
        self.store.edit(&Id::new(NODES, "", node), |tree| {
            tree["spec"]["unschedulable"] = is_cordoned.into()
        });
    }

    pub fn strike(&mut self, fault: Fault) {
        if !self.strikes(fault, 1) {
            return;
        }
        self.note(|| format!("{fault:?}"));
        if !matches!(fault, Fault::Crash | Fault::Handover | Fault::Absence) {
            self.audit.last_upset = Some(self.now());
        }
        let work = self.rng.usize(..self.works.len());
        match fault {
            Fault::Crash => self
                .replicas
                .leader
                .into_iter()
                .for_each(|leader| self.crash(leader)),
            Fault::Handover => self.stop_leader(),
            Fault::Absence => self.go_away(),
            Fault::LostNode => self.lose_node(),
            Fault::Drain => self.drain_node(),
            Fault::Scaling => self.scale_an_item(),
            Fault::QuotaChange => {
                let hard = self.rng.u32(1..=4).to_string();
                let Some(quota) = self.any(|object| object.id.collection == QUOTAS) else {
                    return;
                };
                self.note(|| format!("the quota becomes {hard}"));
                self.store
                    .edit(&quota.id, |tree| tree["spec"]["hard"]["pods"] = hard.into());
            }
            Fault::Eviction => {
                match self.any(|it| {
                    (it.phase() == "Running" && !it.is_deleting) || it.holds("QuotaReserved")
                }) {
                    Some(workload) if workload.id.collection == WORKLOADS => {
                        let now = self.now();
                        self.store.edit(&workload.id, |tree| {
                            set_condition(tree, "Evicted", true, "Preempted", now)
                        });
                    }
                    Some(pod) => self.evict(&pod.id),
                    None => {}
                }
            }
            Fault::Edit => {
                let (queue, priority, is_deep) = (
                    self.rng.choice(LEAVES).unwrap(),
                    self.rng.u32(0..3),
                    self.rng.bool(),
                );
                self.revise(work, |work| {
                    (work.queue, work.priority) = (queue, priority);
                    // A Wrapper's items are immutable.
                    work.revision += u32::from(is_deep && work.form.is_none());
                });
            }
            Fault::Suspension => {
                self.revise(work, |work| work.suspend = true);
                if !self.one_in(5) {
                    self.plan(10..=6000, Step::Resume(work));
                }
            }
            Fault::Deletion if self.one_in(2) => {
                self.withdraw(&self.works[work].clone());
                let longest = if self.one_in(2) { 50 } else { 5000 };
                self.plan(0..=longest, Step::Submit(work));
            }
            Fault::Deletion => {
                let victim = self.any(|object| !object.wrapper.is_empty());
                victim
                    .into_iter()
                    .for_each(|object| drop(self.store.delete(&object.id, None)));
            }
            Fault::Stranger => self.take_a_name(),
            Fault::QueueChange => self.change_queue(),
            _ if fault.needs_plain_work() => self.strike_plain(fault),
            _ => unreachable!("{fault:?} is not planned"),
        }
    }

    fn evict_all(&mut self, node: &str) {
        let tenants = self
            .store
            .list(PODS)
            .filter(|pod| pod.node == node && pod.is_live && !pod.is_deleting);
        Vec::from_iter(tenants.map(|pod| pod.id.clone()))
            .iter()
            .for_each(|pod| self.evict(pod));
    }

    /// Its pods are evicted, but none stops unless it comes back.
    fn lose_node(&mut self) {
        let node = self
            .any(|object| object.id.collection == NODES)
            .unwrap()
            .id
            .name
            .clone();
        self.upset_nodes();
        self.set_ready(&node, false);
        self.evict_all(&node);
        match self
            .rng
            .choice([Some(20_000), Some(600_000), None])
            .unwrap()
        {
            Some(longest) => self.plan(1000..=longest, Step::NodeReturns(node)),
            None => self.count("a node dies for good"),
        }
    }

    fn drain_node(&mut self) {
        let node = self
            .any(|object| object.id.collection == NODES)
            .unwrap()
            .id
            .name
            .clone();
        self.note(|| format!("{node} is cordoned"));
        self.upset_nodes();
        self.set_cordon(&node, true);
        self.evict_all(&node);
        if let Some(longest) = self
            .rng
            .choice([Some(20_000), Some(900_000), None])
            .unwrap()
        {
            self.plan(1000..=longest, Step::Uncordon(node));
        }
    }

    /// Down, and mostly up again: to its old size, or one more. Muster itself scales an elastic item.
    fn scale_an_item(&mut self) {
        let (works, plain) = (&self.audit.works, &self.audit.plain.works);
        let is_fixed = |it: &&Rc<Object>| {
            works
                .get(&it.wrapper)
                .is_some_and(|work| work.form != Some(Form::Elastic))
                || plain.contains_key(&it.uid)
        };
        let items = self
            .store
            .all()
            .filter(|it| it.scale().is_some_and(|size| size > 0) && it.result().is_none());
        let Some(item) = self
            .rng
            .choice(Vec::from_iter(items.filter(is_fixed).cloned()))
        else {
            return;
        };
        let size = item.scale().unwrap();
        let (fewer, more) = (self.rng.u32(..size), self.rng.u32(size..=size + 1));
        self.scale(&item.uid, fewer);
        if !self.one_in(4) {
            let longest = if self.one_in(4) { 900_000 } else { 15_000 };
            self.plan(10..=longest, Step::Scale(item.uid.clone(), more));
        }
    }

    pub fn scale(&mut self, uid: &str, size: u32) {
        let Some(item) = self.store.find(uid).cloned() else {
            return;
        };
        self.note(|| format!("a user scales {} to {size}", item.id));
        self.audit.last_upset = Some(self.now());
        let field = if item.id.collection == JOBS {
            "parallelism"
        } else {
            "replicas"
        };
        self.store
            .edit(&item.id, |tree| tree["spec"][field] = size.into());
    }

    /// Lifts the refusals and others' finalizers, and removes the pods that do not stop. Returns whether any was left.
    pub fn repair(&mut self) -> bool {
        self.note(|| "the administrator repairs the cluster".into());
        self.is_repaired = true;
        let left = Vec::from_iter(
            self.store
                .all()
                .filter(|object| !object.id.namespace.is_empty())
                .cloned(),
        );
        for pod in left.iter().filter(|object| object.id.collection == PODS) {
            if pod.is_deleting {
                _ = self.store.delete(&pod.id, Some(0));
            }
            self.store.edit(&pod.id, |tree| {
                let finalizers = tree
                    .pointer_mut("/metadata/finalizers")
                    .and_then(|names| names.as_array_mut());
                finalizers
                    .into_iter()
                    .for_each(|names| names.retain(|name| name != FOREIGN_FINALIZER));
            });
        }
        !left.is_empty()
    }

    /// Someone puts an object of their own where an item is, or was.
    fn take_a_name(&mut self) {
        let ids = self
            .audit
            .made
            .values()
            .map(|made| made.id.clone())
            .filter(|id| !id.collection.contains('.'));
        let Some(id) = self.rng.choice(Vec::from_iter(ids)) else {
            return;
        };
        _ = self.store.delete(&id, None);
        let spec = if id.collection == PODS {
            pod_spec("theirs", 1)
        } else {
            json!({})
        };
        let tree = json!({"metadata": {"namespace": id.namespace, "name": id.name}, "spec": spec});
        let made = self.store.create(&id.collection, tree, false);
        // A server tries again for as long as its name is taken, so the cluster would never come to rest.
        let is_of_server =
            |work: &Work| is_server(work.names) && id.name.starts_with(work.id.name.as_str());
        if let Some(theirs) = made.ok().filter(|_| self.works.iter().any(is_of_server)) {
            self.plan(1000..=900_000, Step::Delete(theirs.uid.clone()));
        }
    }

    fn change_queue(&mut self) {
        let queue = self.any(|object| object.id.collection == QUEUES).unwrap();
        let mut spec = self.queue_spec(&queue.id.name);
        spec["state"] = self
            .rng
            .choice(["Open", "Open", "Open", "Held", "Draining"])
            .into();
        if let Some(backend) = queue.tree["spec"].get("backend") {
            spec["backend"] = backend.clone();
        }
        self.note(|| format!("queue {}: {spec}", queue.id.name));
        self.store.edit(&queue.id, |tree| tree["spec"] = spec);
    }
}
