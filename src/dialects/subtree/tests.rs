use muster_api::testing::{amounts, yaml};
use muster_api::{ResourceList, Resources, Time};
use muster_workload::testing::raw;
use muster_workload::view::Raw;

use super::*;

const ROOT: &str = "{children: [{name: all, quotas: {requests: {cpu: 8}}}]}";
const TEAMS: &str = "{parent: all, children: [
    {name: gold, quotas: {requests: {cpu: 4, gpu: 2}}},
    {name: bronze, quotas: {requests: {cpu: 1}, hardLimit: true}},
    {name: default}]}";

/// A larger number is a younger object.
pub fn object(number: usize, tree: &str, spec: &str) -> Raw {
    let identity =
        format!("namespace: ns, name: o{number}, uid: u{number}, labels: {{tree: '{tree}'}}");
    raw(&format!(
        "{{metadata: {{{identity}, creationTimestamp: '{}-01-01T00:00:00Z'}}, spec: {spec}}}",
        2000 + number
    ))
}

fn objects(specs: &[&str]) -> Vec<Raw> {
    specs
        .iter()
        .enumerate()
        .map(|(number, spec)| object(number, "t", spec))
        .collect()
}

pub fn merge(objects: &[Raw]) -> Forest {
    Forest::new(&Vec::from_iter(objects.iter().map(Subtree::read)), false)
}

pub fn status(forest: &Forest, object: &Raw) -> Status {
    static IDLE: Resources = Resources::NONE;
    forest.report(
        &Subtree::read(object),
        &object.meta,
        |_| &IDLE,
        &Status::default(),
        Time::default(),
    )
}

fn list(text: &str) -> ResourceList {
    yaml(text)
}

#[test]
fn a_quota_is_a_guarantee_and_for_the_root_and_hard_nodes_also_a_max() {
    let queues = merge(&objects(&[TEAMS, ROOT])).queues;
    let limits = |name: &str| (queues[name].guaranteed.clone(), queues[name].max.clone());
    assert_eq!(limits("tree:t:all"), (list("cpu: 8"), list("cpu: 8")));
    assert_eq!(
        limits("tree:t:all.gold"),
        (list("{cpu: 4, nvidia.com/gpu: 2}"), list("{}"))
    );
    assert_eq!(
        limits("tree:t:all.bronze"),
        (list("cpu: 1"), list("{cpu: 1, nvidia.com/gpu: 0}"))
    );
}

#[test]
fn nothing_is_evicted_unless_that_is_switched_on() {
    for preempts in [false, true] {
        let preemption =
            Forest::new([&Subtree::read(&object(0, "t", ROOT))], preempts).queues["tree:t:all"]
                .preemption;
        assert_eq!(
            [preemption.reclaim, preemption.lower_priority],
            [Some(preempts); 2]
        );
    }
}

#[test]
fn resources_are_named_as_pods_name_them_and_a_fault_never_raises_a_quota() {
    let cases = [
        (
            "{requests.CPU: 500m, Memory: 2K, gpus: 1}",
            "{cpu: 500m, memory: 2000, nvidia.com/gpu: 1}",
            0,
        ),
        (
            "{requests.nvidia.com/gpu: 1, amd.com/gpu: 2, pods: 3}",
            "{nvidia.com/gpu: 1, amd.com/gpu: 2, pods: 3}",
            0,
        ),
        ("{cpu: 2, limits.cpu: 3}", "cpu: 2", 1),
        (
            "{cpu: -1, memory: '', pods: [1]}",
            "{cpu: 0, memory: 0, pods: 0}",
            3,
        ),
    ];
    for (written, meant, faults) in cases {
        let objects = objects(&[&format!(
            "{{children: [{{name: all, quotas: {{requests: {written}}}}}]}}"
        )]);
        let forest = merge(&objects);
        assert_eq!(forest.queues["tree:t:all"].max, list(meant), "{written}");
        assert_eq!(
            status(&forest, &objects[0]).warnings.len(),
            faults,
            "{written}"
        );
    }
}

#[test]
fn a_faulty_object_is_told_why_and_leaves_the_tree_as_it_was() {
    let cases = [
        (
            "t",
            "{parent: nobody, children: [{name: a}]}",
            "no node nobody",
        ),
        (
            "t",
            "{parent: a, children: [{name: a}]}",
            "a is its own ancestor",
        ),
        (
            "t",
            "{parent: bronze, children: [{name: gold}]}",
            "ns/o1 already has",
        ),
        ("t", "{children: [{name: second}]}", "root is all"),
        ("t", "{parent: all, children: [{}]}", "spec.children[0]"),
        ("t", "{children: 7}", "cannot be read"),
        ("", ROOT, "no label tree"),
    ];
    for (tree, spec, words) in cases {
        let mut objects = objects(&[ROOT, TEAMS]);
        let before = merge(&objects);
        objects.push(object(2, tree, spec));
        let after = merge(&objects);
        let accepted = status(&after, &objects[2]).conditions.remove(0);
        assert!(
            accepted.status == "False" && accepted.message.contains(words),
            "{accepted:?}"
        );
        assert_eq!(status(&after, &objects[1]), status(&before, &objects[1]));
        assert_eq!((after.trees, after.queues), (before.trees, before.queues));
    }
}

#[test]
fn a_tree_has_at_most_sixteen_levels() {
    let link = |level: usize| format!("{{parent: n{}, children: [{{name: n{level}}}]}}", level - 1);
    let objects = (2..=17).map(|level| object(level, "t", &link(level)));
    let objects = Vec::from_iter(objects.chain([object(1, "t", "{children: [{name: n1}]}")]));
    let forest = merge(&objects);
    assert_eq!(forest.queues.len(), 16);
    assert_eq!(
        status(&forest, &objects[15]).warnings,
        ["node n17 is left out: it has no root within 16 levels"]
    );
}

#[test]
fn a_wrapper_gets_the_leaf_of_its_label_or_else_the_default_in_every_tree() {
    let mut objects = objects(&[ROOT, TEAMS]);
    objects.push(object(2, "v1.0", "{children: [{name: a.b}]}"));
    let trees = merge(&objects).trees;
    for (labels, leaf) in [
        ("{t: gold, v1.0: a.b}", "tree:t:all.gold"),
        ("{v1.0: a.b}", "tree:t:all.default"),
    ] {
        let choice = trees.choose(&yaml(labels), &[]);
        assert_eq!(
            (choice.queues, choice.fault),
            (vec![leaf.into(), "tree:v1%2E0:a%2Eb".into()], None)
        );
    }
    let faults = [
        (
            "{t: tin}",
            "t=tin names no node; the leaves of the quota tree t are bronze, default, gold",
        ),
        ("{t: all}", "t=all names a node that has children"),
        (
            "{t: gold}",
            "no label v1.0, and there is no leaf called default",
        ),
    ];
    for (labels, words) in faults {
        let fault = trees.choose(&yaml(labels), &[]).fault.unwrap().to_string();
        assert!(fault.contains(words), "{fault}");
    }
}

#[test]
fn a_tree_without_a_root_stops_only_those_who_name_it() {
    let trees = merge(&objects(&[TEAMS])).trees;
    assert_eq!(trees.choose(&yaml("{}"), &[]), Default::default());
    assert_eq!(
        trees
            .choose(&yaml("t: gold"), &[])
            .fault
            .unwrap()
            .to_string(),
        "the quota tree t has no root"
    );
}

#[test]
fn an_attempt_stays_with_its_node_whatever_becomes_of_its_labels_and_the_tree() {
    let trees = merge(&objects(&[ROOT, TEAMS])).trees;
    let cases = [
        ("tree:t:all.bronze", "tree:t:all.bronze"),
        ("tree:t:old.metals.bronze", "tree:t:all.bronze"),
        ("tree:t:all.gold.removed", "tree:t:all.gold.removed"),
        ("tree:t:old.removed", "tree:t:all.gold"),
        ("tree:t:all", "tree:t:all.gold"),
        ("tree:other:all.bronze", "tree:t:all.gold"),
    ];
    for (earlier, now) in cases {
        assert_eq!(
            trees.choose(&yaml("t: gold"), &[earlier.into()]).queues,
            [now]
        );
    }
}

#[test]
fn status_has_each_nodes_usage_their_sum_and_the_ignored_fields() {
    let spec = "{parent: all, parentNamespace: ns, children: [{name: a, quotas: {disabled: true}}, {name: b}]}";
    let (objects, usage) = (objects(&[ROOT, spec]), amounts("cpu: 1500m"));
    let (forest, object) = (merge(&objects), &objects[1]);
    let report = |previous: &Status, now| {
        forest.report(
            &Subtree::read(object),
            &object.meta,
            |_| &usage,
            previous,
            now,
        )
    };
    let status = report(&Status::default(), Time::default());
    assert_eq!(status.total_allocation.allocated.requests["cpu"], "3");
    assert_eq!(
        (
            &*status.children[1].path,
            &*status.children[1].allocated.requests["cpu"]
        ),
        ("tree:t:all.b", "1500m")
    );
    assert_eq!(
        (&*status.conditions[0].status, status.warnings.len()),
        ("True", 2)
    );
    assert_eq!(
        report(&status, Time::default() + muster_api::Span::seconds(60)),
        status
    );
}
