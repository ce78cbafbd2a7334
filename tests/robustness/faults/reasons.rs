//! Whether what a wrapper's status says is true, and whether it may stay as it is.

use std::rc::Rc;

use muster_api::{ItemState, ItemStatus, Reason, Span, State};

use super::fit::Gang;
use super::manifests::Form;
use super::object::{Object, PODS, time};
use super::plain::Plain;
use super::promises::{Known, Made};
use super::room::{is_open, max, max_running, members};
use super::webhooks::{Veto, WEBHOOK};
use super::world::World;

/// The default start timeout, and the shortest timeout that any other dialect has by default.
const START_TIMEOUT: Span = Span::seconds(600);
const SHORTEST_TIMEOUT: Span = Span::seconds(60);
/// A record's times are rounded, and a process leads a moment before it can act.
const SLACK: Span = Span::seconds(5);

impl World {
    pub fn is_in_grace(&self, pod: &Object) -> bool {
        pod.is_charged()
            && time(&pod.tree["metadata"]["deletionTimestamp"]).is_some_and(|end| end > self.now())
    }

    /// Whether an earlier attempt, or a deleted wrapper of its name, has something that Muster can only wait for: a pod
    /// in its grace period, an object that may not be deleted, or an item whose name another's finalizer keeps taken.
    pub fn has_remains(&self, known: &Known) -> bool {
        self.store.all().any(|object| {
            let maker = self.audit.wrappers.get(self.payer(&object.wrapper));
            let is_item = || self.audit.made.values().any(|made| made.uid == object.uid);
            maker.is_some_and(|maker| maker.object.id == known.object.id)
                && (self.is_in_grace(object)
                    || self.veto_of(self.payer(&object.wrapper)) == Some(Veto::Deletion)
                    || (object.is_kept() && is_item()))
        })
    }

    /// How many pods of an attempt run and how many must, if that is too few.
    pub fn shortfall(&self, known: &Known) -> Option<(u32, u32)> {
        let present = || {
            self.pods_of(known)
                .filter(|pod| pod.is_live && !pod.is_deleting)
        };
        let needs = |item: &ItemStatus| match item.kind.as_str() {
            // Muster cannot know how many pods their maker still wants.
            "" => members(item).min(
                present()
                    .filter(|pod| pod.label("muster.dev/item") == item.name)
                    .count() as u32,
            ),
            _ => self.can_run(known, item, |made| made.size),
        };
        let needed = known
            .record
            .items
            .iter()
            .filter(|item| item.due_at.is_some())
            .map(needs)
            .sum();
        let up = present().filter(|pod| pod.phase() == "Running").count() as u32;
        (known.exists && known.record.state.is_active() && up < needed).then_some((up, needed))
    }

    /// Whether it is true, in one of its flavors, that the wrapper cannot start so many pods for this reason.
    pub fn is_obstacle(&self, known: &Known, reason: Reason, count: u32) -> bool {
        let gangs = self.gangs(known, count);
        gangs
            .iter()
            .any(|gang| self.is_obstacle_to(known, reason, gang))
    }

    /// Whether a pool is sure to take a gang. Muster cannot know how the nodes that it adds suit rules between pods.
    pub fn fits_pool(&self, known: &Known, gang: &Gang) -> bool {
        let nodes = self.pool_nodes(&known.record.queue, gang.count);
        !nodes.is_empty()
            && !gang.work.traits.needs.depends_on_other_pods()
            && self.fits_on(nodes, gang, |_| false)
    }

    fn is_obstacle_to(&self, known: &Known, reason: Reason, whole: &Gang) -> bool {
        let (work, queues) = (self.work(known), self.queues_above(&known.record.queue));
        let (namespace, request, gang) = (&work.id.namespace, whole.charge(), whole.count);
        let waiting = self.waiting_count(known);
        let first = Gang {
            count: if work.form == Some(Form::Pipeline) {
                work.pods
            } else {
                gang
            },
            ..*whole
        };
        let has_node_for = |size| {
            self.fits(
                &Gang {
                    size,
                    count: 1,
                    ..first
                },
                |_| false,
            )
        };
        let is_full = |queue: &Rc<Object>| {
            let kept = self.kept_from(&known.record.queue, &queue.id.name);
            !(self.usage(&queue.id.name) + kept + request).allows(request, max(queue))
        };
        match reason {
            Reason::QueueClosed => queues.iter().any(|queue| !is_open(queue)),
            Reason::QueueMaxReached => {
                queues.iter().any(is_full)
                    || self.is_kept_from(&known.record.queue, self.usage("root"), request)
            }
            Reason::QueueMaxRunningReached => queues
                .iter()
                .any(|queue| self.running(&queue.id.name).count() >= max_running(queue)),
            Reason::ResourceQuotaExceeded => self.store.pod_quota(namespace).is_some_and(|hard| {
                self.store.pods_in(namespace) + gang.saturating_sub(waiting) > hard
            }),
            Reason::NodesFull => {
                has_node_for(work.size())
                    && !self.fits(&first, |_| true)
                    && !self.fits_pool(known, &first)
            }
            Reason::NoSuitableNode => {
                !has_node_for(work.real_size()) && !self.fits_pool(known, &first)
            }
            Reason::InvalidSpec => self.has_odd_slice(known),
            Reason::FlavorNotFound => self.names_unknown_flavor(known),
            Reason::RoomReserved => {
                let is_rival = |other: &Known| {
                    other.exists
                        && other.record.state == State::Pending
                        && other.object.uid != known.object.uid
                        && self.veto_of(&other.object.uid) != Some(Veto::Status)
                };
                let may_end = self
                    .running("root")
                    .any(|other| self.work(other).form != Some(Form::Replicas));
                // Bare pods run on after their Wrapper is deleted.
                let has_orphans = self.payers().any(|other| {
                    !other.exists
                        && self.work(other).is_bare_pods()
                        && self.pods_of(other).any(|pod| pod.is_charged())
                });
                self.payers().any(is_rival)
                    && (may_end
                        || has_orphans
                        || self.store.list(PODS).any(|pod| self.is_in_grace(pod)))
            }
            Reason::OldObjectsRemain => self.has_remains(known),
            Reason::GangIncomplete => work.is_bare_pods() && waiting < gang,
            _ => false,
        }
    }

    /// Whether each of its flavors has one.
    pub fn has_obstacle(&self, known: &Known, count: u32) -> bool {
        use Reason::*;
        let of_queue = [
            QueueClosed,
            QueueMaxReached,
            QueueMaxRunningReached,
            RoomReserved,
        ];
        let others = [
            ResourceQuotaExceeded,
            NodesFull,
            NoSuitableNode,
            OldObjectsRemain,
            GangIncomplete,
            FlavorNotFound,
            InvalidSpec,
        ];
        self.gangs(known, count).iter().all(|gang| {
            let mut reasons = of_queue.into_iter().chain(others);
            reasons.any(|reason| self.is_obstacle_to(known, reason, gang))
        })
    }

    fn may_rest(&self, known: &Known) -> bool {
        let is_paused = |item: &ItemStatus| {
            let made = self.audit.made.get(&(
                known.object.uid.clone(),
                known.record.attempt,
                item.name.clone(),
            ));
            made.is_some_and(|made| made.size == 0)
        };
        match known.record.state {
            State::Completed | State::Failed => true,
            State::Suspended => known.object.is_suspended() || self.has_remains(known),
            State::Pending => self.has_obstacle(known, self.gang_of(known)),
            State::Requeuing => self.has_remains(known),
            // A lone pod has no start timeout, and its attempt lasts until it has stopped.
            State::Starting => self.work(known).is_plain(Plain::LonePod) && self.has_remains(known),
            State::Running | State::RunningHoldCompletion => {
                self.work(known).is_endless()
                    || known.record.items.iter().any(is_paused)
                    || self.is_paused_plain(known)
            }
        }
    }

    pub fn check_wrapper_at_rest(&mut self, known: &Known) {
        let (record, veto) = (&known.record, self.veto_of(&known.object.uid));
        let what = format!(
            "{} is {:?}, {}: {}",
            known.object.id, record.state, record.reason, record.message
        );
        let needs_numbers = !matches!(
            record.reason,
            Reason::QueueClosed
                | Reason::RoomReserved
                | Reason::OldObjectsRemain
                | Reason::FlavorNotFound
        );
        if veto == Some(Veto::Status) {
            self.count("a status that cannot be stored");
        } else if self.may_wait_for_a_node(known) {
            if !record.message.contains("Unschedulable") {
                self.fail("waiting is explained", what);
            }
        } else if self.is_owed_room(known) {
            self.fail("a guarantee holds", what);
        } else if let Some((up, needed)) = self.shortfall(known) {
            self.fail(
                "a gang heals or goes back in line",
                format!("with {up} of {needed} pods, {what}"),
            );
        } else if !self.may_rest(known) {
            self.fail("work finishes", what);
        } else if record.state == State::Pending {
            self.count(format!("waits with {}", record.reason));
            let has_numbers = record.message.contains(|c: char| c.is_ascii_digit());
            if !self.is_obstacle(known, record.reason, self.gang_of(known))
                || record.message.is_empty()
                || (needs_numbers && !has_numbers)
            {
                self.fail("waiting is explained", what);
            }
        } else if record.state == State::Requeuing && veto == Some(Veto::Deletion) {
            let is_refused = self
                .audit
                .vetoed
                .contains(&(known.object.uid.clone(), record.attempt));
            if is_refused && !record.message.contains(WEBHOOK) {
                self.fail("a refusal is quoted", what);
            }
        }
    }

    /// An attempt has ended. If a timeout ended it, Muster was there for all of that time, and says what refused.
    pub fn check_end(&mut self, old: &Known, new: &Known) {
        let (uid, record) = (&new.object.uid, &new.record);
        let has_failed = |made: &Made| {
            made.result.is_some()
                || self
                    .store
                    .get(&made.id)
                    .is_some_and(|job| job.holds("FailureTarget"))
        };
        let is_overdue = |item: &ItemStatus| {
            let made = self
                .audit
                .made
                .get(&(uid.clone(), record.attempt, item.name.clone()));
            item.state == ItemState::Failed
                && item.reason == Reason::ItemFailed
                && made.is_some_and(|made| made.deleted_by_muster.is_none() && !has_failed(made))
        };
        let is_timeout = matches!(record.reason, Reason::StartTimeout | Reason::ReadyTimeout);
        if !is_timeout && !record.items.iter().any(is_overdue) {
            return;
        }
        let what = || {
            format!(
                "{} ends with {}: {}",
                new.object.id, record.reason, record.message
            )
        };
        let admitted = old.record.admitted_at.unwrap();
        if let Some((left, back)) = self.audit.absence.filter(|(left, _)| admitted <= *left) {
            let is_native = self
                .audit
                .works
                .get(uid)
                .is_some_and(|work| work.form.is_some());
            let present =
                (left - admitted).as_millis() + (self.now() - back).as_millis() + SLACK.as_millis();
            if present
                < if is_native {
                    START_TIMEOUT
                } else {
                    SHORTEST_TIMEOUT
                }
                .as_millis()
            {
                self.fail("absence fails nobody", what());
            }
        }
        let is_refused = self.veto_of(uid) == Some(Veto::Ungate)
            && self.audit.vetoed.contains(&(uid.clone(), record.attempt));
        let is_held_by_it = self
            .pods_of(new)
            .any(|pod| self.audit.vetoed_pods.contains(&pod.uid) && !pod.is_deleting);
        if is_timeout && is_refused && is_held_by_it && !record.message.contains(WEBHOOK) {
            self.fail("a refusal is quoted", what());
        }
    }
}
