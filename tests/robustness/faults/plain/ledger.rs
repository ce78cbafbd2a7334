//! Which objects, pods and Wrappers belong to which piece of plain work, and how many pods that work needs.

use std::collections::BTreeMap;
use std::rc::Rc;

use muster_api::{ItemStatus, labels};
use muster_workload::view::Uid;

use super::Plain;
use crate::faults::manifests::Work;
use crate::faults::object::{DEPLOYMENTS, JOBS, Object, PODS, number};
use crate::faults::promises::Known;
use crate::faults::room::{booked, members};
use crate::faults::world::World;

/// A piece of work is known by a key: the UID of its object or its lone pod, or what `gang_key` gives.
#[derive(Default)]
pub struct PlainLedger {
    pub works: BTreeMap<Uid, Work>,
    /// By the UID of each of its objects, pods and Wrappers.
    pub keys: BTreeMap<Uid, Uid>,
    /// By key: the fewest pods that its object has been scaled to.
    pub least_size: BTreeMap<Uid, u32>,
    /// By the position of a gang among the works: how many more pods its user will create.
    pub pods_to_come: BTreeMap<usize, u32>,
}

/// The engine makes its requests about a gang under the same key.
pub fn gang_key(name: &str) -> Uid {
    format!("gang/{name}").into()
}

/// How many pods a Job or Deployment would run now, if nothing held it.
pub fn wanted(object: &Object) -> u32 {
    let (size, tree) = (object.scale().unwrap(), &object.tree);
    match object.id.collection.as_str() {
        JOBS if object.result().is_some() || object.holds("FailureTarget") => 0,
        JOBS => size.min(
            number(&tree["spec"]["completions"])
                .saturating_sub(number(&tree["status"]["succeeded"])),
        ),
        _ => size,
    }
}

/// How many pods a Job or Deployment needs to start. A Job with slices needs all of them, however many pods have succeeded.
pub fn minimum(object: &Object) -> u32 {
    let slice = object.annotation(labels::SLICE_SIZE).parse().ok();
    let at_once = || {
        object
            .scale()
            .unwrap()
            .min(number(&object.tree["spec"]["completions"]))
    };
    match object.id.collection.as_str() {
        DEPLOYMENTS => wanted(object).min(1),
        _ if wanted(object) > 0 && slice.is_some_and(|size| at_once().is_multiple_of(size)) => {
            at_once()
        }
        _ => wanted(object),
    }
}

/// Whether a bare pod has done its part of a gang's work. Its user replaces one that is being deleted.
pub fn has_served(pod: &Object) -> bool {
    pod.result() == Some(true) && !pod.is_deleting
}

impl World {
    pub fn plain_key(&self, object: &Object) -> Option<&Uid> {
        self.audit.plain.keys.get(&object.uid)
    }

    pub fn plain_pods<'a>(&'a self, key: &'a Uid) -> impl Iterator<Item = &'a Rc<Object>> + Clone {
        self.store
            .list(PODS)
            .filter(move |pod| self.plain_key(pod) == Some(key))
    }

    /// The work's pods that are at the gate.
    pub fn waiting_pods<'a>(&'a self, key: &'a Uid) -> impl Iterator<Item = &'a Rc<Object>> {
        self.plain_pods(key)
            .filter(|pod| pod.is_live && pod.is_gated && !pod.is_deleting)
    }

    /// How many pods of a wrapper's plain work exist already, and so count in a ResourceQuota.
    pub fn waiting_count(&self, known: &Known) -> u32 {
        let key = self.plain_key(&known.object);
        key.map_or(0, |key| self.waiting_pods(key).count() as u32)
    }

    pub fn plain_wrappers<'a>(&'a self, key: &'a Uid) -> impl Iterator<Item = &'a Known> {
        self.payers()
            .filter(move |known| self.plain_key(&known.object) == Some(key))
    }

    /// How many pods a wrapper needs at once, if it were admitted now.
    pub fn gang_of(&self, known: &Known) -> u32 {
        let (work, Some(key)) = (self.work(known), self.plain_key(&known.object)) else {
            return self.work(known).gang();
        };
        if work.is_bare_pods() {
            // Pods that a deleted Wrapper has started are a part of the gang for as long as one of them runs.
            let pods = self.plain_pods(key);
            let runs = |pod: &Object| pod.is_ungated() && !pod.is_deleting;
            let is_going_on = |wrapper: &Uid| {
                *wrapper == known.object.uid
                    || pods.clone().any(|it| it.wrapper == *wrapper && runs(it))
            };
            let served = pods.clone().filter(|pod| {
                (runs(pod) && pod.wrapper != known.object.uid)
                    || (has_served(pod) && is_going_on(&pod.wrapper))
            });
            work.pods.saturating_sub(served.count() as u32).max(1)
        } else {
            self.store.find(key).map_or(0, |object| minimum(object))
        }
    }

    /// How many of an attempt's booked pods can still run. Nothing need replace a bare pod, so only live ones count.
    pub fn plain_can_run(&self, known: &Known, item: &ItemStatus) -> u32 {
        let key = self.plain_key(&known.object).unwrap();
        let most = if self.work(known).is_bare_pods() {
            let is_own = |pod: &Object| pod.is_gated || pod.wrapper == known.object.uid;
            let live = self
                .plain_pods(key)
                .filter(|pod| pod.is_live && !pod.is_deleting && is_own(pod));
            live.count() as u32
        } else {
            self.store.find(key).map_or(0, |object| wanted(object))
        };
        members(item).min(most)
    }

    /// How many of them must still be booked. What the work has given back, it regains only at the gate.
    pub fn plain_owed(&self, known: &Known, item: &ItemStatus) -> u32 {
        let key = self.plain_key(&known.object).unwrap();
        let most = if self.work(known).is_plain(Plain::Gang) {
            // A pod that succeeds gives its room back at once, and the record says so later.
            let has_succeeded =
                |pod: &&Rc<Object>| pod.wrapper == known.object.uid && pod.phase() == "Succeeded";
            let succeeded = self.plain_pods(key).filter(has_succeeded).count() as u32;
            booked(item).min(members(item).saturating_sub(succeeded))
        } else {
            *self.audit.plain.least_size.get(key).unwrap_or(&u32::MAX)
        };
        self.plain_can_run(known, item).min(most)
    }
}
