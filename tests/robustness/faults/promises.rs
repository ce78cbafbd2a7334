//! The checks that follow every change of an object. They know only what the API server holds and has held.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use muster_api::{ItemState, Reason, State, Time, WrapperStatus, labels};
use muster_dialects::Dialect;
use muster_workload::view::Uid;

use super::hardware::{HardwareLedger, is_of_provisioning};
use super::lasting::Lasting;
use super::manifests::{Work, is_server};
use super::object::{
    CONFIG_MAPS, Id, NODES, Object, PODS, QUEUES, QUOTAS, SECRETS, USAGE_RECORDS, WORKLOADS,
    WRAPPERS, time,
};
use super::plain::PlainLedger;
use super::sharing::Eviction;
use super::store::Change;
use super::webhooks::Veto;
use super::world::{Step, World};
use muster::internals::Options;

/// An object of any dialect, which may be gone.
#[derive(Clone)]
pub struct Known {
    pub object: Rc<Object>,
    pub record: Rc<WrapperStatus>,
    pub exists: bool,
}

impl Known {
    /// Whether it is an item of another wrapper.
    pub fn is_nested(&self) -> bool {
        !self.object.wrapper.is_empty()
    }

    pub fn has_booking(&self) -> bool {
        self.exists && (self.record.state.is_active() || self.record.is_keeping_room())
    }
}

/// What has become of the object that Muster last made for an item in an attempt.
pub struct Made {
    pub id: Id,
    pub uid: Uid,
    pub result: Option<bool>,
    /// Set once it is being deleted: whether that was Muster's doing.
    pub deleted_by_muster: Option<bool>,
    /// How many pods it runs at once, and the fewest that it has been scaled to. No limit for other kinds.
    pub size: u32,
    pub least_size: u32,
    /// It had succeeded before anyone deleted it, and is of those that keep their result until it is stored.
    must_count: bool,
    is_recorded: bool,
}

pub struct Audit {
    pub dialects: Vec<Arc<dyn Dialect>>,
    /// What users have submitted.
    pub works: BTreeMap<Uid, Work>,
    pub wrappers: BTreeMap<Uid, Known>,
    /// By wrapper, attempt and item.
    pub made: BTreeMap<(Uid, u32, String), Made>,
    /// Each version of a queue, quota, node or object of plain work that has been replaced, and when.
    pub superseded: Vec<(Time, Rc<Object>)>,
    /// The version in which each pod got its node.
    pub bound: BTreeMap<Uid, u64>,
    /// The queue of each attempt.
    pub admitted_to: BTreeMap<(Uid, u32), String>,
    pub evictions: Vec<Eviction>,
    /// When a user last edited or deleted a wrapper.
    pub last_edit: Option<Time>,
    /// When anything else last happened that can spoil a plan of evictions.
    pub last_upset: Option<Time>,
    /// From when until when no process ran.
    pub absence: Option<(Time, Time)>,
    /// The attempts, and the gated pods, for which a write was refused for good.
    pub vetoed: BTreeSet<(Uid, u32)>,
    pub vetoed_pods: BTreeSet<Uid>,
    pub lasting: Lasting,
    pub plain: PlainLedger,
    pub hardware: HardwareLedger,
}

impl Default for Audit {
    fn default() -> Self {
        Self {
            dialects: Options::default().settings().unwrap().dialects,
            works: BTreeMap::new(),
            wrappers: BTreeMap::new(),
            made: BTreeMap::new(),
            superseded: Vec::new(),
            bound: BTreeMap::new(),
            admitted_to: BTreeMap::new(),
            evictions: Vec::new(),
            last_edit: None,
            last_upset: None,
            absence: None,
            vetoed: BTreeSet::new(),
            vetoed_pods: BTreeSet::new(),
            lasting: Lasting::default(),
            plain: PlainLedger::default(),
            hardware: HardwareLedger::default(),
        }
    }
}

pub fn slot(object: &Object) -> (Uid, u32, String) {
    (
        object.wrapper.clone(),
        object.attempt,
        object.label(labels::ITEM).to_owned(),
    )
}

impl World {
    pub fn check_change(&mut self, change: &Change, sender: Option<(usize, &Uid)>) {
        let Change {
            before,
            after,
            is_removal,
        } = change;
        self.trace_plain(change);
        self.check_hardware(change);
        let is_plain = self.plain_key(after).is_some();
        match (before, sender) {
            _ if after.id.collection == USAGE_RECORDS => {}
            (None, Some(_)) if after.id.collection == WRAPPERS => {}
            (None, Some(_)) if ![WORKLOADS, SECRETS].contains(&after.id.collection.as_str()) => {
                self.check_create(after)
            }
            (Some(before), Some((_, sender))) => {
                if is_plain {
                    self.check_plain_right(before, change, sender);
                } else {
                    self.check_right(before, change, sender);
                }
                self.check_force(before, after);
            }
            _ => {}
        }
        let is_setting = |old: &&Rc<Object>| match old.id.collection.as_str() {
            QUEUES => old.tree["spec"] != after.tree["spec"],
            NODES | QUOTAS => true,
            _ => is_plain && old.scale().is_some(),
        };
        if let Some(before) = before.as_ref().filter(is_setting) {
            self.audit.superseded.push((self.now(), before.clone()));
        }
        if !after.node.is_empty() {
            self.audit
                .bound
                .entry(after.uid.clone())
                .or_insert(after.version);
        }
        if let Some(made) = self
            .audit
            .made
            .get_mut(&slot(after))
            .filter(|made| made.uid == after.uid)
        {
            made.result = after.result();
            made.size = after.scale().unwrap_or(u32::MAX);
            made.least_size = made.least_size.min(made.size);
            if after.is_deleting || *is_removal {
                made.deleted_by_muster.get_or_insert(sender.is_some());
            }
            let is_fleeting =
                !after.phase().is_empty() || after.tree["spec"]["ttlSecondsAfterFinished"] == 0;
            made.must_count |=
                made.result == Some(true) && made.deleted_by_muster.is_none() && is_fleeting;
        }
        if after.is_ungated()
            && before.as_ref().is_none_or(|old| !old.is_ungated())
            && if is_plain {
                self.check_plain_start(after)
            } else {
                !after.wrapper.is_empty()
            }
        {
            self.check_one_attempt(&after.wrapper, after.attempt);
            self.check_one_attempt(
                &self.payer(&after.wrapper).clone(),
                self.paid_attempt(after),
            );
            self.check_seating(after);
            if is_plain {
                self.check_provisioned(after);
            }
        }
        let is_of = |dialect: &&Arc<dyn Dialect>| {
            after.tree["kind"] == dialect.names().kind
                && after.tree["apiVersion"] == dialect.names().api_version()
        };
        if let Some(dialect) = self.audit.dialects.iter().find(is_of).cloned() {
            let record = Rc::new(dialect.record(after.raw()).unwrap().unwrap_or_default());
            let new = Known {
                object: after.clone(),
                record,
                exists: !is_removal,
            };
            if let Some((old, (replica, _))) = self
                .audit
                .wrappers
                .insert(after.uid.clone(), new.clone())
                .zip(sender)
            {
                self.check_record(&*dialect, &old, &new, replica);
                self.check_notice(&old, &new);
            }
        }
    }

    fn check_create(&mut self, object: &Object) {
        let (id, attempt, slot) = (&object.id, object.attempt, slot(object));
        let stored = self.audit.wrappers[&object.wrapper].record.clone();
        if stored.attempt < attempt {
            self.fail(
                "admission first",
                format!("{id} was created before attempt {attempt} was stored"),
            );
        }
        if is_of_provisioning(object) {
            return;
        }
        // Support is made again by design. Anything else only if someone took it away before Muster could know of it.
        let is_support = id.collection == CONFIG_MAPS
            || [
                "Service",
                "NetworkPolicy",
                "PodDisruptionBudget",
                "HorizontalPodAutoscaler",
            ]
            .iter()
            .any(|kind| object.tree["kind"] == *kind);
        if !is_support {
            self.check_provisioned(object);
        }
        if let Some(earlier) = self
            .audit
            .made
            .get(&slot)
            .filter(|_| !is_support && self.audit.wrappers[&slot.0].exists)
            && (earlier.must_count
                || earlier.is_recorded
                || earlier.deleted_by_muster == Some(true))
        {
            self.fail(
                "created once",
                format!("{id} was created twice in attempt {attempt}"),
            );
        }
        let (id, uid) = (id.clone(), object.uid.clone());
        let made = Made {
            id,
            uid,
            result: None,
            size: u32::MAX,
            least_size: u32::MAX,
            deleted_by_muster: None,
            must_count: false,
            is_recorded: false,
        };
        self.audit.made.insert(slot, made);
    }

    /// Muster changes only a wrapper's own objects, pods that ask to join it, and statuses.
    fn check_right(
        &mut self,
        before: &Object,
        Change {
            after, is_removal, ..
        }: &Change,
        wrapper: &Uid,
    ) {
        let is_deletion = *is_removal || after.is_deleting != before.is_deleting;
        let is_allowed = match self.audit.wrappers.get(wrapper) {
            _ if before.uid == *wrapper && !is_deletion => true,
            _ if before.id.collection == SECRETS => before.owner == *wrapper,
            // An item that is a wrapper has its pods let through, and taken back, by the outer one.
            Some(_) if self.payer(&before.wrapper) == wrapper || before.wrapper == *wrapper => true,
            Some(known) if before.uid == *wrapper => known.record.state.is_final(),
            Some(known) => {
                let Id {
                    namespace, name, ..
                } = &known.object.id;
                let has_asked =
                    before.label("yunikorn.apache.org/app-id") == format!("{namespace}-{name}");
                has_asked && (before.wrapper.is_empty() || before.is_gated) && !is_deletion
            }
            None => false,
        };
        if !is_allowed {
            self.fail(
                "only its own",
                format!(
                    "{} ({}) was changed or deleted for {wrapper}",
                    before.id, before.uid
                ),
            );
        }
    }

    fn check_force(&mut self, before: &Object, after: &Object) {
        let grace_ends = time(&before.tree["metadata"]["deletionTimestamp"]);
        let is_early = grace_ends.is_none_or(|end| end > self.now());
        if before.is_charged() && !before.node.is_empty() && after.is_forced() && is_early {
            self.fail(
                "one attempt",
                format!("{} was deleted by force while it may still run", before.id),
            );
        }
    }

    /// The pods of an item that is a wrapper belong to an attempt of the outer one too.
    fn check_one_attempt(&mut self, wrapper: &Uid, attempt: u32) {
        let attempt_of = |pod: &Object| match &pod.wrapper {
            own if own == wrapper => Some(pod.attempt),
            own => (self.payer(own) == wrapper).then(|| self.paid_attempt(pod)),
        };
        let pods = self.store.list(PODS).filter(|pod| pod.is_charged());
        let other = pods
            .filter_map(|pod| Some((pod.id.clone(), attempt_of(pod)?)))
            .find(|(_, its)| *its != attempt);
        if let Some((other, its)) = other {
            self.fail(
                "one attempt",
                format!("attempt {attempt} of {wrapper} runs beside {other} of attempt {its}"),
            );
        }
    }

    fn check_record(&mut self, dialect: &dyn Dialect, old: &Known, new: &Known, replica: usize) {
        let (id, uid, before, after) = (&new.object.id, &new.object.uid, &old.record, &new.record);
        if before.state != after.state {
            self.count(format!("state {:?}", after.state));
            self.count(format!("reason {}", after.reason));
            // A server tries for ever, even where its pods can never start. Its user then gives up.
            let may_never_start =
                after.backend.is_some() || self.veto_of(uid) == Some(Veto::Ungate);
            if is_server(dialect.names()) && may_never_start && after.attempt > 6 {
                self.plan(1000..=60_000, Step::Delete(uid.clone()));
            }
            if after.state == State::Running {
                self.count(format!("runs {}", dialect.names().kind));
            }
            if self.plain_key(&new.object).is_some() {
                self.check_plain_result(new);
            } else if after.state == State::Completed {
                self.count(format!("completed {}", dialect.names().api_version()));
                let form = self
                    .audit
                    .works
                    .get(uid)
                    .and_then(|work| work.form)
                    .map(|form| format!("{form:?}"));
                let backend = after
                    .backend
                    .as_ref()
                    .map(|backend| backend.name.to_string());
                form.into_iter()
                    .chain(backend)
                    .for_each(|what| self.count(format!("completed {what}")));
            }
        }
        let is_rerun = dialect.reruns_when_edited() && before.spec_hash != after.spec_hash;
        if before.state.is_final()
            && (before.state, before.attempt) != (after.state, after.attempt)
            && !is_rerun
        {
            self.fail(
                "final is final",
                format!("{id} went from {:?} to {:?}", before.state, after.state),
            );
        }
        let is_admission = after.state.is_active() && !before.state.is_active();
        if after.attempt != before.attempt + u32::from(is_admission) {
            self.fail(
                "one attempt",
                format!(
                    "{id} went from attempt {} to {}",
                    before.attempt, after.attempt
                ),
            );
        }
        self.note_flavor(new);
        if is_admission {
            self.count(if after.attempt == 1 {
                "first admission"
            } else {
                "later admission"
            });
            self.audit
                .admitted_to
                .insert((uid.clone(), after.attempt), after.queue.clone());
            self.check_one_attempt(uid, after.attempt);
            self.check_admission(old, new, replica);
        } else if before.state.is_active() {
            self.check_items(new, before);
            match after.reason {
                _ if after.state.is_active() => {}
                Reason::Preempted if !new.is_nested() => self.check_eviction(old, new),
                _ => self.check_end(old, new),
            }
        }
    }

    /// What a record says of an item is true, and once it says that the item has ended, it goes on saying so.
    fn check_items(&mut self, new: &Known, before: &WrapperStatus) {
        for (was, item) in before.items.iter().zip(&new.record.items) {
            let what = || format!("item {} of {}", item.name, new.object.id);
            if matches!(was.state, ItemState::Complete | ItemState::Failed)
                && was.state != item.state
            {
                self.fail(
                    "finished stays finished",
                    format!("{} went from {:?} to {:?}", what(), was.state, item.state),
                );
            }
            let slot = (
                new.object.uid.clone(),
                new.record.attempt,
                item.name.clone(),
            );
            let is_own = || match self.plain_key(&new.object) {
                Some(key) => *key == item.uid,
                None => self.was_made_for(&item.uid, &slot),
            };
            if !item.uid.is_empty() && item.uid != was.uid && !is_own() {
                self.fail("only its own", format!("{} adopted {}", what(), item.uid));
            }
            let Some(made) = self
                .audit
                .made
                .get_mut(&slot)
                .filter(|made| made.uid == item.uid)
            else {
                continue;
            };
            made.is_recorded = true;
            let is_true = match item.state {
                _ if was.state == item.state => true,
                ItemState::Complete => made.result == Some(true),
                ItemState::Missing => made.deleted_by_muster == Some(false) && !made.must_count,
                _ => true,
            };
            if !is_true {
                self.fail(
                    "true results",
                    format!("{} is said to be {:?}", what(), item.state),
                );
            }
        }
    }

    fn was_made_for(&self, uid: &str, wanted: &(Uid, u32, String)) -> bool {
        self.store
            .history
            .iter()
            .rfind(|change| change.after.uid == uid)
            .is_some_and(|last| slot(&last.after) == *wanted)
    }
}
