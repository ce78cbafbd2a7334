//! Keeps the status of each Queue up to date with what the dispatcher has booked.

use std::collections::BTreeMap;

use muster_api::{QueueSpec, QueueStatus, Time};
use muster_dialects::read_status;
use muster_dispatch::Queues;
use muster_workload::view::{Meta, Raw};
use serde_json::json;
use smol_str::SmolStr;

use crate::protocol::{Action, Purpose, Request};
use crate::writes::{Due, Writes};

struct Known {
    meta: Meta,
    status: QueueStatus,
    written: Time,
}

#[derive(Default)]
pub struct QueueStatuses {
    known: BTreeMap<SmolStr, Known>,
}

impl QueueStatuses {
    /// Takes a Queue from the watch or a reply. The watch can bring an older version than a reply has.
    pub fn update(&mut self, name: &SmolStr, object: Option<&Raw>, writes: &mut Writes, now: Time) {
        let before = self.known.remove(name);
        let Some(object) = object else { return };
        let status = read_status(object).ok().flatten().unwrap_or_default();
        let written = before
            .as_ref()
            .map(|before| before.written)
            .unwrap_or_default();
        let newer = before.filter(|before| before.meta.version() > object.meta.version());
        self.known.insert(
            name.clone(),
            newer.unwrap_or(Known {
                meta: object.meta.clone(),
                status,
                written,
            }),
        );
        self.defer_status(name, writes, now);
    }

    pub fn replied(&mut self, name: &SmolStr, object: Option<Raw>, writes: &mut Writes, now: Time) {
        match object.filter(|object| {
            self.known
                .get(name)
                .is_some_and(|known| known.meta.uid == object.meta.uid)
        }) {
            Some(object) => self.update(name, Some(&object), writes, now),
            None => self.defer_status(name, writes, now),
        }
    }

    pub fn defer_status(&self, name: &SmolStr, writes: &mut Writes, now: Time) {
        if let Some(known) = self.known.get(name) {
            writes
                .statuses()
                .defer_queue(&Due::Queue(name.clone()), known.written, now);
        }
    }

    pub fn write_status(
        &mut self,
        name: &SmolStr,
        queues: &Queues,
        writes: &mut Writes,
        now: Time,
    ) {
        let Some(known) = self.known.get_mut(name) else {
            return;
        };
        let status = queues.status(name, &known.status, known.meta.generation, now);
        let purpose = Purpose {
            key: known.meta.key(),
            action: Action::QueueStatus(name.clone()),
        };
        let request = || Request::status(&QueueSpec::NAMES, &known.meta, json!(status));
        if status != known.status
            && writes.send_deferred(Due::Queue(name.clone()), purpose, now, request)
        {
            known.written = now;
        }
    }
}
