//! The checks of plain work that follow every change of an object.

use std::collections::BTreeSet;

use muster_api::{Reason, State};
use muster_workload::view::{JOB_TRACKING, Uid};
use serde_json::{Value, json};

use super::Plain;
use super::ledger::{gang_key, minimum};
use crate::faults::object::{JOBS, Object, PODS, REPLICA_SETS, WRAPPERS, list, text, time};
use crate::faults::promises::Known;
use crate::faults::room::members;
use crate::faults::store::Change;
use crate::faults::world::World;

fn existing(wrapper: &Object) -> &Value {
    &wrapper.tree["spec"]["items"][0]["existing"]
}

/// All of a Job, Deployment or ReplicaSet that is not Muster's to edit.
fn users_part(object: &Object) -> Value {
    let (meta, mut spec) = (&object.tree["metadata"], object.tree["spec"].clone());
    let musters = json!({"suspend": null, "template": {"spec": {"schedulingGates": null}}});
    json_patch::merge(&mut spec, &musters);
    json!([meta["labels"], meta["annotations"], spec])
}

impl Known {
    /// Whether its latest attempt took over pods that were running.
    pub fn is_adopting(&self) -> bool {
        let created = time(&self.object.tree["metadata"]["creationTimestamp"]);
        existing(&self.object)["wasRunning"] == true && self.record.admitted_at <= created
    }
}

impl World {
    /// Enters a new object, pod or Wrapper under its work.
    pub fn trace_plain(&mut self, Change { before, after, .. }: &Change) {
        if before.is_none() && !existing(after).is_null() {
            self.check_new_wrapper(after);
        }
        let ledger = &mut self.audit.plain;
        if [PODS, REPLICA_SETS].contains(&after.id.collection.as_str())
            && let Some(key) = ledger.keys.get(&after.owner).cloned()
        {
            ledger.keys.insert(after.uid.clone(), key);
        }
        if let Some(size) = after
            .scale()
            .filter(|_| ledger.works.contains_key(&after.uid))
        {
            let least = ledger.least_size.entry(after.uid.clone()).or_insert(size);
            *least = size.min(*least);
        }
    }

    fn check_new_wrapper(&mut self, wrapper: &Object) {
        let (id, work) = (&wrapper.id, existing(wrapper));
        let key = match text(&work["uid"]) {
            "" => gang_key(text(&work["name"])),
            uid => uid.into(),
        };
        let Some(work) = self.audit.plain.works.get(&key).cloned() else {
            let words = format!("{id} stands for {work}, which is a part of other work");
            return self.fail("queued once", words);
        };
        if self.plain_wrappers(&key).any(|known| known.exists) {
            self.fail("queued once", format!("{id} is a second Wrapper"));
        }
        self.audit.works.insert(wrapper.uid.clone(), work);
        self.audit.plain.keys.insert(wrapper.uid.clone(), key);
    }

    /// What Muster may do to plain work, its pods and its Wrapper. `sender` is a Wrapper's UID or a work's key.
    pub fn check_plain_right(&mut self, before: &Object, change: &Change, sender: &Uid) {
        let (id, after) = (&before.id, &change.after);
        let key = self.plain_key(before).unwrap().clone();
        if *sender != key && self.audit.plain.keys.get(sender) != Some(&key) {
            self.fail("only its own", format!("{id} was changed for {sender}"));
        }
        let finalizers = |object: &Object| list(&object.tree["metadata"]["finalizers"]).to_vec();
        let had = finalizers(before);
        if finalizers(after).iter().any(|name| !had.contains(name)) {
            self.fail("no finalizer", format!("{id} was given a finalizer"));
        }
        let is_deletion = change.is_removal || after.is_deleting != before.is_deleting;
        let is_bare = self.audit.plain.works[&key].is_bare_pods();
        let breach = match id.collection.as_str() {
            PODS if is_deletion && before.has_finalizer(JOB_TRACKING) => {
                Some(("no failure by Muster", "deleted while its Job tracked it"))
            }
            PODS => (is_deletion && is_bare && before.is_gated).then_some((
                "the user's work is kept",
                "deleted while it was at the gate",
            )),
            WRAPPERS => (is_deletion && self.store.find(&key).is_some_and(|it| !it.is_deleting))
                .then_some(("queued once", "deleted although its work exists")),
            _ if is_deletion => Some(("the user's work is kept", "deleted")),
            _ if users_part(before) != users_part(after) => {
                Some(("the user's work is kept", "edited beyond its flag and gate"))
            }
            JOBS if before.is_suspended() && !after.is_suspended() => {
                let was_admitted = self.plain_wrappers(&key).any(|it| it.record.attempt > 0);
                (!was_admitted).then_some(("admission first", "resumed without an admission"))
            }
            _ => None,
        };
        if let Some((check, what)) = breach {
            self.fail(check, format!("{id} was {what}"));
        }
    }

    /// A pod has passed the gate, or was made without it. Returns whether an admission covers it.
    pub fn check_plain_start(&mut self, pod: &Object) -> bool {
        let is_own = self.audit.plain.keys.get(&pod.wrapper) == self.plain_key(pod);
        let is_admitted = is_own && self.queue_of(pod).is_some();
        if !is_admitted {
            let words = format!("{} has started without a stored admission", pod.id);
            self.fail("admission first", words);
        }
        is_admitted
    }

    /// How many pods of a work were in some state at any time since a version.
    fn count_since(&self, key: &Uid, version: u64, counts: impl Fn(&Object) -> bool) -> u32 {
        let later = self.store.history[version as usize..].iter();
        let replaced = later.filter_map(|change| change.before.as_ref());
        let pods = replaced.chain(self.plain_pods(key)).filter(|pod| {
            pod.id.collection == PODS && self.plain_key(pod) == Some(key) && counts(pod)
        });
        BTreeSet::from_iter(pods.map(|pod| &pod.uid)).len() as u32
    }

    /// Returns how many pods an admission has booked. The leader had been shown the pods up to the version `shown`.
    pub fn check_plain_gang(&mut self, new: &Known, shown: u64) -> u32 {
        let (id, work) = (&new.object.id, self.work(new).clone());
        let key = self.plain_key(&new.object).unwrap().clone();
        let booked: u32 = new.record.items.iter().map(members).sum();
        let count = |counts: &dyn Fn(&Object) -> bool| self.count_since(&key, shown, counts);
        let is_whole = if new.is_adopting() {
            booked <= count(&|pod| pod.is_ungated() && !pod.is_deleting)
        } else if work.is_bare_pods() {
            let served = count(&|pod| {
                pod.result() == Some(true)
                    || (pod.is_ungated() && !pod.is_deleting && pod.wrapper != new.object.uid)
            });
            (work.pods.saturating_sub(served).max(1)..=work.pods).contains(&booked)
                && booked <= count(&|pod| pod.is_live && pod.is_gated && !pod.is_deleting)
        } else {
            let mut versions = self.recent(&work.id).filter(|it| it.uid == key);
            versions.any(|object| minimum(object) == booked)
        };
        if new.is_adopting() {
            self.count("running work is adopted");
        }
        if !is_whole {
            let words = format!("{id} was admitted with {booked} pods, which is not its gang");
            self.fail("whole gang", words);
        }
        booked
    }

    /// The end that a Wrapper reports is the end of its work.
    pub fn check_plain_result(&mut self, new: &Known) {
        let (work, record) = (self.work(new), &new.record);
        let (key, kind) = (self.plain_key(&new.object).unwrap(), work.traits.plain);
        let claim = match (record.state, record.reason) {
            (State::Completed, _) => true,
            (State::Failed, Reason::ItemFailed) if work.id.collection == JOBS => false,
            _ => return,
        };
        let versions = self.store.history.iter().map(|change| &change.after);
        let ended = versions.filter(|it| {
            it.id.collection == work.id.collection
                && self.plain_key(it) == Some(key)
                && (it.result() == Some(claim) || (!claim && it.holds("FailureTarget")))
                && (kind != Some(Plain::Gang) || it.wrapper == new.object.uid)
        });
        let needed = match kind {
            Some(Plain::Gang) => record.items.iter().map(members).sum(),
            _ => 1,
        };
        if (BTreeSet::from_iter(ended.map(|it| &it.uid)).len() as u32) < needed {
            let words = format!("{} is said to be {:?}", new.object.id, record.state);
            self.fail("true results", words);
        } else if claim {
            self.count(format!("completed {:?}", kind.unwrap()));
        }
    }
}
