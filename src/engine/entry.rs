//! One wrapper in memory: its object, what that means, and its record, both as stored and as it has become since.
//!
//! A record is written only over the version of the object that it was worked out from. So whatever the API server
//! holds is either what was sent, or can be taken as the truth and worked on afresh.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use muster_api::{Reason, Time, WrapperStatus};
use muster_dialects::migration::migration_of;
use muster_dialects::subtree::Trees;
use muster_dialects::{ConfigMaps, Context, Dialect, KubeEvent, RecordError, edits, read_status};
use muster_dispatch::Gang;
use muster_workload::item::{BackendAdditions, Owner};
use muster_workload::lifecycle;
use muster_workload::lifecycle::ApiFeedback;
use muster_workload::view::{Raw, Uid};
use serde_json::Value;

use super::edit_check::EditCheck;
use super::meaning::Meaning;
use crate::settings::Settings;

/// etcd's default limit, and the room that a status needs within it.
const MAX_OBJECT_BYTES: usize = 1536 * 1024;
const STATUS_BYTES: usize = 16 * 1024;
const STATUS_BYTES_PER_ITEM: usize = 512;

/// A write of status whose outcome has not been seen.
pub struct Sent {
    pub record: Arc<WrapperStatus>,
    /// Of the whole status.
    pub fingerprint: u64,
    /// To be told once it is stored.
    pub notices: Vec<KubeEvent>,
}

/// Why the API server refused the last write of status.
pub struct StatusRefusal {
    pub message: String,
    pub is_too_large: bool,
}

/// How far the saving of a failed pod's log has come.
#[derive(Default)]
pub enum SavedLog {
    #[default]
    None,
    Read(Uid, String),
    /// It was saved, or could not be.
    Done(Uid),
}

pub struct Entry {
    pub dialect: Arc<dyn Dialect>,
    pub object: Raw,
    pub owner: Owner,
    pub stored: Arc<WrapperStatus>,
    pub record: Arc<WrapperStatus>,
    pub sent: Option<Sent>,
    /// The fingerprint of the status that the object has.
    pub shown: u64,
    pub written: Time,
    /// It stays out of line until then, because the API server refused its admission.
    pub barred_until: Time,
    pub meaning: Arc<Meaning>,
    /// While the meaning is dropped: since when it had been so.
    pub shelved: Option<Time>,
    /// Whether both records lack their bulk.
    pub is_thin: bool,
    /// What the meaning was worked out for: the attempt, and whether the wrapper has ended.
    basis: Option<(u32, bool)>,
    /// What has been read of the ConfigMaps that the meaning wants.
    pub config_maps: ConfigMaps,
    pub absent_maps: BTreeSet<String>,
    /// Something that the meaning is made from has changed.
    pub stale: bool,
    /// Dropped whenever something that it depends on changes.
    pub gang: Option<Arc<Gang>>,
    /// What its back end adds to pods, once that has said yes.
    pub backend_additions: Option<Arc<BackendAdditions>>,
    /// Why the API server last refused an object for its back end.
    pub backend_refusal: Option<String>,
    pub refusal: Option<StatusRefusal>,
    pub saved_log: SavedLog,
    /// Of the present spec, if that was edited while an attempt ran.
    pub edit_check: Option<Box<EditCheck>>,
    /// By item name, for the latest attempt.
    pub feedback: BTreeMap<String, ApiFeedback>,
}

pub fn fingerprint(status: &Value) -> u64 {
    let mut state = DefaultHasher::new();
    status.hash(&mut state);
    state.finish()
}

fn stored_record(dialect: &dyn Dialect, object: &Raw) -> Result<WrapperStatus, RecordError> {
    Ok(dialect.record(object)?.unwrap_or_else(|| {
        let mut record = lifecycle::new_record(object.meta.created.unwrap_or_default());
        if let Some((predecessor, status)) = migration_of(dialect.names()).zip(read_status(object).ok().flatten()) {
            predecessor.carry_over(&status, &mut record);
        }
        record
    }))
}

fn shown(object: &Raw) -> u64 {
    fingerprint(&read_status(object).ok().flatten().unwrap_or_default())
}

impl Entry {
    pub fn new(dialect: Arc<dyn Dialect>, object: Raw) -> Result<Self, RecordError> {
        let (stored, meta) = (Arc::new(stored_record(&*dialect, &object)?), &object.meta);
        Ok(Self {
            owner: Owner {
                names: dialect.names(),
                namespace: meta.namespace.clone(),
                name: meta.name.clone(),
                uid: meta.uid.clone(),
            },
            dialect,
            shown: shown(&object),
            object,
            record: stored.clone(),
            stored,
            sent: None,
            written: Time::default(),
            barred_until: Time::default(),
            meaning: Arc::default(),
            shelved: None,
            is_thin: false,
            basis: None,
            config_maps: ConfigMaps::new(),
            absent_maps: BTreeSet::new(),
            stale: false,
            gang: None,
            backend_additions: None,
            backend_refusal: None,
            refusal: None,
            saved_log: SavedLog::None,
            edit_check: None,
            feedback: BTreeMap::new(),
        })
    }

    pub fn is_newer(&self, object: &Raw) -> bool {
        object.meta.version() > self.object.meta.version()
    }

    /// Takes a newer version of the object, from a watch or a reply. Returns what can now be told of it.
    pub fn observe(&mut self, object: Raw) -> Result<Vec<KubeEvent>, RecordError> {
        self.unshelve_records();
        let (found, old, new) = (stored_record(&*self.dialect, &object)?, &self.object.meta, &object.meta);
        let edited = (old.generation, &old.labels, &old.annotations) != (new.generation, &new.labels, &new.annotations);
        let sent = self.sent.take().filter(|sent| *sent.record == found);
        let is_foreign = sent.is_none() && found != *self.stored;
        // A write that leaves the record as it was may have lost to this change, whatever the record says.
        let landed = sent.as_ref().filter(|_| found != *self.stored);
        self.shown = landed.map_or_else(|| shown(&object), |sent| sent.fingerprint);
        self.stored = sent.as_ref().map_or_else(|| Arc::new(found), |sent| sent.record.clone());
        // An admission was made for the object as it was, and has lost the race with this change.
        if is_foreign || (self.is_being_admitted() && (edited || sent.is_none())) {
            self.revert();
        }
        // A new spec must not be judged by what was read or tried for the old one.
        if edited
            && (self.edit_check.is_some() || !self.meaning.wanted.is_empty())
            && self.dialect.revision(&object) != self.dialect.revision(&self.object)
        {
            self.config_maps.clear();
            self.absent_maps.clear();
            self.edit_check = None;
        }
        self.basis = self.basis.filter(|_| !edited);
        self.object = object;
        Ok(sent.map(|sent| sent.notices).unwrap_or_default())
    }

    /// Why its object could not hold its status. Admitted, it could never say that it has ended.
    pub fn size_fault(&self) -> Option<String> {
        let size =
            self.object.json.get().len() + STATUS_BYTES + STATUS_BYTES_PER_ITEM * self.meaning.validated.items.len();
        match &self.refusal {
            _ if self.stored.attempt == 0 && size > MAX_OBJECT_BYTES => Some(format!(
                "with its status it would take about {} KiB, more than the limit of {} KiB for an object",
                size / 1024,
                MAX_OBJECT_BYTES / 1024
            )),
            Some(refusal) if refusal.is_too_large => Some(refusal.message.clone()),
            _ => None,
        }
    }

    pub fn is_being_admitted(&self) -> bool {
        self.record.attempt > self.stored.attempt
    }

    /// Forgets all that has not been stored.
    pub fn revert(&mut self) {
        self.record = self.stored.clone();
        self.gang = None;
    }

    pub fn admit(&mut self, now: Time) {
        let record = Arc::make_mut(&mut self.record);
        lifecycle::admit(record, &self.meaning.validated, now);
        record.spec_hash.clone_from(&self.meaning.revision);
        self.feedback.clear();
    }

    /// `None` if the ConfigMap does not exist.
    pub fn take_input(&mut self, name: &str, data: Option<BTreeMap<String, String>>) {
        match data {
            Some(data) => self.stale |= self.config_maps.insert(name.to_owned(), data).is_none(),
            None => self.stale |= self.absent_maps.insert(name.to_owned()),
        }
    }

    /// Brings the meaning up to date.
    pub fn translate(&mut self, settings: &Settings, trees: &Trees, now: Time) {
        self.unshelve_records();
        let (record, begun) = (&self.stored, self.stored.state.has_begun());
        let attempt = record.attempt.saturating_add(u32::from(!begun));
        let basis = Some((attempt, record.state.is_final()));
        if self.basis != basis && !begun {
            self.config_maps.clear();
            self.absent_maps.clear();
        }
        let has_changed = std::mem::take(&mut self.stale) | (std::mem::replace(&mut self.basis, basis) != basis);
        if let Some(since) = has_changed.then_some(now).or(self.shelved) {
            let context = Context {
                object: &self.object,
                owner: &self.owner,
                record,
                attempt,
                config_maps: &self.config_maps,
                trees,
            };
            let objection = |present: &Meaning| self.objection(present);
            let meaning = Meaning::checked(&*self.dialect, settings, &context, &self.meaning, since, objection);
            self.meaning = Arc::new(meaning);
            (self.gang, self.shelved) = (self.gang.take().filter(|_| !has_changed), None);
        }
    }

    /// Why an edit could not run in this cluster.
    fn objection(&self, edited: &Meaning) -> Option<String> {
        let record = &self.stored;
        if !self.dialect.reruns_when_edited() || edited.revision == record.spec_hash || record.state.is_final() {
            return None;
        }
        let is_absent = |name: &&String| self.absent_maps.contains(*name) && !self.config_maps.contains_key(*name);
        let absent = edited.required.iter().find(is_absent).filter(|_| record.state.is_active());
        let absent = absent.map(|name| format!("the ConfigMap {name} does not exist"));
        absent.or_else(|| self.edit_check.as_ref()?.refusal.clone())
    }

    pub fn has_unread_inputs(&self) -> bool {
        let is_read = |name| self.config_maps.contains_key(name) || self.absent_maps.contains(name);
        !self.meaning.wanted.iter().all(is_read)
    }

    /// Its new revision, if that is a reason to run again. An invalid one takes the place of no attempt.
    pub fn rerun(&self) -> Option<&str> {
        let (meaning, record) = (&self.meaning, &self.record);
        // The ConfigMaps of a wrapper that has ended are not read, and its spec may be valid with them.
        let is_invalid = meaning.fault.is_some() && !(record.state.is_final() && self.has_unread_inputs());
        let is_ignored = is_invalid && record.attempt > 0 && record.reason != Reason::InvalidSpec;
        let is_new = self.dialect.reruns_when_edited() && meaning.revision != record.spec_hash;
        let is_unchecked = record.state.is_active() && self.edit_check.as_ref().is_none_or(|check| !check.has_passed());
        (is_new && !is_ignored && !is_unchecked).then_some(&meaning.revision)
    }

    pub fn warnings(&self) -> Vec<String> {
        let (meaning, record) = (&self.meaning, &self.record);
        // After a restart, an attempt that has begun is translated without the ConfigMaps that it no longer needs.
        let lacks_inputs = meaning.wanted.iter().any(|name| !self.config_maps.contains_key(name));
        let has_invalid_edit =
            meaning.invalid_edit.is_some() || (meaning.fault.is_some() && meaning.revision != record.spec_hash);
        if record.state.has_begun() && lacks_inputs && (!has_invalid_edit || self.has_unread_inputs()) {
            return record.warnings.clone();
        }
        let begun = record.attempt > 0 && record.state.has_begun();
        let edited = begun && !self.dialect.reruns_when_edited() && record.spec_hash != meaning.revision;
        let edited =
            edited.then(|| "its items were edited after admission, which changes no attempt that has begun".into());
        let fault = meaning.fault.as_ref().filter(|_| begun && record.reason != Reason::InvalidSpec);
        let fault = fault.map(|fault| format!("{}: {fault}", edits::INVALID_EDIT));
        let fault = meaning.invalid_edit.as_deref().map(edits::invalid_edit_warning).or(fault);
        let own = meaning.translation.warnings.iter().chain(&meaning.validated.warnings).cloned();
        edited.into_iter().chain(fault).chain(own).collect()
    }
}
