//! One wrapper in memory: its object, its translated spec, and its record, both as stored and as it has become since.
//!
//! A record is written only over the version of the object that it was worked out from. So whatever the API server
//! holds is either what was sent, or can be taken as the truth and worked on afresh.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, LazyLock};

use muster_api::{Existing, Reason, State, Time, WrapperStatus, labels};
use muster_dialects::{Context, Dialect, KubeEvent, RecordError, edits, read_status};
use muster_dispatch::{Assignment, Gang};
use muster_workload::item::{AttemptAdditions, Owner};
use muster_workload::lifecycle;
use muster_workload::lifecycle::{ApiFeedback, must_be_stored};
use muster_workload::view::{Key, Raw, Uid};
use serde_json::Value;
use smol_str::SmolStr;

use crate::cache::Cache;
use crate::reconcile::config_maps::ConfigMapReads;
use crate::reconcile::edit_check::EditCheck;
use crate::reconcile::migration;
use crate::reconcile::plain::Check;
use crate::settings::Settings;
use crate::translated_spec::{SpecFault, TranslatedSpec};

/// etcd's default limit, and the room that a status needs within it.
const MAX_OBJECT_BYTES: usize = 1536 * 1024;
const STATUS_BYTES: usize = 16 * 1024;
const STATUS_BYTES_PER_ITEM: usize = 512;
/// Every status write of a starting wrapper carries its assignment, so a larger one is stored without its nodes.
const MAX_ASSIGNMENT_BYTES: usize = 128 * 1024;
/// Beside the name: quotes, a count and separators.
const BYTES_PER_NODE: usize = 8;
/// No registry takes a longer name, and the history must stay small.
const MAX_IMAGE_BYTES: usize = 512;

static EMPTY_SPEC: LazyLock<Arc<TranslatedSpec>> = LazyLock::new(Arc::default);

/// A write of status whose outcome has not been seen.
pub struct Sent {
    pub record: Arc<WrapperStatus>,
    /// Of the whole status.
    pub fingerprint: u64,
    /// The Events to emit once the status is stored.
    pub events: Vec<KubeEvent>,
}

pub struct StatusRefusal {
    pub message: String,
    pub is_too_large: bool,
}

/// How the writes of a wrapper's status have gone.
#[derive(Default)]
pub struct StatusWrites {
    pub sent: Option<Sent>,
    pub sent_at: Time,
    /// The fingerprint of the status that the object has.
    pub stored_fingerprint: u64,
    /// Why the API server refused the last write.
    pub refusal: Option<StatusRefusal>,
    /// The wrapper cannot be admitted until then, because the API server refused to store its admission.
    pub backoff_until: Time,
}

/// How far the saving of a failed pod's log has come.
#[derive(Default)]
pub enum SavedLog {
    #[default]
    None,
    Read(Uid, String),
    /// The log was saved, or could not be.
    Done(Uid),
}

pub struct Entry {
    pub dialect: Arc<dyn Dialect>,
    pub object: Raw,
    pub owner: Owner,
    /// The record as the API server has it, in the status of `object`. A new record if the object has none yet.
    pub stored: Arc<WrapperStatus>,
    /// The working record: `stored`, with the changes that have been made since and are still to be written.
    pub record: Arc<WrapperStatus>,
    /// The status write that is in flight, and how earlier ones went.
    pub status_writes: StatusWrites,
    /// What the dialect translated `object` into. It is empty until `translate` is called, and again after `compact`.
    pub spec: Arc<TranslatedSpec>,
    /// The attempt that `spec` was translated for, and whether the wrapper had finished. `None` after an edit.
    translated_for: Option<(u32, bool)>,
    /// Something else that `spec` is translated from has changed.
    is_spec_stale: bool,
    /// While `spec` is dropped by compaction: its `since`.
    dropped_spec_since: Option<Time>,
    /// Whether both records lack their large fields.
    is_compacted: bool,
    /// The plain work that the wrapper stands for. Compaction keeps it.
    pub existing: Option<Arc<Existing>>,
    /// What the reconciler of plain work has found, once it has looked.
    pub check: Option<Box<Check>>,
    pub config_maps: ConfigMapReads,
    /// Of the present spec, if that was edited while an attempt ran.
    pub edit_check: Option<Box<EditCheck>>,
    /// A cache, which is dropped whenever something that the gang is built from changes.
    pub gang: Option<Arc<Gang>>,
    /// What is added to the attempt's pods, once that is known.
    pub additions: Option<Arc<AttemptAdditions>>,
    /// Why the API server last refused an object for the back end.
    pub backend_refusal: Option<String>,
    pub saved_log: SavedLog,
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
        migration::carry_over(dialect, object, &mut record);
        record
    }))
}

fn status_fingerprint(object: &Raw) -> u64 {
    fingerprint(&read_status(object).ok().flatten().unwrap_or_default())
}

/// `record` with the large fields of `from`. No other wrapper's step reads these, and an idle wrapper's next step takes
/// them as stored or makes them anew.
fn with_large_fields(record: &WrapperStatus, from: &WrapperStatus) -> WrapperStatus {
    let WrapperStatus {
        message,
        conditions,
        warnings,
        request,
        items,
        history,
        ..
    } = from.clone();
    WrapperStatus {
        message,
        conditions,
        warnings,
        request,
        items,
        history,
        ..record.clone()
    }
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
            status_writes: StatusWrites {
                stored_fingerprint: status_fingerprint(&object),
                ..StatusWrites::default()
            },
            object,
            record: stored.clone(),
            stored,
            spec: EMPTY_SPEC.clone(),
            translated_for: None,
            is_spec_stale: false,
            dropped_spec_since: None,
            is_compacted: false,
            existing: None,
            check: None,
            config_maps: ConfigMapReads::default(),
            edit_check: None,
            gang: None,
            additions: None,
            backend_refusal: None,
            saved_log: SavedLog::None,
            feedback: BTreeMap::new(),
        })
    }

    pub fn key(&self) -> Key {
        self.object.meta.key()
    }

    /// The wrapper that this one's metadata says it is an item of.
    pub fn outer_key(&self) -> Option<Key> {
        let meta = &self.object.meta;
        let member = self.dialect.can_be_item().then(|| meta.membership())??;
        (meta.controller() == Some(&member.wrapper)).then(|| Key {
            namespace: meta.namespace.clone(),
            uid: member.wrapper,
        })
    }

    /// The image that the wrapper's run times are learned for. The entry must be translated.
    pub fn image(&self) -> SmolStr {
        let mut groups = self.spec.validated.groups();
        let own = groups.find_map(|group| group.spec.containers.first()?.image.clone());
        let noted = || {
            self.object
                .meta
                .annotations
                .get(labels::IMAGE)
                .map(SmolStr::from)
        };
        let image = own.or_else(noted);
        image
            .filter(|image| image.len() <= MAX_IMAGE_BYTES)
            .unwrap_or_default()
    }

    pub fn item_feedback(&mut self, item: &str) -> &mut ApiFeedback {
        self.feedback.entry(item.to_owned()).or_default()
    }

    /// Takes a newer version of the object. Returns the Events of the write that this version confirms.
    pub fn observe(&mut self, object: Raw) -> Result<Vec<KubeEvent>, RecordError> {
        self.expand_records();
        let (found, old, new) = (
            stored_record(&*self.dialect, &object)?,
            &self.object.meta,
            &object.meta,
        );
        let edited = (old.generation, &old.labels, &old.annotations)
            != (new.generation, &new.labels, &new.annotations);
        let sent = self
            .status_writes
            .sent
            .take()
            .filter(|sent| *sent.record == found);
        let is_foreign = sent.is_none() && found != *self.stored;
        // If the write left the record as it was, an equal record does not prove that the write has landed.
        let landed = sent.as_ref().filter(|_| found != *self.stored);
        self.status_writes.stored_fingerprint =
            landed.map_or_else(|| status_fingerprint(&object), |sent| sent.fingerprint);
        self.stored = sent
            .as_ref()
            .map_or_else(|| Arc::new(found), |sent| sent.record.clone());
        // An unstored admission was made for the object as it was, and has lost the race with this change.
        if is_foreign || (self.is_being_admitted() && (edited || sent.is_none())) {
            self.revert();
        }
        // A new spec must not be judged by what was read or tried for the old one.
        if edited
            && (self.edit_check.is_some() || !self.spec.config_maps.is_empty())
            && self.dialect.revision(&object) != self.dialect.revision(&self.object)
        {
            (self.config_maps, self.edit_check) = Default::default();
        }
        self.translated_for = self.translated_for.filter(|_| !edited);
        self.object = object;
        Ok(sent.map(|sent| sent.events).unwrap_or_default())
    }

    /// Whether the record holds a decision that is not stored yet. No cluster object is changed for it until it is
    /// stored, although an admission books its room at once.
    pub fn has_unstored_decision(&self) -> bool {
        must_be_stored(&self.stored, &self.record)
    }

    pub fn is_being_admitted(&self) -> bool {
        self.record.attempt > self.stored.attempt
    }

    /// Whether the record is in this state both as stored and as it has become since.
    pub fn remains(&self, state: State) -> bool {
        self.stored.state == state && self.record.state == state
    }

    /// Forgets all that has not been stored.
    pub fn revert(&mut self) {
        self.record = self.stored.clone();
        self.gang = None;
    }

    pub fn admit(&mut self, flavor: Option<&str>, now: Time) {
        let record = Arc::make_mut(&mut self.record);
        lifecycle::admit(record, &self.spec.validated, now);
        record.flavor = flavor.map(str::to_owned);
        record.spec_hash.clone_from(&self.spec.revision);
        self.feedback.clear();
    }

    /// Keeps the planned nodes in the record, so that after a restart the pods still go there. Planning afresh could take
    /// nodes that were cleared for another gang, and so cause a second eviction.
    pub fn store_assignment(&mut self, assignment: Assignment) {
        let mut assignment = assignment.items;
        let bytes: usize = assignment
            .iter()
            .flatten()
            .flat_map(|group| group.nodes.keys())
            .map(|node| node.len() + BYTES_PER_NODE)
            .sum();
        if bytes
            > MAX_ASSIGNMENT_BYTES.min(MAX_OBJECT_BYTES.saturating_sub(self.size_with_status()))
        {
            assignment
                .iter_mut()
                .flatten()
                .for_each(|group| group.nodes.clear());
        }
        for (item, groups) in Arc::make_mut(&mut self.record)
            .items
            .iter_mut()
            .zip(assignment)
        {
            for (group, assigned) in item.task_groups.iter_mut().zip(groups) {
                group.assignment = (assigned != Default::default()).then(|| Arc::new(assigned));
            }
        }
    }

    fn size_with_status(&self) -> usize {
        self.object.json.size()
            + STATUS_BYTES
            + STATUS_BYTES_PER_ITEM * self.spec.validated.items.len()
    }

    /// Why the object could not hold its status. If it were admitted, it could never say that it has ended.
    pub fn size_fault(&self) -> Option<String> {
        let size = self.size_with_status();
        match &self.status_writes.refusal {
            _ if self.stored.attempt == 0 && size > MAX_OBJECT_BYTES => Some(format!(
                "with its status it would take about {} KiB, more than the limit of {} KiB for an object",
                size / 1024,
                MAX_OBJECT_BYTES / 1024
            )),
            Some(refusal) if refusal.is_too_large => Some(refusal.message.clone()),
            _ => None,
        }
    }

    pub fn invalidate_spec(&mut self) {
        self.is_spec_stale = true;
    }

    /// Expands the entry, and brings `spec` up to date.
    pub fn translate(&mut self, settings: &Settings, cache: &Cache, now: Time) {
        self.expand_records();
        let (record, begun) = (&self.stored, self.stored.state.has_begun());
        let attempt = record.attempt.saturating_add(u32::from(!begun));
        let target = Some((attempt, record.state.is_final()));
        let is_new_target = std::mem::replace(&mut self.translated_for, target) != target;
        if is_new_target && !begun {
            self.config_maps = ConfigMapReads::default();
        }
        let has_changed = std::mem::take(&mut self.is_spec_stale) || is_new_target;
        if let Some(since) = has_changed.then_some(now).or(self.dropped_spec_since) {
            let context = Context {
                object: &self.object,
                owner: &self.owner,
                record,
                attempt,
                config_maps: self.config_maps.found(),
                trees: &cache.quota_forest().trees,
            };
            let cluster_fault = |edited: &TranslatedSpec| self.edit_fault(edited);
            let spec = TranslatedSpec::checked(
                &*self.dialect,
                settings,
                &context,
                &self.spec,
                since,
                cluster_fault,
            );
            self.existing = spec.validated.existing().cloned().or(self.existing.take());
            self.spec = Arc::new(spec);
            (self.gang, self.dropped_spec_since) =
                (self.gang.take().filter(|_| !has_changed), None);
        }
    }

    /// Why an edited spec could not run in this cluster.
    fn edit_fault(&self, edited: &TranslatedSpec) -> Option<SpecFault> {
        let record = &self.stored;
        if !self.dialect.reruns_when_edited()
            || edited.revision == record.spec_hash
            || record.state.is_final()
        {
            return None;
        }
        let absent = edited
            .required_config_maps
            .iter()
            .find(|name| self.config_maps.is_absent(name));
        let absent = absent
            .filter(|_| record.state.is_active())
            .cloned()
            .map(SpecFault::ConfigMapMissing);
        absent.or_else(|| self.edit_check.as_ref()?.fault())
    }

    pub fn has_unread_config_maps(&self) -> bool {
        !self
            .spec
            .config_maps
            .iter()
            .all(|name| self.config_maps.is_read(name))
    }

    /// The spec's new revision, if that is a reason to run again. An invalid or unchecked edit ends no attempt.
    pub fn rerun_revision(&self) -> Option<&str> {
        let (spec, record) = (&self.spec, &self.record);
        // The ConfigMaps of a finished wrapper are not read, and its spec may be valid with them.
        let is_invalid =
            spec.fault.is_some() && !(record.state.is_final() && self.has_unread_config_maps());
        let is_ignored = is_invalid && record.attempt > 0 && record.reason != Reason::InvalidSpec;
        let is_new = self.dialect.reruns_when_edited() && spec.revision != record.spec_hash;
        let is_unchecked = record.state.is_active()
            && self
                .edit_check
                .as_ref()
                .is_none_or(|check| !check.has_passed());
        (is_new && !is_ignored && !is_unchecked).then_some(&spec.revision)
    }

    pub fn warnings(&self) -> Vec<String> {
        let (spec, record) = (&self.spec, &self.record);
        // After a restart, an attempt that has begun is translated without the ConfigMaps that it no longer needs.
        let lacks_config_maps = spec
            .config_maps
            .iter()
            .any(|name| !self.config_maps.is_found(name));
        let has_invalid_edit = spec.invalid_edit.is_some()
            || (spec.fault.is_some() && spec.revision != record.spec_hash);
        if record.state.has_begun()
            && lacks_config_maps
            && (!has_invalid_edit || self.has_unread_config_maps())
        {
            return record.warnings.clone();
        }
        let begun = record.attempt > 0 && record.state.has_begun();
        let edited =
            begun && !self.dialect.reruns_when_edited() && record.spec_hash != spec.revision;
        let edited = edited.then(|| {
            "its items were edited after admission, which changes no attempt that has begun".into()
        });
        let fault = spec
            .fault
            .as_ref()
            .filter(|_| begun && record.reason != Reason::InvalidSpec);
        let fault = fault.map(|fault| format!("{}: {fault}", edits::INVALID_EDIT));
        let fault = spec
            .invalid_edit
            .as_ref()
            .map(|fault| edits::invalid_edit_warning(&fault.to_string()))
            .or(fault);
        let own = spec
            .translation
            .warnings
            .iter()
            .chain(&spec.validated.warnings)
            .cloned();
        edited.into_iter().chain(fault).chain(own).collect()
    }

    /// Whether the entry may be compacted. An invalid spec may not: it keeps parts of the spec before the edit, which
    /// could not be translated again.
    pub fn is_idle(&self) -> bool {
        !self.stored.state.is_active()
            && self.status_writes.sent.is_none()
            && !self.has_unstored_decision()
            && self.spec.fault.is_none()
    }

    pub fn is_compacted(&self) -> bool {
        self.is_compacted
    }

    /// Compresses the object, and drops the translated spec and, unless `keeps_record`, the large fields of both records.
    pub fn compact(&mut self, keeps_record: bool) {
        self.dropped_spec_since.get_or_insert(self.spec.since);
        self.spec = EMPTY_SPEC.clone();
        self.object.json.compress();
        if self.stored.state.is_final() {
            (self.gang, self.additions) = (None, None);
        }
        if !keeps_record && !std::mem::replace(&mut self.is_compacted, true) {
            self.set_large_fields(&WrapperStatus::default());
        }
    }

    pub fn expand_records(&mut self) {
        if std::mem::take(&mut self.is_compacted) {
            self.set_large_fields(
                &self
                    .dialect
                    .record(&self.object)
                    .ok()
                    .flatten()
                    .unwrap_or_default(),
            );
        }
    }

    fn set_large_fields(&mut self, from: &WrapperStatus) {
        let (stored, record) = (
            Arc::new(with_large_fields(&self.stored, from)),
            with_large_fields(&self.record, from),
        );
        self.record = if record == *stored {
            stored.clone()
        } else {
            Arc::new(record)
        };
        self.stored = stored;
    }
}
