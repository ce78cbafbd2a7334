//! What one event costs the dispatcher alone in a large cluster. `docs/performance.md` has the method.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use fastrand::Rng;
use muster_api::{PODS, Quantity, QueueSpec, Resources, Span};
use muster_workload::view::{Key, Node};
use serde_json::{Value, json};

use super::work::{GPU, Work, group, size};
use super::world::{key, time};
use crate::{Claim, Decision, Dispatcher, End, SLICE, Standing, Ticket};

const NODES: usize = 5000;
const QUEUES: usize = 1000;
const EVENTS: usize = 2000;

fn gpus(count: u32) -> Resources {
    let mut amounts = size(8 * count, count);
    amounts.set("memory", Quantity::ONE.times(1 << 30).times(64 * count));
    amounts
}

fn queue(index: usize) -> String {
    format!("root.org{}.team{index}", index % 10)
}

struct Bench {
    dispatcher: Dispatcher,
    rng: Rng,
    declares: bool,
    now: i64,
    submitted: usize,
    /// By their real ends.
    running: BTreeSet<(i64, Key)>,
}

impl Bench {
    fn new(queue_spec: &QueueSpec, declares: bool) -> Self {
        let mut dispatcher = Dispatcher::default();
        let mut node = Node { allocatable: gpus(8), ready: true, ..Node::default() };
        node.allocatable.set(PODS, Quantity::ONE.times(110));
        (0..NODES).for_each(|index| dispatcher.set_node(&format!("node-{index:04}").into(), Some(node.clone())));
        (0..QUEUES).for_each(|index| _ = dispatcher.set_queue(&queue(index), Some(Ok(queue_spec.clone()))));
        Self { dispatcher, rng: Rng::with_seed(0), declares, now: 0, submitted: 0, running: BTreeSet::new() }
    }

    /// Each has a run timeout of its own, if any, so that no two are alike.
    fn submit(&mut self) {
        let (rng, name) = (&mut self.rng, format!("w{}", self.submitted));
        let groups = vec![group(1 << rng.u32(..4), gpus(1 << rng.u32(..4)))];
        let ticket = Ticket {
            seat: queue(rng.usize(..QUEUES)).as_str().into(),
            standing: Standing {
                priority: rng.i32(0..3),
                slope: 0.0,
                since: time(self.now),
                name: name.as_str().into(),
            },
            gang: Some(Arc::new(Work { groups, ..Work::default() }.gang())),
            run: self.declares.then(|| Span::seconds(rng.i64(600..86_400))),
            ..Ticket::default()
        };
        self.submitted += 1;
        self.dispatcher.set_ticket(&key(&name), Some(ticket));
    }

    /// Returns how many gangs were admitted.
    fn cycle(&mut self) -> usize {
        let before = self.running.len();
        for decision in self.dispatcher.cycle(time(self.now)) {
            let Decision::Admit(key) = decision else { panic!("nothing else was asked for: {decision:?}") };
            let Claim { end, admitted, .. } = self.dispatcher.bookings[&key].claim;
            let longest = if let End::By(end) = end { (end - admitted).as_millis() / 1000 } else { 86_400 };
            self.running.insert((self.now + self.rng.i64(longest / 4..=longest), key));
        }
        self.running.len() - before
    }

    fn end(&mut self) {
        let (end, key) = self.running.pop_first().unwrap();
        self.now = end;
        self.dispatcher.set_claim(&key, Claim::default());
    }

    fn timed(&mut self, event: impl FnOnce(&mut Self)) -> f64 {
        let start = Instant::now();
        event(self);
        self.cycle();
        start.elapsed().as_secs_f64() * 1000.0
    }
}

fn summary(mut milliseconds: Vec<f64>) -> Value {
    milliseconds.sort_by(f64::total_cmp);
    let at = |percent: usize| (milliseconds[(milliseconds.len() - 1) * percent / 100] * 100.0).round() / 100.0;
    json!({"p50_ms": at(50), "p99_ms": at(99), "worst_ms": at(100)})
}

fn measure(queue_spec: &QueueSpec, declares: bool, waiting: usize) -> Value {
    let mut bench = Bench::new(queue_spec, declares);
    while bench.dispatcher.line.len() < waiting {
        (bench.dispatcher.line.len()..waiting).for_each(|_| bench.submit());
        while bench.cycle() > 0 || bench.dispatcher.line.has_put_off() {}
    }
    let (mut ends, mut arrivals, mut explanations, tries) =
        (Vec::new(), Vec::new(), Vec::new(), bench.dispatcher.tries);
    let mut refreshes = Vec::new();
    for index in 0..EVENTS {
        ends.push(bench.timed(Bench::end));
        while bench.dispatcher.line.len() < waiting {
            arrivals.push(bench.timed(Bench::submit));
        }
        if index % 500 == 499 {
            let mut slices = vec![bench.timed(|bench| bench.dispatcher.refresh_explanations())];
            while slices.len() == 1 || bench.dispatcher.is_explaining() {
                slices.push(bench.timed(|bench| {
                    bench.dispatcher.reconsider(SLICE);
                    bench.cycle();
                    bench.dispatcher.take_explained(time(bench.now), SLICE);
                }));
            }
            refreshes.push(slices.iter().sum());
            explanations.extend(slices);
        }
    }
    let used = bench.dispatcher.queues.usage("root").get(GPU).milli() / 1000;
    assert!(arrivals.len() > EVENTS / 2 && bench.dispatcher.tries > tries, "the line must move");
    json!({
        "waiting": waiting, "running": bench.running.len(), "gpus_used": used, "admitted": arrivals.len(),
        "any": summary([&ends[..], &arrivals].concat()), "end": summary(ends), "arrival": summary(arrivals),
        "explanation_slice": summary(explanations), "explanation_refresh": summary(refreshes),
    })
}

#[test]
#[ignore = "a benchmark, for a release build"]
fn dispatcher_benchmark() {
    let limited = QueueSpec { max: [(GPU.to_owned(), Quantity::ONE.times(32))].into(), ..QueueSpec::default() };
    for (limit, queue_spec) in [("nodes", QueueSpec::default()), ("queues", limited)] {
        for (declares, waiting) in [(true, 5000), (true, 50_000), (false, 5000), (false, 50_000)] {
            let result = measure(&queue_spec, declares, waiting);
            println!("{}", json!({"limit": limit, "run_timeouts": declares, "result": result}));
        }
    }
}
