//! Which flavor a gang gets, and what it and its queue are told. The flavors `fast` and `slow` have one zone each.

use std::sync::Arc;

use muster_api::testing::yaml;
use muster_api::{Reason, ResourceList};

use super::work::{GPU, Work, group, size, work};
use super::world::{GRACE, World, key, time};
use crate::{BookingRequest, Decision, End, PendingGang, SortKey};

pub const BOTH: &str =
    "flavors: [{name: fast, nodeSelector: {zone: fast}}, {name: slow, nodeSelector: {zone: slow}}]";
const OWNS_SLOW: &str = "flavors: [{name: fast}, {name: slow, guaranteed: {cpu: 4}}]";
const OWNS_FAST: &str = "flavors: [{name: fast, guaranteed: {cpu: 4}}, {name: slow}]";

/// One node of 4 CPUs and 2 GPUs in each flavor.
pub fn world(queues: &[(&str, &str)]) -> World {
    let mut world = World::new(&[], &[&[("root", BOTH)], queues].concat());
    world.add_node(4, 2, "fast");
    world.add_node(4, 2, "slow");
    world
}

impl World {
    pub fn flavor_of(&self, name: &str) -> Option<&str> {
        let wrapper = &self.wrappers[name];
        wrapper
            .flavor
            .as_deref()
            .filter(|_| self.running().contains(&name))
    }

    fn reserved_flavor(&self, name: &str) -> Option<&str> {
        self.scheduler()
            .reservation(&key(name))?
            .gang
            .demand
            .flavor
            .as_deref()
    }
}

fn whole_node(queue: &str, flavor: &str) -> Work {
    work(queue, 1, 4).accepting(&[flavor])
}

#[test]
fn a_gang_takes_the_first_flavor_that_has_both_quota_and_nodes() {
    let mut world = world(&[("a", "flavors: [{name: fast, max: {cpu: 3}}, {name: slow}]")]);
    world.submit("first", work("a", 1, 2));
    world.submit("over-quota", work("a", 1, 2));
    world.submit("other", work("b", 1, 2));
    world.submit("no-node", work("a", 1, 1));
    assert_eq!(
        ["first", "over-quota", "other", "no-node"].map(|name| world.flavor_of(name).unwrap()),
        ["fast", "slow", "fast", "slow"]
    );
    assert_eq!(world.nodes_of("no-node"), ["n1"]);
}

#[test]
fn a_gang_is_never_split_between_flavors_and_is_told_of_each() {
    let mut world = world(&[("a", "flavors: [{name: fast, max: {cpu: 3}}, {name: slow}]")]);
    world.submit("running", work("a", 2, 1).accepting(&["slow"]));
    world.submit("waiting", work("a", 4, 1));
    let (reason, message) = world.why("waiting");
    assert_eq!(reason, Reason::NodesFull);
    let opening = "flavor fast: queue root.a has too little room: cpu in flavor fast is short by 1 \
        (4 asked, which is more than the limit itself; 3 free of 3); flavor slow: ";
    assert!(message.starts_with(opening), "{message}");
    assert_eq!(world.reserved_flavor("waiting"), Some("slow"));
}

#[test]
fn a_wrapper_s_own_order_and_selector_narrow_the_choice() {
    let mut world = world(&[]);
    world.submit(
        "named",
        work("a", 1, 1).accepting(&["gone", "slow", "fast"]),
    );
    world.submit("selecting", work("a", 1, 1).selecting("zone: slow"));
    world.submit(
        "neither",
        work("a", 1, 1).selecting("zone: slow").accepting(&["fast"]),
    );
    assert_eq!(
        ["named", "selecting", "neither"].map(|name| world.flavor_of(name)),
        [Some("slow"), Some("slow"), None]
    );
    let (reason, message) = world.why("neither");
    assert_eq!(reason, Reason::NoSuitableNode);
    assert!(
        message.starts_with("flavor fast: its nodes have zone=fast, but "),
        "{message}"
    );
}

#[test]
fn a_flavor_applies_only_to_the_groups_that_ask_for_its_resources() {
    let mut world = world(&[(
        "a",
        &format!("flavors: [{{name: slow, max: {{{GPU}: 2}}}}]"),
    )]);
    let groups = vec![group(1, size(3, 0)), group(2, size(2, 1))];
    world.submit(
        "mixed",
        Work {
            groups,
            ..work("a", 1, 1)
        },
    );
    world.submit("plain", work("a", 1, 1));
    assert_eq!(
        (world.flavor_of("mixed"), world.nodes_of("mixed")),
        (Some("slow"), vec!["n0", "n1", "n1"])
    );
    assert_eq!(
        (world.flavor_of("plain"), world.nodes_of("plain")),
        (None, vec!["n0"])
    );
    world.end("plain");
    world.submit("named", work("a", 1, 1).accepting(&["slow"]));
    assert_eq!(world.why("named").0, Reason::NodesFull);
}

#[test]
fn work_under_a_back_end_gets_no_flavor() {
    let (mut world, mut work) = (world(&[]), work("a", 1, 1));
    Arc::make_mut(&mut work.groups[0].requirements).placed_by_backend = true;
    world.enqueue("placed", work);
    let decisions = world.dispatcher.cycle(time(0));
    assert!(
        matches!(&decisions[..], [Decision::Admit(_, assignment)] if assignment.flavor.is_none())
    );
}

#[test]
fn a_child_cannot_pass_its_parent_s_max_by_other_flavors_or_selectors() {
    let mut world = world(&[
        (
            "a",
            "flavors: [{name: fast, max: {cpu: 1}}, {name: slow, max: {cpu: 2}}]",
        ),
        (
            "a.renamed",
            "flavors: [{name: mine, nodeSelector: {zone: fast}}]",
        ),
        (
            "a.moved",
            "flavors: [{name: slow, nodeSelector: {zone: fast}, max: {cpu: 4}}]",
        ),
    ]);
    world.submit("renamed", work("a.renamed", 1, 3));
    world.submit("moved", work("a.moved", 1, 2));
    assert_eq!(
        (world.running(), world.nodes_of("moved")),
        (vec!["moved"], vec!["n1"])
    );
    assert_eq!(
        world.status("a.renamed").warnings,
        ["flavor mine is ignored, because root.a does not have it"]
    );
    assert_eq!(
        world.status("a.moved").warnings,
        [
            "max cpu 4 in flavor slow is above root.a's max of 2",
            "flavor slow's nodeSelector zone=fast gives way to root's zone=slow"
        ]
    );
}

#[test]
fn free_room_in_a_later_flavor_comes_before_an_eviction() {
    let mut world = world(&[("a", OWNS_FAST)]);
    world.submit("borrower", work("b", 1, 4));
    world.submit("first", work("a", 1, 4));
    assert_eq!(
        (world.flavor_of("first"), world.victims.len()),
        (Some("slow"), 0)
    );
    // What the queue borrows of one flavor does not use up its guarantee in another.
    world.submit("second", work("a", 1, 4));
    world.pass(GRACE);
    assert_eq!(world.flavor_of("second"), Some("fast"));
    assert_eq!(world.victims, ["borrower"]);
}

#[test]
fn a_guarantee_in_one_flavor_borrows_another_first_only_if_nobody_waits_for_it() {
    let mut alone = world(&[("a", OWNS_SLOW)]);
    alone.submit("owner", work("a", 1, 4));
    assert_eq!(alone.flavor_of("owner"), Some("fast"));

    let mut world = world(&[("a", OWNS_SLOW)]);
    world.submit("running", whole_node("c", "fast"));
    world.submit("waiting", whole_node("b", "fast"));
    world.end("running");
    world.submit("owner", work("a", 1, 4));
    assert_eq!(
        ["owner", "waiting"].map(|name| world.flavor_of(name)),
        [Some("slow"), Some("fast")]
    );
}

#[test]
fn a_gang_that_cannot_get_its_guarantee_borrows_in_its_ordinary_turn() {
    let mut world = world(&[("a", &format!("{OWNS_SLOW}\npreemption: {{reclaim: false}}"))]);
    world.submit("borrower", whole_node("c", "slow"));
    world.enqueue("older", work("b", 1, 2).accepting(&["fast"]));
    world.now += 1;
    world.enqueue("owner", work("a", 1, 2));
    let admitted = Vec::from_iter(
        world
            .cycle()
            .iter()
            .filter_map(|one| Some(one.admitted()?.uid.clone())),
    );
    assert_eq!(admitted, ["older", "owner"]);
    assert_eq!(world.flavor_of("owner"), Some("fast"));
}

#[test]
fn work_that_could_not_use_a_flavor_does_not_keep_others_from_borrowing_it() {
    let mut world = world(&[("a", OWNS_SLOW), ("c", "maxRunning: 0")]);
    world.submit("too-large", work("b", 2, 4));
    world.submit("held", work("c", 1, 1));
    world.submit("owner", work("a", 1, 4));
    assert_eq!(world.flavor_of("owner"), Some("fast"));
}

#[test]
fn a_reservation_is_for_the_flavor_that_can_start_first() {
    for (fast, slow, expected) in [
        (Some(100), Some(50), "slow"),
        (None, Some(50), "slow"),
        (None, None, "fast"),
    ] {
        let mut world = world(&[]);
        for (flavor, declared) in [("fast", fast), ("slow", slow)] {
            world.submit(
                flavor,
                Work {
                    declared,
                    ..work("b", 1, 2).accepting(&[flavor])
                },
            );
        }
        world.submit("large", work("a", 1, 4));
        assert_eq!(world.reserved_flavor("large"), Some(expected));
        world.submit("small", work("a", 1, 1));
        assert_ne!(world.flavor_of("small").unwrap(), expected);
    }
}

#[test]
fn a_preemptor_that_has_evicted_keeps_its_flavor_even_across_a_restart() {
    for restarts in [false, true] {
        let mut world = world(&[("a", "preemption: {lowerPriority: true}")]);
        world.submit("other", whole_node("b", "fast"));
        world.submit("low", work("a", 1, 4));
        world.submit("high", work("a", 1, 4).priority(1));
        assert_eq!(world.victims, ["low"]);
        world.end("other");
        if restarts {
            world.enqueue("lower", whole_node("a", "fast"));
            world.settle();
            world.restart();
        }
        world.pass(GRACE);
        assert_eq!(
            (world.flavor_of("high"), world.victims.len()),
            (Some("slow"), 1)
        );
    }
}

#[test]
fn a_returning_gang_waits_for_its_last_flavor() {
    let mut world = world(&[]);
    let (gang, queues) = (work("a", 1, 4).gang(), work("a", 1, 4).queues);
    world.submit("stopping", whole_node("a", "slow"));
    let pods = Vec::from_iter(
        world.wrappers["stopping"]
            .pods
            .iter()
            .map(|(_, pod)| pod.clone()),
    );
    let stopping = BookingRequest {
        queues: queues.clone(),
        flavor: Some("slow".into()),
        end: End::Now,
        unbooked_pods: pods.clone(),
        ..BookingRequest::default()
    };
    let pending = PendingGang {
        queues,
        sort_key: SortKey::default(),
        gang: Some(Arc::new(gang)),
        preempting: true,
        returning: true,
        last_flavor: Some("slow".into()),
        ..PendingGang::default()
    };
    let (dispatcher, key) = (&mut world.dispatcher, key("stopping"));
    dispatcher.set_booking(&key, stopping);
    dispatcher.set_pending(&key, Some(pending));
    assert!(
        dispatcher
            .cycle(time(1))
            .iter()
            .all(|decision| decision.admitted().is_none())
    );
    dispatcher.set_pod(Some(&pods[0]), None);
    dispatcher.set_booking(&key, BookingRequest::default());
    let decisions = dispatcher.cycle(time(2));
    assert!(
        matches!(&decisions[..], [Decision::Admit(_, assignment)] if assignment.flavor.as_deref() == Some("slow"))
    );
}

#[test]
fn a_flavor_that_is_out_of_stock_goes_last_until_its_time() {
    let mut world = world(&[("a", OWNS_FAST)]);
    world.dispatcher.set_out_of_stock("fast", time(60));
    world.dispatcher.set_out_of_stock("fast", time(30));
    assert_eq!(world.dispatcher.next_cycle(), Some(time(60)));
    assert_eq!(
        world.status("a").flavors[0].out_of_stock_until,
        Some(time(60))
    );
    world.enqueue("waiting", work("b", 1, 1).accepting(&["slow"]));
    world.submit("first", work("a", 1, 2));
    world.submit("second", work("a", 1, 2));
    world.dispatcher.take_changed_queues();
    world.pass(60);
    assert!(world.dispatcher.take_changed_queues().contains("root.a"));
    world.submit("later", work("a", 1, 1));
    assert_eq!(
        ["first", "second", "later"].map(|name| world.flavor_of(name).unwrap()),
        ["slow", "fast", "fast"]
    );
    assert_eq!(world.status("a").flavors[0].out_of_stock_until, None);
}

#[test]
fn waiting_gangs_follow_a_change_of_their_queue_s_flavors() {
    let mut world = world(&[("a", "flavors: [{name: fast}]")]);
    world.submit("running", work("a", 1, 4));
    world.submit("waiting", work("a", 1, 4));
    assert_eq!(world.reserved_flavor("waiting"), Some("fast"));
    world.set_queue("a", yaml("{}"));
    world.settle();
    assert_eq!(world.flavor_of("waiting"), Some("slow"));
}

#[test]
fn status_shows_usage_by_flavor_and_no_charged_names() {
    let mut world = world(&[(
        "a",
        "flavors: [{name: fast, guaranteed: {cpu: 1}, max: {cpu: 3}}, {name: slow}]",
    )]);
    world.submit("first", work("a", 1, 3));
    world.submit("second", work("a", 1, 2));
    let (status, list) = (world.status("a"), yaml::<ResourceList>);
    let flavors = Vec::from_iter(
        status
            .flavors
            .iter()
            .map(|one| (one.name.as_str(), one.usage.clone(), one.borrowed.clone())),
    );
    assert_eq!(
        flavors,
        [
            ("fast", list("{cpu: 3, pods: 1}"), list("cpu: 2")),
            ("slow", list("{cpu: 2, pods: 1}"), list("{}"))
        ]
    );
    assert_eq!(
        (status.usage, status.borrowed, status.fair_share),
        (list("{cpu: 5, pods: 2}"), list("cpu: 2"), list("cpu: 8"))
    );
    assert_eq!(status.summary, "cpu in flavor fast 3/3");
}

#[test]
fn shares_compare_usage_whatever_its_flavor() {
    let mut world = world(&[]);
    world.submit("a1", work("a", 1, 1).accepting(&["fast"]));
    world.submit("b1", work("b", 1, 2).accepting(&["slow"]));
    world.enqueue("b2", work("b", 1, 3));
    world.now += 1;
    world.submit("a2", work("a", 1, 3));
    assert_eq!(world.running(), ["a1", "a2", "b1"]);
}

#[test]
fn a_plain_guarantee_beside_guarantees_by_flavor_is_a_contradiction() {
    let world = world(&[
        ("a", OWNS_FAST),
        ("b", "guaranteed: {cpu: 4}"),
        (
            "c",
            &format!("{OWNS_SLOW}\nmax: {{cpu: 2}}\nnodeSelector: {{zone: slow}}"),
        ),
    ]);
    assert!(world.status("a").warnings.is_empty());
    assert_eq!(
        world.status("b").warnings,
        [
            "guaranteed cpu covers no work in flavor fast or slow, which is guaranteed to sibling queues: give the guarantee by flavor"
        ]
    );
    assert_eq!(
        world.status("c").warnings,
        ["guaranteed cpu 4 in flavor slow is above its own max of 2"]
    );
}

#[test]
fn an_inquiry_answers_for_each_flavor_and_first_for_the_nearest() {
    let mut world = world(&[("a", "flavors: [{name: fast, max: {cpu: 3}}, {name: slow}]")]);
    world.submit("running", work("b", 1, 2).accepting(&["slow"]));
    world.submit("waiting", work("a", 4, 1));
    let key = key("waiting");
    let pending = world.scheduler().pending().get(&key).unwrap();
    let inquiry = world.dispatcher.inquiry(
        &key,
        pending,
        pending.gang.as_ref().unwrap(),
        time(world.now),
    );
    let of_flavor = |one: &crate::Inquiry| {
        let holders = Vec::from_iter(
            one.holders()
                .into_iter()
                .map(|holder| holder.key.uid.to_string()),
        );
        (
            one.flavor().unwrap().to_owned(),
            one.needs().len(),
            one.groups()[0].room,
            holders,
        )
    };
    let (fast, slow) = (
        ("fast".into(), 1, Some(4), vec![]),
        ("slow".into(), 0, Some(2), vec!["running".into()]),
    );
    assert_eq!(of_flavor(&inquiry), slow);
    assert_eq!(
        Vec::from_iter(inquiry.flavors().iter().map(of_flavor)),
        [fast, slow]
    );
    assert_eq!(inquiry.remedies().smaller.map(|(_, count)| count), Some(3));
}

#[test]
fn unknown_flavors_are_named_with_those_that_exist() {
    let spec = world(&[]).dispatcher.queues().effective_spec("root.a");
    assert_eq!(spec.flavors.unknown("root.a", &["slow"]), None);
    assert_eq!(
        spec.flavors.unknown("root.a", &["slow", "fats"]).as_deref(),
        Some("queue root.a has no flavor fats: its flavors are fast, slow")
    );
}
