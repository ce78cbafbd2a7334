//! Keeps schedules and the keys of their runs, and turns a schedule's plan into requests.

use std::collections::{BTreeMap, BTreeSet};

use muster_api::crd::Names;
use muster_api::{Span, State};
use muster_dialects::schedule::{self, Answer, Run};
use muster_workload::view::{Key, Meta, Raw, Uid};
use serde_json::json;

use super::outbox::Outbox;
use crate::cache::Kinds;
use crate::protocol::{Action, Collection, Reply, Request};
use crate::work_queue::WorkQueue;

const UNSERVED_PAUSE: Span = Span::seconds(2);

/// An object that may be a schedule's run has appeared, changed its state, or gone.
pub struct RunChange {
    run: Key,
    /// The UIDs in its owner references to schedules.
    schedules: Vec<Uid>,
    exists: bool,
}

impl RunChange {
    pub fn new(meta: &Meta, exists: bool) -> Self {
        Self {
            run: meta.key(),
            schedules: meta.owners(schedule::NAMES.kind).cloned().collect(),
            exists,
        }
    }
}

/// An object as a schedule sees it, if it is of the kind that schedules create.
pub fn run_of(names: &Names, meta: &Meta, state: State) -> Option<Run> {
    let (name, uid, created) = (
        meta.name.clone(),
        meta.uid.clone(),
        meta.created.unwrap_or_default(),
    );
    (*names == schedule::RUN).then_some(Run {
        name,
        uid,
        created,
        state,
    })
}

#[derive(Default)]
pub struct Schedules {
    /// Each schedule, with the API server's last answer about one of its runs.
    known: BTreeMap<Key, (Raw, Answer)>,
    /// By the UID that the runs' owner references name, whether or not such a schedule exists.
    runs: BTreeMap<Key, BTreeSet<Key>>,
}

impl Schedules {
    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.known.keys()
    }

    pub fn contains(&self, key: &Key) -> bool {
        self.known.contains_key(key)
    }

    pub fn update(&mut self, key: &Key, object: Option<Raw>, work: &mut WorkQueue) {
        let before = self.known.remove(key);
        if let Some(object) = object.filter(|object| object.meta.deleted.is_none()) {
            let (known, answer) = before.unwrap_or((object.clone(), Answer::None));
            let newer = if known.meta.version() > object.meta.version() {
                known
            } else {
                object
            };
            self.known.insert(key.clone(), (newer, answer));
        }
        work.add(key);
    }

    pub fn run_changed(&mut self, change: Option<RunChange>, work: &mut WorkQueue) {
        let Some(RunChange {
            run,
            schedules,
            exists,
        }) = change
        else {
            return;
        };
        for uid in schedules {
            let key = Key {
                namespace: run.namespace.clone(),
                uid,
            };
            let runs = self.runs.entry(key.clone()).or_default();
            if exists {
                runs.insert(run.clone());
            } else if runs.remove(&run) && runs.is_empty() {
                self.runs.remove(&key);
            }
            work.add(&key);
        }
    }

    pub fn reconcile(
        &self,
        kinds: &Kinds,
        find_run: impl Fn(&Key) -> Option<Run>,
        out: &mut Outbox,
    ) {
        let key = out.key();
        let Some((object, answer)) = self.known.get(key) else {
            return;
        };
        // The CRDs of schedules and of runs are replaced one after the other. Until both are, the runs cannot be seen.
        if !kinds.served_apis().contains(&&schedule::RUN) {
            return out.requeue_after(UNSERVED_PAUSE);
        }
        let runs = self
            .runs
            .get(key)
            .into_iter()
            .flatten()
            .filter_map(find_run)
            .collect();
        let (plan, collection) = (
            schedule::plan(object, runs, answer, out.clock()),
            Collection::of(&schedule::RUN),
        );
        let path = |name: &str| collection.object_path(&key.namespace, name);
        for run in plan.delete {
            out.send(Action::Delete(run.uid.clone()), || {
                Request::delete(path(&run.name), &run.uid, None)
            });
        }
        if let Some(name) = plan.read {
            out.send(Action::ConfirmAbsent(name.clone()), || {
                Request::get(path(&name))
            });
        }
        if let Some((name, run)) = plan.create {
            out.send(Action::Create(0, name), || {
                Request::create(&collection.path(&key.namespace), &run, false)
            });
        }
        if let Some(status) = plan.status {
            out.send(Action::Status, || {
                Request::status(&schedule::NAMES, &object.meta, json!(status))
            });
        }
    }

    pub fn replied(&mut self, key: &Key, action: &Action, reply: &Reply, work: &mut WorkQueue) {
        let answer = match (action, reply) {
            (Action::Status, _) if let Some(object) = reply.object() => {
                return self.update(key, Some(object), work);
            }
            (Action::Create(_, name), _) if reply.error().is_none() || reply.is_conflict() => {
                Some(Answer::Made(name.clone()))
            }
            (Action::Create(..), Reply::Refused { message, .. }) => {
                Some(Answer::Refused(message.clone()))
            }
            (Action::ConfirmAbsent(name), _) if reply.is_not_found() => {
                Some(Answer::Absent(name.clone()))
            }
            (Action::ConfirmAbsent(name), _) if let Some(Raw { meta, .. }) = reply.object() => {
                let is_own = meta.deleted.is_none()
                    && meta.owners(schedule::NAMES.kind).any(|uid| *uid == key.uid);
                (!is_own).then(|| Answer::Absent(name.clone()))
            }
            _ => None,
        };
        if let (Some((_, known)), Some(answer)) = (self.known.get_mut(key), answer) {
            *known = answer;
        }
        work.add(key);
    }
}
