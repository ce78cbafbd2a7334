//! The checks that a queue gets its guarantee, and that nothing is evicted without a right or a use.

use std::rc::Rc;

use muster_api::{Reason, State, Time};
use muster_workload::view::Uid;

use super::cluster::{LEAVES, PARENT};
use super::fit::Gang;
use super::object::{Id, Object, QUEUES};
use super::promises::Known;
use super::room::{HINDSIGHT, guarantee_of, is_open, is_within, max, max_running};
use super::size::Size;
use super::webhooks::Veto;
use super::world::World;

/// A gang was evicted for a wrapper that had made so many attempts.
pub struct Eviction {
    at: Time,
    victim: Id,
    preemptor: Uid,
    attempt: u32,
}

fn stated(queue: &Object, absent: Size) -> Size {
    Size::of_queue(&queue.tree["spec"], "guaranteed", absent)
}

impl World {
    fn queue(&self, name: &str) -> &Rc<Object> {
        self.store.get(&Id::new(QUEUES, "", name)).unwrap()
    }

    fn own_guarantee(&self, name: &str) -> Size {
        guarantee_of(self.queue(name))
    }

    pub fn promised_to_children(&self) -> Size {
        LEAVES
            .iter()
            .filter(|leaf| is_within(leaf, PARENT))
            .map(|leaf| self.own_guarantee(leaf))
            .sum()
    }

    /// A parent's own guarantee caps its children's. How they share one that is too small is left open.
    pub fn guarantee(&self, name: &str) -> Size {
        match name {
            PARENT if self.queue(name).tree["spec"]["guaranteed"].is_null() => {
                let max = max(self.queue(name));
                self.promised_to_children()
                    .min(max)
                    .min(max.in_each_flavor())
            }
            _ if name != PARENT && is_within(name, PARENT) => {
                self.own_guarantee(name).min(self.guarantee(PARENT))
            }
            _ => self.own_guarantee(name),
        }
    }

    /// What a queue and its siblings are guaranteed together. Only those resources count between them.
    fn promised_beside(&self, name: &str) -> Size {
        let is_child = name != PARENT && is_within(name, PARENT);
        let of_parent = self.guarantee(PARENT);
        if is_child {
            self.promised_to_children().min(of_parent)
        } else {
            of_parent + self.guarantee(LEAVES[2])
        }
    }

    /// Whether a queue with this usage is within its guarantee in what `amounts` has. `None` if none of that counts.
    fn is_within_guarantee(&self, name: &str, amounts: Size, usage: Size) -> Option<bool> {
        let mut counted = amounts.min(self.promised_beside(name));
        // A guarantee in the work's flavor stands in for a plain one that the queue does not have.
        counted = counted - (counted.in_all_flavors() * u32::MAX - self.guarantee(name) * u32::MAX);
        (counted != Size::NONE).then(|| usage.allows(counted, self.guarantee(name)))
    }

    /// Whether a pod gives its room back with no eviction.
    fn is_leaving(&self, pod: &Object) -> bool {
        pod.is_deleting && self.veto_of(self.payer(&pod.wrapper)) != Some(Veto::Deletion)
    }

    /// What a queue uses once these wrappers, and all pods that are leaving anyway, are gone.
    fn usage_without(&self, queue: &str, gone: &[&Known]) -> Size {
        let staying = self.payers().filter(|known| {
            gone.iter()
                .all(|other| other.object.uid != known.object.uid)
        });
        staying
            .map(|known| self.held_by(known, queue, |pod| !self.is_leaving(pod)))
            .sum()
    }

    fn fits_without(&self, waiting: &Known, gang: &Gang, gone: &[&Known]) -> bool {
        let to_create = gang.count.saturating_sub(self.waiting_count(waiting));
        let is_gone = |uid: &Uid| gone.iter().any(|known| known.object.uid == *uid);
        let (namespace, request) = (&gang.work.id.namespace, gang.charge());
        let has_room = |queue: &Rc<Object>| {
            let running = self
                .running(&queue.id.name)
                .filter(|known| !is_gone(&known.object.uid))
                .count();
            let kept = self.kept_from(&waiting.record.queue, &queue.id.name);
            let usage = self.usage_without(&queue.id.name, gone) + kept + request;
            is_open(queue) && usage.allows(request, max(queue)) && running < max_running(queue)
        };
        let stays = |pod: &Object| {
            !pod.is_charged() || !(is_gone(self.payer(&pod.wrapper)) || self.is_leaving(pod))
        };
        self.queues_above(&waiting.record.queue)
            .iter()
            .all(has_room)
            && self
                .store
                .pod_quota(namespace)
                .is_none_or(|hard| self.store.pods_in(namespace) + to_create <= hard)
            && !self.is_kept_from(&waiting.record.queue, self.usage("root"), request)
            && (self.fits(gang, stays) || self.fits_pool(waiting, gang))
    }

    /// Tries every order of victims in which each still borrows when its turn comes.
    fn could_reclaim(&self, waiting: &Known, gang: &Gang, gone: &[&Known]) -> bool {
        let ours = &waiting.record.queue;
        let borrows = |victim: &&Known| {
            let Some(theirs) = LEAVES
                .into_iter()
                .find(|leaf| self.held(victim, leaf) != Size::NONE)
            else {
                return false;
            };
            let is_above = |name: &str| {
                self.is_within_guarantee(
                    name,
                    self.held(victim, name),
                    self.usage_without(name, gone),
                ) != Some(true)
            };
            let apart = [theirs, PARENT]
                .into_iter()
                .filter(|name| is_within(theirs, name) && !is_within(ours, name));
            theirs != ours && apart.into_iter().all(is_above)
        };
        let left = self.payers().filter(|known| {
            gone.iter()
                .all(|other| other.object.uid != known.object.uid)
        });
        let mut victims = left
            .filter(|known| self.veto_of(&known.object.uid) != Some(Veto::Deletion))
            .filter(borrows);
        self.fits_without(waiting, gang, gone)
            || victims.any(|next| self.could_reclaim(waiting, gang, &[gone, &[next]].concat()))
    }

    /// Whether a wrapper waits, alone in its queue, for room that is guaranteed to it and that others only borrow.
    pub fn is_owed_room(&self, known: &Known) -> bool {
        let queue = known.record.queue.as_str();
        let waits_here = |it: &&Known| {
            it.exists && it.record.state == State::Pending && it.record.queue == queue
        };
        if !waits_here(&known)
            || !LEAVES.contains(&queue)
            || self.payers().filter(waits_here).count() > 1
        {
            return false;
        }
        let gangs = self.gangs(known, self.gang_of(known));
        !self.names_unknown_flavor(known)
            && !self.has_odd_slice(known)
            && gangs.iter().any(|gang| self.is_owed(known, gang))
    }

    fn is_owed(&self, known: &Known, gang: &Gang) -> bool {
        let (work, queue, request) = (gang.work, known.record.queue.as_str(), gang.charge());
        let is_covered = |name: &str| {
            let counted = request.min(self.promised_beside(name));
            (self.usage(queue) + request).allows(counted, self.guarantee(queue))
        };
        let is_backed = !is_within(queue, PARENT)
            || (self.promised_to_children().fits_in(self.guarantee(PARENT)) && is_covered(PARENT));
        self.is_within_guarantee(queue, request, self.usage(queue) + request) == Some(true)
            && self.guarantee(queue).cpu > 0
            && is_backed
            && known.record.backend.is_none()
            && !work.traits.never_preempts
            && !self.has_remains(known)
            && !self.is_obstacle(known, Reason::GangIncomplete, self.gang_of(known))
            && self.could_reclaim(known, gang, &[])
    }

    /// Why no recent version of the queues lets one wrapper evict the other, if none does.
    fn lacks_right(&self, preemptor: &Known, victim: &Known) -> Option<&'static str> {
        let (ours, theirs, work) = (
            &preemptor.record.queue,
            &victim.record.queue,
            self.work(preemptor),
        );
        // One that runs may have been scaled down, and evicts for a replacement.
        let request = work.size()
            * if preemptor.record.state.is_active() {
                1
            } else {
                self.gang_of(preemptor)
            };
        let was = |name: &str, holds: &dyn Fn(&Object) -> bool| {
            self.recent(&self.queue(name).id).any(|it| holds(it))
        };
        let covers = |guarantee: Size| {
            guarantee != Size::NONE && request.allows(request.min(guarantee), guarantee)
        };
        if work.traits.never_preempts {
            Some("its PriorityClass says Never")
        } else if ours == theirs {
            let may = was(ours, &|queue| {
                queue.tree["spec"]["preemption"]["lowerPriority"] == true
            });
            (!may).then_some("its queue does not evict lower priorities")
        } else if !is_within(ours, PARENT) || is_within(theirs, PARENT) {
            let cap = |parent: &Object| {
                let is_capped =
                    is_within(ours, PARENT) && !parent.tree["spec"]["guaranteed"].is_null();
                if is_capped {
                    stated(parent, Size::NONE)
                } else {
                    Size::UNLIMITED
                }
            };
            let may = was(ours, &|queue| {
                was(PARENT, &|parent| {
                    covers(stated(queue, Size::NONE).min(cap(parent)))
                })
            });
            (!may).then_some("it is larger than its guarantee")
        } else {
            let may = was(PARENT, &|queue| covers(stated(queue, Size::UNLIMITED)));
            (!may).then_some("it is larger than its parent's guarantee")
        }
    }

    /// A victim's message names its preemptor. Others are of a Draining queue or a back end.
    pub fn check_eviction(&mut self, old: &Known, new: &Known) {
        let is_named = |it: &&Known| {
            let name = format!("{}/{}", it.object.id.namespace, self.work(it).title());
            // A later wrapper of the same name may not have a record yet, and so cannot be the preemptor.
            !it.record.queue.is_empty()
                && it.object.uid != new.object.uid
                && new.record.message.contains(&name)
        };
        let Some(preemptor) = self
            .payers()
            .filter(is_named)
            .max_by_key(|it| it.object.version)
            .cloned()
        else {
            return;
        };
        self.count(if preemptor.record.queue == old.record.queue {
            "eviction by priority"
        } else {
            "reclaim"
        });
        if self.plain_key(&preemptor.object).is_some() {
            self.count("plain work evicts");
        }
        let (victim, id) = (&new.object.id, &preemptor.object.id);
        let is_steady = self
            .audit
            .last_edit
            .is_none_or(|at| at + HINDSIGHT < self.now());
        if let Some(why) = self.lacks_right(&preemptor, old).filter(|_| is_steady) {
            self.fail(
                "no eviction without a right",
                format!("{victim} was evicted for {id}, but {why}"),
            );
        }
        if preemptor.record.state == State::Pending {
            let (at, attempt) = (self.now(), preemptor.record.attempt);
            let preemptor = preemptor.object.uid.clone();
            self.audit.evictions.push(Eviction {
                at,
                victim: victim.clone(),
                preemptor,
                attempt,
            });
        }
    }

    /// At rest, every preemptor has started, unless the cluster changed under its plan.
    pub fn check_evictions_were_of_use(&mut self) {
        for Eviction {
            at,
            victim,
            preemptor,
            attempt,
        } in std::mem::take(&mut self.audit.evictions)
        {
            let known = &self.audit.wrappers[&preemptor];
            let is_steady = self
                .audit
                .last_edit
                .max(self.audit.last_upset)
                .is_none_or(|last| last + HINDSIGHT < at);
            let is_kept = |it: &Known| {
                it.object.id == victim && self.veto_of(&it.object.uid) == Some(Veto::Deletion)
            };
            if is_steady && known.record.attempt == attempt && !self.payers().any(is_kept) {
                let words = format!(
                    "{victim} was evicted for {}, which never started",
                    known.object.id
                );
                self.fail("no useless eviction", words);
            }
        }
    }
}
