//! A whole run, and what must hold each time that it has come to rest.

use muster_api::{Reason, labels};

use super::object::{Object, QUEUES, WRAPPERS, number};
use super::promises::Known;
use super::size::Size;
use super::webhooks::Veto;
use super::world::{LONG_QUIET, QUIET, World};

impl World {
    /// Faults, then a restart, then the users delete all that they have made, and last the cluster is repaired.
    pub fn play(&mut self) {
        self.found();
        let phases: [fn(&mut Self); 4] = [
            |world: &mut Self| world.settle(LONG_QUIET),
            Self::restart,
            Self::delete_all,
            Self::repair_all,
        ];
        for phase in phases {
            phase(self);
            if self.breaches.is_empty() {
                self.check_rest();
            }
            if !self.breaches.is_empty() {
                return;
            }
        }
        let left = self
            .store
            .all()
            .find(|object| !object.id.namespace.is_empty())
            .map(|object| object.id.clone());
        left.into_iter()
            .for_each(|id| self.fail("nothing left", format!("{id} is still there")));
    }

    fn summaries(&self) -> Vec<String> {
        let wrappers = self
            .audit
            .wrappers
            .values()
            .map(|Known { object, record, .. }| {
                format!(
                    "{} {:?} {} {}: {}",
                    object.id, record.state, record.attempt, record.reason, record.message
                )
            });
        let queues = self.store.list(QUEUES).map(|queue| {
            format!(
                "{} {} {}",
                queue.id, queue.tree["status"]["usage"], queue.tree["status"]["flavors"]
            )
        });
        wrappers.chain(queues).collect()
    }

    fn restart(&mut self) {
        // Estimates change whenever a run outlives its prediction, at ever longer gaps. The restart falls in one of those.
        for _ in 0..10 {
            let window_end = self.now() + QUIET.times(2);
            if self.leaders_next_run().is_some_and(|at| at < window_end) {
                self.settle(LONG_QUIET);
            }
        }
        let (last_write, version, before) =
            (self.last_write, self.store.history.len(), self.summaries());
        self.replicas
            .all
            .iter_mut()
            .enumerate()
            .for_each(|(index, replica)| {
                replica.take_if(|_| Some(index) != self.replicas.leader);
            });
        self.stop_leader();
        self.settle(QUIET);
        // A new process can learn of a refusal only by trying, so then it need only come to the same end.
        if !self.audit.vetoed.is_empty() {
            let after = self.summaries();
            if let Some((old, new)) = before.iter().zip(&after).find(|(old, new)| old != new) {
                self.fail(
                    "a restart changes nothing",
                    format!("a new process has made {new} of {old}"),
                );
            }
        } else if self.last_write != last_write {
            let first = self
                .store
                .history
                .get(version)
                .map(super::trace::difference)
                .unwrap_or_default();
            self.fail(
                "a restart changes nothing",
                format!("a new process found something to write: {first}"),
            );
        }
    }

    fn delete_all(&mut self) {
        self.note(|| "the users delete their objects".into());
        self.audit.last_edit = Some(self.now());
        self.audit.plain.pods_to_come.clear();
        let theirs = self
            .store
            .all()
            .filter(|object| object.owner.is_empty() && !object.id.namespace.is_empty())
            // Muster has made the Wrapper of a gang of pods, and must delete it.
            .filter(|object| object.id.collection != WRAPPERS || self.plain_key(object).is_none());
        for id in Vec::from_iter(theirs.map(|object| object.id.clone())) {
            _ = self.store.delete(&id, None);
        }
        self.settle(QUIET);
    }

    fn repair_all(&mut self) {
        if self.repair() {
            self.settle(QUIET);
        }
    }

    fn check_rest(&mut self) {
        for known in Vec::from_iter(self.payers().filter(|known| known.exists).cloned()) {
            self.check_wrapper_at_rest(&known);
        }
        self.check_plain_at_rest();
        self.check_requests_at_rest();
        self.check_evictions_were_of_use();
        self.check_usage_at_rest();
        let leftover = self
            .store
            .all()
            .find(|object| self.is_left_over(object))
            .map(|object| object.id.clone());
        if let Some(id) = leftover {
            self.fail(
                "nothing left",
                format!("{id} is live, guarded or half deleted"),
            );
        }
        // At rest nothing is about to start, so whatever is charged beyond the pods is held for nothing.
        for queue in Vec::from_iter(self.store.list(QUEUES).cloned()) {
            let (name, status) = (&queue.id.name, &queue.tree["status"]);
            let (said, truth) = (
                Size::of_queue(status, "usage", Size::NONE),
                self.pod_usage(name),
            );
            let (said_running, running) = (
                number(&status["running"]) as usize,
                self.running(name).count(),
            );
            let words = format!(
                "{name} reports {said} in {said_running} wrappers, and has {truth} in {running}"
            );
            if !said.fits_in(truth) || said_running > running {
                self.fail("room is held only for what can run", words);
            } else if (said, said_running) != (truth, running) {
                self.fail("no drift", words);
            }
            if truth != Size::NONE {
                self.count("usage at rest");
            }
        }
    }

    fn is_left_over(&self, object: &Object) -> bool {
        let Some(known) = self.audit.wrappers.get(&object.wrapper) else {
            return false;
        };
        let is_over = !known.exists || !known.record.state.is_active();
        let is_guarded = object.has_finalizer(labels::FINALIZER);
        // The garbage collector waits for its owner to go, and at the gate it takes no room.
        let is_held_by_owner = object.is_gated
            && self
                .store
                .find(&object.owner)
                .is_some_and(|owner| owner.is_kept());
        if self.veto_of(self.payer(&object.wrapper)) == Some(Veto::Deletion)
            || self.is_in_grace(object)
            || self.may_outlive_its_wrapper(object)
        {
            false
        } else if object.is_kept() {
            is_guarded || object.is_charged()
        } else {
            object.is_deleting
                || (is_over
                    && (is_guarded
                        || (object.is_live && !self.awaits_room(object) && !is_held_by_owner)))
        }
    }

    /// A user's own pod, which stays at its gate if its Application is deleted, until another of that name takes it.
    fn awaits_room(&self, pod: &Object) -> bool {
        let Some(work) = self
            .audit
            .works
            .get(&pod.wrapper)
            .filter(|work| work.is_room() && pod.is_gated)
        else {
            return false;
        };
        let successor: Option<&Known> = self
            .store
            .get(&work.id)
            .map(|object| &self.audit.wrappers[&object.uid]);
        successor.is_none_or(|next| {
            next.object.uid != pod.wrapper && next.record.reason != Reason::StartTimeout
        })
    }
}
