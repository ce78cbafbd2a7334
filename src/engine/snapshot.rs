//! The ledger and the line as they follow from objects that a user has read, worked out by the controller's own code.
//!
//! No record is advanced: what is stored counts. What the user could not read is never taken to be in the way.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use muster_api::crd::Names;
use muster_api::{GroupKind, Labels, QueueStatus, Reason, Resources, State, Time, Why, WrapperSpec, WrapperStatus};
use muster_dialects::read_status;
use muster_dispatch::{Claim, Gang, Inquiry, Seat, Ticket};
use muster_workload::item::Owner;
use muster_workload::lifecycle::{Clock, StepInput, Verdict, is_returning};
use muster_workload::view::{Key, Pod, Raw};
use smol_str::SmolStr;

use super::entry::Entry;
use super::mirror::Change;
use super::protocol::{Api, Served, Source};
use super::{Engine, claim};
use crate::settings::Settings;

/// What a user has read of a cluster.
#[derive(Default)]
pub struct Sight {
    pub objects: Vec<(Source, Vec<Raw>)>,
    /// Wrappers of every dialect, and QuotaSubtrees.
    pub custom: Vec<(&'static Names, Raw)>,
    pub kinds: Vec<(GroupKind, Served)>,
    /// By namespace and name.
    pub config_maps: BTreeMap<(SmolStr, String), Labels>,
    /// Whether it has the nodes, and the pods of all namespaces.
    pub has_nodes: bool,
    /// Whether it has the work and the pods of all namespaces.
    pub has_all_work: bool,
    /// Whether the settings are the controller's, and not the defaults in their place.
    pub has_flags: bool,
    /// What is missing for that or other reasons, in sentences.
    pub unseen: Vec<String>,
}

/// A wrapper that waits, whether it is in line or not.
struct Waiter {
    ticket: Ticket,
    gang: Arc<Gang>,
    /// The one that its status gives comes first.
    obstacles: Vec<Why>,
}

pub struct Snapshot {
    engine: Engine,
    waiting: BTreeMap<Key, Waiter>,
    /// The live pods that have no wrapper's labels.
    plain_pods: Vec<Raw>,
    pub now: Time,
    /// The lists that were read.
    sources: Vec<Source>,
    pub has_nodes: bool,
    pub has_all_work: bool,
    pub has_flags: bool,
    pub unseen: Vec<String>,
}

/// Whether a waiting wrapper with this reason lacks nothing but room.
pub fn lacks_only_room(reason: Reason) -> bool {
    use Reason::*;
    let limits = [QueueMaxReached, QueueMaxRunningReached, ResourceQuotaExceeded];
    limits.contains(&reason) || [Queued, NodesFull, NoSuitableNode, RoomReserved, Preempting].contains(&reason)
}

fn placed_anywhere(gang: &Gang) -> Gang {
    let mut gang = gang.clone();
    for slots in gang.stages.iter_mut().flat_map(|stage| &mut stage.groups) {
        Arc::make_mut(&mut slots.shape).placed_elsewhere = true;
    }
    gang
}

impl Snapshot {
    pub fn new(settings: Settings, sight: Sight, now: Time) -> Self {
        let mut engine = Engine::new(settings);
        // While a cache is unfilled, the engine takes every object without a status for another operator's.
        engine.unsynced.clear();
        for (kind, served) in sight.kinds {
            engine.kinds.discovered(&kind, Ok(Some(served)), now);
        }
        let sources = Vec::from_iter(sight.objects.iter().map(|(source, _)| source.clone()));
        let (mut statuses, mut plain_pods) = (Vec::new(), Vec::new());
        for (source, objects) in sight.objects {
            for object in objects {
                if source == Source::Queues {
                    statuses.extend(read_status(&object).ok().flatten().map(|own| (object.meta.name.clone(), own)));
                } else if source == Source::Pods && object.meta.membership().is_none() {
                    plain_pods.push(object.clone());
                }
                engine.changed(&source, Change::Put(object), now);
            }
        }
        let apis = engine.settings.apis();
        for (names, object) in sight.custom {
            let api: Option<&Api> = apis.iter().find(|api| engine.settings.names(**api) == names);
            api.into_iter().for_each(|api| engine.changed(&Source::Objects(*api), Change::Put(object.clone()), now));
        }
        engine.merge_subtrees(now);
        for source in &sources {
            if let Source::Guard(part) = source {
                engine.guard.watched(*part, Ok(()));
            }
        }
        engine.served.extend(apis);
        engine.judge_guard();
        let Sight { has_nodes, has_all_work, has_flags, unseen, config_maps, .. } = sight;
        let waiting = BTreeMap::new();
        let mut snapshot =
            Self { engine, waiting, plain_pods, now, sources, has_nodes, has_all_work, has_flags, unseen };
        let engine = &snapshot.engine;
        let all = engine.entries.keys().chain(engine.inheritance.objects.keys()).chain(engine.index.families());
        for key in std::collections::BTreeSet::from_iter(all.cloned()) {
            // The step's requests are never sent. It makes a wrapper of an inherited object that is still to run.
            if !snapshot.engine.entries.contains_key(&key) {
                snapshot.engine.step(&key, now, false);
            }
            if let Some(mut entry) = snapshot.engine.entries.remove(&key) {
                if !entry.stored.state.is_final() || snapshot.engine.index.pods_of(&key).any(|pod| pod.is_live()) {
                    snapshot.enter(&key, &mut entry, &config_maps);
                }
                snapshot.engine.entries.insert(key, entry);
            }
        }
        if !has_all_work {
            snapshot.add_unseen_usage(statuses);
        }
        snapshot
    }

    fn enter(&mut self, key: &Key, entry: &mut Entry, config_maps: &BTreeMap<(SmolStr, String), Labels>) {
        let (engine, clock) = (&mut self.engine, Clock::at(self.now));
        entry.translate(&engine.settings, &engine.subtrees.forest.trees, self.now);
        for name in entry.meaning.wanted.clone() {
            entry.take_input(&name, config_maps.get(&(key.namespace.clone(), name.clone())).cloned());
        }
        entry.translate(&engine.settings, &engine.subtrees.forest.trees, self.now);
        if entry.stored.queue.is_empty() {
            engine.prepare(key, entry);
        }
        let (meaning, record) = (entry.meaning.clone(), entry.record.clone());
        let validated = if meaning.validated.matches(&record.items) {
            Cow::Borrowed(&meaning.validated)
        } else {
            Cow::Owned(meaning.validated.aligned_with(&record.items))
        };
        if entry.outer_key().is_some() {
            return;
        }
        let (spec, observed) = (&meaning.translation.spec, engine.observe(key, entry, &validated));
        let timeouts = spec.timeouts.or(engine.dispatcher.queues.terms(&record.queue).timeouts);
        let verdict = Verdict::Nothing;
        let input = StepInput { spec, timeouts, validated: &validated, observed: &observed, verdict, clock: &clock };
        let (standing, whole) = (engine.standing(entry, spec), engine.gang(key, entry, &validated));
        let gang = if self.has_nodes { whole } else { Arc::new(placed_anywhere(&whole)) };
        let booked = claim::has_booking(&input, &record).then_some(&*gang);
        let make_room = engine.make_room(spec, Some(&gang));
        let claim = Claim { standing: standing.clone(), make_room, ..claim::of(&input, booked, &record, &record) };
        engine.dispatcher.set_claim(key, claim);
        if record.state == State::Pending {
            let obstacles = self.find_obstacles(key, entry);
            let may_go = obstacles.is_empty() && !spec.suspend;
            let ticket = Ticket {
                seat: claim::seat(&record),
                run: claim::run_time(&input, &record, record.since),
                preempting: record.reason == Reason::Preempting || is_returning(&record, &clock),
                returning: is_returning(&record, &clock),
                standing,
                make_room,
                gang: may_go.then(|| gang.clone()),
            };
            self.engine.dispatcher.set_ticket(key, Some(ticket.clone()));
            if let Some(since) = record.reserved_at {
                self.engine.dispatcher.recall_reservation(key, since);
            }
            self.waiting.insert(key.clone(), Waiter { ticket, gang, obstacles });
        }
    }

    /// Whether all was read that an obstacle with this reason is worked out from.
    fn can_judge(&self, key: &Key, reason: Reason) -> bool {
        let has = |source| self.sources.contains(&source);
        match reason {
            Reason::QueueNotFound => has(Source::Queues),
            Reason::NamespaceNotAllowed => self.engine.index.namespaces.contains_key(&key.namespace),
            Reason::ClassNotFound => has(Source::PriorityClasses) && has(Source::RuntimeClasses),
            _ => true,
        }
    }

    /// The engine's own verdict. The record adds what only the controller can know, such as a back end's answer.
    fn find_obstacles(&mut self, key: &Key, entry: &Entry) -> Vec<Why> {
        let first = match self.engine.obstacle(key, entry, Verdict::Nothing) {
            Some(Verdict::Wait(why) | Verdict::Refuse(why)) => Some(why),
            _ => None,
        };
        // The engine gives only the first. One that will pass, or cannot be judged here, must not hide the others.
        let shut = self.engine.check_queue(key, entry, &entry.record.queue).err().filter(|_| first.is_some());
        let closed = self.engine.dispatcher.queues.check_open(&entry.record.queue).err();
        let of_pods = self.engine.with_setting(key, entry, |setting| setting.obstacle(&entry.meaning.validated));
        let found = [first, shut, closed, of_pods].into_iter().flatten().filter(|why| self.can_judge(key, why.reason));
        let (mut found, record) = (Vec::from_iter(found), &entry.stored);
        if found.is_empty() && !lacks_only_room(record.reason) {
            found.push(Why::new(record.reason, &record.message));
        }
        found
    }

    /// Other namespaces' work shows only in the Queues' status. Children come first, since they add to their parents.
    fn add_unseen_usage(&mut self, mut statuses: Vec<(SmolStr, QueueStatus)>) {
        let queues = &mut self.engine.dispatcher.queues;
        statuses.sort_by(|a, b| b.0.cmp(&a.0));
        for (name, status) in statuses {
            let seen = queues.account(&name).clone();
            queues.post(&Seat::from(name.as_str()), |account| {
                account.usage.add(&Resources::from(&status.usage).beyond(&seen.usage));
                account.running += status.running.saturating_sub(seen.running);
            });
        }
    }

    /// `None` unless the wrapper waits, and is not an item of another.
    pub fn inquiry<'a>(&'a self, key: &'a Key) -> Option<Inquiry<'a>> {
        let Waiter { ticket, gang, .. } = self.waiting.get(key)?;
        Some(Inquiry { dispatcher: &self.engine.dispatcher, key, ticket, gang, now: self.now })
    }

    pub fn wrapper(&self, key: &Key) -> Option<(&Owner, &WrapperStatus)> {
        self.engine.entries.get(key).map(|entry| (&entry.owner, &*entry.record))
    }

    pub fn spec(&self, key: &Key) -> Option<&WrapperSpec> {
        Some(&self.engine.entries.get(key)?.meaning.translation.spec)
    }

    /// Why no attempt can be made of a wrapper.
    pub fn fault(&self, key: &Key) -> Option<&str> {
        self.engine.entries.get(key)?.meaning.fault.as_deref()
    }

    /// What keeps a waiting wrapper out of line, whatever the room.
    pub fn obstacle(&self, key: &Key) -> Option<&Why> {
        self.waiting.get(key)?.obstacles.first()
    }

    /// The first obstacle that stays until the work or the cluster's set-up is changed.
    pub fn lasting_obstacle(&self, key: &Key) -> Option<&Why> {
        use Reason::*;
        let Waiter { obstacles, ticket, .. } = self.waiting.get(key)?;
        obstacles.iter().find(|why| match why.reason {
            // A queue that is held will be opened again, but one with queues below it takes no work.
            QueueClosed => {
                let is_open = |queue| self.engine.dispatcher.queues.check_open(queue).is_ok();
                self.sources.contains(&Source::Queues) && ticket.seat.queues().all(is_open)
            }
            reason => [InvalidSpec, QueueNotFound, QueueInvalid, NamespaceNotAllowed, ClassNotFound, NoSuitableNode]
                .contains(&reason),
        })
    }

    /// The kind and name of an object that another operator started.
    pub fn inherited(&self, key: &Key) -> Option<(&'static str, &str)> {
        let known = self.engine.inheritance.objects.get(key)?;
        Some((known.dialect.names().kind, &known.object.meta.name))
    }

    /// The name that the pods of a wrapper have in their labels, for one that is gone or was not read.
    pub fn name_in_labels(&self, key: &Key) -> Option<&str> {
        let names = self.engine.index.pods_of(key).filter_map(|pod| Some(pod.member.as_ref()?.wrapper_name.as_str()));
        names.into_iter().find(|name| !name.is_empty())
    }

    /// The queue that is charged for what it holds.
    pub fn queue_of(&self, key: &Key) -> Option<&str> {
        Some(&self.engine.dispatcher.seat(key)?.queue)
    }

    pub fn plain_pods(&self) -> impl Iterator<Item = (&Raw, &Pod)> {
        self.plain_pods.iter().filter_map(|raw| Some((raw, &**self.engine.index.pod(&raw.meta.key())?)))
    }
}
