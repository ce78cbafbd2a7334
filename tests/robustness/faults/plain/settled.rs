//! What must hold of plain work once the system has come to rest.

use muster_api::{Reason, State, labels};
use muster_workload::view::Uid;

use super::Plain;
use super::ledger::{has_served, wanted};
use crate::faults::object::{JOBS, Object, list, text};
use crate::faults::promises::Known;
use crate::faults::webhooks::Veto;
use crate::faults::world::World;

impl World {
    pub fn check_plain_at_rest(&mut self) {
        for key in Vec::from_iter(self.audit.plain.works.keys().cloned()) {
            let wrapper = self.plain_wrappers(&key).find(|known| known.exists);
            let breach = match wrapper {
                Some(known) if self.veto_of(&known.object.uid) == Some(Veto::Status) => None,
                Some(known) => self.breach_of_wrapped(&key, known),
                None => self.unwrapped(&key).map(|object| {
                    let words = format!("{} asks for a queue, and has no Wrapper", object.id);
                    ("work finishes", words)
                }),
            };
            if let Some((check, words)) = breach {
                self.fail(check, words);
            }
        }
    }

    /// The work's object, or its bare pods.
    fn users_objects<'a>(&'a self, key: &'a Uid) -> impl Iterator<Item = &'a Object> {
        let own = self.store.list(&self.audit.plain.works[key].id.collection);
        own.filter(move |object| self.plain_key(object) == Some(key))
            .map(|object| &**object)
    }

    /// A bare pod that has started is charged by its own labels, and needs no Wrapper.
    fn unwrapped<'a>(&'a self, key: &'a Uid) -> Option<&'a Object> {
        self.users_objects(key).find(|object| {
            let is_open =
                object.is_gated || (object.scale().is_some() && object.result().is_none());
            is_open && !object.is_deleting && !object.label(labels::QUEUE).is_empty()
        })
    }

    fn breach_of_wrapped(&self, key: &Uid, known: &Known) -> Option<(&'static str, String)> {
        let (record, is_bare) = (&known.record, self.work(known).is_bare_pods());
        let what = |words: &str| {
            let (id, state, reason) = (&known.object.id, record.state, record.reason);
            format!(
                "{words}, and {id} is {state:?}, {reason}: {}",
                record.message
            )
        };
        let Some(object) = self.users_objects(key).next() else {
            return Some(("nothing left", what("its work is gone")));
        };
        let (is_active, has_ended) = (record.state.is_active(), object.result().is_some());
        if object.id.collection == JOBS && !has_ended && object.is_suspended() == is_active {
            let words = format!("{} has suspend: {}", object.id, object.is_suspended());
            return Some(("a Job follows its record", what(&words)));
        }
        let successes = self.pods_of(known).filter(|pod| has_served(pod));
        let is_over = if is_bare {
            successes.count() as u32 >= self.work(known).pods
        } else {
            has_ended
        };
        if is_over && !record.state.is_final() && !record.state.is_active() {
            return Some(("work finishes", what("its work has ended")));
        }
        let is_stray =
            |pod: &Object| !is_bare && !pod.is_deleting && pod.wrapper != known.object.uid;
        let mut started = self.plain_pods(key).filter(|pod| pod.is_charged());
        if let Some(pod) = started.find(|pod| is_stray(pod))
            && self.veto_of(&known.object.uid) != Some(Veto::Deletion)
        {
            let words = format!("{} runs for a deleted Wrapper", pod.id);
            return Some(("queued once", what(&words)));
        }
        if let Some(pod) = self.waiting_pods(key).next()
            && (is_active || (is_bare && record.state.is_final()))
            && !self.may_hold_a_pod(known)
        {
            let words = format!("{} is at the gate for no reason", pod.id);
            return Some(("work finishes", what(&words)));
        }
        let mut told = self.users_objects(key).filter(|it| !it.is_deleting);
        let wrong = told.find(|object| !agrees(object, known))?;
        let words = format!("{} says {:?}", wrong.id, condition(wrong));
        Some(("the condition is true", what(&words)))
    }

    /// Whether a pod beyond those that run has a true reason to wait. One beyond the gang yields to any waiting gang.
    fn may_hold_a_pod(&self, known: &Known) -> bool {
        let is_waiting = |other: &Known| other.exists && other.record.state == State::Pending;
        let is_extra = self.shortfall(known).is_none();
        if self.veto_of(&known.object.uid) == Some(Veto::Ungate) {
            let has_given_up = matches!(
                known.record.reason,
                Reason::StartTimeout | Reason::ItemRefused
            );
            return known.record.state.is_active() || has_given_up;
        }
        known.record.state.is_active()
            && ((is_extra && self.payers().any(is_waiting))
                || self.has_obstacle(known, 1)
                || self.is_domain_full(known))
    }

    /// Whether an attempt may last although it is not meant to: it was scaled to nothing, or its next pod must wait.
    pub fn is_paused_plain(&self, known: &Known) -> bool {
        self.plain_key(&known.object).is_some_and(|key| {
            let object = self.store.find(key).filter(|it| it.scale().is_some());
            let is_over_quota = || self.is_obstacle(known, Reason::ResourceQuotaExceeded, 1);
            self.waiting_pods(key).next().is_some()
                || object.is_some_and(|object| wanted(object) == 0 || is_over_quota())
        })
    }

    /// A pod that has passed the gate and found no node stays so where deleting it would not help: a lone pod would be
    /// lost, and a back end would admit a Deployment's next pod at once.
    pub fn may_wait_for_a_node(&self, known: &Known) -> bool {
        let work = self.work(known);
        let is_unplaced = |pod: &Object| pod.is_ungated() && pod.node.is_empty();
        let has_backend = known.record.backend.is_some();
        (work.is_plain(Plain::LonePod) || (work.is_plain(Plain::Deployment) && has_backend))
            && self.shortfall(known).is_some()
            && self.pods_of(known).any(|pod| is_unplaced(pod))
            && !self.fits(&self.gangs(known, 1)[0], |_| true)
    }

    /// Muster lets the bare pods of a deleted Wrapper run on, and those of an object that has left the queues.
    pub fn may_outlive_its_wrapper(&self, pod: &Object) -> bool {
        self.plain_key(pod).is_some()
            && !pod.is_deleting
            && !self.audit.wrappers[&pod.wrapper].exists
    }
}

/// The status and reason of `muster.dev/Admitted`.
fn condition(object: &Object) -> Option<(&str, &str)> {
    let mut all = list(&object.tree["status"]["conditions"]).iter();
    let own = all.find(|it| it["type"] == labels::ADMITTED)?;
    Some((text(&own["status"]), text(&own["reason"])))
}

/// Work that never had to wait needs no condition.
fn agrees(object: &Object, known: &Known) -> bool {
    let (record, said) = (&known.record, condition(object));
    let is_pod = !object.phase().is_empty();
    let has_ended = record.state == State::Completed
        || (record.state == State::Failed && record.reason == Reason::ItemFailed);
    let is_held = record.items.iter().any(|it| it.reason == Reason::PodsGated);
    if (is_pod && !object.is_gated) || has_ended || (record.state.is_active() && !is_held) {
        said.is_none_or(|said| said == ("True", "Admitted"))
    } else if record.state.is_active() {
        said == Some(("True", "PodsGated"))
    } else {
        said == Some(("False", &record.reason.to_string()))
    }
}
