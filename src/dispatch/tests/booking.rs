//! The ledger, the waiting gangs and the gate, call by call.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_api::testing::{amounts, seeded, yaml};
use muster_api::{PODS, Quantity, Reason, Resources, Span, Time, WrapperStatus};
use muster_workload::resources::EffectiveResources;
use muster_workload::testing::{job, raw, try_validate};
use muster_workload::view::{Gate, Key, Node, Pod, PodInfo, Quota};
use proptest::prelude::*;

use crate::model::GangItem;

use super::invariants::{is_empty, used_on_nodes};
use crate::*;

fn key(name: &str) -> Key {
    Key {
        namespace: "team".into(),
        uid: name.into(),
    }
}

fn info(requests: &str) -> Arc<PodInfo> {
    let size = EffectiveResources {
        requests: amounts(requests),
        ..EffectiveResources::default()
    };
    Arc::new(PodInfo::new(
        "team",
        BTreeMap::new(),
        &Default::default(),
        size,
    ))
}

fn gang(pods: u32, requests: &str) -> Gang {
    let requirements = Arc::new(PodRequirements {
        info: info(requests),
        ..PodRequirements::default()
    });
    let groups = vec![TaskGroupBooking {
        requirements,
        count: pods,
        ..TaskGroupBooking::default()
    }];
    Gang {
        items: vec![GangItem {
            groups,
            due: true,
            may_start: true,
            ..GangItem::default()
        }],
    }
}

/// A dispatcher whose wrappers are named by their UID, and all wait in `root.a`.
#[derive(Default)]
struct Bench(Dispatcher);

impl Bench {
    fn new(queue: &str, node_cpus: &[u32]) -> Self {
        let mut bench = Self::default();
        bench.0.set_queue("root.a", Some(Ok(yaml(queue))));
        node_cpus
            .iter()
            .enumerate()
            .for_each(|(index, cpu)| bench.node(&format!("n{index}"), Some(*cpu)));
        bench
    }

    fn node(&mut self, name: &str, cpu: Option<u32>) {
        let node = |cpu| Node {
            allocatable: amounts(&format!("{{cpu: {cpu}, pods: 110}}")),
            ready: true,
            ..Node::default()
        };
        self.0.set_node(&name.into(), cpu.map(node));
    }

    fn submit_as(&mut self, name: &str, gang: Gang, sort_key: SortKey) {
        let sort_key = SortKey {
            name: name.into(),
            ..sort_key
        };
        self.0.set_pending(
            &key(name),
            Some(PendingGang {
                queues: "root.a".into(),
                sort_key,
                gang: Some(Arc::new(gang)),
                ..PendingGang::default()
            }),
        );
    }

    fn submit(&mut self, name: &str, pods: u32, requests: &str) {
        self.submit_as(name, gang(pods, requests), SortKey::default());
    }

    fn hold(&mut self, name: &str, gang: Gang) {
        self.0.set_booking(
            &key(name),
            BookingRequest {
                queues: "root.a".into(),
                running: true,
                gang,
                ..BookingRequest::default()
            },
        );
    }

    /// Says that a gang of so many 1-CPU group has gated pods of these sizes.
    fn show_pods(&mut self, name: &str, group: u32, cpus: &[u32]) {
        let mut gang = gang(group, "cpu: 1");
        let pod = |cpu| {
            Arc::new(Pod {
                info: info(&format!("cpu: {cpu}")),
                gate: Gate::Closed,
                ..Pod::default()
            })
        };
        gang.items[0].groups[0].pods = cpus.iter().map(pod).collect();
        self.hold(name, gang);
    }

    fn finish(&mut self, name: &str) {
        self.0.set_pending(&key(name), None);
        self.0.set_booking(&key(name), BookingRequest::default());
    }

    /// Admitted wrappers, and released pods as `wrapper@node`.
    fn cycle_at(&mut self, seconds: i64) -> String {
        let words = self
            .0
            .cycle(Time::default() + Span::seconds(seconds))
            .into_iter()
            .filter_map(|decision| match decision {
                Decision::Admit(key, _) => Some(key.uid.to_string()),
                Decision::Release(key, pod) => Some(format!(
                    "{}@{}",
                    key.uid,
                    pod.node.clone().unwrap_or_default()
                )),
                _ => None,
            });
        Vec::from_iter(words).join(" ")
    }

    fn cycle(&mut self) -> String {
        self.cycle_at(0)
    }

    fn why(&self, name: &str) -> (Reason, String) {
        self.0
            .why(&key(name))
            .map(|why| (why.reason, why.message))
            .unwrap()
    }
}

#[test]
fn a_gang_that_fits_the_sum_of_the_nodes_but_not_the_nodes_is_passed_over() {
    let mut bench = Bench::new("max: {cpu: 8}", &[4, 4]);
    bench.submit("a", 3, "cpu: 2500m");
    bench.submit("b", 1, "cpu: 1");
    assert_eq!(bench.cycle(), "b");
    let message = "even when empty, nodes have room for 2 of 3 pods that ask for cpu 2500m each \
                   (nodes, after placing the pods that fit: 2 short of cpu)";
    assert_eq!(bench.why("a"), (Reason::NodesFull, message.into()));
}

#[test]
fn a_single_pod_is_told_what_the_emptiest_node_has_free() {
    let mut bench = Bench::new("max: {cpu: 8}", &[4]);
    bench.submit("a", 1, "cpu: 3");
    assert_eq!(bench.cycle(), "a");
    bench.submit("b", 1, "cpu: 2");
    assert_eq!(bench.cycle(), "");
    let message = "no node has room for a pod that asks for cpu 2 (nodes: 1 short of cpu); \
                   cpu is short by 1 on the emptiest node (1 there)";
    assert_eq!(bench.why("b"), (Reason::NodesFull, message.into()));
}

#[test]
fn small_pods_are_packed_so_that_a_large_one_still_fits() {
    let mut bench = Bench::new("{}", &[4, 4]);
    bench.submit("a", 4, "cpu: 1");
    bench.submit("b", 1, "cpu: 4");
    assert_eq!(bench.cycle(), "a b");
    bench.show_pods("a", 4, &[1; 4]);
    assert_eq!(bench.cycle(), "a@n0 a@n0 a@n0 a@n0");
}

#[test]
fn a_shortfall_names_the_ancestor_and_the_numbers() {
    let mut bench = Bench::new("{}", &[16]);
    bench.0.set_queue("root", Some(Ok(yaml("max: {cpu: 5}"))));
    ["a", "b"]
        .iter()
        .for_each(|name| bench.submit(name, 3, "cpu: 1"));
    assert_eq!(bench.cycle(), "a");
    assert_eq!(
        bench.why("b").1,
        "queue root has too little room: cpu is short by 1 (3 asked; 2 free of 5)"
    );
    bench.finish("a");
    assert_eq!(bench.cycle(), "b");
}

#[test]
fn order_is_capped_priority_with_slope_then_age_then_name() {
    let mut bench = Bench::new("maxPriority: 50", &[16]);
    let line = [
        ("late", 0, 0.0, 9),
        ("b", 0, 0.0, 5),
        ("a", 0, 0.0, 5),
        ("high", 9, 0.0, 9),
        ("slope", 0, 1.0, 0),
        ("huge", 999, 0.0, 9),
        ("cap", 50, 0.0, 8),
    ];
    for (name, priority, slope, since) in line {
        let since = Time::default() + Span::seconds(since);
        bench.submit_as(
            name,
            gang(1, "cpu: 1"),
            SortKey {
                priority,
                slope,
                since,
                ..SortKey::default()
            },
        );
    }
    assert_eq!(bench.cycle_at(10), "cap huge slope high a b late");
}

#[test]
fn a_quota_counts_what_admitted_gangs_have_yet_to_create() {
    let mut bench = Bench::new("{}", &[16]);
    let quota = Quota::read(&raw(
        "{metadata: {}, spec: {hard: {requests.cpu: 4}}, status: {used: {requests.cpu: 1}}}",
    ));
    bench
        .0
        .set_quota(&"team".into(), &"q".into(), quota.ok(), [].iter());
    ["a", "b"]
        .iter()
        .for_each(|name| bench.submit(name, 2, "cpu: 1"));
    assert_eq!(bench.cycle(), "a");
    assert_eq!(
        bench.why("b").1,
        "ResourceQuota q has too little room: requests.cpu is short by 1 (2 asked; 1 free of 4)"
    );
}

#[test]
fn a_larger_member_goes_before_waiting_gangs_and_an_extra_pod_after_them() {
    let mut bench = Bench::new("max: {cpu: 4}", &[16]);
    bench.submit("b", 2, "cpu: 1");
    bench.submit("c", 1, "cpu: 1");
    bench.show_pods("a", 1, &[3, 1]);
    assert_eq!(bench.cycle(), "a@n0 c");
    assert_eq!(
        (bench.why("a").0, bench.why("b").0),
        (Reason::QueueMaxReached, Reason::QueueMaxReached)
    );
}

#[test]
fn an_item_that_is_due_gets_a_node_as_it_empties() {
    let mut bench = Bench::new("{}", &[2]);
    ["a", "b"]
        .iter()
        .for_each(|name| bench.submit(name, 1, "cpu: 1"));
    assert_eq!(bench.cycle(), "a b");
    bench.hold("later", gang(1, "cpu: 2"));
    bench.submit("c", 1, "cpu: 1");
    bench.finish("a");
    assert_eq!(bench.cycle(), "");
    bench.finish("b");
    assert_eq!(bench.cycle(), "");
    bench.finish("later");
    assert_eq!(bench.cycle(), "c");
}

#[test]
fn an_assumed_pod_moves_when_its_node_is_lost_or_taken() {
    let mut bench = Bench::new("{}", &[1, 2, 3]);
    bench.submit("a", 1, "cpu: 1");
    assert_eq!(bench.cycle(), "a");
    bench.node("n0", None);
    bench.cycle();
    bench.0.set_pod(
        None,
        Some(&Pod {
            info: info("cpu: 2"),
            node: Some("n1".into()),
            ..Pod::default()
        }),
    );
    bench.show_pods("a", 1, &[1]);
    assert_eq!(bench.cycle(), "a@n2");
}

#[test]
fn what_the_cluster_adds_is_booked() {
    let mut queues = Queues::default();
    queues.set(
        "root",
        Some(Ok(yaml(
            "{podOverhead: {cpu: 100m}, nodeSelector: {pool: a}}",
        ))),
    );
    queues.set("root.a", Some(Ok(yaml("nodeSelector: {pool: b, gpu: x}"))));
    let setting = GangBuilder {
        namespace: "team",
        wrapper: "train",
        queue: &queues.effective_spec("root.a"),
        defaults: yaml("requests: {memory: 1Gi}"),
        priority_classes: &BTreeMap::new(),
        runtime_classes: &BTreeMap::new(),
        devices: &Default::default(),
        topology: None,
        plural: &|_| Some("jobs".into()),
    };
    let validated =
        try_validate(&format!("[{{name: a, template: {}}}]", job(2, "cpu: 1"))).unwrap();
    let gang = setting.gang(&validated, &WrapperStatus::default());
    assert_eq!(
        gang.request(),
        amounts("{cpu: 2200m, memory: 2Gi, pods: 2}")
    );
    assert_eq!(
        gang.items[0].groups[0].requirements.node_selector,
        yaml("{pool: a, gpu: x}")
    );
    assert_eq!(
        gang.items[0].objects.amounts,
        amounts("count/jobs.batch: 1")
    );
}

#[test]
fn a_queue_may_be_named_loosely() {
    assert_eq!(
        ["Research.Big_Team", "root.a", "ROOT", "rooted"].map(queue_name),
        ["root.research.big-team", "root.a", "root", "root.rooted"]
    );
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn the_booking_is_the_heaviest_set_of_items_that_can_run_at_once(
        items in prop::collection::vec((0..5u32, any::<u8>(), prop::bool::weighted(0.2)), 1..8),
    ) {
        let mut whole = Gang::default();
        let mut ancestors: Vec<u32> = Vec::new();
        for (index, (pods, edges, lasts)) in items.iter().enumerate() {
            let after: Vec<_> = (0..index).filter(|before| edges >> before & 1 == 1).collect();
            ancestors.push(after.iter().fold(0, |all, before| all | ancestors[*before] | 1 << before));
            whole.items.push(GangItem { after, outlives_completion: *lasts, ..gang(*pods, "cpu: 1").items.remove(0) });
        }
        let ending = items.iter().enumerate().fold(0, |all, (index, item)| all | u32::from(!item.2) << index);
        let members = |set: u32| (0..items.len()).filter(move |index| set >> index & 1 == 1);
        let at_once = (0..1 << items.len()).filter(|set| members(*set).all(|index| ancestors[index] & ending & set == 0));
        let heaviest = at_once.map(|set| members(set).map(|index| items[index].0).sum::<u32>()).max().unwrap();
        prop_assert_eq!(whole.request().get(PODS), Quantity::ONE.times(heaviest));
    }

    #[test]
    fn no_limit_is_passed_nothing_that_fits_is_left_and_the_ledger_returns_to_zero(
        cpus in prop::collection::vec(1..9u32, 1..5),
        max in 1..24u32,
        events in prop::collection::vec((any::<bool>(), 0..12usize, 1..5u32, 1..5u32), 1..50),
    ) {
        let mut bench = Bench::new(&format!("{{max: {{cpu: {max}}}, policy: {{name: BestEffort}}}}"), &cpus);
        let (mut waiting, mut running) = (BTreeMap::new(), BTreeMap::new());
        for (submits, wrapper, pods, cpu) in events {
            let name = format!("w{wrapper}");
            bench.finish(&name);
            waiting.remove(&name);
            running.remove(&name);
            if submits {
                bench.submit(&name, pods, &format!("cpu: {cpu}"));
                waiting.insert(name, (pods, cpu));
            }
            for name in bench.cycle().split_whitespace() {
                running.insert(name.to_owned(), waiting.remove(name).unwrap());
            }
            let used: u32 = running.values().map(|(pods, cpu)| pods * cpu).sum();
            let cpu_of = |amounts: &Resources| (amounts.get("cpu").milli() / 1000) as u32;
            let held: Vec<_> = used_on_nodes(&bench.0).iter().map(cpu_of).collect();
            prop_assert!(used <= max && held.iter().zip(&cpus).all(|(held, cpu)| held <= cpu));
            prop_assert_eq!([cpu_of(&bench.0.queues().account("root").usage), held.iter().sum()], [used; 2]);
            for (name, (pods, cpu)) in &waiting {
                let room: u32 = held.iter().zip(&cpus).map(|(held, all)| (all - held) / cpu).sum();
                prop_assert!(room < *pods || used + pods * cpu > max, "{name} fits");
                prop_assert!(!bench.why(name).1.is_empty());
            }
            prop_assert_eq!(bench.cycle(), "");
        }
        (0..12).for_each(|wrapper| bench.finish(&format!("w{wrapper}")));
        prop_assert_eq!(bench.0.queues().account("root"), &Default::default());
        prop_assert!(is_empty(&bench.0));
    }
}

#[test]
fn after_a_restart_a_gang_takes_its_stored_nodes_as_far_as_they_have_room() {
    let mut before = Bench::new("{}", &[4, 4, 4]);
    before.submit("other", 1, "cpu: 4");
    before.submit("stored", 6, "cpu: 1");
    let Some(Decision::Admit(
        _,
        crate::Assignment {
            items: mut assignment,
            ..
        },
    )) = before.0.cycle(Time::default()).pop()
    else {
        panic!()
    };
    let stored = Arc::new(assignment.remove(0).remove(0));
    assert_eq!(stored.nodes, [("n1".into(), 4), ("n2".into(), 2)].into());
    for (cpus, nodes) in [
        ([4, 4, 4], "n1 n1 n1 n1 n2 n2"),
        ([4, 3, 2], "n0 n1 n1 n1 n2 n2"),
    ] {
        let (mut after, mut gang) = (Bench::new("{}", &cpus), gang(6, "cpu: 1"));
        let pod = Arc::new(Pod {
            info: gang.items[0].groups[0].requirements.info.clone(),
            gate: Gate::Closed,
            ..Pod::default()
        });
        (
            gang.items[0].groups[0].pods,
            gang.items[0].groups[0].stored_assignment,
        ) = (vec![pod; 6], Some(stored.clone()));
        after.hold("stored", gang);
        let released = after.cycle().replace("stored@", "");
        let mut released = Vec::from_iter(released.split(' '));
        released.sort_unstable();
        assert_eq!(released.join(" "), nodes);
    }
}

#[test]
fn pods_of_two_sizes_stay_gated_until_all_requested_nodes_have_come() {
    let mut bench = Bench::new("elasticPools: [{}]", &[]);
    let mut both = gang(2, "cpu: 3");
    let item = &mut both.items[0];
    item.groups.append(&mut gang(2, "cpu: 1").items[0].groups);
    item.has_requested_nodes = true;
    for group in &mut item.groups {
        let pod = || Pod {
            info: group.requirements.info.clone(),
            gate: Gate::Closed,
            ..Pod::default()
        };
        group.pods = [pod(), pod()].into_iter().map(Arc::new).collect();
    }
    bench.hold("a", both);
    assert_eq!(bench.cycle(), "");
    bench.node("n0", Some(4));
    assert_eq!(bench.cycle(), "");
    bench.node("n1", Some(4));
    let released = bench.cycle();
    let mut released = Vec::from_iter(released.split(' '));
    // Each node takes one pod of each size, and either node may come first.
    released.chunks_mut(2).for_each(<[_]>::sort_unstable);
    assert_eq!(released, ["a@n0", "a@n1", "a@n0", "a@n1"]);
}
