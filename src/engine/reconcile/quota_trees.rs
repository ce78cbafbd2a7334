//! Keeps MCAD's QuotaSubtrees: merges them into trees of queues, and writes their status.

use std::collections::BTreeMap;

use muster_api::Time;
use muster_api::crd::Names;
use muster_dialects::read_status;
use muster_dialects::subtree::{Forest, Status, Subtree};
use muster_dispatch::Queues;
use muster_workload::view::{Key, Meta, Raw};
use serde_json::json;

use crate::cache::Cache;
use crate::protocol::{Action, Purpose, Request};
use crate::writes::{Due, Writes};

struct Known {
    names: &'static Names,
    meta: Meta,
    subtree: Subtree,
    status: Status,
    written: Time,
}

pub struct QuotaTrees {
    /// Whether wrappers evict each other within a tree.
    has_preemption: bool,
    known: BTreeMap<Key, Known>,
    /// The objects have changed since the last merge.
    is_outdated: bool,
}

impl QuotaTrees {
    pub fn new(has_preemption: bool) -> Self {
        Self {
            has_preemption,
            known: BTreeMap::new(),
            is_outdated: false,
        }
    }

    pub fn update(
        &mut self,
        names: &'static Names,
        key: &Key,
        object: Option<Raw>,
        writes: &mut Writes,
        now: Time,
    ) {
        let Some(object) = object else {
            self.is_outdated |= self.known.remove(key).is_some();
            return;
        };
        let before = self.known.get(key);
        if before.is_none_or(|before| before.meta.version() < object.meta.version()) {
            let (subtree, status) = (
                Subtree::read(&object),
                read_status(&object).ok().flatten().unwrap_or_default(),
            );
            let written = before.map(|before| before.written).unwrap_or_default();
            self.is_outdated |= before.is_none_or(|before| before.subtree != subtree);
            self.known.insert(
                key.clone(),
                Known {
                    names,
                    meta: object.meta,
                    subtree,
                    status,
                    written,
                },
            );
        }
        self.defer_status(key, writes, now);
    }

    pub fn replied(&mut self, key: &Key, object: Option<Raw>, writes: &mut Writes, now: Time) {
        match self.known.get(key).filter(|_| object.is_some()) {
            Some(known) => self.update(known.names, key, object, writes, now),
            None => self.defer_status(key, writes, now),
        }
    }

    /// The new trees, if an object has changed. It is called once a run, so a burst of changes is merged once.
    pub fn merge(&mut self, writes: &mut Writes, now: Time) -> Option<Forest> {
        if !std::mem::take(&mut self.is_outdated) {
            return None;
        }
        self.known
            .keys()
            .for_each(|key| self.defer_status(key, writes, now));
        Some(Forest::new(
            self.known.values().map(|known| &known.subtree),
            self.has_preemption,
        ))
    }

    pub fn defer_status(&self, key: &Key, writes: &mut Writes, now: Time) {
        if let Some(known) = self.known.get(key) {
            writes
                .statuses()
                .defer_queue(&Due::Subtree(key.clone()), known.written, now);
        }
    }

    pub fn write_status(
        &mut self,
        key: &Key,
        cache: &Cache,
        queues: &Queues,
        writes: &mut Writes,
        now: Time,
    ) {
        let Some(known) = self.known.get_mut(key) else {
            return;
        };
        let usage = |queue: &str| queues.usage(queue);
        let status =
            cache
                .quota_forest()
                .report(&known.subtree, &known.meta, usage, &known.status, now);
        let purpose = Purpose {
            key: key.clone(),
            action: Action::SubtreeStatus,
        };
        let request = || Request::status(known.names, &known.meta, json!(status));
        if status != known.status
            && writes.send_deferred(Due::Subtree(key.clone()), purpose, now, request)
        {
            known.written = now;
        }
    }
}
