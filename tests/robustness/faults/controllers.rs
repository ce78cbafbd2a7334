//! The cluster's own controllers: Jobs, Deployments, sets of pods, garbage collection, quotas, and a Kueue that has room for everyone.

use muster_api::Time;
use muster_workload::view::JOB_TRACKING;
use serde_json::{Value, json};

use super::object::{
    CLAIMS, DEPLOYMENTS, Id, JOBS, NODES, Object, PODS, QUOTAS, REPLICA_SETS, REQUESTS,
    STATEFUL_SETS, WORKLOADS, list, number, text,
};
use super::store::Change;
use super::world::{Step, World};

/// The label and the annotation of an indexed Job's pod.
pub const INDEX: &str = "batch.kubernetes.io/job-completion-index";

pub fn owned_by(owner: &Object) -> Value {
    let (api_version, kind) = (&owner.tree["apiVersion"], &owner.tree["kind"]);
    json!([{"apiVersion": api_version, "kind": kind, "name": owner.id.name, "uid": owner.uid, "controller": true}])
}

pub fn set_condition(tree: &mut Value, name: &str, holds: bool, reason: &str, now: Time) {
    let status = if holds { "True" } else { "False" };
    let new = json!({"type": name, "status": status, "reason": reason, "lastTransitionTime": now.whole_seconds()});
    let others = list(&tree["status"]["conditions"])
        .iter()
        .filter(|other| other["type"] != name);
    tree["status"]["conditions"] = others.cloned().chain([new]).collect();
}

fn untrack(pod: &mut Value) {
    pod["metadata"]["finalizers"]
        .as_array_mut()
        .unwrap()
        .retain(|name| name != JOB_TRACKING);
}

impl World {
    pub fn wake_controllers(
        &mut self,
        Change {
            before,
            after,
            is_removal,
        }: &Change,
    ) {
        let (is_pod, is_live) = (after.id.collection == PODS, after.is_live && !is_removal);
        let was_live = before.as_ref().is_some_and(|before| before.is_live);
        let has_freed = (was_live && !is_live)
            || after.id.collection == NODES
            || (after.id.collection == CLAIMS && *is_removal);
        // A pod that is placed can let another through its spread rule.
        let has_freed = has_freed || (self.hardware.is_some() && !after.node.is_empty());
        let has_stopped = is_pod && (!is_live || after.is_deleting);
        let concerned = self
            .store
            .all()
            .filter(|other| match other.id.collection.as_str() {
                _ if other.uid == after.uid => {
                    is_pod
                        || !other.owner.is_empty()
                        || matches!(
                            other.id.collection.as_str(),
                            JOBS | DEPLOYMENTS | QUOTAS | REQUESTS
                        )
                }
                _ if other.owner == after.uid && *is_removal => true,
                CLAIMS => other.owner == after.uid && !is_live,
                _ if other.uid == after.owner && after.id.collection != CLAIMS => has_stopped,
                PODS if other.node.is_empty() => has_freed && other.is_ungated(),
                PODS => {
                    other.node == after.id.name || (after.id.collection == QUOTAS && other.is_live)
                }
                JOBS | REPLICA_SETS | STATEFUL_SETS => after.id.collection == QUOTAS,
                QUOTAS => was_live != is_live && other.id.namespace == after.id.namespace,
                _ => false,
            });
        for id in Vec::from_iter(concerned.map(|other| other.id.clone())) {
            let longest = if self.one_in(12) { 3000 } else { 40 };
            self.plan(1..=longest, Step::Tend(id));
        }
    }

    pub fn tend(&mut self, id: &Id) {
        let Some(object) = self.store.get(id).cloned() else {
            return;
        };
        if !object.owner.is_empty() && self.store.find(&object.owner).is_none() {
            if !object.is_deleting {
                return drop(self.store.delete(id, None));
            } else if object.has_finalizer(JOB_TRACKING) {
                return self.store.edit(id, untrack);
            }
        }
        match id.collection.as_str() {
            PODS => self.tend_pod(&object),
            JOBS => self.tend_job(&object),
            REPLICA_SETS | STATEFUL_SETS => self.keep_pods(&object, object.scale().unwrap(), &[]),
            DEPLOYMENTS => self.tend_deployment(&object),
            WORKLOADS => self.tend_workload(&object),
            CLAIMS => self.tend_claim(&object),
            REQUESTS => self.accept_request(&object),
            QUOTAS => {
                let status = json!({"hard": object.tree["spec"]["hard"], "used": {"pods": self.store.pods_in(&id.namespace)}});
                self.store.edit(id, |tree| tree["status"] = status);
            }
            _ => {}
        }
    }

    /// Its template is never edited, so it has one ReplicaSet.
    fn tend_deployment(&mut self, deployment: &Object) {
        let name = format!("{}-{}", deployment.id.name, deployment.uid);
        let id = Id::new(REPLICA_SETS, &deployment.id.namespace, &name);
        let (tree, owner) = (&deployment.tree, owned_by(deployment));
        let labels = &tree["spec"]["template"]["metadata"]["labels"];
        let meta = json!({"name": name, "namespace": id.namespace, "labels": labels, "ownerReferences": owner});
        let set = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": meta, "spec": tree["spec"]});
        _ = self.store.create(REPLICA_SETS, set, false);
        self.store.edit(&id, |set| {
            set["spec"]["replicas"] = tree["spec"]["replicas"].clone()
        });
    }

    /// The lowest index that has neither succeeded nor a pod.
    fn free_index(&self, job: &Object) -> String {
        let status = &self.store.get(&job.id).unwrap().tree["status"];
        let pods = self
            .store
            .list(PODS)
            .filter(|pod| pod.owner == job.uid && pod.is_live && !pod.is_deleting);
        let taken = Vec::from_iter(
            pods.map(|pod| pod.annotation(INDEX))
                .chain(text(&status["completedIndexes"]).split(',')),
        );
        let mut indexes = (0..).map(|index: u32| index.to_string());
        indexes
            .find(|index| !taken.contains(&index.as_str()))
            .unwrap()
    }

    /// Deletes or creates pods until so many are live and not stopping. Those that have not started go first.
    fn keep_pods(&mut self, owner: &Object, wanted: u32, finalizers: &[&str]) {
        let active = self
            .store
            .list(PODS)
            .filter(|pod| pod.owner == owner.uid && pod.is_live && !pod.is_deleting);
        let mut active = Vec::from_iter(active.cloned());
        active.sort_by_key(|pod| (pod.node.is_empty(), pod.phase() != "Running"));
        for pod in active.iter().skip(wanted as usize) {
            // A Job does not count a pod that it removes itself as failed.
            if pod.has_finalizer(JOB_TRACKING) {
                self.store.edit(&pod.id, untrack);
            }
            _ = self.store.delete(&pod.id, None);
        }
        for _ in (active.len()..wanted as usize).filter(|_| !owner.is_deleting) {
            let mut pod = owner.tree["spec"]["template"].clone();
            let meta = json!({
                "generateName": format!("{}-", owner.id.name),
                "namespace": owner.id.namespace,
                "ownerReferences": owned_by(owner),
                "finalizers": finalizers,
            });
            json_patch::merge(
                &mut pod,
                &json!({"apiVersion": "v1", "kind": "Pod", "metadata": meta}),
            );
            if owner.tree["spec"]["completionMode"] == "Indexed" {
                let index = json!({INDEX: self.free_index(owner)});
                json_patch::merge(
                    &mut pod,
                    &json!({"metadata": {"labels": index, "annotations": index}}),
                );
            }
            if let Err((_, message)) = self.store.create(PODS, pod, false) {
                let (about, at) = (
                    json!({"kind": owner.tree["kind"], "name": owner.id.name}),
                    self.now().whole_seconds(),
                );
                let event = json!({"involvedObject": about, "reason": "FailedCreate", "message": message, "lastTimestamp": at});
                self.store.warnings.insert(owner.id.clone(), event);
            }
        }
    }

    /// A pod is counted once, as its finalizer is removed. A Job ends only when all of its pods have, or were forced to.
    fn tend_job(&mut self, job: &Object) {
        let (spec, now) = (&job.tree["spec"], self.now());
        if job.result().is_some() {
            if spec["ttlSecondsAfterFinished"] == 0 {
                _ = self.store.delete(&job.id, None);
            }
            return;
        }
        let pods = Vec::from_iter(
            self.store
                .list(PODS)
                .filter(|pod| pod.owner == job.uid)
                .cloned(),
        );
        let [mut succeeded, mut failed] =
            ["succeeded", "failed"].map(|key| number(&job.tree["status"][key]));
        for pod in pods
            .iter()
            .filter(|pod| (!pod.is_live || pod.is_deleting) && pod.has_finalizer(JOB_TRACKING))
        {
            *if pod.phase() == "Succeeded" {
                &mut succeeded
            } else {
                &mut failed
            } += 1;
            if pod.phase() == "Succeeded" && !pod.annotation(INDEX).is_empty() {
                self.store.edit(&job.id, |tree| {
                    let earlier = text(&tree["status"]["completedIndexes"]).split_terminator(',');
                    let mut all = Vec::from_iter(earlier.chain([pod.annotation(INDEX)]));
                    all.sort_unstable();
                    tree["status"]["completedIndexes"] = all.join(",").into();
                });
            }
            self.store.edit(&pod.id, untrack);
        }
        let (remaining, has_failed) = (
            number(&spec["completions"]).saturating_sub(succeeded),
            failed > number(&spec["backoffLimit"]),
        );
        let wanted = if has_failed || job.is_suspended() {
            0
        } else {
            remaining.min(number(&spec["parallelism"]))
        };
        self.keep_pods(job, wanted, &[JOB_TRACKING]);
        self.store.edit(&job.id, |tree| {
            (tree["status"]["succeeded"], tree["status"]["failed"]) =
                (succeeded.into(), failed.into());
            // A suspended Job keeps its start time, and gets a new one when it is resumed.
            let is_suspended = job.is_suspended();
            let has_toggled = is_suspended != job.holds("Suspended");
            if has_toggled {
                set_condition(tree, "Suspended", is_suspended, "", now);
            }
            if !is_suspended && (has_toggled || tree["status"]["startTime"].is_null()) {
                tree["status"]["startTime"] = json!(now.whole_seconds());
            }
            if has_failed && !job.holds("FailureTarget") {
                set_condition(tree, "FailureTarget", true, "BackoffLimitExceeded", now);
            }
            if (has_failed || remaining == 0)
                && pods.iter().all(|pod| !pod.is_live || pod.is_forced())
            {
                set_condition(
                    tree,
                    if has_failed { "Failed" } else { "Complete" },
                    true,
                    "Ended",
                    now,
                );
            }
        });
    }

    fn tend_workload(&mut self, workload: &Object) {
        if !workload.holds("QuotaReserved") && !workload.holds("Finished") {
            let now = self.now();
            self.store.edit(&workload.id, |tree| {
                for (name, holds) in [
                    ("Evicted", false),
                    ("QuotaReserved", true),
                    ("Admitted", true),
                ] {
                    set_condition(tree, name, holds, "Admitted", now);
                }
                tree["status"]["admission"] = json!({"clusterQueue": "all"});
            });
        }
    }
}
