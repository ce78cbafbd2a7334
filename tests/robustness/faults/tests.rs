//! Runs seeds, and says which broke a promise.

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use strum::VariantArray;

use super::hardware::FIRST_HARDWARE_SEED;
use super::manifests::{Form, is_server};
use super::plain::{FIRST_PLAIN_SEED, Plain};
use super::promises::Audit;
use super::world::{FIRST_SERVER_SEED, FIRST_USER_SEED, Fault, Tally, World};

const FIXED: Range<u64> = 0..50;
const FIXED_PLAIN: Range<u64> = FIRST_PLAIN_SEED..FIRST_PLAIN_SEED + 10;
const FIXED_HARDWARE: Range<u64> = FIRST_HARDWARE_SEED..FIRST_HARDWARE_SEED + 8;
const FIXED_USERS: Range<u64> = FIRST_USER_SEED..FIRST_USER_SEED + 8;
const FIXED_SERVERS: Range<u64> = FIRST_SERVER_SEED..FIRST_SERVER_SEED + 8;
/// Each exercises something that few seeds do.
const RARE: &[u64] = &[
    188, 2000024, 2000041, 2000057, 2000063, 2000110, 2000220, 2000225, 2000463, 2000465,
];
/// Each has shown a bug.
const KEPT: &[u64] = &[
    89, 99, 105, 112, 170, 189, 252, 288, 588, 611, 1043, 1111, 1352, 1689, 2379, 2505, 2513, 2550,
    2977, 3132, 3195, 3492, 5102, 5475, 5564, 6543, 6544, 9785, 10442, 10549, 13699, 17592, 17828,
    18795, 19003, 1000045, 1000112, 1000147, 1000148, 1000152, 1000181, 1000239, 1000246, 1000264,
    1000581, 1000624, 1000861, 1001113, 1001239, 1001404, 1002069, 1002830, 1003508, 1003963,
    1003970, 1004203, 1005496, 1005582, 2000012, 2000120, 2000721, 2001211, 2001855, 3000078,
    3000090, 3000117, 3000185, 4000053,
];

fn run(seed: u64, traced: bool) -> World {
    let mut world = World::new(seed, traced);
    if catch_unwind(AssertUnwindSafe(|| world.play())).is_err() {
        world.fail("no panic", "see its message above".into());
    }
    world
}

/// Returns what the seeds have exercised. Fails with the trace of the first that broke a promise.
fn run_all(seeds: impl Iterator<Item = u64>) -> Tally {
    let (mut tally, mut broken) = (Tally::new(), BTreeMap::<_, Vec<_>>::new());
    for seed in seeds {
        if seed % 1000 == 999 {
            println!("reached seed {seed}");
        }
        let world = run(seed, false);
        world
            .tally
            .into_iter()
            .for_each(|(what, count)| *tally.entry(what).or_default() += count);
        for (check, words) in world.breaches {
            println!("seed {seed} breaks \"{check}\": {words}");
            broken.entry(check).or_default().push(seed);
        }
    }
    if let Some(seed) = broken.values().flatten().min() {
        println!("{}", run(*seed, true).trace.unwrap());
        panic!(
            "above is the trace of seed {seed}, which MUSTER_SEEDS={seed} replays. By check: {broken:?}"
        );
    }
    tally
}

#[test]
fn the_fixed_seeds_keep_every_promise_and_exercise_everything() {
    let seeds = FIXED
        .chain(FIXED_PLAIN)
        .chain(FIXED_HARDWARE)
        .chain(FIXED_USERS)
        .chain(FIXED_SERVERS)
        .chain(RARE.iter().chain(KEPT).copied());
    // This is the longest test, so it uses two cores.
    let tally = std::thread::scope(|scope| {
        let odd = scope.spawn(|| run_all(seeds.clone().skip(1).step_by(2)));
        let mut tally = run_all(seeds.clone().step_by(2));
        for (what, count) in odd.join().unwrap() {
            *tally.entry(what).or_default() += count;
        }
        tally
    });
    let dialects = Audit::default()
        .dialects
        .into_iter()
        .filter(|dialect| !is_server(dialect.names()))
        .map(|dialect| dialect.names().api_version());
    let forms = Form::VARIANTS
        .iter()
        .copied()
        .filter(|form| !matches!(form, Form::Endless | Form::Replicas))
        .map(|form| format!("{form:?}"));
    let completed = dialects
        .chain(forms)
        .chain(
            Plain::VARIANTS
                .iter()
                .filter(|kind| **kind != Plain::Deployment)
                .map(|kind| format!("{kind:?}")),
        )
        .chain(["Kueue".into()])
        .map(|what| format!("completed {what}"));
    let states = [
        "Pending",
        "Starting",
        "Running",
        "RunningHoldCompletion",
        "Suspended",
        "Requeuing",
        "Failed",
    ];
    let reasons = [
        "Preempted",
        "Disrupted",
        "ItemFailed",
        "ItemMissing",
        "NameTaken",
        "SpecChanged",
    ];
    let others = [
        "runs SparkConnect",
        "runs SparkCluster",
        "later admission",
        "extra pod",
        "a standby takes over",
        "reply 409",
        "usage at rest",
        "history at rest",
        "notice",
        "reclaim",
        "eviction by priority",
        "a node dies for good",
        "a pod never stops",
        "a pod starts beside one that is stopping",
        "a status that cannot be stored",
        "plain work evicts",
        "running work is adopted",
        "a gang's pod is replaced",
        "admission in a later flavor",
        "admission beside an unlent guarantee",
        "devices are allocated",
        "a released pod is checked against its plan",
        "pods share a domain after a node is lost",
        "pods share a slice after a node is lost",
        "work starts on provisioned nodes",
        "a request is Failed",
        "reason ProvisioningFailed",
    ];
    let wanted = completed
        .chain(
            Fault::VARIANTS
                .iter()
                .map(|fault| format!("fault {fault:?}")),
        )
        .chain(states.map(|state| format!("state {state}")))
        .chain(reasons.map(|reason| format!("reason {reason}")))
        .chain(
            ["QueueMaxReached", "QueueClosed", "GangIncomplete"]
                .map(|reason| format!("waits with {reason}")),
        )
        .chain(others.map(String::from));
    let unseen: Vec<_> = wanted.filter(|what| !tally.contains_key(what)).collect();
    assert!(
        unseen.is_empty(),
        "no seed exercised {unseen:?}, only {tally:#?}"
    );
}

#[test]
fn one_seed_gives_one_trace() {
    let trace = |seed| run(seed, true).trace.unwrap();
    for seed in (0..4)
        .chain(FIXED_PLAIN.take(2))
        .chain(FIXED_HARDWARE.take(2))
    {
        assert!(trace(seed) == trace(seed), "seed {seed} took two courses");
    }
    assert!(trace(0) != trace(1));
}

#[test]
#[ignore = "it runs only the seeds in MUSTER_SEEDS, such as 7 or 0..100000"]
fn chosen_seeds_keep_every_promise() {
    let chosen = std::env::var("MUSTER_SEEDS").unwrap_or("0..0".into());
    let (first, end) = chosen
        .split_once("..")
        .map_or((&*chosen, None), |(first, end)| (first, Some(end)));
    let first: u64 = first.parse().unwrap();
    run_all(first..end.map_or(first + 1, |end| end.parse().unwrap()))
        .iter()
        .for_each(|(what, count)| println!("{count:9} {what}"));
}
