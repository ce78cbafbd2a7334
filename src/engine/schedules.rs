//! Keeps track of schedules and their runs, and carries out their plans.

use std::collections::{BTreeMap, BTreeSet};

use muster_api::Span;
use muster_dialects::schedule;
use muster_dialects::schedule::{Answer, Run};
use muster_workload::lifecycle::Clock;
use muster_workload::view::{Key, Meta, Raw};
use serde_json::json;

use super::Engine;
use super::protocol::{Act, Collection, Reply, Request};

const UNSERVED_PAUSE: Span = Span::seconds(2);

#[derive(Default)]
pub struct Schedules {
    known: BTreeMap<Key, (Raw, Answer)>,
    /// By the UID that their owner references name, whether or not that is a schedule's.
    runs: BTreeMap<Key, BTreeSet<Key>>,
}

impl Schedules {
    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.known.keys()
    }
}

impl Engine {
    pub(super) fn is_schedule(&self, key: &Key) -> bool {
        self.schedules.known.contains_key(key)
    }

    pub(super) fn schedule_changed(&mut self, key: &Key, object: Option<Raw>) {
        let before = self.schedules.known.remove(key);
        if let Some(object) = object.filter(|object| object.meta.deleted.is_none()) {
            let (known, answer) = before.unwrap_or((object.clone(), Answer::None));
            let newer = if known.meta.version() > object.meta.version() { known } else { object };
            self.schedules.known.insert(key.clone(), (newer, answer));
        }
        self.dirty.insert(key.clone());
    }

    /// A wrapper that may be a run has appeared, changed its state, or gone.
    pub(super) fn run_changed(&mut self, meta: &Meta, exists: bool) {
        for owner in meta.owners(schedule::NAMES.kind) {
            let key = Key { namespace: meta.namespace.clone(), uid: owner.clone() };
            let runs = self.schedules.runs.entry(key.clone()).or_default();
            if exists {
                runs.insert(meta.key());
            } else if runs.remove(&meta.key()) && runs.is_empty() {
                self.schedules.runs.remove(&key);
            }
            self.dirty.insert(key);
        }
    }

    pub(super) fn step_schedule(&mut self, key: &Key, clock: &Clock) {
        let Some((object, answer)) = self.schedules.known.get(key).cloned() else { return };
        // The two CRDs are replaced one after the other, and until both are, its runs cannot be seen.
        if !self.served.iter().any(|api| *self.settings.names(*api) == schedule::RUN) {
            clock.passed(clock.now + UNSERVED_PAUSE);
            return;
        }
        let runs = self.schedules.runs.get(key).into_iter().flatten().filter_map(|run| {
            let own = self.entries.get(run).map(|entry| (&entry.dialect, &entry.object.meta, entry.stored.state));
            let inherited = self.inheritance.objects.get(run).filter(|known| known.object.meta.deleted.is_none());
            let (dialect, meta, state) =
                own.or(inherited.map(|known| (&known.dialect, &known.object.meta, known.state())))?;
            let (name, uid, created) = (meta.name.clone(), meta.uid.clone(), meta.created.unwrap_or_default());
            (*dialect.names() == schedule::RUN).then_some(Run { name, uid, created, state })
        });
        let (plan, collection) =
            (schedule::plan(&object, runs.collect(), &answer, clock), Collection::of(&schedule::RUN));
        for run in plan.delete {
            let path = collection.object_path(&key.namespace, &run.name);
            self.send(key, Act::Delete(run.uid.clone()), clock, |_| Some(Request::delete(path, &run.uid, None)));
        }
        if let Some(name) = plan.read {
            let request = Request::get(collection.object_path(&key.namespace, &name));
            self.send(key, Act::ConfirmAbsent(name), clock, |_| Some(request));
        }
        if let Some((name, run)) = plan.create {
            self.send(key, Act::Create(0, name), clock, |_| {
                Some(Request::create(&collection.path(&key.namespace), &run, false))
            });
        }
        if let Some(status) = plan.status {
            self.send(key, Act::Status, clock, |_| {
                Some(Request::status(&schedule::NAMES, &object.meta, json!(status)))
            });
        }
    }

    pub(super) fn schedule_replied(&mut self, key: &Key, act: &Act, reply: Reply) {
        let answer = match (act, reply) {
            (Act::Status, reply) if let Some(object) = reply.object() => {
                return self.schedule_changed(key, Some(object));
            }
            (Act::Create(_, name), Reply::Done { .. } | Reply::Refused { code: 409, .. }) => {
                Some(Answer::Made(name.clone()))
            }
            (Act::Create(..), Reply::Refused { message, .. }) => Some(Answer::Refused(message)),
            (Act::ConfirmAbsent(name), Reply::Refused { code: 404, .. }) => Some(Answer::Absent(name.clone())),
            (Act::ConfirmAbsent(name), reply) if let Some(Raw { meta, .. }) = reply.object() => {
                let is_its = meta.deleted.is_none() && meta.owners(schedule::NAMES.kind).any(|uid| *uid == key.uid);
                (!is_its).then(|| Answer::Absent(name.clone()))
            }
            _ => None,
        };
        if let (Some((_, known)), Some(answer)) = (self.schedules.known.get_mut(key), answer) {
            *known = answer;
        }
        self.dirty.insert(key.clone());
    }
}
