//! One step of an inherited object: charge its pods, follow it to its end, or make a wrapper of it if it is still to run.
//!
//! Its parts lack Muster's labels, so no watch has them. They are read live, soon after its pods change and then ever
//! more rarely.

mod charge;
mod edits;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use muster_api::{GroupKind, Span, Time, WrapperStatus, labels, names};
use muster_dialects::Context;
use muster_dialects::migration::{InheritedState, LiveRead, Next, Part, Progress};
use muster_dialects::spark::ROLE_LABEL;
use muster_dispatch::Claim;
use muster_workload::lifecycle::Clock;
use muster_workload::view::{Key, Pod};
use serde_json::{Value, json};
use smol_str::SmolStr;
use tracing::{info, warn};

use self::edits::Edit;
use super::Engine;
use super::entry::Entry;
use super::inherited::Inherited;
use super::meaning::Meaning;
use super::protocol::{Act, Collection, Request};

const SHORTEST_GAP: Span = Span::seconds(1);
const LONGEST_GAP: Span = Span::seconds(30);

fn path(known: &Inherited) -> String {
    Collection::of(known.dialect.names()).object_path(&known.object.meta.namespace, &known.object.meta.name)
}

fn list_drivers(known: &Inherited) -> Request {
    let meta = &known.object.meta;
    let selector = format!("{}={},{ROLE_LABEL}=driver", known.predecessor.pod_label(), meta.name);
    Request::list(&Collection::all("v1", "pods").path(&meta.namespace), &[("labelSelector", &selector)])
}

/// What it would mean as a wrapper that has not run.
fn meaning_of(engine: &Engine, known: &Inherited, clock: &Clock) -> Meaning {
    let context = Context {
        object: &known.object,
        owner: &known.owner(),
        record: &WrapperStatus::default(),
        attempt: 1,
        config_maps: &known.config_maps,
        trees: &engine.subtrees.forest.trees,
    };
    Meaning::new(&*known.dialect, &engine.settings, &context, &Meaning::default(), clock.now)
}

impl Engine {
    pub(super) fn step_inherited(&mut self, key: &Key, clock: &Clock) {
        let Some(mut known) = self.inheritance.objects.remove(key) else { return };
        if self.check_scope(&key.namespace).is_err() && !known.is_gone {
            self.dispatcher.set_claim(key, Claim::default());
            return drop(self.inheritance.objects.insert(key.clone(), known));
        }
        // It has pods of Muster's own if its record was pruned while it ran.
        let pods = Vec::from_iter(self.inheritance.pods_of(key, &known).chain(self.index.pods_of(key)).cloned());
        self.charge_inherited(key, &known, &pods, clock);
        for object in Vec::from_iter(self.index.objects_of(key).cloned()) {
            self.unguard(key, &object, clock);
        }
        let is_still_inherited = if known.is_gone {
            self.run_changed(&known.object.meta, false);
            pods.iter().any(|pod| pod.is_live())
        } else if known.object.meta.deleted.is_some() {
            let unowned = known.predecessor.unowned(&known.object.read().unwrap_or_default());
            if self
                .read_parts(key, &mut known, unowned, clock)
                .is_some_and(|parts| !self.delete_parts(key, &parts, clock))
            {
                self.remove_finalizer(key, &known, clock);
            }
            true
        } else {
            self.follow(key, &mut known, &pods, clock)
        };
        if is_still_inherited {
            self.inheritance.objects.insert(key.clone(), known);
            return;
        }
        self.inheritance.release(key, &known);
        self.dirty.insert(key.clone());
        if !known.is_gone {
            match Entry::new(known.dialect, known.object) {
                Ok(entry) => drop(self.entries.insert(key.clone(), Box::new(entry))),
                Err(cause) => warn!(namespace = %key.namespace, uid = %key.uid, "leaving a wrapper alone: {cause}"),
            }
        }
    }

    fn remove_finalizer(&mut self, key: &Key, known: &Inherited, clock: &Clock) {
        let mut finalizers = known.object.meta.finalizers.iter().enumerate();
        if let Some((position, name)) = finalizers.find(|(_, name)| known.predecessor.finalizers().contains(&&***name))
        {
            let at = format!("/metadata/finalizers/{position}");
            let operations = json!([
                {"op": "test", "path": "/metadata/uid", "value": key.uid},
                {"op": "test", "path": at, "value": name},
                {"op": "remove", "path": at},
            ]);
            self.send(key, Act::RemoveFinalizer(name.into()), clock, |_| {
                Some(Request::json_patch(&path(known), &operations))
            });
        }
    }

    /// Returns false once it can be run as a wrapper.
    fn follow(&mut self, key: &Key, known: &mut Inherited, pods: &[Arc<Pod>], clock: &Clock) -> bool {
        let object: Value = known.object.read().unwrap_or_default();
        let quiet_since = *known.quiet_since.get_or_insert(clock.now);
        let progress = known.predecessor.progress(&object, pods);
        let has_begun = matches!(progress, Progress::Running(_) | Progress::Ended { .. });
        let edit = if has_begun { self.inherited_edit(key, known, clock) } else { Edit::None };
        let next = match progress {
            _ if matches!(edit, Edit::Unchecked) => return true,
            _ if matches!(edit, Edit::Valid)
                && let Some(status) = known.predecessor.invalidated(&object) =>
            {
                Next::Status(status)
            }
            Progress::New => return false,
            Progress::Waiting(parts) => {
                let Some(parts) = self.read_parts(key, known, parts, clock) else { return true };
                return self.delete_parts(key, &parts, clock) || pods.iter().any(|pod| pod.is_live());
            }
            Progress::Running(parts) => {
                let Some(parts) = self.read_parts(key, known, parts, clock) else { return true };
                let remains = InheritedState { parts: &parts, pods, quiet_since, is_listed: known.is_listed, clock };
                let mut status = match known.predecessor.follow(&object, &remains) {
                    Next::Status(status) => status,
                    Next::Wait => object["status"].clone(),
                    Next::DeleteParts => {
                        self.delete_parts(key, &parts, clock);
                        return true;
                    }
                    Next::ListDrivers => {
                        self.send(key, Act::ConfirmAbsent("driver".into()), clock, |_| Some(list_drivers(known)));
                        return true;
                    }
                };
                edits::note(known, &edit, &mut status);
                // An end that has really happened is stored first, and so is never lost to a stop.
                let why = self.reason_to_stop(key, known).filter(|_| status == object["status"]);
                Next::Status(why.and_then(|why| known.predecessor.stopped(&object, &why, clock.now)).unwrap_or(status))
            }
            Progress::Ended { at, .. } => {
                known.readings.clear();
                let end = at.zip(known.dialect.time_to_live(&known.object));
                if end.is_some_and(|(at, seconds)| clock.passed(at + Span::seconds(seconds.max(0)))) {
                    let request = Request::delete_unchanged(path(known), &known.object.meta);
                    self.send(key, Act::Delete(key.uid.clone()), clock, |_| Some(request));
                }
                Next::Wait
            }
        };
        if let Next::Status(status) = next
            && status != object["status"]
        {
            self.send(key, Act::Status, clock, |_| {
                info!(namespace = %key.namespace, name = %known.object.meta.name, "updating an inherited object");
                Some(Request::status(known.dialect.names(), &known.object.meta, status))
            });
        }
        true
    }

    fn reason_to_stop(&self, key: &Key, known: &Inherited) -> Option<String> {
        let is_suspended =
            known.object.meta.label_or_annotation(labels::SUSPEND).is_some_and(|text| text.trim() == "true");
        let suspension = is_suspended.then(|| format!("the annotation {} is true", labels::SUSPEND));
        suspension.or_else(|| self.dispatcher.eviction(key).cloned())
    }

    /// `None` until all have been read.
    fn read_parts(
        &mut self,
        key: &Key,
        known: &mut Inherited,
        parts: Vec<Part>,
        clock: &Clock,
    ) -> Option<Vec<(Part, LiveRead)>> {
        let quiet_since = known.quiet_since.unwrap_or(clock.now);
        let is_due = |read_at: Time| clock.passed(read_at + (read_at - quiet_since).clamp(SHORTEST_GAP, LONGEST_GAP));
        let again = !parts.is_empty() && is_due(known.read_at);
        if again {
            known.read_at = clock.now;
            // Sets the alarm for the next round.
            is_due(known.read_at);
        }
        let read = |part: Part| {
            let id = SmolStr::from(format!("{}/{}", part.kind, part.name));
            let is_allowed = part.kind == GroupKind::POD
                || self.settings.allowed.check(&part.kind).is_ok()
                || known.dialect.own_kinds().contains(&part.kind);
            if !is_allowed || !names::is_plain_name(&part.name) {
                return Some((part, LiveRead::Unknown));
            }
            let served = self.kinds.need(&part.kind, key, quiet_since, clock).ok();
            let Some(collection) = served.and_then(|()| self.kinds.collection(&part.kind)) else {
                return Some((part, LiveRead::Unknown));
            };
            if again || !known.readings.contains_key(&id) {
                let request = Request::get(collection.object_path(&key.namespace, &part.name));
                self.send(key, Act::Read(0, id.clone()), clock, |_| Some(request));
            }
            Some((part, known.readings.get(&id)?.clone()))
        };
        Vec::from_iter(parts.into_iter().map(read)).into_iter().collect()
    }

    /// Returns whether any is still there.
    fn delete_parts(&mut self, key: &Key, parts: &[(Part, LiveRead)], clock: &Clock) -> bool {
        for (part, reading) in parts {
            if let LiveRead::Present(object) = reading
                && object["metadata"]["deletionTimestamp"].is_null()
                && let Some(uid) = object["metadata"]["uid"].as_str()
            {
                self.send(key, Act::Delete(uid.into()), clock, |engine| {
                    let path = engine.kinds.collection(&part.kind)?.object_path(&key.namespace, &part.name);
                    Some(Request::delete(path, uid, None))
                });
            }
        }
        parts.iter().any(|(_, reading)| matches!(reading, LiveRead::Present(_)))
    }
}
