//! The checks of flavors, lending limits, topology, devices and provisioning.

use std::collections::{BTreeMap, BTreeSet};

use muster_api::Time;
use muster_workload::view::Uid;

use super::flavors::{LABEL, unlent};
use super::needs::{RACK, domain};
use crate::faults::cluster::PARENT;
use crate::faults::controllers::INDEX;
use crate::faults::fit::Gang;
use crate::faults::object::{Id, NODES, Object, POD_TEMPLATES, PODS, QUEUES, REQUESTS};
use crate::faults::promises::Known;
use crate::faults::room::{HINDSIGHT, is_within, max};
use crate::faults::rules::Layout;
use crate::faults::size::Size;
use crate::faults::store::Change;
use crate::faults::webhooks::Veto;
use crate::faults::world::{Fault, World};

type Attempt = (Uid, u32);

#[derive(Default)]
pub struct HardwareLedger {
    /// The flavor of each attempt that has one.
    pub flavors: BTreeMap<Attempt, String>,
    /// The attempts whose first pods did not fit the nodes that there were.
    need_pool: BTreeSet<Attempt>,
    /// The attempts that have made a request, and whether one was Provisioned.
    asked: BTreeMap<Attempt, bool>,
    /// When a node last stopped taking pods.
    last_node_upset: Option<Time>,
}

fn attempt_of(object: &Object) -> Attempt {
    (object.wrapper.clone(), object.attempt)
}

pub fn is_of_provisioning(object: &Object) -> bool {
    [REQUESTS, POD_TEMPLATES].contains(&object.id.collection.as_str())
}

impl World {
    pub fn upset_nodes(&mut self) {
        self.audit.last_upset = Some(self.now());
        self.audit.hardware.last_node_upset = Some(self.now());
    }

    /// The flavor in which a pod's attempt was admitted.
    pub fn flavor_of(&self, pod: &Object) -> Option<&str> {
        let attempt = (self.payer(&pod.wrapper).clone(), self.paid_attempt(pod));
        self.audit
            .hardware
            .flavors
            .get(&attempt)
            .map(String::as_str)
    }

    fn node_of(&self, pod: &Object) -> Option<&Object> {
        self.store
            .get(&Id::new(NODES, "", &pod.node))
            .map(|node| &**node)
    }

    pub fn check_hardware(&mut self, Change { before, after, .. }: &Change) {
        if after.id.collection == REQUESTS {
            *self
                .audit
                .hardware
                .asked
                .entry(attempt_of(after))
                .or_default() |= after.holds("Provisioned");
        }
        let is_binding =
            !after.node.is_empty() && before.as_ref().is_some_and(|old| old.node.is_empty());
        if is_binding && self.queue_of(after).is_some() {
            self.check_flavors_nodes(after);
            self.check_closeness(after);
        }
    }

    /// An attempt keeps its flavor. Only work that was running already can get one later.
    pub fn note_flavor(&mut self, known: &Known) {
        let (record, id) = (&known.record, &known.object.id);
        let Some(flavor) = record.flavor.as_ref().filter(|_| record.state.is_active()) else {
            return;
        };
        let attempt = (known.object.uid.clone(), record.attempt);
        if let Some(old) = self
            .audit
            .hardware
            .flavors
            .insert(attempt, flavor.clone())
            .filter(|old| old != flavor)
        {
            self.fail(
                "pods run in their flavor",
                format!("{id} went from {old} to {flavor} in one attempt"),
            );
        }
    }

    pub fn check_choice_of_flavor(&mut self, new: &Known) {
        let (flavor, choices) = (new.record.flavor.as_deref(), self.choices(new));
        if !choices.contains(&flavor) {
            let words = format!(
                "{} was admitted in {flavor:?}, and may run in {choices:?}",
                new.object.id
            );
            self.fail("pods run in their flavor", words);
        } else if choices[0] != flavor {
            self.count("admission in a later flavor");
        }
    }

    fn check_flavors_nodes(&mut self, pod: &Object) {
        let (flavor, node) = (self.flavor_of(pod), self.node_of(pod).unwrap());
        if let Some(flavor) = flavor.filter(|flavor| node.label(LABEL) != *flavor) {
            let words = format!("{} of the flavor {flavor} runs on {}", pod.id, node.id);
            self.fail("pods run in their flavor", words);
        }
    }

    /// A pod is compared with those of its attempt that are not stopping.
    fn check_closeness(&mut self, pod: &Object) {
        let payer = &self.audit.wrappers[self.payer(&pod.wrapper)];
        let Some(closeness) = self.work(payer).traits.needs.closeness else {
            return;
        };
        let slice =
            |pod: &Object| Some(pod.annotation(INDEX).parse::<u32>().ok()? / closeness.slice?);
        let others = self.store.list(PODS).filter(|other| {
            attempt_of(other) == attempt_of(pod)
                && other.uid != pod.uid
                && other.is_live
                && !other.is_deleting
        });
        let (here, mut compared, mut breach) = (self.node_of(pod).unwrap(), BTreeSet::new(), None);
        for (other, there) in others.filter_map(|other| Some((other, self.node_of(other)?))) {
            let rules = [
                (
                    closeness.is_required,
                    closeness.level,
                    "pods share a domain",
                ),
                (
                    slice(pod).is_some() && slice(pod) == slice(other),
                    RACK,
                    "pods share a slice",
                ),
            ];
            for (_, level, what) in rules.into_iter().filter(|(applies, ..)| *applies) {
                compared.insert(what);
                let [ours, theirs] = [here, there].map(|node| domain(node, level));
                if ours != theirs {
                    breach = Some(format!(
                        "{} runs in {ours:?}, and {} in {theirs:?}",
                        pod.id, other.id
                    ));
                }
            }
        }
        let is_late = self.audit.hardware.last_node_upset > payer.record.admitted_at;
        for what in compared {
            self.count(what);
            if is_late {
                self.count(format!("{what} after a node is lost"));
            }
        }
        breach
            .into_iter()
            .for_each(|words| self.fail("a gang stays together", words));
    }

    /// Whether the required domain in which work runs has no node for one more of its pods.
    pub fn is_domain_full(&self, known: &Known) -> bool {
        let closeness = self.work(known).traits.needs.closeness;
        let Some(level) = closeness.filter(|it| it.is_required).map(|it| it.level) else {
            return false;
        };
        let staying = self.pods_of(known);
        let mut staying = staying.filter(|pod| pod.is_live && !pod.is_deleting);
        staying
            .find_map(|pod| self.node_of(pod))
            .is_some_and(|used| {
                let mut nodes = self.nodes();
                nodes.retain(|node| domain(node, level) == domain(used, level));
                !self.fits_on(nodes, &self.gangs(known, 1)[0], |_| true)
            })
    }

    /// Whether a user has scaled a plain Job to a size that its slices do not divide.
    pub fn has_odd_slice(&self, known: &Known) -> bool {
        let slice = self
            .work(known)
            .traits
            .needs
            .closeness
            .and_then(|it| it.slice);
        let job = self
            .plain_key(&known.object)
            .and_then(|key| self.store.find(key));
        job.and_then(|job| job.scale())
            .zip(slice)
            .is_some_and(|(pods, size)| pods % size != 0)
    }

    /// It is checked only while no guarantee is scaled down, and no queue or node has just changed.
    pub fn check_lending(&mut self, new: &Known, asked: Size) {
        let (own, queues) = (&new.record.queue, self.queues_above(&new.record.queue));
        let settings = self.store.list(QUEUES).chain(self.store.list(NODES));
        let is_steady = { settings }.all(|it| self.recent(&it.id).count() == 1);
        if !is_steady || !self.promised_to_children().fits_in(self.guarantee(PARENT)) {
            return;
        }
        // What stays within a queue's own unlent part takes nothing from another's.
        let asked = asked.min(self.usage(own) - unlent(queues.last().unwrap()));
        let of_parent = is_within(own, PARENT).then(|| (PARENT, max(&queues[0])));
        for (above, most) in of_parent
            .into_iter()
            .chain([("root", self.offered_to(own))])
        {
            let (usage, kept) = (self.usage(above), self.kept_from(own, above));
            if !(usage + kept).allows(asked.min(kept), most) {
                let words = format!(
                    "with {}, {above} has {usage} beside {kept} that are not lent",
                    new.object.id
                );
                self.fail("a lending limit holds", words);
            } else if asked.min(kept) != Size::NONE {
                self.count("admission beside an unlent guarantee");
            }
        }
    }

    pub fn note_need_of_pool(&mut self, known: &Known) {
        self.audit
            .hardware
            .need_pool
            .insert((known.object.uid.clone(), known.record.attempt));
    }

    /// Muster has created an item that makes pods, or has let a pod through the gate.
    pub fn check_provisioned(&mut self, object: &Object) {
        let (attempt, ledger) = (attempt_of(object), &self.audit.hardware);
        let is_open = |request: &Object| {
            attempt_of(request) == attempt
                && !request.holds("Provisioned")
                && !request.holds("Failed")
        };
        let (known, asked) = (
            &self.audit.wrappers[&attempt.0],
            ledger.asked.get(&attempt).copied(),
        );
        // After a failure Muster plans afresh, and may find nodes that have come free.
        let could_do_without = || {
            let (size, gang) = (self.work(known).size(), self.gangs(known, 1)[0]);
            self.fits_on(self.recent_nodes(), &Gang { size, ..gang }, |_| false)
        };
        let cause = match asked {
            _ if self.store.list(REQUESTS).any(|request| is_open(request)) => {
                Some("its request has no answer")
            }
            None if ledger.need_pool.contains(&attempt) => {
                Some("it needs new nodes, and has asked for none")
            }
            Some(false) if !could_do_without() => Some("it needs new nodes, and has got none"),
            _ => None,
        };
        match cause {
            Some(cause) => self.fail(
                "nodes first",
                format!("{} has started although {cause}", object.id),
            ),
            None if asked == Some(true) => self.count("work starts on provisioned nodes"),
            None => {}
        }
    }

    pub fn check_requests_at_rest(&mut self) {
        let is_left = |object: &Object| {
            let known = &self.audit.wrappers[&object.wrapper];
            let is_in_use = known.exists
                && known.record.state.is_active()
                && known.record.attempt == object.attempt;
            !is_in_use && self.veto_of(&object.wrapper) != Some(Veto::Deletion)
        };
        let left = self
            .store
            .all()
            .find(|object| is_of_provisioning(object) && is_left(object));
        if let Some(words) = left.map(|object| format!("{} has outlived its attempt", object.id)) {
            self.fail("no request leaks", words);
        }
    }

    /// Whether every pod in the cluster is one that Muster has planned at its real size, on nodes that are still there.
    fn is_as_planned(&self) -> bool {
        let last = self.audit.hardware.last_node_upset;
        self.hardware.is_some()
            && last.is_none_or(|at| at + HINDSIGHT < self.now())
            && !self
                .faults
                .iter()
                .any(|fault| matches!(fault, Fault::Stranger | Fault::Sidecar))
    }

    /// The scheduler looks at a released pod for the first time. It may have to wait for a pod that is stopping.
    pub fn check_plan(&mut self, pod: &Object, planned: Option<&str>) {
        if !self.is_as_planned() || self.queue_of(pod).is_none() {
            return;
        }
        let staying = self.store.list(PODS).filter(|other| !other.is_deleting);
        let layout = Layout::new(&self.store, self.nodes(), staying);
        let planned = layout
            .nodes
            .iter()
            .position(|node| planned == Some(&node.id.name));
        let fits = |at: usize| self.store.suits(pod, &layout.nodes[at]) && layout.has_room(pod, at);
        if planned.is_some_and(|at| layout.free(at).devices < pod.size.devices) {
            let words = format!("the devices that were planned for {} are taken", pod.id);
            self.fail("no device is given twice", words);
        } else if planned.is_some_and(|at| !fits(at)) {
            let words = format!("{} cannot go to the node that was planned for it", pod.id);
            self.fail("a released pod has a node", words);
        } else if !(0..layout.nodes.len()).any(fits) && !self.may_grow_for(pod) {
            self.fail(
                "a released pod has a node",
                format!("{} is unschedulable", pod.id),
            );
        } else {
            self.count("a released pod is checked against its plan");
        }
    }
}
