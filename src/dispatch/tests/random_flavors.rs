//! Random flavors and lending limits, for `properties`. The flavors `a` and `b` are zones, and `any` has all nodes.

use fastrand::Rng;
use muster_api::{Flavor, QueueSpec, ResourceList};

use super::work::{Work, size};
use super::world::{World, time};

const NAMES: [&str; 3] = ["a", "b", "any"];

fn some_names(rng: &mut Rng, fewest: usize) -> Vec<&'static str> {
    let mut names = NAMES.to_vec();
    rng.shuffle(&mut names);
    names.truncate(rng.usize(fewest..=NAMES.len()));
    names
}

fn lending_limit(rng: &mut Rng, guaranteed: &ResourceList) -> ResourceList {
    let most = size(rng.u32(..3), 0);
    let limit = |resource: &String| (resource.clone(), most.get(resource));
    guaranteed
        .keys()
        .filter(|_| rng.bool())
        .map(limit)
        .collect()
}

/// Gives the root flavors, and the other queues quotas in them. Without `has_parent_limits`, only leaves get a `max`, so that
/// queues can stay parked.
pub fn add_flavors(world: &mut World, rng: &mut Rng, has_parent_limits: bool) {
    let (lends, names_gpus) = (rng.bool(), has_parent_limits && rng.u8(..6) == 0);
    let amount = |count: u32| {
        if names_gpus {
            size(0, count / 3)
        } else {
            size(count, 0)
        }
        .to_list()
    };
    let mut specs = world.queues.clone();
    specs.entry("root".into()).or_default();
    for (name, mut spec) in specs {
        let is_root = name == "root";
        let may_have_max = has_parent_limits || name.matches('.').count() > 1;
        let names = if is_root || rng.u8(..3) > 0 {
            some_names(rng, 2)
        } else {
            Vec::new()
        };
        for flavor in names {
            let mut flavor = Flavor {
                name: flavor.into(),
                ..Flavor::default()
            };
            if is_root && flavor.name != "any" {
                flavor
                    .node_selector
                    .insert("zone".into(), flavor.name.clone());
            }
            if !is_root && rng.bool() {
                flavor.guaranteed = amount(rng.u32(..7));
            }
            if may_have_max && rng.u8(..5) == 0 {
                flavor.max = amount(rng.u32(2..10));
            }
            if lends {
                flavor.lending_limit = lending_limit(rng, &flavor.guaranteed);
            }
            spec.flavors.push(flavor);
        }
        if rng.u8(..3) > 0 {
            spec.guaranteed.clear();
        }
        if lends && !is_root {
            spec.lending_limit = lending_limit(rng, &spec.guaranteed);
        }
        world.set_queue(&name, spec);
    }
}

pub fn with_flavors(work: Work, rng: &mut Rng) -> Work {
    match rng.u8(..8) {
        0 | 1 => work.accepting(&some_names(rng, 1)),
        2 => work.selecting("zone: a"),
        _ => work,
    }
}

/// Now and then puts a flavor out of stock, or changes the order of a queue's flavors. It draws nothing from `rng` in a
/// world without flavors.
pub fn disturb_flavors(world: &mut World, rng: &mut Rng) {
    if world.queues.values().all(|spec| spec.flavors.is_empty()) {
        return;
    }
    match rng.u8(..20) {
        0 => world.dispatcher.set_out_of_stock(
            NAMES[rng.usize(..NAMES.len())],
            time(world.now + rng.i64(1..30)),
        ),
        1 => {
            let (name, spec) = rng.choice(&world.queues).unwrap();
            let flavors = spec.flavors.iter().rev().cloned().collect();
            world.set_queue(
                &name.clone(),
                QueueSpec {
                    flavors,
                    ..spec.clone()
                },
            );
        }
        _ => {}
    }
}
