//! Random work of several users over hours, with predictions, `perUser`, protections and budgets. Each cycle is held to
//! the invariants and to the reference scheduler, as in `properties`.

use fastrand::Rng;
use muster_api::{Budget, PerUser, QueueSpec, Span};

use super::invariants::is_empty;
use super::properties::{LEAVES, POLICIES, any_work, any_world, for_cases, run_out};
use super::work::{Work, size, work};
use super::world::{GRACE, State, World};

fn with_limits(rng: &mut Rng) -> World {
    let mut world = any_world(rng, &POLICIES);
    for (name, mut spec) in world.queues.clone() {
        let mut sometimes = |most| (rng.u8(..6) == 0).then(|| rng.u32(1..most));
        let seconds = |count: u32| Span::seconds(count.into());
        spec.per_user = PerUser {
            max: sometimes(12).map_or_else(Default::default, |cpu| size(cpu, 0).to_list()),
            max_running: sometimes(4),
            max_pending: sometimes(4),
        };
        spec.preemption.min_run_time = sometimes(900).map(seconds);
        spec.preemption.max_wait = sometimes(900).map(seconds);
        spec.budget = sometimes(4).map(|hours| Budget {
            period: Span::seconds(86_400),
            hours: size(hours, 0).to_list(),
        });
        world.set_queue(&name, spec);
    }
    world
}

fn of_any_user(work: Work, rng: &mut Rng) -> Work {
    let (user, seconds) = (["ann", "bob", "cat"][rng.usize(..3)], 1 << rng.u32(4..13));
    let work = work.by(user).with_slope(0.0);
    if rng.bool() {
        work.declaring(4 * seconds)
    } else {
        work
    }
    .lasting(seconds)
}

/// Submits, checkpoints, deletes and restarts. Returns the CPU-seconds that were booked.
fn churn(world: &mut World, rng: &mut Rng, work: impl Fn(&mut Rng) -> Work) -> i64 {
    let mut held = 0;
    for index in 0..30 {
        let new = of_any_user(work(rng), rng);
        world.enqueue(&format!("w{index:02}"), new);
        let any = format!("w{:02}", rng.usize(..=index));
        match rng.u8(..10) {
            0 => world.end(&any),
            1 => _ = (world.cycle(), world.restart()),
            2 => world.explain(),
            3 if world.running().contains(&any.as_str()) => world.checkpoint(&any),
            _ => {}
        }
        world.settle();
        let until = world.now + rng.i64(0..400);
        while world.now < until {
            let step = world.next_event().map_or(until, |at| at.min(until)) - world.now;
            let cpu = world.dispatcher.queues().usage("root").get("cpu").milli() / 1000;
            held += step * cpu as i64;
            world.pass(step);
        }
    }
    held
}

#[test]
fn each_hour_counts_once_through_evictions_and_restarts() {
    let mut all_lost = 0;
    for_cases(16, |rng| {
        let mut world = with_limits(rng);
        let held = churn(&mut world, rng, any_work);
        let [used, lost] = world.cpu_seconds(|_| true);
        assert_eq!(used, held);
        assert!(lost <= used);
        all_lost += lost;
    });
    assert!(all_lost > 0);
}

#[test]
fn every_gang_that_could_start_in_an_empty_cluster_starts_in_the_end() {
    for_cases(24, |rng| {
        let mut world = with_limits(rng);
        let empty = world.clone();
        churn(&mut world, rng, any_work);
        run_out(&mut world);
        for (name, wrapper) in world.wrappers.clone() {
            if wrapper.state != State::Done {
                let mut alone = empty.clone();
                alone.submit(&name, wrapper.work);
                assert_eq!(alone.start(&name), None, "{name}: {:?}", world.why(&name));
            }
        }
        Vec::from_iter(world.wrappers.keys().cloned())
            .iter()
            .for_each(|name| world.end(name));
        assert!(is_empty(&world.dispatcher));
    });
}

#[test]
fn a_guarantee_comes_within_the_longest_of_max_wait_min_run_time_and_max_protection() {
    let mut waited = 0;
    for_cases(24, |rng| {
        let (mut world, owned) = (World::new(&[4, 4], &[]), rng.u32(1..=8));
        let limits = [(); 3].map(|()| rng.i64(0..1_500));
        let [max_wait, min_run_time, max_protection] = limits.map(|it| Some(Span::seconds(it)));
        let mut root = QueueSpec::default();
        let all = &mut root.preemption;
        (all.max_wait, all.min_run_time, all.max_protection) =
            (max_wait, min_run_time, max_protection);
        all.lower_priority = Some(rng.bool());
        world.set_queue("root", root);
        let guaranteed = size(owned, 0).to_list();
        world.set_queue(
            "owner",
            QueueSpec {
                guaranteed,
                ..QueueSpec::default()
            },
        );
        let borrower = |rng: &mut Rng| {
            work(LEAVES[rng.usize(..LEAVES.len())], rng.u32(1..5), 1).priority(rng.i32(0..3))
        };
        churn(&mut world, rng, borrower);
        let (submitted, first) = (world.now, rng.u32(1..=owned));
        world.enqueue("owner", work("owner", first, 1).by("ann"));
        world.enqueue_many(
            "owner",
            (owned - first) as usize,
            &work("owner", 1, 1).by("bob"),
        );
        for index in 0..16 {
            let later = of_any_user(borrower(rng), rng);
            world.enqueue(&format!("x{index:02}"), later);
            world.pass(100);
            if index % 3 == 1 {
                world.restart();
            }
        }
        let bound = limits.into_iter().max().unwrap() + 2 * GRACE;
        for name in world
            .wrappers
            .keys()
            .filter(|name| name.starts_with("owner"))
        {
            let wait = world
                .start(name)
                .map_or(i64::MAX, |start| start - submitted);
            assert!(wait <= bound, "{name} waits {wait} s with {limits:?}");
            waited += usize::from(wait > 2 * GRACE);
        }
    });
    assert!(waited > 0);
}
