//! Muster's processes, driven as `controller/` drives the engine: their watches, their deaths and the lease.

use std::collections::BTreeMap;

use muster_api::{Span, Time};
use muster_engine::{Engine, Event, Handover, Input, Output, WatchId, unknown_handover};

use super::manifests::is_server;
use super::object::PODS;
use super::server::Watch;
use super::store::Change;
use super::trace;
use super::world::{Fault, Step, World};
use muster::internals::Options;

/// The longest that a watch is silent, in milliseconds.
const LONGEST_STALL: i64 = 20_000;

struct Stream {
    watch: Watch,
    /// When it next delivers.
    due: Option<Time>,
}

pub struct Replica {
    engine: Engine,
    streams: BTreeMap<WatchId, Stream>,
    next_run: Option<Time>,
    is_stopping: bool,
    pub calls: u32,
}

#[derive(Default)]
pub struct Replicas {
    /// `None` once it has died.
    pub all: Vec<Option<Replica>>,
    pub leader: Option<usize>,
    pub has_standby: bool,
    /// For each: up to which version it had been shown the pods, and when.
    pub pods_shown: Vec<Vec<(Time, u64)>>,
    /// What the next leader makes of the Lease.
    word: Handover,
}

impl World {
    fn start_replica(&mut self) -> usize {
        let options = Options {
            no_policy: true,
            ..Options::default()
        };
        let mut settings = options.settings().unwrap();
        // A further watch would change the course of every earlier seed.
        settings
            .dialects
            .retain(|dialect| self.has_servers || !is_server(dialect.names()));
        let engine = Engine::new(settings);
        let replica = Replica {
            engine,
            streams: BTreeMap::new(),
            next_run: None,
            is_stopping: false,
            calls: 0,
        };
        self.replicas.all.push(Some(replica));
        self.replicas.pods_shown.push(Vec::new());
        let index = self.replicas.all.len() - 1;
        self.note(|| format!("muster{index} starts"));
        self.run_soon(index, self.now());
        index
    }

    pub fn elect(&mut self) {
        if let Some((_, back)) = self.audit.absence.filter(|(_, back)| *back > self.now()) {
            return self.plan_at(back, Step::Elect);
        }
        let standby = self.replicas.all.iter().position(Option::is_some);
        let (index, now) = (standby.unwrap_or_else(|| self.start_replica()), self.now());
        let word = self.replicas.word.clone();
        self.note(|| format!("muster{index} has the lease, which says {word:?}"));
        self.replicas.all[index]
            .as_mut()
            .unwrap()
            .engine
            .lead(word, now);
        self.replicas.leader = Some(index);
        self.run_soon(index, now);
        if standby.is_some() {
            self.count("a standby takes over");
        }
        if self.replicas.has_standby && now < self.calm_from {
            self.start_replica();
        }
    }

    /// Its requests that are under way still arrive.
    pub fn crash(&mut self, index: usize) {
        if self
            .replicas
            .leader
            .take_if(|leader| *leader == index)
            .is_some()
        {
            self.note(|| format!("muster{index} dies"));
            self.replicas.all[index] = None;
            self.replicas.word = if self.replicas.has_standby {
                unknown_handover()
            } else {
                Handover::new()
            };
            // Alone, it needs no lease and is only started again.
            self.plan(
                if self.replicas.has_standby {
                    10_000..=12_400
                } else {
                    2_000..=4_000
                },
                Step::Elect,
            );
        }
    }

    /// Every process dies, and none comes for longer than any timeout.
    pub fn go_away(&mut self) {
        let Some(leader) = self.replicas.leader else {
            return;
        };
        self.audit.absence = Some((self.now(), self.within(660_000..=1_500_000)));
        self.crash(leader);
        self.replicas.all.fill_with(|| None);
    }

    /// As on SIGTERM.
    pub fn stop_leader(&mut self) {
        let Some(index) = self.replicas.leader.take() else {
            return;
        };
        self.note(|| format!("muster{index} is told to stop"));
        let replica = self.replicas.all[index].as_mut().unwrap();
        replica.is_stopping = true;
        let wait = if replica.calls > 0 { 1000 } else { 0 };
        self.plan(wait..=wait, Step::Stopped(index));
    }

    pub fn stopped(&mut self, index: usize) {
        let engine = self.replicas.all[index].take().unwrap().engine;
        if engine.is_admitting() {
            self.replicas.word = unknown_handover();
            return self.plan(10_000..=12_400, Step::Elect);
        }
        self.replicas.word = engine.handover();
        self.plan(5..=400, Step::Elect);
    }

    /// When the leader next does something by itself.
    pub fn leaders_next_run(&self) -> Option<Time> {
        self.replicas.all[self.replicas.leader?].as_ref()?.next_run
    }

    fn run_soon(&mut self, index: usize, at: Time) {
        let replica = self.replicas.all[index].as_mut().unwrap();
        if replica.next_run.is_none_or(|planned| at < planned) {
            replica.next_run = Some(at);
            self.plan_at(at, Step::Run(index));
        }
    }

    pub fn give(&mut self, index: usize, input: Input) {
        let (now, soon) = (self.now(), self.within(0..=3));
        let Some(replica) = &mut self.replicas.all[index] else {
            return;
        };
        replica.calls -= u32::from(matches!(input, Input::Replied(..)));
        replica.engine.handle(input, now);
        self.run_soon(index, soon);
    }

    pub fn run_engine(&mut self, index: usize) {
        let now = self.now();
        let is_due = |replica: &&mut Replica| replica.next_run == Some(now) && !replica.is_stopping;
        let Some(replica) = self.replicas.all[index].as_mut().filter(is_due) else {
            return;
        };
        let (outputs, next) = (replica.engine.run(now), replica.engine.next_run());
        replica.next_run = None;
        if let Some(next) = next {
            self.run_soon(index, next.max(now + Span::millis(1)));
        }
        for output in outputs {
            let replica = self.replicas.all[index].as_mut().unwrap();
            match output {
                Output::Watch(feed, collection) => {
                    replica.streams.insert(
                        feed.clone(),
                        Stream {
                            watch: Watch::new(collection),
                            due: None,
                        },
                    );
                    self.deliver_soon(index, feed, 60);
                }
                Output::Unwatch(feed) => drop(replica.streams.remove(&feed)),
                Output::Discover(kind) => self.discover(index, kind),
                Output::Send(purpose, request) => {
                    replica.calls += 1;
                    self.send(index, purpose, request);
                }
            }
        }
    }

    fn stream(&mut self, index: usize, feed: &WatchId) -> Option<&mut Stream> {
        self.replicas.all[index]
            .as_mut()
            .filter(|replica| !replica.is_stopping)?
            .streams
            .get_mut(feed)
    }

    /// Each watch lags by itself, so changes of different kinds are seen in any order.
    fn deliver_soon(&mut self, index: usize, feed: WatchId, stalls_one_in: u32) {
        let longest = match self.strikes(Fault::StaleCache, stalls_one_in) {
            true if self.one_in(3) => LONGEST_STALL,
            true => 2000,
            false => 20,
        };
        let due = self.within(1..=longest);
        if let Some(stream) = self.stream(index, &feed) {
            stream.due = Some(due);
            self.plan_at(due, Step::Deliver(index, feed));
        }
    }

    pub fn stall_pod_watches(&mut self) {
        let due = self.within(2000..=LONGEST_STALL);
        for index in 0..self.replicas.all.len() {
            let streams = self.replicas.all[index]
                .iter()
                .flat_map(|replica| &replica.streams);
            let of_pods =
                streams.filter(|(_, own)| own.watch.collection == PODS && own.due.is_none());
            let Some(feed) = of_pods.map(|(feed, _)| feed.clone()).next() else {
                continue;
            };
            if let Some(stream) = self.stream(index, &feed) {
                stream.due = Some(due);
                self.plan_at(due, Step::Deliver(index, feed));
            }
        }
    }

    pub fn wake_watches(&mut self, change: &Change) {
        let living = self
            .replicas
            .all
            .iter()
            .enumerate()
            .filter_map(|(index, replica)| Some((index, replica.as_ref()?)));
        let streams = living
            .flat_map(|(index, replica)| replica.streams.iter().map(move |stream| (index, stream)));
        let idle = streams.filter(|(_, (_, own))| {
            own.due.is_none() && own.watch.collection == change.after.id.collection
        });
        for (index, feed) in Vec::from_iter(idle.map(|(index, (feed, _))| (index, feed.clone()))) {
            if self.strikes(Fault::Relist, 15) {
                let due = self.within(800..=8000);
                let Some(stream) = self.stream(index, &feed) else {
                    continue;
                };
                (stream.watch.read, stream.due) = (None, Some(due));
                self.plan_at(due, Step::Deliver(index, feed.clone()));
                self.give(
                    index,
                    Input::Watched(
                        feed,
                        Event::Failed {
                            code: Some(410),
                            message: "too old".into(),
                        },
                    ),
                );
            } else {
                self.deliver_soon(index, feed, 8);
            }
        }
    }

    pub fn deliver(&mut self, index: usize, feed: &WatchId) {
        let (now, mut seen) = (self.now(), Vec::new());
        if self
            .stream(index, feed)
            .and_then(|stream| stream.due.take_if(|due| *due == now))
            .is_none()
        {
            return;
        }
        loop {
            let stream = self.replicas.all[index]
                .as_mut()
                .unwrap()
                .streams
                .get_mut(feed)
                .unwrap();
            let Some(event) = stream.watch.next(&self.store) else {
                break;
            };
            if stream.watch.collection == PODS && !stream.watch.is_listing() {
                self.replicas.pods_shown[index]
                    .extend(stream.watch.read.map(|version| (now, version)));
            }
            seen.extend(self.trace.is_some().then(|| trace::event(&event)));
            self.give(index, Input::Watched(feed.clone(), event));
            // The engine may run in the middle of a list, or of a burst.
            if self.one_in(6) {
                let due = self.within(1..=10);
                self.stream(index, feed).unwrap().due = Some(due);
                self.plan_at(due, Step::Deliver(index, feed.clone()));
                break;
            }
        }
        if seen.iter().any(|event| event.starts_with('v')) {
            self.note(|| format!("muster{index} sees {:?}: {}", feed.source, seen.join(" ")));
        }
    }
}
