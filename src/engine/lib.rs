//! The whole controller, without I/O: watch events and replies go in, requests come out, and time is an argument.
//!
//! Given the same inputs in the same order, it does the same. `controller/` connects it to an API server.

mod agenda;
pub mod backend;
mod causes;
mod claim;
mod cleanup;
mod edit_check;
mod edits;
mod entry;
mod events;
mod following;
mod foresight;
pub mod guard;
mod handing;
mod health;
mod index;
mod ingest;
mod inherited;
mod kinds;
mod meaning;
pub mod metrics;
mod mirror;
mod nesting;
mod obstacles;
mod orphans;
mod perform;
pub mod policy;
mod preparing;
mod progress;
mod protocol;
mod publish;
mod replies;
mod saved_log;
mod schedules;
mod scope;
pub mod settings;
mod shelf;
mod snapshot;
mod step;
mod stopping;
mod subtrees;
mod term;
#[cfg(test)]
mod testing;
mod watches;
mod writer;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

pub use meaning::Meaning;
use muster_api::Time;
use muster_api::crd::Names;
use muster_dialects::{kubeflow, schedule, subtree};
use muster_dispatch::{Decision, Dispatcher, report_endless_loop};
use muster_workload::view::Key;
pub use protocol::{Collection, Event, Feed, Input, Output, Purpose, Reply, Request, Served, Source};
pub use snapshot::{Sight, Snapshot, lacks_only_room};
pub use term::{Handover, unknown_handover};

use self::agenda::Agenda;
use self::entry::Entry;
use self::events::Events;
use self::index::Index;
use self::inherited::Inheritance;
use self::kinds::Kinds;
use self::mirror::Mirror;
use self::protocol::Api;
use self::publish::Publisher;
use self::schedules::Schedules;
use self::subtrees::Subtrees;
use self::term::Term;
use self::watches::FeedState;
use self::writer::Writer;
use crate::metrics::{Census, Metrics};
use crate::settings::Settings;

impl Settings {
    fn apis(&self) -> Vec<Api> {
        let has_schedules = self.dialects.iter().any(|dialect| dialect.disable_name() == Some(kubeflow::SWITCH));
        let has_trees = self.dialects.iter().any(|dialect| dialect.uses_quota_trees());
        let subtrees = (0..subtree::NAMES.len()).map(Api::Subtree).filter(|_| has_trees);
        (0..self.dialects.len())
            .map(Api::Dialect)
            .chain(has_schedules.then_some(Api::Schedule))
            .chain(subtrees)
            .collect()
    }

    fn names(&self, api: Api) -> &'static Names {
        match api {
            Api::Dialect(index) => self.dialects[index].names(),
            Api::Schedule => &schedule::NAMES,
            Api::Subtree(index) => &subtree::NAMES[index],
        }
    }

    /// The part of its schema by which Muster's CRD differs from the original.
    fn own_field(&self, api: Api) -> &'static str {
        match api {
            Api::Dialect(index) => self.dialects[index].record_schema(),
            Api::Schedule => schedule::OWN_FIELD,
            Api::Subtree(_) => subtree::OWN_FIELD,
        }
    }
}

pub struct Engine {
    settings: Settings,
    pub metrics: Metrics,
    /// The pods of the largest wrapper that the last run stepped.
    pub most_pods_stepped: usize,
    term: Term,
    feeds: BTreeMap<Feed, FeedState>,
    mirror: Mirror,
    /// Nothing is decided while any cache has yet to be filled.
    unsynced: BTreeSet<Feed>,
    served: BTreeSet<Api>,
    schedules: Schedules,
    inheritance: Inheritance,
    subtrees: Subtrees,
    guard: guard::Guard,
    kinds: Kinds,
    index: Index,
    /// The pods in the index that only a reply has shown.
    foreseen: Agenda<Key>,
    /// Pods that were deleted by force and are still there, by when they are abandoned.
    forced: Agenda<Key>,
    /// Since when it has led, and the API server has answered.
    present_since: Time,
    entries: BTreeMap<Key, Box<Entry>>,
    /// Entries that may be off the shelf.
    at_hand: VecDeque<Key>,
    dispatcher: Dispatcher,
    /// Wrappers to step in the next run, and those to step later.
    dirty: BTreeSet<Key>,
    alarms: Agenda<Key>,
    /// The last run has left wrappers to step.
    is_cut_short: bool,
    publisher: Publisher,
    events: Events,
    writer: Writer,
    outputs: Vec<Output>,
}

impl Engine {
    pub fn new(settings: Settings) -> Self {
        let mut dispatcher = Dispatcher::default();
        dispatcher.queues.without_default = !settings.default_queue;
        let mut engine = Self {
            settings,
            metrics: Metrics::default(),
            most_pods_stepped: 0,
            term: Term::Standby,
            feeds: BTreeMap::new(),
            mirror: Mirror::default(),
            unsynced: BTreeSet::new(),
            served: BTreeSet::new(),
            schedules: Schedules::default(),
            inheritance: Inheritance::default(),
            subtrees: Subtrees::default(),
            guard: guard::Guard::default(),
            kinds: Kinds::default(),
            index: Index::default(),
            foreseen: Agenda::default(),
            forced: Agenda::default(),
            present_since: Time::default(),
            entries: BTreeMap::new(),
            at_hand: VecDeque::new(),
            dispatcher,
            dirty: BTreeSet::new(),
            alarms: Agenda::default(),
            is_cut_short: false,
            publisher: Publisher::default(),
            events: Events::default(),
            writer: Writer::default(),
            outputs: Vec::new(),
        };
        engine.start_watches();
        engine
    }

    /// Takes note of an input. Nothing is decided until `run`, so that a burst is dealt with once.
    pub fn handle(&mut self, input: Input, now: Time) {
        match input {
            Input::Watched(feed, event) => self.watched(&feed, event, now),
            Input::Discovered(kind, result) => self.discovered(kind, result, now),
            Input::Replied(purpose, reply) => self.replied(&purpose, reply, now),
        }
    }

    pub fn is_ready(&self) -> bool {
        self.unsynced.is_empty() && (self.guard.is_read() || !self.settings.requires_policy)
    }

    /// Decides all that follows from the inputs so far.
    pub fn run(&mut self, now: Time) -> Vec<Output> {
        self.most_pods_stepped = 0;
        self.catch_up(now);
        self.abandon_forced_pods(now);
        if self.is_ready() {
            self.judge_guard();
        }
        if !self.is_leading() {
            self.dirty.clear();
        } else if self.is_ready() {
            self.merge_subtrees(now);
            self.drop_unconfirmed_pods(now);
            self.dirty.extend(std::iter::from_fn(|| self.alarms.pop_due(now)));
            self.decide(now);
            self.publish(now);
        }
        self.shelve_down_to(0);
        self.outputs.extend(self.kinds.take_wanted(now).map(Output::Discover));
        std::mem::take(&mut self.outputs).into_iter().chain(self.send_queued(now)).collect()
    }

    /// The requests that earlier runs made, and for which replies have made room since.
    pub fn send_queued(&mut self, now: Time) -> impl Iterator<Item = Output> + use<> {
        self.writer.release(now).into_iter().map(|(purpose, request)| Output::Send(purpose, request))
    }

    /// Steps and cycles take turns until neither has anything new. No reply arrives and no time passes within a run, so
    /// `PASSES` keeps a bug from shutting both out. What is left then goes to the next run.
    fn decide(&mut self, now: Time) {
        const PASSES: usize = 64;
        for _ in 0..PASSES {
            let relatives: Vec<_> = self.dirty.iter().flat_map(|key| self.relatives(key)).collect();
            self.dirty.extend(relatives);
            while let Some(key) = self.dirty.pop_first() {
                self.step(&key, now, false);
            }
            for decision in self.dispatcher.cycle(now) {
                let key = match decision {
                    Decision::Admit(key) => {
                        self.admit(&key, now);
                        key
                    }
                    Decision::Release(key, pod) => {
                        self.dirty.extend(self.index.put_pod(pod));
                        key
                    }
                    Decision::Explain(key)
                    | Decision::Preempt(key)
                    | Decision::Evict(key)
                    | Decision::Shrink(key, _) => key,
                };
                self.dirty.insert(key);
            }
            self.is_cut_short = !self.dirty.is_empty();
            if !self.is_cut_short {
                return;
            }
        }
        report_endless_loop(&self.dirty);
    }

    /// When `run` must be called again if no input comes.
    pub fn next_run(&self) -> Option<Time> {
        [
            self.alarms.next(),
            self.foreseen.next(),
            self.forced.next(),
            self.dispatcher.next_cycle(),
            self.kinds.retries.next(),
            self.next_publication(),
        ]
        .into_iter()
        .flatten()
        .chain(self.is_cut_short.then(Time::default))
        .min()
        .filter(|_| self.is_leading() && self.is_ready())
        .or(self.catch_up_deadline())
    }

    /// Whether an admission, or a request that starts a pod, has been sent and may or may not have been carried out.
    pub fn is_admitting(&self) -> bool {
        self.writer.may_have_started_pods()
            || self.entries.values().any(|entry| entry.sent.is_some() && entry.is_being_admitted())
    }

    /// Only the leader knows of queues and wrappers.
    pub fn render_metrics(&self, now: Time) -> Result<String, std::fmt::Error> {
        let served = self.served.iter().map(|api| self.settings.names(*api));
        let mut census =
            Census::of_process(self.is_leading(), self.check_ready(now).is_ok(), self.is_guarded(), served);
        if self.is_leading() {
            let known = self.entries.values().filter(|entry| !entry.record.queue.is_empty());
            census.count_queues(&self.dispatcher.queues);
            census.count_wrappers(&self.dispatcher.queues, known.map(|entry| (entry.owner.names, &*entry.record)), now);
        }
        self.metrics.render(&census)
    }
}
