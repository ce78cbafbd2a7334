//! One inherited object, and what replies have shown of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_api::{State, Time, WrapperStatus};
use muster_dialects::migration::{LiveRead, Migration, Progress};
use muster_dialects::{Context, Dialect};
use muster_workload::item::Owner;
use muster_workload::view::Raw;
use serde::Deserialize;
use serde_json::Value;
use smol_str::SmolStr;

use crate::cache::{Cache, Index};
use crate::protocol::{Action, Collection, Permanent, Reply, RequestError};
use crate::reconcile::config_maps::ConfigMapReads;
use crate::reconcile::edit_check::EditCheck;
use crate::settings::Settings;
use crate::translated_spec::TranslatedSpec;

pub struct Inherited {
    pub dialect: Arc<dyn Dialect>,
    pub predecessor: &'static dyn Migration,
    pub object: Raw,
    /// The object has been deleted, and is kept only for its pods.
    pub is_gone: bool,
    /// The revision as first seen. It shows an edit where the status does not have the submitted spec.
    pub first_revision: String,
    /// Of an edited spec.
    pub config_maps: ConfigMapReads,
    pub edit_check: Option<EditCheck>,
    /// The generation of the last invalid edit that an Event was made of.
    pub warned_of: Option<i64>,
    /// Muster has written the status. If that still lacks the submitted spec, the CRD is too old to keep it.
    pub is_written: bool,
    /// What live reads have shown of the object's parts, by kind and name, and when they were last read.
    pub readings: BTreeMap<SmolStr, LiveRead>,
    pub read_at: Time,
    /// `None` if the object's pods have changed since the last step.
    pub quiet_since: Option<Time>,
    /// A live list has shown no driver pod that the cache lacks, and the pods have not changed since.
    pub is_listed: bool,
}

impl Inherited {
    pub fn new(
        dialect: Arc<dyn Dialect>,
        predecessor: &'static dyn Migration,
        object: Raw,
    ) -> Self {
        Self {
            first_revision: if dialect.reruns_when_edited() {
                dialect.revision(&object)
            } else {
                String::new()
            },
            dialect,
            predecessor,
            object,
            is_gone: false,
            config_maps: ConfigMapReads::default(),
            edit_check: None,
            warned_of: None,
            is_written: false,
            readings: BTreeMap::new(),
            read_at: Time::default(),
            quiet_since: None,
            is_listed: false,
        }
    }

    pub fn tree(&self) -> Value {
        self.object.read().unwrap_or_default()
    }

    pub fn path(&self) -> String {
        Collection::of(self.dialect.names())
            .object_path(&self.object.meta.namespace, &self.object.meta.name)
    }

    pub fn owner(&self) -> Owner {
        let meta = &self.object.meta;
        let (namespace, name, uid) = (meta.namespace.clone(), meta.name.clone(), meta.uid.clone());
        Owner {
            names: self.dialect.names(),
            namespace,
            name,
            uid,
        }
    }

    /// The state as a schedule sees it.
    pub fn state(&self) -> State {
        match self.predecessor.progress(&self.tree(), &[]) {
            Progress::Ended {
                succeeded: true, ..
            } => State::Completed,
            Progress::Ended { .. } => State::Failed,
            _ => State::Running,
        }
    }

    /// The spec that the object would have as a wrapper that has not run.
    pub fn translate(&self, settings: &Settings, cache: &Cache, now: Time) -> TranslatedSpec {
        let context = Context {
            object: &self.object,
            owner: &self.owner(),
            record: &WrapperStatus::default(),
            attempt: 1,
            config_maps: self.config_maps.found(),
            trees: &cache.quota_forest().trees,
        };
        TranslatedSpec::new(
            &*self.dialect,
            settings,
            &context,
            &TranslatedSpec::default(),
            now,
        )
    }

    /// Takes the object from the watch or a reply, if that version is newer.
    pub fn observe(&mut self, object: Raw) {
        if object.meta.version() > self.object.meta.version() {
            if object.meta.generation != self.object.meta.generation {
                (self.config_maps, self.edit_check) = Default::default();
            }
            self.object = object;
        }
    }

    pub fn note_pod_change(&mut self) {
        (self.quiet_since, self.is_listed) = (None, false);
    }

    pub fn take_reply(&mut self, action: &Action, reply: &Reply, index: &Index) {
        #[derive(Deserialize)]
        struct List {
            items: Vec<Raw>,
        }
        match action {
            Action::ConfirmAbsent(_) if let Reply::Done { body, .. } = reply => {
                let is_cached = |pod: &Raw| index.pod(&pod.meta.namespace, &pod.meta.uid).is_some();
                self.is_listed = serde_json::from_str::<List>(body)
                    .is_ok_and(|list| list.items.iter().all(is_cached));
            }
            // The object's name is too long for a label, so no pod has it.
            Action::ConfirmAbsent(_)
                if let Some(RequestError::Permanent(Permanent::BadRequest, _)) = reply.error() =>
            {
                self.is_listed = true
            }
            Action::Status if let Some(object) = reply.object() => {
                self.is_written = true;
                self.observe(object);
            }
            Action::DryRunEdit(..) if let Some(check) = &mut self.edit_check => {
                _ = check.take_reply(action, reply)
            }
            Action::ReadConfigMap(name) => drop(self.config_maps.take_reply(name, reply)),
            Action::Read(_, part) if reply.is_not_found() => {
                drop(self.readings.insert(part.clone(), LiveRead::Absent))
            }
            Action::Read(_, part) if let Some(object) = reply.object() => {
                let present = || object.read().map_or(LiveRead::Unknown, LiveRead::Present);
                self.readings.insert(
                    part.clone(),
                    if self.owns(&object) {
                        present()
                    } else {
                        LiveRead::Absent
                    },
                );
            }
            _ => {}
        }
    }

    /// Whether the old operator made `part` for this object. Someone else's object of that name must not be deleted.
    fn owns(&self, part: &Raw) -> bool {
        let (own, meta) = (&self.object.meta, &part.meta);
        let is_labelled = meta
            .labels
            .get(self.predecessor.pod_label())
            .is_some_and(|name| *name == own.name)
            || self
                .predecessor
                .has_made(&self.tree(), &part.read().unwrap_or_default());
        meta.owners(self.dialect.names().kind)
            .any(|uid| *uid == own.uid)
            || (is_labelled && meta.membership().is_none())
    }
}
