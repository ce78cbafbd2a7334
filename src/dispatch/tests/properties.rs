//! Random trees, nodes and arrivals. `MUSTER_SEED` picks other ones, `MUSTER_CASES` sets how many each test runs, and
//! `MUSTER_CASE` runs one. `MUSTER_MIX` is `Plain`, `Flavors` or `Fit`, to run only those cases.

use fastrand::Rng;
use muster_api::{PolicySpec, Preemption, QueueSpec, Reason, Span};

use super::invariants::is_empty;
use super::random_fit::{add_fit, with_fit};
use super::random_flavors::{add_flavors, disturb_flavors, with_flavors};
use super::work::{Work, group, size, work};
use super::world::{GRACE, LONGEST_COMPARED, State, World, time};
use crate::Decision;
use crate::reservations::Reservation;
use muster_api::TopologyMode;

pub const LEAVES: [&str; 5] = ["a.x", "a.y", "b.x", "b.y", "c"];
pub const POLICIES: [&str; 4] = ["Backfill", "Backfill", "BestEffort", "Strict"];

pub fn rng(case: u64) -> Rng {
    let seed: u64 = std::env::var("MUSTER_SEED").map_or(0, |seed| seed.parse().unwrap());
    Rng::with_seed(seed << 32 | case)
}

pub fn for_cases(cases: u64, test: impl FnMut(&mut Rng)) {
    for_cases_and(cases, &[], test);
}

/// `rare` are later cases that reach states which the first ones do not. The upper 32 bits of a case are its seed.
fn for_cases_and(cases: u64, rare: &[u64], mut test: impl FnMut(&mut Rng)) {
    let more: u64 = std::env::var("MUSTER_CASES").map_or(cases, |cases| cases.parse().unwrap());
    let only: Option<u64> = std::env::var("MUSTER_CASE")
        .ok()
        .map(|case| case.parse().unwrap());
    let rare = rare
        .iter()
        .copied()
        .filter(|case| only.is_none() && *case >= more);
    for case in only.map_or(0..more, |case| case..case + 1).chain(rare) {
        let outcome =
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| test(&mut rng(case))));
        assert!(outcome.is_ok(), "case {case} failed");
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mix {
    Plain,
    /// With flavors, and perhaps lending limits.
    Flavors,
    /// With volumes, rules about other pods, devices and topology levels.
    Fit,
}

impl Mix {
    fn world(self, rng: &mut Rng, policies: &[&str]) -> World {
        let mut world = any_world(rng, policies);
        match self {
            Self::Plain => {}
            Self::Flavors => add_flavors(&mut world, rng, true),
            Self::Fit => add_fit(&mut world, rng),
        }
        world
    }

    fn of(self, work: Work, rng: &mut Rng) -> Work {
        match self {
            Self::Plain => work,
            Self::Flavors => with_flavors(work, rng),
            Self::Fit => with_fit(work, rng),
        }
    }

    fn work(self, rng: &mut Rng) -> Work {
        self.of(any_work(rng), rng)
    }
}

/// `cases` plain ones and half as many with flavors, each with its `rare` ones, and a quarter as many about node fit.
fn for_mixes(cases: u64, rare: [&[u64]; 2], mut test: impl FnMut(&mut Rng, Mix)) {
    for (mix, cases, rare) in [
        (Mix::Plain, cases, rare[0]),
        (Mix::Flavors, cases / 2, rare[1]),
        (Mix::Fit, cases / 4, &[]),
    ] {
        if std::env::var("MUSTER_MIX")
            .ok()
            .is_none_or(|only| only == format!("{mix:?}"))
        {
            println!("{mix:?}");
            for_cases_and(cases, rare, |rng| test(rng, mix));
        }
    }
}

fn policy(name: &str) -> Option<PolicySpec> {
    let parameters = (name != "BestEffort").then(|| ("patience".into(), "30s".into()));
    Some(PolicySpec {
        name: name.into(),
        parameters: parameters.into_iter().collect(),
    })
}

fn any_nodes(rng: &mut Rng) -> World {
    let mut world = World::default();
    (0..rng.u32(1..5))
        .for_each(|_| world.add_node(rng.u32(2..9), rng.u32(0..3), ["a", "b"][rng.usize(..2)]));
    world
}

/// Guarantees may contradict one another and the nodes.
pub fn any_world(rng: &mut Rng, policies: &[&str]) -> World {
    let mut world = any_nodes(rng);
    for name in ["root", "a", "b"].into_iter().chain(LEAVES) {
        let mut spec = QueueSpec {
            policy: policy(policies[rng.usize(..policies.len())]),
            ..QueueSpec::default()
        };
        if rng.bool() {
            spec.guaranteed = size(rng.u32(0..7), rng.u32(0..4) / 3).to_list();
        }
        if rng.u8(..4) == 0 {
            spec.max = size(rng.u32(3..16), rng.u32(0..3)).to_list();
        }
        spec.max_running = (rng.u8(..8) == 0).then(|| rng.u32(1..5));
        spec.weight = Some(rng.u8(..4).into());
        spec.usage_half_life = (rng.u8(..8) == 0).then_some(Span::seconds(60));
        spec.preemption = Preemption {
            lower_priority: Some(rng.bool()),
            reclaim: Some(rng.u8(..8) > 0),
            ..Preemption::default()
        };
        world.set_queue(name, spec);
    }
    world
}

/// It runs for ever.
pub fn any_work(rng: &mut Rng) -> Work {
    let mut work = work(LEAVES[rng.usize(..LEAVES.len())], 1, 1).priority(rng.i32(0..3));
    // These slopes are exact in binary, so that equal priorities stay equal.
    work = work.with_slope([0.0, 0.0, 0.0, 0.25, 0.0625, -0.125][rng.usize(..6)]);
    let groups = 1 + rng.u8(..6) / 5;
    work.groups = (0..groups)
        .map(|_| group(rng.u32(1..4), size(rng.u32(1..4), rng.u32(..6) / 5)))
        .collect();
    match rng.u8(..10) {
        0 | 1 => work.growing_to(rng.u32(4..8)),
        2 => work.also_in(LEAVES[rng.usize(..LEAVES.len())]),
        3 => work.on("n0"),
        4 => work.in_one_zone([TopologyMode::Required, TopologyMode::Preferred][rng.usize(..2)]),
        _ => work,
    }
}

fn ending(work: Work, rng: &mut Rng) -> Work {
    let seconds = rng.i64(1..60);
    match rng.u8(..3) {
        0 => work.lasting(seconds),
        1 => work.declaring(seconds),
        _ => work.declaring(2 * seconds).lasting(seconds),
    }
}

/// Submits, scales down, deletes and restarts, also between the two steps of a preemption.
fn churn(
    world: &mut World,
    rng: &mut Rng,
    work: impl Fn(&mut Rng) -> Work,
    mut check: impl FnMut(&World),
) {
    for index in 0..30 {
        world.enqueue(&format!("w{index:02}"), work(rng));
        disturb_flavors(world, rng);
        match rng.u8(..12) {
            0 => world.end(&format!("w{:02}", rng.usize(..=index))),
            1 => _ = (world.cycle(), world.restart()),
            2 => world.explain(),
            3..6 => continue,
            6 => {
                let name = format!("w{:02}", rng.usize(..=index));
                if world.running().contains(&name.as_str()) {
                    world.scale_down(&name, 1);
                }
            }
            _ => {}
        }
        world.settle();
        check(world);
        world.pass(rng.i64(0..8));
    }
}

/// Passes time until nothing more is due.
pub fn run_out(world: &mut World) {
    world.settle();
    for _ in 0..500 {
        let Some(next) = world.next_event() else {
            return;
        };
        world.pass(next - world.now);
    }
    panic!(
        "it does not come to rest; the last victims were {:?}",
        Vec::from_iter(world.victims.iter().rev().take(8))
    );
}

#[test]
fn every_gang_that_can_fit_starts_in_the_end_and_the_ledger_returns_to_zero() {
    for_mixes(16, [&[1 << 32 | 452, 2 << 32 | 285], &[15]], |rng, mix| {
        let mut world = mix.world(rng, &POLICIES);
        churn(&mut world, rng, |rng| ending(mix.work(rng), rng), |_| ());
        run_out(&mut world);
        for name in Vec::from_iter(world.wrappers.keys().cloned()) {
            if world.wrappers[&name].state != State::Done {
                assert_ne!(
                    world.fits(&name, &|_, _| false),
                    Some(true),
                    "{name} waits: {:?}",
                    world.why(&name)
                );
                world.end(&name);
            }
        }
        assert!(is_empty(&world.dispatcher));
    });
}

#[test]
fn with_no_new_input_it_settles_and_every_eviction_was_needed() {
    let mut checked = 0;
    for_mixes(16, [&[658, 3 << 32 | 935], &[]], |rng, mix| {
        let mut world = mix.world(rng, &POLICIES);
        churn(&mut world, rng, |rng| mix.work(rng), |_| ());
        run_out(&mut world);
        assert!(
            world
                .wrappers
                .values()
                .all(|wrapper| wrapper.state != State::Preempting)
        );
        let is_still = (0..20).any(|_| {
            world.explain();
            run_out(&mut world);
            !world.dispatcher.has_stale_explanations()
        });
        assert!(is_still, "explanations go on changing");
        checked += world.victims_checked;
    });
    assert!(checked > 0, "only {checked} victims could be judged");
}

#[test]
fn a_preemptor_starts_once_its_victims_are_gone() {
    let mut preemptors = 0;
    for_mixes(16, [&[833], &[]], |rng, mix| {
        let mut world = mix.world(rng, &POLICIES);
        let check = |world: &World| {
            let waiting = world
                .wrappers
                .iter()
                .filter(|(_, wrapper)| wrapper.state == State::Preempting);
            let mut later = None;
            for (name, wrapper) in waiting {
                let later = later.get_or_insert_with(|| {
                    let mut later = world.clone();
                    later.pass(GRACE);
                    later
                });
                assert!(
                    later.wrappers[name].starts.len() > wrapper.starts.len(),
                    "{name}: {:?}",
                    later.why(name)
                );
                preemptors += 1;
            }
        };
        churn(&mut world, rng, |rng| ending(mix.work(rng), rng), check);
    });
    assert!(preemptors > 0);
}

/// Pods of one CPU, so that the nodes' shape cannot stand in the way.
#[test]
fn a_guarantee_is_always_reachable() {
    for_cases_and(24, &[800], |rng| {
        let mut world = any_nodes(rng);
        let mut left = (world.dispatcher.queues().capacity().get("cpu").milli() / 1000) as u32;
        let (owner, owned) = (LEAVES[rng.usize(..LEAVES.len())], rng.u32(1..=left));
        left -= owned;
        for name in LEAVES {
            let cpu = if name == owner {
                owned
            } else {
                rng.u32(..=left)
            };
            left -= if name == owner { 0 } else { cpu };
            let (guaranteed, policy) = (size(cpu, 0).to_list(), policy(POLICIES[rng.usize(..4)]));
            let preemption = Preemption {
                lower_priority: Some(rng.bool()),
                ..Preemption::default()
            };
            world.set_queue(
                name,
                QueueSpec {
                    guaranteed,
                    policy,
                    preemption,
                    ..QueueSpec::default()
                },
            );
        }
        let others: Vec<_> = LEAVES.into_iter().filter(|name| *name != owner).collect();
        let borrower = |rng: &mut Rng| {
            let work = work(others[rng.usize(..4)], rng.u32(1..5), 1).priority(rng.i32(0..3));
            if rng.u8(..4) == 0 {
                work.growing_to(8)
            } else {
                work
            }
        };
        churn(&mut world, rng, borrower, |_| ());
        let first = rng.u32(1..=owned);
        world.submit("owner1", work(owner, first, 1));
        world.enqueue_many("owner2", (owned - first) as usize, &work(owner, 1, 1));
        run_out(&mut world);
        for name in world
            .wrappers
            .keys()
            .filter(|name| name.starts_with("owner"))
        {
            assert!(
                world.start(name).is_some(),
                "{name} in {owner}: {:?}",
                world.why(name)
            );
        }
        assert!(!world.victims.iter().any(|name| name.starts_with("owner")));
    });
}

/// As above, with a guarantee in one flavor. The others borrow all flavors, and some of them keep their own guarantees.
#[test]
fn a_guarantee_in_a_flavor_is_always_reachable() {
    for_cases(12, |rng| {
        let mut world = super::flavors::world(&[]);
        let (owner, owned) = (LEAVES[rng.usize(..LEAVES.len())], rng.u32(1..=4));
        let mut left = [4 - owned, 4];
        for name in LEAVES {
            let mut flavor = |index: usize| {
                let cpu = if name == owner && index == 0 {
                    owned
                } else {
                    rng.u32(..=left[index])
                };
                left[index] -= if name == owner && index == 0 { 0 } else { cpu };
                let limit = ["{}", "{cpu: 0}", "{cpu: 1}"][rng.usize(..3)];
                format!(
                    "{{name: {}, guaranteed: {{cpu: {cpu}}}, lendingLimit: {limit}}}",
                    ["slow", "fast"][index]
                )
            };
            let spec =
                muster_api::testing::yaml(&format!("flavors: [{}, {}]", flavor(1), flavor(0)));
            world.set_queue(
                name,
                QueueSpec {
                    policy: policy(POLICIES[rng.usize(..4)]),
                    ..spec
                },
            );
        }
        let others = Vec::from_iter(LEAVES.into_iter().filter(|name| *name != owner));
        let borrower = |rng: &mut Rng| {
            let work = work(others[rng.usize(..4)], rng.u32(1..4), 1).priority(rng.i32(0..3));
            if rng.u8(..4) == 0 {
                work.growing_to(8)
            } else {
                work
            }
        };
        churn(&mut world, rng, borrower, |_| ());
        world.enqueue_many("owner", owned as usize, &work(owner, 1, 1));
        run_out(&mut world);
        assert_eq!(world.count_running("owner"), owned as usize, "{owner}");
    });
}

/// One node more than the guarantees need is drained, after orphans and work in the parents have taken what they can.
#[test]
fn a_guarantee_holds_against_parents_and_orphans_and_through_a_drain() {
    let mut drained = 0;
    for_cases(24, |rng| {
        let (mut world, owned) = (World::new(&[4; 3], &[]), rng.u32(1..=6));
        let guaranteed = |cpu| QueueSpec {
            guaranteed: size(cpu, 0).to_list(),
            ..QueueSpec::default()
        };
        world.set_queue("a.x", guaranteed(owned));
        world.set_queue("b", guaranteed(8 - owned));
        world.set_queue("b.x", guaranteed(rng.u32(..40)));
        for index in 0..12 {
            let name = format!("w{index:02}");
            world.submit(
                &name,
                work(
                    ["root", "a", "a.y", "b", "b.x", "c"][rng.usize(..6)],
                    rng.u32(1..4),
                    1,
                ),
            );
            if rng.u8(..4) == 0 && world.running().contains(&name.as_str()) {
                world.orphan(&name);
            }
        }
        world.submit("owner", work("a.x", owned, 1));
        run_out(&mut world);
        assert_eq!(
            world.nodes_of("owner").len(),
            owned as usize,
            "{:?}",
            world.why("owner")
        );
        let (node, before) = (world.nodes_of("owner")[0].to_owned(), world.victims.len());
        world.drain(&node);
        run_out(&mut world);
        let places = world.wrappers.iter().map(|(name, w)| {
            (
                name,
                &w.work.queues.queue,
                w.pods.len(),
                world.nodes_of(name),
            )
        });
        assert_eq!(
            world.nodes_of("owner").len(),
            owned as usize,
            "{:?}",
            Vec::from_iter(places)
        );
        assert_eq!(world.wrappers["owner"].starts.len(), 1);
        drained += world.victims.len() - before;
    });
    assert!(drained > 0);
}

/// A twin world gets no later work. In it, all runs as long as it declared, and what declares nothing ends oldest first.
#[test]
fn backfilled_work_never_delays_the_reserved_gang() {
    let mut passed = 0;
    for_cases(60, |rng| {
        let (mut world, declares) = (any_nodes(rng), rng.bool());
        world.set_queue(
            "a",
            QueueSpec {
                max: size(rng.u32(6..30), 0).to_list(),
                ..QueueSpec::default()
            },
        );
        let any = |rng: &mut Rng, pods| {
            let work = work("a", rng.u32(1..pods), rng.u32(1..4));
            if declares {
                work.declaring(rng.i64(5..100))
            } else {
                work.lasting(100)
            }
        };
        for index in 0.. {
            world.submit(&format!("w{index:02}"), any(rng, 6));
            if world.scheduler().reservations().iter().count() > 0 || index == 30 {
                break;
            }
        }
        let Some(reserved) = world
            .scheduler()
            .reservations()
            .iter()
            .next()
            .map(|own| own.gang.key.uid.clone())
        else {
            return;
        };
        let mut twin = world.clone();
        run_out(&mut twin);
        for index in 0..15 {
            world.submit(&format!("x{index:02}"), any(rng, 3));
            world.pass(rng.i64(0..8));
        }
        run_out(&mut world);
        let start = world.start(&reserved);
        assert_eq!(start, twin.start(&reserved), "{reserved}");
        passed += (0..15)
            .filter_map(|index| world.start(&format!("x{index:02}")))
            .filter(|at| Some(*at) < start)
            .count();
    });
    assert!(passed > 10, "only {passed} gangs passed");
}

/// Every cycle checks the order. Here most gangs are alike, so that it has many to compare.
#[test]
fn no_gang_passes_one_of_its_queue_that_asks_for_the_same() {
    for_mixes(40, [&[283], &[]], |rng, mix| {
        let mut world = if rng.bool() || mix == Mix::Fit {
            mix.world(rng, &POLICIES)
        } else {
            any_nodes(rng)
        };
        let alike = |rng: &mut Rng| {
            let work = work(LEAVES[rng.usize(..3)], rng.u32(1..3), 1).priority(rng.i32(0..5));
            if rng.bool() {
                work.declaring(40)
            } else {
                work.lasting(rng.i64(20..40))
            }
        };
        churn(&mut world, rng, alike, |_| ());
        run_out(&mut world);
    });
}

fn first_move(world: &mut World) -> Option<Decision> {
    let decisions = world.dispatcher.cycle(time(world.now));
    decisions
        .into_iter()
        .find(|decision| !matches!(decision, Decision::Explain(_)))
}

/// Every cycle is compared with the reference scheduler. This test sees to it that the comparison meets each kind of
/// decision, with guarantees, preemption, slopes and topology on.
#[test]
fn the_scheduler_decides_as_the_reference_does() {
    let mut agreed = Vec::new();
    for_mixes(24, [&[], &[]], |rng, mix| {
        let mut world = mix.world(rng, &POLICIES);
        world.dispatcher.scheduler_mut().remove_search_budget();
        let gate_is_at_rest = |world: &World| {
            let mut retried = world.clone();
            retried.dispatcher.scheduler_mut().retry_gate();
            assert_eq!(first_move(&mut retried), None);
        };
        churn(
            &mut world,
            rng,
            |rng| ending(mix.work(rng), rng),
            gate_is_at_rest,
        );
        run_out(&mut world);
        agreed.append(&mut world.agreed);
    });
    let has = |is_kind: fn(&Decision) -> bool| agreed.iter().any(is_kind);
    assert!(has(
        |one| matches!(one, Decision::Admit(_, assignment) if assignment.items[0][0].domain.is_some())
    ));
    assert!(
        has(|one| matches!(one, Decision::Evict(_)))
            && has(|one| matches!(one, Decision::Shrink(..)))
    );
}

/// With so many queues that most reservations keep no nodes, and most queues are parked.
#[test]
fn the_scheduler_decides_as_the_reference_does_beyond_the_backfill_depth() {
    let mut deep_with_flavors = 0;
    for_mixes(
        16,
        [&[597, 1 << 32 | 760], &[2 << 32 | 79, 2 << 32 | 193]],
        |rng, mix| {
            let mut world = World::new(&vec![8; if mix == Mix::Plain { 4 } else { 1 }], &[]);
            world.dispatcher.scheduler_mut().remove_search_budget();
            let queue = |index: u32| format!("{}.q{index}", ["a", "b"][index as usize % 2]);
            for name in (0..12).map(queue).chain(["a".into(), "b".into()]) {
                let (is_leaf, mut spec) = (
                    name.contains('.'),
                    QueueSpec {
                        policy: policy(POLICIES[rng.usize(..4)]),
                        ..QueueSpec::default()
                    },
                );
                if is_leaf && rng.bool() {
                    spec.guaranteed = size(rng.u32(..6), 0).to_list();
                }
                if rng.u8(..3) == 0 {
                    spec.max = size(
                        if is_leaf {
                            rng.u32(3..9)
                        } else {
                            rng.u32(12..24)
                        },
                        0,
                    )
                    .to_list();
                }
                spec.preemption.lower_priority = Some(rng.bool());
                world.set_queue(
                    &name,
                    if is_leaf {
                        spec
                    } else {
                        QueueSpec {
                            policy: policy("Backfill"),
                            ..spec
                        }
                    },
                );
            }
            if mix == Mix::Flavors {
                (0..2).for_each(|_| world.add_node(8, 0, "b"));
                add_flavors(&mut world, rng, false);
            }
            if mix == Mix::Fit {
                add_fit(&mut world, rng);
            }
            let mut has_passed_depth = false;
            for index in 0..LONGEST_COMPARED + 16 {
                let work = work(
                    &queue(rng.u32(..40).min(rng.u32(..60))),
                    rng.u32(1..3),
                    1 << rng.u32(..3),
                );
                let work = mix.of(work, rng);
                disturb_flavors(&mut world, rng);
                world.enqueue(
                    &format!("w{index:03}"),
                    ending(
                        work.priority(rng.i32(0..3))
                            .with_slope([0.0, 0.125][rng.usize(..2)]),
                        rng,
                    ),
                );
                if index + 1 >= LONGEST_COMPARED {
                    world.pass(rng.i64(0..5));
                    has_passed_depth |= world
                        .scheduler()
                        .reservations()
                        .iter()
                        .any(|reservation| reservation.is_quota_only);
                }
            }
            // Each flavor, and each kind of device, has a depth of its own.
            assert!(has_passed_depth || mix != Mix::Plain);
            deep_with_flavors += usize::from(has_passed_depth && mix == Mix::Flavors);
        },
    );
    assert!(deep_with_flavors > 0 || std::env::var("MUSTER_MIX").is_ok_and(|mix| mix != "Flavors"));
}

/// Queues with no running work have the same share, so their gangs take turns by priority and age. Room comes free in
/// small pieces, which only some gangs of each parked queue can use.
#[test]
fn the_scheduler_decides_as_the_reference_does_among_parked_queues_with_equal_shares() {
    for_cases_and(16, &[75], |rng| {
        let mut queues = vec![(
            "root",
            "{policy: {name: BestEffort}, preemption: {lowerPriority: true}}",
        )];
        queues.extend(
            rng.bool()
                .then_some(("idle", "{guaranteed: {cpu: 4}, lendingLimit: {cpu: 0}}")),
        );
        let mut world = World::new(&[8, 8], &queues);
        world.dispatcher.scheduler_mut().remove_search_budget();
        for index in 0..12 {
            let running = work("busy", 1, rng.u32(1..3)).lasting(rng.i64(30..90));
            world.submit(&format!("r{index:02}"), running);
        }
        for index in 0..30 {
            let queue = format!("q{}", rng.u32(..6));
            let waiting = work(&queue, rng.u32(1..4), rng.u32(1..3)).priority(rng.i32(0..4));
            let slope = [0.0, 0.03125, 0.0625][rng.usize(..3)];
            world.enqueue(
                &format!("w{index:02}"),
                waiting.with_slope(slope).lasting(rng.i64(1..20)),
            );
            world.pass(rng.i64(0..2));
        }
        run_out(&mut world);
        assert!((0..30).all(|index| world.start(&format!("w{index:02}")).is_some()));
    });
}

/// A restart may hold other nodes, so it can free a gang that waits only for reserved room.
#[test]
fn nothing_stays_parked_that_a_rebuilt_dispatcher_would_admit() {
    for_mixes(16, [&[], &[]], |rng, mix| {
        let policies = if rng.bool() {
            &POLICIES[..]
        } else {
            &["BestEffort"]
        };
        let mut world = mix.world(rng, policies);
        let check = |world: &World| {
            let mut rebuilt = world.clone();
            rebuilt.restart();
            if let Some(Decision::Admit(key, assignment)) = first_move(&mut rebuilt) {
                let mut world = world.clone();
                world.explain();
                assert!(
                    matches!(
                        world.why(&key.uid).0,
                        Reason::RoomReserved | Reason::Preempting
                    ),
                    "{}",
                    key.uid
                );
                // A preemptor that has evicted keeps to its flavor, which its record does not store.
                let keeps_flavor = |own: &Reservation| {
                    own.claim().is_some() && own.gang.demand.flavor != assignment.flavor
                };
                assert!(
                    world
                        .scheduler()
                        .reservations()
                        .iter()
                        .any(|other| other.gang.key != key || keeps_flavor(other))
                );
            }
        };
        churn(&mut world, rng, |rng| ending(mix.work(rng), rng), check);
    });
}
