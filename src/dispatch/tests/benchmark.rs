//! What one cycle costs the dispatcher alone in a large cluster. `docs/reference/performance.md` has the method.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use fastrand::Rng;
use muster_api::{
    Flavor, PODS, Preemption, Quantity, QueueSpec, Reason, ResourceList, Resources, Span, Time,
};
use muster_workload::devices::{DeviceCatalog, PodDevices, class_resource};
use muster_workload::resources::DeviceClaimName;
use muster_workload::view::{Key, Node};
use serde_json::{Value, json};
use smol_str::SmolStr;

use super::placement_benchmark;
use super::work::{GPU, Work, group, size};
use super::world::{key, time};
use crate::{BookingRequest, Decision, Dispatcher, EXPLANATION_SLICE, End, PendingGang, SortKey};

const NODES: usize = 5000;
const QUEUES: usize = 1000;
const LENDERS: usize = 100;
const WAITING: usize = 50_000;
const ENDS: usize = 2000;
/// No time passes between an event's cycles. Gangs that lost nothing would earn no protection, and evict one another for ever.
const LEAST_LOSS: Span = Span::seconds(1);

fn gpus(count: u32) -> Resources {
    let mut amounts = size(8 * count, count);
    amounts.set("memory", Quantity::ONE.times(1 << 30).times(64 * count));
    amounts
}

fn claiming(catalog: &DeviceCatalog, pods: u32, devices: u32, needs_rack: bool) -> Work {
    let mut group = group(pods, size(8 * devices, 0));
    let claim = DeviceClaimName {
        resource_claim_template_name: Some(format!("t{devices}").into()),
        ..DeviceClaimName::default()
    };
    let info = Arc::make_mut(&mut Arc::make_mut(&mut group.requirements).info);
    info.devices = PodDevices::named(&[claim]).map(Arc::new);
    *info = info.with_devices(catalog).unwrap();
    let work = Work {
        groups: vec![group],
        ..Work::default()
    };
    work.with_topology(
        &["block", "rack", "kubernetes.io/hostname"],
        "null",
        if needs_rack { "key: rack" } else { "null" },
    )
}

fn queue(index: usize) -> String {
    format!("root.org{}.team{index}", index % 10)
}

fn flavor(index: u32) -> String {
    format!("model-{index}")
}

/// Moves a spec's quotas into flavors.
fn divided(spec: &QueueSpec, flavors: u32) -> QueueSpec {
    let part = |list: &ResourceList| {
        Resources::from(list)
            .scaled(1.0 / f64::from(flavors))
            .to_list()
    };
    let one = |index| Flavor {
        name: flavor(index),
        node_selector: [("model".into(), flavor(index))].into(),
        guaranteed: part(&spec.guaranteed),
        max: part(&spec.max),
        lending_limit: part(&spec.lending_limit),
        ..Flavor::default()
    };
    QueueSpec {
        flavors: (0..flavors).map(one).collect(),
        preemption: spec.preemption,
        ..QueueSpec::default()
    }
}

#[derive(Clone, Copy)]
struct Setup {
    /// Each queue's `max` stops gangs, while nodes are free. Otherwise the nodes are full.
    has_max: bool,
    has_run_timeouts: bool,
    /// Guarantees, preemption by priority, and slopes.
    has_sharing: bool,
    /// The guarantees add up to all that the queues can use, so that most parent queues are below theirs.
    is_all_guaranteed: bool,
    /// The nodes, and each queue's guarantee and `max`, are divided evenly among so many flavors.
    flavors: u32,
    /// Every tenth queue lends only half of its guarantee.
    has_lending_limits: bool,
    /// Those queues have no work, so that the other half stays free.
    are_lenders_idle: bool,
    /// The GPUs are devices that pods claim, and one gang in four requires a rack.
    has_devices: bool,
}

impl Setup {
    fn gpu(self) -> SmolStr {
        if self.has_devices {
            class_resource("gpu")
        } else {
            GPU.into()
        }
    }
}

struct Job {
    pending: PendingGang,
    /// Since when it runs, and when it really ends.
    runs: Option<(Time, Time)>,
    lost: Span,
}

/// Stands in for the engine. A victim is gone at once, and waits again.
struct Bench {
    dispatcher: Dispatcher,
    setup: Setup,
    catalog: DeviceCatalog,
    rng: Rng,
    now: Time,
    submitted: usize,
    jobs: BTreeMap<Key, Job>,
    ends: BTreeSet<(Time, Key)>,
    admitted: usize,
    evicted: usize,
    /// The milliseconds of each cycle, with the changes that came before it.
    cycles: Vec<f64>,
    changes_began: Instant,
}

impl Bench {
    fn new(setup: Setup) -> Self {
        let amount = |count| [(setup.gpu().into(), Quantity::ONE.times(count))].into();
        let mut spec = QueueSpec {
            max: if setup.has_max {
                amount(32)
            } else {
                Default::default()
            },
            ..QueueSpec::default()
        };
        if setup.has_sharing {
            spec.guaranteed = amount(
                if setup.has_max { 32 } else { 40 } - if setup.is_all_guaranteed { 0 } else { 4 },
            );
            spec.preemption = Preemption {
                lower_priority: Some(true),
                ..Preemption::default()
            };
        }
        let (mut dispatcher, mut node) = (
            Dispatcher::default(),
            Node {
                allocatable: gpus(8),
                ready: true,
                ..Node::default()
            },
        );
        node.allocatable.set(PODS, Quantity::ONE.times(110));
        let mut catalog = DeviceCatalog::default();
        if setup.has_devices {
            let cluster = placement_benchmark::cluster();
            (dispatcher, catalog) = (cluster.dispatcher, cluster.devices.catalog);
        }
        for index in (0..NODES).filter(|_| !setup.has_devices) {
            if let Some(model) = (index as u32).checked_rem(setup.flavors) {
                node.labels.insert("model".into(), flavor(model));
            }
            dispatcher.set_node(&format!("node-{index:04}").into(), Some(node.clone()));
        }
        for index in 0..QUEUES {
            let mut spec = spec.clone();
            if setup.has_lending_limits && index < LENDERS {
                spec.lending_limit = Resources::from(&spec.guaranteed).scaled(0.5).to_list();
            }
            let spec = if setup.flavors > 0 {
                divided(&spec, setup.flavors)
            } else {
                spec
            };
            dispatcher.set_queue(&queue(index), Some(Ok(spec)));
        }
        let (jobs, ends, cycles) = Default::default();
        Self {
            dispatcher,
            catalog,
            setup,
            rng: Rng::with_seed(0),
            now: time(0),
            submitted: 0,
            jobs,
            ends,
            admitted: 0,
            evicted: 0,
            cycles,
            changes_began: Instant::now(),
        }
    }

    fn waiting(&self) -> usize {
        self.jobs.len() - self.ends.len()
    }

    fn submit(&mut self) {
        let (rng, name) = (&mut self.rng, format!("w{}", self.submitted));
        let (pods, each) = (1 << rng.u32(..4), 1 << rng.u32(..4));
        let mut work = Work {
            groups: vec![group(pods, gpus(each))],
            ..Work::default()
        };
        if self.setup.has_devices {
            work = claiming(&self.catalog, pods, each, rng.u8(..4) == 0);
        }
        // Half of the gangs gain up to one level of priority in ten minutes, each at a rate of its own.
        let slope = if self.setup.has_sharing && rng.bool() {
            rng.f64() / 600.0
        } else {
            0.0
        };
        let first_queue = usize::from(self.setup.are_lenders_idle) * LENDERS;
        let names_flavor = self.setup.flavors > 0 && rng.u8(..4) == 0;
        let pending = PendingGang {
            flavors: Vec::from_iter(
                names_flavor.then(|| flavor(rng.u32(..self.setup.flavors)).into()),
            ),
            queues: queue(rng.usize(first_queue..QUEUES)).as_str().into(),
            sort_key: SortKey {
                priority: rng.i32(0..3),
                slope,
                since: self.now,
                name: name.as_str().into(),
                ..SortKey::default()
            },
            gang: Some(Arc::new(work.gang())),
            run: self
                .setup
                .has_run_timeouts
                .then(|| Span::seconds(rng.i64(600..86_400))),
            ..PendingGang::default()
        };
        self.submitted += 1;
        self.dispatcher
            .set_pending(&key(&name), Some(pending.clone()));
        self.jobs.insert(
            key(&name),
            Job {
                pending,
                runs: None,
                lost: Span::ZERO,
            },
        );
    }

    fn end_one(&mut self) {
        let (end, key) = self.ends.pop_first().unwrap();
        self.now = end;
        self.jobs.remove(&key);
        self.dispatcher.set_booking(&key, BookingRequest::default());
    }

    fn carry_out(&mut self, decision: &Decision) {
        let (key, now) = (decision.key(), self.now);
        let job = self.jobs.get_mut(key).unwrap();
        match decision {
            Decision::Admit(_, assignment) => {
                let PendingGang {
                    queues,
                    sort_key,
                    gang,
                    run,
                    ..
                } = job.pending.clone();
                let longest = run.map_or(86_400, |run| run.as_millis() / 1000);
                let (gang, spec) = (
                    gang.unwrap(),
                    self.dispatcher.queues().effective_spec(&queues.queue),
                );
                let flavored = assignment
                    .flavor
                    .as_ref()
                    .and_then(|name| spec.flavors.apply(&gang, name));
                let (gang, end) = (
                    flavored.map_or_else(|| Arc::unwrap_or_clone(gang), |flavored| flavored.gang),
                    run.map_or(End::Unknown, |run| End::By(now + run)),
                );
                job.runs = Some((
                    now,
                    now + Span::seconds(self.rng.i64(longest / 4..=longest)),
                ));
                self.ends
                    .extend(job.runs.map(|(_, end)| (end, key.clone())));
                self.dispatcher.set_booking(
                    key,
                    BookingRequest {
                        queues,
                        sort_key,
                        gang,
                        end,
                        flavor: assignment.flavor.clone(),
                        running: true,
                        admitted: now,
                        lost: job.lost,
                        ..Default::default()
                    },
                );
                self.admitted += 1;
            }
            Decision::Evict(_) => {
                let (since, end) = job.runs.take().unwrap();
                self.ends.remove(&(end, key.clone()));
                let loss = (now - since).max(LEAST_LOSS);
                job.lost = Span::millis(job.lost.as_millis() + loss.as_millis());
                job.pending.preempting = false;
                self.dispatcher.set_booking(key, BookingRequest::default());
                self.dispatcher.set_pending(key, Some(job.pending.clone()));
                self.evicted += 1;
            }
            Decision::Preempt(_) | Decision::Explain(_) => {
                job.pending.preempting = self
                    .dispatcher
                    .why(key)
                    .is_some_and(|why| why.reason == Reason::Preempting);
                self.dispatcher.set_pending(key, Some(job.pending.clone()));
            }
            Decision::Shrink(..) | Decision::Release(..) => {
                panic!("there are no pods: {decision:?}")
            }
        }
    }

    /// Runs cycles until one decides nothing and no search for victims is left over.
    fn settle(&mut self) {
        loop {
            let decisions = self.dispatcher.cycle(self.now);
            self.cycles
                .push(self.changes_began.elapsed().as_secs_f64() * 1000.0);
            self.changes_began = Instant::now();
            decisions
                .iter()
                .for_each(|decision| self.carry_out(decision));
            if decisions.is_empty() && !self.dispatcher.scheduler().has_deferred_searches() {
                return;
            }
        }
    }

    /// Returns the milliseconds of each cycle that follows an event.
    fn after(&mut self, event: impl FnOnce(&mut Self)) -> Vec<f64> {
        self.changes_began = Instant::now();
        event(self);
        self.settle();
        std::mem::take(&mut self.cycles)
    }

    /// Returns the milliseconds of each slice.
    fn explain(&mut self) -> Vec<f64> {
        let mut slices = Vec::new();
        self.dispatcher.refresh_explanations();
        while self.dispatcher.is_explaining() {
            let start = Instant::now();
            self.dispatcher.request_messages(EXPLANATION_SLICE);
            self.dispatcher
                .cycle(self.now)
                .iter()
                .for_each(|decision| self.carry_out(decision));
            self.dispatcher.take_explained(self.now, EXPLANATION_SLICE);
            slices.push(start.elapsed().as_secs_f64() * 1000.0);
        }
        self.after(|_| ());
        slices
    }
}

fn summary(milliseconds: impl IntoIterator<Item = f64>) -> Value {
    let mut sorted = Vec::from_iter(milliseconds);
    sorted.sort_by(f64::total_cmp);
    let at = |percent: usize| (sorted[(sorted.len() - 1) * percent / 100] * 100.0).round() / 100.0;
    json!({"count": sorted.len(), "p50_ms": at(50), "p99_ms": at(99), "worst_ms": at(100)})
}

fn measure(setup: Setup) -> Value {
    let mut bench = Bench::new(setup);
    while bench.waiting() < WAITING {
        bench.after(|bench| (bench.waiting()..WAITING).for_each(|_| bench.submit()));
    }

    let (mut events, mut refreshes) = (Vec::new(), Vec::new());
    (bench.admitted, bench.evicted) = (0, 0);
    let tries = bench.dispatcher.scheduler().tries();
    for index in 1..=ENDS {
        events.push(bench.after(Bench::end_one));
        while bench.waiting() < WAITING {
            events.push(bench.after(Bench::submit));
        }
        refreshes.extend((index % 500 == 0).then(|| bench.explain()));
    }
    assert!(
        bench.admitted > ENDS / 2 && (bench.evicted > 0) == setup.has_sharing,
        "the queues must move"
    );
    json!({
        "limit": if setup.has_max { "max" } else { "nodes" }, "run_timeouts": setup.has_run_timeouts, "sharing": setup.has_sharing, "all_guaranteed": setup.is_all_guaranteed,
        "devices": setup.has_devices, "flavors": setup.flavors, "lending_limits": setup.has_lending_limits,
        "running": bench.ends.len(), "gpus_used": bench.dispatcher.queues().usage("root").get(&setup.gpu()).milli() / 1000,
        "admitted": bench.admitted, "evicted": bench.evicted, "tries": bench.dispatcher.scheduler().tries() - tries,
        "first_cycle_after_event": summary(events.iter().map(|cycles| cycles[0])),
        "any_cycle": summary(events.concat()),
        "all_cycles_of_event": summary(events.iter().map(|cycles| cycles.iter().sum())),
        "explanation_slice": summary(refreshes.concat()),
        "explanation_refresh": summary(refreshes.iter().map(|slices| slices.iter().sum())),
    })
}

/// `MUSTER_SETUP` picks one setup by its number, from 0.
#[test]
#[ignore = "a benchmark, for a release build"]
fn dispatcher_benchmark() {
    let only: Option<u8> = std::env::var("MUSTER_SETUP")
        .ok()
        .map(|number| number.parse().unwrap());
    for number in only.map_or(0..25, |number| number..number + 1) {
        let setup = Setup {
            has_sharing: !(8..12).contains(&number),
            flavors: match number {
                ..12 | 18.. => 0,
                16 => 4,
                _ => 2,
            },
            has_lending_limits: number == 17 || number >= 22,
            are_lenders_idle: number >= 24,
            has_devices: (18..22).contains(&number),
            is_all_guaranteed: (4..8).contains(&number),
            has_max: number & 2 != 0 && number < 22,
            has_run_timeouts: number & 1 == 0,
        };
        println!("{}", measure(setup));
    }
}
